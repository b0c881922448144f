//! The types that hold one number or one text.

use std::fmt;

use super::Leaf;
use crate::wire::{EndOfData, IntForm, Reader, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Int(IntForm),
    Bits { count: u32, signed: bool },
    Smart,
    SignedSmart,
    BigSmart,
    Varint,
    Zigzag,
    Str,
    VersionedStr,
    Text,
}

const WORDS: [(&str, Scalar); 10] = [
    ("smart", Scalar::Smart),
    ("ssmart", Scalar::SignedSmart),
    ("bigsmart", Scalar::BigSmart),
    ("varint", Scalar::Varint),
    ("zigzag", Scalar::Zigzag),
    ("str", Scalar::Str),
    ("jstr", Scalar::VersionedStr),
    ("text", Scalar::Text),
    ("gjstr", Scalar::Str),
    ("gjstr2", Scalar::VersionedStr),
];

impl Scalar {
    pub fn parse(word: &str) -> Option<Self> {
        let word = word.to_ascii_lowercase();
        let bits = |prefix, signed| {
            let count = word
                .strip_prefix(prefix)?
                .parse()
                .ok()
                .filter(|count| (1..=32).contains(count))?;
            Some(Self::Bits { count, signed })
        };
        let named = WORDS
            .iter()
            .find(|(name, _)| *name == word)
            .map(|&(_, scalar)| scalar);
        named
            .or_else(|| bits("b", false))
            .or_else(|| bits("sb", true))
            .or_else(|| word.parse().ok().map(Self::Int))
    }

    /// Names to suggest for a misspelt type.
    pub(super) fn examples() -> impl Iterator<Item = &'static str> {
        let ints = "u8 i8 u16 i16 u24 u32 i32 u64 i64 u16le i32le u8_add u8_neg u8_sub u16_add u16le_add i32_badc i32_cdab";
        ints.split(' ')
            .chain(WORDS.iter().map(|(name, _)| *name))
            .chain(["bytes", "rest", "block"])
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Str | Self::VersionedStr | Self::Text)
    }

    pub(super) fn fixed_bits(self) -> Option<usize> {
        match self {
            Self::Int(form) => Some(form.width() * 8),
            Self::Bits { count, .. } => Some(count as usize),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn read<'a>(&self, reader: &mut Reader<'a>) -> Result<Leaf<'a>, EndOfData> {
        Ok(match *self {
            Self::Int(ref form) if form.width() == 8 && !form.is_signed() => {
                Leaf::Unsigned(reader.int(form)? as u64)
            }
            Self::Int(ref form) => Leaf::Int(reader.int(form)?),
            Self::Bits {
                count,
                signed: false,
            } => Leaf::Int(reader.bits(count)?.into()),
            Self::Bits {
                count,
                signed: true,
            } => Leaf::Int(reader.signed_bits(count)?.into()),
            Self::Smart => Leaf::Int(reader.smart()?.into()),
            Self::SignedSmart => Leaf::Int(reader.signed_smart()?.into()),
            Self::BigSmart => Leaf::Int(reader.big_smart()?.into()),
            Self::Varint => Leaf::Unsigned(reader.varint()?),
            Self::Zigzag => reader
                .varint()
                .map(|raw| Leaf::Int((raw >> 1) as i64 ^ -((raw & 1) as i64)))?,
            Self::Str => Leaf::Text(reader.terminated()?),
            Self::VersionedStr => Leaf::Text(reader.u8().and_then(|_| reader.terminated())?),
            Self::Text => Leaf::Text(reader.bytes(reader.remaining().len())?),
        })
    }

    /// A text type takes `text`, and any other `number`.
    pub(super) fn write(&self, writer: &mut Writer, number: i64, text: &[u8]) {
        match *self {
            Self::Int(ref form) => writer.int(form, number),
            Self::Bits { count, .. } => writer.bits(count, number as u32),
            Self::Smart => writer.smart(number as u16),
            Self::SignedSmart => writer.signed_smart(number as i32),
            Self::BigSmart => writer.big_smart(number as u32),
            Self::Varint => writer.varint(number as u64),
            Self::Zigzag => writer.varint((number << 1 ^ number >> 63) as u64),
            Self::Str => writer.bytes(text).u8(0),
            Self::VersionedStr => writer.u8(0).bytes(text).u8(0),
            Self::Text => writer.bytes(text),
        };
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(form) => form.fmt(f),
            Self::Bits { count, signed } => write!(f, "{}b{count}", if *signed { "s" } else { "" }),
            _ => f.write_str(
                WORDS
                    .iter()
                    .find(|(_, scalar)| scalar == self)
                    .map_or("", |(name, _)| name),
            ),
        }
    }
}
