//! Cuts one connection's bytes into frames. It knows nothing of other connections, so the proxy can run one in the path.

mod cipher;
mod frame;
mod game;
mod inbox;
mod js5;
mod login;

use std::sync::Arc;

pub use frame::{Frame, Group, LoginFrame, PacketFrame, Sink, Trust, Unfinished};
use game::Game;
pub use game::{Framing, HOLD_US};
use inbox::Inbox;
use js5::Js5;
use login::LoginFlow;

use super::Settings;
use super::blame::{Seen, Ticket, Verdict};
use crate::protocol::Protocol;
use crate::record::{Code, Finding, GameStart};
use crate::wire::{BySide, Side};

pub const GAME_SERVICE: u8 = 14;
pub const JS5_SERVICE: u8 = 15;

/// Whether a client of a built-in revision may open a connection with this byte.
pub fn opens_service(byte: u8) -> bool {
    matches!(byte, GAME_SERVICE | JS5_SERVICE | 28 | 29)
}

pub struct Splitter {
    settings: Arc<Settings>,
    inboxes: BySide<Inbox>,
    phase: Phase,
}

enum Phase {
    Opening {
        late: bool,
    },
    Js5(Js5),
    Login(LoginFlow),
    Game(Box<Game>),
    /// Nothing more is understood. The bytes are kept unless they could hold a login or a whole cache.
    Opaque {
        keep: bool,
    },
}

/// What a phase works with.
struct Io<'a, S> {
    settings: &'a Settings,
    inboxes: &'a mut BySide<Inbox>,
    sink: &'a mut S,
    time_us: u64,
}

impl<S: Sink> Io<'_, S> {
    fn emit(&mut self, frame: Frame) {
        self.sink.frame(self.time_us, frame);
    }

    fn report(&mut self, finding: Finding) {
        self.emit(Frame::Finding(finding));
    }

    /// Hands over one side's unread bytes as not understood.
    fn give_up(&mut self, from: Side, keep: bool) {
        let inbox = &mut self.inboxes[from];
        let offset = inbox.read_to();
        let bytes = inbox.unread();
        if !bytes.is_empty() {
            self.sink.frame(
                self.time_us,
                Frame::Undecoded {
                    from,
                    offset,
                    bytes,
                    keep,
                },
            );
        }
        inbox.skip(0);
    }

    /// The revision to decode with, and whether it is really that of the client or only the nearest.
    fn protocol_for(&mut self, revision: u32) -> Option<(Arc<Protocol>, bool)> {
        if let Some(given) = self.settings.protocol.clone() {
            if given.revision != revision {
                let message = format!(
                    "the client says revision {revision}, but is decoded as {}, which is {}",
                    given.name, given.revision
                );
                let step = format!(
                    "If only the number was changed, add `revision = {revision}` to your revision file. Otherwise leave --protocol out."
                );
                let effect = "until the two agree, packets count as not understood, since an opcode may mean another one";
                self.report(
                    Finding::warning(Code::RevisionMismatch, message)
                        .because(effect)
                        .next(step),
                );
            }
            return Some((given, true));
        }
        let nearest = Protocol::nearest(revision).ok()?;
        let known = nearest.revision == revision;
        if !known {
            let message = format!(
                "revision {revision} is not built in, so its traffic is relayed but not decoded"
            );
            self.report(Finding::error(Code::UnknownRevision, message).next(format!(
                "Pass --protocol CLIENT.jar, or make a file with `runetap protocol from-client` or `from-rsprot`. If only the \
                 number was changed, a file of two lines will do: extends = \"{}\" and revision = {revision}.",
                nearest.name
            )));
        }
        Some((nearest, known))
    }
}

