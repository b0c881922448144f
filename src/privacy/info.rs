//! The marks of the fields in player and NPC info. No one layout reads those packets, so fields go by their paths.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::clean::is_personal;
use crate::protocol::layout::Span;
use crate::protocol::{Marks, Protocol, Stateful};

/// Worked out on first use, for each revision and decoder.
#[derive(Default)]
pub struct InfoFields(Mutex<FxHashMap<(String, Stateful), Arc<MarkedFields>>>);

#[derive(Default)]
pub struct MarkedFields {
    /// By path, such as `/appearance/name`.
    spans: FxHashMap<String, Span>,
    /// The keys of those that are personal, as they stand in JSON.
    personal_keys: Vec<String>,
}

impl InfoFields {
    pub fn of(&self, protocol: &Protocol, decoder: Stateful) -> Arc<MarkedFields> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = known.entry((protocol.name.clone(), decoder));
        entry
            .or_insert_with(|| Arc::new(MarkedFields::new(protocol, decoder)))
            .clone()
    }
}

impl MarkedFields {
    fn new(protocol: &Protocol, decoder: Stateful) -> Self {
        let mut marked = Self::default();
        let layouts = decoder
            .layout_names()
            .iter()
            .filter_map(|name| protocol.layout(name));
        for field in layouts.flat_map(|layout| layout.fields()) {
            let pointer = format!("/{}", field.path.join("/"));
            let new = Span {
                scalar: field.scalar,
                ..unmarked(&pointer)
            };
            let span = marked.spans.entry(pointer).or_insert(new);
            span.marks = field.marks.within(span.marks);
            if is_personal(span) {
                marked.personal_keys.push(format!("\"{}\"", field.name()));
            }
        }
        marked.personal_keys.sort();
        marked.personal_keys.dedup();
        marked
    }

    /// False if these fields, as JSON, surely hold nothing personal.
    pub fn may_be_personal(&self, json: &str) -> bool {
        self.personal_keys.iter().any(|key| json.contains(key))
    }

    /// Visits each value that a layout read, with the index of the player or NPC that it is about.
    pub fn for_each(
        &self,
        fields: &mut Value,
        mut visit: impl FnMut(Option<u16>, &Span, &mut Value),
    ) {
        let lists = fields
            .as_object_mut()
            .into_iter()
            .flat_map(|members| members.values_mut());
        for item in lists.filter_map(Value::as_array_mut).flatten() {
            let index = item["index"].as_u64().map(|index| index as u16);
            self.walk(item, &mut String::new(), &mut |span, value| {
                visit(index, span, value)
            });
        }
    }

    fn walk(
        &self,
        value: &mut Value,
        path: &mut String,
        visit: &mut impl FnMut(&Span, &mut Value),
    ) {
        match value {
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.walk(item, path, visit)),
            Value::Object(members) => {
                for (name, member) in members {
                    let length = path.len();
                    path.extend(["/", name]);
                    self.walk(member, path, visit);
                    path.truncate(length);
                }
            }
            _ => {
                if let Some(span) = self.spans.get(path) {
                    visit(span, value);
                }
            }
        }
    }
}

fn unmarked(pointer: &str) -> Span {
    let name = String::new();
    Span {
        name,
        pointer: pointer.to_owned(),
        depth: 0,
        nest: None,
        scalar: None,
        marks: Marks::default(),
        bits: 0..0,
    }
}
