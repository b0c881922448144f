//! A search that owns what it needs, so that it can run on another thread.

use std::sync::Arc;

use super::{Effort, History, Input, Verdict};
use crate::decode::framing::{Cursor, Keystream};
use crate::protocol::Protocol;
use crate::wire::Side;

pub struct Job {
    pub ticket: Ticket,
    protocol: Arc<Protocol>,
    history: History,
    bytes: Vec<u8>,
    first: u64,
    at: Cursor,
    paused: bool,
    keys: Keystream,
}

/// Which of a connection's searches a verdict is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub from: Side,
    pub number: u64,
}

impl Job {
    pub fn new(ticket: Ticket, protocol: Arc<Protocol>, input: &Input, keys: Keystream) -> Self {
        let &Input {
            history,
            bytes,
            first,
            at,
            paused,
            ..
        } = input;
        Self {
            ticket,
            protocol,
            history: history.clone(),
            bytes: bytes.to_vec(),
            first,
            at,
            paused,
            keys,
        }
    }

    pub fn run(mut self) -> Verdict {
        let input = Input {
            table: &self.protocol.tables[self.ticket.from],
            history: &self.history,
            bytes: &self.bytes,
            first: self.first,
            at: self.at,
            paused: self.paused,
        };
        input.search(&mut self.keys, Effort::Full)
    }
}
