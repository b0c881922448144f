//! A server that checks all of a login: the password, the session id, the CRCs, a proof of work and the last seed.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use runetap::cache::{Compression, container};
use runetap::decode::framing::{self, Keystream, Next, PacketWriter};
use runetap::decode::{js5_framing, login_block};
use runetap::protocol::{Family, PacketDef, Protocol, Role};
use runetap::wire::Side;
use runetap::{Capture, ExportOptions, ReplayOptions};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{self, LogIn, SERVER_KEY, Talk, write_capture};

const SESSION_ID: i64 = 424_242;
const ARCHIVES: u32 = 40;

fn by_role(protocol: &Protocol, from: Side, role: Role) -> Option<&PacketDef> {
    protocol.tables[from]
        .iter()
        .find(|def| def.role == Some(role) && def.layout.is_some())
}

fn take(socket: &mut TcpStream, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    socket.read_exact(&mut bytes).unwrap();
    bytes
}

struct Strict {
    protocol: Arc<Protocol>,
    last_seed: [i32; 4],
    /// The names and fields of the packets that it was sent.
    heard: Vec<(String, Value)>,
}

impl Strict {
    fn encoded(&self, layout: &str, values: Value) -> Vec<u8> {
        self.protocol
            .layout(layout)
            .unwrap()
            .encode(&values)
            .unwrap()
    }

    fn serve(&mut self, mut socket: TcpStream) {
        if take(&mut socket, 1) == [14] {
            return self.login(socket);
        }
        let family = self.protocol.family;
        let mut hello = Vec::new();
        while self
            .protocol
            .layout("js5_hello")
            .unwrap()
            .decode(&hello)
            .mismatch
            .is_some()
        {
            hello.extend(take(&mut socket, 1));
        }
        socket
            .write_all(&[vec![0], self.encoded("js5_accepted", json!({}))].concat())
            .unwrap();
        let request = js5_framing::request(family, 255, 255, true);
        assert_eq!(take(&mut socket, request.len()), request);
        let is_signed = usize::from(family == Family::Rs2);
        let entry = |archive: u32| {
            [
                &(1000 + archive).to_be_bytes()[..],
                &vec![0; 4 + 64 * is_signed],
            ]
            .concat()
        };
        let index = [
            vec![ARCHIVES as u8; is_signed],
            (0..ARCHIVES).flat_map(entry).collect(),
        ]
        .concat();
        let packed = container::pack(&index, Compression::None);
        socket
            .write_all(&js5_framing::response(family, 255, 255, &packed, false))
            .unwrap();
    }

    fn respond(&self, socket: &mut TcpStream, code: u8, fields: Value) {
        let def = &self.protocol.login.responses[&code];
        let mut bytes = vec![code];
        let body = def
            .layout(runetap::protocol::LoginKind::World)
            .encode(&fields)
            .unwrap();
        def.size
            .write_length(body.len() + def.overstates, &mut bytes);
        socket.write_all(&[bytes, body].concat()).unwrap();
    }

    fn login(&mut self, mut socket: TcpStream) {
        socket
            .write_all(
                &[
                    vec![0],
                    self.encoded("login_greeting", json!({ "session_id": SESSION_ID })),
                ]
                .concat(),
            )
            .unwrap();
        let head = take(&mut socket, 3);
        let protocol = self.protocol.clone();
        let keys = support::settings().keys;
        let body = take(&mut socket, u16::from_be_bytes([head[1], head[2]]).into());
        let login = login_block::open(&protocol, &protocol.login.requests[&head[0]], &body, &keys)
            .ok()
            .unwrap();
        assert_eq!(login.username().unwrap(), "Fresh One");
        assert_eq!(
            login.rsa.int("session_id").unwrap_or(SESSION_ID),
            SESSION_ID
        );
        assert!(
            login
                .previous_seed()
                .map_or(login.password() == "new-password", |seed| seed
                    == self.last_seed)
        );
        assert_eq!(login.details.text("site_settings").unwrap_or(""), "");
        assert!(!login.crcs().is_empty());
        if login
            .crcs()
            .iter()
            .any(|&(archive, crc)| crc != 1000 + u32::from(archive))
        {
            return self.respond(&mut socket, 6, json!({}));
        }
        if protocol.login.responses.contains_key(&69) {
            self.respond(
                &mut socket,
                69,
                json!({ "version": 1, "difficulty": 8, "salt": "pepper" }),
            );
            let answer = take(&mut socket, 11);
            let number = u64::from_be_bytes(answer[3..].try_into().unwrap());
            assert_eq!(
                (
                    &answer[..3],
                    Sha256::digest(format!("18pepper{number:x}"))[0]
                ),
                (&[19, 0, 8][..], 0)
            );
        }
        self.respond(
            &mut socket,
            if login.is_reconnect() { 15 } else { 2 },
            json!({ "player_index": 7 }),
        );
        self.last_seed = login.seed;
        self.game(socket, login.seed);
    }

