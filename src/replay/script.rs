//! Plays a fixture's records in order: its logins, its client packets, and the ends of its connections.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use super::credentials::account_name;
use super::login::{Account, Entry, LoginClient};
use super::pace::Pace;
use super::wire::{Connections, echoes, is_tick};
use super::{Outline, ReplayOptions};
use crate::analysis::diff::{Difference, Kind, packet_name};
use crate::privacy::{self, Patterns, Pseudonyms};
use crate::protocol::{PacketDef, Role};
use crate::record::{Body, ConnId, Login, Packet, RecordRef};
use crate::wire::Side;

/// How long to listen for extra answers at the end: as long as the recording did, within these bounds.
const LINGER: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(700)];
const FAREWELL: Duration = Duration::from_millis(300);
const PING_WAIT: Duration = Duration::from_secs(1);
const MAX_WAITS_NOTED: usize = 10;

/// A recorded connection that is being played.
struct Playing {
    conn: ConnId,
    player: u32,
    pace: Pace,
    /// The recorded ping that has had no reply yet.
    ping: Option<Value>,
    /// Whether pings have failed to come, so that no more are waited for.
    is_pingless: bool,
    server_closed: bool,
}

pub struct Script<'a> {
    wire: Connections<'a>,
    login_client: LoginClient<'a>,
    options: &'a ReplayOptions,
    outline: &'a Outline,
    accounts: BTreeMap<u32, Account>,
    /// From the recorded names to those of this run.
    renames: Pseudonyms,
    playing: BTreeMap<ConnId, Playing>,
    /// When the recording's time was 0, for `--realtime`.
    origin: Option<(Instant, u64)>,
    time_us: u64,
    /// How many client packets were not sent, by the reason and their name.
    skipped: BTreeMap<&'static str, BTreeMap<String, u64>>,
    stopped: Option<Difference>,
    was_refused: bool,
}

/// What a comparison of the two captures would not tell.
pub struct Played {
    pub notes: Vec<String>,
    pub stopped: Option<Difference>,
    pub was_refused: bool,
}

impl<'a> Script<'a> {
    pub fn new(
        wire: Connections<'a>,
        outline: &'a Outline,
        options: &'a ReplayOptions,
    ) -> Result<Self> {
        let mut accounts = BTreeMap::new();
        let mut patterns = Patterns::default();
        for login in outline.logins.values() {
            let nth = accounts.len() + 1;
            let account = accounts.entry(login.player).or_insert_with(|| {
                let name = account_name(&options.username, nth);
                patterns.name(&privacy::user(nth), &name);
                Account {
                    name,
                    seed: [0; 4],
                    recorded_index: None,
                    live_index: None,
                }
            });
            // A short name is also a word, which a capture that is no export may mean as one.
            if login.username.len() >= 6 {
                patterns.name(&login.username, &account.name);
            }
        }
        let renames = patterns.compile(
            options
                .diff
                .catalog
                .as_ref()
                .and_then(|catalog| catalog.huffman()),
        )?;
        let login_client = LoginClient {
            options,
            ready_by: Instant::now() + options.wait,
            crcs: Vec::new(),
            notes: Vec::new(),
        };
        Ok(Self {
            wire,
            login_client,
            options,
            outline,
            accounts,
            renames,
            playing: Default::default(),
            origin: Default::default(),
            time_us: 0,
            skipped: Default::default(),
            stopped: Default::default(),
            was_refused: false,
        })
    }

