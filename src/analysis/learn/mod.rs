//! Pools what captures show of the sizes that a revision lacks.

mod evidence;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
pub use evidence::Doubt;
use evidence::{Framed, Standing, Stream};
use rustc_hash::FxHashMap;

use crate::capture::{Capture, Context};
use crate::decode::Settings;
use crate::import::decode_again;
use crate::privacy::Unknown;
use crate::protocol::{PacketDef, Protocol};
use crate::record::{Body, Code, ConnId, Correction, Fault, RecordRef, Retract};
use crate::wire::Side;

/// A size found in one capture can open up another, so all are read again, at most this often.
const MAX_PASSES: usize = 8;

#[derive(Debug)]
pub struct Learned {
    pub revision: Arc<Protocol>,
    /// By side and opcode.
    pub sizes: BTreeMap<(Side, u16), Votes>,
    /// Why the size that the votes agree on is not settled, where it is not.
    pub doubts: BTreeMap<(Side, u16), Doubt>,
    /// The opcodes at which decoding still stops.
    pub open: BTreeMap<(Side, u16), String>,
}

impl Learned {
    /// The size of this opcode, if the evidence settles it.
    pub fn settled(&self, from: Side, opcode: u16) -> Option<i32> {
        let (size, _) = self.sizes.get(&(from, opcode))?.agreed()?;
        (!self.doubts.contains_key(&(from, opcode))).then_some(size)
    }
}

/// For each size, how many packets framed under it.
#[derive(Clone, Debug, Default)]
pub struct Votes(pub BTreeMap<i32, u64>);

impl Votes {
    /// The size that at least three packets in four had, with their number.
    pub fn agreed(&self) -> Option<(i32, u64)> {
        let all: u64 = self.0.values().sum();
        self.0
            .iter()
            .map(|(&size, &packets)| (size, packets))
            .find(|&(_, packets)| packets * 4 >= all * 3)
    }
}

/// Without `given`, the revision is that of the first capture's first login.
pub fn learn(captures: &[Capture], given: Option<Arc<Protocol>>) -> Result<Learned> {
    let revisions = captures
        .iter()
        .map(revisions_in)
        .collect::<Result<Vec<_>>>()?;
    let first = revisions.iter().flat_map(BTreeMap::values).next().cloned();
    let revision = given
        .clone()
        .or(first)
        .context("there is no login in these captures, so there is nothing to learn from")?;
    for (capture, other) in captures
        .iter()
        .zip(&revisions)
        .flat_map(|(capture, all)| all.values().map(move |it| (capture, it)))
    {
        ensure!(
            given.is_some() || other.revision == revision.revision,
            "{} has revision {}, and another connection has {}. Learn from one revision at a time",
            capture.path().display(),
            other.revision,
            revision.revision
        );
    }
    let mut known = revision.clone();
    let mut pass = Pass::default();
    for _ in 0..MAX_PASSES {
        pass = Pass::default();
        for (capture, logins) in captures.iter().zip(&revisions) {
            // These records are only counted, and never written.
            let settings = Settings {
                protocol: Some(known.clone()),
                unknown: Unknown::Keep,
                ..Settings::default()
            };
            let wanted = |conn| logins.contains_key(&conn);
            decode_again(capture, settings, wanted, |record| {
                pass.note(record, &revision, &known)
            })?;
            pass.next_capture();
        }
        let mut next = Protocol::clone(&revision);
        let mut changed = false;
        for ((side, opcode), votes) in pass.votes() {
            if let Some(size) = votes
                .agreed()
                .and_then(|(size, _)| i64::from(size).try_into().ok())
            {
                changed |= known
                    .packet(side, opcode)
                    .is_none_or(|def| def.size != size);
                next.tables[side].insert(PacketDef::unnamed(opcode, size));
            }
        }
        if !changed {
            break;
        }
        known = Arc::new(next);
    }
    let sizes = pass.votes();
    let doubts = pass.doubts(&sizes);
    pass.open.retain(|packet, _| !sizes.contains_key(packet));
    Ok(Learned {
        revision,
        sizes,
        doubts,
        open: pass.open,
    })
}

/// The revision of each connection that has a login.
fn revisions_in(capture: &Capture) -> Result<BTreeMap<ConnId, Arc<Protocol>>> {
    let mut context = Context::default();
    let mut logins = Vec::new();
    capture.skim(&["protocol", "login"], |record| {
        if context.apply(record).is_ok() {
            logins.extend(record.conn);
        }
    })?;
    Ok(logins
        .into_iter()
        .filter_map(|conn| Some((conn, context.protocol(conn)?.clone())))
        .collect())
}

