//! Answers questions about a capture: filters, readable values, statistics and the hunt for a variable.

pub mod check;
pub mod client_error;
pub mod clock;
pub mod describe;
pub mod diff;
pub mod filter;
pub mod history;
pub mod hunt;
pub mod indexed;
pub mod learn;
pub mod stats;
pub mod symbols;
pub mod var_prefs;
