//! A JS5 download of groups from 1 KB to 512 KB, whose CRCs runetap checks against their reference table.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::Instant;

use rand::prelude::*;
use runetap::cache::{Compression, GroupEntry, MasterIndex, ReferenceTable, container};
use runetap::decode::js5_framing::{request, response};
use runetap::protocol::Family::Rs2;
use runetap::wire::{BySide, Side};

use crate::{quantile, relays};

const GROUPS: u32 = 3000;
const RUNS: usize = 9;

pub fn run(folder: &Path) {
    let mut rng = StdRng::seed_from_u64(5);
    let group = |_| {
        let mut data = vec![0; (1024.0 * 512f64.powf(rng.random())) as usize];
        rng.fill_bytes(&mut data);
        container::pack(&data, Compression::None)
    };
    let groups: Vec<_> = (0..GROUPS).map(group).collect();
    let entries = (0..)
        .zip(&groups)
        .map(|(id, group)| GroupEntry::new(id, group, [0]))
        .collect();
    let table = container::pack(
        &ReferenceTable {
            version: 1,
            groups: entries,
        }
        .to_bytes(),
        Compression::Gzip,
    );
    let master = container::pack(
        &MasterIndex::build(&[&table], |digest| digest.to_vec()).unwrap(),
        Compression::None,
    );
    let all_groups = [(255, 255, &master), (255, 0, &table)]
        .into_iter()
        .chain((0..).zip(&groups).map(|(id, group)| (0, id, group)));
    let framed = all_groups.map(|(archive, id, group)| {
        (
            request(Rs2, archive, id, true),
            response(Rs2, archive, id, group, false),
        )
    });
    let (requests, responses): (Vec<_>, Vec<_>) = framed.unzip();
    let requests = requests.concat();
    let responses = responses.concat();
    let opening = vec![
        (Side::Client, vec![15, 9, 0, 0, 2, 239, 0, 0, 0, 1, 0]),
        (Side::Server, vec![0; 101]),
        (Side::Client, requests),
    ];

    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut all = relays::all(folder, &upstream, &[]);
    let mut rates = vec![Vec::new(); all.len()];
    let mut buffer = vec![0; 256 << 10];
    for run in 0..RUNS {
        // mitmproxy keeps all that it relays in memory.
        for (relay, rates) in all
            .iter()
            .zip(&mut rates)
            .filter(|(relay, _)| run == 0 || relay.name != "mitmproxy")
        {
            let BySide([mut client, mut server]) = relay.connect(&upstream, &opening);
            let started = Instant::now();
            std::thread::scope(|scope| {
                scope.spawn(|| server.write_all(&responses).unwrap());
                let mut left = responses.len();
                while left > 0 {
                    left -= client
                        .read(&mut buffer)
                        .ok()
                        .filter(|&count| count > 0)
                        .unwrap();
                }
            });
            rates.push(responses.len() as f64 / started.elapsed().as_secs_f64() / 1e9);
        }
    }
    let rates: Vec<_> = rates.iter_mut().map(|rates| quantile(rates, 0.5)).collect();
    let haproxy = all
        .iter()
        .position(|relay| relay.name == "HAProxy")
        .map(|at| rates[at]);
    for (relay, rate) in all.iter_mut().zip(rates) {
        println!(
            "  {:<10} {rate:.2} GB/s{}",
            relay.name,
            haproxy
                .map(|theirs| format!("  {:.2}x HAProxy", rate / theirs))
                .unwrap_or_default()
        );
        relay.stop();
    }
    assert_eq!(
        relays::recorded(folder, "js5_response"),
        RUNS * (GROUPS as usize + 2)
    );
}
