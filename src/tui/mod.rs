//! The terminal interface, over a capture file that may still be growing.
//!
//! A `model` holds what is known of the capture, each of the `screens` arranges some `panels`, and [`App`] hands them
//! the keys. All of it runs on one thread: long work is done a few milliseconds at a time, between keys.

mod app;
mod bars;
mod checker;
mod cursor;
mod dialogs;
mod input;
mod listing;
mod model;
mod panels;
mod screens;
mod terminal;
mod theme;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use anyhow::Result;
pub use app::App;
pub use terminal::bug_report;

use crate::analysis::var_prefs::VarPrefs;
use crate::cache::Catalog;
use crate::capture::Capture;

/// Decodes a capture again into a new file, and gives that file's path.
pub type Redecode = Box<dyn Fn(&Path) -> Result<PathBuf> + Send + Sync>;
/// Exports part of a capture into a new file, and gives that file's path.
pub type Export = Box<dyn Fn(&Capture, Selection) -> Result<PathBuf> + Send + Sync>;

#[derive(Default)]
pub struct Options {
    /// Its header must be written already.
    pub capture: PathBuf,
    pub catalog: Option<Arc<Catalog>>,
    pub live: Option<Live>,
    pub redecode: Option<Redecode>,
    pub export: Option<Export>,
}

/// The proxy that is writing the capture.
pub struct Live {
    /// Where to point a client. It is shown until one connects.
    pub welcome: Vec<String>,
    pub notices: Receiver<Notice>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The file has new lines.
    Grew,
    /// It stays on the screen.
    Alert(String),
    /// A signal asked the program to end.
    Stop,
}

/// What to export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// A filter's text, which is empty for everything.
    Filter(String),
    /// The `seq` of two marks, the lower first.
    Between(u64, u64),
}

/// Takes over the terminal until the user leaves, and restores it on every way out.
pub fn run(mut options: Options) -> Result<()> {
    if let Some(catalog) = options.catalog.clone() {
        // Reading every config takes a while, so start before a panel asks for one.
        std::thread::spawn(move || catalog.multis().len());
    }
    let notices = options
        .live
        .as_mut()
        .map(|live| std::mem::replace(&mut live.notices, std::sync::mpsc::channel().1));
    terminal::run(App::new(options, VarPrefs::of_user()?)?, notices)
}
