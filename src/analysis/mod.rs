//! Answers questions about a capture: filters, readable values, statistics and the hunt for a variable.

pub mod check;
pub mod client_error;
pub mod clock;
pub mod describe;
pub mod diff;
pub mod digest;
pub mod filter;
pub mod glossary;
pub mod history;
pub mod hunt;
pub mod learn;
pub mod notebook;
pub mod stats;
