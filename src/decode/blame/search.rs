//! A beam search over the ways to frame some bytes. Each reading is known by the first fault that it assumes.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::scoring::{self, ANY_FAULT, KNOWN_FAULT, Recent, Scoring};
use super::{History, Seen, Shape};
use crate::decode::framing::{Cursor, Keystream};
use crate::protocol::{PacketDef, Size, Table};
use crate::record::Fault;

/// One search weighs at most this many packets.
const MAX_STEPS: usize = 200_000;
/// Readings this many bits behind the best are dropped, and so are those beyond these many at one cursor and one offset.
const BEAM_BITS: f32 = 32.0;
const PER_CURSOR: usize = 6;
const PER_OFFSET: usize = 20;
/// Once the best reading has framed this many packets after its fault, more would add nothing.
const ENOUGH_PACKETS: u32 = 48;
/// Garbage seldom frames for longer, so packets further back are tried for the commonest faults only.
const NEAR_PACKETS: usize = 10;
/// For a reading that ends where its sender paused, and against one that cannot go on.
const ENDS_WHOLE: f32 = 5.0;
const DEAD_END: f32 = 14.0;
/// Readings further behind the best than this are not worth a mention.
const RIVAL_BITS: f32 = 10.0;
const MAX_CANDIDATES: usize = 32;
/// Opcodes beyond this are in no revision.
const MAX_OPCODE: u16 = 255;

/// What there is to go on.
pub struct Input<'a> {
    pub table: &'a Table,
    pub history: &'a History,
    /// From the offset `first`, where the window starts, to the end of the evidence.
    pub bytes: &'a [u8],
    pub first: u64,
    /// Where the framing stands.
    pub at: Cursor,
    /// Whether the sender stopped after these bytes.
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Only the commonest faults, in this many of the last packets.
    Quick(usize),
    Full,
}

/// A reading that assumes a fault.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub at: Cursor,
    pub opcode: u16,
    pub fault: Fault,
    /// The payload's length by its size or prefix, and in fact.
    pub stated: usize,
    pub length: usize,
    /// How many packets frame after it, and how many of those have its opcode with and without its fault.
    pub packets: u32,
    pub again: u32,
    pub spared: u32,
    /// How many other faults or sizes it must assume.
    pub assumed: u32,
    /// How many of those are sizes of unknown opcodes.
    pub guesses: u32,
    pub bits: f32,
    /// Where it ends, unless it cannot go on.
    pub end: Option<Cursor>,
}

/// The readings of an input, the likeliest first.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub candidates: Vec<Candidate>,
    /// The weight of the reading with no fault, and whether it gets to the end.
    pub plain_bits: f32,
    pub plain_holds: bool,
    /// Its weight before its last packets, which may be garbage, pulled it down.
    plain_peak: f32,
    /// How many packets were weighed.
    pub steps: usize,
}

#[derive(Clone, Copy)]
struct Path {
    at: Cursor,
    bits: f32,
    first: Option<Candidate>,
    recent: Recent,
    /// The last sizes that it assumed for unknown opcodes.
    sizes: [(u16, Fault); 4],
}

struct Search<'a> {
    input: &'a Input<'a>,
    effort: Effort,
    keys: &'a mut Keystream,
    scoring: Scoring<'a>,
    frontier: BTreeMap<u64, Vec<Path>>,
    best_bits: f32,
    steps: usize,
    /// Only the reading with no fault goes on.
    done: bool,
    ended: FxHashMap<(u64, Fault), Candidate>,
    plain: (f32, bool),
    plain_peak: f32,
}

impl Input<'_> {
    pub fn from(&self, offset: u64) -> &[u8] {
        &self.bytes[(offset - self.first) as usize..]
    }

    pub fn payload(&self, packet: &Seen) -> &[u8] {
        &self.from(packet.at.offset)[packet.header_length.into()..][..packet.length as usize]
    }

    fn end(&self) -> u64 {
        self.first + self.bytes.len() as u64
    }

    pub fn search(&self, keys: &mut Keystream, effort: Effort) -> Verdict {
        let depth = if let Effort::Quick(depth) = effort {
            depth
        } else {
            usize::MAX
        };
        let suspects = self.history.window().iter().rev().take(depth);
        let oldest = suspects
            .take_while(|packet| packet.at.offset >= self.history.settled_to)
            .last();
        let at = oldest.map_or(self.at, |packet| packet.at);
        let start = Path {
            at,
            bits: 0.0,
            first: None,
            recent: Recent::default(),
            sizes: [(u16::MAX, Fault::None); 4],
        };
        let scoring = Scoring::new(self, keys.is_on());
        let frontier = BTreeMap::from([(at.offset, vec![start])]);
        let ended = FxHashMap::default();
        let plain = (0.0, true);
        Search {
            input: self,
            effort,
            keys,
            scoring,
            frontier,
            best_bits: 0.0,
            steps: 0,
            done: false,
            ended,
            plain,
            plain_peak: 0.0,
        }
        .run()
    }
}

