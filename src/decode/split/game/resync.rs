//! What a stream does once its framing is in doubt: gathers evidence, searches, and goes on or gives up.

use super::secrecy;
use super::stream::Stream;
use crate::decode::blame::{
    Candidate, Effort, Job, Messages, Symptom, Ticket, Verdict, can_repeat,
};
use crate::decode::framing::{Cursor, Keystream};
use crate::decode::split::{Frame, Inbox, Io, Sink, cipher};
use crate::protocol::Protocol;
use crate::record::{Code, Correction, Fault, Finding, Retract, Severity};

/// The search runs on this many bytes after the symptom, and on four times as many each time that they are too few.
const FIRST_EVIDENCE: u64 = 128;
const MAX_EVIDENCE: u64 = 32 << 10;
/// Live, it also runs this often while bytes come, up to a number of times. From the third, a guess is reported.
const INTERVAL_US: u64 = 250_000;
const MAX_ROUNDS: u8 = 16;
const ROUNDS_TO_GUESS: u8 = 3;
/// A side that needs more corrections is not decoded further.
const MAX_CORRECTIONS: usize = 256;
/// How many packets one side's searches may weigh in all: about a second of work, and more as the session goes on.
const BUDGET_STEPS: usize = 4_000_000;
const BUDGET_STEPS_PER_BYTE: usize = 4;
/// With more bytes than this waiting for a search that runs elsewhere, it is given up.
const MAX_WAITING_BYTES: u64 = 1 << 20;
/// With this many bytes of evidence, a reading that has not convinced is wrong.
const AMPLE_EVIDENCE: u64 = 1024;
/// The lead that it takes to switch ISAAC for one side.
const OTHER_CIPHER_BITS: f32 = 32.0;
/// The chance from which the likeliest reading has no rival worth waiting for.
const CERTAIN: f32 = 0.99;

pub struct Resync {
    symptom: Symptom,
    time_us: u64,
    /// Framing waits for the outcome. Otherwise a packet is merely not whole yet.
    blocks: bool,
    evidence: u64,
    due_us: Option<u64>,
    rounds: u8,
    searched_to: u64,
    /// The offset that the last reported guess blamed.
    guessed: Option<u64>,
    /// The search that is running elsewhere.
    pending: Option<(Ticket, Request)>,
    /// Whether the search on all the evidence has begun.
    is_concluded: bool,
}

/// What a search was asked.
#[derive(Clone, Copy)]
struct Request {
    /// The offset at which the evidence ends.
    horizon: u64,
    /// Whether the sender stopped there.
    paused: bool,
    patience: Patience,
}

impl Resync {
    pub fn stalled(symptom: Symptom, time_us: u64) -> Self {
        Self {
            symptom,
            time_us,
            blocks: false,
            evidence: FIRST_EVIDENCE,
            due_us: None,
            rounds: 0,
            searched_to: 0,
            guessed: None,
            pending: None,
            is_concluded: false,
        }
    }
}

/// How much longer the evidence may grow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Patience {
    Plenty,
    Little,
    None,
}

