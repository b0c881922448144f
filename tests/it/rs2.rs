//! The revisions before modern Old School, held against tables and bytes that others made.

use std::path::{Path, PathBuf};

use runetap::protocol::layout::JsonFields;
use runetap::protocol::{Protocol, Slots};
use runetap::wire::Side;
use serde_json::{Value, json};

/// Rows whose community name says something else than the client's handler does.
const RENAMED: [(&str, Side, u16); 5] = [
    ("742", Side::Server, 14),
    ("742", Side::Server, 87),
    ("742", Side::Server, 97),
    ("742", Side::Client, 39),
    ("742", Side::Client, 66),
];

pub fn shared(path: &str) -> Option<PathBuf> {
    Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path)).filter(|path| path.exists())
}

/// Each game connection of a recording, as its program logged it.
pub fn recorded(case: &str) -> Vec<Value> {
    let Some(path) = shared(&format!("conformance/cases/{case}/case.json")) else { return Vec::new() };
    let case: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    case["connections"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|connection| connection["service"] != "js5")
        .cloned()
        .collect()
}

pub fn packets(connection: &Value, side: Side) -> impl Iterator<Item = (u16, Vec<u8>, &Value)> {
    connection[side.as_str()].as_array().unwrap().iter().filter_map(|packet| {
        let payload = const_hex::decode(packet["payload"].as_str()?).unwrap();
        Some((packet["opcode"].as_u64().unwrap() as u16, payload, packet))
    })
}

/// The fields as a capture holds them.
fn fields(revision: &str, side: Side, opcode: u16, hex: &str) -> Value {
    let protocol = Protocol::builtin(revision).unwrap();
    let layout = protocol.packet(side, opcode).unwrap().layout.as_ref().unwrap();
    let mut json = JsonFields::default();
    layout.read_all(&const_hex::decode(hex).unwrap(), &mut Slots::default(), &mut json).unwrap();
    json.to_value()
}

#[test]
fn sizes_and_names_are_those_of_the_clients_tables() {
    for revision in ["751", "742", "727", "718", "osrs-1"] {
        let protocol = Protocol::builtin(revision).unwrap();
        for side in Side::BOTH {
            let Some(table) = shared(&format!("protocol/tables/{revision}-{side}.tsv")) else { return };
            for row in std::fs::read_to_string(table).unwrap().lines().skip(1) {
                let row: Vec<_> = row.split('\t').collect();
                let packet = protocol.packet(side, row[0].parse().unwrap()).unwrap();
                assert_eq!(packet.size.to_string(), row[1], "{revision} {side} {packet}");
                if !row[2].is_empty() && !RENAMED.contains(&(revision, side, packet.opcode)) {
                    assert_eq!(packet.name.as_deref(), Some(row[2]), "{revision} {side}");
                }
            }
        }
    }
}

#[test]
fn variable_packets_hold_what_the_clients_logged() {
    let cases = [("727", "727-world"), ("742", "742-world"), ("751", "751-world"), ("osrs-1", "osrs-1-play")];
    for (revision, case) in cases {
        for connection in recorded(case) {
            for (opcode, payload, logged) in packets(&connection, Side::Server) {
                if let Some(logged) = logged.get("fields") {
                    assert_eq!(&fields(revision, Side::Server, opcode, &const_hex::encode(payload)), logged, "{case}");
                }
            }
        }
    }
}

#[test]
fn real_play_uses_up_every_payload() {
    let protocol = Protocol::builtin("osrs-1").unwrap();
    for connection in ["osrs-1-play", "osrs-1-no-crypto"].into_iter().flat_map(recorded) {
        for side in Side::BOTH {
            for (opcode, payload, _) in packets(&connection, side) {
                let packet = protocol.packet(side, opcode).unwrap();
                if let Some(layout) = &packet.layout {
                    assert_eq!(layout.read_all(&payload, &mut Slots::default(), &mut ()), Ok(()), "{side} {packet}");
                }
            }
        }
    }
}

#[test]
fn a_click_on_the_pin_pad_is_secret_and_other_clicks_are_not() {
    let hidden = json!({ "pin_click": null });
    assert_eq!(fields("727", Side::Client, 96, "0800f702ffffff7f"), hidden);
    assert_eq!(fields("718", Side::Client, 14, "f7020800ff7f7fff"), hidden);
    assert_eq!(fields("742", Side::Client, 4, "000802f77fffffff"), json!({ "op": 1, "pin_click": null }));
    assert_eq!(fields("osrs-1", Side::Client, 155, "000d0064"), hidden);

    let component = 762 << 16 | 8;
    assert_eq!(fields("727", Side::Client, 96, "0800fa02ffffff7f")["component"], component);
    assert_eq!(fields("718", Side::Client, 14, "fa020800ff7f7fff")["component"], component);
    assert_eq!(fields("742", Side::Client, 4, "000802fa7fffffff")["component"], component);
    assert_eq!(fields("osrs-1", Side::Client, 155, "02fa0008")["component"], component);
}
