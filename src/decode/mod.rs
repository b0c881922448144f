//! The state of connections: handshakes, JS5, logins and game packets. It has no sockets and no clock.
//!
//! Bytes pass two stages. [`split`] cuts one connection's bytes into frames, and `recorder` turns frames into records,
//! keeping what connections share: players, variables and what JS5 has taught.

pub mod blame;
pub mod framing;
pub mod info;
pub mod js5_framing;
pub mod login_block;
mod recorder;
pub mod split;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

pub use login_block::Keyring;
pub use recorder::Journal;
use recorder::{ConnState, Recorder, Shared};
use split::{Frame, Sink, Splitter};

use crate::cache::{Definitions, VarbitHome};
use crate::protocol::Protocol;
use crate::record::{Body, Close, ConnId, Ending, Finding, GameStart, Open};
use crate::wire::{BySide, Side};

/// What the user told us about the traffic.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Without one, each connection's handshake picks a built-in revision.
    pub protocol: Option<Arc<Protocol>>,
    pub keys: Keyring,
    pub definitions: Definitions,
    /// Where the cache that gave them keeps its varbits.
    pub cache_era: Option<VarbitHome>,
    /// Where what passes over JS5 is remembered, in a folder for each upstream.
    pub memory: Option<PathBuf>,
    /// The hosts at which a client would reach the proxy. `None` when there is no proxy to stay in the path.
    pub hosts_in_path: Option<Vec<String>>,
    pub resigns_js5: bool,
}

/// Takes the bytes of any number of connections, and yields the lines of a capture.
///
/// However the bytes are cut, the records are the same. Only [`Self::tick`] lets time matter.
pub struct Decoder {
    shared: Shared,
    connections: BTreeMap<ConnId, Connection>,
    opened: ConnId,
}

struct Connection {
    splitter: Splitter,
    state: ConnState,
    closed: BySide<bool>,
    /// Not recorded until the packets that came before it are, which a search may be holding up.
    first_close: Option<Close>,
}