impl Stream {
    pub(super) fn block(&mut self, symptom: Symptom, time_us: u64) {
        self.resync = Some(Resync {
            blocks: true,
            ..Resync::stalled(symptom, time_us)
        });
    }

    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.resync.as_ref().is_some_and(|resync| resync.blocks)
    }

    /// Whether a search for it is running elsewhere.
    pub fn awaits_verdict(&self) -> bool {
        self.resync
            .as_ref()
            .is_some_and(|resync| resync.pending.is_some())
    }

    pub(super) fn can_afford_search(&self) -> bool {
        let framed = (self.at.offset - self.start.offset) as usize;
        self.steps_taken < BUDGET_STEPS.saturating_add(framed.saturating_mul(BUDGET_STEPS_PER_BYTE))
    }

    /// Searches at fixed offsets, so that it does not matter how the bytes were cut. False once more are needed.
    pub(super) fn gather(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) -> bool {
        if self.awaits_verdict() {
            return self.end - self.at.offset > MAX_WAITING_BYTES
                && self.abandon_search(protocol, io);
        }
        let Some(resync) = self
            .resync
            .as_mut()
            .filter(|resync| self.at.offset + resync.evidence <= self.end)
        else {
            return false;
        };
        let (horizon, patience) = match resync.evidence {
            MAX_EVIDENCE.. => (self.at.offset + MAX_EVIDENCE, Patience::None),
            bytes => (
                self.at.offset + bytes,
                if bytes < AMPLE_EVIDENCE {
                    Patience::Plenty
                } else {
                    Patience::Little
                },
            ),
        };
        resync.evidence *= 4;
        self.examine(
            protocol,
            Request {
                horizon,
                paused: false,
                patience,
            },
            io,
        );
        true
    }

    pub fn is_waiting(&self) -> bool {
        let open =
            |it: &Resync| it.searched_to < self.end || it.blocks && it.rounds < ROUNDS_TO_GUESS;
        !self.stopped
            && !self.awaits_verdict()
            && self
                .resync
                .as_ref()
                .is_some_and(|resync| resync.rounds < MAX_ROUNDS && open(resync))
    }

    pub fn tick(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) {
        if !self.is_waiting() {
            return;
        }
        let Some(resync) = self.resync.as_mut() else {
            return;
        };
        // Counted from a tick, since a recorder that lags gets bytes long after they came.
        let next_us = io.time_us.saturating_add(INTERVAL_US);
        if io.time_us < *resync.due_us.get_or_insert(next_us) {
            return;
        }
        (resync.due_us, resync.rounds, resync.searched_to) =
            (Some(next_us), resync.rounds + 1, self.end);
        let patience = if resync.blocks && resync.rounds == MAX_ROUNDS {
            Patience::None
        } else {
            Patience::Little
        };
        if self.examine(
            protocol,
            Request {
                horizon: self.horizon(),
                paused: true,
                patience,
            },
            io,
        ) {
            self.advance(protocol, self.end, io);
        }
    }

    /// No more evidence will come, so each resync gets a last search. One may still be running elsewhere after this.
    pub(super) fn conclude(&mut self, protocol: &Protocol, paused: bool, io: &mut Io<impl Sink>) {
        while !self.stopped
            && let Some(resync) = self
                .resync
                .as_mut()
                .filter(|it| !it.is_concluded && it.pending.is_none())
        {
            resync.is_concluded = true;
            if self.examine(
                protocol,
                Request {
                    horizon: self.horizon(),
                    paused,
                    patience: Patience::None,
                },
                io,
            ) {
                self.advance(protocol, self.end, io);
            }
        }
    }

    /// Takes the outcome of a search that ran elsewhere. `None` if it never will.
    pub fn take_verdict(
        &mut self,
        protocol: &Protocol,
        ticket: Ticket,
        verdict: Option<Verdict>,
        io: &mut Io<impl Sink>,
    ) {
        let pending = self
            .resync
            .as_mut()
            .and_then(|resync| resync.pending.take_if(|(own, _)| *own == ticket));
        let Some((_, request)) = pending else { return };
        match verdict {
            Some(verdict) => self.weigh_verdict(protocol, request, verdict, io),
            None => self.abandon_search(protocol, io),
        };
        self.advance(protocol, self.end, io);
        self.wind_up(protocol, io);
    }

    /// True if that ends the resync. A packet that is merely not whole yet goes on waiting.
    fn abandon_search(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) -> bool {
        if !self.is_blocked() {
            if let Some(resync) = &mut self.resync {
                resync.rounds = MAX_ROUNDS;
                resync.is_concluded = true;
            }
            return false;
        }
        let finding = self
            .messages(protocol)
            .map(|messages| messages.unsearched());
        self.report(finding.into_iter().collect(), io);
        self.give_up(protocol, self.at.offset, io);
        true
    }

    fn horizon(&self) -> u64 {
        self.end.min(self.at.offset + MAX_EVIDENCE)
    }

    /// True if the resync is over.
    fn examine(&mut self, protocol: &Protocol, request: Request, io: &mut Io<impl Sink>) -> bool {
        self.history.trim(self.at);
        if !self.can_afford_search() {
            return self.abandon_search(protocol, io);
        }
        let mut keys = std::mem::take(&mut self.keys);
        let paused = request.paused && request.horizon == self.end;
        let input = self.input(protocol, &io.inboxes[self.from], request.horizon, paused);
        if !io.sink.defers_searches() {
            let verdict = input.search(&mut keys, Effort::Full);
            self.keys = keys;
            return self.weigh_verdict(protocol, request, verdict, io);
        }
        let ticket = Ticket {
            from: self.from,
            number: self.searches,
        };
        let job = Job::new(ticket, self.protocol.clone(), &input, keys.clone());
        self.keys = keys;
        self.searches += 1;
        io.emit(Frame::Search(Box::new(job)));
        if let Some(resync) = &mut self.resync {
            resync.pending = Some((ticket, request));
        }
        false
    }

    /// True if the resync is over.
    fn weigh_verdict(
        &mut self,
        protocol: &Protocol,
        request: Request,
        verdict: Verdict,
        io: &mut Io<impl Sink>,
    ) -> bool {
        let Some(&Resync {
            symptom,
            blocks,
            rounds,
            ..
        }) = self.resync.as_ref()
        else {
            return false;
        };
        let Request {
            horizon, patience, ..
        } = request;
        self.steps_taken += verdict.steps;
        if let Some(keys) = self.other_cipher(protocol, &io.inboxes[self.from], horizon, &verdict) {
            let finding = self
                .messages(protocol)
                .map(|messages| messages.one_way_isaac(keys.is_on()));
            finding.into_iter().for_each(|finding| io.report(finding));
            let fault = Fault::Isaac(keys.is_on());
            self.keys = keys;
            self.resume(
                protocol,
                self.start,
                Correction {
                    opcode: 0,
                    fault,
                    repeats: false,
                },
                io,
            );
            self.fault = None;
            return true;
        }
        let table = &protocol.tables[self.from];
        let convicted = if verdict.convicts(self.keys.is_on()) {
            verdict.best()
        } else {
            None
        };
        // An unknown opcode may come again and settle its size.
        let settled = |best: &&Candidate| match patience {
            Patience::Plenty if table.get(best.opcode).is_none() => {
                verdict.chance(|it| it.bits == best.bits) > CERTAIN
            }
            Patience::Plenty | Patience::Little => verdict.agrees(),
            Patience::None => true,
        };
        if let Some(best) = convicted.filter(settled)
            && self.history.corrections() < MAX_CORRECTIONS
        {
            self.correct(protocol, &verdict, best, io);
            return true;
        }
        let hopeful = verdict
            .best()
            .filter(|best| best.end.is_some() && horizon < self.at.offset + AMPLE_EVIDENCE);
        let guess = convicted.or(hopeful);
        let findings = |stream: &Self| {
            let worded = |it: Messages| {
                if guess.is_some() {
                    it.findings(&verdict, false)
                } else {
                    vec![it.unexplained()]
                }
            };
            stream.messages(protocol).map(worded).unwrap_or_default()
        };
        if verdict.plain_holds && convicted.is_none() {
            if blocks {
                (self.resync, self.cleared) = (None, Some(self.at.offset));
            } else if patience == Patience::None && guess.is_some() && verdict.lead() > 0.0 {
                let first = findings(self).into_iter().take(1);
                let doubt = |it: Finding| {
                    let code = if it.code == Code::UnknownSizes {
                        it.code
                    } else {
                        Code::PossibleDesync
                    };
                    Finding {
                        code,
                        severity: Severity::Warning,
                        ..it
                    }
                };
                self.report(first.map(doubt).collect(), io);
            }
            return blocks;
        }
        if patience == Patience::None {
            self.report(findings(self), io);
            let desync = guess
                .filter(|best| table.get(best.opcode).is_some() && symptom != Symptom::Nonsense);
            self.give_up(protocol, desync.map_or(self.at, |best| best.at).offset, io);
            return true;
        }
        if rounds >= ROUNDS_TO_GUESS
            && self
                .resync
                .as_ref()
                .is_some_and(|resync| resync.guessed.is_none())
        {
            self.report(findings(self), io);
        }
        false
    }

    fn messages<'a>(&'a self, protocol: &'a Protocol) -> Option<Messages<'a>> {
        let &Resync {
            symptom, time_us, ..
        } = self.resync.as_ref()?;
        Some(Messages {
            protocol,
            from: self.from,
            history: &self.history,
            symptom,
            offset: self.at.offset,
            time_us,
        })
    }

    /// Unless an earlier guess has named the same packet.
    fn report(&mut self, findings: Vec<Finding>, io: &mut Io<impl Sink>) {
        let blamed = findings.first().and_then(|first| first.offset);
        if self
            .resync
            .as_mut()
            .is_none_or(|resync| std::mem::replace(&mut resync.guessed, blamed) != blamed)
        {
            findings.into_iter().for_each(|finding| io.report(finding));
        }
    }

    /// The opposite of the cipher in use, if that frames this side from its first packet and no fault does as well.
    fn other_cipher(
        &self,
        protocol: &Protocol,
        inbox: &Inbox,
        horizon: u64,
        verdict: &Verdict,
    ) -> Option<Keystream> {
        let input = self.input(protocol, inbox, horizon, false);
        if input.first != self.start.offset || self.history.corrections() > 0 {
            return None;
        }
        let mut keys = if self.keys.is_on() {
            Keystream::off()
        } else {
            Keystream::new(self.seed, self.from)
        };
        let weigh =
            |keys: &mut Keystream| cipher::weigh(input.table, keys, self.start, input.bytes, None);
        let other = weigh(&mut keys);
        let own = weigh(&mut self.keys.clone());
        (!other.refuted && other.bits > OTHER_CIPHER_BITS + own.bits.max(verdict.lead()).max(0.0))
            .then_some(keys)
    }

    fn correct(
        &mut self,
        protocol: &Protocol,
        verdict: &Verdict,
        best: &Candidate,
        io: &mut Io<impl Sink>,
    ) {
        let &Candidate {
            at, opcode, fault, ..
        } = best;
        let is_wrap = |fault| matches!(fault, Fault::Longer(extra) if extra % 256 == 0);
        let told = self
            .history
            .faults_of(opcode)
            .any(|known| known == fault || is_wrap(known) && is_wrap(fault));
        if !told && fault != Fault::None {
            let findings = self
                .messages(protocol)
                .map(|messages| messages.findings(verdict, true));
            self.report(findings.unwrap_or_default(), io);
        }
        self.history.retract(at.offset);
        let always = best.spared == 0 && (best.again > 0 || self.history.last_had(opcode, fault));
        let repeats = protocol.packet(self.from, opcode).is_none()
            || always && !is_wrap(fault) && fault != Fault::None && can_repeat(fault);
        self.resume(
            protocol,
            at,
            Correction {
                opcode,
                fault,
                repeats,
            },
            io,
        );
    }

    fn resume(
        &mut self,
        protocol: &Protocol,
        at: Cursor,
        correction: Correction,
        io: &mut Io<impl Sink>,
    ) {
        self.doubt_held(protocol, io);
        self.history.retract(at.offset);
        self.history.correct(correction);
        io.emit(Frame::Retract(Retract {
            from: self.from,
            offset: at.offset,
            correction: Some(correction),
        }));
        (self.at, self.fault, self.recovered) = (at, Some(correction.fault), true);
        (self.resync, self.review_in) = (None, 0);
    }

    /// Voids the packets from `offset` on, and hands over their bytes and all others as not understood.
    fn give_up(&mut self, protocol: &Protocol, offset: u64, io: &mut Io<impl Sink>) {
        self.doubt_held(protocol, io);
        io.emit(Frame::FramingLost(self.from));
        let from = self.from;
        let input = self.input(protocol, &io.inboxes[self.from], self.end, false);
        let mut bytes = input.bytes.to_vec();
        let first = input.first;
        secrecy::blank(
            &mut bytes,
            first,
            &self.history,
            input.table,
            io.sink.password(),
        );
        if offset < self.at.offset {
            io.emit(Frame::Retract(Retract {
                from,
                offset,
                correction: None,
            }));
        }
        io.emit(Frame::Undecoded {
            from,
            offset,
            bytes: &bytes[(offset - first) as usize..],
            keep: true,
        });
        io.inboxes[from].seek(self.end);
        (self.stopped, self.resync) = (true, None);
    }
}
