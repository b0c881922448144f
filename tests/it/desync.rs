//! The packet at fault is named, the rest is decoded, and sound traffic is left alone.

use std::sync::Arc;

use rand::prelude::*;
use runetap::analysis::check::check;
use runetap::capture::Capture;
use runetap::decode::blame::FaultyWriter;
use runetap::decode::framing::Keystream;
use runetap::decode::{Decoder, Settings};
use runetap::protocol::Protocol;
use runetap::record::{Body, Correction, Ending, Fault, Finding, Open, Packet, Record, Severity};
use runetap::wire::Side::{self, Client, Server};
use serde_json::json;

use crate::support::{
    LogIn, Talk, Turns, decode, findings, lines, packets, recorded, runetap, settings,
    write_capture,
};
use crate::workspace::Workspace;

pub const IF_SETITEM: u16 = 112;
const PLAYER_OPTION: u16 = 111;
const ANIMATE_NPC: u16 = 145;
const OPEN_URL: u16 = 16;

/// A 727 world in which both sides have sent a few dozen packets.
pub fn playing(isaac: bool) -> Talk {
    let mut talk = Talk::new(
        Protocol::builtin("727").unwrap(),
        LogIn {
            isaac,
            ..LogIn::default()
        },
    );
    play(&mut talk, 0..12);
    talk
}

pub fn play(talk: &mut Talk, ticks: std::ops::Range<u32>) {
    for tick in ticks {
        talk.varp(tick % 5 + 40, 70_000 + tick as i32);
        talk.send(
            Server,
            "VARP_SMALL",
            json!({ "id": 300, "value": tick % 100 }),
        );
        talk.send(
            Server,
            "IF_SETTEXT",
            json!({ "text": format!("Tick {tick}"), "component": 548 << 16 | 3 }),
        );
        talk.send(Client, "NPC_OP1", json!({ "npc_index": 300 + tick }));
        talk.send(
            Client,
            "OBJECT_OP1",
            json!({ "loc": 1276, "x": 3200 + tick, "z": 3211 }),
        );
    }
}

/// Sends one packet with a fault, and gives its offset.
pub fn send_faulty(talk: &mut Talk, from: Side, opcode: u16, payload: &[u8], fault: Fault) -> u64 {
    let offset = talk.offset(from);
    let writer = &mut talk.writers[from];
    let mut bytes = Vec::new();
    let mut faulty = FaultyWriter::new(
        from,
        LogIn::default().seed,
        writer.keys.is_on(),
        writer.spent,
    );
    faulty.correct(Correction {
        opcode,
        fault,
        repeats: false,
    });
    faulty.write(&talk.protocol.tables[from], opcode, payload, &mut bytes);
    writer.spent = faulty.spent();
    talk.send_bytes(from, &bytes);
    offset
}

/// The records that a reader sees, and what `check` finds.
pub fn read_back(records: &[Record]) -> (Vec<Record>, Vec<Finding>) {
    let folder = tempfile::tempdir().unwrap();
    let capture =
        Capture::open(write_capture(&folder.path().join("capture.jsonl"), records)).unwrap();
    (
        capture.records().unwrap(),
        findings(&check(&capture).unwrap(), "")
            .into_iter()
            .cloned()
            .collect(),
    )
}

/// The first finding, which must be a desync at that offset, after which the rest is decoded.
pub fn blamed(talk: &mut Talk, from: Side, offset: u64) -> Finding {
    play(talk, 50..70);
    let (records, found) = read_back(&talk.decode());
    assert_eq!(
        (found[0].code.as_str(), found[0].from, found[0].offset),
        ("desync", Some(from), Some(offset)),
        "{found:?}"
    );
    let sent: Vec<&Packet> = packets(&records)
        .into_iter()
        .filter(|packet| packet.from == from)
        .collect();
    let later = sent.iter().filter(|packet| packet.offset > Some(offset));
    assert_eq!(later.count(), if from == Server { 60 } else { 40 });
    assert!(
        sent.iter()
            .all(|packet| packet.recovered == (packet.offset >= Some(offset)))
    );
    found[0].clone()
}

fn option(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0, 129, 127, 255, 0]].concat()
}

