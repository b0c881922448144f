//! The NPCs of one world. A packet goes through those that the client has, in order, and then adds new ones.

use crate::decode::info::entity::{Scribe, Tile};
use crate::protocol::layout::Nest;
use crate::protocol::{Layout, Mismatch, Slots};

/// Rows from the north, each from the west.
const STEPS: [(i32, i32); 8] = [(-1, 1), (0, 1), (1, 1), (-1, 0), (1, 0), (-1, -1), (0, -1), (1, -1)];
/// With fewer bits left, the client looks for no more NPCs to add.
const SHORTEST_ADDITION: usize = 28;
const NO_MORE: u16 = u16::MAX;

#[derive(Debug, Default)]
pub struct Npcs {
    known: Vec<Npc>,
    extended: Vec<u16>,
}

#[derive(Clone, Copy, Debug)]
struct Npc {
    index: u16,
    /// Unknown if its world's corner was when it came.
    tile: Option<Tile>,
}

impl Npc {
    fn place(self) -> impl Iterator<Item = (&'static str, i64)> {
        self.tile.into_iter().flat_map(Tile::fields)
    }
}

impl Npcs {
    /// Those whose update blocks follow the last packet's bits, in order.
    pub fn extended(&self) -> &[u16] {
        &self.extended
    }

    /// Reports the list `npcs`. An error forgets them all, so that no later move is put down to the wrong one.
    pub fn read(
        &mut self,
        origin: Option<Tile>,
        added: &Layout,
        slots: &mut Slots,
        scribe: &mut Scribe,
    ) -> Result<(), Mismatch> {
        self.extended.clear();
        let read = |scribe: &mut Scribe| self.update(scribe).and_then(|()| self.add(origin, added, slots, scribe));
        scribe.nest("npcs", Nest::List, read).inspect_err(|_| self.known.clear())
    }

    fn update(&mut self, scribe: &mut Scribe) -> Result<(), Mismatch> {
        let count = scribe.bits(8)? as usize;
        for npc in scribe.needs(self.known.get(count..), "it counts more NPCs than were added")? {
            scribe.event(0, npc.index, "removed", []);
        }
        let mut kept = 0;
        for at in 0..count {
            if let Some(npc) = self.update_one(self.known[at], scribe)? {
                self.known[kept] = npc;
                kept += 1;
            }
        }
        self.known.truncate(kept);
        Ok(())
    }

    /// `None` if it is removed.
    fn update_one(&mut self, mut npc: Npc, scribe: &mut Scribe) -> Result<Option<Npc>, Mismatch> {
        let start = scribe.reader.bit_position();
        if !scribe.flag()? {
            return Ok(Some(npc));
        }
        let (event, steps) = match scribe.bits(2)? {
            0 => {
                self.extended.push(npc.index);
                return Ok(Some(npc));
            }
            1 => ("walked", 1),
            2 if scribe.flag()? => ("ran", 2),
            2 => ("crawled", 1),
            _ => {
                scribe.event(start, npc.index, "removed", []);
                return Ok(None);
            }
        };
        for _ in 0..steps {
            let (dx, dz) = STEPS[scribe.bits(3)? as usize];
            npc.tile = npc.tile.map(|tile| tile.moved(0, dx, dz));
        }
        self.extended.extend(scribe.flag()?.then_some(npc.index));
        scribe.event(start, npc.index, event, npc.place());
        Ok(Some(npc))
    }

    fn add(
        &mut self,
        origin: Option<Tile>,
        layout: &Layout,
        slots: &mut Slots,
        scribe: &mut Scribe,
    ) -> Result<(), Mismatch> {
        while scribe.reader.bits_left() >= SHORTEST_ADDITION {
            let (start, index) = (scribe.reader.bit_position(), scribe.bits(16)? as u16);
            if index == NO_MORE {
                break;
            }
            scribe.event_with(start, index, "added", |scribe| {
                layout.read_unpadded(&mut scribe.reader, slots, scribe.visitor)?;
                let number = |name| layout.slot(name).map_or(0, |slot| slots[slot] as i32);
                let npc = Npc { index, tile: origin.map(|origin| origin.moved(0, number("dx"), number("dz"))) };
                self.extended.extend((number("extended") != 0).then_some(index));
                self.known.push(npc);
                scribe.numbers(npc.place());
                Ok::<_, Mismatch>(())
            })?;
        }
        Ok(())
    }
}
