//! Old School 221 and later, held against tables and bytes that others made.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::prelude::*;
use runetap::decode::info::{self, InfoDecoder};
use runetap::protocol::layout::JsonFields;
use runetap::protocol::{Mismatch, PacketDef, Privacy, Protocol, Role};
use runetap::wire::Side;
use serde_json::{Value, json};

use crate::rs2::{packets, recorded};
use crate::support::shared;

fn revisions() -> impl Iterator<Item = Arc<Protocol>> {
    (221..=240).map(|revision| Protocol::builtin(&format!("osrs-{revision}")).unwrap())
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn opcodes_sizes_and_names_are_those_of_the_tables() {
    for protocol in revisions() {
        for side in Side::BOTH {
            let table = shared(&format!("protocol/tables/{}-{side}.tsv", protocol.name));
            let row = |packet: &PacketDef| {
                format!(
                    "{}\t{}\t{}",
                    packet.opcode,
                    packet.size,
                    packet.name.as_deref().unwrap()
                )
            };
            let ours: Vec<_> = protocol.tables[side].iter().map(row).collect();
            let theirs = std::fs::read_to_string(table).unwrap();
            assert_eq!(
                ours,
                theirs.lines().skip(1).collect::<Vec<_>>(),
                "{} {side}",
                protocol.name
            );
        }
    }
}

#[test]
fn every_revision_guards_its_secrets_and_private_chat() {
    let guarded = [
        (Side::Client, "EVENT_KEYBOARD", Privacy::Secret),
        (Side::Server, "URL_OPEN", Privacy::Secret),
        (Side::Server, "SITE", Privacy::Secret),
        (Side::Server, "UPDATE_UID192", Privacy::Personal),
        (Side::Server, "MESSAGE_PRIVATE", Privacy::Personal),
        (Side::Client, "MESSAGE_PRIVATE", Privacy::Personal),
        (Side::Server, "PLAYER_INFO", Privacy::Personal),
        (Side::Client, "CLIENT_CHEAT", Privacy::Typed),
        (Side::Client, "RESUME_P_STRINGDIALOG", Privacy::Typed),
    ];
    for protocol in revisions() {
        for (side, name, privacy) in guarded {
            let named = protocol.tables[side]
                .iter()
                .filter(|packet| packet.name.as_ref().unwrap().contains(name));
            assert_eq!(
                named.map(|packet| packet.privacy).min(),
                Some(Some(privacy)),
                "{} {name}",
                protocol.name
            );
        }
        // Without these fields a bank PIN could not be told from any other number.
        for (role, field) in [
            (Role::OpenInterface, "interface"),
            (Role::CloseInterface, "component"),
        ] {
            let packet = protocol.tables[Side::Server]
                .iter()
                .find(|packet| packet.role == Some(role))
                .unwrap();
            assert!(
                packet.layout.as_ref().unwrap().slot(field).is_some(),
                "{} {packet}",
                protocol.name
            );
        }
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn recorded_payloads_are_used_up_and_hold_what_their_encoder_was_given() {
    for case in [
        "osrs-235-reconnect",
        "osrs-240-fields",
        "osrs-240-js5-world",
    ] {
        let protocol = Protocol::builtin(&case[..8]).unwrap();
        for (connection, side) in recorded(case)
            .iter()
            .flat_map(|connection| Side::BOTH.map(|side| (connection, side)))
        {
            for (opcode, payload, logged) in packets(connection, side) {
                let packet = protocol.packet(side, opcode).unwrap();
                let Some(layout) = &packet.layout else {
                    continue;
                };
                let decoded = layout.decode(&payload);
                assert_eq!(
                    (&decoded.mismatch, decoded.used),
                    (&None, payload.len()),
                    "{case} {packet}"
                );
                assert_eq!(
                    layout.encode(&decoded.values).unwrap(),
                    payload,
                    "{case} {packet}"
                );
                let text = |value: &Value| {
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned)
                };
                let found: Vec<_> = decoded.leaves().map(|(_, value)| text(value)).collect();
                for given in logged["values"].as_array().into_iter().flatten() {
                    assert!(
                        found.contains(&text(given)),
                        "{packet} lacks {given}: {}",
                        decoded.values
                    );
                }
            }
        }
    }
}

/// Ticks from rsprot's encoders, each with the places and values that they were given. See the fixtures' README.
const TICKS: [(&str, &str); 2] = [
    ("osrs-239", include_str!("../fixtures/osrs/info-239.jsonl")),
    ("osrs-240", include_str!("../fixtures/osrs/info-240.jsonl")),
];
const OWN_INDEX: u16 = 500;

pub struct Client {
    pub protocol: Arc<Protocol>,
    info: Box<dyn InfoDecoder>,
}

impl Client {
    pub fn new(revision: &str) -> Self {
        Self::speaking(Protocol::builtin(revision).unwrap())
    }

    pub fn speaking(protocol: Arc<Protocol>) -> Self {
        Self {
            info: info::create(&protocol, Some(OWN_INDEX)).unwrap(),
            protocol,
        }
    }

    /// A fixture's packet is a name, and either hex or fields.
    pub fn payload<'a>(&self, packet: &'a Value) -> (&'a str, Vec<u8>) {
        let name = packet[0].as_str().unwrap();
        let layout = &self.protocol.tables[Side::Server]
            .named(name)
            .unwrap()
            .layout;
        let encoded = || layout.as_ref().unwrap().encode(&packet[1]).unwrap();
        (
            name,
            packet[1]
                .as_str()
                .map_or_else(encoded, |hex| const_hex::decode(hex).unwrap()),
        )
    }

    pub fn receive(&mut self, name: &str, payload: &[u8]) -> (Value, Result<(), Mismatch>) {
        let packet = self.protocol.tables[Side::Server].named(name).unwrap();
        let mut json = JsonFields::default();
        let result = match &packet.layout {
            None => self.info.decode(&self.protocol, packet, payload, &mut json),
            Some(layout) => {
                self.info.observe(packet, payload);
                layout.read_all(payload, &mut Default::default(), &mut json)
            }
        };
        (json.to_value(), result)
    }
}

pub fn ticks(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Keeps each index's level, x and z, and an NPC's type, as the events tell them.
pub fn follow(places: &mut BTreeMap<String, Vec<Value>>, events: &Value) {
    for event in items(events) {
        let index = event["index"].to_string();
        let place = ["level", "x", "z", "npc"]
            .iter()
            .filter_map(|key| event.get(key).cloned())
            .collect::<Vec<_>>();
        match event["event"].as_str().unwrap() {
            "changed_region" => assert!(!places.contains_key(&index)),
            "added" => drop(places.insert(index, place)),
            "removed" => drop(places.remove(&index)),
            _ => places.get_mut(&index).unwrap()[..3].clone_from_slice(&place),
        }
    }
}

#[test]
fn players_and_npcs_are_where_their_encoder_had_them_with_the_blocks_it_was_given() {
    for (revision, text) in TICKS {
        let mut client = Client::new(revision);
        let mut players = BTreeMap::new();
        let mut worlds = BTreeMap::new();
        for (number, tick) in ticks(text).enumerate() {
            let mut blocks = BTreeMap::new();
            let mut npcs = BTreeMap::new();
            for packet in items(&tick["packets"]) {
                let (name, payload) = client.payload(packet);
                let (fields, result) = client.receive(name, &payload);
                assert_eq!(result, Ok(()), "{revision}, tick {number}, {name}");
                let kind = if name == "PLAYER_INFO" {
                    "player"
                } else {
                    "npc"
                };
                blocks.extend(
                    items(&fields["updates"])
                        .map(|block| (format!("{kind} {}", block["index"]), block.clone())),
                );
                blocks.extend(items(&fields["kept"]).map(|block| ("ship".into(), block.clone())));
                if let Some(positions) = fields["player_positions"].as_str() {
                    let own = u32::from_str_radix(&positions[..8], 16).unwrap() >> 2;
                    players.insert(
                        OWN_INDEX.to_string(),
                        [own >> 28, own >> 14 & 0x3fff, own & 0x3fff]
                            .map(Value::from)
                            .into(),
                    );
                }
                follow(&mut players, &fields["players"]);
                if name.starts_with("NPC_INFO") {
                    let world = worlds
                        .entry(fields["world_entity"].to_string())
                        .or_default();
                    follow(world, &fields["npcs"]);
                    npcs.extend(world.clone());
                }
            }
            assert_eq!(
                (&json!(players), &json!(npcs)),
                (&tick["players"], &tick["npcs"]),
                "{revision}, tick {number}"
            );
            for (who, given) in tick["blocks"].as_object().unwrap() {
                for (path, value) in given.as_object().unwrap() {
                    assert_eq!(
                        blocks[who].pointer(path),
                        Some(value),
                        "{revision}, tick {number}, {who}{path}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_broken_block_is_placed_and_the_next_packet_still_reads() {
    let (revision, text) = TICKS[1];
    let mut client = Client::new(revision);
    for (number, tick) in ticks(text).take(2).enumerate() {
        for packet in items(&tick["packets"]) {
            let (name, payload) = client.payload(packet);
            if (number, name) == (0, "PLAYER_INFO") {
                let (fields, result) = client.receive(name, &payload[..payload.len() - 1]);
                assert!((1..payload.len() * 8).contains(&result.unwrap_err().bit));
                assert!(items(&fields["players"]).any(|player| player["event"] == "added"));
            } else {
                assert_eq!(client.receive(name, &payload).1, Ok(()), "{name}");
            }
        }
    }
}

#[test]
fn damaged_info_never_panics_and_always_closes_its_fields() {
    let mut rng = StdRng::seed_from_u64(239);
    for (revision, text) in TICKS {
        let ticks: Vec<_> = ticks(text).take(4).collect();
        for _ in 0..60 {
            let mut client = Client::new(revision);
            for packet in ticks.iter().flat_map(|tick| items(&tick["packets"])) {
                let (name, mut payload) = client.payload(packet);
                if rng.random_ratio(1, 4) {
                    let at = rng.random_range(0..payload.len().min(60));
                    payload[at] = rng.random();
                }
                assert!(
                    client.receive(name, &payload).0.is_object(),
                    "{revision} {name}"
                );
            }
        }
    }
}
