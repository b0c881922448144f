//! Exports hold nothing secret or personal, and are captures like any other.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use runetap::cache::{Definitions, Varbit};
use runetap::decode::Settings;
use runetap::export::{LeftOut, Shape};
use runetap::protocol::layout::{Nest, Span, json_int};
use runetap::protocol::{Layout, Meaning, Privacy, Protocol, Size};
use runetap::wire::{Side, base37};
use runetap::{Body, Capture, ExportOptions, export};
use serde_json::{Value, json};

use crate::support::{self, LogIn, Talk, packets, runetap, write_capture};

const USER: &str = "Zq Marlowe7";
const SPELLINGS: [&str; 4] = [USER, "zq_marlowe7", "ZQ MARLOWE7", "Zq\u{a0}Marlowe7"];
const FRIEND: &str = "Wilhelmina9";
const PASSWORD: &str = "correct-horse-41";
const SECRET: &str = "SecretToken8841";
const PERSONAL: &str = "MyOwnGraphicsCard";
const ACCOUNT: i64 = 0x1122_3344_5566_7788;
const SEED: [i32; 4] = [0x5eed_1234, 0x5eed_5678, 0x5eed_1abc, 0x5eed_0def];

/// The value to plant in a field, by its marks. Small numbers steer the layout into its branches.
fn planted(span: &Span, old: &Value, random: &mut StdRng) -> Option<Value> {
    let meaning = span.marks.meaning;
    let bits = span.bits.len();
    let spelling = SPELLINGS[random.random_range(0..4)];
    let hex = |text: &str| {
        json!(const_hex::encode(
            text.bytes()
                .cycle()
                .take(if bits > 0 { bits / 8 } else { 20 })
                .collect::<Vec<_>>()
        ))
    };
    Some(
        match (
            span.nest,
            span.scalar.map(|scalar| scalar.is_text()),
            span.marks.privacy,
        ) {
            (Some(Nest::List), ..) if old == &json!([]) => json!([null]),
            (Some(_), ..) => return None,
            (_, Some(true), Some(Privacy::Secret)) => SECRET.into(),
            (_, None, Some(Privacy::Secret)) => hex(SECRET),
            (_, Some(true), _) if meaning == Some(Meaning::PlayerName) => {
                [spelling, FRIEND][random.random_range(0..2)].into()
            }
            (_, Some(false), _) if meaning == Some(Meaning::Base37) => {
                json_int(base37::encode(USER) as i64)
            }
            (_, Some(true), Some(Privacy::Personal)) => PERSONAL.into(),
            (_, None, Some(Privacy::Personal)) => hex(PERSONAL),
            (_, Some(false), Some(Privacy::Personal)) if bits == 64 => json_int(ACCOUNT),
            (_, Some(true), _) if span.name != "types" => {
                format!("say <col=ff>{spelling}, {PASSWORD}").into()
            }
            (_, Some(false), _)
                if (2..=8).contains(&bits) && old == 0 && random.random_bool(0.4) =>
            {
                random.random_range(1..4).into()
            }
            _ => return None,
        },
    )
}

fn filled(layout: &Layout, start: Value, random: &mut StdRng) -> Option<Value> {
    let fitting = |values: &Value| {
        Some(layout.decode(&layout.encode(values).ok()?)).filter(|it| it.mismatch.is_none())
    };
    let mut decoded = fitting(&start).or_else(|| fitting(&json!({ "name": FRIEND })))?;
    for _ in 0..3 {
        for span in decoded
            .spans
            .clone()
            .iter()
            .take(80)
            .filter(|span| !["username", "name_form"].contains(&&*span.name))
        {
            let Some(new) = decoded
                .values
                .pointer(&span.pointer)
                .and_then(|old| planted(span, old, random))
            else {
                continue;
            };
            let mut values = decoded.values.clone();
            *values.pointer_mut(&span.pointer)? = new;
            decoded = fitting(&values).unwrap_or(decoded);
        }
    }
    Some(decoded.values)
}

