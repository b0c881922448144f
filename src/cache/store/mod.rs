//! A cache on disk, in any of the forms that clients, servers and OpenRS2 keep.

mod bundle;
mod disk;
mod locate;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::bundle::Bundle;
use self::disk::DiskStore;
use super::{ReferenceTable, TABLES};
use crate::files;

pub struct Store {
    path: PathBuf,
    form: Form,
}

enum Form {
    Disk(DiskStore),
    Flat,
    Bundle(Bundle),
}

/// A group's id, and its files with theirs.
type Unpacked = (u32, Vec<(u32, Vec<u8>)>);

impl Store {
    /// Opens a disk store, a flat store, a zip or tar.gz of either, a folder above one, or a file inside one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        locate::open(path).with_context(|| format!("cannot open the cache {}", path.display()))
    }

    /// The folder or file where the cache was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A group's container as it is stored, perhaps with two bytes of version after it.
    pub fn read(&self, archive: u8, group: u32) -> Result<Option<Vec<u8>>> {
        match &self.form {
            Form::Disk(store) => disk::read(store, archive, group),
            Form::Bundle(bundle) => bundle.read(&self.path, archive, group),
            Form::Flat => match files::read_bytes(&flat_path(&self.path, archive, group)) {
                Err(error)
                    if error.downcast_ref().map(std::io::Error::kind)
                        == Some(ErrorKind::NotFound) =>
                {
                    Ok(None)
                }
                read => read.map(Some),
            },
        }
        .with_context(|| unreadable(archive, group))
    }

    pub fn table(&self, archive: u8) -> Result<Option<ReferenceTable>> {
        // Some servers leave an empty entry for an archive that they lack.
        let container = self
            .read(TABLES, archive.into())?
            .filter(|container| !container.is_empty());
        let table = container.map(|container| ReferenceTable::unpack(&container));
        table
            .transpose()
            .with_context(|| unreadable(TABLES, archive.into()))
    }

    /// The wanted groups of an archive that are both listed and present, read one at a time.
    pub(super) fn groups(
        &self,
        archive: u8,
        wanted: impl Fn(u32) -> bool,
    ) -> impl Iterator<Item = Result<Unpacked>> {
        let (entries, failure) = match self.table(archive) {
            Ok(table) => (table.unwrap_or_default().groups, None),
            Err(error) => (Vec::new(), Some(Err(error))),
        };
        let groups = entries
            .into_iter()
            .filter(move |entry| wanted(entry.id))
            .filter_map(move |entry| {
                let unpack = |container: Vec<u8>| {
                    entry
                        .unpack(&container)
                        .with_context(|| unreadable(archive, entry.id))
                };
                Some(
                    self.read(archive, entry.id)
                        .transpose()?
                        .and_then(unpack)
                        .map(|files| (entry.id, files)),
                )
            });
        failure.into_iter().chain(groups)
    }
}

fn unreadable(archive: u8, group: u32) -> String {
    format!("group {archive}/{group} is unreadable")
}

pub(super) fn flat_path(root: &Path, archive: u8, group: u32) -> PathBuf {
    root.join(archive.to_string()).join(format!("{group}.dat"))
}
