//! One side's game packets.

use std::borrow::Cow;
use std::sync::Arc;

use super::belief::{Belief, Ending, Evidence};
use super::resync::Resync;
use super::secrecy;
use crate::decode::blame::{Effort, History, Input, Seen, Shape, Symptom};
use crate::decode::framing::{self, Cursor, Keystream, Next};
use crate::decode::split::{Frame, Inbox, Io, PacketFrame, Sink, Trust};
use crate::protocol::{PacketDef, Privacy, Protocol};
use crate::record::{Code, Fault, Finding, StreamStart};
use crate::wire::Side;

/// Old School's receive buffer, the largest of any client.
const MAX_PAYLOAD: usize = 40_000;
/// A packet that is unusually long is weighed by this many of its bytes, with this many packets before it.
const QUICK_SEARCH_BYTES: u64 = 128;
const QUICK_SEARCH_PACKETS: usize = 4;
/// Without ISAAC a wrong framing can heal, so a new opcode is weighed once this many packets have followed it.
const REVIEW_AFTER: u8 = 8;

pub struct Stream {
    pub(super) protocol: Arc<Protocol>,
    pub(super) from: Side,
    pub(super) seed: [i32; 4],
    pub keys: Keystream,
    pub at: Cursor,
    pub(super) start: Cursor,
    /// The offset that has been reached, which is short of the inbox's end while held arrivals are given in their order.
    pub(super) end: u64,
    pub(super) history: History,
    /// What is wrong with the packet at `at`.
    pub(super) fault: Option<Fault>,
    pub(super) recovered: bool,
    /// Packets to go until a review, or 0.
    pub(super) review_in: u8,
    /// The offset of the last packet that was doubted and cleared.
    pub(super) cleared: Option<u64>,
    pub(super) resync: Option<Resync>,
    pub(super) stopped: bool,
    /// The server's stays empty.
    pub(super) belief: Belief,
    pub(super) peer_is_decoded: bool,
    /// How many searches it has handed over, and how many packets all of its searches have weighed.
    pub(super) searches: u64,
    pub(super) steps_taken: usize,
    /// Set once no more bytes will come.
    closing: Option<Closing>,
}

/// Why no more bytes will come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    SenderEnded,
    BytesLost,
}

/// A packet that has been framed.
struct Framed<'a> {
    def: &'a PacketDef,
    payload: &'a [u8],
    after: Cursor,
    fault: Fault,
}

impl Stream {
    pub fn new(protocol: Arc<Protocol>, from: Side, seed: [i32; 4], start: StreamStart) -> Self {
        let at = Cursor {
            offset: start.offset,
            spent: start.spent,
        };
        let keys = Keystream::new(seed, from);
        let history = History::default();
        Self {
            protocol,
            from,
            seed,
            keys,
            at,
            start: at,
            end: at.offset,
            history,
            fault: Default::default(),
            recovered: Default::default(),
            review_in: Default::default(),
            cleared: Default::default(),
            resync: Default::default(),
            stopped: Default::default(),
            belief: Belief::default(),
            peer_is_decoded: true,
            searches: 0,
            steps_taken: 0,
            closing: None,
        }
    }

    /// Frames the packets that end at or before the offset `end`.
    pub fn advance(&mut self, protocol: &Protocol, end: u64, io: &mut Io<impl Sink>) {
        self.end = end;
        while !self.stopped {
            let progress = if self.is_blocked() {
                self.gather(protocol, io)
            } else {
                self.frame(protocol, io)
            };
            if !progress {
                let in_window = self.history.trim(self.at);
                let oldest = self
                    .belief
                    .oldest()
                    .filter(|held| held.offset < in_window.offset)
                    .unwrap_or(in_window);
                let inbox = &mut io.inboxes[self.from];
                inbox.seek(self.at.offset);
                inbox.forget_before(oldest.offset);
                return self.keys.forget_before(oldest.spent.saturating_sub(8));
            }
        }
        io.give_up(self.from, true);
    }

    pub(super) fn ending(&self) -> Ending {
        if self.stopped || self.is_blocked() {
            Ending::Lost
        } else if self.at.offset < self.end {
            Ending::InsidePacket
        } else {
            Ending::Whole
        }
    }

    /// Gives a verdict on the packets that have been held long enough by `now_us`.
    pub(super) fn judge_held(&mut self, protocol: &Protocol, now_us: u64, io: &mut Io<impl Sink>) {
        let ending = self.ending();
        loop {
            let table = &protocol.tables[self.from];
            let evidence = Evidence {
                table,
                keys: &mut self.keys,
                inbox: &io.inboxes[self.from],
                end: self.end,
            };
            let Some(verdict) = self.belief.judge_overdue(now_us, ending, evidence) else {
                return;
            };
            io.emit(Frame::Verdict(verdict));
        }
    }

