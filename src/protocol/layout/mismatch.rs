//! Why bytes do not fit a layout.

use std::fmt;

use crate::wire::Reader;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// More bytes would have helped.
    EndOfData,
    UnreadBytes(usize),
    UnexpectedValue(i64),
    Other(&'static str),
}

/// Why and where bytes do not fit their layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub problem: Problem,
    /// The innermost field, if any.
    pub field: String,
    pub bit: usize,
}

impl Mismatch {
    pub fn new(problem: Problem, bit: usize) -> Self {
        Self {
            problem,
            field: String::new(),
            bit,
        }
    }

    /// `Ok` if the reader has nothing left.
    pub fn unless_used_up(reader: &Reader) -> Result<(), Self> {
        match reader.remaining().len() {
            0 => Ok(()),
            left => Err(Self::new(Problem::UnreadBytes(left), reader.position() * 8)),
        }
    }

    #[cold]
    pub(super) fn inside(mut self, field: &str) -> Self {
        if self.field.is_empty() {
            self.field = field.to_owned();
        }
        self
    }
}

/// Never shows a value, which could be a secret.
impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let field = if self.field.is_empty() {
            "the layout".into()
        } else {
            format!("`{}`", self.field)
        };
        match self.problem {
            Problem::EndOfData => write!(f, "{field} runs past the end"),
            Problem::UnreadBytes(1) => write!(f, "{field} leaves 1 byte unread"),
            Problem::UnreadBytes(count) => write!(f, "{field} leaves {count} bytes unread"),
            Problem::UnexpectedValue(_) => {
                write!(f, "{field} has a value that the layout has no case for")
            }
            Problem::Other(what) if self.field.is_empty() => f.write_str(what),
            Problem::Other(what) => write!(f, "{field}: {what}"),
        }?;
        write!(f, " (byte {}, bit {})", self.bit / 8, self.bit)
    }
}

impl std::error::Error for Mismatch {}
