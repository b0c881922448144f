//! Takes what is personal out of one record, from its fields and its payload alike.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::stand_ins::{BLANK, HOST, PACKED_TEXT, StandIns, TEXT};
use crate::capture::Context;
use crate::protocol::layout::{Span, int_of, json_int};
use crate::protocol::{Decoded, Layout, LoginKind, Meaning, PacketDef, Privacy, Protocol, Role, Size, Stateful};
use crate::record::{Body, ConnId, Glance, Hex, Login, Open, Packet, Record};
use crate::wire::{Side, base37, text};

/// A command's name is kept up to this length, or a user called `test` could not replay `::test`.
const MAX_COMMAND_NAME: usize = 6;

/// Why an export has no payload for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    /// It holds personal values that cannot be replaced.
    Personal,
    /// It could hold key presses.
    NotUnderstood,
}

pub struct Cleaner {
    pub context: Context,
    logins: FxHashMap<ConnId, LoginKind>,
    stand_ins: StandIns,
    keep_unknown: bool,
    /// By revision.
    personal_keys: RefCell<FxHashMap<String, FxHashSet<String>>>,
}

/// The machine details start with the version of their format, which servers check.
pub(super) fn is_personal(span: &Span) -> bool {
    let marked = span.marks.privacy == Some(Privacy::Personal) || span.marks.meaning == Some(Meaning::Host);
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
            *values.get_or_insert_with(|| decoded.values.clone()).pointer_mut(&span.pointer)? = new;
        }
    }
    values.map_or_else(|| Some(payload[..decoded.used].to_vec()), |values| layout.encode(&values).ok())
}

/// The values as a capture holds them.
fn without_secrets(mut decoded: Decoded) -> Value {
    for span in decoded.spans.iter().filter(|span| span.nest.is_none() && span.marks.is_secret()) {
        decoded.values.pointer_mut(&span.pointer).map(Value::take);
    }
    decoded.values
}

impl Cleaner {
    pub(super) fn new(
        context: Context,
        logins: FxHashMap<ConnId, LoginKind>,
        stand_ins: StandIns,
        keep_unknown: bool,
    ) -> Self {
        Self { context, logins, stand_ins, keep_unknown, personal_keys: RefCell::default() }
    }

    /// A quick way to tell that [`Self::clean`] would change nothing, which holds for most packets.
    pub fn leaves_alone(&self, packet: &Glance, def: &PacketDef) -> bool {
        let has_text = |json: &str| json.contains(":\"") || json.contains("[\"");
        let quotes = |hex| const_hex::decode(hex).is_ok_and(|bytes| self.stand_ins.in_bytes(&bytes).is_some());
        def.strictest_privacy().is_none()
            && def.decoder.is_none()
            && (def.layout.is_some() || matches!(def.size, Size::Fixed(_)))
            && !packet.fields.is_some_and(|fields| has_text(fields.get()))
            && packet.payload.is_some_and(|hex| hex.len() < 8 || !quotes(hex))
    }

