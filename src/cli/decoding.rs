//! The options that say how traffic is decoded.

use std::path::PathBuf;

use anyhow::Result;

use super::note;
use crate::cache::{Definitions, NamesFile, Store};
use crate::client;
use crate::crypto::KeyFile;
use crate::decode::Settings;
use crate::privacy::Unknown;
use crate::wire::text::printable;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Decoding")]
pub struct Decoding {
    /// The server's RSA key, in any form that servers keep. With the private key, the client needs no change
    #[arg(long, value_name = "FILE")]
    pub server_key: Option<PathBuf>,
    /// A built-in revision, a revision file, or a client jar [default: what each handshake says]
    #[arg(long, value_name = "NAME|FILE")]
    pub protocol: Option<String>,
    /// A cache to take varbit definitions and names from
    #[arg(long, value_name = "PATH")]
    pub cache: Option<PathBuf>,
    /// Your own names for variables, items, NPCs, locs or interfaces. May be repeated
    #[arg(long, value_name = "FILE")]
    pub names: Vec<PathBuf>,
    /// Also record the client's bytes that are not understood, although they could be key presses or a PIN
    #[arg(long)]
    pub keep_unknown: bool,
}

impl Decoding {
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings {
            protocol: self
                .protocol
                .as_deref()
                .map(client::load_protocol)
                .transpose()?,
            unknown: Unknown::from_flag(self.keep_unknown),
            ..Settings::default()
        };
        if let Some(path) = &self.server_key {
            settings.keys.server = KeyFile::load(path)?.keys().to_vec();
        }
        if let Some(path) = &self.cache {
            let (home, definitions) = Definitions::with_their_home(&Store::open(path)?)?;
            (settings.cache_era, settings.definitions) = (Some(home), definitions);
        }
        for path in &self.names {
            let NamesFile {
                definitions,
                skipped,
                garbled,
            } = NamesFile::read(path)?;
            settings.definitions.merge(definitions);
            if garbled > 0 {
                let fix = "save it as \"CSV UTF-8\"";
                note(format_args!(
                    "warning: {} is not UTF-8, so {garbled} of its names are garbled; {fix}",
                    path.display()
                ));
            }
            if !skipped.is_empty() {
                let kinds: Vec<_> = skipped
                    .iter()
                    .map(|(kind, count)| format!("{} ({count})", printable(kind)))
                    .collect();
                let used = "only those of variables, items, NPCs, locs and interfaces are used";
                note(format_args!(
                    "warning: {}: left out the names of {}; {used}",
                    path.display(),
                    kinds.join(", ")
                ));
            }
        }
        Ok(settings)
    }
}
