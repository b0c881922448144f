//! The only place where bytes are held back or changed: a login under the proxy's key, a host that has a route, and the
//! master index's signature.

mod edits;

use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use edits::Editor;
use tokio::sync::Mutex;

use super::Route;
use crate::decode::Settings;
use crate::decode::split::{Splitter, Unfinished};
use crate::wire::{BySide, Side};

/// More than any login, world list or master index.
const MAX_HELD: usize = 1 << 20;
/// Held bytes go on unchanged if their sender stalls this long, since it may not be sending what we think.
const STALL: Duration = Duration::from_secs(10);
/// While it is open whether ISAAC is on, what may name a host waits for a pause, in which packets end whole.
const PAUSE: Duration = Duration::from_millis(40);

/// One connection's rewriter, shared by its two directions.
#[derive(Clone)]
pub struct InPath(Arc<Mutex<Rewriter>>);

pub enum Arrival {
    Bytes(Bytes),
    /// Nothing came within [`Passed::patience`].
    Pause,
    End,
}

#[derive(Default)]
pub struct Passed {
    pub bytes: Vec<u8>,
    /// How long to wait for the rest of what is held back, if anything is.
    pub patience: Option<Duration>,
    /// Nothing further on this connection will be rewritten.
    pub done: bool,
}

impl InPath {
    /// `None` if there is nothing that could be rewritten. `reached_at` is the address that the client dialled.
    pub fn new(settings: &Arc<Settings>, routes: &[Route], reached_at: IpAddr) -> Option<Self> {
        let editor = Editor::new(settings.clone(), routes, reached_at);
        let wanted = editor.swaps() || editor.reroutes() || settings.resigns_js5;
        let new = || Rewriter {
            splitter: Splitter::new(settings.clone()),
            editor,
            held: BySide::default(),
        };
        wanted.then(|| Self(Arc::new(Mutex::new(new()))))
    }

    pub async fn pass(&self, from: Side, arrival: Arrival) -> Passed {
        let mut rewriter = self.0.clone().lock_owned().await;
        // RSA takes as long as a hundred packets, so it is done where it stalls no other connection.
        let may_end_login =
            from == Side::Client && matches!(&arrival, Arrival::Bytes(bytes) if bytes.len() > 1);
        if may_end_login && rewriter.splitter.expects_login() {
            return tokio::task::spawn_blocking(move || rewriter.pass(from, arrival))
                .await
                .unwrap_or_default();
        }
        rewriter.pass(from, arrival)
    }
}

struct Rewriter {
    splitter: Splitter,
    editor: Editor,
    held: BySide<Held>,
}

#[derive(Default)]
struct Held {
    offset: u64,
    bytes: Vec<u8>,
    patience: Option<Duration>,
}

impl Rewriter {
    fn pass(&mut self, from: Side, arrival: Arrival) -> Passed {
        let hold_from = catch_unwind(AssertUnwindSafe(|| self.split(from, arrival)))
            .unwrap_or_else(|_| {
                self.splitter.abandon();
                None
            });
        let splitter = &self.splitter;
        let held = &mut self.held[from];
        let count = hold_from
            .filter(|_| held.bytes.len() < MAX_HELD)
            .and_then(|offset| offset.checked_sub(held.offset));
        let count = count.map_or(held.bytes.len(), |count| count as usize);
        let mut bytes: Vec<u8> = held.bytes.drain(..count).collect();
        self.editor.apply(from, held.offset, &mut bytes);
        held.offset += count as u64;
        held.patience =
            (!held.bytes.is_empty()).then(|| if splitter.is_waiting() { PAUSE } else { STALL });
        let needed = splitter.expects_login()
            || splitter.is_game() && self.editor.reroutes()
            || splitter.is_js5() && self.editor.resigns();
        Passed {
            bytes,
            patience: held.patience,
            done: !needed && held.bytes.is_empty(),
        }
    }

    /// Gives the offset from which that side's bytes must wait.
    fn split(&mut self, from: Side, arrival: Arrival) -> Option<u64> {
        if let Arrival::Bytes(bytes) = &arrival {
            self.held[from].bytes.extend_from_slice(bytes);
            self.splitter.feed(0, from, bytes, &mut self.editor);
        } else {
            self.splitter.tick(u64::MAX, &mut self.editor);
            (matches!(arrival, Arrival::Pause) && self.held[from].patience == Some(PAUSE))
                .then_some(())?;
        }
        let unsettled = if from == Side::Server {
            self.editor.unsettled_from()
        } else {
            None
        };
        unsettled.or(self.wanted(from))
    }

    fn wanted(&mut self, from: Side) -> Option<u64> {
        let (offset, kind) = self.splitter.unfinished(from)?;
        match kind {
            Unfinished::Login => self.editor.swaps(),
            Unfinished::LobbyDetails => self.editor.reroutes(),
            Unfinished::Packet(role) => self.editor.reroutes() && role.may_be_rewritten(),
            Unfinished::MasterIndex => self.editor.resigns(),
        }
        .then_some(offset)
    }
}
