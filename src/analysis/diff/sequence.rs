//! One capture as a comparison sees it: for each packet, two hashes and its place in the file.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::ops::ControlFlow;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::clocks::Clocks;
use super::rules::{self, Rules, Sifted, assignment, bits};
use super::{DiffOptions, Tally, packet_name};
use crate::analysis::history::Var;
use crate::capture::{Capture, Context, Index, Retractions, Row};
use crate::export::{Cleaner, Survey, definition, find_stand_in};
use crate::protocol::{LoginKind, PacketDef};
use crate::record::{Body, ConnId, Glance, Hex, Record, Severity, VarKind};
use crate::vars::Varbits;
use crate::wire::{BySide, Side};

/// The rest of a login's response is personal, or differs from day to day.
const RESPONSE_FIELDS: [&str; 6] = ["rights", "mod_level", "staff_level", "moderator", "member", "members_world"];

#[derive(Clone, Copy)]
pub struct Entry {
    pub row: Row,
    /// The same for packets that stand for each other: those of one opcode, or that set one variable.
    pub kind: u64,
    pub content: u64,
    /// Something in it is unknown or a stand-in, so it may equal a packet with another hash.
    pub is_vague: bool,
}

/// Packets of one kind stand for each other, in an alignment and in what a replay waits for.
pub fn kind_of(packet: &Glance, set: Option<&(Var, Value)>) -> u64 {
    set.map_or_else(|| hash(packet.opcode), |(var, _)| hash(var))
}

fn hash(value: impl Hash) -> u64 {
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(value)
}

/// A record, cleaned and without the fields that do not count.
pub struct Item {
    pub seq: u64,
    pub name: String,
    pub opcode: Option<u16>,
    /// `None` where it was left out or blanked, or where fields were removed.
    pub payload: Option<Hex>,
    /// Null where there are none.
    pub fields: Value,
    pub fits: bool,
    pub set: Option<(Var, Value)>,
    /// What the packet changed that variable from.
    pub previous: Option<Value>,
}

/// A connection on which a login was tried.
pub struct Connection {
    pub id: ConnId,
    pub kind: LoginKind,
    pub player: u32,
    pub is_let_in: bool,
    /// The last response, in words.
    pub response: Option<String>,
    pub entries: BySide<Vec<Entry>>,
    client_left: bool,
}

/// A capture that has been surveyed.
pub struct Surveyed<'a> {
    pub capture: &'a Capture,
    pub cleaner: Cleaner,
    pub clocks: Clocks,
}

impl<'a> Surveyed<'a> {
    /// Those that its header names, and those that show in it and do not tick otherwise in `other`.
    pub fn clocks(&self, other: &Clocks, varbits: &Varbits, options: &DiffOptions) -> BTreeSet<Var> {
        let named = self.capture.header().clocks.iter().filter(|_| !options.all).filter_map(|clock| Var::parse(clock));
        named.chain(self.clocks.found(other, varbits)).collect()
    }

    pub fn new(capture: &'a Capture, varbits: &Varbits, options: &DiffOptions) -> Result<Self> {
        let (mut survey, mut clocks) = (Survey::default(), Clocks::default());
        capture.scan(|record| {
            if record.is_packet() && !options.all {
                clocks.note(record, definition(&survey.context, record), varbits);
            }
            survey.learn(record).map(ControlFlow::Continue)
        })?;
        let huffman = options.catalog.as_ref().and_then(|catalog| catalog.huffman());
        Ok(Self { capture, cleaner: survey.into_cleaner(huffman, true)?, clocks })
    }
}

pub struct Sequence<'a> {
    index: Index,
    reader: Reader<'a>,
    pub connections: Vec<Connection>,
    pub tally: Tally,
    /// At the end.
    pub context: Context,
    /// Variables that skipped packets set, so that their last values mean nothing.
    pub unsettled: BTreeSet<Var>,
}

struct Reader<'a> {
    cleaner: Cleaner,
    rules: &'a Rules,
}