    fn game(&mut self, mut socket: TcpStream, seed: [i32; 4]) {
        let protocol = self.protocol.clone();
        let mut out = Vec::new();
        let table = &protocol.tables[Side::Server];
        let mut writer = PacketWriter::new(Keystream::new(seed, Side::Server), 0);
        let ping = by_role(&protocol, Side::Server, Role::Ping)
            .map(|def| (def, json!({ "value1": 22, "value_1": 22 })));
        let varps = (0..8).map(|id| {
            (
                table.named("VARP_LARGE").unwrap(),
                json!({ "id": id, "value": 5 }),
            )
        });
        for (def, fields) in varps.chain(ping) {
            writer.write(
                table,
                def,
                &def.layout.as_ref().unwrap().encode(&fields).unwrap(),
                &mut out,
            );
        }
        socket.write_all(&out).unwrap();
        let mut sent = Vec::new();
        let mut keys = Keystream::new(seed, Side::Client);
        let mut at = framing::Cursor::default();
        socket.read_to_end(&mut sent).unwrap();
        while let Next::Packet(it) = framing::next(
            &protocol.tables[Side::Client],
            &mut keys,
            at.spent,
            &sent[at.offset as usize..],
        ) {
            let payload = &sent[at.offset as usize..][it.header_length()..it.wire_length()];
            let fields = it
                .def
                .layout
                .as_ref()
                .map(|layout| layout.decode(payload).values);
            self.heard.push((
                it.def.name.clone().unwrap_or_default(),
                fields.unwrap_or_default(),
            ));
            at = it.after(at);
        }
        assert_eq!(at.offset, sent.len() as u64);
    }
}

/// A login and a reconnect, each with a ping and its reply, a command that names the user, and a secret one.
fn recording(protocol: &Arc<Protocol>) -> [Talk; 2] {
    let crcs = if protocol.layout("js5_seed").is_some() {
        json!({})
    } else {
        json!([1, 2, 3])
    };
    let fields = json!({ "details": { "site_settings": "cookie", "machine": { "version": 6 }, "crcs": crcs }, "rsa": { "previous_seed": [1, -2, 3, 4] } });
    [(16, 2), (18, 15)].map(|(opcode, response)| {
        let mut talk = Talk::new(
            protocol.clone(),
            LogIn {
                opcode,
                response,
                fields: fields.clone(),
                ..LogIn::default()
            },
        );
        (0..8).for_each(|id| _ = talk.varp(id, 5));
        let echoes = |def: &&PacketDef| {
            def.layout
                .as_ref()
                .is_some_and(|it| it.slot("value1").or(it.slot("value_1")).is_some())
        };
        let mut replies = protocol.tables[Side::Client]
            .iter()
            .filter(|def| def.role == Some(Role::Ping));
        if let Some((ping, reply)) =
            by_role(protocol, Side::Server, Role::Ping).zip(replies.find(echoes))
        {
            for (from, def) in [(Side::Server, ping), (Side::Client, reply)] {
                talk.send(
                    from,
                    def.name.as_ref().unwrap(),
                    json!({ "value1": 11, "value_1": 11 }),
                );
            }
        }
        if let Some(def) = by_role(protocol, Side::Client, Role::Command) {
            for command in ["heal alice_b", "setpin 1234"] {
                talk.send(
                    Side::Client,
                    def.name.as_ref().unwrap(),
                    json!({ "command": command }),
                );
            }
        }
        talk
    })
}

fn replay_in(revision: &str) {
    let protocol = Protocol::builtin(revision).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let talks = recording(&protocol);
    let fixture = folder.path().join("fixture.jsonl");
    let records = support::decode(talks[0].settings(), talks.iter().map(|talk| &talk.turns));
    let capture = Capture::open(write_capture(
        &folder.path().join("capture.jsonl"),
        &records,
    ))
    .unwrap();
    runetap::export(&capture, &fixture, &ExportOptions::default()).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = ReplayOptions::new(
        listener.local_addr().unwrap(),
        Some(SERVER_KEY.public()),
        "Fresh One",
        "new-password",
    );
    let mut server = Strict {
        protocol: protocol.clone(),
        last_seed: [0; 4],
        heard: Vec::new(),
    };
    // The refusal, JS5, the login and the reconnect.
    let served = std::thread::spawn(move || {
        listener
            .incoming()
            .take(4)
            .for_each(|socket| server.serve(socket.unwrap()));
        server.heard
    });
    let diff = runetap::replay(&Capture::open(&fixture).unwrap(), &options)
        .unwrap()
        .diff;
    assert!(
        diff.is_same() && diff.b.compared == 16 && diff.notes[0].contains("its own CRCs"),
        "{revision}: {diff}"
    );
    let heard = served.join().unwrap();
    let values = |name| heard.iter().filter_map(move |(_, fields)| fields.get(name));
    assert!(
        values("value1")
            .chain(values("value_1"))
            .all(|value| value == 22),
        "{revision}: {heard:?}"
    );
    if by_role(&protocol, Side::Client, Role::Command).is_some() {
        assert_eq!(
            Vec::from_iter(values("command")),
            ["heal Fresh One"; 2],
            "{revision}"
        );
        assert!(
            diff.notes[1].starts_with("not sent, since they were blanked"),
            "{revision}: {diff}"
        );
    }
}

#[test]
fn every_revision_logs_in_and_reconnects_after_the_cache_was_repacked() {
    std::thread::scope(|scope| {
        Protocol::builtin_names()
            .into_iter()
            .for_each(|name| drop(scope.spawn(move || replay_in(name))))
    });
}
