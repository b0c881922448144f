//! Turns frames into records, and keeps what they do to players and definitions.

mod hosts;
mod journal;
mod js5;
mod liveness;
mod login;
mod map_keys;
mod packet;
mod refusals;
mod restate;
mod undecoded;
mod variables;

use std::collections::VecDeque;
use std::sync::Arc;

pub use journal::Journal;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Settings;
use super::blame::Job;
use super::info::InfoDecoder;
use super::split::{Frame, Sink};
use crate::cache::{Definitions, Download, MAPS, Usage};
use crate::privacy::login::Kept;
use crate::privacy::{self, Passwords, PinScreen};
use crate::protocol::{Layout, Protocol, Role};
use crate::record::{Body, Close, Code, ConnId, Finding, ProtocolText, Retract};
use crate::vars::{Varbits, Variables};
use crate::wire::{BySide, Side};

/// Something that a capture needs to be told only once.
#[derive(PartialEq, Eq, Hash)]
enum Said {
    Protocol(String),
    /// The message, which names the key.
    KeyChosen(String),
    SharedJs5Key,
    UnroutedHost(String),
    ZeroMapKey,
    WrongMapKey {
        group: u32,
        key: [i32; 4],
    },
}

/// What all connections have in common.
pub struct Shared {
    pub settings: Arc<Settings>,
    pub journal: Journal,
    /// Those that have been handed over, and not yet taken to be run.
    pub searches: Vec<(ConnId, Box<Job>)>,
    varbits: Varbits,
    /// By their number. Player 0 stands in where no login was seen.
    players: Vec<Player>,
    player_named: FxHashMap<String, usize>,
    /// By upstream.
    downloads: FxHashMap<String, Download>,
    download_usage: Usage,
    map_keys: FxHashMap<String, map_keys::MapKeys>,
    /// How often each upstream's groups have failed their CRC. A client asks again on a new connection.
    js5_failures: FxHashMap<(String, u8, u32), u32>,
    /// The revisions written to the capture, and the findings that are made once only.
    said: FxHashSet<Said>,
    missed_varbits: bool,
    has_withheld: bool,
    scratch: packet::Scratch,
}

#[derive(Default)]
struct Player {
    variables: Variables,
    info: Option<Box<dyn InfoDecoder>>,
    /// An Old School reconnect quotes the last seed, and has no password of its own.
    seed: [i32; 4],
    passwords: Passwords,
    pin_screen: PinScreen,
}

#[derive(Default)]
pub struct ConnState {
    id: ConnId,
    upstream: String,
    protocol: Option<Arc<Protocol>>,
    player: usize,
    /// The offsets are not those of a real stream.
    unplaced: bool,
    /// The revision's table is unlikely to be this client's, so a packet may not be what its opcode says.
    doubts_table: bool,
    /// The opcodes that the table has, and that were sent with another size.
    resized: FxHashSet<(Side, u16)>,
    /// The client's packets that await a verdict: the `seq` of each whose line depends on it.
    held: VecDeque<Option<u64>>,
    js5: js5::Requests,
    pending_request: Option<liveness::PendingRequest>,
    /// What the login said.
    revision: Option<u32>,
    in_world: bool,
    first_close: Option<Close>,
    cache_crcs: refusals::CacheCrcs,
    world_list: Vec<u8>,
    undo: variables::UndoLog,
    undecoded: BySide<undecoded::Run>,
    /// The findings that are made once for each connection: a code, and a number such as an opcode.
    said: FxHashSet<(Code, u64)>,
}

/// One connection's view.
pub struct Recorder<'a> {
    pub shared: &'a mut Shared,
    pub conn: &'a mut ConnState,
}

impl Shared {
    pub fn new(settings: Arc<Settings>) -> Self {
        let mut shared = Self {
            settings: settings.clone(),
            journal: Journal::default(),
            searches: Vec::new(),
            varbits: Varbits::default(),
            players: vec![Player::default()],
            player_named: FxHashMap::default(),
            downloads: FxHashMap::default(),
            download_usage: Usage::default(),
            map_keys: FxHashMap::default(),
            js5_failures: FxHashMap::default(),
            said: FxHashSet::default(),
            missed_varbits: false,
            has_withheld: false,
            scratch: packet::Scratch::default(),
        };
        shared.learn(0, settings.definitions.clone());
        shared
    }

