//! Finds the variables that tick by time: those that keep to a beat from login to the end.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::analysis::clock::{self, Action};
use crate::analysis::history::{Reading, Var, changed_bits, each_step};
use crate::cache::Varbit;
use crate::protocol::PacketDef;
use crate::record::{ConnId, RecordRef, VarKind};
use crate::vars::Varbits;
use crate::wire::Side;

/// Enough beats to judge by.
const MAX_CHANGES: usize = 64;
/// A clock may start and stop this many beats from the ends of its connection.
const SLACK_BEATS: u64 = 3;

#[derive(Default)]
pub struct Clocks {
    connections: FxHashMap<ConnId, Connection>,
    tracks: FxHashMap<(Var, ConnId), Track>,
}

#[derive(Default)]
struct Connection {
    first_us: u64,
    last_us: u64,
    actions: Vec<Action>,
}

#[derive(Default)]
struct Track {
    /// The times and values of its first changes.
    times_us: Vec<u64>,
    values: Vec<i64>,
    /// How many there were in all, and when the last was.
    changes: usize,
    last_us: u64,
}

impl Track {
    fn ticks(&self, connection: &Connection) -> bool {
        clock::beat(&self.times_us, &connection.actions, || {
            clock::is_counter(&self.values)
        })
        .is_some_and(|beat| {
            let before = self.times_us[0].saturating_sub(connection.first_us);
            let after = connection.last_us.saturating_sub(self.last_us);
            before.max(after) / SLACK_BEATS < beat
        })
    }

    /// Whether a varp counts as one number, by steps that are all the same and that no single varbit holds.
    fn counts_as_a_whole(&self, varp: u32, varbits: &Varbits) -> bool {
        let steps = || {
            self.values
                .windows(2)
                .map(|pair| pair[1].wrapping_sub(pair[0]))
        };
        let changed = self
            .values
            .windows(2)
            .fold(0, |all, pair| all | changed_bits(pair[0], pair[1]));
        let holds_all = |varbit: &Varbit| {
            changed >> varbit.lsb << varbit.lsb == changed && changed >> varbit.msb <= 1
        };
        steps().min() == steps().max() && !varbits.of_varp(varp).iter().any(holds_all)
    }

    /// Time does not run the same twice but for one value. That is a change.
    fn differs_once(&self, other: &Self) -> bool {
        self.changes == other.changes
            && self
                .values
                .iter()
                .zip(&other.values)
                .filter(|(a, b)| a != b)
                .count()
                == 1
    }
}

impl Clocks {
    pub fn note(&mut self, packet: &RecordRef, def: Option<&PacketDef>, varbits: &Varbits) {
        let conn = packet.conn.unwrap_or(0);
        let now = packet.time_us;
        let connection = self.connections.entry(conn).or_insert(Connection {
            first_us: now,
            ..Connection::default()
        });
        connection.last_us = now;
        if packet.from == Some(Side::Client) && def.is_none_or(|def| !def.volatile) {
            connection.actions.push(Action {
                time_us: now,
                opcode: packet.opcode.unwrap_or(0),
            });
        }
        each_step(packet, varbits, |step| {
            let Reading::Number(new) = step.new else {
                return;
            };
            let track = self.tracks.entry((step.var, conn)).or_default();
            if track.changes < MAX_CHANGES {
                track.times_us.push(now);
                track.values.push(new);
            }
            track.changes += 1;
            track.last_us = now;
        });
    }

    /// The clocks, less those in which `other` shows a change. Varbits are named in place of their varp, whose
    /// other bits then still count, unless the varp counts as a whole.
    pub fn found(&self, other: &Self, varbits: &Varbits) -> Vec<Var> {
        let ticking = self
            .tracks
            .iter()
            .filter(|((_, conn), track)| track.ticks(&self.connections[conn]));
        let mut clocks: BTreeMap<_, _> = ticking.map(|(&(var, _), track)| (var, track)).collect();
        for ((var, _), theirs) in &other.tracks {
            if clocks
                .get(var)
                .is_some_and(|ours| ours.differs_once(theirs))
            {
                clocks.remove(var);
            }
        }
        let is_whole = |varp: u32| {
            let track = clocks.get(&Var {
                kind: VarKind::Varp,
                id: varp,
            });
            let is_clock = |varbit: &Varbit| {
                clocks.contains_key(&Var {
                    kind: VarKind::Varbit,
                    id: varbit.id,
                })
            };
            track.is_some_and(|track| {
                track.counts_as_a_whole(varp, varbits)
                    || !varbits.of_varp(varp).iter().any(is_clock)
            })
        };
        let is_named = |var: &Var| match var.kind {
            VarKind::Varp => is_whole(var.id),
            VarKind::Varbit => varbits
                .get(var.id)
                .is_none_or(|varbit| !is_whole(varbit.varp)),
            VarKind::Varc | VarKind::VarcString => true,
        };
        clocks.keys().copied().filter(is_named).collect()
    }
}
