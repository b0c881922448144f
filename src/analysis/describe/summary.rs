//! A record in one line.

use std::fmt::Write;

use super::tree::{Node, first_fields};
use super::{count, effect, label};
use crate::analysis::history::{Step, Var, each_step};
use crate::analysis::symbols::Symbols;
use crate::protocol::Sets;
use crate::protocol::layout::{Nest, int_of};
use crate::record::{Body, Packet, Record, RecordRef, VarKind, not_kept};
use crate::wire::Side;
use crate::wire::text::printable;

const MAX_STEPS: usize = 4;
const MAX_NODES: usize = 40;
const MAX_BYTES: usize = 16;
/// A longer list is given by its length.
const MAX_ITEMS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub from: Option<Side>,
    /// A packet's name, or the type of any other record.
    pub name: String,
    pub text: String,
}

pub fn summary(record_ref: &RecordRef, symbols: &Symbols) -> serde_json::Result<Summary> {
    let from = match record_ref.kind {
        "js5_hello" | "js5_request" | "js5_control" | "login" => Some(Side::Client),
        "js5_status" | "js5_response" | "login_response" => Some(Side::Server),
        "finding" | "retract" => None,
        _ => record_ref.from,
    };
    let name = match (record_ref.kind, record_ref.opcode) {
        ("packet", _) if !record_ref.name.is_empty() => printable(&record_ref.name).into(),
        ("packet", Some(opcode)) => format!("opcode {opcode}"),
        (kind, _) => printable(kind).into(),
    };
    let text = match record_ref.kind {
        _ if !record_ref.changes.is_empty() => changes(record_ref, symbols),
        // Reading these takes as long as thousands of other records do.
        "definitions" => "varbits and the names of variables".into(),
        _ => match record_ref.record()? {
            ref record @ Record {
                body: Body::Packet(ref packet),
                ..
            } => contents(record, packet, symbols),
            record => record.body.summary(),
        },
    };
    Ok(Summary { from, name, text })
}

/// Varbits come first, since their varp's value says less.
fn changes(packet: &RecordRef, symbols: &Symbols) -> String {
    let mut steps = Vec::new();
    each_step(packet, &symbols.varbits, |step| steps.push(step));
    steps.sort_by_key(|step| step.var.kind != VarKind::Varbit);
    let words = |Step { var, old, new }: &Step| {
        let effect =
            effect(*var, old.number(), new.number(), symbols).map(|effect| format!("; {effect}"));
        format!(
            "{}: {old} → {new}{}",
            label(*var, symbols),
            effect.unwrap_or_default()
        )
    };
    let more = (steps.len() > MAX_STEPS).then(|| format!("{} more", steps.len() - MAX_STEPS));
    steps
        .iter()
        .take(MAX_STEPS)
        .map(words)
        .chain(more)
        .collect::<Vec<_>>()
        .join(" · ")
}

fn contents(record: &Record, packet: &Packet, symbols: &Symbols) -> String {
    let mut text = packet
        .mismatch
        .as_ref()
        .map(|why| format!("(!) {} ", printable(why)))
        .unwrap_or_default();
    match (&packet.payload, restated(record, packet, symbols)) {
        (_, Some(words)) => text.push_str(&words),
        _ if !packet.fields.is_null() => {
            let nodes = first_fields(record, &packet.fields, symbols, MAX_NODES);
            inline(&nodes, true, &mut text);
            text.push_str(if nodes.len() == MAX_NODES { " …" } else { "" });
        }
        _ if packet.withheld => text.extend(["(", &not_kept(packet.length as u64), ")"]),
        _ if packet.redacted => text.push_str("(secret)"),
        (Some(bytes), _) => {
            bytes
                .iter()
                .take(MAX_BYTES)
                .for_each(|byte| _ = write!(text, "{byte:02x} "));
            text.extend(
                (bytes.len() > MAX_BYTES).then(|| format!("… {}", count(bytes.len(), "byte"))),
            );
        }
        (None, _) => text.push_str("(left out)"),
    }
    text.trim_end().to_owned()
}

/// A packet that sets a variable to the value that it had.
fn restated(record: &Record, packet: &Packet, symbols: &Symbols) -> Option<String> {
    let kind = match symbols
        .context
        .protocol(record.conn?)?
        .packet(packet.from, packet.opcode)?
        .sets?
    {
        Sets::Varp => VarKind::Varp,
        Sets::Varbit => VarKind::Varbit,
        Sets::Varc => VarKind::Varc,
        Sets::VarcString | Sets::Reset => return None,
    };
    let var = Var {
        kind,
        id: int_of(&packet.fields["id"])?.try_into().ok()?,
    };
    Some(format!(
        "{} = {}, no change",
        label(var, symbols),
        int_of(&packet.fields["value"])?
    ))
}

/// Writes the nodes of one depth, each with those below it.
fn inline(nodes: &[Node], named: bool, out: &mut String) {
    let depth = nodes.first().map_or(0, |node| node.depth);
    for (at, family) in nodes.chunk_by(|_, next| next.depth > depth).enumerate() {
        let node = &family[0];
        let below = &family[1..];
        out.push_str(if at == 0 {
            ""
        } else if named {
            " "
        } else {
            ", "
        });
        out.extend(named.then(|| format!("{}=", node.name)));
        let is_long = below.iter().filter(|item| item.depth == depth + 1).count() > MAX_ITEMS;
        match node.nest {
            Some(Nest::List) if is_long => out.extend(["[", &node.value, "]"]),
            Some(nest) => {
                let (open, close) = if nest == Nest::List {
                    ('[', ']')
                } else {
                    ('{', '}')
                };
                out.push(open);
                inline(below, nest == Nest::Group, out);
                out.push(close);
            }
            None if node.wire == "bytes"
                && node.raw.is_none()
                && node.value.len() > 2 * MAX_BYTES =>
            {
                out.extend(["(", &count(node.value.len() / 2, "byte"), ")"]);
            }
            None if node.value.contains(' ') && !node.value.starts_with('"') => {
                out.extend(["(", &node.value, ")"])
            }
            None => out.push_str(&node.value),
        }
    }
}
