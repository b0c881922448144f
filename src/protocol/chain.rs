//! A revision file and the files that it extends: reads them, merges them, and finds a key's line for an error.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail};
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::{Protocol, builtin};
use crate::files;
use crate::suggest::did_you_mean;
use crate::wire::Side;
use crate::wire::text::{printable, without_key_material};

const MAX_FILES: usize = 64;

/// Keys whose values are words of the format, in which letter case means nothing.
const WORD_KEYS: [&str; 10] = [
    "family", "sets", "privacy", "role", "decoder", "kind", "then", "isaac", "xtea", "info",
];

struct File {
    label: String,
    text: String,
    /// Where a relative `extends` starts from. A text that came from no file may not name one.
    folder: Option<PathBuf>,
    is_builtin: bool,
}

pub struct Chain {
    /// From the user's file down to the base.
    files: Vec<File>,
    pub merged: Table,
    /// What each of the user's files extends, merged.
    pub parents: Vec<Table>,
}

impl Chain {
    pub fn from_file(path: &Path) -> Result<Self> {
        let mut chain = Self::starting_at(
            File::read(path)?,
            &path.file_stem().unwrap_or_default().to_string_lossy(),
        )?;
        // A capture goes by the name, and must not take an edited copy for the built-in revision.
        if let Some(Value::String(name)) = chain.merged.get_mut("name")
            && builtin::text(name).is_some()
        {
            name.push_str(".toml");
        }
        Ok(chain)
    }

    pub fn from_text(name: &str, text: &str) -> Result<Self> {
        Self::starting_at(
            File {
                label: name.to_owned(),
                text: text.to_owned(),
                folder: None,
                is_builtin: false,
            },
            name,
        )
    }

    pub fn from_builtin(name: &str) -> Result<Self> {
        let file = File::builtin(name)
            .with_context(|| format!("there is no built-in revision `{name}`"))?;
        Self::starting_at(file, name)
    }

    fn starting_at(first: File, name: &str) -> Result<Self> {
        let mut files = Vec::new();
        let mut tables = Vec::new();
        let mut next = Some(first);
        let mut reshuffled = false;
        while let Some(file) = next {
            if files.len() == MAX_FILES {
                bail!(
                    "{name} extends more than {MAX_FILES} files in a row. Does one of them extend itself?"
                );
            }
            let mut table = file.parse(reshuffled)?;
            reshuffled |= file.is_builtin && is_reshuffled(&table);
            next = table
                .remove("extends")
                .map(|parent| file.parent(&parent))
                .transpose()?;
            files.push(file);
            tables.push(table);
        }
        let mut merged = Table::new();
        let mut parents = Vec::new();
        for (table, file) in tables.into_iter().zip(&files).rev() {
            if !file.is_builtin && !merged.is_empty() {
                parents.push(merged.clone());
            }
            merged.remove("note");
            merged.insert("name".into(), name.into());
            extend(&mut merged, table);
        }
        Ok(Self {
            files,
            merged,
            parents,
        })
    }

