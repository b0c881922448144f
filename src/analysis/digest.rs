//! One pass over a capture that leaves any record, variable and total at hand. It can be made a little at a time.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::clock::Action;
use super::glossary::Glossary;
use super::history::{self, Entry, History, Reading, Var};
use super::stats::Stats;
use crate::capture::{Capture, Index, Row};
use crate::record::{Body, Glance};
use crate::vars::{Varbits, Variables};
use crate::wire::Side;

/// How many packets of each kind are searched for the names of fields.
const PACKETS_SAMPLED: u64 = 64;

pub struct Digest {
    pub index: Index,
    pub glossary: Glossary,
    pub stats: Stats,
    histories: BTreeMap<u32, History>,
    nobody: History,
    /// The row of the JS5 response to each request, by the request's `seq`.
    responses: FxHashMap<u64, Row>,
    /// The definitions up to this `seq` were known from the start.
    foreseen: Option<u64>,
    last_definitions: Option<u64>,
    defined_late: bool,
}

impl Digest {
    /// Reads nothing but the header.
    pub fn open(path: &Path, glossary: Glossary) -> Result<Self> {
        Ok(Self::new(Index::new(Capture::open(path)?)?, glossary, None))
    }

    /// Reads it all. A damaged line is an error.
    pub fn read(path: &Path, glossary: Glossary) -> Result<Self> {
        let mut digest = Self::open(path, glossary)?;
        digest.extend(usize::MAX)?;
        while digest.is_stale() {
            digest = digest.with_hindsight()?;
            digest.extend(usize::MAX)?;
        }
        match digest.index.first_damaged() {
            Some(line) => bail!(digest.index.capture().damaged(line)),
            None => Ok(digest),
        }
    }

    fn new(index: Index, glossary: Glossary, foreseen: Option<u64>) -> Self {
        let last_definitions = foreseen;
        Self {
            index,
            glossary,
            stats: Default::default(),
            histories: Default::default(),
            nobody: Default::default(),
            responses: Default::default(),
            foreseen,
            last_definitions,
            defined_late: false,
        }
    }

    /// Whether a retraction or a late definition has changed what earlier records mean.
    pub fn is_stale(&self) -> bool {
        self.defined_late || self.index.is_stale()
    }

    /// An empty digest of the same file that knows from the start what this one learned too late.
    pub fn with_hindsight(&self) -> Result<Self> {
        Ok(Self::new(
            self.index.with_hindsight()?,
            self.glossary.clone(),
            self.last_definitions,
        ))
    }

    /// Takes in up to `limit` more lines, and says whether it reached the end of the file.
    pub fn extend(&mut self, limit: usize) -> Result<bool> {
        let Self {
            index,
            glossary,
            stats,
            histories,
            responses,
            foreseen,
            last_definitions,
            defined_late,
            ..
        } = self;
        index.extend(limit, |row, glance| {
            if glance.kind != "definitions" {
                glossary.learn(glance)?;
            } else if Some(glance.seq) > *foreseen {
                glossary.learn(glance)?;
                *last_definitions = Some(glance.seq);
                *defined_late |= histories.values().any(|history| !history.span().is_empty());
            }
            if stats.note(glance)? <= PACKETS_SAMPLED && glance.fields.is_some() {
                glossary.learn_words(glance);
            }
            let player = || {
                glance
                    .conn
                    .and_then(|conn| glossary.context.player_id(conn))
                    .unwrap_or(0)
            };
            if !glance.changes.is_empty() {
                histories
                    .entry(player())
                    .or_default()
                    .note(row, glance, &glossary.varbits);
            } else if is_action(glance, glossary) {
                // The index has times in milliseconds, and those of changes are compared with this.
                let action = Action {
                    time_us: glance.time_us / 1000 * 1000,
                    opcode: glance.opcode.unwrap_or(0),
                };
                histories.entry(player()).or_default().actions.push(action);
            } else if matches!(glance.kind, "login_response" | "state" | "js5_response") {
                let mut reset = |values| histories.entry(player()).or_default().reset(row, values);
                match glance.record()?.body {
                    Body::LoginResponse(response) if response.fresh => reset(Variables::default()),
                    Body::State(state) => reset(state.into()),
                    Body::Js5Response(response) => {
                        responses.extend(response.request.map(|seq| (seq, row)))
                    }
                    _ => {}
                }
            }
            Ok(())
        })
    }

    pub fn varbits(&self) -> &Arc<Varbits> {
        &self.glossary.varbits
    }

    /// The players who have variables.
    pub fn players(&self) -> impl Iterator<Item = u32> {
        self.histories.keys().copied()
    }

    /// Of the last player who logged in, unless one is given.
    pub fn history(&self, player: Option<u32>) -> &History {
        self.histories
            .get(&self.player_or_last(player))
            .unwrap_or(&self.nobody)
    }

    pub fn player_or_last(&self, player: Option<u32>) -> u32 {
        player
            .or(self.glossary.context.last_player())
            .or(self.players().next())
            .unwrap_or(0)
    }

    /// A variable's value before the row `end`.
    pub fn value(&self, player: Option<u32>, var: Var, end: Row) -> Reading {
        self.history(player)
            .value(&self.index, self.varbits(), var, end)
    }

    /// What a row did to a variable.
    pub fn entry(&self, var: Var, row: Row) -> Option<Entry> {
        history::entry(&self.index, self.varbits(), var, row)
    }

    pub fn response_to(&self, request_seq: u64) -> Option<Row> {
        self.responses.get(&request_seq).copied()
    }

    pub fn seq(&self, row: Row) -> Option<u64> {
        Some(Glance::parse(&self.index.line(row).ok()?).ok()?.seq)
    }
}

/// A client sends keep-alives and mouse movements by itself, and the revision marks those as volatile.
fn is_action(record: &Glance, glossary: &Glossary) -> bool {
    let known = || {
        glossary
            .context
            .protocol(record.conn?)?
            .packet(Side::Client, record.opcode?)
    };
    record.is_packet()
        && record.from == Some(Side::Client)
        && known().is_some_and(|packet| !packet.volatile)
}
