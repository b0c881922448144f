//! Takes what is personal or not understood out of one record, from its fields and its payload alike.

use serde_json::{Value, json};

use super::login::{doubt_in_details, understood_of_response};
use super::packet::{Fit, is_understood, whole_payload_mark};
use super::pseudonyms::{BLANK, HOST, PACKED_TEXT, Pseudonyms, TEXT};
use super::survey::Facts;
use super::{Unknown, blank_command};
use crate::capture::Context;
use crate::protocol::layout::{Span, int_of, json_int};
use crate::protocol::{
    Decoded, Layout, Meaning, PacketDef, Privacy, Protocol, Role, Size, Stateful,
};
use crate::record::{
    Body, Change, ConnId, Glance, Hex, Login, LoginResponse, Open, Packet, Record, Undecoded,
    VarKind,
};
use crate::wire::{BySide, Side, base37, text};

/// A command's name is kept up to this length, or a user called `test` could not replay `::test`.
const MAX_COMMAND_NAME: usize = 6;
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
    span.scalar
        .is_some_and(|scalar| scalar.is_text())
        .then(|| value.as_str())?
}

/// Whether it is text that is kept unless it quotes something personal.
fn is_free_text(span: &Span, value: &Value) -> bool {
    let has_words = text_in(span, value).is_some_and(|words| words.contains(char::is_alphanumeric));
    let is_text = has_words || span.marks.meaning == Some(Meaning::Huffman) && value != PACKED_TEXT;
    is_text
        && span.marks.privacy <= Some(Privacy::Typed)
        && span.marks.meaning != Some(Meaning::Host)
        && !span.bits.is_empty()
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
    pub fn leaves_alone(&self, packet: &Glance, def: &PacketDef) -> bool {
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

    fn login(&self, login: &mut Login, protocol: Option<&Protocol>) {
        cut_what_is_in_doubt(login, protocol);
        login.seed = [0; 4];
        login.username = self.pseudonyms.name(&login.username);
        let Some(request) =
            protocol.and_then(|protocol| protocol.login.requests.get(&login.opcode))
        else {
            login.payload = Hex::default();
            login.fields = json!({});
            login.unparsed = 0;
            return;
        };
        let mut fields = json!({});
        for (name, layout) in [("header", &request.header), ("rsa", &request.rsa)] {
            let bytes = login
                .fields
                .get(name)
                .and_then(|values| layout.encode(values).ok());
            if let Some((_, values)) = bytes.and_then(|bytes| self.block(layout, &bytes)) {
                fields[name] = values;
            }
        }
        if !login.payload.is_empty() {
            (login.payload, fields["details"]) = self
                .block(&request.details, &login.payload)
                .unwrap_or_default();
        }
        login.fields = fields;
        login.unparsed = login.unparsed.min(login.payload.len());
    }

    fn response(&self, conn: ConnId, response: &mut LoginResponse) -> Option<LeftOut> {
        if response.payload.is_empty() {
            self.loose(&mut response.fields);
            return None;
        }
        let def = self
            .context()
            .protocol(conn)
            .and_then(|protocol| protocol.login.responses.get(&response.code));
        let layout = def
            .zip(self.facts.logins.get(&conn))
            .map(|(def, &kind)| def.layout(kind));
        if let Some(layout) = layout {
            let understood =
                understood_of_response(&layout.decode(&response.payload), &response.payload);
            response.payload.0[understood..].fill(0);
        }
        self.replace_block(layout, &mut response.payload, &mut response.fields)
    }

    fn replace_block(
        &self,
        layout: Option<&Layout>,
        payload: &mut Hex,
        fields: &mut Value,
    ) -> Option<LeftOut> {
        let cleaned = layout.and_then(|layout| self.block(layout, payload));
        let left_out = (cleaned.is_none() && !payload.is_empty()).then_some(LeftOut::Personal);
        (*payload, *fields) = cleaned.unwrap_or_else(|| (Hex::default(), json!({})));
        left_out
    }

    /// A login or a response. What its layout does not read becomes zeros.
    fn block(&self, layout: &Layout, payload: &[u8]) -> Option<(Hex, Value)> {
        let decoded = layout.decode(payload);
        let source = Source {
            from: Side::Client,
            is_channel_chat: false,
        };
        let mut bytes = rewritten(layout, payload, &decoded, |span, value| {
            self.field(span, value, source)
        })?;
        if decoded.mismatch.is_none() {
            bytes.resize(bytes.len() + payload.len() - decoded.used, 0);
        }
        let fields = without_secrets(layout.decode(&bytes));
        Some((Hex(bytes), fields))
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

    fn is_unreadable_chat(&self, span: &Span, value: &Value, source: Source) -> bool {
        span.marks.meaning == Some(Meaning::Huffman)
            && !is_personal(span)
            && !source.is_channel_chat
            && !self.keeps_unknown(source.from)
            && value != PACKED_TEXT
            && self
                .pseudonyms
                .unpacked(value.as_str().unwrap_or(""))
                .is_none()
    }

    fn packet(&self, seq: u64, conn: ConnId, packet: &mut Packet) -> Option<LeftOut> {
        self.changes(conn, &mut packet.changes);
        let protocol = self.context().protocol(conn);
        let unnamed = PacketDef::unnamed(packet.opcode, Size::VarShort);
        let def = protocol
            .and_then(|protocol| protocol.packet(packet.from, packet.opcode))
            .unwrap_or(&unnamed);
        if def.strictest_privacy() >= Some(Privacy::Personal) {
            packet.changes.clear();
        }
        let is_blank = |payload: &Hex| {
            packet.redacted && packet.fields.is_null() && payload.iter().all(|&it| it == 0)
        };
        if packet
            .payload
            .as_ref()
            .map_or(packet.fields.is_null(), |it| it.is_empty() || is_blank(it))
        {
            return packet.withheld.then_some(LeftOut::NotUnderstood);
        }

        let decoded = def
            .layout
            .as_ref()
            .zip(packet.payload.as_ref())
            .map(|(layout, payload)| layout.decode(payload));
        let fit = match &decoded {
            _ if packet.mismatch.is_some() => Fit::Mismatch,
            _ if def.decoder.is_some() && !packet.fields.is_null() => Fit::Exact,
            Some(decoded) if decoded.mismatch.is_none() && decoded.used == packet.length => {
                Fit::Exact
            }
            Some(_) => Fit::Mismatch,
            None => Fit::NoLayout,
        };
        let is_sound = !packet.doubted && !self.facts.misframed.contains(&seq);
        let source = Source {
            from: packet.from,
            is_channel_chat: self.facts.channel_chat.contains(&seq),
        };
        let outcome = match (protocol.zip(def.decoder), decoded) {
            _ if !(is_sound && is_understood(def, fit) || self.keeps_unknown(packet.from)) => {
                Err(LeftOut::NotUnderstood)
            }
            (Some((protocol, decoder)), _) => {
                Ok(self.info_packet(conn, protocol, decoder, def, packet))
            }
            _ if whole_payload_mark(def, fit) >= Some(Privacy::Personal) => Err(LeftOut::Personal),
            (None, Some(decoded)) if fit == Fit::Exact => {
                self.fitting_packet(conn, def, decoded, source, packet)
            }
            _ => self.unread_packet(def, packet).map(|()| None),
        };
        outcome.unwrap_or_else(|why| {
            packet.payload = None;
            packet.fields = Value::Null;
            packet.withheld = why == LeftOut::NotUnderstood;
            Some(why)
        })
    }

    /// No layout can write these again. Their fields are kept, and an NPC's bits where nothing in them had to change.
    fn info_packet(
        &self,
        conn: ConnId,
        protocol: &Protocol,
        decoder: Stateful,
        def: &PacketDef,
        packet: &mut Packet,
    ) -> Option<LeftOut> {
        let source = Source {
            from: packet.from,
            is_channel_chat: false,
        };
        let lacks_name = self.lacks_name(conn, packet.from);
        let mut has_changed = false;
        self.facts.info_fields.of(protocol, decoder).for_each(
            &mut packet.fields,
            |_, span, value| {
                let new = match self.field(span, value, source) {
                    _ if lacks_name
                        && text_in(span, value).is_some_and(|words| !words.is_empty()) =>
                    {
                        TEXT.into()
                    }
                    Some(Value::Null) if value.is_number() || span.scalar.is_some() => json!(0),
                    Some(Value::Null) => json!(""),
                    Some(new) if !value.is_null() => new,
                    _ => return,
                };
                has_changed |= new != *value;
                *value = new;
            },
        );
        let keeps_payload = decoder != Stateful::PlayerInfo
            && def.privacy < Some(Privacy::Personal)
            && !has_changed;
        let dropped = packet
            .payload
            .take_if(|bytes| !keeps_payload || self.pseudonyms.in_bytes(bytes).is_some());
        dropped.map(|_| LeftOut::Personal)
    }

    /// `Ok` says what was replaced that the user may want to know of.
    fn fitting_packet(
        &self,
        conn: ConnId,
        def: &PacketDef,
        decoded: Decoded,
        source: Source,
        packet: &mut Packet,
    ) -> Result<Option<LeftOut>, LeftOut> {
        let (Some(layout), Some(payload)) = (&def.layout, &packet.payload) else {
            return Ok(None);
        };
        let is_command = def.role == Some(Role::Command);
        let is_secret_command = is_command && blank_command(&mut payload.to_vec());
        let mut free_texts = decoded
            .leaves()
            .filter(|(span, _)| span.marks.privacy <= Some(Privacy::Typed));
        let quotes_password =
            |(span, value)| text_in(span, value).is_some_and(|words| words.contains('*'));
        if packet.redacted && !is_secret_command && free_texts.any(quotes_password) {
            return Err(LeftOut::Password);
        }
        if self.lacks_name(conn, packet.from)
            && decoded
                .leaves()
                .any(|(span, value)| is_free_text(span, value))
        {
            return Err(LeftOut::NameUnknown);
        }

        let new = |span: &Span, value: &Value| match text_in(span, value) {
            Some(words) if is_command && span.marks.privacy <= Some(Privacy::Typed) => {
                Some(self.command(words, is_secret_command).into())
            }
            _ => self.field(span, value, source),
        };
        let bytes = rewritten(layout, payload, &decoded, new).ok_or(LeftOut::Personal)?;
        let cleaned = self.pseudonyms.in_numbers(&bytes).unwrap_or(bytes);
        // A layout can fit by chance, and read a name as numbers.
        if !is_command && self.pseudonyms.names_someone(&cleaned) {
            return Err(LeftOut::Personal);
        }
        let has_unreadable_chat = decoded
            .leaves()
            .any(|(span, value)| self.is_unreadable_chat(span, value, source));

        let is_world_list = def.role == Some(Role::WorldList);
        let mut list = if is_world_list {
            packet.fields.get_mut("list").map(Value::take)
        } else {
            None
        };
        if cleaned != payload.0 {
            let decoded = layout.decode(&cleaned);
            if decoded.mismatch.is_some() || decoded.used != cleaned.len() {
                return Err(LeftOut::Personal);
            }
            packet.fields = without_secrets(decoded);
        }
        if let Some(list) = &mut list {
            self.loose(list);
            packet.fields["list"] = list.take();
        }
        replace_payload(def, packet, cleaned)?;
        Ok(has_unreadable_chat.then_some(LeftOut::UnreadableChat))
    }

    /// One that is not understood, and that the user wants kept.
    fn unread_packet(&self, def: &PacketDef, packet: &mut Packet) -> Result<(), LeftOut> {
        let Some(payload) = &packet.payload else {
            return Ok(());
        };
        if packet.redacted {
            return Err(LeftOut::Password);
        }
        let Some(cleaned) = self.pseudonyms.in_bytes(payload) else {
            return Ok(());
        };
        if let Some(layout) = &def.layout {
            packet.fields = without_secrets(layout.decode(&cleaned));
        }
        replace_payload(def, packet, cleaned)
    }

    fn command(&self, words: &str, takes_secret: bool) -> String {
        let (name, arguments) = words.split_at(words.find(' ').unwrap_or(words.len()));
        let cleaned = |words: &str| {
            self.pseudonyms
                .in_text(words)
                .unwrap_or_else(|| words.to_owned())
        };
        if takes_secret {
            format!("{name} {BLANK}")
        } else if name.len() <= MAX_COMMAND_NAME {
            format!("{name}{}", cleaned(arguments))
        } else {
            cleaned(words)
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

    /// What the player typed into a cleaned packet, in words.
    pub fn typed(&self, record: &Record) -> Option<String> {
        let Body::Packet(packet) = &record.body else {
            return None;
        };
        let def = self
            .context()
            .protocol(record.conn?)?
            .packet(packet.from, packet.opcode)?;
        let (typed, payload) = (Some(Privacy::Typed), packet.payload.as_ref()?);
        def.strictest_privacy()?;
        let decoded = def
            .layout
            .as_ref()
            .filter(|_| packet.mismatch.is_none())
            .map(|layout| layout.decode(payload));
        let Some(decoded) = decoded.filter(|_| def.blanket_privacy() != typed) else {
            return (def.strictest_privacy() == typed)
                .then(|| json!(text::decode(payload)).to_string());
        };
        let in_words = |(span, value): (&Span, &Value)| match (span.marks.meaning, value.as_str()) {
            (Some(Meaning::Huffman), Some(hex)) => match self.pseudonyms.unpacked(hex) {
                Some(words) => json!(words).to_string(),
                None => "packed chat, which only --cache can read and clean".into(),
            },
            _ => value.to_string(),
        };
        let is_listed =
            |(span, value): &(&Span, &Value)| span.marks.privacy == typed && *value != PACKED_TEXT;
        let all: Vec<_> = decoded.leaves().filter(is_listed).map(in_words).collect();
        (!all.is_empty() && !packet.fields.is_null()).then(|| all.join(", "))
    }
}

fn replace_payload(def: &PacketDef, packet: &mut Packet, cleaned: Vec<u8>) -> Result<(), LeftOut> {
    if cleaned.len() != packet.length && !def.size.holds(cleaned.len()) {
        return Err(LeftOut::Personal);
    }
    packet.length = cleaned.len();
    packet.payload = Some(Hex(cleaned));
    Ok(())
}

/// An earlier release kept all of a login that a lenient layout would read.
fn cut_what_is_in_doubt(login: &mut Login, own: Option<&Protocol>) {
    let builtin = Protocol::builtin(&login.protocol).ok();
    let request = builtin
        .as_deref()
        .or(own)
        .and_then(|protocol| protocol.login.requests.get(&login.opcode));
    let doubt = request.and_then(|request| {
        doubt_in_details(&request.details.decode(&login.payload), &login.payload)
    });
    if let Some(doubt) = doubt {
        login.payload.0[doubt.from_byte..].fill(0);
        login.unparsed = login.unparsed.max(login.payload.len() - doubt.from_byte);
    }
}
