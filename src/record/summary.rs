//! Each record in one line of words.

use super::{Body, Ending, Opener};
use crate::wire::text::printable;

/// What to say of a capture whose header has `keep_unknown`.
pub const KEEPS_UNKNOWN: &str =
    "Made with --keep-unknown, so it may hold key presses and other secrets.";

/// What to say in the place of bytes that were withheld.
pub fn not_kept(length: u64) -> String {
    format!(
        "{} not understood; --keep-unknown keeps such bytes",
        bytes(length)
    )
}

/// `1 byte`, `2 bytes`.
pub(crate) fn bytes(count: u64) -> String {
    if count == 1 {
        "1 byte".into()
    } else {
        format!("{count} bytes")
    }
}

/// A time within a capture, as `1:02:03.456`.
pub fn clock(time_us: u64) -> String {
    let seconds = time_us / 1_000_000;
    let millis = time_us / 1000 % 1000;
    format!(
        "{}:{:02}:{:02}.{millis:03}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

impl Body {
    /// Safe to print to a terminal.
    pub fn summary(&self) -> String {
        let words = match self {
            Self::Protocol(protocol) => format!("decoding as {}", protocol.name),
            Self::Definitions(known) => {
                format!(
                    "learned {} varbits and {} names",
                    known.varbits.len(),
                    known.name_count()
                )
            }
            Self::State(state) => format!(
                "{} varps and {} varcs as they stood",
                state.varps.len(),
                state.varcs.len()
            ),
            Self::Skipped(skipped) => format!(
                "{} changes by packets that were left out",
                skipped.changes.len()
            ),
            Self::Open(open) if open.client.is_empty() => "opened".into(),
            Self::Open(open) => format!("opened from {} to {}", open.client, open.server),
            Self::Close(close) => {
                let how = match close.how {
                    Ending::Closed => "closed",
                    Ending::Reset => "reset the connection",
                    Ending::CutOff => "was cut off",
                };
                format!("the {} {how} after {}", close.from, bytes(close.bytes))
            }
            Self::Js5Hello(hello) => format!("JS5 handshake, revision {}", hello.revision),
            Self::Js5Status(status) if status.code == 0 => "JS5 accepted".into(),
            Self::Js5Status(status) => format!("JS5 refused with status {}", status.code),
            Self::Js5Request(asked) => {
                format!(
                    "{}/{} {}",
                    asked.archive,
                    asked.group,
                    if asked.urgent { "urgent" } else { "prefetch" }
                )
            }
            Self::Js5Control(control) => control.name.clone(),
            Self::Js5Response(got) => {
                let packing = ["plain", "bzip2", "gzip", "LZMA"]
                    .get(usize::from(got.compression))
                    .unwrap_or(&"unknown");
                let wait = got
                    .wait_us
                    .map(|us| format!(", after {:.1} ms", us as f64 / 1000.0))
                    .unwrap_or_default();
                format!(
                    "{}/{} {} bytes, {packing}, CRC {}{wait}",
                    got.archive, got.group, got.length, got.crc
                )
            }
            Self::Login(login) => {
                let key = match login.opened_with {
                    Opener::ProxyKey => "under the proxy's key",
                    Opener::ServerKey => "under the server's key",
                    Opener::NoKey | Opener::NoKeyRepeated => "RSA off",
                };
                let what = if login.reconnect {
                    "reconnect"
                } else {
                    "login"
                };
                format!(
                    "{} {what} of {}, revision {}, {key}",
                    login.kind.as_str(),
                    login.username,
                    login.revision
                )
            }
            Self::LoginResponse(answer) => format!("response {}: {}", answer.code, answer.text),
            Self::GameStart(start) => match start.isaac {
                Some(on) => format!(
                    "game packets follow, ISAAC {}",
                    if on { "on" } else { "off" }
                ),
                None => "game packets follow".into(),
            },
            Self::Packet(packet) => {
                format!(
                    "{} (opcode {}), {} bytes",
                    packet.name.as_deref().unwrap_or("unnamed"),
                    packet.opcode,
                    packet.length
                )
            }
            Self::Bytes(run) if run.withheld => not_kept(run.length),
            Self::Bytes(run) => format!("{} from the {}, not decoded", bytes(run.length), run.from),
            Self::Finding(finding) => format!(
                "{} {}: {}",
                finding.severity.as_str(),
                finding.code,
                finding.message
            ),
            Self::Retract(retract) => format!(
                "the {}'s packets from offset {} are void",
                retract.from, retract.offset
            ),
            Self::Other => "a record of a later release".into(),
        };
        printable(&words).into_owned()
    }
}
