//! What one side has sent so far: its last packets, and how often it has used each opcode.

use std::collections::VecDeque;

use super::KnownFaults;
use crate::decode::framing::Cursor;
use crate::record::{Correction, Fault};

/// How far back a packet can be blamed.
pub const WINDOW_PACKETS: usize = 48;
/// Beyond these bytes, the window shrinks to `MIN_WINDOW_PACKETS`.
const WINDOW_BYTES: u64 = 8 << 10;
const MIN_WINDOW_PACKETS: usize = 8;
/// A packet this much longer than twice the longest of its kind may have swallowed others.
const LENGTH_SLACK: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub struct Seen {
    pub at: Cursor,
    pub time_us: u64,
    pub length: u32,
    pub opcode: u16,
    pub header_length: u8,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u32,
    /// Shorter packets need no second look. 0 for an opcode that is new or has a habit.
    routine_below: u32,
}

#[derive(Clone, Default)]
pub struct History {
    recent: VecDeque<Seen>,
    tallies: Vec<Tally>,
    pub known_faults: KnownFaults,
    /// Each fault that was corrected, with its opcode's count just after it.
    corrected: Vec<(u16, Fault, u32)>,
    /// Packets before this offset are settled.
    pub settled_to: u64,
}

impl History {
    #[inline]
    pub fn is_routine(&self, opcode: u16, length: usize) -> bool {
        self.tallies
            .get(usize::from(opcode))
            .is_some_and(|tally| (length as u32) < tally.routine_below)
    }

    pub fn is_unusually_long(&self, opcode: u16, length: usize) -> bool {
        length as u32 >= LENGTH_SLACK
            && !self.is_routine(opcode, length)
            && self.known_faults.of(opcode) == Fault::None
    }

    /// Makes a packet's like routine. Call it before [`Self::push`] for one that is not.
    pub fn admit(&mut self, opcode: u16, length: usize) {
        self.tallies.resize(
            self.tallies.len().max(usize::from(opcode) + 1),
            Tally::default(),
        );
        if self.known_faults.of(opcode) == Fault::None && !self.is_routine(opcode, length) {
            self.tallies[usize::from(opcode)].routine_below = 2 * length as u32 + LENGTH_SLACK;
        }
    }

    #[inline]
    pub fn push(&mut self, packet: Seen) {
        let tally = &mut self.tallies[usize::from(packet.opcode)];
        tally.count = tally.count.saturating_add(1);
        if self.recent.len() == WINDOW_PACKETS {
            self.recent.pop_front();
        }
        self.recent.push_back(packet);
    }

    /// Drops what has left the window, and gives the place of the oldest packet in it.
    pub fn trim(&mut self, now: Cursor) -> Cursor {
        while self.recent.len() > MIN_WINDOW_PACKETS
            && self.recent[0].at.offset + WINDOW_BYTES < now.offset
        {
            self.recent.pop_front();
        }
        self.recent.front().map_or(now, |oldest| oldest.at)
    }

    pub fn window(&self) -> &VecDeque<Seen> {
        &self.recent
    }

    pub fn count(&self, opcode: u16) -> u32 {
        self.tallies
            .get(usize::from(opcode))
            .map_or(0, |tally| tally.count)
    }

    /// The opcodes that have been used, each with its count.
    pub fn counts(&self) -> impl Iterator<Item = (u16, u32)> {
        (0..)
            .zip(&self.tallies)
            .map(|(opcode, tally)| (opcode, tally.count))
            .filter(|&(_, count)| count > 0)
    }

    /// Forgets the packets from that offset on.
    pub fn retract(&mut self, offset: u64) {
        while let Some(void) = self.recent.pop_back_if(|packet| packet.at.offset >= offset) {
            let tally = &mut self.tallies[usize::from(void.opcode)];
            *tally = if tally.count > 1 {
                Tally {
                    count: tally.count - 1,
                    ..*tally
                }
            } else {
                Tally::default()
            };
        }
    }

    /// Call it after the retraction, and before the corrected packet is pushed.
    pub fn correct(&mut self, correction: Correction) {
        self.known_faults.note(correction);
        self.corrected.push((
            correction.opcode,
            correction.fault,
            self.count(correction.opcode).saturating_add(1),
        ));
        if let Some(tally) = self.tallies.get_mut(usize::from(correction.opcode)) {
            tally.routine_below = 0;
        }
    }

    pub fn corrections(&self) -> usize {
        self.corrected.len()
    }

    /// The faults that this opcode has had.
    pub fn faults_of(&self, opcode: u16) -> impl Iterator<Item = Fault> {
        self.corrected
            .iter()
            .filter(move |known| known.0 == opcode)
            .map(|known| known.1)
    }

    /// Whether the last packet of this opcode had this fault too.
    pub fn last_had(&self, opcode: u16, fault: Fault) -> bool {
        self.corrected
            .contains(&(opcode, fault, self.count(opcode)))
    }
}