/// One of each kind: the opcode, the payload, the fault, and words of its finding.
fn faults() -> Vec<(u16, Vec<u8>, Fault, &'static str)> {
    let url = b"\0https://example.com/a\0".to_vec();
    vec![
        (
            IF_SETITEM,
            vec![7; 9],
            Fault::Longer(-1),
            "was sent with 9 bytes; the client reads 10",
        ),
        (
            IF_SETITEM,
            vec![0xaa; 31],
            Fault::Longer(21),
            "was sent with 31 bytes; the client reads 10",
        ),
        (
            PLAYER_OPTION,
            option("Follow"),
            Fault::Longer(2),
            "11 bytes, but its length says 9",
        ),
        (
            PLAYER_OPTION,
            vec![0xaa; 300],
            Fault::Longer(256),
            "its one-byte length wrapped",
        ),
        (
            PLAYER_OPTION,
            option("Follow"),
            Fault::Size(-2),
            "was sent with a two-byte length",
        ),
        (
            OPEN_URL,
            url,
            Fault::Unmasked,
            "was sent with a plain payload",
        ),
        (
            PLAYER_OPTION,
            option("Follow"),
            Fault::MaskedFrom(0),
            "its payload masked by ISAAC",
        ),
        (
            IF_SETITEM,
            vec![7; 10],
            Fault::SkippedKeys(1),
            "skipped 1 of its ISAAC values",
        ),
        (
            ANIMATE_NPC,
            vec![7; 19],
            Fault::SkippedKeys(-1),
            "used 1 of its ISAAC values twice",
        ),
        (
            IF_SETITEM,
            vec![7; 10],
            Fault::PlainOpcode,
            "was sent with a plain opcode",
        ),
    ]
}

#[test]
fn each_kind_of_fault_is_named_with_isaac_on_and_off() {
    // The last five are faults of the cipher.
    for (isaac, kinds) in [(true, 0..10), (false, 0..5)] {
        for (opcode, payload, fault, words) in faults().drain(kinds) {
            let mut talk = playing(isaac);
            let offset = send_faulty(&mut talk, Server, opcode, &payload, fault);
            let finding = blamed(&mut talk, Server, offset);
            assert!(
                finding.message.contains(words) && finding.opcode == Some(opcode),
                "{fault:?}: {finding:?}"
            );
        }
    }
}

