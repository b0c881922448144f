//! No command loses a file, and none writes one that it would refuse to read.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use runetap::Capture;
use runetap::capture::Marks;
use runetap::protocol::Protocol;
use runetap::wire::Side::Server;
use serde_json::{Value, json};

use crate::support::{LogIn, Talk, packets};
use crate::workspace::{KEY, Workspace};

fn with_capture() -> Workspace {
    let folder = Workspace::new();
    let mut talk = Talk::world("742");
    (0..12).for_each(|id| _ = talk.varp(id, 70_000));
    folder.import(&talk.turns, "capture.jsonl", "");
    folder
}

#[test]
fn no_command_replaces_its_own_input() {
    let folder = with_capture();
    folder.write("names.csv", "1,one");
    let inputs = || {
        ["capture.jsonl", "traffic.pcap", KEY, "names.csv"]
            .map(|name| fs::read(folder.path(name)).unwrap())
    };
    let before = inputs();
    for line in [
        "import capture.jsonl --output ./capture.jsonl",
        "import traffic.pcap --output traffic.pcap",
        "import traffic.pcap --server-key keys/proxy.pem --output keys/proxy.pem",
        "import traffic.pcap --names names.csv --output names.csv",
        "export capture.jsonl --output capture.jsonl",
        "protocol learn capture.jsonl --output capture.jsonl",
        "replay capture.jsonl --upstream 127.0.0.1:1 --username a --capture capture.jsonl",
    ] {
        for force in ["", "--force"] {
            let ran = folder.run(&format!("{line} {force}"));
            assert!(
                ran.status == 2 && ran.said.contains("is an input"),
                "{line}: {}",
                ran.said
            );
            assert!(
                !ran.said.contains("--force") && inputs() == before,
                "{line}"
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_import_leaves_no_draft() {
    let folder = with_capture();
    let names = || {
        Vec::from_iter(
            folder
                .path("out")
                .read_dir()
                .unwrap()
                .map(|entry| entry.unwrap().file_name()),
        )
    };
    fs::create_dir(folder.path("out")).unwrap();
    let mut talk = Talk::world("742");
    (0..12).for_each(|id| _ = talk.varp(id, 70_000));
    let opcode = talk.protocol.tables[Server]
        .named("VARP_LARGE")
        .unwrap()
        .opcode;
    (0..300_000).for_each(|_| _ = talk.send_payload(Server, opcode, &[1; 6]));
    let burst = talk
        .turns
        .drain(16..)
        .flat_map(|(_, bytes)| bytes)
        .collect();
    talk.turns.push((Server, burst));
    crate::support::write_pcap(&folder.path("long.pcap"), [&talk.turns]);

    let mut import = folder
        .command(&format!(
            "import long.pcap --server-key {KEY} -o out/long.jsonl"
        ))
        .spawn()
        .unwrap();
    while names().is_empty() {
        std::thread::yield_now();
    }
    std::process::Command::new("kill")
        .args(["-INT", &import.id().to_string()])
        .status()
        .unwrap();
    // A fast machine may have finished first.
    let expected: &[&str] = if import.wait().unwrap().success() {
        &["long.jsonl"]
    } else {
        &[]
    };
    assert_eq!(names(), expected);
}

#[test]
fn marks_that_two_viewers_set_are_both_kept() {
    let folder = with_capture();
    let capture = Capture::open(folder.path("capture.jsonl")).unwrap();
    let [mut one, mut other] = [(); 2].map(|()| Marks::of(&capture).unwrap());
    one.edit(|marks| _ = marks.set(3)).unwrap();
    other.edit(|marks| _ = marks.set(5)).unwrap();
    let saved = Marks::of(&capture).unwrap();
    assert_eq!(
        Vec::from_iter(saved.all().iter().map(|mark| (&*mark.name, mark.seq))),
        [("a", 3), ("b", 5)]
    );
}

#[test]
fn a_filtered_export_is_no_larger_than_its_capture() {
    let folder = Workspace::new();
    let mut talk = Talk::world("742");
    (0..1000).for_each(|id| _ = talk.varp(id, 70_000));
    for value in 0..100 {
        talk.varp(7, 1000 + value)
            .send(Server, "VARP_SMALL", json!({ "id": 7, "value": value }));
    }
    folder.import(&talk.turns, "capture.jsonl", "");
    folder.ok("export capture.jsonl --filter VARP_SMALL --output part.jsonl");
    assert!(folder.read("part.jsonl").len() < folder.read("capture.jsonl").len());
    assert_eq!(
        folder.ok("vars part.jsonl --json"),
        folder.ok("vars capture.jsonl --json")
    );
    let records = folder.records("part.jsonl");
    assert_eq!(packets(&records)[50].changes[0].old, 1050);
}

#[test]
fn a_list_whose_items_read_no_bytes_does_not_grow() {
    let file = "extends = \"742\"\n[server]\n\
                250 = { name = \"LIST\", size = 3, fields = \"flags:u8 items:[{ if flags & 1 { id:u16 } }; *]\" }";
    let folder = Workspace::new();
    folder.write("mine.toml", file);
    let mut talk = Talk::new(
        Arc::new(Protocol::parse("mine", file).unwrap()),
        LogIn::default(),
    );
    (0..12).for_each(|id| _ = talk.varp(id, 70_000));
    folder.import(
        &talk.send_payload(Server, 250, &[0, 1, 2]).turns,
        "capture.jsonl",
        "--protocol mine.toml",
    );
    let line = folder.ok("show capture.jsonl --json --filter LIST");
    assert!(
        line.contains("mismatch") && line.len() < 5000,
        "{} bytes",
        line.len()
    );
}

#[test]
fn a_small_revision_file_that_would_unfold_into_gigabytes_is_refused() {
    let mut file = String::from("extends = \"742\"\n[layouts]\nl0 = \"_a:u8\"\n");
    (1..14).for_each(|level| file += &format!("l{level} = \"use l{0} use l{0}\"\n", level - 1));
    file += "[server]\n";
    (200..250)
        .for_each(|opcode| file += &format!("{opcode} = {{ size = -2, fields = \"use l13\" }}\n"));
    let folder = Workspace::new();
    folder.write("mine.toml", file);
    let ran = folder.run("protocol check mine.toml");
    assert!(
        ran.status == 2 && ran.said.contains("1000000"),
        "{}",
        ran.said
    );
}

#[test]
fn a_pretty_printed_capture_is_imported() {
    let folder = with_capture();
    let pretty = |line: &str| format!("{:#}\n", serde_json::from_str::<Value>(line).unwrap());
    folder.write(
        "pretty.jsonl",
        folder
            .read("capture.jsonl")
            .lines()
            .map(pretty)
            .collect::<String>(),
    );
    assert!(
        folder
            .run("show pretty.jsonl")
            .said
            .contains("runetap import")
    );
    folder.ok("import pretty.jsonl --output again.jsonl");
    assert_eq!(
        packets(&folder.records("again.jsonl")),
        packets(&folder.records("capture.jsonl"))
    );
}

#[test]
fn a_gzipped_pcap_is_imported() {
    let folder = with_capture();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed
        .write_all(&fs::read(folder.path("traffic.pcap")).unwrap())
        .unwrap();
    folder.write("traffic.pcap.gz", packed.finish().unwrap());
    folder.ok(&format!(
        "import traffic.pcap.gz --output again.jsonl --server-key {KEY}"
    ));
    assert_eq!(
        folder.records("again.jsonl"),
        folder.records("capture.jsonl")
    );
}

#[test]
fn an_absurd_number_in_a_capture_is_refused() {
    let folder = with_capture();
    folder.write(
        "odd.jsonl",
        folder
            .read("capture.jsonl")
            .replace(r#""spent":0"#, r#""spent":99999999999"#),
    );
    let ran = folder.run("import odd.jsonl --output again.jsonl");
    assert!(
        ran.status == 2 && ran.said.contains("odd.jsonl"),
        "{}",
        ran.said
    );
}

#[test]
fn an_error_gives_a_long_path_in_full() {
    let path = "builds/2026010412345678901234567890abcdef1234567890abcdef1234567890abcdef123456/session1.jsonl";
    assert!(
        Workspace::new()
            .run(&format!("show {path}"))
            .said
            .contains(path)
    );
}
