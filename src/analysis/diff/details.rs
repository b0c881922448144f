//! What differs inside two packets, or two players' variables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::item::Item;
use super::rules::{Rules, bits};
use crate::analysis::history::Var;
use crate::privacy::{PACKED_TEXT, same_but_for_pseudonyms};
use crate::protocol::layout::{int_of, json_int};
use crate::record::{Values, VarKind};
use crate::vars::extract;
use crate::wire::base37;

/// One value that differs. It is null on the side that lacks it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Detail {
    /// A field's path, such as `slots.3.count`; `payload`; or a variable with its name, such as `varbit 26 cook_stage`.
    pub what: String,
    #[serde(skip)]
    pub var: Option<Var>,
    pub a: Value,
    pub b: Value,
}

impl Detail {
    fn field(what: &str, a: Value, b: Value) -> Self {
        Self {
            what: what.to_owned(),
            var: None,
            a,
            b,
        }
    }
}

pub fn of_items(a: &Item, b: &Item, rules: &Rules) -> Vec<Detail> {
    let mut found = Vec::new();
    if let (Some((var, ours)), Some((_, theirs))) = (&a.set, &b.set) {
        of_variable(*var, ours, theirs, rules, &mut found);
        if rules.mask(*var) != 0 {
            return found;
        }
    } else if !a.fields.is_null() && !b.fields.is_null() {
        of_fields("", &a.fields, &b.fields, a.opcode.is_some(), &mut found);
    }
    let (Some(ours), Some(theirs)) = (&a.payload, &b.payload) else {
        return found;
    };
    let are_read = [a, b]
        .iter()
        .all(|item| item.fits && !item.fields.is_null())
        && a.fields != b.fields;
    if found.is_empty() && a.opcode != b.opcode {
        found.push(Detail::field(
            "packet",
            a.name.as_str().into(),
            b.name.as_str().into(),
        ));
    } else if found.is_empty() && !are_read && !same_but_for_pseudonyms(ours, theirs) {
        found.push(Detail::field("payload", json!(ours), json!(theirs)));
    }
    found
}

/// In what is not a packet, null stands for a value that is not known.
fn of_fields(path: &str, a: &Value, b: &Value, null_counts: bool, found: &mut Vec<Detail>) {
    let mut below = |name: &str, a, b| {
        of_fields(
            format!("{path}.{name}").trim_start_matches('.'),
            a,
            b,
            null_counts,
            found,
        )
    };
    match (a, b) {
        _ if a == b || !null_counts && (a.is_null() || b.is_null()) => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            let names = ours
                .keys()
                .chain(theirs.keys().filter(|name| !ours.contains_key(*name)));
            names.for_each(|name| below(name, &a[name], &b[name]));
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            (0..ours.len().max(theirs.len())).for_each(|at| below(&at.to_string(), &a[at], &b[at]));
        }
        _ if same_value(a, b) => {}
        _ => found.push(Detail::field(path, a.clone(), b.clone())),
    }
}

fn same_value(a: &Value, b: &Value) -> bool {
    let name = |value| base37::decode(int_of(value)? as u64).filter(|name| name.starts_with("tap"));
    let same_text = |a: &str, b: &str| same_but_for_pseudonyms(a.as_bytes(), b.as_bytes());
    // Packed chat that an export could not clean stands for any.
    [a, b].contains(&&Value::from(PACKED_TEXT)) && a.is_string() && b.is_string()
        || a.as_str()
            .zip(b.as_str())
            .is_some_and(|(a, b)| same_text(a, b))
        || name(a).zip(name(b)).is_some_and(|(a, b)| same_text(&a, &b))
}

/// The variable, and then each of its varbits that differs.
pub fn of_variable(var: Var, a: &Value, b: &Value, rules: &Rules, found: &mut Vec<Detail>) {
    let mut push = |var: Var, a, b| {
        let name = rules
            .varbits
            .name(var.kind, var.id)
            .map(|name| format!(" {name}"))
            .unwrap_or_default();
        found.push(Detail {
            what: format!("{var}{name}"),
            var: Some(var),
            a,
            b,
        });
    };
    let is_same = match var.kind {
        VarKind::VarcString => a == b || same_value(a, b) || rules.mask(var) != 0,
        _ => (bits(a) ^ bits(b)) & !rules.mask(var) == 0 && (a == b || rules.mask(var) != 0),
    };
    if is_same {
        return;
    }
    push(var, a.clone(), b.clone());
    for varbit in rules
        .varbits
        .of_varp(var.id)
        .iter()
        .filter(|_| var.kind == VarKind::Varp)
    {
        let var = Var {
            kind: VarKind::Varbit,
            id: varbit.id,
        };
        let [a, b] = [a, b].map(|varp| extract(varbit, int_of(varp).unwrap_or(0)));
        if a != b && rules.mask(var) == 0 {
            push(var, json_int(a), json_int(b));
        }
    }
}

pub fn of_states(a: Values, b: Values, rules: &Rules, found: &mut Vec<Detail>) {
    let [a, b] = [a, b].map(
        |Values {
             varps,
             mut varbits,
             varcs,
             varc_strings,
         }| {
            varbits.retain(|&id, _| rules.varbits.get(id).is_none());
            let numbers = [
                (VarKind::Varp, varps),
                (VarKind::Varbit, varbits),
                (VarKind::Varc, varcs),
            ]
            .into_iter();
            let numbers = numbers.flat_map(|(kind, all)| {
                all.into_iter()
                    .map(move |(id, it)| (Var { kind, id }, json_int(it)))
            });
            let texts = varc_strings.into_iter().map(|(id, text)| {
                (
                    Var {
                        kind: VarKind::VarcString,
                        id,
                    },
                    text.into(),
                )
            });
            numbers.chain(texts).collect::<BTreeMap<_, Value>>()
        },
    );
    for &var in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
        let unset = if var.kind == VarKind::VarcString {
            json!("")
        } else {
            json!(0)
        };
        of_variable(
            var,
            a.get(&var).unwrap_or(&unset),
            b.get(&var).unwrap_or(&unset),
            rules,
            found,
        );
    }
}
