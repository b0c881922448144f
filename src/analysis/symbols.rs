//! What the words and ids of a capture mean: its revisions, its varbits, the cache's names and the user's own.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use serde_json::Value;

use super::history::Var;
use super::var_prefs::VarPrefs;
use crate::cache::{Catalog, Config, Definitions};
use crate::capture::{Capture, Context};
use crate::protocol::Protocol;
use crate::record::{Body, ProtocolText, RecordRef};
use crate::suggest::did_you_mean;
use crate::vars::Varbits;
use crate::wire::Side;

/// What to tell a user whose capture defines no varbits.
pub const NO_VARBITS: &str = "This capture has no varbit definitions, so only whole varps are known. \
    Pass --cache with the server's cache, or empty the client's cache once so that it downloads them.";

/// The names of packets and fields.
#[derive(Clone, Debug, Default)]
struct Words {
    names: BTreeSet<String>,
    fields: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct Symbols {
    /// Revisions and players. It holds no values of variables.
    pub context: Context,
    pub varbits: Arc<Varbits>,
    pub var_prefs: VarPrefs,
    pub catalog: Option<Arc<Catalog>>,
    revisions: Vec<ProtocolText>,
    /// From the revisions. Only filters need them, so they are found on first use.
    listed: OnceLock<Words>,
    /// From records, which also have fields that no layout lists.
    met: Words,
}

impl Symbols {
    /// Starts with the cache's varbits. A cache without any still names things.
    pub fn new(catalog: Option<Arc<Catalog>>, var_prefs: VarPrefs) -> Self {
        let mut varbits = Varbits::default();
        varbits.add(
            catalog
                .as_ref()
                .and_then(|all| Definitions::from_store(all.store()).ok())
                .unwrap_or_default(),
        );
        Self {
            varbits: Arc::new(varbits),
            catalog,
            var_prefs,
            ..Self::default()
        }
    }

    /// Takes in all revisions and definitions, wherever in the capture they stand.
    pub fn read_ahead(mut self, capture: &Capture) -> Result<Self> {
        // A damaged line is reported, with its number, by the pass that follows.
        capture.skim(&["protocol", "definitions"], |record| {
            drop(self.learn(record))
        })?;
        Ok(self)
    }

    /// Takes in the next record.
    pub fn learn(&mut self, record_ref: &RecordRef) -> serde_json::Result<()> {
        if !matches!(
            record_ref.kind,
            "protocol" | "definitions" | "state" | "js5_hello" | "login" | "login_response"
        ) {
            return Ok(());
        }
        let record = record_ref.record()?;
        match record.body {
            Body::Definitions(more) => Arc::make_mut(&mut self.varbits).add(more),
            Body::Protocol(ref revision) if !self.revisions.contains(revision) => {
                if self.revisions.is_empty() {
                    self.var_prefs.turn_to(&revision.name);
                }
                self.revisions.push(revision.clone());
                self.listed.take();
                self.context.apply_record(&record);
            }
            Body::Protocol(_) => {}
            _ => self.context.apply_record(&record),
        }
        Ok(())
    }

    /// Takes in a record's name and the names of its fields.
    pub fn learn_words(&mut self, record_ref: &RecordRef) {
        fn gather(value: Value, fields: &mut BTreeSet<String>) {
            match value {
                Value::Array(items) => items.into_iter().for_each(|item| gather(item, fields)),
                Value::Object(members) => members.into_iter().for_each(|(name, value)| {
                    fields.insert(name);
                    gather(value, fields);
                }),
                _ => {}
            }
        }
        let fields = record_ref
            .fields
            .and_then(|fields| serde_json::from_str(fields.get()).ok());
        gather(fields.unwrap_or_default(), &mut self.met.fields);
        self.met
            .names
            .extend(Some(record_ref.name.to_string()).filter(|name| !name.is_empty()));
    }

    /// Until a revision is known, no word can be called misspelt.
    pub fn knows_revision(&self) -> bool {
        !self.revisions.is_empty()
    }

    pub fn packet_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.listed()
            .names
            .union(&self.met.names)
            .map(String::as_str)
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.listed()
            .fields
            .union(&self.met.fields)
            .map(String::as_str)
    }

    fn listed(&self) -> &Words {
        self.listed.get_or_init(|| {
            let mut words = Words::default();
            for revision in &self.revisions {
                let Ok(protocol) = Protocol::parse(&revision.name, &revision.text) else {
                    continue;
                };
                let packets = Side::BOTH
                    .iter()
                    .flat_map(|&side| protocol.tables[side].iter());
                words
                    .names
                    .extend(packets.filter_map(|packet| packet.name.clone()));
                words.names.extend(
                    protocol
                        .login
                        .responses
                        .values()
                        .map(|response| response.name.clone()),
                );
                // In a layout, a colon follows each field's name.
                let last_word =
                    |text: &'_ str| text.rsplit(|c: char| !is_word(c)).next().map(str::to_owned);
                let fields = revision.text.replace("\\n", " ");
                words.fields.extend(
                    fields
                        .split(':')
                        .filter_map(last_word)
                        .filter(|word| !word.is_empty()),
                );
            }
            words
        })
    }

    /// The user's name for it, or else the cache's.
    pub fn name(&self, var: Var) -> Option<&str> {
        let given = self
            .var_prefs
            .notes()
            .get(&var)
            .map(|note| note.name.as_str())
            .filter(|name| !name.is_empty());
        given.or_else(|| self.varbits.name(var.kind, var.id))
    }

    /// The user's name for an item, an NPC or the like, or else the cache's.
    pub fn config_name(&self, kind: Config, id: u32) -> Option<&str> {
        let own = self.varbits.definitions();
        let names = match kind {
            Config::Item => &own.obj_names[..],
            Config::Npc => &own.npc_names,
            Config::Loc => &own.loc_names,
            _ => &[],
        };
        name_in(names, id).or_else(|| self.catalog.as_ref()?.name(kind, id))
    }

    pub fn interface_name(&self, id: u32) -> Option<&str> {
        name_in(&self.varbits.definitions().interface_names, id)
    }

    /// The user's names first.
    pub fn named_vars(&self) -> impl Iterator<Item = (Var, &str)> + Clone {
        let given = self
            .var_prefs
            .notes()
            .iter()
            .map(|(&var, note)| (var, note.name.as_str()));
        let of_kind = |kind| {
            self.varbits
                .names(kind)
                .iter()
                .map(move |(id, name)| (Var { kind, id: *id }, name.as_str()))
        };
        given
            .filter(|(_, name)| !name.is_empty())
            .chain(Var::KINDS.into_iter().flat_map(of_kind))
    }

    /// A variable from its name, or from its kind and id.
    pub fn var(&self, text: &str) -> Result<Var> {
        let named = self
            .named_vars()
            .find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        let Some(var) = Var::parse(text).or(named.map(|(var, _)| var)) else {
            let hint = did_you_mean(text, self.named_vars().map(|(_, name)| name));
            bail!(
                "no variable is called `{text}`.{hint} Give a name, or a kind and an id such as varbit.26"
            );
        };
        Ok(var)
    }
}

fn name_in(by_rising_id: &[(u32, String)], id: u32) -> Option<&str> {
    let at = by_rising_id.binary_search_by_key(&id, |(id, _)| *id).ok()?;
    Some(&by_rising_id[at].1)
}

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