impl Search<'_> {
    fn run(mut self) -> Verdict {
        while let Some((_, paths)) = self.frontier.pop_first() {
            let paths = self.best_of(paths);
            let leader = if self.best_bits > self.plain.0 + 64.0 {
                paths.first().and_then(|path| path.first)
            } else {
                None
            };
            self.done |= self.steps > MAX_STEPS
                || leader.is_some_and(|first| first.packets >= ENOUGH_PACKETS);
            for path in paths {
                if self.done && path.first.is_some() {
                    self.end(path, Some(0.0))
                } else {
                    self.extend(path)
                }
            }
        }
        let mut candidates: Vec<_> = self.ended.into_values().collect();
        candidates.sort_by(|a, b| {
            b.bits
                .total_cmp(&a.bits)
                .then(b.at.offset.cmp(&a.at.offset))
        });
        candidates.truncate(MAX_CANDIDATES);
        let least = candidates
            .first()
            .map_or(0.0, |best| best.bits - RIVAL_BITS);
        candidates.retain(|candidate| candidate.bits >= least);
        let mut verdict = Verdict {
            candidates,
            plain_bits: self.plain.0,
            plain_holds: self.plain.1,
            plain_peak: self.plain_peak,
            steps: self.steps,
        };
        // Several faults of one packet add up to its blame.
        let mut ranked: Vec<_> = verdict
            .candidates
            .iter()
            .map(|&one| (verdict.chance(|other| other.at == one.at), one))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        verdict.candidates = ranked.into_iter().map(|(_, candidate)| candidate).collect();
        verdict
    }

    /// Of the paths at one offset. The one with no fault always stays.
    fn best_of(&mut self, mut paths: Vec<Path>) -> Vec<Path> {
        paths.sort_by(|a, b| b.bits.total_cmp(&a.bits));
        self.best_bits = self.best_bits.max(paths[0].bits);
        let name = |path: &Path| path.first.map(|first| (first.at.offset, first.fault));
        let mut kept: Vec<Path> = Vec::new();
        for path in paths {
            let here = || kept.iter().filter(|other| other.at == path.at);
            let fits = || {
                kept.len() < PER_OFFSET
                    && here().count() < PER_CURSOR
                    && here().all(|it| name(it) != name(&path))
            };
            if path.first.is_none() || path.bits >= self.best_bits - BEAM_BITS && fits() {
                kept.push(path);
            }
        }
        kept
    }

    /// `bonus` is `None` for a path that cannot go on.
    fn end(&mut self, path: Path, bonus: Option<f32>) {
        let Some(first) = path.first else {
            return self.plain = (path.bits + bonus.unwrap_or(0.0), bonus.is_some());
        };
        let ended = Candidate {
            bits: path.bits + bonus.unwrap_or(-DEAD_END),
            end: bonus.map(|_| path.at),
            ..first
        };
        let known = self
            .ended
            .entry((first.at.offset, first.fault))
            .or_insert(ended);
        if known.bits < ended.bits {
            *known = ended;
        }
    }

    fn extend(&mut self, path: Path) {
        let input = self.input;
        let bytes = self.input.from(path.at.offset);
        if path.first.is_none() {
            (self.plain.0, self.plain_peak) = (path.bits, path.bits.max(self.plain_peak - 1.0));
        }
        let Some(opcode) = Shape::opcode(input.table, self.keys, path.at, bytes, Fault::None)
        else {
            return self.end(
                path,
                Some(if input.paused && bytes.is_empty() {
                    ENDS_WHOLE
                } else {
                    0.0
                }),
            );
        };
        let def = input.table.get(opcode.0);
        let habit = input.history.known_faults.of(opcode.0);
        let assumed = path
            .sizes
            .iter()
            .find(|(known, _)| *known == opcode.0)
            .map(|&(_, size)| size);
        let is_near = input
            .history
            .window()
            .iter()
            .rev()
            .nth(NEAR_PACKETS)
            .is_none_or(|far| far.at.offset < path.at.offset);
        let thorough = self.effort == Effort::Full && !self.done && path.first.is_none() && is_near;
        let may_assume = self.effort == Effort::Full || path.first.is_none();
        match (def, path.first.filter(|first| first.opcode == opcode.0)) {
            (None, _) if assumed.is_some() => {
                self.step(path, opcode, assumed.unwrap_or_default(), 0.0, false)
            }
            (None, _) => {
                if habit == Fault::None {
                    self.end(path, None)
                } else {
                    self.step(path, opcode, habit, 0.0, false)
                }
                if opcode.0 <= MAX_OPCODE
                    && self.effort == Effort::Full
                    && (thorough || habit == Fault::None)
                {
                    let doubt = if habit == Fault::None {
                        0.0
                    } else {
                        KNOWN_FAULT
                    };
                    let sizes = (-2..if thorough { 256 } else { 32 })
                        .filter(|&size| Fault::Size(size) != habit);
                    sizes.for_each(|size| {
                        self.step(
                            path,
                            opcode,
                            Fault::Size(size),
                            doubt + scoring::size_cost(size),
                            true,
                        )
                    });
                }
            }
            // A packet that was wrong once is likely to be wrong again, or else never.
            (Some(_), Some(first)) if can_repeat(first.fault) => {
                let sound =
                    first.spared + self.scoring.count_before(first.opcode, first.at).min(256);
                let cost = |same: u32, other: u32| {
                    -((same as f32 + 0.3) / ((same + other) as f32 + 0.6)).log2()
                };
                let again = Path {
                    first: Some(Candidate {
                        again: first.again + 1,
                        ..first
                    }),
                    ..path
                };
                self.step(again, opcode, first.fault, cost(first.again, sound), false);
                let spared = Path {
                    first: Some(Candidate {
                        spared: first.spared + 1,
                        ..first
                    }),
                    ..path
                };
                self.step(spared, opcode, habit, cost(sound, first.again), false);
            }
            (Some(def), _) => {
                self.step(path, opcode, habit, 0.0, false);
                let known: Vec<_> = input
                    .history
                    .faults_of(opcode.0)
                    .filter(|&it| can_repeat(it))
                    .chain([Fault::None])
                    .collect();
                let new = faults(def, self.keys.is_on(), thorough)
                    .filter(|fault| may_assume && !known.contains(fault));
                new.for_each(|fault| {
                    self.step(
                        path,
                        opcode,
                        fault,
                        ANY_FAULT + scoring::fault_cost(fault, def.size),
                        true,
                    )
                });
                for (nth, &fault) in known.iter().enumerate() {
                    if fault != habit && !known[..nth].contains(&fault) {
                        self.step(path, opcode, fault, KNOWN_FAULT, true);
                    }
                }
            }
        }
        if self.keys.is_on()
            && may_assume
            && let Some(plain) =
                Shape::opcode(input.table, self.keys, path.at, bytes, Fault::PlainOpcode)
        {
            let cost = ANY_FAULT + scoring::fault_cost(Fault::PlainOpcode, Size::VarByte);
            self.step(path, plain, Fault::PlainOpcode, cost, true);
        }
    }

    fn is_dead_end(&mut self, at: Cursor) -> bool {
        let table = self.input.table;
        let known_faults = &self.input.history.known_faults;
        let next = Shape::opcode(
            table,
            self.keys,
            at,
            self.input.from(at.offset),
            Fault::None,
        );
        next.is_some_and(|(opcode, _)| {
            table.get(opcode).is_none()
                && known_faults.of(opcode) == Fault::None
                && (table.complete || opcode > MAX_OPCODE)
        })
    }

    /// Reads one packet under a fault, which `is_new` to this path or is not.
    fn step(
        &mut self,
        mut path: Path,
        opcode: (u16, usize),
        fault: Fault,
        cost: f32,
        is_new: bool,
    ) {
        let at = path.at;
        let def = self.input.table.get(opcode.0);
        let plain = path.first.is_none() && !is_new;
        let hopeless = self.done && is_new
            || path.first.is_some() && path.bits - cost < self.best_bits - BEAM_BITS;
        if hopeless {
            return;
        }
        let Some(shape) = Shape::of(def, fault) else {
            return;
        };
        let cut = shape.cut(opcode, at, self.input.from(at.offset));
        let whole = cut.filter(|cut| cut.after.offset <= self.input.end());
        if is_new && whole.is_none_or(|cut| self.is_dead_end(cut.after)) {
            return;
        }
        self.steps += 1;
        let opcode_bits = self.scoring.opcode(opcode, at, &mut path.recent);
        path.bits += cut.map_or(opcode_bits, |cut| {
            self.scoring.packet(&cut, at, opcode_bits, &path.recent)
        }) - cost;
        let Some(cut) = whole else {
            let impossible = cut.is_none()
                && shape
                    .size
                    .length(&self.input.from(at.offset)[opcode.1..])
                    .is_some();
            return self.end(path, (!impossible).then_some(0.0));
        };
        if let Some(first) = &mut path.first {
            first.packets += 1;
            first.assumed += u32::from(is_new);
            first.guesses += u32::from(is_new && def.is_none());
        } else if !plain {
            let opcode = cut.opcode;
            let stated = cut.stated;
            let length = cut.length;
            let [packets, again, spared, assumed, guesses] = [0; 5];
            let bits = 0.0;
            let end = None;
            path.first = Some(Candidate {
                at,
                opcode,
                fault,
                stated,
                length,
                packets,
                again,
                spared,
                assumed,
                guesses,
                bits,
                end,
            });
        }
        if def.is_none() && is_new {
            path.sizes.rotate_right(1);
            path.sizes[0] = (cut.opcode, fault);
        }
        self.frontier
            .entry(cut.after.offset)
            .or_default()
            .push(Path {
                at: cut.after,
                ..path
            });
    }
}

