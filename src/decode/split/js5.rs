//! The JS5 service: a handshake, then requests of one size and responses in blocks.

use std::sync::Arc;

use super::{Frame, Group, Inbox, Io, Phase, Sink, Unfinished};
use crate::cache::{MASTER_INDEX, TABLES, container};
use crate::decode::js5_framing::{self, BLOCK, MARKER, PREFETCH};
use crate::protocol::layout::Problem;
use crate::protocol::{Family, Layout, Protocol};
use crate::record::{Code, Finding, Js5Request, Js5Response};
use crate::wire::{Reader, Side};

/// A handshake that is not whole by now is not one.
const MAX_HANDSHAKE: usize = 4096;

#[derive(Default)]
pub struct Js5 {
    /// Known once the revision is in.
    protocol: Option<Arc<Protocol>>,
    greeted: bool,
    accepted: bool,
    /// The XOR key that the client asked for, and the one in use.
    asked_xor: u8,
    xor: u8,
    header: Vec<u8>,
    body: Option<Body>,
    /// A marker was missing, so the next header is suspect.
    shaken: bool,
    lost: bool,
    scratch: Vec<u8>,
}

struct Body {
    response: Js5Response,
    start: u64,
    left: usize,
    /// Bytes until the next marker.
    room: usize,
    crc: crc32fast::Hasher,
    kept: Option<Vec<u8>>,
}

impl Js5 {
    pub fn is_downloading(&self) -> bool {
        self.accepted
    }

    pub fn advance(&mut self, io: &mut Io<impl Sink>) -> Option<Phase> {
        let stop = Some(Phase::Opaque { keep: false });
        let protocol = match &self.protocol {
            Some(protocol) => protocol.clone(),
            None => match io.protocol_for(revision_in(io.inboxes[Side::Client].unread())?) {
                Some((protocol, true)) => self.protocol.insert(protocol).clone(),
                _ => return stop,
            },
        };
        if !self.greeted {
            let bytes = io.inboxes[Side::Client].unread();
            let length = length_by(protocol.layout("js5_hello")?, &bytes[1..])?;
            let revision = revision_in(bytes)?;
            io.sink.frame(
                io.time_us,
                Frame::Js5Hello {
                    protocol: &protocol,
                    revision,
                    body: &bytes[1..=length],
                },
            );
            io.inboxes[Side::Client].consume(1 + length);
            self.greeted = true;
        }
        self.requests(protocol.family, io);
        if !self.accepted {
            let (&code, rest) = io.inboxes[Side::Server].unread().split_first()?;
            let length = if code == 0 {
                length_by(protocol.layout("js5_accepted")?, rest)?
            } else {
                0
            };
            io.sink.frame(
                io.time_us,
                Frame::Js5Status {
                    code,
                    body: &rest[..length],
                },
            );
            let early = rest[length..].to_vec();
            let after = io.inboxes[Side::Server].read_to() + 1 + length as u64;
            if code != 0 {
                io.inboxes[Side::Server].seek(after);
                return stop;
            }
            (self.accepted, io.inboxes[Side::Server]) = (true, Inbox::starting_at(after));
            self.download(&early, io);
        }
        None
    }

    fn requests(&mut self, family: Family, io: &mut Io<impl Sink>) {
        let inbox = &mut io.inboxes[Side::Client];
        let messages = inbox
            .unread()
            .chunks_exact(1 + js5_framing::address_length(family));
        let length = inbox.unread().len() - messages.remainder().len();
        for message in messages {
            let opcode = message[0];
            let body = &message[1..];
            let (archive, group) = js5_framing::address(body);
            if opcode == js5_framing::SET_XOR {
                self.asked_xor = body[0];
            }
            let request = Js5Request {
                archive,
                group,
                urgent: opcode == 1,
            };
            io.sink.frame(
                io.time_us,
                if opcode <= 1 {
                    Frame::Js5Request(request)
                } else {
                    Frame::Js5Control { opcode, body }
                },
            );
        }
        inbox.consume(length);
    }

    pub fn download(&mut self, mut bytes: &[u8], io: &mut Io<impl Sink>) {
        io.inboxes[Side::Server].skip(bytes.len() as u64);
        let end = io.inboxes[Side::Server].end();
        while !bytes.is_empty() && !self.lost {
            if self.body.is_none() {
                let count = bytes.len().min(self.header_length() - self.header.len());
                self.header
                    .extend(bytes.split_off(..count).unwrap_or_default());
                if self.header.len() == self.header_length() {
                    self.begin(end - (bytes.len() + self.header.len()) as u64, io);
                }
            }
            self.fill(&mut bytes, end, io);
        }
        if !bytes.is_empty() {
            io.emit(Frame::Undecoded {
                from: Side::Server,
                offset: end - bytes.len() as u64,
                bytes,
                keep: false,
            });
        }
    }

    fn header_length(&self) -> usize {
        self.protocol
            .as_ref()
            .map_or(0, |protocol| js5_framing::address_length(protocol.family))
            + 5
    }