    pub fn clean(&self, record: &mut Record) -> Option<LeftOut> {
        let conn = record.conn.unwrap_or(0);
        let protocol = self.context.protocol(conn).map(AsRef::as_ref);
        let block = |layout: Option<&Layout>, payload: &mut Hex, fields: &mut Value| {
            let cleaned = layout.and_then(|layout| self.block(layout, payload));
            let left_out = (cleaned.is_none() && !payload.is_empty()).then_some(LeftOut::Personal);
            (*payload, *fields) = cleaned.unwrap_or_else(|| (Hex::default(), json!({})));
            left_out
        };
        match &mut record.body {
            Body::Packet(packet) => return self.packet(packet, protocol),
            Body::Open(open) => *open = Open::default(),
            Body::Login(login) => self.login(login, protocol),
            Body::LoginResponse(response) if response.payload.is_empty() => self.loose(&mut response.fields, "", None),
            Body::LoginResponse(response) => {
                let def = protocol.and_then(|protocol| protocol.login.responses.get(&response.code));
                let layout = def.zip(self.logins.get(&conn)).map(|(def, &kind)| def.layout(kind));
                return block(layout, &mut response.payload, &mut response.fields);
            }
            Body::Js5Hello(hello) => {
                return block(protocol.and_then(|it| it.layout("js5_hello")), &mut hello.payload, &mut hello.fields);
            }
            Body::State(state) => state.varc_strings.iter_mut().for_each(|(_, value)| self.text(value)),
            Body::Bytes(bytes) if !self.keep_unknown => return bytes.payload.take().map(|_| LeftOut::NotUnderstood),
            Body::Bytes(bytes) => {
                if let Some(cleaned) = bytes.payload.as_ref().and_then(|payload| self.stand_ins.in_bytes(payload)) {
                    (bytes.length, bytes.payload) = (cleaned.len() as u64, Some(Hex(cleaned)));
                }
            }
            Body::Finding(finding) => {
                // Evidence may quote bytes, in forms that no search would find.
                finding.evidence.clear();
                [&mut finding.message].into_iter().chain(&mut finding.next_step).for_each(|words| self.text(words));
            }
            _ => {}
        }
        None
    }

    fn text(&self, words: &mut String) {
        if let Some(cleaned) = self.stand_ins.in_text(words) {
            *words = cleaned;
        }
    }

    fn login(&self, login: &mut Login, protocol: Option<&Protocol>) {
        (login.seed, login.username) = ([0; 4], self.stand_ins.name(&login.username));
        let Some(request) = protocol.and_then(|protocol| protocol.login.requests.get(&login.opcode)) else {
            return (login.payload, login.fields, login.unparsed) = (Hex::default(), json!({}), 0);
        };
        let mut fields = json!({});
        for (name, layout) in [("header", &request.header), ("rsa", &request.rsa)] {
            let bytes = login.fields.get(name).and_then(|values| layout.encode(values).ok());
            if let Some((_, values)) = bytes.and_then(|bytes| self.block(layout, &bytes)) {
                fields[name] = values;
            }
        }
        if !login.payload.is_empty() {
            (login.payload, fields["details"]) = self.block(&request.details, &login.payload).unwrap_or_default();
        }
        (login.fields, login.unparsed) = (fields, login.unparsed.min(login.payload.len()));
    }

    /// A login or a response. What its layout does not read becomes zeros.
    fn block(&self, layout: &Layout, payload: &[u8]) -> Option<(Hex, Value)> {
        let decoded = layout.decode(payload);
        let mut bytes = rewritten(layout, payload, &decoded, |span, value| self.field(span, value, false))?;
        if decoded.mismatch.is_none() {
            bytes.resize(bytes.len() + payload.len() - decoded.used, 0);
        }
        let fields = without_secrets(layout.decode(&bytes));
        Some((Hex(bytes), fields))
    }

    fn field(&self, span: &Span, value: &Value, redacted: bool) -> Option<Value> {
        let words = value.as_str().filter(|_| span.scalar.is_some_and(|scalar| scalar.is_text()));
        let unreadable = || self.stand_ins.unpacked(value.as_str().unwrap_or("")).is_none();
        Some(match (span.marks.meaning, words) {
            (_, Some("")) => return None,
            _ if span.marks.is_secret() => words.map(|_| BLANK)?.into(),
            (Some(Meaning::Huffman), None) if span.marks.privacy.is_none() && unreadable() => PACKED_TEXT.into(),
            (_, Some(words)) if !is_personal(span) && redacted => {
                let mut letters: Vec<_> = words.chars().collect();
                letters.dedup_by(|next, last| (*next, *last) == ('*', '*'));
                let mut words = String::from_iter(letters).replace('*', BLANK);
                self.text(&mut words);
                words.into()
            }
            _ if !is_personal(span) => return self.stand_ins.in_field(span, value),
            (Some(Meaning::Huffman), None) => PACKED_TEXT.into(),
            (Some(Meaning::Base37), None) => {
                let name = base37::decode(int_of(value)? as u64).map(|name| self.stand_ins.name(&name));
                json_int(name.map_or(0, |name| base37::encode(&name) as i64))
            }
            (Some(Meaning::PlayerName), Some(name)) => self.stand_ins.name(name).into(),
            (Some(Meaning::Host), Some(_)) => HOST.into(),
            (_, Some(_)) => TEXT.into(),
            // Zero, or as few zero bytes as the layout allows.
            _ => Value::Null,
        })
    }

