//! `show`, `vars` and `stats`.

use std::io::Read;
use std::process::Stdio;

use insta::assert_snapshot;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use runetap::analysis::history::Var;
use runetap::analysis::indexed::IndexedCapture;
use runetap::analysis::symbols::Symbols;
use runetap::capture::Capture;
use runetap::demo::QUEST_STAGE;
use runetap::record::State;
use runetap::wire::Side;
use serde_json::{Value, json};

use crate::story::{CLOCK, QUEST, Story};

fn ids(list: &Value) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["var"].as_str().unwrap(), it["id"]))
        .collect()
}

fn between(story: &Story, from: u64, to: u64) -> Value {
    story.vars(&["--between", &from.to_string(), &to.to_string()])
}

fn stderr(story: &Story, command: &str, args: &[&str], status: i32) -> String {
    String::from_utf8(
        story
            .command(command, args)
            .assert()
            .code(status)
            .get_output()
            .stderr
            .clone(),
    )
    .unwrap()
}

#[test]
fn text_is_aligned_for_people() {
    let story = Story::whole();
    let calls: [(&str, &[&str]); 6] = [
        ("show", &["--filter", "not (varp in (3079, 1042) or PULSE)"]),
        ("show", &["--filter", "SHOP", "--fields"]),
        ("vars", &[]),
        ("vars", &["--between", "talk", "B"]),
        ("vars", &["--history", "cook_stage"]),
        ("stats", &[]),
    ];
    let printed = calls.map(|(command, args)| {
        format!(
            "$ {command} {}\n{}",
            args.join(" "),
            story.run(command, args)
        )
    });
    assert_snapshot!(printed.join("\n"));
}

#[test]
fn json_lines_are_the_captures_own() {
    let story = Story::whole();
    let file = std::fs::read_to_string(&story.path).unwrap();
    assert_eq!(
        story.run("show", &["--json"]),
        file.split_once('\n').unwrap().1
    );
    let found = story.run(
        "show",
        &[
            "--json",
            "--filter",
            "name == VARP_LARGE and id == 29 and value > 500000",
        ],
    );
    assert_eq!(
        serde_json::from_str::<Value>(&found).unwrap()["fields"],
        json!({ "id": 29, "value": 0x4000_0011 })
    );
}

#[test]
fn vars_are_those_of_the_last_player_at_the_moment_asked_for() {
    let mut story = Story::begin();
    story.define();
    let early = story.set(QUEST, -1).to_string();
    story.set(QUEST, 0x10);
    story.log_in("bob", 2);
    story.set(7, i64::MAX);
    assert_eq!(
        story.vars(&[]),
        json!({ "varps": { "7": "9223372036854775807" }, "varbits": {}, "varcs": {}, "varc_strings": {} })
    );
    assert_eq!(
        story.vars(&["--player", "Alice"])["varbits"],
        json!({ "3550": 1, "20410": 1 })
    );
    assert_eq!(
        story.vars(&["--at", &early])["varbits"],
        json!({ "26": 1, "3550": 15, "20410": 4095 })
    );
    assert!(stderr(&story, "vars", &["--player", "eve"], 2).contains("1 alice, 2 bob"));
}

