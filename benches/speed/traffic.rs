//! The game traffic that the parts share.

use rand::prelude::*;
use runetap::cache::{Definitions, Varbit};
use runetap::protocol::Protocol;
use runetap::wire::Side::{Client, Server};
use serde_json::{Value, json};

use crate::support::{LogIn, Talk, Turns};

/// Player and NPC info from rsprot's encoders, for the player of this index.
const TICKS: &str = include_str!("../../tests/fixtures/osrs/info-240.jsonl");
const OWN_INDEX: u16 = 500;

/// Joins the last `count` turns into one.
pub fn join_last(turns: &mut Turns, count: usize) {
    let joined = turns.split_off(turns.len() - count);
    turns.push((
        joined[0].0,
        joined.into_iter().flat_map(|(_, bytes)| bytes).collect(),
    ));
}

/// A 751 session of `VARP_LARGE` packets over 2,000 varps, each of which changes a few bits.
pub fn varps(count: usize, per_turn: usize, login: LogIn) -> Talk {
    let mut talk = Talk::new(Protocol::builtin("751").unwrap(), login);
    let mut rng = StdRng::seed_from_u64(1);
    let mut values = [0; 2000];
    for _ in 0..count / per_turn {
        for _ in 0..per_turn {
            let id = rng.random_range(0..2000usize);
            values[id] ^= rng.random_range(1..16) << (8 * rng.random_range(0..4));
            talk.varp(id as u32, values[id]);
        }
        join_last(&mut talk.turns, per_turn);
    }
    talk
}

/// Four varbits on each of those varps, so that each packet changes one.
pub fn varbits() -> Definitions {
    let varbit = |id| Varbit {
        id,
        varp: id / 4,
        lsb: (id % 4 * 8) as u8,
        msb: (id % 4 * 8 + 7) as u8,
    };
    Definitions {
        varbits: (0..8000).map(varbit).collect(),
        ..Definitions::default()
    }
}

/// An Old School session: player and NPC info every tick, with variables, interfaces, inventories, scripts and clicks.
pub fn mixed(seed: u64) -> Talk {
    let mut rng = StdRng::seed_from_u64(seed);
    let login = LogIn {
        seed: rng.random(),
        fields: json!({ "response": { "player_index": OWN_INDEX } }),
        ..LogIn::default()
    };
    let mut talk = Talk::new(Protocol::builtin("osrs-240").unwrap(), login);
    for tick in TICKS
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let before = talk.turns.len();
        for packet in tick["packets"].as_array().unwrap() {
            let name = packet[0].as_str().unwrap();
            let opcode = talk.protocol.tables[Server].named(name).unwrap().opcode;
            match packet[1].as_str() {
                Some(hex) => talk.send_payload(Server, opcode, &const_hex::decode(hex).unwrap()),
                None => talk.send(Server, name, packet[1].clone()),
            };
        }
        for _ in 0..4 {
            talk.varp(rng.random_range(0..2000), rng.random_range(0..5000));
        }
        talk.send(
            Server,
            "IF_SETTEXT",
            json!({ "component": rng.random_range(0..1 << 25), "text": "You have 12 coins." }),
        );
        talk.send(
            Server,
            "RUNCLIENTSCRIPT",
            json!({ "types": "iis", "script": rng.random_range(0..9000) }),
        );
        talk.send(Server, "UPDATE_STAT_V2", json!({})).send(
            Server,
            "UPDATE_INV_FULL",
            json!({ "count": 28 }),
        );
        talk.send(Server, "SERVER_TICK_END", json!({}));
        let count = talk.turns.len() - before;
        join_last(&mut talk.turns, count);
        talk.send(Client, "IF_BUTTONX", json!({ "component": 548 << 16 }))
            .send(Client, "NO_TIMEOUT", json!({}));
    }
    talk
}
