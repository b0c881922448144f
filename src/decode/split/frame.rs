//! What a connection's bytes are cut into.

use std::ops::Range;
use std::sync::Arc;

use super::Framing;
use crate::decode::blame::Job;
use crate::decode::login_block::{OpenLogin, Unopened};
use crate::protocol::{Layout, LoginResponseDef, PacketDef, Protocol, Role};
use crate::record::{Finding, GameStart, Js5Request, Js5Response, Retract};
use crate::wire::Side;

/// Each `wire` is the frame's place in the bytes that its sender sent.
pub enum Frame<'a> {
    Js5Hello {
        protocol: &'a Arc<Protocol>,
        revision: u32,
        body: &'a [u8],
    },
    Js5Status {
        code: u8,
        body: &'a [u8],
    },
    Js5Request(Js5Request),
    Js5Control {
        opcode: u8,
        body: &'a [u8],
    },
    Js5Response(Group<'a>),
    Login(LoginFrame<'a>),
    /// A masked body is given as zeros, since it comes before it is known whether ISAAC is on.
    Response {
        code: u8,
        def: Option<(&'a LoginResponseDef, &'a Layout)>,
        body: &'a [u8],
        wire: Range<u64>,
    },
    GameStart(GameStart),
    Packet(PacketFrame<'a>),
    /// The verdict on the oldest of the client's packets that awaits one.
    Verdict(Framing),
    /// Unless `keep` is set, the bytes could hold a login or a known secret, and only their length may be recorded.
    Undecoded {
        from: Side,
        offset: u64,
        bytes: &'a [u8],
        keep: bool,
    },
    /// Only for a sink that [defers](Sink::defers_searches) them.
    Search(Box<Job>),
    /// No reading of that side's bytes convinces, so the rest of them is not decoded.
    FramingLost(Side),
    Finding(Finding),
    Retract(Retract),
}

pub struct Group<'a> {
    pub response: Js5Response,
    /// Only if the sink [wants](Sink::wants) it.
    pub container: Option<&'a [u8]>,
    pub xor: u8,
    pub wire: Range<u64>,
}

pub struct LoginFrame<'a> {
    pub protocol: &'a Arc<Protocol>,
    pub revision: u32,
    pub opcode: u8,
    pub opened: Result<&'a OpenLogin<'a>, Unopened>,
    pub wire: Range<u64>,
}

pub struct PacketFrame<'a> {
    pub protocol: &'a Protocol,
    pub from: Side,
    pub def: &'a PacketDef,
    /// Unmasked.
    pub payload: &'a [u8],
    pub wire: Range<u64>,
    pub recovered: bool,
    pub trust: Trust,
    /// Whether all that the other side has sent is decoded, so that it is known what this packet answers.
    pub peer_is_decoded: bool,
}

/// How far a packet's framing can be trusted when it is handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Sound,
    /// A [`Frame::Verdict`] follows.
    AwaitsVerdict,
    /// It was not sent as its revision says.
    Doubted,
}

/// The kinds of frame that the proxy may have to hold back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    Login,
    LobbyDetails,
    Packet(Role),
    MasterIndex,
}

pub trait Sink {
    fn frame(&mut self, time_us: u64, frame: Frame);

    /// Whether to keep a group's bytes. Others are only checksummed as they pass.
    fn wants(&self, archive: u8, group: u32) -> bool;

    /// Whether the client is waiting for a group, which tells whether a response's header was read rightly.
    fn awaits(&self, archive: u8, group: u32) -> bool;

    /// Whether to look for the cause when framing fails. That takes time, which a sink in the relay's path does not have.
    fn searches(&self) -> bool {
        false
    }

    /// Whether searches are handed over to run elsewhere, so that they hold up no other connection.
    fn defers_searches(&self) -> bool {
        false
    }

    /// The player's password, where it is long enough to be known by its value. Garbage must not show parts of it.
    fn password(&self) -> &[u8] {
        &[]
    }
}
