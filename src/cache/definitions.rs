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
}

impl Definitions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Where both define an id, `other` wins.
    pub fn merge(&mut self, other: Self) {
        merge_by_id(&mut self.varbits, other.varbits, |varbit| varbit.id);
        merge_by_id(&mut self.varp_names, other.varp_names, |name| name.0);
        merge_by_id(&mut self.varbit_names, other.varbit_names, |name| name.0);
        merge_by_id(&mut self.varc_names, other.varc_names, |name| name.0);
        self.varp_count = other.varp_count.or(self.varp_count);
    }

    pub fn from_store(store: &Store) -> Result<Self> {
        Self::with_their_home(store).map(|(_, found)| found)
    }

    /// Also says where the cache keeps its varbits, which tells its era.
    pub fn with_their_home(store: &Store) -> Result<(VarbitHome, Self)> {
        let read = || {
            let (home, mut found) = find_varbits(store)?;
            found.varp_count = store.table(CONFIGS)?.and_then(|configs| home.varp_count(&configs));
            for group in store.groups(NAMES, |group| Self::are_in(home, NAMES, group)) {
                let (group, files) = group?;
                found.merge(Self::from_group(home, NAMES, group, files)?);
            }
            anyhow::Ok((home, found))
        };
        read().with_context(|| format!("cannot read varbits from the cache {}", store.path().display()))
    }

    /// Whether a group holds varbits or the names of variables.
    pub(super) fn are_in(home: VarbitHome, archive: u8, group: u32) -> bool {
        let names = archive == NAMES && [VARP_NAMES, VARBIT_NAMES, VARC_NAMES].contains(&group);
        home.holds(archive, group) || (names && home == VarbitHome::Group14)
    }

    /// What the files of such a group define. A few bad files are skipped, but most must be good.
    pub(super) fn from_group(home: VarbitHome, archive: u8, group: u32, files: Vec<(u32, Vec<u8>)>) -> Result<Self> {
        let mut found = Self::default();
        if archive == NAMES {
            let names = match group {
                VARP_NAMES => &mut found.varp_names,
                VARBIT_NAMES => &mut found.varbit_names,
                _ => &mut found.varc_names,
            };
            names.extend(internal_names(files));
        } else {
            let readable: Vec<_> = files.iter().filter_map(|(id, data)| home.read(group, *id, data).ok()).collect();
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
    files.into_iter().filter(|(_, name)| !name.is_empty()).map(|(id, name)| (id, text::decode(&name).into_owned()))
}

/// Tries the newest home first, since a cache may keep what an older revision left behind.
/// The content decides, because Old School has animations in archive 22.
pub(super) fn find_varbits(store: &Store) -> Result<(VarbitHome, Definitions)> {
    for home in [VarbitHome::Group69, VarbitHome::Archive22, VarbitHome::Group14] {
        let (archive, mut found) = (home.archive(), Definitions::default());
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
        let by_id: BTreeMap<_, _> = known.drain(..).chain(more).map(|item| (id(&item), item)).collect();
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
        known.merge(parse(r#"{"varbits":[[7,8,0,0],[1,1,1,1]],"varp_names":[[9,"quest"]]}"#));
        assert_eq!(
            serde_json::to_string(&known).unwrap(),
            r#"{"varbits":[[1,1,1,1],[2,9,0,1],[7,8,0,0]],"varp_count":10,"varp_names":[[9,"quest"]]}"#
        );
    }
}
