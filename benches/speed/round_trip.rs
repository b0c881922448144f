//! A client packet and the server's answer, one at a time. The relays take turns, so that all meet the same noise.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::Instant;

use runetap::wire::{BySide, Side};
use serde_json::json;

use crate::support::Talk;
use crate::{quantile, relays};

const ROUNDS: usize = 20;
const TRIPS: usize = 1000;

pub fn run(folder: &Path) {
    let mut talk = Talk::world("751");
    for count in 0..(ROUNDS * TRIPS) as i32 {
        talk.send(
            Side::Client,
            "WORLD_LIST_REQUEST",
            json!({ "checksum": count }),
        )
        .varp(7, count);
    }
    let trips = talk.turns.split_off(4);
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut all = relays::all(folder, &upstream, &relays::PRIVATE_KEY);
    let mut runs: Vec<_> = all
        .iter()
        .map(|relay| (relay.connect(&upstream, &talk.turns), Vec::new()))
        .collect();
    for round in trips.chunks(2 * TRIPS) {
        for (BySide([client, server]), samples) in &mut runs {
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    for trip in round.chunks(2) {
                        server
                            .read_exact(&mut [0; 16][..trip[0].1.len()])
                            .and_then(|()| server.write_all(&trip[1].1))
                            .unwrap();
                    }
                });
                for trip in round.chunks(2) {
                    let started = Instant::now();
                    client
                        .write_all(&trip[0].1)
                        .and_then(|()| client.read_exact(&mut [0; 16][..trip[1].1.len()]))
                        .unwrap();
                    samples.push(started.elapsed().as_secs_f64() * 1e6);
                }
            });
        }
    }
    let results: Vec<_> = runs
        .iter_mut()
        .map(|(_, samples)| [0.5, 0.99].map(|share| quantile(samples, share)))
        .collect();
    let haproxy = all
        .iter()
        .position(|relay| relay.name == "HAProxy")
        .map(|at| results[at]);
    for (relay, [median, p99]) in all.iter_mut().zip(results) {
        let ratio = haproxy.map(|theirs| {
            format!(
                "  {:.2}x and {:.2}x HAProxy's",
                median / theirs[0],
                p99 / theirs[1]
            )
        });
        println!(
            "  {:<10} median {median:>5.0} µs, p99 {p99:>5.0} µs{}",
            relay.name,
            ratio.unwrap_or_default()
        );
        relay.stop();
    }
    assert_eq!(relays::recorded(folder, "packet"), trips.len());
}
