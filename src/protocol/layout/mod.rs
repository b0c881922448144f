//! The layout language. One compiled [`Layout`] decodes, encodes and gives each field's place in the bytes.
//!
//! ```
//! use runetap::protocol::Layout;
//!
//! let layout: Layout = "id:u16le value:i8_sub".parse()?;
//! let decoded = layout.decode(&[7, 0, 129]);
//! assert_eq!((decoded.int("id"), decoded.int("value")), (Some(7), Some(-1)));
//! assert_eq!(layout.encode(&decoded.values)?, [7, 0, 129]);
//! # anyhow::Ok(())
//! ```

mod encode;
mod expr;
mod fields;
mod guess;
mod json;
mod marks;
mod mismatch;
mod parse;
mod read;
mod scalar;
mod slots;
mod tokens;
mod tree;
mod visitor;

use std::ops::Range;

use expr::Expr;
pub use fields::Field;
pub use json::{JsonFields, MAX_EXACT, Secret, push_int};
pub use marks::{Marks, Meaning, Privacy};
pub use mismatch::{Mismatch, Problem};
pub use parse::{Library, SyntaxError};
pub use scalar::Scalar;
pub use slots::Slots;
pub use tree::{Decoded, Span, int_of, json_int};
pub use visitor::{Leaf, Nest, Place, Visitor};

/// A compiled layout.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    items: Vec<Item>,
    slot_count: usize,
    /// The slots of the outermost fields, by name.
    top: Vec<(String, Slot)>,
    privacy: Option<Privacy>,
}

/// Where a field's number is kept while a layout runs, for expressions and callers to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

#[derive(Clone, Debug)]
enum Item {
    Field {
        name: String,
        slot: Slot,
        shape: Shape,
    },
    Derived {
        name: String,
        slot: Slot,
        value: Expr,
        marks: Marks,
    },
    Label {
        name: String,
        text: Vec<u8>,
    },
    If {
        condition: Expr,
        then: Vec<Item>,
        otherwise: Vec<Item>,
    },
    Match {
        name: String,
        on: Expr,
        arms: Vec<(Vec<i64>, Vec<Item>)>,
        otherwise: Option<Vec<Item>>,
    },
    Bits(Vec<Item>),
}

#[derive(Clone, Debug)]
struct Shape {
    kind: Kind,
    marks: Marks,
}

#[derive(Clone, Debug)]
enum Kind {
    Scalar(Scalar),
    Bytes(Count),
    Group(Group),
    List(Box<Shape>, Count),
    Block {
        count: Count,
        reversed: bool,
        add: bool,
        group: Group,
    },
}

#[derive(Clone, Debug)]
struct Group {
    items: Vec<Item>,
    /// Cleared on entry, so that one item of a list does not see the last one's fields.
    slots: Range<usize>,
    /// Whether a list in it has a guessed count.
    guesses: bool,
}

#[derive(Clone, Debug)]
enum Count {
    Prefix(Scalar),
    Given(Expr),
    ToEnd,
    While(Expr),
    /// From 1 to this, whichever lets the enclosing block be filled.
    Guess(i64),
    Each {
        letter: Slot,
        of: Slot,
        reversed: bool,
    },
}

impl Layout {
    /// The slot of an outermost field.
    pub fn slot(&self, name: &str) -> Option<Slot> {
        self.top
            .iter()
            .find(|(known, _)| known == name)
            .map(|&(_, slot)| slot)
    }

    /// The strictest privacy mark on any field.
    pub fn privacy(&self) -> Option<Privacy> {
        self.privacy
    }

    /// The payload's size, if it does not depend on the values.
    pub fn fixed_size(&self) -> Option<usize> {
        fixed_bits(&self.items).map(|bits| bits.div_ceil(8))
    }
}

fn fixed_bits(items: &[Item]) -> Option<usize> {
    items.iter().try_fold(0usize, |sum, item| {
        sum.checked_add(match item {
            Item::Field { shape, .. } => shape.fixed_bits()?,
            Item::Derived { .. } | Item::Label { .. } => 0,
            Item::Bits(items) => fixed_bits(items)?.checked_next_multiple_of(8)?,
            Item::If {
                then, otherwise, ..
            } => fixed_bits(then).filter(|&bits| Some(bits) == fixed_bits(otherwise))?,
            Item::Match {
                arms, otherwise, ..
            } => {
                let mut sizes = arms
                    .iter()
                    .map(|(_, items)| items)
                    .chain(otherwise)
                    .map(|items| fixed_bits(items));
                let first = sizes.next()??;
                sizes.all(|size| size == Some(first)).then_some(first)?
            }
        })
    })
}

impl Shape {
    fn fixed_bits(&self) -> Option<usize> {
        let times = |count: &Count, bits: usize| match count {
            Count::Given(Expr::Number(count)) => usize::try_from(*count).ok()?.checked_mul(bits),
            _ => None,
        };
        match &self.kind {
            Kind::Scalar(scalar) => scalar.fixed_bits(),
            Kind::Bytes(count) | Kind::Block { count, .. } => times(count, 8),
            Kind::Group(group) => fixed_bits(&group.items),
            Kind::List(item, count) => times(count, item.fixed_bits()?),
        }
    }
}

#[cfg(test)]
mod tests;
