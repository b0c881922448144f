//! The pins, mutes and names that a user gives to variables. They last from run to run, apart for each revision.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::history::Var;
use crate::files::{self, Access, Existing};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub muted: bool,
}

/// By revision, then by variable.
type Pages = BTreeMap<String, BTreeMap<String, Note>>;

/// The default one has no file.
#[derive(Clone, Debug, Default)]
pub struct VarPrefs {
    path: Option<PathBuf>,
    pages: Pages,
    revision: String,
    notes: BTreeMap<Var, Note>,
}

impl VarPrefs {
    /// The file that `RUNETAP_NOTEBOOK` names, or `runetap/variables.json` in the user's config folder.
    pub fn of_user() -> Result<Self> {
        let named = std::env::var_os("RUNETAP_NOTEBOOK").map(PathBuf::from);
        let path =
            named.or_else(|| Some(dirs::config_dir()?.join("runetap").join("variables.json")));
        path.map_or_else(|| Ok(Self::default()), Self::open)
    }

    pub fn open(path: PathBuf) -> Result<Self> {
        let mut var_prefs = Self {
            path: Some(path),
            ..Self::default()
        };
        var_prefs.reload()?;
        Ok(var_prefs)
    }

    fn reload(&mut self) -> Result<()> {
        if let Some(path) = self.path.as_ref().filter(|path| path.exists()) {
            self.pages = serde_json::from_str(&files::read_text(path)?).with_context(|| {
                format!(
                    "{} is damaged. Mend it, or delete it to lose your pins, mutes and names",
                    path.display()
                )
            })?;
        }
        self.turn_to(&self.revision.clone());
        Ok(())
    }

    pub fn turn_to(&mut self, revision: &str) {
        let page = self.pages.get(revision).into_iter().flatten();
        self.notes = page
            .filter_map(|(var, note)| Some((Var::parse(var)?, note.clone())))
            .collect();
        self.revision = revision.to_owned();
    }

    pub fn notes(&self) -> &BTreeMap<Var, Note> {
        &self.notes
    }

    pub fn is_pinned(&self, var: Var) -> bool {
        self.notes.get(&var).is_some_and(|note| note.pinned)
    }

    pub fn is_muted(&self, var: Var) -> bool {
        self.notes.get(&var).is_some_and(|note| note.muted)
    }

    /// Changes a note and saves it. The file is read again first, to keep what another runetap wrote meanwhile.
    pub fn edit(&mut self, var: Var, change: impl FnOnce(&mut Note)) -> Result<()> {
        self.reload()?;
        change(self.notes.entry(var).or_default());
        self.notes.retain(|_, note| *note != Note::default());
        let page = self
            .notes
            .iter()
            .map(|(var, note)| (var.to_string(), note.clone()))
            .collect();
        self.pages.insert(self.revision.clone(), page);
        let Some(path) = &self.path else {
            return Ok(());
        };
        files::write(path, Access::Anyone, Existing::Update, |file| {
            Ok(serde_json::to_writer_pretty(file, &self.pages)?)
        })
    }
}
