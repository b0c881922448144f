//! What packets do to variables, and how a retraction undoes it.

use std::collections::VecDeque;

use super::Recorder;
use super::journal::push_change;
use crate::cache::Varbit;
use crate::decode::blame::WINDOW_PACKETS;
use crate::decode::split::PacketFrame;
use crate::protocol::Sets;
use crate::record::{Body, Code, Fault, Finding, Retract, VarKind};
use crate::vars::Varbits;
use crate::wire::{Side, text};

/// How many packets that changed a variable can be taken back.
const UNDO_PACKETS: usize = WINDOW_PACKETS;
/// Twice what a reset of every varp and varbit of the largest real cache takes.
const AMPLE_CHANGE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct UndoLog {
    /// The place of each packet, and how many entries of `old` are its own.
    packets: VecDeque<(Side, u64, usize)>,
    old: VecDeque<Old>,
}

enum Old {
    Number(VarKind, u32, i64),
    Text(u32, Box<str>),
}

impl Recorder<'_> {
    /// Runs after the packet's layout, whose slots hold `id` and `value`.
    #[inline]
    pub(super) fn set_variables(&mut self, frame: &PacketFrame, findings: &mut Vec<Finding>) {
        let scratch = &mut self.shared.scratch;
        let varbits = &self.shared.varbits;
        let undo = &mut self.conn.undo;
        let variables = &mut self.shared.players[self.conn.player].variables;
        let before = undo.old.len();
        scratch.altered.clear();
        match (frame.def.sets, frame.def.variable) {
            (Some(Sets::Reset), _) => {
                variables.reset(varbits, &frame.protocol.reset_keeps, &mut scratch.altered)
            }
            (Some(Sets::VarcString), Some((id, value))) => {
                let id = scratch.slots[id] as u32;
                let new = text::decode(scratch.slots.text(value));
                let old = variables.set_varc_string(id, new.to_string());
                if old != new {
                    push_change::<str>(
                        &mut scratch.changes,
                        VarKind::VarcString,
                        id,
                        [&old, &new],
                        None,
                    );
                    undo.old.push_back(Old::Text(id, old.into()));
                }
            }
            (Some(sets), Some((id, value))) => {
                let kind = match sets {
                    Sets::Varp => VarKind::Varp,
                    Sets::Varbit => VarKind::Varbit,
                    _ => VarKind::Varc,
                };
                let id = scratch.slots[id] as u32;
                let value = scratch.slots[value];
                let value = frame.def.value_width.stored(value);
                variables.set(varbits, kind, id, value, &mut scratch.altered);
                if is_out_of_range(varbits, kind, id, value)
                    && self.conn.said.insert((range_code(kind), id.into()))
                {
                    findings.extend(out_of_range(varbits, kind, id, value));
                }
            }
            _ => {}
        }
        for change in &scratch.altered {
            // Readers derive varbits afresh, so those may go where a line would get too long.
            if !change.derived || scratch.changes.len() < AMPLE_CHANGE_BYTES {
                let name = if scratch.changes.len() < AMPLE_CHANGE_BYTES {
                    varbits.name(change.kind, change.id)
                } else {
                    None
                };
                push_change(
                    &mut scratch.changes,
                    change.kind,
                    change.id,
                    [&change.old, &change.new],
                    name,
                );
            }
            // The varbits that follow from a varp come back with it.
            if !change.derived {
                undo.old
                    .push_back(Old::Number(change.kind, change.id, change.old));
            }
        }
        if undo.old.len() > before {
            undo.packets
                .push_back((frame.from, frame.wire.start, undo.old.len() - before));
        }
        if undo.packets.len() > UNDO_PACKETS
            && let Some((.., count)) = undo.packets.pop_front()
        {
            (0..count).for_each(|_| drop(undo.old.pop_front()));
        }
        if varbits.is_empty() && !std::mem::replace(&mut self.shared.missed_varbits, true) {
            let finding = Finding::info(
                Code::NoVarbits,
                "no varbit definitions are known, so changes show as varps only",
            );
            findings.push(finding.next(
                "Pass the server's cache with --cache, or delete the client's cache so that they pass over JS5. Those of an earlier run are used only if the CRCs still match.",
            ));
        }
    }

    pub(super) fn retract(&mut self, time_us: u64, retract: Retract) {
        let undo = &mut self.conn.undo;
        let variables = &mut self.shared.players[self.conn.player].variables;
        while let Some((.., count)) = undo
            .packets
            .pop_back_if(|&mut (from, offset, _)| from == retract.from && offset >= retract.offset)
        {
            for old in undo.old.drain(undo.old.len() - count..).rev() {
                match old {
                    Old::Number(kind, id, value) => {
                        variables.store(&self.shared.varbits, kind, id, value);
                    }
                    Old::Text(id, text) => drop(variables.set_varc_string(id, text.into())),
                }
            }
        }
        if let Some(correction) = retract
            .correction
            .filter(|it| matches!(it.fault, Fault::Longer(_)))
        {
            // Its desync says more than a second finding about its layout would.
            self.is_first_mismatch(retract.from, correction.opcode);
        }
        self.push(time_us, Body::Retract(retract));
    }
}

#[inline]
fn is_out_of_range(varbits: &Varbits, kind: VarKind, id: u32, value: i64) -> bool {
    match kind {
        VarKind::Varp => varbits
            .definitions()
            .varp_count
            .is_some_and(|count| id >= count),
        VarKind::Varbit => varbits
            .get(id)
            .is_some_and(|varbit| !Varbits::fits(varbit, value)),
        _ => false,
    }
}

#[cold]
fn out_of_range(varbits: &Varbits, kind: VarKind, id: u32, value: i64) -> Option<Finding> {
    if kind == VarKind::Varp {
        let message = format!(
            "varp {id} was set, but the cache has only {} varps",
            varbits.definitions().varp_count?
        );
        let finding = Finding::warning(Code::VarpOutOfRange, message)
            .because("the client sizes its array of varps by the cache");
        return Some(
            finding.next("Check the id and its byte order, or add the varp to the cache."),
        );
    }
    let Varbit { varp, lsb, msb, .. } = *varbits.get(id)?;
    let message = format!(
        "varbit {id} was sent {value}, which does not fit its {} bits, so the client stores 0",
        msb - lsb + 1
    );
    let finding = Finding::warning(Code::VarbitTooWide, message)
        .because(format!("it is bits {lsb} to {msb} of varp {varp}"));
    Some(finding.next("Check the varbit's id, or keep its value in range."))
}

fn range_code(kind: VarKind) -> Code {
    if kind == VarKind::Varbit {
        Code::VarbitTooWide
    } else {
        Code::VarpOutOfRange
    }
}
