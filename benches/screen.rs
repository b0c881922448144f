//! The TUI on large captures: the real binary, in a pseudo-terminal of 160 by 48.
//!
//! `cargo bench --bench screen` measures 1 and 10 million records, and `-- 50000` any other number. CPU time and
//! memory come from `/proc`, so only Linux shows them.

#[path = "../tests/it/pty.rs"]
mod pty;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use pty::Pty;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use runetap::protocol::Protocol;
use serde_json::json;

const VARPS: u32 = 4000;
const FILTERS: [&str; 4] = [
    "name == VARP_LARGE and id == 7 and value > 500000",
    "from == client",
    "varbit == 26",
    "value > 500000",
];

fn main() -> anyhow::Result<()> {
    let asked: Vec<u64> = std::env::args()
        .filter_map(|word| word.parse().ok())
        .collect();
    for records in if asked.is_empty() {
        vec![1_000_000, 10_000_000]
    } else {
        asked
    } {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("large.jsonl");
        write_capture(&path, records)?;
        println!(
            "\n{records} records, {} MB",
            path.metadata()?.len() / 1_000_000
        );
        measure(folder.path(), records);
    }
    Ok(())
}

fn measure(folder: &Path, records: u64) {
    let started = Instant::now();
    let mut pty = Pty::start(folder, &["view", "large.jsonl"], (160, 48));
    pty.wait_for("decoding as");
    report("first screen", started.elapsed(), cpu(&pty));
    pty.press("jjjjj");
    pty.drain(Duration::from_millis(100));
    keys(&mut pty, "key to frame, while reading", ["j", "k"], 20);
    pty.wait_until(|screen| status(screen).trim() == format!("{records} records"));
    report("all read", started.elapsed(), cpu(&pty));
    pty.press("G");
    pty.wait_for(&format!("{records} "));
    keys(
        &mut pty,
        "key to frame, a page of records",
        ["\x1b[5~"; 2],
        100,
    );
    keys(
        &mut pty,
        "key to frame, to the variables and back",
        ["2", "1"],
        100,
    );
    pty.press("g ");
    pty.wait_for("Hunting from");
    let started = Instant::now();
    let used = cpu(&pty);
    pty.press("G ");
    pty.wait_for("after 1 round");
    report(
        "a hunt over the whole capture",
        started.elapsed(),
        cpu(&pty) - used,
    );

    for filter in FILTERS {
        pty.press(&format!("f\x15{filter}"));
        pty.wait_for(&format!("┃ {filter} "));
        let started = Instant::now();
        let used = cpu(&pty);
        pty.press("\r");
        pty.wait_until(|screen| {
            status(screen).contains(filter) && !status(screen).contains("filtering")
        });
        report(
            &format!("filter {filter}"),
            started.elapsed(),
            cpu(&pty) - used,
        );
    }
    let idle = Duration::from_secs(5);
    let used = cpu(&pty);
    std::thread::sleep(idle);
    report("idle", idle, cpu(&pty) - used);
    let memory = proc_file(&pty, "status").lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    });
    println!(
        "{:<58}{:>8} MB",
        "peak memory",
        memory.unwrap_or(0) * 1024 / 1_000_000
    );
}

fn status(screen: &vt100::Screen) -> String {
    screen.rows(0, 160).nth(46).unwrap_or_default()
}

/// From each key until the selected line is another.
fn keys(pty: &mut Pty, what: &str, keys: [&str; 2], times: usize) {
    let selected = |screen: &vt100::Screen| screen.rows(0, 40).find(|line| line.contains('▸'));
    let used = cpu(pty);
    let press = |key: &&str| {
        let before = selected(pty.terminal.screen());
        let started = Instant::now();
        pty.press(key);
        pty.wait_until(|screen| selected(screen).is_some_and(|now| Some(now) != before));
        let wait = started.elapsed();
        pty.drain(Duration::from_millis(15));
        wait
    };
    let mut waits: Vec<_> = keys.iter().cycle().take(times).map(press).collect();
    waits.sort();
    report(
        &format!("{what}: median"),
        waits[times / 2],
        (cpu(pty) - used) / times as u32,
    );
    println!(
        "{:<58}{:>8.1} ms",
        "  95th percentile",
        waits[times * 95 / 100].as_secs_f64() * 1e3
    );
}

