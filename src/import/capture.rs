//! Decodes a capture again. Its game packets are turned back into bytes; its other records stand as they are.
//!
//! Where payloads were left out, the bytes cannot be rebuilt. That side's packets keep their framing, and each is
//! decoded by itself.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Output;
use crate::capture::{Capture, Context};
use crate::decode::blame::FaultyWriter;
use crate::decode::{Decoder, JoinedGame, Settings};
use crate::protocol::Protocol;
use crate::record::{Body, Code, ConnId, Finding, GameStart, Open, Record, RecordRef, Undecoded};
use crate::wire::{BySide, Side};

/// A login's responses mask at most 64 KiB each.
const MAX_SPENT_BY_LOGIN: u64 = 1 << 22;
const MAX_OFFSET: u64 = 1 << 60;

/// Feeds one capture's records to a decoder.
#[derive(Default)]
struct Rebuilder {
    old: Context,
    connections: FxHashMap<ConnId, Connection>,
    /// The sides of which some bytes were left out.
    incomplete: FxHashSet<(ConnId, Side)>,
    /// The old number of each new connection.
    numbers: Vec<ConnId>,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Connection {
    /// Its number in the new capture.
    conn: ConnId,
    seed: [i32; 4],
    protocol: Option<Arc<Protocol>>,
    /// There from the start of the game packets.
    writers: Option<BySide<FaultyWriter>>,
    fed_to: BySide<u64>,
    is_incomplete: BySide<bool>,
}

pub fn read(
    capture: &Capture,
    settings: &Settings,
    output: &mut Output,
    progress: &dyn Fn(u64),
) -> Result<()> {
    output.header.started_unix_us = capture.header().started_unix_us;
    output.header.partial = capture.header().partial;
    let mut rebuilder = Rebuilder::new(capture)?;
    let mut read = 0;
    capture.scan(|record_ref| {
        read += record_ref.line.len() as u64;
        if record_ref.seq % 4096 == 0 {
            progress(read);
        }
        output.time_us = record_ref.time_us;
        rebuilder.feed(record_ref, settings, &mut output.decoder)?;
        output.drain().map(ControlFlow::Continue)
    })?;
    if capture.is_torn() {
        output
            .imported
            .warnings
            .push("the last line is cut short, and was skipped".into());
    }
    Ok(())
}

/// Decodes the `wanted` connections again, and gives the new records, void ones too, under the old connection numbers.
pub fn decode_again(
    capture: &Capture,
    settings: Settings,
    wanted: impl Fn(ConnId) -> bool,
    mut each: impl FnMut(&RecordRef) -> Result<()>,
) -> Result<()> {
    let settings = Arc::new(settings);
    let mut rebuilder = Rebuilder::new(capture)?;
    let mut decoder = Decoder::new(settings.clone());
    let mut time_us = 0;
    let mut lines = Vec::new();
    let mut drain = |decoder: &mut Decoder, numbers: &[ConnId]| {
        lines.clear();
        decoder.journal().take_lines(&mut lines);
        for line in str::from_utf8(&lines)?.lines() {
            let record_ref = RecordRef::parse(line)?;
            each(&RecordRef {
                conn: record_ref.conn.map(|conn| numbers[conn as usize - 1]),
                ..record_ref
            })?;
        }
        Ok(ControlFlow::Continue(()))
    };
    capture.scan(|record_ref| {
        time_us = record_ref.time_us;
        if record_ref.conn.is_none_or(&wanted) {
            rebuilder.feed(record_ref, &settings, &mut decoder)?;
        }
        drain(&mut decoder, &rebuilder.numbers)
    })?;
    decoder.finish(time_us);
    drain(&mut decoder, &rebuilder.numbers).map(drop)
}

impl Rebuilder {
    fn new(capture: &Capture) -> Result<Self> {
        let mut incomplete = FxHashSet::default();
        capture.scan_with_void(|record| {
            if record.withheld || record.is_packet() && record.payload.is_none() {
                incomplete.extend(record.conn.zip(record.from));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Self {
            incomplete,
            ..Self::default()
        })
    }

    fn feed(
        &mut self,
        record_ref: &RecordRef,
        settings: &Settings,
        decoder: &mut Decoder,
    ) -> Result<()> {
        let time_us = record_ref.time_us;
        if let (true, Some(number), Some(from), Some(opcode)) = (
            record_ref.is_packet(),
            record_ref.conn,
            record_ref.from,
            record_ref.opcode,
        ) && !self.incomplete.contains(&(number, from))
        {
            if let (Some(protocol), Some(connection), Some(payload)) = (
                self.old.protocol(number),
                self.connections.get_mut(&number),
                record_ref.payload,
            ) && let Some(writers) = &mut connection.writers
            {
                let mut payload = const_hex::decode(payload)
                    .with_context(|| format!("record {} is damaged", record_ref.seq))?;
                unblank(
                    &mut payload,
                    protocol
                        .packet(from, opcode)
                        .and_then(|def| def.masked_from),
                );
                self.bytes.clear();
                writers[from].write(&protocol.tables[from], opcode, &payload, &mut self.bytes);
                connection.feed(decoder, time_us, from, &self.bytes);
            }
            return Ok(());
        }
        let record = record_ref.record()?;
        self.old.apply_record(&record);
        let Some(number) = record.conn else {
            if !matches!(record.body, Body::Protocol(_) | Body::Other) {
                decoder.restate(None, time_us, record.body);
            }
            return Ok(());
        };
        let connection = self.connections.entry(number).or_insert_with(|| {
            let open = if let Body::Open(open) = &record.body {
                open.clone()
            } else {
                Open::default()
            };
            self.numbers.push(number);
            let is_incomplete = BySide::from_fn(|side| self.incomplete.contains(&(number, side)));
            Connection {
                conn: decoder.open(time_us, open),
                is_incomplete,
                ..Connection::default()
            }
        });
        if let Body::Login(_) | Body::Js5Hello(_) = record.body {
            let protocol = newest(settings, self.old.protocol(number))
                .context("it lacks its revision file")?;
            decoder.use_protocol(connection.conn, time_us, &protocol);
            connection.protocol = Some(protocol);
        }
        connection
            .restate(record, settings, decoder)
            .with_context(|| format!("record {} is damaged", record_ref.seq))
    }
}

impl Connection {
    fn feed(&mut self, decoder: &mut Decoder, time_us: u64, from: Side, bytes: &[u8]) {
        self.fed_to[from] += bytes.len() as u64;
        decoder.feed(self.conn, time_us, from, bytes);
    }

    /// Whether that side's bytes are framed again.
    fn rebuilds(&self, from: Side) -> bool {
        self.writers.is_some() && !self.is_incomplete[from]
    }

    fn restate(
        &mut self,
        record: Record,
        settings: &Settings,
        decoder: &mut Decoder,
    ) -> Result<()> {
        let time_us = record.time_us;
        match record.body {
            Body::Open(_) | Body::Other => {}
            Body::Close(close) => decoder.restate_close(self.conn, time_us, close),
            Body::Retract(retract) => {
                if let Some((writers, correction)) = self.writers.as_mut().zip(retract.correction) {
                    writers[retract.from].correct(correction);
                }
            }
            Body::GameStart(start) => self.start_game(time_us, start, decoder)?,
            Body::Bytes(Undecoded {
                from,
                offset,
                payload: Some(payload),
                ..
            }) if self.rebuilds(from) => {
                ensure!(
                    offset <= MAX_OFFSET,
                    "no connection has the offset {offset}"
                );
                if offset > self.fed_to[from] {
                    decoder.gap(self.conn, time_us, from, offset - self.fed_to[from]);
                    self.fed_to[from] = offset;
                }
                self.feed(decoder, time_us, from, &payload);
            }
            Body::Finding(finding) if self.is_found_again(&finding, settings) => {}
            body => {
                if let Body::Login(login) = &body {
                    self.seed = login.seed;
                }
                decoder.restate(Some(self.conn), time_us, body);
            }
        }
        Ok(())
    }

    fn start_game(&mut self, time_us: u64, start: GameStart, decoder: &mut Decoder) -> Result<()> {
        let starts = BySide([start.client, start.server]);
        for start in starts.0 {
            ensure!(
                start.spent <= MAX_SPENT_BY_LOGIN,
                "no login uses {} ISAAC values",
                start.spent
            );
            ensure!(
                start.offset <= MAX_OFFSET,
                "no connection has the offset {}",
                start.offset
            );
        }
        let isaac = start.isaac == Some(true);
        self.writers = Some(BySide::from_fn(|side| {
            FaultyWriter::new(side, self.seed, isaac, starts[side].spent)
        }));
        self.fed_to = BySide::from_fn(|side| starts[side].offset);

        let placed = start.server.offset > 0;
        let protocol = self
            .protocol
            .clone()
            .context("a connection lacks its login")?;
        // With all the bytes at hand, it is found out afresh.
        let has_all_bytes = placed && self.is_incomplete.0 == [false; 2];
        let start = GameStart {
            isaac: if has_all_bytes { None } else { Some(isaac) },
            ..start
        };
        decoder.join_game(
            self.conn,
            time_us,
            JoinedGame {
                protocol,
                seed: self.seed,
                start,
                placed,
            },
        );
        Ok(())
    }

    /// What is found in game packets is found again, unless it took a JS5 group or bytes that were left out.
    fn is_found_again(&self, finding: &Finding, settings: &Settings) -> bool {
        let needs_missing_bytes = finding.from.is_some_and(|from| self.is_incomplete[from])
            && (finding.is_about_framing() || finding.code == Code::LayoutMismatch);
        let is_about_packets =
            self.writers.is_some() && finding.group.is_none() && !needs_missing_bytes;
        let is_about_revision =
            matches!(finding.code, Code::UnknownRevision | Code::RevisionMismatch);
        is_about_packets || is_about_revision && settings.protocol.is_some()
    }
}

/// Masked, the filler of a blanked payload would read as a run of one opcode. 0xff is none.
fn unblank(payload: &mut [u8], masked_from: Option<usize>) {
    if let Some([text @ .., 0]) = masked_from.and_then(|from| payload.get_mut(from..))
        && text.iter().all(|&byte| byte == 0 || byte == b'*')
    {
        text.fill(0xff);
    }
}

/// The user's revision, else today's edition of the built-in one that the capture used, else the capture's own.
fn newest(settings: &Settings, own: Option<&Arc<Protocol>>) -> Option<Arc<Protocol>> {
    settings
        .protocol
        .clone()
        .or_else(|| Protocol::builtin(&own?.name).ok())
        .or(own.cloned())
}
