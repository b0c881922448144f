//! A decoder whose lines another thread writes to a file, so that decoding and writing overlap.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};

use anyhow::{Context, Result, anyhow};

use super::Imported;
use crate::decode::{Decoder, Settings};
use crate::privacy::Unknown;
use crate::record::{Body, Code, Header};

const BATCH_BYTES: usize = 256 << 10;
const MAX_FINDINGS: usize = 20;

pub struct Output {
    pub decoder: Decoder,
    pub imported: Imported,
    /// The header is written with the first batch, by which time the source has filled it in.
    pub header: Header,
    /// The time of the last event, at which the recording ends.
    pub time_us: u64,
    started: bool,
    full: SyncSender<Vec<u8>>,
    emptied: Receiver<Vec<u8>>,
}

impl Output {
    pub fn to(
        file: &mut File,
        settings: Arc<Settings>,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Imported> {
        let (full, batches) = sync_channel::<Vec<u8>>(4);
        let (returned, emptied) = channel();
        std::thread::scope(|scope| {
            let writer = scope.spawn(move || {
                batches.into_iter().try_for_each(|mut batch| {
                    file.write_all(&batch)?;
                    batch.clear();
                    let _ = returned.send(batch);
                    std::io::Result::Ok(())
                })
            });
            let header = Header {
                keep_unknown: settings.unknown == Unknown::Keep,
                ..Header::new("import", None)
            };
            let decoder = Decoder::new(settings);
            let mut output = Self {
                decoder,
                imported: Imported::default(),
                header,
                time_us: 0,
                started: false,
                full,
                emptied,
            };
            output.decoder.journal().events = Some(Vec::new());
            let imported = read(&mut output).and_then(|()| output.finish());
            writer
                .join()
                .map_err(|_| anyhow!("the writer failed"))?
                .context("cannot write the capture")?;
            imported
        })
    }

    /// Call it after each event.
    #[inline]
    pub fn drain(&mut self) -> Result<()> {
        if self.decoder.journal().waiting_bytes() >= BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.started, true) {
            self.full
                .send(format!("{}\n", serde_json::to_string(&self.header)?).into_bytes())?;
        }
        let journal = self.decoder.journal();
        for record in journal
            .events
            .iter_mut()
            .flat_map(|events| events.drain(..))
        {
            match record.body {
                Body::Open(_) => self.imported.connections += 1,
                // That bytes were left out is always told.
                Body::Finding(ref finding)
                    if self.imported.findings.len() < MAX_FINDINGS
                        || finding.code == Code::NotKept =>
                {
                    self.imported.findings.push(record);
                }
                _ => {}
            }
        }
        let mut batch = self.emptied.try_recv().unwrap_or_default();
        journal.take_lines(&mut batch);
        Ok(self.full.send(batch)?)
    }

    fn finish(mut self) -> Result<Imported> {
        self.decoder.finish(self.time_us);
        self.flush()?;
        Ok(Imported {
            records: self.decoder.journal().count(),
            ..self.imported
        })
    }
}
