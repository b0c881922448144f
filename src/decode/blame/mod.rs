//! Finds the packet that put a stream out of step, and what was wrong with it.
//!
//! [`History`] remembers one side's last packets. `search` frames their bytes again under every [`Fault`] that each could
//! have, `scoring` says how likely each reading is, and `messages` turns the best into findings.
//!
//! [`Fault`]: crate::record::Fault

mod history;
mod job;
mod messages;
mod scoring;
mod search;
mod shape;

pub use history::{History, Seen, WINDOW_PACKETS};
pub use job::{Job, Ticket};
pub use messages::{Messages, Symptom, label};
pub use search::{Candidate, Effort, Input, Verdict, can_repeat};
pub use shape::{Cut, FaultyWriter, KnownFaults, Shape};
