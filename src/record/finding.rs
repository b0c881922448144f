//! The records of what runetap concluded.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Code;
use crate::wire::Side;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The two ends cannot go on, or decoding had to stop.
    Error,
    /// Wrong, but both ends lived with it.
    Warning,
    Info,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    #[schemars(with = "String")]
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// With `offset` and `opcode`, the packet that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Side>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opcode: Option<u16>,
    /// With `group`, the JS5 group that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<u32>,
}

impl Finding {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity,
            message: message.into(),
            evidence: Vec::new(),
            next_step: None,
            from: None,
            offset: None,
            opcode: None,
            archive: None,
            group: None,
        }
    }

    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn info(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Info, code, message)
    }

    /// Whether it says that the end of a packet was not where the revision has it.
    pub fn is_about_framing(&self) -> bool {
        matches!(
            self.code,
            Code::Desync | Code::PossibleDesync | Code::UnknownOpcode | Code::UnknownSizes
        )
    }

    /// Whether it is about the keys, files, routes or speed of the machine that made the recording, and not about what
    /// the two ends sent.
    pub fn is_about_set_up(&self) -> bool {
        self.severity == Severity::Info
            || matches!(self.code, Code::UnroutedHost | Code::UpstreamSilent)
                && self.severity == Severity::Warning
    }

    pub fn because(mut self, evidence: impl Into<String>) -> Self {
        self.evidence.push(evidence.into());
        self
    }

    pub fn next(self, step: impl Into<String>) -> Self {
        Self {
            next_step: Some(step.into()),
            ..self
        }
    }

    pub fn at_packet(self, from: Side, offset: u64, opcode: u16) -> Self {
        Self {
            from: Some(from),
            offset: Some(offset),
            opcode: Some(opcode),
            ..self
        }
    }

    pub fn at_group(self, archive: u8, group: u32) -> Self {
        Self {
            archive: Some(archive),
            group: Some(group),
            ..self
        }
    }
}

/// Voids that side's earlier packets on this connection, from that offset on, and what they did to variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Retract {
    pub from: Side,
    pub offset: u64,
    /// How the packet at that offset was really sent. It follows, marked as recovered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correction: Option<Correction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Correction {
    pub opcode: u16,
    pub fault: Fault,
    /// Whether later packets of this opcode are read the same way, until its next correction.
    pub repeats: bool,
}

/// How a packet's bytes differ from what its revision says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    #[default]
    None,
    /// The payload has this many bytes more than its size or its length says.
    Longer(i32),
    /// It was sent under this size: a number of bytes, -1 or -2.
    Size(i32),
    /// The payload should have been masked.
    Unmasked,
    /// The payload was masked from this byte on, and should not have been.
    MaskedFrom(u8),
    /// This many ISAAC values were skipped after it or, if negative, used again.
    SkippedKeys(i8),
    /// The opcode was not masked.
    PlainOpcode,
    /// From here on, ISAAC is on or off for this side alone.
    Isaac(bool),
}

impl Fault {
    /// Whether a packet that has it is still laid out as its revision says.
    pub fn leaves_payload_alone(self) -> bool {
        matches!(
            self,
            Self::None | Self::SkippedKeys(_) | Self::PlainOpcode | Self::Isaac(_)
        )
    }
}
