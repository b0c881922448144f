//! Decodes a capture again. Its game packets are turned back into bytes; its other records stand as they are.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use rustc_hash::FxHashMap;

use super::Output;
use crate::capture::{Capture, Context};
use crate::decode::blame::FaultyWriter;
use crate::decode::{Decoder, JoinedGame, Settings};
use crate::protocol::Protocol;
use crate::record::{Body, ConnId, GameStart, Glance, Open, Record, Undecoded};
use crate::wire::{BySide, Side};

/// Feeds one capture's records to a decoder.
#[derive(Default)]
struct Rebuilder {
    old: Context,
    connections: FxHashMap<ConnId, Connection>,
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
}

pub fn read(capture: &Capture, settings: &Settings, output: &mut Output, progress: &dyn Fn(u64)) -> Result<()> {
    output.header.started_unix_us = capture.header().started_unix_us;
    let (mut rebuilder, mut read) = (Rebuilder::default(), 0);
    capture.scan(|glance| {
        read += glance.line.len() as u64;
        if glance.seq % 4096 == 0 {
            progress(read);
        }
        output.time_us = glance.time_us;
        rebuilder.feed(glance, settings, &mut output.decoder)?;
        output.drain().map(ControlFlow::Continue)
    })
}

/// Decodes the `wanted` connections again, and gives the new records, void ones too, under the old connection numbers.
pub fn decode_again(
    capture: &Capture,
    settings: Settings,
    wanted: impl Fn(ConnId) -> bool,
    mut each: impl FnMut(&Glance) -> Result<()>,
) -> Result<()> {
    let (settings, mut rebuilder, mut time_us) = (Arc::new(settings), Rebuilder::default(), 0);
    let mut decoder = Decoder::new(settings.clone());
    let mut drain = |decoder: &mut Decoder, numbers: &[ConnId]| {
        for line in str::from_utf8(&decoder.journal().lines)?.lines() {
            let glance = Glance::parse(line)?;
            each(&Glance { conn: glance.conn.map(|conn| numbers[conn as usize - 1]), ..glance })?;
        }
        decoder.journal().lines.clear();
        Ok(ControlFlow::Continue(()))
    };
    capture.scan(|glance| {
        time_us = glance.time_us;
        if glance.conn.is_none_or(&wanted) {
            rebuilder.feed(glance, &settings, &mut decoder)?;
        }
        drain(&mut decoder, &rebuilder.numbers)
    })?;
    decoder.finish(time_us);
    drain(&mut decoder, &rebuilder.numbers).map(drop)
}

impl Rebuilder {
    fn feed(&mut self, glance: &Glance, settings: &Settings, decoder: &mut Decoder) -> Result<()> {
        let time_us = glance.time_us;
        if let (true, Some(number), Some(from), Some(opcode)) =
            (glance.is_packet(), glance.conn, glance.from, glance.opcode)
        {
            if let (Some(protocol), Some(connection), Some(payload)) =
                (self.old.protocol(number), self.connections.get_mut(&number), glance.payload)
                && let Some(writers) = &mut connection.writers
            {
                let mut payload =
                    const_hex::decode(payload).with_context(|| format!("record {} is damaged", glance.seq))?;
                unblank(&mut payload, protocol.packet(from, opcode).and_then(|def| def.masked_from));
                self.bytes.clear();
                writers[from].write(&protocol.tables[from], opcode, &payload, &mut self.bytes);
                connection.feed(decoder, time_us, from, &self.bytes);
            }
            return Ok(());
        }
        let record = glance.record()?;
        self.old.apply_record(&record);
        let Some(number) = record.conn else {
            if !matches!(record.body, Body::Protocol(_) | Body::Other) {
                decoder.restate(None, time_us, record.body);
            }
            return Ok(());
        };
        let connection = self.connections.entry(number).or_insert_with(|| {
            let open = if let Body::Open(open) = &record.body { open.clone() } else { Open::default() };
            self.numbers.push(number);
            Connection { conn: decoder.open(time_us, open), ..Connection::default() }
        });
        if let Body::Login(_) | Body::Js5Hello(_) = record.body {
            let protocol = newest(settings, self.old.protocol(number)).context("it lacks its revision file")?;
            decoder.use_protocol(connection.conn, time_us, &protocol);
            connection.protocol = Some(protocol);
        }
        connection.restate(record, settings, decoder)
    }
}

impl Connection {
    fn feed(&mut self, decoder: &mut Decoder, time_us: u64, from: Side, bytes: &[u8]) {
        self.fed_to[from] += bytes.len() as u64;
        decoder.feed(self.conn, time_us, from, bytes);
    }

    fn restate(
        &mut self,
        Record { time_us, body, .. }: Record,
        settings: &Settings,
        decoder: &mut Decoder,
    ) -> Result<()> {
        match body {
            Body::Open(_) | Body::Packet(_) | Body::Other => {}
            Body::Close(close) => decoder.close(self.conn, time_us, close.from, close.how),
            Body::Retract(retract) => {
                if let Some((writers, correction)) = self.writers.as_mut().zip(retract.correction) {
                    writers[retract.from].correct(correction);
                }
            }
            Body::GameStart(start) => {
                let (starts, isaac) = (BySide([start.client, start.server]), start.isaac == Some(true));
                self.writers =
                    Some(BySide::from_fn(|side| FaultyWriter::new(side, self.seed, isaac, starts[side].spent)));
                self.fed_to = BySide::from_fn(|side| starts[side].offset);
                let (placed, protocol) =
                    (start.server.offset > 0, self.protocol.clone().context("a connection lacks its login")?);
                let start = GameStart { isaac: start.isaac.filter(|_| !placed), ..start };
                decoder.join_game(self.conn, time_us, JoinedGame { protocol, seed: self.seed, start, placed });
            }
            Body::Bytes(Undecoded { from, offset, payload: Some(payload), .. }) if self.writers.is_some() => {
                if offset > self.fed_to[from] {
                    decoder.gap(self.conn, time_us, from, offset - self.fed_to[from]);
                    self.fed_to[from] = offset;
                }
                self.feed(decoder, time_us, from, &payload);
            }
            // What is found in game packets is found again, unless it took a JS5 group.
            Body::Finding(finding)
                if self.writers.is_some() && finding.group.is_none()
                    || ["unknown-revision", "revision-mismatch"].contains(&finding.code.as_str())
                        && settings.protocol.is_some() => {}
            body => {
                if let Body::Login(login) = &body {
                    self.seed = login.seed;
                }
                decoder.restate(Some(self.conn), time_us, body);
            }
        }
        Ok(())
    }
}

/// Masked, the zeros of a blanked payload would be the bare keystream, which reads as a run of opcode 0.
fn unblank(payload: &mut [u8], masked_from: Option<usize>) {
    if let Some([text @ .., 0]) = masked_from.and_then(|from| payload.get_mut(from..))
        && text.iter().all(|&byte| byte == 0)
    {
        text.fill(0xff);
    }
}

/// The user's revision, else today's edition of the built-in one that the capture used, else the capture's own.
fn newest(settings: &Settings, own: Option<&Arc<Protocol>>) -> Option<Arc<Protocol>> {
    settings.protocol.clone().or_else(|| Protocol::builtin(&own?.name).ok()).or(own.cloned())
}
