//! The thread that searches for the causes of desyncs, so that a broken connection delays no other's records.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Instant;

use crate::decode::Decoder;
use crate::decode::blame::{Job, Ticket, Verdict};
use crate::record::ConnId;

/// Each holds up to a megabyte of its connection. Further ones are not run, and `check` makes up for them.
const MAX_WAITING: usize = 256;

pub struct Searcher {
    jobs: Sender<Box<Job>>,
    /// In the order of the jobs. `None` for one that failed.
    verdicts: Receiver<Option<Verdict>>,
    waiting: VecDeque<(ConnId, Ticket)>,
}

impl Searcher {
    /// Each verdict wakes the thread that calls this.
    pub fn start() -> std::io::Result<Self> {
        let (jobs, queued) = channel::<Box<Job>>();
        let (done, verdicts) = channel();
        let recorder = thread::current();
        thread::Builder::new()
            .name("searching".into())
            .spawn(move || {
                for job in queued {
                    if done
                        .send(catch_unwind(AssertUnwindSafe(|| job.run())).ok())
                        .is_err()
                    {
                        return;
                    }
                    recorder.unpark();
                }
            })?;
        Ok(Self {
            jobs,
            verdicts,
            waiting: VecDeque::new(),
        })
    }

    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Gives the decoder the verdicts that are in, and takes its new searches.
    pub fn exchange(&mut self, decoder: &mut Decoder, time_us: u64) {
        // Only those that are in now, so that quick searches cannot keep the caller from its other work.
        for verdict in self.verdicts.try_iter().collect::<Vec<_>>() {
            self.deliver(decoder, time_us, verdict);
        }
        self.take_searches(decoder, time_us);
    }

    /// Goes on until no search is left, and gives up those that are not done by the deadline.
    pub fn finish(mut self, decoder: &mut Decoder, time_us: u64, deadline: Instant) {
        self.take_searches(decoder, time_us);
        while self.is_busy() {
            let left = deadline.checked_duration_since(Instant::now());
            let verdict = left
                .and_then(|left| self.verdicts.recv_timeout(left).ok())
                .flatten();
            self.deliver(decoder, time_us, verdict);
            self.take_searches(decoder, time_us);
        }
    }

    fn deliver(&mut self, decoder: &mut Decoder, time_us: u64, verdict: Option<Verdict>) {
        if let Some((conn, ticket)) = self.waiting.pop_front() {
            decoder.take_verdict(conn, time_us, ticket, verdict);
        }
    }

    fn take_searches(&mut self, decoder: &mut Decoder, time_us: u64) {
        for (conn, job) in decoder.take_searches() {
            let ticket = job.ticket;
            if self.waiting.len() < MAX_WAITING && self.jobs.send(job).is_ok() {
                self.waiting.push_back((conn, ticket));
            } else {
                decoder.take_verdict(conn, time_us, ticket, None);
            }
        }
    }
}
