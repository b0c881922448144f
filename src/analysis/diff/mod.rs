//! Compares two captures: connection by connection in the order of their logins, and each direction by itself.
//!
//! Both are cleaned as an export would be, so it does not matter who logged in, or which of them is an export.

mod align;
mod clocks;
mod details;
mod edits;
mod item;
mod learn;
mod own_player;
mod report;
mod rules;
mod sequence;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use clocks::Clocks;
pub use details::Detail;
use item::Item;
pub(crate) use own_player::{Aspect, Blocks};
pub use report::{Diff, Difference, Kind, Tally};
pub use rules::rules_path;
pub(crate) use rules::{Rules, Sifted, assignment};
use rustc_hash::FxHashMap;
use sequence::{Connection, Entry, Sequence, Surveyed};
pub(crate) use sequence::{hash, kind_of};

use super::describe::count;
use super::symbols::Symbols;
use super::var_prefs::VarPrefs;
use crate::cache::Catalog;
use crate::capture::Capture;
use crate::record::{Body, Finding, Record, RecordRef};
use crate::wire::Side;

#[derive(Clone)]
pub struct DiffOptions {
    /// Also compare what is volatile: the packets that the revision file marks so, and variables that tick by time.
    pub all: bool,
    /// Rules, each a variable, a field or a filter. Those in files beside the captures apply too.
    pub ignore: Vec<String>,
    /// More files of rules.
    pub rules: Vec<PathBuf>,
    /// For varbits that the captures lack, and the table of packed chat.
    pub catalog: Option<Arc<Catalog>>,
    /// How many differences to describe. All are counted.
    pub limit: usize,
    /// Fill [`Diff::rules`].
    pub learn: bool,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self {
            all: false,
            ignore: Vec::new(),
            rules: Vec::new(),
            catalog: None,
            limit: 25,
            learn: false,
        }
    }
}

/// What differs from `a` to `b`.
pub fn diff(a: &Capture, b: &Capture, options: &DiffOptions) -> Result<Diff> {
    compare(a, b, options, Scope::Everything)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Everything,
    /// What the server sent. Of a partial `a`, only the answers that it holds are looked for.
    Answers,
}

pub(crate) fn packet_name(packet: &RecordRef) -> String {
    if packet.name.is_empty() {
        format!("opcode {}", packet.opcode.unwrap_or(0))
    } else {
        packet.name.to_string()
    }
}

fn read_rules(captures: &[&Capture], options: &DiffOptions) -> Result<Rules> {
    let symbols = Symbols::new(options.catalog.clone(), VarPrefs::default());
    let mut symbols = captures
        .iter()
        .try_fold(symbols, |symbols, capture| symbols.read_ahead(capture))?;
    let beside = rules::files_beside(
        &captures
            .iter()
            .map(|capture| capture.path())
            .collect::<Vec<_>>(),
    );
    let read = |symbols: &Symbols| {
        let mut rules = Rules::new(symbols, options.all);
        beside
            .iter()
            .chain(&options.rules)
            .try_for_each(|path| rules.add_file(path, symbols))?;
        options.ignore.iter().try_for_each(|rule| {
            rules
                .add(rule, symbols)
                .context("--ignore was given no rule")
        })?;
        anyhow::Ok(rules)
    };
    // Info packets have fields that no layout lists, which are worth a pass only if a rule names something unknown.
    read(&symbols).or_else(|_| {
        for capture in captures {
            capture.scan(|record| {
                symbols.learn_words(record);
                Ok(std::ops::ControlFlow::Continue(()))
            })?;
        }
        read(&symbols)
    })
}

/// What a replay must know of its fixture before it starts.
pub(crate) struct Preview {
    /// They say what it need not wait for.
    pub rules: Rules,
    pub clocks: Vec<String>,
    /// By `seq`, the lines of the packets whose fields were edited, with the payloads to match.
    pub edits: FxHashMap<u64, String>,
}

pub(crate) fn preview(fixture: &Capture, options: &DiffOptions) -> Result<Preview> {
    let mut rules = read_rules(&[fixture], options)?;
    let surveyed = Surveyed::new(fixture, &rules.varbits, options)?;
    let clocks = surveyed.clocks(&Clocks::default(), &rules.varbits, options);
    clocks.iter().for_each(|&clock| rules.add_variable(clock));
    Ok(Preview {
        rules,
        clocks: clocks.iter().map(ToString::to_string).collect(),
        edits: surveyed.into_edits(),
    })
}

/// Does the same to both inputs, each on a core of its own.
fn both<I: Send, O: Send>([a, b]: [I; 2], work: impl Fn(I) -> Result<O> + Sync) -> Result<[O; 2]> {
    std::thread::scope(|scope| {
        let second = scope.spawn(|| work(b));
        Ok([
            work(a)?,
            second
                .join()
                .map_err(|_| anyhow!("the second capture could not be read"))??,
        ])
    })
}

