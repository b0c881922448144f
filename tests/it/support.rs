//! Conversations for any revision, decoded in memory, and the recorded third-party ones.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use etherparse::PacketBuilder;
use runetap::crypto::{Key, KeyFile};
use runetap::decode::framing::{Keystream, PacketWriter};
use runetap::decode::{Decoder, Keyring, Settings, login_block};
use runetap::protocol::Protocol;
use runetap::record::{Body, Ending, Finding, Header, Open, Packet, Record};
use runetap::wire::{BySide, Side};
use serde_json::{Value, json};

pub static SERVER_KEY: LazyLock<Key> = LazyLock::new(|| Key::generate(1024).unwrap());
pub static PROXY_KEY: LazyLock<Key> = LazyLock::new(|| Key::generate(768).unwrap());

/// What each side sent, in turn.
pub type Turns = Vec<(Side, Vec<u8>)>;

#[derive(Clone)]
pub struct LogIn {
    pub opcode: u8,
    pub username: String,
    pub password: String,
    pub seed: [i32; 4],
    pub key: Option<Key>,
    pub xtea: bool,
    pub isaac: bool,
    /// 2 or 15 lets the player in.
    pub response: u8,
    /// Values for the login's `header`, `rsa` and `details`, and for the `response`.
    pub fields: Value,
}

impl Default for LogIn {
    fn default() -> Self {
        let username = "alice b".into();
        let password = "hunter-2-pw".into();
        let key = Some(SERVER_KEY.clone());
        Self {
            opcode: 16,
            username,
            password,
            seed: [1, -2, 3, 4],
            key,
            xtea: true,
            isaac: true,
            response: 2,
            fields: json!({}),
        }
    }
}

/// One game connection in the making.
#[derive(Clone)]
pub struct Talk {
    pub protocol: Arc<Protocol>,
    pub turns: Turns,
    pub writers: BySide<PacketWriter>,
}

impl Talk {
    /// A world login to a built-in revision, with all ciphers on.
    pub fn world(revision: &str) -> Self {
        Self::new(Protocol::builtin(revision).unwrap(), LogIn::default())
    }

    pub fn new(protocol: Arc<Protocol>, login: LogIn) -> Self {
        let request = &protocol.login.requests[&login.opcode];
        let filled = |part: &str, mut usual: Value| {
            usual
                .as_object_mut()
                .unwrap()
                .extend(login.fields[part].as_object().cloned().unwrap_or_default());
            usual
        };
        let magic = [10, 1]
            .into_iter()
            .find(|magic| request.rsa.encode(&json!({ "magic": magic })).is_ok());
        let fields = json!({
            "header": filled("header", json!({ "revision": protocol.revision, "sub_revision": 1 })),
            "rsa": filled("rsa", json!({ "magic": magic, "seed": login.seed, "password": login.password })),
        });
        let details = request
            .details
            .encode(&filled(
                "details",
                json!({ "name_form": 1, "username": login.username }),
            ))
            .unwrap();
        let packet = login_block::build(
            login.opcode,
            request,
            &fields,
            &details,
            login.key.as_ref(),
            login.xtea,
        )
        .unwrap();
        let greeting = protocol
            .layout("login_greeting")
            .unwrap()
            .encode(&json!({}))
            .unwrap();

        let mut response = vec![login.response];
        if let Some(def) = protocol.login.responses.get(&login.response) {
            let body = def
                .layout(request.kind)
                .encode(&filled("response", json!({ "player_index": 1 })))
                .unwrap();
            def.size
                .write_length(body.len() + def.overstates, &mut response);
            response.extend(body);
        }
        let turns = vec![
            (Side::Client, vec![14]),
            (Side::Server, [vec![0], greeting].concat()),
            (Side::Client, packet),
            (Side::Server, response),
        ];
        let keys = |side| {
            if login.isaac {
                Keystream::new(login.seed, side)
            } else {
                Keystream::off()
            }
        };
        Self {
            writers: BySide::from_fn(|side| PacketWriter::new(keys(side), 0)),
            protocol,
            turns,
        }
    }

