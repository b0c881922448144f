//! What `diff` counts as a difference, and how it names it.

use std::fs;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use runetap::analysis::diff::Kind;
use runetap::cache::{Definitions, Varbit};
use runetap::decode::Settings;
use runetap::protocol::Protocol;
use runetap::wire::Side;
use runetap::{Capture, Diff, DiffOptions};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{self, LogIn, Talk, runetap, write_capture};

/// Varp 9 holds the varbits 1, called `stage`, and 2.
fn saved(talks: [&Talk; 2]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (talk, name) in talks.into_iter().zip(["a.jsonl", "b.jsonl"]) {
        let varbits = vec![
            Varbit {
                id: 1,
                varp: 9,
                lsb: 0,
                msb: 3,
            },
            Varbit {
                id: 2,
                varp: 9,
                lsb: 4,
                msb: 7,
            },
        ];
        let definitions = Definitions {
            varbits,
            varbit_names: vec![(1, "stage".into())],
            ..Default::default()
        };
        write_capture(
            &folder.path().join(name),
            &support::decode(
                Settings {
                    definitions,
                    ..talk.settings()
                },
                [&talk.turns],
            ),
        );
    }
    folder
}

fn diff_with(talks: [&Talk; 2], options: DiffOptions) -> Diff {
    let folder = saved(talks);
    let [a, b] =
        ["a.jsonl", "b.jsonl"].map(|name| Capture::open(folder.path().join(name)).unwrap());
    runetap::diff(&a, &b, &options).unwrap()
}

fn diff(a: &Talk, b: &Talk, ignore: &[&str]) -> Diff {
    diff_with(
        [a, b],
        DiffOptions {
            ignore: ignore.iter().map(|rule| rule.to_string()).collect(),
            ..Default::default()
        },
    )
}

fn world() -> Talk {
    Talk::world("742")
}

fn say<'a>(talk: &'a mut Talk, text: &str) -> &'a mut Talk {
    talk.send(Side::Server, "GAME_MESSAGE", json!({ "text": text }))
}

#[test]
fn one_edit_anywhere_is_one_difference_of_its_kind() {
    let mut random = StdRng::seed_from_u64(1);
    for round in 0..12 {
        let old: Vec<_> = (0..60)
            .map(|_| (random.random_range(20..24), random.random_range(0..3)))
            .collect();
        let mut new = old.clone();
        let at = random.random_range(0..60);
        let kind = [Kind::Changed, Kind::Missing, Kind::Extra][round % 3];
        match kind {
            Kind::Changed => new[at].1 = 99,
            Kind::Missing => drop(new.remove(at)),
            _ => new.insert(at, (21, 1)),
        }
        let [a, b] = [old, new].map(|all| {
            all.into_iter().fold(world(), |mut talk, (id, value)| {
                talk.varp(id, value).clone()
            })
        });
        let found = diff(&a, &b, &[]);
        assert_eq!(
            (found.count, found.differences[0].kind),
            (1, kind),
            "{found}"
        );
    }
}

#[test]
fn a_changed_varp_is_shown_with_its_varbits_and_in_the_final_state() {
    let found = diff(world().varp(9, 0x21), world().varp(9, 0x23), &[]).to_string();
    let values = "    varp 9: 33 → 35\n    varbit 1 stage: 1 → 3\n";
    assert!(
        found.starts_with("changed  server VARP_LARGE")
            && found.contains(&format!("{values}Final variables:\n{values}")),
        "{found}"
    );
}

#[test]
fn users_seeds_interleaving_and_volatile_packets_do_not_count() {
    let [mut a, mut b] = [("test", [1; 4]), ("Big_Mo 2", [2; 4])].map(|(name, seed)| {
        Talk::new(
            Protocol::builtin("742").unwrap(),
            LogIn {
                username: name.into(),
                seed,
                ..LogIn::default()
            },
        )
    });
    say(&mut a, "Welcome to a test world, Test.").send(
        Side::Client,
        "COMMAND",
        json!({ "command": "test test" }),
    );
    b.send(
        Side::Client,
        "COMMAND",
        json!({ "command": "test big_mo_2" }),
    )
    .send(Side::Server, "ALIVE", json!({}));
    say(&mut b, "Welcome to a test world, Big Mo 2.");
    let found = diff(&a, &b, &[]);
    assert!(
        found.is_same() && (found.b.compared, found.b.volatile) == (2, 1),
        "{found}"
    );
    assert_eq!(
        diff_with(
            [&a, &b],
            DiffOptions {
                all: true,
                ..Default::default()
            }
        )
        .differences[0]
            .name,
        "ALIVE"
    );
}

#[test]
fn an_ignored_varbit_hides_its_own_ticks_and_nothing_else_in_its_varp() {
    let mut a = world();
    let mut b = world();
    a.varp(9, 0x10).varp(9, 0x11).varp(9, 0x21);
    b.varp(9, 0x50).varp(9, 0x50).varp(9, 0x60).varp(9, 0x61);
    for rule in [
        "varbit 2",
        "varbit.2",
        "VARBIT == 2",
        "varp == 9",
        "name == VARP_LARGE and id == 9",
    ] {
        assert!(
            diff(&a, &b, &[rule]).is_same(),
            "{rule}: {}",
            diff(&a, &b, &[rule])
        );
    }
    assert!(!diff(&a, &b, &["stage"]).is_same());
    assert!(
        diff(&a, b.varp(9, 0x62), &["varbit 2"])
            .to_string()
            .contains("varbit 1 stage: 1 → 2")
    );
}

