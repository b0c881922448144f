use std::io::Write;

use anyhow::Result;

use super::{Outcome, stdout};

/// Print the JSON Schema that each line of a capture meets
#[derive(clap::Args)]
#[command(after_help = "Example:
  runetap schema > capture.schema.json")]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome> {
    let mut out = stdout();
    writeln!(out, "{:#}", crate::export::schema())?;
    out.flush()?;
    Ok(Outcome::Success)
}
