//! Who is near the player and where, as the four passes of a player info packet tell it in RS2 and Old School.
//!
//! The client knows the tile of each *local* player, and only the region of each *outside* one. Those who had nothing
//! to report in the last packet are *idle*, and have passes of their own, so that long runs of them can be skipped.

use super::entity::{FieldEmitter, Tile};
use crate::protocol::layout::Nest;
use crate::protocol::{Family, Mismatch, Protocol, Slots};
use crate::wire::Reader;

/// Index 0 is never used.
const CAPACITY: usize = 2048;
/// Rows from the south, each from the west.
const STEPS: [(i32, i32); 8] = [
    (-1, -1),
    (0, -1),
    (1, -1),
    (-1, 0),
    (1, 0),
    (-1, 1),
    (0, 1),
    (1, 1),
];
#[rustfmt::skip]
const STRIDES: [(i32, i32); 16] = [
    (-2, -2), (-1, -2), (0, -2), (1, -2), (2, -2), (-2, -1), (2, -1), (-2, 0),
    (2, 0), (-2, 1), (2, 1), (-2, 2), (-1, 2), (0, 2), (1, 2), (2, 2),
];
const SKIP_WIDTHS: [u32; 4] = [0, 5, 8, 11];

/// A whole packet. If its passes do not read, the positions are no longer `known`.
pub fn read_players(
    known: &mut Option<Players>,
    protocol: &Protocol,
    slots: &mut Slots,
    emitter: &mut FieldEmitter,
) -> Result<(), Mismatch> {
    let update = emitter.needs(
        protocol.layout("player_update"),
        "[layouts] lacks `player_update`",
    )?;
    let unknown = "the players' positions are unknown, since the login's map or an earlier packet was not read";
    let mut players = emitter.needs(known.take(), unknown)?;
    players.read(emitter)?;
    emitter.updates(known.insert(players).extended(), update, slots)
}

#[derive(Clone, Debug)]
pub struct Players {
    own: u16,
    /// The bits of a coordinate that lie inside a region: all that differs between the families.
    region_bits: u32,
    /// For an outside player, x and z count regions.
    places: Vec<Tile>,
    local: Indices,
    idle: Indices,
    extended: Vec<u16>,
}

impl Players {
    /// From the bits that start the first map rebuild, or answer a reconnect. `None` if they are too few.
    pub fn new(family: Family, own: u16, positions: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(positions);
        let mut places = vec![Tile::default(); CAPACITY];
        let mut place = |width| {
            let level = reader.bits(2).ok()?;
            let x = reader.bits(width).ok()?;
            let z = reader.bits(width).ok()?;
            Some(Tile {
                level: level as u8,
                x: x as u16,
                z: z as u16,
            })
        };
        *places.get_mut(usize::from(own))? = place(14)?;
        for index in (1..CAPACITY).filter(|&index| index != usize::from(own)) {
            places[index] = place(8)?;
        }
        let region_bits = match family {
            Family::Rs2 => 6,
            Family::Osrs => 13,
        };
        let mut local = Indices::NONE;
        local.set(own, true);
        Some(Self {
            own,
            region_bits,
            places,
            local,
            idle: Indices::NONE,
            extended: Vec::new(),
        })
    }

    pub fn own_tile(&self) -> Tile {
        self.places[usize::from(self.own)]
    }

    /// Those whose update blocks follow the last packet's passes, in order.
    pub fn extended(&self) -> &[u16] {
        &self.extended
    }

    /// Reads the passes, and reports them as the list `players`. After an error the state is of no more use.
    pub fn read(&mut self, emitter: &mut FieldEmitter) -> Result<(), Mismatch> {
        let local = self.local;
        let idle = std::mem::replace(&mut self.idle, Indices::ALL);
        self.extended.clear();
        emitter.nest("players", Nest::List, |emitter| {
            for (is_local, is_idle) in [(true, false), (true, true), (false, true), (false, false)]
            {
                self.pass(
                    local
                        .or_complement(is_local)
                        .and(idle.or_complement(is_idle)),
                    is_local,
                    emitter,
                )?;
                emitter.reader.align();
            }
            Ok(())
        })
    }

