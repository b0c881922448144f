//! The demo's server: JS5, logins and the lobby. Any user name and password will do.

mod world;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;

use super::peer::{PATIENCE, Peer};
use super::{Fault, content, protocol};
use crate::crypto::Key;
use crate::decode::split::{GAME_SERVICE, JS5_SERVICE};
use crate::decode::{Keyring, js5_framing, login_block};
use crate::protocol::{Family, LoginKind, Size};
use crate::wire::Side;

/// Listens on a free loopback port until it is dropped.
pub struct Server {
    address: SocketAddr,
    setup: Arc<Setup>,
}

struct Setup {
    keys: Keyring,
    tick: Duration,
    fault: Option<Fault>,
    stopped: AtomicBool,
}

impl Server {
    pub fn start(key: Key, tick: Duration, fault: Option<Fault>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let keys = Keyring {
            proxy: Vec::new(),
            server: vec![key],
        };
        let server = Self {
            address: listener.local_addr()?,
            setup: Arc::new(Setup {
                keys,
                tick,
                fault,
                stopped: false.into(),
            }),
        };
        let setup = server.setup.clone();
        thread::spawn(move || {
            for socket in listener
                .incoming()
                .take_while(|_| !setup.stopped.load(Ordering::Relaxed))
                .flatten()
            {
                let setup = setup.clone();
                thread::spawn(move || setup.serve(socket));
            }
        });
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn key(&self) -> &Key {
        &self.setup.keys.server[0]
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.setup.stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(self.address);
    }
}

impl Setup {
    fn serve(&self, socket: TcpStream) -> Result<()> {
        let mut client = Peer::new(socket, Side::Server)?;
        match client.take_byte()? {
            _ if self.fault == Some(Fault::SilentServer) => Ok(()),
            JS5_SERVICE => self.js5(client),
            GAME_SERVICE => self.login(client),
            other => bail!("no service {other}"),
        }
    }

    fn js5(&self, mut client: Peer) -> Result<()> {
        let length = client.take_byte()?;
        client.take(length.into())?;
        client.write(&[0; 1 + 25 * 4])?;
        let cache = content::cache()?;
        loop {
            let request = client.take(6)?;
            let (archive, group) = js5_framing::address(&request[1..]);
            let Some(mut container) = cache
                .get(&(archive, group))
                .filter(|_| request[0] <= 1)
                .cloned()
            else {
                continue;
            };
            if self.fault == Some(Fault::MissingGroup) && group == 3 {
                return Ok(());
            }
            if self.fault == Some(Fault::BadCrc) && group == 3 {
                container[100] ^= 1;
            }
            client.write(&js5_framing::response(
                Family::Rs2,
                archive,
                group,
                &container,
                request[0] == 0,
            ))?;
        }
    }

    fn login(&self, mut client: Peer) -> Result<()> {
        client.write(&[0])?;
        let request = protocol()
            .login
            .requests
            .get(&client.take_byte()?)
            .context("no such login")?;
        let length = Size::VarShort.length(&client.take(2)?).unwrap_or(0);
        let body = client.take(length)?;
        let login = login_block::open(protocol(), request, &body, &self.keys)
            .map_err(|_| anyhow!("not our key"));
        let Ok(login) = login else {
            return client.write(&[10]);
        };
        if self.fault == Some(Fault::RefusedLogin) {
            return client.write(&[3]);
        }
        let name = login.username().unwrap_or_default();
        let details = json!({ "player_index": 1, "member": 1, "display_name": name, "world_id": 1, "world_host": "127.0.0.1" });
        let details = protocol().login.responses[&2]
            .layout(request.kind)
            .encode(&details)?;
        client.start_ciphers(login.seed);
        if login.is_reconnect() {
            client.write(&[&[15, 18, 0], &world::positions()[..]].concat())?;
        } else {
            client.write(&[&[2, details.len() as u8], &details[..]].concat())?;
        }
        match request.kind {
            LoginKind::Lobby => lobby(client),
            _ => world::World::new(client, self.fault).run(&name, !login.is_reconnect(), self.tick),
        }
    }
}

fn lobby(mut client: Peer) -> Result<()> {
    client.queue(
        "VARP_SMALL",
        json!({ "id": content::QUEST_POINTS_VARP, "value": 3 }),
    )?;
    client.flush()?;
    let world = |id_offset, activity| json!({ "id_offset": id_offset, "flags": 1, "activity": activity, "host": "127.0.0.1" });
    let list = protocol().layout("world_list").context("no world list")?.encode(&json!({
        "version": 2, "full": 1, "countries": [{ "flag": 77, "name": "Loopback" }], "min_id": 1, "max_id": 2, "world_count": 2,
        "worlds": [world(0, "Quests"), world(1, "Farming")], "checksum": 751,
        "populations": [{ "id_offset": 0, "players": 12 }, { "id_offset": 1, "players": 3 }],
    }))?;
    while let Some((name, _)) = client.receive(PATIENCE)? {
        if name == "WORLD_LIST_REQUEST" {
            client.queue_payload("WORLD_LIST", &[&[1], &list[..]].concat())?;
            client.flush()?;
        }
    }
    Ok(())
}
