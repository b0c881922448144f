//! runetap beside its peers, on the same bytes, over loopback. `cargo bench --bench speed -- NAME` runs some parts only.
//!
//! A peer that is not on the PATH (`haproxy`, `mitmdump`, `tshark`) is left out. Memory is read from Linux's `/proc`.

mod commands;
mod crowd;
mod decoding;
mod download;
mod import;
mod isolation;
mod relays;
mod round_trip;
#[allow(dead_code)]
#[path = "../../tests/it/support.rs"]
mod support;
mod traffic;

use std::path::Path;

type Part = fn(&Path);

const PARTS: [(&str, Part); 8] = [
    ("decoding", decoding::run),
    ("round-trip", round_trip::run),
    ("download", download::run),
    ("import", import::run),
    ("crowd", crowd::run),
    ("isolation", isolation::run),
    ("soak", crowd::soak),
    ("commands", commands::run),
];

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    for (name, part) in PARTS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("\n{name}");
        let folder = tempfile::tempdir().unwrap();
        support::SERVER_KEY
            .save_pair(&folder.path().join("server"), false)
            .unwrap();
        part(folder.path());
    }
}

/// The value that this share of the samples does not exceed.
fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

/// The median of several runs, in seconds. The file that a run writes is deleted before it, off the clock.
fn timed(runs: usize, output: Option<&Path>, mut work: impl FnMut()) -> f64 {
    let run = |_| {
        let _ = output.map(std::fs::remove_file);
        let started = std::time::Instant::now();
        work();
        started.elapsed().as_secs_f64()
    };
    quantile(&mut (0..runs).map(run).collect::<Vec<_>>(), 0.5)
}

/// A line of `/proc/PID/status`, in MB.
fn memory(pid: u32, key: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status
        .lines()
        .find_map(|line| line.strip_prefix(key))?
        .split_whitespace()
        .nth(1)?;
    Some(kilobytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}
