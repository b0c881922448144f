//! Puts one fault into a recorded session, and counts how often its packet is blamed.

use std::sync::Arc;

use rand::prelude::*;
use runetap::analysis::check::Findings;
use runetap::decode::Settings;
use runetap::decode::blame::FaultyWriter;
use runetap::protocol::{PacketDef, Protocol, Size};
use runetap::record::{Body, Correction, Fault, Packet, RecordRef};
use runetap::wire::Side::{Client, Server};

use crate::percent;
use crate::support::{Turns, decode, lines, packets, recorded};

const CASES: [&str; 11] = [
    "727-world",
    "742-reconnect",
    "742-world",
    "751-lobby",
    "751-lobby-isaac",
    "751-world",
    "751-world-isaac",
    "osrs-1-no-crypto",
    "osrs-1-play",
    "osrs-235-reconnect",
    "osrs-240-js5-world",
];
const TRIALS: usize = 200;
/// A fault needs packets before it to be told from a wrong key, and packets after it to show.
const MARGIN: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    FewBytes,
    EveryPacket,
    ManyBytes,
    OtherSize,
    Wrapped,
    Mask,
    SkippedKeys,
    PlainOpcode,
}

const KINDS: [(Kind, &str); 8] = [
    (Kind::FewBytes, "1 to 4 bytes too long or short"),
    (Kind::EveryPacket, "The same in every packet of its opcode"),
    (Kind::ManyBytes, "5 to 40 bytes too long or short"),
    (Kind::OtherSize, "Fixed, var-byte and var-short mixed up"),
    (Kind::Wrapped, "A wrapped length"),
    (Kind::Mask, "A payload masked, or not"),
    (Kind::SkippedKeys, "An ISAAC value skipped or used twice"),
    (Kind::PlainOpcode, "A plain opcode"),
];

impl Kind {
    fn needs_isaac(self) -> bool {
        matches!(self, Self::Mask | Self::SkippedKeys | Self::PlainOpcode)
    }

    /// `None` if this packet cannot have such a fault.
    fn fault(self, def: &PacketDef, length: usize, random: &mut StdRng) -> Option<Fault> {
        let sign = if random.random() { 1 } else { -1 };
        let fault = match self {
            Self::FewBytes | Self::EveryPacket => Fault::Longer(sign * random.random_range(1..=4)),
            Self::ManyBytes => Fault::Longer(sign * random.random_range(5..=40)),
            Self::OtherSize if def.size == Size::VarByte => Fault::Size(-2),
            Self::OtherSize if length <= 255 => Fault::Size(-1),
            Self::Wrapped if def.size == Size::VarByte => Fault::Longer(256),
            Self::Mask if def.masked_from.is_some() => Fault::Unmasked,
            Self::Mask if def.size.prefix_length() > 0 && length > 0 => Fault::MaskedFrom(0),
            Self::SkippedKeys => Fault::SkippedKeys(sign as i8),
            Self::PlainOpcode => Fault::PlainOpcode,
            _ => return None,
        };
        (!matches!(fault, Fault::Longer(extra) if length as i32 + extra < 0)).then_some(fault)
    }
}

/// A recorded connection, and the server's packets in it.
struct Session {
    settings: Settings,
    turns: Turns,
    protocol: Arc<Protocol>,
    seed: [i32; 4],
    /// ISAAC values before the first packet.
    spent: u64,
    has_isaac: bool,
    packets: Vec<Packet>,
}

impl Session {
    fn of(settings: &Settings, turns: Turns) -> Option<Self> {
        let records = decode(settings.clone(), [&turns]);
        let login = records.iter().find_map(|it| {
            if let Body::Login(login) = &it.body {
                Some(login)
            } else {
                None
            }
        })?;
        let start = records.iter().find_map(|it| {
            if let Body::GameStart(at) = &it.body {
                Some(at)
            } else {
                None
            }
        })?;
        let has_isaac = start.isaac?;
        let packets: Vec<_> = packets(&records)
            .into_iter()
            .filter(|it| it.from == Server)
            .cloned()
            .collect();
        (packets.len() > 2 * MARGIN).then(|| Self {
            settings: settings.clone(),
            protocol: Protocol::builtin(&login.protocol).unwrap(),
            seed: login.seed,
            spent: start.server.spent,
            has_isaac,
            packets,
            turns,
        })
    }