/// Every packet of a revision that can hold text or is marked, each with values planted in it.
fn session(revision: &str, random: &mut StdRng) -> Talk {
    let protocol = Protocol::builtin(revision).unwrap();
    let request = &protocol.login.requests[&16];
    let response = &protocol.login.responses[&2];
    let start = json!({ "name_form": 1, "username": USER, "machine": { "version": 6 } });
    let mut fields = json!({
        "details": filled(&request.details, start, random).unwrap(),
        "response": filled(response.layout(request.kind), json!({ "display_name": USER }), random).unwrap(),
    });
    fields["response"]["trusted"] = 0.into();
    let login = LogIn {
        username: USER.into(),
        password: PASSWORD.into(),
        seed: SEED,
        fields,
        ..LogIn::default()
    };
    let mut talk = Talk::new(protocol.clone(), login);
    (0..20).for_each(|id| _ = talk.varp(id, 1));
    for (from, def) in Side::BOTH
        .iter()
        .flat_map(|&from| protocol.tables[from].iter().map(move |def| (from, def)))
    {
        if matches!(def.size, Size::Fixed(_)) && def.strictest_privacy().is_none() {
            continue;
        }
        let by_layout = def
            .layout
            .as_ref()
            .and_then(|layout| layout.encode(&filled(layout, json!({}), random)?).ok());
        let mut unfit = [
            format!("{:032x} {USER}\0", random.random::<u128>()).as_bytes(),
            &base37::encode(USER).to_be_bytes(),
        ]
        .concat();
        match def.strictest_privacy() {
            Some(Privacy::Secret) if def.layout.is_none() => unfit.extend(SECRET.bytes()),
            Some(Privacy::Personal) if def.layout.is_none() => unfit.extend(PERSONAL.bytes()),
            None if def.name.is_none() && from == Side::Client => unfit.extend(SECRET.bytes()),
            _ => {}
        }
        for payload in by_layout
            .into_iter()
            .chain(def.sets.is_none().then_some(unfit))
            .filter(|payload| def.size.holds(payload.len()))
        {
            talk.send_payload(from, def.opcode, &payload);
        }
    }
    talk
}

/// Which planted values are in the bytes: as text in any case, in hex, or packed.
fn leaks(bytes: &[u8]) -> Vec<String> {
    let text: String = bytes
        .iter()
        .map(|&byte| char::from(byte.to_ascii_lowercase()))
        .collect();
    let words = [
        "marlowe", "Marlowe", "MARLOWE", FRIEND, PASSWORD, SECRET, PERSONAL,
    ];
    let numbers = [ACCOUNT, base37::encode(USER) as i64];
    let mut forms: Vec<_> = words
        .iter()
        .flat_map(|word| [word.to_lowercase(), const_hex::encode(word)])
        .collect();
    forms.extend(
        numbers
            .iter()
            .flat_map(|number| [number.to_string(), format!("{number:016x}")]),
    );
    forms.extend(numbers.map(|number| {
        number
            .to_be_bytes()
            .map(|it| char::from(it.to_ascii_lowercase()))
            .iter()
            .collect()
    }));
    forms.extend(
        SEED.iter()
            .flat_map(|word| [word.to_string(), format!("{word:x}")]),
    );
    let around = |form: &String| {
        text.find(form).map(|at| {
            text[..at]
                .rsplit('\n')
                .next()
                .unwrap()
                .chars()
                .take(200)
                .collect::<String>()
                + " … "
                + form
        })
    };
    forms.iter().filter_map(around).collect()
}

fn all_bytes(path: &Path) -> Vec<u8> {
    let Ok(entries) = path.read_dir() else {
        return fs::read(path).unwrap();
    };
    entries
        .flat_map(|entry| all_bytes(&entry.unwrap().path()))
        .collect()
}

#[test]
fn no_planted_value_is_in_any_shape_of_export_in_any_revision() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = StdRng::seed_from_u64(5);
    for revision in Protocol::builtin_names() {
        let records = session(revision, &mut random).decode();
        let path = write_capture(&folder.path().join("capture.jsonl"), &records);
        assert!(
            packets(&records).len() > 40 && leaks(&fs::read(&path).unwrap()).len() >= 8,
            "{revision} plants too little"
        );
        for shape in [Shape::Capture, Shape::Json, Shape::Csv, Shape::Raw] {
            let output = folder.path().join(format!("{revision}-{shape:?}"));
            let said = export(
                &Capture::open(&path).unwrap(),
                &output,
                &ExportOptions {
                    shape,
                    ..Default::default()
                },
            );
            let all = [all_bytes(&output), said.unwrap().to_string().into_bytes()].concat();
            assert_eq!(leaks(&all), [""; 0], "{revision} as {shape:?}");
        }
        let exported = Capture::open(folder.path().join(format!("{revision}-Capture"))).unwrap();
        let protocol = Protocol::builtin(revision).unwrap();
        for packet in packets(&exported.records().unwrap())
            .into_iter()
            .filter(|it| it.mismatch.is_none() && !it.redacted)
        {
            let def = protocol.packet(packet.from, packet.opcode).unwrap();
            if let (Some(layout), Some(payload), None) = (&def.layout, &packet.payload, def.role) {
                assert_eq!(
                    (&layout.decode(payload).values, payload.len()),
                    (&packet.fields, packet.length),
                    "{revision} {def}"
                );
            }
        }
        let diff = runetap::diff(
            &Capture::open(&path).unwrap(),
            &exported,
            &Default::default(),
        )
        .unwrap();
        assert!(diff.is_same(), "{revision}: {diff}");
    }
}

