//! Accepts clients, dials their upstream, and moves bytes both ways.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::queue::{Event, Sender};
use super::rewrite::{Arrival, InPath};
use super::{Listener, Route};
use crate::decode::Settings;
use crate::record::{Code, ConnId, Ending, Finding, Open};
use crate::wire::{BySide, Side};

/// Further clients wait in the system's backlog.
pub const MAX_CONNECTIONS: usize = 16_384;
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const ARENA_BYTES: usize = 1 << 20;
const MIN_READ: usize = 64 << 10;

struct Relay {
    settings: Arc<Settings>,
    routes: Vec<Route>,
    queue: Sender,
    arena: RefCell<Arena>,
    opened: Cell<ConnId>,
    open_now: Cell<usize>,
}

/// What the two directions of a connection share.
struct Link {
    conn: ConnId,
    /// A reset shows once only, and it may be to the direction that writes to that end.
    was_reset: BySide<Cell<bool>>,
}

pub async fn run(
    listeners: Vec<Listener>,
    settings: Arc<Settings>,
    queue: Sender,
    until: impl Future<Output = ()>,
) {
    let routes = listeners
        .iter()
        .map(|listener| listener.route.clone())
        .collect();
    let relay = Rc::new(Relay {
        settings,
        routes,
        queue,
        arena: RefCell::default(),
        opened: Cell::new(0),
        open_now: Cell::new(0),
    });
    for Listener { socket, route } in listeners {
        match TcpListener::from_std(socket) {
            Ok(socket) => drop(spawn_local(accept(relay.clone(), socket, route))),
            Err(error) => relay.cannot_accept(&error.to_string()),
        }
    }
    until.await;
}

