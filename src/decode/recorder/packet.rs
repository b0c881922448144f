//! Packet records. A packet that fits its layout allocates nothing on the way.

use std::borrow::Cow;

use super::journal::{PacketLine, Verdict};
use super::{Player, Recorder};
use crate::decode::split::{Framing, PacketFrame, Trust};
use crate::privacy::packet::{Fit, is_understood, whole_payload_mark};
use crate::privacy::{self, PinScreen, Unknown};
use crate::protocol::layout::{JsonFields, Nest, Place, Problem, Visitor};
use crate::protocol::{Decoded, Mismatch, PacketDef, Privacy, Protocol, Role, Slots};
use crate::record::{Code, Finding};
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
        let &PacketFrame {
            protocol,
            from,
            def,
            ..
        } = frame;
        let scratch = &mut self.shared.scratch;
        let player = &mut self.shared.players[self.conn.player];
        let mut payload = without_passwords(frame, player);

        scratch.fields.clear();
        scratch.changes.clear();
        let read = read_fields(protocol, def, &payload, player, scratch, from);
        let fit = match read {
            None => Fit::NoLayout,
            Some(Ok(())) => Fit::Exact,
            Some(Err(_)) => Fit::Mismatch,
        };
        let mismatch = read.and_then(Result::err);
        let is_all_secret =
            whole_payload_mark(def, fit) == Some(Privacy::Secret) || may_be_pin(frame, player);
        let mut redacted =
            !payload.is_empty() && (is_all_secret || !scratch.fields.secrets.is_empty());
        if is_all_secret {
            payload.to_mut().fill(0);
        } else if redacted {
            scratch.fields.blank_secrets(payload.to_mut());
        } else if let Cow::Owned(changed) = &payload {
            redacted = changed != frame.payload;
        }

        let has_fields = fit != Fit::NoLayout && !is_all_secret && !scratch.fields.is_too_long();
        let has_all_fields = has_fields
            && mismatch
                .as_ref()
                .is_none_or(|it| matches!(it.problem, Problem::UnreadBytes(_)));
        let mut findings = Vec::new();
        if def.sets.is_some() && has_all_fields {
            self.set_variables(frame, &mut findings);
        }
        let hosts = def
            .role
            .and_then(|role| self.play_role(role, frame, has_all_fields.then_some(&payload)));

        let is_empty = payload.is_empty();
        let doubted = !is_empty && (frame.trust == Trust::Doubted || self.conn.doubts_table);
        let withheld = from == Side::Client
            && !is_empty
            && (doubted || !is_understood(def, fit))
            && self.shared.settings.unknown == Unknown::Withhold;
        let scratch = &self.shared.scratch;
        let line = PacketLine {
            from,
            offset: (!self.conn.unplaced).then_some(frame.wire.start),
            opcode: def.opcode,
            name: def.name.as_deref(),
            length: payload.len(),
            payload: (!withheld).then_some(&payload),
            fields: (has_fields && !withheld && !scratch.fields.is_too_long())
                .then_some(&scratch.fields.text),
            changes: &scratch.changes,
            redacted,
            doubted,
            recovered: frame.recovered,
            mismatch: mismatch.as_ref().map(Mismatch::to_string),
        };
        let journal = &mut self.shared.journal;
        if frame.trust != Trust::AwaitsVerdict {
            journal.push_packet(time_us, self.conn.id, line);
        } else if withheld || doubted || is_empty {
            journal.push_packet(time_us, self.conn.id, line);
            self.conn.held.push_back(None);
        } else {
            self.conn
                .held
                .push_back(Some(journal.hold_packet(time_us, self.conn.id, line)));
        }

        if let Some(mismatch) = mismatch
            && self.is_first_mismatch(from, def.opcode)
        {
            let message = format!(
                "the {} bytes of the {from}'s {def} do not fit its layout: {mismatch}",
                payload.len()
            );
            findings.push(
                Finding::warning(Code::LayoutMismatch, message)
                    .next("Compare what the sender writes with `runetap protocol show`."),
            );
        }
        for finding in findings {
            self.report(
                time_us,
                finding.at_packet(from, frame.wire.start, def.opcode),
            );
        }
        if withheld {
            self.report_withheld(time_us);
        }
        if let Some(hosts) = hosts {
            self.check_hosts(time_us, &hosts);
        }
    }

    /// Takes the verdict on the oldest packet that awaits one.
    pub(super) fn judge(&mut self, time_us: u64, framing: Framing) {
        let Some(Some(seq)) = self.conn.held.pop_front() else {
            return;
        };
        if framing == Framing::Believed && !self.conn.doubts_table {
            return self.shared.journal.judge(seq, Verdict::Believed);
        }
        let unknown = self.shared.settings.unknown;
        self.shared.journal.judge(seq, Verdict::Doubted(unknown));
        if unknown == Unknown::Withhold {
            self.report_withheld(time_us);
        }
    }

    /// For a connection whose decoding has failed, so that no verdicts will come.
    pub fn doubt_all_held(&mut self, time_us: u64) {
        while !self.conn.held.is_empty() {
            self.judge(time_us, Framing::Doubted);
        }
    }

    pub(super) fn report_withheld(&mut self, time_us: u64) {
        if !std::mem::replace(&mut self.shared.has_withheld, true) {
            let message = "client bytes that are not understood are left out, since they could be key presses or a \
                           PIN; --keep-unknown keeps them";
            self.report(time_us, Finding::info(Code::NotKept, message));
        }
    }

    /// `readable` is the payload, if all its fields were read. Gives the fields that may name hosts.
    fn play_role(
        &mut self,
        role: Role,
        frame: &PacketFrame,
        readable: Option<&[u8]>,
    ) -> Option<Decoded> {
        let decode = || Some(frame.def.layout.as_ref()?.decode(readable?));
        match role {
            Role::Hop => decode(),
            Role::WorldList => self.world_list(frame.protocol, readable?),
            _ if role.changes_interfaces() && frame.from == Side::Server => {
                let is_whole = |fields: &Decoded| {
                    frame.trust == Trust::Sound && fields.used == frame.payload.len()
                };
                self.player().pin_screen.follow(
                    frame.protocol,
                    role,
                    decode().filter(is_whole).as_ref(),
                );
                None
            }
            _ => None,
        }
    }

    /// Gives the list once its last fragment has come, and adds it to that packet's fields.
    fn world_list(&mut self, protocol: &Protocol, payload: &[u8]) -> Option<Decoded> {
        let (&last, fragment) = payload.split_first()?;
        if self.conn.world_list.len() < MAX_WORLD_LIST {
            self.conn.world_list.extend_from_slice(fragment);
        }
        if last != 1 {
            return None;
        }
        let layout = protocol.layout("world_list")?;
        let list = std::mem::take(&mut self.conn.world_list);
        let scratch = &mut self.shared.scratch;
        scratch.fields.open(
            Place {
                name: "list",
                ..Place::default()
            },
            Nest::Group,
        );
        let _ = layout.read_all(&list, &mut scratch.slots, &mut scratch.fields);
        scratch.fields.close(Nest::Group, 0);
        Some(layout.decode(&list))
    }
}