/// Whether a fault may be taken for a habit. With a cipher that stands still, any run of one byte would read as packets.
pub fn can_repeat(fault: Fault) -> bool {
    !matches!(fault, Fault::PlainOpcode | Fault::SkippedKeys(..0))
}

/// What could be wrong with a packet: the commonest faults, or all.
fn faults(def: &PacketDef, isaac: bool, all: bool) -> impl Iterator<Item = Fault> {
    let size = def.size;
    let varies = def.size.prefix_length() > 0;
    let longer = if all { -64..=128 } else { -4..=4 }.filter(|&extra| extra != 0);
    let wraps = (1..=if all { 16 } else { 1 })
        .map(|times| times * 256)
        .filter(move |_| size == Size::VarByte);
    let sizes =
        (-2..if all && varies { 33 } else { 0 }).filter(move |&other| other != size.number());
    let skipped = if all { -2..=4 } else { -1..=1 }
        .filter(|&count| count != 0)
        .map(Fault::SkippedKeys);
    let masks: &[_] = if def.masked_from.is_some() {
        &[Fault::Unmasked]
    } else {
        &[Fault::MaskedFrom(0), Fault::MaskedFrom(1)]
    };
    let of_cipher = skipped
        .chain(masks.iter().copied().filter(move |_| varies))
        .filter(move |_| isaac);
    longer
        .chain(wraps)
        .map(Fault::Longer)
        .chain(sizes.map(Fault::Size))
        .chain(of_cipher)
}

