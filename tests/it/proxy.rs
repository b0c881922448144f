//! The relay, on loopback sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rand::prelude::*;
use runetap::cache::{Compression, MasterIndex, container};
use runetap::capture::{Capture, CaptureWriter};
use runetap::decode::{Keyring, Settings, js5_framing, login_block};
use runetap::protocol::{Family, Protocol};
use runetap::proxy::{Proxy, Route};
use runetap::record::{Body, Header, Record};
use runetap::wire::BySide;
use runetap::wire::Side::{self, Client, Server};
use serde_json::json;

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(20);

struct Rig {
    proxy: Proxy,
    address: SocketAddr,
    upstream: TcpListener,
    capture: PathBuf,
    _folder: tempfile::TempDir,
}

impl Rig {
    fn new(settings: Settings) -> Self {
        Self::routed(settings, |upstream| {
            Route::new("127.0.0.1:0", &upstream.to_string()).unwrap()
        })
    }

    fn routed(settings: Settings, route: impl Fn(SocketAddr) -> Route) -> Self {
        let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
        let folder = tempfile::tempdir().unwrap();
        let listeners = Route::listen(vec![route(upstream.local_addr().unwrap())]).unwrap();
        let address = listeners[0].route.listen;
        let capture = folder.path().join("capture.jsonl");
        let writer = CaptureWriter::create(&capture, &Header::new("proxy", None), false).unwrap();
        Self {
            proxy: Proxy::start(listeners, settings, writer, false).unwrap().0,
            address,
            upstream,
            capture,
            _folder: folder,
        }
    }

    /// Its route names the upstream `127.000.000.001`, which is longer than the listener's address.
    fn with_long_host() -> Self {
        Self::routed(settings(), |upstream| {
            Route::rewriting(&format!("127.0.0.1:0=127.000.000.001:{}", upstream.port())).unwrap()
        })
    }

    fn connect(&self) -> BySide<TcpStream> {
        connect(self.address, &self.upstream)
    }

    fn finish(self) -> Vec<Record> {
        self.proxy.finish().unwrap();
        Capture::open(&self.capture).unwrap().records().unwrap()
    }
}

pub fn connect(proxy: SocketAddr, upstream: &TcpListener) -> BySide<TcpStream> {
    BySide(
        [
            TcpStream::connect(proxy).unwrap(),
            upstream.accept().unwrap().0,
        ]
        .map(|end| {
            end.set_read_timeout(Some(PATIENCE))
                .and_then(|()| end.set_nodelay(true))
                .unwrap();
            end
        }),
    )
}

/// Each turn is sent in small pieces, and the other end must get its counterpart in `arrives`.
pub fn play(ends: &mut BySide<TcpStream>, sent: &Turns, arrives: &Turns) {
    for ((from, bytes), (_, expected)) in sent.iter().zip(arrives) {
        bytes
            .chunks(11)
            .for_each(|piece| ends[*from].write_all(piece).unwrap());
        let mut got = vec![0; expected.len()];
        ends[from.other()].read_exact(&mut got).unwrap();
        assert_eq!(&got, expected);
    }
}

fn swapping() -> Settings {
    Settings {
        keys: Keyring {
            proxy: vec![PROXY_KEY.clone()],
            server: vec![SERVER_KEY.public()],
        },
        ..Settings::default()
    }
}

fn by_name(upstream: SocketAddr) -> Route {
    Route::rewriting(&format!("127.0.0.1:0=localhost:{}", upstream.port())).unwrap()
}

#[test]
fn a_login_under_the_proxys_key_arrives_under_the_servers() {
    let rig = Rig::new(swapping());
    for name in ["751", "osrs-240"] {
        let [sent, arrives] = [&PROXY_KEY, &SERVER_KEY].map(|key| {
            let login = LogIn {
                key: Some(key.public()),
                ..LogIn::default()
            };
            Talk::new(Protocol::builtin(name).unwrap(), login)
                .varp(1, 2)
                .turns
                .clone()
        });
        play(&mut rig.connect(), &sent, &arrives);
    }
    assert_eq!(packets(&rig.finish()).len(), 2);
}

