//! What a layout tells of the values that it reads.

use std::ops::Range;

use super::{Marks, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaf<'a> {
    Int(i64),
    Unsigned(u64),
    /// Windows-1252.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nest {
    Group,
    List,
}

#[derive(Clone, Debug, Default)]
pub struct Place<'a> {
    /// Empty for an item of a list.
    pub name: &'a str,
    pub marks: Marks,
    pub scalar: Option<Scalar>,
    /// Empty for a derived value, and for a group or list, whose end comes with its `close`.
    pub bits: Range<usize>,
}

/// Every `open` gets its `close`, also when the bytes do not fit.
pub trait Visitor {
    fn leaf(&mut self, _place: Place, _value: Leaf) {}
    fn open(&mut self, _place: Place, _nest: Nest) {}
    fn close(&mut self, _nest: Nest, _end_bit: usize) {}
}

/// Only checks that the bytes fit.
impl Visitor for () {}
