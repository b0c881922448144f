//! Files that the first release wrote, and what it printed of them. They must open whole in every later one.

use std::fs;
use std::path::Path;

use runetap::Capture;
use runetap::protocol::Protocol;
use runetap::record::Body;
use runetap::wire::Side;

use crate::support::packets;
use crate::workspace::Workspace;

fn with_files() -> Workspace {
    let folder = Workspace::new();
    for file in Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/first-release")
        .read_dir()
        .unwrap()
    {
        let file = file.unwrap();
        fs::copy(file.path(), folder.path(file.file_name().to_str().unwrap())).unwrap();
    }
    folder
}

#[test]
fn a_capture_and_an_export_give_the_same_variables_and_can_be_decoded_again() {
    let folder = with_files();
    for name in ["capture", "export"] {
        let expected = folder.read(&format!("{name}.vars.json"));
        assert_eq!(folder.ok(&format!("vars {name}.jsonl --json")), expected);
        let records = folder.records(&format!("{name}.jsonl"));
        assert!(records.iter().all(|record| record.body != Body::Other));

        folder.ok(&format!("import {name}.jsonl --output again.jsonl --force"));
        assert_eq!(
            packets(&folder.records("again.jsonl")).len(),
            packets(&records).len()
        );
        assert_eq!(folder.ok("vars again.jsonl --json"), expected);
    }
    assert!(
        folder
            .run("check capture.jsonl")
            .said
            .contains("IF_OPENSUB (opcode 38)")
    );
}

#[test]
fn the_revision_inside_a_capture_still_reads_its_packets() {
    let folder = with_files();
    let capture = Capture::open(folder.path("capture.jsonl")).unwrap();
    let context = capture.context_at(u64::MAX).unwrap();
    let protocol = context.protocol(3).unwrap();
    let records = capture.records().unwrap();
    let varps: Vec<_> = packets(&records)
        .into_iter()
        .filter(|packet| !packet.changes.is_empty())
        .collect();
    assert!(varps.len() > 5);
    for packet in varps {
        let layout = protocol
            .packet(packet.from, packet.opcode)
            .unwrap()
            .layout
            .as_ref()
            .unwrap();
        assert_eq!(
            layout.decode(packet.payload.as_ref().unwrap()).values,
            packet.fields
        );
    }
}

#[test]
fn a_mark_is_found_by_its_note() {
    let folder = with_files();
    assert_eq!(
        folder.ok("vars capture.jsonl --json --at before"),
        folder.read("marked.vars.json")
    );
}

#[test]
fn a_revision_file_keeps_all_its_packets() {
    let protocol = Protocol::parse("old", &with_files().read("revision.toml")).unwrap();
    assert_eq!(
        [Side::Server, Side::Client].map(|side| protocol.tables[side].iter().count()),
        [78, 90]
    );
}