    pub fn take(&mut self, record: &RecordRef) -> Result<ControlFlow<()>> {
        let recorded = record.conn.unwrap_or(0);
        self.time_us = record.time_us;
        match (record.kind, record.from, self.playing.get_mut(&recorded)) {
            ("login", ..) => {
                if let Some(login) = self.outline.logins.get(&record.seq) {
                    self.log_in(recorded, login)?;
                }
            }
            ("login_response", _, Some(playing)) => {
                if let (Body::LoginResponse(response), Some(account)) = (
                    record.record()?.body,
                    self.accounts.get_mut(&playing.player),
                ) {
                    account.recorded_index = response.player_index().or(account.recorded_index);
                }
            }
            ("packet", Some(Side::Server), Some(_)) => drop(self.expect(recorded, record)),
            ("packet", Some(Side::Client), Some(playing)) if !playing.server_closed => {
                self.send(recorded, record)?
            }
            ("bytes", Some(Side::Client), Some(_)) => {
                self.skip("were not decoded", "runs of bytes".into())
            }
            ("close", Some(Side::Server), Some(playing)) => playing.server_closed = true,
            ("close", Some(Side::Client), Some(_)) => self.leave(recorded)?,
            _ => {}
        }
        Ok(if self.stopped.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    fn log_in(&mut self, recorded: ConnId, login: &Login) -> Result<()> {
        for other in self.playing.keys().copied().collect::<Vec<_>>() {
            self.await_answers(other)?;
        }
        let is_expected = self.outline.let_in.contains(&recorded);
        let account = self.accounts.get_mut(&login.player);
        let (kind, summary) = match self.login_client.enter(
            &mut self.wire,
            login,
            account.expect("each login has one"),
            is_expected,
        )? {
            Entry::In(conn) => {
                let pace = Pace::starting_at(self.time_us);
                self.origin.get_or_insert((Instant::now(), self.time_us));
                self.playing.insert(
                    recorded,
                    Playing {
                        conn,
                        player: login.player,
                        pace,
                        ping: None,
                        is_pingless: false,
                        server_closed: false,
                    },
                );
                return Ok(());
            }
            Entry::Refused(_) if !is_expected => return Ok(()),
            Entry::Refused(code) => {
                let def = self.wire.protocol.login.responses.get(&code);
                (
                    Kind::Refused,
                    format!(
                        "code {code}{}",
                        def.map(|it| format!(" {}: {}", it.name, it.text))
                            .unwrap_or_default()
                    ),
                )
            }
            Entry::Failed(why) => (Kind::Stopped, why),
        };
        self.was_refused = true;
        self.stopped = Some(Difference::new(
            kind,
            Side::Server,
            format!("{} login", login.kind.as_str()),
            summary,
        ));
        Ok(())
    }

    fn expect(&mut self, recorded: ConnId, packet: &RecordRef) -> Option<()> {
        let playing = self.playing.get_mut(&recorded)?;
        let def = self.wire.protocol.packet(Side::Server, packet.opcode?)?;
        if def.role == Some(Role::Ping) {
            playing.ping = packet
                .fields
                .and_then(|fields| serde_json::from_str(fields.get()).ok());
        }
        if is_tick(def, self.wire.protocol) {
            playing.pace.tick();
        }
        let own_index = self.accounts.get(&playing.player)?.recorded_index;
        for answer in self.wire.answers.in_packet(packet, def, own_index) {
            playing
                .pace
                .expect(answer.kind, packet.time_us, answer.in_words(packet));
        }
        Some(())
    }

    fn skip(&mut self, why: &'static str, name: String) {
        *self
            .skipped
            .entry(why)
            .or_default()
            .entry(name)
            .or_default() += 1;
    }

    fn send(&mut self, recorded: ConnId, record_ref: &RecordRef) -> Result<()> {
        let Body::Packet(packet) = record_ref.record()?.body else {
            return Ok(());
        };
        let def = self.wire.protocol.packet(Side::Client, packet.opcode);
        let sendable = match (def, &packet.payload) {
            _ if packet.redacted => Err("were blanked as secret"),
            _ if packet.withheld => {
                Err("are not understood, and only --keep-unknown keeps their bytes")
            }
            (_, None) => Err("were left out of the export"),
            (Some(def), Some(payload)) if def.size.holds(payload.len()) => {
                Ok((def, self.renamed(def, &packet, payload)))
            }
            _ => Err("do not suit the revision"),
        };
        let Ok((def, payload)) =
            sendable.inspect_err(|why| self.skip(why, packet_name(record_ref)))
        else {
            return Ok(());
        };
        let conn = self.playing[&recorded].conn;
        let is_action = !def.volatile;
        self.keep_time(conn)?;
        if is_action {
            self.await_answers(recorded)?;
        }
        let Some(playing) = self.playing.get_mut(&recorded) else {
            return Ok(());
        };
        if !is_action {
            playing
                .pace
                .before_routine(&mut self.wire, conn, self.time_us)?;
        }
        let Some(payload) = playing.as_reply(&mut self.wire, def, payload)? else {
            return Ok(());
        };
        if !self.wire.link(conn).is_closed {
            self.wire.send_packet(conn, def, &payload)?;
            playing
                .pace
                .sent(self.time_us, is_action, self.wire.link(conn));
        } else if is_action {
            let why = format!(
                "the server closed the connection before {} (seq {}) was sent",
                packet_name(record_ref),
                record_ref.seq
            );
            self.stopped = Some(Difference::new(Kind::Stopped, Side::Server, "replay", why));
        }
        Ok(())
    }

    /// With the name of this run's account where the recording has its own, as in a command.
    fn renamed(&self, def: &PacketDef, packet: &Packet, payload: &[u8]) -> Vec<u8> {
        let renamed = match def.layout.as_ref().filter(|_| packet.mismatch.is_none()) {
            Some(layout) => {
                let decoded = Some(layout.decode(payload))
                    .filter(|it| it.mismatch.is_none() && it.used == payload.len());
                decoded.and_then(|it| {
                    privacy::rewritten(layout, payload, &it, |span, value| {
                        self.renames.in_field(span, value)
                    })
                })
            }
            None => self.renames.in_bytes(payload),
        };
        renamed
            .filter(|bytes| def.size.holds(bytes.len()))
            .unwrap_or_else(|| payload.to_vec())
    }

    fn keep_time(&mut self, conn: ConnId) -> Result<()> {
        if !self.options.realtime {
            return Ok(());
        }
        let Some((started, start_us)) = self.origin else {
            return Ok(());
        };
        let due = Duration::from_micros(self.time_us.saturating_sub(start_us));
        self.wire
            .wait(conn, due.saturating_sub(started.elapsed()), |_| false)
            .map(drop)
    }

    fn await_answers(&mut self, recorded: ConnId) -> Result<()> {
        let Some(Playing { conn, pace, .. }) = self.playing.get_mut(&recorded) else {
            return Ok(());
        };
        let note = pace.before_action(&mut self.wire, *conn, self.options.timeout)?;
        self.login_client
            .notes
            .extend(note.filter(|_| self.login_client.notes.len() < MAX_WAITS_NOTED));
        Ok(())
    }

    fn leave(&mut self, recorded: ConnId) -> Result<()> {
        self.await_answers(recorded)?;
        let Some(Playing {
            conn,
            pace,
            server_closed,
            ..
        }) = self.playing.remove(&recorded)
        else {
            return Ok(());
        };
        if pace.was_cut_off() && !server_closed {
            let why = "the server closed the connection before it had sent all that it did in the recording";
            self.stopped = Some(Difference::new(Kind::Stopped, Side::Server, "replay", why));
        }
        self.keep_time(conn)?;
        self.wire.wait(
            conn,
            pace.quiet_until(self.time_us).clamp(LINGER[0], LINGER[1]),
            |_| false,
        )?;
        self.wire.leave(conn, FAREWELL)
    }

    pub fn finish(mut self) -> Result<Played> {
        while let Some(&recorded) = self.playing.keys().next()
            && self.stopped.is_none()
        {
            self.leave(recorded)?;
        }
        self.wire.finish()?;
        for (why, names) in self.skipped {
            let each: Vec<_> = names
                .iter()
                .map(|(name, count)| format!("{name} ({count})"))
                .collect();
            self.login_client
                .notes
                .push(format!("not sent, since they {why}: {}", each.join(", ")));
        }
        Ok(Played {
            notes: self.login_client.notes,
            stopped: self.stopped,
            was_refused: self.was_refused,
        })
    }
}

impl Playing {
    /// A reply to a ping takes the values of the live ping, and is dropped if there is none. Others stay as they are.
    fn as_reply(
        &mut self,
        wire: &mut Connections,
        def: &PacketDef,
        payload: Vec<u8>,
    ) -> Result<Option<Vec<u8>>> {
        let Some(layout) = def
            .layout
            .as_ref()
            .filter(|_| self.ping.take_if(|ping| echoes(def, ping)).is_some())
        else {
            return Ok(Some(payload));
        };
        let patience = if self.is_pingless {
            Duration::ZERO
        } else {
            PING_WAIT
        };
        self.is_pingless = !wire.wait(self.conn, patience, |link| !link.pings.is_empty())?;
        let Some((Value::Object(ping), _)) = wire.link(self.conn).pings.pop_front() else {
            return Ok(None);
        };
        let mut values = layout.decode(&payload).values;
        ping.into_iter()
            .for_each(|(name, value)| values[name] = value);
        Ok(layout.encode(&values).ok())
    }
}