    /// The turns with the fault in them, and the offset of its packet.
    fn with_fault(&self, nth: usize, correction: Correction, random: &mut StdRng) -> (Turns, u64) {
        let server = self
            .turns
            .iter()
            .filter(|(from, _)| *from == Server)
            .flat_map(|(_, bytes)| bytes);
        let mut sent: Vec<u8> = server
            .take(self.packets[0].offset.unwrap() as usize)
            .copied()
            .collect();
        let mut writer = FaultyWriter::new(Server, self.seed, self.has_isaac, self.spent);
        let mut offset = 0;
        for (at, packet) in self.packets.iter().enumerate() {
            let mut payload = packet.payload.clone().unwrap().0;
            if at == nth {
                offset = sent.len() as u64;
                writer.correct(correction);
            }
            let is_faulty =
                at == nth || at > nth && correction.repeats && packet.opcode == correction.opcode;
            if let (true, Fault::Longer(extra)) = (is_faulty, correction.fault) {
                payload.resize_with(payload.len().saturating_add_signed(extra as isize), || {
                    random.random()
                });
            }
            writer.write(
                &self.protocol.tables[Server],
                packet.opcode,
                &payload,
                &mut sent,
            );
        }

        let mut rest = sent.into_iter();
        let mut turns = self.turns.clone();
        for (_, bytes) in turns.iter_mut().filter(|(from, _)| *from != Client) {
            *bytes = rest.by_ref().take(bytes.len()).collect();
        }
        turns.push((Server, rest.collect()));
        (turns, offset)
    }

    /// The offsets that are blamed, the likeliest first.
    fn blamed(&self, turns: &Turns) -> Vec<u64> {
        let mut findings = Findings::default();
        for line in String::from_utf8(lines(self.settings.clone(), [turns]))
            .unwrap()
            .lines()
        {
            findings.note(&RecordRef::parse(line).unwrap()).unwrap();
        }
        let listed = findings.listed();
        let desyncs = crate::support::findings(&listed, "")
            .into_iter()
            .filter(|it| it.code.as_str().ends_with("desync"));
        desyncs.filter_map(|finding| finding.offset).collect()
    }
}

pub fn run() {
    let cases = CASES.into_iter().map(recorded);
    let sessions: Vec<_> = cases
        .flat_map(|(settings, connections)| {
            connections
                .into_iter()
                .filter_map(move |it| Session::of(&settings, it))
        })
        .collect();
    println!("\n| Fault | ISAAC on | ISAAC off |\n|---|---|---|");
    for (kind, words) in KINDS {
        let (on, off): (Vec<_>, Vec<_>) = sessions.iter().partition(|session| session.has_isaac);
        let without = if kind.needs_isaac() {
            String::new()
        } else {
            measure(kind, &off)
        };
        println!("| {words} | {} | {without} |", measure(kind, &on));
    }
}

/// The shares of faults that were blamed first, among the first three, and on other packets only.
fn measure(kind: Kind, sessions: &[&Session]) -> String {
    let mut random = StdRng::seed_from_u64(kind as u64);
    let mut trials = 0;
    let mut first = 0;
    let mut among_three = 0;
    let mut elsewhere = 0;
    while trials < TRIALS {
        let session = sessions.choose(&mut random).unwrap();
        let nth = random.random_range(MARGIN..session.packets.len() - MARGIN);
        let Packet { opcode, length, .. } = session.packets[nth];
        let Some(fault) = kind.fault(
            session.protocol.packet(Server, opcode).unwrap(),
            length,
            &mut random,
        ) else {
            continue;
        };
        let correction = Correction {
            opcode,
            fault,
            repeats: kind == Kind::EveryPacket,
        };
        let (turns, offset) = session.with_fault(nth, correction, &mut random);
        let blamed = session.blamed(&turns);
        let rank = blamed.iter().take(3).position(|&it| it == offset);
        trials += 1;
        first += usize::from(rank == Some(0));
        among_three += usize::from(rank.is_some());
        elsewhere += usize::from(rank.is_none() && !blamed.is_empty());
    }
    [first, among_three, elsewhere]
        .map(|count| percent(count, trials))
        .join(", ")
}
