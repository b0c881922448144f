//! Packet records. A packet that fits its layout allocates nothing on the way.

use super::journal::PacketLine;
use super::{Player, Recorder, secrets};
use crate::decode::split::PacketFrame;
use crate::protocol::layout::{JsonFields, Nest, Place, Problem, Visitor};
use crate::protocol::{Mismatch, PacketDef, Privacy, Protocol, Role, Slots};
use crate::record::Finding;
use crate::vars::Altered;
use crate::wire::Side;

/// Of the joined fragments. The client's buffer holds 20,000.
const MAX_WORLD_LIST: usize = 1 << 20;

/// Buffers that are used again for each packet.
#[derive(Default)]
pub struct Scratch {
    pub slots: Slots,
    pub altered: Vec<Altered>,
    pub changes: Vec<u8>,
    fields: JsonFields,
}

impl Recorder<'_> {
    pub(super) fn packet(&mut self, time_us: u64, frame: &PacketFrame) {
        let &PacketFrame { protocol, from, def, .. } = frame;
        let (scratch, player) = (&mut self.shared.scratch, &mut self.shared.players[self.conn.player]);
        let mut payload = std::borrow::Cow::Borrowed(frame.payload);
        if player.password.is_in(&payload) {
            player.password.blank(payload.to_mut());
        }
        if from == Side::Client && (def.role == Some(Role::Command) || def.strictest_privacy() == Some(Privacy::Typed))
        {
            player.password.blank_as_word(payload.to_mut());
        }
        if def.role == Some(Role::Command) {
            secrets::blank_command(payload.to_mut());
        }

        scratch.fields.clear();
        scratch.changes.clear();
        let read = read_fields(protocol, def, &payload, player, scratch, from);
        let (mut has_fields, mismatch) = (read.is_some(), read.and_then(Result::err));
        let secret = Some(Privacy::Secret);
        let all_secret = if mismatch.is_some() { def.strictest_privacy() } else { def.blanket_privacy() } == secret
            || def.role == Some(Role::NumberPrompt) && could_be_pin(protocol, player);
        let mut redacted = !payload.is_empty() && (all_secret || !scratch.fields.secrets.is_empty());
        if all_secret {
            payload.to_mut().fill(0);
            has_fields = false;
        } else if redacted {
            scratch.fields.blank_secrets(payload.to_mut());
        } else if let std::borrow::Cow::Owned(changed) = &payload {
            redacted = changed != frame.payload;
        }

        let whole = mismatch.as_ref().is_none_or(|mismatch| matches!(mismatch.problem, Problem::UnreadBytes(_)));
        let mut findings = Vec::new();
        if def.sets.is_some() && whole && has_fields {
            self.set_variables(frame, &mut findings);
        }
        let hosts = def.role.filter(|_| whole && has_fields).and_then(|role| self.play_role(role, frame, &payload));
        let scratch = &self.shared.scratch;
        let line = PacketLine {
            from,
            offset: (!self.conn.unplaced).then_some(frame.wire.start),
            opcode: def.opcode,
            name: def.name.as_deref(),
            payload: &payload,
            fields: has_fields.then_some(&scratch.fields.text),
            changes: &scratch.changes,
            redacted,
            recovered: frame.recovered,
            mismatch: mismatch.as_ref().map(Mismatch::to_string),
        };
        self.shared.journal.push_packet(time_us, self.conn.id, line);

        if let Some(mismatch) = mismatch
            && self.is_news("layout-mismatch", u64::from(def.opcode) << 1 | from as u64)
        {
            let message =
                format!("the {} bytes of the {from}'s {def} do not fit its layout: {mismatch}", payload.len());
            findings.push(
                Finding::warning("layout-mismatch", message)
                    .next("Compare what the sender writes with `runetap protocol show`."),
            );
        }
        for finding in findings {
            self.report(time_us, finding.at_packet(from, frame.wire.start, def.opcode));
        }
        if let Some(hosts) = hosts {
            self.check_hosts(time_us, &hosts);
        }
    }

    /// Gives the fields that may name hosts.
    fn play_role(&mut self, role: Role, frame: &PacketFrame, payload: &[u8]) -> Option<crate::protocol::Decoded> {
        let (layout, scratch) = (frame.def.layout.as_ref()?, &mut self.shared.scratch);
        let field = |name| layout.slot(name).map(|slot| scratch.slots[slot]);
        let pin_prompt = &mut self.shared.players[self.conn.player].pin_prompt;
        match role {
            Role::OpenInterface if frame.protocol.pin_interfaces.contains(&(field("interface")? as u32)) => {
                *pin_prompt = field("component").map(|component| component & 0xffff_ffff);
            }
            Role::OpenInterface | Role::CloseInterface => {
                pin_prompt.take_if(|open| Some(*open) == field("component").map(|component| component & 0xffff_ffff));
            }
            Role::Hop => return Some(layout.decode(payload)),
            Role::WorldList => {
                let (&last, fragment) = payload.split_first()?;
                if self.conn.world_list.len() < MAX_WORLD_LIST {
                    self.conn.world_list.extend_from_slice(fragment);
                }
                let layout = frame.protocol.layout("world_list").filter(|_| last == 1)?;
                let list = std::mem::take(&mut self.conn.world_list);
                scratch.fields.open(Place { name: "list", ..Place::default() }, Nest::Group);
                let _ = layout.read_all(&list, &mut scratch.slots, &mut scratch.fields);
                scratch.fields.close(Nest::Group, 0);
                return Some(layout.decode(&list));
            }
            _ => {}
        }
        None
    }
}

/// `None` if the packet has no layout and no decoder.
#[inline]
fn read_fields(
    protocol: &Protocol,
    def: &PacketDef,
    payload: &[u8],
    player: &mut Player,
    scratch: &mut Scratch,
    from: Side,
) -> Option<Result<(), Mismatch>> {
    match &mut player.info {
        Some(info) if def.decoder.is_some() => return Some(info.decode(protocol, def, payload, &mut scratch.fields)),
        Some(info) if from == Side::Server && def.sets.is_none() => info.observe(def, payload),
        _ => {}
    }
    Some(def.layout.as_ref()?.read_all(payload, &mut scratch.slots, &mut scratch.fields))
}

/// Where the open interfaces cannot be followed, any number could be a PIN.
fn could_be_pin(protocol: &Protocol, player: &Player) -> bool {
    let followed = || {
        protocol.tables[Side::Server].iter().any(|def| def.role == Some(Role::OpenInterface) && def.layout.is_some())
    };
    !protocol.pin_interfaces.is_empty() && (player.pin_prompt.is_some() || !followed())
}
