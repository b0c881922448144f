//! A small 751 server and client that play a short story over loopback: a cache download, the lobby, and then quest
//! steps and a farming patch among ticking clock variables. All of its content is made up.

mod client;
mod content;
mod fault;
mod peer;
mod server;

use std::sync::{Arc, LazyLock};

pub use client::Client;
pub use content::{CLOCK_VARP, PATCH, QUEST_STAGE};
pub use fault::Fault;
pub use server::Server;

use crate::crypto::Key;
use crate::decode::{Keyring, Settings};
use crate::protocol::Protocol;

/// The revision file of the demo server.
pub const REVISION_FILE: &str = include_str!("demo.toml");

pub fn protocol() -> &'static Arc<Protocol> {
    static DEMO: LazyLock<Arc<Protocol>> =
        LazyLock::new(|| Arc::new(Protocol::parse("demo", REVISION_FILE).expect("tests load it")));
    &DEMO
}

/// For a proxy that has a key of its own and knows only the server's public one.
pub fn settings(proxy_key: &Key, server: &Server) -> Settings {
    let keys = Keyring {
        proxy: vec![proxy_key.clone()],
        server: vec![server.key().public()],
    };
    Settings {
        protocol: Some(protocol().clone()),
        keys,
        definitions: content::names(),
        ..Settings::default()
    }
}
