//! Puts captured TCP segments back into the two byte streams of each connection.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Result;
use rustc_hash::FxHashMap;

/// The most that waits behind a hole, in one direction and in all. Past either, the hole becomes a gap.
const MAX_WAITING_BYTES: usize = 16 << 20;
const MAX_WAITING_BYTES_IN_ALL: usize = 128 << 20;
/// What a waiting segment costs beside its bytes.
const SEGMENT_OVERHEAD: usize = 128;
/// Past this many connections, the closed and then the longest idle are forgotten.
const MAX_CONNECTIONS: usize = 1 << 16;
/// Acknowledged bytes are never sent again, but a capture can list them a little after their acknowledgement.
const PATIENCE_US: u64 = 1_000_000;
/// Only made-up traffic opens two connections with one sequence number, and after this long that is assumed.
const REPEAT_WINDOW_US: u64 = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// 1, 2, 3 in the order of opening.
    pub stream: u64,
    /// The time of the packet that made the event known. It falls only where the file's own times do.
    pub unix_us: u64,
    pub kind: EventKind<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind<'a> {
    /// Without `seen_start` the capture began later than the connection, and which end is the server is a guess.
    Open {
        client: SocketAddr,
        server: SocketAddr,
        seen_start: bool,
    },
    /// The next bytes of one direction.
    Data { from_client: bool, bytes: &'a [u8] },
    /// Bytes that were sent but are not in the capture.
    Gap { from_client: bool, length: u64 },
    /// The end of one direction, or with `reset` of both. A connection that outlasts the capture has none.
    Close { from_client: bool, reset: bool },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment<'a> {
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub sequence: u32,
    pub acknowledged: Option<u32>,
    pub syn: bool,
    pub fin: bool,
    pub reset: bool,
    pub payload: &'a [u8],
    /// How much of the payload's end the snap length cut off.
    pub snapped: u32,
}

pub(super) struct Reassembler<'a> {
    /// By their two ends, the lower first.
    connections: FxHashMap<(SocketAddr, SocketAddr), Connection>,
    output: Output<'a>,
    streams: u64,
}

struct Output<'a> {
    each: &'a mut dyn FnMut(Event) -> Result<()>,
    now_us: u64,
    waiting_bytes: usize,
}

impl Output<'_> {
    fn emit(&mut self, stream: u64, kind: EventKind) -> Result<()> {
        (self.each)(Event {
            stream,
            unix_us: self.now_us,
            kind,
        })
    }
}

impl<'a> Reassembler<'a> {
    pub fn new(each: &'a mut dyn FnMut(Event) -> Result<()>) -> Self {
        Self {
            connections: FxHashMap::default(),
            output: Output {
                each,
                now_us: 0,
                waiting_bytes: 0,
            },
            streams: 0,
        }
    }

    pub fn push(&mut self, unix_us: u64, segment: &Segment) -> Result<()> {
        self.output.now_us = unix_us;
        let ends = (
            segment.source.min(segment.destination),
            segment.source.max(segment.destination),
        );
        if let Some(connection) = self.connections.get_mut(&ends) {
            if !connection.is_replaced_by(segment, unix_us) {
                return connection.push(segment, &mut self.output);
            }
            connection.close(&mut self.output)?;
        }
        if segment.reset || (!segment.syn && segment.payload.is_empty() && segment.snapped == 0) {
            return Ok(());
        }
        if self.connections.len() >= MAX_CONNECTIONS {
            self.forget_idle()?;
        }
        self.streams += 1;
        let connection = Connection::open(self.streams, segment, &mut self.output)?;
        self.connections
            .entry(ends)
            .insert_entry(connection)
            .get_mut()
            .push(segment, &mut self.output)
    }

    /// Gives up on every hole, and returns how many connections there were.
    pub fn finish(mut self) -> Result<u64> {
        let mut connections: Vec<_> = self.connections.into_values().collect();
        connections.sort_by_key(|connection| connection.halves[0].stream);
        connections
            .iter_mut()
            .try_for_each(|connection| connection.flush(&mut self.output))?;
        Ok(self.streams)
    }

    fn forget_idle(&mut self) -> Result<()> {
        let mut connections: Vec<_> = self.connections.drain().collect();
        connections
            .sort_by_key(|(_, each)| (!each.is_closed(), each.last_us, each.halves[0].stream));
        self.connections
            .extend(connections.split_off(MAX_CONNECTIONS / 4));
        connections
            .iter_mut()
            .try_for_each(|(_, connection)| connection.flush(&mut self.output))
    }
}

