//! Fixed-width integers, in every byte order and transform that the game scrambles them with.

use std::fmt;
use std::str::FromStr;

/// What is done to an integer's least significant byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    None,
    /// v + 128
    Add,
    /// -v
    Neg,
    /// 128 - v
    Sub,
}

impl Transform {
    /// Each transform is its own inverse.
    #[inline]
    pub fn apply(self, byte: u8) -> u8 {
        match self {
            Self::None => byte,
            Self::Add => byte.wrapping_add(128),
            Self::Neg => byte.wrapping_neg(),
            Self::Sub => 128u8.wrapping_sub(byte),
        }
    }
}

/// How a fixed-width integer lies on the wire. Parses from and prints as `u16le_add` and the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntForm {
    width: u8,
    signed: bool,
    /// For each wire byte, its significance: 0 is the low byte.
    order: [u8; 8],
    transform: Transform,
}

impl IntForm {
    /// Big-endian, with no transform.
    pub const fn plain(width: u8, signed: bool) -> Self {
        let mut order = [0; 8];
        let mut at = 0;
        while at < width {
            order[at as usize] = width - 1 - at;
            at += 1;
        }
        Self {
            width,
            signed,
            order,
            transform: Transform::None,
        }
    }

    pub fn width(self) -> usize {
        self.width.into()
    }

    pub fn is_signed(self) -> bool {
        self.signed
    }

    pub fn transform(self) -> Transform {
        self.transform
    }

    /// Reads `self.width()` bytes. A `u64` comes back as its bits.
    #[inline]
    pub fn decode(&self, bytes: &[u8]) -> i64 {
        let raw = bytes.iter().zip(self.order).fold(0, |raw, (&byte, place)| {
            raw | u64::from(byte) << (place * 8)
        });
        let value = (raw & !0xff | u64::from(self.transform.apply(raw as u8))) as i64;
        let spare = 64 - u32::from(self.width) * 8;
        if self.signed {
            value << spare >> spare
        } else {
            value
        }
    }

    /// Appends the low `self.width()` bytes of the value.
    pub fn encode(&self, value: i64, out: &mut Vec<u8>) {
        let mut bytes = value.to_le_bytes();
        bytes[0] = self.transform.apply(bytes[0]);
        out.extend(
            self.order[..self.width()]
                .iter()
                .map(|&place| bytes[usize::from(place)]),
        );
    }

    /// rsprot's names: `p2Alt3`, `g4`, `g1sAlt2`.
    fn from_rsprot(name: &str) -> Option<Self> {
        let (base, alt) = name
            .strip_prefix(['p', 'g'])?
            .split_once("alt")
            .unwrap_or((&name[1..], "0"));
        let (width, sign) = base
            .strip_suffix('s')
            .map_or((base, 'u'), |width| (width, 'i'));
        let suffixes: &[&str] = match width {
            "1" => &["8", "8_add", "8_neg", "8_sub"],
            "2" => &["16", "16le", "16_add", "16le_add"],
            "3" => &["24", "24le", "24_acb", "24_bac"],
            "4" => &["32", "32le", "32_cdab", "32_badc"],
            "8" => &["64"],
            _ => return None,
        };
        Self::from_native(&format!(
            "{sign}{}",
            suffixes.get(alt.parse::<usize>().ok()?)?
        ))
    }

    fn from_native(name: &str) -> Option<Self> {
        let rest = name.strip_prefix(['u', 'i'])?;
        let (bits, rest) = rest.split_at(
            rest.find(|c: char| !c.is_ascii_digit())
                .unwrap_or(rest.len()),
        );
        let bits = bits
            .parse::<u8>()
            .ok()
            .filter(|bits| bits % 8 == 0 && (8..=64).contains(bits))?;
        let mut form = Self::plain(bits / 8, name.starts_with('i'));
        let mut order = rest;
        for (suffix, transform) in [
            ("add", Transform::Add),
            ("neg", Transform::Neg),
            ("sub", Transform::Sub),
        ] {
            if let Some(before) = rest.strip_suffix(suffix) {
                (order, form.transform) = (before, transform);
            }
        }
        let width = form.width();
        match order.trim_matches('_') {
            "" => {}
            "le" => form.order[..width].reverse(),
            letters
                if letters.len() == width
                    && (b'a'..b'a' + form.width).all(|c| letters.contains(c as char)) =>
            {
                for (place, letter) in form.order.iter_mut().zip(letters.bytes()) {
                    *place = form.width - 1 - (letter - b'a');
                }
            }
            _ => return None,
        }
        Some(form)
    }
}

impl FromStr for IntForm {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let name = name.to_ascii_lowercase();
        Self::from_native(&name)
            .or_else(|| Self::from_rsprot(&name))
            .ok_or(())
    }
}

impl fmt::Display for IntForm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.signed { 'i' } else { 'u' },
            self.width * 8
        )?;
        let order = &self.order[..self.width()];
        if !order.iter().rev().is_sorted() {
            if order.is_sorted() {
                f.write_str("le")?;
            } else {
                let letters: String = order
                    .iter()
                    .map(|place| char::from(b'a' + self.width - 1 - place))
                    .collect();
                write!(f, "_{letters}")?;
            }
        }
        f.write_str(match self.transform {
            Transform::None => "",
            Transform::Add => "_add",
            Transform::Neg => "_neg",
            Transform::Sub => "_sub",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_match_the_byte_orders_that_rsprot_writes() {
        let cases: [(&str, &str, i64, &[u8]); 11] = [
            ("p1Alt1", "u8_add", 5, &[133]),
            ("g1sAlt2", "i8_neg", -5, &[5]),
            ("p1Alt3", "u8_sub", 5, &[123]),
            ("p2Alt1", "u16le", 0x0102, &[2, 1]),
            ("p2Alt2", "u16_add", 0x0102, &[1, 130]),
            ("p2Alt3", "u16le_add", 0x0102, &[130, 1]),
            ("p3Alt2", "u24_acb", 0x010203, &[1, 3, 2]),
            ("p3Alt3", "u24_bac", 0x010203, &[2, 1, 3]),
            ("p4Alt2", "u32_cdab", 0x01020304, &[3, 4, 1, 2]),
            ("p4Alt3", "u32_badc", 0x01020304, &[2, 1, 4, 3]),
            ("g4s", "i32", i32::MIN.into(), &[128, 0, 0, 0]),
        ];
        for (theirs, ours, value, bytes) in cases {
            let form: IntForm = theirs.parse().unwrap();
            let mut encoded = Vec::new();
            form.encode(value, &mut encoded);
            assert_eq!(
                (
                    form.to_string().as_str(),
                    form.decode(bytes),
                    encoded.as_slice()
                ),
                (ours, value, bytes)
            );
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for name in [
            "", "u", "u7", "u72", "u32_aabb", "u16_abc", "p5", "p2Alt4", "é8",
        ] {
            assert!(name.parse::<IntForm>().is_err(), "{name}");
        }
    }
}
