//! Writes fields straight to JSON text, with no tree in between: the path that every captured packet takes.

use std::ops::Range;

use super::{Leaf, Nest, Place, Scalar, Visitor};
use crate::wire::{digits, text};

/// The largest integer that every JSON reader keeps exact. Beyond it, numbers are written as decimal strings.
pub const MAX_EXACT: u64 = 1 << 53;

/// The most that one packet's fields may take. The largest real packets give a fortieth of it.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Appends an integer as captures hold it.
#[inline(always)]
pub fn push_int(out: &mut Vec<u8>, number: i64) {
    if number.unsigned_abs() <= MAX_EXACT {
        digits::push_signed(out, number)
    } else {
        out.extend(format!("\"{number}\"").bytes())
    }
}

/// The bytes of a secret field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub bytes: Range<usize>,
    /// A text is overwritten with `*` and keeps its terminator, so that the payload still fits its layout.
    pub filler: u8,
}

/// The members of a JSON object, without its braces. Secret values are written as `null`, and their places noted.
#[derive(Debug, Default)]
pub struct JsonFields {
    pub text: Vec<u8>,
    pub secrets: Vec<Secret>,
}

impl JsonFields {
    pub fn clear(&mut self) {
        self.text.clear();
        self.secrets.clear();
    }

    /// Whether fields were left out, so that `text` is not JSON. The secrets are noted all the same.
    pub fn is_too_long(&self) -> bool {
        self.text.len() > MAX_TEXT_BYTES
    }

    pub fn blank_secrets(&self, payload: &mut [u8]) {
        self.secrets
            .iter()
            .for_each(|secret| payload[secret.bytes.clone()].fill(secret.filler));
    }

    pub fn to_value(&self) -> serde_json::Value {
        serde_json::from_slice(&[b"{", &self.text[..], b"}"].concat()).unwrap_or_default()
    }

    /// Names hold only letters, digits and `_`, so they need no escaping.
    #[inline]
    fn key(&mut self, name: &str) {
        self.text.truncate(MAX_TEXT_BYTES + 1);
        if !matches!(self.text.last(), None | Some(b'{' | b'[')) {
            self.text.push(b',');
        }
        if !name.is_empty() {
            self.text.push(b'"');
            self.text.extend_from_slice(name.as_bytes());
            self.text.extend_from_slice(b"\":");
        }
    }

    #[cold]
    fn secret(&mut self, place: &Place, value: Leaf) {
        self.text.extend_from_slice(b"null");
        let bytes = place.bits.start / 8..place.bits.end.div_ceil(8);
        let lead = usize::from(place.scalar == Some(Scalar::VersionedStr));
        match value {
            _ if place.bits.is_empty() || value == Leaf::Text(b"") => {}
            Leaf::Text(text) if bytes.len() <= lead + text.len() + 1 => {
                self.secrets.push(Secret {
                    bytes: bytes.start + lead..bytes.start + lead + text.len(),
                    filler: b'*',
                });
            }
            _ => self.secrets.push(Secret { bytes, filler: 0 }),
        }
    }
}

impl Visitor for JsonFields {
    #[inline(always)]
    fn leaf(&mut self, place: Place, value: Leaf) {
        self.key(place.name);
        match value {
            _ if place.marks.is_secret() => self.secret(&place, value),
            Leaf::Int(number) => push_int(&mut self.text, number),
            Leaf::Unsigned(number) if number <= MAX_EXACT => {
                digits::push_unsigned(&mut self.text, number)
            }
            Leaf::Unsigned(number) => self.text.extend(format!("\"{number}\"").bytes()),
            Leaf::Text(bytes) => serde_json::to_writer(&mut self.text, &text::decode(bytes))
                .expect("a Vec takes any text"),
            Leaf::Bytes(bytes) => digits::push_quoted_hex(&mut self.text, bytes),
        }
    }

    fn open(&mut self, place: Place, nest: Nest) {
        self.key(place.name);
        self.text.push(if nest == Nest::List { b'[' } else { b'{' });
    }

    fn close(&mut self, nest: Nest, _: usize) {
        self.text.push(if nest == Nest::List { b']' } else { b'}' });
    }
}
