//! Addresses as users type them.

use anyhow::{Result, anyhow};

const GAME_PORT: u16 = 43594;

/// The host defaults to loopback, and the port to the game's.
pub fn host_and_port(text: &str) -> Result<(&str, u16)> {
    let text = text.trim();
    let (host, port) = match text.rsplit_once(':') {
        _ if text.bytes().all(|byte| byte.is_ascii_digit()) => ("", Some(text)),
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    };
    let port = port.map_or(Ok(GAME_PORT), str::parse).map_err(|_| {
        anyhow!("`{text}` is not an address. Write HOST:PORT, as in 127.0.0.1:43594")
    })?;
    Ok((
        if host.is_empty() {
            "127.0.0.1"
        } else {
            host.trim_matches(['[', ']'])
        },
        port,
    ))
}
