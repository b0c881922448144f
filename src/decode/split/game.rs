//! Game packets in both directions, once it is known whether ISAAC masks them.

mod belief;
mod resync;
mod secrecy;
mod stream;

use std::sync::Arc;

use belief::Ending;
pub use belief::{Framing, HOLD_US};
use stream::{Closing, Stream};

use super::cipher::{self, Urgency};
use super::{Frame, Inbox, Io, Sink, Unfinished};
use crate::decode::blame::{Seen, Ticket, Verdict};
use crate::decode::framing::Keystream;
use crate::protocol::{Protocol, Role, Switch};
use crate::record::GameStart;
use crate::wire::{BySide, Side};

/// A sender that is silent this long has sent whole packets.
const PAUSE_US: u64 = 30_000;
/// After this long or this many arrivals or bytes, the likelier answer is taken.
const PATIENCE_US: u64 = 3_000_000;
const MAX_UNDECIDED: usize = 1 << 17;

pub struct Game {
    protocol: Arc<Protocol>,
    streams: BySide<Stream>,
    undecided: Option<Undecided>,
}

/// What arrived while it was open whether ISAAC is on.
struct Undecided {
    start: GameStart,
    started_us: u64,
    first: Option<Role>,
    /// The side, the offset reached and the time, so that the packets can be given in their order.
    arrivals: Vec<(Side, u64, u64)>,
}

impl Game {
    /// `first` is the role that the server's first packet should have.
    pub fn start(
        protocol: Arc<Protocol>,
        seed: [i32; 4],
        start: GameStart,
        first: Option<Role>,
        io: &mut Io<impl Sink>,
    ) -> Box<Self> {
        let streams = BySide(
            [(Side::Client, start.client), (Side::Server, start.server)]
                .map(|(side, at)| Stream::new(protocol.clone(), side, seed, at)),
        );
        let switch = protocol.login.isaac;
        let known = start
            .isaac
            .or((switch != Switch::Auto).then_some(switch == Switch::On));
        let arrivals = Side::BOTH
            .map(|side| (side, io.inboxes[side].end(), io.time_us))
            .into();
        let mut game = Box::new(Self {
            protocol,
            streams,
            undecided: Some(Undecided {
                start,
                started_us: io.time_us,
                first,
                arrivals,
            }),
        });
        if let Some(isaac) = known {
            game.decide(isaac, io);
        }
        game
    }

    pub fn advance(&mut self, from: Side, io: &mut Io<impl Sink>) {
        let end = io.inboxes[from].end();
        let Some(undecided) = &mut self.undecided else {
            return self.frame_to(from, end, io);
        };
        undecided.arrivals.push((from, end, io.time_us));
        self.consider(
            if io.inboxes[from].unread().len() > MAX_UNDECIDED {
                Urgency::Final
            } else {
                Urgency::Arriving
            },
            io,
        );
    }

    fn frame_to(&mut self, from: Side, end: u64, io: &mut Io<impl Sink>) {
        self.streams[from].peer_is_decoded = self.streams[from.other()].ending() == Ending::Whole;
        self.streams[from].advance(&self.protocol, end, io);
    }

    pub fn judge_overdue(&mut self, io: &mut Io<impl Sink>) {
        self.streams[Side::Client].judge_held(&self.protocol, io.time_us, io);
    }

    fn weigh(&mut self, from: Side, inbox: &Inbox, isaac: bool) -> cipher::Evidence {
        let stream = &mut self.streams[from];
        let mut off = Keystream::off();
        let first = if from == Side::Server {
            self.undecided
                .as_ref()
                .and_then(|undecided| undecided.first)
        } else {
            None
        };
        cipher::weigh(
            &self.protocol.tables[from],
            if isaac { &mut stream.keys } else { &mut off },
            stream.at,
            inbox.unread(),
            first,
        )
    }

    fn consider(&mut self, urgency: Urgency, io: &mut Io<impl Sink>) {
        if self.undecided.is_some() {
            let [on, off] = [true, false]
                .map(|isaac| Side::BOTH.map(|side| self.weigh(side, &io.inboxes[side], isaac)));
            if let Some(isaac) = cipher::verdict(on, off, urgency) {
                self.decide(isaac, io);
            }
        }
    }

    fn decide(&mut self, isaac: bool, io: &mut Io<impl Sink>) {
        let Some(Undecided {
            start,
            started_us,
            arrivals,
            ..
        }) = self.undecided.take()
        else {
            return;
        };
        if !isaac {
            self.streams
                .0
                .iter_mut()
                .for_each(|stream| stream.keys = Keystream::off());
        }
        let now = io.time_us;
        io.sink.frame(
            started_us,
            Frame::GameStart(GameStart {
                isaac: Some(isaac),
                ..start
            }),
        );
        for (from, end, time_us) in arrivals {
            io.time_us = time_us;
            self.judge_overdue(io);
            self.frame_to(from, end, io);
        }
        io.time_us = now;
    }

    /// With nothing to weigh, there is no hurry.
    pub fn is_waiting(&self) -> bool {
        let pending = |undecided: &Undecided| {
            undecided
                .arrivals
                .iter()
                .any(|&(side, end, _)| end > self.streams[side].at.offset)
        };
        self.undecided.as_ref().is_some_and(pending)
            || self.streams.0.iter().any(Stream::is_waiting)
    }

    pub fn is_searching(&self) -> bool {
        self.streams
            .0
            .iter()
            .any(|stream| stream.is_blocked() || stream.awaits_verdict())
    }

    pub fn take_verdict(
        &mut self,
        ticket: Ticket,
        verdict: Option<Verdict>,
        io: &mut Io<impl Sink>,
    ) {
        self.streams[ticket.from].peer_is_decoded = false;
        self.streams[ticket.from].take_verdict(&self.protocol, ticket, verdict, io);
    }

    pub fn tick(&mut self, io: &mut Io<impl Sink>) {
        self.streams
            .0
            .iter_mut()
            .for_each(|stream| stream.tick(&self.protocol, io));
        if !self.is_waiting() {
            return;
        }
        let Some(undecided) = self.undecided.as_ref() else {
            return;
        };
        let last_us = undecided
            .arrivals
            .last()
            .map_or(0, |&(.., time_us)| time_us);
        if io.time_us >= undecided.started_us + PATIENCE_US {
            self.consider(Urgency::Final, io);
        } else if io.time_us >= last_us + PAUSE_US {
            self.consider(Urgency::Paused, io);
        }
    }

    pub fn close(&mut self, from: Side, io: &mut Io<impl Sink>) {
        self.consider(Urgency::Final, io);
        self.streams[from].stop(&self.protocol, Closing::SenderEnded, io);
    }

    /// Bytes of that side were lost.
    pub fn stop(&mut self, from: Side, io: &mut Io<impl Sink>) {
        self.consider(Urgency::Final, io);
        self.streams[from].stop(&self.protocol, Closing::BytesLost, io);
    }

    /// The last packets of the server, the latest first.
    pub fn last_sent(&self) -> impl Iterator<Item = &Seen> {
        self.streams[Side::Server].last_packets()
    }

    pub fn unfinished(&mut self, inbox: &Inbox) -> Option<(u64, Unfinished)> {
        let role = match self.undecided {
            Some(_) => [true, false]
                .into_iter()
                .find_map(|isaac| self.weigh(Side::Server, inbox, isaac).rewritable),
            None => self.streams[Side::Server]
                .begun(&self.protocol, inbox)
                .and_then(|def| def.role),
        };
        role.map(|role| (inbox.read_to(), Unfinished::Packet(role)))
    }
}
