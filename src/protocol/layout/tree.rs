//! A payload decoded into values that can be looked at, changed and encoded again.

use std::ops::Range;

use serde_json::Value;

use super::json::MAX_EXACT;
use super::{Layout, Leaf, Marks, Mismatch, Nest, Place, Scalar, Slots, Visitor};
use crate::wire::{Reader, text};

/// One field, group or list, and where it lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// For an item of a list, its index.
    pub name: String,
    /// The JSON pointer to its value, such as `/slots/3/obj`.
    pub pointer: String,
    pub depth: usize,
    /// `None` for a single value.
    pub nest: Option<Nest>,
    pub scalar: Option<Scalar>,
    pub marks: Marks,
    pub bits: Range<usize>,
}

impl Span {
    pub fn is_text(&self) -> bool {
        self.scalar.is_some_and(Scalar::is_text)
    }

    pub fn bytes(&self) -> Range<usize> {
        self.bits.start / 8..self.bits.end.div_ceil(8)
    }
}

/// Whatever fitted, secrets included.
#[derive(Clone, Debug)]
pub struct Decoded {
    /// An object, as in a capture's `fields`.
    pub values: Value,
    /// In wire order, each group or list before what it holds.
    pub spans: Vec<Span>,
    /// Bytes read.
    pub used: usize,
    /// Why the layout could not be read to its end. Bytes left over after it are no mismatch here: compare `used`.
    pub mismatch: Option<Mismatch>,
}

impl Decoded {
    /// The first field of that name, at any depth.
    pub fn find(&self, name: &str) -> Option<&Value> {
        self.values
            .pointer(&self.spans.iter().find(|span| span.name == name)?.pointer)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        int_of(self.find(name)?)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.find(name)?.as_str()
    }

    /// The single values with their places.
    pub fn leaves(&self) -> impl Iterator<Item = (&Span, &Value)> {
        let single = self.spans.iter().filter(|span| span.nest.is_none());
        single.filter_map(|span| Some((span, self.values.pointer(&span.pointer)?)))
    }
}

/// An integer as captures hold it: a number, or a decimal string. A `u64` comes back as its bits.
pub fn int_of(value: &Value) -> Option<i64> {
    let from_text = |text: &str| text.parse::<i128>().ok().map(|number| number as i64);
    value
        .as_i64()
        .or_else(|| value.as_u64().map(|number| number as i64))
        .or_else(|| from_text(value.as_str()?))
}

/// The inverse of [`int_of`].
pub fn json_int(number: i64) -> Value {
    if number.unsigned_abs() > MAX_EXACT {
        number.to_string().into()
    } else {
        number.into()
    }
}

impl Layout {
    pub fn decode(&self, payload: &[u8]) -> Decoded {
        let mut builder = Builder {
            spans: Vec::new(),
            open: Vec::new(),
            current: Value::Object(Default::default()),
        };
        let mut reader = Reader::new(payload);
        let mismatch = self
            .read(&mut reader, &mut Slots::default(), &mut builder)
            .err();
        Decoded {
            values: builder.current,
            spans: builder.spans,
            used: reader.position(),
            mismatch,
        }
    }
}

struct Builder {
    spans: Vec<Span>,
    /// The enclosing values, each with the index of the span that is being filled inside it.
    open: Vec<(Value, usize)>,
    current: Value,
}

impl Builder {
    fn begin(&mut self, place: Place, nest: Option<Nest>) -> usize {
        let name = self
            .current
            .as_array()
            .map_or_else(|| place.name.to_owned(), |items| items.len().to_string());
        let pointer = format!(
            "{}/{name}",
            self.open
                .last()
                .map_or("", |(_, span)| &self.spans[*span].pointer)
        );
        let Place {
            marks,
            scalar,
            bits,
            ..
        } = place;
        self.spans.push(Span {
            name,
            pointer,
            depth: self.open.len(),
            nest,
            scalar,
            marks,
            bits,
        });
        self.spans.len() - 1
    }

    fn add(&mut self, span: usize, value: Value) {
        match &mut self.current {
            Value::Array(items) => items.push(value),
            group => group[&self.spans[span].name] = value,
        }
    }
}

impl Visitor for Builder {
    fn leaf(&mut self, place: Place, value: Leaf) {
        let span = self.begin(place, None);
        let value = match value {
            Leaf::Unsigned(number) if number > MAX_EXACT => number.to_string().into(),
            Leaf::Int(number) => json_int(number),
            Leaf::Unsigned(number) => number.into(),
            Leaf::Text(bytes) => text::decode(bytes).into(),
            Leaf::Bytes(bytes) => const_hex::encode(bytes).into(),
        };
        self.add(span, value);
    }

    fn open(&mut self, place: Place, nest: Nest) {
        let span = self.begin(place, Some(nest));
        let empty = if nest == Nest::List {
            Value::Array(Vec::new())
        } else {
            Value::Object(Default::default())
        };
        self.open
            .push((std::mem::replace(&mut self.current, empty), span));
    }

    fn close(&mut self, _: Nest, end_bit: usize) {
        if let Some((outer, span)) = self.open.pop() {
            self.spans[span].bits.end = end_bit;
            let inner = std::mem::replace(&mut self.current, outer);
            self.add(span, inner);
        }
    }
}
