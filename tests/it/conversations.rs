//! Whole conversations through the decoder, with no sockets.

use std::sync::Arc;

use rand::prelude::*;
use runetap::cache::{Definitions, Varbit};
use runetap::capture::Context;
use runetap::crypto::Key;
use runetap::decode::{Decoder, Settings, js5_framing};
use runetap::privacy::Unknown;
use runetap::protocol::{Family, Protocol};
use runetap::record::{Body, Login, Open, Opener, Record, Severity, VarKind};
use runetap::wire::BySide;
use runetap::wire::Side::{self, Client, Server};
use runetap::wire::base37;
use serde_json::json;

use crate::support::*;

const CASES: [&str; 8] = [
    "751-lobby-isaac",
    "751-world",
    "751-js5-xor",
    "742-reconnect",
    "727-world",
    "osrs-1-no-crypto",
    "osrs-235-reconnect",
    "osrs-240-fields",
];

fn login_of(records: &[Record]) -> &Login {
    records
        .iter()
        .find_map(|record| {
            if let Body::Login(login) = &record.body {
                Some(login)
            } else {
                None
            }
        })
        .unwrap()
}

fn bodies(records: Vec<Record>) -> Vec<Body> {
    let timeless = |mut body| {
        if let Body::Js5Response(response) = &mut body {
            response.wait_us = None;
        }
        body
    };
    records
        .into_iter()
        .map(|record| timeless(record.body))
        .collect()
}

fn recut(turns: &Turns, longest: usize, rng: &mut StdRng) -> Turns {
    let pieces = turns.iter().flat_map(|(side, bytes)| {
        bytes
            .chunks(rng.random_range(1..=longest))
            .map(|piece| (*side, piece.to_vec()))
    });
    pieces.collect()
}

fn context(records: &[Record]) -> Context {
    let mut context = Context::default();
    records
        .iter()
        .for_each(|record| context.apply_record(record));
    context
}

fn with_varbits(settings: Settings, varbits: &[(u32, u32, u8, u8)]) -> Settings {
    let varbits = varbits
        .iter()
        .map(|&(id, varp, lsb, msb)| Varbit { id, varp, lsb, msb })
        .collect();
    Settings {
        definitions: Definitions {
            varbits,
            ..Definitions::default()
        },
        ..settings
    }
}

#[test]
fn every_revision_is_told_from_its_login_and_its_varps_are_read() {
    for name in Protocol::builtin_names() {
        let records = decode(
            settings(),
            [&Talk::world(name).varp(7, -500_000).varp(8, 1).turns],
        );
        assert_eq!(
            (
                login_of(&records).protocol.as_str(),
                login_of(&records).username.as_str()
            ),
            (name, "alice b")
        );
        assert_eq!(
            context(&records).values(None).varps,
            [(7, -500_000), (8, 1)].into(),
            "{name}"
        );
        assert!(
            findings(&records, "")
                .iter()
                .all(|finding| finding.severity == Severity::Info),
            "{name}: {:?}",
            findings(&records, "")
        );
    }
}

