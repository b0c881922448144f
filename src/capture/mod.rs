//! Writes and reads capture files.

mod context;
mod index;
mod lines;
mod marks;
mod retractions;
mod writer;

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context as _, Result, bail, ensure};
pub use context::{Context, Player};
pub use index::{Index, Row};
pub use lines::{Line, Lines};
pub use marks::{Mark, Marks};
use memchr::{memchr, memmem, memrchr};
pub use retractions::Retractions;
pub use writer::CaptureWriter;

use crate::files;
use crate::record::{FORMAT, Header, Record, RecordRef};

/// A capture file. Each pass streams it from the start, so memory does not grow with it.
///
/// It stays open, so all passes read the same file even if another takes its name.
#[derive(Clone, Debug)]
pub struct Capture {
    path: PathBuf,
    file: Arc<File>,
    header: Header,
    torn: Arc<AtomicBool>,
}

impl Capture {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display();
        let file = Arc::new(files::open(path).with_context(|| format!("cannot read {name}"))?);
        let metadata = file.metadata()?;
        ensure!(
            metadata.is_file(),
            "{name} is not a file. A capture is read more than once, so save it as one"
        );
        ensure!(
            metadata.len() > 0,
            "{name} is empty, so there is nothing to read"
        );
        let mut lines = Lines::new(path, file.clone());
        let first = lines
            .next_line(true)
            .ok()
            .flatten()
            .map_or("", |line| line.text);
        ensure!(
            first != "{",
            "{name} has been pretty-printed, and a capture has one record on each line. \
             `runetap import {name} --output NEW` writes it that way again"
        );
        let not_a_capture = || {
            format!(
                "{name} is not a runetap capture. If it is a pcap or an rsprox .bin, run `runetap import {name}` first"
            )
        };
        let first = serde_json::from_str::<serde_json::Value>(first)
            .ok()
            .filter(|first| first["type"] == "capture");
        let header: Header = serde_json::from_value(first.with_context(not_a_capture)?)
            .with_context(not_a_capture)?;
        let format = header.format;
        ensure!(
            format <= FORMAT,
            "{} has capture format {format}, which needs a newer runetap",
            path.display()
        );
        Ok(Self {
            path: path.to_owned(),
            file,
            header,
            torn: Arc::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Whether a pass met a last line that was cut short, and skipped it.
    pub fn is_torn(&self) -> bool {
        self.torn.load(Ordering::Relaxed)
    }

    /// The lines after the header.
    pub fn lines(&self) -> Result<Lines> {
        let mut lines = Lines::new(&self.path, self.file.clone());
        lines.next_line(true)?;
        Ok(lines)
    }

    /// Every record in order, but for the packets that a `retract` voids.
    pub fn scan(&self, mut each: impl FnMut(&RecordRef) -> Result<ControlFlow<()>>) -> Result<()> {
        let retractions = Retractions::of(self)?;
        self.scan_with_void(|record_ref| {
            if retractions.void(record_ref) {
                Ok(ControlFlow::Continue(()))
            } else {
                each(record_ref)
            }
        })
    }

    /// Every record as it was written.
    pub fn scan_with_void(
        &self,
        mut each: impl FnMut(&RecordRef) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut lines = self.lines()?;
        while let Some(line) = lines.next_line(true)? {
            let flow = match RecordRef::parse(line.text) {
                Ok(record_ref) => each(&record_ref),
                Err(_) if !line.ended => {
                    self.torn.store(true, Ordering::Relaxed);
                    break;
                }
                Err(error) => Err(error.into()),
            };
            match flow {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(error) if error.is::<serde_json::Error>() => bail!(self.damaged(line.number)),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The records of some rare types. It is a search for those words, which costs little beside parsing every line.
    pub fn skim(&self, types: &[&str], mut each: impl FnMut(&RecordRef)) -> Result<()> {
        let mut lines = self.lines()?;
        let words = types
            .iter()
            .map(|name| format!("\"{name}\""))
            .collect::<Vec<_>>();
        while let Some(block) = lines.next_block()? {
            let found = words.iter().flat_map(|word| memmem::find_iter(block, word));
            let starts: BTreeSet<_> = found
                .map(|at| memrchr(b'\n', &block[..at]).map_or(0, |end| end + 1))
                .collect();
            for rest in starts.into_iter().map(|start| &block[start..]) {
                match str::from_utf8(&rest[..memchr(b'\n', rest).unwrap_or(rest.len())])
                    .map(RecordRef::parse)
                {
                    Ok(Ok(record_ref)) if types.contains(&record_ref.kind) => each(&record_ref),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// What to say of a line that is not a record.
    pub fn damaged(&self, line: u64) -> String {
        format!(
            "{}, line {line}, is damaged. Restore or delete that line",
            self.path.display()
        )
    }

    /// [`Self::scan`], with each record whole.
    pub fn each_record(&self, mut each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.scan(|record_ref| each(record_ref.record()?).map(ControlFlow::Continue))
    }

    /// All of [`Self::each_record`] in memory.
    pub fn records(&self) -> Result<Vec<Record>> {
        let mut all = Vec::new();
        self.each_record(|record| {
            all.push(record);
            Ok(())
        })?;
        Ok(all)
    }

    /// What is known once the record `seq` has happened. `u64::MAX` means the end.
    pub fn context_at(&self, seq: u64) -> Result<Context> {
        let mut context = Context::default();
        self.scan(|record_ref| {
            // Definitions hold for the whole capture, wherever in it they were learned.
            if record_ref.seq <= seq || record_ref.kind == "definitions" {
                context.apply(record_ref)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(context)
    }
}
