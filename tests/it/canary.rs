//! Plants values in traffic, and searches every output for their bytes. Nothing here asks the marks what is secret.

use std::sync::Arc;

use rand::prelude::*;
use runetap::protocol::Protocol;
use runetap::record::Fault;
use runetap::wire::Side::{Client, Server};
use serde_json::json;

use crate::desync::send_faulty;
use crate::support::{LogIn, Talk, packets, shared};
use crate::workspace::Workspace;

const KEYS: &[u8] = b"\x51\xa7\x3c\xe9\x52\xb8\x4d\xfa\x53\xc9\x5e\x0b";
const PIN_SLOT: &[u8] = b"\x6b\xd1\x7c\xe2";
const NEW_PASSWORD: &[u8] = b"NewPass991";
const PASSWORD: &[u8] = b"hunter-2-pw";
const MAC: &str = "3C-97-0E-5A-B1-D4";
/// Any five bytes in a row give a value away.
const TELLING_BYTES: usize = 5;

/// Everything that the commands make of some traffic.
struct Outputs {
    capture: String,
    /// What is printed of the capture.
    screens: String,
    /// The export in each shape, and what `export` says.
    exports: String,
    folder: Workspace,
}

impl Outputs {
    fn of(talk: &Talk, revision_file: &str) -> Self {
        Self::with_flags(talk, revision_file, "")
    }

    fn with_flags(talk: &Talk, revision_file: &str, flags: &str) -> Self {
        let folder = Workspace::new();
        folder.write("mine.toml", revision_file);
        let mut screens = folder.import(
            &talk.turns,
            "capture.jsonl",
            &format!("--protocol mine.toml {flags}"),
        );
        for command in ["show", "check"] {
            screens += &folder.run(&format!("{command} capture.jsonl")).said;
        }
        let mut exports = String::new();
        for format in ["capture", "csv"] {
            exports += &folder.ok(&format!(
                "export capture.jsonl --format {format} --output {format}"
            ));
            exports += &folder.read(format);
        }
        Self {
            capture: folder.read("capture.jsonl"),
            screens,
            exports,
            folder,
        }
    }

    #[track_caller]
    fn assert_secret(&self, value: &[u8], case: &str) {
        for text in [&self.capture, &self.screens, &self.exports] {
            assert_eq!(leak(text, value), None, "{case}");
        }
    }

    #[track_caller]
    fn assert_not_exported(&self, value: &[u8], case: &str) {
        assert_eq!(leak(&self.exports, value), None, "{case}");
    }
}