    fn begin(&mut self, start: u64, io: &mut Io<impl Sink>) {
        let mut header = std::mem::take(&mut self.header);
        let address_length = header.len() - 5;
        let awaited = |key: u8| {
            let (archive, group) = js5_framing::address(
                &header[..address_length]
                    .iter()
                    .map(|byte| byte ^ key)
                    .collect::<Vec<_>>(),
            );
            io.sink.awaits(archive, group)
        };
        // Nothing marks where a key starts to apply, and some servers never apply it.
        let ignored = self.xor != self.asked_xor && !awaited(self.asked_xor) && awaited(self.xor);
        if !ignored {
            self.xor = self.asked_xor;
        }
        let suspect = std::mem::take(&mut self.shaken) && !awaited(self.xor);
        header.iter_mut().for_each(|byte| *byte ^= self.xor);
        let (archive, group) = js5_framing::address(&header[..address_length]);
        let prefetch = header[address_length] & PREFETCH != 0;
        header[address_length] &= !PREFETCH;
        let compression = header[address_length];
        let head = &header[address_length..];
        let left = u32::from_be_bytes([head[1], head[2], head[3], head[4]]) as usize
            + if compression == 0 { 0 } else { 4 };
        if suspect || compression > 3 || left > container::MAX_BYTES {
            self.lost = true;
            let message = format!(
                "the server's bytes at offset {start} are not the header of a JS5 response, so the rest is only relayed"
            );
            let step = "Check the length of the response before it, and how many integers follow the handshake's status.";
            return io.report(Finding::error(Code::Js5BadHeader, message).next(step));
        }
        let mut crc = crc32fast::Hasher::new();
        crc.update(head);
        let kept = io.sink.wants(archive, group).then(|| head.to_vec());
        let response = Js5Response {
            archive,
            group,
            length: left as u32 + 5,
            crc: 0,
            compression,
            prefetch,
            request: None,
            wait_us: None,
        };
        self.body = Some(Body {
            response,
            start,
            left,
            room: BLOCK - header.len(),
            crc,
            kept,
        });
        header.clear();
        self.header = header;
    }

    /// `end` is the offset at which `bytes` ends.
    fn fill(&mut self, bytes: &mut &[u8], end: u64, io: &mut Io<impl Sink>) {
        let Some(body) = &mut self.body else { return };
        while body.left > 0 {
            let Some(&first) = bytes.first() else { return };
            if body.room == 0 && first ^ self.xor != MARKER {
                let Js5Response {
                    archive,
                    group,
                    length,
                    ..
                } = body.response;
                let read = length as usize - body.left;
                let message = format!(
                    "group {archive}/{group} lacks the 0xFF that is due after {read} of its {length} bytes, so the client drops it"
                );
                let step = "Send 512 bytes, counted from the response's first, then 0xFF before every further 511.";
                (self.body, self.shaken) = (None, true);
                return io.report(
                    Finding::warning(Code::Js5MissingMarker, message)
                        .at_group(archive, group)
                        .next(step),
                );
            } else if body.room == 0 {
                (*bytes, body.room) = (&bytes[1..], BLOCK - 1);
            }
            let mut piece = bytes
                .split_off(..bytes.len().min(body.left).min(body.room))
                .unwrap_or_default();
            (body.left, body.room) = (body.left - piece.len(), body.room - piece.len());
            if self.xor != 0 {
                self.scratch.clear();
                self.scratch
                    .extend(piece.iter().map(|byte| byte ^ self.xor));
                piece = &self.scratch;
            }
            body.crc.update(piece);
            if let Some(kept) = &mut body.kept {
                kept.extend_from_slice(piece);
            }
        }
        if let Some(Body {
            response,
            start,
            crc,
            kept,
            ..
        }) = self.body.take()
        {
            let response = Js5Response {
                crc: crc.finalize(),
                ..response
            };
            let wire = start..end - bytes.len() as u64;
            io.emit(Frame::Js5Response(Group {
                response,
                container: kept.as_deref(),
                xor: self.xor,
                wire,
            }));
        }
    }

    pub fn unfinished(&self, inbox: &Inbox) -> Option<(u64, Unfinished)> {
        let start = match &self.body {
            Some(Body {
                response, start, ..
            }) => ((response.archive, response.group) == (TABLES, MASTER_INDEX)).then_some(*start),
            None => {
                let could_be = |first: &u8| {
                    !self.lost && [self.xor, self.asked_xor].contains(&(first ^ TABLES))
                };
                self.header
                    .first()
                    .is_some_and(could_be)
                    .then(|| inbox.end() - self.header.len() as u64)
            }
        };
        start.map(|start| (start, Unfinished::MasterIndex))
    }
}

/// The RS2 family puts a length before the revision, whose own first byte is 0.
fn revision_in(hello: &[u8]) -> Option<u32> {
    Reader::new(&hello[if *hello.get(1)? == 0 { 1 } else { 2 }..])
        .u32()
        .ok()
}

/// How many of the bytes the layout takes. `None` until enough are there.
fn length_by(layout: &Layout, bytes: &[u8]) -> Option<usize> {
    let decoded = layout.decode(bytes);
    let short = decoded
        .mismatch
        .is_some_and(|mismatch| mismatch.problem == Problem::EndOfData);
    (!short || bytes.len() > MAX_HANDSHAKE).then_some(decoded.used)
}
