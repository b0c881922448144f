//! Takes in records that an earlier capture holds, where there are no bytes to frame again.

use std::sync::Arc;

use super::Recorder;
use crate::decode::split::{Frame, PacketFrame, Sink, Trust};
use crate::protocol::{LoginKind, PacketDef, Protocol, Role, Size};
use crate::record::{Body, Code, Finding, Hex, Packet};
use crate::wire::Side;

impl Recorder<'_> {
    /// Decodes a packet that an earlier capture framed.
    fn restate_packet(&mut self, time_us: u64, packet: Packet) {
        let Some(protocol) = self.conn.protocol.clone() else {
            return;
        };
        let known = protocol.packet(packet.from, packet.opcode);
        // Decoding what was blanked would show zeros and stars as if they had been sent.
        let is_understood =
            packet.name.is_some() && packet.mismatch.is_none() && !packet.fields.is_null();
        let is_blanked = |payload: &&Hex| {
            packet.redacted && (is_understood || payload.iter().all(|&byte| byte == 0))
        };
        let Some(payload) = packet
            .payload
            .as_ref()
            .filter(|payload| !is_blanked(payload) || !packet.changes.is_empty())
        else {
            if known.is_none_or(|def| def.role.is_some_and(Role::changes_interfaces)) {
                self.lose_track(packet.from);
            }
            let name = known.and_then(|def| def.name.clone());
            self.push(
                time_us,
                Body::Packet(Packet {
                    name,
                    changes: Vec::new(),
                    ..packet
                }),
            );
            return;
        };
        let unnamed = PacketDef::unnamed(packet.opcode, Size::VarShort);
        let def = known.unwrap_or(&unnamed);
        let offset = packet.offset.unwrap_or(0);
        let frame = PacketFrame {
            protocol: &protocol,
            from: packet.from,
            def,
            payload,
            wire: offset..offset,
            recovered: packet.recovered,
            trust: if packet.doubted || !def.size.holds(payload.len()) {
                Trust::Doubted
            } else {
                Trust::Sound
            },
            peer_is_decoded: true,
        };
        self.frame(time_us, Frame::Packet(frame));
    }

    pub fn join_game(&mut self, time_us: u64, protocol: &Arc<Protocol>, placed: bool) {
        self.use_protocol(time_us, protocol);
        self.conn.unplaced = !placed;
    }

    pub fn restate(&mut self, time_us: u64, mut body: Body) {
        if let Body::Packet(packet) = body {
            return self.restate_packet(time_us, packet);
        }
        let name = self
            .conn
            .protocol
            .as_ref()
            .map(|protocol| protocol.name.clone())
            .unwrap_or_default();
        match &mut body {
            Body::Js5Hello(hello) => hello.protocol = name,
            Body::Login(login) => {
                login.protocol = name;
                self.conn.doubts_table = self
                    .conn
                    .protocol
                    .as_ref()
                    .is_some_and(|it| it.revision != login.revision);
                self.conn.in_world = login.kind == LoginKind::World;
                login.player = self.identify(&format!("#{}", login.player), None, login.seed);
            }
            Body::LoginResponse(response) => self.admit(response),
            Body::Finding(Finding {
                code,
                from: Some(from),
                opcode: Some(opcode),
                ..
            }) if *code == Code::LayoutMismatch => {
                // The packet comes first, and has been reported again if its payload was kept.
                let is_news = self.is_first_mismatch(*from, *opcode);
                if !is_news {
                    return;
                }
            }
            Body::State(state) => self.player().variables = state.clone().into(),
            Body::Skipped(skipped) => {
                let variables = &mut self.shared.players[self.conn.player].variables;
                skipped
                    .changes
                    .iter()
                    .for_each(|change| variables.apply(&self.shared.varbits, change));
            }
            Body::Bytes(run)
                if run.from == Side::Client && run.payload.is_some() && self.withholds() =>
            {
                run.payload = None;
                run.withheld = true;
            }
            _ => {}
        }
        self.shared.restate(time_us, Some(self.conn.id), body);
    }
}
