//! What an export tells its user.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use super::LeftOut;
use crate::analysis::describe::count;
use crate::analysis::diff::packet_name;
use crate::record::RecordRef;
use crate::wire::text::printable;

/// Different texts. The rest are counted.
const MAX_TYPED: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Exported {
    pub output: PathBuf,
    pub records: u64,
    /// How many payloads were left out, by the reason and the packet's name.
    pub left_out: BTreeMap<LeftOut, BTreeMap<String, u64>>,
    /// What players typed, which was kept: the `seq` of its first record, and the packet's name with the text.
    pub typed: Vec<(u64, String)>,
    pub typed_unlisted: u64,
    pub js5_left_out: bool,
}

impl Exported {
    pub(super) fn new(output: &Path) -> Self {
        Self {
            output: output.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn note(
        &mut self,
        record: &RecordRef,
        left_out: Option<LeftOut>,
        typed: Option<String>,
    ) {
        let name = || {
            if record.is_packet() {
                packet_name(record)
            } else {
                record.kind.to_owned()
            }
        };
        if let Some(why) = left_out {
            *self
                .left_out
                .entry(why)
                .or_default()
                .entry(name())
                .or_default() += 1;
        }
        match typed.map(|typed| format!("{} {typed}", name())) {
            Some(typed) if self.typed.iter().any(|(_, known)| *known == typed) => {}
            Some(typed) if self.typed.len() < MAX_TYPED => self.typed.push((record.seq, typed)),
            typed => self.typed_unlisted += u64::from(typed.is_some()),
        }
    }
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let records = count(self.records, "record");
        let output = self.output.display().to_string();
        write!(
            f,
            "Exported {records} to {}, with stand-ins for what is personal.",
            printable(&output)
        )?;
        if self.js5_left_out {
            write!(f, "\nJS5 connections were left out; --keep-js5 keeps them.")?;
        }
        for (why, names) in &self.left_out {
            let (why, remedy) = match why {
                LeftOut::Personal => ("that could not be cleaned", ""),
                LeftOut::Password => ("that quoted the password", ""),
                LeftOut::NotUnderstood => (
                    "not understood",
                    "; to keep them, pass --keep-unknown to both the recording and the export",
                ),
                LeftOut::UnreadableChat => (
                    "of packed chat, which could hold a name",
                    "; --cache cleans and keeps them",
                ),
                LeftOut::NameUnknown => (
                    "of text, as the player's name is unknown",
                    "; --own-name cleans and keeps them",
                ),
            };
            let each: Vec<_> = names
                .iter()
                .map(|(name, count)| format!("{} ({count})", printable(name)))
                .collect();
            let payloads = count(names.values().sum::<u64>(), "payload");
            write!(
                f,
                "\nLeft out {payloads} {why}: {}{remedy}.",
                each.join(", ")
            )?;
        }
        if !self.typed.is_empty() {
            write!(
                f,
                "\nKept what was typed, since a replay needs it. Read it before you share the file:"
            )?;
        }
        self.typed
            .iter()
            .try_for_each(|(seq, typed)| write!(f, "\n  seq {seq:<6} {}", printable(typed)))?;
        if self.typed_unlisted > 0 {
            write!(
                f,
                "\n  and {} more; `runetap show` prints them all",
                self.typed_unlisted
            )?;
        }
        Ok(())
    }
}
