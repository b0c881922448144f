//! A cursor over bytes and bits that never reads past the end.

use std::borrow::Cow;

use super::{IntForm, text};

/// The data ended before the value did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the data ends too early")]
pub struct EndOfData;

type Result<T> = std::result::Result<T, EndOfData>;

/// Byte reads start at the next whole byte, so they end a run of bit reads.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    data: &'a [u8],
    bit: usize,
}

impl<'a> Reader<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { data, bit: 0 }
    }

    /// Bytes read so far, counting a byte that was only begun.
    #[inline]
    pub fn position(&self) -> usize {
        self.bit.div_ceil(8)
    }

    #[inline]
    pub fn bit_position(&self) -> usize {
        self.bit
    }

    /// The whole bytes not yet read.
    #[inline]
    pub fn remaining(&self) -> &'a [u8] {
        &self.data[self.position()..]
    }

    pub fn bits_left(&self) -> usize {
        self.data.len() * 8 - self.bit
    }

    /// Skips the padding after bit fields.
    pub fn align(&mut self) {
        self.bit = self.position() * 8;
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        let bytes = self.remaining().get(..count).ok_or(EndOfData)?;
        self.bit = (self.position() + count) * 8;
        Ok(bytes)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| EndOfData)
    }

    #[inline]
    pub fn int(&mut self, form: &IntForm) -> Result<i64> {
        Ok(form.decode(self.bytes(form.width())?))
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u24(&mut self) -> Result<u32> {
        self.array()
            .map(|[a, b, c]| u32::from_be_bytes([0, a, b, c]))
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    fn top_bit_is_set(&self) -> Result<bool> {
        Ok(*self.remaining().first().ok_or(EndOfData)? >= 128)
    }

    /// One byte below 128, else two.
    pub fn smart(&mut self) -> Result<u16> {
        Ok(if self.top_bit_is_set()? {
            self.u16()? - 0x8000
        } else {
            self.u8()?.into()
        })
    }

    /// One byte from -64 to 63, else two.
    pub fn signed_smart(&mut self) -> Result<i32> {
        Ok(if self.top_bit_is_set()? {
            i32::from(self.u16()?) - 0xc000
        } else {
            i32::from(self.u8()?) - 64
        })
    }

    /// Two bytes below 32768, else four.
    pub fn big_smart(&mut self) -> Result<u32> {
        Ok(if self.top_bit_is_set()? {
            self.u32()? & 0x7fff_ffff
        } else {
            self.u16()?.into()
        })
    }

    /// Seven bits a byte, low group first. Bits beyond the 64th are dropped.
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        let mut shift = 0u32;
        loop {
            let byte = self.u8()?;
            value |= u64::from(byte & 127).checked_shl(shift).unwrap_or(0);
            if byte < 128 {
                return Ok(value);
            }
            shift = shift.saturating_add(7);
        }
    }

    /// The bytes of a string, without the 0 that ends it.
    pub fn terminated(&mut self) -> Result<&'a [u8]> {
        let length = memchr::memchr(0, self.remaining()).ok_or(EndOfData)?;
        Ok(&self.bytes(length + 1)?[..length])
    }

    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        self.terminated().map(text::decode)
    }

    /// Up to 32 bits, most significant first.
    #[inline]
    pub fn bits(&mut self, count: u32) -> Result<u32> {
        let end = self.bit + count as usize;
        let bytes = self
            .data
            .get(self.bit / 8..end.div_ceil(8))
            .ok_or(EndOfData)?;
        let window = bytes
            .iter()
            .fold(0, |window, &byte| window << 8 | u64::from(byte));
        self.bit = end;
        Ok((window >> (end.wrapping_neg() % 8) & ((1 << count) - 1)) as u32)
    }

    /// From 1 to 32 bits, in two's complement.
    pub fn signed_bits(&mut self, count: u32) -> Result<i32> {
        Ok((self.bits(count)? as i32) << (32 - count) >> (32 - count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_cross_bytes_and_byte_reads_skip_the_padding() {
        let mut reader = Reader::new(&[0b1011_0000, 0b0111_1100, 7]);
        assert_eq!(
            (reader.bits(3), reader.bits(6), reader.signed_bits(5)),
            (Ok(5), Ok(32), Ok(-1))
        );
        assert_eq!((reader.u8(), reader.bits(1)), (Ok(7), Err(EndOfData)));
    }

    #[test]
    fn variable_widths_switch_at_the_top_bit() {
        let mut reader = Reader::new(&[127, 0x80, 0x80, 0x80, 0x01, 0x11, 0x70, 0, 0xac, 0x02]);
        assert_eq!(
            (reader.smart(), reader.smart(), reader.big_smart()),
            (Ok(127), Ok(128), Ok(70000))
        );
        assert_eq!((reader.signed_smart(), reader.varint()), (Ok(-64), Ok(300)));
    }
}
