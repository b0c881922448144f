//! What every screen shows: the capture as far as it has been read, its marks, and the selected record.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::checker::Checker;
use super::listing::Listing;
use crate::analysis::filter::Filter;
use crate::analysis::history::Var;
use crate::analysis::indexed::IndexedCapture;
use crate::analysis::symbols::Symbols;
use crate::analysis::var_prefs::Note;
use crate::capture::{Marks, Row};
use crate::record::RecordRef;
use crate::wire::text::printable;

/// The longest that a key waits for work on the capture.
const SLICE: Duration = Duration::from_millis(4);
const LINES_AT_ONCE: usize = 128;

/// A line for the user, which stays until the next key.
pub struct Message {
    pub text: String,
    pub is_error: bool,
}

pub struct Model {
    pub indexed: IndexedCapture,
    pub listing: Listing,
    pub marks: Marks,
    pub checker: Checker,
    /// Whose variables are shown. `None` is whoever logged in last.
    pub player: Option<u32>,
    pub message: Option<Message>,
    /// Rises whenever records that were already read may have to be shown differently.
    pub version: u64,
    /// Whether something is writing the file.
    pub growing: bool,
    /// Takes over from a stale index once it has caught up.
    successor: Option<IndexedCapture>,
    caught_up: bool,
    was_caught_up: bool,
}

impl Model {
    pub fn open(path: &Path, symbols: Symbols, live: bool) -> Result<Self> {
        let indexed = IndexedCapture::open(path, symbols)?;
        Ok(Self {
            listing: Listing::new(&indexed.index, live)?,
            marks: Marks::of(indexed.index.capture())?,
            indexed,
            checker: Checker::default(),
            player: None,
            message: None,
            version: 0,
            growing: live,
            successor: None,
            caught_up: false,
            was_caught_up: false,
        })
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        self.message = Some(Message {
            text: printable(text.as_ref()).into(),
            is_error: false,
        });
    }

    pub fn complain(&mut self, error: &anyhow::Error) {
        let lines: Vec<_> = format!("{error:#}")
            .lines()
            .map(|line| printable(line).into_owned())
            .collect();
        self.message = Some(Message {
            text: lines.join("\n"),
            is_error: true,
        });
    }

    pub fn is_busy(&self) -> bool {
        let filtering = self.listing.progress(&self.indexed.index).is_some();
        !self.caught_up || self.successor.is_some() || filtering || self.listing.is_searching()
    }

    /// What is being worked on, in words.
    pub fn progress(&self) -> Option<String> {
        let index = &self.successor.as_ref().unwrap_or(&self.indexed).index;
        let read = || index.position() * 100 / index.file_size().max(1);
        match self.listing.progress(&self.indexed.index) {
            _ if self.successor.is_some() => Some(format!("correcting {}%", read())),
            _ if !self.was_caught_up => Some(format!("reading {}%", read())),
            Some(percent) => Some(format!("filtering {percent}%")),
            None => self.listing.is_searching().then(|| "searching".into()),
        }
    }

    /// Reads, filters and searches for a moment, and says whether that changed anything.
    pub fn work(&mut self) -> Result<bool> {
        let deadline = Instant::now() + SLICE;
        let was_busy = self.is_busy();
        let rows = self.indexed.index.rows();
        self.caught_up = false;
        while self.is_busy() && Instant::now() < deadline {
            if !self.caught_up {
                self.read()?;
            }
            if let Some(successor) = &mut self.successor
                && successor.extend(LINES_AT_ONCE)?
            {
                self.take_over();
            }
            if let Some(failure) = self
                .listing
                .work(&self.indexed.index, &self.indexed.symbols)?
            {
                self.say(failure);
            }
        }
        Ok(self.checker.collect() || was_busy || self.indexed.index.rows() != rows)
    }

