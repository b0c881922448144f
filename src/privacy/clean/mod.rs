//! Takes what is personal or not understood out of one record, from its fields and its payload alike.

mod login;
mod packet;

use serde_json::Value;

use super::Unknown;
use super::pseudonyms::{BLANK, HOST, PACKED_TEXT, Pseudonyms, TEXT};
use super::survey::Facts;
use crate::capture::Context;
use crate::protocol::layout::{Span, int_of, json_int};
use crate::protocol::{Decoded, Layout, Meaning, PacketDef, Privacy};
use crate::record::{Body, Change, ConnId, Hex, Open, Record, RecordRef, Undecoded, VarKind};
use crate::wire::{BySide, Side, base37};

/// What is left of a password that was blanked by its value. The words around it could give it away.
const BLANKED_PASSWORD: &str = "*****";

/// Why something of a record is missing after cleaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    /// It holds personal values that cannot be replaced.
    Personal,
    /// It quoted the password.
    Password,
    /// No named layout accounts for it.
    NotUnderstood,
    /// It holds packed chat, which cannot be searched for names without the cache.
    UnreadableChat,
    /// It holds text, and the player's name, which could be in it, is unknown.
    NameUnknown,
}

pub struct Cleaner {
    facts: Facts,
    pseudonyms: Pseudonyms,
    /// By the sender.
    unknown: BySide<Unknown>,
}

/// The packet that a field is in.
#[derive(Clone, Copy)]
struct Source {
    from: Side,
    is_channel_chat: bool,
}

/// The machine details start with the version of their format, which servers check.
pub(super) fn is_personal(span: &Span) -> bool {
    let marked =
        span.marks.privacy == Some(Privacy::Personal) || span.marks.meaning == Some(Meaning::Host);
    marked && span.pointer != "/machine/version"
}

/// What a layout reads, with some values changed and written again. `None` if the new ones do not fit.
pub fn rewritten(
    layout: &Layout,
    payload: &[u8],
    decoded: &Decoded,
    new: impl Fn(&Span, &Value) -> Option<Value>,
) -> Option<Vec<u8>> {
    let mut values = None;
    for (span, old) in decoded.leaves().filter(|(span, _)| !span.bits.is_empty()) {
        if let Some(new) = new(span, old).filter(|new| new != old) {
            *values
                .get_or_insert_with(|| decoded.values.clone())
                .pointer_mut(&span.pointer)? = new;
        }
    }
    values.map_or_else(
        || Some(payload[..decoded.used].to_vec()),
        |values| layout.encode(&values).ok(),
    )
}

/// The values as a capture holds them.
fn without_secrets(mut decoded: Decoded) -> Value {
    for span in decoded
        .spans
        .iter()
        .filter(|span| span.nest.is_none() && span.marks.is_secret())
    {
        decoded.values.pointer_mut(&span.pointer).map(Value::take);
    }
    decoded.values
}

fn text_in<'a>(span: &Span, value: &'a Value) -> Option<&'a str> {
    span.is_text().then(|| value.as_str())?
}

impl Cleaner {
    pub(super) fn new(facts: Facts, pseudonyms: Pseudonyms, unknown: BySide<Unknown>) -> Self {
        Self {
            facts,
            pseudonyms,
            unknown,
        }
    }

    pub fn context(&self) -> &Context {
        &self.facts.context
    }

    fn keeps_unknown(&self, from: Side) -> bool {
        self.unknown[from] == Unknown::Keep
    }

    /// A quick way to tell that [`Self::clean`] would change nothing, which holds for most packets.
    pub fn leaves_alone(&self, packet: &RecordRef, def: &PacketDef) -> bool {
        let has_text =
            |json: &str| json.contains(":\"") || json.contains("[\"") || json.contains(": \"");
        let quotes = |hex| {
            const_hex::decode(hex).is_ok_and(|bytes| self.pseudonyms.in_bytes(&bytes).is_some())
        };
        let is_sound = packet.mismatch.is_none()
            && !packet.doubted
            && !self.facts.misframed.contains(&packet.seq);
        def.strictest_privacy().is_none()
            && def.decoder.is_none()
            && def.name.is_some()
            && def.layout.is_some()
            && is_sound
            && !packet.redacted
            && !packet.fields.is_some_and(|fields| has_text(fields.get()))
            && packet
                .payload
                .is_some_and(|hex| hex.len() < 8 || !quotes(hex))
    }