#[test]
fn a_thousand_random_logins_open_whatever_the_length_of_their_rsa_block() {
    let mut rng = StdRng::seed_from_u64(15);
    let mut lengths = std::collections::BTreeSet::new();
    // A block shorter than the modulus comes once in 200 logins, so the keys have sizes that differ by a byte.
    let keys = [512, 520, 528].map(|bits| Key::generate(bits).unwrap());
    let protocols = ["751", "742", "727", "osrs-1"].map(|name| Protocol::builtin(name).unwrap());
    let server = Key::generate(640).unwrap();
    for _ in 0..1000 {
        let key = keys.choose(&mut rng).unwrap();
        let protocol = protocols.choose(&mut rng).unwrap();
        let word = |rng: &mut StdRng, most| {
            (0..rng.random_range(1..=most))
                .map(|_| rng.random_range('a'..='z'))
                .collect::<String>()
        };
        let username = word(&mut rng, 12);
        let password = word(&mut rng, 20);
        let login = LogIn {
            username,
            password,
            seed: rng.random(),
            key: Some(key.public()),
            isaac: rng.random(),
            ..LogIn::default()
        };
        let mut talk = Talk::new(protocol.clone(), login.clone());
        let values: Vec<i32> = (0..rng.random_range(3..6)).map(|_| rng.random()).collect();
        values
            .iter()
            .for_each(|&value| _ = talk.varp(rng.random_range(1..2000), value));
        let header = protocol.login.requests[&16].header.fixed_size().unwrap();
        lengths.insert(talk.turns[2].1[3 + header + 1]);

        let keys = runetap::decode::Keyring {
            proxy: vec![key.clone()],
            server: vec![server.public()],
        };
        let records = decode(
            Settings {
                keys,
                ..Settings::default()
            },
            [&talk.turns],
        );
        let found = login_of(&records);
        assert_eq!(
            (found.seed, &found.username, found.opened_with),
            (login.seed, &login.username, Opener::ProxyKey)
        );
        let decoded: Vec<_> = packets(&records)
            .iter()
            .map(|packet| packet.fields["value"].as_i64().unwrap() as i32)
            .collect();
        assert_eq!(
            decoded, values,
            "{} with the seed {:?}, ISAAC {}",
            protocol.name, login.seed, login.isaac
        );
    }
    assert!(
        (64..=67).all(|length| lengths.contains(&length)),
        "{lengths:?}"
    );
}

#[test]
fn no_wrong_key_opens_a_login_by_accident() {
    let wrong = Key::generate(512).unwrap();
    let mut rng = StdRng::seed_from_u64(256);
    let protocol = Protocol::builtin("751").unwrap();
    let right = Key::generate(512).unwrap();
    let keys = runetap::decode::Keyring {
        proxy: Vec::new(),
        server: vec![wrong],
    };
    for _ in 0..2000 {
        let talk = Talk::new(
            protocol.clone(),
            LogIn {
                seed: rng.random(),
                key: Some(right.public()),
                ..LogIn::default()
            },
        );
        assert!(
            runetap::decode::login_block::open(
                &protocol,
                &protocol.login.requests[&16],
                &talk.turns[2].1[3..],
                &keys
            )
            .is_err()
        );
    }
}

#[test]
fn each_cipher_may_be_switched_off_without_being_told() {
    for (name, switches) in ["751", "osrs-1", "osrs-240"]
        .into_iter()
        .flat_map(|name| (0..8).map(move |bits| (name, bits)))
    {
        let [rsa, xtea, isaac] = [1, 2, 4].map(|bit| switches & bit != 0);
        let login = LogIn {
            key: rsa.then(|| SERVER_KEY.clone()),
            xtea,
            isaac,
            ..LogIn::default()
        };
        let records = decode(
            settings(),
            [&Talk::new(Protocol::builtin(name).unwrap(), login)
                .varp(1, 2)
                .varp(3, 4)
                .turns],
        );
        let found = login_of(&records);
        assert_eq!(
            (
                found.opened_with == Opener::ServerKey,
                found.xtea,
                found.username.as_str()
            ),
            (rsa, xtea, "alice b")
        );
        assert_eq!(
            context(&records).values(None).varps,
            [(1, 2), (3, 4)].into(),
            "{name} {switches}"
        );
    }
}

#[test]
fn a_base_37_name_and_a_private_servers_extra_fields_do_not_end_decoding() {
    let packed = json!({ "details": { "name_form": 0, "username": base37::encode("Zezima 2") } });
    let talk = Talk::new(
        Protocol::builtin("751").unwrap(),
        LogIn {
            fields: packed,
            ..LogIn::default()
        },
    );
    assert_eq!(login_of(&talk.decode()).username, "zezima_2");

    let theirs = Protocol::parse(
        "theirs",
        "extends = \"751\"\n[layouts]\nlogin_extra = \"pin:str\"",
    )
    .unwrap();
    let mut talk = Talk::new(
        Arc::new(theirs),
        LogIn {
            fields: json!({ "details": { "pin": "my-own-token" } }),
            ..LogIn::default()
        },
    );
    let records = decode(settings(), [&talk.varp(1, 2).turns]);
    assert_eq!(
        (
            login_of(&records).username.as_str(),
            packets(&records).len()
        ),
        ("alice b", 1)
    );
    assert_eq!(findings(&records, "login-extra-fields").len(), 1);
    assert!(
        !json!(records)
            .to_string()
            .contains(&const_hex::encode("-own-"))
    );
}

