//! Turns recordings made elsewhere into captures, and decodes captures again.

mod capture;
mod network;
mod output;
pub mod pcap;
mod rsprox;
mod tcp;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
pub use capture::decode_again;
use output::Output;

use crate::capture::Capture;
use crate::decode::Settings;
use crate::files::{self, Access};
use crate::record::Record;

/// How an import went.
#[derive(Debug, Default)]
pub struct Imported {
    pub records: u64,
    pub connections: u32,
    /// About the input file.
    pub warnings: Vec<String>,
    /// The first few findings.
    pub findings: Vec<Record>,
}

/// Reads a pcap, a pcapng, an rsprox `.bin` or a capture. `progress` is told how many bytes of it have been read.
pub fn import(
    input: &Path,
    output: &Path,
    settings: Settings,
    force: bool,
    progress: &dyn Fn(u64),
) -> Result<Imported> {
    let file = File::open(input).with_context(|| format!("cannot read {}", input.display()))?;
    let mut reader = BufReader::with_capacity(256 << 10, Counted { inner: file, count: 0, progress });
    let front = reader.fill_buf().with_context(|| format!("cannot read {}", input.display()))?;
    let kind = match front {
        [] => bail!("{} is empty, so there is nothing to import", input.display()),
        _ if pcap::sniff(front) => Kind::Pcap,
        [0, 0, 0, 1, ..] => Kind::Rsprox,
        _ if files::to_text(&front[..front.len().min(64)]).trim_start().starts_with('{') => Kind::Capture,
        [0x1f, 0x8b, ..] => bail!("{} is compressed. Unpack it first", input.display()),
        _ => bail!("{} is not a pcap, a pcapng, an rsprox .bin or a capture", input.display()),
    };
    let settings = Arc::new(settings);
    files::write(output, Access::Owner, force, |file| {
        Output::to(file, settings.clone(), |output| match kind {
            Kind::Pcap => network::read(reader, output),
            Kind::Rsprox => rsprox::read(reader, &settings, output),
            Kind::Capture => {
                let old = Capture::open(input)?;
                capture::read(&old, &settings, output, progress)?;
                output
                    .imported
                    .warnings
                    .extend(old.is_torn().then(|| "the last line is cut short, and was skipped".into()));
                Ok(())
            }
        })
    })
    .with_context(|| format!("cannot import {}", input.display()))
}

enum Kind {
    Pcap,
    Rsprox,
    Capture,
}

struct Counted<'a> {
    inner: File,
    count: u64,
    progress: &'a dyn Fn(u64),
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.count += count as u64;
        (self.progress)(self.count);
        Ok(count)
    }
}
