//! Runs a layout over bytes, and tells a visitor each value with its place.

use std::ops::Range;

use super::guess::{Guesses, MAX_ATTEMPTS};
use super::{
    Count, Expr, Group, Item, Kind, Layout, Leaf, Marks, Mismatch, Nest, Place, Problem, Shape,
    Slot, Slots, Visitor,
};
use crate::wire::{EndOfData, Reader};

/// In one run.
pub(super) const MAX_LIST_ITEMS: usize = 1 << 19;
/// List items that take no bits, in one run. Real layouts have them only to count or to skip a few absent slots.
const MAX_EMPTY_ITEMS: usize = 1024;

impl Layout {
    /// Reads from where the reader stands, and leaves it after the last field that fitted.
    #[inline]
    pub fn read<V: Visitor + ?Sized>(
        &self,
        reader: &mut Reader,
        slots: &mut Slots,
        visitor: &mut V,
    ) -> Result<(), Mismatch> {
        self.run(&self.items, reader, slots, visitor)
    }

    /// For a record inside a stream of bits: a layout that is one `bits { }` is not padded to a byte.
    pub fn read_unpadded<V: Visitor + ?Sized>(
        &self,
        reader: &mut Reader,
        slots: &mut Slots,
        visitor: &mut V,
    ) -> Result<(), Mismatch> {
        let items = if let [Item::Bits(items)] = &self.items[..] {
            items
        } else {
            &self.items
        };
        self.run(items, reader, slots, visitor)
    }

    #[inline]
    fn run<V: Visitor + ?Sized>(
        &self,
        items: &[Item],
        reader: &mut Reader,
        slots: &mut Slots,
        visitor: &mut V,
    ) -> Result<(), Mismatch> {
        slots.reset(self.slot_count);
        Run::new(slots, visitor, MAX_LIST_ITEMS).items(items, reader, Marks::default())
    }

    /// Reads a payload, which must be used up.
    #[inline]
    pub fn read_all<V: Visitor + ?Sized>(
        &self,
        payload: &[u8],
        slots: &mut Slots,
        visitor: &mut V,
    ) -> Result<(), Mismatch> {
        let mut reader = Reader::new(payload);
        self.read(&mut reader, slots, visitor)?;
        Mismatch::unless_used_up(&reader)
    }
}

/// How a block's own bit positions map to the payload's.
#[derive(Clone)]
enum Origin {
    Offset(usize),
    /// In a scrambled block, every field is placed at the whole block.
    Whole(Range<usize>),
}

struct Run<'a, V: ?Sized> {
    slots: &'a mut Slots,
    visitor: &'a mut V,
    origin: Origin,
    items_left: usize,
    empty_items: usize,
    guesses: Guesses,
}

impl<'r, V: Visitor + ?Sized> Run<'r, V> {
    #[inline]
    fn new(slots: &'r mut Slots, visitor: &'r mut V, items_left: usize) -> Self {
        Self {
            slots,
            visitor,
            origin: Origin::Offset(0),
            items_left,
            empty_items: 0,
            guesses: Guesses::default(),
        }
    }

    #[inline]
    fn placed(&self, bits: Range<usize>) -> Range<usize> {
        match &self.origin {
            Origin::Offset(offset) => bits.start + offset..bits.end + offset,
            Origin::Whole(block) => block.clone(),
        }
    }

    fn here(&self, reader: &Reader) -> Range<usize> {
        self.placed(reader.bit_position()..reader.bit_position())
    }

    #[cold]
    fn mismatch(&self, problem: Problem, reader: &Reader) -> Mismatch {
        Mismatch::new(problem, self.here(reader).start)
    }

    fn eval(&self, expr: &Expr, reader: &Reader) -> i64 {
        expr.eval(&self.slots.numbers, Some(reader)).unwrap_or(0)
    }

