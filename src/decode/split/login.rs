//! From the client's 14 to the first game packet.

use std::sync::Arc;

use super::{Frame, Game, Inbox, Io, LoginFrame, Phase, Sink, Unfinished};
use crate::decode::{Settings, login_block};
use crate::protocol::{LoginKind, Protocol, Role, Size, Then};
use crate::record::{Code, Finding, GameStart, StreamStart};
use crate::wire::{BySide, Reader, Side};

/// The login opcodes of all built-in revisions, for the time before the revision is known.
const STOCK_OPCODES: [u8; 5] = [16, 18, 19, 28, 29];
/// Account creation, whose revision takes two bytes.
const SHORT_REVISION: u8 = 28;
/// Older clients send a one-byte length, which makes nonsense of the revision.
const MAX_REVISION: u32 = 0xffff;
/// What a side may send out of turn before the login is given up on.
const MAX_EARLY_BYTES: usize = 1 << 20;

/// Whether a login starts with this byte, in the user's revision or else in any built-in one.
pub fn is_opcode(settings: &Settings, byte: u8) -> bool {
    let given = settings.protocol.as_ref();
    given.map_or(STOCK_OPCODES.contains(&byte), |protocol| {
        protocol.login.requests.contains_key(&byte)
    })
}

#[derive(Default)]
pub struct LoginFlow {
    /// The server has yet to answer the 14.
    owes_greeting: bool,
    turn: Turn,
    attempt: Option<Attempt>,
    spent: BySide<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Turn {
    #[default]
    Login,
    Response,
    ProofOfWork,
    AdvertSeen,
}

struct Attempt {
    protocol: Arc<Protocol>,
    /// False if `protocol` is only the nearest to an unknown revision.
    known: bool,
    kind: LoginKind,
    seed: Option<[i32; 4]>,
}

/// `None` while bytes are missing.
type Step = Option<Result<(), Phase>>;

const GIVE_UP: Step = Some(Err(Phase::Opaque { keep: false }));

impl LoginFlow {
    pub fn after_service_byte(io: &mut Io<impl Sink>) -> Self {
        io.inboxes[Side::Client].consume(1);
        Self {
            owes_greeting: true,
            ..Self::default()
        }
    }

    pub fn advance(&mut self, io: &mut Io<impl Sink>) -> Option<Phase> {
        loop {
            let turned_away = self.owes_greeting
                && io.inboxes[Side::Server]
                    .unread()
                    .first()
                    .is_some_and(|&code| code != 0);
            let step = match self.turn {
                Turn::Login if turned_away => refusal(io),
                Turn::Login => self.login(io),
                Turn::Response if self.owes_greeting && !turned_away => self.greeting(io),
                Turn::Response => self.response(io),
                Turn::ProofOfWork => {
                    let length = Size::VarShort.length(
                        io.inboxes[Side::Client]
                            .unread()
                            .get(1..)
                            .unwrap_or_default(),
                    );
                    length.and_then(|length| self.client_reply(3 + length, 0, io))
                }
                Turn::AdvertSeen => self.client_reply(1, 1, io),
            };
            let flooded = io
                .inboxes
                .0
                .iter()
                .any(|inbox| inbox.unread().len() > MAX_EARLY_BYTES);
            if let Err(next) = step.or(if flooded { GIVE_UP } else { None })? {
                return Some(next);
            }
        }
    }

    fn login(&mut self, io: &mut Io<impl Sink>) -> Step {
        let mut reader = Reader::new(io.inboxes[Side::Client].unread());
        let opcode = reader.u8().ok()?;
        let given = io.settings.protocol.as_ref();
        if !is_opcode(io.settings, opcode) {
            return unparsed(format!("{opcode} is not the opcode of a login"), io);
        }
        let length = reader.u16().ok()?.into();
        let mut front = reader.clone();
        let revision = if opcode == SHORT_REVISION {
            front.u16().map(u32::from)
        } else {
            front.u32()
        }
        .ok()?;
        if revision > MAX_REVISION && given.is_none() {
            return unparsed(
                "it does not start with a two-byte length and a revision".into(),
                io,
            );
        }
        let body = reader.bytes(length).ok()?.to_vec();
        let stated = given.and_then(|given| {
            given.login.requests[&opcode]
                .header
                .decode(&body)
                .int("revision")
        });
        let revision = stated.map_or(revision, |stated| stated as u32);
        let Some((protocol, known)) = io.protocol_for(revision) else {
            return GIVE_UP;
        };
        let Some(request) = protocol.login.requests.get(&opcode) else {
            return unparsed(
                format!(
                    "revision {} has no login with the opcode {opcode}",
                    protocol.name
                ),
                io,
            );
        };
        let opened = login_block::open(&protocol, request, &body, &io.settings.keys);
        let start = io.inboxes[Side::Client].read_to();
        let wire = start..start + 3 + length as u64;
        let outcome = opened.as_ref().map_err(|&why| why);
        io.emit(Frame::Login(LoginFrame {
            protocol: &protocol,
            revision,
            opcode,
            opened: outcome,
            wire,
        }));
        io.inboxes[Side::Client].consume(3 + length);
        if !request.kind.is_game() {
            return GIVE_UP;
        }
        let kind = request.kind;
        let seed = opened.ok().map(|login| login.seed);
        if self
            .attempt
            .replace(Attempt {
                protocol,
                known,
                kind,
                seed,
            })
            .is_some()
        {
            io.give_up(Side::Server, false);
        }
        (self.turn, self.spent) = (Turn::Response, BySide::default());
        Some(Ok(()))
    }

