//! The list of an archive's groups and their files.

use anyhow::{Context, Result, ensure};

use super::{container, group};
use crate::wire::{EndOfData, Reader, Writer, text};

/// The most groups, and the most files, that one table may list.
const MAX_ENTRIES: u64 = 1 << 21;
/// What a group takes in memory, counted in files.
const GROUP_WEIGHT: u64 = 16;

const NAMED: u8 = 1;
const DIGESTS: u8 = 2;
const LENGTHS: u8 = 4;
const UNPACKED_CRCS: u8 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReferenceTable {
    /// 0 in the oldest format, which has none.
    pub version: i32,
    /// By rising id.
    pub groups: Vec<GroupEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupEntry {
    pub id: u32,
    pub name_hash: Option<i32>,
    pub crc: u32,
    pub version: i32,
    /// Rising ids, which may have gaps.
    pub files: Vec<u32>,
}

impl ReferenceTable {
    /// Reads an unpacked table.
    pub fn parse(data: &[u8]) -> Result<Self> {
        Self::parse_within(data, u64::MAX)
    }

    /// Refuses a table whose [weight](Self::weight) would be more than `room`, before it takes the memory.
    pub fn parse_within(data: &[u8], room: u64) -> Result<Self> {
        Self::read(&mut Reader::new(data), room).context("the reference table cannot be used")
    }

    /// The memory that it takes, in units of four bytes.
    pub fn weight(&self) -> u64 {
        self.groups
            .iter()
            .map(|group| GROUP_WEIGHT + group.files.len() as u64)
            .sum()
    }

    pub fn unpack(container: &[u8]) -> Result<Self> {
        Self::parse(&container::unpack(container, None)?)
    }

    fn read(reader: &mut Reader, room: u64) -> Result<Self> {
        let format = reader.u8()?;
        ensure!(
            (5..=7).contains(&format),
            "its format is {format}, and only 5 to 7 exist"
        );
        let version = if format >= 6 { reader.u32()? as i32 } else { 0 };
        let flags = reader.u8()?;
        let number = |reader: &mut Reader| {
            if format == 7 {
                reader.big_smart()
            } else {
                reader.u16().map(u32::from)
            }
        };
        let ids = |reader: &mut Reader, count: u32| -> Result<Vec<u32>> {
            let mut id = 0u32;
            let next = |_| {
                id = id
                    .checked_add(number(reader)?)
                    .filter(|&id| id <= i32::MAX as u32)
                    .context("an id overflows")?;
                Ok(id)
            };
            (0..count).map(next).collect()
        };

        let count = number(reader)?;
        ensure!(
            u64::from(count) <= MAX_ENTRIES,
            "it lists {count} groups; the limit is {MAX_ENTRIES}"
        );
        let too_much = "with it, the tables of this run would list more than any real cache does";
        ensure!(u64::from(count) * GROUP_WEIGHT <= room, too_much);
        let mut groups: Vec<_> = ids(reader, count)?
            .into_iter()
            .map(|id| GroupEntry {
                id,
                ..<_>::default()
            })
            .collect();
        if flags & NAMED != 0 {
            column(reader, &mut groups, |group, hash| {
                group.name_hash = Some(hash as i32)
            })?;
        }
        column(reader, &mut groups, |group, crc| group.crc = crc)?;
        for (flag, width) in [(UNPACKED_CRCS, 4), (DIGESTS, 64), (LENGTHS, 8)] {
            reader.bytes(if flags & flag != 0 {
                width * groups.len()
            } else {
                0
            })?;
        }
        column(reader, &mut groups, |group, version| {
            group.version = version as i32
        })?;

        let counts = groups
            .iter()
            .map(|_| number(reader))
            .collect::<Result<Vec<_>, _>>()?;
        let files: u64 = counts.iter().copied().map(u64::from).sum();
        ensure!(
            files <= MAX_ENTRIES,
            "it lists {files} files; the limit is {MAX_ENTRIES}"
        );
        ensure!(u64::from(count) * GROUP_WEIGHT + files <= room, too_much);
        for (group, count) in groups.iter_mut().zip(counts) {
            group.files = ids(reader, count)?;
        }
        reader.bytes(if flags & NAMED != 0 {
            4 * files as usize
        } else {
            0
        })?;
        Ok(Self { version, groups })
    }

    /// The unpacked table, in format 7. Files get no names.
    pub fn to_bytes(&self) -> Vec<u8> {
        fn ids(writer: &mut Writer, ids: impl Iterator<Item = u32>) {
            ids.fold(0, |previous, id| {
                writer.big_smart(id.wrapping_sub(previous));
                id
            });
        }
        let named = self.groups.iter().any(|group| group.name_hash.is_some());
        let mut writer = Writer::default();
        writer
            .u8(7)
            .u32(self.version as u32)
            .u8(if named { NAMED } else { 0 })
            .big_smart(self.groups.len() as u32);
        ids(&mut writer, self.groups.iter().map(|group| group.id));
        let hashes = self
            .groups
            .iter()
            .filter(|_| named)
            .map(|group| group.name_hash.unwrap_or(-1) as u32);
        let crcs = self.groups.iter().map(|group| group.crc);
        for value in hashes
            .chain(crcs)
            .chain(self.groups.iter().map(|group| group.version as u32))
        {
            writer.u32(value);
        }
        for group in &self.groups {
            writer.big_smart(group.files.len() as u32);
        }
        for group in &self.groups {
            ids(&mut writer, group.files.iter().copied());
        }
        for _ in self
            .groups
            .iter()
            .filter(|_| named)
            .flat_map(|group| &group.files)
        {
            writer.u32(u32::MAX);
        }
        writer.into_bytes()
    }

    pub fn group(&self, id: u32) -> Option<&GroupEntry> {
        self.groups
            .binary_search_by_key(&id, |group| group.id)
            .ok()
            .map(|index| &self.groups[index])
    }

    pub fn group_named(&self, name: &str) -> Option<&GroupEntry> {
        let hash = Some(Self::name_hash(name));
        self.groups.iter().find(|group| group.name_hash == hash)
    }

    /// Java's string hash, over the bytes of a lower-case name.
    pub fn name_hash(name: &str) -> i32 {
        text::encode(name).iter().fold(0, |hash: i32, &byte| {
            hash.wrapping_mul(31).wrapping_add((byte as i8).into())
        })
    }
}

fn column(
    reader: &mut Reader,
    groups: &mut [GroupEntry],
    set: fn(&mut GroupEntry, u32),
) -> Result<(), EndOfData> {
    groups
        .iter_mut()
        .try_for_each(|group| reader.u32().map(|value| set(group, value)))
}

impl GroupEntry {
    /// The entry that lists this container, at version 1.
    pub fn new(id: u32, container: &[u8], files: impl IntoIterator<Item = u32>) -> Self {
        Self {
            id,
            name_hash: None,
            crc: crc32fast::hash(container),
            version: 1,
            files: files.into_iter().collect(),
        }
    }

    /// Each file of this group's container, with its id.
    pub fn unpack(&self, container: &[u8]) -> Result<Vec<(u32, Vec<u8>)>> {
        let files = group::split(&container::unpack(container, None)?, self.files.len())?;
        Ok(self.files.iter().copied().zip(files).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_table_keeps_gaps_large_ids_and_names() {
        let named = GroupEntry {
            name_hash: Some(-1152549421),
            ..GroupEntry::new(70000, b"b", [0])
        };
        let plain = GroupEntry {
            name_hash: Some(-1),
            ..GroupEntry::new(3, b"a", [1, 2, 40000])
        };
        let table = ReferenceTable {
            version: -2,
            groups: vec![plain, named],
        };
        assert_eq!(ReferenceTable::parse(&table.to_bytes()).unwrap(), table);
        assert_eq!(
            table.group_named("l50_50").map(|group| group.id),
            Some(70000)
        );
    }
}
