//! The one server that a replay talks to: connecting, and asking it for its cache's CRCs.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use super::credentials::Secrets;
use crate::cache::{MASTER_INDEX, MasterIndex, TABLES, container};
use crate::decode::js5_framing::{self, BLOCK};
use crate::decode::split::JS5_SERVICE;
use crate::protocol::{Family, Layout, Protocol};
use crate::record::Login;
use crate::wire::address::host_and_port;

const RETRY: Duration = Duration::from_millis(100);
/// A master index of 255 archives takes under 20 kB.
const MAX_INDEX_BYTES: usize = 1 << 16;

/// Tries until `ready_by`, for a server that is still starting. Each try, read and write may take `timeout`.
pub fn connect(upstream: &str, ready_by: Instant, timeout: Duration) -> Result<TcpStream> {
    let address = host_and_port(upstream)?;
    let attempt = || {
        let mut failure = anyhow!("it has no address");
        for address in address.to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, timeout) {
                Ok(socket) => return Ok(socket),
                Err(error) => failure = error.into(),
            }
        }
        Err(failure)
    };
    let socket = loop {
        match attempt() {
            Err(_) if Instant::now() < ready_by => std::thread::sleep(RETRY),
            outcome => break outcome,
        }
    };
    let socket = socket.with_context(|| {
        format!("cannot connect to {upstream}. Start the server, or allow it more time to start with --wait SECS")
    })?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

/// Reads as many bytes as the layout takes.
pub fn read_by(
    socket: &mut impl Read,
    layout: Option<&Layout>,
    bytes: &mut Vec<u8>,
) -> std::io::Result<()> {
    let start = bytes.len();
    while bytes.len() < MAX_INDEX_BYTES
        && layout.is_some_and(|it| it.decode(&bytes[start..]).mismatch.is_some())
    {
        take(socket, 1, bytes)?;
    }
    Ok(())
}

pub fn take(socket: &mut impl Read, count: usize, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    let start = bytes.len();
    bytes.resize(start + count, 0);
    socket.read_exact(&mut bytes[start..])
}

/// The CRC of each archive, from the master index.
pub fn crcs(
    mut socket: TcpStream,
    protocol: &Protocol,
    login: &Login,
    secrets: &Secrets,
) -> Result<Vec<u32>> {
    let layout = protocol
        .layout("js5_hello")
        .context("the revision has no JS5 handshake")?;
    let family = protocol.family;
    let sub_revision = login.fields["header"]["sub_revision"].as_i64().unwrap_or(1);
    let mut hello =
        json!({ "revision": login.revision, "sub_revision": sub_revision, "token": "" });
    hello["hello"] = hello.clone();
    let hello = layout.encode(&secrets.fill(layout.decode(&layout.encode(&hello)?)))?;
    socket.write_all(&[&[JS5_SERVICE], &hello[..]].concat())?;
    let mut status = Vec::new();
    take(&mut socket, 1, &mut status)?;
    ensure!(
        status[0] == 0,
        "it refused the JS5 handshake with status {}",
        status[0]
    );
    read_by(&mut socket, protocol.layout("js5_accepted"), &mut status)?;
    socket.write_all(&js5_framing::request(family, TABLES, MASTER_INDEX, true))?;

    let start = js5_framing::address_length(family);
    let mut response = Vec::new();
    take(&mut socket, start + 5, &mut response)?;
    let mut header = crate::wire::Reader::new(&response[start..]);
    let compression = header.u8()?;
    let length = header.u32()? as usize;
    ensure!(
        length <= MAX_INDEX_BYTES,
        "its master index claims {length} bytes"
    );
    let whole = response.len() + length + if compression == 0 { 0 } else { 4 };
    let mut room = BLOCK - response.len();
    while response.len() + room < whole {
        take(&mut socket, room, &mut response)?;
        take(&mut socket, 1, &mut Vec::new())?;
        room = BLOCK - 1;
    }
    take(&mut socket, whole - response.len(), &mut response)?;
    let index = MasterIndex::parse(
        &container::unpack(&response[start..], None)?,
        family == Family::Rs2,
    )?;
    Ok(index.archives.iter().map(|archive| archive.crc).collect())
}