    /// Read only after the login, whose revision says how long it is.
    fn greeting(&mut self, io: &mut Io<impl Sink>) -> Step {
        let layout = self.attempt.as_ref()?.protocol.layout("login_greeting")?;
        let greeting = layout.decode(io.inboxes[Side::Server].unread().get(1..)?);
        if greeting.mismatch.is_some() {
            return None;
        }
        io.inboxes[Side::Server].consume(1 + greeting.used);
        self.owes_greeting = false;
        Some(Ok(()))
    }

    fn client_reply(&mut self, length: usize, spent: u64, io: &mut Io<impl Sink>) -> Step {
        io.inboxes[Side::Client].unread().get(..length)?;
        io.inboxes[Side::Client].consume(length);
        self.spent[Side::Client] += spent;
        self.turn = Turn::Response;
        Some(Ok(()))
    }

    fn response(&mut self, io: &mut Io<impl Sink>) -> Step {
        let attempt = self.attempt.as_ref()?;
        let (then, spent) = read_response(&attempt.protocol, attempt.kind, io)?;
        self.spent[Side::Server] += spent;
        self.turn = match then {
            Then::Close => return GIVE_UP,
            Then::Game | Then::Resume => return Some(Err(self.start_game(attempt, then, io))),
            Then::Response => Turn::Response,
            Then::Challenge => Turn::ProofOfWork,
            Then::Advert => Turn::AdvertSeen,
            Then::Login => Turn::Login,
        };
        Some(Ok(()))
    }

    fn start_game(&self, attempt: &Attempt, then: Then, io: &mut Io<impl Sink>) -> Phase {
        let Some(seed) = attempt.seed else {
            return Phase::Opaque { keep: false };
        };
        let [client, server] = Side::BOTH.map(|side| StreamStart {
            offset: io.inboxes[side].read_to(),
            spent: self.spent[side],
        });
        let start = GameStart {
            isaac: None,
            client,
            server,
        };
        if !attempt.known {
            io.emit(Frame::GameStart(start));
            return Phase::Opaque { keep: true };
        }
        let first =
            (attempt.kind == LoginKind::World && then == Then::Game).then_some(Role::Rebuild);
        Phase::Game(Game::start(
            attempt.protocol.clone(),
            seed,
            start,
            first,
            io,
        ))
    }

    pub fn unfinished(&self, from: Side, inbox: &Inbox) -> Option<(u64, Unfinished)> {
        let in_lobby = self
            .attempt
            .as_ref()
            .is_some_and(|attempt| attempt.kind == LoginKind::Lobby);
        let kind = match (from, self.turn) {
            (Side::Client, Turn::Login) => Unfinished::Login,
            (Side::Server, Turn::Response) if in_lobby && !self.owes_greeting => {
                Unfinished::LobbyDetails
            }
            _ => return None,
        };
        (!inbox.unread().is_empty()).then(|| (inbox.read_to(), kind))
    }
}

/// What follows it, and the ISAAC values that it used.
fn read_response(
    protocol: &Protocol,
    kind: LoginKind,
    io: &mut Io<impl Sink>,
) -> Option<(Then, u64)> {
    let inbox = &mut io.inboxes[Side::Server];
    let (&code, rest) = inbox.unread().split_first()?;
    let def = protocol
        .login
        .responses
        .get(&code)
        .map(|def| (def, def.layout(kind)));
    let mut body = Vec::new();
    let mut length = 1;
    let mut spent = 0;
    if let Some((def, layout)) = def {
        let stated = def.size.length(rest)?.saturating_sub(def.overstates);
        body = rest[def.size.prefix_length()..].get(..stated)?.to_vec();
        length += def.size.prefix_length() + stated;
        let masked = body
            .get_mut(def.masked_from.unwrap_or(usize::MAX)..)
            .unwrap_or_default();
        masked.fill(0);
        spent = masked.len() as u64;
        if let Some(slot) = layout.slot("_isaac_spent") {
            let mut slots = Default::default();
            let _ = layout.read_all(&body, &mut slots, &mut ());
            spent += slots[slot].clamp(0, 0xffff) as u64;
        }
    }
    let wire = inbox.read_to()..inbox.read_to() + length as u64;
    inbox.consume(length);
    io.emit(Frame::Response {
        code,
        def,
        body: &body,
        wire,
    });
    Some((def.map_or(Then::Close, |(def, _)| def.then), spent))
}

/// The server answered the 14 itself with a code, so no revision was ever named. The common codes are the same in all.
fn refusal(io: &mut Io<impl Sink>) -> Step {
    let Some(protocol) = io
        .settings
        .protocol
        .clone()
        .or_else(|| Protocol::nearest(1).ok())
    else {
        return GIVE_UP;
    };
    read_response(&protocol, LoginKind::World, io).and(GIVE_UP)
}

fn unparsed(why: String, io: &mut Io<impl Sink>) -> Step {
    let finding = Finding::error(
        Code::LoginUnparsed,
        format!("the login was relayed but could not be read: {why}"),
    );
    io.report(
        finding.next(
            "Describe this client's login under [login.requests] in a revision file, and pass it with --protocol.",
        ),
    );
    GIVE_UP
}
