//! A record as a tree of values, each with its place in the bytes.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{count, effect, label, quoted, readable};
use crate::analysis::history::{Step, Var, each_step};
use crate::analysis::symbols::Symbols;
use crate::protocol::layout::{Nest, Span};
use crate::protocol::{Layout, LoginKind, Marks};
use crate::record::{Body, Record, RecordRef, not_kept};
use crate::wire::text::printable;

/// Where a node leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Var(Var),
    Seq(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub depth: usize,
    pub name: String,
    pub value: String,
    /// The value on the wire, where `value` is what it means.
    pub raw: Option<String>,
    /// Its wire type, with byte order and transform.
    pub wire: String,
    pub nest: Option<Nest>,
    /// Empty for what takes no bytes.
    pub bits: Range<usize>,
    /// It points out something wrong or unknown.
    pub odd: bool,
    pub link: Option<Link>,
}

impl Node {
    pub fn new(depth: usize, name: &str, value: &str) -> Self {
        Self {
            depth,
            name: printable(name).into(),
            value: printable(value).into(),
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> Range<usize> {
        if self.bits.is_empty() {
            0..0
        } else {
            self.bits.start / 8..self.bits.end.div_ceil(8)
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    /// Each group or list comes before what it holds.
    pub nodes: Vec<Node>,
    pub bytes: Vec<u8>,
    /// Where the bytes start that no field covers.
    pub covered: usize,
}

pub fn tree(record_ref: &RecordRef, record: &Record, symbols: &Symbols) -> Tree {
    let mut builder = Builder::new(record, symbols, usize::MAX);
    match &record.body {
        Body::Packet(packet) => builder.members(&packet.fields, "", 0),
        Body::Protocol(protocol) => builder.nodes.push(Node::new(0, "name", &protocol.name)),
        Body::Definitions(known) => {
            let totals = [
                ("varbits", known.varbits.len()),
                ("names", known.name_count()),
            ];
            builder
                .nodes
                .extend(totals.map(|(what, total)| Node::new(0, what, &total.to_string())));
        }
        Body::Other => {}
        body => {
            let mut keys = serde_json::to_value(body).unwrap_or_default();
            let mut take = |key| keys.as_object_mut().and_then(|keys| keys.shift_remove(key));
            let [.., fields] = ["type", "payload", "fields"].map(&mut take);
            builder.members(&keys, "/record", 0);
            builder.members(&fields.unwrap_or_default(), "", 0);
        }
    }
    let Builder {
        mut nodes,
        bytes,
        covered,
        ..
    } = builder;
    if covered < bytes.len() {
        let name = if covered == 0 && record_ref.fields.is_none() {
            "no layout"
        } else {
            "not covered"
        };
        let node = Node::new(0, name, &count(bytes.len() - covered, "byte"));
        nodes.push(Node {
            bits: covered * 8..bytes.len() * 8,
            odd: true,
            ..node
        });
    }
    match &record.body {
        Body::Packet(packet) => {
            nodes.extend(packet.mismatch.iter().map(|why| Node {
                odd: true,
                ..Node::new(0, "mismatch", why)
            }));
            nodes.extend(
                packet
                    .redacted
                    .then(|| Node::new(0, "redacted", "secrets were blanked")),
            );
            nodes.extend(
                packet
                    .recovered
                    .then(|| Node::new(0, "recovered", "framed after a desync was corrected")),
            );
            nodes.extend(
                packet
                    .doubted
                    .then(|| Node::new(0, "doubted", "it may not be the packet that was sent")),
            );
            if packet.withheld {
                nodes.push(Node::new(0, "payload", &not_kept(packet.length as u64)));
            } else if packet.payload.is_none() {
                nodes.push(Node::new(0, "payload", "left out by the export"));
            }
        }
        Body::Js5Response(response) => {
            nodes
                .iter_mut()
                .filter(|node| node.name == "request")
                .for_each(|node| node.link = response.request.map(Link::Seq));
        }
        _ => {}
    }
    each_step(record_ref, &symbols.varbits, |Step { var, old, new }| {
        let node = Node::new(
            0,
            &format!("{}:", label(var, symbols)),
            &format!("{old} → {new}"),
        );
        nodes.push(Node {
            link: Some(Link::Var(var)),
            ..node
        });
        let effect = effect(var, old.number(), new.number(), symbols);
        nodes.extend(effect.map(|effect| Node {
            link: Some(Link::Var(var)),
            ..Node::new(1, "", &effect)
        }));
    });
    Tree {
        nodes,
        bytes: bytes.to_vec(),
        covered,
    }
}

/// The first nodes of a packet's fields.
pub(super) fn first_fields(
    record: &Record,
    fields: &Value,
    symbols: &Symbols,
    limit: usize,
) -> Vec<Node> {
    let mut builder = Builder::new(record, symbols, limit);
    builder.members(fields, "", 0);
    builder.nodes
}

/// Values come from the record, in which secrets are null. Only their places and types come from the layout.
struct Builder<'a> {
    symbols: &'a Symbols,
    bytes: &'a [u8],
    covered: usize,
    /// By JSON pointer.
    spans: FxHashMap<String, Span>,
    nodes: Vec<Node>,
    limit: usize,
}

impl<'a> Builder<'a> {
    fn new(record: &'a Record, symbols: &'a Symbols, limit: usize) -> Self {
        let protocol = record.conn.and_then(|conn| symbols.context.protocol(conn));
        let shared = |name| protocol.and_then(|protocol| protocol.layout(name));
        let (bytes, layout, prefix): (&[u8], Option<&Layout>, _) = match &record.body {
            Body::Packet(packet) => {
                let known =
                    protocol.and_then(|protocol| protocol.packet(packet.from, packet.opcode));
                let layout = known
                    .filter(|known| known.decoder.is_none())
                    .and_then(|known| known.layout.as_ref());
                (
                    packet.payload.as_deref().unwrap_or_default(),
                    layout.filter(|_| !packet.fields.is_null()),
                    "",
                )
            }
            Body::Login(login) => {
                let request =
                    protocol.and_then(|protocol| protocol.login.requests.get(&login.opcode));
                (
                    &login.payload,
                    request.map(|request| &request.details),
                    "/details",
                )
            }
            Body::LoginResponse(response) => {
                let known =
                    protocol.and_then(|protocol| protocol.login.responses.get(&response.code));
                // The record does not say which login it answers, but its fields show which layout read it.
                let layouts = known.into_iter().flat_map(|it| {
                    [LoginKind::Lobby, LoginKind::World].map(|kind| it.layout(kind))
                });
                let fits = |layout: &&Layout| {
                    layout
                        .decode(&response.payload)
                        .leaves()
                        .filter(|(span, value)| {
                            response.fields.pointer(&span.pointer) == Some(value)
                        })
                        .count()
                };
                (&response.payload, layouts.max_by_key(fits), "")
            }
            Body::Js5Hello(hello) => (&hello.payload, shared("js5_hello"), ""),
            Body::Js5Status(status) => (&status.payload, shared("js5_accepted"), ""),
            Body::Js5Control(control) => (&control.payload, None, ""),
            Body::Bytes(bytes) => (bytes.payload.as_deref().unwrap_or_default(), None, ""),
            _ => (&[], None, ""),
        };
        let spans = layout
            .map(|layout| layout.decode(bytes).spans)
            .unwrap_or_default();
        let covered = match &record.body {
            Body::Packet(packet) if layout.is_none() && !packet.fields.is_null() => bytes.len(),
            _ => spans.iter().map(|span| span.bytes().end).max().unwrap_or(0),
        };
        let spans = spans
            .into_iter()
            .take(limit)
            .map(|span| (format!("{prefix}{}", span.pointer), span))
            .collect();
        Self {
            symbols,
            bytes,
            covered,
            spans,
            nodes: Vec::new(),
            limit,
        }
    }

    fn members(&mut self, value: &Value, pointer: &str, depth: usize) {
        let named = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.clone(), value));
        let numbered = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(at, item)| (at.to_string(), item));
        for (name, value) in named.chain(numbered) {
            if self.nodes.len() >= self.limit {
                return;
            }
            let pointer = format!("{pointer}/{name}");
            self.nodes.push(self.node(&name, value, &pointer, depth));
            self.members(value, &pointer, depth + 1);
        }
    }