/// A line that holds a telling part of the value: as text, in hex, or as a big-endian number.
fn leak<'a>(text: &'a str, value: &[u8]) -> Option<&'a str> {
    let mut forms = Vec::new();
    for part in value.windows(TELLING_BYTES.min(value.len())) {
        forms.push(const_hex::encode(part));
        forms.extend(str::from_utf8(part).ok().map(str::to_owned));
    }
    for word in value.array_windows::<4>() {
        forms.push(u32::from_be_bytes(*word).to_string());
    }
    let mut lines = text
        .lines()
        .filter(|line| !line.contains(r#""type":"protocol""#));
    lines.find(|line| forms.iter().any(|form| line.contains(form)))
}

fn extends(revision: &str) -> String {
    format!("extends = \"{revision}\"\n")
}

fn opcode(talk: &Talk, name: &str) -> u16 {
    talk.protocol.tables[Client].named(name).unwrap().opcode
}

/// Sound traffic, by which the decoder settles the ciphers.
fn idle(talk: &mut Talk, ticks: u32) {
    let keepalive = talk.protocol.tables[Client]
        .iter()
        .find(|def| def.role.is_some() && def.size.number() == 0);
    let keepalive = keepalive.unwrap().opcode;
    for tick in 0..ticks {
        talk.varp(tick, 70_000).send_payload(Client, keepalive, &[]);
    }
}

fn playing(revision: &str) -> Talk {
    let mut talk = Talk::world(revision);
    idle(&mut talk, 12);
    talk
}

/// Key presses, a click on the PIN screen and a new password, in the bytes of 742's or Old School's client.
fn send_secrets(talk: &mut Talk) {
    let packets = if talk.protocol.name == "742" {
        [
            ("KEY_PRESS", KEYS.to_vec()),
            ("ACTION_BUTTON1", [b"\x00\x04\x02\xf7", PIN_SLOT].concat()),
            (
                "COMMAND",
                [b"\0\0changepass ", NEW_PASSWORD, b"\0"].concat(),
            ),
        ]
    } else {
        [
            ("EVENT_KEYBOARD", KEYS.to_vec()),
            (
                "IF_BUTTONX",
                [b"\x00\xd5\x00\x10", PIN_SLOT, b"\x01"].concat(),
            ),
            (
                "CLIENT_CHEAT",
                [b"changepass ", NEW_PASSWORD, b"\0\0"].concat(),
            ),
        ]
    };
    for (name, payload) in packets {
        talk.send_payload(Client, opcode(talk, name), &payload);
    }
}

#[track_caller]
fn assert_no_secret(outputs: &Outputs, case: &str) {
    for secret in [KEYS, PIN_SLOT, NEW_PASSWORD, PASSWORD] {
        outputs.assert_secret(secret, case);
    }
}

#[test]
fn the_search_finds_a_value_that_is_kept() {
    let mut talk = playing("751");
    talk.send_payload(Client, 1, KEYS);
    let outputs = Outputs::with_flags(&talk, &extends("751"), "--keep-unknown");
    assert!(
        leak(&outputs.capture, KEYS).is_some()
            && outputs.capture.contains(r#""keep_unknown":true"#)
    );
    outputs.assert_not_exported(KEYS, "export needs the flag too");
}

#[test]
fn client_packets_with_no_name_are_not_kept_and_the_screen_names_the_flag() {
    let mut talk = playing("751");
    talk.send_payload(Client, 1, KEYS);
    talk.send_payload(Client, 4, &[b"\x00\x04\x02\xf7", PIN_SLOT].concat());
    talk.send_payload(
        Client,
        0,
        &[b"\0\0changepass ", NEW_PASSWORD, b"\0"].concat(),
    );
    let outputs = Outputs::of(&talk, &extends("751"));
    assert_no_secret(&outputs, "751");
    assert!(
        outputs.screens.contains("--keep-unknown"),
        "{}",
        outputs.screens
    );
}

#[test]
fn the_table_of_another_revision_shows_no_secret() {
    let mut talk = playing("osrs-240");
    (0..10).for_each(|_| send_secrets(&mut talk));
    for other in ["osrs-239", "osrs-237"] {
        assert_no_secret(&Outputs::of(&talk, &extends(other)), other);
        let renumbered = extends(other) + "revision = 240";
        assert_no_secret(&Outputs::of(&talk, &renumbered), &renumbered);
    }
}

#[test]
fn no_fault_in_the_packet_before_them_shows_a_secret() {
    let mut random = StdRng::seed_from_u64(2);
    let faults = [-2, -1, 1, 2, 5].map(Fault::Longer).into_iter();
    let faults = faults.chain([Fault::Size(-1), Fault::SkippedKeys(1), Fault::PlainOpcode]);
    for fault in faults {
        for (revision, name, size) in [("742", "ATTACK_NPC", 3), ("osrs-240", "IF_BUTTON", 4)] {
            for isaac in [true, false] {
                let mut talk = Talk::new(
                    Protocol::builtin(revision).unwrap(),
                    LogIn {
                        isaac,
                        ..LogIn::default()
                    },
                );
                idle(&mut talk, 12);
                let extra = if let Fault::Longer(extra) = fault {
                    extra
                } else {
                    0
                };
                let payload: Vec<u8> = (0..size + extra).map(|_| random.random()).collect();
                let faulty = opcode(&talk, name);
                send_faulty(&mut talk, Client, faulty, &payload, fault);
                send_secrets(&mut talk);
                idle(&mut talk, 20);
                assert_no_secret(
                    &Outputs::of(&talk, &extends(revision)),
                    &format!("{revision} {fault:?} {isaac}"),
                );
            }
        }
    }
}

#[test]
fn marks_follow_a_name_through_any_override() {
    for (revision, names) in [
        ("742", ["KEY_PRESS", "ACTION_BUTTON1"]),
        ("osrs-240", ["EVENT_KEYBOARD", "IF_BUTTONX"]),
    ] {
        for entry in ["size = -1", "size = -1, fields = \"anything:rest\""] {
            let lines =
                names.map(|name| format!("{} = {{ {entry} }}\n", opcode(&playing(revision), name)));
            let file = format!("{}[client]\n{}", extends(revision), lines.concat());
            let mut talk = Talk::new(
                Arc::new(Protocol::parse(revision, &file).unwrap()),
                LogIn::default(),
            );
            idle(&mut talk, 12);
            send_secrets(&mut talk);
            idle(&mut talk, 20);
            assert_no_secret(&Outputs::of(&talk, &file), &file);
            assert_no_secret(&Outputs::with_flags(&talk, &file, "--keep-unknown"), &file);
        }
    }
}

#[test]
fn a_number_is_taken_for_a_pin_whenever_the_pin_screen_may_be_open() {
    let pin = b"\x5a\x6b\x7c\x1d";
    let mut noise = vec![0; 600];
    StdRng::seed_from_u64(4).fill(&mut noise[..]);
    let mut lost = playing("osrs-240");
    lost.send_bytes(Server, &noise).send(
        Server,
        "IF_OPENSUB",
        json!({ "interface": 213, "component": 77 }),
    );
    let mut resynced = playing("osrs-240");
    resynced.send(
        Server,
        "IF_RESYNC_V2",
        json!({ "opened": [{ "component": 77, "interface": 213 }] }),
    );
    for (mut talk, case) in [
        (lost, "after the server's packets were lost"),
        (resynced, "opened by a resync"),
    ] {
        talk.send_payload(Client, opcode(&talk, "RESUME_P_COUNTDIALOG"), pin);
        Outputs::of(&talk, &extends("osrs-240")).assert_secret(pin, case);
    }
}

/// A world of a private client, which has added to one of its revision's layouts.
fn changed_login(revision: &str, old: &str, new: &str, fields: serde_json::Value) -> Talk {
    let text = Protocol::builtin(revision)
        .unwrap()
        .resolved_text()
        .to_owned();
    assert!(text.contains(old), "{revision} has no `{old}`");
    let theirs = Arc::new(Protocol::parse(revision, &text.replace(old, new)).unwrap());
    let mut talk = Talk::new(
        theirs,
        LogIn {
            fields,
            ..LogIn::default()
        },
    );
    idle(&mut talk, 12);
    talk
}

#[test]
fn a_string_before_the_password_does_not_move_it_into_another_field() {
    let password = "correct-horse-battery";
    for length in [0, 3, 9] {
        let fields = json!({ "rsa": { "added": "x".repeat(length), "password": password } });
        let talk = changed_login(
            "742",
            "password:str @secret",
            "added:str password:str @secret",
            fields,
        );
        let outputs = Outputs::of(&talk, &extends("742"));
        outputs.assert_secret(password.as_bytes(), "as text");
        for letters in password.as_bytes().array_windows::<8>() {
            assert!(
                !outputs
                    .capture
                    .contains(&i64::from_be_bytes(*letters).to_string()),
                "{length}"
            );
        }
    }
}

#[test]
fn a_field_that_a_client_adds_to_its_login_is_not_exported() {
    let token = "SiteToken77410";
    let fields =
        json!({ "details": { "mac": MAC, "site_settings": token, "machine": { "version": 6 } } });
    let appended = [
        ("727", "crcs:[u32; 36]"),
        ("751", "crcs:[u32; 37]"),
        ("osrs-1", "crcs:[u32; 16]"),
    ];
    let inserted =
        ["718", "727", "742"].map(|revision| (revision, "machine_id:bytes(24) @personal"));
    for (revision, before) in appended.into_iter().chain(inserted) {
        let talk = changed_login(
            revision,
            before,
            &format!("{before} mac:str"),
            fields.clone(),
        );
        let outputs = Outputs::of(&talk, &extends(revision));
        outputs.assert_not_exported(MAC.as_bytes(), revision);
        outputs.assert_secret(token.as_bytes(), revision);
        assert_eq!(
            packets(&outputs.folder.records("capture.jsonl")).len(),
            24,
            "{revision}"
        );
    }
}

#[test]
fn a_login_after_an_unknown_first_byte_is_not_kept() {
    let mut talk = Talk::new(
        Protocol::builtin("742").unwrap(),
        LogIn {
            key: None,
            xtea: false,
            ..LogIn::default()
        },
    );
    talk.turns[0].1 = vec![99];
    Outputs::of(&talk, &extends("742")).assert_secret(PASSWORD, "RSA off");
}

#[test]
fn the_seed_in_a_js5_handshake_is_not_exported() {
    let seed = [KEYS, PIN_SLOT].concat();
    let mut talk = Talk::world("osrs-240");
    talk.turns = vec![
        (Client, [&[15, 0, 0, 0, 240], &seed[..]].concat()),
        (Server, vec![0]),
    ];
    Outputs::of(&talk, &extends("osrs-240")).assert_not_exported(&seed, "js5_seed");
}

#[test]
fn chat_in_a_channel_and_packed_chat_that_cannot_be_read_are_not_exported() {
    for kind in 0..=4 {
        let mut talk = playing("osrs-240");
        talk.send_payload(
            Client,
            opcode(&talk, "MESSAGE_PUBLIC"),
            &[&[kind, 0, 0, 12], KEYS].concat(),
        );
        Outputs::of(&talk, &extends("osrs-240")).assert_not_exported(KEYS, &format!("type {kind}"));
    }
    let mut talk = playing("742");
    talk.send_payload(
        Client,
        opcode(&talk, "FRIEND_QUICK_CHAT"),
        &[b"Bob\0", KEYS].concat(),
    );
    Outputs::of(&talk, &extends("742")).assert_not_exported(KEYS, "private quick chat");
}

#[test]
fn server_bytes_that_are_not_understood_are_captured_and_not_exported() {
    let words = b"meet me at 12 Elm Street";
    let file = extends("742") + "[server]\n250 = -1";
    let mut talk = Talk::new(
        Arc::new(Protocol::parse("742", &file).unwrap()),
        LogIn::default(),
    );
    idle(&mut talk, 12);
    let outputs = Outputs::of(talk.send_payload(Server, 250, words), &file);
    outputs.assert_not_exported(words, "no name");
    assert!(leak(&outputs.capture, words).is_some() && outputs.exports.contains("--keep-unknown"));
}

#[test]
fn personal_fields_of_an_info_packet_are_found_however_they_are_marked() {
    let file = extends("osrs-1")
        + "[meanings]\ntitle = \"personal\"\n[layouts]\nplayer_update = \"title:str home:{ address:u32 port:u16 } @personal\"";
    let mut talk = playing("osrs-1");
    // The own player has an update and does not move. There is no other.
    let bits = [0b1000_0000, 0b0001_1111, 0b1111_1100];
    talk.send(Server, "REBUILD_NORMAL", json!({}));
    talk.send_payload(
        Server,
        113,
        &[&bits, &b"Secret Title\0"[..], PIN_SLOT, &[0, 80]].concat(),
    );
    let outputs = Outputs::of(&talk, &file);
    assert!(
        outputs.capture.contains(r#""title":"Secret Title""#),
        "{}",
        outputs.screens
    );
    outputs.assert_not_exported(b"Secret Title", "through [meanings]");
    outputs.assert_not_exported(PIN_SLOT, "a number in a group");
}

#[test]
fn the_words_around_a_blanked_password_are_not_exported() {
    let login = LogIn {
        password: "dragon".into(),
        ..LogIn::default()
    };
    let mut talk = Talk::new(Protocol::builtin("osrs-240").unwrap(), login);
    idle(&mut talk, 12);
    talk.send(
        Server,
        "MESSAGE_GAME",
        json!({ "text": "You need 60 Attack to wield a dragon dagger." }),
    );
    let outputs = Outputs::of(&talk, &extends("osrs-240"));
    outputs.assert_secret(b"dragon", "by value");
    outputs.assert_not_exported(b" dagger", "its context");
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn text_is_exported_from_an_rsprox_file_only_once_the_players_name_is_known() {
    let file = shared("conformance/cases/osrs-235-reconnect/capture.rsprox.bin");
    let folder = Workspace::new();
    folder.ok(&format!("import {} --output capture.jsonl", file.display()));
    let texts = |name: &str| -> Vec<String> {
        let records = folder.records(name);
        packets(&records)
            .iter()
            .filter_map(|packet| Some(packet.fields["text"].as_str()?.to_owned()))
            .collect()
    };
    let word = texts("capture.jsonl")[0]
        .split(|c: char| !c.is_alphabetic())
        .max_by_key(|it| it.len())
        .unwrap()
        .to_owned();
    assert!(
        folder
            .ok("export capture.jsonl --output unknown.jsonl")
            .contains("--own-name")
    );
    assert_eq!(texts("unknown.jsonl"), [""; 0]);
    folder.ok(&format!(
        "export capture.jsonl --output known.jsonl --own-name {word}"
    ));
    assert!(!texts("known.jsonl")[0].contains(&word));
}