/// The payload without the secrets that no mark on a field can catch.
#[inline]
fn without_passwords<'a>(frame: &PacketFrame<'a>, player: &Player) -> Cow<'a, [u8]> {
    let mut payload = Cow::Borrowed(frame.payload);
    if player.passwords.is_in(&payload) {
        player.passwords.blank(payload.to_mut());
    }
    let is_command = frame.def.role == Some(Role::Command);
    let is_typed = matches!(
        frame.def.strictest_privacy(),
        Some(Privacy::Typed | Privacy::Personal)
    );
    if frame.from == Side::Client && (is_command || is_typed) {
        player.passwords.blank_as_word(payload.to_mut());
    }
    if is_command {
        privacy::blank_command(payload.to_mut());
    }
    payload
}

#[inline]
fn may_be_pin(frame: &PacketFrame, player: &Player) -> bool {
    if frame.def.role != Some(Role::NumberPrompt) {
        return false;
    }
    let pin_screen = if frame.peer_is_decoded {
        player.pin_screen
    } else {
        PinScreen::Unknown
    };
    pin_screen.may_be_open(frame.protocol)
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
    let read = match &mut player.info {
        Some(info) if def.decoder.is_some() => {
            info.decode(protocol, def, payload, &mut scratch.fields)
        }
        info => {
            if let Some(info) = info
                && from == Side::Server
                && def.sets.is_none()
            {
                info.observe(def, payload);
            }
            def.layout
                .as_ref()?
                .read_all(payload, &mut scratch.slots, &mut scratch.fields)
        }
    };
    if scratch.fields.is_too_long() {
        return Some(Err(Mismatch::new(
            Problem::Other("its fields would take more than 16 MiB"),
            0,
        )));
    }
    Some(read)
}
