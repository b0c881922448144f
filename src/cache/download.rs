//! What one upstream's JS5 traffic teaches.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::store::flat_path;
use super::{CONFIGS, MAPS, MASTER_INDEX, TABLES, container};
use super::{Definitions, Expected, MasterIndex, ReferenceTable, VarbitHome};
use crate::files::{self, Access, Existing};

/// The most that is held of groups whose reference table has not come yet.
const MAX_WAITING_BYTES: u64 = container::MAX_BYTES as u64;

/// The [weight](ReferenceTable::weight) of all tables that are held: 64 MiB, or a million groups. The largest real
/// caches have half as many.
const MAX_WEIGHT: u64 = 1 << 24;

/// How much the downloads of all upstreams hold together.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    table_weight: Arc<AtomicU64>,
    waiting_bytes: Arc<AtomicU64>,
}

/// A container that is not the one listed. Get it from [`Download::offer`]'s error with `downcast_ref`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    /// The container was not used.
    #[error("its CRC is {found}, but {expected} is listed")]
    Crc { expected: u32, found: u32 },
    /// The reference table has the right CRC, so it was used all the same.
    #[error("the reference table has version {found}, but the master index lists {expected}")]
    Version { expected: i32, found: i32 },
}

pub struct Download {
    home: VarbitHome,
    signed_master: bool,
    memory: Option<PathBuf>,
    master: Option<MasterIndex>,
    /// Each with the CRC of its container.
    tables: BTreeMap<u8, (u32, ReferenceTable)>,
    waiting: BTreeMap<(u8, u32), Vec<u8>>,
    /// The CRC of each group whose definitions were read.
    learned: BTreeMap<(u8, u32), u32>,
    varp_count: Option<u32>,
    fresh: Definitions,
    usage: Usage,
}

impl Download {
    /// `memory` is a folder for this upstream alone, where wanted groups are kept for later runs.
    pub fn new(home: VarbitHome, signed_master: bool, memory: Option<PathBuf>) -> Self {
        Self {
            home,
            signed_master,
            memory,
            master: None,
            tables: Default::default(),
            waiting: Default::default(),
            learned: Default::default(),
            varp_count: None,
            fresh: Default::default(),
            usage: Usage::default(),
        }
    }

