//! What the commands that read a capture have in common.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::note;
use crate::analysis::symbols::Symbols;
use crate::analysis::var_prefs::VarPrefs;
use crate::cache::{Catalog, Store};
use crate::wire::text::printable;

#[derive(clap::Args)]
pub struct Reading {
    /// A capture from `proxy`, `demo`, `import` or `export`
    pub capture: PathBuf,
    /// The game's cache: for names, chat, what variables control, and varbits that the capture lacks
    #[arg(long, value_name = "PATH")]
    cache: Option<PathBuf>,
}

impl Reading {
    pub fn catalog(&self) -> Result<Option<Arc<Catalog>>> {
        self.cache
            .as_ref()
            .map(|path| Ok(Arc::new(Catalog::new(Store::open(path)?))))
            .transpose()
    }

    /// It has read nothing of the capture yet.
    pub fn symbols(&self) -> Result<Symbols> {
        Ok(Symbols::new(self.catalog()?, VarPrefs::of_user()?))
    }
}

/// Call it once all names have been looked up.
pub fn warn_of_cache(symbols: &Symbols) {
    for problem in symbols
        .catalog
        .iter()
        .flat_map(|catalog| catalog.take_problems())
    {
        note(format_args!("warning: {}", printable(&problem)));
    }
}
