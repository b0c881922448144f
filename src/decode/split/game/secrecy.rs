//! Keeps secrets out of records where the framing cannot be trusted.

use std::ops::Range;

use memchr::memmem;

use crate::decode::blame::History;
use crate::decode::split::Inbox;
use crate::privacy::packet::can_hold_secret;
use crate::protocol::{PacketDef, Privacy, Table};

/// The same packet, with none of its payload kept.
pub fn secret(def: &PacketDef) -> PacketDef {
    PacketDef {
        name: def.name.clone(),
        privacy: Some(Privacy::Secret),
        ..PacketDef::unnamed(def.opcode, def.size)
    }
}

/// Whether a packet starts or ends inside the password, as only garbage does. The recorder finds it only when it is whole.
#[inline]
pub fn cuts_password(
    password: &[u8],
    inbox: &Inbox,
    wire: &Range<u64>,
    history: &History,
    opcode: u16,
) -> bool {
    let packet = &inbox.from(wire.start)[..(wire.end - wire.start) as usize];
    let is_letter = |byte: &u8| {
        password
            .iter()
            .fold(false, |found, letter| found | (letter == byte))
    };
    if !packet.first().is_some_and(is_letter) && !packet.last().is_some_and(is_letter) {
        return false;
    }
    let near = history
        .window()
        .iter()
        .rev()
        .take_while(|seen| seen.at.offset + 256 > wire.start);
    let first = near
        .last()
        .or(history.window().back())
        .map_or(wire.start, |seen| seen.at.offset);
    let bytes = &inbox.from(first)[..(wire.end - first) as usize];
    let start = (wire.start - first) as usize;
    // A few letters match by chance, which must not cost a sound packet its payload.
    let enough = if history.count(opcode) == 0 { 3 } else { 5 };
    let across_start =
        &bytes[(start + 1).saturating_sub(password.len())..bytes.len().min(start + password.len())];
    memmem::find(across_start, password).is_some()
        || (enough..password.len()).any(|it| bytes.ends_with(&password[..it]))
}

/// Blanks, in the bytes of the window from the offset `first`, the password and whatever was framed as a secret.
pub fn blank(bytes: &mut [u8], first: u64, history: &History, table: &Table, password: &[u8]) {
    let found: Vec<_> = memmem::find_iter(bytes, password)
        .filter(|_| !password.is_empty())
        .collect();
    found
        .into_iter()
        .for_each(|at| bytes[at..at + password.len()].fill(b'*'));
    for packet in history
        .window()
        .iter()
        .filter(|packet| table.get(packet.opcode).is_some_and(can_hold_secret))
    {
        bytes[(packet.at.offset - first) as usize + usize::from(packet.header_length)..]
            [..packet.length as usize]
            .fill(0);
    }
}
