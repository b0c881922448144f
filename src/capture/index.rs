//! Where each record lies in a capture file, so that any can be read again.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};

use super::{Capture, Lines, Retractions};
use crate::os;
use crate::record::{Record, RecordRef};

/// A record's place among those that are not void, from 0.
pub type Row = u32;

/// Twelve bytes for each record, whatever its size. It grows with the file.
#[derive(Debug)]
pub struct Index {
    capture: Capture,
    lines: Lines,
    line_number: u64,
    /// The start of the last line that was read, and where it is.
    last_line: (u64, Vec<u8>),
    positions: Vec<u64>,
    times_ms: Vec<u32>,
    retractions: Retractions,
    /// The retractions before this position were known from the start.
    foreseen: u64,
    stale: bool,
    first_damaged: Option<u64>,
}

impl Index {
    /// Reads nothing but the header.
    pub fn new(capture: Capture) -> Result<Self> {
        Ok(Self {
            lines: capture.lines()?,
            line_number: 1,
            last_line: (0, Vec::new()),
            capture,
            positions: Vec::new(),
            times_ms: Vec::new(),
            retractions: Retractions::default(),
            foreseen: 0,
            stale: false,
            first_damaged: None,
        })
    }

    /// An empty index of the same file, which will leave out the packets that this one found to be void.
    pub fn with_hindsight(&self) -> Result<Self> {
        let retractions = self.retractions.clone();
        let foreseen = self.position();
        Ok(Self {
            retractions,
            foreseen,
            ..Self::new(self.capture.clone())?
        })
    }

    /// Takes in up to `limit` more lines, and says whether it reached the end of the file.
    pub fn extend(
        &mut self,
        limit: usize,
        mut each: impl FnMut(Row, &RecordRef) -> serde_json::Result<()>,
    ) -> Result<bool> {
        let outcome = self.read_lines(limit, &mut each);
        if let Some(&position) = self
            .positions
            .last()
            .filter(|&&position| position != self.last_line.0)
        {
            self.last_line = (position, self.start_of_line(position));
        }
        outcome
    }

    fn read_lines(
        &mut self,
        limit: usize,
        each: &mut impl FnMut(Row, &RecordRef) -> serde_json::Result<()>,
    ) -> Result<bool> {
        for _ in 0..limit {
            let Some(line) = self.lines.next_line(true)? else {
                return Ok(true);
            };
            let position = line.position;
            let number = line.number;
            let record_ref = RecordRef::parse(line.text);
            if record_ref.is_err() && !line.ended {
                self.capture.torn.store(true, Ordering::Relaxed);
                self.lines.seek(position, self.line_number);
                return Ok(true);
            }
            self.line_number = number;
            let taken = record_ref.and_then(|record_ref| {
                self.stale |= position >= self.foreseen && self.retractions.note(&record_ref);
                if !self.retractions.void(&record_ref) {
                    each(self.positions.len() as Row, &record_ref)?;
                    self.positions.push(position);
                    self.times_ms
                        .push((record_ref.time_us / 1000).try_into().unwrap_or(u32::MAX));
                }
                Ok(())
            });
            self.first_damaged = self.first_damaged.or(taken.err().map(|_| number));
        }
        Ok(false)
    }

    pub fn capture(&self) -> &Capture {
        &self.capture
    }

    /// Whether a retraction has voided packets that it holds. [`Self::with_hindsight`] mends that.
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// The number of the first line that was skipped because it is not a record.
    pub fn first_damaged(&self) -> Option<u64> {
        self.first_damaged
    }

    /// How much of the file it has read.
    pub fn position(&self) -> u64 {
        self.lines.position()
    }

    pub fn file_size(&self) -> u64 {
        self.capture.file.metadata().map_or(0, |found| found.len())
    }

    /// Whether something else has been written over the part that it has read.
    pub fn is_overwritten(&self) -> bool {
        let (position, text) = &self.last_line;
        self.file_size() < self.position() || !self.start_of_line(*position).starts_with(text)
    }

    /// Whether its path leads to another file by now, or to none.
    pub fn has_lost_its_name(&self) -> bool {
        !os::is_at(&self.capture.file, self.capture.path())
    }

    /// Enough to hold the `seq` and the time.
    fn start_of_line(&self, position: u64) -> Vec<u8> {
        let mut text = vec![0; 256];
        let length = os::read_at(&self.capture.file, &mut text, position).unwrap_or(0);
        text.truncate(length);
        text
    }

    pub fn rows(&self) -> Row {
        self.positions.len() as Row
    }

    pub fn time_ms(&self, row: Row) -> u32 {
        self.times_ms
            .get(row as usize)
            .or(self.times_ms.last())
            .copied()
            .unwrap_or(0)
    }

    /// How many rows came before that time.
    pub fn rows_before(&self, time_ms: u32) -> Row {
        self.times_ms.partition_point(|&time| time < time_ms) as Row
    }

    /// How many rows have this `seq` or a lower one.
    pub fn rows_through(&self, seq: u64) -> Row {
        let seq_at = |position| Some(RecordRef::parse(&self.line_at(position).ok()?).ok()?.seq);
        self.positions
            .partition_point(|&position| seq_at(position).is_some_and(|found| found <= seq))
            as Row
    }

    pub fn line(&self, row: Row) -> Result<String> {
        self.line_at(
            *self
                .positions
                .get(row as usize)
                .context("there is no such record")?,
        )
    }

    pub fn record(&self, row: Row) -> Result<Record> {
        Ok(serde_json::from_str(&self.line(row)?)?)
    }

    fn line_at(&self, position: u64) -> Result<String> {
        let mut line = Vec::new();
        loop {
            let searched = line.len();
            line.resize(2 * searched + 1024, 0);
            let count = os::read_at(
                &self.capture.file,
                &mut line[searched..],
                position + searched as u64,
            )?;
            let end = memchr::memchr(b'\n', &line[searched..searched + count]);
            line.truncate(searched + end.unwrap_or(count));
            if end.is_some() || count == 0 {
                return Ok(str::from_utf8(&line)?.trim().to_owned());
            }
        }
    }

    /// Gives the lines of a range of rows in order, which is far quicker than [`Self::line`] for each.
    pub fn each_line(
        &self,
        lines: &mut Lines,
        rows: std::ops::Range<Row>,
        mut each: impl FnMut(Row, &str),
    ) -> Result<()> {
        for row in rows {
            let position = self.positions[row as usize];
            if lines.position() != position {
                lines.seek(position, 0);
            }
            each(row, lines.next_line(true)?.map_or("", |line| line.text));
        }
        Ok(())
    }
}
