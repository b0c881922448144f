//! One capture as a comparison sees it: for each packet, two hashes and its place in the file.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};
use std::ops::ControlFlow;

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::clocks::Clocks;
use super::edits::edited_line;
use super::item::{Item, Reader};
use super::own_player::Aspect;
use super::rules::{Rules, Sifted, assignment};
use super::{DiffOptions, Tally};
use crate::analysis::history::Var;
use crate::capture::{Capture, Context, Index, Retractions, Row};
use crate::privacy::{Cleaner, PersonalValues, Unknown, definition};
use crate::protocol::LoginKind;
use crate::record::{Body, Code, ConnId, Finding, RecordRef, VarKind};
use crate::vars::Varbits;
use crate::wire::{BySide, Side};

#[derive(Clone, Copy)]
pub struct Entry {
    pub row: Row,
    /// The same for packets that stand for each other: those of one opcode, or that set one variable.
    pub kind: u64,
    pub content: u64,
    /// Something in it is unknown or a pseudonym, so it may equal a packet with another hash.
    pub is_vague: bool,
    /// For a player info packet, the part of it that is compared.
    pub aspect: Option<Aspect>,
}

/// Packets of one kind stand for each other, in an alignment and in what a replay waits for.
pub fn kind_of(packet: &RecordRef, set: Option<&(Var, Value)>) -> u64 {
    set.map_or_else(|| hash(packet.opcode), |(var, _)| hash(var))
}

pub fn hash(value: impl Hash) -> u64 {
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(value)
}

/// Findings with the same code about the same kind of packet stand for each other.
pub type FindingKey = (Code, Option<Side>, Option<u16>);

/// A connection on which a login was tried.
pub struct Connection {
    pub id: ConnId,
    pub kind: LoginKind,
    pub player: u32,
    pub is_let_in: bool,
    /// The last response, in words.
    pub response: Option<String>,
    pub entries: BySide<Vec<Entry>>,
    /// By [`Aspect`].
    pub own_player: [Vec<Entry>; 3],
    /// Whether the own player moved in the last player info, and so may have been stopped on the way.
    pub ends_moving: bool,
    /// The first warning or error of each kind, with its `seq`.
    pub findings: BTreeMap<FindingKey, (u64, Finding)>,
    client_left: bool,
}

/// A capture that has been surveyed.
pub struct Surveyed<'a> {
    pub capture: &'a Capture,
    pub cleaner: Cleaner,
    pub clocks: Clocks,
    /// By `seq`, the lines of the packets that were edited, as they count.
    edits: FxHashMap<u64, String>,
}

impl<'a> Surveyed<'a> {
    /// Those that its header names, and those that show in it and do not tick otherwise in `other`.
    pub fn clocks(
        &self,
        other: &Clocks,
        varbits: &Varbits,
        options: &DiffOptions,
    ) -> BTreeSet<Var> {
        if options.all {
            return BTreeSet::new();
        }
        let named = self
            .capture
            .header()
            .clocks
            .iter()
            .filter_map(|clock| Var::parse(clock));
        named.chain(self.clocks.found(other, varbits)).collect()
    }

    pub fn new(capture: &'a Capture, varbits: &Varbits, options: &DiffOptions) -> Result<Self> {
        let mut survey = PersonalValues::default();
        let mut clocks = Clocks::default();
        let mut edits = FxHashMap::default();
        // The survey's own revisions may have more marks than those that made the fields.
        let mut as_recorded = Context::default();
        capture.scan(|record| {
            if record.is_packet() {
                let def = definition(&as_recorded, record);
                clocks.note(record, def, varbits);
                let edited = edited_line(record, def)
                    .map_err(|error| anyhow!("{}: {error:#}", capture.path().display()))?;
                edits.extend(edited.map(|line| (record.seq, line)));
            } else if matches!(record.kind, "protocol" | "login") {
                as_recorded.apply(record)?;
            }
            survey.learn(record).map(ControlFlow::Continue)
        })?;
        let huffman = options
            .catalog
            .as_ref()
            .and_then(|catalog| catalog.huffman());
        let cleaner = survey.into_cleaner(huffman, BySide([Unknown::Keep; 2]))?;
        Ok(Self {
            capture,
            cleaner,
            clocks,
            edits,
        })
    }

