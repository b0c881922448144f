//! The relay. One thread moves bytes between sockets, and another decodes and records them after they have gone on.

mod queue;
mod recording;
mod relay;
mod rewrite;
mod route;
mod searcher;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use queue::Queue;
pub use relay::MAX_CONNECTIONS;
pub use route::{Listener, Route};
use tokio::sync::Notify;

use crate::capture::CaptureWriter;
use crate::decode::Settings;
use crate::os;
use crate::record::Record;

/// Past this many unread notices, new ones are dropped, so that a slow terminal never slows the relay.
const MAX_NOTICES: usize = 4096;

/// What a running proxy tells whoever shows it.
#[derive(Debug)]
pub enum Notice {
    /// The capture has new lines.
    Wrote,
    /// A record that is not routine.
    Event(Box<Record>),
    /// Something is wrong with the capture's file. The relay goes on.
    Alert(String),
}

/// What a proxy has left on disk.
#[derive(Debug)]
pub struct Recorded {
    /// It is not the path that was asked for if another file took that meanwhile.
    pub path: PathBuf,
    pub records: u64,
}

pub struct Proxy {
    stop: Stopper,
    relay: JoinHandle<()>,
    recording: JoinHandle<Result<Recorded>>,
}

/// Stops a proxy from any thread.
#[derive(Clone, Default)]
pub struct Stopper(Arc<Notify>);

impl Stopper {
    pub fn stop(&self) {
        self.0.notify_one();
    }
}

impl Proxy {
    /// The notices end when the proxy has stopped. With `obey_signals`, Ctrl-C and SIGTERM stop it.
    pub fn start(
        listeners: Vec<Listener>,
        mut settings: Settings,
        capture: CaptureWriter,
        obey_signals: bool,
    ) -> Result<(Self, Receiver<Notice>)> {
        os::raise_open_file_limit();
        settings.defers_searches = true;
        settings.hosts_in_path = Some(listeners.iter().flat_map(Listener::hosts_in_path).collect());
        let settings = Arc::new(settings);
        let queue = Arc::new(Queue::default());
        let stop = Stopper::default();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(2)
            .build()?;
        let signal = runtime.block_on(async { obey_signals.then(os::stop_signal).transpose() })?;
        let (notices, received) = sync_channel(MAX_NOTICES);

        let taken = queue.clone();
        let decoding = settings.clone();
        let recording = thread::Builder::new()
            .name("recording".into())
            .spawn(move || recording::run(&taken, decoding, capture, &notices))?;
        let recorder = recording.thread().clone();
        let stopped = stop.0.clone();
        let relay = thread::Builder::new().name("relay".into()).spawn(move || {
            let until = async {
                let signalled = async {
                    match signal {
                        Some(signal) => signal.await,
                        None => std::future::pending().await,
                    }
                };
                tokio::select! { () = stopped.notified() => {}, () = signalled => {} }
            };
            tokio::task::LocalSet::new().block_on(
                &runtime,
                relay::run(listeners, settings, queue.sender(recorder), until),
            );
            runtime.shutdown_background();
        })?;
        Ok((
            Self {
                stop,
                relay,
                recording,
            },
            received,
        ))
    }

    pub fn stopper(&self) -> Stopper {
        self.stop.clone()
    }

    /// Stops, and waits until all that was relayed is written.
    pub fn finish(self) -> Result<Recorded> {
        self.stop.stop();
        self.relay.join().map_err(|_| anyhow!("the relay failed"))?;
        self.recording
            .join()
            .map_err(|_| anyhow!("the decoder failed"))?
            .context("recording stopped early")
    }
}