impl<'a> Sequence<'a> {
    pub fn read(surveyed: Surveyed, rules: &'a Rules, sides: &[Side]) -> Result<Self> {
        let (mut index, retractions) = (Index::open(surveyed.capture.path())?, Retractions::of(surveyed.capture)?);
        let reader = Reader { cleaner: surveyed.cleaner, rules };
        let (mut tally, mut context, mut unsettled) = (Tally::default(), Context::default(), BTreeSet::new());
        let (mut connections, mut places) = (Vec::<Connection>::new(), FxHashMap::<ConnId, usize>::default());
        index.extend(usize::MAX, |row, glance| {
            if retractions.void(glance) {
                return Ok(());
            }
            if glance.kind == "state" || glance.changes.iter().any(|change| change.var == VarKind::VarcString) {
                let mut record = glance.record()?;
                reader.cleaner.clean(&mut record);
                context.apply_record(&record);
            } else {
                // The survey has reported any damage.
                let _ = context.apply(glance);
            }
            let conn = glance.conn.unwrap_or(0);
            if let Some(Body::Login(login)) =
                (glance.kind == "login").then(|| glance.record()).transpose()?.map(|it| it.body)
            {
                places.insert(conn, connections.len());
                let (kind, player, entries) = (login.kind, login.player, BySide::default());
                connections.push(Connection {
                    id: conn,
                    kind,
                    player,
                    is_let_in: false,
                    response: None,
                    entries,
                    client_left: false,
                });
            }
            let Some(connection) = places.get(&conn).map(|&at| &mut connections[at]) else { return Ok(()) };
            let from = glance.from.unwrap_or(if glance.kind == "login" { Side::Client } else { Side::Server });
            connection.client_left |= glance.kind == "close" && from == Side::Client;
            if !sides.contains(&from) {
                return Ok(());
            }
            if !glance.is_packet() {
                tally.undecoded_bytes += glance.length.filter(|_| glance.kind == "bytes").unwrap_or(0);
                return connection.take_other(row, glance, from, &reader);
            }
            let def = definition(&reader.cleaner.context, glance);
            // Whether a packet still arrives after the client has left is a race.
            let sifted = if connection.client_left { Sifted::Volatile } else { rules.sift(glance, def) };
            if let Sifted::Compared(set) = sifted {
                tally.compared += 1;
                let mut ignored = rules.fields_of(glance);
                unsettled.extend(set.as_ref().filter(|_| ignored.next().is_some()).map(|&(var, _)| var));
                return reader.entry(row, glance, def, set).map(|entry| connection.entries[from].push(entry));
            }
            *if sifted == Sifted::Volatile { &mut tally.volatile } else { &mut tally.ignored } += 1;
            let set = def.and_then(|def| assignment(glance, def)).map(|(var, _)| var);
            unsettled.extend(set.filter(|&var| rules.mask(var) == 0 || connection.client_left));
            Ok(())
        })?;
        // A refusal that another try followed says more about the typist than about the server.
        let last_tries: FxHashMap<_, _> = connections.iter().enumerate().map(|(at, it)| (it.kind, at)).collect();
        let counted =
            connections.into_iter().enumerate().filter(|(at, it)| it.is_let_in || last_tries[&it.kind] == *at);
        let connections = counted.map(|(_, connection)| connection).collect();
        Ok(Self { index, reader, connections, tally, context, unsettled })
    }

    pub fn item(&self, entry: &Entry) -> Result<Item> {
        let line = self.index.line(entry.row)?;
        Ok(self.reader.item(&Glance::parse(&line)?)?)
    }
}

