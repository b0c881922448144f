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

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use blame::{Job, Ticket, Verdict};
pub use login_block::Keyring;
pub use recorder::Journal;
use recorder::{ConnState, Recorder, Shared};
use split::{Frame, HOLD_US, Sink, Splitter};

use crate::cache::{Definitions, VarbitHome};
use crate::privacy::Unknown;
use crate::protocol::Protocol;
use crate::record::{Body, Close, Code, ConnId, Ending, Finding, GameStart, Open};
use crate::wire::{BySide, Side};

/// What the user told us about the traffic.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Without one, each connection's handshake picks a built-in revision.
    pub protocol: Option<Arc<Protocol>>,
    pub keys: Keyring,
    /// What becomes of the client's bytes that are not understood.
    pub unknown: Unknown,
    pub definitions: Definitions,
    /// Where the cache that gave them keeps its varbits.
    pub cache_era: Option<VarbitHome>,
    /// Where what passes over JS5 is remembered, in a folder for each upstream.
    pub memory: Option<PathBuf>,
    /// The hosts at which a client would reach the proxy. `None` when there is no proxy to stay in the path.
    pub hosts_in_path: Option<Vec<String>>,
    pub resigns_js5: bool,
    /// The search for a desync is left to the caller: see [`Decoder::take_searches`].
    pub defers_searches: bool,
}

/// Takes the bytes of any number of connections, and yields the lines of a capture.
///
/// However the bytes are cut, the records are the same. Time matters only in [`Self::tick`], and where a client pauses
/// in the middle of a packet, which casts doubt on the packets just before.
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
    closes: VecDeque<Close>,
}