    /// Where that side's next packet will start.
    pub fn offset(&self, from: Side) -> u64 {
        self.turns
            .iter()
            .filter(|(side, _)| *side == from)
            .map(|(_, bytes)| bytes.len() as u64)
            .sum()
    }

    pub fn send(&mut self, from: Side, name: &str, fields: Value) -> &mut Self {
        let def = self.protocol.tables[from]
            .named(name)
            .unwrap_or_else(|| panic!("no {name} in {}", self.protocol.name));
        self.send_payload(
            from,
            def.opcode,
            &def.layout.as_ref().unwrap().encode(&fields).unwrap(),
        )
    }

    /// The payload need not suit the packet's size.
    pub fn send_payload(&mut self, from: Side, opcode: u16, payload: &[u8]) -> &mut Self {
        let table = &self.protocol.tables[from];
        let mut bytes = Vec::new();
        self.writers[from].write(table, table.get(opcode).unwrap(), payload, &mut bytes);
        self.send_bytes(from, &bytes)
    }

    pub fn send_bytes(&mut self, from: Side, bytes: &[u8]) -> &mut Self {
        self.turns.push((from, bytes.to_vec()));
        self
    }

    pub fn varp(&mut self, id: u32, value: i32) -> &mut Self {
        self.send(
            Side::Server,
            "VARP_LARGE",
            json!({ "id": id, "value": value }),
        )
    }

    /// With the server's private key and this talk's revision.
    pub fn settings(&self) -> Settings {
        Settings {
            protocol: Some(self.protocol.clone()),
            ..settings()
        }
    }

    pub fn decode(&self) -> Vec<Record> {
        decode(self.settings(), [&self.turns])
    }
}

/// With the server's private key alone.
pub fn settings() -> Settings {
    Settings {
        keys: Keyring {
            proxy: Vec::new(),
            server: vec![SERVER_KEY.clone()],
        },
        ..Settings::default()
    }
}

/// The lines of a capture, without its header, of these connections one after the other. Each turn takes a millisecond.
pub fn lines<'a>(settings: Settings, connections: impl IntoIterator<Item = &'a Turns>) -> Vec<u8> {
    lines_every(1000, settings, connections)
}

pub fn lines_every<'a>(
    turn_us: u64,
    settings: Settings,
    connections: impl IntoIterator<Item = &'a Turns>,
) -> Vec<u8> {
    let mut decoder = Decoder::new(Arc::new(settings));
    let mut time_us = 0;
    for turns in connections {
        let conn = decoder.open(
            time_us,
            Open {
                client: "127.0.0.1:50000".into(),
                server: "127.0.0.1:43595".into(),
            },
        );
        for (from, bytes) in turns {
            time_us += turn_us;
            decoder.feed(conn, time_us, *from, bytes);
        }
        Side::BOTH
            .into_iter()
            .for_each(|from| decoder.close(conn, time_us, from, Ending::Closed));
    }
    let mut lines = Vec::new();
    decoder.journal().take_lines(&mut lines);
    lines
}

pub fn decode<'a>(
    settings: Settings,
    connections: impl IntoIterator<Item = &'a Turns>,
) -> Vec<Record> {
    parsed(&lines(settings, connections))
}

