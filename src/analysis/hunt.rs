//! Finds the variable behind an action, among those that change all the time.

use std::fmt;
use std::ops::Range;

use super::clock;
use super::history::{History, Reading, Var, within};
use super::indexed::IndexedCapture;
use crate::capture::{Index, Row};
use crate::record::VarKind;

/// What to tell a user whose hunt found nothing.
pub const NOTHING_FOUND: &str = "No likely variable changed. Variables that the client's own scripts set never cross the wire, \
    so an action that only changes an interface or a setting may leave no trace here.";

/// Fewer changes than this outside the rounds never make a clock: a quest has a few steps too.
const FEW_CHANGES: usize = 4;
/// This many show a habit.
const MANY_CHANGES: usize = 8;
/// How many changes around a row show whether a variable ticks there.
const NEARBY_CHANGES: usize = 12;

/// A stretch of the capture in which the user did the action, or on purpose did nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Round {
    pub rows: Range<Row>,
    pub acted: bool,
}

/// Why a variable is not likely to be the one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Muted {
    Clock,
    ChangedWhenIdle,
    ByUser,
}

impl fmt::Display for Muted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Clock => "changes all the time",
            Self::ChangedWhenIdle => "changed while you did nothing",
            Self::ByUser => "muted by you",
        })
    }
}

/// A variable that changed in every round with the action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub var: Var,
    /// Its first and last change in the last of those rounds.
    pub first: Row,
    pub last: Row,
    /// How often it changed in those rounds, and at other times.
    pub inside: usize,
    pub outside: usize,
    pub muted: Option<Muted>,
}

impl Candidate {
    /// Its values before and after the last round with the action.
    pub fn values(&self, indexed: &IndexedCapture) -> Option<(Reading, Reading)> {
        Some((
            indexed.entry(self.var, self.first)?.old,
            indexed.entry(self.var, self.last)?.new,
        ))
    }

    /// Why it stands where it does.
    pub fn reason(&self) -> String {
        match (self.muted, self.outside) {
            (Some(muted), _) => muted.to_string(),
            (None, 0) => "changed only here".into(),
            (None, 1) => "changed once elsewhere".into(),
            (None, times) => format!("changed {times} times elsewhere"),
        }
    }
}

/// The best candidate first, and the muted ones last. A varp stands only for the bits that no varbit covers.
pub fn hunt(indexed: &IndexedCapture, player: Option<u32>, rounds: &[Round]) -> Vec<Candidate> {
    let history = indexed.history(player);
    let index = &indexed.index;
    let acted: Vec<_> = rounds
        .iter()
        .filter(|round| round.acted)
        .map(|round| &round.rows)
        .collect();
    let Some(last_round) = acted.last() else {
        return Vec::new();
    };
    let inside_ms: f64 = acted.iter().map(|rows| duration_ms(index, rows)).sum();
    let outside_ms = (duration_ms(index, &history.span()) - inside_ms).max(1.0);

    let judge = |var| {
        let trail = history.own_trail(var, indexed.varbits());
        let counts = acted
            .iter()
            .map(|rows| Some(within(trail, rows).len()).filter(|&count| count > 0));
        let inside = counts.sum::<Option<usize>>()?;
        let outside = trail.len().saturating_sub(inside);
        let latest = within(trail, last_round);
        let by_chance = outside as f64 * inside_ms / outside_ms;
        let keeps_its_pace = inside >= 2 * acted.len() && by_chance * 3.0 >= inside as f64;
        let was_due_anyway = outside >= MANY_CHANGES && by_chance * 2.0 >= acted.len() as f64;
        let muted = if indexed.symbols.var_prefs.is_muted(var) {
            Some(Muted::ByUser)
        } else if rounds
            .iter()
            .any(|round| !round.acted && !within(trail, &round.rows).is_empty())
        {
            Some(Muted::ChangedWhenIdle)
        } else {
            let nearby = || times_us(index, nearby(trail, last_round.end));
            let is_restless = (keeps_its_pace || was_due_anyway)
                && !clock::answers_actions(&nearby(), &history.actions);
            let is_clock = outside >= FEW_CHANGES
                && (is_restless || ticks(indexed, history, var, trail, last_round.end));
            is_clock.then_some(Muted::Clock)
        };
        Some(Candidate {
            var,
            first: *latest.first()?,
            last: *latest.last()?,
            inside,
            outside,
            muted,
        })
    };
    let mut candidates: Vec<_> = history.vars().filter_map(judge).collect();
    candidates.sort_by_cached_key(|candidate| {
        let Candidate {
            var,
            inside,
            outside,
            muted,
            ..
        } = *candidate;
        let varbit = if var.kind == VarKind::Varbit {
            indexed.varbits().get(var.id)
        } else {
            None
        };
        let width = varbit.map_or(u8::MAX, |varbit| varbit.msb - varbit.lsb);
        (muted, inside + outside, width, var)
    });
    candidates
}

/// From the record before the rows to the last of them.
fn duration_ms(index: &Index, rows: &Range<Row>) -> f64 {
    let time = |row: Row| index.time_ms(row.saturating_sub(1));
    f64::from(time(rows.end).saturating_sub(time(rows.start)).max(1))
}

/// Whether a variable ticks by itself around that row, or holds a varbit that does.
pub fn is_clock(indexed: &IndexedCapture, history: &History, var: Var, near: Row) -> bool {
    let ticks = |var| {
        history.trail(var).len() > FEW_CHANGES
            && ticks(indexed, history, var, history.trail(var), near)
    };
    let holds_one = || {
        indexed.varbits().of_varp(var.id).iter().any(|it| {
            ticks(Var {
                kind: VarKind::Varbit,
                id: it.id,
            })
        })
    };
    ticks(var) || var.kind == VarKind::Varp && holds_one()
}

fn ticks(indexed: &IndexedCapture, history: &History, var: Var, trail: &[Row], near: Row) -> bool {
    let rows = nearby(trail, near);
    let is_counter = || {
        let values = rows
            .iter()
            .filter_map(|&row| Some(indexed.entry(var, row)?.new.number()));
        clock::is_counter(&values.collect::<Vec<_>>())
    };
    clock::beat(
        &times_us(&indexed.index, rows),
        &history.actions,
        is_counter,
    )
    .is_some()
}

/// The last changes before a row, and later ones where those are too few.
fn nearby(trail: &[Row], near: Row) -> &[Row] {
    let end = trail
        .partition_point(|&row| row < near)
        .max(NEARBY_CHANGES)
        .min(trail.len());
    &trail[end.saturating_sub(NEARBY_CHANGES)..end]
}

fn times_us(index: &Index, rows: &[Row]) -> Vec<u64> {
    rows.iter()
        .map(|&row| u64::from(index.time_ms(row)) * 1000)
        .collect()
}
