//! Numbers records and writes them as lines, in memory.

use std::collections::VecDeque;

use serde::Serialize;

use crate::privacy::Unknown;
use crate::protocol::layout::push_int;
use crate::record::{Body, ConnId, Record, VarKind};
use crate::wire::{Side, digits};

const WITHHELD: &[u8] = b",\"withheld\":true";
const DOUBTED: &[u8] = b",\"doubted\":true";
const LINE_END: &[u8] = b"}\n";

/// Lines wait here until a writer takes them.
///
/// A client's packet is held until its framing has been judged, and the lines after it wait too, to keep their order.
#[derive(Debug, Default)]
pub struct Journal {
    lines: Vec<u8>,
    /// How many bytes have been taken. The places in `held` count from the first line ever written.
    taken: usize,
    /// By rising `seq`.
    held: VecDeque<Held>,
    /// If `Some`, collects copies of the records that a person watching should be told of.
    pub events: Option<Vec<Record>>,
    seq: u64,
}

#[derive(Debug)]
struct Held {
    seq: u64,
    conn: ConnId,
    time_us: u64,
    /// Where its line starts, where the keys after `length` do, and where its closing brace is.
    start: usize,
    contents: usize,
    end: usize,
    verdict: Option<Verdict>,
}

/// What becomes of a packet that was held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Believed,
    Doubted(Unknown),
}

/// A [`Packet`](crate::record::Packet) that owns nothing.
pub struct PacketLine<'a> {
    pub from: Side,
    pub offset: Option<u64>,
    pub opcode: u16,
    pub name: Option<&'a str>,
    pub length: usize,
    /// `None` if it is withheld.
    pub payload: Option<&'a [u8]>,
    /// The JSON members of `fields`, and the items of `changes`.
    pub fields: Option<&'a [u8]>,
    pub changes: &'a [u8],
    pub redacted: bool,
    pub doubted: bool,
    pub recovered: bool,
    pub mismatch: Option<String>,
}

impl Journal {
    /// How many records there have been.
    pub fn count(&self) -> u64 {
        self.seq
    }

    /// The size of the lines that have not been taken, ready or not.
    pub fn waiting_bytes(&self) -> usize {
        self.lines.len()
    }

    /// Moves the lines that are ready to the end of `out`.
    pub fn take_lines(&mut self, out: &mut Vec<u8>) {
        let mut copied = 0;
        while let Some(held) = self.held.pop_front_if(|held| held.verdict.is_some()) {
            let Some(Verdict::Doubted(unknown)) = held.verdict else {
                continue;
            };
            let kept_to = if unknown == Unknown::Keep {
                held.end
            } else {
                held.contents
            };
            out.extend_from_slice(&self.lines[copied..kept_to - self.taken]);
            if unknown == Unknown::Withhold {
                out.extend_from_slice(WITHHELD);
            }
            out.extend_from_slice(DOUBTED);
            copied = held.end - self.taken;
        }
        let ready = self
            .held
            .front()
            .map_or(self.lines.len(), |held| held.start - self.taken);
        self.taken += ready;
        if out.is_empty() && ready == self.lines.len() {
            std::mem::swap(out, &mut self.lines);
        } else {
            out.extend_from_slice(&self.lines[copied..ready]);
            self.lines.drain(..ready);
        }
    }

    /// Takes the lines that are ready, as records.
    pub fn take_records(&mut self) -> Vec<Record> {
        let mut lines = Vec::new();
        self.take_lines(&mut lines);
        serde_json::Deserializer::from_slice(&lines)
            .into_iter()
            .map(|line| line.expect("our own line"))
            .collect()
    }

    /// The connection and time of the oldest packet that awaits its verdict.
    #[inline]
    pub(in crate::decode) fn oldest_held(&mut self) -> Option<(ConnId, u64)> {
        while self
            .held
            .pop_front_if(|held| held.verdict == Some(Verdict::Believed))
            .is_some()
        {}
        self.held
            .iter()
            .find(|held| held.verdict.is_none())
            .map(|held| (held.conn, held.time_us))
    }

    pub(super) fn judge(&mut self, seq: u64, verdict: Verdict) {
        if let Ok(at) = self.held.binary_search_by_key(&seq, |held| held.seq) {
            self.held[at].verdict = Some(verdict);
        }
    }

    /// [`Self::push_packet`], for one that awaits a verdict. Gives its `seq`.
    pub(super) fn hold_packet(&mut self, time_us: u64, conn: ConnId, packet: PacketLine) -> u64 {
        let start = self.taken + self.lines.len();
        let contents = self.taken + self.push_packet(time_us, conn, packet);
        let end = self.taken + self.lines.len() - LINE_END.len();
        self.held.push_back(Held {
            seq: self.seq,
            conn,
            time_us,
            start,
            contents,
            end,
            verdict: None,
        });
        self.seq
    }

