//! Arithmetic over earlier fields, for counts and conditions.

use super::Slot;
use crate::wire::Reader;

#[derive(Clone, Debug)]
pub enum Expr {
    Number(i64),
    Field(Slot),
    BytesLeft,
    BitsLeft,
    Peek(u32),
    Binary(Operator, Box<(Expr, Expr)>),
}

pub type Operator = fn(i64, i64) -> i64;

/// Each operator with its precedence. None of them can overflow or divide by zero.
pub const OPERATORS: [(&str, u8, Operator); 18] = [
    ("||", 1, |a, b| (a != 0 || b != 0).into()),
    ("&&", 2, |a, b| (a != 0 && b != 0).into()),
    ("==", 3, |a, b| (a == b).into()),
    ("!=", 3, |a, b| (a != b).into()),
    ("<=", 3, |a, b| (a <= b).into()),
    (">=", 3, |a, b| (a >= b).into()),
    ("<", 3, |a, b| (a < b).into()),
    (">", 3, |a, b| (a > b).into()),
    ("|", 4, |a, b| a | b),
    ("^", 5, |a, b| a ^ b),
    ("&", 6, |a, b| a & b),
    ("<<", 7, |a, b| a.wrapping_shl(b as u32)),
    (">>", 7, |a, b| a.wrapping_shr(b as u32)),
    ("+", 8, i64::wrapping_add),
    ("-", 8, i64::wrapping_sub),
    ("*", 9, i64::wrapping_mul),
    ("/", 9, |a, b| a.checked_div(b).unwrap_or(0)),
    ("%", 9, |a, b| a.checked_rem(b).unwrap_or(0)),
];

impl Expr {
    /// `None` if the value depends on the input and there is none, as when encoding. A peek past the end gives -1.
    pub fn eval(&self, slots: &[i64], input: Option<&Reader>) -> Option<i64> {
        Some(match self {
            Self::Number(number) => *number,
            Self::Field(slot) => slots[slot.0],
            Self::BytesLeft => input?.remaining().len() as i64,
            Self::BitsLeft => input?.bits_left() as i64,
            Self::Peek(count) => input?.clone().bits(*count).map_or(-1, i64::from),
            Self::Binary(operator, sides) => {
                operator(sides.0.eval(slots, input)?, sides.1.eval(slots, input)?)
            }
        })
    }
}
