//! The narrowest rules that would hide a difference between two recordings of one correct session.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::details::{self, Detail};
use super::item::Item;
use super::rules::{Rules, bits};
use crate::analysis::history::Var;
use crate::privacy::find_pseudonym;
use crate::record::VarKind;
use crate::wire::Side;

/// Fields that say what a packet is about, and not what it says of that.
const SUBJECTS: [&str; 6] = ["component", "script", "inv", "stat", "skill", "interface"];
/// A shorter start of a text would match unrelated ones.
const MIN_PREFIX: usize = 4;

pub fn for_variable(var: Var, rules: &Rules) -> String {
    let name = rules
        .varbits
        .name(var.kind, var.id)
        .filter(|name| !name.contains(char::is_control));
    format!(
        "{var}{}",
        name.map(|name| format!("  # {name}")).unwrap_or_default()
    )
}

/// Varbits where they explain all the bits that differ, and otherwise their varp.
pub fn for_variables(details: &[Detail], rules: &Rules) -> Vec<String> {
    let varp_of = |detail: &Detail| rules.place(detail.var?).map(|(varp, _)| varp);
    let mut learned = Vec::new();
    for family in details.chunk_by(|a, b| varp_of(a).is_some() && varp_of(a) == varp_of(b)) {
        let first = &family[0];
        let varbits = &family[1..];
        let covered = varbits
            .iter()
            .filter_map(|detail| rules.place(detail.var?))
            .fold(0, |all, (_, own)| all | own);
        let differing =
            (bits(&first.a) ^ bits(&first.b)) & !first.var.map_or(0, |var| rules.mask(var));
        let named = if !varbits.is_empty() && differing & !covered == 0 {
            varbits
        } else {
            &family[..1]
        };
        learned.extend(
            named
                .iter()
                .filter_map(|detail| Some(for_variable(detail.var?, rules))),
        );
    }
    learned
}

/// A varp that is one number has its changes spread over its varbits, and the next may reach one more. So where rules
/// name most of a varp's varbits, one for the varp takes their place.
pub fn merge_varbits(learned: &mut BTreeSet<String>, rules: &Rules) {
    const FEWEST: usize = 3;
    let varbit_of =
        |rule: &str| Var::parse(rule.split('#').next()?).filter(|var| var.kind == VarKind::Varbit);
    let mut by_varp = BTreeMap::<u32, Vec<String>>::new();
    for rule in learned.iter() {
        if let Some((varp, _)) = varbit_of(rule).and_then(|var| rules.place(var)) {
            by_varp.entry(varp).or_default().push(rule.clone());
        }
    }
    for (varp, of_varbits) in by_varp {
        if of_varbits.len() >= FEWEST && of_varbits.len() * 2 > rules.varbits.of_varp(varp).len() {
            learned.retain(|rule| !of_varbits.contains(rule));
            learned.insert(for_variable(
                Var {
                    kind: VarKind::Varp,
                    id: varp,
                },
                rules,
            ));
        }
    }
}

pub fn for_change(
    from: Side,
    a: &Item,
    b: &Item,
    details: &[Detail],
    rules: &Rules,
) -> Vec<String> {
    if let Some((var, _)) = a.set {
        let learned = for_variables(details, rules);
        return if learned.is_empty() {
            vec![for_variable(var, rules)]
        } else {
            learned
        };
    }
    let rule = |detail: &Detail| {
        let path: Vec<_> = detail
            .what
            .split('.')
            .filter(|name| name.parse::<usize>().is_err())
            .collect();
        if detail.what == "payload" || a.name.contains(' ') {
            return for_packet(from, a, b);
        }
        let conditions = shared(a, b);
        let place = if conditions.is_empty() {
            String::new()
        } else {
            format!(" where {}", conditions.join(" and "))
        };
        format!("{}.{}{place}", a.name, path.join("."))
    };
    details
        .iter()
        .filter(|_| a.opcode.is_some())
        .map(rule)
        .collect()
}

/// For a packet that only one capture has.
pub fn for_stray(from: Side, item: &Item, rules: &Rules) -> Vec<String> {
    if item.aspect.is_some() {
        let names = item
            .fields
            .as_object()
            .into_iter()
            .flat_map(|members| members.keys());
        return names.map(|name| format!("{}.{name}", item.name)).collect();
    }
    let Some((var, value)) = &item.set else {
        return item
            .opcode
            .iter()
            .map(|_| for_packet(from, item, item))
            .collect();
    };
    let mut changed = Vec::new();
    if let Some(previous) = item.previous.as_ref()
        && var.kind == VarKind::Varp
    {
        details::of_variable(*var, previous, value, rules, &mut changed);
    }
    if changed.is_empty() {
        vec![for_variable(*var, rules)]
    } else {
        for_variables(&changed, rules)
    }
}

fn for_packet(from: Side, a: &Item, b: &Item) -> String {
    let which = if a.name.contains(' ') {
        format!("opcode == {}", json!(a.opcode))
    } else {
        format!("name == {}", a.name)
    };
    [vec![format!("from == {from}"), which], shared(a, b)]
        .concat()
        .join(" and ")
}

/// Tests that both packets pass, and others of their name may not.
fn shared(a: &Item, b: &Item) -> Vec<String> {
    let same = |name: &&str| a.fields[name].is_number() && a.fields[name] == b.fields[name];
    let subjects = SUBJECTS
        .into_iter()
        .filter(same)
        .map(|name| format!("fields.{name} == {}", a.fields[name]));
    let start = common_start(&a.fields["text"], &b.fields["text"])
        .map(|text| format!("fields.text contains \"{text}\""));
    subjects.chain(start).collect()
}

/// Up to the first digit or stand-in, since those are likely to vary.
fn common_start(a: &Value, b: &Value) -> Option<String> {
    let a = a.as_str()?;
    let b = b.as_str()?;
    let fixed = &a[..find_pseudonym(a.as_bytes()).unwrap_or(a.len())];
    let is_plain = |c: char| !c.is_ascii_digit() && !c.is_control() && c != '"' && c != '*';
    let start: String = fixed
        .chars()
        .zip(b.chars())
        .take_while(|&(a, b)| a == b && is_plain(a))
        .map(|(a, _)| a)
        .collect();
    let words = if a == b {
        &start
    } else {
        start.rsplit_once(' ').map_or("", |(words, _)| words)
    };
    Some(words.trim().to_owned()).filter(|words| words.len() >= MIN_PREFIX)
}