    /// Gives the record's `seq`.
    pub fn push(&mut self, time_us: u64, conn: Option<ConnId>, body: Body) -> u64 {
        self.seq += 1;
        let record = Record {
            seq: self.seq,
            time_us,
            conn,
            body,
        };
        record.write_line(&mut self.lines);
        let routine = matches!(
            record.body,
            Body::Js5Request(_)
                | Body::Js5Control(_)
                | Body::Js5Response(_)
                | Body::Packet(_)
                | Body::Bytes(_)
                | Body::Protocol(_)
        );
        if let Some(events) = self.events.as_mut()
            && !routine
        {
            events.push(record);
        }
        self.seq
    }

    /// Writes what serde would, several times faster. A test holds the two to the same bytes.
    /// Gives the place of the keys after `length`.
    #[inline]
    pub(super) fn push_packet(&mut self, time_us: u64, conn: ConnId, packet: PacketLine) -> usize {
        self.seq += 1;
        let out = &mut self.lines;
        number(out, b"{\"seq\":", self.seq);
        number(out, b",\"time_us\":", time_us);
        number(out, b",\"conn\":", conn.into());
        out.extend_from_slice(match packet.from {
            Side::Client => b",\"type\":\"packet\",\"from\":\"client\"",
            Side::Server => b",\"type\":\"packet\",\"from\":\"server\"",
        });
        if let Some(offset) = packet.offset {
            number(out, b",\"offset\":", offset);
        }
        number(out, b",\"opcode\":", packet.opcode.into());
        if let Some(name) = packet.name {
            enclosed(out, b",\"name\":\"", name.as_bytes(), b'"');
        }
        number(out, b",\"length\":", packet.length as u64);
        let contents = out.len();
        if let Some(payload) = packet.payload {
            out.extend_from_slice(b",\"payload\":");
            digits::push_quoted_hex(out, payload);
        }
        if let Some(fields) = packet.fields {
            enclosed(out, b",\"fields\":{", fields, b'}');
        }
        if let Some(changes) = packet.changes.strip_suffix(b",") {
            enclosed(out, b",\"changes\":[", changes, b']');
        }
        if packet.redacted {
            out.extend_from_slice(b",\"redacted\":true");
        }
        if packet.payload.is_none() {
            out.extend_from_slice(WITHHELD);
        }
        if packet.doubted {
            out.extend_from_slice(DOUBTED);
        }
        if packet.recovered {
            out.extend_from_slice(b",\"recovered\":true");
        }
        if let Some(mismatch) = &packet.mismatch {
            value(out, b",\"mismatch\":", mismatch);
        }
        out.extend_from_slice(LINE_END);
        contents
    }

    pub(in crate::decode) fn drop_unfinished_line(&mut self) {
        self.lines
            .truncate(memchr::memrchr(b'\n', &self.lines).map_or(0, |end| end + 1));
    }
}

pub trait VarValue {
    fn push_to(&self, out: &mut Vec<u8>);
}

impl VarValue for i64 {
    #[inline(always)]
    fn push_to(&self, out: &mut Vec<u8>) {
        push_int(out, *self);
    }
}

impl VarValue for str {
    fn push_to(&self, out: &mut Vec<u8>) {
        value(out, b"", self);
    }
}

/// Appends one item of `changes`, and a comma.
#[inline]
pub fn push_change<T: VarValue + ?Sized>(
    out: &mut Vec<u8>,
    kind: VarKind,
    id: u32,
    [old, new]: [&T; 2],
    name: Option<&str>,
) {
    enclosed(out, b"{\"var\":\"", kind.as_str().as_bytes(), b'"');
    number(out, b",\"id\":", id.into());
    out.extend_from_slice(b",\"old\":");
    old.push_to(out);
    out.extend_from_slice(b",\"new\":");
    new.push_to(out);
    if let Some(name) = name {
        value(out, b",\"name\":", name);
    }
    out.extend_from_slice(b"},");
}

#[inline(always)]
fn number<const N: usize>(out: &mut Vec<u8>, key: &[u8; N], number: u64) {
    out.extend_from_slice(key);
    digits::push_unsigned(out, number);
}

#[inline(always)]
fn enclosed<const N: usize>(out: &mut Vec<u8>, opening: &[u8; N], inside: &[u8], closing: u8) {
    out.extend_from_slice(opening);
    out.extend_from_slice(inside);
    out.push(closing);
}

#[inline(always)]
fn value<const N: usize>(out: &mut Vec<u8>, key: &[u8; N], value: &(impl Serialize + ?Sized)) {
    out.extend_from_slice(key);
    serde_json::to_writer(out, value).expect("a Vec takes any number or text");
}
