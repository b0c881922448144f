//! Which records changed each variable. The values stay in the file, so a change costs four bytes.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::clock::Action;
use crate::cache::Variable;
use crate::capture::{Index, Row};
use crate::record::{Change, ChangeRef, RecordRef, VarKind};
use crate::vars::{Varbits, Variables, extract};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Var {
    pub kind: VarKind,
    pub id: u32,
}

impl From<&Change> for Var {
    fn from(change: &Change) -> Self {
        Self {
            kind: change.var,
            id: change.id,
        }
    }
}

impl From<&ChangeRef<'_>> for Var {
    fn from(change: &ChangeRef) -> Self {
        Self {
            kind: change.var,
            id: change.id,
        }
    }
}

impl Var {
    pub const KINDS: [VarKind; 4] = [
        VarKind::Varbit,
        VarKind::Varp,
        VarKind::Varc,
        VarKind::VarcString,
    ];

    pub fn kind_named(word: &str) -> Option<VarKind> {
        Self::KINDS
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(word))
    }

    /// From `varbit 26`, `varbit.26`, `varbit:26` or `varbit26`.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, id) = text
            .trim()
            .split_at(text.trim().find(|c: char| c.is_ascii_digit())?);
        Some(Self {
            kind: Self::kind_named(kind.trim_end_matches([' ', '.', ':']))?,
            id: id.parse().ok()?,
        })
    }
}

impl From<Variable> for Var {
    fn from(variable: Variable) -> Self {
        match variable {
            Variable::Varbit(id) => Self {
                kind: VarKind::Varbit,
                id,
            },
            Variable::Varp(id) => Self {
                kind: VarKind::Varp,
                id,
            },
        }
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{} {}", self.kind.as_str(), self.id))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Number(i64),
    Text(String),
}

impl Reading {
    pub fn number(&self) -> i64 {
        if let Self::Number(number) = self {
            *number
        } else {
            0
        }
    }

    /// As captures hold it: an integer beyond 2^53 is a decimal string.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Number(number) if number.unsigned_abs() <= 1 << 53 => (*number).into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => text.as_str().into(),
        }
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => f.pad(&super::describe::quoted(text)),
        }
    }
}

/// One variable going from one value to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub var: Var,
    pub old: Reading,
    pub new: Reading,
}

/// What a packet changed. Varbits are derived afresh, so definitions count wherever and whenever they were learned.
pub fn each_step(packet: &RecordRef, varbits: &Varbits, mut each: impl FnMut(Step)) {
    let has_varp = |id| {
        packet
            .changes
            .iter()
            .any(|change| change.var == VarKind::Varp && change.id == id)
    };
    for change in &packet.changes {
        let var = Var::from(change);
        let numbers = |var, old, new| Step {
            var,
            old: Reading::Number(old),
            new: Reading::Number(new),
        };
        match var.kind {
            VarKind::Varbit
                if varbits
                    .get(var.id)
                    .is_some_and(|varbit| has_varp(varbit.varp)) => {}
            VarKind::Varbit | VarKind::Varc => {
                each(numbers(var, change.old_number(), change.new_number()))
            }
            VarKind::Varp => {
                let old = change.old_number();
                let new = change.new_number();
                each(numbers(var, old, new));
                for varbit in varbits
                    .of_varp(var.id)
                    .iter()
                    .filter(|varbit| extract(varbit, old ^ new) != 0)
                {
                    let var = Var {
                        kind: VarKind::Varbit,
                        id: varbit.id,
                    };
                    each(numbers(var, extract(varbit, old), extract(varbit, new)));
                }
            }
            VarKind::VarcString => {
                let old = serde_json::from_str(change.old.get()).unwrap_or_default();
                each(Step {
                    var,
                    old: Reading::Text(old),
                    new: Reading::Text(change.new_text()),
                });
            }
        }
    }
}

/// The bits that differ between two values of a varp. One that fits 32 bits has no others.
pub fn changed_bits(old: i64, new: i64) -> u64 {
    let is_narrow = i32::try_from(old).is_ok() && i32::try_from(new).is_ok();
    (old ^ new) as u64 & if is_narrow { u32::MAX.into() } else { u64::MAX }
}

/// The bits of a varp that belong to some varbit.
pub fn covered_bits(varbits: &Varbits, varp: u32) -> u64 {
    varbits.of_varp(varp).iter().fold(0, |all, varbit| {
        all | u64::MAX >> (63 - varbit.msb + varbit.lsb) << varbit.lsb
    })
}

/// A change, and the record that made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub row: Row,
    pub seq: u64,
    pub time_us: u64,
    pub old: Reading,
    pub new: Reading,
}

/// The history of one player's variables.
#[derive(Debug, Default)]
pub struct History {
    trails: FxHashMap<Var, Vec<Row>>,
    /// For varps that have varbits, the changes of bits that none of them covers.
    uncovered: FxHashMap<u32, Vec<Row>>,
    /// Where a fresh login or a `state` record replaced all values.
    resets: BTreeMap<Row, Variables>,
    span: Option<Range<Row>>,
    /// The packets that the player's client sent because the player did something.
    pub actions: Vec<Action>,
}

