//! The thread that decodes what was relayed and writes the capture.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::queue::{Event, Queue};
use super::searcher::Searcher;
use super::{Notice, Recorded};
use crate::capture::CaptureWriter;
use crate::decode::{Decoder, Settings};
use crate::record::Body;

/// Lines are written at the end of each batch, and within one whenever there are this many bytes.
const WRITE_BYTES: usize = 256 << 10;
/// How long searches may go on once the proxy is told to stop. It must be gone within two seconds.
const LAST_SEARCHES: Duration = Duration::from_secs(1);
const NAME_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// After a failed write it goes on decoding, so that findings still reach the screen.
pub fn run(
    queue: &Queue,
    settings: Arc<Settings>,
    capture: CaptureWriter,
    notices: &SyncSender<Notice>,
) -> Result<Recorded> {
    let mut decoder = Decoder::new(settings);
    decoder.journal().events = Some(Vec::new());
    let mut searcher = Searcher::start()?;
    let mut output = Output {
        capture: Ok(capture),
        lines: Vec::new(),
        notices,
        next_name_check: Some(Instant::now()),
    };
    let mut batch = Vec::new();
    let mut is_busy = true;
    let mut is_running = true;
    while is_running {
        is_running = queue.take(
            &mut batch,
            is_busy || searcher.is_busy() || decoder.is_waiting(),
        );
        let now_us = queue.now_us();
        is_busy = !batch.is_empty();
        for (time_us, event) in &batch {
            match event {
                Event::Open(open) => drop(decoder.open(*time_us, (**open).clone())),
                Event::Data(conn, from, bytes) => decoder.feed(*conn, *time_us, *from, bytes),
                Event::Close(conn, from, how) => decoder.close(*conn, *time_us, *from, *how),
                Event::Finding(conn, finding) => {
                    decoder.restate(*conn, *time_us, Body::Finding((**finding).clone()))
                }
            }
            if decoder.journal().waiting_bytes() >= WRITE_BYTES {
                output.write(&mut decoder);
            }
        }
        decoder.tick(now_us);
        searcher.exchange(&mut decoder, now_us);
        output.write(&mut decoder);
        queue.release(&mut batch);
    }
    let now_us = queue.now_us();
    decoder.finish(now_us);
    searcher.finish(&mut decoder, now_us, Instant::now() + LAST_SEARCHES);
    output.write(&mut decoder);
    Ok(Recorded {
        path: output.capture?.finish()?,
        records: decoder.journal().count(),
    })
}

struct Output<'a> {
    capture: Result<CaptureWriter>,
    lines: Vec<u8>,
    notices: &'a SyncSender<Notice>,
    /// `None` once the user has been told that the file has lost its name.
    next_name_check: Option<Instant>,
}

impl Output<'_> {
    fn write(&mut self, decoder: &mut Decoder) {
        let journal = decoder.journal();
        self.lines.clear();
        journal.take_lines(&mut self.lines);
        if !self.lines.is_empty() {
            self.append();
        }
        for record in journal
            .events
            .iter_mut()
            .flat_map(|events| events.drain(..))
        {
            self.tell(Notice::Event(Box::new(record)));
        }
    }

    fn append(&mut self) {
        let Ok(capture) = &mut self.capture else {
            return;
        };
        if let Err(error) = capture.append(&self.lines) {
            self.tell(Notice::Alert(format!(
                "recording stopped: {error:#}. Traffic is still relayed. Mend that, and start the proxy again."
            )));
            self.capture = Err(error);
            return;
        }
        if self
            .next_name_check
            .is_some_and(|due| due <= Instant::now())
        {
            self.next_name_check = Some(Instant::now() + NAME_CHECK_INTERVAL);
            if capture.has_lost_its_name() {
                let path = capture.path().display();
                let alert = format!(
                    "{path} was deleted or moved. Recording goes on, and is saved again at the end."
                );
                self.next_name_check = None;
                self.tell(Notice::Alert(alert));
            }
        }
        self.tell(Notice::Wrote);
    }

    fn tell(&self, notice: Notice) {
        let _ = self.notices.try_send(notice);
    }
}