    /// The framing has failed here, so the packets that are held, and any that are framed again up to here, may be garbage.
    pub(super) fn doubt_held(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) {
        self.belief.doubt_before(self.at.offset + 1);
        self.judge_held(protocol, u64::MAX, io);
    }

    /// Frames routine packets, and then one that is not. False once more bytes are needed.
    fn frame(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) -> bool {
        let table = &protocol.tables[self.from];
        let before = self.at;
        while self.fault.is_none() && self.review_in == 0 {
            let bytes = self.unframed(&io.inboxes[self.from]);
            let Next::Packet(extent) = framing::next(table, &mut self.keys, self.at.spent, bytes)
            else {
                break;
            };
            if !self
                .history
                .is_routine(extent.def.opcode, extent.payload_length)
                || extent.def.masked_from.is_some()
            {
                break;
            }
            let inbox = &io.inboxes[self.from];
            let payload = &bytes[extent.header_length()..extent.wire_length()];
            let packet = Framed {
                def: extent.def,
                payload,
                after: extent.after(self.at),
                fault: Fault::None,
            };
            self.emit(protocol, packet, inbox, io.sink, io.time_us);
        }
        if self.at != before {
            self.resync = None;
        }
        self.at.offset < self.end && self.frame_with_care(protocol, io)
    }

