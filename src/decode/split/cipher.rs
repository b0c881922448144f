//! Tells whether ISAAC is on, which nothing on the wire says, by framing the first packets both ways.

use crate::decode::framing::{self, Cursor, Keystream, Next};
use crate::protocol::{PacketDef, Role, Table};

/// More would add nothing.
const PACKETS_WEIGHED: usize = 48;

/// How well one side's bytes frame under one assumption.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// How much likelier they are than random bytes, in bits.
    pub bits: f32,
    /// It met an opcode that a complete table lacks.
    pub refuted: bool,
    /// The bytes end where a packet does. That counts only once the sender has paused.
    pub ends_whole: bool,
    /// The role of the first packet that a route could change, if there is one.
    pub rewritable: Option<Role>,
}

/// `first` is the role that the first packet should have.
pub fn weigh(
    table: &Table,
    keys: &mut Keystream,
    start: Cursor,
    bytes: &[u8],
    mut first: Option<Role>,
) -> Evidence {
    let is_wide = |def: &PacketDef| table.wide_opcodes && def.opcode >= 128;
    let wide = table.iter().filter(|def| is_wide(def)).count() as f32;
    let narrow = table.iter().count() as f32 - wide;
    let mut evidence = Evidence::default();
    let mut seen = Vec::new();
    let mut at = Cursor { offset: 0, ..start };
    let mut earlier: Vec<&[u8]> = Vec::new();
    for _ in 0..PACKETS_WEIGHED {
        let next = framing::next(table, keys, at.spent, &bytes[at.offset as usize..]);
        let def = match next {
            Next::Packet(extent) => extent.def,
            Next::Partial(Some(def)) => def,
            Next::Partial(None) => {
                return Evidence {
                    ends_whole: at.offset > 0 && at.offset == bytes.len() as u64,
                    ..evidence
                };
            }
            Next::Unknown { .. } if table.complete => {
                return Evidence {
                    bits: evidence.bits - 10.0,
                    refuted: true,
                    ..evidence
                };
            }
            Next::Unknown { .. } => {
                return Evidence {
                    bits: evidence.bits - 1.0,
                    ..evidence
                };
            }
        };
        let choices = if seen.contains(&def.opcode) {
            2.0 * seen.len() as f32
        } else if is_wide(def) {
            wide
        } else {
            narrow
        };
        // Payloads are full of 0 and 255, and many repeat themselves. A wrong unmasked reading finds the same packets
        // in them over and over.
        let rest = &bytes[at.offset as usize..];
        let wire = if let Next::Packet(extent) = next {
            &rest[..extent.wire_length()]
        } else {
            rest
        };
        let is_echo = earlier.iter().any(|packet| packet.starts_with(wire));
        earlier.push(wire);
        if keys.is_on() || !(is_echo || matches!(def.opcode, 0 | 255)) {
            evidence.bits += (if is_wide(def) { 65536.0 } else { 256.0 } / choices).log2();
        }
        if !seen.contains(&def.opcode) {
            seen.push(def.opcode);
        }
        if let Some(role) = first.take() {
            evidence.bits += if def.role == Some(role) { 7.0 } else { -3.0 };
        }
        evidence.rewritable = evidence
            .rewritable
            .or(def.role.filter(|role| role.may_be_rewritten()));
        let Next::Packet(extent) = next else { break };
        at = extent.after(at);
    }
    evidence
}

/// How much doubt a verdict may leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Arriving,
    Paused,
    Final,
}

/// Whether ISAAC is on, from both sides' evidence for each case.
pub fn verdict(on: [Evidence; 2], off: [Evidence; 2], urgency: Urgency) -> Option<bool> {
    let bits = |side: &Evidence| {
        side.bits
            + if side.ends_whole && urgency != Urgency::Arriving {
                6.0
            } else {
                0.0
            }
    };
    let lead = on.iter().map(bits).sum::<f32>() - off.iter().map(bits).sum::<f32>();
    let loser_refuted = if lead > 0.0 { off } else { on }
        .iter()
        .any(|side| side.refuted);
    let needed = match urgency {
        Urgency::Arriving if loser_refuted => 20.0,
        Urgency::Arriving => 32.0,
        Urgency::Paused => 10.0,
        Urgency::Final => 0.0,
    };
    (lead.abs() >= needed).then_some(lead > 0.0)
}
