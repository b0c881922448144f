use std::path::Path;

use anyhow::{Result, ensure};

use super::Outcome;
use super::decoding::Decoding;
use super::reading::Reading;
use crate::capture::Capture;
use crate::import::import;
use crate::{files, tui};

/// Browse a capture in the TUI, finished or still growing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap view session.jsonl --cache server/cache
  runetap view session.jsonl --protocol my-server.toml")]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// The revision file with which the R key decodes the capture again, into a new file
    #[arg(long, value_name = "NAME|FILE")]
    protocol: Option<String>,
}

pub fn run(args: Args) -> Result<Outcome> {
    let catalog = args.reading.catalog()?;
    let keep_unknown = Capture::open(&args.reading.capture)?.header().keep_unknown;
    let decoding = Decoding {
        protocol: args.protocol,
        server_key: None,
        cache: None,
        names: Vec::new(),
        keep_unknown,
    };
    let redecode = Some(redecode(decoding));
    let export = Some(super::export::from_tui(catalog.clone()));
    tui::run(tui::Options {
        capture: args.reading.capture,
        catalog,
        redecode,
        export,
        ..tui::Options::default()
    })?;
    Ok(Outcome::Success)
}

/// Reads the revision file afresh each time, and writes `NAME-decoded-1.jsonl` and so on beside the capture.
pub fn redecode(decoding: Decoding) -> tui::Redecode {
    Box::new(move |capture: &Path| {
        ensure!(
            decoding.protocol.is_some(),
            "to decode again, start with --protocol FILE, edit that file, and press R"
        );
        let stem = capture.file_stem().unwrap_or_default().display();
        let output =
            files::next_free(|nth| capture.with_file_name(format!("{stem}-decoded-{nth}.jsonl")));
        import(capture, &output, decoding.settings()?, false, &|_| {})?;
        Ok(output)
    })
}
