//! Turns recordings made elsewhere into captures, and decodes captures again.

mod capture;
mod link;
mod network;
mod output;
pub mod pcap;
mod pcapng;
mod rsprox;
mod tcp;

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub use capture::decode_again;
use flate2::bufread::MultiGzDecoder;
use output::Output;

use crate::capture::Capture;
use crate::decode::Settings;
use crate::files::{self, Access, Draft, Existing};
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

/// Reads a pcap or a pcapng, also in gzip, an rsprox `.bin` or a capture. `progress` is told how many bytes of it have been read.
pub fn import(
    input: &Path,
    output: &Path,
    settings: Settings,
    force: bool,
    progress: &dyn Fn(u64),
) -> Result<Imported> {
    files::refuse_same(input, output)?;
    let name = input.display();
    let cannot_read = || format!("cannot read {name}");
    let file = files::open(input).with_context(cannot_read)?;
    let mut reader: Box<dyn BufRead> = Box::new(buffered(Counted {
        inner: file,
        count: 0,
        progress,
    }));
    let is_packed = reader
        .fill_buf()
        .with_context(cannot_read)?
        .starts_with(&GZIP_MAGIC);
    if is_packed {
        reader = Box::new(buffered(MultiGzDecoder::new(reader)));
    }
    let front = reader.fill_buf().with_context(cannot_read)?;
    let kind = match front {
        [] => bail!("{name} is empty, so there is nothing to import"),
        _ if pcap::sniff(front) => Kind::Pcap,
        [0, 0, 0, 1, ..] => Kind::Rsprox,
        _ => match files::to_text(&front[..front.len().min(64)])
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty())
        {
            Some("{") => Kind::PrettyCapture,
            Some(first) if first.starts_with('{') && is_packed => {
                bail!("{name} is compressed. Unpack it first")
            }
            Some(first) if first.starts_with('{') => Kind::Capture,
            _ => bail!("{name} is not a pcap, a pcapng, an rsprox .bin or a capture"),
        },
    };
    let settings = Arc::new(settings);
    let existing = Existing::from_flag(force);
    files::check_output(output, existing)?;
    files::write(output, Access::Owner, existing, |file| {
        Output::to(file, settings.clone(), |output| match kind {
            Kind::Pcap => network::read(reader, output),
            Kind::Rsprox => rsprox::read(reader, &settings, output),
            Kind::Capture => capture::read(&Capture::open(input)?, &settings, output, progress),
            Kind::PrettyCapture => {
                let (folder, _draft) = Draft::folder_in(&std::env::temp_dir())?;
                let path = folder.path().join("capture.jsonl");
                files::write(&path, Access::Owner, Existing::Refuse, |file| {
                    write_as_lines(reader, file)
                })?;
                capture::read(&Capture::open(path)?, &settings, output, &|_| {})
            }
        })
    })
    .with_context(|| format!("cannot import {name}"))
}

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

enum Kind {
    Pcap,
    Rsprox,
    Capture,
    /// As `jq .` leaves it.
    PrettyCapture,
}

fn buffered<R: Read>(reader: R) -> BufReader<R> {
    BufReader::with_capacity(256 << 10, reader)
}

fn write_as_lines(mut reader: impl BufRead, file: &mut File) -> Result<()> {
    // A byte order mark.
    reader.skip_until(b'{')?;
    let mut out = BufWriter::new(file);
    let values =
        serde_json::Deserializer::from_reader(b"{".chain(reader)).into_iter::<serde_json::Value>();
    for (number, value) in values.enumerate() {
        let value = value.context("it is not a series of JSON records")?;
        ensure!(
            number > 0 || value["type"] == "capture",
            "it is JSON, but does not start with a capture's header"
        );
        writeln!(out, "{value}")?;
    }
    Ok(out.flush()?)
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
