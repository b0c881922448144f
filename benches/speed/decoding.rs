//! Packets a second through the decoder and into a capture file, on one thread.

use std::path::Path;
use std::sync::Arc;

use runetap::capture::CaptureWriter;
use runetap::decode::{Decoder, Settings};
use runetap::record::{Header, Open};

use crate::support::{LogIn, Turns, settings};
use crate::{timed, traffic};

pub fn run(folder: &Path) {
    let varps = [traffic::varps(1_000_000, 1000, LogIn::default()).turns];
    measure("varp packets", folder, settings(), &varps);
    measure(
        "varp packets that each change a varbit",
        folder,
        Settings {
            definitions: traffic::varbits(),
            ..settings()
        },
        &varps,
    );
    let sessions: Vec<_> = (0..300).map(|seed| traffic::mixed(seed).turns).collect();
    measure(
        "a mix, with player and NPC info and a login each 28 ticks",
        folder,
        settings(),
        &sessions,
    );
}

fn measure(what: &str, folder: &Path, settings: Settings, connections: &[Turns]) {
    let settings = Arc::new(settings);
    let path = folder.join("capture.jsonl");
    let mut records = 0;
    let seconds = timed(5, Some(&path), || {
        let mut capture = CaptureWriter::create(&path, &Header::new("proxy", None), false).unwrap();
        let mut decoder = Decoder::new(settings.clone());
        let mut lines = Vec::new();
        let mut write = |decoder: &mut Decoder| {
            decoder.journal().take_lines(&mut lines);
            capture.append(&lines).unwrap();
            lines.clear();
        };
        for turns in connections {
            let conn = decoder.open(0, Open::default());
            for (time_us, (from, bytes)) in (1_000_000..).zip(turns) {
                decoder.feed(conn, time_us, *from, bytes);
                if decoder.journal().waiting_bytes() >= 256 << 10 {
                    write(&mut decoder);
                }
            }
            decoder.finish(0);
        }
        write(&mut decoder);
        records = decoder.journal().count();
    });
    println!(
        "  {:>5.2} million a second: {what}",
        records as f64 / seconds / 1e6
    );
}
