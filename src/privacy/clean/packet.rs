//! Cleans game packets.

use serde_json::{Value, json};

use super::{Cleaner, LeftOut, Source, is_personal, rewritten, text_in, without_secrets};
use crate::privacy::blank_command;
use crate::privacy::packet::{Fit, is_understood, whole_payload_mark};
use crate::privacy::pseudonyms::{BLANK, PACKED_TEXT, TEXT};
use crate::protocol::layout::Span;
use crate::protocol::{Decoded, Meaning, PacketDef, Privacy, Protocol, Role, Size, Stateful};
use crate::record::{Body, ConnId, Hex, Packet, Record};
use crate::wire::text;

/// A command's name is kept up to this length, or a user called `test` could not replay `::test`.
const MAX_COMMAND_NAME: usize = 6;

impl Cleaner {
    pub(super) fn packet(&self, seq: u64, conn: ConnId, packet: &mut Packet) -> Option<LeftOut> {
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

    /// What the player typed into a cleaned packet, in words.
    pub fn typed(&self, record: &Record) -> Option<String> {
        let Body::Packet(packet) = &record.body else {
            return None;
        };
        let def = self
            .context()
            .protocol(record.conn?)?
            .packet(packet.from, packet.opcode)?;
        let typed = Some(Privacy::Typed);
        let payload = packet.payload.as_ref()?;
        def.strictest_privacy()?;
        let has_typed_fields = packet.mismatch.is_none() && def.blanket_privacy() != typed;
        let (Some(layout), true) = (&def.layout, has_typed_fields) else {
            return (def.strictest_privacy() == typed)
                .then(|| json!(text::decode(payload)).to_string());
        };
        let decoded = layout.decode(payload);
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

/// Whether it is text that is kept unless it quotes something personal.
fn is_free_text(span: &Span, value: &Value) -> bool {
    let has_words = text_in(span, value).is_some_and(|words| words.contains(char::is_alphanumeric));
    let is_text = has_words || span.marks.meaning == Some(Meaning::Huffman) && value != PACKED_TEXT;
    is_text
        && span.marks.privacy <= Some(Privacy::Typed)
        && span.marks.meaning != Some(Meaning::Host)
        && !span.bits.is_empty()
}
