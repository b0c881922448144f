//! What a verdict means to the developer.

use super::{Candidate, History, Verdict};
use crate::protocol::{Protocol, Size, Table};
use crate::record::{Code, Fault, Finding, Severity, bytes, clock};
use crate::wire::Side;

const MAX_BLAMED: usize = 3;
/// With a table that has gaps, a packet is blamed only if an unknown opcode is less likely than this. Its
/// finding then gives that reading as a rival.
const MAX_CHANCE_OF_GAP: f32 = 0.5;
const GET_SIZES: &str =
    "Pass --protocol CLIENT.jar, or pool several captures with `runetap protocol learn`.";

/// What showed that the framing was wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    UnknownOpcode(u16),
    /// A packet's length is more than has come, or covers what looks like other packets.
    FalseLength {
        opcode: u16,
        length: usize,
    },
    Nonsense,
}

pub struct Messages<'a> {
    pub protocol: &'a Protocol,
    pub from: Side,
    pub history: &'a History,
    pub symptom: Symptom,
    /// Where and when the symptom showed.
    pub offset: u64,
    pub time_us: u64,
}

/// `IF_SETOBJECT (opcode 1)`, or `opcode 1`.
pub fn label(table: &Table, opcode: u16) -> String {
    table
        .get(opcode)
        .map_or_else(|| format!("opcode {opcode}"), ToString::to_string)
}

/// What gives an opcode a size in a revision file.
fn revision_lines(from: Side, opcode: u16, size: i32) -> String {
    format!("[{from}]\n{opcode} = {{ size = {size} }}")
}

fn size_in_words(size: i32) -> String {
    match size {
        -1 => "a one-byte length (var-byte)".into(),
        -2 => "a two-byte length (var-short)".into(),
        _ => format!("a fixed size of {}", bytes(size as u64)),
    }
}

fn percent(chance: f32) -> String {
    match (chance * 100.0).round() {
        ..1.0 => "under 1%".into(),
        100.0.. => "over 99%".into(),
        percent => format!("about {percent}%"),
    }
}

