//! JS5 messages on the wire.

use crate::protocol::Family;

/// A response is cut into blocks of this many bytes, counted from its first.
pub const BLOCK: usize = 512;
/// Opens every block but the first.
pub const MARKER: u8 = 0xff;
/// In a response's compression byte, marks the answer to a prefetch.
pub const PREFETCH: u8 = 0x80;
pub const SET_XOR: u8 = 4;

/// The bytes that name an archive and a group.
pub fn address_length(family: Family) -> usize {
    if family == Family::Rs2 { 5 } else { 3 }
}

pub fn address(bytes: &[u8]) -> (u8, u32) {
    (
        bytes[0],
        bytes[1..]
            .iter()
            .fold(0, |group, &byte| group << 8 | u32::from(byte)),
    )
}

fn address_bytes(family: Family, archive: u8, group: u32) -> Vec<u8> {
    [
        &[archive],
        &group.to_be_bytes()[5 - address_length(family)..],
    ]
    .concat()
}

pub fn request(family: Family, archive: u8, group: u32, urgent: bool) -> Vec<u8> {
    [vec![urgent.into()], address_bytes(family, archive, group)].concat()
}

pub fn response(
    family: Family,
    archive: u8,
    group: u32,
    container: &[u8],
    prefetch: bool,
) -> Vec<u8> {
    let mut whole = [&address_bytes(family, archive, group), container].concat();
    if let Some(compression) = whole.get_mut(address_length(family))
        && prefetch
    {
        *compression |= PREFETCH;
    }
    let later = whole.split_off(whole.len().min(BLOCK));
    later
        .chunks(BLOCK - 1)
        .for_each(|block| whole.extend([MARKER].iter().chain(block)));
    whole
}

pub fn control_name(opcode: u8) -> Option<&'static str> {
    Some(match opcode {
        2 => "logged in",
        3 => "logged out",
        SET_XOR => "set the XOR key",
        6 => "connected",
        7 => "closing",
        _ => return None,
    })
}
