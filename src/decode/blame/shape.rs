//! Reads and writes packets that were not sent as their revision says.

use crate::decode::framing::{self, Cursor, Keystream, PacketWriter};
use crate::protocol::{PacketDef, Size, Table};
use crate::record::{Correction, Fault};
use crate::wire::Side;

/// The faults that every packet of an opcode has.
#[derive(Clone, Debug, Default)]
pub struct KnownFaults(Vec<(u16, Fault)>);

impl KnownFaults {
    pub fn of(&self, opcode: u16) -> Fault {
        self.0
            .iter()
            .find(|(known, _)| *known == opcode)
            .map_or(Fault::None, |&(_, fault)| fault)
    }

    pub fn note(
        &mut self,
        Correction {
            opcode,
            fault,
            repeats,
        }: Correction,
    ) {
        self.0.retain(|(known, _)| *known != opcode);
        self.0.extend(repeats.then_some((opcode, fault)));
    }
}

/// How a packet lies on the wire.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub size: Size,
    extra: i32,
    pub masked_from: Option<usize>,
    skipped_keys: i8,
    plain_opcode: bool,
}

/// One packet's place in the bytes.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub opcode: u16,
    pub opcode_length: usize,
    pub shape: Shape,
    /// The payload's length by its size or prefix, and in fact.
    pub stated: usize,
    pub length: usize,
    /// It may lie beyond the bytes at hand.
    pub after: Cursor,
}

impl Shape {
    /// `None` if nothing gives the size.
    pub fn of(def: Option<&PacketDef>, fault: Fault) -> Option<Self> {
        let size = if let Fault::Size(size) = fault {
            i64::from(size).try_into().ok()?
        } else {
            def?.size
        };
        let masked_from = def.and_then(|def| def.masked_from);
        let sound = Self {
            size,
            extra: 0,
            masked_from,
            skipped_keys: 0,
            plain_opcode: false,
        };
        Some(match fault {
            Fault::Longer(extra) => Self { extra, ..sound },
            Fault::Unmasked => Self {
                masked_from: None,
                ..sound
            },
            Fault::MaskedFrom(from) => Self {
                masked_from: Some(from.into()),
                ..sound
            },
            Fault::SkippedKeys(skipped_keys) => Self {
                skipped_keys,
                ..sound
            },
            Fault::PlainOpcode => Self {
                plain_opcode: true,
                ..sound
            },
            Fault::None | Fault::Size(_) | Fault::Isaac(_) => sound,
        })
    }

    /// The opcode at the front of `bytes`, and the bytes that it takes.
    pub fn opcode(
        table: &Table,
        keys: &mut Keystream,
        at: Cursor,
        bytes: &[u8],
        fault: Fault,
    ) -> Option<(u16, usize)> {
        let mut off = Keystream::off();
        framing::read_opcode(
            table,
            if fault == Fault::PlainOpcode {
                &mut off
            } else {
                keys
            },
            at.spent,
            bytes,
        )
    }

    /// `None` while the length is missing, or if the packet cannot have this shape.
    pub fn cut(
        self,
        (opcode, opcode_length): (u16, usize),
        at: Cursor,
        bytes: &[u8],
    ) -> Option<Cut> {
        let stated = self.size.length(&bytes[opcode_length..])?;
        let length = stated.checked_add_signed(self.extra as isize)?;
        let after = Cursor {
            offset: at.offset + (opcode_length + self.size.prefix_length() + length) as u64,
            spent: self.spent_after(at.spent, opcode_length, stated)?,
        };
        Some(Cut {
            opcode,
            opcode_length,
            shape: self,
            stated,
            length,
            after,
        })
    }

    fn opcode_keys(self, opcode_length: usize) -> u64 {
        if self.plain_opcode {
            0
        } else {
            opcode_length as u64
        }
    }

    fn spent_after(self, spent: u64, opcode_length: usize, stated: usize) -> Option<u64> {
        let masked = self
            .masked_from
            .map_or(0, |from| stated.saturating_sub(from));
        (spent + self.opcode_keys(opcode_length) + masked as u64)
            .checked_add_signed(self.skipped_keys.into())
    }

    /// Each masked byte of the payload, with its mask. `spent` is that of the packet's start.
    fn masks(
        self,
        payload: &mut [u8],
        spent: u64,
        opcode_length: usize,
    ) -> impl Iterator<Item = (&mut u8, u64)> {
        payload
            .iter_mut()
            .skip(self.masked_from.unwrap_or(usize::MAX))
            .zip(spent + self.opcode_keys(opcode_length)..)
    }
}

impl Cut {
    pub fn header_length(&self) -> usize {
        self.opcode_length + self.shape.size.prefix_length()
    }

    /// `bytes` start at the packet's opcode, and hold all of it.
    pub fn unmasked(&self, keys: &mut Keystream, at: Cursor, bytes: &[u8]) -> Vec<u8> {
        let mut payload = bytes[self.header_length()..][..self.length].to_vec();
        for (byte, number) in self.shape.masks(&mut payload, at.spent, self.opcode_length) {
            *byte = byte.wrapping_sub(keys.mask(number));
        }
        payload
    }
}

/// Turns one side's packets back into the bytes that were sent, faults included.
pub struct FaultyWriter {
    from: Side,
    seed: [i32; 4],
    writer: PacketWriter,
    known_faults: KnownFaults,
    next: Option<Fault>,
}

impl FaultyWriter {
    pub fn new(from: Side, seed: [i32; 4], isaac: bool, spent: u64) -> Self {
        let writer = PacketWriter::new(
            if isaac {
                Keystream::new(seed, from)
            } else {
                Keystream::off()
            },
            spent,
        );
        Self {
            from,
            seed,
            writer,
            known_faults: KnownFaults::default(),
            next: None,
        }
    }

    /// How many ISAAC values have been used up.
    pub fn spent(&self) -> u64 {
        self.writer.spent
    }

    /// Applies to the next packet.
    pub fn correct(&mut self, correction: Correction) {
        if let Fault::Isaac(isaac) = correction.fault {
            *self = Self::new(self.from, self.seed, isaac, self.writer.spent);
        }
        self.known_faults.note(correction);
        self.next = Some(correction.fault);
    }

    pub fn write(&mut self, table: &Table, opcode: u16, payload: &[u8], out: &mut Vec<u8>) {
        let fault = self
            .next
            .take()
            .unwrap_or_else(|| self.known_faults.of(opcode));
        let as_it_is = || Shape::of(None, Fault::Size(payload.len() as i32));
        let Some(shape) = Shape::of(table.get(opcode), fault).or_else(as_it_is) else {
            return;
        };
        let spent = self.writer.spent;
        let wide = table.wide_opcodes && opcode >= 128;
        let opcode = &(opcode | 0x8000).to_be_bytes()[usize::from(!wide)..];
        if shape.plain_opcode {
            out.extend_from_slice(opcode)
        } else {
            self.writer.masked(opcode, out)
        }
        let stated = payload.len().saturating_add_signed(-(shape.extra as isize));
        shape.size.write_length(stated, out);
        let start = out.len();
        out.extend_from_slice(payload);
        for (byte, number) in shape.masks(&mut out[start..], spent, opcode.len()) {
            *byte = byte.wrapping_add(self.writer.keys.mask(number));
        }
        self.writer.spent = shape
            .spent_after(spent, opcode.len(), stated.min(u16::MAX.into()))
            .unwrap_or(0);
        self.writer.keys.forget_before(spent.saturating_sub(256));
    }
}
