//! Player and NPC info in Old School 239 and later. Facts: blurite/rsprot and blurite/rsprox.
//!
//! The revision's `[layouts]` hold all that is scrambled: `player_update`, `npc_update`, `npc_added_small` and
//! `npc_added_large`.

use std::collections::BTreeMap;

use super::InfoDecoder;
use super::entity::{FieldEmitter, Tile};
use super::passes::{Players, read_players};
use super::roster::{Roster, STEPS_FROM_NORTH, Scheme};
use crate::protocol::layout::{Nest, Visitor};
use crate::protocol::{Family, Layout, Mismatch, PacketDef, Protocol, Slots, Stateful};
use crate::wire::Reader;

/// The main map's place among the worlds. The others are world entities, such as ships.
const MAIN_WORLD: i64 = 0;
/// The map that a rebuild loads starts this many zones south-west of the one it names.
const MAP_RADIUS: i64 = 6;
const NPCS: Scheme = Scheme {
    index_bits: 16,
    shortest_addition: 28,
    steps: STEPS_FROM_NORTH,
    crawls: true,
};

#[derive(Debug, Default)]
pub struct OsrsInfo {
    own_index: Option<u16>,
    /// `None` while their positions are unknown.
    players: Option<Players>,
    worlds: BTreeMap<i64, World>,
    /// The world, and the level in it, that packets now speak of.
    active: i64,
    level: u32,
    /// What new NPCs are placed from, as seen from the active world's corner.
    origin: (i32, i32),
    slots: Slots,
}

#[derive(Debug)]
struct World {
    /// Unknown until a rebuild names it.
    corner: Option<Tile>,
    npcs: Roster,
}

impl Default for World {
    fn default() -> Self {
        Self {
            corner: None,
            npcs: Roster::new(&NPCS),
        }
    }
}

impl OsrsInfo {
    pub fn new(own_index: Option<u16>) -> Self {
        Self {
            own_index,
            ..Self::default()
        }
    }

    fn place_players(&mut self, positions: &[u8]) {
        self.players = self
            .own_index
            .and_then(|own| Players::new(Family::Osrs, own, positions));
    }

    fn place_world(&mut self, world: i64, x: i64, z: i64) {
        self.worlds.entry(world).or_default().corner =
            Some(Tile::default().moved(0, x as i32, z as i32));
    }

    /// Those of the named fields, if the payload fits its layout and that has them all.
    fn numbers<const N: usize>(
        &mut self,
        packet: &PacketDef,
        payload: &[u8],
        names: [&str; N],
    ) -> Option<[i64; N]> {
        let layout = packet.layout.as_ref()?;
        layout.read_all(payload, &mut self.slots, &mut ()).ok()?;
        let mut numbers = [0; N];
        for (number, name) in numbers.iter_mut().zip(names) {
            *number = self.slots[layout.slot(name)?];
        }
        Some(numbers)
    }

    fn follow(&mut self, packet: &PacketDef, payload: &[u8]) -> Option<()> {
        let name = packet.name.as_deref()?;
        if name.starts_with("SET_ACTIVE_WORLD") {
            let [world, level] = self.numbers(packet, payload, ["world_entity", "level"])?;
            (self.active, self.level) = (world.max(MAIN_WORLD), level as u32);
        } else if name.starts_with("SET_NPC_UPDATE_ORIGIN") {
            let [x, z] = self.numbers(packet, payload, ["origin_x", "origin_z"])?;
            self.origin = (x as i32, z as i32);
        } else if name.starts_with("REBUILD_WORLDENTITY") {
            let [x, z] = self.numbers(packet, payload, ["base_x", "base_z"])?;
            self.place_world(self.active, x, z);
        } else if name.starts_with("REBUILD") {
            let [x, z] = self
                .numbers(packet, payload, ["zone_x", "zone_z"])?
                .map(|zone| zone as u16);
            self.place_world(
                MAIN_WORLD,
                (i64::from(x) - MAP_RADIUS) * 8,
                (i64::from(z) - MAP_RADIUS) * 8,
            );
            if self.numbers(packet, payload, ["player_positions"])? != [0] {
                self.place_players(payload);
            }
        }
        Some(())
    }

    fn read_npcs(
        &mut self,
        protocol: &Protocol,
        added: Option<&Layout>,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let layouts = added.zip(protocol.layout("npc_update"));
        let (added, update) =
            emitter.needs(layouts, "[layouts] lacks `npc_update` or an `npc_added`")?;
        let world = self.worlds.entry(self.active).or_default();
        let origin = world
            .corner
            .map(|corner| corner.moved(self.level, self.origin.0, self.origin.1));
        emitter.numbers((self.active != MAIN_WORLD).then_some(("world_entity", self.active)));
        world.npcs.extended.clear();
        emitter.nest("npcs", Nest::List, |emitter| {
            world.npcs.read(origin, added, &mut self.slots, emitter)
        })?;
        emitter.updates(&world.npcs.extended, update, &mut self.slots)
    }
}

impl InfoDecoder for OsrsInfo {
    fn reconnect(&mut self, positions: &[u8]) {
        self.place_players(positions);
    }

    fn observe(&mut self, packet: &PacketDef, payload: &[u8]) {
        self.follow(packet, payload);
    }

    fn decode(
        &mut self,
        protocol: &Protocol,
        packet: &PacketDef,
        payload: &[u8],
        fields: &mut dyn Visitor,
    ) -> Result<(), Mismatch> {
        let emitter = &mut FieldEmitter {
            reader: Reader::new(payload),
            visitor: fields,
        };
        match packet.decoder {
            Some(Stateful::PlayerInfo) => {
                read_players(&mut self.players, protocol, &mut self.slots, emitter)
            }
            Some(Stateful::NpcInfoLarge) => {
                self.read_npcs(protocol, protocol.layout("npc_added_large"), emitter)
            }
            _ => self.read_npcs(protocol, protocol.layout("npc_added_small"), emitter),
        }
    }
}
