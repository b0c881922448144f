//! Player and NPC info in 718 to 751. Facts: DarkanRS/client and DesecratedTree/Feather742-Client.
//!
//! The revision's `[layouts]` hold all that is scrambled: `player_update`, `npc_update`, `npc_added_small` and
//! `npc_added_large`.

use super::InfoDecoder;
use super::entity::FieldEmitter;
use super::passes::{Players, read_players};
use super::roster::{Roster, Scheme};
use crate::protocol::layout::{Nest, Visitor};
use crate::protocol::{Family, Mismatch, PacketDef, Protocol, Role, Slots, Stateful};
use crate::wire::Reader;

const NPCS: Scheme = Scheme {
    index_bits: 15,
    shortest_addition: 15,
    // Clockwise from the north.
    steps: [
        (0, 1),
        (1, 1),
        (1, 0),
        (1, -1),
        (0, -1),
        (-1, -1),
        (-1, 0),
        (-1, 1),
    ],
    crawls: true,
};

#[derive(Debug)]
pub struct Rs2Info {
    own_index: Option<u16>,
    /// Only the first map rebuild after a login starts with the players' positions.
    awaits_positions: bool,
    /// `None` while their positions are unknown.
    players: Option<Players>,
    npcs: Roster,
    slots: Slots,
}

impl Rs2Info {
    pub fn new(own_index: Option<u16>) -> Self {
        Self {
            own_index,
            awaits_positions: true,
            players: None,
            npcs: Roster::new(&NPCS),
            slots: Slots::default(),
        }
    }

    fn place_players(&mut self, positions: &[u8]) {
        self.awaits_positions = false;
        self.players = self
            .own_index
            .and_then(|own| Players::new(Family::Rs2, own, positions));
    }

    fn read_npcs(
        &mut self,
        protocol: &Protocol,
        added: &str,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let layouts = protocol.layout(added).zip(protocol.layout("npc_update"));
        let (added, update) =
            emitter.needs(layouts, "[layouts] lacks `npc_update` or an `npc_added`")?;
        let origin = self.players.as_ref().map(Players::own_tile);
        self.npcs.extended.clear();
        emitter.nest("npcs", Nest::List, |emitter| {
            self.npcs.read(origin, added, &mut self.slots, emitter)
        })?;
        emitter.updates(&self.npcs.extended, update, &mut self.slots)
    }
}

impl InfoDecoder for Rs2Info {
    fn reconnect(&mut self, positions: &[u8]) {
        self.place_players(positions);
    }

    fn observe(&mut self, packet: &PacketDef, payload: &[u8]) {
        if self.awaits_positions && packet.role == Some(Role::Rebuild) {
            self.place_players(payload);
        }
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
            Some(Stateful::NpcInfoLarge) => self.read_npcs(protocol, "npc_added_large", emitter),
            _ => self.read_npcs(protocol, "npc_added_small", emitter),
        }
    }
}
