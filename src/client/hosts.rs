//! Host names in a client's strings.

use std::str::FromStr;

use anyhow::{Result, bail};

/// `OLD=NEW`, two host names or addresses.
#[derive(Clone, Debug)]
pub struct HostChange {
    /// In lower case.
    pub(super) old: String,
    pub(super) new: String,
}

impl FromStr for HostChange {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_host = |host: &str| {
            (1..=253).contains(&host.len()) && host.as_bytes().iter().all(is_host_byte)
        };
        match text
            .split_once('=')
            .map(|(old, new)| (old.trim(), new.trim()))
        {
            Some((old, new)) if is_host(old) && is_host(new) => Ok(Self {
                old: old.to_lowercase(),
                new: new.into(),
            }),
            _ => bail!("expected two hosts without ports, as in play.example.com=127.0.0.1"),
        }
    }
}

impl HostChange {
    /// Whether the text has the old host as a whole word.
    pub(super) fn is_in(&self, text: &[u8]) -> bool {
        text.split(|byte| !is_host_byte(byte))
            .any(|word| word.eq_ignore_ascii_case(self.old.as_bytes()))
    }
}

fn is_host_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_')
}

/// Replaces each whole host, in one pass, so that a new host is never replaced again.
pub fn replace(text: &[u8], hosts: &[HostChange]) -> Vec<u8> {
    let new = |word: &'_ [u8]| match hosts
        .iter()
        .find(|host| word.eq_ignore_ascii_case(host.old.as_bytes()))
    {
        Some(host) => host.new.as_bytes().to_vec(),
        None => word.to_vec(),
    };
    text.chunk_by(|a, b| is_host_byte(a) == is_host_byte(b))
        .flat_map(new)
        .collect()
}