    pub fn restate(&mut self, time_us: u64, conn: Option<ConnId>, body: Body) {
        match body {
            Body::Definitions(definitions) => self.learn(time_us, definitions),
            Body::Protocol(protocol)
                if !self.said.insert(Said::Protocol(protocol.name.clone())) => {}
            body => drop(self.journal.push(time_us, conn, body)),
        }
    }

    /// The user's own names win over those of a cache.
    fn learn(&mut self, time_us: u64, mut definitions: Definitions) {
        if definitions.is_empty() {
            return;
        }
        let given = &self.settings.definitions;
        for (names, own) in [
            (&mut definitions.varp_names, &given.varp_names),
            (&mut definitions.varbit_names, &given.varbit_names),
        ] {
            for (id, name) in names {
                if let Ok(at) = own.binary_search_by_key(id, |(id, _)| *id) {
                    name.clone_from(&own[at].1);
                }
            }
        }
        self.varbits.add(definitions.clone());
        self.players
            .iter_mut()
            .for_each(|player| player.variables.apply_definitions(&self.varbits));
        for part in definitions.into_parts() {
            self.journal.push(time_us, None, Body::Definitions(part));
        }
    }
}

impl ConnState {
    pub fn new(id: ConnId, upstream: &str) -> Self {
        Self {
            id,
            upstream: upstream.to_owned(),
            ..Self::default()
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.undecoded.0.iter().any(undecoded::Run::is_waiting)
            || self.js5.is_waiting()
            || self
                .pending_request
                .is_some_and(liveness::PendingRequest::is_waiting)
    }

    /// Call it before the bytes are decoded. `opens` says that they are the first of a handshake.
    #[inline]
    pub fn hear(&mut self, time_us: u64, from: Side, opens: bool) {
        if from == Side::Server {
            self.pending_request = None;
        } else if opens {
            self.pending_request = liveness::PendingRequest::new("the client's handshake", time_us);
        }
    }
}

impl Sink for Recorder<'_> {
    #[inline]
    fn frame(&mut self, time_us: u64, frame: Frame) {
        match frame {
            Frame::Packet(packet) => {
                self.packet(time_us, &packet);
                if packet.def.role == Some(Role::Rebuild) {
                    self.check_map_packet(time_us, &packet);
                }
            }
            Frame::Verdict(framing) => self.judge(time_us, framing),
            Frame::Js5Hello {
                protocol,
                revision,
                body,
            } => self.js5_hello(time_us, protocol, revision, body),
            Frame::Js5Status { code, body } => self.js5_status(time_us, code, body),
            Frame::Js5Request(request) => self.js5_request(time_us, request),
            Frame::Js5Control { opcode, body } => self.js5_control(time_us, opcode, body),
            Frame::Js5Response(group) => self.js5_response(time_us, group),
            Frame::Login(login) => self.login(time_us, &login),
            Frame::Response {
                code, def, body, ..
            } => self.response(time_us, code, def, body),
            Frame::GameStart(start) => drop(self.push(time_us, Body::GameStart(start))),
            Frame::Undecoded {
                from,
                offset,
                bytes,
                keep,
            } => {
                self.lose_track(from);
                self.undecoded(time_us, from, offset, bytes, keep);
            }
            Frame::Search(job) => self.shared.searches.push((self.conn.id, job)),
            Frame::FramingLost(from) => {
                self.conn.doubts_table |= self
                    .conn
                    .protocol
                    .as_ref()
                    .is_some_and(|it| it.tables[from].complete);
            }
            Frame::Finding(finding) => self.report(time_us, finding),
            Frame::Retract(retract) => {
                self.lose_track(retract.from);
                self.count_resized(retract);
                self.retract(time_us, retract);
            }
        }
    }

    fn wants(&self, archive: u8, group: u32) -> bool {
        archive == MAPS
            || self
                .shared
                .downloads
                .get(&self.conn.upstream)
                .is_some_and(|download| download.wants(archive, group))
    }

    fn awaits(&self, archive: u8, group: u32) -> bool {
        self.conn.js5.awaits(archive, group)
    }

    fn searches(&self) -> bool {
        !self.conn.unplaced
    }