#[test]
fn account_creation_and_social_logins_are_swapped_too() {
    let rig = Rig::new(swapping());
    let protocol = Protocol::builtin("742").unwrap();
    let world_header = json!({ "revision": 742, "reconnect": 0 });
    for (opcode, header, details) in [
        (28, json!({ "revision": 742 }), &[5; 40][..]),
        (29, json!({ "revision": 742 }), &[]),
        (29, world_header, &[]),
    ] {
        let [sent, arrives] = [&PROXY_KEY, &SERVER_KEY].map(|key| {
            let fields = json!({ "header": header, "rsa": { "magic": 10, "seed": [1, 2, 3, 4] } });
            let login = login_block::build(
                opcode,
                &protocol.login.requests[&opcode],
                &fields,
                details,
                Some(key),
                true,
            )
            .unwrap();
            vec![(Client, login), (Server, vec![2]), (Client, vec![30, 0, 0])]
        });
        play(&mut rig.connect(), &sent, &arrives);
    }
    assert_eq!(findings(&rig.finish(), "not-a-game-login").len(), 3);
}

#[test]
fn random_bytes_in_equal_bytes_out_and_a_half_close_is_passed_on() {
    let rig = Rig::routed(swapping(), by_name);
    let mut rng = StdRng::seed_from_u64(26);
    let logged_in = Talk::world("osrs-240").turns;
    for opening in [
        vec![],
        vec![(Client, vec![14])],
        vec![(Client, vec![15, 0, 0, 0, 1]), (Server, vec![0])],
        logged_in,
    ] {
        let mut ends = rig.connect();
        play(&mut ends, &opening, &opening);
        for from in Side::BOTH {
            let (noise, mut got): (Vec<u8>, _) =
                ((0..200_000).map(|_| rng.random()).collect(), Vec::new());
            thread::scope(|scope| {
                scope.spawn(|| {
                    (&ends[from])
                        .write_all(&noise)
                        .and_then(|()| ends[from].shutdown(Shutdown::Write))
                        .unwrap()
                });
                (&ends[from.other()]).read_to_end(&mut got).unwrap();
            });
            assert!(got == noise);
        }
    }
    assert!(findings(&rig.finish(), "decoder-failed").is_empty());
}

#[test]
fn routed_hosts_are_rewritten_with_their_lengths_and_others_are_warned_of() {
    let protocol = Protocol::builtin("742").unwrap();
    let lobby = |host: &str, isaac| {
        let login = LogIn {
            opcode: 19,
            isaac,
            fields: json!({ "response": { "world_host": host } }),
            ..LogIn::default()
        };
        let mut talk = Talk::new(protocol.clone(), login);
        let worlds = json!({ "version": 2, "full": 1, "world_count": 2, "worlds": [{ "host": host }, { "host": "far.test" }] });
        let list = protocol
            .layout("world_list")
            .unwrap()
            .encode(&worlds)
            .unwrap();
        let opcode = protocol.tables[Server].named("WORLD_LIST").unwrap().opcode;
        talk.send_payload(Server, opcode, &[&[0], &list[..18]].concat())
            .send_payload(Server, opcode, &[&[1], &list[18..]].concat());
        let second = talk.turns.pop().unwrap().1;
        talk.turns.last_mut().unwrap().1.extend(second);
        talk.varp(1, 2)
            .send(Server, "WORLD_HOP", json!({ "world": 2, "host": host }))
            .varp(3, 4)
            .turns
            .clone()
    };
    let rig = Rig::with_long_host();
    for isaac in [true, false] {
        play(
            &mut rig.connect(),
            &lobby("127.000.000.001", isaac),
            &lobby("127.0.0.1", isaac),
        );
    }
    let records = rig.finish();
    let steps: Vec<_> = findings(&records, "unrouted-host")
        .iter()
        .map(|finding| finding.next_step.clone().unwrap())
        .collect();
    assert!(
        steps.len() == 1 && steps[0].contains("--route 127.0.0.2:43594=far.test:43594"),
        "{steps:?}"
    );

    let plain = Rig::routed(settings(), |upstream| {
        Route::new("127.0.0.1:0", &format!("localhost:{}", upstream.port())).unwrap()
    });
    play(
        &mut plain.connect(),
        &lobby("localhost", true),
        &lobby("localhost", true),
    );
}

