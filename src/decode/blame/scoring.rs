//! How much likelier bytes are as a given packet than as some payload's bytes, in bits. Sums of these compare any two readings.

use rustc_hash::FxHashMap;

use super::{Cut, Input, Seen};
use crate::decode::framing::Cursor;
use crate::protocol::{PacketDef, Size, Slots};
use crate::record::Fault;

/// The cost of any fault: about one packet in 500 is taken to have one.
pub const ANY_FAULT: f32 = 9.0;
/// The cost of a fault that this opcode has had before, or of an exception to its habit.
pub const KNOWN_FAULT: f32 = 4.0;
/// The cost of an opcode that a complete table lacks being a real packet all the same.
const ADDED_OPCODE: f32 = 12.0;
/// About how many opcodes a sender could use that its table lacks.
const UNKNOWN_OPCODES: f32 = 150.0;
/// How many random payloads fit a layout of no fixed size.
const CHANCE_FIT: f32 = 0.3;
/// A payload is compared with this many earlier ones of its opcode, in this many bytes.
const SAMPLES: usize = 6;
const SAMPLE_BYTES: usize = 8;
const HISTOGRAM_BYTES: usize = 2048;
/// Longer payloads are not run through their layouts, which bounds the cost of a step.
const MAX_FITTED_BYTES: usize = 512;

/// The last opcodes of one reading, since packets come in runs.
#[derive(Clone, Copy, Debug)]
pub struct Recent {
    opcodes: [u16; 8],
    /// One bit for each of them that was new.
    novel: u8,
}

impl Default for Recent {
    fn default() -> Self {
        Self {
            opcodes: [u16::MAX; 8],
            novel: 0,
        }
    }
}

pub struct Scoring<'a> {
    input: &'a Input<'a>,
    isaac: bool,
    byte_shares: [f32; 256],
    window: FxHashMap<u16, Vec<Seen>>,
    packets: f32,
    /// The chance that an opcode is a new one, and how many of the table's are unused.
    novelty: f32,
    unused: f32,
    /// The chance that it is a new one which the table lacks.
    strangeness: f32,
    /// The share of this sender's payloads that do not fit their layouts.
    misfits: f32,
    slots: Slots,
}

impl<'a> Scoring<'a> {
    pub fn new(input: &'a Input<'a>, isaac: bool) -> Self {
        let near = input.from(
            input
                .at
                .offset
                .saturating_sub(HISTOGRAM_BYTES as u64 / 2)
                .max(input.first),
        );
        let near = &near[..near.len().min(HISTOGRAM_BYTES)];
        let mut counts = [0u16; 256];
        near.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        let byte_shares = counts
            .map(|count| (f32::from(count.saturating_sub(1)) + 0.5) / (near.len() as f32 + 128.0));
        let mut packets = 0.0;
        let mut used = 0.0;
        let mut rare = 0.0;
        for (_, count) in input.history.counts() {
            (packets, used, rare) = (
                packets + count as f32,
                used + 1.0,
                rare + f32::from(count == 1),
            );
        }
        let novelty = ((0.3 * used + 0.6 * rare + 1.0) / (packets + 2.0)).max(1.0 / 256.0);
        let unused = (input.table.iter().count() as f32 - used).max(2.0);
        let strangers = input
            .history
            .counts()
            .filter(|&(opcode, _)| input.table.get(opcode).is_none())
            .count();
        let strangeness = ((strangers as f32 + 0.25) / (packets + 2.0)).clamp(1.0 / 512.0, 0.5);
        let mut scoring = Self {
            input,
            isaac,
            byte_shares,
            window: Default::default(),
            packets,
            novelty,
            unused,
            strangeness,
            misfits: 0.0,
            slots: Default::default(),
        };
        let mut tried = 2.0;
        let mut misfits = 0.3;
        for (age, packet) in input.history.window().iter().rev().enumerate() {
            scoring
                .window
                .entry(packet.opcode)
                .or_default()
                .push(*packet);
            let def = if age > 2 {
                input.table.get(packet.opcode)
            } else {
                None
            };
            if let Some(fits) = def.and_then(|def| scoring.fits(def, input.payload(packet))) {
                (tried, misfits) = (tried + 1.0, misfits + f32::from(!fits));
            }
        }
        Self {
            misfits: f32::min(misfits / tried, 1.0 - CHANCE_FIT),
            ..scoring
        }
    }

