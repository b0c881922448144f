//! A list that the client keeps in order: NPCs, and in the classic scheme players too.
//!
//! A packet says how many of them stay, gives each of those its move, and then adds new ones around the own player.

use super::entity::{FieldEmitter, Tile};
use crate::protocol::{Layout, Mismatch, Slots};

/// What differs between such lists.
#[derive(Debug)]
pub struct Scheme {
    /// An index with all of them set ends the additions.
    pub index_bits: u32,
    /// With fewer bits left, the client looks for no more additions.
    pub shortest_addition: usize,
    /// The way that each of the eight directions leads.
    pub steps: [(i32, i32); 8],
    /// Whether a bit tells a run from a single slow step.
    pub crawls: bool,
}

/// Rows from the north, each from the west.
pub const STEPS_FROM_NORTH: [(i32, i32); 8] = [
    (-1, 1),
    (0, 1),
    (1, 1),
    (-1, 0),
    (1, 0),
    (-1, -1),
    (0, -1),
    (1, -1),
];

/// What the two bits before a move stand for.
const STAYS: u32 = 0;
const WALKS: u32 = 1;
pub const LEAVES: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub index: u16,
    /// Unknown if the own player's was when it came.
    pub tile: Option<Tile>,
}

impl Member {
    pub fn place(self) -> impl Iterator<Item = (&'static str, i64)> {
        self.tile.into_iter().flat_map(Tile::fields)
    }
}

#[derive(Debug)]
pub struct Roster {
    scheme: &'static Scheme,
    members: Vec<Member>,
    /// Those whose update blocks follow the bits, in order.
    pub extended: Vec<u16>,
}

impl Roster {
    pub fn new(scheme: &'static Scheme) -> Self {
        Self {
            scheme,
            members: Vec::new(),
            extended: Vec::new(),
        }
    }

    /// Reports each change as an item of the open list. `added` gives `dx`, `dz`, `extended` and perhaps `level`.
    /// An error forgets everyone, so that no later move is put down to the wrong one.
    pub fn read(
        &mut self,
        origin: Option<Tile>,
        added: &Layout,
        slots: &mut Slots,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        self.update(emitter)
            .and_then(|()| self.add(origin, added, slots, emitter))
            .inspect_err(|_| self.members.clear())
    }

    /// Reads what follows any `kind` but [`LEAVES`].
    pub fn step(
        &mut self,
        kind: u32,
        start: usize,
        member: &mut Member,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let (event, steps) = match kind {
            STAYS => {
                self.extended.push(member.index);
                return Ok(());
            }
            WALKS => ("walked", 1),
            _ if self.scheme.crawls && !emitter.flag()? => ("crawled", 1),
            _ => ("ran", 2),
        };
        for _ in 0..steps {
            let (dx, dz) = self.scheme.steps[emitter.bits(3)? as usize];
            member.tile = member.tile.map(|tile| tile.moved(0, dx, dz));
        }
        self.extended
            .extend(emitter.flag()?.then_some(member.index));
        emitter.event(start, member.index, event, member.place());
        Ok(())
    }

    fn update(&mut self, emitter: &mut FieldEmitter) -> Result<(), Mismatch> {
        let start = emitter.reader.bit_position();
        let count = emitter.bits(8)? as usize;
        for member in emitter.needs(self.members.get(count..), "it keeps more than were added")? {
            emitter.event(start, member.index, "removed", []);
        }
        let mut kept = 0;
        for at in 0..count {
            let start = emitter.reader.bit_position();
            let mut member = self.members[at];
            if emitter.flag()? {
                let kind = emitter.bits(2)?;
                if kind == LEAVES {
                    emitter.event(start, member.index, "removed", []);
                    continue;
                }
                self.step(kind, start, &mut member, emitter)?;
            }
            self.members[kept] = member;
            kept += 1;
        }
        self.members.truncate(kept);
        Ok(())
    }

    fn add(
        &mut self,
        origin: Option<Tile>,
        layout: &Layout,
        slots: &mut Slots,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        while emitter.reader.bits_left() >= self.scheme.shortest_addition {
            let start = emitter.reader.bit_position();
            let index = emitter.bits(self.scheme.index_bits)? as u16;
            if index.count_ones() == self.scheme.index_bits {
                break;
            }
            emitter.event_with(start, index, "added", |emitter| {
                layout.read_unpadded(&mut emitter.reader, slots, emitter.visitor)?;
                let [dx, dz, extended, level] = ["dx", "dz", "extended", "level"]
                    .map(|name| layout.slot(name).map(|slot| slots[slot] as i32));
                let origin = origin.map(|origin| Tile {
                    level: level.map_or(origin.level, |own| own as u8),
                    ..origin
                });
                let tile = origin.map(|origin| origin.moved(0, dx.unwrap_or(0), dz.unwrap_or(0)));
                let member = Member { index, tile };
                self.extended.extend((extended == Some(1)).then_some(index));
                self.members.push(member);
                emitter.numbers(
                    member
                        .place()
                        .filter(|&(name, _)| name != "level" || level.is_none()),
                );
                Ok::<_, Mismatch>(())
            })?;
        }
        Ok(())
    }
}