#[test]
fn any_cutting_of_the_same_bytes_gives_the_same_records() {
    let mut own = Talk::world("osrs-240");
    own.varp(1, 2)
        .send(Client, "NO_TIMEOUT", json!({}))
        .send(Server, "URL_OPEN", json!({ "url": "https://a.test" }))
        .varp(3, 4);
    assert_cutting_changes_nothing([(settings(), vec![own.turns])]);
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn any_cutting_of_a_recorded_session_gives_the_same_records() {
    assert_cutting_changes_nothing(CASES.map(recorded));
}

fn assert_cutting_changes_nothing(sessions: impl IntoIterator<Item = (Settings, Vec<Turns>)>) {
    let mut rng = StdRng::seed_from_u64(28);
    for (settings, connections) in sessions {
        // All at one time, since a packet that takes long to arrive casts doubt on those before it.
        let decoded =
            |connections: &[Turns]| bodies(parsed(&lines_every(0, settings.clone(), connections)));
        let whole = decoded(&connections);
        for longest in [1, 7, 600] {
            let cut: Vec<_> = connections
                .iter()
                .map(|turns| recut(turns, longest, &mut rng))
                .collect();
            let cut = decoded(&cut);
            assert_eq!(
                cut.iter().zip(&whole).find(|(cut, whole)| cut != whole),
                None
            );
            assert_eq!(cut.len(), whole.len());
        }
    }
}

#[test]
fn any_interleaving_of_the_two_directions_decodes_the_same() {
    let mut talk = Talk::world("751");
    (0..30).for_each(|id| {
        _ = talk
            .varp(id, 9)
            .send(Client, "WORLD_LIST_REQUEST", json!({ "checksum": id }))
    });
    let by_side = |turns: &Turns| {
        let records = decode(settings(), [turns]);
        Side::BOTH.map(|side| {
            packets(&records)
                .into_iter()
                .filter(|packet| packet.from == side)
                .cloned()
                .collect::<Vec<_>>()
        })
    };
    let expected = by_side(&talk.turns);
    assert_eq!(expected.each_ref().map(Vec::len), [30, 30]);
    for first in Side::BOTH {
        let mut turns = talk.turns.clone();
        turns[1..].sort_by_key(|(side, _)| *side != first);
        assert_eq!(by_side(&turns), expected);
    }
}

#[test]
fn a_login_reply_and_the_first_packet_may_be_split_at_any_byte() {
    let mut turns = Talk::world("osrs-235").varp(173, 1).turns.clone();
    let joined: Vec<u8> = turns.drain(3..).flat_map(|(_, bytes)| bytes).collect();
    assert_eq!(joined[..2], [2, 37]);
    for at in 0..joined.len() {
        let turns = [
            turns.clone(),
            vec![
                (Server, joined[..at].to_vec()),
                (Server, joined[at..].to_vec()),
            ],
        ]
        .concat();
        assert_eq!(packets(&decode(settings(), [&turns]))[0].fields["id"], 173);
    }
}

#[test]
fn an_empty_packet_at_the_end_of_a_read_is_recorded_at_once() {
    let mut talk = Talk::world("751");
    (0..8).for_each(|id| _ = talk.varp(id, 1));
    let mut decoder = Decoder::new(Arc::new(settings()));
    let conn = decoder.open(0, Open::default());
    talk.send(Client, "KEEPALIVE", json!({}))
        .turns
        .iter()
        .for_each(|(from, bytes)| decoder.feed(conn, 0, *from, bytes));
    assert_eq!(
        packets(&decoder.journal().take_records())
            .last()
            .unwrap()
            .name
            .as_deref(),
        Some("KEEPALIVE")
    );
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn js5_groups_at_every_block_edge_match_the_openrs2_fixtures() {
    let folder = shared("vectors/openrs2/js5-framing");
    for (length, prefetch) in [509, 510, 1020, 1021, 1531, 1532]
        .into_iter()
        .flat_map(|length| [(length, false), (length, true)])
    {
        let container = std::fs::read(folder.join(format!("{length}.dat"))).unwrap();
        let framed = std::fs::read(folder.join(format!(
            "{length}-{}.dat",
            if prefetch { "prefetch" } else { "urgent" }
        )))
        .unwrap();
        assert_eq!(
            js5_framing::response(Family::Osrs, 2, 3, &container, prefetch),
            framed
        );
        let turns = vec![
            (Client, vec![15, 0, 0, 0, 1, 1, 2, 0, 3]),
            (Server, [&[0], &framed[..], &framed[..]].concat()),
        ];
        let found = decode(settings(), [&turns])
            .into_iter()
            .filter_map(|record| match record.body {
                Body::Js5Response(got) => Some((got.length as usize, got.crc, got.prefetch)),
                _ => None,
            });
        assert_eq!(
            found.collect::<Vec<_>>(),
            [(length, crc32fast::hash(&container), prefetch); 2]
        );
    }
}

#[test]
fn an_unknown_first_byte_is_explained_and_kept_only_when_asked() {
    let turns = vec![(Client, b"GET /".to_vec()), (Server, b"no".to_vec())];
    for (unknown, expected) in [
        (Unknown::Withhold, None),
        (Unknown::Keep, Some(&b"GET /"[..])),
    ] {
        let records = decode(
            Settings {
                unknown,
                ..settings()
            },
            [&turns],
        );
        assert!(
            findings(&records, "unknown-service")[0]
                .message
                .contains("71")
        );
        let kept = records.iter().find_map(|record| match &record.body {
            Body::Bytes(run) if run.from == Client => Some((run.length, run.payload.as_deref())),
            _ => None,
        });
        assert_eq!(kept, Some((5, expected)));
    }
}

#[test]
fn an_unknown_revision_is_explained_and_its_bytes_are_kept() {
    let future =
        Arc::new(Protocol::parse("future", "extends = \"osrs-240\"\nrevision = 299").unwrap());
    let records = decode(
        settings(),
        [&Talk::new(future, LogIn::default()).varp(1, 2).turns],
    );
    assert!(
        findings(&records, "unknown-revision")[0]
            .next_step
            .as_ref()
            .unwrap()
            .contains("extends = \"osrs-240\"")
    );
    assert!(packets(&records).is_empty());
    assert!(
        records
            .iter()
            .any(|record| matches!(&record.body, Body::Bytes(kept) if kept.length == 7 && kept.payload.is_some()))
    );
}

#[test]
fn small_varps_are_sign_extended_and_large_ones_are_not() {
    let mut talk = Talk::world("751");
    [-128, 127, 200].iter().for_each(|value| {
        _ = talk.send(Server, "VARP_SMALL", json!({ "id": 65535, "value": value }))
    });
    [-129, 128, 255, i32::MIN]
        .iter()
        .for_each(|&value| _ = talk.varp(65535, value));
    let records = decode(
        with_varbits(settings(), &[(1, 65535, 31, 31), (2, 65535, 0, 31)]),
        [&talk.turns],
    );
    let seen = |var, id| {
        packets(&records)
            .iter()
            .flat_map(|p| &p.changes)
            .filter(|c| (c.var, c.id) == (var, id))
            .map(|c| c.new.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        seen(VarKind::Varp, 65535),
        [-128, 127, -56, -129, 128, 255, i32::MIN]
    );
    assert_eq!(seen(VarKind::Varbit, 2), seen(VarKind::Varp, 65535));
    assert_eq!(seen(VarKind::Varbit, 1), [1, 0, 1, 0, 1]);
}

#[test]
fn varp_and_varbit_packets_update_one_store() {
    let mut talk = Talk::world("742");
    talk.varp(9, 0x21)
        .send(Server, "VARBIT_SMALL", json!({ "id": 2, "value": 7 }));
    let values = context(&decode(
        with_varbits(settings(), &[(1, 9, 0, 3), (2, 9, 4, 7)]),
        [&talk.turns],
    ))
    .values(None);
    assert_eq!(
        (values.varps, values.varbits),
        ([(9, 0x71)].into(), [(1, 1), (2, 7)].into())
    );
}

#[test]
fn a_file_adds_64_bit_varps() {
    let file = "extends = \"osrs-240\"\n[server]\n200 = { name = \"VARP_LONG\", size = 10, sets = \"varp\", \
                fields = \"high:i32_badc low:u32_badc id:u16 value = high << 32 | low\" }";
    let mut talk = Talk::new(
        Arc::new(Protocol::parse("241", file).unwrap()),
        LogIn::default(),
    );
    let records = talk
        .send(
            Server,
            "VARP_LONG",
            json!({ "high": 1 << 30, "low": 5, "id": 7 }),
        )
        .decode();
    assert_eq!(
        packets(&records)[0].changes[0].new,
        ((1i64 << 62) + 5).to_string()
    );
    assert_eq!(context(&records).value(VarKind::Varp, 7), (1 << 62) + 5);
}

#[test]
fn a_reconnect_keeps_the_variables_while_the_old_socket_still_sends_and_a_fresh_login_clears_them()
{
    let again = LogIn {
        opcode: 18,
        response: 15,
        seed: [9; 4],
        fields: json!({ "rsa": { "previous_seed": [1, -2, 3, 4] } }),
        ..LogIn::default()
    };
    let mut old = Talk::world("osrs-235");
    let mut new = Talk::new(Protocol::builtin("osrs-235").unwrap(), again);
    (0..12).for_each(|_| _ = (old.varp(1, 10), new.varp(2, 20)));
    let late = old.varp(3, 30).turns.pop().unwrap();
    let mut decoder = Decoder::new(Arc::new(settings()));
    let play = |decoder: &mut Decoder, turns: &Turns| {
        let conn = decoder.open(0, Open::default());
        turns
            .iter()
            .for_each(|(from, bytes)| decoder.feed(conn, 0, *from, bytes));
    };
    play(&mut decoder, &old.turns);
    play(&mut decoder, &new.turns);
    decoder.feed(1, 0, late.0, &late.1);
    let mut records = decoder.journal().take_records();
    assert_eq!(
        context(&records).values(None).varps,
        [(1, 10), (2, 20), (3, 30)].into()
    );
    play(&mut decoder, &Talk::world("osrs-235").varp(4, 40).turns);
    decoder.finish(0);
    records.extend(decoder.journal().take_records());
    assert_eq!(context(&records).values(None).varps, [(4, 40)].into());
}

#[test]
fn packet_lines_are_what_serde_would_write() {
    let own = Talk::world("742")
        .varp(9, 1)
        .send(
            Server,
            "VARCSTR_SMALL",
            json!({ "id": 1, "value": "\"é\u{1b}" }),
        )
        .turns
        .clone();
    assert_lines_are_serdes([(settings(), vec![own])]);
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn the_lines_of_recorded_sessions_are_what_serde_would_write() {
    assert_lines_are_serdes(CASES.map(recorded));
}

fn assert_lines_are_serdes(sessions: impl IntoIterator<Item = (Settings, Vec<Turns>)>) {
    for (settings, connections) in sessions {
        let mut again = Vec::new();
        decode(settings.clone(), &connections)
            .iter()
            .for_each(|record| record.write_line(&mut again));
        assert!(again == lines(settings, &connections));
    }
}

#[test]
fn the_password_is_in_no_record_wherever_it_comes_up() {
    let mut talk = Talk::world("osrs-1");
    (0..8).for_each(|id| _ = talk.varp(id, 1));
    talk.send(
        Client,
        "CLIENT_CHEAT",
        json!({ "command": "yell hunter-2-pw" }),
    );
    talk.send(
        Client,
        "CLIENT_CHEAT",
        json!({ "command": "changepass brand-new-pw" }),
    );
    talk.send(
        Server,
        "MESSAGE_GAME",
        json!({ "text": "It was hunter-2-pw." }),
    );
    (0..20).for_each(|_| _ = talk.send(Client, "NO_TIMEOUT", json!({})));
    let mut rng = StdRng::seed_from_u64(8);
    let noise: Vec<u8> = (0..9000).map(|_| rng.random()).collect();
    for garbage in noise.chunks(1021) {
        talk.send_bytes(Client, garbage)
            .send_bytes(Client, b"hunter-2-pw");
    }
    let unparsed = vec![
        (Client, b"\x0e\x07".to_vec()),
        (Server, vec![0; 9]),
        (Client, b"\x10\x0chunter-2-pw\n".to_vec()),
    ];
    let text = String::from_utf8(lines(
        settings(),
        [&recut(&talk.turns, 5, &mut rng), &unparsed],
    ))
    .unwrap();
    for secret in ["hunter-2-pw", "brand-new-pw"] {
        assert!(!text.contains(secret) && !text.contains(&const_hex::encode(secret)));
    }
    assert!(text.contains("yell ***********") && text.contains("login-unparsed"));
}

#[test]
fn a_number_is_secret_only_while_the_pin_interface_is_open() {
    let mut talk = Talk::world("osrs-240");
    let answer =
        |talk: &mut Talk| _ = talk.send(Client, "RESUME_P_COUNTDIALOG", json!({ "count": 1234 }));
    answer(&mut talk);
    answer(talk.send(
        Server,
        "IF_OPENSUB",
        json!({ "interface": 213, "component": 77 }),
    ));
    answer(talk.send(Server, "IF_CLOSESUB", json!({ "component": 77 })));
    let records = talk.decode();
    let answers = packets(&records)
        .into_iter()
        .filter(|packet| packet.from == Client);
    let kept: Vec<_> = answers
        .map(|packet| (packet.redacted, packet.payload.clone().unwrap().0))
        .collect();
    assert_eq!(
        kept,
        [
            (false, vec![0, 0, 4, 210]),
            (true, vec![0; 4]),
            (false, vec![0, 0, 4, 210])
        ]
    );
}

#[test]
fn damaged_traffic_never_fails_the_decoder() {
    let own = ["751", "727", "osrs-240"].map(|name| {
        (
            settings(),
            vec![Talk::world(name).varp(1, 2).varp(3, 4).turns.clone()],
        )
    });
    assert_damage_is_survived(own);
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn damaged_recordings_never_fail_the_decoder() {
    assert_damage_is_survived(CASES.map(recorded));
}

fn assert_damage_is_survived(sessions: impl IntoIterator<Item = (Settings, Vec<Turns>)>) {
    let mut rng = StdRng::seed_from_u64(26);
    for (settings, connections) in sessions {
        for _ in 0..4 {
            let mut damaged = connections.clone();
            for (_, bytes) in damaged
                .iter_mut()
                .flatten()
                .filter(|(_, bytes)| !bytes.is_empty())
            {
                if rng.random_ratio(1, 6) {
                    *bytes.choose_mut(&mut rng).unwrap() = rng.random();
                }
            }
            let records = decode(settings.clone(), &damaged);
            assert!(findings(&records, "decoder-failed").is_empty());
        }
        assert!(
            findings(&decode(settings, &connections), "")
                .iter()
                .all(|finding| finding.severity != Severity::Error)
        );
    }
}

/// Its RSA length starts with a 1, which is also the first byte of Old School's plaintext.
#[test]
fn a_block_under_a_2048_bit_key_is_never_taken_for_plaintext() {
    let protocol = Protocol::builtin("osrs-240").unwrap();
    let mut rng = StdRng::seed_from_u64(2048);
    for _ in 0..1000 {
        let mut noise = [0; 500];
        rng.fill_bytes(&mut noise);
        let body = [&[0; 15][..], &[1, 0], &noise].concat();
        let keys = Default::default();
        assert!(
            runetap::decode::login_block::open(
                &protocol,
                &protocol.login.requests[&18],
                &body,
                &keys
            )
            .is_err()
        );
    }
}

#[test]
fn packets_that_a_search_held_up_are_recorded_before_the_close_that_followed_them() {
    let mut talk = Talk::new(
        Protocol::builtin("751").unwrap(),
        LogIn {
            isaac: false,
            ..LogIn::default()
        },
    );
    (0..9).for_each(|id| _ = talk.varp(id, 1));
    talk.send_bytes(Server, &[4, 9, 9, 9]);
    (0..9).for_each(|id| _ = talk.varp(id, 2));
    let records = talk.decode();
    let first_close = records
        .iter()
        .position(|record| matches!(record.body, Body::Close(_)))
        .unwrap();
    assert_eq!(packets(&records[..first_close]).len(), 19);
}

#[test]
fn a_cache_of_another_game_is_warned_of() {
    let settings = Settings {
        cache_era: Some(runetap::cache::VarbitHome::Group14),
        ..settings()
    };
    let warnings = |name| {
        findings(
            &decode(settings.clone(), [&Talk::world(name).turns]),
            "cache-of-another-game",
        )
        .len()
    };
    assert_eq!([warnings("751"), warnings("osrs-240")], [1, 0]);
}

fn with_revision_file(text: &str, login: LogIn) -> Talk {
    Talk::new(Arc::new(Protocol::parse("mine", text).unwrap()), login)
}

#[test]
fn a_varp_is_as_wide_as_its_field() {
    let file = r#"extends = "742"
        [server]
        250 = { name = "LONG", size = 9, fields = "id:u8 value:i64", sets = "varp" }
        251 = { name = "PADDED", size = 10, fields = "id:u16 value:u32 unused:u32", sets = "varp" }"#;
    let mut talk = with_revision_file(file, LogIn::default());
    talk.send(
        Server,
        "LONG",
        json!({ "id": 1, "value": 21_474_836_489_i64 }),
    );
    talk.send(Server, "PADDED", json!({ "id": 2, "value": u32::MAX }));
    assert_eq!(
        context(&talk.decode()).values(None).varps,
        [(1, 21_474_836_489), (2, -1)].into()
    );
}

#[test]
fn any_code_can_mean_a_reconnect() {
    let file = "extends = '742'\n[login.responses]\n40 = { name = 'BACK', then = 'resume' }\n15 = { then = 'close' }";
    for (response, is_reconnect) in [(40, true), (15, false)] {
        let records = with_revision_file(
            file,
            LogIn {
                response,
                ..LogIn::default()
            },
        )
        .decode();
        let found = records.iter().find_map(|record| match &record.body {
            Body::LoginResponse(response) => Some(response.is_reconnect()),
            _ => None,
        });
        assert_eq!(found, Some(is_reconnect), "{response}");
    }
}

#[test]
fn a_request_that_is_like_another_drops_what_it_inherited() {
    let file = "extends = '718'\n[login.requests]\n19 = { like = 16, kind = 'lobby' }";
    let protocol = Protocol::parse("mine", file).unwrap();
    let [world, lobby] = [16, 19].map(|opcode| {
        protocol.login.requests[&opcode]
            .details
            .encode(&json!({}))
            .unwrap()
    });
    assert_eq!(lobby, world);
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn a_payload_that_repeats_itself_does_not_pass_for_packets_without_isaac() {
    let case = shared("conformance/eras/634-lobby");
    let truth: serde_json::Value =
        serde_json::from_slice(&std::fs::read(case.join("case.json")).unwrap()).unwrap();
    let truth = &truth["connections"][2];
    let mut file = String::from("extends = '718'\nreshuffled = true\n");
    for side in Side::BOTH {
        file += &format!("[{side}]\n");
        for row in crate::vectors::tsv(&shared(&format!("protocol/tables/634-{side}.tsv"))) {
            file += &format!("{} = {}\n", row[0], row[1]);
        }
    }
    // The server masks the address in this packet.
    file = file.replace("\n100 = -1", "\n100 = { size = -1, masked_from = 0 }");
    let seed = serde_json::from_value(truth["login"]["seed"].clone()).unwrap();
    let mut talk = with_revision_file(
        &file,
        LogIn {
            seed,
            ..LogIn::default()
        },
    );

    let mut sent =
        BySide::from_fn(|side| std::fs::read(case.join(format!("3.{side}.bin"))).unwrap());
    let mut offsets = BySide([0, 0]);
    for (side, length) in
        serde_json::from_value::<Vec<(Side, usize)>>(truth["turns"].clone()).unwrap()
    {
        let game_starts = truth[side.as_str()][0]["offset"].as_u64().unwrap() as usize;
        let turn: Vec<u8> = sent[side]
            .drain(..length)
            .skip(game_starts.saturating_sub(offsets[side]))
            .collect();
        offsets[side] += length;
        talk.send_bytes(side, &turn);
    }
    let records = talk.decode();
    assert_eq!(findings(&records, "desync").first(), None);
    let expected: usize = Side::BOTH
        .iter()
        .map(|side| truth[side.as_str()].as_array().unwrap().len())
        .sum();
    assert_eq!(packets(&records).len(), expected);
}