impl Splitter {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            inboxes: BySide::default(),
            phase: Phase::Opening { late: false },
        }
    }

    /// All the bytes that this side has sent.
    pub fn received(&self, from: Side) -> u64 {
        self.inboxes[from].end()
    }

    fn parts<'a, S>(&'a mut self, time_us: u64, sink: &'a mut S) -> (&'a mut Phase, Io<'a, S>) {
        (
            &mut self.phase,
            Io {
                settings: &self.settings,
                inboxes: &mut self.inboxes,
                sink,
                time_us,
            },
        )
    }

    pub fn feed(&mut self, time_us: u64, from: Side, bytes: &[u8], sink: &mut impl Sink) {
        let (phase, mut io) = self.parts(time_us, sink);
        match phase {
            // A download is read where it lies, since copying it would cost more than its CRCs.
            Phase::Js5(js5) if from == Side::Server && js5.is_downloading() => {
                return js5.download(bytes, &mut io);
            }
            _ => io.inboxes[from].push(bytes),
        }
        while let Some(next) = match phase {
            Phase::Opening { late } => open(*late, &mut io),
            Phase::Js5(js5) => js5.advance(&mut io),
            Phase::Login(login) => login.advance(&mut io),
            Phase::Game(game) => return game.advance(from, &mut io),
            Phase::Opaque { keep } => {
                return Side::BOTH
                    .into_iter()
                    .for_each(|side| io.give_up(side, *keep));
            }
        } {
            *phase = next;
        }
    }

    pub fn gap(&mut self, time_us: u64, from: Side, length: u64, sink: &mut impl Sink) {
        let (phase, mut io) = self.parts(time_us, sink);
        if !matches!(phase, Phase::Opaque { .. }) {
            let message = format!(
                "{length} bytes from the {from} are missing from the recording, so what follows is not decoded"
            );
            io.report(
                Finding::error(Code::MissingBytes, message)
                    .next("Record again with a larger buffer and no snap length."),
            );
        }
        if let Phase::Game(game) = phase {
            game.stop(from, &mut io);
        } else {
            Side::BOTH
                .into_iter()
                .for_each(|side| io.give_up(side, false));
            *phase = Phase::Opaque { keep: false };
        }
        io.inboxes[from].skip(length);
    }

    /// `last` says that the other side has closed already.
    pub fn close(&mut self, time_us: u64, from: Side, last: bool, sink: &mut impl Sink) {
        let (phase, mut io) = self.parts(time_us, sink);
        for side in [from.other(), from]
            .into_iter()
            .filter(|&side| side == from || last)
        {
            match phase {
                Phase::Game(game) => game.close(side, &mut io),
                _ if last => io.give_up(side, false),
                _ => {}
            }
        }
    }

    pub fn tick(&mut self, time_us: u64, sink: &mut impl Sink) {
        if let (Phase::Game(game), mut io) = self.parts(time_us, sink) {
            game.tick(&mut io);
        }
    }

    /// Gives a verdict on the client's packets that have been held long enough by that time.
    pub fn judge_overdue(&mut self, time_us: u64, sink: &mut impl Sink) {
        if let (Phase::Game(game), mut io) = self.parts(time_us, sink) {
            game.judge_overdue(&mut io);
        }
    }

    /// Takes the outcome of a [`Frame::Search`]. `None` if it was not run.
    pub fn take_verdict(
        &mut self,
        time_us: u64,
        ticket: Ticket,
        verdict: Option<Verdict>,
        sink: &mut impl Sink,
    ) {
        if let (Phase::Game(game), mut io) = self.parts(time_us, sink) {
            game.take_verdict(ticket, verdict, &mut io);
        }
    }

    /// Whether a tick could settle something.
    pub fn is_waiting(&self) -> bool {
        matches!(&self.phase, Phase::Game(game) if game.is_waiting())
    }

    /// The frame that this side has begun and not ended, if it is of a kind that the proxy may rewrite, and its offset.
    pub fn unfinished(&mut self, from: Side) -> Option<(u64, Unfinished)> {
        let inbox = &self.inboxes[from];
        match &mut self.phase {
            Phase::Js5(js5) if from == Side::Server => js5.unfinished(inbox),
            Phase::Login(login) => login.unfinished(from, inbox),
            Phase::Game(game) if from == Side::Server => game.unfinished(inbox),
            _ => None,
        }
    }

    /// The server's last game packets, the latest first.
    pub fn last_sent(&self) -> Vec<Seen> {
        if let Phase::Game(game) = &self.phase {
            game.last_sent().copied().collect()
        } else {
            Vec::new()
        }
    }

    /// Whether packets that have arrived are waiting for the outcome of a search.
    pub fn is_searching(&self) -> bool {
        matches!(&self.phase, Phase::Game(game) if game.is_searching())
    }

    /// Whether a login may still come.
    pub fn expects_login(&self) -> bool {
        matches!(self.phase, Phase::Opening { .. } | Phase::Login(_))
    }

    pub fn is_js5(&self) -> bool {
        matches!(self.phase, Phase::Js5(_))
    }

    pub fn is_game(&self) -> bool {
        matches!(self.phase, Phase::Game(_))
    }

    pub fn joined_late(&mut self) {
        self.phase = Phase::Opening { late: true };
    }

    pub fn join_game(
        &mut self,
        time_us: u64,
        protocol: Arc<Protocol>,
        seed: [i32; 4],
        start: GameStart,
        sink: &mut impl Sink,
    ) {
        self.inboxes =
            BySide([start.client, start.server].map(|start| Inbox::starting_at(start.offset)));
        let (phase, mut io) = self.parts(time_us, sink);
        *phase = Phase::Game(Game::start(protocol, seed, start, None, &mut io));
    }

    pub fn abandon(&mut self) {
        self.phase = Phase::Opaque { keep: false };
    }
}

/// The client's first byte picks the service.
fn open(late: bool, io: &mut Io<impl Sink>) -> Option<Phase> {
    let first = io.inboxes[Side::Client].unread().first().copied();
    let (finding, keep) = match first {
        None if io.inboxes[Side::Server].unread().is_empty() => return None,
        Some(GAME_SERVICE) => return Some(Phase::Login(LoginFlow::after_service_byte(io))),
        Some(JS5_SERVICE) => return Some(Phase::Js5(Js5::default())),
        _ if late => {
            let message =
                "the recording starts after this connection did, so its login and keys are missing";
            (
                Finding::warning(Code::JoinedLate, message)
                    .next("Start recording before the client connects."),
                false,
            )
        }
        Some(byte) if login::is_opcode(io.settings, byte) => {
            return Some(Phase::Login(LoginFlow::default()));
        }
        Some(byte) => {
            let message = format!(
                "the client opened with the byte {byte}, not 14 (login) or 15 (JS5), so its bytes are only relayed"
            );
            (
                Finding::warning(Code::UnknownService, message)
                    .next("Check that it is the game client which connects to this port."),
                true,
            )
        }
        None => {
            let message = "the server spoke first, which a game server does not, so the bytes are only relayed";
            (
                Finding::warning(Code::UnknownService, message)
                    .next("Check that the upstream is the game server's port."),
                false,
            )
        }
    };
    io.report(finding);
    Some(Phase::Opaque { keep })
}