    /// The chance of these bytes in a payload.
    fn share(&self, bytes: &[u8]) -> f32 {
        bytes
            .iter()
            .map(|&byte| self.byte_shares[usize::from(byte)])
            .product()
    }

    fn same_opcode(&self, opcode: u16) -> &[Seen] {
        self.window.get(&opcode).map_or(&[], Vec::as_slice)
    }

    pub fn count_before(&self, opcode: u16, at: Cursor) -> u32 {
        let later = self
            .same_opcode(opcode)
            .iter()
            .filter(|packet| packet.at.offset >= at.offset)
            .count();
        self.input
            .history
            .count(opcode)
            .saturating_sub(later as u32)
    }

    /// Weighs an opcode by what was sent before it, and adds it to `recent`.
    pub fn opcode(&self, (opcode, length): (u16, usize), at: Cursor, recent: &mut Recent) -> f32 {
        let count = self.count_before(opcode, at) as f32;
        let lately = recent
            .opcodes
            .iter()
            .filter(|&&known| known == opcode)
            .count() as f32;
        let novelty = 0.8 * self.novelty + 0.2 * recent.novel.count_ones() as f32 / 8.0;
        let if_new = match (
            self.input.table.get(opcode).is_some(),
            self.input.table.complete,
        ) {
            (true, true) => novelty / self.unused,
            (true, false) => novelty * 0.5 / self.unused,
            (false, true) => (-ADDED_OPCODE).exp2() / UNKNOWN_OPCODES,
            (false, false) => self.strangeness / UNKNOWN_OPCODES,
        };
        let if_used = 0.8 * (count - 0.5).max(0.0) / (self.packets + 1.0) + 0.2 * lately / 8.0;
        // A reader accepts a small opcode in two bytes, but no sender writes one so.
        let chance = (if_new + (1.0 - novelty) * if_used)
            * if length == 2 && opcode < 128 {
                1e-4
            } else {
                1.0
            };
        recent.opcodes.rotate_right(1);
        recent.opcodes[0] = opcode;
        recent.novel = recent.novel << 1 | u8::from(count + lately <= 0.0);
        (chance / self.share(&self.input.from(at.offset)[..length])).log2()
    }

    /// Weighs what follows the opcode, which weighed `opcode_bits` and is the first of `recent`. Gives the sum.
    pub fn packet(&mut self, cut: &Cut, at: Cursor, opcode_bits: f32, recent: &Recent) -> f32 {
        let bytes = self.input.from(at.offset);
        let def = self.input.table.get(cut.opcode);
        let (header, rest) = bytes.split_at(cut.header_length());
        let others = self
            .same_opcode(cut.opcode)
            .iter()
            .filter(|packet| packet.at.offset != at.offset)
            .take(SAMPLES);
        let mut bits = opcode_bits;
        if cut.shape.size.prefix_length() > 0 {
            let usual = def.is_some_and(|def| def.size == Size::Fixed(cut.stated as u16))
                || others
                    .clone()
                    .any(|packet| packet.length as usize == cut.stated);
            let chance = 1.2 / (cut.stated as f32 + 8.0).powf(1.5) + if usual { 0.3 } else { 0.0 };
            bits += (chance / self.share(&header[cut.opcode_length..])).log2();
        }
        let likeness = self.likeness(
            &rest[..rest.len().min(cut.length).min(SAMPLE_BYTES)],
            others,
        );
        bits += likeness;
        if let Some((def, payload)) = def.zip(rest.get(..cut.length)) {
            let as_stated = if cut.stated != cut.length {
                rest.get(..cut.stated)
            } else {
                None
            };
            bits += match self
                .fits(def, payload)
                .map(|fits| fits || as_stated.and_then(|it| self.fits(def, it)) == Some(true))
            {
                Some(true) => ((1.0 - self.misfits) / CHANCE_FIT).log2(),
                Some(false) if as_stated.is_none() => (self.misfits / (1.0 - CHANCE_FIT)).log2(),
                _ => 0.0,
            };
        }
        // Without ISAAC, whatever repeats in payloads reads as a packet that repeats, so that alone is no evidence.
        let is_echo = likeness <= 0.0 && recent.opcodes[1..3] == [cut.opcode; 2];
        let is_made_up = def.is_none() && self.input.history.count(cut.opcode) == 0;
        if !self.isaac && (is_echo || is_made_up) {
            bits.min(0.0)
        } else {
            bits
        }
    }

