//! Logs in as a recorded login did, with a new seed and the user's credentials.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::credentials::{self, Fresh};
use super::wire::Connections;
use super::{ReplayOptions, upstream};
use crate::decode::framing::{Keystream, PacketWriter};
use crate::decode::split::GAME_SERVICE;
use crate::protocol::{Switch, Then};
use crate::record::{ConnId, Login};
use crate::wire::Side;

const ALREADY_LOGGED_IN: u8 = 5;
const OUT_OF_DATE: u8 = 6;
const TRY_AGAIN: u8 = 23;
/// What a client sends when its advert is over.
const ADVERT_SEEN: u8 = 26;
const MAX_RESPONSES: usize = 32;
const PAUSE: Duration = Duration::from_millis(600);

pub struct Account {
    pub name: String,
    /// Of its last login, which a reconnect quotes.
    pub seed: [i32; 4],
    /// Its index in player info, which a reconnect keeps: in the recording, and in this run.
    pub recorded_index: Option<u16>,
    pub live_index: Option<u16>,
}

pub enum Entry {
    In(ConnId),
    Refused(u8),
    /// Why there was no verdict.
    Failed(String),
}

pub struct LoginClient<'a> {
    pub options: &'a ReplayOptions,
    pub ready_by: Instant,
    /// From the upstream's master index, once it has called ours out of date.
    pub crcs: Vec<u32>,
    pub notes: Vec<String>,
}

impl LoginClient<'_> {
    /// Tries again where a refusal is no verdict on the server: a repacked cache, or a logout that is still under way.
    pub fn enter(
        &mut self,
        wire: &mut Connections,
        login: &Login,
        account: &mut Account,
        is_expected: bool,
    ) -> Result<Entry> {
        let started = Instant::now();
        let mut refusal = None;
        loop {
            let entry = match (self.attempt(wire, login, account), refusal) {
                (Ok(Entry::Failed(_)) | Err(_), Some(code)) => return Ok(Entry::Refused(code)),
                (entry, _) => entry?,
            };
            match entry {
                Entry::Failed(_) if Instant::now() < self.ready_by => std::thread::sleep(PAUSE),
                Entry::Refused(code @ OUT_OF_DATE)
                    if is_expected && self.crcs.is_empty() && self.fetch_crcs(wire, login) =>
                {
                    refusal = Some(code);
                }
                Entry::Refused(code @ (ALREADY_LOGGED_IN | TRY_AGAIN))
                    if is_expected && started.elapsed() < self.options.timeout =>
                {
                    refusal = Some(code);
                    std::thread::sleep(PAUSE);
                }
                entry => return Ok(entry),
            }
        }
    }

    fn fetch_crcs(&mut self, wire: &Connections, login: &Login) -> bool {
        let socket = upstream::connect(&self.options.upstream, self.ready_by, self.options.timeout);
        let crcs = socket
            .and_then(|socket| upstream::crcs(socket, wire.protocol, login, &self.options.secrets));
        self.notes.push(match &crcs {
            Ok(_) => "the server called the cache out of date, so the login was tried again with its own CRCs".into(),
            Err(error) => format!("the server called the cache out of date, and its CRCs could not be had: {error:#}"),
        });
        self.crcs = crcs.unwrap_or_default();
        !self.crcs.is_empty()
    }

    fn attempt(
        &mut self,
        wire: &mut Connections,
        login: &Login,
        account: &mut Account,
    ) -> Result<Entry> {
        // A login makes a server load code and saves, so it gets longer than an answer in the game.
        let patience = self.options.timeout * 2;
        let mut socket = upstream::connect(&self.options.upstream, self.ready_by, patience)?;
        let layout = wire.protocol.layout("login_greeting");
        let mut greeting = Vec::new();
        let greeted = socket
            .write_all(&[GAME_SERVICE])
            .and_then(|()| upstream::take(&mut socket, 1, &mut greeting));
        if greeted
            .and_then(|()| {
                upstream::read_by(
                    &mut socket,
                    layout.filter(|_| greeting[0] == 0),
                    &mut greeting,
                )
            })
            .is_err()
        {
            return Ok(Entry::Failed(
                "the server took the connection, but did not answer the request to log in".into(),
            ));
        }
        let conn = wire.adopt(socket, login.opened_with, [&[GAME_SERVICE], &greeting])?;
        wire.link(conn).own_index = account.live_index;
        let entry = match greeting[0] {
            0 => {
                let greeting = layout
                    .map(|layout| layout.decode(&greeting[1..]).values)
                    .unwrap_or_default();
                self.converse(wire, conn, login, account, &greeting, patience)?
            }
            code => Entry::Refused(code),
        };
        if !matches!(entry, Entry::In(_)) {
            wire.leave(conn, Duration::ZERO)?;
        }
        Ok(entry)
    }

    fn converse(
        &self,
        wire: &mut Connections,
        conn: ConnId,
        login: &Login,
        account: &mut Account,
        greeting: &Value,
        patience: Duration,
    ) -> Result<Entry> {
        let protocol = wire.protocol;
        let mut seed = [0; 4];
        let mut then = Then::Login;
        for _ in 0..MAX_RESPONSES {
            if then == Then::Login {
                seed = rand::random();
                let username = &account.name;
                let secrets = &self.options.secrets;
                let crcs = &self.crcs;
                let fresh = Fresh {
                    username,
                    secrets,
                    seed,
                    previous_seed: account.seed,
                    greeting,
                    crcs,
                };
                let [sent, shown] = credentials::login_packets(
                    protocol,
                    login,
                    &fresh,
                    self.options.server_key.as_ref(),
                )
                .context("cannot build the login")?;
                let keys = if protocol.login.isaac == Switch::Off {
                    Keystream::off()
                } else {
                    Keystream::new(seed, Side::Client)
                };
                wire.link(conn).writer = PacketWriter::new(keys, 0);
                wire.send(conn, &sent, &shown)?;
            }
            wire.wait(conn, patience, |link| !link.responses.is_empty())?;
            let link = wire.link(conn);
            let Some(response) = link.responses.pop_front() else {
                let what = if link.is_closed {
                    "closed the connection".into()
                } else {
                    format!("was silent for {patience:?}")
                };
                return Ok(Entry::Failed(format!(
                    "the server {what} instead of answering the login. Is --server-key its key?"
                )));
            };
            then = protocol
                .login
                .responses
                .get(&response.code)
                .map_or(Then::Close, |def| def.then);
            let mut reply = Vec::new();
            match then {
                Then::Game | Then::Resume => {
                    account.seed = seed;
                    account.live_index = link.own_index;
                    return Ok(Entry::In(conn));
                }
                Then::Close => return Ok(Entry::Refused(response.code)),
                Then::Challenge => reply = credentials::proof_of_work(&response.fields)?,
                Then::Advert => link.writer.masked(&[ADVERT_SEEN], &mut reply),
                Then::Response | Then::Login => continue,
            }
            wire.send(conn, &reply, &reply)?;
        }
        Ok(Entry::Failed(format!(
            "the server sent {MAX_RESPONSES} responses and no verdict on the login"
        )))
    }
}
