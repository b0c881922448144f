use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::{Config, Outcome, keygen, note, stdout};
use crate::client::{self, HostChange};
use crate::crypto::{KeyFile, OLD_CLIENT_BITS, USUAL_BITS};
use crate::files::{self, Access, Existing};

/// Write a copy of a client jar that holds the proxy's key
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap patch client.jar --output patched.jar --server-key rsapub.json
  runetap patch client.jar --output patched.jar --server-key rsapub.json --host play.example.com=127.0.0.1")]
pub struct Args {
    #[arg(value_name = "CLIENT.jar")]
    client: PathBuf,
    /// Where to write the copy
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// The server's login key, public or private, as the server keeps it
    #[arg(long, value_name = "FILE")]
    server_key: PathBuf,
    /// The proxy's private key [default: keys/proxy.pem, which is made if there is none]
    #[arg(long, value_name = "FILE")]
    proxy_key: Option<PathBuf>,
    /// Replace a host name or address too; may be repeated
    #[arg(long, value_name = "OLD=NEW")]
    host: Vec<HostChange>,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, config: &Config) -> Result<Outcome> {
    files::refuse_same(&args.client, &args.output)?;
    let server = KeyFile::load(&args.server_key)?;
    // A client that takes the server's key may have no room for a longer one.
    let bits = if server.keys()[0].bits() <= OLD_CLIENT_BITS {
        OLD_CLIENT_BITS
    } else {
        USUAL_BITS
    };
    let proxy = keygen::proxy_key(args.proxy_key.as_deref(), config, bits)?;
    let patched = files::write(
        &args.output,
        Access::Anyone,
        Existing::from_flag(args.force),
        |file| client::patch(&args.client, &server, &proxy, &args.host, file),
    )?;

    let mut out = stdout();
    writeln!(
        out,
        "The client held the modulus of the {}.",
        patched.server_key
    )?;
    for change in &patched.changes {
        writeln!(out, "  {change}")?;
    }
    let proxy_key = args
        .proxy_key
        .map(|path| format!(" --proxy-key {}", path.display()))
        .unwrap_or_default();
    writeln!(
        out,
        "Wrote {}. Point it at the proxy, and run:",
        args.output.display()
    )?;
    writeln!(
        out,
        "  runetap proxy --upstream HOST:PORT --server-key {}{proxy_key}",
        args.server_key.display()
    )?;
    out.flush()?;
    patched
        .warnings
        .iter()
        .for_each(|warning| note(format_args!("warning: {warning}")));
    Ok(Outcome::Success)
}