    pub fn clean(&self, record: &mut Record) -> Option<LeftOut> {
        let conn = record.conn.unwrap_or(0);
        let protocol = self.context().protocol(conn).map(AsRef::as_ref);
        match &mut record.body {
            Body::Packet(packet) => return self.packet(record.seq, conn, packet),
            Body::Open(open) => *open = Open::default(),
            Body::Login(login) => self.login(login, protocol),
            Body::LoginResponse(response) => return self.response(conn, response),
            Body::Js5Hello(hello) => {
                let layout = protocol.and_then(|protocol| protocol.layout("js5_hello"));
                return self.replace_block(layout, &mut hello.payload, &mut hello.fields);
            }
            Body::State(state) => state
                .varc_strings
                .iter_mut()
                .for_each(|(_, value)| self.variable_text(conn, value)),
            Body::Skipped(skipped) => self.changes(conn, &mut skipped.changes),
            Body::Bytes(bytes) => return self.undecoded(bytes),
            Body::Finding(finding) => {
                // Evidence may quote bytes, in forms that no search would find.
                finding.evidence.clear();
                [&mut finding.message]
                    .into_iter()
                    .chain(&mut finding.next_step)
                    .for_each(|words| self.text(words));
            }
            _ => {}
        }
        None
    }

    fn text(&self, words: &mut String) {
        if words.contains(BLANKED_PASSWORD) {
            *words = TEXT.into();
        } else if let Some(cleaned) = self.pseudonyms.in_text(words) {
            *words = cleaned;
        }
    }

    fn variable_text(&self, conn: ConnId, words: &mut String) {
        if !words.is_empty() && self.lacks_name(conn, Side::Server) {
            *words = TEXT.into();
        }
        self.text(words);
    }

    fn lacks_name(&self, conn: ConnId, from: Side) -> bool {
        !self.keeps_unknown(from) && !self.facts.knows_name_on(conn)
    }

    fn changes(&self, conn: ConnId, changes: &mut [Change]) {
        for change in changes
            .iter_mut()
            .filter(|change| change.var == VarKind::VarcString)
        {
            for value in [&mut change.old, &mut change.new] {
                if let Value::String(words) = value {
                    self.variable_text(conn, words);
                }
            }
        }
    }

    fn undecoded(&self, run: &mut Undecoded) -> Option<LeftOut> {
        let payload = run.payload.take()?;
        if !self.keeps_unknown(run.from) {
            run.withheld = true;
            return Some(LeftOut::NotUnderstood);
        }
        if memchr::memmem::find(&payload, BLANKED_PASSWORD.as_bytes()).is_some() {
            return Some(LeftOut::Password);
        }
        let cleaned = self.pseudonyms.in_bytes(&payload).unwrap_or(payload.0);
        run.length = cleaned.len() as u64;
        run.payload = Some(Hex(cleaned));
        None
    }

    /// A field's new value, if it needs one. Null stands for zero, or as few zero bytes as the layout allows.
    fn field(&self, span: &Span, value: &Value, source: Source) -> Option<Value> {
        let words = text_in(span, value);
        Some(match (span.marks.meaning, words) {
            (_, Some("")) => return None,
            _ if span.marks.is_secret() => words.map(|_| BLANK)?.into(),
            (Some(Meaning::Huffman), None) if self.hides_chat(span, value, source) => {
                PACKED_TEXT.into()
            }
            (_, Some(words)) if words.contains(BLANKED_PASSWORD) && !is_personal(span) => {
                TEXT.into()
            }
            _ if !is_personal(span) => return self.pseudonyms.in_field(span, value),
            (Some(Meaning::Base37), None) => {
                let name =
                    base37::decode(int_of(value)? as u64).map(|name| self.pseudonyms.name(&name));
                json_int(name.map_or(0, |name| base37::encode(&name) as i64))
            }
            (Some(Meaning::PlayerName), Some(name)) => self.pseudonyms.name(name).into(),
            (Some(Meaning::Host), Some(_)) => HOST.into(),
            (_, Some(_)) => TEXT.into(),
            _ => Value::Null,
        })
    }

    fn hides_chat(&self, span: &Span, value: &Value, source: Source) -> bool {
        match self.pseudonyms.unpacked(value.as_str().unwrap_or("")) {
            _ if is_personal(span) || source.is_channel_chat => true,
            // Clients that have no packet for it send channel chat with a slash in front.
            Some(words) => words.starts_with('/'),
            None => !self.keeps_unknown(source.from),
        }
    }

    /// For values that have no layout to mark them.
    fn loose(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.loose(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.loose(member)),
            Value::String(words) => self.text(words),
            _ => {}
        }
    }
}
