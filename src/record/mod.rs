//! The lines of a capture, as serde types.

mod code;
mod finding;
mod hex;
mod record_ref;
mod summary;
mod traffic;

use std::collections::BTreeMap;

pub use code::Code;
pub use finding::{Correction, Fault, Finding, Retract, Severity};
pub use hex::Hex;
pub use record_ref::{ChangeRef, RecordRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub(crate) use summary::bytes;
pub use summary::{KEEPS_UNKNOWN, clock, not_kept};
pub use traffic::*;

use crate::cache::Definitions;

/// The version of the format that this release writes. It reads this one and all before it.
pub const FORMAT: u32 = 1;

/// The longest line that is written or read. The longest real one, the definitions of a whole cache, is under 2 MiB.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// A connection's number: 1, 2, 3 in the order of opening.
pub type ConnId = u32;

/// The first line of a capture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "capture")]
pub struct Header {
    pub format: u32,
    /// When `time_us` was 0, in microseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_unix_us: Option<u64>,
    /// What made it: `proxy`, `demo`, `import`, `export` or `replay`.
    #[serde(default)]
    pub source: String,
    /// An export that holds only the packets of a filter or a span.
    #[serde(default, skip_serializing_if = "is_false")]
    pub partial: bool,
    /// It was made with `--keep-unknown`, so it may hold secrets in bytes that were not understood.
    #[serde(default, skip_serializing_if = "is_false")]
    pub keep_unknown: bool,
    /// Variables that tick by time, as `varp 3079`. A replay is too quick for that to show, so its recording says so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clocks: Vec<String>,
}

impl Header {
    pub fn new(source: &str, started_unix_us: Option<u64>) -> Self {
        let source = source.to_owned();
        Self {
            format: FORMAT,
            started_unix_us,
            source,
            partial: false,
            keep_unknown: false,
            clocks: Vec::new(),
        }
    }
}

/// Any line but the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// Rises from line to line.
    pub seq: u64,
    /// Microseconds since the capture began.
    pub time_us: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conn: Option<ConnId>,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Body {
    Protocol(ProtocolText),
    /// Varbits and names. They add to earlier ones, and apply to the values already known.
    Definitions(Definitions),
    State(State),
    Skipped(Skipped),
    Open(Open),
    Close(Close),
    Js5Hello(Js5Hello),
    Js5Status(Js5Status),
    Js5Request(Js5Request),
    Js5Control(Js5Control),
    Js5Response(Js5Response),
    Login(Box<Login>),
    LoginResponse(LoginResponse),
    GameStart(GameStart),
    Packet(Packet),
    Bytes(Undecoded),
    Finding(Finding),
    Retract(Retract),
    /// A type that a later release added.
    #[serde(other)]
    Other,
}

/// A resolved revision file. It comes before the first record that names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProtocolText {
    pub name: String,
    pub text: String,
}

/// Replaces the variables of its connection's player. It stands where a partial export left records out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct State {
    pub varps: Vec<(u32, i64)>,
    /// Only those that have no definition. The others follow from the varps.
    pub varbits: Vec<(u32, i64)>,
    pub varcs: Vec<(u32, i64)>,
    pub varc_strings: Vec<(u32, String)>,
}

/// What the packets that a partial export left out did to some variables of its connection's player.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub changes: Vec<Change>,
}

/// One player's variables by id, without the zeros: what `vars --json` prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Values {
    pub varps: BTreeMap<u32, i64>,
    pub varbits: BTreeMap<u32, i64>,
    pub varcs: BTreeMap<u32, i64>,
    pub varc_strings: BTreeMap<u32, String>,
}

impl Record {
    /// Appends it as one line.
    pub fn write_line(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self)
            .expect("records have no maps with other keys than text");
        out.push(b'\n');
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
