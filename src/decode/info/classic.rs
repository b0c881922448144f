//! Player and NPC info from before the four passes, as in Old School's first revision. Facts: LostCityRS/OS1.
//!
//! The revision's `[layouts]` hold `player_added`, `player_update`, `npc_added_small` and `npc_update`. The own player's
//! jump is scrambled too, so it is `player_jump`.

use super::InfoDecoder;
use super::entity::{FieldEmitter, Tile};
use super::roster::{LEAVES, Member, Roster, STEPS_FROM_NORTH, Scheme};
use crate::protocol::layout::{Nest, Visitor};
use crate::protocol::{Layout, Mismatch, PacketDef, Protocol, Role, Slots, Stateful};
use crate::wire::Reader;

const PLAYERS: Scheme = Scheme {
    index_bits: 11,
    shortest_addition: 11,
    steps: STEPS_FROM_NORTH,
    crawls: false,
};
const NPCS: Scheme = Scheme {
    index_bits: 15,
    shortest_addition: 27,
    steps: STEPS_FROM_NORTH,
    crawls: false,
};
/// Where the client keeps its own player, whatever index the server has for it.
const OWN_SLOT: u16 = 2047;
/// The map that a rebuild loads starts this many zones south-west of the one it names.
const MAP_RADIUS: i32 = 6;

#[derive(Debug)]
pub struct ClassicInfo {
    /// What the own player's jumps count from. Unknown until a rebuild names it.
    corner: Option<Tile>,
    own: Member,
    players: Roster,
    npcs: Roster,
    slots: Slots,
}

impl ClassicInfo {
    pub fn new(own_index: Option<u16>) -> Self {
        let own = Member {
            index: own_index.unwrap_or(OWN_SLOT),
            tile: None,
        };
        Self {
            corner: None,
            own,
            players: Roster::new(&PLAYERS),
            npcs: Roster::new(&NPCS),
            slots: Slots::default(),
        }
    }

    /// From the last run of that layout.
    fn number(&self, layout: &Layout, name: &str) -> i32 {
        layout.slot(name).map_or(0, |slot| self.slots[slot] as i32)
    }

    /// Puts the own player where the last run of that layout says.
    fn jump(&mut self, layout: &Layout) {
        let [level, x, z] = ["level", "local_x", "local_z"].map(|name| self.number(layout, name));
        self.own.tile = self.corner.map(|corner| corner.moved(level as u32, x, z));
    }

    fn read_own_player(
        &mut self,
        jump: &Layout,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        if !emitter.flag()? {
            return Ok(());
        }
        // The own player cannot leave, so those bits mean a jump.
        let kind = emitter.bits(2)?;
        if kind != LEAVES {
            return self.players.step(kind, 0, &mut self.own, emitter);
        }
        emitter.event_with(0, self.own.index, "jumped", |emitter| {
            jump.read_unpadded(&mut emitter.reader, &mut self.slots, emitter.visitor)?;
            self.jump(jump);
            self.players
                .extended
                .extend((self.number(jump, "extended") == 1).then_some(self.own.index));
            emitter.numbers(self.own.place().filter(|&(name, _)| name != "level"));
            Ok(())
        })
    }

    fn read_players(
        &mut self,
        protocol: &Protocol,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let layouts = protocol
            .layout("player_jump")
            .zip(protocol.layout("player_added"));
        let lack = "[layouts] lacks `player_jump`, `player_added` or `player_update`";
        let ((jump, added), update) =
            emitter.needs(layouts.zip(protocol.layout("player_update")), lack)?;
        self.players.extended.clear();
        emitter.nest("players", Nest::List, |emitter| {
            self.read_own_player(jump, emitter)?;
            self.players
                .read(self.own.tile, added, &mut self.slots, emitter)
        })?;
        emitter.updates(&self.players.extended, update, &mut self.slots)
    }

    fn read_npcs(
        &mut self,
        protocol: &Protocol,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let layouts = protocol
            .layout("npc_added_small")
            .zip(protocol.layout("npc_update"));
        let (added, update) =
            emitter.needs(layouts, "[layouts] lacks `npc_added_small` or `npc_update`")?;
        self.npcs.extended.clear();
        emitter.nest("npcs", Nest::List, |emitter| {
            self.npcs
                .read(self.own.tile, added, &mut self.slots, emitter)
        })?;
        emitter.updates(&self.npcs.extended, update, &mut self.slots)
    }
}

impl InfoDecoder for ClassicInfo {
    /// Any packet with a `local_x` places the own player: a rebuild, or a teleport.
    fn observe(&mut self, packet: &PacketDef, payload: &[u8]) {
        let Some(layout) = packet
            .layout
            .as_ref()
            .filter(|layout| layout.slot("local_x").is_some())
        else {
            return;
        };
        if layout.read_all(payload, &mut self.slots, &mut ()).is_err() {
            return;
        }
        if packet.role == Some(Role::Rebuild) {
            let [x, z] = ["zone_x", "zone_z"]
                .map(|name| self.number(layout, name).wrapping_sub(MAP_RADIUS) << 3);
            let corner = Some(Tile::default().moved(0, x, z));
            // The client ignores a rebuild of the map that it has.
            if std::mem::replace(&mut self.corner, corner) == corner {
                return;
            }
        }
        self.jump(layout);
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
            Some(Stateful::PlayerInfo) => self.read_players(protocol, emitter),
            _ => self.read_npcs(protocol, emitter),
        }
    }
}
