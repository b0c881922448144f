//! A user's own names: a symbol file, a list saved from a spreadsheet, TOML or JSON.

mod kind;
mod list;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kind::Kind;

use super::Definitions;
use crate::files;

/// What a names file holds.
#[derive(Debug, Default)]
pub struct NamesFile {
    pub definitions: Definitions,
    /// How many names were left out, by the word for their kind, since runetap has no use for that.
    pub skipped: BTreeMap<String, usize>,
    /// How many names have letters that could not be read, because the file is not UTF-8.
    pub garbled: usize,
}

impl NamesFile {
    /// The kind of each name comes from its row, its table or heading, or the file's name. Where none says, it is varbit.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = files::read_text(path)?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut found = Self::default();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let outcome = match extension.to_str() {
            Some("toml") => tables::read_toml(&text, &stem, &mut found),
            Some("json") => tables::read_json(&text, &stem, &mut found),
            _ => list::read(
                &text,
                Kind::mentioned(&stem).unwrap_or(Kind::Varbit),
                &mut found,
            ),
        };
        outcome
            .and_then(|()| found.sorted())
            .with_context(|| format!("cannot read names from {}", path.display()))
    }

    fn add(&mut self, kind: &Kind, id: u32, name: &str) {
        let names = match kind {
            Kind::Varbit => &mut self.definitions.varbit_names,
            Kind::Varp => &mut self.definitions.varp_names,
            Kind::Varc => &mut self.definitions.varc_names,
            Kind::Obj => &mut self.definitions.obj_names,
            Kind::Npc => &mut self.definitions.npc_names,
            Kind::Loc => &mut self.definitions.loc_names,
            Kind::Interface => &mut self.definitions.interface_names,
            Kind::Other(word) => {
                *self.skipped.entry(word.clone()).or_default() += 1;
                return;
            }
        };
        self.garbled += usize::from(name.contains(char::REPLACEMENT_CHARACTER));
        if !name.is_empty() {
            names.push((id, name.to_owned()));
        }
    }

    fn sorted(self) -> Result<Self> {
        let is_empty = self.definitions.is_empty() && self.skipped.is_empty();
        ensure!(
            !is_empty,
            "no line has an id and a name, such as `26,cook_progress`"
        );
        let mut definitions = Definitions::default();
        definitions.merge(self.definitions);
        Ok(Self {
            definitions,
            ..self
        })
    }
}