/// Kept after it closes, so that a late repeat does not pass for a new connection.
struct Connection {
    client: SocketAddr,
    seen_start: bool,
    last_us: u64,
    /// The client's, then the server's.
    halves: [Half; 2],
}

impl Connection {
    fn open(stream: u64, first: &Segment, output: &mut Output) -> Result<Self> {
        let server_first = |end: SocketAddr| (!matches!(end.port(), 43594..=43599), end.port());
        let from_client = match first.syn {
            true => first.acknowledged.is_none(),
            false => server_first(first.destination) <= server_first(first.source),
        };
        let (client, server) = if from_client {
            (first.source, first.destination)
        } else {
            (first.destination, first.source)
        };
        output.emit(
            stream,
            EventKind::Open {
                client,
                server,
                seen_start: first.syn,
            },
        )?;
        let halves = [true, false].map(|from_client| Half {
            stream,
            from_client,
            ..Half::default()
        });
        Ok(Self {
            client,
            seen_start: first.syn,
            last_us: 0,
            halves,
        })
    }

    fn is_closed(&self) -> bool {
        self.halves.iter().all(|half| half.closed)
    }

    /// Whether the segment is of a later connection between the same ports.
    fn is_replaced_by(&self, segment: &Segment, now_us: u64) -> bool {
        let half = &self.halves[usize::from(segment.source != self.client)];
        if !segment.syn {
            let is_far =
                |offset: i64| offset.abs_diff(half.position as i64) > MAX_WAITING_BYTES as u64;
            return self.is_closed() && half.offset(segment.sequence).is_some_and(is_far);
        }
        // The same SYN is a repeat, as when two interfaces both saw it, unless it comes long after the end.
        let is_much_later = now_us.saturating_sub(self.last_us) >= REPEAT_WINDOW_US;
        let reopens = self.is_closed()
            && segment.acknowledged.is_none()
            && (is_much_later || half.start.is_none());
        reopens
            || half.start.map_or(!self.seen_start, |start| {
                start != segment.sequence.wrapping_add(1)
            })
    }

    fn push(&mut self, segment: &Segment, output: &mut Output) -> Result<()> {
        self.last_us = self.last_us.max(output.now_us);
        if segment.reset {
            return self.reset(segment.source == self.client, output);
        }
        let [client, server] = &mut self.halves;
        let (sender, receiver) = if segment.source == self.client {
            (client, server)
        } else {
            (server, client)
        };
        if let Some(acknowledged) = segment.acknowledged {
            if self.seen_start && sender.position == 0 {
                // This stands in for a SYN that the capture missed.
                receiver.start.get_or_insert(acknowledged);
            }
            receiver.acknowledge(acknowledged, output)?;
        }
        sender.push(segment, output)
    }

    fn reset(&mut self, from_client: bool, output: &mut Output) -> Result<()> {
        self.flush(output)?;
        if self.is_closed() {
            return Ok(());
        }
        self.halves.iter_mut().for_each(|half| half.closed = true);
        output.emit(
            self.halves[0].stream,
            EventKind::Close {
                from_client,
                reset: true,
            },
        )
    }

    fn flush(&mut self, output: &mut Output) -> Result<()> {
        self.halves
            .iter_mut()
            .try_for_each(|half| half.release(u64::MAX, output))
    }

    fn close(&mut self, output: &mut Output) -> Result<()> {
        self.flush(output)?;
        self.halves
            .iter_mut()
            .try_for_each(|half| half.close(output))
    }
}

/// One direction. Offsets count from its first byte, so unlike sequence numbers they never wrap.
#[derive(Default)]
struct Half {
    stream: u64,
    from_client: bool,
    /// The sequence number of offset 0.
    start: Option<u32>,
    /// The offset of the next byte to hand out.
    position: u64,
    /// The offset of a FIN.
    end: Option<u64>,
    closed: bool,
    /// Segments behind a hole, by offset.
    waiting: BTreeMap<u64, Waiting>,
    waiting_bytes: usize,
}

struct Waiting {
    bytes: Vec<u8>,
    snapped: u32,
    since_us: u64,
}

