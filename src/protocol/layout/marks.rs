//! What a field is, beyond its wire type.

use serde::de::IntoDeserializer;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// From the least to the most guarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Privacy {
    /// Exported, and listed for the user to see.
    Typed,
    /// Captured, and replaced on export.
    Personal,
    /// Never kept.
    Secret,
}

/// How a value reads to a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    Plain,
    Component,
    Interface,
    Coord,
    Obj,
    #[serde(rename = "obj_plus_1")]
    ObjPlus1,
    Npc,
    Loc,
    Seq,
    Spotanim,
    Inv,
    Varp,
    Varbit,
    Huffman,
    PlayerName,
    Base37,
    Ip,
    Host,
    MapKey,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub privacy: Option<Privacy>,
    pub meaning: Option<Meaning>,
}

impl Marks {
    /// One mark, without its `@`. The error lists the marks that exist.
    pub fn parse(word: &str) -> Result<Self, String> {
        let word = word.to_ascii_lowercase();
        let source = || -> StrDeserializer<Error> { word.as_str().into_deserializer() };
        match (
            Privacy::deserialize(source()),
            Meaning::deserialize(source()),
        ) {
            (Err(_), Err(error)) => {
                Err(format!("{error}, or `secret`, `personal` or `typed`")
                    .replace("variant", "mark"))
            }
            (privacy, meaning) => Ok(Self {
                privacy: privacy.ok(),
                meaning: meaning.ok(),
            }),
        }
    }

    /// Keeps its own meaning, and the stricter privacy.
    #[inline]
    pub fn within(self, outer: Marks) -> Self {
        Self {
            privacy: self.privacy.max(outer.privacy),
            meaning: self.meaning.or(outer.meaning),
        }
    }

    pub fn is_secret(self) -> bool {
        self.privacy == Some(Privacy::Secret)
    }
}
