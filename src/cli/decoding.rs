//! The options that say how traffic is decoded.

use std::path::PathBuf;

use anyhow::Result;

use crate::cache::{Definitions, Store};
use crate::client;
use crate::crypto::KeyFile;
use crate::decode::Settings;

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
    /// Your own names for variables: an id and a name on each line. May be repeated
    #[arg(long, value_name = "FILE")]
    pub names: Vec<PathBuf>,
}

impl Decoding {
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings {
            protocol: self.protocol.as_deref().map(client::load_protocol).transpose()?,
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
            settings.definitions.merge(Definitions::from_names_file(path)?);
        }
        Ok(settings)
    }
}
