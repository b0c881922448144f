use std::time::Duration;

use anyhow::Result;

use super::config::Config;
use super::live::Live;
use super::{Outcome, note};
use crate::crypto::{Key, USUAL_BITS};
use crate::demo::{self, Client, Fault, Server};
use crate::proxy::Route;

/// The game's own.
const TICK: Duration = Duration::from_millis(600);
const HEADLESS_TICK: Duration = Duration::from_millis(10);

/// Watch a built-in 751 client and server talk through the proxy
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  runetap demo\n  runetap demo --headless --fault short-packet")]
pub struct Args {
    /// Get something wrong on purpose, to see what runetap makes of it
    #[arg(long, value_name = "NAME")]
    fault: Option<Fault>,
    #[command(flatten)]
    live: Live,
}

pub fn run(args: Args, config: &Config) -> Result<Outcome> {
    let headless = args.live.is_headless();
    let server = Server::start(
        Key::generate(USUAL_BITS)?,
        if headless { HEADLESS_TICK } else { TICK },
        args.fault,
    )?;
    let proxy_key = Key::generate(USUAL_BITS)?;
    let listeners = Route::listen(vec![Route::new(
        "127.0.0.1:0",
        &server.address().to_string(),
    )?])?;
    let key = if args.fault == Some(Fault::WrongKey) {
        Key::generate(USUAL_BITS)?
    } else {
        proxy_key.public()
    };
    let client = Client {
        address: listeners[0].route.listen,
        key,
    };
    let welcome = format!(
        "A demo client plays through the proxy at {} to a demo server at {}.",
        client.address,
        server.address()
    );

    let running = args.live.start(
        "demo",
        listeners,
        demo::settings(&proxy_key, &server),
        config,
    )?;
    let proxy = running.proxy.stopper();
    let story = std::thread::spawn(move || {
        let played = client.play(if headless { 1 } else { usize::MAX });
        if headless {
            // Time for the last connection's end to pass through.
            std::thread::sleep(5 * HEADLESS_TICK);
            proxy.stop();
        }
        played
    });
    let outcome = running.watch(vec![welcome], None)?;
    if let Some(Ok(Err(why))) = headless.then(|| story.join()) {
        note(format_args!("The demo client gave up: {why}."));
    }
    Ok(outcome)
}
