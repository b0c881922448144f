//! Reads one table of a revision file, and points errors at the line that they are about.

use anyhow::{Error, Result};
use serde::de::DeserializeOwned;
use toml::Value;

use super::Layout;
use super::chain::{Chain, make_way, merge};
use super::layout::Library;
use crate::suggest::did_you_mean;
use crate::wire::Side;

/// A table whose keys are taken one by one, so that those left over can be reported as misspelt.
pub struct Entry<'a> {
    pub chain: &'a Chain,
    /// Where in the files its keys may have been written.
    homes: Vec<Vec<String>>,
    pub table: toml::Table,
    asked: Vec<String>,
}

impl<'a> Entry<'a> {
    pub fn new(chain: &'a Chain, homes: Vec<Vec<String>>, table: toml::Table) -> Self {
        Self {
            chain,
            homes,
            table,
            asked: Vec::new(),
        }
    }

    pub fn keys(&self) -> Vec<String> {
        self.table.keys().cloned().collect()
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.asked.push(key.to_owned());
        let value = self.table.remove(key).map(Value::try_into).transpose();
        value.map_err(|error| {
            self.error(
                key,
                &format!("`{key}`: {}.", error.message().replace("variant", "value")),
            )
        })
    }

    pub fn need<T: DeserializeOwned>(&mut self, key: &str, fix: &str) -> Result<T> {
        self.take(key)?.ok_or_else(|| {
            match self
                .table
                .keys()
                .find(|other| !did_you_mean(other, [key]).is_empty())
            {
                Some(misspelt) => self.error(
                    misspelt,
                    &format!("`{key}` is missing.{}", did_you_mean(misspelt, [key])),
                ),
                None => self.error("", &format!("`{key}` is missing. {fix}")),
            }
        })
    }

    pub fn child(&mut self, key: &str) -> Result<Self> {
        self.asked.push(key.to_owned());
        let homes = vec![[&self.homes[0][..], &[key.to_owned()]].concat()];
        match self.table.remove(key) {
            Some(Value::Table(table)) => Ok(Self::new(self.chain, homes, table)),
            Some(_) => Err(self.error(
                key,
                &format!("`{key}` must be a table, as in `{key} = {{ ... }}` or `[{key}]`."),
            )),
            None => Ok(Self::new(self.chain, homes, toml::Table::new())),
        }
    }

    pub fn numbered<N: std::str::FromStr + ToString>(
        mut self,
        what: &str,
    ) -> Result<Vec<(N, Self)>> {
        let keys = self.keys();
        let entry = |key: String| match key.parse::<N>() {
            Ok(number) if number.to_string() == key => Ok((number, self.child(&key)?)),
            _ => Err(self.error(
                &key,
                &format!("`{key}` is not {what}. Top-level keys go above the first [table]."),
            )),
        };
        keys.into_iter().map(entry).collect()
    }

    pub fn inherit_by_name(&mut self, side: Side, named: Option<&Value>) {
        let Some(name) = self
            .table
            .get("name")
            .and_then(Value::as_str)
            .map(str::to_ascii_lowercase)
        else {
            return;
        };
        if let Some(shared) = named.and_then(|named| named.get(&name)) {
            self.start_from(shared, vec!["named".into(), side.to_string(), name]);
        }
    }

    pub fn start_from(&mut self, other: &Value, home: Vec<String>) {
        let mut table = other.as_table().cloned().unwrap_or_default();
        make_way(&mut table, &self.table);
        merge(&mut table, std::mem::take(&mut self.table));
        self.table = table;
        self.homes.push(home);
    }

    pub fn layout(&mut self, key: &str, library: &Library) -> Result<Option<Layout>> {
        let source = self.take::<String>(key)?;
        source
            .map(|source| {
                library
                    .compile(&source)
                    .map_err(|error| self.syntax_error(key, &error))
            })
            .transpose()
    }

    pub fn finish(&self) -> Result<()> {
        let Some(key) = self.table.keys().next() else {
            return Ok(());
        };
        let hint = did_you_mean(
            key,
            self.asked
                .iter()
                .map(String::as_str)
                .chain(["extends", "reshuffled"]),
        );
        let hint = if hint.is_empty() {
            format!(" These are: {}.", self.asked.join(", "))
        } else {
            hint
        };
        Err(self.error(key, &format!("`{key}` is not a key here.{hint}")))
    }

    pub fn syntax_error(&self, key: &str, error: &super::layout::SyntaxError) -> Error {
        match &error.within {
            Some(shared) => {
                self.chain
                    .error(&[&["layouts", shared]], Some(error.offset), &error.message)
            }
            None => self.error_inside(key, Some(error.offset), &error.message),
        }
    }

    pub fn error(&self, key: &str, message: &str) -> Error {
        self.error_inside(key, None, message)
    }

    /// At the key where a file has it, else at the entry.
    pub fn error_inside(&self, key: &str, offset: Option<usize>, message: &str) -> Error {
        let homes = self
            .homes
            .iter()
            .map(|home| home.iter().map(String::as_str).collect::<Vec<_>>());
        let keyed = homes.clone().map(|home| [&home[..], &[key]].concat());
        let paths: Vec<_> = keyed.chain(homes).filter(|path| !path.is_empty()).collect();
        self.chain.error(
            &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            offset,
            message,
        )
    }
}