    fn read(&mut self) -> Result<()> {
        let rows = self.indexed.index.rows();
        let varbits = Arc::as_ptr(self.indexed.varbits());
        self.caught_up = self.indexed.extend(LINES_AT_ONCE)?;
        if self.was_caught_up && self.indexed.index.rows() > rows && !self.growing {
            self.growing = true;
            self.listing.following |= self.selected().is_none_or(|row| row == 0);
        }
        self.was_caught_up |= self.caught_up;
        // A filter shares the definitions, so new ones move them.
        if varbits != Arc::as_ptr(self.indexed.varbits()) {
            self.filter_again();
        }
        if self.caught_up && self.indexed.is_stale() && self.successor.is_none() {
            self.successor = Some(self.indexed.with_hindsight()?);
        }
        Ok(())
    }

    fn take_over(&mut self) {
        let Some(mut successor) = self.successor.take() else {
            return;
        };
        let selected = if !self.listing.following {
            self.selected_seq()
        } else {
            None
        };
        successor.symbols.var_prefs = self.indexed.symbols.var_prefs.clone();
        (self.indexed, self.caught_up) = (successor, false);
        self.filter_again();
        if let Some(seq) = selected {
            self.listing
                .select(self.indexed.index.rows_through(seq).saturating_sub(1));
        }
    }

    fn filter_again(&mut self) {
        let again = |old: &Filter| {
            Filter::parse(old.text(), &self.indexed.symbols).unwrap_or_else(|_| old.clone())
        };
        self.listing.set_filter(self.listing.filter().map(again));
        self.version += 1;
    }

    pub fn set_filter(&mut self, text: &str) -> Result<()> {
        let filter = Filter::parse(text, &self.indexed.symbols)?;
        if let Some(row) = self.selected()
            && !self.listing.following
        {
            self.listing.select(row);
        }
        self.listing.set_filter(Some(filter));
        Ok(())
    }

    /// The index samples only some packets for the names of fields, and a filter must know those on the screen.
    pub fn learn_selected_words(&mut self) {
        let line = self
            .selected()
            .and_then(|row| self.indexed.index.line(row).ok())
            .unwrap_or_default();
        RecordRef::parse(&line)
            .iter()
            .for_each(|record| self.indexed.symbols.learn_words(record));
    }

    pub fn filter_text(&self) -> &str {
        self.listing.filter().map_or("", Filter::text)
    }

    pub fn selected(&self) -> Option<Row> {
        self.listing.selected(&self.indexed.index)
    }

    pub fn selected_seq(&self) -> Option<u64> {
        self.indexed.seq(self.selected()?)
    }

    /// The end of the rows that have happened at the selected record.
    pub fn moment(&self) -> Row {
        self.selected()
            .filter(|_| !self.listing.following)
            .map_or(self.indexed.index.rows(), |row| row + 1)
    }

    /// Selects a record, and drops a filter that hides it.
    pub fn reveal(&mut self, row: Row) {
        let hides = |filter: &Filter| {
            !self
                .indexed
                .index
                .line(row)
                .is_ok_and(|line| filter.matches_line(&line))
        };
        if self.listing.filter().is_some_and(hides) {
            self.listing.set_filter(None);
            self.say("The filter hid this record, so it is off. Press f, then ↑, to get it back.");
        }
        self.listing.select(row);
    }

    /// Selects the record with this `seq`, or the nearest before it.
    pub fn reveal_seq(&mut self, seq: u64) {
        self.reveal(self.indexed.index.rows_through(seq).saturating_sub(1));
    }

    pub fn edit_note(&mut self, var: Var, change: impl FnOnce(&mut Note)) -> Result<()> {
        self.version += 1;
        self.indexed.symbols.var_prefs.edit(var, change)
    }

    /// The name of the player whose variables are shown, with the number if there are several.
    pub fn player_name(&self) -> Option<String> {
        let id = self.indexed.player_or_last(self.player);
        let name =
            printable(&self.indexed.symbols.context.players().get(&id)?.username).into_owned();
        let several = self.indexed.players().nth(1).is_some();
        Some(if several {
            format!("{name} (player {id})")
        } else {
            name
        })
        .filter(|name| !name.is_empty())
    }

    pub fn next_player(&mut self) {
        let current = self.indexed.player_or_last(self.player);
        let next = self
            .indexed
            .players()
            .find(|&id| id > current)
            .or(self.indexed.players().next());
        match next {
            Some(next) if next != current => self.player = Some(next),
            _ => self.say("The capture holds no other player's variables."),
        }
        self.version += 1;
    }
}
