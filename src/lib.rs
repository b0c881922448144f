//! A proxy and packet analyzer for the RuneScape protocol.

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
pub mod protocol;
pub mod proxy;
pub mod record;
pub mod replay;
mod suggest;
pub mod tui;
pub mod vars;
pub mod wire;
