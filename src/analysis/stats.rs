//! Totals of a capture: its connections, traffic over time, packets, JS5 downloads and findings.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::describe::{Table, size};
use crate::protocol::LoginKind;
use crate::record::{Body, ConnId, Ending, Record, RecordRef, Severity, clock};
use crate::wire::Side;

/// The timeline halves its detail when it grows past this.
const MAX_BUCKETS: usize = 1024;
const MAX_FINDINGS_LISTED: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Connection {
    /// `JS5`, `lobby` or `world`, once that is known.
    pub kind: &'static str,
    pub username: String,
    pub state: String,
    pub closed: bool,
    pub packets: u64,
    pub client_bytes: u64,
    pub server_bytes: u64,
    /// The `seq` of its first record.
    pub seq: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct PacketTotal {
    pub from: Side,
    pub opcode: u16,
    /// Empty if it has none.
    pub name: String,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Archive {
    pub requested: u64,
    pub answered: u64,
    pub bytes: u64,
}

/// Downloads stand apart, since they would dwarf the game's packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Client,
    Server,
    Js5,
}

impl Stream {
    pub const ALL: [(Self, &str); 3] = [
        (Self::Server, "server"),
        (Self::Client, "client"),
        (Self::Js5, "JS5"),
    ];
}

/// Payload bytes over time.
#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    pub bucket_us: u64,
    /// By [`Stream`].
    pub bytes: Vec<[u64; 3]>,
}

#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub records: u64,
    pub duration_us: u64,
    pub connections: BTreeMap<ConnId, Connection>,
    pub timeline: Timeline,
    pub archives: BTreeMap<u8, Archive>,
    /// The first 10,000, in the order of the capture.
    pub findings: Vec<Record>,
    pub severities: BTreeMap<Severity, u64>,
    /// Two revisions in one capture may give one opcode two names.
    packets: FxHashMap<(Side, u16), Vec<PacketTotal>>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            bucket_us: 100_000,
            bytes: Vec::new(),
        }
    }
}

impl Timeline {
    fn add(&mut self, time_us: u64, stream: Stream, bytes: u64) {
        while time_us / self.bucket_us >= MAX_BUCKETS as u64 {
            let sum = |pair: &[[u64; 3]]| {
                [0, 1, 2].map(|stream| pair.iter().map(|bucket| bucket[stream]).sum())
            };
            (self.bytes, self.bucket_us) =
                (self.bytes.chunks(2).map(sum).collect(), self.bucket_us * 2);
        }
        let at = (time_us / self.bucket_us) as usize;
        if at >= self.bytes.len() {
            self.bytes.resize(at + 1, [0; 3]);
        }
        self.bytes[at][stream as usize] += bytes;
    }

    /// One stream's bytes in at most so many equal stretches, and the length of a stretch.
    pub fn columns(&self, stream: Stream, most: usize) -> (Vec<u64>, u64) {
        let each = self.bytes.len().div_ceil(most.max(1)).max(1);
        let sums = self
            .bytes
            .chunks(each)
            .map(|buckets| buckets.iter().map(|bucket| bucket[stream as usize]).sum());
        (sums.collect(), self.bucket_us.saturating_mul(each as u64))
    }
}

impl Stats {
    /// Takes in the next record. For a packet, it gives how many of its kind there have been.
    pub fn note(&mut self, record: &RecordRef) -> serde_json::Result<u64> {
        self.records += 1;
        self.duration_us = self.duration_us.max(record.time_us);
        let mut unattached = Connection::default();
        let new = || Connection {
            state: "open".into(),
            seq: record.seq,
            ..Connection::default()
        };
        let connection = record.conn.map_or(&mut unattached, |conn| {
            self.connections.entry(conn).or_insert_with(new)
        });
        let bytes = record.length.unwrap_or(0).min(u32::MAX.into());
        let stream = match record.from {
            Some(Side::Client) => Some(Stream::Client),
            Some(Side::Server) => Some(Stream::Server),
            None => (record.kind == "js5_response").then_some(Stream::Js5),
        };
        if let Some(stream) = stream {
            self.timeline.add(record.time_us, stream, bytes);
            *if stream == Stream::Client {
                &mut connection.client_bytes
            } else {
                &mut connection.server_bytes
            } += bytes;
        }
        if let ("packet", Some(from), Some(opcode)) = (record.kind, record.from, record.opcode) {
            connection.packets += 1;
            let totals = self.packets.entry((from, opcode)).or_default();
            let at = totals
                .iter()
                .position(|total| total.name == record.name)
                .unwrap_or_else(|| {
                    totals.push(PacketTotal {
                        from,
                        opcode,
                        name: record.name.to_string(),
                        count: 0,
                        bytes: 0,
                    });
                    totals.len() - 1
                });
            totals[at].count += 1;
            totals[at].bytes += bytes;
            return Ok(totals[at].count);
        }
        if matches!(record.kind, "protocol" | "definitions" | "state" | "bytes") {
            return Ok(0);
        }
        let record = record.record()?;
        connection.follow(&record.body);
        match &record.body {
            Body::Js5Request(request) => {
                self.archives.entry(request.archive).or_default().requested += 1
            }
            Body::Js5Response(response) => {
                let archive = self.archives.entry(response.archive).or_default();
                archive.answered += 1;
                archive.bytes += bytes;
            }
            Body::Finding(finding) => {
                *self.severities.entry(finding.severity).or_default() += 1;
                self.findings
                    .extend((self.findings.len() < MAX_FINDINGS_LISTED).then_some(record));
            }
            _ => {}
        }
        Ok(0)
    }

