//! Decodes a capture again. Its game packets are turned back into bytes; its other records stand as they are.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use rustc_hash::FxHashMap;

use super::Output;
use crate::capture::{Capture, Context};
use crate::decode::framing::{Keystream, PacketWriter};
use crate::decode::{JoinedGame, Settings};
use crate::protocol::Protocol;
use crate::record::{Body, ConnId, GameStart, Open};
use crate::wire::BySide;

#[derive(Default)]
struct Connection {
    /// Its number in the new capture.
    conn: ConnId,
    seed: [i32; 4],
    protocol: Option<Arc<Protocol>>,
    /// There from the start of the game packets.
    writers: Option<BySide<PacketWriter>>,
}

pub fn read(capture: &Capture, settings: &Settings, output: &mut Output, progress: &dyn Fn(u64)) -> Result<()> {
    output.header.started_unix_us = capture.header().started_unix_us;
    let (mut old, mut connections) = (Context::default(), FxHashMap::<ConnId, Connection>::default());
    let (mut bytes, mut read) = (Vec::new(), 0);
    capture.scan(|glance| {
        read += glance.line.len() as u64;
        if glance.seq % 4096 == 0 {
            progress(read);
        }
        let mut record = glance.record()?;
        if !glance.is_packet() {
            old.apply_record(&record);
        }
        let (decoder, time_us) = (&mut output.decoder, record.time_us);
        output.time_us = time_us;
        let Some(number) = record.conn else {
            if !matches!(record.body, Body::Protocol(_) | Body::Other) {
                decoder.restate(None, time_us, record.body);
            }
            return Ok(ControlFlow::Continue(()));
        };
        let connection = connections.entry(number).or_insert_with(|| {
            let open = if let Body::Open(open) = &record.body { open.clone() } else { Open::default() };
            Connection { conn: decoder.open(time_us, open), ..Connection::default() }
        });
        let conn = connection.conn;
        if let Body::Login(_) | Body::Js5Hello(_) = record.body {
            let protocol = newest(settings, old.protocol(number)).context("it lacks its revision file")?;
            decoder.use_protocol(conn, time_us, &protocol);
            connection.protocol = Some(protocol);
        }
        match &mut record.body {
            Body::Open(_) | Body::Retract(_) | Body::Other => {}
            Body::Close(close) => decoder.close(conn, time_us, close.from, close.how),
            Body::GameStart(start) => {
                let keys = |side| {
                    if start.isaac == Some(true) { Keystream::new(connection.seed, side) } else { Keystream::off() }
                };
                let spent = BySide([start.client.spent, start.server.spent]);
                connection.writers = Some(BySide::from_fn(|side| PacketWriter::new(keys(side), spent[side])));
                let (placed, protocol) =
                    (start.server.offset > 0, connection.protocol.clone().context("a connection lacks its login")?);
                let start = GameStart { isaac: start.isaac.filter(|_| !placed), ..start.clone() };
                decoder.join_game(conn, time_us, JoinedGame { protocol, seed: connection.seed, start, placed });
            }
            Body::Packet(packet) => {
                let table = old.protocol(number).map(|protocol| &protocol.tables[packet.from]);
                if let (Some(table), Some(writers), Some(payload)) = (table, &mut connection.writers, &packet.payload)
                    && let Some(def) = table.get(packet.opcode)
                {
                    bytes.clear();
                    writers[packet.from].write(table, def, payload, &mut bytes);
                    decoder.feed(conn, time_us, packet.from, &bytes);
                }
            }
            Body::Bytes(undecoded) if connection.writers.is_some() && undecoded.payload.is_some() => {
                decoder.feed(conn, time_us, undecoded.from, undecoded.payload.as_deref().unwrap_or_default());
            }
            Body::Finding(finding)
                if connection.writers.is_some()
                    || finding.code == "unknown-revision" && settings.protocol.is_some() => {}
            body => {
                if let Body::Login(login) = body {
                    connection.seed = login.seed;
                }
                decoder.restate(Some(conn), time_us, record.body);
            }
        }
        output.drain().map(ControlFlow::Continue)
    })
}

/// The user's revision, else today's edition of the built-in one that the capture used, else the capture's own.
fn newest(settings: &Settings, own: Option<&Arc<Protocol>>) -> Option<Arc<Protocol>> {
    settings.protocol.clone().or_else(|| Protocol::builtin(&own?.name).ok()).or(own.cloned())
}
