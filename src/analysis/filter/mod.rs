//! The filter language of the TUI, `show` and `export`.
//!
//! ```
//! use runetap::analysis::{filter::Filter, symbols::Symbols};
//! use runetap::record::RecordRef;
//!
//! let filter = Filter::parse("name == VARP_LARGE and id == 7 and value > 500000", &Symbols::default())?;
//! let line = r#"{"type":"packet","seq":1,"time_us":0,"name":"VARP_LARGE","fields":{"id":7,"value":600000}}"#;
//! assert!(filter.matches(&RecordRef::parse(line)?));
//! # anyhow::Ok(())
//! ```

mod complete;
mod matching;
mod parse;
mod resolve;

use std::cmp::Ordering;
use std::fmt;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;

pub use complete::{Completion, complete};

use super::history::Var;
use super::symbols::Symbols;
use crate::capture::Capture;
use crate::record::{RecordRef, VarKind};
use crate::vars::Varbits;
use crate::wire::text::printable;

#[derive(Clone, Debug)]
pub struct Filter {
    text: String,
    expr: Expr,
    varbits: Arc<Varbits>,
}

#[derive(Clone, Debug)]
enum Expr {
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Not(Box<Expr>),
    /// A key may have several values in one record. The test holds if it does for any of them.
    Test(Key, Test),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Key {
    Seq,
    /// Written in seconds, and compared in microseconds.
    Time,
    TimeUs,
    Conn,
    Type,
    From,
    Offset,
    Opcode,
    Length,
    Name,
    Payload,
    /// The whole record, as text and as bytes.
    Any,
    /// The ids of the variables of this kind that changed.
    Changed(VarKind),
    /// The value that this variable changed to.
    Value(Var),
    /// A path of quoted names, each at any depth below the one before.
    Member {
        path: Vec<String>,
        fields_only: bool,
    },
}

#[derive(Clone, Debug)]
enum Test {
    Present,
    OneOf(Vec<Literal>),
    /// Greater or less, and perhaps equal.
    Beyond(Ordering, bool, Literal),
    Contains(Literal),
}

/// A value in all the forms that it can be read as.
#[derive(Clone, Debug)]
struct Literal {
    /// In lower case.
    text: String,
    /// One number is a range of one.
    numbers: Option<RangeInclusive<i128>>,
    /// As hex: the digits that it spells, if it does, and then its characters.
    hex: Vec<String>,
}

/// What is wrong with a filter, and where. It prints with a caret under the place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct FilterError {
    pub message: String,
    pub text: String,
    pub span: Range<usize>,
    /// The fault is a word that the symbols lack.
    unknown_word: bool,
}

impl FilterError {
    /// Spaces and carets, to stand under the filter's text.
    pub fn carets(&self) -> String {
        let width = |text| printable(text).chars().count();
        " ".repeat(width(&self.text[..self.span.start]))
            + &"^".repeat(width(&self.text[self.span.clone()]).max(1))
    }
}

impl fmt::Display for FilterError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}\n  {}\n  {}",
            self.message,
            printable(&self.text),
            self.carets()
        )
    }
}

impl Filter {
    /// An empty text matches every record.
    pub fn parse(text: &str, symbols: &Symbols) -> Result<Self, FilterError> {
        Ok(Self {
            text: text.trim().to_owned(),
            expr: parse::parse(text, symbols)?,
            varbits: symbols.varbits.clone(),
        })
    }

    /// [`Self::parse`], but before a word is called unknown, all the capture's records are searched for it.
    /// The symbols should have [read ahead](Symbols::read_ahead).
    pub fn for_capture(text: &str, capture: &Capture, symbols: &Symbols) -> anyhow::Result<Self> {
        match Self::parse(text, symbols) {
            Err(error) if error.unknown_word => {
                let mut symbols = symbols.clone();
                capture.scan_with_void(|record| {
                    symbols.learn_words(record);
                    Ok(ControlFlow::Continue(()))
                })?;
                Ok(Self::parse(text, &symbols)?)
            }
            parsed => Ok(parsed?),
        }
    }

    /// The records that hold this text, or the bytes that it spells in hex.
    pub fn search(text: &str, symbols: &Symbols) -> Self {
        let expr = Expr::Test(Key::Any, Test::Contains(Literal::new(text, None)));
        Self {
            text: text.to_owned(),
            expr,
            varbits: symbols.varbits.clone(),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, record: &RecordRef) -> bool {
        self.expr.holds(record, &self.varbits)
    }

    /// [`Self::matches`], for a line of a capture.
    pub fn matches_line(&self, line: &str) -> bool {
        RecordRef::parse(line).is_ok_and(|record| self.matches(&record))
    }
}

impl Literal {
    fn new(text: &str, numbers: Option<RangeInclusive<i128>>) -> Self {
        let spelled = const_hex::decode(text.replace([' ', ':'], ""))
            .ok()
            .filter(|bytes| !bytes.is_empty());
        let hex = spelled
            .into_iter()
            .chain([crate::wire::text::encode(text).into_owned()])
            .map(const_hex::encode);
        Self {
            text: text.to_lowercase(),
            numbers,
            hex: hex.collect(),
        }
    }
}

#[cfg(test)]
mod tests;
