//! One end of a demo connection.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::protocol;
use crate::decode::framing::{self, Cursor, Keystream, Next, PacketWriter};
use crate::protocol::{Decoded, PacketDef};
use crate::wire::Side;

/// How long either end waits for what must come.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub struct Peer {
    socket: TcpStream,
    side: Side,
    received: Vec<u8>,
    incoming: (Keystream, Cursor),
    outgoing: PacketWriter,
    /// Sent by [`Self::flush`].
    pub unsent: Vec<u8>,
}

impl Peer {
    pub fn new(socket: TcpStream, side: Side) -> Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self {
            socket,
            side,
            received: Default::default(),
            incoming: Default::default(),
            outgoing: Default::default(),
            unsent: Default::default(),
        })
    }

    pub fn start_ciphers(&mut self, seed: [i32; 4]) {
        self.incoming.0 = Keystream::new(seed, self.side.other());
        self.outgoing.keys = Keystream::new(seed, self.side);
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.unsent.extend_from_slice(bytes);
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.socket.write_all(&std::mem::take(&mut self.unsent))?)
    }

    /// False if nothing came in that time.
    fn fill(&mut self, patience: Duration) -> Result<bool> {
        let mut buffer = [0; 8192];
        self.socket
            .set_read_timeout(Some(patience.max(Duration::from_micros(100))))?;
        match self.socket.read(&mut buffer) {
            Ok(0) => bail!("the {} closed the connection", self.side.other()),
            Ok(count) => self.received.extend_from_slice(&buffer[..count]),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                return Ok(false);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    pub fn take(&mut self, count: usize) -> Result<Vec<u8>> {
        while self.received.len() < count {
            ensure!(
                self.fill(PATIENCE)?,
                "the {} fell silent",
                self.side.other()
            );
        }
        Ok(self.received.drain(..count).collect())
    }

    pub fn take_byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    fn def(&self, name: &str) -> Result<&'static PacketDef> {
        protocol().tables[self.side]
            .named(name)
            .with_context(|| format!("the demo has no packet {name}"))
    }

    pub fn queue(&mut self, name: &str, fields: Value) -> Result<()> {
        let payload = self
            .def(name)?
            .layout
            .as_ref()
            .context("no layout")?
            .encode(&fields)?;
        self.queue_payload(name, &payload)
    }

    pub fn queue_payload(&mut self, name: &str, payload: &[u8]) -> Result<()> {
        let def = self.def(name)?;
        self.outgoing.write(
            &protocol().tables[self.side],
            def,
            payload,
            &mut self.unsent,
        );
        Ok(())
    }

    /// The next packet's name and fields, or `None` if none came in that time. Like a real end, it gives up on an unknown opcode.
    pub fn receive(&mut self, patience: Duration) -> Result<Option<(&'static str, Decoded)>> {
        loop {
            let (keys, at) = &mut self.incoming;
            match framing::next(
                &protocol().tables[self.side.other()],
                keys,
                at.spent,
                &self.received,
            ) {
                Next::Packet(extent) => {
                    *at = extent.after(*at);
                    let payload = self
                        .take(extent.wire_length())?
                        .split_off(extent.header_length());
                    let fields = extent
                        .def
                        .layout
                        .clone()
                        .unwrap_or_default()
                        .decode(&payload);
                    return Ok(Some((extent.def.name.as_deref().unwrap_or(""), fields)));
                }
                Next::Partial(_) if self.fill(patience)? => {}
                Next::Partial(_) => return Ok(None),
                Next::Unknown { opcode } => {
                    bail!("the {} met the unknown opcode {opcode}", self.side)
                }
            }
        }
    }
}
