//! The `.bin` captures of blurite/rsprox, which hold game packets with their opcodes in clear, and no login.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Output;
use crate::decode::framing::{self, Keystream, Next};
use crate::decode::{JoinedGame, Settings};
use crate::protocol::{LoginKind, Protocol, Size};
use crate::record::{Body, GameStart, Hex, Login, LoginResponse, Open, Opener, StreamStart};
use crate::wire::{EndOfData, Reader, Side};

/// More than the header or any record.
const WINDOW: usize = 1 << 17;
/// The server opcode under which a reconnect is noted.
const RECONNECT_MARK: u16 = 255;

struct FileHeader {
    revision: u32,
    login_unix_ms: u64,
    host: String,
    player_index: u16,
}

fn file_header(reader: &mut Reader) -> Result<FileHeader, EndOfData> {
    let _format = reader.u32()?;
    let revision = reader.u32()?;
    let _sub_revision_and_client = reader.bytes(6)?;
    let login_unix_ms = reader.u64()?;
    let _world = reader.bytes(7)?;
    let host = reader.string()?.into_owned();
    let _activity = reader.string()?;
    let player_index = reader.u16()?;
    let _account_hash = reader
        .u16()
        .and_then(|length| reader.bytes(length.into()))?;
    let _client_name = reader.string()?;
    let _master_index = reader
        .u32()
        .and_then(|length| reader.bytes(length as usize))?;
    Ok(FileHeader {
        revision,
        login_unix_ms,
        host,
        player_index,
    })
}

/// The side, and the milliseconds since the last record. Seven bits a byte, the high group first.
fn stamp(reader: &mut Reader) -> Result<(Side, u64), EndOfData> {
    let mut value = 0u32;
    loop {
        let byte = reader.u8()?;
        value = value << 7 | u32::from(byte & 127);
        if byte < 128 {
            return Ok((
                if value & 1 == 1 {
                    Side::Server
                } else {
                    Side::Client
                },
                (value >> 1).into(),
            ));
        }
    }
}

pub fn read(mut input: impl Read, settings: &Settings, output: &mut Output) -> Result<()> {
    let mut buffer = Vec::new();
    let mut refill =
        |buffer: &mut Vec<u8>| (&mut input).take(4 * WINDOW as u64).read_to_end(buffer);
    refill(&mut buffer)?;
    let mut reader = Reader::new(&buffer);
    let header = file_header(&mut reader)
        .ok()
        .context("it starts like an rsprox .bin, but ends inside the header")?;
    let mut at = reader.position();
    let revision = header.revision;
    let protocol = settings.protocol.clone().or_else(|| Protocol::builtin(&format!("osrs-{revision}")).ok()).with_context(|| {
        format!("revision {revision} is not built in. Make a file for it with `runetap protocol from-rsprot`, and pass it with --protocol")
    })?;

    output.header.started_unix_us = Some(header.login_unix_ms.saturating_mul(1000));
    let conn = output.decoder.open(
        0,
        Open {
            client: String::new(),
            server: header.host,
        },
    );
    let start = GameStart {
        isaac: Some(false),
        client: StreamStart::default(),
        server: StreamStart::default(),
    };
    let login = Login {
        revision,
        kind: LoginKind::World,
        reconnect: false,
        seed: [0; 4],
        username: String::new(),
        player: 1,
        protocol: protocol.name.clone(),
        opcode: 16,
        opened_with: Opener::NoKey,
        xtea: false,
        fields: json!({}),
        payload: Hex::default(),
        unparsed: 0,
    };
    let response = |code, fields, body: &[u8]| {
        let def = protocol.login.responses.get(&code);
        let name = def.map(|def| def.name.clone());
        let text = def.map(|def| def.text.clone()).unwrap_or_default();
        Body::LoginResponse(LoginResponse {
            code,
            name,
            text,
            fresh: code == 2,
            resumed: None,
            payload: Hex(body.to_vec()),
            fields,
        })
    };
    output.decoder.use_protocol(conn, 0, &protocol);
    output
        .decoder
        .restate(Some(conn), 0, Body::Login(Box::new(login)));
    output.decoder.restate(
        Some(conn),
        0,
        response(2, json!({ "player_index": header.player_index }), &[]),
    );
    output.decoder.join_game(
        conn,
        0,
        JoinedGame {
            protocol: protocol.clone(),
            seed: [0; 4],
            start,
            placed: false,
        },
    );

    for number in 1u64.. {
        if buffer.len() - at < WINDOW {
            buffer.drain(..std::mem::take(&mut at));
            refill(&mut buffer)?;
        }
        let mut reader = Reader::new(&buffer[at..]);
        let Ok((from, millis)) = stamp(&mut reader) else {
            break;
        };
        // Some writers count the first difference from an arbitrary origin.
        output.time_us += if number == 1 { 0 } else { millis * 1000 };
        let bytes = reader.remaining();
        let table = &protocol.tables[from];
        let length = match framing::next(table, &mut Keystream::off(), 0, bytes) {
            Next::Packet(extent) => {
                output
                    .decoder
                    .feed(conn, output.time_us, from, &bytes[..extent.wire_length()]);
                extent.wire_length()
            }
            Next::Unknown { opcode } => {
                ensure!(
                    (from, opcode) == (Side::Server, RECONNECT_MARK),
                    "its record {number} has the {from} opcode {opcode}, which {} lacks. The file is damaged, or needs another --protocol",
                    protocol.name
                );
                let Some(body) = bytes
                    .get(2..)
                    .and_then(|rest| Size::VarShort.length(rest))
                    .and_then(|length| bytes.get(4..4 + length))
                else {
                    break;
                };
                output
                    .decoder
                    .restate(Some(conn), output.time_us, response(15, json!({}), body));
                4 + body.len()
            }
            Next::Partial(_) => break,
        };
        at += reader.position() + length;
        output.drain()?;
    }
    if at < buffer.len() {
        output
            .imported
            .warnings
            .push("the file is cut short, so its last packet is left out".into());
    }
    Ok(())
}
