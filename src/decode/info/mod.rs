//! Player and NPC info: bit-packed packets that say what changed since the last one.

mod classic;
pub mod entity;
mod osrs;
pub mod passes;
mod roster;
mod rs2;

use crate::protocol::layout::Visitor;
use crate::protocol::{Family, Mismatch, PacketDef, Protocol};

/// What one player's client knows of the players and NPCs around it. It lasts across reconnects.
pub trait InfoDecoder: Send {
    /// Takes the body of an accepted reconnect.
    fn reconnect(&mut self, _positions: &[u8]) {}

    /// Sees each server packet that neither has a `decoder` nor sets a variable, the first map rebuild among them.
    fn observe(&mut self, _packet: &PacketDef, _payload: &[u8]) {}

    /// Reads a packet that has a `decoder`. Every `open` on `fields` gets its `close`, also on a mismatch.
    fn decode(
        &mut self,
        protocol: &Protocol,
        packet: &PacketDef,
        payload: &[u8],
        fields: &mut dyn Visitor,
    ) -> Result<(), Mismatch>;
}

/// For a player who has just logged in, or who reconnects with no login seen, so that `own_index` is unknown.
pub fn create(protocol: &Protocol, own_index: Option<u16>) -> Option<Box<dyn InfoDecoder>> {
    match protocol.family {
        _ if protocol.layout("player_added").is_some() => {
            Some(Box::new(classic::ClassicInfo::new(own_index)))
        }
        Family::Rs2 => Some(Box::new(rs2::Rs2Info::new(own_index))),
        Family::Osrs => protocol
            .layout("npc_added_large")
            .map(|_| Box::new(osrs::OsrsInfo::new(own_index)) as _),
    }
}
