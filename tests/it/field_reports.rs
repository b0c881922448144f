//! What developers of private servers have reported in public, each on a small input of our own.

use std::collections::BTreeSet;
use std::sync::Arc;

use runetap::cache::{
    Compression, Definitions, GroupEntry, MasterIndex, ReferenceTable, Varbit, container,
};
use runetap::crypto::xtea;
use runetap::decode::{Decoder, Keyring, Settings, js5_framing};
use runetap::protocol::{Family, Protocol, Role, Then};
use runetap::record::{Body, Code, Fault, Finding, Open, Record, Severity};
use runetap::wire::Side::{Client, Server};
use serde_json::json;

use crate::desync::{IF_SETITEM, blamed, play, playing, read_back, send_faulty};
use crate::support::{
    LogIn, PROXY_KEY, SERVER_KEY, Talk, Turns, decode, findings, packets, runetap, settings,
    write_capture,
};

fn only<'a>(records: &'a [Record], code: &str) -> &'a Finding {
    let found = findings(records, code);
    assert_eq!(found.len(), 1, "{:#?}", findings(records, ""));
    found[0]
}

#[test]
fn a_pasted_client_error_is_explained_and_its_packet_found() {
    let mut talk = playing(true);
    let folder = tempfile::tempdir().unwrap();
    let offset = talk.offset(Server);
    talk.send_payload(Server, 6, &[1, 159, 255, 0])
        .varp(1, 2)
        .send_payload(Server, 6, &[1, 159, 255, 0]);
    write_capture(&folder.path().join("door.jsonl"), &talk.decode());
    let line = "Error: T2 - 6,124,115 - 4,3072,3090 - 1,-97,-1,0,";
    let output = runetap(folder.path())
        .args(["check", "door.jsonl", "--json", "--client-error", line])
        .output()
        .unwrap();
    let records: Vec<Record> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let finding = only(&records, "client-error");
    assert_eq!(
        (output.status.code(), finding.offset),
        (Some(1), Some(offset))
    );
    assert!(
        finding
            .message
            .ends_with("NPC_UPDATE (opcode 6), of 4 bytes")
    );
    let wanted = [
        "before it came IF_SETTEXT (opcode 124), and before that VARP_SMALL (opcode 115)",
        "the player stood at x 3072, z 3090",
        "its payload starts with 019fff00",
    ];
    assert_eq!(finding.evidence[..3], wanted);
}

#[test]
fn a_client_that_leaves_is_shown_its_last_packets_unless_it_was_logged_out() {
    let mut talk = playing(true);
    let records = talk.send_payload(Server, IF_SETITEM, &[0; 10]).decode();
    assert_eq!(
        only(&records, "client-left").evidence[4],
        "it was sent IF_SETITEM (opcode 112), length 10"
    );
    let logout = talk.protocol.tables[Server]
        .iter()
        .find(|def| def.role == Some(Role::Logout))
        .unwrap()
        .opcode;
    assert!(
        findings(
            &talk.send_payload(Server, logout, &[]).decode(),
            "client-left"
        )
        .is_empty()
    );
}

#[test]
fn a_client_packet_of_the_wrong_size_is_named_with_the_size_that_fits() {
    let mut talk = playing(true);
    let offset = send_faulty(&mut talk, Client, 41, &[3; 13], Fault::Longer(2));
    let finding = blamed(&mut talk, Client, offset);
    assert!(
        finding.message.starts_with("IF_ON_NPC (opcode 41)")
            && finding.message.ends_with("13 bytes; the server reads 11")
    );
    assert!(
        finding
            .next_step
            .unwrap()
            .ends_with("[client]\n41 = { size = 13 }")
    );
}

#[test]
fn a_packet_one_byte_short_is_blamed_and_not_the_garbage_after_it() {
    let mut talk = playing(true);
    let offset = talk.offset(Server);
    let finding = blamed(
        talk.send_payload(Server, IF_SETITEM, &[1; 9]),
        Server,
        offset,
    );
    assert_eq!(
        finding.message,
        "IF_SETITEM (opcode 112) at 0:00:00.066 was sent with 9 bytes; the client reads 10"
    );
}

