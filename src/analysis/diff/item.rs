//! One record as it is compared: cleaned, and without the fields that do not count.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::own_player::{Aspect, Blocks};
use super::packet_name;
use super::rules::{self, Rules, assignment, bits};
use super::sequence::{Entry, hash, kind_of};
use crate::analysis::history::Var;
use crate::capture::{Context, Row};
use crate::privacy::{Cleaner, PACKED_TEXT, definition, find_pseudonym};
use crate::protocol::PacketDef;
use crate::record::{Body, Change, Hex, Record, RecordRef};

/// The rest of a login's response is personal, or differs from day to day.
const RESPONSE_FIELDS: [&str; 6] = [
    "rights",
    "mod_level",
    "staff_level",
    "moderator",
    "member",
    "members_world",
];

pub struct Item {
    pub seq: u64,
    pub name: String,
    pub opcode: Option<u16>,
    pub aspect: Option<Aspect>,
    /// `None` where it was left out or blanked, or where fields were removed.
    pub payload: Option<Hex>,
    /// Null where there are none.
    pub fields: Value,
    pub fits: bool,
    pub set: Option<(Var, Value)>,
    /// What the packet changed that variable from.
    pub previous: Option<Value>,
}

impl Item {
    pub fn label(&self) -> String {
        match self.aspect {
            Some(aspect) => format!("{}, own {}", self.name, aspect.as_str()),
            None => self.name.clone(),
        }
    }
}

pub struct Reader<'a> {
    cleaner: Cleaner,
    pub rules: &'a Rules,
    /// By revision.
    blocks: Mutex<FxHashMap<String, Blocks>>,
}

impl<'a> Reader<'a> {
    pub fn new(cleaner: Cleaner, rules: &'a Rules) -> Self {
        Self {
            cleaner,
            rules,
            blocks: Mutex::default(),
        }
    }

    pub fn context(&self) -> &Context {
        self.cleaner.context()
    }

    pub fn cleaned(&self, record_ref: &RecordRef) -> serde_json::Result<Record> {
        let mut record = record_ref.record()?;
        self.cleaner.clean(&mut record);
        Ok(record)
    }

    pub fn entry(
        &self,
        row: Row,
        packet: &RecordRef,
        def: Option<&PacketDef>,
        set: Option<(Var, Value)>,
    ) -> serde_json::Result<Entry> {
        let mut kind = kind_of(packet, set.as_ref());
        let is_whole = self.rules.fields_of(packet).next().is_none() && !packet.redacted;
        let masked = set
            .as_ref()
            .map(|(var, value)| (self.rules.mask(*var), value))
            .filter(|(mask, _)| is_whole && *mask != 0);
        let (content, is_vague) = if let Some((mask, value)) = masked {
            (hash(bits(value) & !mask), false)
        } else if is_whole && def.is_some_and(|def| self.cleaner.leaves_alone(packet, def)) {
            (hash((packet.opcode, packet.payload)), false)
        } else {
            let item = self.item(packet, None)?;
            // An export does not say which variable a packet set, if the packet was left out of it.
            kind = kind_of(packet, set.as_ref().filter(|_| !item.fields.is_null()));
            let fields = item.fields.to_string();
            match item.payload {
                Some(Hex(bytes)) => {
                    let quotes = find_pseudonym(fields.as_bytes())
                        .or_else(|| find_pseudonym(&bytes))
                        .is_some();
                    let is_vague =
                        quotes || fields.contains("\"channel\"") || fields.contains(PACKED_TEXT);
                    (
                        hash((packet.opcode, Some(const_hex::encode(bytes).as_str()))),
                        is_vague,
                    )
                }
                None => (hash(fields), true),
            }
        };
        Ok(Entry {
            row,
            kind,
            content: hash((kind, content)),
            is_vague,
            aspect: None,
        })
    }

    /// One for each aspect of the own player that a player info packet has news of.
    pub fn own_entries(&self, row: Row, packet: &RecordRef) -> serde_json::Result<Vec<Entry>> {
        let aspects = self.with_blocks(packet, |blocks, own_index| {
            blocks.aspects_in(packet, own_index, self.rules)
        });
        let mut entries = Vec::new();
        for aspect in aspects.unwrap_or_default() {
            let content = hash(self.item(packet, Some(aspect))?.fields.to_string());
            entries.push(Entry {
                row,
                kind: hash(aspect),
                content,
                is_vague: true,
                aspect: Some(aspect),
            });
        }
        Ok(entries)
    }

    fn with_blocks<T>(
        &self,
        packet: &RecordRef,
        read: impl FnOnce(&Blocks, u16) -> T,
    ) -> Option<T> {
        let protocol = self.context().protocol(packet.conn?)?;
        let own_index = self.context().player_index(packet.conn?)?;
        let mut known = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        Some(read(
            known
                .entry(protocol.name.clone())
                .or_insert_with(|| Blocks::of(protocol)),
            own_index,
        ))
    }

    pub fn item(&self, record_ref: &RecordRef, aspect: Option<Aspect>) -> serde_json::Result<Item> {
        let record = self.cleaned(record_ref)?;
        let mut item = Item {
            seq: record.seq,
            name: record_ref.kind.replace('_', " "),
            opcode: None,
            aspect,
            payload: None,
            fields: Value::Null,
            fits: true,
            set: None,
            previous: None,
        };
        match record.body {
            Body::Login(login) => {
                item.fields = json!({ "kind": login.kind, "reconnect": login.reconnect })
            }
            Body::LoginResponse(response) => {
                let mut fields = Map::from_iter([("code".into(), response.code.into())]);
                fields.extend(
                    RESPONSE_FIELDS.map(|name| (name.to_owned(), response.fields[name].clone())),
                );
                item.fields = fields.into();
            }
            Body::Packet(packet) => {
                item.name = packet_name(record_ref);
                item.opcode = Some(packet.opcode);
                item.fits = packet.mismatch.is_none();
                item.fields = packet.fields;
                if let Some(aspect) = aspect {
                    let own = self.with_blocks(record_ref, |blocks, own_index| {
                        blocks.select(&item.fields, own_index, aspect)
                    });
                    item.fields = own.unwrap_or_default();
                } else if !packet.redacted {
                    item.payload = packet.payload;
                }
                for path in self.rules.fields_of(record_ref) {
                    rules::remove(&mut item.fields, path);
                    item.payload = None;
                }
                let set = definition(self.context(), record_ref)
                    .and_then(|def| assignment(record_ref, def));
                let kept = set.zip(item.fields.get("value"));
                item.set = kept.map(|((var, value), cleaned)| {
                    (
                        var,
                        if value.is_string() {
                            cleaned.clone()
                        } else {
                            value
                        },
                    )
                });
                let is_own = |change: &Change| {
                    item.set
                        .as_ref()
                        .is_some_and(|(var, _)| var.kind == change.var)
                };
                item.previous = packet
                    .changes
                    .into_iter()
                    .find(is_own)
                    .map(|change| change.old);
            }
            _ => {}
        }
        Ok(item)
    }
}
