//! What goes wrong with one connection, the output or the capture file does not spread.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use runetap::cache::{Compression, Download, GroupEntry, ReferenceTable, VarbitHome, container};
use runetap::decode::{Decoder, Settings};
use runetap::record::{Fault, Open};
use runetap::wire::BySide;
use runetap::wire::Side::{Client, Server};

use crate::desync::{IF_SETITEM, play as play_ticks, playing, send_faulty};
use crate::proxy::{connect, play, spawn};
use crate::support::{findings, packets, settings};
use crate::workspace::{KEY, Workspace};

fn upstream() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

#[cfg(unix)]
fn terminate(mut proxy: Child) -> Option<i32> {
    Command::new("kill")
        .arg(proxy.id().to_string())
        .status()
        .unwrap();
    for _ in 0..3000 {
        if let Some(status) = proxy.try_wait().unwrap() {
            return status.code();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
    panic!("the proxy does not end");
}

#[test]
fn a_reset_arrives_as_a_reset() {
    let folder = Workspace::new();
    let upstream = upstream();
    let (mut proxy, address) = spawn(folder.command(""), &upstream);
    for swapped in [false, true] {
        let mut ends = connect(address, &upstream);
        let turns = vec![(Client, vec![14]), (Server, vec![0])];
        play(&mut ends, &turns, &turns);
        let BySide([client, server]) = ends;
        let (resets, mut other) = if swapped {
            (server, client)
        } else {
            (client, server)
        };
        socket2::SockRef::from(&resets)
            .set_linger(Some(Duration::ZERO))
            .unwrap();
        drop(resets);
        assert_eq!(
            other.read(&mut [0]).map_err(|error| error.kind()),
            Err(ErrorKind::ConnectionReset)
        );
    }
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
}

#[test]
fn other_connections_are_recorded_while_a_search_is_still_to_run() {
    let mut broken = playing(true);
    send_faulty(
        &mut broken,
        Server,
        IF_SETITEM,
        &[0xaa; 14],
        Fault::Longer(4),
    );
    play_ticks(&mut broken, 0..30);
    let mut decoder = Decoder::new(Arc::new(Settings {
        defers_searches: true,
        ..settings()
    }));
    for talk in [broken, playing(true)] {
        let conn = decoder.open(0, Open::default());
        talk.turns
            .iter()
            .for_each(|(from, bytes)| decoder.feed(conn, 0, *from, bytes));
    }
    decoder.tick(100_000);
    let mut records = decoder.journal().take_records();
    assert_eq!(findings(&records, "desync").len(), 0);
    records.retain(|record| record.conn == Some(2));
    assert_eq!(packets(&records).len(), 60);
}

#[cfg(unix)]
#[test]
fn a_capture_that_is_deleted_or_claimed_while_it_is_written_is_whole_at_the_end() {
    let folder = Workspace::new();
    let upstream = upstream();
    folder.write("runetap.toml", format!("server-key = '{KEY}'"));
    let (proxy, address) = spawn(folder.command(""), &upstream);
    let turns = playing(true).turns;
    play(&mut connect(address, &upstream), &turns, &turns);
    let mut captures = folder
        .path("captures")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let capture = captures.find(|path| path.extension().is_some()).unwrap();

    let second = folder.run(&format!(
        "demo --headless --force --capture {}",
        capture.display()
    ));
    assert!(second.status == 2, "{}", second.said);
    std::fs::remove_file(&capture).unwrap();
    play(&mut connect(address, &upstream), &turns, &turns);
    assert_eq!(terminate(proxy), Some(0));
    assert_eq!(
        packets(&folder.records(capture.to_str().unwrap())).len(),
        120
    );
}

#[cfg(unix)]
#[test]
fn sigterm_ends_a_proxy_whose_output_nobody_reads() {
    let folder = Workspace::new();
    let upstream = upstream();
    let (proxy, address) = spawn(folder.command(""), &upstream);
    // Each prints several lines, and together they are more than a pipe holds.
    let turns = vec![(Client, b"GET".to_vec()), (Server, b"no".to_vec())];
    (0..600).for_each(|_| play(&mut connect(address, &upstream), &turns, &turns));
    assert_eq!(terminate(proxy), Some(0));
}

#[cfg(unix)]
#[test]
fn the_relay_outlives_a_limit_on_the_size_of_files() {
    let folder = Workspace::new();
    let upstream = upstream();
    let mut limited = Command::new("sh");
    limited
        .args([
            "-c",
            "ulimit -f 1; exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_runetap"),
        ])
        .current_dir(folder.path(""));
    let (mut proxy, address) = spawn(limited, &upstream);
    let mut ends = connect(address, &upstream);
    ends[Client].write_all(b"GET").unwrap();
    ends[Server].read_exact(&mut [0; 3]).unwrap();
    let turns = vec![(Server, vec![b'x'; 6000]), (Client, vec![1])];
    play(&mut ends, &turns, &turns);
    let mut said = String::new();
    std::io::BufRead::read_line(
        &mut std::io::BufReader::new(proxy.stderr.take().unwrap()),
        &mut said,
    )
    .unwrap();
    assert!(said.contains("recording stopped"), "{said}");
    play(&mut ends, &turns, &turns);
    assert_eq!(terminate(proxy), Some(2));
}

#[test]
fn reference_tables_are_limited_in_total() {
    let groups = (0..300_000)
        .map(|id| GroupEntry {
            id,
            ..GroupEntry::default()
        })
        .collect();
    let table = container::pack(
        &ReferenceTable { version: 1, groups }.to_bytes(),
        Compression::None,
    );
    let mut download = Download::new(VarbitHome::Group14, false, None);
    let accepted = (0..8)
        .take_while(|&archive| download.offer(255, archive, &table).is_ok())
        .count();
    assert_eq!(accepted, 3);
}
