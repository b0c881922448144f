//! The framed parts of a screen, one file each.

pub mod bytes;
pub mod connections;
pub mod fields;
pub mod finding;
pub mod history;
pub mod inspector;
pub mod list;
pub mod table;
pub mod traffic;
pub mod var_bits;
pub mod variables;
pub mod welcome;