    fn pass(
        &mut self,
        members: Indices,
        local: bool,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let mut waiting = Queue { members, word: 0 };
        while let Some(index) = waiting.take_after(0) {
            let start = emitter.reader.bit_position();
            if !emitter.flag()? {
                let width = SKIP_WIDTHS[emitter.bits(2)? as usize];
                let skipped = if width == 0 { 0 } else { emitter.bits(width)? };
                if skipped > 0 && waiting.take_after(skipped - 1).is_none() {
                    return Err(emitter.fault("it skips more players than the pass has left"));
                }
            } else if local {
                self.idle.set(index, false);
                self.local_update(index, start, emitter)?;
            } else {
                self.outside_update(index, start, emitter)?;
                self.idle.set(index, self.local.has(index));
            }
        }
        Ok(())
    }

    fn local_update(
        &mut self,
        index: u16,
        start: usize,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let extended = emitter.flag()?;
        self.extended.extend(extended.then_some(index));
        let (event, levels, (dx, dz)) = match emitter.bits(2)? {
            0 if extended => return Ok(()),
            0 => return self.remove(index, start, emitter),
            1 => ("walked", 0, STEPS[emitter.bits(3)? as usize]),
            2 => ("ran", 0, STRIDES[emitter.bits(4)? as usize]),
            _ => {
                let width = if emitter.flag()? { 14 } else { 5 };
                (
                    "jumped",
                    emitter.bits(2)?,
                    (emitter.signed_bits(width)?, emitter.signed_bits(width)?),
                )
            }
        };
        let place = &mut self.places[usize::from(index)];
        *place = place.moved(levels, dx, dz);
        emitter.event(start, index, event, place.fields());
        Ok(())
    }

    fn remove(
        &mut self,
        index: u16,
        start: usize,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        if index == self.own {
            return Err(emitter.fault("it removes the client's own player"));
        }
        let place = &mut self.places[usize::from(index)];
        (place.x, place.z) = (place.x >> self.region_bits, place.z >> self.region_bits);
        self.local.set(index, false);
        let more = emitter.flag()?;
        emitter.event(start, index, "removed", []);
        if more {
            self.outside_update(index, emitter.reader.bit_position(), emitter)
        } else {
            Ok(())
        }
    }

    fn outside_update(
        &mut self,
        index: u16,
        start: usize,
        emitter: &mut FieldEmitter,
    ) -> Result<(), Mismatch> {
        let kind = emitter.bits(2)?;
        let place = &mut self.places[usize::from(index)];
        if kind != 0 {
            *place = moved_region(*place, kind, emitter)?;
            let fields = [
                ("level", place.level.into()),
                ("region_x", place.x.into()),
                ("region_z", place.z.into()),
            ];
            emitter.event(start, index, "changed_region", fields);
            return Ok(());
        }
        if emitter.flag()? {
            *place = moved_region(*place, emitter.bits(2)?, emitter)?;
        }
        let corner = Tile {
            x: place.x << self.region_bits,
            z: place.z << self.region_bits,
            ..*place
        };
        *place = corner.moved(
            0,
            emitter.bits(self.region_bits)? as i32,
            emitter.bits(self.region_bits)? as i32,
        );
        self.extended.extend(emitter.flag()?.then_some(index));
        self.local.set(index, true);
        emitter.event(start, index, "added", place.fields());
        Ok(())
    }
}

fn moved_region(region: Tile, kind: u32, emitter: &mut FieldEmitter) -> Result<Tile, Mismatch> {
    if kind == 0 {
        return Err(emitter.fault("it adds a player twice"));
    }
    let levels = emitter.bits(2)?;
    let (dx, dz) = match kind {
        1 => (0, 0),
        2 => STEPS[emitter.bits(3)? as usize],
        _ => (emitter.signed_bits(8)?, emitter.signed_bits(8)?),
    };
    let moved = region.moved(levels, dx, dz);
    Ok(Tile {
        x: moved.x & 0xff,
        z: moved.z & 0xff,
        ..moved
    })
}

