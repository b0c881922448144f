//! One connection. The first byte picks a revision and whether to skip the login; then come turns, each a byte (its
//! side and length) and its bytes.
#![no_main]

use std::sync::Arc;

use runetap::decode::{Decoder, JoinedGame, Settings};
use runetap::protocol::Protocol;
use runetap::record::{GameStart, Open};
use runetap::wire::Side;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, mut rest)) = data.split_first() else {
        return;
    };
    let mut decoder = Decoder::new(Arc::new(Settings {
        hosts_in_path: Some(Vec::new()),
        ..Settings::default()
    }));
    let conn = decoder.open(0, Open::default());
    if let Some(name) = [
        "751", "742", "727", "718", "osrs-1", "osrs-235", "osrs-239", "osrs-240",
    ]
    .get(usize::from(choice))
    {
        let start = GameStart {
            isaac: Some(false),
            client: Default::default(),
            server: Default::default(),
        };
        decoder.join_game(
            conn,
            0,
            JoinedGame {
                protocol: Protocol::builtin(name).unwrap(),
                seed: [0; 4],
                start,
                placed: true,
            },
        );
    }
    let mut time_us = 0;
    while let Some(&turn) = rest.split_off_first() {
        let bytes = rest
            .split_off(..rest.len().min((turn >> 1).into()))
            .unwrap();
        decoder.feed(conn, time_us, Side::BOTH[usize::from(turn & 1)], bytes);
        if bytes.is_empty() {
            time_us += 700_000;
            decoder.tick(time_us);
        }
    }
    decoder.finish(time_us);
    decoder.journal().take_records();
});