impl Decoder {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            shared: Shared::new(settings),
            connections: BTreeMap::new(),
            opened: 0,
        }
    }

    /// What has been decoded and not yet taken.
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.shared.journal
    }

    pub fn open(&mut self, time_us: u64, open: Open) -> ConnId {
        self.opened += 1;
        let state = ConnState::new(self.opened, &open.server);
        let splitter = Splitter::new(self.shared.settings.clone());
        self.connections.insert(
            self.opened,
            Connection {
                splitter,
                state,
                closed: BySide::default(),
                closes: VecDeque::new(),
            },
        );
        self.shared
            .journal
            .push(time_us, Some(self.opened), Body::Open(open));
        self.opened
    }

    pub fn feed(&mut self, conn: ConnId, time_us: u64, from: Side, bytes: &[u8]) {
        self.judge_overdue(time_us);
        self.drive(conn, time_us, |splitter, recorder| {
            let is_first = splitter.expects_login()
                && Side::BOTH.iter().all(|&side| splitter.received(side) == 0);
            recorder.conn.hear(
                time_us,
                from,
                is_first && bytes.first().copied().is_some_and(split::opens_service),
            );
            splitter.feed(time_us, from, bytes, recorder);
        });
    }

    /// Some of that side's bytes are missing from the recording, so nothing after them can be decoded.
    pub fn gap(&mut self, conn: ConnId, time_us: u64, from: Side, length: u64) {
        self.drive(conn, time_us, |splitter, recorder| {
            splitter.gap(time_us, from, length, recorder)
        });
    }

    /// The recording starts in the middle of this connection, so its bytes could be part of a login.
    pub fn joined_late(&mut self, conn: ConnId) {
        self.drive(conn, 0, |splitter, _| splitter.joined_late());
    }

    /// That side will send no more. The connection is forgotten once both have closed.
    pub fn close(&mut self, conn: ConnId, time_us: u64, from: Side, how: Ending) {
        let bytes = self
            .connections
            .get(&conn)
            .map_or(0, |connection| connection.splitter.received(from));
        self.restate_close(conn, time_us, Close { from, how, bytes });
    }

    /// [`Self::close`], for a source that knows better how many bytes were sent.
    pub fn restate_close(&mut self, conn: ConnId, time_us: u64, close: Close) {
        let from = close.from;
        let Some(connection) = self
            .connections
            .get_mut(&conn)
            .filter(|connection| !connection.closed[from])
        else {
            return;
        };
        connection.closed[from] = true;
        let last = connection.closed[from.other()];
        connection.closes.push_back(close);
        self.drive(conn, time_us, |splitter, recorder| {
            splitter.close(time_us, from, last, recorder)
        });
    }

    /// The searches that connections are waiting for. Each needs a call of [`Self::take_verdict`].
    pub fn take_searches(&mut self) -> Vec<(ConnId, Box<Job>)> {
        std::mem::take(&mut self.shared.searches)
    }

    /// `None` for a search that was not run. That side is then decoded no further.
    pub fn take_verdict(
        &mut self,
        conn: ConnId,
        time_us: u64,
        ticket: Ticket,
        verdict: Option<Verdict>,
    ) {
        self.drive(conn, time_us, |splitter, recorder| {
            splitter.take_verdict(time_us, ticket, verdict, recorder)
        });
    }

    /// Settles what has waited long enough for more evidence. A live source calls it while [`Self::is_waiting`].
    pub fn tick(&mut self, time_us: u64) {
        self.judge_overdue(time_us);
        let waiting = self
            .connections
            .iter()
            .filter(|(_, connection)| connection.is_waiting());
        for conn in waiting.map(|(&conn, _)| conn).collect::<Vec<_>>() {
            self.drive(conn, time_us, |splitter, recorder| {
                splitter.tick(time_us, recorder);
                recorder.tick(time_us);
            });
        }
    }

    /// For a source that writes the client's packets itself: those that are held need not wait for their time.
    pub fn believe_client(&mut self, conn: ConnId, time_us: u64) {
        self.drive(conn, time_us, |splitter, recorder| {
            splitter.judge_overdue(time_us + HOLD_US, recorder)
        });
    }

    /// Any connection's traffic shows that time has passed, so that no held packet keeps the others' lines waiting.
    #[inline]
    fn judge_overdue(&mut self, time_us: u64) {
        while let Some((conn, since_us)) = self.shared.journal.oldest_held()
            && since_us.saturating_add(HOLD_US) <= time_us
        {
            self.drive(conn, time_us, |splitter, recorder| {
                splitter.judge_overdue(time_us, recorder)
            });
            if self.shared.journal.oldest_held() == Some((conn, since_us)) {
                // Only a failure of ours leaves a packet without its verdict.
                self.drive(conn, time_us, |_, recorder| {
                    recorder.doubt_all_held(time_us)
                });
                return;
            }
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.shared.journal.waiting_bytes() > 0
            || self.connections.values().any(Connection::is_waiting)
    }

    /// The recording ends. Only searches that run elsewhere can still add to it.
    pub fn finish(&mut self, time_us: u64) {
        for conn in self.connections.keys().copied().collect::<Vec<_>>() {
            Side::BOTH
                .into_iter()
                .for_each(|from| self.close(conn, time_us, from, Ending::CutOff));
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
        self.drive(conn, time_us, |_, recorder| {
            recorder.use_protocol(time_us, protocol)
        });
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
    fn drive(
        &mut self,
        conn: ConnId,
        time_us: u64,
        step: impl FnOnce(&mut Splitter, &mut Recorder),
    ) {
        let Some(Connection {
            splitter,
            state,
            closed,
            closes,
        }) = self.connections.get_mut(&conn)
        else {
            return;
        };
        let mut recorder = Recorder {
            shared: &mut self.shared,
            conn: state,
        };
        if catch_unwind(AssertUnwindSafe(|| step(splitter, &mut recorder))).is_err() {
            splitter.abandon();
            recorder.shared.journal.drop_unfinished_line();
            recorder.doubt_all_held(time_us);
            let finding = Finding::error(
                Code::DecoderFailed,
                "runetap's decoder failed, so this connection is only relayed from here",
            );
            recorder.frame(
                time_us,
                Frame::Finding(finding.next("Please report this, with the revision in use.")),
            );
        }
        while let Some(close) = closes.pop_front_if(|_| !splitter.is_searching()) {
            let is_last = closes.is_empty() && closed.0 == [true; 2];
            if !is_last && close.from == Side::Client && close.how != Ending::CutOff {
                recorder.client_left(time_us, &splitter.last_sent());
            }
            recorder.close(time_us, close, is_last);
            if is_last {
                self.connections.remove(&conn);
                return;
            }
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