/// One reading of all the captures.
#[derive(Default)]
struct Pass {
    /// How each stream now reads an opcode, where that is a correction.
    corrections: FxHashMap<(Option<ConnId>, Side, u16), Correction>,
    streams: FxHashMap<(Option<ConnId>, Side), Stream>,
    /// Those of earlier captures.
    finished: Vec<(Side, Stream)>,
    open: BTreeMap<(Side, u16), String>,
}

impl Pass {
    /// `known` is `revision` with the sizes of earlier passes.
    fn note(&mut self, record: &RecordRef, revision: &Protocol, known: &Protocol) -> Result<()> {
        if let (true, Some(from), Some(opcode)) = (record.is_packet(), record.from, record.opcode) {
            self.note_packet(record, from, opcode, revision, known);
        } else if matches!(record.kind, "retract" | "finding" | "game_start") {
            match record.record()?.body {
                Body::GameStart(start) => {
                    for from in Side::BOTH {
                        self.streams
                            .entry((record.conn, from))
                            .or_default()
                            .has_isaac = start.isaac == Some(true);
                    }
                }
                Body::Retract(Retract {
                    from,
                    offset,
                    correction,
                }) => {
                    let packets = &mut self.streams.entry((record.conn, from)).or_default().packets;
                    packets.truncate(packets.partition_point(|packet| packet.offset < offset));
                    self.corrections
                        .extend(correction.map(|it| ((record.conn, from, it.opcode), it)));
                }
                Body::Finding(finding) if finding.code == Code::UnknownOpcode => {
                    self.open.extend(
                        finding
                            .from
                            .zip(finding.opcode)
                            .map(|packet| (packet, finding.message)),
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn note_packet(
        &mut self,
        record: &RecordRef,
        from: Side,
        opcode: u16,
        revision: &Protocol,
        known: &Protocol,
    ) {
        let key = (record.conn, from, opcode);
        let correction = self.corrections.get(&key).copied();
        if correction.is_some_and(|correction| !correction.repeats) {
            self.corrections.remove(&key);
        }
        let fault = correction.map_or(Fault::None, |correction| correction.fault);
        let usual = known.packet(from, opcode).map(|def| def.size.number());
        let standing = match (fault, usual) {
            (Fault::None, _)
                if revision.packet(from, opcode).is_some() && record.mismatch.is_none() =>
            {
                Standing::Known
            }
            _ if revision.packet(from, opcode).is_some() => Standing::Suspect,
            (Fault::Size(size), _) | (Fault::None, Some(size)) => Standing::Guessed(size),
            (Fault::Longer(extra), Some(size @ 0..)) => Standing::Guessed(size + extra),
            _ => Standing::Suspect,
        };
        let payload = record
            .payload
            .filter(|_| !record.redacted)
            .unwrap_or_default();
        let start = [0..2, 2..4].map(|digits| u8::from_str_radix(payload.get(digits)?, 16).ok());
        let offset = record.offset.unwrap_or(0);
        let length = record.length.unwrap_or(0) as usize;
        let packet = Framed {
            offset,
            opcode,
            standing,
            length,
            start,
        };
        self.streams
            .entry((record.conn, from))
            .or_default()
            .packets
            .push(packet);
    }

    fn next_capture(&mut self) {
        self.corrections.clear();
        self.finished.extend(
            self.streams
                .drain()
                .map(|((_, from), stream)| (from, stream)),
        );
    }

    fn votes(&self) -> BTreeMap<(Side, u16), Votes> {
        let mut all = BTreeMap::<_, Votes>::new();
        for (from, stream) in &self.finished {
            for packet in &stream.packets {
                if let Standing::Guessed(size) = packet.standing {
                    *all.entry((*from, packet.opcode))
                        .or_default()
                        .0
                        .entry(size)
                        .or_default() += 1;
                }
            }
        }
        all
    }

    fn doubts(&self, votes: &BTreeMap<(Side, u16), Votes>) -> BTreeMap<(Side, u16), Doubt> {
        let mut all = BTreeMap::new();
        for side in Side::BOTH {
            let streams: Vec<_> = self
                .finished
                .iter()
                .filter(|(from, _)| *from == side)
                .map(|(_, it)| it)
                .collect();
            let of_side = votes.iter().filter(|((from, _), _)| *from == side);
            let sizes = of_side
                .filter_map(|((_, opcode), votes)| Some((*opcode, votes.agreed()?.0)))
                .collect();
            all.extend(
                evidence::doubts(&streams, &sizes)
                    .into_iter()
                    .map(|(opcode, doubt)| ((side, opcode), doubt)),
            );
        }
        all
    }
}
