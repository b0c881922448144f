//! A quick look at a line, for passes over a whole capture.

mod compact;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ConnId, Record, VarKind};
use crate::wire::Side;

/// The keys that most passes need, borrowed from the line. Several times quicker to get than a [`Record`].
#[derive(Debug, Deserialize)]
pub struct RecordRef<'a> {
    #[serde(skip)]
    pub line: &'a str,
    pub seq: u64,
    pub time_us: u64,
    pub conn: Option<ConnId>,
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub from: Option<Side>,
    pub offset: Option<u64>,
    pub opcode: Option<u16>,
    pub length: Option<u64>,
    #[serde(borrow)]
    pub payload: Option<&'a str>,
    #[serde(borrow)]
    pub fields: Option<&'a RawValue>,
    #[serde(borrow, default)]
    pub changes: Vec<ChangeRef<'a>>,
    #[serde(borrow, default)]
    pub name: Cow<'a, str>,
    #[serde(default)]
    pub redacted: bool,
    #[serde(default)]
    pub withheld: bool,
    #[serde(default)]
    pub doubted: bool,
    #[serde(borrow)]
    pub mismatch: Option<&'a RawValue>,
}

#[derive(Debug, Deserialize)]
pub struct ChangeRef<'a> {
    pub var: VarKind,
    pub id: u32,
    #[serde(borrow)]
    pub old: &'a RawValue,
    #[serde(borrow)]
    pub new: &'a RawValue,
}

impl<'a> RecordRef<'a> {
    pub fn parse(line: &'a str) -> serde_json::Result<Self> {
        compact::parse(line).map_or_else(
            || serde_json::from_str(line).map(|record_ref| Self { line, ..record_ref }),
            Ok,
        )
    }

    pub fn is_packet(&self) -> bool {
        self.kind == "packet"
    }

    pub fn record(&self) -> serde_json::Result<Record> {
        serde_json::from_str(self.line)
    }
}

impl ChangeRef<'_> {
    pub fn old_number(&self) -> i64 {
        self.old.get().trim_matches('"').parse().unwrap_or(0)
    }

    pub fn new_number(&self) -> i64 {
        self.new.get().trim_matches('"').parse().unwrap_or(0)
    }

    pub fn new_text(&self) -> String {
        serde_json::from_str(self.new.get()).unwrap_or_default()
    }
}
