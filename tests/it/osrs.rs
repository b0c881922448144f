//! Old School 221 and later, held against tables and bytes that others made.

use std::sync::Arc;

use runetap::protocol::{PacketDef, Privacy, Protocol, Role};
use runetap::wire::Side;
use serde_json::Value;

use crate::rs2::{packets, recorded, shared};

fn revisions() -> impl Iterator<Item = Arc<Protocol>> {
    (221..=240).map(|revision| Protocol::builtin(&format!("osrs-{revision}")).unwrap())
}

#[test]
fn opcodes_sizes_and_names_are_those_of_the_tables() {
    for protocol in revisions() {
        for side in Side::BOTH {
            let Some(table) = shared(&format!("protocol/tables/{}-{side}.tsv", protocol.name)) else { return };
            let row =
                |packet: &PacketDef| format!("{}\t{}\t{}", packet.opcode, packet.size, packet.name.as_deref().unwrap());
            let ours: Vec<_> = protocol.tables[side].iter().map(row).collect();
            let theirs = std::fs::read_to_string(table).unwrap();
            assert_eq!(ours, theirs.lines().skip(1).collect::<Vec<_>>(), "{} {side}", protocol.name);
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
            let named = protocol.tables[side].iter().filter(|packet| packet.name.as_ref().unwrap().contains(name));
            assert_eq!(named.map(|packet| packet.privacy).min(), Some(Some(privacy)), "{} {name}", protocol.name);
        }
        // Without these fields a bank PIN could not be told from any other number.
        for (role, field) in [(Role::OpenInterface, "interface"), (Role::CloseInterface, "component")] {
            let packet = protocol.tables[Side::Server].iter().find(|packet| packet.role == Some(role)).unwrap();
            assert!(packet.layout.as_ref().unwrap().slot(field).is_some(), "{} {packet}", protocol.name);
        }
    }
}

#[test]
fn recorded_payloads_are_used_up_and_hold_what_their_encoder_was_given() {
    for case in ["osrs-235-reconnect", "osrs-240-fields", "osrs-240-js5-world"] {
        let protocol = Protocol::builtin(&case[..8]).unwrap();
        for (connection, side) in recorded(case).iter().flat_map(|connection| Side::BOTH.map(|side| (connection, side)))
        {
            for (opcode, payload, logged) in packets(connection, side) {
                let packet = protocol.packet(side, opcode).unwrap();
                let Some(layout) = &packet.layout else { continue };
                let decoded = layout.decode(&payload);
                assert_eq!((&decoded.mismatch, decoded.used), (&None, payload.len()), "{case} {packet}");
                assert_eq!(layout.encode(&decoded.values).unwrap(), payload, "{case} {packet}");
                let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let found: Vec<_> = decoded.leaves().map(|(_, value)| text(value)).collect();
                for given in logged["values"].as_array().into_iter().flatten() {
                    assert!(found.contains(&text(given)), "{packet} lacks {given}: {}", decoded.values);
                }
            }
        }
    }
}
