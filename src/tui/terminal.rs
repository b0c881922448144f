//! The real terminal, and the loop that waits for keys and traffic.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, Result, ensure};
use base64ct::{Base64, Encoding};
use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;

use super::{App, Notice};

/// Traffic redraws the screen no more often than this. Keys do so at once.
const FRAME: Duration = Duration::from_millis(50);

enum Wake {
    Event(Event),
    Notice(Notice),
    Failure(io::Error),
}

pub fn run(mut app: App, notices: Option<Receiver<Notice>>) -> Result<()> {
    ensure!(
        io::stdout().is_terminal(),
        "the TUI needs a terminal. `runetap show` prints a capture as text"
    );
    let (sender, wakes) = mpsc::sync_channel(256);
    match notices {
        Some(notices) => forward_notices(notices, sender.clone()),
        None => forward_signals(sender.clone())?,
    }
    let _taken = Takeover::begin()?;
    forward_events(sender);
    let mut terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(
        64 << 10,
        io::stdout(),
    )))?;
    let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let mut next_frame = Instant::now();
    let mut changed = true;
    loop {
        changed |= app.work()?;
        if changed && Instant::now() >= next_frame {
            terminal.draw(|frame| {
                app.draw(frame);
                frame
                    .buffer_mut()
                    .content
                    .iter_mut()
                    .filter(|_| no_color)
                    .for_each(|cell| cell.fg = Color::Reset);
            })?;
            (next_frame, changed) = (Instant::now() + FRAME, false);
        }
        let until_frame = changed.then(|| next_frame.saturating_duration_since(Instant::now()));
        let first = wakes.recv_timeout(app.patience().min(until_frame.unwrap_or(Duration::MAX)));
        for wake in first.into_iter().chain(wakes.try_iter().take(256)) {
            match wake {
                Wake::Notice(Notice::Grew) => continue,
                Wake::Notice(Notice::Stop) => return Ok(()),
                Wake::Failure(error) => return Err(error).context("cannot read the terminal"),
                Wake::Notice(Notice::Alert(text)) => app.alert(text),
                Wake::Event(event) if app.handle(&event) => {}
                Wake::Event(_) => continue,
            }
            if app.has_quit() {
                return Ok(());
            }
            (next_frame, changed) = (Instant::now(), true);
        }
        if let Some(text) = app.take_copied() {
            // OSC 52, which also reaches the clipboard through SSH.
            write!(
                terminal.backend_mut(),
                "\x1b]52;c;{}\x07",
                Base64::encode_string(text.as_bytes())
            )?;
        }
    }
}

fn forward_events(sender: SyncSender<Wake>) {
    thread::spawn(move || {
        loop {
            let wake = event::read().map_or_else(Wake::Failure, Wake::Event);
            let has_failed = matches!(wake, Wake::Failure(_));
            if sender.send(wake).is_err() || has_failed {
                return;
            }
        }
    });
}

/// A full queue will wake the loop anyway, so news of growth is dropped and never piles up behind a slow terminal.
fn forward_notices(notices: Receiver<Notice>, sender: SyncSender<Wake>) {
    thread::spawn(move || {
        for notice in notices {
            let is_gone = match notice {
                Notice::Grew => matches!(
                    sender.try_send(Wake::Notice(notice)),
                    Err(TrySendError::Disconnected(_))
                ),
                _ => sender.send(Wake::Notice(notice)).is_err(),
            };
            if is_gone {
                return;
            }
        }
    });
}

fn forward_signals(sender: SyncSender<Wake>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let signal = runtime.block_on(async { crate::os::stop_signal() })?;
    thread::spawn(move || {
        runtime.block_on(signal);
        let _ = sender.send(Wake::Notice(Notice::Stop));
    });
    Ok(())
}

/// What to say of a panic. Its own message may quote bytes from the wire, secrets among them.
pub fn bug_report(panic: &panic::PanicHookInfo) -> String {
    let place = panic
        .location()
        .map(ToString::to_string)
        .unwrap_or_default();
    format!("runetap has a bug at {place}. Please report it.")
}

/// While the screen is ours, the reports of other threads that panicked. They are printed afterwards.
fn held_back() -> MutexGuard<'static, Option<Vec<String>>> {
    static HELD: Mutex<Option<Vec<String>>> = Mutex::new(None);
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A panic of this thread gives the screen back first. Those of other threads are reported when it is given back.
fn hold_back_panics() {
    let ours = thread::current().id();
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if thread::current().id() == ours {
            restore();
        } else if let Some(held) = held_back().as_mut() {
            return held.extend((held.len() < 10).then(|| bug_report(panic)));
        }
        report(panic);
    }));
    *held_back() = Some(Vec::new());
}

struct Takeover;

impl Takeover {
    fn begin() -> Result<Self> {
        hold_back_panics();
        let taken = Self;
        enable_raw_mode()?;
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            event::EnableMouseCapture
        )?;
        // The old Windows console has no bracketed paste, and does without.
        let _ = execute!(io::stdout(), EnableBracketedPaste);
        Ok(taken)
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    let Some(held) = held_back().take() else {
        return;
    };
    let _ = execute!(io::stdout(), DisableBracketedPaste);
    let _ = execute!(
        io::stdout(),
        event::DisableMouseCapture,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = disable_raw_mode();
    held.iter()
        .for_each(|panic| drop(writeln!(io::stderr(), "{panic}")));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_threads_panic_is_reported_without_its_message() {
        let usual = panic::take_hook();
        hold_back_panics();
        thread::spawn(|| panic!("hunter2")).join().unwrap_err();
        panic::set_hook(usual);
        let reports = held_back().take().unwrap();
        assert!(
            reports[0].contains("terminal.rs") && !reports[0].contains("hunter2"),
            "{reports:?}"
        );
    }
}
