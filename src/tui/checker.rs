//! Runs `check` on another thread, so that the Findings screen lists what the command prints.

use std::thread::{self, JoinHandle};

use crate::analysis::check::check;
use crate::analysis::indexed::IndexedCapture;
use crate::record::Record;

#[derive(Default)]
pub struct Checker {
    running: Option<JoinHandle<Option<Vec<Record>>>>,
    /// How many findings, connections and closed connections there were when it last started.
    basis: Option<(u64, usize, usize)>,
    checked: Option<Vec<Record>>,
}

impl Checker {
    /// Until a check has ended, and if it failed, these are the findings as they were recorded.
    pub fn findings<'a>(&'a self, indexed: &'a IndexedCapture) -> &'a [Record] {
        self.checked.as_ref().unwrap_or(&indexed.stats.findings)
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Starts a check, unless nothing has happened that could change its outcome.
    pub fn start(&mut self, indexed: &IndexedCapture) {
        let stats = &indexed.stats;
        let capture = indexed.index.capture().clone();
        let closed = stats
            .connections
            .values()
            .filter(|connection| connection.closed)
            .count();
        let basis = Some((
            stats.severities.values().sum(),
            stats.connections.len(),
            closed,
        ));
        if self.running.is_none() && self.basis != basis {
            self.basis = basis;
            self.running = Some(thread::spawn(move || check(&capture).ok()));
        }
    }

    /// Takes the outcome of a check that has ended, and says whether there was one.
    pub fn collect(&mut self) -> bool {
        let Some(thread) = self.running.take_if(|thread| thread.is_finished()) else {
            return false;
        };
        self.checked = thread.join().ok().flatten();
        true
    }
}