/// A set of players, one bit each, so that a quiet tick costs a few dozen steps instead of thousands.
#[derive(Clone, Copy, Debug)]
struct Indices([u64; CAPACITY / 64]);

impl Indices {
    const NONE: Self = Self([0; _]);
    const ALL: Self = {
        let mut words = [!0; _];
        words[0] = !1;
        Self(words)
    };

    fn has(&self, index: u16) -> bool {
        self.0[usize::from(index / 64)] >> (index % 64) & 1 == 1
    }

    fn set(&mut self, index: u16, member: bool) {
        let word = &mut self.0[usize::from(index / 64)];
        *word = *word & !(1 << (index % 64)) | u64::from(member) << (index % 64);
    }

    /// Itself if `keep`, else everyone else.
    fn or_complement(self, keep: bool) -> Self {
        if keep {
            self
        } else {
            Self(self.0.map(|word| !word)).and(Self::ALL)
        }
    }

    fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }
}

/// The players that a pass has yet to reach.
struct Queue {
    members: Indices,
    word: usize,
}

impl Queue {
    /// Drops that many players, and takes the next.
    fn take_after(&mut self, mut dropped: u32) -> Option<u16> {
        while let Some(rest) = dropped.checked_sub(self.members.0.get(self.word)?.count_ones()) {
            (dropped, self.word) = (rest, self.word + 1);
        }
        let word = &mut self.members.0[self.word];
        (0..dropped).for_each(|_| *word &= *word - 1);
        let index = self.word as u16 * 64 + word.trailing_zeros() as u16;
        *word &= *word - 1;
        Some(index)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::protocol::layout::JsonFields;

    /// From a row of 0 and 1, in which `/` ends a pass.
    fn bytes(bits: &str) -> Vec<u8> {
        let byte = |bits: &[u8]| {
            bits.iter()
                .zip((0..8).rev())
                .map(|(bit, place)| (bit & 1) << place)
                .sum::<u8>()
        };
        bits.replace(' ', "")
            .split('/')
            .flat_map(|pass| pass.as_bytes().chunks(8).map(byte))
            .collect()
    }

    fn read(players: &mut Players, bits: &str) -> Result<Value, Mismatch> {
        let payload = bytes(bits);
        let mut json = JsonFields::default();
        let mut emitter = FieldEmitter {
            reader: Reader::new(&payload),
            visitor: &mut json,
        };
        players
            .read(&mut emitter)
            .and_then(|()| Mismatch::unless_used_up(&emitter.reader))?;
        Ok(json.to_value()["players"].take())
    }

    /// Player 1 stands at 3200, 3200, and player 2 is in that region.
    fn rs2_players() -> Players {
        let mut positions = bytes("00 00110010000000 00110010000000  00 00110010 00110010");
        positions.resize(4608, 0);
        Players::new(Family::Rs2, 1, &positions).unwrap()
    }

    #[test]
    fn rs2_regions_are_64_tiles_wide() {
        let mut players = rs2_players();
        let added = read(
            &mut players,
            "0 00 / 1 00 1 10 01 100 000011 000101 1  0 11 11111111100",
        );
        assert_eq!(
            added,
            Ok(json!([{ "index": 2, "event": "added", "level": 1, "x": 3267, "z": 3205 }]))
        );
        assert_eq!(players.extended(), [2]);

        let removed = read(&mut players, "0 00  1 0 00 1 01 11 / 0 11 11111111100");
        let region = json!({ "index": 2, "event": "changed_region", "level": 0, "region_x": 51, "region_z": 50 });
        assert_eq!(
            removed,
            Ok(json!([{ "index": 2, "event": "removed" }, region]))
        );
    }

    #[test]
    fn a_skip_past_the_end_of_its_pass_is_placed() {
        let mismatch = read(&mut rs2_players(), "0 00 / 0 11 11111111110").unwrap_err();
        assert_eq!(
            mismatch.to_string(),
            "it skips more players than the pass has left (byte 2, bit 22)"
        );
    }
}
