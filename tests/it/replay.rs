//! Replays against the demo server, and against a strict one for every revision.

mod strict;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use runetap::analysis::diff::Kind;
use runetap::demo::{Fault, Server};
use runetap::{Capture, Diff, ExportOptions, ReplayOptions, replay};

use crate::support::{SERVER_KEY, runetap};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("captures/demo.jsonl")
}

fn server(tick_ms: u64, fault: Option<Fault>) -> Server {
    Server::start(SERVER_KEY.clone(), Duration::from_millis(tick_ms), fault).unwrap()
}

fn options(server: &Server) -> ReplayOptions {
    ReplayOptions::new(
        server.address(),
        Some(SERVER_KEY.public()),
        "Run ######",
        "replay-password",
    )
}

fn played(path: &Path, options: &ReplayOptions) -> Diff {
    replay(&Capture::open(path).unwrap(), options).unwrap().diff
}

/// Twenty at a time, against servers that tick at other rates than the recorded one did.
#[test]
fn a_hundred_replays_on_a_busy_machine_raise_no_false_alarm() {
    let servers = [2, 7, 25, 600].map(|tick_ms| server(tick_ms, None));
    std::thread::scope(|scope| {
        for server in servers.iter().cycle().take(20) {
            scope.spawn(|| {
                for diff in (0..5).map(|_| played(&fixture(), &options(server))) {
                    assert!(
                        diff.is_same()
                            && diff.a.compared == diff.b.compared
                            && diff.a.compared > 20,
                        "{diff}"
                    );
                }
            });
        }
    });
}

#[test]
fn each_fault_is_reported_for_what_it_is() {
    for (fault, kind, words) in [
        (
            Fault::ChangedValue,
            Kind::Changed,
            "varbit 3550 cook_quest_stage: 2 → 3",
        ),
        (
            Fault::MissingPacket,
            Kind::Missing,
            "in vain for MESSAGE_GAME",
        ),
        (Fault::ExtraPacket, Kind::Extra, "varc 77 = 7777"),
        (
            Fault::RefusedLogin,
            Kind::Refused,
            "lobby login: code 3 INVALID_CREDENTIALS",
        ),
    ] {
        let server = server(10, Some(fault));
        let diff = played(
            &fixture(),
            &ReplayOptions {
                timeout: Duration::from_secs(2),
                ..options(&server)
            },
        );
        assert!(
            (diff.count, diff.differences[0].kind) == (1, kind) && diff.to_string().contains(words),
            "{diff}"
        );
    }
}

#[test]
fn a_filtered_fixture_checks_the_answers_that_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let filter = Some("client or varp == 29".into());
    let path = folder.path().join("quest.jsonl");
    runetap::export(
        &Capture::open(fixture()).unwrap(),
        &path,
        &ExportOptions {
            filter,
            ..Default::default()
        },
    )
    .unwrap();
    assert!(played(&path, &options(&server(10, Some(Fault::ExtraPacket)))).is_same());
    assert!(!played(&path, &options(&server(10, Some(Fault::ChangedValue)))).is_same());
}

#[test]
fn a_folder_is_replayed_into_junit_and_updated() {
    let folder = tempfile::tempdir().unwrap();
    let changed = server(600, Some(Fault::ChangedValue));
    let key = SERVER_KEY
        .save_pair(&folder.path().join("keys"), false)
        .unwrap();
    fs::create_dir_all(folder.path().join("tests/quests")).unwrap();
    for name in ["tests/a&b.jsonl", "tests/quests/cook.jsonl"] {
        fs::copy(fixture(), folder.path().join(name)).unwrap();
    }
    let run = |server: &Server, more: &[&str]| {
        let mut command = runetap(folder.path());
        command.args([
            "replay",
            "tests",
            "--username",
            "ci####",
            "--upstream",
            &server.address().to_string(),
        ]);
        let done = command
            .arg("--server-key")
            .arg(&key)
            .args(more)
            .env("RUNETAP_PASSWORD", "a-ci-password")
            .output()
            .unwrap();
        (
            done.status.code().unwrap(),
            String::from_utf8(done.stdout).unwrap(),
        )
    };
    assert_eq!(run(&changed, &["--junit", "results.xml"]).0, 1);
    let xml = fs::read_to_string(folder.path().join("results.xml")).unwrap();
    assert!(
        xml.contains(r#"tests="2" failures="2" errors="0""#) && xml.contains("a&amp;b.jsonl"),
        "{xml}"
    );
    assert_eq!(run(&changed, &["--junit", "results.xml"]).0, 2);

    assert_eq!(
        run(&server(10, Some(Fault::RefusedLogin)), &["--update"]).0,
        1
    );
    assert_eq!(
        fs::read(folder.path().join("tests/a&b.jsonl")).unwrap(),
        fs::read(fixture()).unwrap()
    );
    assert_eq!(run(&changed, &["--update"]).0, 0);
    assert!(
        !fs::read_to_string(folder.path().join("tests/a&b.jsonl"))
            .unwrap()
            .contains("a-ci-password")
    );
    // The updated fixture is too short for its clocks to show, and they still do not count.
    let (status, said) = run(&server(3, Some(Fault::ChangedValue)), &[]);
    assert!(
        status == 0 && said.contains("2 of 2 fixtures passed"),
        "{said}"
    );
}

#[test]
fn a_server_that_is_absent_is_an_error_and_one_that_is_silent_a_failure() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let options = ReplayOptions::new(
        listener.local_addr().unwrap(),
        Some(SERVER_KEY.public()),
        "a",
        "b",
    );
    let diff = played(
        &fixture(),
        &ReplayOptions {
            timeout: Duration::from_millis(50),
            ..options.clone()
        },
    );
    assert!(
        diff.count == 1 && diff.to_string().contains("did not answer"),
        "{diff}"
    );
    drop(listener);
    let error = replay(&Capture::open(fixture()).unwrap(), &options)
        .err()
        .unwrap();
    assert!(error.to_string().contains("--wait"), "{error}");
}
