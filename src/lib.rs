//! A proxy and packet analyzer for the RuneScape protocol.

pub mod cache;
pub mod crypto;
pub mod wire;
