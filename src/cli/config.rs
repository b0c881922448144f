//! `runetap.toml`. Its values become the defaults of the flags of the same names, so flags win.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::Command;
use toml::Value;

use crate::files;
use crate::suggest::did_you_mean;

const FILE_NAME: &str = "runetap.toml";

/// The options that stay the same from run to run, and whether each is a path.
const OPTIONS: [(&str, bool); 16] = [
    ("upstream", false),
    ("listen", false),
    ("route", false),
    ("server-key", true),
    ("proxy-key", true),
    ("protocol", false),
    ("cache", true),
    ("names", true),
    ("keep-unknown", false),
    ("own-name", false),
    ("resign-js5", false),
    ("headless", false),
    ("username", false),
    ("wait", false),
    ("host", false),
    ("bits", false),
];

#[derive(Default)]
pub struct Config {
    /// Where relative and default paths start from.
    folder: PathBuf,
    values: BTreeMap<&'static str, Vec<String>>,
}

impl Config {
    /// The file that `--config` names, or the nearest one.
    pub fn find() -> Result<Self> {
        let words: Vec<_> = env::args_os().collect();
        let named = words.iter().enumerate().find_map(|(at, word)| {
            match word.to_str()?.strip_prefix("--config")? {
                "" => words.get(at + 1).map(PathBuf::from),
                rest => rest.strip_prefix('=').map(PathBuf::from),
            }
        });
        let nearest = || {
            let depth = env::current_dir()
                .ok()?
                .ancestors()
                .position(|folder| folder.join(FILE_NAME).is_file())?;
            Some(
                std::iter::repeat_n("..", depth)
                    .chain([FILE_NAME])
                    .collect(),
            )
        };
        named
            .or_else(nearest)
            .map_or_else(|| Ok(Self::default()), |path| Self::read(&path))
    }

    fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        let hint = "Put text in quotes, and a Windows path in single quotes";
        let table =
            files::parse_toml(&text).map_err(|why| anyhow!("{}, {why}. {hint}", path.display()))?;
        let mut config = Self {
            folder: path.parent().unwrap_or(Path::new("")).to_owned(),
            values: BTreeMap::new(),
        };
        for (key, value) in table {
            let spelled = key.trim().to_lowercase().replace('_', "-");
            let Some(&(name, is_path)) = OPTIONS.iter().find(|(name, _)| *name == spelled) else {
                let names = OPTIONS.map(|(name, _)| name);
                let path = path.display();
                let hint = did_you_mean(&spelled, names);
                bail!(
                    "{path}: `{key}` is not an option.{hint} The file takes {}",
                    names.join(", ")
                );
            };
            let items = value.as_array().cloned().unwrap_or_else(|| vec![value]);
            let word = |item: &Value| {
                let word = item
                    .as_str()
                    .map_or_else(|| item.to_string(), |text| text.trim().to_owned());
                let beside = config.folder.join(&word);
                if is_path || name == "protocol" && beside.exists() {
                    beside.display().to_string()
                } else {
                    word
                }
            };
            let words = items.iter().map(word).collect();
            config.values.insert(name, words);
        }
        Ok(config)
    }

    pub fn as_defaults(&self, command: Command) -> Result<Command> {
        let with_default =
            |arg: clap::Arg| match arg.get_long().and_then(|name| self.values.get(name)) {
                Some(words) => arg.required(false).default_values(words),
                None => arg,
            };
        Ok(if self.values.is_empty() {
            command
        } else {
            command.mut_subcommands(|sub| sub.mut_args(with_default))
        })
    }

    /// Where the proxy's key is kept unless a flag says otherwise.
    pub fn keys_folder(&self) -> PathBuf {
        self.folder.join("keys")
    }

    pub fn captures_folder(&self) -> PathBuf {
        self.folder.join("captures")
    }
}
