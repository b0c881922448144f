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
mod patch;
mod protocol;
mod proxy;
mod reading;
mod replay;
mod schema;
mod show;
mod stats;
mod vars;
mod view;

use std::io::{self, BufWriter, ErrorKind, StdoutLock};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use config::Config;

use crate::capture::Capture;
use crate::wire::text::printable;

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
}

pub fn main() -> ExitCode {
    // A panic's own message may quote bytes from the wire, secrets among them.
    std::panic::set_hook(Box::new(|panic| {
        note(format_args!(
            "runetap has a bug at {}. Please report it.",
            panic.location().map_or(String::new(), ToString::to_string)
        ));
    }));
    match run() {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Found) => ExitCode::from(1),
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let lines: Vec<_> =
                format!("{error:#}").lines().map(|line| without_key_material(&printable(line))).collect();
            note(format_args!("error: {}", lines.join("\n")));
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<Outcome> {
    let config = Config::find()?;
    let cli = Cli::from_arg_matches(&config.as_defaults(Cli::command())?.get_matches())?;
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

/// Errors quote the line at fault, and a key file is easily passed to the wrong flag.
fn without_key_material(line: &str) -> String {
    const LONGEST_WORD: usize = 36;
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '+';
    let shortened = |piece: &str| {
        // Base 64 has slashes too, but far fewer than a path.
        let is_key = piece.len() > LONGEST_WORD
            && piece.matches('/').count() * 12 < piece.len()
            && piece.contains(|c: char| c.is_ascii_digit());
        if is_key { format!("…{}", piece.trim_start_matches(|c| in_word(c) || c == '/')) } else { piece.to_owned() }
    };
    line.split_inclusive(|c| !in_word(c) && c != '/').map(shortened).collect()
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    let kind = kind.or_else(|| error.downcast_ref::<serde_json::Error>()?.io_error_kind());
    // With a context it is some other pipe or socket that broke, and that is a failure.
    kind == Some(ErrorKind::BrokenPipe) && error.to_string().contains("os error")
}

/// Write to this, not with `println!`, which panics on a closed pipe. Flush it at the end.
fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// A line on standard error.
fn note(message: impl std::fmt::Display) {
    let _ = io::Write::write_all(&mut io::stderr(), format!("{message}\n").as_bytes());
}

/// Call it after the passes over a capture.
fn warn_if_torn(capture: &Capture) {
    if capture.is_torn() {
        note(format_args!("warning: the last line of {} is cut short, and was skipped", capture.path().display()));
    }
}
