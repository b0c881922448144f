//! A varbit's config, and the three places where caches have kept it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::{CONFIGS, ReferenceTable};
use crate::wire::{Reader, Writer};

const PLAYER_DOMAIN: u8 = 0;
const NO_VARP: u32 = 32767;
/// In archive 22 an id's low ten bits are its file, and the rest its group.
const FILE_BITS: u32 = 10;
/// Enough for a million varbits.
const MAX_GROUPS: u32 = 1024;

/// Bits `lsb` to `msb` of a varp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Compact", try_from = "Compact")]
pub struct Varbit {
    pub id: u32,
    pub varp: u32,
    pub lsb: u8,
    pub msb: u8,
}

type Compact = (u32, u32, u8, u8);

impl From<Varbit> for Compact {
    fn from(Varbit { id, varp, lsb, msb }: Varbit) -> Self {
        (id, varp, lsb, msb)
    }
}

impl TryFrom<Compact> for Varbit {
    type Error = String;

    fn try_from((id, varp, lsb, msb): Compact) -> Result<Self, String> {
        if lsb <= msb && msb < 64 {
            Ok(Self { id, varp, lsb, msb })
        } else {
            Err(format!("varbit {id} cannot have bits {lsb} to {msb}"))
        }
    }
}

impl JsonSchema for Varbit {
    fn schema_name() -> Cow<'static, str> {
        "Varbit".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Compact::json_schema(generator);
        schema.insert(
            "description".into(),
            "The id, the varp, the lowest bit and the highest bit.".into(),
        );
        schema
    }
}

impl Varbit {
    /// This varbit's file in group 2/69.
    pub fn to_751_config(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer
            .u8(1)
            .u8(PLAYER_DOMAIN)
            .big_smart(self.varp)
            .u8(2)
            .u8(self.lsb)
            .u8(self.msb)
            .u8(0);
        writer.into_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VarbitHome {
    /// Old School, and RS2 before 488.
    #[serde(rename = "2/14")]
    Group14,
    /// 488 to 750.
    #[serde(rename = "22")]
    Archive22,
    /// From 751.
    #[serde(rename = "2/69")]
    Group69,
}

/// A file that is not a varbit's config.
pub(super) struct Unreadable;

impl<E: std::error::Error> From<E> for Unreadable {
    fn from(_: E) -> Self {
        Self
    }
}

impl VarbitHome {
    pub(super) fn archive(self) -> u8 {
        if self == Self::Archive22 { 22 } else { CONFIGS }
    }

    pub(super) fn holds(self, archive: u8, group: u32) -> bool {
        archive == self.archive()
            && match self {
                Self::Group14 => group == 14,
                Self::Archive22 => group < MAX_GROUPS,
                Self::Group69 => group == 69,
            }
    }

    /// The highest varp id plus one, from the reference table of the configs.
    pub(super) fn varp_count(self, configs: &ReferenceTable) -> Option<u32> {
        configs
            .group(if self == Self::Group69 { 60 } else { 16 })?
            .files
            .last()?
            .checked_add(1)
    }

    /// The varbit in a file, unless it is blank, impossible, or built on something other than a varp.
    pub(super) fn read(
        self,
        group: u32,
        file: u32,
        data: &[u8],
    ) -> Result<Option<Varbit>, Unreadable> {
        let mut reader = Reader::new(data);
        let mut varp = None;
        let mut bits = [0, 0];
        loop {
            match (reader.u8()?, self) {
                (0, _) => break,
                (1, Self::Group69) => {
                    let domain = reader.u8()?;
                    let base = reader.big_smart()?;
                    varp = (domain == PLAYER_DOMAIN && base != NO_VARP).then_some(base);
                }
                (1, _) => (varp, bits) = (Some(reader.u16()?.into()), reader.array()?),
                (2, Self::Group69) => bits = reader.array()?,
                (16, Self::Group69) => {}
                _ => return Err(Unreadable),
            }
        }
        let id = if self == Self::Archive22 {
            group << FILE_BITS | file
        } else {
            file
        };
        Ok(varp.and_then(|varp| (id, varp, bits[0], bits[1]).try_into().ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(home: VarbitHome, data: &[u8]) -> Option<Compact> {
        home.read(3, 5, data).ok().flatten().map(Compact::from)
    }

    #[test]
    fn each_home_has_its_layout_and_ids() {
        assert_eq!(
            read(VarbitHome::Group14, &[1, 1, 2, 3, 4, 0]),
            Some((5, 258, 3, 4))
        );
        assert_eq!(
            read(VarbitHome::Archive22, &[1, 1, 2, 3, 4, 0]),
            Some((3077, 258, 3, 4))
        );
        assert_eq!(
            read(VarbitHome::Group69, &[1, 0, 0x80, 1, 0, 0, 16, 2, 0, 31, 0]),
            Some((5, 65536, 0, 31))
        );
    }

    #[test]
    fn other_domains_and_impossible_bits_are_dropped() {
        for data in [
            [1, 1, 0, 9, 2, 0, 1, 0],
            [1, 0, 127, 255, 2, 0, 1, 0],
            [1, 0, 0, 9, 2, 2, 1, 0],
        ] {
            assert_eq!(read(VarbitHome::Group69, &data), None);
        }
        assert!(serde_json::from_str::<Varbit>("[1,2,0,64]").is_err());
    }
}
