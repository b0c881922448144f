//! The revision files embedded in the binary.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};

use super::Protocol;
use super::chain::Chain;
use super::compile::compile;
use crate::suggest::did_you_mean;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/protocols.rs"));

/// The text of a built-in file, the families' base files included.
pub(super) fn text(name: &str) -> Option<&'static str> {
    FILES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name.trim()))
        .map(|(_, text)| *text)
}

/// Only revisions end in a number; the others are what they extend.
fn number(name: &str) -> Option<u32> {
    name.rsplit('-').next()?.parse().ok()
}

impl Protocol {
    /// The built-in revisions: the RS2 family from the newest, then Old School from the oldest.
    pub fn builtin_names() -> Vec<&'static str> {
        let mut names: Vec<_> = FILES
            .iter()
            .map(|(name, _)| *name)
            .filter(|name| number(name).is_some())
            .collect();
        names.sort_by_key(|name| {
            (
                name.contains('-').then(|| number(name)),
                std::cmp::Reverse(number(name)),
            )
        });
        names
    }

    /// Compiled on first use, and shared after that.
    pub fn builtin(name: &str) -> Result<Arc<Protocol>> {
        static COMPILED: [OnceLock<Arc<Protocol>>; FILES.len()] =
            [const { OnceLock::new() }; FILES.len()];
        let found = FILES.iter().position(|(known, _)| {
            known.eq_ignore_ascii_case(name.trim()) && number(known).is_some()
        });
        let index = found.ok_or_else(|| {
            let hint = did_you_mean(name, Self::builtin_names());
            anyhow!(
                "there is no built-in revision `{name}`.{hint} `runetap protocol list` shows them"
            )
        })?;
        if let Some(compiled) = COMPILED[index].get() {
            return Ok(compiled.clone());
        }
        let compiled = Arc::new(compile(&Chain::from_builtin(FILES[index].0)?)?);
        Ok(COMPILED[index].get_or_init(|| compiled).clone())
    }

    /// The built-in revision of that number or, failing that, the closest.
    pub fn nearest(revision: u32) -> Result<Arc<Protocol>> {
        let distance = |name: &&str| number(name).map(|number| number.abs_diff(revision));
        Self::builtin(
            Self::builtin_names()
                .into_iter()
                .min_by_key(distance)
                .unwrap_or_default(),
        )
    }
}