async fn accept(relay: Rc<Relay>, socket: TcpListener, route: Route) {
    let (upstream, mut failing): (Rc<str>, _) = (route.upstream().into(), false);
    loop {
        let accepted = async {
            if relay.open_now.get() >= MAX_CONNECTIONS {
                return Err(io::Error::other(format!(
                    "{MAX_CONNECTIONS} connections are open"
                )));
            }
            // A client is taken only if there is a file descriptor for its upstream too.
            Ok((TcpSocket::new_v4()?, socket.accept().await?))
        };
        match accepted.await {
            Ok((spare, (client, address))) => {
                failing = false;
                relay.open_now.update(|open| open + 1);
                spawn_local(
                    relay
                        .clone()
                        .serve(client, address, upstream.clone(), spare),
                );
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    relay.cannot_accept(&error.to_string());
                }
                sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

impl Relay {
    fn cannot_accept(&self, why: &str) {
        let finding = Finding::warning(
            Code::CannotAccept,
            format!("new clients have to wait: {why}"),
        );
        self.queue.send(Event::Finding(
            None,
            Box::new(finding.next("Close some connections, or raise `ulimit -n`.")),
        ));
    }

    async fn serve(
        self: Rc<Self>,
        mut client: TcpStream,
        address: SocketAddr,
        upstream: Rc<str>,
        spare: TcpSocket,
    ) {
        drop(spare);
        self.opened.update(|count| count + 1);
        let conn = self.opened.get();
        self.queue.send(Event::Open(Box::new(Open {
            client: address.to_string(),
            server: upstream.to_string(),
        })));
        match timeout(CONNECT_PATIENCE, TcpStream::connect(&*upstream))
            .await
            .unwrap_or(Err(ErrorKind::TimedOut.into()))
        {
            Ok(mut server) => {
                let _ = (client.set_nodelay(true), server.set_nodelay(true));
                let in_path = InPath::new(
                    &self.settings,
                    &self.routes,
                    client.local_addr().unwrap_or(address).ip(),
                );
                let (from_client, to_client) = client.split();
                let (from_server, to_server) = server.split();
                let link = Link {
                    conn,
                    was_reset: BySide::default(),
                };
                let _ = tokio::try_join!(
                    self.pump(&link, Side::Client, from_client, to_server, in_path.clone()),
                    self.pump(&link, Side::Server, from_server, to_client, in_path),
                );
                // Closed with no linger, a socket is reset. So each end sees what it would have without the proxy.
                if link.was_reset.0.iter().any(Cell::get) {
                    for socket in [&client, &server] {
                        let _ = socket2::SockRef::from(socket).set_linger(Some(Duration::ZERO));
                    }
                }
            }
            Err(error) => self.queue.push(Event::Finding(
                Some(conn),
                Box::new(unreachable(&upstream, &error)),
            )),
        }
        Side::BOTH
            .into_iter()
            .for_each(|side| self.queue.send(Event::Close(conn, side, Ending::CutOff)));
        self.open_now.update(|open| open - 1);
    }

    /// Moves one direction. An error ends the other direction too; a receiver that has gone does not, since what it
    /// sent last is still to be read.
    async fn pump(
        &self,
        link: &Link,
        from: Side,
        mut source: ReadHalf<'_>,
        mut target: WriteHalf<'_>,
        mut in_path: Option<InPath>,
    ) -> io::Result<()> {
        let conn = link.conn;
        let mut patience = None;
        let mut last_read = 0;
        loop {
            self.queue.room(last_read).await;
            let reading =
                poll_fn(|context| self.arena.borrow_mut().poll_read(&mut source, context));
            let read = match patience {
                Some(patience) => timeout(patience, reading).await.ok(),
                None => Some(reading.await),
            };
            let (arrival, ending) = match read {
                None => (Arrival::Pause, None),
                Some(Ok(bytes)) if !bytes.is_empty() => {
                    last_read = bytes.len();
                    self.queue.push(Event::Data(conn, from, bytes.clone()));
                    (Arrival::Bytes(bytes), None)
                }
                Some(ending) => {
                    let how = if ending.is_err() || link.was_reset[from].get() {
                        Ending::Reset
                    } else {
                        Ending::Closed
                    };
                    self.queue.push(Event::Close(conn, from, how));
                    (Arrival::End, Some(how))
                }
            };
            let bytes = match (&in_path, arrival) {
                (Some(rewriter), arrival) => {
                    let passed = rewriter.pass(from, arrival).await;
                    patience = passed.patience;
                    in_path.take_if(|_| passed.done);
                    passed.bytes.into()
                }
                (None, Arrival::Bytes(bytes)) => bytes,
                (None, _) => Bytes::new(),
            };
            let written = self.forward(bytes, &mut target).await;
            match ending {
                Some(Ending::Closed) => return target.shutdown().await.or(Ok(())),
                Some(_) => {
                    link.was_reset[from].set(true);
                    return Err(ErrorKind::ConnectionReset.into());
                }
                None if written.is_err() => {
                    link.was_reset[from.other()].set(true);
                    return Ok(());
                }
                None => {}
            }
        }
    }

    async fn forward(&self, bytes: Bytes, target: &mut WriteHalf<'_>) -> io::Result<()> {
        let sent = if bytes.is_empty() {
            Ok(0)
        } else {
            target.try_write(&bytes)
        };
        self.queue.wake();
        let sent = sent.or_else(|error| {
            if error.kind() == ErrorKind::WouldBlock {
                Ok(0)
            } else {
                Err(error)
            }
        })?;
        // A copy, so that a peer which never reads does not pin a whole arena.
        let rest = bytes[sent..].to_vec();
        drop(bytes);
        target.write_all(&rest).await
    }
}

fn unreachable(upstream: &str, error: &io::Error) -> Finding {
    let (code, message, step) = match error.kind() {
        ErrorKind::ConnectionRefused => (
            Code::UpstreamRefused,
            format!("nothing listens at {upstream}"),
            "Start the server, or correct the port in --upstream.",
        ),
        ErrorKind::TimedOut => (
            Code::UpstreamUnreachable,
            format!(
                "{upstream} did not accept a connection within {} s",
                CONNECT_PATIENCE.as_secs()
            ),
            "Check the host in --upstream, and any firewall on the way.",
        ),
        _ => (
            Code::UpstreamUnreachable,
            format!("cannot connect to {upstream}: {error}"),
            "Check --upstream and the network.",
        ),
    };
    Finding::error(code, message).next(step)
}

/// All connections read into one buffer, whose pieces go to the recorder without a copy.
struct Arena {
    current: BytesMut,
    /// Filled buffers, the oldest first. Each is used again once the recorder is done with it.
    used: VecDeque<BytesMut>,
}

impl Default for Arena {
    fn default() -> Self {
        Self {
            current: BytesMut::with_capacity(ARENA_BYTES),
            used: VecDeque::new(),
        }
    }
}

impl Arena {
    /// Empty at the end of the stream.
    fn poll_read(
        &mut self,
        source: &mut ReadHalf,
        context: &mut std::task::Context,
    ) -> Poll<io::Result<Bytes>> {
        if self.current.capacity() < MIN_READ {
            let free = self
                .used
                .pop_front_if(|oldest| oldest.try_reclaim(ARENA_BYTES));
            let next = free.unwrap_or_else(|| BytesMut::with_capacity(ARENA_BYTES));
            self.used
                .push_back(std::mem::replace(&mut self.current, next));
        }
        let read = std::task::ready!(pin!(source.read_buf(&mut self.current)).poll(context));
        Poll::Ready(read.map(|_| self.current.split().freeze()))
    }
}
