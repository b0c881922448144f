//! The first pass over a capture: learns its personal values, so that the second finds them wherever they are quoted.

use std::collections::VecDeque;
use std::net::Ipv4Addr;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::Unknown;
use super::clean::{Cleaner, is_personal};
use super::info::InfoFields;
use super::pseudonyms::{self, Patterns, is_pseudonym};
use crate::cache::Huffman;
use crate::capture::Context;
use crate::protocol::layout::{Span, int_of};
use crate::protocol::{Decoded, LoginKind, Meaning, PacketDef, Privacy, Protocol, Role};
use crate::record::{Body, ConnId, Login, Packet, ProtocolText, Record, RecordRef};
use crate::wire::address::host_and_port;
use crate::wire::{BySide, Side, base37};

/// Garbage seldom frames for more packets than this before it stops.
const GARBAGE_PACKETS: usize = 8;

#[derive(Default)]
pub struct PersonalValues {
    pub facts: Facts,
    patterns: Patterns,
    /// The number in the pseudonym of each player who logged in.
    users: FxHashMap<u32, usize>,
    /// The connections whose chat goes to a channel at the moment.
    in_channel: FxHashSet<ConnId>,
    streams: FxHashMap<(ConnId, Side), Stream>,
}

/// What cleaning one record needs to know of the others.
#[derive(Default)]
pub struct Facts {
    /// Revisions, definitions and players. It is given no packets.
    pub context: Context,
    pub(super) logins: FxHashMap<ConnId, LoginKind>,
    pub(super) info_fields: InfoFields,
    /// The players whose name is known, so that it can be found in text.
    pub(super) named: FxHashSet<u32>,
    /// By `seq`: chat that went to a channel, though its own packet does not say so.
    pub(super) channel_chat: FxHashSet<u64>,
    /// By `seq`: packets at or just before a desync.
    pub(super) misframed: FxHashSet<u64>,
}

#[derive(Default)]
struct Stream {
    /// The `seq` and offset of the last packets.
    recent: VecDeque<(u64, Option<u64>)>,
    has_failed: bool,
}

/// What the revision of its connection says of a packet.
pub fn definition<'a>(context: &'a Context, packet: &RecordRef) -> Option<&'a PacketDef> {
    context
        .protocol(packet.conn?)?
        .packet(packet.from?, packet.opcode?)
}

impl PersonalValues {
    /// Takes a name that the user gave for their first player, such as a display name that no field holds.
    pub fn add_own_name(&mut self, name: &str) {
        self.patterns.name(name, &pseudonyms::user(1));
        self.facts.named.insert(Facts::ANY_PLAYER);
    }

    pub fn learn(&mut self, record_ref: &RecordRef) -> Result<()> {
        let conn = record_ref.conn.unwrap_or(0);
        match record_ref.kind {
            "packet" => {
                self.follow_packet(conn, record_ref);
                if definition(&self.facts.context, record_ref)
                    .is_some_and(|def| self.may_tell(conn, def, record_ref))
                {
                    self.record(record_ref.record()?);
                }
            }
            "protocol" => {
                let mut record = record_ref.record()?;
                if let Body::Protocol(revision) = &mut record.body {
                    add_todays_marks(revision);
                }
                self.facts.context.apply_record(&record);
            }
            "open" | "login" | "login_response" | "finding" | "bytes" => {
                self.facts.context.apply(record_ref)?;
                self.record(record_ref.record()?);
            }
            _ => self.facts.context.apply(record_ref)?,
        }
        Ok(())
    }

    fn follow_packet(&mut self, conn: ConnId, packet: &RecordRef) {
        let Some(from) = packet.from else { return };
        let recent = &mut self.streams.entry((conn, from)).or_default().recent;
        if recent.len() == GARBAGE_PACKETS {
            recent.pop_front();
        }
        recent.push_back((packet.seq, packet.offset));
        if from != Side::Client {
            return;
        }
        if definition(&self.facts.context, packet)
            .is_some_and(|def| def.role == Some(Role::ChatChannel))
        {
            // Its one byte is 0 for public chat. A payload that was withheld could name any channel.
            if packet.payload == Some("00") {
                self.in_channel.remove(&conn);
            } else {
                self.in_channel.insert(conn);
            }
        } else if self.in_channel.contains(&conn) {
            self.facts.channel_chat.insert(packet.seq);
        }
    }

    /// Whether the packet is worth parsing whole.
    fn may_tell(&self, conn: ConnId, def: &PacketDef, packet: &RecordRef) -> bool {
        match (
            def.decoder,
            self.facts.context.protocol(conn),
            packet.fields,
        ) {
            (Some(decoder), Some(protocol), Some(fields)) => self
                .facts
                .info_fields
                .of(protocol, decoder)
                .may_be_personal(fields.get()),
            _ => {
                def.strictest_privacy() >= Some(Privacy::Personal)
                    || def.role.is_some_and(Role::names_host)
            }
        }
    }

