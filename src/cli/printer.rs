//! The lines of a proxy that runs without the TUI.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread;
use std::time::Duration;

use super::note;
use crate::proxy::Notice;
use crate::record::{Body, Record, clock};
use crate::wire::text::printable;

/// Past this many lines that nobody has read, more are dropped.
pub const MAX_UNREAD_LINES: usize = 4096;
/// How long the last lines may take to be read, once the proxy has stopped.
const LAST_LINES: Duration = Duration::from_millis(300);

/// Prints on threads of its own, so that output which nobody reads can neither stall the proxy nor keep it from ending.
pub struct Printer {
    lines: SyncSender<Line>,
    /// Closed when all lines are out.
    done: Receiver<()>,
}

enum Line {
    Out(Vec<u8>),
    Note(String),
}

impl Printer {
    pub fn start() -> Self {
        let (lines, queued) = sync_channel(MAX_UNREAD_LINES);
        let done = in_background(move || {
            for line in queued {
                match line {
                    Line::Out(text) => drop(io::stdout().write_all(&text)),
                    Line::Note(text) => note(text),
                }
            }
        });
        Self { lines, done }
    }

    pub fn print(&self, text: impl Into<Vec<u8>>) {
        let _ = self.lines.try_send(Line::Out(text.into()));
    }

    pub fn note(&self, text: String) {
        let _ = self.lines.try_send(Line::Note(text));
    }

    pub fn notice(&self, notice: Notice) {
        match notice {
            Notice::Event(record) => {
                let mut text = Vec::new();
                let _ = write_event(&mut text, &record);
                self.print(text);
            }
            Notice::Alert(text) => self.note(format!("error: {text}")),
            Notice::Wrote => {}
        }
    }

    pub fn finish(self, last_words: String) {
        drop(self.lines);
        let _ = self.done.recv_timeout(LAST_LINES);
        let _ = in_background(move || note(last_words)).recv_timeout(LAST_LINES);
    }
}

/// The channel closes when the work is done.
fn in_background(work: impl FnOnce() + Send + 'static) -> Receiver<()> {
    let (running, done): (Sender<()>, _) = channel();
    thread::spawn(move || {
        work();
        drop(running);
    });
    done
}

pub fn write_event(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let conn = record
        .conn
        .map(|conn| format!("#{conn}"))
        .unwrap_or_default();
    writeln!(
        out,
        "{} {conn:<4} {}",
        clock(record.time_us),
        record.body.summary()
    )?;
    let Body::Finding(finding) = &record.body else {
        return Ok(());
    };
    finding
        .evidence
        .iter()
        .chain(&finding.next_step)
        .flat_map(|text| text.lines())
        .try_for_each(|line| writeln!(out, "{:19}{}", "", printable(line)))
}
