//! What player info says of the own player. That follows from the player's actions, unlike the rest of the packet.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::rules::{self, Rules};
use crate::protocol::{Meaning, PacketDef, Protocol, Stateful};
use crate::record::RecordRef;

/// Each is compared as a stream of its own, since it is chance which of them share a tick, and with which packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Aspect {
    Movement,
    Animation,
    Appearance,
}

impl Aspect {
    pub const ALL: [Self; 3] = [Self::Movement, Self::Animation, Self::Appearance];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Movement => "movement",
            Self::Animation => "animation",
            Self::Appearance => "appearance",
        }
    }
}

/// The keys of a move that say where the player went. The others say how it was packed.
const MOVE_KEYS: [&str; 4] = ["event", "level", "x", "z"];

/// The update blocks that count in one revision, which the meanings of their fields tell.
#[derive(Clone, Debug, Default)]
pub struct Blocks(Vec<(String, Aspect)>);

#[derive(Deserialize)]
struct Lists<'a> {
    #[serde(borrow, default)]
    players: Vec<&'a RawValue>,
    #[serde(borrow, default)]
    updates: Vec<&'a RawValue>,
}

pub fn is_player_info(def: &PacketDef) -> bool {
    def.decoder == Some(Stateful::PlayerInfo)
}

impl Blocks {
    pub fn of(protocol: &Protocol) -> Self {
        let fields = protocol
            .layout("player_update")
            .map(|layout| layout.fields())
            .unwrap_or_default();
        let mut blocks: Vec<(String, Aspect)> = Vec::new();
        for (meaning, aspect) in [
            (Meaning::PlayerName, Aspect::Appearance),
            (Meaning::Seq, Aspect::Animation),
        ] {
            for field in fields
                .iter()
                .filter(|field| field.marks.meaning == Some(meaning))
            {
                if blocks.iter().all(|(name, _)| name != field.path[0]) {
                    blocks.push((field.path[0].to_owned(), aspect));
                }
            }
        }
        Self(blocks)
    }

    /// The aspects that a packet has news of, but for those that rules leave out. It builds no tree of other players.
    pub fn aspects_in(&self, packet: &RecordRef, own_index: u16, rules: &Rules) -> Vec<Aspect> {
        let Some(own) = packet
            .fields
            .and_then(|fields| own_part(fields.get(), own_index))
        else {
            return Vec::new();
        };
        let counts = |&aspect: &Aspect| {
            let mut fields = self.select(&own, own_index, aspect);
            rules
                .fields_of(packet)
                .for_each(|path| rules::remove(&mut fields, path));
            fields.as_object().is_some_and(|left| !left.is_empty())
        };
        Aspect::ALL.into_iter().filter(counts).collect()
    }

    /// The fields of one aspect, under the keys that they have in the packet. Null if there are none.
    pub fn select(&self, fields: &Value, own_index: u16, aspect: Aspect) -> Value {
        let own = |list: &str| {
            fields[list]
                .as_array()?
                .iter()
                .find(|item| item["index"] == own_index)
        };
        let pick = |item: &Value, key: &str| Some((key.to_owned(), item.get(key)?.clone()));
        let selected: Map<_, _> = if aspect == Aspect::Movement {
            let moved = own("players")
                .map(|item| MOVE_KEYS.iter().filter_map(|key| pick(item, key)).collect());
            moved
                .map(|moved| ("players".to_owned(), Value::Object(moved)))
                .into_iter()
                .collect()
        } else {
            let names = self.0.iter().filter(|(_, of_block)| *of_block == aspect);
            names
                .filter_map(|(name, _)| pick(own("updates")?, name))
                .collect()
        };
        if selected.is_empty() {
            Value::Null
        } else {
            Value::Object(selected)
        }
    }
}

/// The fields, with only the own player in each list.
fn own_part(json: &str, own_index: u16) -> Option<Value> {
    #[derive(Deserialize)]
    struct Item {
        index: u16,
    }
    let Lists { players, updates } = serde_json::from_str(json).ok()?;
    let own = |list: Vec<&RawValue>| -> Vec<Value> {
        let is_own = |item: &&&RawValue| {
            serde_json::from_str(item.get()).is_ok_and(|Item { index }| index == own_index)
        };
        list.iter()
            .find(is_own)
            .and_then(|item| serde_json::from_str(item.get()).ok())
            .into_iter()
            .collect()
    };
    Some(serde_json::json!({ "players": own(players), "updates": own(updates) }))
}