    #[inline]
    pub(super) fn unframed<'a>(&self, inbox: &'a Inbox) -> &'a [u8] {
        &inbox.from(self.at.offset)[..(self.end - self.at.offset) as usize]
    }

    #[inline(never)]
    fn frame_with_care(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) -> bool {
        let table = &protocol.tables[self.from];
        let inbox = &io.inboxes[self.from];
        let at = self.at;
        let bytes = self.unframed(inbox);
        let Some(opcode) = Shape::opcode(
            table,
            &mut self.keys,
            at,
            bytes,
            self.fault.unwrap_or_default(),
        ) else {
            return false;
        };
        let def = table.get(opcode.0);
        let fault = self
            .fault
            .unwrap_or_else(|| self.history.known_faults.of(opcode.0));
        let Some(shape) = Shape::of(def, fault) else {
            self.block(Symptom::UnknownOpcode(opcode.0), io.time_us);
            self.stopped = !io.sink.searches();
            io.inboxes[self.from].seek(at.offset);
            return true;
        };
        let Some(cut) = shape.cut(opcode, at, bytes) else {
            // A habit of being short cannot hold for a packet that is shorter still.
            return shape.size.length(&bytes[opcode.1..]).is_some_and(|length| {
                self.block(
                    Symptom::FalseLength {
                        opcode: opcode.0,
                        length,
                    },
                    io.time_us,
                );
                true
            });
        };
        let symptom = Symptom::FalseLength {
            opcode: cut.opcode,
            length: cut.length,
        };
        let searches = io.sink.searches();
        if cut.after.offset > self.end {
            if searches && self.resync.is_none() {
                self.resync = Some(Resync::stalled(symptom, io.time_us));
            }
            return false;
        }
        self.resync = None;
        // A garbage packet could hold secrets of those that it swallowed, so it is weighed before it is recorded.
        let doubted = searches && self.fault.is_none() && self.cleared != Some(at.offset);
        if doubted
            && shape.size.prefix_length() > 0
            && self.history.is_unusually_long(cut.opcode, cut.length)
        {
            let horizon = cut.after.offset.min(at.offset + QUICK_SEARCH_BYTES);
            if self.looks_wrong(protocol, inbox, horizon, QUICK_SEARCH_PACKETS) {
                self.block(symptom, io.time_us);
                return true;
            }
        }
        let payload = cut.unmasked(&mut self.keys, at, bytes);
        let mut def = def.map_or_else(
            || Cow::Owned(PacketDef::unnamed(cut.opcode, shape.size)),
            Cow::Borrowed,
        );
        if matches!(fault, Fault::MaskedFrom(_)) {
            // What is masked is nearly always a token.
            def = Cow::Owned(secrecy::secret(&def));
        }
        self.history.admit(cut.opcode, cut.length);
        self.emit(
            protocol,
            Framed {
                def: &def,
                payload: &payload,
                after: cut.after,
                fault,
            },
            inbox,
            io.sink,
            io.time_us,
        );
        if self.fault.take().is_some() {
            self.history.settled_to = self.at.offset;
        }
        let review = self.review_in == 1;
        self.review_in = self.review_in.saturating_sub(1);
        let mut latest =
            self.history
                .window()
                .iter()
                .rev()
                .take(if review { QUICK_SEARCH_PACKETS } else { 1 });
        let has_news = latest.any(|packet| self.history.count(packet.opcode) == 1);
        if has_news && self.review_in == 0 && searches && !self.keys.is_on() {
            self.review_in = REVIEW_AFTER;
        }
        if review
            && self.looks_wrong(
                protocol,
                inbox,
                self.at.offset,
                usize::from(REVIEW_AFTER) + QUICK_SEARCH_PACKETS,
            )
        {
            self.block(Symptom::Nonsense, io.time_us);
        }
        if cut.length > MAX_PAYLOAD && self.from == Side::Server {
            let message = format!(
                "{def} has {} bytes, but no client's buffer holds over {MAX_PAYLOAD}",
                cut.length
            );
            let finding =
                Finding::warning(Code::OversizedPacket, message).next("Send it in parts.");
            io.report(finding.at_packet(self.from, at.offset, cut.opcode));
        }
        true
    }

    #[inline(always)]
    fn emit(
        &mut self,
        protocol: &Protocol,
        packet: Framed,
        inbox: &Inbox,
        sink: &mut impl Sink,
        time_us: u64,
    ) {
        let Framed {
            def,
            payload,
            after,
            fault,
        } = packet;
        let from = self.from;
        let wire = self.at.offset..after.offset;
        let length = payload.len() as u32;
        let cuts = from == Side::Client
            && secrecy::cuts_password(sink.password(), inbox, &wire, &self.history, def.opcode);
        let hidden = cuts.then(|| Box::new(secrecy::secret(def)));
        let header_length = (wire.end - wire.start - u64::from(length)) as u8;
        self.history.push(Seen {
            at: self.at,
            time_us,
            length,
            opcode: def.opcode,
            header_length,
        });
        let trust = match from {
            _ if !fault.leaves_payload_alone() => Trust::Doubted,
            Side::Client if sink.searches() => Trust::AwaitsVerdict,
            _ => Trust::Sound,
        };
        let frame = PacketFrame {
            protocol,
            from,
            def: hidden.as_deref().unwrap_or(def),
            payload,
            wire,
            recovered: self.recovered,
            trust,
            peer_is_decoded: self.peer_is_decoded,
        };
        sink.frame(time_us, Frame::Packet(frame));
        if trust == Trust::AwaitsVerdict {
            self.belief.hold(self.at, after.offset, time_us);
            let evidence = Evidence {
                table: &protocol.tables[from],
                keys: &mut self.keys,
                inbox,
                end: self.end,
            };
            if let Some(verdict) = self.belief.judge_followed(evidence) {
                sink.frame(time_us, Frame::Verdict(verdict));
            }
        }
        self.at = after;
    }

    pub(super) fn input<'a>(
        &'a self,
        protocol: &'a Protocol,
        inbox: &'a Inbox,
        horizon: u64,
        paused: bool,
    ) -> Input<'a> {
        let first = self
            .history
            .window()
            .front()
            .map_or(self.at, |oldest| oldest.at)
            .offset;
        let table = &protocol.tables[self.from];
        let bytes = &inbox.from(first)[..(horizon - first) as usize];
        Input {
            table,
            history: &self.history,
            bytes,
            first,
            at: self.at,
            paused,
        }
    }

    fn looks_wrong(
        &mut self,
        protocol: &Protocol,
        inbox: &Inbox,
        horizon: u64,
        depth: usize,
    ) -> bool {
        if !self.can_afford_search() {
            return false;
        }
        self.history.trim(self.at);
        let mut keys = std::mem::take(&mut self.keys);
        let verdict = self
            .input(protocol, inbox, horizon, false)
            .search(&mut keys, Effort::Quick(depth));
        self.keys = keys;
        self.steps_taken += verdict.steps;
        verdict.convicts(self.keys.is_on())
    }

    /// The packet whose opcode is in and whose payload is not.
    pub fn begun<'a>(&mut self, protocol: &'a Protocol, inbox: &Inbox) -> Option<&'a PacketDef> {
        match framing::next(
            &protocol.tables[self.from],
            &mut self.keys,
            self.at.spent,
            inbox.unread(),
        ) {
            Next::Partial(def) if !self.stopped => def,
            _ => None,
        }
    }

    /// No more bytes will be framed.
    pub fn stop(&mut self, protocol: &Protocol, closing: Closing, io: &mut Io<impl Sink>) {
        self.closing = Some(closing);
        self.wind_up(protocol, io);
    }

    /// Hands over what is left of a stream that is closing, once its searches are done.
    pub(super) fn wind_up(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) {
        let Some(closing) = self.closing else { return };
        self.conclude(protocol, closing == Closing::SenderEnded, io);
        if self.awaits_verdict() {
            return;
        }
        self.judge_held(protocol, u64::MAX, io);
        let begun = self.begun(protocol, &io.inboxes[self.from]);
        io.give_up(
            self.from,
            begun.is_none_or(|def| def.strictest_privacy() != Some(Privacy::Secret)),
        );
        (self.stopped, self.resync) = (true, None);
    }

    pub fn last_packets(&self) -> impl Iterator<Item = &Seen> {
        self.history.window().iter().rev()
    }
}