    fn record(&mut self, record: Record) -> Option<()> {
        let conn = record.conn?;
        let protocol = self.facts.context.protocol(conn).cloned();
        match record.body {
            Body::Open(open) => {
                let hosts = [&open.client, &open.server]
                    .into_iter()
                    .filter_map(|address| host_and_port(address).ok());
                hosts.for_each(|(host, _)| self.patterns.host(host));
            }
            Body::Login(login) => self.login(conn, &login, protocol.as_deref())?,
            Body::LoginResponse(response) => {
                let kind = *self.facts.logins.get(&conn)?;
                let layout = protocol
                    .as_ref()?
                    .login
                    .responses
                    .get(&response.code)?
                    .layout(kind);
                let decoded = layout.decode(&response.payload);
                self.own_name(
                    self.facts.context.player_id(conn)?,
                    decoded.text("display_name").unwrap_or(""),
                );
                self.fields(&decoded);
            }
            Body::Packet(packet) => self.packet(conn, &packet, protocol.as_deref()?)?,
            Body::Finding(finding) if finding.is_about_framing() => {
                let stream = self.streams.entry((conn, finding.from?)).or_default();
                stream.has_failed = true;
                let blamed = stream
                    .recent
                    .iter()
                    .filter(|(_, offset)| *offset >= finding.offset);
                self.facts.misframed.extend(blamed.map(|(seq, _)| seq));
            }
            Body::Bytes(bytes) => {
                let stream = self
                    .streams
                    .get(&(conn, bytes.from))
                    .filter(|stream| stream.has_failed)?;
                self.facts
                    .misframed
                    .extend(stream.recent.iter().map(|(seq, _)| seq));
            }
            _ => {}
        }
        Some(())
    }

    fn login(&mut self, conn: ConnId, login: &Login, protocol: Option<&Protocol>) -> Option<()> {
        self.facts.logins.insert(conn, login.kind);
        self.own_name(login.player, &login.username);
        self.patterns
            .bytes(login.seed.map(i32::to_be_bytes).as_flattened());
        let request = protocol?.login.requests.get(&login.opcode)?;
        self.fields(&request.details.decode(&login.payload));
        self.fields(
            &request
                .rsa
                .decode(&request.rsa.encode(&login.fields["rsa"]).ok()?),
        );
        Some(())
    }

    fn own_name(&mut self, player: u32, name: &str) {
        let next = self.users.len() + 1;
        let nth = *self.users.entry(player).or_insert(next);
        if name.trim().is_empty() {
            return;
        }
        self.facts.named.insert(player);
        if !is_pseudonym(name) {
            self.patterns.name(name, &pseudonyms::user(nth));
        }
    }

    fn packet(&mut self, conn: ConnId, packet: &Packet, protocol: &Protocol) -> Option<()> {
        let def = protocol.packet(packet.from, packet.opcode)?;
        // What a wrong layout makes of a payload is no name.
        if packet.mismatch.is_some() {
            return None;
        }
        if let Some(decoder) = def.decoder {
            let marked = self.facts.info_fields.of(protocol, decoder);
            let own_index = self.facts.context.player_index(conn);
            let player = self.facts.context.player_id(conn);
            marked.for_each(&mut packet.fields.clone(), |index, span, value| {
                let is_own_name =
                    span.marks.meaning == Some(Meaning::PlayerName) && index == own_index;
                match (value.as_str(), player) {
                    (Some(name), Some(player)) if is_own_name && index.is_some() => {
                        self.own_name(player, name)
                    }
                    _ => self.field(span, value),
                }
            });
            return Some(());
        }
        each_text(&packet.fields["list"], "host", &mut |host| {
            self.patterns.host(host)
        });
        self.fields(&def.layout.as_ref()?.decode(packet.payload.as_ref()?));
        Some(())
    }

    fn fields(&mut self, decoded: &Decoded) {
        for (span, value) in decoded.leaves() {
            self.field(span, value);
        }
    }

    fn field(&mut self, span: &Span, value: &Value) {
        if !is_personal(span) {
            return;
        }
        let text = value.as_str().unwrap_or("");
        let number = int_of(value).unwrap_or(0);
        let is_text = span.is_text();
        match span.marks.meaning {
            Some(Meaning::Base37) => base37::decode(number as u64)
                .iter()
                .for_each(|it| self.patterns.other_player(it)),
            Some(Meaning::Ip) => self
                .patterns
                .host(&Ipv4Addr::from(number as u32).to_string()),
            Some(Meaning::Host) => self.patterns.host(text),
            Some(Meaning::PlayerName) if is_text && !text.trim().is_empty() => {
                self.patterns.other_player(text)
            }
            _ if is_text => self.patterns.text(text),
            _ if span.scalar.is_some() => self.patterns.number(number),
            _ => self
                .patterns
                .bytes(&const_hex::decode(text).unwrap_or_default()),
        }
    }

    pub fn into_cleaner(
        self,
        huffman: Option<&Huffman>,
        unknown: BySide<Unknown>,
    ) -> Result<Cleaner> {
        Ok(Cleaner::new(
            self.facts,
            self.patterns.compile(huffman)?,
            unknown,
        ))
    }
}

impl Facts {
    /// In `named`, stands for every player.
    const ANY_PLAYER: u32 = u32::MAX;

    pub(super) fn knows_name_on(&self, conn: ConnId) -> bool {
        let is_named = |player| self.named.contains(&player);
        is_named(Self::ANY_PLAYER) || self.context.player_id(conn).is_none_or(is_named)
    }
}

/// A capture of an earlier release holds a built-in revision as it was then, and it may have lacked a mark.
fn add_todays_marks(revision: &mut ProtocolText) {
    let is_outdated =
        Protocol::builtin(&revision.name).is_ok_and(|today| today.resolved_text() != revision.text);
    if is_outdated
        && let Ok(marked) = Protocol::parse(&revision.name, &revision.text)
            .and_then(|it| it.with_marks_of_builtin())
    {
        revision.text = marked.resolved_text().to_owned();
    }
}

/// The texts under a key, at any depth.
fn each_text(value: &Value, wanted: &str, each: &mut impl FnMut(&str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_text(item, wanted, each)),
        Value::Object(members) => members
            .iter()
            .for_each(|(key, value)| match value.as_str() {
                Some(text) if key == wanted && !text.trim().is_empty() => each(text),
                _ => each_text(value, wanted, each),
            }),
        _ => {}
    }
}
