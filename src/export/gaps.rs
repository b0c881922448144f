//! Keeps variables right in a partial export, although packets that changed them are left out.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::history::Var;
use crate::capture::Context;
use crate::record::{Body, Change, ConnId, Record, Skipped, VarKind};

pub struct Gaps {
    /// With every packet applied, kept or not.
    context: Context,
    /// By player: the changes that a reader of the export has missed, each from the value it has to the true one.
    missed: BTreeMap<u32, BTreeMap<Var, Change>>,
    /// The `seq` of the last packet that is kept, for each connection and for each player.
    last_of_connections: BTreeSet<u64>,
    last_of_players: BTreeSet<u64>,
    begun_connections: BTreeSet<ConnId>,
    begun_players: BTreeSet<u32>,
}

impl Gaps {
    /// `known` has the player of each connection.
    pub fn new(last_packets: &BTreeMap<ConnId, u64>, known: &Context) -> Self {
        let mut last_by_player = BTreeMap::new();
        for (&conn, &seq) in last_packets {
            let last = last_by_player.entry(known.player_id(conn)).or_insert(seq);
            *last = seq.max(*last);
        }
        Self {
            context: Context::default(),
            missed: BTreeMap::new(),
            last_of_connections: last_packets.values().copied().collect(),
            last_of_players: last_by_player.into_values().collect(),
            begun_connections: BTreeSet::new(),
            begun_players: BTreeSet::new(),
        }
    }

    /// Takes in each record, after [`Self::skip`] or [`Self::bridge`].
    pub fn apply(&mut self, record: &Record) {
        self.context.apply_record(record);
        if matches!(&record.body, Body::LoginResponse(response) if response.fresh) {
            self.missed.remove(&self.player(record.conn));
        }
    }

    fn player(&self, conn: Option<ConnId>) -> u32 {
        conn.and_then(|conn| self.context.player_id(conn))
            .unwrap_or(0)
    }

    /// Notes the changes of a packet that is left out.
    pub fn skip(&mut self, conn: Option<ConnId>, changes: &[Change]) {
        let missed = self.missed.entry(self.player(conn)).or_default();
        let is_derived = |change: &Change| {
            change.var == VarKind::Varbit && self.context.varbits().get(change.id).is_some()
        };
        for change in changes.iter().filter(|change| !is_derived(change)) {
            missed
                .entry(Var::from(change))
                .or_insert_with(|| change.clone())
                .new = change.new.clone();
        }
    }

    /// The record that must go before a packet that is kept, if any.
    ///
    /// All variables are made right at a connection's first and last packets, and between them those that the packet
    /// changes. Only a player's first and last packets get a whole `state`, so the export never outgrows its capture.
    pub fn bridge(&mut self, conn: Option<ConnId>, seq: u64, changes: &[Change]) -> Option<Body> {
        let player = self.player(conn);
        let is_edge_of_player =
            self.begun_players.insert(player) || self.last_of_players.contains(&seq);
        let is_edge = self.begun_connections.insert(conn.unwrap_or(0))
            || self.last_of_connections.contains(&seq);
        let missed = self
            .missed
            .get_mut(&player)
            .filter(|missed| !missed.is_empty())?;
        if is_edge_of_player {
            missed.clear();
            return Some(Body::State(
                self.context.players().get(&player)?.variables.state(),
            ));
        }
        let mut changes: Vec<_> = if is_edge {
            std::mem::take(missed).into_values().collect()
        } else {
            changes
                .iter()
                .filter_map(|change| missed.remove(&Var::from(change)))
                .collect()
        };
        changes.retain(|change| change.old != change.new);
        (!changes.is_empty()).then_some(Body::Skipped(Skipped { changes }))
    }
}
