//! Gathers bytes that are not understood into records of one size, however they were cut.

use super::Recorder;
use crate::record::{Body, Hex, Undecoded};
use crate::wire::Side;

const RECORD_BYTES: usize = 4096;
/// Held back after each record, so that a password is seen whole wherever it lies.
const OVERLAP: usize = 1024;

/// Bytes that follow each other in one side's stream.
#[derive(Default)]
pub struct Run {
    offset: u64,
    length: u64,
    /// Empty if only the length is kept.
    bytes: Vec<u8>,
    /// They are the client's, and `--keep-unknown` would have kept them.
    withheld: bool,
    /// Nothing has come since the last tick.
    stale: bool,
}

impl Run {
    pub fn is_waiting(&self) -> bool {
        self.length > 0 && !self.stale
    }
}

impl Recorder<'_> {
    pub(super) fn undecoded(
        &mut self,
        time_us: u64,
        from: Side,
        offset: u64,
        bytes: &[u8],
        keep: bool,
    ) {
        let withheld = keep && from == Side::Client && self.withholds();
        let keep = keep && !withheld;
        let run = &self.conn.undecoded[from];
        if run.offset + run.length != offset
            || run.bytes.is_empty() == keep
            || run.withheld != withheld
        {
            self.flush_undecoded(time_us, from, true);
            self.conn.undecoded[from].offset = offset;
            self.conn.undecoded[from].withheld = withheld;
        }
        for piece in bytes.chunks(RECORD_BYTES) {
            let run = &mut self.conn.undecoded[from];
            (run.length, run.stale) = (run.length + piece.len() as u64, false);
            run.bytes.extend_from_slice(if keep { piece } else { &[] });
            if run.bytes.len() >= RECORD_BYTES + OVERLAP {
                self.write_undecoded(time_us, from, RECORD_BYTES as u64);
            }
        }
    }

    /// Unless it is the `last` time, what could be the start of the password waits for its end.
    pub(super) fn flush_undecoded(&mut self, time_us: u64, from: Side, last: bool) {
        let run = &mut self.conn.undecoded[from];
        let held = if last {
            0
        } else {
            self.shared.players[self.conn.player]
                .passwords
                .begun_in(&run.bytes)
        };
        run.stale = true;
        let length = run.length - held as u64;
        if length > 0 {
            self.write_undecoded(time_us, from, length);
        }
    }

    fn write_undecoded(&mut self, time_us: u64, from: Side, length: u64) {
        let run = &mut self.conn.undecoded[from];
        self.shared.players[self.conn.player]
            .passwords
            .blank(&mut run.bytes);
        let payload =
            (!run.bytes.is_empty()).then(|| Hex(run.bytes.drain(..length as usize).collect()));
        let record = Undecoded {
            from,
            offset: run.offset,
            length,
            payload,
            withheld: run.withheld,
        };
        (run.offset, run.length) = (run.offset + length, run.length - length);
        let withheld = record.withheld;
        self.push(time_us, Body::Bytes(record));
        if withheld {
            self.report_withheld(time_us);
        }
    }
}
