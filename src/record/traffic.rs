//! The records of what crossed the wire.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Hex, is_false};
use crate::protocol::LoginKind;
use crate::wire::Side;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Open {
    /// Addresses, where they are known.
    pub client: String,
    pub server: String,
}

/// One side stopped sending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Close {
    pub from: Side,
    pub how: Ending,
    /// All that this side sent.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Closed,
    Reset,
    /// The recording ended, or the other side's failure ended the connection.
    CutOff,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Js5Hello {
    pub revision: u32,
    pub protocol: String,
    /// What follows the 15, by the layout `js5_hello`.
    pub payload: Hex,
    pub fields: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Js5Status {
    /// 0 accepts.
    pub code: u8,
    /// What follows the code, by the layout `js5_accepted`.
    pub payload: Hex,
    pub fields: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Js5Request {
    pub archive: u8,
    pub group: u32,
    pub urgent: bool,
}

/// A JS5 message that asks for no group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Js5Control {
    pub opcode: u8,
    pub name: String,
    pub payload: Hex,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Js5Response {
    pub archive: u8,
    pub group: u32,
    /// Of the container, with markers and XOR removed and the prefetch bit cleared.
    pub length: u32,
    pub crc: u32,
    /// 0 none, 1 bzip2, 2 gzip, 3 LZMA.
    pub compression: u8,
    #[serde(default, skip_serializing_if = "is_false")]
    pub prefetch: bool,
    /// The `seq` of the request that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_us: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Login {
    pub revision: u32,
    pub kind: LoginKind,
    pub reconnect: bool,
    /// The XTEA key, which also seeds ISAAC.
    pub seed: [i32; 4],
    pub username: String,
    /// Logins with the same number share their variables.
    pub player: u32,
    /// The name of the `protocol` record that decodes this connection.
    pub protocol: String,
    pub opcode: u8,
    pub opened_with: Opener,
    pub xtea: bool,
    /// The groups `header`, `rsa` and `details`, each by the layout of that name. Secrets are null.
    pub fields: Value,
    /// The XTEA block, deciphered, with its secrets blanked.
    pub payload: Hex,
    /// How many bytes at the end of `payload` its layout did not read.
    pub unparsed: usize,
}

/// The key that opened an RSA block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Opener {
    ProxyKey,
    ServerKey,
    /// The block was not encrypted.
    NoKey,
    /// The block was not encrypted, and stood once more before its length.
    NoKeyRepeated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoginResponse {
    pub code: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The code in words.
    #[serde(default)]
    pub text: String,
    /// Whether the player starts afresh, with no variables set.
    #[serde(default, skip_serializing_if = "is_false")]
    pub fresh: bool,
    /// Whether the player is let in again, with the variables kept. Where it is absent, that is what code 15 means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed: Option<bool>,
    pub payload: Hex,
    pub fields: Value,
}

impl LoginResponse {
    /// Part of the capture format: the code that needs no `resumed`.
    pub const USUAL_RECONNECT: u8 = 15;

    /// Whether the player is let in, afresh or again.
    pub fn lets_in(&self) -> bool {
        self.fresh || self.is_reconnect()
    }

    /// The own player's index in player info, if this response gives one.
    pub fn player_index(&self) -> Option<u16> {
        self.fields["player_index"]
            .as_u64()
            .map(|index| index as u16)
    }

    /// Whether the player is let in again, with the variables kept.
    pub fn is_reconnect(&self) -> bool {
        self.resumed.unwrap_or(self.code == Self::USUAL_RECONNECT)
    }
}

/// Game packets follow. With the login's seed, this is enough to rebuild their bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GameStart {
    /// Null if the revision is unknown, so that it could not be told.
    pub isaac: Option<bool>,
    pub client: StreamStart,
    pub server: StreamStart,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StreamStart {
    pub offset: u64,
    /// ISAAC values that the login used up.
    pub spent: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Packet {
    pub from: Side,
    /// Where its opcode starts in the bytes that its sender sent on this connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    pub opcode: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Of the payload alone.
    pub length: usize,
    /// Missing where it was withheld, or an export left it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Hex>,
    /// Null where the packet has no layout.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub fields: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Secrets were blanked.
    #[serde(default, skip_serializing_if = "is_false")]
    pub redacted: bool,
    /// The payload and the fields are left out because they were not understood. `--keep-unknown` keeps them.
    #[serde(default, skip_serializing_if = "is_false")]
    pub withheld: bool,
    /// It may be misframed, or named by the wrong table, so it counts as not understood even if its layout fits.
    #[serde(default, skip_serializing_if = "is_false")]
    pub doubted: bool,
    /// It was framed after a desync was corrected.
    #[serde(default, skip_serializing_if = "is_false")]
    pub recovered: bool,
    /// Why the payload does not fit its layout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum VarKind {
    Varp,
    Varbit,
    Varc,
    VarcString,
}

impl VarKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Varp => "varp",
            Self::Varbit => "varbit",
            Self::Varc => "varc",
            Self::VarcString => "varc_string",
        }
    }
}

/// A variable that a packet altered. Values are integers, in a string beyond 2^53, or a varc string's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub var: VarKind,
    pub id: u32,
    pub old: Value,
    pub new: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// Bytes that were relayed but not decoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Undecoded {
    pub from: Side,
    pub offset: u64,
    pub length: u64,
    /// Missing where it was withheld, or could hold a login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Hex>,
    /// The payload is left out, and `--keep-unknown` would have kept it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub withheld: bool,
}