    fn node(&self, name: &str, value: &Value, pointer: &str, depth: usize) -> Node {
        let span = self.spans.get(pointer);
        let bits = span.map(|span| span.bits.clone()).unwrap_or_default();
        let scalar = span.and_then(|span| span.scalar);
        let is_bytes =
            span.is_some_and(|span| span.nest.is_none()) && scalar.is_none() && !bits.is_empty();
        let is_text = scalar.map_or(!is_bytes, |scalar| scalar.is_text());
        let (nest, plain) = match value {
            Value::Object(_) => (Some(Nest::Group), String::new()),
            Value::Array(items) => (Some(Nest::List), count(items.len(), "item")),
            Value::Null if pointer.starts_with("/record") => (None, "unknown".into()),
            Value::Null => (None, "(secret)".into()),
            Value::String(text) if is_text => (None, quoted(text)),
            Value::String(text) => (None, printable(text).into()),
            _ => (None, value.to_string()),
        };
        // What a decoder with state read has no layout, but its fields go by the names of their meanings.
        let by_name = || {
            Marks::parse(name)
                .ok()
                .filter(|_| !pointer.starts_with("/record"))
        };
        let meaning = span
            .map(|span| span.marks)
            .or_else(by_name)
            .and_then(|marks| marks.meaning);
        let (value, raw) = match meaning.and_then(|meaning| readable(value, meaning, self.symbols))
        {
            Some(meant) => (meant, Some(plain)),
            None => (plain, None),
        };
        let wire = scalar.map_or_else(
            || if is_bytes { "bytes" } else { "" }.into(),
            |scalar| scalar.to_string(),
        );
        Node {
            value,
            raw,
            wire,
            nest,
            bits,
            ..Node::new(depth, name, "")
        }
    }
}
