//! A replay's live connections. Both directions go through a decoder, so they become records as a proxy's would.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::answers::Answers;
use crate::capture::CaptureWriter;
use crate::decode::framing::PacketWriter;
use crate::decode::{Decoder, Settings};
use crate::protocol::{PacketDef, Protocol, Role, Stateful};
use crate::record::{Body, Code, ConnId, Ending, LoginResponse, Open, Opener, RecordRef, Severity};
use crate::wire::Side;

/// Servers drop a client after 15 s of silence or more. This is beyond the default timeout, so that a server which
/// only misses an answer gets exactly the recorded packets.
const KEEP_ALIVE_AFTER: Duration = Duration::from_secs(6);
/// By then the recording's own reply would have been sent.
const PING_REPLY_AFTER: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);

/// One live connection.
pub struct Link {
    socket: TcpStream,
    pub writer: PacketWriter,
    /// How the recorded login was encrypted, since the decoder is shown ours in clear.
    pub opener: Opener,
    pub responses: VecDeque<LoginResponse>,
    pub in_game: bool,
    pub own_index: Option<u16>,
    /// How many packets of each kind have come.
    pub received: FxHashMap<u64, u64>,
    pub ticks: u64,
    /// The fields of the pings that have had no reply, and when each came.
    pub pings: VecDeque<(Value, Instant)>,
    pub is_closed: bool,
    /// The server's bytes can no longer be decoded.
    pub is_lost: bool,
    pub last_sent: Instant,
    has_left: bool,
}

impl Drop for Link {
    /// Ends the thread that reads it.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Whether the server sends one of these in each tick. Only one kind is counted.
pub fn is_tick(def: &PacketDef, protocol: &Protocol) -> bool {
    let is_info = |def: &PacketDef| {
        def.decoder == Some(Stateful::PlayerInfo)
            || matches!(def.name.as_deref(), Some("PLAYER_INFO" | "PLAYER_UPDATE"))
    };
    is_info(def)
        || def.role == Some(Role::TickEnd) && !protocol.tables[Side::Server].iter().any(is_info)
}

pub struct Connections<'a> {
    pub protocol: &'a Protocol,
    pub answers: Answers<'a>,
    decoder: Decoder,
    capture: CaptureWriter,
    started: Instant,
    pub links: BTreeMap<ConnId, Link>,
    /// No bytes stand for the end.
    arrivals: Receiver<(ConnId, Vec<u8>)>,
    sender: SyncSender<(ConnId, Vec<u8>)>,
}

impl<'a> Connections<'a> {
    pub fn new(
        protocol: &'a Protocol,
        answers: Answers<'a>,
        settings: Settings,
        capture: CaptureWriter,
    ) -> Self {
        let (sender, arrivals) = sync_channel(64);
        let decoder = Decoder::new(Arc::new(settings));
        Self {
            protocol,
            answers,
            decoder,
            capture,
            started: Instant::now(),
            links: BTreeMap::new(),
            arrivals,
            sender,
        }
    }

    fn now_us(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }

    pub fn link(&mut self, conn: ConnId) -> &mut Link {
        self.links
            .get_mut(&conn)
            .expect("links are kept to the end")
    }

