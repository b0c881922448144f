//! What `proxy` and `demo` share: a new capture, and the TUI or plain lines while the proxy runs.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use anyhow::Result;

use super::config::Config;
use super::decoding::Decoding;
use super::{Outcome, note, view};
use crate::cache::{Catalog, Store};
use crate::capture::CaptureWriter;
use crate::decode::Settings;
use crate::proxy::{Listener, Notice, Proxy};
use crate::record::{Body, Header, Record, clock};
use crate::tui;
use crate::wire::text::printable;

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
            let names = (1..).map(|nth| if nth == 1 { format!("{stem}.jsonl") } else { format!("{stem}-{nth}.jsonl") });
            names.map(|name| config.captures_folder().join(name)).find(|path| !path.exists()).unwrap_or_default()
        });
        let header = Header::new(source, now.timestamp().as_microsecond().try_into().ok());
        let (proxy, notices) =
            Proxy::start(listeners, settings, CaptureWriter::create(&capture, &header, self.force)?, true)?;
        Ok(Running { proxy, capture, notices, headless: self.is_headless() })
    }
}

impl Running {
    /// Until the user leaves or the proxy is stopped.
    pub fn watch(self, welcome: Vec<String>, decoding: Option<Decoding>) -> Result<Outcome> {
        let shown = if self.headless {
            print_lines(&welcome, &self.capture, self.notices);
            Ok(())
        } else {
            show_tui(welcome, self.capture.clone(), self.notices, decoding)
        };
        let records = self.proxy.finish()?;
        note(format_args!("Wrote {records} records. Next: runetap view {}", self.capture.display()));
        shown.map(|()| Outcome::Success)
    }
}

fn show_tui(
    welcome: Vec<String>,
    capture: PathBuf,
    from_proxy: Receiver<Notice>,
    decoding: Option<Decoding>,
) -> Result<()> {
    let (to_screen, notices) = channel();
    std::thread::spawn(move || {
        let shown = from_proxy.into_iter().filter_map(|notice| match notice {
            Notice::Wrote => Some(tui::Notice::Grew),
            Notice::RecordingStopped(why) => Some(tui::Notice::Alert(why)),
            Notice::Event(_) => None,
        });
        shown.chain([tui::Notice::Stop]).try_for_each(|notice| to_screen.send(notice))
    });
    let cache = decoding.as_ref().and_then(|decoding| decoding.cache.as_ref());
    let catalog = cache.map(Store::open).transpose()?.map(|store| Arc::new(Catalog::new(store)));
    let (live, redecode) = (Some(tui::Live { welcome, notices }), decoding.map(view::redecode));
    let export = Some(super::export::from_tui(catalog.clone()));
    tui::run(tui::Options { capture, catalog, live, redecode, export })
}

/// A closed standard output does not stop the proxy.
fn print_lines(welcome: &[String], capture: &std::path::Path, notices: Receiver<Notice>) {
    let mut out = io::stdout();
    let _ = writeln!(out, "{}\nRecording to {}. Ctrl-C stops.", welcome.join("\n"), capture.display());
    for notice in notices {
        match notice {
            Notice::Event(record) => drop(write_event(&mut out, &record)),
            Notice::RecordingStopped(why) => note(format_args!("error: {why}")),
            Notice::Wrote => {}
        }
    }
}

pub fn write_event(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let conn = record.conn.map(|conn| format!("#{conn}")).unwrap_or_default();
    writeln!(out, "{} {conn:<4} {}", clock(record.time_us), record.body.summary())?;
    let Body::Finding(finding) = &record.body else { return Ok(()) };
    finding
        .evidence
        .iter()
        .chain(&finding.next_step)
        .flat_map(|text| text.lines())
        .try_for_each(|line| writeln!(out, "{:19}{}", "", printable(line)))
}
