//! A store inside a zip or tar file. Neither can be read at random, so one pass copies the archives
//! that are needed to a temporary file. Models, maps and music, nearly all of a cache, stay behind.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use crate::files;

use super::disk::{self, DATA_FILE, ENTRY_BYTES, INDEX_FILE, SECTOR_BYTES, Sectors};
use crate::cache::{BINARIES, CONFIGS, NAMES, TABLES, container};

/// What definitions and the catalog read. Any other archive costs another pass.
const USUAL_ARCHIVES: [u8; 8] = [TABLES, CONFIGS, BINARIES, 16, 18, 19, 22, NAMES];
const MAX_COPIED_BYTES: u64 = 2 << 30;
const MAX_PIECES: usize = 1 << 22;
/// A sector's number has 24 bits.
const MAX_SECTORS: u32 = 1 << 24;

#[derive(Clone, Copy)]
pub enum Format {
    Zip,
    Tar,
    TarGz,
}

impl Format {
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        let start = disk::read_at(&files::open(path)?, 0, 262)?;
        Ok(match start[..] {
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [0x1f, 0x8b, 8, ..] => Some(Self::TarGz),
            _ => (start.get(257..) == Some(b"ustar")).then_some(Self::Tar),
        })
    }
}

pub struct Bundle {
    format: Format,
    extract: Mutex<Extract>,
}

impl Bundle {
    pub fn open(path: &Path, format: Format) -> Result<Self> {
        Ok(Self {
            format,
            extract: Mutex::new(Extract::new(path, format, USUAL_ARCHIVES.to_vec())?),
        })
    }

    pub fn read(&self, path: &Path, archive: u8, group: u32) -> Result<Option<Vec<u8>>> {
        let mut extract = self.extract.lock().unwrap_or_else(PoisonError::into_inner);
        if !extract.archives.contains(&archive) {
            *extract = Extract::new(
                path,
                self.format,
                [&extract.archives[..], &[archive]].concat(),
            )?;
        }
        match extract.piece(Piece::Group(archive, group), 0, usize::MAX)? {
            None => disk::read(&*extract, archive, group),
            found => Ok(found),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Piece {
    Group(u8, u32),
    Index(u8),
    Sector(u32),
}

struct Extract {
    archives: Vec<u8>,
    /// The folder inside the bundle that holds the store.
    root: Option<String>,
    copy: BufWriter<File>,
    copied: u64,
    /// Each piece's offset and length in the copy.
    pieces: FxHashMap<Piece, (u64, usize)>,
}

impl Extract {
    fn new(path: &Path, format: Format, archives: Vec<u8>) -> Result<Self> {
        let copy = BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        let mut extract = Self {
            archives,
            root: None,
            copy,
            copied: 0,
            pieces: <_>::default(),
        };
        let file = BufReader::new(files::open(path)?);
        match format {
            Format::Zip => extract.add_zip(file),
            Format::Tar => extract.add_tar(file),
            Format::TarGz => extract.add_tar(flate2::bufread::MultiGzDecoder::new(file)),
        }
        .context("it does not unpack; if it is a download, it may be incomplete")?;
        ensure!(
            extract.root.is_some(),
            "it holds neither {DATA_FILE} nor files named like 2/14.dat"
        );
        extract.copy.flush()?;
        Ok(extract)
    }

    fn add_zip(&mut self, file: BufReader<File>) -> Result<()> {
        let mut zip = zip::ZipArchive::new(file)?;
        let names = zip
            .file_names()
            .map(|name| Ok(name?.into_owned()))
            .collect::<Result<Vec<_>>>()?;
        names
            .iter()
            .try_for_each(|name| self.add(name, zip.by_name(name)?))
    }

    fn add_tar(&mut self, file: impl Read) -> Result<()> {
        tar::Archive::new(file).entries()?.try_for_each(|entry| {
            let entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            self.add(&name, entry)
        })
    }

    fn add(&mut self, path: &str, content: impl Read) -> Result<()> {
        let (folder, name) = split_last(path);
        if name == DATA_FILE {
            self.set_root(folder)?;
            return self.add_sectors(BufReader::with_capacity(1 << 16, content));
        }
        let (above, folder_name) = split_last(folder);
        let index = name
            .strip_prefix(INDEX_FILE)
            .and_then(|archive| archive.parse().ok());
        let group = name
            .strip_suffix(".dat")
            .and_then(|group| group.parse().ok());
        let (root, archive, piece) = match (index, folder_name.parse(), group) {
            (Some(archive), ..) => (folder, archive, Piece::Index(archive)),
            (_, Ok(archive), Some(group)) => (above, archive, Piece::Group(archive, group)),
            _ => return Ok(()),
        };
        self.set_root(root)?;
        if self.archives.contains(&archive) {
            self.keep(piece, content)
        } else {
            Ok(())
        }
    }

    fn add_sectors(&mut self, mut data: impl BufRead) -> Result<()> {
        let mut sector = Vec::new();
        for number in 0..MAX_SECTORS {
            sector.clear();
            if data
                .by_ref()
                .take(SECTOR_BYTES as u64)
                .read_to_end(&mut sector)?
                == 0
            {
                break;
            }
            if disk::may_belong_to(&sector, &self.archives) {
                self.keep(Piece::Sector(number), &sector[..])?;
            }
        }
        Ok(())
    }

    fn set_root(&mut self, root: &str) -> Result<()> {
        let first = self.root.get_or_insert_with(|| root.to_owned());
        ensure!(
            first == root,
            "it holds caches in both {first:?} and {root:?}; unpack it and name one"
        );
        Ok(())
    }

    fn keep(&mut self, piece: Piece, content: impl Read) -> Result<()> {
        let mut bytes = Vec::new();
        let length = content
            .take(container::MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        ensure!(
            length <= container::MAX_BYTES,
            "a file in it is larger than {} MiB",
            container::MAX_BYTES >> 20
        );
        self.pieces.insert(piece, (self.copied, length));
        self.copied += length as u64;
        ensure!(
            self.copied <= MAX_COPIED_BYTES && self.pieces.len() <= MAX_PIECES,
            "it is too large; unpack it first"
        );
        self.copy
            .write_all(&bytes)
            .context("cannot write a temporary file")
    }

    /// Up to `most` bytes of a piece, from `skip` on.
    fn piece(&self, piece: Piece, skip: u64, most: usize) -> Result<Option<Vec<u8>>> {
        let Some(&(offset, length)) = self.pieces.get(&piece) else {
            return Ok(None);
        };
        let left = (length as u64).saturating_sub(skip) as usize;
        Ok(Some(disk::read_at(
            self.copy.get_ref(),
            offset + skip,
            left.min(most),
        )?))
    }
}

impl Sectors for Extract {
    fn index_entry(&self, archive: u8, group: u32) -> Result<Vec<u8>> {
        Ok(self
            .piece(
                Piece::Index(archive),
                u64::from(group) * ENTRY_BYTES as u64,
                ENTRY_BYTES,
            )?
            .unwrap_or_default())
    }

    fn sector(&self, number: u32) -> Result<Vec<u8>> {
        Ok(self
            .piece(Piece::Sector(number), 0, SECTOR_BYTES)?
            .unwrap_or_default())
    }
}

fn split_last(path: &str) -> (&str, &str) {
    path.rsplit_once(['/', '\\']).unwrap_or(("", path))
}
