//! Game packets on the wire: a masked opcode, perhaps a length, and the payload.

use crate::crypto::Isaac;
use crate::protocol::{PacketDef, Table};
use crate::wire::Side;

/// The low bytes of one direction's ISAAC values, by their number. With ISAAC off, all are 0.
#[derive(Clone, Default)]
pub struct Keystream {
    isaac: Option<Box<Isaac>>,
    masks: Vec<u8>,
    /// The number of `masks[0]`.
    first: u64,
}

impl Keystream {
    pub fn new(seed: [i32; 4], from: Side) -> Self {
        let lead = if from == Side::Server { 50 } else { 0 };
        Self {
            isaac: Some(Box::new(Isaac::new(
                &seed.map(|word| word.wrapping_add(lead) as u32),
            ))),
            ..Self::default()
        }
    }

    pub fn off() -> Self {
        Self::default()
    }

    pub fn is_on(&self) -> bool {
        self.isaac.is_some()
    }

    /// 0 for a value that was forgotten.
    #[inline]
    pub fn mask(&mut self, number: u64) -> u8 {
        let (Some(isaac), Some(index)) = (&mut self.isaac, number.checked_sub(self.first)) else {
            return 0;
        };
        while self.masks.len() as u64 <= index {
            self.masks.extend((0..256).map(|_| isaac.next_word() as u8));
        }
        self.masks[index as usize]
    }

    pub fn forget_before(&mut self, number: u64) {
        let count = (number.saturating_sub(self.first) as usize).min(self.masks.len());
        if count >= 1024 {
            self.masks.drain(..count);
            self.first += count as u64;
        }
    }
}

/// A place in one side's stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cursor {
    pub offset: u64,
    /// ISAAC values used up before it.
    pub spent: u64,
}

/// What stands at a cursor.
#[derive(Clone, Copy, Debug)]
pub enum Next<'a> {
    Packet(Extent<'a>),
    /// More bytes are needed. The packet is known once its opcode is whole.
    Partial(Option<&'a PacketDef>),
    Unknown {
        opcode: u16,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Extent<'a> {
    pub def: &'a PacketDef,
    /// 1 or 2, which is also the number of ISAAC values that the opcode takes.
    pub opcode_length: usize,
    pub payload_length: usize,
}

impl Extent<'_> {
    #[inline]
    pub fn header_length(&self) -> usize {
        self.opcode_length + self.def.size.prefix_length()
    }

    #[inline]
    pub fn wire_length(&self) -> usize {
        self.header_length() + self.payload_length
    }

    /// Where the next packet starts, if this one starts at `start`.
    #[inline]
    pub fn after(&self, start: Cursor) -> Cursor {
        let masked = self
            .def
            .masked_from
            .map_or(0, |from| self.payload_length.saturating_sub(from));
        Cursor {
            offset: start.offset + self.wire_length() as u64,
            spent: start.spent + (self.opcode_length + masked) as u64,
        }
    }

    /// Undoes the mask, if the packet has one. `spent` is that of the packet's start.
    pub fn unmask(&self, payload: &mut [u8], keys: &mut Keystream, spent: u64) {
        let masked = payload
            .iter_mut()
            .skip(self.def.masked_from.unwrap_or(usize::MAX));
        masked
            .zip(spent + self.opcode_length as u64..)
            .for_each(|(byte, number)| *byte = byte.wrapping_sub(keys.mask(number)));
    }
}

/// The opcode at the front of `bytes`, and the bytes that it takes.
#[inline]
pub fn read_opcode(
    table: &Table,
    keys: &mut Keystream,
    spent: u64,
    bytes: &[u8],
) -> Option<(u16, usize)> {
    let first = bytes.first()?.wrapping_sub(keys.mask(spent));
    if first < 128 || !table.wide_opcodes {
        return Some((first.into(), 1));
    }
    Some((
        u16::from_be_bytes([
            first - 128,
            bytes.get(1)?.wrapping_sub(keys.mask(spent + 1)),
        ]),
        2,
    ))
}

#[inline(always)]
pub fn next<'a>(table: &'a Table, keys: &mut Keystream, spent: u64, bytes: &[u8]) -> Next<'a> {
    let Some((opcode, opcode_length)) = read_opcode(table, keys, spent, bytes) else {
        return Next::Partial(None);
    };
    let Some(def) = table.get(opcode) else {
        return Next::Unknown { opcode };
    };
    let extent = def
        .size
        .length(&bytes[opcode_length..])
        .map(|payload_length| Extent {
            def,
            opcode_length,
            payload_length,
        });
    extent
        .filter(|extent| extent.wire_length() <= bytes.len())
        .map_or(Next::Partial(Some(def)), Next::Packet)
}

/// Frames packets as one side would send them.
#[derive(Clone, Default)]
pub struct PacketWriter {
    pub keys: Keystream,
    pub spent: u64,
}

impl PacketWriter {
    pub fn new(keys: Keystream, spent: u64) -> Self {
        Self { keys, spent }
    }

    /// Writes the payload as it is, also if it does not suit the packet's size.
    pub fn write(&mut self, table: &Table, def: &PacketDef, payload: &[u8], out: &mut Vec<u8>) {
        let wide = table.wide_opcodes && def.opcode >= 128;
        self.masked(
            &(def.opcode | 0x8000).to_be_bytes()[usize::from(!wide)..],
            out,
        );
        def.size.write_length(payload.len(), out);
        let (plain, masked) =
            payload.split_at(def.masked_from.unwrap_or(usize::MAX).min(payload.len()));
        out.extend_from_slice(plain);
        self.masked(masked, out);
        self.keys.forget_before(self.spent.saturating_sub(1 << 17));
    }

    pub fn masked(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        out.extend(
            bytes
                .iter()
                .zip(self.spent..)
                .map(|(byte, number)| byte.wrapping_add(self.keys.mask(number))),
        );
        self.spent += bytes.len() as u64;
    }
}
