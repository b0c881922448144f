//! The only place where bytes are held back or changed: a login under the proxy's key, a host that has a route, and the
//! master index's signature.

mod edits;

use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use edits::Editor;
use tokio::sync::Mutex;

use super::Route;
use crate::decode::Settings;
use crate::decode::split::{Splitter, Unfinished};
use crate::wire::{BySide, Side};

/// More than any login, world list or master index.
const MAX_HELD: usize = 1 << 20;

/// One connection's rewriter, shared by its two directions.
#[derive(Clone)]
pub struct InPath(Arc<Mutex<Rewriter>>);

#[derive(Default)]
pub struct Passed {
    pub bytes: Vec<u8>,
    /// More is held back.
    pub holding: bool,
    /// Nothing further on this connection will be rewritten.
    pub done: bool,
}

impl InPath {
    /// `None` if there is nothing that could be rewritten. `reached_at` is the address that the client dialled.
    pub fn new(settings: &Arc<Settings>, routes: &[Route], reached_at: IpAddr) -> Option<Self> {
        let editor = Editor::new(settings.clone(), routes, reached_at);
        let wanted = editor.swaps() || editor.reroutes() || settings.resigns_js5;
        let new = || Rewriter { splitter: Splitter::new(settings.clone()), editor, held: BySide::default() };
        wanted.then(|| Self(Arc::new(Mutex::new(new()))))
    }

    /// No bytes means that the sender has stalled or closed, which lets go of all that is held.
    pub async fn pass(&self, from: Side, bytes: Bytes) -> Passed {
        let mut rewriter = self.0.clone().lock_owned().await;
        // RSA takes as long as a hundred packets, so it is done where it stalls no other connection.
        if from == Side::Client && bytes.len() > 1 && rewriter.splitter.expects_login() {
            return tokio::task::spawn_blocking(move || rewriter.pass(from, &bytes)).await.unwrap_or_default();
        }
        rewriter.pass(from, &bytes)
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
}

impl Rewriter {
    fn pass(&mut self, from: Side, bytes: &[u8]) -> Passed {
        self.held[from].bytes.extend_from_slice(bytes);
        let hold_from = catch_unwind(AssertUnwindSafe(|| self.split(from, bytes))).unwrap_or_else(|_| {
            self.splitter.abandon();
            None
        });
        let held = &mut self.held[from];
        let wanted = hold_from.filter(|_| !bytes.is_empty() && held.bytes.len() < MAX_HELD);
        let count =
            wanted.and_then(|offset| offset.checked_sub(held.offset)).map_or(held.bytes.len(), |count| count as usize);
        let mut bytes: Vec<u8> = held.bytes.drain(..count).collect();
        self.editor.apply(from, held.offset, &mut bytes);
        held.offset += count as u64;
        let (splitter, holding) = (&self.splitter, !held.bytes.is_empty());
        let needed = splitter.expects_login()
            || splitter.is_game() && self.editor.reroutes()
            || splitter.is_js5() && self.editor.resigns();
        Passed { bytes, holding, done: !needed && !holding }
    }

    /// Gives the offset from which that side's bytes must wait.
    fn split(&mut self, from: Side, bytes: &[u8]) -> Option<u64> {
        self.splitter.feed(0, from, bytes, &mut self.editor);
        if self.splitter.is_waiting() && self.wanted(from).is_some() {
            // A host cannot wait until it is certain whether ISAAC is on.
            self.splitter.tick(u64::MAX, &mut self.editor);
        }
        self.editor.world_list_start().filter(|_| from == Side::Server).or(self.wanted(from))
    }

    fn wanted(&mut self, from: Side) -> Option<u64> {
        let (offset, kind) = self.splitter.unfinished(from)?;
        match kind {
            Unfinished::Login => self.editor.swaps(),
            Unfinished::LobbyDetails => self.editor.reroutes(),
            Unfinished::Packet(role) => self.editor.reroutes() && role.names_host(),
            Unfinished::MasterIndex => self.editor.resigns(),
        }
        .then_some(offset)
    }
}
