//! Picks the game's connections out of a packet capture, and feeds them to the decoder.

use std::io::Read;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::Output;
use super::pcap::{self, EventKind};
use crate::decode::split::opens_service;
use crate::record::{ConnId, Ending, Open};
use crate::wire::Side;

/// A connection to one of these is taken whatever it carries.
const GAME_PORTS: [u16; 2] = [43594, 43595];

enum Stream {
    /// Its first bytes will tell.
    Undecided {
        open: Open,
        seen_start: bool,
        time_us: u64,
    },
    Game(ConnId),
}

pub fn read(input: impl Read, output: &mut Output) -> Result<()> {
    let mut streams = FxHashMap::default();
    let mut taken = 0;
    let side = |from_client| {
        if from_client {
            Side::Client
        } else {
            Side::Server
        }
    };
    let summary = pcap::read(input, |event| {
        let started = *output.header.started_unix_us.get_or_insert(event.unix_us);
        output.time_us = output.time_us.max(event.unix_us.saturating_sub(started));
        let decoder = &mut output.decoder;
        let time_us = output.time_us;
        let is_game = match event.kind {
            EventKind::Open {
                client,
                server,
                seen_start,
            } => {
                let open = Open {
                    client: client.to_string(),
                    server: server.to_string(),
                };
                streams.insert(
                    event.stream,
                    Stream::Undecided {
                        open,
                        seen_start,
                        time_us,
                    },
                );
                GAME_PORTS.contains(&server.port()).then_some(true)
            }
            EventKind::Data { from_client, bytes } => {
                Some(from_client && bytes.first().is_some_and(|&byte| opens_service(byte)))
            }
            _ => Some(false),
        };
        let Some(stream) = streams.get_mut(&event.stream) else {
            return Ok(());
        };
        if let (
            Stream::Undecided {
                open,
                seen_start,
                time_us,
            },
            Some(true),
        ) = (&*stream, is_game)
        {
            let conn = decoder.open(*time_us, open.clone());
            if !seen_start {
                decoder.joined_late(conn);
            }
            (*stream, taken) = (Stream::Game(conn), taken + 1);
        }
        match (&*stream, event.kind) {
            (_, EventKind::Open { .. }) => {}
            (Stream::Undecided { .. }, _) => drop(streams.remove(&event.stream)),
            (&Stream::Game(conn), EventKind::Data { from_client, bytes }) => {
                decoder.feed(conn, time_us, side(from_client), bytes)
            }
            (
                &Stream::Game(conn),
                EventKind::Gap {
                    from_client,
                    length,
                },
            ) => decoder.gap(conn, time_us, side(from_client), length),
            (&Stream::Game(conn), EventKind::Close { from_client, reset }) => {
                decoder.close(
                    conn,
                    time_us,
                    side(from_client),
                    if reset { Ending::Reset } else { Ending::Closed },
                );
                if reset {
                    decoder.close(conn, time_us, side(!from_client), Ending::CutOff);
                }
            }
        }
        output.drain()
    })?;
    output.imported.warnings = summary.warnings();
    let others = summary.streams - taken;
    ensure!(
        taken > 0,
        "none of its {others} TCP connections starts like the game's. Record on the interface that the game uses, \
         and start before the client connects. {}",
        output.imported.warnings.join(" ")
    );
    if others > 0 {
        output.imported.warnings.push(format!(
            "left out {others} TCP connections that do not start like the game's"
        ));
    }
    Ok(())
}
