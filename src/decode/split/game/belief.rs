//! Whether to believe the framing of the client's last packets.
//!
//! A misframed packet can hold bytes of a secret one, and a wrong framing shows only in what follows. So each packet
//! waits for a verdict, which comes when enough others have framed after it, or when its time is up.

use std::collections::VecDeque;

use crate::decode::framing::{self, Cursor, Keystream, Next};
use crate::decode::split::Inbox;
use crate::privacy::packet::{can_hold_secret, holds_secret};
use crate::protocol::Table;

/// Two client cycles. With the recorder's own 20 ms, a record is still on disk within 100 ms.
pub const HOLD_US: u64 = 40_000;
/// More than a review without ISAAC looks back, so that it can still convict a packet that is held.
const AMPLE_FOLLOWERS: usize = 16;
/// Under half of all bytes are opcodes, so garbage frames for this long less than once in a hundred times.
const ENOUGH_FOLLOWERS: usize = 6;
/// One key press. A shorter secret packet would be found by chance.
const MIN_HIDDEN_PAYLOAD: usize = 4;
/// A secret packet that hides in others is looked for in this many of their bytes, and is no longer than that.
const MAX_SEARCHED_BYTES: usize = 1024;

/// How the client's bytes end at the moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Where a packet does. A client writes whole packets, and garbage seldom ends there.
    Whole,
    InsidePacket,
    /// The framing has failed.
    Lost,
}

/// The verdict on one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Believed,
    Doubted,
}

#[derive(Clone, Copy, Debug)]
struct Held {
    start: Cursor,
    end: u64,
    time_us: u64,
}

/// What a verdict is based on.
pub struct Evidence<'a> {
    pub table: &'a Table,
    pub keys: &'a mut Keystream,
    pub inbox: &'a Inbox,
    /// The offset up to which the inbox's bytes count.
    pub end: u64,
}

#[derive(Debug, Default)]
pub struct Belief {
    held: VecDeque<Held>,
    /// No packet that starts before this offset is believed.
    doubted_to: u64,
}

impl Belief {
    pub fn hold(&mut self, start: Cursor, end: u64, time_us: u64) {
        self.held.push_back(Held {
            start,
            end,
            time_us,
        });
    }

    /// Where the bytes and ISAAC values start that a verdict may still need.
    pub fn oldest(&self) -> Option<Cursor> {
        self.held.front().map(|held| held.start)
    }

    pub fn doubt_before(&mut self, offset: u64) {
        self.doubted_to = self.doubted_to.max(offset);
    }

    /// The verdict on the oldest packet, if so many follow it that waiting would add nothing.
    pub fn judge_followed(&mut self, evidence: Evidence) -> Option<Framing> {
        if self.held.len() <= AMPLE_FOLLOWERS {
            return None;
        }
        let held = self.held[0];
        Some(self.judge(held, evidence))
    }

    /// The verdict on the oldest packet, if its time is up.
    pub fn judge_overdue(
        &mut self,
        now_us: u64,
        ending: Ending,
        evidence: Evidence,
    ) -> Option<Framing> {
        let held = *self
            .held
            .front()
            .filter(|held| held.time_us.saturating_add(HOLD_US) <= now_us)?;
        let is_borne_out = match ending {
            Ending::Whole => true,
            Ending::InsidePacket => self.held.len() > ENOUGH_FOLLOWERS,
            Ending::Lost => false,
        };
        if !is_borne_out {
            self.doubt_before(held.end);
        }
        Some(self.judge(held, evidence))
    }

    fn judge(&mut self, held: Held, mut evidence: Evidence) -> Framing {
        self.held.pop_front();
        if let Some(end) = hidden_secret(held, &mut evidence) {
            self.doubt_before(end);
        }
        if held.start.offset < self.doubted_to {
            Framing::Doubted
        } else {
            Framing::Believed
        }
    }
}

/// The end of a secret packet that could start inside this one, if the bytes also frame that way.
///
/// That is how a key press looks when the packet before it had the wrong size, and the garbage happens to end whole.
fn hidden_secret(held: Held, evidence: &mut Evidence) -> Option<u64> {
    let Evidence {
        table,
        keys,
        inbox,
        end,
    } = evidence;
    let bytes = &inbox.from(held.start.offset)[..(*end - held.start.offset) as usize];
    let inside = 1..MAX_SEARCHED_BYTES.min((held.end - held.start.offset) as usize);
    // This packet is either garbage, which took the secret one's ISAAC value, or real and came before it.
    let ciphers = if keys.is_on() { 0..2 } else { 0..1 };
    for at in inside {
        for spent in ciphers.clone().map(|later| held.start.spent + later) {
            let Next::Packet(extent) = framing::next(table, keys, spent, &bytes[at..]) else {
                continue;
            };
            let payload = &bytes[at..][extent.header_length()..extent.wire_length()];
            let after = extent.after(Cursor {
                offset: at as u64,
                spent,
            });
            if can_hold_secret(extent.def)
                && (MIN_HIDDEN_PAYLOAD..=MAX_SEARCHED_BYTES).contains(&payload.len())
                && frames_on(table, keys, after, bytes)
                && holds_secret(extent.def, payload)
            {
                return Some(held.start.offset + after.offset);
            }
        }
    }
    None
}

/// Whether enough packets frame from `at`, which counts from the start of `bytes`, or all to the end do.
fn frames_on(table: &Table, keys: &mut Keystream, mut at: Cursor, bytes: &[u8]) -> bool {
    for _ in 0..ENOUGH_FOLLOWERS {
        match framing::next(table, keys, at.spent, &bytes[at.offset as usize..]) {
            Next::Packet(extent) => at = extent.after(at),
            _ => return at.offset as usize == bytes.len(),
        }
    }
    true
}
