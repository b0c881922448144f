//! Hands relayed bytes to the recording thread. Waking a thread costs more than relaying a packet, so while traffic
//! flows the recorder is not woken but comes by itself.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::record::{ConnId, Ending, Finding, Open};
use crate::wire::Side;

/// Past this many waiting bytes, the relay waits too.
const MAX_BYTES: usize = 16 << 20;
/// Bulk traffic waits much sooner, so that it neither stalls a quiet connection nor delays that one's records.
const MAX_BULK_BYTES: usize = 4 << 20;
/// A tick's packets take less, even in a crowd.
const BULK_READ: usize = 16 << 10;
/// Worth waking the recorder for.
const BATCH_BYTES: usize = 1 << 20;
const ROUND: Duration = Duration::from_millis(20);

pub enum Event {
    /// Connections are numbered in the order of these.
    Open(Box<Open>),
    Data(ConnId, Side, Bytes),
    Close(ConnId, Side, Ending),
    Finding(Option<ConnId>, Box<Finding>),
}

pub struct Queue {
    started: Instant,
    events: Mutex<Vec<(u64, Event)>>,
    /// Queued, or taken and not yet written.
    bytes: AtomicUsize,
    asleep: AtomicBool,
    ended: AtomicBool,
    room: Notify,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            events: Default::default(),
            bytes: Default::default(),
            asleep: Default::default(),
            ended: Default::default(),
            room: Default::default(),
        }
    }
}

impl Event {
    fn weight(&self) -> usize {
        size_of::<(u64, Self)>()
            + if let Self::Data(.., bytes) = self {
                bytes.len()
            } else {
                0
            }
    }
}

impl Queue {
    pub fn now_us(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }

    pub fn sender(self: Arc<Self>, recorder: Thread) -> Sender {
        Sender {
            queue: self,
            recorder,
        }
    }

    fn events(&self) -> MutexGuard<'_, Vec<(u64, Event)>> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for one round or, if there is nothing to come back for, until there are events. False after the last.
    pub fn take(&self, batch: &mut Vec<(u64, Event)>, come_back: bool) -> bool {
        self.asleep.store(!come_back, Ordering::SeqCst);
        let waiting = self.bytes.load(Ordering::SeqCst);
        let ended = self.ended.load(Ordering::SeqCst);
        if !ended && !come_back && waiting == 0 {
            thread::park();
        } else if !ended && come_back && waiting < BATCH_BYTES {
            thread::park_timeout(ROUND);
        }
        self.asleep.store(false, Ordering::SeqCst);
        let ended = self.ended.load(Ordering::SeqCst);
        std::mem::swap(batch, &mut self.events());
        !ended
    }

    /// Gives the batch's room back.
    pub fn release(&self, batch: &mut Vec<(u64, Event)>) {
        let weight = batch.drain(..).map(|(_, event)| event.weight()).sum();
        if self.bytes.fetch_sub(weight, Ordering::SeqCst) >= MAX_BULK_BYTES {
            self.room.notify_waiters();
        }
    }
}

/// The relay's end. Dropping it ends the recording.
pub struct Sender {
    queue: Arc<Queue>,
    recorder: Thread,
}

impl Sender {
    /// Call [`Self::wake`] once the bytes have gone on.
    pub fn push(&self, event: Event) {
        self.queue.bytes.fetch_add(event.weight(), Ordering::SeqCst);
        self.queue.events().push((self.queue.now_us(), event));
    }

    pub fn wake(&self) {
        if self.queue.asleep.load(Ordering::SeqCst)
            || self.queue.bytes.load(Ordering::SeqCst) >= BATCH_BYTES
        {
            self.recorder.unpark();
        }
    }

    pub fn send(&self, event: Event) {
        self.push(event);
        self.wake();
    }

    /// Waits until a side whose last read had this size may read again.
    pub async fn room(&self, last_read: usize) {
        let limit = if last_read >= BULK_READ {
            MAX_BULK_BYTES
        } else {
            MAX_BYTES
        };
        let is_full = || self.queue.bytes.load(Ordering::SeqCst) >= limit;
        while is_full() {
            let freed = self.queue.room.notified();
            if is_full() {
                self.recorder.unpark();
                freed.await;
            }
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.queue.ended.store(true, Ordering::SeqCst);
        self.recorder.unpark();
    }
}