pub(crate) fn compare(
    a: &Capture,
    b: &Capture,
    options: &DiffOptions,
    scope: Scope,
) -> Result<Diff> {
    let captures = [a, b];
    let mut rules = read_rules(
        &captures[..if scope == Scope::Answers { 1 } else { 2 }],
        options,
    )?;
    let mut diff = Diff {
        limit: options.limit,
        ..Diff::default()
    };
    let surveyed = both(captures, |capture| {
        Surveyed::new(capture, &rules.varbits, options)
    })?;
    for clock in surveyed[0].clocks(&surveyed[1].clocks, &rules.varbits, options) {
        if rules.mask(clock) != u64::MAX {
            diff.clocks
                .push(learn::for_variable(clock, &rules).replace("  #", ""));
            diff.rules
                .extend(options.learn.then(|| learn::for_variable(clock, &rules)));
            rules.add_variable(clock);
        }
    }
    let sides = if scope == Scope::Answers {
        &[Side::Server][..]
    } else {
        &Side::BOTH
    };
    let [ours, theirs] = both(surveyed, |surveyed| Sequence::read(surveyed, &rules, sides))?;
    ensure!(
        !ours.connections.is_empty() || !theirs.connections.is_empty(),
        "neither capture holds a decoded login, so there is nothing to compare. `runetap check` says why"
    );
    (diff.a, diff.b) = (ours.tally, theirs.tally);
    for (capture, sequence) in captures.iter().zip([&ours, &theirs]) {
        if let Some(first) = sequence.edits.keys().min() {
            let path = capture.path().display();
            let packets = count(sequence.edits.len(), "packet");
            diff.notes.push(format!(
                "{path}: in {packets}, from seq {first}, the fields are not the payload's. The fields count"
            ));
        }
    }
    let is_subset = scope == Scope::Answers && a.header().partial;
    let mut comparison = Comparison {
        a: &ours,
        b: &theirs,
        rules: &rules,
        options,
        scope,
        is_subset,
        diff,
    };
    let mut all_let_in = true;
    for at in 0..ours.connections.len().max(theirs.connections.len()) {
        all_let_in &=
            comparison.connections(ours.connections.get(at), theirs.connections.get(at))?;
    }
    if is_subset {
        comparison
            .diff
            .notes
            .push("the fixture is partial, so answers that it lacks do not count".into());
    } else if all_let_in {
        comparison.final_variables();
    }
    learn::merge_varbits(&mut comparison.diff.rules, &rules);
    Ok(comparison.diff)
}

struct Comparison<'a> {
    a: &'a Sequence<'a>,
    b: &'a Sequence<'a>,
    rules: &'a Rules,
    options: &'a DiffOptions,
    scope: Scope,
    is_subset: bool,
    diff: Diff,
}

