//! Appends lines to a new capture file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files::{self, Access};
use crate::record::Header;

/// Unbuffered: whoever makes the lines hands them over in batches.
#[derive(Debug)]
pub struct CaptureWriter {
    path: PathBuf,
    file: File,
}

impl CaptureWriter {
    /// The file is readable by its owner alone.
    pub fn create(path: &Path, header: &Header, force: bool) -> Result<Self> {
        let mut writer = Self { path: path.to_owned(), file: files::create(path, Access::Owner, force)? };
        writer.append(format!("{}\n", serde_json::to_string(header)?).as_bytes())?;
        Ok(writer)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        self.file.write_all(lines).with_context(|| format!("cannot write {}", self.path.display()))
    }
}
