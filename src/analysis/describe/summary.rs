//! A record in one line.

use std::fmt::Write;

use super::tree::{Node, first_fields};
use super::{count, effect, label};
use crate::analysis::glossary::Glossary;
use crate::analysis::history::{Step, Var, each_step};
use crate::protocol::Sets;
use crate::protocol::layout::{Nest, int_of};
use crate::record::{Body, Glance, Packet, Record, VarKind, not_kept};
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

pub fn summary(glance: &Glance, glossary: &Glossary) -> serde_json::Result<Summary> {
    let from = match glance.kind {
        "js5_hello" | "js5_request" | "js5_control" | "login" => Some(Side::Client),
        "js5_status" | "js5_response" | "login_response" => Some(Side::Server),
        "finding" | "retract" => None,
        _ => glance.from,
    };
    let name = match (glance.kind, glance.opcode) {
        ("packet", _) if !glance.name.is_empty() => printable(&glance.name).into(),
        ("packet", Some(opcode)) => format!("opcode {opcode}"),
        (kind, _) => printable(kind).into(),
    };
    let text = match glance.kind {
        _ if !glance.changes.is_empty() => changes(glance, glossary),
        // Reading these takes as long as thousands of other records do.
        "definitions" => "varbits and the names of variables".into(),
        _ => match glance.record()? {
            ref record @ Record {
                body: Body::Packet(ref packet),
                ..
            } => contents(record, packet, glossary),
            record => record.body.summary(),
        },
    };
    Ok(Summary { from, name, text })
}

/// Varbits come first, since their varp's value says less.
fn changes(packet: &Glance, glossary: &Glossary) -> String {
    let mut steps = Vec::new();
    each_step(packet, &glossary.varbits, |step| steps.push(step));
    steps.sort_by_key(|step| step.var.kind != VarKind::Varbit);
    let words = |Step { var, old, new }: &Step| {
        let effect =
            effect(*var, old.number(), new.number(), glossary).map(|effect| format!("; {effect}"));
        format!(
            "{}: {old} → {new}{}",
            label(*var, glossary),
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

fn contents(record: &Record, packet: &Packet, glossary: &Glossary) -> String {
    let mut text = packet
        .mismatch
        .as_ref()
        .map(|why| format!("(!) {} ", printable(why)))
        .unwrap_or_default();
    match (&packet.payload, restated(record, packet, glossary)) {
        (_, Some(words)) => text.push_str(&words),
        _ if !packet.fields.is_null() => {
            let nodes = first_fields(record, &packet.fields, glossary, MAX_NODES);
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
fn restated(record: &Record, packet: &Packet, glossary: &Glossary) -> Option<String> {
    let kind = match glossary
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
        label(var, glossary),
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