impl Comparison<'_> {
    fn push(&mut self, difference: Difference) {
        self.diff.count += 1;
        if self.diff.differences.len() < self.options.limit {
            self.diff.differences.push(difference);
        }
    }

    /// False if their packets could not be compared. That is one difference, not one for each packet.
    fn connections(&mut self, a: Option<&Connection>, b: Option<&Connection>) -> Result<bool> {
        let name = |it: &Connection| format!("{} login on connection {}", it.kind.as_str(), it.id);
        let answer = |it: &Connection| {
            it.response
                .clone()
                .unwrap_or_else(|| "the server gave no answer".into())
        };
        let (kind, about, summary) = match (a, b) {
            (Some(a), Some(b)) if a.is_let_in == b.is_let_in => {
                self.findings(a, b);
                for from in Side::BOTH {
                    self.streams(from, &a.entries[from], &b.entries[from])?;
                }
                return self.own_player(a, b).map(|()| true);
            }
            (Some(a), Some(b)) if a.is_let_in => (Kind::Refused, a, answer(b)),
            (Some(a), Some(b)) => (Kind::Changed, a, format!("{} → {}", answer(a), answer(b))),
            (Some(a), None) => (Kind::Missing, a, String::new()),
            (None, Some(b)) => (Kind::Extra, b, String::new()),
            (None, None) => return Ok(true),
        };
        self.push(Difference::new(kind, Side::Server, name(about), summary));
        Ok(false)
    }

    /// They come first, since a fault explains much of what else differs. A replay may lose one, which is a fix.
    fn findings(&mut self, a: &Connection, b: &Connection) {
        let only_in = |own: &'_ Connection, other: &Connection| -> Vec<_> {
            own.findings
                .iter()
                .filter(|(key, _)| !other.findings.contains_key(key))
                .map(|(_, it)| it.clone())
                .collect()
        };
        let difference = |finding: Finding, which: &str| {
            let name = format!("{} {} {which}", finding.severity.as_str(), finding.code);
            Difference::new(
                Kind::Finding,
                finding.from.unwrap_or(Side::Server),
                name,
                finding.message,
            )
        };
        for (seq, finding) in only_in(b, a) {
            self.diff.new_findings += 1;
            self.push(Difference {
                seq_b: Some(seq),
                ..difference(finding, "is new")
            });
        }
        if self.scope == Scope::Everything {
            for (seq, finding) in only_in(a, b) {
                self.push(Difference {
                    seq_a: Some(seq),
                    ..difference(finding, "is gone")
                });
            }
        }
    }

    fn own_player(&mut self, a: &Connection, b: &Connection) -> Result<()> {
        for aspect in Aspect::ALL {
            let mut ours = &a.own_player[aspect as usize][..];
            let mut theirs = &b.own_player[aspect as usize][..];
            // A recording that ends in the middle of a walk does not say how the walk goes on.
            if aspect == Aspect::Movement && a.ends_moving {
                theirs = &theirs[..theirs.len().min(ours.len())];
            }
            if aspect == Aspect::Movement && b.ends_moving && self.scope == Scope::Everything {
                ours = &ours[..ours.len().min(theirs.len())];
            }
            self.streams(Side::Server, ours, theirs)?;
        }
        Ok(())
    }

    fn streams(&mut self, from: Side, a: &[Entry], b: &[Entry]) -> Result<()> {
        let ours = self.a;
        let theirs = self.b;
        let rules = self.rules;
        let same = |a: &_, b: &_| {
            Ok(details::of_items(&ours.item(a)?, &theirs.item(b)?, rules).is_empty())
        };
        for (a, b) in align::differing(a, b, same)? {
            if self.is_subset && a.is_none() {
                continue;
            }
            if self.diff.differences.len() >= self.options.limit && !self.options.learn {
                self.diff.count += 1;
                continue;
            }
            let a = a.map(|it| ours.item(&it)).transpose()?;
            let b = b.map(|it| theirs.item(&it)).transpose()?;
            let (difference, learned) = match (&a, &b) {
                (Some(a), Some(b)) => {
                    let details = details::of_items(a, b, rules);
                    let learned = learn::for_change(from, a, b, &details, rules);
                    (
                        Difference {
                            details,
                            ..Difference::new(Kind::Changed, from, a.label(), "")
                        },
                        learned,
                    )
                }
                (Some(it), None) | (None, Some(it)) => {
                    let kind = if a.is_some() {
                        Kind::Missing
                    } else {
                        Kind::Extra
                    };
                    (
                        Difference::new(kind, from, it.label(), self.contents(it)),
                        learn::for_stray(from, it, rules),
                    )
                }
                (None, None) => continue,
            };
            self.diff
                .rules
                .extend(learned.into_iter().filter(|_| self.options.learn));
            self.push(Difference {
                seq_a: a.map(|it| it.seq),
                seq_b: b.map(|it| it.seq),
                ..difference
            });
        }
        Ok(())
    }

    fn contents(&self, item: &Item) -> String {
        let Some((var, value)) = &item.set else {
            return match (&item.fields, &item.payload) {
                (serde_json::Value::Object(fields), _) => {
                    let each = fields
                        .iter()
                        .take(8)
                        .map(|(name, value)| format!("{name}={}", report::brief(value)));
                    each.collect::<Vec<_>>().join(" ")
                }
                (_, Some(payload)) if !payload.is_empty() => {
                    report::brief(&serde_json::json!(payload))
                }
                _ => String::new(),
            };
        };
        let mut changes = Vec::new();
        item.previous
            .iter()
            .for_each(|old| details::of_variable(*var, old, value, self.rules, &mut changes));
        let each: Vec<_> = changes
            .iter()
            .take(8)
            .map(|it| format!("{} = {}", it.what, report::brief(&it.b)))
            .collect();
        if each.is_empty() {
            format!("{var} = {}", report::brief(value))
        } else {
            each.join(", ")
        }
    }

    fn final_variables(&mut self) {
        let mut rules = self.rules.clone();
        self.a
            .unsettled
            .union(&self.b.unsettled)
            .for_each(|&var| rules.add_variable(var));
        // With the same definitions, a varbit that only one capture could place lands in the same varp in both.
        let definitions = Record {
            seq: 0,
            time_us: 0,
            conn: None,
            body: Body::Definitions(rules.varbits.definitions().clone()),
        };
        let [ours, theirs] = [self.a, self.b].map(|sequence| {
            let mut context = sequence.context.clone();
            context.apply_record(&definitions);
            context
        });
        let players = self
            .a
            .connections
            .iter()
            .zip(&self.b.connections)
            .map(|(a, b)| (a.player, b.player));
        for (a, b) in players.collect::<std::collections::BTreeMap<_, _>>() {
            details::of_states(
                ours.values(Some(a)),
                theirs.values(Some(b)),
                &rules,
                &mut self.diff.variables,
            );
        }
    }
}
