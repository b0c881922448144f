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
/// The gaps needed of a counter, and of a variable whose steps vary.
const MIN_GAPS: [usize; 2] = [3, 6];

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
    /// Its first step, and how many went another distance that way, went back, and there were in all.
    step: i64,
    uneven: usize,
    back: usize,
    steps: usize,
}

impl Track {
    /// It may wrap around now and then.
    fn counts(&self) -> bool {
        self.uneven == 0 && self.back * 4 <= self.steps + 3
    }

    fn ticks(&self, connection: &Connection) -> bool {
        let mut gaps = self.gaps.clone();
        gaps.sort_unstable();
        let beat = gaps.get(gaps.len() / 2).copied().unwrap_or(0);
        let steady = gaps.iter().filter(|gap| gap.abs_diff(beat) <= beat / 2).count();
        let silence =
            (self.first_us.saturating_sub(connection.first_us)).max(connection.last_us.saturating_sub(self.last_us));
        gaps.len() >= MIN_GAPS[usize::from(!self.counts())]
            && beat >= MIN_BEAT_US
            && steady * 3 >= gaps.len() * 2
            && self.unasked * 3 >= gaps.len()
            && silence / 3 < beat
    }
}

impl Clocks {
    pub fn note(&mut self, packet: &Glance, def: Option<&PacketDef>, varbits: &Varbits) {
        let (conn, now) = (packet.conn.unwrap_or(0), packet.time_us);
        let connection = self.connections.entry(conn).or_insert(Connection { first_us: now, ..Connection::default() });
        connection.last_us = now;
        connection.actions += u64::from(packet.from == Some(Side::Client) && def.is_none_or(|def| !def.volatile));
        each_step(packet, varbits, |step| {
            let (Reading::Number(old), Reading::Number(new)) = (step.old, step.new) else { return };
            let (is_first, distance) = (!self.tracks.contains_key(&(step.var, conn)), new.wrapping_sub(old));
            let track = self.tracks.entry((step.var, conn)).or_insert(Track { first_us: now, ..Track::default() });
            if !is_first {
                if track.gaps.len() < MAX_GAPS {
                    track.gaps.push(now.saturating_sub(track.last_us));
                    track.unasked += usize::from(track.actions == connection.actions);
                }
                track.step = if track.steps == 0 { distance } else { track.step };
                track.steps += 1;
                track.back += usize::from(distance.signum() != track.step.signum());
                track.uneven += usize::from(distance.signum() == track.step.signum() && distance != track.step);
            }
            (track.last_us, track.actions) = (now, connection.actions);
        });
    }

    /// The clocks, less the counters that `other` counts differently. Varbits are named before their varp, whose
    /// other bits then still count.
    pub fn found(&self, other: &Self, varbits: &Varbits) -> Vec<Var> {
        let ticking = self.tracks.iter().filter(|((_, conn), track)| track.ticks(&self.connections[conn]));
        let mut clocks: BTreeMap<_, _> = ticking.map(|(&(var, _), track)| (var, track)).collect();
        for ((var, _), theirs) in other.tracks.iter().filter(|(_, track)| track.steps > 0) {
            let agrees = |ours: &Track| {
                theirs.counts()
                    && (theirs.step == ours.step || (theirs.step < 0) != (ours.step < 0) && theirs.steps < 3)
            };
            if clocks.get(var).is_some_and(|ours| ours.counts() && !agrees(ours)) {
                clocks.remove(var);
            }
        }
        let is_clock = |varbit: &Varbit| clocks.contains_key(&Var { kind: VarKind::Varbit, id: varbit.id });
        let has_clocks = |var: &Var| var.kind == VarKind::Varp && varbits.of_varp(var.id).iter().any(is_clock);
        clocks.keys().copied().filter(|var| !has_clocks(var)).collect()
    }
}
