//! Tests a record against a filter, on the text of its line and with no tree built.

use std::borrow::Cow;
use std::cmp::Ordering;

use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::resolve::PACKET_KEYS;
use super::{Expr, Key, Literal, Test};
use crate::analysis::history::{Reading, Step, each_step};
use crate::record::RecordRef;
use crate::vars::Varbits;

/// One value of a key.
#[derive(Clone, Copy)]
enum Found<'a> {
    Number(i128),
    Text(&'a str),
    Hex(&'a str),
}

impl Expr {
    pub(super) fn holds(&self, record: &RecordRef, varbits: &Varbits) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(record, varbits)),
            Self::Any(options) => options.iter().any(|option| option.holds(record, varbits)),
            Self::Not(inner) => !inner.holds(record, varbits),
            Self::Test(key, test) => key.passes(test, record, varbits),
        }
    }
}

impl Key {
    fn passes(&self, test: &Test, record: &RecordRef, varbits: &Varbits) -> bool {
        let number = |value: Option<u64>| {
            value.is_some_and(|value| test.passes(Found::Number(value.into())))
        };
        let text = |value: &str| !value.is_empty() && test.passes(Found::Text(value));
        let payload = || {
            record
                .payload
                .is_some_and(|hex| test.passes(Found::Hex(hex)))
        };
        let any_step = |passes: &dyn Fn(Step) -> bool| {
            let mut any = false;
            each_step(record, varbits, |step| any = any || passes(step));
            any
        };
        match self {
            Self::Seq => number(Some(record.seq)),
            Self::Time | Self::TimeUs => number(Some(record.time_us)),
            Self::Conn => number(record.conn.map(u64::from)),
            Self::Offset => number(record.offset),
            Self::Opcode => number(record.opcode.map(u64::from)),
            Self::Length => number(record.length),
            Self::Type => text(record.kind),
            Self::From => text(record.from.map_or("", |from| from.as_str())),
            Self::Name => text(&record.name),
            Self::Payload => payload(),
            Self::Any if matches!(record.kind, "protocol" | "definitions") => false,
            Self::Any if record.is_packet() => {
                let named =
                    |step: Step| text(varbits.name(step.var.kind, step.var.id).unwrap_or(""));
                payload()
                    || text(&record.name)
                    || text(record.fields.map_or("", RawValue::get))
                    || any_step(&named)
            }
            Self::Any => payload() || text(record.line),
            Self::Changed(kind) => {
                any_step(&|step| step.var.kind == *kind && number(Some(step.var.id.into())))
            }
            Self::Value(var) => any_step(&|step| match step.new {
                _ if step.var != *var => false,
                Reading::Number(new) => test.passes(Found::Number(new.into())),
                Reading::Text(new) => test.passes(Found::Text(&new)),
            }),
            Self::Member { path, fields_only } => {
                let beside_fields = || PACKET_KEYS.contains(&path[0].trim_matches('"'));
                let whole = !fields_only && (!record.is_packet() || beside_fields());
                member_passes(
                    if whole {
                        record.line
                    } else {
                        record.fields.map_or("", RawValue::get)
                    },
                    path,
                    test,
                )
            }
        }
    }
}

/// A quoted name with a colon after it is always a key: inside a string, its quotes would be escaped.
fn member_passes(json: &str, path: &[String], test: &Test) -> bool {
    let Some((name, below)) = path.split_first() else {
        return value_passes(json, test);
    };
    // A name's first letter is rarer than its quote.
    let letters = memchr::memchr_iter(name.as_bytes()[1], json.as_bytes());
    let starts =
        letters.filter_map(|at| json.get(at.checked_sub(1)?..)?.strip_prefix(name.as_str()));
    starts
        .filter_map(|rest| rest.trim_start().strip_prefix(':'))
        .any(|rest| {
            let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest));
            value.is_ok_and(|value| member_passes(value.get(), below, test))
        })
}

fn value_passes(json: &str, test: &Test) -> bool {
    match json.as_bytes().first() {
        None | Some(b'n') => false,
        // Lists in lists are one row of values, so no depth of them can fill the stack.
        Some(b'[') => {
            let mut rest = json;
            std::iter::from_fn(|| {
                rest = rest.trim_start_matches(['[', ']', ',', ' ']);
                let item = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest))
                    .ok()?
                    .get();
                rest = rest.trim_start().get(item.len()..)?;
                Some(item)
            })
            .any(|item| value_passes(item, test))
        }
        Some(b'"') => {
            let plain = json
                .get(1..json.len() - 1)
                .filter(|text| !text.contains('\\'))
                .map(Cow::Borrowed);
            plain
                .or_else(|| serde_json::from_str(json).ok())
                .is_some_and(|text| test.passes(Found::Text(&text)))
        }
        Some(b'f') if matches!(test, Test::Present) => false,
        _ => test.passes(json.parse().map_or(Found::Text(json), Found::Number)),
    }
}

impl Test {
    fn passes(&self, found: Found) -> bool {
        match (self, found) {
            (Self::Present, _) => true,
            (Self::OneOf(literals), _) => literals.iter().any(|literal| literal.equals(found)),
            (Self::Beyond(order, or_equal, bound), _) => {
                let compared = found
                    .number()
                    .zip(bound.numbers.as_ref())
                    .map(|(found, bound)| found.cmp(bound.start()));
                compared == Some(*order) || *or_equal && compared == Some(Ordering::Equal)
            }
            (Self::Contains(part), Found::Text(text)) => text.to_lowercase().contains(&part.text),
            (Self::Contains(part), Found::Hex(hex)) => {
                part.hex.iter().any(|part| holds_bytes(hex, part))
            }
            (Self::Contains(item), Found::Number(_)) => item.equals(found),
        }
    }
}

/// A match must start at a whole byte.
fn holds_bytes(hex: &str, part: &str) -> bool {
    let mut from = 0;
    while let Some(at) = memmem::find(&hex.as_bytes()[from..], part.as_bytes()).map(|at| from + at)
    {
        if at % 2 == 0 {
            return true;
        }
        from = at + 1;
    }
    false
}

impl Found<'_> {
    /// An integer beyond 2^53 is kept as text.
    fn number(self) -> Option<i128> {
        match self {
            Self::Number(number) => Some(number),
            Self::Text(text) => text
                .parse()
                .ok()
                .filter(|number: &i128| number.unsigned_abs() > 1 << 53),
            Self::Hex(_) => None,
        }
    }
}

impl Literal {
    fn equals(&self, found: Found) -> bool {
        let same_number = || {
            self.numbers
                .as_ref()
                .is_some_and(|all| found.number().is_some_and(|it| all.contains(&it)))
        };
        match found {
            Found::Hex(hex) => self.hex.iter().any(|own| own == hex),
            Found::Text(text) if !text.is_ascii() => text.to_lowercase() == self.text,
            Found::Text(text) => text.eq_ignore_ascii_case(&self.text) || same_number(),
            Found::Number(_) => same_number(),
        }
    }
}