#[test]
fn a_packet_group_keeps_a_true_count_when_a_hop_in_it_is_rewritten() {
    let group = |host: &str| {
        let mut talk = Talk::world("osrs-240");
        (0..12).for_each(|id| _ = talk.varp(id, 70_000));
        let start = talk.turns.len();
        // An opcode, a length, the host with its end, the world and the flags.
        talk.send(
            Server,
            "PACKET_GROUP_START",
            json!({ "length": 2 + host.len() + 7 }),
        );
        talk.send(Server, "LOGOUT_TRANSFER", json!({ "host": host }))
            .varp(1, 2);
        let burst: Vec<u8> = talk
            .turns
            .drain(start..)
            .flat_map(|(_, bytes)| bytes)
            .collect();
        talk.send_bytes(Server, &burst).turns.clone()
    };
    let rig = Rig::with_long_host();
    play(
        &mut rig.connect(),
        &group("127.000.000.001"),
        &group("127.0.0.1"),
    );
}

#[test]
fn the_master_index_is_signed_again_only_when_asked_and_a_shared_key_suggests_it() {
    let js5 = |key: &runetap::crypto::Key| {
        let master = MasterIndex::build(&[[0; 0]; 9], |digest| {
            key.decrypt(&[&[10], &digest[..]].concat()).unwrap()
        })
        .unwrap();
        let response = js5_framing::response(
            Family::Rs2,
            255,
            255,
            &container::pack(&master, Compression::None),
            false,
        );
        let hello = vec![15, 9, 0, 0, 2, 239, 0, 0, 0, 1, 0];
        let request = js5_framing::request(Family::Rs2, 255, 255, true);
        vec![
            (Client, hello),
            (Server, vec![0; 101]),
            (Client, request),
            (Server, response),
        ]
    };
    for (resigns_js5, signer, suggestions) in [(true, &PROXY_KEY, 0), (false, &SERVER_KEY, 1)] {
        let rig = Rig::new(Settings {
            resigns_js5,
            ..swapping()
        });
        play(&mut rig.connect(), &js5(&SERVER_KEY), &js5(signer));
        assert_eq!(findings(&rig.finish(), "js5-shared-key").len(), suggestions);
    }
}

#[test]
fn a_reset_a_stalled_login_and_a_peer_that_never_reads_harm_no_other_connection() {
    let rig = Rig::new(swapping());
    let mut stalled = rig.connect();
    let mut deaf = rig.connect();
    let reset = rig.connect();
    stalled[Client].write_all(&[14, 16, 1]).unwrap();
    deaf[Server].set_nonblocking(true).unwrap();
    while deaf[Server].write(&[0; 1 << 16]).is_ok() {}
    let BySide([client, mut server]) = reset;
    socket2::SockRef::from(&client)
        .set_linger(Some(Duration::ZERO))
        .unwrap();
    drop(client);
    assert!(matches!(server.read(&mut [0]), Ok(0) | Err(_)));

    let turns = Talk::world("751").varp(1, 2).turns.clone();
    play(&mut rig.connect(), &turns, &turns);
    stalled[Client].shutdown(Shutdown::Write).unwrap();
    let mut held = Vec::new();
    stalled[Server].read_to_end(&mut held).unwrap();
    assert_eq!(held, [14, 16, 1]);
    let records = rig.finish();
    assert!(
        records
            .iter()
            .any(|record| record.conn == Some(3) && record.body.summary().contains("reset"))
    );
}

#[test]
fn a_dead_upstream_is_named_with_the_next_step() {
    // Bound, so that no other test takes its port, but not listening.
    let dead = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    dead.bind(&"127.0.0.1:0".parse::<SocketAddr>().unwrap().into())
        .unwrap();
    let address = dead.local_addr().unwrap().as_socket().unwrap().to_string();
    let rig = Rig::routed(settings(), |_| Route::new("0", &address).unwrap());
    assert_eq!(
        TcpStream::connect(rig.address)
            .unwrap()
            .read(&mut [0])
            .unwrap(),
        0
    );
    let records = rig.finish();
    assert!(
        findings(&records, "upstream-refused")[0]
            .message
            .contains(&address)
    );
}

