//! The outcome of a comparison, and how it reads.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::Detail;
use crate::analysis::describe::count;
use crate::files::{self, Access, Existing};
use crate::wire::Side;
use crate::wire::text::printable;

const MAX_DETAILS: usize = 12;
const MAX_VALUE_CHARS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Changed,
    /// Only the first capture has it.
    Missing,
    /// Only the second has it.
    Extra,
    /// The first capture's login was let in, and the second's was not.
    Refused,
    /// One capture has a warning or an error that the other lacks.
    Finding,
    /// A replay could not go on.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub kind: Kind,
    pub from: Side,
    /// A packet's name, or what else differs.
    pub name: String,
    /// Where each capture has it.
    pub seq_a: Option<u64>,
    pub seq_b: Option<u64>,
    /// What a packet that only one capture has holds, or why a login or replay failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    pub details: Vec<Detail>,
}

impl Difference {
    pub(crate) fn new(
        kind: Kind,
        from: Side,
        name: impl Into<String>,
        summary: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            from,
            name: name.into(),
            seq_a: None,
            seq_b: None,
            summary: summary.into(),
            details: Vec::new(),
        }
    }
}

/// How many of a capture's packets went which way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub compared: u64,
    pub volatile: u64,
    /// By a rule, or as a clock.
    pub ignored: u64,
    pub undecoded_bytes: u64,
    /// Of those compared, the ones whose payload was left out as not understood.
    pub withheld: u64,
}

/// It prints as a report, which is safe for a terminal.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diff {
    /// How many differences there are, the final variables aside.
    pub count: usize,
    /// The first of them, up to [`DiffOptions::limit`](super::DiffOptions::limit).
    pub differences: Vec<Difference>,
    /// The variables that end with other values.
    pub variables: Vec<Detail>,
    pub a: Tally,
    pub b: Tally,
    /// The variables that were skipped because they tick by time.
    pub clocks: Vec<String>,
    /// What a replay skipped, waited for in vain, or tried again.
    pub notes: Vec<String>,
    /// With [`DiffOptions::learn`](super::DiffOptions::learn), the rules that would hide the differences.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rules: BTreeSet<String>,
    /// How many of the differences are warnings or errors that only the second capture has.
    pub new_findings: usize,
    #[serde(skip)]
    pub(super) limit: usize,
}

impl Diff {
    pub fn is_same(&self) -> bool {
        self.count == 0 && self.variables.is_empty()
    }

    /// Puts first why a replay ended early. After a failed login, all else that differs follows from it.
    pub(crate) fn stop_at(&mut self, why: Difference, explains_all: bool) {
        if explains_all {
            self.differences
                .retain(|it| it.seq_a.or(it.seq_b).is_some());
            self.count = self.differences.len();
        }
        self.differences.insert(0, why);
        self.count += 1;
    }

    /// Adds [`Self::rules`] to a rules file. One that exists keeps its lines, and is touched only with `force`.
    pub fn write_rules(&self, path: &Path, force: bool) -> Result<()> {
        let heading = "# What varies by itself. Delete the lines that would hide a real change.";
        let old = if force && path.is_file() {
            files::read_text(path)?
        } else {
            heading.into()
        };
        let new = self
            .rules
            .iter()
            .map(String::as_str)
            .filter(|rule| !old.lines().any(|line| line == *rule));
        let lines: Vec<_> = old.lines().chain(new).collect();
        let existing = if force {
            Existing::Update
        } else {
            Existing::Refuse
        };
        files::write(path, Access::Anyone, existing, |file| {
            Ok(writeln!(file, "{}", lines.join("\n"))?)
        })
    }

    /// One line: the verdict, and how much was compared and skipped.
    pub fn summary(&self) -> String {
        let verdict = match (self.count, self.variables.len()) {
            (0, 0) => "No differences".into(),
            (0, variables) => format!(
                "The final values of {} differ",
                count(variables, "variable")
            ),
            (all, _) => count(all, "difference"),
        };
        let both = |of: fn(&Tally) -> u64| match (of(&self.a), of(&self.b)) {
            (a, b) if a == b => a.to_string(),
            (a, b) => format!("{a} and {b}"),
        };
        let mut line = format!(
            "{verdict}. Packets compared: {}; skipped as volatile: {}; by rules and clocks: {}.",
            both(|it| it.compared),
            both(|it| it.volatile),
            both(|it| it.ignored)
        );
        if self.a.undecoded_bytes + self.b.undecoded_bytes > 0 {
            line += &format!(
                " Bytes that were not decoded, and so not compared: {}.",
                both(|it| it.undecoded_bytes)
            );
        }
        if self.a.withheld + self.b.withheld > 0 {
            let withheld = both(|it| it.withheld);
            line += &format!(
                "\nCompared by opcode alone, since they are not understood: {withheld}; --keep-unknown keeps their bytes."
            );
        }
        line
    }
}

/// Long texts are cut around the first place where they differ.
fn shown(value: &Value, other: &Value) -> String {
    let text = if value.is_null() {
        "none".into()
    } else {
        value.to_string()
    };
    let other = other.to_string();
    let length = text.chars().count();
    let same = text
        .chars()
        .zip(other.chars())
        .take_while(|(a, b)| a == b)
        .count();
    let start = if same < MAX_VALUE_CHARS * 3 / 4 {
        0
    } else {
        same - MAX_VALUE_CHARS / 4
    };
    let part: String = text.chars().skip(start).take(MAX_VALUE_CHARS).collect();
    format!(
        "{}{part}{}",
        if start > 0 { "…" } else { "" },
        if start + MAX_VALUE_CHARS < length {
            "…"
        } else {
            ""
        }
    )
}

pub(super) fn brief(value: &Value) -> String {
    shown(value, &Value::Null)
}

fn write_details(f: &mut fmt::Formatter, details: &[Detail], limit: usize) -> fmt::Result {
    for Detail { what, a, b, .. } in details.iter().take(limit) {
        writeln!(
            f,
            "    {}",
            printable(&format!("{what}: {} → {}", shown(a, b), shown(b, a)))
        )?;
    }
    if details.len() > limit {
        writeln!(f, "    and {} more", details.len() - limit)
    } else {
        Ok(())
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = match (self.seq_a, self.seq_b) {
            (Some(a), Some(b)) => format!(" (seq {a} → {b})"),
            (Some(seq), None) | (None, Some(seq)) => format!(" (seq {seq})"),
            (None, None) => String::new(),
        };
        let kind = format!("{:?}", self.kind).to_lowercase();
        let colon = if self.summary.is_empty() { "" } else { ": " };
        let is_packet = self.seq_a.or(self.seq_b).is_some() && self.kind != Kind::Finding;
        let from = if is_packet {
            format!("{} ", self.from)
        } else {
            String::new()
        };
        writeln!(
            f,
            "{kind:<8} {}",
            printable(&format!(
                "{from}{}{place}{colon}{}",
                self.name, self.summary
            ))
        )?;
        write_details(f, &self.details, MAX_DETAILS)
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.differences
            .iter()
            .try_for_each(|difference| difference.fmt(f))?;
        if self.count > self.differences.len() {
            writeln!(
                f,
                "and {} more; --limit shows them",
                self.count - self.differences.len()
            )?;
        }
        if !self.variables.is_empty() {
            writeln!(f, "Final variables:")?;
            write_details(f, &self.variables, self.limit)?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "note: {}", printable(note)))?;
        if !self.clocks.is_empty() {
            writeln!(
                f,
                "note: skipped as clocks, unless --all is given: {}",
                printable(&self.clocks.join(", "))
            )?;
        }
        f.write_str(&self.summary())
    }
}
