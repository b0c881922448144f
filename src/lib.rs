//! A proxy and packet analyzer for the RuneScape protocol.

pub mod cache;
pub mod client;
pub mod crypto;
pub mod files;
pub mod import;
mod os;
pub mod protocol;
mod suggest;
pub mod wire;
