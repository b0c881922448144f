//! Numbers records and writes them as lines, in memory.

use serde::Serialize;

use crate::protocol::layout::push_int;
use crate::record::{Body, ConnId, Record, VarKind};
use crate::wire::{Side, digits};

/// Lines wait here until a writer takes them.
#[derive(Debug, Default)]
pub struct Journal {
    pub lines: Vec<u8>,
    /// If `Some`, collects copies of the records that a person watching should be told of.
    pub events: Option<Vec<Record>>,
    seq: u64,
}

/// A [`Packet`](crate::record::Packet) that owns nothing.
pub struct PacketLine<'a> {
    pub from: Side,
    pub offset: Option<u64>,
    pub opcode: u16,
    pub name: Option<&'a str>,
    pub payload: &'a [u8],
    /// The JSON members of `fields`, and the items of `changes`.
    pub fields: Option<&'a [u8]>,
    pub changes: &'a [u8],
    pub redacted: bool,
    pub recovered: bool,
    pub mismatch: Option<String>,
}

impl Journal {
    /// How many records there have been.
    pub fn count(&self) -> u64 {
        self.seq
    }

    /// Takes the lines as records.
    pub fn take_records(&mut self) -> Vec<Record> {
        let records = serde_json::Deserializer::from_slice(&self.lines)
            .into_iter()
            .map(|line| line.expect("our own line"))
            .collect();
        self.lines.clear();
        records
    }

    /// Gives the record's `seq`.
    pub fn push(&mut self, time_us: u64, conn: Option<ConnId>, body: Body) -> u64 {
        self.seq += 1;
        let record = Record { seq: self.seq, time_us, conn, body };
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
        if let Some(events) = self.events.as_mut().filter(|_| !routine) {
            events.push(record);
        }
        self.seq
    }

    /// Writes what serde would, several times faster. A test holds the two to the same bytes.
    #[inline]
    pub(super) fn push_packet(&mut self, time_us: u64, conn: ConnId, packet: PacketLine) {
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
        number(out, b",\"length\":", packet.payload.len() as u64);
        out.extend_from_slice(b",\"payload\":");
        digits::push_quoted_hex(out, packet.payload);
        if let Some(fields) = packet.fields {
            enclosed(out, b",\"fields\":{", fields, b'}');
        }
        if let Some(changes) = packet.changes.strip_suffix(b",") {
            enclosed(out, b",\"changes\":[", changes, b']');
        }
        if packet.redacted {
            out.extend_from_slice(b",\"redacted\":true");
        }
        if packet.recovered {
            out.extend_from_slice(b",\"recovered\":true");
        }
        if let Some(mismatch) = &packet.mismatch {
            value(out, b",\"mismatch\":", mismatch);
        }
        out.extend_from_slice(b"}\n");
    }

    pub(in crate::decode) fn drop_unfinished_line(&mut self) {
        self.lines.truncate(memchr::memrchr(b'\n', &self.lines).map_or(0, |end| end + 1));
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
