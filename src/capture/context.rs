//! What a reader knows at some point of a capture: revisions, definitions, players and their variables.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::protocol::Protocol;
use crate::record::{Body, ConnId, Packet, Record, RecordRef, Skipped, Values, VarKind};
use crate::vars::{Varbits, Variables};

#[derive(Clone, Debug, Default)]
pub struct Player {
    pub username: String,
    pub variables: Variables,
    index: Option<u16>,
}

/// A revision's text, compiled when first needed.
#[derive(Debug)]
struct Revision {
    text: String,
    compiled: OnceLock<Option<Arc<Protocol>>>,
}

#[derive(Clone, Debug, Default)]
pub struct Context {
    varbits: Arc<Varbits>,
    revisions: FxHashMap<String, Arc<Revision>>,
    revision_of: FxHashMap<ConnId, String>,
    player_of: FxHashMap<ConnId, u32>,
    /// The index that the server gave the own player.
    index_on: FxHashMap<ConnId, u16>,
    players: BTreeMap<u32, Player>,
    last_player: Option<u32>,
}

impl Context {
    /// Takes in the next record. Leave out the packets that are void.
    pub fn apply(&mut self, record: &RecordRef) -> Result<()> {
        if record.is_packet() || record.kind == "skipped" {
            for change in &record.changes {
                self.change(
                    record.conn,
                    change.var,
                    change.id,
                    change.new_number(),
                    || change.new_text(),
                );
            }
        } else if matches!(
            record.kind,
            "protocol" | "definitions" | "state" | "js5_hello" | "login" | "login_response"
        ) {
            self.apply_record(&record.record()?);
        }
        Ok(())
    }

    /// [`Self::apply`], for a record that is already whole.
    pub fn apply_record(&mut self, record: &Record) {
        let conn = record.conn.unwrap_or(0);
        match &record.body {
            Body::Packet(Packet { changes, .. }) | Body::Skipped(Skipped { changes }) => {
                for change in changes {
                    let number = crate::protocol::layout::int_of(&change.new).unwrap_or(0);
                    self.change(record.conn, change.var, change.id, number, || {
                        change.new.as_str().unwrap_or("").into()
                    });
                }
            }
            Body::Protocol(protocol) => {
                let revision = Revision {
                    text: protocol.text.clone(),
                    compiled: OnceLock::new(),
                };
                self.revisions
                    .insert(protocol.name.clone(), Arc::new(revision));
            }
            Body::Definitions(more) => {
                Arc::make_mut(&mut self.varbits).add(more.clone());
                self.players
                    .values_mut()
                    .for_each(|player| player.variables.apply_definitions(&self.varbits));
            }
            Body::Js5Hello(hello) => drop(self.revision_of.insert(conn, hello.protocol.clone())),
            Body::Login(login) => {
                self.revision_of.insert(conn, login.protocol.clone());
                self.player_of.insert(conn, login.player);
                self.players
                    .entry(login.player)
                    .or_default()
                    .username
                    .clone_from(&login.username);
            }
            Body::LoginResponse(response) if response.lets_in() => {
                let player = self.enter(conn);
                if response.fresh {
                    player.variables = Variables::default();
                    player.index = response.player_index();
                }
                if let Some(index) = player.index {
                    self.index_on.insert(conn, index);
                }
            }
            Body::State(state) => self.enter(conn).variables = state.clone().into(),
            _ => {}
        }
    }

    fn enter(&mut self, conn: ConnId) -> &mut Player {
        let id = self.player_id(conn).unwrap_or(0);
        self.last_player = Some(id);
        self.players.entry(id).or_default()
    }

    #[inline]
    fn change(
        &mut self,
        conn: Option<ConnId>,
        kind: VarKind,
        id: u32,
        number: i64,
        text: impl FnOnce() -> String,
    ) {
        let player = conn.and_then(|conn| self.player_id(conn)).unwrap_or(0);
        self.last_player.get_or_insert(player);
        let variables = &mut self.players.entry(player).or_default().variables;
        match kind {
            VarKind::VarcString => drop(variables.set_varc_string(id, text())),
            _ => drop(variables.store(&self.varbits, kind, id, number)),
        }
    }

    pub fn varbits(&self) -> &Arc<Varbits> {
        &self.varbits
    }

    /// The revision that decoded a connection, as the capture holds it.
    pub fn protocol(&self, conn: ConnId) -> Option<&Arc<Protocol>> {
        let name = self.revision_of.get(&conn)?;
        let revision = self.revisions.get(name)?;
        revision
            .compiled
            .get_or_init(|| Protocol::parse(name, &revision.text).ok().map(Arc::new))
            .as_ref()
    }

    pub fn player_id(&self, conn: ConnId) -> Option<u32> {
        self.player_of.get(&conn).copied()
    }

    /// The own player's index in player info.
    pub fn player_index(&self, conn: ConnId) -> Option<u16> {
        self.index_on.get(&conn).copied()
    }

    pub fn players(&self) -> &BTreeMap<u32, Player> {
        &self.players
    }

    /// The id of the last player whom a server let in.
    pub fn last_player(&self) -> Option<u32> {
        self.last_player
    }

    /// One variable of the last player. 0 if it was never set.
    pub fn value(&self, kind: VarKind, id: u32) -> i64 {
        let player = self.last_player.and_then(|last| self.players.get(&last));
        player.map_or(0, |player| player.variables.get(&self.varbits, kind, id))
    }

    /// All variables of a player, or of the last one.
    pub fn values(&self, player: Option<u32>) -> Values {
        let player = player
            .or(self.last_player)
            .and_then(|id| self.players.get(&id));
        player
            .map(|player| player.variables.values(&self.varbits))
            .unwrap_or_default()
    }
}