impl Decoder {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { shared: Shared::new(settings), connections: BTreeMap::new(), opened: 0 }
    }

    /// What has been decoded and not yet taken.
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.shared.journal
    }

    pub fn open(&mut self, time_us: u64, open: Open) -> ConnId {
        self.opened += 1;
        let state = ConnState::new(self.opened, &open.server);
        let splitter = Splitter::new(self.shared.settings.clone());
        self.connections
            .insert(self.opened, Connection { splitter, state, closed: BySide::default(), first_close: None });
        self.shared.journal.push(time_us, Some(self.opened), Body::Open(open));
        self.opened
    }

    pub fn feed(&mut self, conn: ConnId, time_us: u64, from: Side, bytes: &[u8]) {
        self.drive(conn, time_us, |splitter, recorder| {
            let is_first = splitter.expects_login() && Side::BOTH.iter().all(|&side| splitter.received(side) == 0);
            recorder.conn.hear(time_us, from, is_first && bytes.first().copied().is_some_and(split::opens_service));
            splitter.feed(time_us, from, bytes, recorder);
        });
    }

    /// Some of that side's bytes are missing from the recording, so nothing after them can be decoded.
    pub fn gap(&mut self, conn: ConnId, time_us: u64, from: Side, length: u64) {
        self.drive(conn, time_us, |splitter, recorder| splitter.gap(time_us, from, length, recorder));
    }

    /// The recording starts in the middle of this connection, so its bytes could be part of a login.
    pub fn joined_late(&mut self, conn: ConnId) {
        self.drive(conn, 0, |splitter, _| splitter.joined_late());
    }

    /// That side will send no more. The connection is forgotten once both have closed.
    pub fn close(&mut self, conn: ConnId, time_us: u64, from: Side, how: Ending) {
        let Some(connection) = self.connections.get_mut(&conn).filter(|connection| !connection.closed[from]) else {
            return;
        };
        connection.closed[from] = true;
        let (last, close) =
            (connection.closed[from.other()], Close { from, how, bytes: connection.splitter.received(from) });
        if !last {
            connection.first_close = Some(close.clone());
        }
        self.drive(conn, time_us, |splitter, recorder| splitter.close(time_us, from, last, recorder));
        if last {
            self.drive(conn, time_us, |_, recorder| recorder.close(time_us, close, true));
            self.connections.remove(&conn);
        }
    }

    /// Settles what has waited long enough for more evidence. A live source calls it while [`Self::is_waiting`].
    pub fn tick(&mut self, time_us: u64) {
        let waiting = self.connections.iter().filter(|(_, connection)| connection.is_waiting());
        for conn in waiting.map(|(&conn, _)| conn).collect::<Vec<_>>() {
            self.drive(conn, time_us, |splitter, recorder| {
                splitter.tick(time_us, recorder);
                recorder.tick(time_us);
            });
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.connections.values().any(Connection::is_waiting)
    }

    /// The recording ends.
    pub fn finish(&mut self, time_us: u64) {
        while let Some((&conn, _)) = self.connections.first_key_value() {
            Side::BOTH.into_iter().for_each(|from| self.close(conn, time_us, from, Ending::CutOff));
        }
    }

    /// Writes a record that was made elsewhere, and lets it take effect: a login names the player, definitions are learned.
    pub fn restate(&mut self, conn: Option<ConnId>, time_us: u64, body: Body) {
        match conn.filter(|conn| self.connections.contains_key(conn)) {
            Some(conn) => self.drive(conn, time_us, |_, recorder| recorder.restate(time_us, body)),
            None => self.shared.restate(time_us, conn, body),
        }
    }

    /// Names the revision of the records that will be restated.
    pub fn use_protocol(&mut self, conn: ConnId, time_us: u64, protocol: &Arc<Protocol>) {
        self.drive(conn, time_us, |_, recorder| recorder.use_protocol(time_us, protocol));
    }

    /// For a source that has no login bytes: what is fed from here on is game packets.
    /// Where `placed` is false, the bytes were rebuilt and their offsets mean nothing.
    pub fn join_game(&mut self, conn: ConnId, time_us: u64, game: JoinedGame) {
        self.drive(conn, time_us, |splitter, recorder| {
            recorder.join_game(time_us, &game.protocol, game.placed);
            splitter.join_game(time_us, game.protocol, game.seed, game.start, recorder);
        });
    }

    /// Bytes are relayed before they are decoded, so a fault of ours costs one connection its records and no more.
    fn drive(&mut self, conn: ConnId, time_us: u64, step: impl FnOnce(&mut Splitter, &mut Recorder)) {
        let Some(Connection { splitter, state, first_close, .. }) = self.connections.get_mut(&conn) else { return };
        let mut recorder = Recorder { shared: &mut self.shared, conn: state };
        let run = || {
            step(splitter, &mut recorder);
            if let Some(close) = first_close.take_if(|_| !splitter.is_searching()) {
                if close.from == Side::Client && close.how != Ending::CutOff {
                    recorder.client_left(time_us, &splitter.last_sent());
                }
                recorder.close(time_us, close, false);
            }
        };
        if catch_unwind(AssertUnwindSafe(run)).is_err() {
            splitter.abandon();
            recorder.shared.journal.drop_unfinished_line();
            let finding = Finding::error(
                "decoder-failed",
                "runetap's decoder failed, so this connection is only relayed from here",
            );
            recorder.frame(time_us, Frame::Finding(finding.next("Please report this, with the revision in use.")));
        }
    }
}

/// See [`Decoder::join_game`].
pub struct JoinedGame {
    pub protocol: Arc<Protocol>,
    pub seed: [i32; 4],
    pub start: GameStart,
    pub placed: bool,
}

impl Connection {
    fn is_waiting(&self) -> bool {
        self.splitter.is_waiting() || self.state.is_waiting()
    }
}
