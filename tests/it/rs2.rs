//! The revisions before modern Old School, held against tables and bytes that others made.

use std::collections::BTreeMap;

use rand::prelude::*;
use runetap::protocol::layout::JsonFields;
use runetap::protocol::{Privacy, Protocol, Role, Slots};
use runetap::wire::Side;
use serde_json::{Value, json};

use crate::osrs::{Client, follow, items, ticks};

use crate::support::shared;

/// Rows whose community name says something else than the client's handler does.
const RENAMED: [(&str, Side, u16); 5] = [
    ("742", Side::Server, 14),
    ("742", Side::Server, 87),
    ("742", Side::Server, 97),
    ("742", Side::Client, 39),
    ("742", Side::Client, 66),
];

/// Each game connection of a recording, as its program logged it.
pub fn recorded(case: &str) -> Vec<Value> {
    let path = shared(&format!("conformance/cases/{case}/case.json"));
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
    connection[side.as_str()]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|packet| {
            let payload = const_hex::decode(packet["payload"].as_str()?).unwrap();
            Some((packet["opcode"].as_u64().unwrap() as u16, payload, packet))
        })
}

/// The fields as a capture holds them.
fn fields(revision: &str, side: Side, opcode: u16, hex: &str) -> Value {
    let protocol = Protocol::builtin(revision).unwrap();
    let layout = protocol
        .packet(side, opcode)
        .unwrap()
        .layout
        .as_ref()
        .unwrap();
    let mut json = JsonFields::default();
    layout
        .read_all(
            &const_hex::decode(hex).unwrap(),
            &mut Slots::default(),
            &mut json,
        )
        .unwrap();
    json.to_value()
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn sizes_and_names_are_those_of_the_clients_tables() {
    for revision in ["751", "742", "727", "718", "osrs-1"] {
        let protocol = Protocol::builtin(revision).unwrap();
        for side in Side::BOTH {
            let table = shared(&format!("protocol/tables/{revision}-{side}.tsv"));
            for row in std::fs::read_to_string(table).unwrap().lines().skip(1) {
                let row: Vec<_> = row.split('\t').collect();
                let packet = protocol.packet(side, row[0].parse().unwrap()).unwrap();
                assert_eq!(
                    packet.size.to_string(),
                    row[1],
                    "{revision} {side} {packet}"
                );
                if !row[2].is_empty() && !RENAMED.contains(&(revision, side, packet.opcode)) {
                    assert_eq!(packet.name.as_deref(), Some(row[2]), "{revision} {side}");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn variable_packets_hold_what_the_clients_logged() {
    let cases = [
        ("727", "727-world"),
        ("742", "742-world"),
        ("751", "751-world"),
        ("osrs-1", "osrs-1-play"),
    ];
    for (revision, case) in cases {
        for connection in recorded(case) {
            for (opcode, payload, logged) in packets(&connection, Side::Server) {
                if let Some(logged) = logged.get("fields") {
                    assert_eq!(
                        &fields(revision, Side::Server, opcode, &const_hex::encode(payload)),
                        logged,
                        "{case}"
                    );
                }
            }
        }
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn real_play_uses_up_every_payload() {
    let protocol = Protocol::builtin("osrs-1").unwrap();
    for connection in ["osrs-1-play", "osrs-1-no-crypto"]
        .into_iter()
        .flat_map(recorded)
    {
        for side in Side::BOTH {
            for (opcode, payload, _) in packets(&connection, side) {
                let packet = protocol.packet(side, opcode).unwrap();
                if let Some(layout) = &packet.layout {
                    assert_eq!(
                        layout.read_all(&payload, &mut Slots::default(), &mut ()),
                        Ok(()),
                        "{side} {packet}"
                    );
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
    assert_eq!(
        fields("742", Side::Client, 4, "000802f77fffffff"),
        json!({ "op": 1, "pin_click": null })
    );
    assert_eq!(fields("osrs-1", Side::Client, 155, "000d0064"), hidden);

    let component = 762 << 16 | 8;
    assert_eq!(
        fields("727", Side::Client, 96, "0800fa02ffffff7f")["component"],
        component
    );
    assert_eq!(
        fields("718", Side::Client, 14, "fa020800ff7f7fff")["component"],
        component
    );
    assert_eq!(
        fields("742", Side::Client, 4, "000802fa7fffffff")["component"],
        component
    );
    assert_eq!(
        fields("osrs-1", Side::Client, 155, "02fa0008")["component"],
        component
    );
}

#[test]
fn every_revision_guards_its_secrets_and_private_chat() {
    // Key presses, the sign-up form, the cookie, and a private message each way.
    let guarded = [
        ("727", [28, 101, 91, 15, 10]),
        ("742", [24, 14, 131, 95, 136]),
        ("718", [1, 19, 91, 82, 105]),
    ];
    let secret = Some(Privacy::Secret);
    let personal = Some(Privacy::Personal);
    for (revision, opcodes) in guarded {
        let protocol = Protocol::builtin(revision).unwrap();
        let sides = [
            Side::Client,
            Side::Client,
            Side::Server,
            Side::Client,
            Side::Server,
        ];
        let privacy = |(side, opcode)| protocol.packet(side, opcode).unwrap().strictest_privacy();
        let found: Vec<_> = sides.into_iter().zip(opcodes).map(privacy).collect();
        assert_eq!(
            found,
            [secret, secret, secret, personal, personal],
            "{revision}"
        );
        for packet in protocol.tables[Side::Server]
            .iter()
            .filter(|packet| packet.masked_from.is_some())
        {
            assert_eq!(packet.strictest_privacy(), secret, "{revision} {packet}");
        }
    }
}

fn assert_holds(fields: &Value, given: &Value) {
    for (pointer, value) in given.as_object().unwrap() {
        assert_eq!(
            fields.pointer(pointer),
            Some(value),
            "{pointer} in {fields}"
        );
    }
}

#[test]
fn packets_hold_what_a_727_server_was_given() {
    for packet in ticks(include_str!("../fixtures/rs2/packets-727.jsonl")) {
        let opcode = packet["opcode"].as_u64().unwrap() as u16;
        let payload = packet["payload"].as_str().unwrap();
        assert_holds(
            &fields("727", Side::Server, opcode, payload),
            &packet["given"],
        );
    }
}

/// Ticks from public servers' encoders. See the fixtures' README.
const TICKS: [(&str, &str); 2] = [
    ("727", include_str!("../fixtures/rs2/info-727.jsonl")),
    ("742", include_str!("../fixtures/rs2/info-742.jsonl")),
];

/// Gives the client the map that starts a world, and returns its own level, x and z.
fn enter_world(client: &mut Client, ticks: &str) -> Vec<Value> {
    let first: Value = serde_json::from_str(ticks.lines().next().unwrap()).unwrap();
    let positions = const_hex::decode(first["positions"].as_str().unwrap()).unwrap();
    let protocol = client.protocol.clone();
    let rebuild = protocol.tables[Side::Server]
        .iter()
        .find(|packet| packet.role == Some(Role::Rebuild))
        .unwrap();
    let _ = client.receive(rebuild.name.as_ref().unwrap(), &positions);
    let own = u32::from_be_bytes(*positions.first_chunk().unwrap()) >> 2;
    [own >> 28, own >> 14 & 0x3fff, own & 0x3fff]
        .map(Value::from)
        .into()
}

#[test]
fn players_and_npcs_are_where_their_server_had_them_with_the_blocks_it_was_given() {
    for (revision, text) in TICKS {
        let mut client = Client::new(revision);
        let mut seen = [
            BTreeMap::from([("500".to_owned(), enter_world(&mut client, text))]),
            BTreeMap::new(),
        ];
        for (number, tick) in ticks(text).enumerate().skip(1) {
            for (kind, seen) in ["players", "npcs"].into_iter().zip(&mut seen) {
                let (name, payload) = client.payload(&tick[kind]["packet"]);
                let (fields, result) = client.receive(name, &payload);
                assert_eq!(result, Ok(()), "{revision}, tick {number}, {name}");
                follow(seen, &fields[kind]);
                let places: BTreeMap<_, _> = seen
                    .iter()
                    .map(|(index, place)| (index, &place[..3]))
                    .collect();
                assert_eq!(
                    json!(places),
                    tick[kind]["places"],
                    "{revision}, tick {number}, {name}"
                );
                for (index, given) in tick[kind]["blocks"].as_object().unwrap() {
                    let index: u16 = index.parse().unwrap();
                    assert_holds(
                        items(&fields["updates"])
                            .find(|block| block["index"] == index)
                            .unwrap(),
                        given,
                    );
                }
            }
        }
    }
}

/// The opcodes of a click on the ground and on the minimap.
const WALKS: [u16; 2] = [176, 60];

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn real_play_uses_up_its_info_and_ends_walks_where_the_client_clicked() {
    for (case, player) in [("osrs-1-play", "Alice A"), ("osrs-1-no-crypto", "Dave P")] {
        let mut client = Client::new("osrs-1");
        let mut visited = Vec::new();
        let mut clicked = Vec::new();
        let protocol = client.protocol.clone();
        let mut names = Vec::new();
        for connection in recorded(case) {
            for (opcode, payload, _) in packets(&connection, Side::Server) {
                let name = protocol
                    .packet(Side::Server, opcode)
                    .unwrap()
                    .name
                    .as_ref()
                    .unwrap();
                let (fields, result) = client.receive(name, &payload);
                assert_eq!(result, Ok(()), "{case} {name}");
                let own = items(&fields["players"]).filter(|player| player["index"] == 500);
                visited.extend(
                    own.map(|player| ["x", "z"].map(|axis| player[axis].as_i64().unwrap())),
                );
                names.extend(
                    items(&fields["updates"])
                        .filter_map(|block| block.pointer("/appearance/name").cloned()),
                );
            }
            for (opcode, payload, _) in
                packets(&connection, Side::Client).filter(|packet| WALKS.contains(&packet.0))
            {
                let click = fields("osrs-1", Side::Client, opcode, &const_hex::encode(payload));
                let last = |delta| {
                    items(&click["steps"])
                        .last()
                        .map_or(0, |step| step[delta].as_i64().unwrap())
                };
                let along = |(start, delta)| click[start].as_i64().unwrap() + last(delta);
                clicked.push([("start_x", "dx"), ("start_z", "dz")].map(along));
            }
        }
        // The server stopped the walk to this tile one step short.
        clicked.retain(|&tile| tile != [3096, 3110]);
        assert!(
            clicked.iter().all(|tile| visited.contains(tile)),
            "{case}: {clicked:?} in {visited:?}"
        );
        assert!(
            names.iter().all(|name| name == player) && names.is_empty() == visited.is_empty(),
            "{case}: {names:?}"
        );
    }
}

#[test]
fn one_line_attaches_751_player_info_with_its_pocket_and_sheathed_weapon() {
    let file = "extends = \"751\"\n[server]\n90 = { name = \"PLAYER_INFO\", size = -2, decoder = \"player_info\" }";
    let mut client = Client::speaking(Protocol::parse("mine", file).unwrap().into());
    enter_world(&mut client, TICKS[0].1);
    let packet = "c07ff4 20 46 00ffff00 00000044fd 011200011a0124 01000121012a010a 00a590 000801 8001117080011170 \
                  00000000000000000000 0a8b426f6200 0300ff00";
    let (fields, result) = client.receive(
        "PLAYER_INFO",
        &const_hex::decode(packet.replace(' ', "")).unwrap(),
    );
    assert_eq!(result, Ok(()));
    let given = json!({
        "/name": "Bob", "/worn/weapon/obj": 1277, "/worn/pocket/obj": 26000,
        "/custom_weapon/worn_models": [{ "male": 70000, "female": 70000 }],
    });
    assert_holds(&fields["updates"][0]["appearance"], &given);
    assert!(fields["updates"][0]["inferred"].is_string());
}

#[test]
fn damaged_info_never_panics_and_is_placed_inside_its_packet() {
    let mut rng = StdRng::seed_from_u64(727);
    for (revision, names) in [
        ("727", None),
        ("742", None),
        ("osrs-1", Some(["PLAYER_INFO", "NPC_INFO"])),
    ] {
        let text = TICKS[usize::from(revision == "742")].1;
        for _ in 0..8 {
            let mut client = Client::new(revision);
            enter_world(&mut client, text);
            for tick in ticks(text).skip(1) {
                for (at, kind) in ["players", "npcs"].into_iter().enumerate() {
                    let [name, hex] =
                        [0, 1].map(|part| tick[kind]["packet"][part].as_str().unwrap());
                    let mut payload = const_hex::decode(hex).unwrap();
                    let byte = rng.random_range(0..payload.len() * 3);
                    payload
                        .get_mut(byte)
                        .into_iter()
                        .for_each(|byte| *byte = rng.random());
                    let (fields, result) =
                        client.receive(names.map_or(name, |names| names[at]), &payload);
                    assert!(
                        fields.is_object()
                            && result
                                .err()
                                .is_none_or(|error| error.bit <= payload.len() * 8)
                    );
                }
            }
        }
    }
}
