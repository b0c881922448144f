//! The commands, one file each.

mod check;
mod completions;
mod config;
mod decoding;
mod demo;
mod diff;
mod export;
mod import;
mod keygen;
mod learn;
mod live;
mod output;
mod patch;
mod printer;
mod protocol;
mod proxy;
mod reading;
mod replay;
mod schema;
mod show;
mod stats;
mod vars;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use config::Config;
use output::{note, stdout};

use crate::capture::Capture;
use crate::record::KEEPS_UNKNOWN;
use crate::wire::text::printable;
use crate::{files, os, tui};

/// A proxy and packet analyzer for the RuneScape protocol.
#[derive(Parser)]
#[command(name = "runetap", version, max_term_width = 120, after_help = EXAMPLES)]
struct Cli {
    /// Take options from this file [default: the nearest runetap.toml, here or above]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  runetap demo
  runetap proxy --upstream 127.0.0.1:43595 --server-key server/rsa.pem";

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Proxy(proxy::Args),
    Import(import::Args),
    View(view::Args),
    Show(show::Args),
    Vars(vars::Args),
    Check(check::Args),
    Stats(stats::Args),
    Export(export::Args),
    Diff(diff::Args),
    Replay(replay::Args),
    Schema(schema::Args),
    Keygen(keygen::Args),
    Patch(patch::Args),
    Protocol(protocol::Args),
    Completions(completions::Args),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Success,
    /// An error in a capture, or a difference.
    Found,
    /// The command has said why itself.
    Failed,
}

pub fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| note(tui::bug_report(panic))));
    files::protect_inputs();
    os::survive_file_size_limit();
    let outcome = run();
    // The TUI may be left while an export is still being written.
    let _held = files::remove_drafts();
    match outcome {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Found) => ExitCode::from(1),
        Ok(Outcome::Failed) => ExitCode::from(2),
        Err(error) => {
            note(in_words(&error));
            ExitCode::from(2)
        }
    }
}

fn in_words(error: &anyhow::Error) -> String {
    let lines: Vec<_> = format!("{error:#}")
        .lines()
        .map(|line| printable(line).into_owned())
        .collect();
    format!("error: {}", lines.join("\n"))
}

fn run() -> Result<Outcome> {
    let config = Config::find()?;
    let cli = Cli::from_arg_matches(&config.as_defaults(Cli::command())?.get_matches())?;
    // These three end by themselves on a signal.
    if !matches!(
        cli.command,
        Command::Demo(_) | Command::Proxy(_) | Command::View(_)
    ) {
        os::before_interruption(files::remove_drafts)?;
    }
    match cli.command {
        Command::Demo(args) => demo::run(args, &config),
        Command::Proxy(args) => proxy::run(args, &config),
        Command::Import(args) => import::run(args, &config),
        Command::View(args) => view::run(args),
        Command::Show(args) => show::run(args),
        Command::Vars(args) => vars::run(args),
        Command::Check(args) => check::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Export(args) => export::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Keygen(args) => keygen::run(args, &config),
        Command::Patch(args) => patch::run(args, &config),
        Command::Protocol(args) => protocol::run(args),
        Command::Completions(args) => completions::run(args),
    }
}

/// Call it after the passes over a capture.
fn warn_if_torn(capture: &Capture) {
    if capture.is_torn() {
        note(format_args!(
            "warning: the last line of {} is cut short, and was skipped",
            capture.path().display()
        ));
    }
}

fn warn_if_unknown_is_kept(capture: &Capture) {
    if capture.header().keep_unknown {
        note(format_args!(
            "{}: {KEEPS_UNKNOWN}",
            capture.path().display()
        ));
    }
}
