//! The first pass: learns a capture's personal values, so that the second finds them also where they come earlier.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::clean::{Cleaner, is_personal};
use super::stand_ins::{self, Sought, is_stand_in};
use crate::cache::Huffman;
use crate::capture::Context;
use crate::protocol::layout::int_of;
use crate::protocol::{Decoded, Meaning, PacketDef, Privacy, Protocol, Role};
use crate::proxy::host_and_port;
use crate::record::{Body, ConnId, Glance, Login, Packet, Record};
use crate::wire::base37;

#[derive(Default)]
pub struct Survey {
    /// Revisions, definitions and players. It is given no packets.
    pub context: Context,
    sought: Sought,
    /// The players who logged in, in order.
    users: Vec<u32>,
    logins: rustc_hash::FxHashMap<ConnId, crate::protocol::LoginKind>,
}

/// What the revision of its connection says of a packet.
pub fn definition<'a>(context: &'a Context, packet: &Glance) -> Option<&'a PacketDef> {
    context.protocol(packet.conn?)?.packet(packet.from?, packet.opcode?)
}

impl Survey {
    pub fn learn(&mut self, glance: &Glance) -> Result<()> {
        let tells = |def: &PacketDef| match def.decoder {
            Some(_) => glance.fields.is_some_and(|fields| fields.get().contains("\"name\"")),
            None => def.strictest_privacy() >= Some(Privacy::Personal) || def.role.is_some_and(Role::names_host),
        };
        if !glance.is_packet() {
            self.context.apply(glance)?;
        }
        let is_packet = glance.is_packet() && definition(&self.context, glance).is_some_and(tells);
        if is_packet || matches!(glance.kind, "open" | "login" | "login_response") {
            self.record(glance.record()?);
        }
        Ok(())
    }

    fn record(&mut self, record: Record) -> Option<()> {
        let conn = record.conn?;
        let protocol = self.context.protocol(conn).cloned();
        match record.body {
            Body::Open(open) => {
                let hosts = [&open.client, &open.server].into_iter().filter_map(|address| host_and_port(address).ok());
                hosts.for_each(|(host, _)| self.sought.host(host));
            }
            Body::Login(login) => self.login(conn, &login, protocol.as_ref())?,
            Body::LoginResponse(response) => {
                let layout = protocol.as_ref()?.login.responses.get(&response.code)?.layout(*self.logins.get(&conn)?);
                let decoded = layout.decode(&response.payload);
                self.own_name(self.context.player_id(conn)?, decoded.text("display_name").unwrap_or(""));
                self.fields(&decoded);
            }
            Body::Packet(packet) => self.packet(&packet, protocol?.packet(packet.from, packet.opcode)?)?,
            _ => {}
        }
        Some(())
    }

    fn login(&mut self, conn: ConnId, login: &Login, protocol: Option<&Arc<Protocol>>) -> Option<()> {
        self.logins.insert(conn, login.kind);
        self.own_name(login.player, &login.username);
        self.sought.bytes(login.seed.map(i32::to_be_bytes).as_flattened());
        let request = protocol?.login.requests.get(&login.opcode)?;
        self.fields(&request.details.decode(&login.payload));
        self.fields(&request.rsa.decode(&request.rsa.encode(&login.fields["rsa"]).ok()?));
        Some(())
    }

    fn own_name(&mut self, player: u32, name: &str) {
        if !self.users.contains(&player) {
            self.users.push(player);
        }
        let nth = self.users.iter().take_while(|&&user| user != player).count() + 1;
        if !name.trim().is_empty() && !is_stand_in(name) {
            self.sought.name(name, &stand_ins::user(nth));
        }
    }

    fn packet(&mut self, packet: &Packet, def: &PacketDef) -> Option<()> {
        if def.decoder.is_some() {
            each_text(&packet.fields, "name", &mut |name| self.sought.other_player(name));
        }
        each_text(&packet.fields["list"], "host", &mut |host| self.sought.host(host));
        // What a wrong layout makes of a payload is no name.
        let decoded = def.layout.as_ref().filter(|_| packet.mismatch.is_none())?.decode(packet.payload.as_ref()?);
        self.fields(&decoded);
        Some(())
    }

    fn fields(&mut self, decoded: &Decoded) {
        for (span, value) in decoded.leaves().filter(|(span, _)| is_personal(span)) {
            let (text, number) = (value.as_str().unwrap_or(""), int_of(value).unwrap_or(0));
            let is_text = span.scalar.is_some_and(|scalar| scalar.is_text());
            match span.marks.meaning {
                Some(Meaning::Base37) => {
                    base37::decode(number as u64).iter().for_each(|it| self.sought.other_player(it))
                }
                Some(Meaning::Ip) => self.sought.host(&Ipv4Addr::from(number as u32).to_string()),
                Some(Meaning::Host) => self.sought.host(text),
                Some(Meaning::PlayerName) if is_text && !text.trim().is_empty() => self.sought.other_player(text),
                _ if is_text => self.sought.text(text),
                _ if span.scalar.is_some() => self.sought.number(number),
                _ => self.sought.bytes(&const_hex::decode(text).unwrap_or_default()),
            }
        }
    }

    pub fn into_cleaner(self, huffman: Option<&Huffman>, keep_unknown: bool) -> Result<Cleaner> {
        Ok(Cleaner::new(self.context, self.logins, self.sought.compile(huffman)?, keep_unknown))
    }
}

/// The texts under a key, at any depth.
fn each_text(value: &Value, wanted: &str, each: &mut impl FnMut(&str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_text(item, wanted, each)),
        Value::Object(members) => members.iter().for_each(|(key, value)| match value.as_str() {
            Some(text) if key == wanted && !text.trim().is_empty() => each(text),
            _ => each_text(value, wanted, each),
        }),
        _ => {}
    }
}