    pub fn into_edits(self) -> FxHashMap<u64, String> {
        self.edits
    }
}

pub struct Sequence<'a> {
    index: Index,
    reader: Reader<'a>,
    pub edits: FxHashMap<u64, String>,
    pub connections: Vec<Connection>,
    pub tally: Tally,
    /// At the end.
    pub context: Context,
    /// Variables that skipped or edited packets set, so that their last values mean nothing.
    pub unsettled: BTreeSet<Var>,
}

/// A sequence in the making.
struct Builder<'a> {
    reader: &'a Reader<'a>,
    sides: &'a [Side],
    connections: Vec<Connection>,
    /// Where in `connections` each is.
    places: FxHashMap<ConnId, usize>,
    tally: Tally,
    context: Context,
    unsettled: BTreeSet<Var>,
}

impl<'a> Sequence<'a> {
    pub fn read(surveyed: Surveyed, rules: &'a Rules, sides: &[Side]) -> Result<Self> {
        let Surveyed {
            capture,
            cleaner,
            edits,
            ..
        } = surveyed;
        let mut index = Index::new(capture.clone())?;
        let retractions = Retractions::of(capture)?;
        let reader = Reader::new(cleaner, rules);
        let mut builder = Builder {
            reader: &reader,
            sides,
            connections: Vec::new(),
            places: FxHashMap::default(),
            tally: Tally::default(),
            context: Context::default(),
            unsettled: BTreeSet::new(),
        };
        index.extend(usize::MAX, |row, record_ref| {
            match edits.get(&record_ref.seq) {
                _ if retractions.void(record_ref) => Ok(()),
                None => builder.take(row, record_ref),
                Some(line) => {
                    let edited = RecordRef::parse(line)?;
                    let set = definition(reader.context(), &edited)
                        .and_then(|def| assignment(&edited, def));
                    builder.unsettled.extend(set.map(|(var, _)| var));
                    builder
                        .unsettled
                        .extend(record_ref.changes.iter().map(Var::from));
                    builder.take(row, &edited)
                }
            }
        })?;
        let Builder {
            connections,
            tally,
            context,
            unsettled,
            ..
        } = builder;
        // A refusal that another try followed says more about the typist than about the server.
        let last_tries: FxHashMap<_, _> = connections
            .iter()
            .enumerate()
            .map(|(at, it)| (it.kind, at))
            .collect();
        let counted = connections
            .into_iter()
            .enumerate()
            .filter(|(at, it)| it.is_let_in || last_tries[&it.kind] == *at);
        let connections = counted.map(|(_, connection)| connection).collect();
        Ok(Self {
            index,
            reader,
            edits,
            connections,
            tally,
            context,
            unsettled,
        })
    }

    pub fn item(&self, entry: &Entry) -> Result<Item> {
        let line = self.index.line(entry.row)?;
        let mut record_ref = RecordRef::parse(&line)?;
        if let Some(edited) = self.edits.get(&record_ref.seq) {
            record_ref = RecordRef::parse(edited)?;
        }
        Ok(self.reader.item(&record_ref, entry.aspect)?)
    }
}