    /// An error at the first of these keys that a file holds, `offset` bytes into its text if it is a layout.
    pub fn error(&self, paths: &[&[&str]], offset: Option<usize>, message: &str) -> Error {
        let found = self.files.iter().find_map(|file| {
            paths
                .iter()
                .find_map(|path| Some((file, file.locate(path, offset)?)))
        });
        match found {
            Some((file, at)) => file.error(at, message),
            None => anyhow!("{}: {}", self.files[0].label, printable(message)),
        }
    }
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let folder = Some(path.parent().unwrap_or(Path::new("")).to_owned());
        Ok(Self {
            label: path.display().to_string(),
            text: files::read_text(path)?,
            folder,
            is_builtin: false,
        })
    }

    fn builtin(name: &str) -> Option<Self> {
        let text = builtin::text(name)?.to_owned();
        Some(Self {
            label: format!("built-in {name}"),
            text,
            folder: None,
            is_builtin: true,
        })
    }

    /// Built-in files end with their opcodes. Not parsing those that a later file forgets halves the start-up.
    fn parse(&self, opcodes_forgotten: bool) -> Result<Table> {
        let end = if opcodes_forgotten && self.is_builtin {
            self.text.find("\n[server]")
        } else {
            None
        };
        let table: Table = self.text[..end.unwrap_or(self.text.len())]
            .parse()
            .map_err(|error: toml::de::Error| {
                let message = format!(
                    "{}. A revision file is TOML, with text in quotes.",
                    error.message().trim_end()
                );
                self.error(error.span().map_or(0, |span| span.start), &message)
            })?;
        Ok(normalized(table))
    }

    fn parent(&self, extends: &Value) -> Result<File> {
        let name = extends
            .as_str()
            .map_or_else(|| extends.to_string(), str::to_owned);
        let path = self
            .folder
            .as_ref()
            .map(|folder| folder.join(&name))
            .filter(|path| path.is_file());
        match (File::builtin(&name), path) {
            (Some(builtin), _) => Ok(builtin),
            (None, Some(path)) => File::read(&path),
            (None, None) => {
                let hint = did_you_mean(&name, Protocol::builtin_names());
                let message = format!(
                    "`{name}` is neither a built-in revision nor a file.{hint} See `runetap protocol list`."
                );
                Err(self.error(self.locate(&["extends"], None).unwrap_or(0), &message))
            }
        }
    }

    fn locate(&self, path: &[&str], offset: Option<usize>) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut at = 0;
        let mut start = 0;
        let mut value = &root;
        for step in path {
            let (key, inner) = value
                .as_table()?
                .iter()
                .find(|(key, _)| key.get_ref().eq_ignore_ascii_case(step))?;
            (at, start, value) = (key.span().start, inner.span().start, inner.get_ref());
        }
        let inside = |offset| Some(start + self.text[start..].find(value.as_str()?)? + offset);
        Some(offset.and_then(inside).unwrap_or(at))
    }

    fn error(&self, at: usize, message: &str) -> Error {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(at));
        let start = before.rsplit('\n').next().unwrap_or("");
        let end = after.lines().next().unwrap_or("");
        let [start, end] = [start, end].map(without_key_material);
        let start = printable(&start[start.floor_char_boundary(start.len().saturating_sub(80))..]);
        let end = printable(&end[..end.floor_char_boundary(60)]);
        let line = before.matches('\n').count() + 1;
        let indent = " ".repeat(start.chars().count());
        anyhow!(
            "{}, line {line}: {}\n    {start}{end}\n    {indent}^",
            self.label,
            printable(message)
        )
    }
}

/// Keys and the format's words in lower case.
fn normalized(table: Table) -> Table {
    let entry = |(key, value): (String, Value)| {
        let key = key.trim().to_ascii_lowercase();
        let value = match value {
            // Its keys are the names of fields, in which letter case counts.
            Value::Table(table) if key == "marks" => Value::Table(table),
            Value::Table(table) => Value::Table(normalized(table)),
            Value::String(word)
                if WORD_KEYS.contains(&key.as_str()) || key == "rsa" && word.len() <= 4 =>
            {
                word.trim().to_ascii_lowercase().into()
            }
            Value::Boolean(on) if ["rsa", "xtea", "isaac"].contains(&key.as_str()) => {
                if on { "on" } else { "off" }.into()
            }
            value => value,
        };
        (key, value)
    };
    table.into_iter().map(entry).collect()
}

fn is_reshuffled(file: &Table) -> bool {
    file.get("reshuffled").and_then(Value::as_bool) == Some(true)
}

