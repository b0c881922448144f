//! A quiet connection beside 50 that keep falling out of step, and beside a download.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use rand::prelude::*;
use runetap::cache::{Compression, container};
use runetap::decode::js5_framing::{request, response};
use runetap::protocol::Family::Rs2;
use runetap::protocol::Protocol;
use runetap::wire::Side::{Client, Server};
use serde_json::json;

use crate::relays;
use crate::support::{LogIn, Talk, Turns};

const BROKEN: u64 = 50;
const TRIPS: usize = 300;
const GROUPS: u32 = 400;
const GROUP_BYTES: usize = 500_000;
/// The values that the quiet connection sends count up from here, so that each is found in the capture by its text.
const FIRST_VALUE: usize = 1_900_000_000;

pub fn run(folder: &Path) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut relay = relays::ours(folder, &upstream, &relays::PRIVATE_KEY);
    let mut quiet = Talk::world("751");
    (0..12).for_each(|id| _ = quiet.varp(id, 70_000));
    let mut ends = relay.connect(&upstream, &std::mem::take(&mut quiet.turns));
    let loads = (0..BROKEN).map(out_of_step).chain([download()]);
    let loads: Vec<_> = loads
        .map(|(opening, bytes)| (relay.connect(&upstream, &opening), bytes))
        .collect();

    let mut capture = File::open(folder.join("capture.jsonl")).unwrap();
    let mut worst_trip = Duration::ZERO;
    let mut worst_wait = Duration::ZERO;
    std::thread::scope(|scope| {
        for (ends, bytes) in &loads {
            scope.spawn(move || (&ends[Server]).write_all(bytes).unwrap());
            scope.spawn(move || drain(&ends[Client], bytes.len()));
        }
        for value in FIRST_VALUE..FIRST_VALUE + TRIPS {
            quiet
                .send(Client, "WORLD_LIST_REQUEST", json!({ "checksum": value }))
                .varp(7, 1);
            let started = Instant::now();
            for (from, bytes) in quiet.turns.drain(..) {
                ends[from].write_all(&bytes).unwrap();
                drain(&ends[from.other()], bytes.len());
            }
            worst_trip = worst_trip.max(started.elapsed());
            if value % 5 == 0 {
                wait_for(&mut capture, &format!("\"checksum\":{value}"));
                worst_wait = worst_wait.max(started.elapsed());
            }
        }
    });

    let more: Vec<_> = (0..BROKEN)
        .map(out_of_step)
        .map(|(opening, bytes)| [opening, vec![(Server, bytes)]])
        .collect();
    let _open: Vec<_> = more
        .iter()
        .map(|turns| relay.connect(&upstream, &turns.concat()))
        .collect();
    let started = Instant::now();
    relay.stop();
    println!("  worst round trip {worst_trip:.0?}, longest wait for the disk {worst_wait:.0?}");
    println!(
        "  SIGTERM, with searches waiting, takes {:.1?}",
        started.elapsed()
    );
}

/// A login with ISAAC off, and 50 KB in which 200 packets have the wrong size.
fn out_of_step(seed: u64) -> (Turns, Vec<u8>) {
    let mut random = StdRng::seed_from_u64(seed);
    let mut talk = Talk::new(
        Protocol::builtin("751").unwrap(),
        LogIn {
            isaac: false,
            ..LogIn::default()
        },
    );
    let opening = std::mem::take(&mut talk.turns);
    for _ in 0..200 {
        (0..35).for_each(|_| _ = talk.varp(random.random_range(0..2000), random.random()));
        let extra: Vec<u8> = (0..random.random_range(1..5))
            .map(|_| random.random())
            .collect();
        talk.send_bytes(Server, &extra);
    }
    (
        opening,
        talk.turns
            .into_iter()
            .flat_map(|(_, bytes)| bytes)
            .collect(),
    )
}

fn download() -> (Turns, Vec<u8>) {
    let group = container::pack(&vec![7; GROUP_BYTES], Compression::None);
    let requests = (0..GROUPS)
        .flat_map(|id| request(Rs2, 0, id, true))
        .collect();
    let opening = vec![
        (Client, vec![15, 9, 0, 0, 2, 239, 0, 0, 0, 1, 0]),
        (Server, vec![0; 101]),
        (Client, requests),
    ];
    (
        opening,
        (0..GROUPS)
            .flat_map(|id| response(Rs2, 0, id, &group, false))
            .collect(),
    )
}

fn drain(socket: &TcpStream, count: usize) {
    assert_eq!(
        std::io::copy(&mut socket.take(count as u64), &mut std::io::sink()).unwrap(),
        count as u64
    );
}

/// Reads on in the capture until it holds this text.
fn wait_for(capture: &mut File, text: &str) {
    let mut unread = Vec::new();
    while memchr::memmem::find(&unread, text.as_bytes()).is_none() {
        unread.drain(..unread.len().saturating_sub(text.len()));
        std::thread::sleep(Duration::from_millis(1));
        capture.read_to_end(&mut unread).unwrap();
    }
}
