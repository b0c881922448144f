//! One pass over a capture that leaves any record, variable and total at hand. It can be made a little at a time.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::clock::Action;
use super::history::{self, Entry, History, Reading, Var};
use super::stats::Stats;
use super::symbols::Symbols;
use crate::capture::{Capture, Index, Row};
use crate::record::{Body, RecordRef};
use crate::vars::{Varbits, Variables};
use crate::wire::Side;

/// How many packets of each kind are searched for the names of fields.
const PACKETS_SAMPLED: u64 = 64;

pub struct IndexedCapture {
    pub index: Index,
    pub symbols: Symbols,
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

impl IndexedCapture {
    /// Reads nothing but the header.
    pub fn open(path: &Path, symbols: Symbols) -> Result<Self> {
        Ok(Self::new(Index::new(Capture::open(path)?)?, symbols, None))
    }

    /// Reads it all. A damaged line is an error.
    pub fn read(path: &Path, symbols: Symbols) -> Result<Self> {
        let mut indexed = Self::open(path, symbols)?;
        indexed.extend(usize::MAX)?;
        while indexed.is_stale() {
            indexed = indexed.with_hindsight()?;
            indexed.extend(usize::MAX)?;
        }
        match indexed.index.first_damaged() {
            Some(line) => bail!(indexed.index.capture().damaged(line)),
            None => Ok(indexed),
        }
    }

    fn new(index: Index, symbols: Symbols, foreseen: Option<u64>) -> Self {
        let last_definitions = foreseen;
        Self {
            index,
            symbols,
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

    /// An empty index of the same file that knows from the start what this one learned too late.
    pub fn with_hindsight(&self) -> Result<Self> {
        Ok(Self::new(
            self.index.with_hindsight()?,
            self.symbols.clone(),
            self.last_definitions,
        ))
    }

    /// Takes in up to `limit` more lines, and says whether it reached the end of the file.
    pub fn extend(&mut self, limit: usize) -> Result<bool> {
        let Self {
            index,
            symbols,
            stats,
            histories,
            responses,
            foreseen,
            last_definitions,
            defined_late,
            ..
        } = self;
        index.extend(limit, |row, record_ref| {
            if record_ref.kind != "definitions" {
                symbols.learn(record_ref)?;
            } else if Some(record_ref.seq) > *foreseen {
                symbols.learn(record_ref)?;
                *last_definitions = Some(record_ref.seq);
                *defined_late |= histories.values().any(|history| !history.span().is_empty());
            }
            if stats.note(record_ref)? <= PACKETS_SAMPLED && record_ref.fields.is_some() {
                symbols.learn_words(record_ref);
            }
            let player = || {
                record_ref
                    .conn
                    .and_then(|conn| symbols.context.player_id(conn))
                    .unwrap_or(0)
            };
            if !record_ref.changes.is_empty() {
                histories
                    .entry(player())
                    .or_default()
                    .note(row, record_ref, &symbols.varbits);
            } else if is_action(record_ref, symbols) {
                // The index has times in milliseconds, and those of changes are compared with this.
                let action = Action {
                    time_us: record_ref.time_us / 1000 * 1000,
                    opcode: record_ref.opcode.unwrap_or(0),
                };
                histories.entry(player()).or_default().actions.push(action);
            } else if matches!(record_ref.kind, "login_response" | "state" | "js5_response") {
                let mut reset = |values| histories.entry(player()).or_default().reset(row, values);
                match record_ref.record()?.body {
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
        &self.symbols.varbits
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
            .or(self.symbols.context.last_player())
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
        Some(RecordRef::parse(&self.index.line(row).ok()?).ok()?.seq)
    }
}

/// A client sends keep-alives and mouse movements by itself, and the revision marks those as volatile.
fn is_action(record: &RecordRef, symbols: &Symbols) -> bool {
    let known = || {
        symbols
            .context
            .protocol(record.conn?)?
            .packet(Side::Client, record.opcode?)
    };
    record.is_packet()
        && record.from == Some(Side::Client)
        && known().is_some_and(|packet| !packet.volatile)
}