impl Builder<'_> {
    fn take(&mut self, row: Row, record_ref: &RecordRef) -> serde_json::Result<()> {
        if record_ref.kind == "state"
            || record_ref
                .changes
                .iter()
                .any(|change| change.var == VarKind::VarcString)
        {
            self.context.apply_record(&self.reader.cleaned(record_ref)?);
        } else {
            // The survey has reported any damage.
            let _ = self.context.apply(record_ref);
        }
        let conn = record_ref.conn.unwrap_or(0);
        if record_ref.kind == "login"
            && let Body::Login(login) = record_ref.record()?.body
        {
            self.places.insert(conn, self.connections.len());
            self.connections
                .push(Connection::new(conn, login.kind, login.player));
        }
        let Some(&place) = self.places.get(&conn) else {
            return Ok(());
        };
        let connection = &mut self.connections[place];
        let from = record_ref.from.unwrap_or(if record_ref.kind == "login" {
            Side::Client
        } else {
            Side::Server
        });
        connection.client_left |= record_ref.kind == "close" && from == Side::Client;
        if record_ref.kind == "finding" {
            return connection.take_finding(record_ref, self.reader.rules);
        }
        if !self.sides.contains(&from) {
            return Ok(());
        }
        match record_ref.kind {
            "packet" => self.take_packet(place, row, record_ref, from),
            "login" | "login_response" => connection.take_login(row, record_ref, from, self.reader),
            "bytes" => {
                self.tally.undecoded_bytes += record_ref.length.unwrap_or(0);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn take_packet(
        &mut self,
        place: usize,
        row: Row,
        packet: &RecordRef,
        from: Side,
    ) -> serde_json::Result<()> {
        let connection = &mut self.connections[place];
        let rules = self.reader.rules;
        let def = definition(self.reader.context(), packet);
        // Whether a packet still arrives after the client has left is a race.
        let sifted = if connection.client_left {
            Sifted::Volatile
        } else {
            rules.sift(packet, def)
        };
        match sifted {
            Sifted::Compared(set) => {
                self.tally.compared += 1;
                self.tally.withheld += u64::from(packet.withheld);
                if rules.fields_of(packet).next().is_some() || packet.fields.is_none() {
                    self.unsettled.extend(set.as_ref().map(|&(var, _)| var));
                    self.unsettled.extend(packet.changes.iter().map(Var::from));
                }
                connection.entries[from].push(self.reader.entry(row, packet, def, set)?);
                return Ok(());
            }
            Sifted::OwnPlayer => {
                let entries = self.reader.own_entries(row, packet)?;
                connection.ends_moving = entries
                    .iter()
                    .any(|entry| entry.aspect == Some(Aspect::Movement));
                *if entries.is_empty() {
                    &mut self.tally.volatile
                } else {
                    &mut self.tally.compared
                } += 1;
                for entry in entries {
                    connection.own_player[entry.aspect.map_or(0, |aspect| aspect as usize)]
                        .push(entry);
                }
                return Ok(());
            }
            Sifted::Volatile => self.tally.volatile += 1,
            Sifted::Ignored => self.tally.ignored += 1,
        }
        let set = def
            .and_then(|def| assignment(packet, def))
            .map(|(var, _)| var);
        self.unsettled
            .extend(set.filter(|&var| rules.mask(var) == 0 || connection.client_left));
        Ok(())
    }
}

impl Connection {
    fn new(id: ConnId, kind: LoginKind, player: u32) -> Self {
        Self {
            id,
            kind,
            player,
            is_let_in: false,
            response: None,
            entries: BySide::default(),
            own_player: Default::default(),
            ends_moving: false,
            findings: BTreeMap::new(),
            client_left: false,
        }
    }

    /// The login and its last response are compared.
    fn take_login(
        &mut self,
        row: Row,
        record_ref: &RecordRef,
        from: Side,
        reader: &Reader,
    ) -> serde_json::Result<()> {
        if let Body::LoginResponse(response) = record_ref.record()?.body {
            self.is_let_in = response.lets_in();
            let name = response
                .name
                .map(|name| format!(" {name}"))
                .unwrap_or_default();
            self.response = Some(format!("code {}{name}: {}", response.code, response.text));
            self.entries[from].clear();
        }
        let content = hash(reader.item(record_ref, None)?.fields.to_string());
        let is_vague = record_ref.kind == "login_response";
        self.entries[from].push(Entry {
            row,
            kind: hash(record_ref.kind),
            content,
            is_vague,
            aspect: None,
        });
        Ok(())
    }

    fn take_finding(&mut self, record_ref: &RecordRef, rules: &Rules) -> serde_json::Result<()> {
        if let Body::Finding(finding) = record_ref.record()?.body
            && self.is_let_in
            && !finding.is_about_set_up()
            && !rules.ignores_finding(record_ref)
        {
            let key = (finding.code.clone(), finding.from, finding.opcode);
            self.findings
                .entry(key)
                .or_insert((record_ref.seq, finding));
        }
        Ok(())
    }
}
