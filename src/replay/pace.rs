//! When a recorded packet may be sent: once the server has said what it had said by then in the recording.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::wire::{Connections, Link};
use crate::record::ConnId;

/// A walk across the minimap takes fewer.
const MAX_TICKS: u64 = 25;
/// After this many waits in vain, the test has failed anyway, and the rest get a tenth of the timeout.
const FULL_WAITS: usize = 2;

/// What one connection's recording has had from the server so far.
#[derive(Default)]
pub struct Pace {
    /// How many packets of each kind.
    expected: FxHashMap<u64, u64>,
    /// Those that may not have come yet: the kind, its count with this one, and what it is in words.
    owed: Vec<(u64, u64, String)>,
    /// When the last of them came in the recording, and when the client last sent something there.
    answered_us: u64,
    sent_us: u64,
    /// While the player's last action has had no answer: the ticks since, and the live count when it was sent.
    unanswered: Option<(u64, u64)>,
    /// Set with the last action, for the time that the recording took from there.
    acted_us: u64,
    misses: usize,
    /// The server closed the connection while it still owed something.
    was_cut_off: bool,
}

fn has(link: &Link, kind: u64, count: u64) -> bool {
    link.received
        .get(&kind)
        .is_some_and(|&received| received >= count)
}

impl Pace {
    pub fn starting_at(time_us: u64) -> Self {
        Self {
            answered_us: time_us,
            sent_us: time_us,
            acted_us: time_us,
            ..Self::default()
        }
    }

    pub fn expect(&mut self, kind: u64, time_us: u64, what: String) {
        let count = self.expected.entry(kind).or_default();
        *count += 1;
        self.owed.push((kind, *count, what));
        (self.answered_us, self.unanswered) = (time_us, None);
    }

    pub fn was_cut_off(&self) -> bool {
        self.was_cut_off
    }

    pub fn tick(&mut self) {
        self.unanswered
            .iter_mut()
            .for_each(|(ticks, _)| *ticks += 1);
    }

    pub fn sent(&mut self, time_us: u64, is_action: bool, link: &Link) {
        self.sent_us = time_us;
        if is_action {
            (self.acted_us, self.unanswered) = (time_us, Some((0, link.ticks)));
        }
    }

    /// How long the recording went on after its last answer or action.
    pub fn quiet_until(&self, time_us: u64) -> Duration {
        Duration::from_micros(time_us.saturating_sub(self.answered_us.max(self.acted_us)))
    }

    /// Gives up once nothing that is owed has come for `patience`. Says whether all has.
    fn collect(
        &mut self,
        wire: &mut Connections,
        conn: ConnId,
        patience: Duration,
    ) -> Result<bool> {
        let mut next = 0;
        while let Some(&(kind, count, _)) = self.owed.get(next) {
            if !wire.wait(conn, patience, |link| {
                has(link, kind, count) || link.is_lost
            })? {
                break;
            }
            next += 1;
        }
        self.owed.drain(..next);
        Ok(self.owed.is_empty())
    }

    /// For a keep-alive or the like, which waits no longer than it did in the recording.
    pub fn before_routine(
        &mut self,
        wire: &mut Connections,
        conn: ConnId,
        time_us: u64,
    ) -> Result<()> {
        let gap =
            Duration::from_micros(time_us.saturating_sub(self.sent_us)).min(Duration::from_secs(1));
        self.collect(wire, conn, gap).map(drop)
    }

    /// For an action of the player. Tells what it waited for in vain.
    pub fn before_action(
        &mut self,
        wire: &mut Connections,
        conn: ConnId,
        timeout: Duration,
    ) -> Result<Option<String>> {
        let recorded = Duration::from_micros(self.answered_us.saturating_sub(self.acted_us));
        let started = Instant::now();
        let slack = if self.misses < FULL_WAITS {
            timeout
        } else {
            timeout / 10
        };
        if !self.collect(wire, conn, recorded.saturating_add(slack))? {
            let link = wire.link(conn);
            self.owed
                .retain(|&(kind, count, _)| !has(link, kind, count));
            let more = if self.owed.len() > 1 {
                format!(" and {} more", self.owed.len() - 1)
            } else {
                String::new()
            };
            let first = self.owed.first().map_or("", |(.., what)| what);
            let note = format!(
                "waited {:.1} s in vain for {first}{more}",
                started.elapsed().as_secs_f32()
            );
            for (kind, ..) in self.owed.drain(..) {
                self.expected
                    .insert(kind, link.received.get(&kind).copied().unwrap_or(0));
            }
            self.misses += 1;
            self.was_cut_off |= link.is_closed;
            return Ok((!link.is_closed).then_some(note));
        }
        // What nothing answers, such as a walk, takes its time in ticks.
        if let Some((ticks, before)) = self.unanswered.take() {
            for tick in 1..=ticks.min(MAX_TICKS) {
                if !wire.wait(conn, slack, |link| {
                    link.ticks >= before + tick || link.is_lost
                })? {
                    self.misses += 1;
                    break;
                }
            }
        }
        Ok(None)
    }
}