impl Messages<'_> {
    fn table(&self) -> &Table {
        &self.protocol.tables[self.from]
    }

    fn is_unknown(&self, candidate: &Candidate) -> bool {
        self.table().get(candidate.opcode).is_none()
    }

    /// One finding for each packet that could be at fault, the likeliest first. `goes_on` says that the best is applied.
    pub fn findings(&self, verdict: &Verdict, goes_on: bool) -> Vec<Finding> {
        let mut blamed: Vec<&Candidate> = Vec::new();
        for candidate in verdict
            .candidates
            .iter()
            .filter(|candidate| candidate.fault != Fault::None)
        {
            if blamed
                .iter()
                .all(|known| known.at.offset != candidate.at.offset)
            {
                blamed.push(candidate);
            }
        }
        let Some(&best) = blamed.first() else {
            return vec![self.unexplained()];
        };
        if !self.is_unknown(best) && self.rests_on_guesses(verdict, best) {
            return vec![self.unknown_sizes(best, goes_on)];
        }
        // Where the table has gaps, an unknown opcode is no fault, so a less likely desync is only mentioned.
        let no_fault = self.is_unknown(best) && !self.table().complete;
        let rivals = blamed[1..]
            .iter()
            .filter(|rival| !no_fault && !self.is_unknown(rival))
            .take(MAX_BLAMED - 1);
        let mut findings: Vec<_> = [&best]
            .into_iter()
            .chain(rivals)
            .map(|it| self.finding(verdict, it, goes_on))
            .collect();
        let others = verdict
            .candidates
            .iter()
            .skip(1)
            .filter(|other| other.fault != Fault::None);
        for other in others
            .filter(|other| other.bits > best.bits - 7.0)
            .take(MAX_BLAMED)
        {
            let chance = percent(verdict.chance(|it| (it.at, it.fault) == (other.at, other.fault)));
            findings[0].evidence.push(format!(
                "the bytes also fit this, less likely ({chance}): {}",
                self.fault(other).0
            ));
        }
        for rival in &mut findings[1..] {
            rival.message.insert_str(0, "or, less likely: ");
        }
        findings
    }

    /// Whether a size that the table lacks could be what went wrong, so that no packet may be blamed.
    fn rests_on_guesses(&self, verdict: &Verdict, best: &Candidate) -> bool {
        let has_guessed = self
            .history
            .counts()
            .any(|(opcode, _)| self.table().get(opcode).is_none());
        let could_be_a_gap = verdict.chance(|rival| self.is_unknown(rival)) > MAX_CHANCE_OF_GAP;
        !self.table().complete && (has_guessed || best.guesses > 0 || could_be_a_gap)
    }

    fn unknown_sizes(&self, best: &Candidate, goes_on: bool) -> Finding {
        let from = self.from;
        let name = &self.protocol.name;
        let message = format!(
            "the {from}'s packets stop framing at {}. {name} lacks some sizes, so runetap cannot tell whether a packet \
             was wrong",
            clock(self.time_us)
        );
        let severity = if goes_on {
            Severity::Warning
        } else {
            Severity::Error
        };
        let outcome = if goes_on {
            "decoding goes on as if"
        } else {
            "the rest is not decoded; it may be that"
        };
        Finding::new(severity, Code::UnknownSizes, message)
            .because(self.symptom().replacen(" then", "", 1))
            .because(format!("{outcome} {}", self.fault(best).0))
            .at_packet(from, best.at.offset, best.opcode)
            .next(GET_SIZES)
    }

    fn finding(&self, verdict: &Verdict, candidate: &Candidate, goes_on: bool) -> Finding {
        let (message, step) = self.fault(candidate);
        let unknown = self.is_unknown(candidate);
        let severity = if unknown && goes_on && !self.table().complete {
            Severity::Warning
        } else {
            Severity::Error
        };
        let mut finding = if unknown {
            Finding::new(severity, Code::UnknownOpcode, message)
        } else {
            Finding::error(Code::Desync, message)
        };
        if !unknown {
            finding = finding.because(self.symptom());
        }
        let Candidate {
            packets,
            again,
            assumed,
            ..
        } = *candidate;
        let mut fit = format!("read this way, the {packets} packets after it frame");
        if again > 0 {
            fit += &format!(", {again} of them with the same fault");
        }
        if assumed > 0 {
            fit += &format!(", given {assumed} more corrections");
        }
        let chance =
            verdict.chance(|it| it.at == candidate.at && (!unknown || it.fault == candidate.fault));
        finding = finding.because(fit).because(match (goes_on, chance < 0.9) {
            (true, false) => format!("the chance that this is it: {}", percent(chance)),
            (true, true) => format!(
                "the bytes cannot decide; the chance that this is it: {}",
                percent(chance)
            ),
            (false, _) => {
                format!(
                    "too little follows to be sure, or to decode the rest; the chance is {}",
                    percent(chance)
                )
            }
        });
        finding
            .at_packet(self.from, candidate.at.offset, candidate.opcode)
            .next(step)
    }

    fn symptom(&self) -> String {
        let reader = self.from.other();
        let offset = self.offset;
        match self.symptom {
            Symptom::UnknownOpcode(opcode) => {
                format!(
                    "the {reader} then reads opcode {opcode} at offset {offset}, which {} lacks",
                    self.protocol.name
                )
            }
            Symptom::FalseLength { opcode, length } => format!(
                "the {reader} then takes the bytes at offset {offset} for {} and waits for {}",
                label(self.table(), opcode),
                bytes(length as u64)
            ),
            Symptom::Nonsense => {
                format!("the {reader} then takes payload for packets, and runs them")
            }
        }
    }

    /// What happened, and what to change.
    fn fault(&self, candidate: &Candidate) -> (String, String) {
        let &Candidate {
            opcode,
            fault,
            stated,
            length,
            ..
        } = candidate;
        let from = self.from;
        let reader = self.from.other();
        let seen = self
            .history
            .window()
            .iter()
            .rfind(|packet| packet.at.offset <= candidate.at.offset);
        let time = clock(
            seen.filter(|_| candidate.at.offset < self.offset)
                .map_or(self.time_us, |seen| seen.time_us),
        );
        let packet = format!("{} at {time}", label(self.table(), opcode));
        let Some(def) = self.table().get(opcode) else {
            let size = if let Fault::Size(size) = fault {
                size
            } else {
                length as i32
            };
            let lacks = format!("which {} lacks", self.protocol.name);
            return (
                format!(
                    "the {from} sent {packet}, {lacks}; it fits {}",
                    size_in_words(size)
                ),
                format!(
                    "If the {reader} knows it, add this to your revision file:\n{}",
                    revision_lines(from, opcode, size)
                ),
            );
        };
        let or_file = |size| {
            format!(
                "If the {reader} is meant to read it as sent, add this to your revision file:\n{}",
                revision_lines(from, opcode, size)
            )
        };
        match (fault, def.size) {
            (Fault::Longer(_), Size::Fixed(_)) => (
                format!("{packet} was sent with {}; the {reader} reads {stated}", bytes(length as u64)),
                format!("Make the {from} write {} in it. {}", bytes(stated as u64), or_file(length as i32)),
            ),
            (Fault::Longer(extra), Size::VarByte) if extra % 256 == 0 => (
                format!(
                    "{packet} was sent with {length} bytes, so its one-byte length wrapped; the {reader} reads {stated}"
                ),
                "Keep this payload within 255 bytes: shorten it, or send it in parts.".into(),
            ),
            (Fault::Longer(_), _) => (
                format!(
                    "{packet} was sent with {}, but its length says {stated}, which the {reader} reads",
                    bytes(length as u64)
                ),
                format!("Make the {from} take the length from the bytes that it wrote, after the last field."),
            ),
            (Fault::Size(size), right) => {
let sent = size_in_words(size);
let right = size_in_words(right.number());
                (
                    format!("{packet} was sent with {sent}; the {reader} reads it with {right}"),
                    format!("Make the {from} send it with {right}. {}", or_file(size)),
                )
            }
            (Fault::Unmasked, _) => (
                format!("{packet} was sent with a plain payload; the {reader} unmasks it with ISAAC"),
                format!("Add an ISAAC value to each payload byte from byte {} on.", def.masked_from.unwrap_or(0)),
            ),
            (Fault::MaskedFrom(first), _) => (
                format!("{packet} was sent with its payload masked by ISAAC; the {reader} reads it plain"),
                format!(
                    "Mask only the opcode. If the {reader} does unmask it, add this to your revision file:\n\
                     [{from}]\n{opcode} = {{ masked_from = {first}, privacy = \"secret\" }}"
                ),
            ),
            (Fault::SkippedKeys(count @ 1..), _) => (
                format!("after {packet}, the {from} skipped {count} of its ISAAC values; the {reader} does not"),
                "Look for a packet that is encoded and then not sent, or an opcode that is masked twice.".into(),
            ),
            (Fault::SkippedKeys(count), _) => (
                format!("after {packet}, the {from} used {} of its ISAAC values twice; the {reader} does not", -count),
                "Draw one value for each opcode byte, on one thread, in the order in which packets are written.".into(),
            ),
            _ => (
                format!("{packet} was sent with a plain opcode; the {reader} unmasks it with ISAAC"),
                "Send it through the encoder that masks opcodes, not as raw bytes.".into(),
            ),
        }
    }

    /// For a symptom that no candidate explains.
    pub fn unexplained(&self) -> Finding {
        self.without_cause("no one fault explains it", "no size was found for it")
    }

    /// For a symptom whose cause was not looked for.
    pub fn unsearched(&self) -> Finding {
        let why = "the search for the cause was cut short";
        let limits = "a connection gets a fixed budget for searches, and a live one a second more when the proxy stops";
        self.without_cause(why, why).because(limits)
    }

    fn without_cause(&self, if_desync: &str, if_unknown: &str) -> Finding {
        let from = self.from;
        let name = &self.protocol.name;
        let opcode = match self.symptom {
            Symptom::UnknownOpcode(opcode) | Symptom::FalseLength { opcode, .. } => opcode,
            Symptom::Nonsense => 0,
        };
        let finding = if self.table().complete {
            let message = format!(
                "the {from}'s packets stop framing at {}, and {if_desync}",
                clock(self.time_us)
            );
            Finding::error(Code::Desync, message).because(self.symptom().replacen(" then", "", 1)).next(format!(
                "Check that both ends speak {name}, and that the server's ISAAC is seeded with each key word plus 50."
            ))
        } else if self.table().get(opcode).is_some() || self.symptom == Symptom::Nonsense {
            let time = clock(self.time_us);
            let message = format!(
                "the {from}'s packets stop framing at {time}. {name} lacks some sizes, and {if_desync}"
            );
            Finding::error(Code::UnknownSizes, message)
                .because(self.symptom().replacen(" then", "", 1))
                .next(GET_SIZES)
        } else {
            let message =
                format!("the {from} sent opcode {opcode}, which {name} lacks, and {if_unknown}");
            Finding::error(Code::UnknownOpcode, message).next(GET_SIZES)
        };
        let last = self
            .history
            .window()
            .iter()
            .rev()
            .take(MAX_BLAMED)
            .map(|it| label(self.table(), it.opcode));
        let last = last.collect::<Vec<_>>().join(", ");
        let finding = if last.is_empty() {
            finding
        } else {
            finding.because(format!("before it, the latest first: {last}"))
        };
        finding
            .because("the rest is not decoded")
            .at_packet(from, self.offset, opcode)
    }

    /// For a side whose packets frame only if ISAAC is the other way than for its peer.
    pub fn one_way_isaac(&self, is_on: bool) -> Finding {
        let (masks, plain) = if is_on {
            (self.from, self.from.other())
        } else {
            (self.from.other(), self.from)
        };
        Finding::warning(
            Code::IsaacOneWay,
            format!("the {masks} masks its opcodes with ISAAC, but the {plain} does not"),
        )
        .because(format!(
            "the {}'s packets frame only with ISAAC {}",
            self.from,
            if is_on { "on" } else { "off" }
        ))
        .next("Unless the client was changed to match, switch ISAAC on or off for both directions.")
    }
}