    /// Takes over a socket on which the service byte was sent and answered.
    pub fn adopt(
        &mut self,
        socket: TcpStream,
        opener: Opener,
        [request, greeting]: [&[u8]; 2],
    ) -> Result<ConnId> {
        let address = |address: std::io::Result<_>| {
            address
                .map(|it: std::net::SocketAddr| it.to_string())
                .unwrap_or_default()
        };
        let open = Open {
            client: address(socket.local_addr()),
            server: address(socket.peer_addr()),
        };
        let conn = self.decoder.open(self.now_us(), open);
        self.decoder
            .feed(conn, self.now_us(), Side::Client, request);
        self.decoder
            .feed(conn, self.now_us(), Side::Server, greeting);
        socket.set_read_timeout(None)?;
        let mut reader = socket.try_clone()?;
        let sender = self.sender.clone();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let count = reader.read(&mut buffer).unwrap_or(0);
                if sender.send((conn, buffer[..count].to_vec())).is_err() || count == 0 {
                    return;
                }
            }
        });
        let in_game = false;
        let is_closed = false;
        let is_lost = false;
        let has_left = false;
        let last_sent = Instant::now();
        let link = Link {
            socket,
            writer: Default::default(),
            opener,
            responses: Default::default(),
            in_game,
            own_index: None,
            received: Default::default(),
            ticks: 0,
            pings: Default::default(),
            is_closed,
            is_lost,
            last_sent,
            has_left,
        };
        self.links.insert(conn, link);
        self.absorb().map(|()| conn)
    }

    /// The decoder is given `shown` in place of `bytes`. A failure shows as the end of the connection.
    pub fn send(&mut self, conn: ConnId, bytes: &[u8], shown: &[u8]) -> Result<()> {
        let link = self.link(conn);
        link.last_sent = Instant::now();
        if link.socket.write_all(bytes).is_err() {
            let _ = link.socket.shutdown(Shutdown::Both);
            return Ok(());
        }
        self.decoder.feed(conn, self.now_us(), Side::Client, shown);
        self.decoder.believe_client(conn, self.now_us());
        self.absorb()
    }

    pub fn send_packet(&mut self, conn: ConnId, def: &PacketDef, payload: &[u8]) -> Result<()> {
        let table = &self.protocol.tables[Side::Client];
        let mut bytes = Vec::new();
        self.link(conn)
            .writer
            .write(table, def, payload, &mut bytes);
        self.send(conn, &bytes, &bytes)
    }

    /// Tells the server that the client has left, and gives it a moment to log the player out.
    pub fn leave(&mut self, conn: ConnId, moment: Duration) -> Result<()> {
        let link = self.link(conn);
        if std::mem::replace(&mut link.has_left, true) {
            return Ok(());
        }
        let _ = link.socket.shutdown(Shutdown::Write);
        self.decoder
            .close(conn, self.now_us(), Side::Client, Ending::Closed);
        self.wait(conn, moment, |_| false)?;
        let _ = self.link(conn).socket.shutdown(Shutdown::Both);
        Ok(())
    }

    /// Reads all connections until this one is ready or closed, or the time is up. Says whether it is ready.
    pub fn wait(
        &mut self,
        conn: ConnId,
        patience: Duration,
        mut is_ready: impl FnMut(&Link) -> bool,
    ) -> Result<bool> {
        let started = Instant::now();
        loop {
            let link = self.link(conn);
            let left = patience.saturating_sub(started.elapsed());
            if is_ready(link) {
                return Ok(true);
            } else if link.is_closed || left.is_zero() {
                return Ok(false);
            }
            match self.arrivals.recv_timeout(left.min(POLL)) {
                Ok((conn, bytes)) if bytes.is_empty() => {
                    self.link(conn).is_closed = true;
                    self.decoder
                        .close(conn, self.now_us(), Side::Server, Ending::Closed);
                }
                Ok((conn, bytes)) => self.decoder.feed(conn, self.now_us(), Side::Server, &bytes),
                Err(_) => {}
            }
            self.decoder.tick(self.now_us());
            self.absorb()?;
            self.stay_alive()?;
        }
    }

    /// Does what a client does by itself, where the recording has run out of it.
    fn stay_alive(&mut self) -> Result<()> {
        let table = &self.protocol.tables[Side::Client];
        let playing = self
            .links
            .iter()
            .filter(|(_, link)| link.in_game && !link.is_closed && !link.has_left);
        for conn in playing.map(|(&conn, _)| conn).collect::<Vec<_>>() {
            if let Some((ping, _)) = self
                .link(conn)
                .pings
                .pop_front_if(|(_, at)| at.elapsed() >= PING_REPLY_AFTER)
                && let Some(def) = table.iter().find(|def| echoes(def, &ping))
                && let Some(Ok(reply)) = def.layout.as_ref().map(|layout| layout.encode(&ping))
            {
                self.send_packet(conn, def, &reply)?;
            }
            if self.link(conn).last_sent.elapsed() >= KEEP_ALIVE_AFTER
                && let Some(def) = table
                    .iter()
                    .find(|def| def.role == Some(Role::Keepalive) && def.size.holds(0))
            {
                self.send_packet(conn, def, &[])?;
            }
        }
        Ok(())
    }

    /// Takes note of the new records, and writes them.
    fn absorb(&mut self) -> Result<()> {
        let mut lines = Vec::new();
        self.decoder.journal().take_lines(&mut lines);
        let mut kept = Vec::new();
        for line in str::from_utf8(&lines)?.lines() {
            let record_ref = RecordRef::parse(line)?;
            let Some(link) = record_ref
                .conn
                .and_then(|conn| self.links.get_mut(&conn))
                .filter(|_| !record_ref.is_packet())
            else {
                self.count(&record_ref);
                kept.extend(line.bytes().chain([b'\n']));
                continue;
            };
            let mut record = record_ref.record()?;
            match &mut record.body {
                Body::Login(login) => login.opened_with = link.opener,
                Body::LoginResponse(response) => {
                    link.own_index = response.player_index().or(link.own_index);
                    link.responses.push_back(response.clone());
                }
                Body::GameStart(_) => link.in_game = true,
                Body::Bytes(bytes) => link.is_lost |= bytes.from == Side::Server,
                Body::Finding(it) => {
                    let lacks_size = matches!(it.code, Code::UnknownOpcode | Code::UnknownSizes);
                    link.is_lost |= lacks_size
                        && it.severity == Severity::Error
                        && it.from == Some(Side::Server);
                }
                _ => {}
            }
            record.write_line(&mut kept);
        }
        self.capture.append(&kept)
    }

    fn count(&mut self, packet: &RecordRef) -> Option<()> {
        if packet.from != Some(Side::Server) {
            return None;
        }
        let link = self.links.get_mut(&packet.conn?)?;
        let def = self.protocol.packet(Side::Server, packet.opcode?)?;
        link.ticks += u64::from(is_tick(def, self.protocol));
        for answer in self.answers.in_packet(packet, def, link.own_index) {
            *link.received.entry(answer.kind).or_default() += 1;
        }
        if def.role != Some(Role::Ping) {
            return None;
        }
        let ping = packet.fields?;
        link.pings
            .push_back((serde_json::from_str(ping.get()).ok()?, Instant::now()));
        Some(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.decoder.finish(self.now_us());
        self.absorb()
    }
}

/// Whether a client's packet is the reply to a ping with these fields.
pub fn echoes(def: &PacketDef, ping: &Value) -> bool {
    let has = |name: &String| {
        def.layout
            .as_ref()
            .is_some_and(|layout| layout.slot(name).is_some())
    };
    def.role == Some(Role::Ping)
        && ping
            .as_object()
            .is_some_and(|fields| !fields.is_empty() && fields.keys().all(has))
}