    fn items(&mut self, items: &[Item], reader: &mut Reader, outer: Marks) -> Result<(), Mismatch> {
        for item in items {
            match item {
                Item::Field { name, slot, shape } => {
                    self.shape(name, Some(*slot), shape, reader, outer)
                        .map_err(|mismatch| mismatch.inside(name))?;
                }
                Item::Derived {
                    name,
                    slot,
                    value,
                    marks,
                } => {
                    self.slots.numbers[slot.0] = self.eval(value, reader);
                    if !name.starts_with('_') {
                        let place = Place {
                            name,
                            marks: marks.within(outer),
                            scalar: None,
                            bits: self.here(reader),
                        };
                        self.visitor.leaf(place, Leaf::Int(self.slots[*slot]));
                    }
                }
                Item::Label { name, text } => {
                    self.visitor.leaf(
                        Place {
                            name,
                            bits: self.here(reader),
                            ..Place::default()
                        },
                        Leaf::Text(text),
                    );
                }
                Item::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    self.items(
                        if self.eval(condition, reader) != 0 {
                            then
                        } else {
                            otherwise
                        },
                        reader,
                        outer,
                    )?;
                }
                Item::Match {
                    name,
                    on,
                    arms,
                    otherwise,
                } => {
                    let value = self.eval(on, reader);
                    let arm = arms
                        .iter()
                        .find(|(values, _)| values.contains(&value))
                        .map(|(_, items)| items);
                    let unexpected = || {
                        self.mismatch(Problem::UnexpectedValue(value), reader)
                            .inside(name)
                    };
                    self.items(
                        arm.or(otherwise.as_ref()).ok_or_else(unexpected)?,
                        reader,
                        outer,
                    )?;
                }
                Item::Bits(items) => {
                    self.items(items, reader, outer)?;
                    reader.align();
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn shape(
        &mut self,
        name: &str,
        slot: Option<Slot>,
        shape: &Shape,
        reader: &mut Reader,
        outer: Marks,
    ) -> Result<(), Mismatch> {
        let marks = shape.marks.within(outer);
        let (start, value, scalar) = match &shape.kind {
            Kind::Scalar(scalar) => {
                let start = reader.bit_position();
                let value = scalar
                    .read(reader)
                    .map_err(|EndOfData| self.mismatch(Problem::EndOfData, reader))?;
                (start, value, Some(*scalar))
            }
            Kind::Bytes(count) => {
                let bytes = self.bytes(count, reader)?;
                (
                    reader.bit_position() - bytes.len() * 8,
                    Leaf::Bytes(bytes),
                    None,
                )
            }
            kind => {
                return self.nested(
                    Place {
                        name,
                        marks,
                        scalar: None,
                        bits: self.here(reader),
                    },
                    slot,
                    kind,
                    reader,
                );
            }
        };
        match (slot, value) {
            (None, _) => {}
            (Some(slot), Leaf::Int(number)) => self.slots.numbers[slot.0] = number,
            (Some(slot), Leaf::Unsigned(number)) => self.slots.numbers[slot.0] = number as i64,
            (Some(slot), Leaf::Bytes(bytes)) => self.slots.numbers[slot.0] = bytes.len() as i64,
            (Some(slot), Leaf::Text(text)) => self.slots.set_text(slot, text),
        }
        self.visitor.leaf(
            Place {
                name,
                marks,
                scalar,
                bits: self.placed(start..reader.bit_position()),
            },
            value,
        );
        Ok(())
    }

    fn nested(
        &mut self,
        place: Place,
        slot: Option<Slot>,
        kind: &Kind,
        reader: &mut Reader,
    ) -> Result<(), Mismatch> {
        let marks = place.marks;
        let nest = if matches!(kind, Kind::List(..)) {
            Nest::List
        } else {
            Nest::Group
        };
        self.visitor.open(place, nest);
        let result = match kind {
            Kind::Group(group) => self.group(group, reader, marks),
            Kind::Block {
                count,
                reversed,
                add,
                group,
            } => self.block(count, *reversed, *add, group, reader, marks),
            Kind::List(item, count) => self.list(item, count, reader, marks).map(|length| {
                if let Some(slot) = slot {
                    self.slots.numbers[slot.0] = length as i64;
                }
            }),
            Kind::Scalar(_) | Kind::Bytes(_) => Ok(()),
        };
        self.visitor.close(nest, self.here(reader).end);
        result
    }

    fn group(&mut self, group: &Group, reader: &mut Reader, marks: Marks) -> Result<(), Mismatch> {
        self.slots.numbers[group.slots.clone()].fill(0);
        self.items(&group.items, reader, marks)
    }

    /// `None` if the data decides as it goes.
    fn count(&mut self, count: &Count, reader: &mut Reader) -> Result<Option<usize>, Mismatch> {
        let count = match count {
            Count::Prefix(scalar) => match scalar.read(reader) {
                Ok(Leaf::Int(count)) => count,
                Ok(Leaf::Unsigned(count)) => count as i64,
                _ => return Err(self.mismatch(Problem::EndOfData, reader)),
            },
            Count::Given(expr) => self.eval(expr, reader),
            Count::Each { of, .. } => self.slots[*of],
            Count::Guess(most) => self.guesses.take(*most),
            Count::ToEnd | Count::While(_) => return Ok(None),
        };
        usize::try_from(count)
            .map(Some)
            .map_err(|_| self.mismatch(Problem::Other("the count is negative"), reader))
    }

    fn bytes<'a>(&mut self, count: &Count, reader: &mut Reader<'a>) -> Result<&'a [u8], Mismatch> {
        let count = self
            .count(count, reader)?
            .unwrap_or(reader.remaining().len());
        reader
            .bytes(count)
            .map_err(|EndOfData| self.mismatch(Problem::EndOfData, reader))
    }

    fn list(
        &mut self,
        item: &Shape,
        count: &Count,
        reader: &mut Reader,
        marks: Marks,
    ) -> Result<usize, Mismatch> {
        let length = self.count(count, reader)?;
        for index in 0.. {
            let more = match count {
                Count::ToEnd => !reader.remaining().is_empty(),
                Count::While(condition) => self.eval(condition, reader) != 0,
                _ => Some(index) < length,
            };
            if !more {
                return Ok(index);
            } else if self.items_left == 0 {
                break;
            } else if let &Count::Each {
                letter,
                of,
                reversed,
            } = count
            {
                self.slots.load_letter(letter, of, index, reversed);
            }
            self.items_left -= 1;
            let before = reader.bit_position();
            self.shape("", None, item, reader, marks)?;
            if reader.bit_position() == before {
                self.empty_items += 1;
                if matches!(count, Count::ToEnd) || self.empty_items > MAX_EMPTY_ITEMS {
                    return Err(
                        self.mismatch(Problem::Other("an item of the list reads no bytes"), reader)
                    );
                }
            }
        }
        Err(self.mismatch(Problem::Other("the list does not end"), reader))
    }

    fn block(
        &mut self,
        count: &Count,
        reversed: bool,
        add: bool,
        group: &Group,
        reader: &mut Reader,
        marks: Marks,
    ) -> Result<(), Mismatch> {
        let mut bytes = std::borrow::Cow::Borrowed(self.bytes(count, reader)?);
        let bits = self.placed(reader.bit_position() - bytes.len() * 8..reader.bit_position());
        scramble(&mut bytes, reversed, add);
        let whole = reversed || add || matches!(self.origin, Origin::Whole(_));
        let origin = if whole {
            Origin::Whole(bits)
        } else {
            Origin::Offset(bits.start)
        };
        let outer = std::mem::replace(&mut self.origin, origin);
        if group.guesses {
            self.guesses = self.counts_that_fill(group, &bytes);
        }
        let mut inner = Reader::new(&bytes);
        let mut result = self.group(group, &mut inner, marks);
        match &mut result {
            Ok(()) if inner.remaining().is_empty() => {}
            Ok(()) => {
                result = Err(self.mismatch(Problem::UnreadBytes(inner.remaining().len()), &inner))
            }
            // More bytes after the block would not help.
            Err(Mismatch {
                problem: problem @ Problem::EndOfData,
                ..
            }) => *problem = Problem::Other("its block ends too early"),
            Err(_) => {}
        }
        self.origin = outer;
        result
    }

    /// The smallest counts if none do, so that the mismatch shows.
    fn counts_that_fill(&mut self, group: &Group, bytes: &[u8]) -> Guesses {
        let mut ignored = ();
        let mut trial = Run::new(self.slots, &mut ignored, self.items_left);
        let mut filled = false;
        for _ in 0..MAX_ATTEMPTS {
            let mut reader = Reader::new(bytes);
            filled = trial.group(group, &mut reader, Marks::default()).is_ok()
                && reader.remaining().is_empty();
            if filled || trial.items_left == 0 || !trial.guesses.advance() {
                break;
            }
        }
        self.items_left = trial.items_left;
        trial.guesses.rewind();
        if filled {
            trial.guesses
        } else {
            Guesses::default()
        }
    }
}

/// Its own inverse.
pub(super) fn scramble(bytes: &mut std::borrow::Cow<[u8]>, reversed: bool, add: bool) {
    if reversed {
        bytes.to_mut().reverse();
    }
    if add {
        bytes.to_mut().iter_mut().for_each(|byte| *byte ^= 128);
    }
}