#[test]
fn a_field_is_ignored_by_its_name_with_or_without_its_packet() {
    let a = say(&mut world(), "one").clone();
    let b = say(&mut world(), "two").clone();
    assert!(
        diff(&a, &b, &[])
            .to_string()
            .contains(r#"text: "one" → "two""#)
    );
    for rule in [
        "text",
        "fields.text",
        "GAME_MESSAGE.text",
        "game_message.TEXT",
        "text where kind == 0",
        "GAME_MESSAGE",
    ] {
        assert!(diff(&a, &b, &[rule]).is_same(), "{rule}");
    }
    assert!(
        !diff(&a, &b, &["text where kind == 1"]).is_same()
            && !diff(&a, &b, &["COMMAND.text"]).is_same()
    );
}

#[test]
fn rules_learned_from_two_good_recordings_pass_them_and_still_catch_a_change() {
    let session = |noise: i32, last: &str| {
        let mut talk = world();
        (0..noise).for_each(|tick| _ = talk.varp(9, tick << 4).varp(500, noise * tick));
        say(
            say(&mut talk, &format!("Players online: {noise} # now")),
            last,
        )
        .clone()
    };
    let folder = saved([&session(2, "Done."), &session(5, "Done.")]);
    let status = |more: &[&str]| {
        runetap(folder.path())
            .args(["diff", "a.jsonl", "b.jsonl"])
            .args(more)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(
        [status(&[]), status(&["--write-rules"]), status(&[])],
        [Some(1), Some(0), Some(0)]
    );
    let rules = fs::read_to_string(folder.path().join("a.ignore")).unwrap();
    let learned = [
        "GAME_MESSAGE.text where fields.text contains \"Players online:\"",
        "varbit 2",
        "varp 500",
    ];
    assert_eq!(Vec::from_iter(rules.lines().skip(1)), learned);

    // As an editor and git on Windows would leave them.
    let utf16 = format!("\u{feff}\r\n{}", rules.replace('\n', " \r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    fs::write(folder.path().join("a.ignore"), utf16).unwrap();
    let fixture = fs::read_to_string(folder.path().join("a.jsonl")).unwrap();
    fs::write(
        folder.path().join("a.jsonl"),
        format!("\u{feff}{}", fixture.replace('\n', "\r\n")),
    )
    .unwrap();
    assert_eq!(status(&[]), Some(0));
    fs::copy(
        saved([&session(3, "Failed."), &world()])
            .path()
            .join("a.jsonl"),
        folder.path().join("b.jsonl"),
    )
    .unwrap();
    assert_eq!(
        [status(&[]), status(&["--ignore", "no_such_field"])],
        [Some(1), Some(2)]
    );
}

#[test]
fn a_counter_is_a_clock_only_while_nothing_asks_for_it_and_it_counts_evenly() {
    let session = |values: &[i32], is_asked: bool| {
        let mut talk = world();
        for &value in values {
            (0..9).for_each(|_| _ = talk.send(Side::Server, "ALIVE", json!({})));
            talk.send(
                Side::Client,
                if is_asked { "CHAT_TYPE" } else { "PING" },
                json!({}),
            )
            .varp(77, value);
        }
        talk
    };
    let found = diff(
        &session(&[1, 2, 3, 4, 5], false),
        &session(&[8, 9], false),
        &[],
    );
    assert!(found.is_same() && found.clocks == ["varp 77"], "{found}");
    assert!(
        !diff(
            &session(&[1, 2, 3, 4, 5], false),
            &session(&[1, 2, 3, 4, 7], false),
            &[]
        )
        .is_same()
    );
    assert!(
        !diff(
            &session(&[1, 2, 3, 4, 5], true),
            &session(&[2, 3, 4, 5, 6], true),
            &[]
        )
        .is_same()
    );
}

#[test]
fn a_refused_login_is_one_difference() {
    let refused = Talk::new(
        Protocol::builtin("742").unwrap(),
        LogIn {
            response: 4,
            ..LogIn::default()
        },
    );
    let found = diff(world().varp(1, 1).varp(2, 2), &refused, &[]);
    assert_eq!(
        (
            found.count,
            found.differences[0].kind,
            found.variables.len()
        ),
        (1, Kind::Refused, 0)
    );
    assert!(found.to_string().contains("code 4 BANNED"), "{found}");
}

#[test]
fn a_varp_that_varies_in_most_of_its_varbits_gets_one_rule() {
    let folder = tempfile::tempdir().unwrap();
    let varbits: Vec<_> = (0..8)
        .map(|id| Varbit {
            id,
            varp: 9,
            lsb: id as u8,
            msb: id as u8,
        })
        .collect();
    for (name, value) in [("a.jsonl", 0x00), ("b.jsonl", 0x7f)] {
        let definitions = Definitions {
            varbits: varbits.clone(),
            ..Default::default()
        };
        let records = support::decode(
            Settings {
                definitions,
                ..world().settings()
            },
            [&world().varp(9, value).turns],
        );
        write_capture(&folder.path().join(name), &records);
    }
    runetap(folder.path())
        .args(["diff", "a.jsonl", "b.jsonl", "--write-rules"])
        .output()
        .unwrap();
    let rules = fs::read_to_string(folder.path().join("a.ignore")).unwrap();
    assert_eq!(
        Vec::from_iter(rules.lines().filter(|line| line.starts_with("var"))),
        ["varp 9"]
    );
}
