//! A proxy and packet analyzer for the RuneScape protocol, and the library under it.
//!
//! What the commands do to captures, a Rust test can do in a few lines. The examples read `captures/demo.jsonl`, an
//! export of `runetap demo`.
//!
//! # A varbit at a moment
//!
//! ```
//! use runetap::{Body, Capture, VarKind};
//!
//! let capture = Capture::open("captures/demo.jsonl")?;
//! let says_egg = |body: &Body| matches!(body, Body::Packet(it) if it.fields["text"] == "You hand over an egg.");
//! let egg = capture.records()?.into_iter().find(|record| says_egg(&record.body)).unwrap();
//!
//! let quest_stage = 3550;
//! assert_eq!(capture.context_at(egg.seq)?.value(VarKind::Varbit, quest_stage), 1);
//! assert_eq!(capture.context_at(u64::MAX)?.value(VarKind::Varbit, quest_stage), 4);
//! # anyhow::Ok(())
//! ```
//!
//! # An export and a diff
//!
//! ```
//! use runetap::{Capture, DiffOptions, ExportOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("quiet.jsonl");
//! let whole = Capture::open("captures/demo.jsonl")?;
//! let filter = Some("not text contains egg".to_owned());
//! runetap::export(&whole, &path, &ExportOptions { filter, ..Default::default() })?;
//!
//! let diff = runetap::diff(&whole, &Capture::open(&path)?, &DiffOptions::default())?;
//! assert_eq!((diff.count, diff.differences[0].name.as_str()), (1, "MESSAGE_GAME"), "{diff}");
//! # anyhow::Ok(())
//! ```
//!
//! # A replay
//!
//! ```
//! use runetap::{Capture, Key, ReplayOptions};
//!
//! // Start your own server here, and read its key with `KeyFile::load`.
//! let server = runetap::demo::Server::start(Key::generate(1024)?, std::time::Duration::from_millis(20), None)?;
//!
//! let options = ReplayOptions::new(server.address(), Some(server.key().public()), "test######", "a password");
//! let replayed = runetap::replay(&Capture::open("captures/demo.jsonl")?, &options)?;
//! assert!(replayed.diff.is_same(), "{}", replayed.diff);
//! # anyhow::Ok(())
//! ```

pub mod analysis;
pub mod cache;
pub mod capture;
pub mod cli;
pub mod client;
pub mod crypto;
pub mod decode;
pub mod demo;
pub mod export;
pub mod files;
pub mod import;
mod os;
pub mod privacy;
pub mod protocol;
pub mod proxy;
pub mod record;
pub mod replay;
mod suggest;
pub mod tui;
pub mod vars;
pub mod wire;

pub use analysis::diff::{Diff, DiffOptions, diff};
pub use capture::Capture;
pub use crypto::{Key, KeyFile};
pub use export::{ExportOptions, export};
pub use record::{Body, Record, VarKind};
pub use replay::{ReplayOptions, Replayed, replay};
