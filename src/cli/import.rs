use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::config::Config;
use super::decoding::Decoding;
use super::{Outcome, keygen, note, printer, stdout};
use crate::analysis::describe::count;
use crate::import::import;
use crate::record::KEEPS_UNKNOWN;

/// Smaller files are done before a bar could be read.
const LONG_WORK_BYTES: u64 = 32 << 20;

/// Decode a pcap, a pcapng or an rsprox .bin, or decode a capture again
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap import traffic.pcapng --output login.jsonl --server-key server/rsa.pem
  runetap import old.jsonl --output new.jsonl --protocol my-server.toml")]
pub struct Args {
    file: PathBuf,
    /// The capture to write
    #[arg(long, short, value_name = "CAPTURE")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
    /// For traffic recorded between a patched client and the proxy [default: keys/proxy.pem, if it exists]
    #[arg(long, value_name = "FILE")]
    proxy_key: Option<PathBuf>,
    #[command(flatten)]
    decoding: Decoding,
}

pub fn run(args: Args, config: &Config) -> Result<Outcome> {
    let mut settings = args.decoding.settings()?;
    // Nothing is swapped here, so the proxy's key is just one more that may open a login.
    settings.keys.server.extend(keygen::existing_proxy_key(
        args.proxy_key.as_deref(),
        config,
    )?);
    let size = args.file.metadata().map_or(0, |found| found.len());
    let bar = if size >= LONG_WORK_BYTES {
        ProgressBar::new(size)
    } else {
        ProgressBar::hidden()
    };
    bar.set_style(ProgressStyle::with_template(
        "{bar:40} {bytes}/{total_bytes}, {eta} left",
    )?);
    let imported = import(&args.file, &args.output, settings, args.force, &|read| {
        bar.set_position(read)
    });
    bar.finish_and_clear();
    let imported = imported?;
    let mut out = stdout();
    imported
        .warnings
        .iter()
        .for_each(|warning| note(format_args!("warning: {warning}")));
    imported
        .findings
        .iter()
        .try_for_each(|record| printer::write_event(&mut out, record))?;
    let records = count(imported.records, "record");
    let connections = count(imported.connections, "connection");
    let output = args.output.display();
    writeln!(
        out,
        "Wrote {records} of {connections} to {output}. Next: runetap view {output}"
    )?;
    out.flush()?;
    if args.decoding.keep_unknown {
        note(format_args!("{output}: {KEEPS_UNKNOWN}"));
    }
    Ok(Outcome::Success)
}
