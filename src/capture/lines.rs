//! Reads a file line by line, also while it grows.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::os;
use crate::record::MAX_LINE_BYTES;

const CHUNK: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// From 1.
    pub number: u64,
    /// Where it starts in the file.
    pub position: u64,
    /// Without a byte order mark, a line end, or spaces around it.
    pub text: &'a str,
    /// False for a last line with no line end, which may be cut short.
    pub ended: bool,
}

#[derive(Debug)]
pub struct Lines {
    path: PathBuf,
    file: Arc<File>,
    buffer: Vec<u8>,
    /// The unread part of `buffer`.
    start: usize,
    end: usize,
    position: u64,
    number: u64,
}

impl Lines {
    pub(super) fn new(path: &Path, file: Arc<File>) -> Self {
        Self {
            path: path.to_owned(),
            file,
            buffer: vec![0; CHUNK],
            start: 0,
            end: 0,
            position: 0,
            number: 0,
        }
    }

    /// Where the next line starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes on from the line that starts at `position` and follows line `number`.
    pub fn seek(&mut self, position: u64, number: u64) {
        self.start = 0;
        self.end = 0;
        self.position = position;
        self.number = number;
    }

    /// The next line that is not blank. One with no end is given only if the file is `finished`; otherwise a later
    /// call gives it, once it is whole.
    pub fn next_line(&mut self, finished: bool) -> Result<Option<Line<'_>>> {
        loop {
            let Some((length, ended)) = self.find(finished, memchr::memchr)? else {
                return Ok(None);
            };
            let range = self.start..self.start + length;
            let position = self.position;
            (self.start, self.position, self.number) =
                (range.end, position + length as u64, self.number + 1);
            if self.buffer[range.clone()].trim_ascii().is_empty() {
                continue;
            }
            let bytes = self.buffer[range].trim_ascii();
            // A line that is not UTF-8 is cut at the fault, and so fails as JSON.
            let text = str::from_utf8(bytes)
                .unwrap_or_else(|_| bytes.utf8_chunks().next().map_or("", |part| part.valid()));
            return Ok(Some(Line {
                number: self.number,
                position,
                text: text.trim_start_matches('\u{feff}'),
                ended,
            }));
        }
    }

    /// As many whole lines as are at hand, for searches that need not look at each. It does not count them.
    pub fn next_block(&mut self) -> Result<Option<&[u8]>> {
        let Some((length, _)) = self.find(true, memchr::memrchr)? else {
            return Ok(None);
        };
        (self.start, self.position) = (self.start + length, self.position + length as u64);
        Ok(Some(&self.buffer[self.start - length..self.start]))
    }

    /// The length up to and including a line end, and whether there is one.
    #[inline]
    fn find(
        &mut self,
        finished: bool,
        search: impl Fn(u8, &[u8]) -> Option<usize>,
    ) -> Result<Option<(usize, bool)>> {
        let mut searched = 0;
        loop {
            if let Some(at) = search(b'\n', &self.buffer[self.start + searched..self.end]) {
                return Ok(Some((searched + at + 1, true)));
            }
            searched = self.end - self.start;
            if !self.fill()? {
                return Ok((finished && searched > 0).then_some((searched, false)));
            }
        }
    }

    fn fill(&mut self) -> Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end == self.buffer.len() {
            let path = self.path.display();
            let limit = MAX_LINE_BYTES >> 20;
            ensure!(
                self.end < MAX_LINE_BYTES,
                "{path} has a line longer than {limit} MiB, so it is damaged or no capture"
            );
            self.buffer.resize(self.end * 2, 0);
        }
        let read = os::read_at(
            &self.file,
            &mut self.buffer[self.end..],
            self.position + self.end as u64,
        );
        let count = read.with_context(|| format!("cannot read {}", self.path.display()))?;
        self.end += count;
        Ok(count > 0)
    }
}