fn exported(
    folder: &Path,
    talk: &Talk,
    settings: Settings,
    options: &ExportOptions,
) -> (Capture, Capture) {
    let capture = Capture::open(write_capture(
        &folder.join("in.jsonl"),
        &support::decode(settings, [&talk.turns]),
    ))
    .unwrap();
    export(
        &capture,
        folder.join("out.jsonl"),
        &ExportOptions {
            force: true,
            ..options.clone()
        },
    )
    .unwrap();
    (capture, Capture::open(folder.join("out.jsonl")).unwrap())
}

#[test]
fn an_export_is_stable_lists_what_was_typed_and_says_what_it_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let mut talk = Talk::world("742");
    talk.send(
        Side::Client,
        "COMMAND",
        json!({ "command": "give Alice_B 995 \u{1b}[2J" }),
    );
    let info = talk.protocol.tables[Side::Server]
        .named("PLAYERS_UPDATE")
        .unwrap()
        .opcode;
    talk.send_payload(Side::Server, info, b"??").varp(1, 2);
    let (capture, first) = exported(
        folder.path(),
        &talk,
        talk.settings(),
        &ExportOptions::default(),
    );
    let said = export(
        &capture,
        folder.path().join("again"),
        &ExportOptions::default(),
    )
    .unwrap();
    export(
        &first,
        folder.path().join("twice"),
        &ExportOptions::default(),
    )
    .unwrap();
    for other in ["again", "twice"] {
        assert_eq!(
            fs::read_to_string(first.path()).unwrap(),
            fs::read_to_string(folder.path().join(other)).unwrap()
        );
    }
    assert!(
        said.to_string()
            .contains(r#"COMMAND "give tapuser1 995 \u001b[2J""#),
        "{said}"
    );
    assert_eq!(said.left_out[&LeftOut::NotUnderstood]["PLAYERS_UPDATE"], 1);
    assert!(
        export(&capture, first.path(), &ExportOptions::default())
            .unwrap_err()
            .to_string()
            .contains("--force")
    );
}