impl History {
    pub fn note(&mut self, row: Row, packet: &RecordRef, varbits: &Varbits) {
        self.span.get_or_insert(row..row).end = row + 1;
        each_step(packet, varbits, |Step { var, old, new }| {
            self.trails.entry(var).or_default().push(row);
            let covered = if var.kind == VarKind::Varp {
                covered_bits(varbits, var.id)
            } else {
                0
            };
            if covered != 0 && changed_bits(old.number(), new.number()) & !covered != 0 {
                self.uncovered.entry(var.id).or_default().push(row);
            }
        });
    }

    pub fn reset(&mut self, row: Row, values: Variables) {
        self.resets.insert(row, values);
    }

    /// From the first change of any variable to the last.
    pub fn span(&self) -> Range<Row> {
        self.span.clone().unwrap_or_default()
    }

    /// All that ever changed, in no order.
    pub fn vars(&self) -> impl Iterator<Item = Var> {
        self.trails.keys().copied()
    }

    pub fn trail(&self, var: Var) -> &[Row] {
        self.trails.get(&var).map_or(&[], Vec::as_slice)
    }

    /// [`Self::trail`], without the changes of a varp that its varbits account for.
    pub fn own_trail(&self, var: Var, varbits: &Varbits) -> &[Row] {
        if var.kind == VarKind::Varp && !varbits.of_varp(var.id).is_empty() {
            return self.uncovered.get(&var.id).map_or(&[], Vec::as_slice);
        }
        self.trail(var)
    }

    /// The change that gave a variable the value it has before the row `end`.
    pub fn last_change(&self, var: Var, end: Row) -> Option<Row> {
        last_within(self.trail(var), &self.since_reset(end))
    }

    fn since_reset(&self, end: Row) -> Range<Row> {
        self.resets
            .range(..end)
            .next_back()
            .map_or(0, |(&row, _)| row)..end
    }

    /// The variables that have been given a value before the row `end`, each with its last change. In no order.
    pub fn set_before(&self, end: Row, varbits: &Varbits) -> Vec<(Var, Option<Row>)> {
        let rows = self.since_reset(end);
        let changed = self
            .trails
            .iter()
            .filter_map(|(&var, trail)| Some((var, Some(last_within(trail, &rows)?))));
        let base = self
            .base(end)
            .map(|base| base.values(varbits))
            .unwrap_or_default();
        let numbers = [
            (VarKind::Varp, &base.varps),
            (VarKind::Varbit, &base.varbits),
            (VarKind::Varc, &base.varcs),
        ];
        let given = numbers
            .into_iter()
            .flat_map(|(kind, values)| values.keys().map(move |&id| Var { kind, id }));
        let given = given.chain(base.varc_strings.keys().map(|&id| Var {
            kind: VarKind::VarcString,
            id,
        }));
        changed
            .chain(
                given
                    .filter(|&var| self.last_change(var, end).is_none())
                    .map(|var| (var, None)),
            )
            .collect()
    }

    /// A variable's value before the row `end`.
    pub fn value(&self, index: &Index, varbits: &Varbits, var: Var, end: Row) -> Reading {
        match (
            self.last_change(var, end)
                .and_then(|row| entry(index, varbits, var, row)),
            self.base(end),
        ) {
            (Some(entry), _) => entry.new,
            (None, base) if var.kind == VarKind::VarcString => {
                Reading::Text(base.map_or("", |base| base.varc_string(var.id)).to_owned())
            }
            (None, base) => {
                Reading::Number(base.map_or(0, |base| base.get(varbits, var.kind, var.id)))
            }
        }
    }

    fn base(&self, end: Row) -> Option<&Variables> {
        self.resets
            .range(..end)
            .next_back()
            .map(|(_, values)| values)
    }
}

/// The part of a trail that lies in a range of rows.
pub fn within<'a>(trail: &'a [Row], rows: &Range<Row>) -> &'a [Row] {
    let from = &trail[trail.partition_point(|&row| row < rows.start)..];
    &from[..from.partition_point(|&row| row < rows.end)]
}

/// Most trails end before the rows do, and need no search.
fn last_within(trail: &[Row], rows: &Range<Row>) -> Option<Row> {
    let before = if *trail.last()? < rows.end {
        trail
    } else {
        &trail[..trail.partition_point(|&row| row < rows.end)]
    };
    before.last().copied().filter(|&row| row >= rows.start)
}

/// Reads from the file what a row did to a variable.
pub fn entry(index: &Index, varbits: &Varbits, var: Var, row: Row) -> Option<Entry> {
    let line = index.line(row).ok()?;
    let packet = RecordRef::parse(&line).ok()?;
    let mut found = None;
    each_step(&packet, varbits, |step| {
        if step.var == var {
            found = Some(Entry {
                row,
                seq: packet.seq,
                time_us: packet.time_us,
                old: step.old,
                new: step.new,
            });
        }
    });
    found
}