fn extend(base: &mut Table, mut file: Table) {
    let reshuffled = is_reshuffled(&file);
    file.remove("reshuffled");
    for side in Side::BOTH.map(Side::as_str) {
        if reshuffled {
            base.remove(side);
        }
        if let Some(Value::Table(packets)) = file.get_mut(side) {
            *packets = std::mem::take(packets)
                .into_iter()
                .map(|(opcode, entry)| spelled_out(opcode, entry))
                .collect();
            pin_named_sizes(base, side, packets);
            forget_replaced(base.get_mut(side), packets);
        }
        if let Some(packets) = file
            .get("named")
            .and_then(|named| named.get(side)?.as_table())
        {
            forget_replaced(
                base.get_mut("named").and_then(|named| named.get_mut(side)),
                packets,
            );
        }
    }
    forget_relinked_requests(base, &file);
    merge(base, file);
}

/// A request that is `like` another starts from that one, and not from what it inherited.
fn forget_relinked_requests(base: &mut Table, file: &Table) {
    let requests = file
        .get("login")
        .and_then(|login| login.get("requests")?.as_table());
    for (opcode, _) in requests
        .into_iter()
        .flatten()
        .filter(|(_, request)| request.get("like").is_some())
    {
        let inherited = base
            .get_mut("login")
            .and_then(|login| login.get_mut("requests")?.get_mut(opcode));
        if let Some(Value::Table(inherited)) = inherited {
            // That belongs to the opcode, whatever its form.
            inherited.retain(|key, _| key == "reconnect");
        }
    }
}

/// `37 = "LOGOUT"` and `128 = 11` as tables, with the opcode in plain decimal.
fn spelled_out(opcode: String, entry: Value) -> (String, Value) {
    let number = opcode
        .strip_prefix("0x")
        .map_or_else(|| opcode.parse(), |hex| u16::from_str_radix(hex, 16));
    let entry = match entry {
        Value::String(_) => Table::from_iter([("name".into(), entry)]).into(),
        Value::Integer(_) => Table::from_iter([("size".into(), entry)]).into(),
        entry => entry,
    };
    (number.map_or(opcode, |number| number.to_string()), entry)
}

/// Copies a size from `[named]` to the opcode where a file gives that opcode a size, so that a change of it is seen.
fn pin_named_sizes(base: &mut Table, side: &str, packets: &Table) {
    for (opcode, _) in packets.iter().filter(|(_, new)| new.get("size").is_some()) {
        let name = || {
            Some(
                base.get(side)?
                    .get(opcode)?
                    .get("name")?
                    .as_str()?
                    .to_ascii_lowercase(),
            )
        };
        let size = name().and_then(|name| {
            base.get("named")?
                .get(side)?
                .get(name)?
                .get("size")
                .cloned()
        });
        if let (Some(size), Some(Value::Table(old))) = (
            size,
            base.get_mut(side).and_then(|table| table.get_mut(opcode)),
        ) {
            old.entry("size").or_insert(size);
        }
    }
}

fn forget_replaced(inherited: Option<&mut Value>, packets: &Table) {
    let Some(Value::Table(inherited)) = inherited else {
        return;
    };
    for (key, new) in packets {
        if let (Some(Value::Table(old)), Value::Table(new)) = (inherited.get_mut(key), new) {
            make_way(old, new);
        }
    }
}

/// Drops what an inherited entry says that the new one makes untrue.
pub fn make_way(old: &mut Table, new: &Table) {
    let name = |entry: &Table| {
        entry
            .get("name")
            .and_then(Value::as_str)
            .map(str::to_ascii_uppercase)
    };
    if name(old)
        .zip(name(new))
        .is_some_and(|(old, new)| old != new)
    {
        old.retain(|key, _| key == "size");
    }
    let resized = old
        .get("size")
        .zip(new.get("size"))
        .is_some_and(|(old, new)| old != new);
    if resized || new.contains_key("decoder") {
        old.remove("fields");
    }
    if new.contains_key("fields") {
        old.remove("decoder");
    }
}

pub fn merge(base: &mut Table, file: Table) {
    for (key, value) in file {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