    /// The commonest first, or the one with the most bytes.
    pub fn packets(&self, by_bytes: bool) -> Vec<&PacketTotal> {
        let mut totals: Vec<_> = self.packets.values().flatten().collect();
        totals.sort_by_key(|total| {
            (
                std::cmp::Reverse(if by_bytes { total.bytes } else { total.count }),
                total.from,
                total.opcode,
            )
        });
        totals
    }

    pub fn connection_table(&self) -> Table {
        let mut table = Table::new(&[
            ">conn", "kind", "player", ">packets", ">client", ">server", "state",
        ]);
        for (conn, it) in &self.connections {
            let client = size(it.client_bytes);
            let server = size(it.server_bytes);
            table.push(&[
                conn,
                &it.kind,
                &it.username,
                &it.packets,
                &client,
                &server,
                &it.state,
            ]);
        }
        table
    }

    pub fn packet_table(&self, by_bytes: bool) -> Table {
        let mut table = Table::new(&["from", ">opcode", ">count", ">bytes", "name"]);
        for total in self.packets(by_bytes) {
            table.push(&[
                &total.from,
                &total.opcode,
                &total.count,
                &size(total.bytes),
                &total.name,
            ]);
        }
        table
    }

    pub fn archive_table(&self) -> Table {
        let mut table = Table::new(&[">archive", ">asked", ">answered", ">bytes", "progress"]);
        for (id, archive) in &self.archives {
            let percent = (archive.answered * 100 / archive.requested.max(1)).min(100) as usize;
            let tenths = percent / 10;
            let progress = format!(
                "{}{} {:>3}%",
                "━".repeat(tenths),
                "·".repeat(10 - tenths),
                percent
            );
            table.push(&[
                id,
                &archive.requested,
                &archive.answered,
                &size(archive.bytes),
                &progress,
            ]);
        }
        table
    }

    pub fn finding_table(&self) -> Table {
        let mut table = Table::new(&[">seq", "time", "severity", "code", "message"]);
        for record in &self.findings {
            if let Body::Finding(it) = &record.body {
                table.push(&[
                    &record.seq,
                    &clock(record.time_us),
                    &it.severity.as_str(),
                    &it.code,
                    &it.message,
                ]);
            }
        }
        table
    }
}

impl Connection {
    fn follow(&mut self, body: &Body) {
        let state = match body {
            Body::Js5Hello(_) => {
                self.kind = "JS5";
                "handshake".into()
            }
            Body::Js5Status(status) if status.code == 0 => "downloading".into(),
            Body::Js5Status(status) => format!("refused ({})", status.code),
            Body::Login(login) => {
                (self.kind, self.username) = (login.kind.as_str(), login.username.clone());
                if login.reconnect {
                    "reconnecting"
                } else {
                    "logging in"
                }
                .into()
            }
            Body::LoginResponse(answer) => answer
                .name
                .clone()
                .unwrap_or_else(|| format!("response {}", answer.code)),
            Body::GameStart(_) if self.kind == LoginKind::Lobby.as_str() => "in the lobby".into(),
            Body::GameStart(_) => "in game".into(),
            Body::Finding(finding) if finding.severity == Severity::Error && !self.closed => {
                finding.code.to_string()
            }
            Body::Close(close) if !self.closed => {
                self.closed = true;
                match close.how {
                    Ending::Closed => format!("closed by the {}", close.from),
                    Ending::Reset => format!("reset by the {}", close.from),
                    Ending::CutOff => "cut off".into(),
                }
            }
            _ => return,
        };
        if !self.closed || matches!(body, Body::Close(_)) {
            self.state = state;
        }
    }
}
