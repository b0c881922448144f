//! One player in the demo's world.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use crate::cache::Varbit;
use crate::demo::content::{
    CLOCK_VARP, ENERGY_VARC, MINUTE, PATCH, QUEST_POINTS_VARP, QUEST_STAGE, WIND,
};
use crate::demo::peer::Peer;
use crate::demo::{Fault, protocol};
use crate::record::VarKind;
use crate::vars::{self, Varbits, Variables};
use crate::wire::Writer;

const HOME: (u32, u32) = (3208, 3214);
const QUEST_LINES: [&str; 4] = [
    "The cook asks for your help.",
    "You hand over an egg.",
    "You hand over a pot of flour.",
    "Quest complete! The cake is saved.",
];
const PATCH_LINES: [&str; 3] = [
    "You rake the patch.",
    "You plant a potato seed.",
    "You harvest the potatoes.",
];

pub struct World {
    client: Peer,
    fault: Option<Fault>,
    variables: Variables,
    talks: usize,
    chores: usize,
}

/// The own player's tile, and no one else's.
pub fn positions() -> Vec<u8> {
    let mut bits = Writer::default();
    bits.bits(2, 0).bits(14, HOME.0).bits(14, HOME.1);
    for _ in 0..2046 {
        bits.bits(18, 0);
    }
    bits.into_bytes()
}

impl World {
    pub fn new(client: Peer, fault: Option<Fault>) -> Self {
        Self {
            client,
            fault,
            variables: Variables::default(),
            talks: 0,
            chores: 0,
        }
    }

