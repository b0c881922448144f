//! Appends lines to a new capture file.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::{self, Access, Existing};
use crate::os;
use crate::record::Header;

/// Unbuffered: whoever makes the lines hands them over in batches.
#[derive(Debug)]
pub struct CaptureWriter {
    path: PathBuf,
    file: File,
    /// `None` for a pipe or the like.
    length: Option<u64>,
}

impl CaptureWriter {
    /// The file is readable by its owner alone, and no other runetap replaces it while it is written.
    pub fn create(path: &Path, header: &Header, force: bool) -> Result<Self> {
        let file = files::create(path, Access::Owner, Existing::from_flag(force))?;
        os::claim(&file);
        let length = file.metadata()?.is_file().then_some(0);
        let mut writer = Self {
            path: path.to_owned(),
            file,
            length,
        };
        writer.append(format!("{}\n", serde_json::to_string(header)?).as_bytes())?;
        Ok(writer)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        self.check_length()?;
        self.file
            .write_all(lines)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        self.length = self.length.map(|length| length + lines.len() as u64);
        Ok(())
    }

    fn check_length(&self) -> Result<()> {
        if let Some(length) = self.length {
            ensure!(
                self.file.metadata()?.len() == length,
                "another program has written over {}",
                self.path.display()
            );
        }
        Ok(())
    }

    /// Whether the file has been deleted, moved or replaced. Lines still go to it.
    pub fn has_lost_its_name(&self) -> bool {
        self.length.is_some() && !os::is_at(&self.file, &self.path)
    }

    /// Gives the path at which all the lines are. A file that has lost its name is saved again.
    pub fn finish(mut self) -> Result<PathBuf> {
        self.check_length()?;
        if !self.has_lost_its_name() {
            return Ok(self.path);
        }
        let stem = self.path.file_stem().unwrap_or_default().display();
        let path = files::next_free(|nth| match nth {
            1 => self.path.clone(),
            _ => self.path.with_file_name(format!("{stem}-{nth}.jsonl")),
        });
        self.file.rewind()?;
        files::write(&path, Access::Owner, Existing::Refuse, |copy| {
            Ok(io::copy(&mut self.file, copy)?)
        })?;
        Ok(path)
    }
}