#[test]
fn a_busy_port_prints_both_fixes_and_leaves_no_capture() {
    let folder = tempfile::tempdir().unwrap();
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = busy.local_addr().unwrap().to_string();
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let run = runetap(folder.path())
        .args([
            "proxy",
            "--listen",
            &busy,
            "--upstream",
            &upstream.local_addr().unwrap().to_string(),
        ])
        .output()
        .unwrap();
    let said = String::from_utf8(run.stderr).unwrap();
    assert!(
        run.status.code() == Some(2)
            && said.contains("move the server")
            && said.contains("point the client"),
        "{said}"
    );
    assert!(!folder.path().join("captures").exists());
}

/// The binary on a free port, and that port.
pub fn spawn(
    mut command: std::process::Command,
    upstream: &TcpListener,
) -> (std::process::Child, SocketAddr) {
    let upstream = upstream.local_addr().unwrap().to_string();
    let mut child = command
        .args(["proxy", "--listen", "0", "--upstream", &upstream])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut first = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut first)
        .unwrap();
    let address = first.split(' ').find_map(|word| word.parse().ok()).unwrap();
    (child, address)
}

#[test]
fn a_config_file_holds_the_options_and_a_killed_proxy_leaves_a_capture_that_opens() {
    let folder = tempfile::tempdir().unwrap();
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let inner = folder.path().join("src");
    std::fs::create_dir(&inner).unwrap();
    SERVER_KEY
        .save_pair(&folder.path().join("theirs"), false)
        .unwrap();
    std::fs::write(
        folder.path().join("runetap.toml"),
        "\u{feff}Server_Key = 'theirs/proxy.pem'\r\nupstream = 'flags.win.invalid:1'\r\n",
    )
    .unwrap();
    let (mut child, address) = spawn(runetap(&inner), &upstream);
    let turns = Talk::world("751").varp(1, 2).turns.clone();
    let mut ends = connect(address, &upstream);
    play(&mut ends, &turns, &turns);

    let captures = folder.path().join("captures");
    let capture = captures
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.extension().is_some())
        .unwrap();
    let written = || {
        Capture::open(&capture)
            .unwrap()
            .records()
            .unwrap()
            .iter()
            .any(|record| matches!(record.body, Body::Packet(_)))
    };
    assert!((0..2000).any(|_| written() || (thread::sleep(Duration::from_millis(10)), false).1));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(written() && captures.join(".gitignore").exists());
}

#[test]
fn the_demo_runs_in_an_empty_folder_and_its_quest_ends() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        runetap(folder.path())
            .args(["demo", "--capture", "demo.jsonl"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let capture = Capture::open(folder.path().join("demo.jsonl")).unwrap();
    let values = capture.context_at(u64::MAX).unwrap().values(None);
    let records = capture.records().unwrap();
    assert_eq!(
        (
            values.varbits[&runetap::demo::QUEST_STAGE.id],
            findings(&records, "").len()
        ),
        (4, 0)
    );
    let info = packets(&records)
        .into_iter()
        .find(|packet| packet.name.as_deref() == Some("PLAYER_INFO"))
        .unwrap();
    let appearance = &info.fields["updates"][0]["appearance"];
    assert_eq!(
        (
            &appearance["worn"]["pocket"]["obj"],
            &appearance["custom_weapon"]["worn_models"][0]["male"]
        ),
        (&json!(26000), &json!(70000))
    );
}

#[cfg(unix)]
#[test]
fn clients_wait_their_turn_when_file_descriptors_run_out() {
    let folder = tempfile::tempdir().unwrap();
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut limited = std::process::Command::new("sh");
    limited
        .args([
            "-c",
            "ulimit -n 20; exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_runetap"),
        ])
        .current_dir(folder.path());
    let (mut child, address) = spawn(limited, &upstream);
    let clients: Vec<_> = (0..15)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    for client in &clients {
        client
            .set_read_timeout(Some(PATIENCE))
            .and_then(|()| client.shutdown(Shutdown::Write))
            .unwrap();
    }
    thread::spawn(move || {
        upstream
            .incoming()
            .take(15)
            .for_each(|server| server.unwrap().write_all(b"hi").unwrap())
    });
    for mut client in &clients {
        let mut answer = String::new();
        client.read_to_string(&mut answer).unwrap();
        assert_eq!(answer, "hi");
    }
    child.kill().and_then(|()| child.wait()).unwrap();
}
