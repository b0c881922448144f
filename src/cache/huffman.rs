//! The code in which chat is packed.

use anyhow::{Context, Result, ensure};

use crate::wire::{Reader, Writer, text};

/// The most that a smart can count.
const MAX_TEXT_BYTES: usize = 0x7fff;

#[derive(Clone, Debug)]
pub struct Huffman {
    /// Each byte's code, in the high bits, and its length.
    codes: Vec<(u32, u8)>,
    /// The bytes that have a code, by rising code.
    sorted: Vec<u8>,
}

impl Huffman {
    /// From each byte's code length, as the cache's `huffman` file has them. In turn, each takes the lowest free code.
    pub fn new(lengths: &[u8]) -> Result<Self> {
        ensure!(
            lengths.len() <= 256 && lengths.iter().all(|&length| length <= 32),
            "it is not a Huffman table"
        );
        // Filling from the left leaves at most one free branch at each depth.
        let mut free = [None; 33];
        free[0] = Some(0u32);
        let mut codes = vec![(0, 0); 256];
        let mut sorted = Vec::new();
        for (byte, &length) in (0..=255).zip(lengths).filter(|&(_, &length)| length > 0) {
            let taken = (0..=usize::from(length))
                .rev()
                .find_map(|depth| Some((depth, free[depth].take()?)));
            let (depth, code) = taken.context("the Huffman table has more codes than fit")?;
            (depth + 1..=length.into())
                .for_each(|below| free[below] = Some(code | 1 << (32 - below)));
            codes[usize::from(byte)] = (code, length);
            sorted.push(byte);
        }
        sorted.sort_by_key(|&byte| codes[usize::from(byte)]);
        Ok(Self { codes, sorted })
    }

    /// The text in a payload: a smart count of characters, then their codes.
    pub fn decode(&self, packed: &[u8]) -> Option<String> {
        let mut reader = Reader::new(packed);
        let bytes: Option<Vec<_>> = (0..reader.smart().ok()?)
            .map(|_| self.next_byte(&mut reader))
            .collect();
        Some(text::decode(&bytes?).into_owned())
    }

    fn next_byte(&self, reader: &mut Reader) -> Option<u8> {
        let ahead = reader.bits_left().min(32) as u32;
        let window = reader.clone().bits(ahead).ok()?.checked_shl(32 - ahead)?;
        let after = self
            .sorted
            .partition_point(|&byte| self.codes[usize::from(byte)].0 <= window);
        let byte = self.sorted[after.checked_sub(1)?];
        let (code, length) = self.codes[usize::from(byte)];
        (reader.bits(length.into()).ok()? == code >> (32 - length)).then_some(byte)
    }

    /// The payload for a text. Characters without a code are left out.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let bytes = text::encode(text);
        let codes = bytes
            .iter()
            .map(|&byte| self.codes[usize::from(byte)])
            .filter(|&(_, length)| length > 0);
        let codes = codes.take(MAX_TEXT_BYTES);
        let mut writer = Writer::default();
        writer.smart(codes.clone().count() as u16);
        for (code, length) in codes {
            writer.bits(length.into(), code >> (32 - length));
        }
        writer.into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_go_by_the_order_of_bytes_not_of_lengths() {
        let huffman = Huffman::new(&[[0; 97].as_slice(), &[2, 1, 3]].concat()).unwrap();
        assert_eq!(huffman.encode("abc?"), [3, 0b0010_1000]);
        assert_eq!(huffman.decode(&[3, 0b0010_1000]).unwrap(), "abc");
        assert_eq!(
            (huffman.decode(&[1, 0b0110_0000]), huffman.decode(&[5, 0])),
            (None, None)
        );
        assert!(Huffman::new(&[1, 1, 1]).is_err());
    }
}
