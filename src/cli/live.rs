//! What `proxy` and `demo` share: a new capture, and the TUI or plain lines while the proxy runs.

use std::io::{self, IsTerminal};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel, sync_channel};
use std::thread;

use anyhow::{Result, anyhow};

use super::config::Config;
use super::decoding::Decoding;
use super::printer::{MAX_UNREAD_LINES, Printer};
use super::{Outcome, in_words, view};
use crate::cache::{Catalog, Store};
use crate::capture::CaptureWriter;
use crate::decode::Settings;
use crate::privacy::Unknown;
use crate::proxy::{Listener, Notice, Proxy};
use crate::record::{Header, KEEPS_UNKNOWN};
use crate::{files, tui};

#[derive(clap::Args)]
pub struct Live {
    /// The capture to write [default: a new file in captures/]
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Replace the capture if it exists
    #[arg(long)]
    force: bool,
    /// Print a line for each event that matters instead of showing the TUI. The default without a terminal
    #[arg(long)]
    headless: bool,
}

pub struct Running {
    pub proxy: Proxy,
    pub capture: PathBuf,
    notices: Receiver<Notice>,
    headless: bool,
    keeps_unknown: bool,
}

impl Live {
    pub fn is_headless(&self) -> bool {
        self.headless || !io::stdout().is_terminal() || !io::stdin().is_terminal()
    }

    pub fn start(
        &self,
        source: &str,
        listeners: Vec<Listener>,
        settings: Settings,
        config: &Config,
    ) -> Result<Running> {
        let now = jiff::ZonedDateTime::now();
        let capture = self.capture.clone().unwrap_or_else(|| {
            let stem = format!("{source}-{}", now.strftime("%Y-%m-%d-%H%M%S"));
            let name = |nth| {
                if nth == 1 {
                    format!("{stem}.jsonl")
                } else {
                    format!("{stem}-{nth}.jsonl")
                }
            };
            files::next_free(|nth| config.captures_folder().join(name(nth)))
        });
        let keep_unknown = settings.unknown == Unknown::Keep;
        let header = Header {
            keep_unknown,
            ..Header::new(source, now.timestamp().as_microsecond().try_into().ok())
        };
        let (proxy, notices) = Proxy::start(
            listeners,
            settings,
            CaptureWriter::create(&capture, &header, self.force)?,
            true,
        )?;
        Ok(Running {
            proxy,
            capture,
            notices,
            headless: self.is_headless(),
            keeps_unknown: keep_unknown,
        })
    }
}

impl Running {
    /// Until the user leaves or the proxy is stopped.
    pub fn watch(self, welcome: Vec<String>, decoding: Option<Decoding>) -> Result<Outcome> {
        let printer = Printer::start();
        let mut notices = Some(self.notices);
        if !self.headless {
            match show_tui(&welcome, &self.capture, &mut notices, decoding) {
                Ok(()) => notices = None,
                Err(error) => printer.note(format!(
                    "{}\nThe proxy goes on without the TUI.",
                    in_words(&error)
                )),
            }
        }
        if let Some(notices) = notices {
            printer.print(format!(
                "{}\nRecording to {}. Ctrl-C stops.\n",
                welcome.join("\n"),
                self.capture.display()
            ));
            if self.keeps_unknown {
                printer.note(KEEPS_UNKNOWN.into());
            }
            notices
                .into_iter()
                .for_each(|notice| printer.notice(notice));
        }
        let (last_words, outcome) = match self.proxy.finish() {
            Ok(it) => (
                format!(
                    "Wrote {} records. Next: runetap view {}",
                    it.records,
                    it.path.display()
                ),
                Outcome::Success,
            ),
            Err(error) => (in_words(&error), Outcome::Failed),
        };
        printer.finish(last_words);
        Ok(outcome)
    }
}

/// Takes the notices while it runs. If it fails, it gives them back.
fn show_tui(
    welcome: &[String],
    capture: &Path,
    from_proxy: &mut Option<Receiver<Notice>>,
    decoding: Option<Decoding>,
) -> Result<()> {
    let cache = decoding
        .as_ref()
        .and_then(|decoding| decoding.cache.as_ref());
    let catalog = cache
        .map(Store::open)
        .transpose()?
        .map(|store| Arc::new(Catalog::new(store)));
    let (to_screen, notices) = channel();
    let (given_back, rest) = sync_channel(MAX_UNREAD_LINES);
    let taken = from_proxy.replace(rest);
    thread::spawn(move || {
        for notice in taken.into_iter().flatten() {
            let shown = match &notice {
                Notice::Alert(text) => tui::Notice::Alert(text.clone()),
                Notice::Wrote | Notice::Event(_) => tui::Notice::Grew,
            };
            if to_screen.send(shown).is_err() {
                let _ = given_back.try_send(notice);
            }
        }
        let _ = to_screen.send(tui::Notice::Stop);
    });
    let options = tui::Options {
        capture: capture.to_owned(),
        live: Some(tui::Live {
            welcome: welcome.to_vec(),
            notices,
        }),
        redecode: decoding.map(view::redecode),
        export: Some(super::export::from_tui(catalog.clone())),
        catalog,
    };
    catch_unwind(AssertUnwindSafe(|| tui::run(options)))
        .unwrap_or_else(|_| Err(anyhow!("the TUI has failed")))
}
