//! A server that does not answer, and a client that leaves.

use super::Recorder;
use crate::decode::blame::{Seen, label};
use crate::protocol::Role;
use crate::record::{Close, Code, Ending, Finding};
use crate::wire::Side;

/// Clients give up on a handshake or a login after about 30 s. A working server answers within one.
const PATIENCE_US: u64 = 5_000_000;
const LAST_PACKETS: usize = 5;

/// What the client has sent and the server has yet to answer with a single byte.
#[derive(Clone, Copy)]
pub struct PendingRequest {
    what: &'static str,
    time_us: u64,
    reported: bool,
}

impl PendingRequest {
    pub fn new(what: &'static str, time_us: u64) -> Option<Self> {
        Some(Self {
            what,
            time_us,
            reported: false,
        })
    }

    pub fn is_waiting(self) -> bool {
        !self.reported
    }
}

impl Recorder<'_> {
    /// `close` is the first that either side made, if any.
    pub(super) fn check_silence(&mut self, time_us: u64, close: Option<&Close>) {
        let Some(pending_request) = &mut self.conn.pending_request else {
            return;
        };
        let what = pending_request.what;
        let waited_us = time_us.saturating_sub(pending_request.time_us);
        let overdue = waited_us >= PATIENCE_US;
        let seconds = waited_us as f64 / 1e6;
        let upstream = &self.conn.upstream;
        let finding = match close.map(|close| (close.from, close.how != Ending::CutOff)) {
            None if overdue && !std::mem::replace(&mut pending_request.reported, true) => {
                Finding::warning(
                    Code::UpstreamSilent,
                    format!("{upstream} has not answered {what} for {seconds:.0} s"),
                )
            }
            Some((Side::Server, true)) => Finding::error(
                Code::UpstreamSilent,
                format!("{upstream} closed the connection without answering {what}"),
            ),
            Some((_, gave_up)) if gave_up || overdue => Finding::error(
                Code::UpstreamSilent,
                format!("{upstream} had not answered {what} after {seconds:.1} s"),
            ),
            _ => return,
        };
        self.conn.pending_request.take_if(|_| close.is_some());
        let step = "Read the server's log for an exception, at start-up too, and check that this is its game port.";
        self.report(
            time_us,
            finding
                .because("it accepted the connection, so something does listen there")
                .next(step),
        );
    }

    /// The client ended a world connection. `last_sent` has the latest packet first.
    pub fn client_left(&mut self, time_us: u64, last_sent: &[Seen]) {
        if !self.conn.in_world {
            return;
        }
        let Some(protocol) = self.conn.protocol.clone() else {
            return;
        };
        let table = &protocol.tables[Side::Server];
        let last_sent = &last_sent[..last_sent.len().min(LAST_PACKETS)];
        let dismisses = |packet: &Seen| {
            matches!(
                table.get(packet.opcode).and_then(|def| def.role),
                Some(Role::Logout | Role::Hop)
            )
        };
        if last_sent.is_empty() || last_sent.iter().any(dismisses) {
            return;
        }
        let mut finding = Finding::info(
            Code::ClientLeft,
            "the client closed the connection without being logged out",
        );
        for &Seen { opcode, length, .. } in last_sent.iter().rev() {
            finding = finding.because(format!(
                "it was sent {}, length {length}",
                label(table, opcode)
            ));
        }
        let step = "If it crashed, suspect these packets, and pass its T1 or T2 line to `runetap check --client-error`.";
        self.report(time_us, finding.next(step));
    }
}
