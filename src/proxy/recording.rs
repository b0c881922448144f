//! The thread that decodes what was relayed and writes the capture.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use anyhow::Result;

use super::Notice;
use super::queue::{Event, Queue};
use crate::capture::CaptureWriter;
use crate::decode::{Decoder, Settings};
use crate::record::Body;

/// Lines are written at the end of each batch, and within one whenever there are this many bytes.
const WRITE_BYTES: usize = 256 << 10;

/// Gives the number of records. After a failed write it goes on decoding, so that findings still reach the screen.
pub fn run(
    queue: &Queue,
    settings: Arc<Settings>,
    capture: CaptureWriter,
    notices: &SyncSender<Notice>,
) -> Result<u64> {
    let (mut decoder, mut batch, mut capture) = (Decoder::new(settings), Vec::new(), Ok(capture));
    decoder.journal().events = Some(Vec::new());
    let (mut busy, mut running) = (true, true);
    while running {
        running = queue.take(&mut batch, busy || decoder.is_waiting());
        let now_us = queue.now_us();
        busy = !batch.is_empty();
        for (time_us, event) in &batch {
            match event {
                Event::Open(open) => drop(decoder.open(*time_us, (**open).clone())),
                Event::Data(conn, from, bytes) => decoder.feed(*conn, *time_us, *from, bytes),
                Event::Close(conn, from, how) => decoder.close(*conn, *time_us, *from, *how),
                Event::Finding(conn, finding) => decoder.restate(*conn, *time_us, Body::Finding((**finding).clone())),
            }
            if decoder.journal().lines.len() >= WRITE_BYTES {
                write(&mut decoder, &mut capture, notices);
            }
        }
        if running {
            decoder.tick(now_us)
        } else {
            decoder.finish(now_us)
        }
        write(&mut decoder, &mut capture, notices);
        queue.release(&mut batch);
    }
    capture.map(|_| decoder.journal().count())
}

fn write(decoder: &mut Decoder, capture: &mut Result<CaptureWriter>, notices: &SyncSender<Notice>) {
    let journal = decoder.journal();
    if let Some(file) = capture.as_mut().ok().filter(|_| !journal.lines.is_empty()) {
        let notice = file.append(&journal.lines).map_or_else(
            |error| {
                let notice =
                    format!("recording stopped: {error:#}. Traffic is still relayed. Free some space and start again.");
                *capture = Err(error);
                Notice::RecordingStopped(notice)
            },
            |()| Notice::Wrote,
        );
        let _ = notices.try_send(notice);
    }
    journal.lines.clear();
    for record in journal.events.iter_mut().flat_map(|events| events.drain(..)) {
        let _ = notices.try_send(Notice::Event(Box::new(record)));
    }
}
