//! Loads and checks revision files, and runs their layouts.

mod builtin;
mod chain;
mod compile;
mod entry;
mod inherited_marks;
pub mod layout;
mod login;
mod packet;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use chain::Chain;
pub use layout::{Decoded, Layout, Marks, Meaning, Mismatch, Privacy, Slot, Slots};
pub use login::{LoginDef, LoginKind, LoginRequest, LoginResponseDef, Switch, Then};
pub use packet::{PacketDef, Role, Sets, Size, Stateful, Table, ValueWidth};
use serde::Deserialize;

use crate::cache::VarbitHome;
use crate::wire::{BySide, Side};

/// Decides the JS5 and cache formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Rs2,
    Osrs,
}

/// A revision, with all that it inherits resolved and its layouts compiled.
#[derive(Clone, Debug)]
pub struct Protocol {
    pub name: String,
    pub note: String,
    pub revision: u32,
    pub family: Family,
    pub varbits: VarbitHome,
    pub reset_keeps: Vec<u32>,
    pub pin_interfaces: Vec<u32>,
    pub login: LoginDef,
    pub tables: BySide<Table>,
    /// The shared layouts that stand on their own. Others name fields of the layouts that use them.
    layouts: BTreeMap<String, Layout>,
    text: String,
}

impl Protocol {
    /// A built-in name, or the path of a revision file.
    pub fn load(name_or_path: &str) -> Result<Arc<Self>> {
        let is_path = name_or_path.contains(['/', '\\', '.']) || Path::new(name_or_path).is_file();
        if is_path {
            Self::from_file(Path::new(name_or_path)).map(Arc::new)
        } else {
            Self::builtin(name_or_path)
        }
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        compile::compile(&Chain::from_file(path)?)
    }

    /// From a revision file's text, which may extend only built-in revisions.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        compile::compile(&Chain::from_text(name, text)?)
    }

    /// A built-in revision as an earlier release had it, with the privacy marks that have been added since.
    pub fn with_marks_of_builtin(&self) -> Result<Self> {
        let mut chain = Chain::from_text(&self.name, &self.text)?;
        chain.parents.push(Chain::from_builtin(&self.name)?.merged);
        compile::compile(&chain)
    }

    /// A revision file that extends nothing and means the same.
    pub fn resolved_text(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn packet(&self, from: Side, opcode: u16) -> Option<&PacketDef> {
        self.tables[from].get(opcode)
    }

    /// One of `[layouts]`.
    pub fn layout(&self, name: &str) -> Option<&Layout> {
        self.layouts.get(name)
    }
}

#[cfg(test)]
mod tests;
