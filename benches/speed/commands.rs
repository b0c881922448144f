//! Each command on a small capture, a usual one, and one ten times larger: its time, and its peak memory.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::support::runetap;
use crate::{memory, timed, traffic};

/// Mixed sessions in each capture.
const SIZES: [u64; 3] = [2, 25, 250];

const COMMANDS: [&str; 11] = [
    "import traffic.pcap --output a.jsonl --force --server-key server/proxy.pem",
    "import a.jsonl --output b.jsonl --force",
    "show a.jsonl",
    "show a.jsonl --json",
    "show a.jsonl --filter id==7",
    "vars a.jsonl",
    "stats a.jsonl",
    "check a.jsonl",
    "export a.jsonl --output c.jsonl --force",
    "diff a.jsonl b.jsonl",
    "protocol show osrs-240",
];

pub fn run(folder: &Path) {
    let mut rows = COMMANDS.map(|command| {
        format!(
            "  {:<32}",
            command.split(" --output").next().unwrap_or(command)
        )
    });
    let mut heading = format!("  {:<32}", "records");
    for sessions in SIZES {
        let connections: Vec<_> = (0..sessions)
            .map(|seed| traffic::mixed(seed).turns)
            .collect();
        crate::support::write_pcap(&folder.join("traffic.pcap"), &connections);
        for (command, row) in COMMANDS.iter().zip(&mut rows) {
            let start = || {
                runetap(folder)
                    .args(command.split(' '))
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap()
            };
            let seconds = timed(3, None, || {
                assert!(start().wait().unwrap().success(), "{command}")
            });
            let mut process = start();
            let mut peak = 0f64;
            while process.try_wait().unwrap().is_none() {
                peak = peak.max(memory(process.id(), "VmHWM").unwrap_or(0.0));
                std::thread::sleep(Duration::from_micros(300));
            }
            *row += &format!("{:>8.0} ms {peak:>3.0} MB", seconds * 1e3);
        }
        let records = std::fs::read(folder.join("a.jsonl"))
            .map(|text| memchr::memchr_iter(b'\n', &text).count())
            .unwrap();
        heading += &format!("{records:>18}");
    }
    println!("{heading}\n{}", rows.join("\n"));
}
