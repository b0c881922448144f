//! Named places in a capture. They sit in a file beside it, since a capture is never rewritten.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Capture;
use crate::files::{self, Access, Existing};

/// The moment just after a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// `a` to `z`, then `aa`.
    pub name: String,
    pub seq: u64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    #[serde(skip)]
    path: PathBuf,
    /// Tells the capture from a later one that took its name.
    #[serde(default)]
    started_unix_us: Option<u64>,
    /// By rising `seq`.
    marks: Vec<Mark>,
}

impl Marks {
    /// Reads `CAPTURE.marks`, if there is one.
    pub fn of(capture: &Capture) -> Result<Self> {
        let path = capture.path().with_added_extension("marks");
        let mut marks = Self {
            path,
            started_unix_us: capture.header().started_unix_us,
            marks: Vec::new(),
        };
        marks.reload()?;
        Ok(marks)
    }

    fn reload(&mut self) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        let saved: Self =
            serde_json::from_str(&files::read_text(&self.path)?).with_context(|| {
                format!(
                    "{} is damaged. Mend it, or delete it to lose the marks",
                    self.path.display()
                )
            })?;
        if saved
            .started_unix_us
            .is_none_or(|started| Some(started) == self.started_unix_us)
        {
            self.marks = saved.marks;
            self.marks.sort_by_key(|mark| mark.seq);
        }
        Ok(())
    }

    /// Changes the marks and saves them. The file is read again first, to keep what another runetap wrote meanwhile.
    pub fn edit(&mut self, change: impl FnOnce(&mut Self)) -> Result<()> {
        let reloaded = self.reload();
        change(self);
        reloaded?;
        files::write(&self.path, Access::Owner, Existing::Update, |file| {
            Ok(serde_json::to_writer_pretty(file, self)?)
        })
    }

    pub fn all(&self) -> &[Mark] {
        &self.marks
    }

    pub fn at(&self, seq: u64) -> Option<&Mark> {
        self.marks.iter().find(|mark| mark.seq == seq)
    }

    /// The `seq` that a user means: a number, a mark's name or note, `start` or `end`.
    pub fn resolve(&self, place: &str) -> Result<u64> {
        let place = place.trim();
        let find = |text: fn(&Mark) -> &str| {
            self.marks
                .iter()
                .find(|mark| text(mark).eq_ignore_ascii_case(place))
        };
        let marked = || {
            find(|mark| &mark.name)
                .or_else(|| find(|mark| &mark.note))
                .map(|mark| mark.seq)
        };
        match (
            place.parse().ok().or_else(marked),
            place.to_lowercase().as_str(),
        ) {
            (Some(seq), _) => Ok(seq),
            (None, "start") => Ok(0),
            (None, "end") => Ok(u64::MAX),
            _ if self.marks.is_empty() => {
                bail!(
                    "`{place}` is not a seq number, and the capture has no marks. Press m in `runetap view` to set one"
                )
            }
            _ => {
                let names: Vec<_> = self.marks.iter().map(|mark| mark.name.as_str()).collect();
                bail!(
                    "`{place}` is neither a seq number nor a mark. The marks are {}",
                    names.join(", ")
                )
            }
        }
    }

    /// Marks a record. One that is marked already keeps its name and note.
    pub fn set(&mut self, seq: u64) -> &mut Mark {
        let at = self.marks.partition_point(|mark| mark.seq < seq);
        if self.at(seq).is_none() {
            let name = (0..)
                .map(letters)
                .find(|name| self.marks.iter().all(|mark| mark.name != *name));
            self.marks.insert(
                at,
                Mark {
                    name: name.unwrap_or_default(),
                    seq,
                    note: String::new(),
                },
            );
        }
        &mut self.marks[at]
    }

    pub fn remove(&mut self, seq: u64) {
        self.marks.retain(|mark| mark.seq != seq);
    }
}

fn letters(number: usize) -> String {
    let lead = if number < 26 {
        String::new()
    } else {
        letters(number / 26 - 1)
    };
    format!("{lead}{}", char::from(b'a' + (number % 26) as u8))
}
