use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use super::{Cli, Outcome, stdout};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  runetap completions bash > ~/.local/share/bash-completion/completions/runetap"
)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<Outcome> {
    let mut script = Vec::new();
    let mut out = stdout();
    clap_complete::generate(args.shell, &mut Cli::command(), "runetap", &mut script);
    out.write_all(&script)?;
    out.flush()?;
    Ok(Outcome::Success)
}