impl Verdict {
    pub fn best(&self) -> Option<&Candidate> {
        self.candidates.first()
    }

    /// How much likelier the best candidate is than no fault, in bits.
    pub fn lead(&self) -> f32 {
        self.best()
            .map_or(f32::MIN, |best| best.bits - self.plain_bits)
    }

    /// Whether the framing is surely wrong, and the best candidate puts it right.
    pub fn convicts(&self, isaac: bool) -> bool {
        let Some(best) = self.best() else {
            return false;
        };
        // Unmasked payloads can look like packets, so only a flawless reading may overrule one that holds.
        let flawless = best.end.is_some() && best.assumed == 0;
        if self.plain_holds {
            self.lead() >= if isaac || flawless { 12.0 } else { 96.0 }
        } else {
            best.packets > 0 && best.bits >= self.plain_peak + 5.0
        }
    }

    /// Whether all likely candidates frame the rest alike, so that more bytes would not tell them apart.
    pub fn agrees(&self) -> bool {
        let Some(best) = self.best() else {
            return false;
        };
        self.candidates
            .iter()
            .all(|rival| rival.end == best.end || rival.bits < best.bits - 7.0)
    }

    /// The chance that one of these candidates is right, if any is.
    pub fn chance(&self, of: impl Fn(&Candidate) -> bool) -> f32 {
        let weight = |candidate: &Candidate| (candidate.bits - self.candidates[0].bits).exp2();
        self.candidates
            .iter()
            .filter(|it| of(it))
            .map(weight)
            .sum::<f32>()
            / self.candidates.iter().map(weight).sum::<f32>()
    }
}