    fn defers_searches(&self) -> bool {
        self.shared.settings.defers_searches
    }

    #[inline]
    fn password(&self) -> &[u8] {
        self.shared.players[self.conn.player].passwords.letters()
    }
}

impl Recorder<'_> {
    fn push(&mut self, time_us: u64, body: Body) -> u64 {
        self.shared.journal.push(time_us, Some(self.conn.id), body)
    }

    fn report(&mut self, time_us: u64, finding: Finding) {
        self.push(time_us, Body::Finding(finding));
    }

    /// True the first time on this connection.
    fn is_news(&mut self, code: Code, number: u64) -> bool {
        self.conn.said.insert((code, number))
    }

    /// True the first time that this packet does not fit its layout on this connection.
    fn is_first_mismatch(&mut self, from: Side, opcode: u16) -> bool {
        self.is_news(Code::LayoutMismatch, u64::from(opcode) << 1 | from as u64)
    }

    fn withholds(&self) -> bool {
        self.shared.settings.unknown == privacy::Unknown::Withhold
    }

    fn player(&mut self) -> &mut Player {
        &mut self.shared.players[self.conn.player]
    }

    pub fn use_protocol(&mut self, time_us: u64, protocol: &Arc<Protocol>) {
        if self
            .shared
            .said
            .insert(Said::Protocol(protocol.name.clone()))
        {
            let text = ProtocolText {
                name: protocol.name.clone(),
                text: protocol.resolved_text().to_owned(),
            };
            self.shared
                .journal
                .push(time_us, None, Body::Protocol(text));
            if self
                .shared
                .settings
                .cache_era
                .is_some_and(|era| era != protocol.varbits)
            {
                let message = format!(
                    "the cache is not one of revision {}, so its varbits and names are likely wrong",
                    protocol.name
                );
                self.report(
                    time_us,
                    Finding::warning(Code::CacheOfAnotherGame, message)
                        .next("Pass this server's own cache with --cache."),
                );
            }
        }
        self.conn.protocol = Some(protocol.clone());
    }

    /// Some of that side's packets went unread, and one of the server's may have opened a PIN screen.
    fn lose_track(&mut self, from: Side) {
        if from == Side::Server {
            self.player().pin_screen = PinScreen::Unknown;
        }
    }

    fn count_resized(&mut self, retract: Retract) {
        /// A server or client under repair has a wrong packet or two. With more, the table is another revision's.
        const TOO_MANY: usize = 3;
        let Some(correction) = retract
            .correction
            .filter(|it| !it.fault.leaves_payload_alone())
        else {
            return;
        };
        let Some(protocol) = self
            .conn
            .protocol
            .as_ref()
            .filter(|it| it.tables[retract.from].complete)
        else {
            return;
        };
        if protocol.packet(retract.from, correction.opcode).is_some() {
            self.conn.resized.insert((retract.from, correction.opcode));
            self.conn.doubts_table |= self.conn.resized.len() >= TOO_MANY;
        }
    }

    /// A handshake's or login's first `understood` bytes and their fields, as they may be kept.
    fn kept(&mut self, layout: &Layout, bytes: &[u8], understood: usize) -> Kept {
        let mut bytes = bytes.to_vec();
        self.player().passwords.blank(&mut bytes);
        privacy::login::keep(layout, &bytes, understood)
    }

    pub fn tick(&mut self, time_us: u64) {
        Side::BOTH
            .into_iter()
            .for_each(|from| self.flush_undecoded(time_us, from, false));
        self.check_silence(time_us, None);
        self.js5_tick(time_us);
    }

    pub fn close(&mut self, time_us: u64, close: Close, last: bool) {
        for side in [close.from.other(), close.from]
            .into_iter()
            .filter(|&side| side == close.from || last)
        {
            self.flush_undecoded(time_us, side, true);
        }
        if last {
            self.doubt_all_held(time_us);
        }
        // A client may close its own half and still read the answer.
        if last || close.from == Side::Server {
            let first = self.conn.first_close.take();
            self.check_silence(time_us, first.as_ref().or(Some(&close)));
        }
        self.conn.first_close = Some(close.clone());
        self.push(time_us, Body::Close(close));
        if last {
            self.js5_end(time_us);
        }
    }
}
