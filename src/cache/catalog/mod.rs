//! What ids stand for: names, what each variable controls, and the chat code. Each part is read on first use.

mod configs;
mod opcodes;

use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use self::configs::Configs;
use super::definitions::{find_varbits, internal_names};
use super::{BINARIES, CONFIGS, Huffman, NAMES, Store, VarbitHome};

const KINDS: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Config {
    Item,
    Npc,
    Loc,
    Animation,
    SpotAnimation,
    Inventory,
    Hitmark,
}

impl fmt::Display for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let words: [_; KINDS] = [
            "item",
            "NPC",
            "loc",
            "animation",
            "spot animation",
            "inventory",
            "hitmark",
        ];
        formatter.pad(words[*self as usize])
    }
}

/// Where the files of a kind are.
enum Place {
    /// A group of archive 2.
    Group(u32),
    /// An archive, with an id's low bits as the file and the rest as the group.
    Archive { archive: u8, file_bits: u32 },
}

impl Config {
    fn place(self, old_school: bool) -> Option<Place> {
        Some(match (self, old_school) {
            (Self::Loc, true) => Place::Group(6),
            (Self::Npc, true) => Place::Group(9),
            (Self::Item, true) => Place::Group(10),
            (Self::Hitmark, true) => Place::Group(32),
            (Self::Loc, false) => Place::Archive {
                archive: 16,
                file_bits: 8,
            },
            (Self::Npc, false) => Place::Archive {
                archive: 18,
                file_bits: 7,
            },
            (Self::Item, false) => Place::Archive {
                archive: 19,
                file_bits: 8,
            },
            (Self::Hitmark, false) => Place::Group(46),
            (Self::Animation | Self::SpotAnimation | Self::Inventory, _) => return None,
        })
    }