#[test]
fn a_retraction_voids_packets_and_what_they_did() {
    let mut story = Story::begin();
    story.set(1, 5);
    let offset = story.offset;
    story.set(1, 666);
    story.record(json!({ "type": "retract", "from": "server", "offset": offset }));
    assert_eq!(story.vars(&[])["varps"], json!({ "1": 5 }));
    assert_eq!(
        story.vars(&["--history", "varp.1"])["changes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert!(!story.run("show", &[]).contains("666"));
}

#[test]
fn without_definitions_vars_says_once_how_to_get_them() {
    assert_eq!(
        stderr(&Story::begin(), "vars", &[], 0)
            .matches("--cache")
            .count(),
        1
    );
    assert_eq!(stderr(&Story::whole(), "vars", &[], 0), "");
}

#[test]
fn bad_input_is_named_and_a_torn_line_is_skipped() {
    let mut story = Story::whole();
    assert!(
        stderr(&story, "show", &["--filter", "npc_indx == 1"], 2)
            .ends_with("`npc_index`?\n  npc_indx == 1\n  ^^^^^^^^\n")
    );
    assert!(stderr(&story, "vars", &["--between", "a", "z"], 2).contains("The marks are a, b"));
    story.append(r#"{"type":"packet","seq":9"#);
    let calls: [(&str, &[&str]); 4] = [
        ("show", &[]),
        ("stats", &[]),
        ("vars", &[]),
        ("vars", &["--between", "a", "b"]),
    ];
    assert!(
        calls
            .iter()
            .all(|(command, args)| stderr(&story, command, args, 0).contains("cut short"))
    );
    story.append("\n");
    let line = format!("line {}, is damaged", story.seq + 2);
    assert!(
        calls
            .iter()
            .all(|(command, args)| stderr(&story, command, args, 2).contains(&line))
    );
}

#[test]
fn text_from_the_wire_cannot_steer_the_terminal() {
    let mut story = Story::begin();
    story.log_in("\x1b[2Jeve", 2);
    story.packet(Side::Server, "SAY", json!({ "text": "\x1b]0;title\x07" }));
    for shown in [
        story.run("show", &[]),
        story.run("show", &["--fields"]),
        story.run("stats", &[]),
    ] {
        assert!(
            shown.contains("[2Jeve") && !shown.contains(['\x1b', '\x07']),
            "{shown}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_show_quietly() {
    let mut story = Story::begin();
    story.tick(1500);
    let mut show = std::process::Command::new(env!("CARGO_BIN_EXE_runetap"));
    show.arg("show")
        .arg(&story.path)
        .arg("--json")
        .env("RUNETAP_NOTEBOOK", story.var_prefs());
    let mut child = show
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 10])
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn variables_that_change_every_tick_are_muted_and_the_quest_varbit_ranks_first() {
    let answer = Story::whole().vars(&["--between", "a", "b"]);
    assert_eq!(ids(&answer["candidates"])[0], "varbit 3550");
    assert_eq!(ids(&answer["muted"]), ["varbit 8354", "varp 3079"]);
}

#[test]
fn sparse_and_overlapping_varbits_and_bits_that_none_covers_are_all_found() {
    let mut story = Story::begin();
    story.define();
    let start = story.seq;
    let covered = story.set(QUEST, 0x10);
    let uncovered = story.set(QUEST, 0x1_0010);
    assert_eq!(
        ids(&between(&story, start, covered)["candidates"]),
        ["varbit 3550", "varbit 20410"]
    );
    assert_eq!(
        ids(&between(&story, covered, uncovered)["candidates"]),
        ["varp 29"]
    );
    assert!(
        story
            .run("vars", &["--history", "varp.29"])
            .contains("? in no varbit")
    );
}

#[test]
fn definitions_that_come_late_apply_to_earlier_changes() {
    let mut story = Story::begin();
    let start = story.seq;
    let end = story.set(QUEST, 1);
    story.define();
    assert_eq!(
        ids(&between(&story, start, end)["candidates"]),
        ["varbit 26"]
    );
    assert_eq!(
        story
            .run("show", &["--json", "--filter", "met_the_cook == 1"])
            .lines()
            .count(),
        1
    );
}

#[test]
fn a_slow_clock_is_muted_but_an_action_repeated_like_clockwork_is_not() {
    let mut story = Story::begin();
    let mut start = 0;
    for minute in 1..=12 {
        story.time_us += 55_000_000;
        start = story.set(CLOCK, minute);
        story.time_us += 1_000_000;
        story.set(1, minute);
        story.time_us += 4_000_000;
        story.packet(Side::Client, "TALK", json!({ "npc_index": 1 }));
        story.set(2, minute);
    }
    let answer = between(&story, start, story.seq);
    assert_eq!(
        (ids(&answer["candidates"]), ids(&answer["muted"])),
        (vec!["varp 2".into()], vec!["varp 1".into()])
    );
}

#[test]
fn another_round_narrows_the_list_and_so_does_doing_nothing() {
    let mut story = Story::begin();
    let mut round = |varps: &[u32]| {
        let start = story.seq;
        varps
            .iter()
            .for_each(|&varp| _ = story.set(varp, start as i64));
        [start.to_string(), story.seq.to_string()]
    };
    let [a, b] = round(&[1, 2, 3]);
    let [c, d] = round(&[2, 3, 4]);
    let [e, f] = round(&[2]);
    let rounds = ["--between", &a, &b, "--between", &c, &d, "--idle", &e, &f];
    assert_eq!(
        ids(&story.vars(&rounds[..6])["candidates"]),
        ["varp 3", "varp 2"]
    );
    assert_eq!(ids(&story.vars(&rounds)["candidates"]), ["varp 3"]);
    assert!(
        story
            .run("vars", &["--between", &f, "end"])
            .contains("never cross the wire")
    );
}

#[test]
fn in_the_demo_the_quest_varbit_ranks_first_among_the_clocks() {
    let story = Story::empty();
    let mut demo = assert_cmd::Command::new(env!("CARGO_BIN_EXE_runetap"));
    demo.current_dir(story.folder.path())
        .args(["demo", "--headless", "--force", "--capture", "story.jsonl"])
        .assert()
        .success();
    let talks = story.run("show", &["--json", "--filter", "TALK_TO_NPC"]);
    let talks: Vec<_> = talks
        .lines()
        .map(|line| {
            serde_json::from_str::<Value>(line).unwrap()["seq"]
                .as_u64()
                .unwrap()
        })
        .collect();
    // The last talk also earns a quest point, which is as good an answer.
    for &talk in &talks[..3] {
        let answer = between(&story, talk - 6, talk + 14);
        assert_eq!(
            ids(&answer["candidates"])[0],
            format!("varbit {}", QUEST_STAGE.id),
            "{answer}"
        );
        assert!(
            ids(&answer["muted"]).contains(&format!("varp {}", runetap::demo::CLOCK_VARP)),
            "{answer}"
        );
    }
}

#[test]
fn the_history_gives_the_values_that_replaying_the_capture_gives_at_every_record() {
    let mut story = Story::begin();
    let mut random = StdRng::seed_from_u64(4);
    for step in 0..120 {
        match random.random_range(0..30) {
            _ if step == 40 => story.define(),
            0 => story.log_in("alice", 1),
            1 => story.restate(State {
                varps: vec![(QUEST, 0x31)],
                varcs: vec![(4, 2)],
                ..State::default()
            }),
            _ => _ = story.set([QUEST, 1042, 5][step % 3], random.random::<i32>().into()),
        }
    }
    let capture = Capture::open(&story.path).unwrap();
    let indexed = IndexedCapture::read(&story.path, Symbols::default()).unwrap();
    let vars = [
        "varp 29",
        "varp 5",
        "varbit 26",
        "varbit 20410",
        "varbit 8354",
        "varc 4",
    ]
    .map(|var| Var::parse(var).unwrap());
    for seq in 1..=story.seq {
        let context = capture.context_at(seq).unwrap();
        let end = indexed.index.rows_through(seq);
        let wanted = vars.map(|var| context.value(var.kind, var.id));
        let got = vars.map(|var| indexed.value(None, var, end).number());
        assert_eq!(got, wanted, "at {seq}");
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn a_real_cache_gives_varbits_and_says_what_they_control() {
    let cache = crate::support::shared("caches/osrs-1/flat");
    let cache = cache.to_str().unwrap();
    let mut story = Story::begin();
    story.set(504, 5);
    story.set(504, 6);
    assert!(
        story
            .run("show", &["--cache", cache])
            .contains("varbit 708: 5 → 6; loc 8550 now shows 8558")
    );
    let found = story.vars(&["--cache", cache, "--find", "8550"]);
    assert_eq!(
        (&found[0]["id"], &found[0]["value"], &found[0]["shows"]),
        (&json!(708), &json!(6), &json!(8558))
    );
}