impl Half {
    fn offset(&self, sequence: u32) -> Option<i64> {
        let ahead = sequence
            .wrapping_sub(self.start?)
            .wrapping_sub(self.position as u32) as i32;
        Some(self.position as i64 + i64::from(ahead))
    }

    fn push(&mut self, segment: &Segment, output: &mut Output) -> Result<()> {
        let Segment {
            payload,
            snapped,
            syn,
            fin,
            ..
        } = *segment;
        let length = payload.len() as i64 + i64::from(snapped);
        if self.closed || (length == 0 && !syn && !fin) {
            return Ok(());
        }
        let sequence = segment.sequence.wrapping_add(syn.into());
        self.start.get_or_insert(sequence);
        let offset = self.offset(sequence).unwrap_or(0);
        if fin {
            self.end = Some((offset + length).max(0) as u64);
        }
        if offset <= self.position as i64 {
            self.deliver(offset, payload, snapped, output)?;
            return self.release(0, output);
        }
        if self
            .waiting
            .get(&(offset as u64))
            .is_none_or(|known| known.bytes.len() < payload.len())
        {
            let waiting = Waiting {
                bytes: payload.to_vec(),
                snapped,
                since_us: output.now_us,
            };
            let replaced = self.waiting.insert(offset as u64, waiting);
            let growth = replaced.map_or(payload.len() + SEGMENT_OVERHEAD, |known| {
                payload.len() - known.bytes.len()
            });
            self.waiting_bytes += growth;
            output.waiting_bytes += growth;
        }
        if self.waiting_bytes > MAX_WAITING_BYTES || output.waiting_bytes > MAX_WAITING_BYTES_IN_ALL
        {
            self.release(u64::MAX, output)?;
        }
        Ok(())
    }

    /// A hole that the receiver has acknowledged is the capture's loss, and no repeat will fill it.
    fn acknowledge(&mut self, sequence: u32, output: &mut Output) -> Result<()> {
        while let Some((&offset, first)) = self.waiting.first_key_value()
            && output.now_us.saturating_sub(first.since_us) >= PATIENCE_US
            && self.offset(sequence) >= Some(offset as i64)
        {
            self.release(offset, output)?;
        }
        Ok(())
    }

    /// Hands out the waiting segments that are now in order, passing over holes before the offset `lost_before`.
    fn release(&mut self, lost_before: u64, output: &mut Output) -> Result<()> {
        loop {
            if self.end.is_some_and(|end| end <= self.position) {
                self.close(output)?;
            }
            let due = if self.closed {
                u64::MAX
            } else {
                self.position.max(lost_before)
            };
            let Some(first) = self
                .waiting
                .first_entry()
                .filter(|first| *first.key() <= due)
            else {
                return Ok(());
            };
            let (offset, Waiting { bytes, snapped, .. }) = first.remove_entry();
            self.waiting_bytes -= bytes.len() + SEGMENT_OVERHEAD;
            output.waiting_bytes -= bytes.len() + SEGMENT_OVERHEAD;
            if !self.closed {
                self.deliver(offset as i64, &bytes, snapped, output)?;
            }
        }
    }

    fn deliver(
        &mut self,
        offset: i64,
        bytes: &[u8],
        snapped: u32,
        output: &mut Output,
    ) -> Result<()> {
        self.skip_to(offset, output)?;
        let repeated = usize::try_from(self.position as i64 - offset).unwrap_or(usize::MAX);
        if let Some(new @ [_, ..]) = bytes.get(repeated..) {
            self.position += new.len() as u64;
            output.emit(
                self.stream,
                EventKind::Data {
                    from_client: self.from_client,
                    bytes: new,
                },
            )?;
        }
        self.skip_to(offset + bytes.len() as i64 + i64::from(snapped), output)
    }

    fn skip_to(&mut self, offset: i64, output: &mut Output) -> Result<()> {
        let Ok(length @ 1..) = u64::try_from(offset - self.position as i64) else {
            return Ok(());
        };
        self.position += length;
        output.emit(
            self.stream,
            EventKind::Gap {
                from_client: self.from_client,
                length,
            },
        )
    }

    fn close(&mut self, output: &mut Output) -> Result<()> {
        if std::mem::replace(&mut self.closed, true) {
            return Ok(());
        }
        output.emit(
            self.stream,
            EventKind::Close {
                from_client: self.from_client,
                reset: false,
            },
        )
    }
}
