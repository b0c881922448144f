//! The client's own store: an index file for each archive, and one data file of chained sectors.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use crate::files;

use crate::wire::Reader;

pub const DATA_FILE: &str = "main_file_cache.dat2";
/// Followed by the archive's number.
pub const INDEX_FILE: &str = "main_file_cache.idx";
pub const SECTOR_BYTES: usize = 520;
pub const ENTRY_BYTES: usize = 6;

/// Where the files of a disk store are. Both reads come back short at the end of a file.
pub trait Sectors {
    fn index_entry(&self, archive: u8, group: u32) -> Result<Vec<u8>>;
    fn sector(&self, number: u32) -> Result<Vec<u8>>;
}

pub fn read(store: &impl Sectors, archive: u8, group: u32) -> Result<Option<Vec<u8>>> {
    let entry = store.index_entry(archive, group)?;
    let mut entry = Reader::new(&entry);
    let (Ok(length), Ok(mut next @ 1..)) = (entry.u24(), entry.u24()) else {
        return Ok(None);
    };
    let mut data = Vec::new();
    let mut position = 0;
    while data.len() < length as usize {
        let number = next;
        let sector = store.sector(next)?;
        let mut reader = Reader::new(&sector);
        let cut_short =
            || format!("{DATA_FILE} is cut short at sector {number}; copy the cache again");
        let header = reader
            .bytes(if group > 0xffff { 10 } else { 8 })
            .with_context(cut_short)?;
        let room = SECTOR_BYTES - header.len();
        let mut header = Reader::new(header);
        let owner = if group > 0xffff {
            header.u32()?
        } else {
            header.u16()?.into()
        };
        let found_position = header.u16()?;
        next = header.u24()?;
        ensure!(
            (header.u8()?, owner, found_position) == (archive, group, position),
            "sector {number} belongs to another group; the index files and {DATA_FILE} are not of one cache"
        );
        data.extend_from_slice(
            reader
                .bytes(room.min(length as usize - data.len()))
                .with_context(cut_short)?,
        );
        position += 1;
    }
    Ok(Some(data))
}

/// Whether a sector's header, in its short or its long form, names one of these archives.
pub fn may_belong_to(sector: &[u8], archives: &[u8]) -> bool {
    [7, 9]
        .into_iter()
        .filter_map(|at| sector.get(at))
        .any(|archive| archives.contains(archive))
}

pub fn read_at(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub struct DiskStore {
    folder: PathBuf,
    data: Mutex<File>,
}

impl DiskStore {
    pub fn open(folder: &Path) -> Result<Self> {
        let data = files::open(&folder.join(DATA_FILE))
            .with_context(|| format!("cannot read {DATA_FILE}"))?;
        ensure!(
            folder.join(format!("{INDEX_FILE}255")).exists(),
            "{INDEX_FILE}255 is missing; copy the index files along with {DATA_FILE}"
        );
        Ok(Self {
            folder: folder.to_owned(),
            data: Mutex::new(data),
        })
    }
}

impl Sectors for DiskStore {
    fn index_entry(&self, archive: u8, group: u32) -> Result<Vec<u8>> {
        match files::open(&self.folder.join(format!("{INDEX_FILE}{archive}"))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            index => Ok(read_at(
                &index?,
                u64::from(group) * ENTRY_BYTES as u64,
                ENTRY_BYTES,
            )?),
        }
    }

    fn sector(&self, number: u32) -> Result<Vec<u8>> {
        let data = self.data.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(read_at(
            &data,
            u64::from(number) * SECTOR_BYTES as u64,
            SECTOR_BYTES,
        )?)
    }
}
