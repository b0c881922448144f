//! Pools what captures show of the sizes that a revision lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use rustc_hash::FxHashMap;

use crate::capture::{Capture, Context};
use crate::decode::Settings;
use crate::import::decode_again;
use crate::protocol::{PacketDef, Protocol};
use crate::record::{Body, ConnId, Correction, Fault, Glance};
use crate::wire::Side;

/// A size found in one capture can open up another, so all are read again, at most this often.
const MAX_PASSES: usize = 8;

#[derive(Debug)]
pub struct Learned {
    pub revision: Arc<Protocol>,
    /// By side and opcode.
    pub sizes: BTreeMap<(Side, u16), Votes>,
    /// The opcodes at which decoding still stops.
    pub open: BTreeMap<(Side, u16), String>,
}

/// For each size, how many packets framed under it.
#[derive(Clone, Debug, Default)]
pub struct Votes(pub BTreeMap<i32, u64>);

impl Votes {
    /// The size that at least three packets in four had, with their number.
    pub fn agreed(&self) -> Option<(i32, u64)> {
        let all: u64 = self.0.values().sum();
        self.0.iter().map(|(&size, &packets)| (size, packets)).find(|&(_, packets)| packets * 4 >= all * 3)
    }
}

/// Without `given`, the revision is that of the first capture's first login.
pub fn learn(captures: &[Capture], given: Option<Arc<Protocol>>) -> Result<Learned> {
    let revisions = captures.iter().map(revisions_in).collect::<Result<Vec<_>>>()?;
    let first = revisions.iter().flat_map(BTreeMap::values).next().cloned();
    let revision =
        given.clone().or(first).context("there is no login in these captures, so there is nothing to learn from")?;
    for (capture, other) in
        captures.iter().zip(&revisions).flat_map(|(capture, all)| all.values().map(move |it| (capture, it)))
    {
        ensure!(
            given.is_some() || other.revision == revision.revision,
            "{} has revision {}, and another connection has {}. Learn from one revision at a time",
            capture.path().display(),
            other.revision,
            revision.revision
        );
    }
    let (mut learned, mut known) =
        (Learned { revision: revision.clone(), sizes: BTreeMap::new(), open: BTreeMap::new() }, revision);
    for _ in 0..MAX_PASSES {
        let mut pass = Pass::default();
        for (capture, logins) in captures.iter().zip(&revisions) {
            let settings = Settings { protocol: Some(known.clone()), ..Settings::default() };
            decode_again(
                capture,
                settings,
                |conn| logins.contains_key(&conn),
                |record| pass.note(record, &learned.revision, &known),
            )?;
            pass.sizes.clear();
        }
        (learned.sizes, learned.open) = (pass.votes, pass.open);
        let mut next = Protocol::clone(&learned.revision);
        let mut changed = false;
        for (&(side, opcode), votes) in &learned.sizes {
            if let Some(size) = votes.agreed().and_then(|(size, _)| i64::from(size).try_into().ok()) {
                changed |= known.packet(side, opcode).is_none_or(|def| def.size != size);
                next.tables[side].insert(PacketDef::unnamed(opcode, size));
            }
        }
        if !changed {
            break;
        }
        known = Arc::new(next);
    }
    learned.open.retain(|packet, _| !learned.sizes.contains_key(packet));
    Ok(learned)
}

/// The revision of each connection that has a login.
fn revisions_in(capture: &Capture) -> Result<BTreeMap<ConnId, Arc<Protocol>>> {
    let (mut context, mut logins) = (Context::default(), Vec::new());
    capture.skim(&["protocol", "login"], |record| {
        if context.apply(record).is_ok() {
            logins.extend(record.conn);
        }
    })?;
    Ok(logins.into_iter().filter_map(|conn| Some((conn, context.protocol(conn)?.clone()))).collect())
}

#[derive(Default)]
struct Pass {
    /// The size under which each stream now reads an opcode, where that is a correction, and whether it stays.
    sizes: FxHashMap<(Option<ConnId>, Side, u16), (i32, bool)>,
    votes: BTreeMap<(Side, u16), Votes>,
    open: BTreeMap<(Side, u16), String>,
}

impl Pass {
    /// `known` is `revision` with the sizes of earlier passes.
    fn note(&mut self, record: &Glance, revision: &Protocol, known: &Protocol) -> Result<()> {
        if let (true, Some(from), Some(opcode)) = (record.is_packet(), record.from, record.opcode) {
            if revision.packet(from, opcode).is_none() {
                let key = (record.conn, from, opcode);
                let corrected = self.sizes.get(&key).copied();
                if corrected.is_some_and(|(_, stays)| !stays) {
                    self.sizes.remove(&key);
                }
                if let Some(size) =
                    corrected.map(|(size, _)| size).or(known.packet(from, opcode).map(|def| def.size.number()))
                {
                    *self.votes.entry((from, opcode)).or_default().0.entry(size).or_default() += 1;
                }
            }
        } else if matches!(record.kind, "retract" | "finding") {
            match record.record()?.body {
                Body::Retract(retract) => {
                    let Some(Correction { opcode, fault, repeats }) = retract.correction else { return Ok(()) };
                    let usual = known.packet(retract.from, opcode).map(|def| def.size.number());
                    let size = match (fault, usual) {
                        (Fault::Size(size), _) => Some(size),
                        (Fault::Longer(extra), Some(size @ 0..)) => Some(size + extra),
                        _ => usual,
                    };
                    self.sizes.extend(size.map(|size| ((record.conn, retract.from, opcode), (size, repeats))));
                }
                Body::Finding(finding) if finding.code == "unknown-opcode" => {
                    self.open.extend(finding.from.zip(finding.opcode).map(|packet| (packet, finding.message)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