fn report(what: &str, wall: Duration, cpu: Duration) {
    println!(
        "{what:<58}{:>8.1} ms{:>10.1} ms of CPU",
        wall.as_secs_f64() * 1e3,
        cpu.as_secs_f64() * 1e3
    );
}

fn proc_file(pty: &Pty, name: &str) -> String {
    std::fs::read_to_string(format!(
        "/proc/{}/{name}",
        pty.child.process_id().unwrap_or(0)
    ))
    .unwrap_or_default()
}

/// Of the main thread, which does all the work.
fn cpu(pty: &Pty) -> Duration {
    Duration::from_nanos(
        proc_file(pty, "schedstat")
            .split(' ')
            .next()
            .and_then(|time| time.parse().ok())
            .unwrap_or(0),
    )
}

/// Half of the packets change one of 4,000 varps and one of its five varbits. The rest are clicks and interfaces.
fn write_capture(path: &Path, records: u64) -> anyhow::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let mut random = StdRng::seed_from_u64(1);
    let varbits: Vec<_> = (0..5 * VARPS)
        .map(|id| [id, id / 5, id % 5 * 6, id % 5 * 6 + 5])
        .collect();
    let names: Vec<_> = (0..5 * VARPS)
        .map(|id| (id, format!("varbit_named_{id}")))
        .collect();
    let head = [
        json!({ "type": "capture", "format": 1 }),
        json!({ "type": "protocol", "seq": 1, "time_us": 0, "name": "751", "text": Protocol::builtin("751")?.resolved_text() }),
        json!({ "type": "definitions", "seq": 2, "time_us": 0, "varbits": varbits, "varbit_names": names }),
        json!({ "type": "js5_hello", "seq": 3, "time_us": 0, "conn": 1, "revision": 751, "protocol": "751", "payload": "", "fields": {} }),
    ];
    head.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    let mut varps = [0u32; VARPS as usize];
    for seq in 4..=records {
        let time_us = seq * 20_000;
        let offset = seq * 7;
        write!(
            out,
            r#"{{"type":"packet","seq":{seq},"time_us":{time_us},"conn":1,"offset":{offset},"#
        )?;
        if seq % 2 == 0 {
            let id = random.random_range(0..VARPS);
            let part = random.random_range(0..5);
            let old = varps[id as usize];
            let varbit = id * 5 + part;
            let new = old ^ random.random_range(1..64) << (part * 6);
            let [was, is] = [old, new].map(|value| value >> (part * 6) & 63);
            varps[id as usize] = new;
            write!(
                out,
                r#""from":"server","opcode":129,"name":"VARP_LARGE","length":6,"payload":"{:04x}{new:08x}","#,
                id ^ 128
            )?;
            write!(
                out,
                r#""fields":{{"id":{id},"value":{new}}},"changes":[{{"var":"varp","id":{id},"old":{old},"new":{new}}},"#
            )?;
            writeln!(
                out,
                r#"{{"var":"varbit","id":{varbit},"old":{was},"new":{is},"name":"varbit_named_{varbit}"}}]}}"#
            )?;
        } else if seq % 4 == 1 {
            writeln!(
                out,
                r#""from":"client","opcode":4,"length":8,"payload":"{:016x}"}}"#,
                random.random::<u64>()
            )?;
        } else {
            write!(
                out,
                r#""from":"server","opcode":148,"name":"IF_OPENTOP","length":19,"payload":"{:016}02a4{:018}","#,
                0, 0
            )?;
            writeln!(
                out,
                r#""fields":{{"key0":0,"key1":0,"interface":548,"key3":0,"type":0,"key2":0}}}}"#
            )?;
        }
    }
    Ok(out.flush()?)
}