    fn packet(&self, packet: &mut Packet, protocol: Option<&Protocol>) -> Option<LeftOut> {
        for change in &mut packet.changes {
            [&mut change.old, &mut change.new].into_iter().for_each(|value| self.loose(value, "", None));
        }
        let (payload, mut fields) = (packet.payload.take(), packet.fields.take());
        let Some(def) = protocol.and_then(|protocol| protocol.packet(packet.from, packet.opcode)) else {
            return Some(LeftOut::NotUnderstood);
        };
        let personal = Some(Privacy::Personal);
        if def.strictest_privacy() >= personal {
            packet.changes.clear();
        }
        let (Some(payload), None) = (&payload, def.decoder) else {
            // No layout can write info packets again. Their fields can be kept, and an NPC's bits where no one is named.
            let (before, is_about_npcs) = (fields.clone(), def.decoder != Some(Stateful::PlayerInfo));
            self.loose(&mut fields, "", protocol);
            let is_clean = |bytes: &Hex| fields == before && self.stand_ins.in_bytes(bytes).is_none();
            let had_payload = payload.is_some();
            packet.payload = payload.filter(|bytes| is_about_npcs && def.privacy < personal && is_clean(bytes));
            packet.fields = fields;
            return (had_payload && packet.payload.is_none()).then_some(LeftOut::Personal);
        };
        let is_unknown = def.name.is_none() && def.layout.is_none() && !matches!(def.size, Size::Fixed(_));
        let fitting = def.layout.as_ref().map(|layout| (layout, layout.decode(payload)));
        let cleaned = match fitting.filter(|(_, it)| it.mismatch.is_none() && it.used == payload.len()) {
            _ if payload.is_empty() || packet.redacted && fields.is_null() && payload.iter().all(|&it| it == 0) => {
                (packet.payload, packet.fields) = (Some(payload.clone()), fields);
                return None;
            }
            _ if is_unknown && packet.from == Side::Client && !self.keep_unknown => {
                return Some(LeftOut::NotUnderstood);
            }
            Some((layout, decoded)) if def.blanket_privacy() < personal => {
                let new = |span: &Span, value: &Value| self.packet_field(def, span, value, packet.redacted);
                let bytes =
                    rewritten(layout, payload, &decoded, new).map(|it| self.stand_ins.in_numbers(&it).unwrap_or(it));
                // A layout can fit by chance, and read a name as numbers.
                bytes.filter(|bytes| def.role == Some(Role::Command) || !self.stand_ins.names_someone(bytes))
            }
            _ if def.strictest_privacy() >= personal => None,
            _ => Some(self.stand_ins.in_bytes(payload).unwrap_or_else(|| payload.to_vec())),
        };
        let Some(cleaned) = cleaned.filter(|it| it.len() == payload.len() || def.size.holds(it.len())) else {
            return Some(LeftOut::Personal);
        };
        let mut list = fields.get_mut("list").filter(|_| def.role == Some(Role::WorldList)).map(Value::take);
        if let Some(layout) = def.layout.as_ref().filter(|_| cleaned != payload.0) {
            let decoded = layout.decode(&cleaned);
            if packet.mismatch.is_none() && (decoded.mismatch.is_some() || decoded.used != cleaned.len()) {
                return Some(LeftOut::Personal);
            }
            fields = without_secrets(decoded);
        }
        if let Some(list) = &mut list {
            self.loose(list, "", None);
            fields["list"] = list.take();
        }
        (packet.length, packet.payload, packet.fields) = (cleaned.len(), Some(Hex(cleaned)), fields);
        None
    }

