use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::reading::Reading;
use super::{Outcome, note, stdout, warn_if_torn};
use crate::cache::Catalog;
use crate::capture::{Capture, Marks};
use crate::export::{ExportOptions, Shape, export};
use crate::files::{self, Access, Existing};
use crate::record::KEEPS_UNKNOWN;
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
    /// Keep what is not understood, although it could hold key presses and private messages
    #[arg(long)]
    keep_unknown: bool,
    /// Your player's name, where no login gives it, as in an rsprox file. May be repeated
    #[arg(long, value_name = "NAME")]
    own_name: Vec<String>,
    /// Keep the JS5 connections
    #[arg(long)]
    keep_js5: bool,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let capture = Capture::open(&args.reading.capture)?;
    let span = if args.from.is_some() || args.to.is_some() {
        let marks = Marks::of(&capture)?;
        let from = args.from.as_deref().unwrap_or("0");
        let to = args.to.as_deref().unwrap_or("end");
        // A mark is the moment after its record.
        let first = marks
            .resolve(from)?
            .saturating_add(from.trim().parse::<u64>().is_err().into());
        ensure!(
            first <= marks.resolve(to)?,
            "--from {from} is not before --to {to}"
        );
        Some(first..=marks.resolve(to)?)
    } else {
        None
    };
    let Args {
        filter,
        keep_unknown,
        own_name: own_names,
        keep_js5,
        format: shape,
        force,
        ..
    } = args;
    let options = ExportOptions {
        filter,
        span,
        keep_unknown,
        own_names,
        keep_js5,
        catalog: args.reading.catalog()?,
        shape,
        force,
    };
    let exported = export(&capture, &args.output, &options)?;
    let mut out = stdout();
    writeln!(out, "{exported}")?;
    out.flush()?;
    warn_if_torn(&capture);
    if keep_unknown {
        note(format_args!("{}: {KEEPS_UNKNOWN}", args.output.display()));
    }
    Ok(Outcome::Success)
}

/// Writes `NAME-export-1.jsonl` and so on beside the capture, and beside that what `export` would have printed.
pub fn from_tui(catalog: Option<Arc<Catalog>>) -> tui::Export {
    Box::new(move |capture: &Capture, selection| {
        let (filter, span) = match selection {
            Selection::Filter(text) => (Some(text), None),
            Selection::Between(from, to) => (None, Some(from.saturating_add(1)..=to)),
        };
        let path = capture.path();
        let stem = path.file_stem().unwrap_or_default().display();
        let output =
            files::next_free(|nth| path.with_file_name(format!("{stem}-export-{nth}.jsonl")));
        let listing = output.with_extension("txt");
        files::check_output(&listing, Existing::Refuse)?;
        let options = ExportOptions {
            filter,
            span,
            catalog: catalog.clone(),
            ..ExportOptions::default()
        };
        let exported = export(capture, &output, &options)?;
        files::write(&listing, Access::Owner, Existing::Refuse, |file| {
            Ok(writeln!(file, "{exported}")?)
        })?;
        Ok(output)
    })
}
