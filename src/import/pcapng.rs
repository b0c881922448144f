//! The packets of a pcapng file, by draft-ietf-opsawg-pcapng.
//!
//! Only two options matter here, so no other is looked at. The crates for this format check them all, and so refuse what
//! real tools write: a description in a Windows code page, or a clock finer than a nanosecond.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

pub const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE_DESCRIPTION: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const ENHANCED_PACKET: u32 = 6;
const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
const IF_TSRESOL: u32 = 9;
const IF_TSOFFSET: u32 = 14;
/// Wireshark's own limit is 128 MiB for D-Bus and USB, and 256 KiB for a network frame.
const MAX_BLOCK_BYTES: usize = 16 << 20;

pub struct Packet<'a> {
    pub link_type: u32,
    /// `None` in a block that has no time.
    pub unix_us: Option<u64>,
    pub frame: &'a [u8],
    pub original_length: u32,
}

pub enum Block<'a> {
    Packet(Packet<'a>),
    /// A packet that is damaged, or names an interface which was not described.
    Unreadable,
    Other,
}

struct Interface {
    link_type: u32,
    ticks_per_second: u128,
    offset_seconds: i64,
}

pub struct Reader<R> {
    input: BufReader<R>,
    is_big_endian: bool,
    interfaces: Vec<Interface>,
    /// What follows the block's type and length.
    body: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Self {
        let input = BufReader::with_capacity(256 << 10, input);
        Self {
            input,
            is_big_endian: false,
            interfaces: Vec::new(),
            body: Vec::new(),
        }
    }

    /// `None` at the end of the file. A block that is cut short or has an impossible length is `UnexpectedEof`.
    pub fn next_block(&mut self) -> io::Result<Option<Block<'_>>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        // No block is shorter, and a section header's last four say in which order the first eight are.
        let mut head = [0; 12];
        self.input.read_exact(&mut head)?;
        let kind = self.number(&head[..4]) as u32;
        if kind == SECTION_HEADER {
            self.is_big_endian = head[8..] == BYTE_ORDER_MAGIC.to_be_bytes();
            self.interfaces.clear();
        }
        let length = self.number(&head[4..8]) as usize;
        if !(head.len()..=MAX_BLOCK_BYTES).contains(&length) || !length.is_multiple_of(4) {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.body.resize(length - 8, 0);
        self.body[..4].copy_from_slice(&head[8..]);
        self.input.read_exact(&mut self.body[4..])?;
        if self.number(&self.body[length - 12..]) != length as u64 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.body.truncate(length - 12);

        Ok(Some(match kind {
            INTERFACE_DESCRIPTION => {
                let interface = self.interface().ok_or(ErrorKind::UnexpectedEof)?;
                self.interfaces.push(interface);
                Block::Other
            }
            OBSOLETE_PACKET | SIMPLE_PACKET | ENHANCED_PACKET => {
                self.packet(kind).map_or(Block::Unreadable, Block::Packet)
            }
            _ => Block::Other,
        }))
    }

    #[inline]
    fn number(&self, bytes: &[u8]) -> u64 {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        }
    }

    #[inline]
    fn field(&self, at: usize, width: usize) -> Option<u32> {
        Some(self.number(self.body.get(at..at + width)?) as u32)
    }

    fn interface(&self) -> Option<Interface> {
        let mut interface = Interface {
            link_type: self.field(0, 2)?,
            ticks_per_second: 1_000_000,
            offset_seconds: 0,
        };
        let mut at = 8;
        while let Some((code, length)) = self.field(at, 2).zip(self.field(at + 2, 2)) {
            let Some(value) = self.body[at + 4..].get(..length as usize) else {
                break;
            };
            match (code, value) {
                (IF_TSRESOL, &[resolution]) => {
                    let base: u128 = if resolution & 0x80 == 0 { 10 } else { 2 };
                    interface.ticks_per_second = base.saturating_pow((resolution & 0x7f).into());
                }
                (IF_TSOFFSET, _) if value.len() == 8 => {
                    interface.offset_seconds = self.number(value) as i64
                }
                _ => {}
            }
            at += 4 + value.len().next_multiple_of(4);
        }
        Some(interface)
    }

    fn packet(&self, kind: u32) -> Option<Packet<'_>> {
        if kind == SIMPLE_PACKET {
            let original_length = self.field(0, 4)?;
            let padded = &self.body[4..];
            let frame = &padded[..padded.len().min(original_length as usize)];
            return Some(Packet {
                link_type: self.interfaces.first()?.link_type,
                unix_us: None,
                frame,
                original_length,
            });
        }
        let id = self.field(0, if kind == OBSOLETE_PACKET { 2 } else { 4 })?;
        let interface = self.interfaces.get(id as usize)?;
        let ticks = u128::from(self.field(4, 4)?) << 32 | u128::from(self.field(8, 4)?);
        let us = (ticks * 1_000_000 / interface.ticks_per_second) as u64;
        Some(Packet {
            link_type: interface.link_type,
            unix_us: Some(
                us.saturating_add_signed(interface.offset_seconds.saturating_mul(1_000_000)),
            ),
            frame: self.body.get(20..)?.get(..self.field(12, 4)? as usize)?,
            original_length: self.field(16, 4)?,
        })
    }
}