    /// The group of archive 24.
    fn names_group(self) -> Option<u32> {
        Some(match self {
            Self::Item => 0,
            Self::Npc => 1,
            Self::Inventory => 2,
            Self::Loc => 6,
            Self::Animation => 7,
            Self::SpotAnimation => 8,
            Self::Hitmark => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variable {
    Varp(u32),
    Varbit(u32),
}

/// A loc, NPC or hitmark that shows as one of several others, by the value of a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Multi {
    pub kind: Config,
    pub id: u32,
    pub varbit: Option<u32>,
    pub varp: Option<u32>,
    /// By value. `None` shows nothing.
    pub entries: Vec<Option<u32>>,
    /// For every other value.
    pub default: Option<u32>,
}

impl Multi {
    /// The varbit if one is named, else the varp.
    pub fn variable(&self) -> Option<Variable> {
        self.varbit
            .map(Variable::Varbit)
            .or(self.varp.map(Variable::Varp))
    }

    /// What is shown at this value, if anything.
    pub fn pick(&self, value: i64) -> Option<u32> {
        *usize::try_from(value)
            .ok()
            .and_then(|index| self.entries.get(index))
            .unwrap_or(&self.default)
    }

    /// Its own id, and each that it can show.
    fn ids(&self) -> impl Iterator<Item = u32> {
        self.entries
            .iter()
            .copied()
            .chain([self.default, Some(self.id)])
            .flatten()
    }
}

pub struct Catalog {
    store: Store,
    old_school: OnceLock<bool>,
    internal_names: [OnceLock<FxHashMap<u32, String>>; KINDS],
    configs: [OnceLock<Configs>; KINDS],
    multis: OnceLock<Vec<Multi>>,
    huffman: OnceLock<Option<Huffman>>,
    problems: Mutex<Vec<String>>,
}

impl Catalog {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            old_school: Default::default(),
            internal_names: Default::default(),
            configs: Default::default(),
            multis: Default::default(),
            huffman: Default::default(),
            problems: Default::default(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The internal name, such as `abyssal_whip`, or else the one that players see.
    pub fn name(&self, kind: Config, id: u32) -> Option<&str> {
        self.internal_names(kind)
            .get(&id)
            .map(String::as_str)
            .or_else(|| self.display_name(kind, id))
    }

    pub fn display_name(&self, kind: Config, id: u32) -> Option<&str> {
        self.configs(kind).names.get(&id).map(String::as_str)
    }

    /// Every multi, by variable, kind and id.
    pub fn multis(&self) -> &[Multi] {
        self.multis.get_or_init(|| {
            let kinds = [Config::Loc, Config::Npc, Config::Hitmark];
            let mut multis: Vec<_> = kinds
                .iter()
                .flat_map(|&kind| self.configs(kind).multis.clone())
                .collect();
            multis.sort_by_key(|multi| (multi.variable(), multi.kind, multi.id));
            multis
        })
    }

    /// What names this very variable. A varp's list leaves out what its varbits control.
    pub fn controlled_by(&self, variable: Variable) -> &[Multi] {
        let from = &self.multis()[self
            .multis()
            .partition_point(|multi| multi.variable() < Some(variable))..];
        &from[..from.partition_point(|multi| multi.variable() == Some(variable))]
    }

    /// The multis that are, or can show, the thing with this id or with this in its name. Letter case is ignored,
    /// and `_` matches a space.
    pub fn search(&self, kind: Option<Config>, id_or_name: &str) -> Vec<&Multi> {
        let plain = |text: &str| text.to_lowercase().replace('_', " ");
        let query = plain(id_or_name.trim());
        let matches = |kind, id| match query.parse::<u32>() {
            Ok(wanted) => id == wanted,
            Err(_) => {
                let names = [self.name(kind, id), self.display_name(kind, id)];
                names
                    .into_iter()
                    .flatten()
                    .any(|name| plain(name).contains(&query))
            }
        };
        let of_kind = self
            .multis()
            .iter()
            .filter(|multi| kind.is_none_or(|kind| kind == multi.kind));
        of_kind
            .filter(|multi| multi.ids().any(|id| matches(multi.kind, id)))
            .collect()
    }

    pub fn huffman(&self) -> Option<&Huffman> {
        let read = || {
            let table = self.store.table(BINARIES)?.unwrap_or_default();
            let wanted = table.group_named("huffman").map(|group| group.id);
            let files = self
                .store
                .groups(BINARIES, |group| Some(group) == wanted)
                .next()
                .transpose()?;
            files
                .and_then(|(_, files)| Some(Huffman::new(&files.first()?.1)))
                .transpose()
        };
        self.huffman
            .get_or_init(|| self.or_report(read().context("cannot read the chat code")))
            .as_ref()
    }

    /// What was wrong with the parts read since the last call. Lookups go on without those parts.
    pub fn take_problems(&self) -> Vec<String> {
        std::mem::take(&mut self.problems.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The varbits' home tells the family. Without varbits, RS2 is known by giving these groups archives of their own.
    fn is_old_school(&self) -> bool {
        *self
            .old_school
            .get_or_init(|| match find_varbits(&self.store) {
                Ok((home, _)) => home == VarbitHome::Group14,
                Err(_) => {
                    let configs = self
                        .or_report(self.store.table(CONFIGS))
                        .unwrap_or_default();
                    [6, 9, 10]
                        .into_iter()
                        .any(|group| configs.group(group).is_some())
                }
            })
    }

    fn internal_names(&self, kind: Config) -> &FxHashMap<u32, String> {
        self.internal_names[kind as usize].get_or_init(|| {
            let group = if self.is_old_school() {
                kind.names_group()
            } else {
                None
            };
            internal_names(
                group
                    .map(|group| self.group_files(NAMES, group))
                    .unwrap_or_default(),
            )
            .collect()
        })
    }

    fn configs(&self, kind: Config) -> &Configs {
        self.configs[kind as usize].get_or_init(|| {
            let files = match kind.place(self.is_old_school()) {
                None => Vec::new(),
                Some(Place::Group(group)) => self.group_files(CONFIGS, group),
                Some(Place::Archive { archive, file_bits }) => {
                    (self.store.groups(archive, |_| true))
                        .map(|group| self.or_report(group))
                        .flat_map(|(group, files)| {
                            files
                                .into_iter()
                                .map(move |(id, data)| (group << file_bits | id, data))
                        })
                        .collect()
                }
            };
            let configs = Configs::read(kind, opcodes::layouts(kind, self.is_old_school()), &files);
            if configs.misread > 0 {
                let misread = configs.misread;
                let all = files.len();
                self.report(format!(
                    "{misread} of {all} {kind} configs have an unknown layout and were read in part"
                ));
            }
            configs
        })
    }

    fn group_files(&self, archive: u8, wanted: u32) -> Vec<(u32, Vec<u8>)> {
        self.store
            .groups(archive, |group| group == wanted)
            .flat_map(|group| self.or_report(group).1)
            .collect()
    }

    fn or_report<T: Default>(&self, result: Result<T>) -> T {
        result
            .inspect_err(|error| self.report(format!("{error:#}")))
            .unwrap_or_default()
    }

    fn report(&self, problem: String) {
        self.problems
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(problem);
    }
}
