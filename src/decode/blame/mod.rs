//! Finds the packet that put a stream out of step, and what was wrong with it.
//!
//! [`History`] remembers one side's last packets. `search` frames their bytes again under every [`Fault`] that each could
//! have, `odds` says how likely each reading is, and `words` turns the best into findings.
//!
//! [`Fault`]: crate::record::Fault

mod history;
mod job;
mod odds;
mod search;
mod shape;
mod words;

pub use history::{History, Seen, WINDOW_PACKETS};
pub use job::{Job, Ticket};
pub use search::{Candidate, Effort, Scene, Verdict, can_repeat};
pub use shape::{Cut, FaultyWriter, Habits, Shape};
pub use words::{Symptom, Wording, label};
