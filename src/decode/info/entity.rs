//! What every player and NPC decoder reports: where someone went, and their update blocks.

use std::ops::Range;

use crate::protocol::layout::{Leaf, Nest, Place, Problem, Visitor};
use crate::protocol::{Layout, Mismatch, Slots};
use crate::wire::{EndOfData, Reader};

/// North is +z.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tile {
    pub level: u8,
    pub x: u16,
    pub z: u16,
}

impl Tile {
    /// Wraps as the client does: four levels, and 16384 tiles each way.
    pub fn moved(self, levels: u32, dx: i32, dz: i32) -> Self {
        let along = |from: u16, by: i32| from.wrapping_add(by as u16) & 0x3fff;
        Self {
            level: self.level.wrapping_add(levels as u8) & 3,
            x: along(self.x, dx),
            z: along(self.z, dz),
        }
    }

    pub fn fields(self) -> [(&'static str, i64); 3] {
        [
            ("level", self.level.into()),
            ("x", self.x.into()),
            ("z", self.z.into()),
        ]
    }
}

/// Reads a packet's bits, and tells a visitor what they meant.
pub struct FieldEmitter<'a, 'b> {
    pub reader: Reader<'a>,
    pub visitor: &'b mut dyn Visitor,
}

impl FieldEmitter<'_, '_> {
    #[inline]
    pub fn bits(&mut self, count: u32) -> Result<u32, Mismatch> {
        self.reader
            .bits(count)
            .map_err(|EndOfData| Mismatch::new(Problem::EndOfData, self.reader.bit_position()))
    }

    pub fn signed_bits(&mut self, count: u32) -> Result<i32, Mismatch> {
        Ok((self.bits(count)? << (32 - count)) as i32 >> (32 - count))
    }

    #[inline]
    pub fn flag(&mut self) -> Result<bool, Mismatch> {
        Ok(self.bits(1)? == 1)
    }

    pub fn fault(&self, what: &'static str) -> Mismatch {
        Mismatch::new(Problem::Other(what), self.reader.bit_position())
    }

    pub fn needs<T>(&self, value: Option<T>, lack: &'static str) -> Result<T, Mismatch> {
        value.ok_or_else(|| self.fault(lack))
    }

    /// A list or group around whatever `inner` reports. It is closed even if that fails.
    pub fn nest<T>(&mut self, name: &str, nest: Nest, inner: impl FnOnce(&mut Self) -> T) -> T {
        self.nest_from(self.reader.bit_position(), name, nest, inner)
    }

    fn nest_from<T>(
        &mut self,
        start: usize,
        name: &str,
        nest: Nest,
        inner: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.visitor.open(place(name, start..start), nest);
        let result = inner(self);
        self.visitor.close(nest, self.reader.bit_position());
        result
    }

    /// Values that follow from the state, and so have no bits of their own.
    pub fn numbers(&mut self, fields: impl IntoIterator<Item = (&'static str, i64)>) {
        for (name, number) in fields {
            self.derived(name, Leaf::Int(number));
        }
    }

    /// One item of a list: what the bits from `start` on did to someone.
    pub fn event(
        &mut self,
        start: usize,
        index: u16,
        event: &str,
        fields: impl IntoIterator<Item = (&'static str, i64)>,
    ) {
        self.event_with(start, index, event, |emitter| emitter.numbers(fields));
    }

    /// The same, with fields that `inner` reports.
    pub fn event_with<T>(
        &mut self,
        start: usize,
        index: u16,
        event: &str,
        inner: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.nest_from(start, "", Nest::Group, |emitter| {
            emitter.numbers([("index", index.into())]);
            emitter.derived("event", Leaf::Text(event.as_bytes()));
            inner(emitter)
        })
    }

    /// The list `updates`, with one run of the layout for each index. The packet must end there.
    pub fn updates(
        &mut self,
        indices: &[u16],
        layout: &Layout,
        slots: &mut Slots,
    ) -> Result<(), Mismatch> {
        self.reader.align();
        self.nest("updates", Nest::List, |emitter| {
            indices.iter().try_for_each(|&index| {
                emitter.nest("", Nest::Group, |emitter| {
                    emitter.numbers([("index", index.into())]);
                    layout.read(&mut emitter.reader, slots, emitter.visitor)
                })
            })
        })?;
        Mismatch::unless_used_up(&self.reader)
    }

    fn derived(&mut self, name: &str, value: Leaf) {
        let here = self.reader.bit_position();
        self.visitor.leaf(place(name, here..here), value);
    }
}

fn place(name: &str, bits: Range<usize>) -> Place<'_> {
    Place {
        name,
        bits,
        ..Place::default()
    }
}