#[test]
fn fixed_var_byte_and_var_short_are_told_apart_when_mixed_up() {
    let words = |size| match size {
        -1 => "a one-byte length (var-byte)",
        -2 => "a two-byte length (var-short)",
        _ => "a fixed size of 10 bytes",
    };
    for (opcode, right) in [(IF_SETITEM, 10), (111, -1), (124, -2)] {
        for wrong in [10, -1, -2].into_iter().filter(|&wrong| wrong != right) {
            let mut talk = playing(true);
            let offset = send_faulty(
                &mut talk,
                Server,
                opcode,
                b"Clans\0\x81\x7f\xff\0",
                Fault::Size(wrong),
            );
            let message = blamed(&mut talk, Server, offset).message;
            let wanted = (words(wrong), words(right));
            assert!(
                message.ends_with(&format!(
                    "sent with {}; the client reads it with {}",
                    wanted.0, wanted.1
                )),
                "{message}"
            );
        }
    }
}

#[test]
fn a_desync_late_in_a_long_session_is_still_located() {
    let mut talk = playing(true);
    play(&mut talk, 0..6000);
    let offset = talk.offset(Server);
    assert!(
        blamed(
            talk.send_payload(Server, IF_SETITEM, &[1; 8]),
            Server,
            offset
        )
        .message
        .contains("8 bytes")
    );
}

#[test]
fn a_length_that_wraps_and_a_fixed_packet_that_is_too_long_are_named() {
    for (opcode, length, words) in [
        (111, 300, "300 bytes, so its one-byte length wrapped"),
        (IF_SETITEM, 14, "14 bytes;"),
    ] {
        let mut talk = playing(true);
        let offset = talk.offset(Server);
        assert!(
            blamed(
                talk.send_payload(Server, opcode, &vec![b'a'; length]),
                Server,
                offset
            )
            .message
            .contains(words)
        );
    }
}

#[test]
fn masked_payloads_and_an_authenticator_code_keep_the_cipher_in_step() {
    let login = LogIn {
        fields: json!({ "response": { "trusted": 1 } }),
        ..LogIn::default()
    };
    let mut talk = Talk::new(Protocol::builtin("osrs-240").unwrap(), login);
    talk.writers[Server].spent = 4;
    let records = talk
        .varp(1, 2)
        .send(
            Server,
            "URL_OPEN",
            json!({ "url": "https://example.com/token" }),
        )
        .varp(3, 4)
        .decode();
    let seen: Vec<_> = packets(&records)
        .iter()
        .map(|packet| (packet.name.clone().unwrap(), packet.redacted))
        .collect();
    assert_eq!(
        seen,
        [
            ("VARP_LARGE".into(), false),
            ("URL_OPEN".into(), true),
            ("VARP_LARGE".into(), false)
        ]
    );
    assert!(findings(&records, "desync").is_empty());
}

/// A 727 JS5 connection.
struct Js5(Turns);

impl Js5 {
    fn greeting() -> Self {
        Self(vec![(
            Client,
            [&[15, 8][..], &727u32.to_be_bytes(), &[0, 0, 0, 1]].concat(),
        )])
    }

    fn accepted() -> Self {
        let sizes = Protocol::builtin("727")
            .unwrap()
            .layout("js5_accepted")
            .unwrap()
            .encode(&json!({}))
            .unwrap();
        Self(
            [
                Self::greeting().0,
                vec![(Server, [vec![0], sizes].concat())],
            ]
            .concat(),
        )
    }

    fn ask(mut self, archive: u8, group: u32) -> Self {
        self.0.push((
            Client,
            js5_framing::request(Family::Rs2, archive, group, true),
        ));
        self
    }

    fn fetch(self, archive: u8, group: u32, container: &[u8]) -> Self {
        let mut js5 = self.ask(archive, group);
        js5.0.push((
            Server,
            js5_framing::response(Family::Rs2, archive, group, container, false),
        ));
        js5
    }

    fn fetch_table(self, archive: u8, entry: GroupEntry) -> Self {
        let table = ReferenceTable {
            version: 1,
            groups: vec![entry],
        }
        .to_bytes();
        self.fetch(
            255,
            archive.into(),
            &container::pack(&table, Compression::Gzip),
        )
    }

    /// What is found while the connection stays open for that long.
    fn after(&self, seconds: u64) -> Vec<Record> {
        let mut decoder = Decoder::new(Arc::new(settings()));
        let conn = decoder.open(
            0,
            Open {
                client: String::new(),
                server: "127.0.0.1:43595".into(),
            },
        );
        self.0
            .iter()
            .for_each(|(from, bytes)| decoder.feed(conn, 0, *from, bytes));
        (0..=seconds).for_each(|second| decoder.tick(second * 1_000_000));
        decoder.journal().take_records()
    }
}