    /// Shares the limits on memory with the other downloads that are given this.
    pub fn sharing(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    fn unpack_table(&self, container: &[u8]) -> Result<ReferenceTable> {
        let room = MAX_WEIGHT.saturating_sub(self.usage.table_weight.load(Ordering::Relaxed));
        ReferenceTable::parse_within(&container::unpack(container, None)?, room)
    }

    fn forget_table(&mut self, archive: u8) {
        if let Some((_, table)) = self.tables.remove(&archive) {
            self.usage
                .table_weight
                .fetch_sub(table.weight(), Ordering::Relaxed);
        }
    }

    fn take_waiting(&mut self, archive: u8, group: u32) -> Option<Vec<u8>> {
        let container = self.waiting.remove(&(archive, group))?;
        self.usage
            .waiting_bytes
            .fetch_sub(container.len() as u64, Ordering::Relaxed);
        Some(container)
    }

    /// Whether [`offer`](Self::offer) has a use for this group.
    pub fn wants(&self, archive: u8, group: u32) -> bool {
        (archive == TABLES && group <= MASTER_INDEX)
            || Definitions::are_in(self.home, archive, group)
    }

    /// Learns from a whole response, in any order of arrival. An error is a [`Mismatch`] or a damaged container.
    pub fn offer(&mut self, archive: u8, group: u32, container: &[u8]) -> Result<()> {
        if !self.wants(archive, group) {
            return Ok(());
        }
        let container = container::trim(container)?;
        let crc = crc32fast::hash(container);
        let expected = self.expected(archive, group);
        if let Some(expected) = expected.filter(|expected| expected.crc != crc) {
            return Err(Mismatch::Crc {
                expected: expected.crc,
                found: crc,
            }
            .into());
        }
        match (archive, group) {
            (TABLES, MASTER_INDEX) => self.offer_master(container),
            (TABLES, _) => self.offer_table(group as u8, crc, container, expected),
            _ => self.offer_group(archive, group, crc, container),
        }
    }

    /// Takes up what is remembered of these archives, given the CRCs of a login. A master index outranks them.
    pub fn confirm(&mut self, crcs: &[(u8, u32)]) {
        if self.master.is_none() {
            crcs.iter()
                .for_each(|&(archive, crc)| self.recall_table(archive, crc));
        }
    }

    /// What is new since the last call.
    pub fn take_definitions(&mut self) -> Option<Definitions> {
        Some(std::mem::take(&mut self.fresh)).filter(|fresh| !fresh.is_empty())
    }

    /// What the master index lists for a reference table, or a reference table for any other group.
    pub fn expected(&self, archive: u8, group: u32) -> Option<Expected> {
        if archive == TABLES {
            // Zeros stand for an archive that does not exist.
            return self
                .master
                .as_ref()?
                .archives
                .get(group as usize)
                .copied()
                .filter(|listed| listed.crc != 0);
        }
        self.table(archive)?.group(group).map(|entry| Expected {
            crc: entry.crc,
            version: entry.version,
        })
    }

    pub fn archive_crcs(&self) -> Option<Vec<u32>> {
        Some(
            self.master
                .as_ref()?
                .archives
                .iter()
                .map(|archive| archive.crc)
                .collect(),
        )
    }

    /// The group of archive 5 that holds the locs of a map square.
    pub fn map_group(&self, x: u32, z: u32) -> Option<u32> {
        Some(self.table(MAPS)?.group_named(&format!("l{x}_{z}"))?.id)
    }

    pub fn table(&self, archive: u8) -> Option<&ReferenceTable> {
        self.tables.get(&archive).map(|(_, table)| table)
    }

    fn offer_master(&mut self, container: &[u8]) -> Result<()> {
        let master = MasterIndex::parse(&container::unpack(container, None)?, self.signed_master)?;
        if self
            .master
            .as_ref()
            .is_none_or(|known| known.archives != master.archives)
        {
            let listed = |archive: u8| {
                master
                    .archives
                    .get(usize::from(archive))
                    .map(|listed| listed.crc)
            };
            for archive in 0..TABLES {
                if self
                    .tables
                    .get(&archive)
                    .is_some_and(|(crc, _)| listed(archive) != Some(*crc))
                {
                    self.forget_table(archive);
                }
            }
            (0..TABLES)
                .zip(&master.archives)
                .for_each(|(archive, listed)| self.recall_table(archive, listed.crc));
            self.master = Some(master);
        }
        Ok(())
    }

    fn offer_table(
        &mut self,
        archive: u8,
        crc: u32,
        container: &[u8],
        expected: Option<Expected>,
    ) -> Result<()> {
        if self
            .tables
            .get(&archive)
            .is_none_or(|(known, _)| *known != crc)
        {
            self.forget_table(archive);
            let table = self.unpack_table(container)?;
            self.remember(TABLES, archive.into(), container);
            self.adopt(archive, crc, table);
        }
        match (expected, self.table(archive)) {
            (
                Some(Expected {
                    version: expected, ..
                }),
                Some(table),
            ) if table.version != expected => Err(Mismatch::Version {
                expected,
                found: table.version,
            }
            .into()),
            _ => Ok(()),
        }
    }

    fn offer_group(&mut self, archive: u8, group: u32, crc: u32, container: &[u8]) -> Result<()> {
        if self.learned.get(&(archive, group)) == Some(&crc) {
            return Ok(());
        }
        self.remember(archive, group, container);
        if self.table(archive).is_some() {
            return self.learn(archive, group, container);
        }
        self.take_waiting(archive, group);
        if self.usage.waiting_bytes.load(Ordering::Relaxed) + container.len() as u64
            <= MAX_WAITING_BYTES
        {
            self.usage
                .waiting_bytes
                .fetch_add(container.len() as u64, Ordering::Relaxed);
            self.waiting.insert((archive, group), container.to_vec());
        }
        Ok(())
    }

    /// Makes a table the current one, and reads the groups that came before it or in an earlier run.
    fn adopt(&mut self, archive: u8, crc: u32, table: ReferenceTable) {
        if archive == CONFIGS && self.varp_count != self.home.varp_count(&table) {
            self.varp_count = self.home.varp_count(&table);
            self.fresh.varp_count = self.varp_count;
        }
        let unread: Vec<_> = (table.groups.iter().map(|entry| (entry.id, entry.crc)))
            .filter(|&(group, crc)| {
                self.wants(archive, group) && self.learned.get(&(archive, group)) != Some(&crc)
            })
            .collect();
        self.usage
            .table_weight
            .fetch_add(table.weight(), Ordering::Relaxed);
        self.tables.insert(archive, (crc, table));
        for (group, crc) in unread {
            let waiting = self
                .take_waiting(archive, group)
                .filter(|bytes| crc32fast::hash(bytes) == crc);
            if let Some(container) = waiting.or_else(|| self.recall(archive, group, crc)) {
                // A damaged group is no fault of the table.
                let _ = self.learn(archive, group, &container);
            }
        }
    }

    fn learn(&mut self, archive: u8, group: u32, container: &[u8]) -> Result<()> {
        if let Some(entry) = self.table(archive).and_then(|table| table.group(group)) {
            let found =
                Definitions::from_group(self.home, archive, group, entry.unpack(container)?)?;
            self.learned.insert((archive, group), entry.crc);
            self.fresh.merge(found);
        }
        Ok(())
    }

    fn recall_table(&mut self, archive: u8, crc: u32) {
        if archive != TABLES
            && !self.tables.contains_key(&archive)
            && let Some(container) = self.recall(TABLES, archive.into(), crc)
            && let Ok(table) = self.unpack_table(&container)
        {
            self.adopt(archive, crc, table);
        }
    }

    fn recall(&self, archive: u8, group: u32, crc: u32) -> Option<Vec<u8>> {
        let container =
            files::read_bytes(&flat_path(self.memory.as_ref()?, archive, group)).ok()?;
        (crc32fast::hash(&container) == crc).then_some(container)
    }

    /// Memory only saves a download, so a failure to write is no error.
    fn remember(&self, archive: u8, group: u32, container: &[u8]) {
        if let Some(memory) = &self.memory {
            let path = flat_path(memory, archive, group);
            let _ = files::write(&path, Access::Anyone, Existing::Update, |file| {
                Ok(file.write_all(container)?)
            });
        }
    }
}
