//! Finds the variables that tick by time: those that change to a steady beat, unasked, from login to the end.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::analysis::history::{Reading, Var, each_step};
use crate::cache::Varbit;
use crate::protocol::PacketDef;
use crate::record::{ConnId, Glance, VarKind};
use crate::vars::Varbits;
use crate::wire::Side;

/// Enough beats to judge by.
const MAX_GAPS: usize = 64;
const MIN_BEAT_US: u64 = 5_000;
/// The gaps needed of a counter, and by what part of the beat they may stray. A variable whose steps vary needs more
/// and steadier ones.
const COUNTER: (usize, u64) = (3, 2);
const WANDERER: (usize, u64) = (6, 4);

#[derive(Default)]
pub struct Clocks {
    connections: FxHashMap<ConnId, Connection>,
    tracks: FxHashMap<(Var, ConnId), Track>,
}

#[derive(Default)]
struct Connection {
    first_us: u64,
    last_us: u64,
    /// How often the player has done something.
    actions: u64,
}

#[derive(Default)]
struct Track {
    first_us: u64,
    last_us: u64,
    actions: u64,
    gaps: Vec<u64>,
    /// Of the gaps, those in which the player did nothing.
    unasked: usize,
    /// The first values, one more than there are gaps, and how many there were in all.
    values: Vec<i64>,
    changes: usize,
}

impl Track {
    /// Whether most of its steps are the same. It may wrap around or catch up now and then.
    fn counts(&self) -> bool {
        let mut steps: Vec<_> = self.values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
        steps.sort_unstable();
        steps.chunk_by(|a, b| a == b).any(|same| same.len() * 4 >= steps.len() * 3)
    }

    fn ticks(&self, connection: &Connection) -> bool {
        let ((needed, part), mut gaps) = (if self.counts() { COUNTER } else { WANDERER }, self.gaps.clone());
        gaps.sort_unstable();
        let beat = gaps.get(gaps.len() / 2).copied().unwrap_or(0);
        let steady = gaps.iter().filter(|gap| gap.abs_diff(beat) <= beat / part).count();
        let before = self.first_us.saturating_sub(connection.first_us);
        gaps.len() >= needed
            && beat >= MIN_BEAT_US
            && steady * 3 >= gaps.len() * 2
            && self.unasked * 3 >= gaps.len()
            && before.max(connection.last_us.saturating_sub(self.last_us)) / 3 < beat
    }

    /// Time does not run the same twice but for one value. That is a change.
    fn differs_once(&self, other: &Self) -> bool {
        self.changes == other.changes && self.values.iter().zip(&other.values).filter(|(a, b)| a != b).count() == 1
    }
}

impl Clocks {
    pub fn note(&mut self, packet: &Glance, def: Option<&PacketDef>, varbits: &Varbits) {
        let (conn, now) = (packet.conn.unwrap_or(0), packet.time_us);
        let connection = self.connections.entry(conn).or_insert(Connection { first_us: now, ..Connection::default() });
        connection.last_us = now;
        connection.actions += u64::from(packet.from == Some(Side::Client) && def.is_none_or(|def| !def.volatile));
        each_step(packet, varbits, |step| {
            let Reading::Number(new) = step.new else { return };
            let track = self.tracks.entry((step.var, conn)).or_insert(Track { first_us: now, ..Track::default() });
            if (1..=MAX_GAPS).contains(&track.changes) {
                track.gaps.push(now.saturating_sub(track.last_us));
                track.unasked += usize::from(track.actions == connection.actions);
            }
            track.values.extend((track.changes <= MAX_GAPS).then_some(new));
            track.changes += 1;
            (track.last_us, track.actions) = (now, connection.actions);
        });
    }

    /// The clocks, less those in which `other` shows a change. Varbits are named before their varp, whose
    /// other bits then still count.
    pub fn found(&self, other: &Self, varbits: &Varbits) -> Vec<Var> {
        let ticking = self.tracks.iter().filter(|((_, conn), track)| track.ticks(&self.connections[conn]));
        let mut clocks: BTreeMap<_, _> = ticking.map(|(&(var, _), track)| (var, track)).collect();
        for ((var, _), theirs) in &other.tracks {
            if clocks.get(var).is_some_and(|ours| ours.differs_once(theirs)) {
                clocks.remove(var);
            }
        }
        let is_clock = |varbit: &Varbit| clocks.contains_key(&Var { kind: VarKind::Varbit, id: varbit.id });
        let has_clocks = |var: &Var| var.kind == VarKind::Varp && varbits.of_varp(var.id).iter().any(is_clock);
        clocks.keys().copied().filter(|var| !has_clocks(var)).collect()
    }
}