    /// Until the client leaves.
    pub fn run(mut self, name: &str, fresh: bool, tick: Duration) -> Result<()> {
        if fresh {
            self.welcome(name)?;
        }
        let started = Instant::now();
        for count in 1u32.. {
            self.clocks(count.into())?;
            self.client.flush()?;
            while let Some((packet, _)) = self
                .client
                .receive((tick * count).saturating_sub(started.elapsed()))?
            {
                match packet {
                    "TALK_TO_NPC" => self.talk()?,
                    "USE_LOC" => self.farm()?,
                    "LEAVE" => self.client.queue_payload("LOGOUT", &[])?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn welcome(&mut self, name: &str) -> Result<()> {
        let zone_x = HOME.0 / 8;
        let zone_z = HOME.1 / 8;
        let keys = [[11, 22, 33, 44]; 4];
        let map = json!({ "player_positions": const_hex::encode(positions()), "zone_x": zone_x, "zone_z": zone_z, "keys": keys });
        self.client.queue("REBUILD_NORMAL", map)?;
        self.client
            .queue("IF_OPENTOP", json!({ "interface": 548 }))?;
        self.client.queue(
            "IF_OPENSUB",
            json!({ "interface": 137, "parent": 548 << 16 | 12, "walkable": 1 }),
        )?;
        self.show_player(name)?;
        for (id, value) in [
            (QUEST_POINTS_VARP, 3),
            (QUEST_STAGE.varp, 1),
            (PATCH.varp, 0x0300),
            (43, 1),
            (281, 1000),
        ] {
            self.set_varp(id, value)?;
        }
        self.say(&format!("Welcome to the demo, {name}."))
    }

    /// With an item in the pocket, and the weapon sheathed.
    fn show_player(&mut self, name: &str) -> Result<()> {
        let obj = |id: u32| json!({ "code": 0x4000 + id });
        let kit = |id: u32| json!({ "code": 0x100 + id });
        let mut worn = json!({ "weapon": obj(1277), "torso": kit(18), "arms": kit(26), "legs": kit(36), "head": kit(0),
                               "hands": kit(33), "feet": kit(42), "jaw": kit(10), "pocket": obj(26000) });
        for slot in ["hat", "back", "front", "shield", "aura"] {
            worn[slot] = json!({ "empty": 0 });
        }
        let sheathed = json!({ "flags": 1, "worn_models": [{ "male": 70000, "female": 70000 }] });
        let appearance = json!({ "skull": -1, "prayer": -1, "worn": worn, "customised": 8, "custom_weapon": sheathed, "name": name, "combat": 3 });
        let update = protocol()
            .layout("player_update")
            .context("no player update")?
            .encode(&json!({ "mask": 0x20, "appearance": appearance }))?;
        let mut info = Writer::default();
        // The own player has an update and stands still. The 2,046 others are skipped.
        info.bits(1, 1)
            .bits(1, 1)
            .bits(2, 0)
            .align()
            .bits(1, 0)
            .bits(2, 3)
            .bits(11, 2045)
            .bytes(&update);
        self.client.queue_payload("PLAYER_INFO", &info.into_bytes())
    }

    fn clocks(&mut self, tick: i64) -> Result<()> {
        self.set_varp(CLOCK_VARP, 100_000 + tick)?;
        if tick % 2 == 0 {
            self.client.queue(
                "VARC_SMALL",
                json!({ "id": ENERGY_VARC, "value": 50 + tick / 2 % 50 }),
            )?;
        }
        if tick % 3 == 0 {
            self.set_varbit(&MINUTE, tick / 3 % 60)?;
            self.set_varbit(&WIND, tick * tick / 9 % 7)?;
        }
        if tick % 5 == 0 {
            self.client.queue("KEEPALIVE", json!({}))
        } else {
            Ok(())
        }
    }

    fn talk(&mut self) -> Result<()> {
        let step = self.talks % QUEST_LINES.len();
        self.talks += 1;
        let fault = if self.talks == 2 { self.fault } else { None };
        if fault != Some(Fault::MissingPacket) {
            self.say(QUEST_LINES[step])?;
        }
        match fault {
            Some(Fault::ShortPacket) => self.client.queue_payload("IF_OPENSUB", &[7; 22])?,
            Some(Fault::LongPacket) => self.client.queue_payload("IF_OPENSUB", &[7; 25])?,
            Some(Fault::WrappedLength) => self.say(&"The cook goes on and on. ".repeat(12))?,
            Some(Fault::WrongLength) => {
                let start = self.client.unsent.len();
                let text = "The cook stirs his pot.";
                self.say(text)?;
                self.client.unsent.insert(start + 1, 0);
            }
            Some(Fault::SkippedKey) => {
                let start = self.client.unsent.len();
                self.say("This is encoded and never sent.")?;
                self.client.unsent.truncate(start);
            }
            Some(Fault::UnreadBytes) => self
                .client
                .queue_payload("MESSAGE_GAME", b"The cook sighs.\0\x01\x02")?,
            Some(Fault::ExtraPacket) => self
                .client
                .queue("VARC_LARGE", json!({ "id": 77, "value": 7777 }))?,
            _ => {}
        }
        self.set_varbit(
            &QUEST_STAGE,
            step as i64 + 1 + i64::from(fault == Some(Fault::ChangedValue)),
        )?;
        if step + 1 == QUEST_LINES.len() {
            self.set_varp(
                QUEST_POINTS_VARP,
                self.variables.varp(QUEST_POINTS_VARP) + 1,
            )?;
        }
        Ok(())
    }

    fn farm(&mut self) -> Result<()> {
        let step = self.chores % PATCH_LINES.len();
        self.chores += 1;
        self.say(PATCH_LINES[step])?;
        self.set_varbit(&PATCH, [3, 6, 0][step])
    }

    fn say(&mut self, text: &str) -> Result<()> {
        self.client.queue("MESSAGE_GAME", json!({ "text": text }))
    }

    fn set_varbit(&mut self, varbit: &Varbit, value: i64) -> Result<()> {
        self.set_varp(
            varbit.varp,
            vars::insert(varbit, self.variables.varp(varbit.varp), value),
        )
    }

    fn set_varp(&mut self, id: u32, value: i64) -> Result<()> {
        self.variables
            .store(&Varbits::default(), VarKind::Varp, id, value);
        self.client.queue(
            if i8::try_from(value).is_ok() {
                "VARP_SMALL"
            } else {
                "VARP_LARGE"
            },
            json!({ "id": id, "value": value }),
        )
    }
}
