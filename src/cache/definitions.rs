//! What a cache says about variables.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CONFIGS, NAMES, Store, Varbit, VarbitHome};
use crate::wire::text;

const VARP_NAMES: u32 = 3;
const VARBIT_NAMES: u32 = 4;
const VARC_NAMES: u32 = 15;

/// Longer names are cut. With six bytes for each of theirs in JSON, a part stays under the 64 MiB of a line.
const MAX_NAME_BYTES: usize = 255;
const NAMES_IN_PART: usize = 32_000;
const VARBITS_IN_PART: usize = 250_000;

/// Varbits and the names of variables, each list by rising id.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Definitions {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varbits: Vec<Varbit>,
    /// The highest varp id in the cache, plus one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub varp_count: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varp_names: Vec<(u32, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varbit_names: Vec<(u32, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varc_names: Vec<(u32, String)>,
    /// These four come from a user's own names. Those of a cache are looked up in the cache.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obj_names: Vec<(u32, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub npc_names: Vec<(u32, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loc_names: Vec<(u32, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interface_names: Vec<(u32, String)>,
}

impl Definitions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Where both define an id, `other` wins.
    pub fn merge(&mut self, mut other: Self) {
        for (own, more) in self.name_lists().into_iter().zip(other.name_lists()) {
            let mut more = std::mem::take(more);
            for (_, name) in &mut more {
                name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
            }
            merge_by_id(own, more, |name| name.0);
        }
        merge_by_id(&mut self.varbits, other.varbits, |varbit| varbit.id);
        self.varp_count = other.varp_count.or(self.varp_count);
    }

    fn name_lists(&mut self) -> [&mut Vec<(u32, String)>; 7] {
        [
            &mut self.varp_names,
            &mut self.varbit_names,
            &mut self.varc_names,
            &mut self.obj_names,
            &mut self.npc_names,
            &mut self.loc_names,
            &mut self.interface_names,
        ]
    }

    pub fn name_count(&self) -> usize {
        let of_variables = self.varp_names.len() + self.varbit_names.len() + self.varc_names.len();
        of_variables
            + self.obj_names.len()
            + self.npc_names.len()
            + self.loc_names.len()
            + self.interface_names.len()
    }

    /// The same definitions in parts that each fit a line of a capture. Those of a real cache are one part.
    pub fn into_parts(self) -> Vec<Self> {
        let mut rest = Self::default();
        rest.merge(self);
        let mut parts = Vec::new();
        while !rest.is_empty() {
            let mut part = Self {
                varp_count: rest.varp_count.take(),
                ..Self::default()
            };
            part.varbits = rest
                .varbits
                .drain(..rest.varbits.len().min(VARBITS_IN_PART))
                .collect();
            let mut room = NAMES_IN_PART;
            for (names, all) in part.name_lists().into_iter().zip(rest.name_lists()) {
                names.extend(all.drain(..all.len().min(room)));
                room -= names.len();
            }
            parts.push(part);
        }
        parts
    }

    pub fn from_store(store: &Store) -> Result<Self> {
        Self::with_their_home(store).map(|(_, found)| found)
    }

    /// Also says where the cache keeps its varbits, which tells its era.
    pub fn with_their_home(store: &Store) -> Result<(VarbitHome, Self)> {
        let read = || {
            let (home, mut found) = find_varbits(store)?;
            found.varp_count = store
                .table(CONFIGS)?
                .and_then(|configs| home.varp_count(&configs));
            for group in store.groups(NAMES, |group| Self::are_in(home, NAMES, group)) {
                let (group, files) = group?;
                found.merge(Self::from_group(home, NAMES, group, files)?);
            }
            anyhow::Ok((home, found))
        };
        read().with_context(|| {
            format!(
                "cannot read varbits from the cache {}",
                store.path().display()
            )
        })
    }

    /// Whether a group holds varbits or the names of variables.
    pub(super) fn are_in(home: VarbitHome, archive: u8, group: u32) -> bool {
        let names = archive == NAMES && [VARP_NAMES, VARBIT_NAMES, VARC_NAMES].contains(&group);
        home.holds(archive, group) || (names && home == VarbitHome::Group14)
    }

    /// What the files of such a group define. A few bad files are skipped, but most must be good.
    pub(super) fn from_group(
        home: VarbitHome,
        archive: u8,
        group: u32,
        files: Vec<(u32, Vec<u8>)>,
    ) -> Result<Self> {
        let mut found = Self::default();
        if archive == NAMES {
            let names = match group {
                VARP_NAMES => &mut found.varp_names,
                VARBIT_NAMES => &mut found.varbit_names,
                _ => &mut found.varc_names,
            };
            names.extend(internal_names(files));
        } else {
            let readable: Vec<_> = files
                .iter()
                .filter_map(|(id, data)| home.read(group, *id, data).ok())
                .collect();
            if readable.len() * 2 < files.len() {
                bail!("the files of group {archive}/{group} are not varbits");
            }
            found.varbits.extend(readable.into_iter().flatten());
        }
        Ok(found)
    }
}

/// Each file of a group of archive 24 is a name.
pub(super) fn internal_names(files: Vec<(u32, Vec<u8>)>) -> impl Iterator<Item = (u32, String)> {
    files
        .into_iter()
        .filter(|(_, name)| !name.is_empty())
        .map(|(id, name)| (id, text::decode(&name).into_owned()))
}

/// Tries the newest home first, since a cache may keep what an older revision left behind.
/// The content decides, because Old School has animations in archive 22.
pub(super) fn find_varbits(store: &Store) -> Result<(VarbitHome, Definitions)> {
    for home in [
        VarbitHome::Group69,
        VarbitHome::Archive22,
        VarbitHome::Group14,
    ] {
        let archive = home.archive();
        let mut found = Definitions::default();
        for group in store.groups(archive, |group| home.holds(archive, group)) {
            let (group, files) = group?;
            match Definitions::from_group(home, archive, group, files) {
                Ok(more) => found.varbits.extend(more.varbits),
                Err(_) if found.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        if !found.is_empty() {
            return Ok((home, found));
        }
    }
    bail!(
        "it has none in group 2/14, archive 22 or group 2/69, or lacks their reference table; \
         a client's cache holds only what it has downloaded, so try the server's"
    )
}

fn merge_by_id<T>(known: &mut Vec<T>, more: Vec<T>, id: fn(&T) -> u32) {
    if !more.is_empty() {
        let by_id: BTreeMap<_, _> = known
            .drain(..)
            .chain(more)
            .map(|item| (id(&item), item))
            .collect();
        known.extend(by_id.into_values());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_definitions_win_and_empty_parts_are_left_out() {
        let parse = |json| serde_json::from_str::<Definitions>(json).unwrap();
        let mut known = parse(r#"{"varbits":[[2,9,0,1],[7,9,2,3]],"varp_count":10}"#);
        known.merge(parse(
            r#"{"varbits":[[7,8,0,0],[1,1,1,1]],"varp_names":[[9,"quest"]]}"#,
        ));
        assert_eq!(
            serde_json::to_string(&known).unwrap(),
            r#"{"varbits":[[1,1,1,1],[2,9,0,1],[7,8,0,0]],"varp_count":10,"varp_names":[[9,"quest"]]}"#
        );
    }
}
