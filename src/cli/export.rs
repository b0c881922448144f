use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::reading::Reading;
use super::{Outcome, stdout, warn_if_torn};
use crate::cache::Catalog;
use crate::capture::{Capture, Marks};
use crate::export::{ExportOptions, Shape, export};
use crate::files::{self, Access};
use crate::tui::{self, Selection};

/// Write a copy of a capture that is fit to commit or share
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap export captures/proxy-2027-01-04-120000.jsonl --output tests/fixtures/quest.jsonl
  runetap export session.jsonl --output changes.csv --format csv --from a --to b")]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// The file to write, or the folder for --format raw
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Shape,
    /// Only the packets that match, such as 'from == server'. Logins are always kept
    #[arg(long, value_name = "EXPR")]
    filter: Option<String>,
    /// Start at this seq, or after this mark
    #[arg(long, value_name = "SEQ|MARK")]
    from: Option<String>,
    /// End with this seq or mark
    #[arg(long, value_name = "SEQ|MARK")]
    to: Option<String>,
    /// Keep undecoded bytes and unnamed client packets of variable size, which could hold key presses
    #[arg(long)]
    keep_unknown: bool,
    /// Keep the JS5 connections
    #[arg(long)]
    keep_js5: bool,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let capture = Capture::open(&args.reading.capture)?;
    let same_file = args.output.canonicalize().ok() == capture.path().canonicalize().ok();
    ensure!(!same_file, "an export leaves things out, so it may not replace its capture. Choose another --output");
    let span = if args.from.is_some() || args.to.is_some() {
        let marks = Marks::of(&capture)?;
        let (from, to) = (args.from.as_deref().unwrap_or("0"), args.to.as_deref().unwrap_or("end"));
        // A mark is the moment after its record.
        let first = marks.resolve(from)?.saturating_add(from.trim().parse::<u64>().is_err().into());
        ensure!(first <= marks.resolve(to)?, "--from {from} is not before --to {to}");
        Some(first..=marks.resolve(to)?)
    } else {
        None
    };
    let Args { filter, keep_unknown, keep_js5, format: shape, force, .. } = args;
    let options =
        ExportOptions { filter, span, keep_unknown, keep_js5, catalog: args.reading.catalog()?, shape, force };
    let (exported, mut out) = (export(&capture, &args.output, &options)?, stdout());
    writeln!(out, "{exported}")?;
    out.flush()?;
    warn_if_torn(&capture);
    Ok(Outcome::Success)
}

/// Writes `NAME-export-1.jsonl` and so on beside the capture, and beside that what `export` would have printed.
pub fn from_tui(catalog: Option<Arc<Catalog>>) -> tui::Export {
    Box::new(move |capture: &Path, selection| {
        let (filter, span) = match selection {
            Selection::Filter(text) => (Some(text), None),
            Selection::Between(from, to) => (None, Some(from.saturating_add(1)..=to)),
        };
        let stem = capture.file_stem().unwrap_or_default().display();
        let mut names = (1..).map(|nth| capture.with_file_name(format!("{stem}-export-{nth}.jsonl")));
        let output = names.find(|path| !path.exists() && !path.with_extension("txt").exists()).unwrap_or_default();
        let options = ExportOptions { filter, span, catalog: catalog.clone(), ..ExportOptions::default() };
        let exported = export(&Capture::open(capture)?, &output, &options)?;
        files::write(&output.with_extension("txt"), Access::Owner, false, |file| Ok(writeln!(file, "{exported}")?))?;
        Ok(output)
    })
}
