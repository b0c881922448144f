use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Outcome, stdout, warn_if_torn};
use crate::analysis::describe::count;
use crate::analysis::diff::{Diff, DiffOptions, diff, rules_path};
use crate::cache::{Catalog, Store};
use crate::capture::Capture;
use crate::wire::text::printable;

/// Print what differs between two captures
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap diff before.jsonl after.jsonl
  runetap diff before.jsonl after.jsonl --ignore 'varp 3079' --ignore MESSAGE_GAME.text
  runetap diff quest.jsonl quest-again.jsonl --write-rules")]
pub struct Args {
    /// The capture with the old behaviour
    a: PathBuf,
    /// The capture with the new behaviour
    b: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Let --write-rules add to a file that exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    comparing: Comparing,
}

/// What `diff` and `replay` have in common.
#[derive(clap::Args)]
#[command(next_help_heading = "Comparing")]
pub struct Comparing {
    /// Also compare volatile packets, such as keep-alives and player info, and variables that tick by time
    #[arg(long)]
    all: bool,
    /// Leave out a variable, a field, or the packets that match a filter. May be repeated
    #[arg(long, value_name = "RULE")]
    ignore: Vec<String>,
    /// A file with such a rule on each line. NAME.ignore and runetap.ignore beside a capture are always read
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// Both sessions are correct: write the rules for what differs into NAME.ignore, beside the first
    #[arg(long)]
    pub write_rules: bool,
    /// How many differences to describe
    #[arg(long, value_name = "N", default_value_t = DiffOptions::default().limit)]
    limit: usize,
    /// The game's cache: for packed chat, and varbits that the captures lack
    #[arg(long, value_name = "PATH")]
    cache: Option<PathBuf>,
}

impl Comparing {
    pub fn options(&self) -> Result<DiffOptions> {
        let catalog = self
            .cache
            .as_ref()
            .map(Store::open)
            .transpose()?
            .map(|store| Arc::new(Catalog::new(store)));
        let ignore = self.ignore.clone();
        let rules = self.rules.clone();
        Ok(DiffOptions {
            all: self.all,
            ignore,
            rules,
            catalog,
            limit: self.limit,
            learn: self.write_rules,
        })
    }
}

/// Gives what to tell the user.
pub fn write_rules(diff: &Diff, capture: &Path, force: bool) -> Result<String> {
    if diff.rules.is_empty() {
        return Ok("There are no rules to write.".into());
    }
    let path = rules_path(capture);
    ensure!(
        force || !path.exists(),
        "{} exists already; pass --force to add the new rules to it",
        path.display()
    );
    diff.write_rules(&path, force)?;
    let rules: String = diff
        .rules
        .iter()
        .map(|rule| format!("\n  {}", printable(rule)))
        .collect();
    Ok(format!(
        "Wrote {} to {}:{rules}",
        count(diff.rules.len(), "rule"),
        printable(&path.display().to_string())
    ))
}

pub fn run(args: Args) -> Result<Outcome> {
    let a = Capture::open(&args.a)?;
    let b = Capture::open(&args.b)?;
    let options = args.comparing.options()?;
    let mut found = diff(&a, &b, &options)?;
    let mut out = stdout();
    if args.comparing.write_rules {
        super::note(write_rules(&found, &args.a, args.force)?);
        found = diff(
            &a,
            &b,
            &DiffOptions {
                learn: false,
                ..options
            },
        )?;
    }
    if args.json {
        writeln!(out, "{}", serde_json::json!(found))
    } else {
        writeln!(out, "{found}")
    }?;
    out.flush()?;
    [a, b].iter().for_each(warn_if_torn);
    Ok(if found.is_same() {
        Outcome::Success
    } else {
        Outcome::Found
    })
}
