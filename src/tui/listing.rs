//! The records that pass the filter, the selected one, and the search among them.

use std::ops::Range;

use anyhow::Result;

use crate::analysis::describe::summary;
use crate::analysis::filter::Filter;
use crate::analysis::symbols::Symbols;
use crate::capture::{Index, Lines, Row};
use crate::record::RecordRef;

/// How many rows are tested between two looks at the clock.
const BATCH: Row = 256;

pub struct Listing {
    lines: Lines,
    filter: Option<Filter>,
    /// With a filter, those among the first `tested` rows that pass it.
    matches: Vec<Row>,
    tested: Row,
    /// The row that the user chose. If it is filtered out, the next one that is not stands in.
    anchor: Row,
    /// Whether the newest record is always the selected one.
    pub following: bool,
    search: Option<Search>,
}

pub enum Wanted {
    Match(Filter),
    /// Also where only the summary has the text, as with names from the cache and packed chat.
    Text(Filter),
}

impl Wanted {
    fn is_in(&self, line: &str, symbols: &Symbols) -> bool {
        RecordRef::parse(line).is_ok_and(|record| match self {
            Self::Match(filter) => filter.matches(&record),
            Self::Text(search) => {
                let has_it =
                    |text: String| text.to_lowercase().contains(&search.text().to_lowercase());
                search.matches(&record)
                    || summary(&record, symbols).is_ok_and(|summary| has_it(summary.text))
            }
        })
    }
}

struct Search {
    wanted: Wanted,
    forward: bool,
    /// What is still to be searched, the next part last.
    parts: Vec<Range<Row>>,
    if_none: String,
}

impl Listing {
    pub fn new(index: &Index, following: bool) -> Result<Self> {
        let lines = index.capture().lines()?;
        Ok(Self {
            lines,
            filter: None,
            matches: Vec::new(),
            tested: 0,
            anchor: 0,
            following,
            search: None,
        })
    }

    pub fn filter(&self) -> Option<&Filter> {
        self.filter.as_ref()
    }

    pub fn set_filter(&mut self, filter: Option<Filter>) {
        self.filter = filter.filter(|filter| !filter.text().is_empty());
        (self.matches, self.tested, self.search) = (Vec::new(), 0, None);
    }

    pub fn len(&self, index: &Index) -> usize {
        if self.filter.is_some() {
            self.matches.len()
        } else {
            index.rows() as usize
        }
    }

    pub fn row(&self, place: usize) -> Row {
        if self.filter.is_some() {
            self.matches[place]
        } else {
            place as Row
        }
    }

    /// The selected record's place in the list.
    pub fn place(&self, index: &Index) -> Option<usize> {
        let last = self.len(index).checked_sub(1)?;
        Some(match self.filter {
            _ if self.following => last,
            Some(_) => self
                .matches
                .partition_point(|&row| row < self.anchor)
                .min(last),
            None => (self.anchor as usize).min(last),
        })
    }

    pub fn selected(&self, index: &Index) -> Option<Row> {
        self.place(index).map(|place| self.row(place))
    }

    pub fn select(&mut self, row: Row) {
        (self.anchor, self.following, self.search) = (row, false, None);
    }

    /// Looks for the nearest match after or before the selected record, and goes on from the other end.
    pub fn search(&mut self, index: &Index, wanted: Wanted, forward: bool, if_none: String) {
        let from = self
            .selected(index)
            .map_or(0, |row| row + Row::from(forward));
        let before = 0..from;
        let after = from..index.rows();
        let parts = if forward {
            vec![before, after]
        } else {
            vec![after, before]
        };
        self.search = Some(Search {
            wanted,
            forward,
            parts,
            if_none,
        });
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    /// While the filter has rows left to test, the percentage that it has tested.
    pub fn progress(&self, index: &Index) -> Option<u64> {
        let unfinished = self.filter.is_some() && self.tested < index.rows();
        unfinished.then(|| u64::from(self.tested) * 100 / u64::from(index.rows()))
    }

    /// Does a little of the filtering or the search. A search that ends empty-handed gives its message.
    pub fn work(&mut self, index: &Index, symbols: &Symbols) -> Result<Option<String>> {
        if let Some(filter) = self.filter.as_ref()
            && self.tested < index.rows()
        {
            let rows = self.tested..index.rows().min(self.tested + BATCH);
            self.tested = rows.end;
            index.each_line(&mut self.lines, rows, |row, line| {
                self.matches
                    .extend(filter.matches_line(line).then_some(row))
            })?;
            return Ok(None);
        }
        let Some(search) = &mut self.search else {
            return Ok(None);
        };
        let Some(part) = search.parts.pop() else {
            return Ok(self.search.take().map(|search| search.if_none));
        };
        let size = (part.end - part.start).min(BATCH / 4);
        let (batch, rest) = match search.forward {
            true => (part.start..part.start + size, part.start + size..part.end),
            false => (part.end - size..part.end, part.start..part.end - size),
        };
        search
            .parts
            .extend(Some(rest).filter(|rest| !rest.is_empty()));
        let mut found = Vec::new();
        index.each_line(&mut self.lines, batch, |row, line| {
            let is_listed = || self.filter.is_none() || self.matches.binary_search(&row).is_ok();
            found.extend((is_listed() && search.wanted.is_in(line, symbols)).then_some(row));
        })?;
        if let Some(&row) = if search.forward {
            found.first()
        } else {
            found.last()
        } {
            self.select(row);
        }
        Ok(None)
    }
}
