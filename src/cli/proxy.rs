use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::config::Config;
use super::decoding::Decoding;
use super::live::Live;
use super::{Outcome, keygen};
use crate::crypto::{Key, USUAL_BITS};
use crate::proxy::Route;

/// Relay between a client and a server, decode, and record
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap proxy --upstream 127.0.0.1:43595 --server-key server/rsa.pem
  runetap proxy --route 127.0.0.1:43594=lobby.example:43594 --route 127.0.0.2:43594=world1.example:43594")]
pub struct Args {
    /// The server
    #[arg(long, value_name = "HOST:PORT")]
    upstream: Option<String>,
    /// Where clients connect to reach --upstream
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:43594")]
    listen: String,
    /// Another listener and its server. Where a server names that host, the client is sent here instead. May be repeated
    #[arg(long, value_name = "LISTEN=UPSTREAM")]
    route: Vec<String>,
    /// The private key whose modulus a patched client holds [default: keys/proxy.pem]
    #[arg(long, value_name = "FILE")]
    proxy_key: Option<PathBuf>,
    /// Sign the JS5 master index with the proxy's key, for a client that has one modulus for logins and JS5
    #[arg(long)]
    resign_js5: bool,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    decoding: Decoding,
}

pub fn run(args: Args, config: &Config) -> Result<Outcome> {
    let direct = args
        .upstream
        .iter()
        .map(|upstream| Route::new(&args.listen, upstream));
    let routes = direct
        .chain(args.route.iter().map(|route| Route::rewriting(route)))
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        !routes.is_empty(),
        "name the server with --upstream HOST:PORT, or with `upstream` in runetap.toml"
    );
    let mut settings = args.decoding.settings()?;
    let listeners = Route::listen(routes)?;

    let server = &settings.keys.server;
    let named = args.proxy_key.as_deref();
    let needs_own_key =
        args.resign_js5 || !server.is_empty() && !server.iter().any(Key::is_private);
    let own = if needs_own_key {
        Some(keygen::proxy_key(named, config, USUAL_BITS)?)
    } else {
        keygen::existing_proxy_key(named, config)?
    };
    let key_advice = match (server.first(), &own) {
        (Some(key), _) if key.is_private() => {
            format!("The client needs no change: logins are opened with the server's {key}.")
        }
        (Some(key), Some(own)) => {
            format!(
                "The client must hold the modulus of the proxy's {own}, not that of the server's {key}; see `runetap patch`."
            )
        }
        _ => "There is no --server-key, so a login is decoded only if RSA is off.".to_owned(),
    };
    settings.keys.proxy.extend(own);
    settings.resigns_js5 = args.resign_js5;
    settings.memory = dirs::cache_dir().map(|folder| folder.join("runetap").join("js5"));

    let where_to = listeners.iter().map(|listener| {
        format!(
            "Point a client at {} to reach {}.",
            listener.route.listen,
            listener.route.upstream()
        )
    });
    let welcome = where_to.chain([key_advice]).collect();
    args.live
        .start("proxy", listeners, settings, config)?
        .watch(welcome, Some(args.decoding))
}
