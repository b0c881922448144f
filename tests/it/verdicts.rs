//! A regression test passes only when it should, and fails only when it should.

use std::process::Stdio;
use std::time::Duration;

use runetap::demo::{Fault, Server as DemoServer};
use runetap::record::{Body, Record};
use runetap::wire::Side::{Client, Server};
use serde_json::json;

use crate::support::{SERVER_KEY, Talk, write_capture};
use crate::workspace::{KEY, Workspace};

const DEMO: &str = include_str!("../../captures/demo.jsonl");

fn replay(server: &DemoServer) -> String {
    format!(
        "replay demo.jsonl --username ci#### --timeout 1 --server-key {KEY} --upstream {}",
        server.address()
    )
}

fn with_demo(fault: Option<Fault>) -> (Workspace, DemoServer) {
    let folder = Workspace::new();
    folder.write("demo.jsonl", DEMO);
    (
        folder,
        DemoServer::start(SERVER_KEY.clone(), Duration::from_millis(10), fault).unwrap(),
    )
}

/// An Old School 1 world in which the own player gets these updates, one a tick.
fn own_player(updates: &[&[u8]]) -> Talk {
    let mut talk = Talk::world("osrs-1");
    (0..12).for_each(|id| _ = talk.varp(id, 70_000));
    talk.send(Server, "REBUILD_NORMAL", json!({}));
    for update in updates {
        talk.send_payload(
            Server,
            113,
            &[&[0b1000_0000, 0b0001_1111, 0b1111_1100], *update].concat(),
        );
    }
    talk
}

fn diff(a: &Talk, b: &Talk) -> (i32, String) {
    let folder = Workspace::new();
    folder.import(&a.turns, "a.jsonl", "");
    folder.import(&b.turns, "b.jsonl", "");
    let ran = folder.run("diff a.jsonl b.jsonl");
    (ran.status, ran.said)
}

#[test]
fn a_warning_that_the_fixture_lacks_is_a_difference_even_in_a_volatile_packet() {
    let sound = own_player(&[&[0x20, 1, 2]]);
    let cut_short = own_player(&[&[0x20, 1]]);
    let (status, said) = diff(&sound, &cut_short);
    assert!(status == 1 && said.contains("layout-mismatch"), "{said}");
    assert_eq!(diff(&cut_short, &cut_short).0, 0);
}

#[test]
fn the_own_players_animation_is_compared_and_where_it_faces_is_not() {
    let (status, said) = diff(
        &own_player(&[&[0x10, 3, 1, 0]]),
        &own_player(&[&[0x10, 3, 2, 0]]),
    );
    assert!(status == 1 && said.contains("own animation"), "{said}");
    assert_eq!(
        diff(
            &own_player(&[&[0x20, 1, 2]]),
            &own_player(&[&[0x20, 3, 4], &[0x20, 5, 6]])
        )
        .0,
        0
    );
}

#[test]
fn update_refuses_a_run_in_which_the_server_sent_garbage() {
    for fault in [Fault::ShortPacket, Fault::UnreadBytes] {
        let (folder, server) = with_demo(Some(fault));
        let ran = folder.run(&(replay(&server) + " --update"));
        assert!(
            ran.status == 1 && ran.said.contains("not updated"),
            "{}",
            ran.said
        );
        assert!(folder.read("demo.jsonl") == DEMO);
    }
}

#[test]
fn a_closed_pipe_changes_neither_the_exit_status_nor_the_files() {
    let (folder, server) = with_demo(Some(Fault::ChangedValue));
    folder.run("demo --headless --fault short-packet --capture broken.jsonl");
    for line in [
        &(replay(&server) + " --junit results.xml"),
        "diff demo.jsonl broken.jsonl",
        "check broken.jsonl",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = folder
            .command(line)
            .stdout(writer)
            .stderr(Stdio::null())
            .status()
            .unwrap();
        assert_eq!(status.code(), Some(1), "{line}");
    }
    assert!(folder.read("results.xml").contains(r#"failures="1""#));
}

#[test]
fn an_edit_to_a_fixtures_fields_takes_effect_or_is_refused() {
    let (folder, server) = with_demo(None);
    let edit = |old: &str, new: &str| {
        assert!(DEMO.contains(old));
        folder.write("demo.jsonl", DEMO.replacen(old, new, 1));
        folder.run(&replay(&server))
    };
    let ran = edit(
        r#""fields":{"id":29,"value":33}"#,
        r#""fields":{"id":29,"value":49}"#,
    );
    assert!(
        ran.status == 1 && ran.said.contains("49 → 33"),
        "{}",
        ran.said
    );
    let ran = edit(
        r#""fields":{"id":29,"value":33}"#,
        r#""fields":{"id":29,"value":33,"vaule":49}"#,
    );
    assert!(
        ran.status == 2 && ran.said.contains("vaule"),
        "{}",
        ran.said
    );
}

/// A varp rises by 5 every 3 s from `start`, while the player acts every 1.1 s.
fn busy_player(start: i32) -> Vec<Record> {
    let mut talk = Talk::world("742");
    let mut times_ms = Vec::new();
    for time_ms in (100..24_000).step_by(100) {
        if time_ms % 3000 == 0 {
            talk.varp(500, start + time_ms / 600);
            times_ms.push(time_ms as u64);
        }
        if time_ms % 1100 == 0 {
            talk.send(Client, "ATTACK_NPC", json!({ "npc_index": 7 }))
                .varp(time_ms as u32, 1);
            times_ms.extend([time_ms as u64; 2]);
        }
    }
    let mut records = talk.decode();
    let mut times_us = times_ms.into_iter().map(|time_ms| time_ms * 1000);
    let mut now_us = 0;
    for record in &mut records {
        if matches!(record.body, Body::Packet(_)) {
            now_us = times_us.next().unwrap();
        }
        record.time_us = now_us;
    }
    records
}

#[test]
fn a_clock_is_found_although_the_player_is_never_idle() {
    let folder = Workspace::new();
    write_capture(&folder.path("a.jsonl"), &busy_player(1000));
    write_capture(&folder.path("b.jsonl"), &busy_player(7777));
    assert!(folder.ok("diff a.jsonl b.jsonl").contains("varp 500"));
}