#[test]
fn a_corrupt_group_is_shown_with_both_crcs_and_its_retries() {
    let [good, bad] = [b"model", b"modem"].map(|data| container::pack(data, Compression::None));
    let first = Js5::accepted()
        .fetch_table(7, GroupEntry::new(3, &good, [0]))
        .fetch(7, 3, &bad);
    let mut again = Js5::accepted();
    again.0.push((Client, vec![4, 0x5a, 0, 0, 0, 0]));
    let again = again.fetch(7, 3, &bad);
    let found = read_back(&decode(settings(), [&first.0, &again.0, &again.0])).1;
    assert_eq!(
        found
            .iter()
            .map(|it| (it.code.as_str(), it.archive, it.group))
            .collect::<Vec<_>>(),
        [
            ("js5-crc", Some(7), Some(3)),
            ("js5-xor-ignored", Some(7), Some(3))
        ]
    );
    assert!([good, bad].iter().all(|container| {
        found[0]
            .message
            .contains(&crc32fast::hash(container).to_string())
    }));
    assert!(found[0].evidence[1].starts_with("retries so far: 2"));
}

/// A refused connection is the proxy's finding: see `a_dead_upstream_is_named_with_the_next_step`.
#[test]
fn a_silent_upstream_and_an_outdated_one_get_different_messages() {
    let mut js5 = Js5::greeting();
    assert!(findings(&js5.after(4), "").is_empty());
    assert_eq!(
        only(&js5.after(9), "upstream-silent").message,
        "127.0.0.1:43595 has not answered the client's handshake for 5 s"
    );
    assert_eq!(
        only(&decode(settings(), [&js5.0]), "upstream-silent").severity,
        Severity::Error
    );
    js5.0.push((Server, vec![6]));
    assert!(only(&js5.after(9), "").message.contains("out of date"));
}

#[test]
fn a_withheld_response_is_listed_with_its_age() {
    let js5 = Js5::accepted()
        .ask(7, 3)
        .fetch(7, 4, &container::pack(b"model", Compression::None));
    assert!(findings(&js5.after(9), "").is_empty());
    assert_eq!(
        only(&js5.after(30), "js5-unanswered").message,
        "the urgent request for group 7/3 had no answer after 10.0 s"
    );
    assert_eq!(
        only(&decode(settings(), [&js5.0]), "js5-unanswered").group,
        Some(3)
    );
}

#[test]
fn a_wrong_key_is_told_with_the_fingerprint_of_each_key() {
    let keys = Keyring {
        proxy: vec![PROXY_KEY.clone()],
        server: vec![SERVER_KEY.public()],
    };
    let records = decode(
        Settings { keys, ..settings() },
        [&Talk::world("727").varp(1, 2).turns],
    );
    let evidence = only(&records, "wrong-key").evidence.join("\n");
    assert!(evidence.contains("about 1024 bits") || evidence.contains("about 1008 bits"));
    assert!(evidence.contains(&format!("the proxy's key is {}", PROXY_KEY.fingerprint())));
    assert!(evidence.contains(&format!("the server's key is {}", SERVER_KEY.fingerprint())));
}

#[test]
fn cache_crcs_are_compared_by_archive_and_all_differing_is_told_from_one() {
    let tables = [1, 2, 3].map(|version| {
        container::pack(
            &ReferenceTable {
                version,
                groups: Vec::new(),
            }
            .to_bytes(),
            Compression::None,
        )
    });
    let master = MasterIndex::build(&tables, |indexed| [&[10], &indexed[..]].concat()).unwrap();
    let js5 = Js5::accepted().fetch(255, 255, &container::pack(&master, Compression::None));
    let [a, b, c] = tables.map(|table| crc32fast::hash(&table));
    let found = |crcs: [u32; 3], response| {
        let login = LogIn {
            response,
            fields: json!({ "details": { "crcs": crcs } }),
            ..LogIn::default()
        };
        read_back(&decode(
            settings(),
            [
                &js5.0,
                &Talk::new(Protocol::builtin("727").unwrap(), login).turns,
            ],
        ))
        .1
    };
    assert!(
        found([7, 8, 9], 6)[0]
            .message
            .starts_with("all 3 cache CRCs")
    );
    let one = &found([a, 8, c], 2)[0];
    assert!(one.message.ends_with("archive 1") && one.severity == Severity::Warning);
    assert_eq!(
        one.evidence,
        [format!(
            "archive 1: the client has 8, the master index lists {b}"
        )]
    );
    assert!(found([a, b, c], 6)[0].evidence[1].ends_with("points to the revision"));
    assert!(found([a, b, 0], 2).is_empty());
}