impl Connection {
    /// Of the records that are not packets, the login, its last response and failures to decode are compared.
    fn take_other(&mut self, row: Row, glance: &Glance, from: Side, reader: &Reader) -> serde_json::Result<()> {
        if !matches!(glance.kind, "login" | "login_response" | "finding") {
            return Ok(());
        }
        match glance.record()?.body {
            Body::LoginResponse(response) => {
                self.is_let_in = response.fresh || response.is_reconnect();
                let name = response.name.map(|name| format!(" {name}")).unwrap_or_default();
                self.response = Some(format!("code {}{name}: {}", response.code, response.text));
                self.entries[from].clear();
            }
            Body::Finding(it) if it.severity != Severity::Error || it.from.is_none() || !self.is_let_in => {
                return Ok(());
            }
            _ => {}
        }
        let content = hash(reader.item(glance)?.fields.to_string());
        self.entries[from].push(Entry {
            row,
            kind: hash(glance.kind),
            content,
            is_vague: glance.kind == "login_response",
        });
        Ok(())
    }
}

impl Reader<'_> {
    fn entry(
        &self,
        row: Row,
        packet: &Glance,
        def: Option<&PacketDef>,
        set: Option<(Var, Value)>,
    ) -> serde_json::Result<Entry> {
        let kind = kind_of(packet, set.as_ref());
        let is_whole = self.rules.fields_of(packet).next().is_none() && !packet.line.contains("\"redacted\"");
        let masked = set.map(|(var, value)| (self.rules.mask(var), value)).filter(|(mask, _)| is_whole && *mask != 0);
        let (content, is_vague) = if let Some((mask, value)) = masked {
            (hash(bits(&value) & !mask), false)
        } else if is_whole && def.is_some_and(|def| self.cleaner.leaves_alone(packet, def)) {
            (hash((packet.opcode, packet.payload)), false)
        } else {
            let item = self.item(packet)?;
            let fields = item.fields.to_string();
            match item.payload {
                Some(Hex(bytes)) => {
                    let quotes = find_stand_in(fields.as_bytes()).or_else(|| find_stand_in(&bytes)).is_some();
                    (
                        hash((packet.opcode, Some(const_hex::encode(bytes).as_str()))),
                        quotes || fields.contains("\"channel\""),
                    )
                }
                None => (hash(fields), true),
            }
        };
        Ok(Entry { row, kind, content: hash((kind, content)), is_vague })
    }

    fn item(&self, glance: &Glance) -> serde_json::Result<Item> {
        let mut record: Record = glance.record()?;
        self.cleaner.clean(&mut record);
        let (seq, opcode, name) =
            (record.seq, glance.opcode.filter(|_| glance.is_packet()), glance.kind.replace('_', " "));
        let mut item =
            Item { seq, name, opcode, payload: None, fields: Value::Null, fits: true, set: None, previous: None };
        match record.body {
            Body::Login(login) => item.fields = json!({ "kind": login.kind, "reconnect": login.reconnect }),
            Body::LoginResponse(response) => {
                let mut fields = Map::from_iter([("code".into(), response.code.into())]);
                fields.extend(RESPONSE_FIELDS.map(|name| (name.to_owned(), response.fields[name].clone())));
                item.fields = fields.into();
            }
            Body::Finding(finding) => {
                (item.name, item.fields) =
                    ("error in decoding".into(), json!({ "code": finding.code, "opcode": finding.opcode }));
            }
            Body::Packet(packet) => {
                (item.name, item.fields, item.fits) = (packet_name(glance), packet.fields, packet.mismatch.is_none());
                item.payload = packet.payload.filter(|_| !packet.redacted);
                for path in self.rules.fields_of(glance) {
                    rules::remove(&mut item.fields, path);
                    item.payload = None;
                }
                let set = definition(&self.cleaner.context, glance).and_then(|def| assignment(glance, def));
                let kept = set.zip(item.fields.get("value"));
                item.set =
                    kept.map(|((var, value), cleaned)| (var, if value.is_string() { cleaned.clone() } else { value }));
                let is_own =
                    |change: &crate::record::Change| item.set.as_ref().is_some_and(|(var, _)| var.kind == change.var);
                item.previous = packet.changes.into_iter().find(is_own).map(|change| change.old);
            }
            _ => {}
        }
        Ok(item)
    }
}