    /// How much a payload's first bytes are like those of others.
    fn likeness<'b>(&self, payload: &[u8], others: impl Iterator<Item = &'b Seen>) -> f32 {
        let mut samples = [&[][..]; SAMPLES];
        let mut ratio = 1.0;
        samples
            .iter_mut()
            .zip(others)
            .for_each(|(sample, packet)| *sample = self.input.payload(packet));
        for (index, &byte) in payload.iter().enumerate() {
            let column = samples.map(|sample| sample.get(index).copied());
            let mut count = 0.0;
            let mut distinct = 0.0;
            let mut equal = 0.0;
            for (nth, value) in column
                .iter()
                .enumerate()
                .filter(|(_, value)| value.is_some())
            {
                count += 1.0;
                distinct += f32::from(!column[..nth].contains(value));
                equal += f32::from(*value == Some(byte));
            }
            if count > 0.0 {
                let repeats = (count - distinct + 0.3) / (count + 0.3);
                ratio *= 1.0 - repeats + repeats * equal / count / self.share(&[byte]);
            }
        }
        f32::log2(0.3 + 0.7 * ratio).min(8.0)
    }

    /// `None` where fitting would say nothing.
    fn fits(&mut self, def: &PacketDef, payload: &[u8]) -> Option<bool> {
        let telling = def.size.prefix_length() > 0
            && def.masked_from.is_none()
            && payload.len() <= MAX_FITTED_BYTES;
        Some(
            def.layout
                .as_ref()
                .filter(|_| telling)?
                .read_all(payload, &mut self.slots, &mut ())
                .is_ok(),
        )
    }
}

/// The cost of a size where nothing is known of it.
pub fn size_cost(size: i32) -> f32 {
    if size < 0 {
        2.7
    } else {
        1.5 * (size as f32 + 4.0).log2()
    }
}

/// The cost of this fault rather than another.
pub fn fault_cost(fault: Fault, size: Size) -> f32 {
    match fault {
        Fault::Longer(extra) if size == Size::VarByte && extra % 256 == 0 => {
            2.0 + extra as f32 / 256.0
        }
        Fault::Longer(extra) => match extra.abs() {
            1 => 2.5,
            2 => 3.5,
            3 => 5.5,
            4 => 4.0,
            8 => 7.0,
            // A length that is sent is mostly computed, and so seldom far off.
            bytes => {
                2.5 + 2.0 * (bytes as f32).log2() + if size.prefix_length() > 0 { 4.0 } else { 0.0 }
            }
        },
        Fault::Size(..0) => 4.5,
        Fault::Size(bytes) => 3.5 + size_cost(bytes),
        Fault::Unmasked => 1.0,
        Fault::SkippedKeys(count) => 3.0 + 1.5 * f32::from(count.abs()),
        Fault::MaskedFrom(_) | Fault::PlainOpcode => 5.0,
        Fault::None | Fault::Isaac(_) => 0.0,
    }
}