    fn packet_field(&self, def: &PacketDef, span: &Span, value: &Value, redacted: bool) -> Option<Value> {
        let is_command = def.role == Some(Role::Command) && span.scalar.is_some_and(|scalar| scalar.is_text());
        let words = value.as_str().filter(|_| is_command && span.marks.privacy <= Some(Privacy::Typed)).unwrap_or("");
        let (name, arguments) = words.split_at(words.find(' ').unwrap_or(words.len()));
        if name.is_empty() || name.len() > MAX_COMMAND_NAME {
            return self.field(span, value, redacted);
        }
        Some(format!("{name}{}", self.field(span, &arguments.into(), redacted)?.as_str()?).into())
    }

    /// For values that have no layout to mark them. Given a revision, those named like its personal fields go too.
    fn loose(&self, value: &mut Value, key: &str, protocol: Option<&Protocol>) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.loose(item, key, protocol)),
            Value::Object(members) => members.iter_mut().for_each(|(key, value)| self.loose(value, key, protocol)),
            Value::String(words) if words.is_empty() => {}
            Value::String(name) if key == "name" && protocol.is_some() => *name = self.stand_ins.name(name),
            Value::String(words) => match const_hex::decode(&words) {
                Ok(_) if protocol.is_some_and(|it| self.is_personal_key(it, key)) => *words = PACKED_TEXT.into(),
                _ if protocol.is_some_and(|it| self.is_personal_key(it, key)) => *words = TEXT.into(),
                bytes => {
                    let in_bytes = || self.stand_ins.in_bytes(&bytes.ok()?).map(const_hex::encode);
                    if let Some(cleaned) = self.stand_ins.in_text(words).or_else(in_bytes) {
                        *words = cleaned;
                    }
                }
            },
            _ => {}
        }
    }

    fn is_personal_key(&self, protocol: &Protocol, key: &str) -> bool {
        let marked = |before: &str| {
            let name = before.rsplit_once(':')?.0.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
            Some(name.to_owned())
        };
        let all = || protocol.resolved_text().replace("\\n", " ").split("@personal").filter_map(marked).collect();
        self.personal_keys.borrow_mut().entry(protocol.name.clone()).or_insert_with(all).contains(key)
    }

    /// What the player typed into a cleaned packet, in words.
    pub fn typed(&self, record: &Record) -> Option<String> {
        let Body::Packet(packet) = &record.body else { return None };
        let def = self.context.protocol(record.conn?)?.packet(packet.from, packet.opcode)?;
        let (typed, payload) = (Some(Privacy::Typed), packet.payload.as_ref()?);
        def.strictest_privacy()?;
        let decoded = def.layout.as_ref().filter(|_| packet.mismatch.is_none()).map(|layout| layout.decode(payload));
        let Some(decoded) = decoded.filter(|_| def.blanket_privacy() != typed) else {
            return (def.strictest_privacy() == typed).then(|| json!(text::decode(payload)).to_string());
        };
        let in_words = |(span, value): (&Span, &Value)| match (span.marks.meaning, value.as_str()) {
            (Some(Meaning::Huffman), Some(hex)) => match self.stand_ins.unpacked(hex) {
                Some(words) => json!(words).to_string(),
                None => "packed chat, which only --cache can read and clean".into(),
            },
            _ => value.to_string(),
        };
        let all: Vec<_> = decoded.leaves().filter(|(span, _)| span.marks.privacy == typed).map(in_words).collect();
        (!all.is_empty() && !packet.fields.is_null()).then(|| all.join(", "))
    }
}