#[test]
fn a_capture_with_corrections_is_rebuilt_to_the_same_packets() {
    let mut talk = playing(true);
    let folder = tempfile::tempdir().unwrap();
    for (opcode, payload, fault, _) in faults() {
        send_faulty(&mut talk, Server, opcode, &payload, fault);
        play(&mut talk, 0..10);
    }
    let records = talk.decode();
    write_capture(&folder.path().join("old.jsonl"), &records);
    assert!(
        runetap(folder.path())
            .args(["import", "old.jsonl", "-o", "new.jsonl"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let sent = |records: &[Record]| -> Vec<_> {
        packets(records)
            .into_iter()
            .filter(|it| it.from == Server)
            .map(|it| (it.offset, it.opcode, it.length))
            .collect()
    };
    let old = read_back(&records).0;
    let new = Capture::open(folder.path().join("new.jsonl"))
        .unwrap()
        .records()
        .unwrap();
    assert_eq!((sent(&old).len(), sent(&old)), (36 + 10 * 31, sent(&new)));
}

#[test]
fn a_fault_that_repeats_is_told_once_and_is_gone_once_the_revision_file_has_its_lines() {
    let mut talk = playing(true);
    let folder = tempfile::tempdir().unwrap();
    for round in 0..30 {
        send_faulty(
            &mut talk,
            Server,
            IF_SETITEM,
            &[round; 9],
            Fault::Longer(-1),
        );
        play(&mut talk, 0..8);
    }
    let records = talk.decode();
    assert_eq!(
        findings(&records, "desync")
            .iter()
            .filter(|it| it.opcode == Some(IF_SETITEM))
            .count(),
        1
    );
    assert!(
        records
            .iter()
            .filter(|record| matches!(record.body, Body::Retract(_)))
            .count()
            <= 2
    );

    let lines = findings(&records, "desync")[0]
        .next_step
        .as_ref()
        .unwrap()
        .split_once('\n')
        .unwrap()
        .1;
    std::fs::write(
        folder.path().join("mine.toml"),
        format!("extends = \"727\"\n{lines}"),
    )
    .unwrap();
    write_capture(&folder.path().join("old.jsonl"), &records);
    let run = |args: &[&str]| {
        runetap(folder.path())
            .args(args)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(run(&["check", "old.jsonl"]), Some(1));
    assert_eq!(
        run(&[
            "import",
            "old.jsonl",
            "-o",
            "new.jsonl",
            "--protocol",
            "mine.toml"
        ]),
        Some(0)
    );
    assert_eq!(run(&["check", "new.jsonl"]), Some(0));
    let new = Capture::open(folder.path().join("new.jsonl"))
        .unwrap()
        .records()
        .unwrap();
    assert_eq!(
        packets(&new)
            .iter()
            .filter(|it| (it.opcode, it.length, it.recovered) == (IF_SETITEM, 9, false))
            .count(),
        30
    );
}

#[test]
fn garbage_leaves_no_variable_with_a_false_value() {
    let mut talk = playing(true);
    talk.varp(9, 5);
    // One byte short, it takes the next opcode for the last byte of its id.
    let offset = send_faulty(&mut talk, Server, 8, &[1, 2, 3, 4, 137], Fault::Longer(-1));
    blamed(&mut talk, Server, offset);
    let records = talk.decode();
    let folder = tempfile::tempdir().unwrap();
    assert!(
        packets(&records)
            .iter()
            .any(|packet| packet.offset == Some(offset) && !packet.changes.is_empty())
    );
    let capture = Capture::open(write_capture(
        &folder.path().join("capture.jsonl"),
        &records,
    ))
    .unwrap();
    let varps = capture.context_at(u64::MAX).unwrap().values(None).varps;
    assert_eq!(
        (varps.keys().copied().collect::<Vec<_>>(), varps[&9]),
        (vec![9, 40, 41, 42, 43, 44, 300], 5)
    );
}

fn at_once(settings: Settings, turns: &Turns) -> (Decoder, u32) {
    let mut decoder = Decoder::new(Arc::new(settings));
    let conn = decoder.open(0, Open::default());
    turns
        .iter()
        .for_each(|(from, bytes)| decoder.feed(conn, 0, *from, bytes));
    (decoder, conn)
}

#[test]
fn any_cutting_of_faulty_bytes_gives_the_same_records() {
    let mut rng = StdRng::seed_from_u64(6);
    let mut named = 0;
    for (nth, (opcode, payload, fault, _)) in faults().into_iter().enumerate() {
        let mut talk = playing(nth % 2 == 0 || nth > 4);
        send_faulty(&mut talk, Server, opcode, &payload, fault);
        let start = talk.turns.len();
        play(&mut talk, 0..20);
        let burst = talk
            .turns
            .drain(start..)
            .filter(|(from, _)| *from == Server)
            .flat_map(|(_, bytes)| bytes)
            .collect();
        talk.turns.push((Server, burst));
        let cut = talk.turns.iter().flat_map(|(from, bytes)| {
            bytes
                .chunks(rng.random_range(1..9))
                .map(|it| (*from, it.to_vec()))
        });
        let [whole, cut] = [talk.turns.clone(), cut.collect()].map(|turns| {
            let (mut decoder, _) = at_once(settings(), &turns);
            decoder.finish(0);
            decoder.journal().take_records()
        });
        assert!(whole == cut, "{fault:?}");
        named += usize::from(!findings(&whole, "desync").is_empty());
    }
    assert!(named >= 8, "a few heal by chance, but not {named}");
}

#[test]
fn live_a_fault_is_named_within_a_second_though_little_follows() {
    let mut named = 0;
    for payload in 0..12 {
        let mut talk = playing(true);
        let offset = send_faulty(
            &mut talk,
            Server,
            IF_SETITEM,
            &[payload * 21; 12],
            Fault::Longer(2),
        );
        play(&mut talk, 0..3);
        let (mut decoder, _) = at_once(settings(), &talk.turns);
        (0..50).for_each(|tick| decoder.tick(tick * 20_000));
        let records = decoder.journal().take_records();
        let last = packets(&records)
            .into_iter()
            .rfind(|packet| packet.from == Server)
            .unwrap();
        assert_eq!(last.fields["text"], "Tick 2", "{payload}");
        // Now and then the garbage ends just where a packet does, and the client goes on too.
        assert_eq!(
            findings(&records, "desync").first().map(|it| it.offset),
            last.recovered.then_some(Some(offset))
        );
        named += u32::from(last.recovered);
        assert!(!decoder.is_waiting());
    }
    assert!(named >= 10);
}

#[test]
fn check_has_the_evidence_that_came_too_late_for_the_proxy() {
    let mut talk = playing(true);
    let offset = send_faulty(&mut talk, Server, IF_SETITEM, &[0xaa; 14], Fault::Longer(4));
    let (mut decoder, conn) = at_once(settings(), &talk.turns);
    (0..100).for_each(|tick| decoder.tick(tick * 20_000));
    let start = talk.turns.len();
    play(&mut talk, 0..20);
    talk.turns[start..]
        .iter()
        .for_each(|(from, bytes)| decoder.feed(conn, 2_000_000, *from, bytes));
    decoder.finish(2_000_000);
    let found = read_back(&decoder.journal().take_records()).1;
    assert_eq!(found[0].offset, Some(offset));
    assert!(
        found[0]
            .evidence
            .iter()
            .all(|line| !line.contains("too little")),
        "{found:#?}"
    );
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn recorded_traffic_that_stalls_or_is_cut_off_anywhere_is_no_desync() {
    let mut rng = StdRng::seed_from_u64(7);
    for (settings, connections) in [
        "727-world",
        "751-world",
        "751-lobby-isaac",
        "osrs-1-no-crypto",
    ]
    .map(recorded)
    {
        for _ in 0..5 {
            let mut turns = connections
                .iter()
                .max_by_key(|turns| turns.len())
                .unwrap()
                .clone();
            turns.truncate(rng.random_range(turns.len().min(6)..=turns.len()));
            let last = &mut turns.last_mut().unwrap().1;
            last.truncate(rng.random_range(0..=last.len()));
            let (mut decoder, conn) = at_once(settings.clone(), &turns);
            (0..30).for_each(|tick| decoder.tick(tick * 100_000));
            Side::BOTH
                .into_iter()
                .for_each(|from| decoder.close(conn, 3_000_000, from, Ending::Closed));
            let records = decoder.journal().take_records();
            assert_eq!(
                findings(&records, "")
                    .into_iter()
                    .find(|it| it.severity == Severity::Error),
                None
            );
        }
    }
}

#[test]
fn bytes_that_nothing_explains_are_kept_and_no_packet_is_blamed() {
    let mut talk = playing(true);
    let mut noise = vec![0; 3000];
    StdRng::seed_from_u64(8).fill(&mut noise[..]);
    let (records, found) = read_back(&talk.send_bytes(Server, &noise).decode());
    assert!(
        found[0].message.contains("no one fault explains it"),
        "{found:#?}"
    );
    let kept = records.iter().filter_map(|record| {
        if let Body::Bytes(kept) = &record.body {
            kept.payload.clone()
        } else {
            None
        }
    });
    let kept: Vec<u8> = kept.flat_map(|payload| payload.0).collect();
    assert!(kept.len() > 2500 && noise.ends_with(&kept));
}

#[test]
fn garbage_shows_neither_the_password_nor_the_key_presses_that_it_swallows() {
    for filler in 0..64 {
        let mut talk = playing(true);
        send_faulty(
            &mut talk,
            Client,
            65,
            &[0, 1, 0, filler * 4],
            Fault::Longer(1),
        );
        talk.send(Client, "COMMAND", json!({ "command": "say hunter-2-pw" }));
        play(&mut talk, 0..10);
        talk.send_payload(Client, 28, b"key-presses");
        play(&mut talk, 0..10);
        let text = String::from_utf8(lines(settings(), [&talk.turns])).unwrap();
        for part in b"hunter-2-pw".windows(5).chain([&b"key-presses"[..]]) {
            assert!(
                !text.contains(&const_hex::encode(part))
                    && !text.contains(str::from_utf8(part).unwrap()),
                "{filler}"
            );
        }
    }
}

#[test]
fn isaac_in_one_direction_only_is_told_and_decoded() {
    for plain in Side::BOTH {
        let mut talk = Talk::world("727");
        talk.writers[plain].keys = Keystream::off();
        play(&mut talk, 0..40);
        let (records, found) = read_back(&talk.decode());
        assert!(
            found[0]
                .message
                .ends_with(&format!("but the {plain} does not")),
            "{found:#?}"
        );
        assert_eq!(packets(&records).len(), 200);
    }
}

#[test]
fn unknown_opcodes_get_a_size_and_learn_pools_them_into_a_revision_file() {
    let folder = tempfile::tempdir().unwrap();
    let own = Arc::new(
        Protocol::parse(
            "own",
            "extends = \"751\"\n[server]\n20 = 5\n21 = -1\n140 = -2",
        )
        .unwrap(),
    );
    for (name, opcodes) in [("a.jsonl", [20, 21]), ("b.jsonl", [20, 140])] {
        let mut talk = Talk::new(own.clone(), LogIn::default());
        for nth in 0..60u8 {
            talk.varp(nth.into(), 1000).send(
                Server,
                "VARC_SMALL",
                json!({ "id": 4, "value": nth }),
            );
            if nth % 10 == 9 && nth < 50 {
                let opcode = opcodes[usize::from(nth / 10 % 2)];
                talk.send_payload(
                    Server,
                    opcode,
                    &vec![nth; if opcode == 20 { 5 } else { nth.into() }],
                );
            }
        }
        let records = decode(settings(), [&talk.turns]);
        let unknown = findings(&records, "unknown-opcode");
        assert_eq!(
            (unknown.len(), unknown[0].severity, packets(&records).len()),
            (2, Severity::Warning, 125)
        );
        assert!(
            unknown[0]
                .next_step
                .as_ref()
                .unwrap()
                .ends_with("[server]\n20 = { size = 5 }")
        );
        write_capture(&folder.path().join(name), &records);
    }
    let output = runetap(folder.path())
        .args(["protocol", "learn", "a.jsonl", "b.jsonl"])
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let learned = Protocol::parse("learned", &text).unwrap();
    assert_eq!(
        [20, 21, 140].map(|opcode| learned.packet(Server, opcode).unwrap().size.number()),
        [5, -1, -2]
    );
    assert!(text.contains("# 5 in 6 packets"), "{text}");
}

#[test]
fn each_fault_of_the_demo_gives_its_finding() {
    for (fault, code) in [
        ("short-packet", "desync"),
        ("wrapped-length", "desync"),
        ("unread-bytes", "layout-mismatch"),
        ("refused-login", "login-refused"),
        ("bad-crc", "js5-crc"),
        ("missing-group", "js5-unanswered"),
        ("silent-server", "upstream-silent"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        runetap(folder.path())
            .args(["demo", "--fault", fault, "--capture", "demo.jsonl"])
            .output()
            .unwrap();
        let found = check(&Capture::open(folder.path().join("demo.jsonl")).unwrap()).unwrap();
        assert_eq!(findings(&found, "")[0].code.as_str(), code, "{fault}");
    }
}

#[test]
fn a_blanked_masked_payload_does_not_mislead_a_second_decoding() {
    let mut talk = playing(true);
    let folder = tempfile::tempdir().unwrap();
    talk.send(
        Server,
        "OPEN_URL",
        json!({ "url": "https://example.com/".repeat(5) }),
    );
    play(&mut talk, 0..3);
    let offset = send_faulty(&mut talk, Server, IF_SETITEM, &[0xaa; 14], Fault::Longer(4));
    blamed(&mut talk, Server, offset);
    write_capture(&folder.path().join("old.jsonl"), &talk.decode());
    runetap(folder.path())
        .args(["import", "old.jsonl", "-o", "new.jsonl"])
        .output()
        .unwrap();
    let new = Capture::open(folder.path().join("new.jsonl"))
        .unwrap()
        .records()
        .unwrap();
    assert_eq!(findings(&new, "desync")[0].offset, Some(offset));
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn hidden_sizes_give_no_desync_and_no_wrong_size() {
    let mut settled = 0;
    for (revision, seed) in [("727", 1), ("727", 2), ("742", 1)] {
        let outcome = crate::gapped::hide_sizes(revision, 0.3, &mut StdRng::seed_from_u64(seed));
        assert_eq!(
            (outcome.wrong, outcome.desyncs),
            (vec![], vec![]),
            "{revision} {seed}"
        );
        assert!(outcome.right + outcome.right_but_unsettled <= outcome.hidden);
        settled += outcome.right;
    }
    assert!(settled >= 5, "{settled}");
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn a_second_decoding_of_a_sound_recording_gives_the_same_packets() {
    for case in [
        "727-world",
        "742-world",
        "osrs-1-play",
        "osrs-235-reconnect",
        "osrs-240-fields",
    ] {
        let (settings, connections) = recorded(case);
        let folder = Workspace::new();
        let records = decode(settings, &connections);
        write_capture(&folder.path("old.jsonl"), &records);
        folder.ok("import old.jsonl --output new.jsonl");
        let again = folder.records("new.jsonl");
        // How a blanked payload fails its layout depends on the filler.
        let without_mismatch = |packet: &Packet| Packet {
            mismatch: None,
            ..packet.clone()
        };
        let [old, new] = [&records, &again]
            .map(|all| Vec::from_iter(packets(all).into_iter().map(without_mismatch)));
        assert_eq!(
            (
                old.iter().zip(&new).find(|(old, new)| old != new),
                old.len()
            ),
            (None, new.len()),
            "{case}"
        );
    }
}