pub fn parsed(lines: &[u8]) -> Vec<Record> {
    serde_json::Deserializer::from_slice(lines)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

pub fn write_capture(path: &Path, records: &[Record]) -> PathBuf {
    let mut text = format!(
        "{}\n",
        json!(Header::new("proxy", Some(1_700_000_000_000_000)))
    )
    .into_bytes();
    records
        .iter()
        .for_each(|record| record.write_line(&mut text));
    fs::write(path, text).unwrap();
    path.to_owned()
}

/// Each segment takes 5 ms.
pub fn write_pcap<'a>(path: &Path, connections: impl IntoIterator<Item = &'a Turns>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    file.write_all(
        &[0xa1b2_c3d4u32, 4 << 16 | 2, 0, 0, 65535, 1]
            .map(u32::to_le_bytes)
            .concat(),
    )
    .unwrap();
    let mut micros = 0u64;
    for (turns, port) in connections.into_iter().zip(1024..) {
        let ports = BySide([port, 43594]);
        let mut sequence = BySide([0u32; 2]);
        let data = turns.iter().flat_map(|(from, bytes)| {
            bytes
                .chunks(1400)
                .map(move |segment| (*from, segment, false))
        });
        let [opening, closing] =
            [true, false].map(|syn| Side::BOTH.map(|from| (from, &[][..], syn)));
        for (from, segment, syn) in opening.into_iter().chain(data).chain(closing) {
            let tcp =
                PacketBuilder::ethernet2([0; 6], [0; 6]).ipv4([127, 0, 0, 1], [127, 0, 0, 1], 64);
            let tcp = tcp.tcp(ports[from], ports[from.other()], sequence[from], 65535);
            let tcp = if syn {
                tcp.syn()
            } else if segment.is_empty() {
                tcp.fin()
            } else {
                tcp
            };
            let tcp = if syn && from == Side::Client {
                tcp
            } else {
                tcp.ack(sequence[from.other()])
            };
            (sequence[from], micros) =
                (sequence[from] + segment.len().max(1) as u32, micros + 5000);
            let length = tcp.size(segment.len()) as u32;
            file.write_all(
                &[
                    (micros / 1_000_000) as u32,
                    (micros % 1_000_000) as u32,
                    length,
                    length,
                ]
                .map(u32::to_le_bytes)
                .concat(),
            )
            .unwrap();
            tcp.write(&mut file, segment).unwrap();
        }
    }
}

pub fn packets(records: &[Record]) -> Vec<&Packet> {
    records
        .iter()
        .filter_map(|record| {
            if let Body::Packet(packet) = &record.body {
                Some(packet)
            } else {
                None
            }
        })
        .collect()
}

pub fn findings<'a>(records: &'a [Record], code: &str) -> Vec<&'a Finding> {
    let all = records.iter().filter_map(|record| {
        if let Body::Finding(finding) = &record.body {
            Some(finding)
        } else {
            None
        }
    });
    all.filter(|finding| code.is_empty() || finding.code.as_str() == code)
        .collect()
}

/// The binary, run in `folder`, where it also keeps what it remembers.
pub fn runetap(folder: &Path) -> std::process::Command {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_runetap"));
    command
        .current_dir(folder)
        .env("XDG_CACHE_HOME", folder.join("cache"))
        .env("XDG_CONFIG_HOME", folder.join("config"));
    command
}

/// A file of the third-party material beside the repository. A test that calls this is `#[ignore]`d.
pub fn shared(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../shared")
        .join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// A recorded case's connections, and the settings that open them.
pub fn recorded(case: &str) -> (Settings, Vec<Turns>) {
    let folder = shared(&format!("conformance/cases/{case}"));
    let truth: Value =
        serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
    let connections = truth["connections"]
        .as_array()
        .unwrap()
        .iter()
        .zip(1..)
        .map(|(connection, number)| {
            let mut sent = BySide::from_fn(|side| {
                fs::read(folder.join(format!("{number}.{side}.bin")))
                    .unwrap()
                    .into_iter()
            });
            let turns: Vec<(Side, usize)> =
                serde_json::from_value(connection["turns"].clone()).unwrap();
            turns
                .into_iter()
                .map(|(side, length)| (side, sent[side].by_ref().take(length).collect()))
                .collect()
        });
    let server = KeyFile::load(folder.join("key.json"))
        .map(|file| file.keys().to_vec())
        .unwrap_or_default();
    (
        Settings {
            keys: Keyring {
                proxy: Vec::new(),
                server,
            },
            ..Settings::default()
        },
        connections.collect(),
    )
}
