//! Warns when the server sends the client to a host that is not the proxy.

use super::{Recorder, Said};
use crate::protocol::{Decoded, Meaning};
use crate::record::{Code, Finding};

/// A world list can name hundreds.
const MAX_SHOWN: usize = 5;

impl Recorder<'_> {
    pub(super) fn check_hosts(&mut self, time_us: u64, decoded: &Decoded) {
        let Some(in_path) = &self.shared.settings.hosts_in_path else {
            return;
        };
        let named = decoded
            .leaves()
            .filter(|(span, _)| span.marks.meaning == Some(Meaning::Host));
        let astray = |host: &&str| {
            !host.is_empty() && !in_path.iter().any(|ours| ours.eq_ignore_ascii_case(host))
        };
        let mut hosts: Vec<_> = named
            .filter_map(|(_, host)| host.as_str())
            .filter(astray)
            .collect();
        hosts.retain(|host| {
            self.shared
                .said
                .insert(Said::UnroutedHost(host.to_string()))
        });
        let Some(first) = hosts.first() else { return };
        let mut message = format!(
            "the server names {}",
            hosts[..hosts.len().min(MAX_SHOWN)].join(", ")
        );
        if hosts.len() > MAX_SHOWN {
            message += &format!(" and {} more", hosts.len() - MAX_SHOWN);
        }
        // The step is pasted into a shell, so only what a host name can hold goes into it.
        let host = if first
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
        {
            first
        } else {
            "HOST"
        };
        let listen = if host == "127.0.0.2" {
            "127.0.0.3"
        } else {
            "127.0.0.2"
        };
        let step = format!(
            "To stay in the path, add --route {listen}:43594={host}:43594, with the port that the client uses."
        );
        self.report(
            time_us,
            Finding::warning(
                Code::UnroutedHost,
                message + "; a client that goes there bypasses the proxy",
            )
            .next(step),
        );
    }
}