#[test]
fn every_refusal_has_words_and_a_next_step() {
    let protocol = Protocol::builtin("751").unwrap();
    for (&response, def) in protocol
        .login
        .responses
        .iter()
        .filter(|(_, def)| def.then == Then::Close)
    {
        let records = Talk::new(
            protocol.clone(),
            LogIn {
                response,
                key: None,
                ..LogIn::default()
            },
        )
        .decode();
        let finding = only(&records, "login-refused");
        assert!(
            finding.message.ends_with(&def.text)
                && !def.text.is_empty()
                && finding.next_step.is_some()
        );
    }
}

#[test]
fn a_lobby_that_no_world_follows_is_noted() {
    let lobby = Talk::new(
        Protocol::builtin("727").unwrap(),
        LogIn {
            opcode: 19,
            ..LogIn::default()
        },
    )
    .turns;
    assert_eq!(
        read_back(&decode(settings(), [&lobby])).1[0].code.as_str(),
        "no-world-connection"
    );
    assert!(
        read_back(&decode(settings(), [&lobby, &Talk::world("727").turns]))
            .1
            .is_empty()
    );
}

#[test]
fn values_that_the_cache_has_no_room_for_are_warned_of() {
    let varbits = vec![Varbit {
        id: 5,
        varp: 9,
        lsb: 2,
        msb: 4,
    }];
    let settings = Settings {
        definitions: Definitions {
            varbits,
            varp_count: Some(100),
            ..Definitions::default()
        },
        ..settings()
    };
    let mut talk = Talk::world("727");
    [7, 8, 9].iter().for_each(|value| {
        _ = talk.send(Server, "VARBIT_SMALL", json!({ "id": 5, "value": value }))
    });
    let records = decode(settings, [&talk.varp(99, 1).varp(100, 1).turns]);
    assert!(
        only(&records, "varbit-too-wide")
            .message
            .starts_with("varbit 5 was sent 8, which does not fit its 3 bits")
    );
    assert_eq!(
        only(&records, "varp-out-of-range").message,
        "varp 100 was set, but the cache has only 100 varps"
    );
}

#[test]
fn map_keys_that_are_zero_or_do_not_open_their_group_are_flagged() {
    let key = [1, 2, 3, 4];
    let mut locs = container::pack(&[9; 200], Compression::Gzip);
    xtea::encipher(&mut locs[5..], key);
    let entry = GroupEntry {
        name_hash: Some(ReferenceTable::name_hash("l50_49")),
        ..GroupEntry::new(8, &locs, [0])
    };
    let table = Js5::accepted().fetch_table(5, entry).0;
    let group = Js5::accepted().fetch(5, 8, &locs).0;
    let world = |key: [i32; 4]| {
        let map = json!({ "zone_x": 400, "zone_z": 400, "keys": [[5, 5, 5, 5], [6, 6, 6, 6], key, [7, 7, 7, 7]] });
        Talk::world("727").send(Server, "REGION", map).turns.clone()
    };
    let right = decode(settings(), [&table, &world(key), &group]);
    assert!(
        findings(&right, "map-key-wrong").is_empty()
            && packets(&right)[0].fields["keys"][2] == json!(key)
    );
    let wrong = decode(settings(), [&table, &world([4, 3, 2, 1]), &group]);
    assert_eq!(
        only(&wrong, "map-key-wrong").message,
        "the key for map square 50_49 (region 12849) does not open its group"
    );
    assert!(
        only(
            &decode(settings(), [&table, &group, &world([0; 4])]),
            "map-key-wrong"
        )
        .message
        .contains("is zeros")
    );
    let unseen = decode(settings(), [&world([0; 4])]);
    assert_eq!(
        only(&unseen, "map-key-zero").evidence,
        ["squares 50_49 (region 12849)"]
    );
    assert!(unseen.iter().all(
        |record| !matches!(&record.body, Body::Finding(it) if it.severity == Severity::Error)
    ));
}

#[test]
fn the_manual_lists_every_finding_code_and_no_other() {
    let manual = include_str!("../../docs/findings.md");
    let listed: BTreeSet<_> = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next())
        .collect();
    assert_eq!(listed, Code::ALL.iter().map(Code::as_str).collect());
}

#[test]
fn a_crash_line_needs_no_mark_before_its_numbers() {
    let parsed = |line: &str| {
        line.parse::<runetap::analysis::client_error::ClientError>()
            .unwrap()
    };
    let marked = parsed("T2 - 79,0,0 - 88,3222,3218 - 1,-126,4,");
    assert_eq!(
        parsed("[Client] ERROR - Game crash: 79,0,0,88,3222,3218,1,-126,4,"),
        marked
    );
    assert_eq!(parsed("79,0,0 88,3222,3218 1,-126,4,"), marked);
}
