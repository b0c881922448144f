//! The counterpart of [`Reader`].

use super::{IntForm, Reader, text};

/// Byte writes pad a run of bit writes with zeros.
#[derive(Clone, Debug, Default)]
pub struct Writer {
    data: Vec<u8>,
    /// Unused bits in the last byte.
    spare: u32,
}

impl Writer {
    pub fn into_bytes(self) -> Vec<u8> {
        self.data
    }

    /// Reads what was written since `earlier`, a former state of this writer.
    pub fn as_reader_from(&self, earlier: &Writer) -> Reader<'_> {
        let mut reader =
            Reader::new(&self.data[earlier.data.len() - usize::from(earlier.spare > 0)..]);
        let _ = reader.bits((8 - earlier.spare) % 8);
        reader
    }

    pub fn align(&mut self) -> &mut Self {
        self.spare = 0;
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.data.extend_from_slice(bytes);
        self.align()
    }

    pub fn int(&mut self, form: &IntForm, value: i64) -> &mut Self {
        form.encode(value, &mut self.data);
        self.align()
    }

    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn smart(&mut self, value: u16) -> &mut Self {
        if value < 128 {
            self.u8(value as u8)
        } else {
            self.u16(value | 0x8000)
        }
    }

    pub fn signed_smart(&mut self, value: i32) -> &mut Self {
        if (-64..64).contains(&value) {
            self.u8((value + 64) as u8)
        } else {
            self.u16(value.wrapping_add(0xc000) as u16)
        }
    }

    pub fn big_smart(&mut self, value: u32) -> &mut Self {
        if value < 0x8000 {
            self.u16(value as u16)
        } else {
            self.u32(value | 1 << 31)
        }
    }

    pub fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 128 {
            self.u8(value as u8 | 128);
            value >>= 7;
        }
        self.u8(value as u8)
    }

    pub fn string(&mut self, value: &str) -> &mut Self {
        self.bytes(&text::encode(value)).u8(0)
    }

    /// The low `count` bits of the value, most significant first.
    pub fn bits(&mut self, count: u32, value: u32) -> &mut Self {
        for place in (0..count).rev() {
            if self.spare == 0 {
                self.data.push(0);
                self.spare = 8;
            }
            self.spare -= 1;
            let last = self.data.len() - 1;
            self.data[last] |= ((value >> place & 1) as u8) << self.spare;
        }
        self
    }
}