#[test]
fn a_part_carries_the_state_before_it_and_only_the_varbits_that_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let mut talk = Talk::world("742");
    talk.varp(1, 5)
        .varp(2, 6)
        .varp(1, 7)
        .varp(2, 8)
        .varp(1, 9)
        .varp(3, 1);
    let varbits = [1, 3, 4]
        .map(|varp| Varbit {
            id: 10 + varp,
            varp,
            lsb: 0,
            msb: 3,
        })
        .into();
    let settings = Settings {
        definitions: Definitions {
            varbits,
            ..Default::default()
        },
        ..talk.settings()
    };
    let records = support::decode(settings.clone(), [&talk.turns]);
    let seqs: Vec<_> = records
        .iter()
        .filter(|it| matches!(it.body, Body::Packet(_)))
        .map(|it| it.seq)
        .collect();
    for options in [
        ExportOptions {
            span: Some(seqs[2]..=seqs[4]),
            ..Default::default()
        },
        ExportOptions {
            filter: Some("varbit == 11 and value > 5".into()),
            ..Default::default()
        },
    ] {
        let (whole, part) = exported(folder.path(), &talk, settings.clone(), &options);
        for seq in [seqs[2], seqs[4]] {
            assert_eq!(
                part.context_at(seq).unwrap().values(None),
                whole.context_at(seq).unwrap().values(None)
            );
        }
        let defined = part.context_at(u64::MAX).unwrap().varbits().clone();
        assert!(part.header().partial && defined.get(11).is_some() && defined.get(14).is_none());
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn packed_chat_is_cleaned_with_the_table_of_a_cache() {
    let case = support::shared("conformance/cases/osrs-1-play");
    let store = crate::cache::flat_store(&crate::cache::responses(&case, 3));
    let catalog = Arc::new(runetap::cache::Catalog::new(
        runetap::cache::Store::open(store.path()).unwrap(),
    ));
    let huffman = catalog.huffman().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut talk = Talk::world("osrs-1");
    talk.send(
        Side::Client,
        "MESSAGE_PUBLIC",
        json!({ "text": const_hex::encode(huffman.encode("I am Alice B!")) }),
    );
    let options = ExportOptions {
        catalog: Some(catalog.clone()),
        ..Default::default()
    };
    let records = exported(folder.path(), &talk, talk.settings(), &options)
        .1
        .records()
        .unwrap();
    assert_eq!(
        huffman
            .decode(&packets(&records)[0].payload.as_ref().unwrap()[2..])
            .unwrap(),
        "I am tapuser1!"
    );
}

#[test]
fn the_other_shapes_are_what_their_readers_expect() {
    let folder = tempfile::tempdir().unwrap();
    let mut talk = Talk::world("742");
    talk.varp(7, -3).send(
        Side::Server,
        "VARCSTR_SMALL",
        json!({ "id": 2, "value": "=cmd|' /C calc'!A0,\n\"" }),
    );
    write_capture(&folder.path().join("in.jsonl"), &talk.decode());
    for format in ["json", "csv", "raw"] {
        let run = || {
            runetap(folder.path())
                .args(["export", "in.jsonl", "--format", format, "-o", format])
                .output()
                .unwrap()
        };
        assert_eq!(
            (run().status.code(), run().status.code()),
            (Some(0), Some(2))
        );
    }
    let read = |name: &str| {
        serde_json::from_slice::<Value>(&fs::read(folder.path().join(name)).unwrap()).unwrap()
    };
    assert_eq!(read("json")["variables"]["varps"], json!({ "7": -3 }));
    let mut table = csv::Reader::from_path(folder.path().join("csv")).unwrap();
    let new: Vec<_> = table
        .records()
        .map(|row| row.unwrap()[8].to_owned())
        .collect();
    assert_eq!(new, ["-3", "'=cmd|' /C calc'!A0,\\n\""]);
    let first = &read("raw/manifest.json")[0];
    let payload = fs::read(
        folder
            .path()
            .join("raw")
            .join(first["file"].as_str().unwrap()),
    )
    .unwrap();
    assert_eq!(
        payload,
        packets(&talk.decode())[0].payload.as_ref().unwrap().0
    );
}

#[test]
fn the_published_schema_is_current_and_the_sample_capture_meets_it() {
    assert_meet_schema(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("captures/demo.jsonl")]);
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn captures_of_recorded_sessions_meet_the_schema() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        "751-lobby",
        "742-reconnect",
        "osrs-1-no-crypto",
        "osrs-240-js5-world",
    ];
    assert_meet_schema(&cases.map(|case| {
        let (settings, connections) = support::recorded(case);
        write_capture(
            &folder.path().join(case),
            &support::decode(settings, &connections),
        )
    }));
}

fn assert_meet_schema(paths: &[PathBuf]) {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let published: Value =
        serde_json::from_slice(&fs::read(root.join("docs/capture.schema.json")).unwrap()).unwrap();
    assert!(
        published == export::schema(),
        "run `runetap schema > docs/capture.schema.json`"
    );
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    compiler
        .add_resource("urn:runetap:capture", published)
        .unwrap();
    let schema = compiler
        .compile("urn:runetap:capture", &mut schemas)
        .unwrap();
    for line in paths.iter().flat_map(|path| {
        Vec::from_iter(fs::read_to_string(path).unwrap().lines().map(str::to_owned))
    }) {
        let line: Value = serde_json::from_str(&line).unwrap();
        assert!(schemas.validate(&line, schema).is_ok(), "{line}");
    }
    for wrong in [
        json!({ "seq": 1, "time_us": 0, "type": "packet", "from": "client" }),
        json!({ "format": 1 }),
    ] {
        assert!(schemas.validate(&wrong, schema).is_err(), "{wrong}");
    }
}
