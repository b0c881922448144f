//! The demo's client, and the story that it plays.

use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::content::{self, CLOCK_VARP};
use super::peer::{PATIENCE, Peer};
use super::protocol;
use crate::cache::TABLES;
use crate::crypto::Key;
use crate::decode::split::{GAME_SERVICE, JS5_SERVICE};
use crate::decode::{js5_framing, login_block};
use crate::protocol::Family;
use crate::wire::Side;

const USERNAME: &str = "Demo Dave";
const PASSWORD: &str = "not-a-real-password";
const LOBBY_LOGIN: u8 = 19;
const WORLD_LOGIN: u8 = 16;
const TICKS_BETWEEN_ACTIONS: usize = 8;
/// Four quest steps, with three chores on the farming patch between them.
const ACTIONS: usize = 7;

pub struct Client {
    pub address: SocketAddr,
    /// The public key that it encrypts its login for.
    pub key: Key,
}

impl Client {
    /// Downloads the cache, visits the lobby, and plays the story that many times. It fails where a real client would.
    pub fn play(&self, times: usize) -> Result<()> {
        self.download()?;
        let mut lobby = self.log_in(LOBBY_LOGIN)?;
        lobby.queue("WORLD_LIST_REQUEST", json!({}))?;
        wait_for(&mut lobby, |name, _| name == "WORLD_LIST")?;
        drop(lobby);

        let mut world = self.log_in(WORLD_LOGIN)?;
        wait_for(&mut world, |name, _| name == "MESSAGE_GAME")?;
        world.queue(
            "WINDOW_STATUS",
            json!({ "mode": 1, "width": 765, "height": 503 }),
        )?;
        for action in (0..times).flat_map(|_| 0..ACTIONS) {
            idle(&mut world)?;
            if action % 2 == 0 {
                world.queue("TALK_TO_NPC", json!({ "npc_index": 278 }))?;
            } else {
                world.queue("USE_LOC", json!({ "loc": 8550, "x": 3050, "z": 3307 }))?;
            }
        }
        idle(&mut world)?;
        world.queue_payload("LEAVE", &[])?;
        wait_for(&mut world, |name, _| name == "LOGOUT")
    }

    fn connect(&self) -> Result<Peer> {
        Peer::new(TcpStream::connect(self.address)?, Side::Client)
    }

    fn download(&self) -> Result<()> {
        let hello = json!({ "hello": { "revision": 751, "sub_revision": 1, "token": "demo" } });
        let mut server = self.connect()?;
        server.write(
            &[
                vec![JS5_SERVICE],
                protocol()
                    .layout("js5_hello")
                    .context("no JS5 hello")?
                    .encode(&hello)?,
            ]
            .concat(),
        )?;
        server.take(1 + 25 * 4)?;
        server.write(&[6, 0, 0, 3, 0, 0, 3, 0, 0, 0, 0, 0])?;
        for ((archive, group), container) in content::cache()?.into_iter().rev() {
            let urgent = archive == TABLES;
            server.write(&js5_framing::request(Family::Rs2, archive, group, urgent))?;
            server.take(
                js5_framing::response(Family::Rs2, archive, group, &container, !urgent).len(),
            )?;
        }
        Ok(())
    }

    fn log_in(&self, opcode: u8) -> Result<Peer> {
        let request = &protocol().login.requests[&opcode];
        let seed = rand::random::<[i32; 4]>();
        let fields = json!({ "header": { "revision": 751, "sub_revision": 1 }, "rsa": { "magic": 10, "seed": seed, "password": PASSWORD } });
        let details = request
            .details
            .encode(&json!({ "name_form": 1, "username": USERNAME, "display_mode": 1, "width": 765, "height": 503 }))?;
        let mut server = self.connect()?;
        server.write(&[GAME_SERVICE])?;
        server.take_byte()?;
        server.write(&login_block::build(
            opcode,
            request,
            &fields,
            &details,
            Some(&self.key),
            true,
        )?)?;
        let code = server.take_byte()?;
        ensure!(code == 2, "the server refused the login with code {code}");
        let length = server.take_byte()?;
        server.take(length.into())?;
        server.start_ciphers(seed);
        Ok(server)
    }
}

fn idle(world: &mut Peer) -> Result<()> {
    for tick in 1..=TICKS_BETWEEN_ACTIONS {
        wait_for(world, |name, id| {
            name == "VARP_LARGE" && id == Some(CLOCK_VARP.into())
        })?;
        if tick % 3 == 0 {
            world.queue("KEEPALIVE", json!({}))?;
        }
    }
    Ok(())
}

/// `wanted` is given each packet's name and its field `id`.
fn wait_for(server: &mut Peer, wanted: impl Fn(&str, Option<i64>) -> bool) -> Result<()> {
    server.flush()?;
    loop {
        let (name, fields) = server
            .receive(PATIENCE)?
            .context("the server fell silent")?;
        if wanted(name, fields.int("id")) {
            return Ok(());
        }
    }
}
