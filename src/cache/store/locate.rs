//! Finds the store that a user means by a path.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::bundle::{Bundle, Format};
use super::disk::{DATA_FILE, DiskStore};
use super::{Form, Store};
use crate::cache::{CONFIGS, NAMES, TABLES};

/// Reaches `jagexcache/oldschool/LIVE` from the folder above it.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 10_000;

pub fn open(path: &Path) -> Result<Store> {
    let is_file = fs::metadata(path)?.is_file();
    if is_file && let Some(format) = Format::of(path)? {
        return Ok(Store {
            path: path.to_owned(),
            form: Form::Bundle(Bundle::open(path, format)?),
        });
    }
    // A flat store's files are two levels down.
    let absolute = std::path::absolute(path)?;
    let in_archive = |folder: &&Path| {
        folder
            .file_name()
            .and_then(|name| name.to_str()?.parse::<u8>().ok())
            .is_some()
    };
    let folder = if is_file {
        absolute.parent().unwrap_or(&absolute)
    } else {
        path
    };
    let above = Some(folder).filter(in_archive).and_then(Path::parent);
    if let Some(store) = [Some(folder), above]
        .into_iter()
        .flatten()
        .find_map(open_folder)
    {
        return store;
    }
    if !is_file && let Some(store) = open_below(path)? {
        return Ok(store);
    }
    if folder.join("main_file_cache.dat").exists() {
        bail!("it is in the format from before revision 400, which runetap does not read");
    }
    bail!(
        "no cache is there; name a folder with {DATA_FILE} or with files like 255/2.dat, or a zip or tar.gz of one"
    )
}

fn open_folder(folder: &Path) -> Option<Result<Store>> {
    let is_group = |path: PathBuf| path.extension().is_some_and(|extension| extension == "dat");
    let form = if folder.join(DATA_FILE).is_file() {
        DiskStore::open(folder).map(Form::Disk)
    } else if children(&folder.join(TABLES.to_string())).any(is_group) {
        Ok(Form::Flat)
    } else {
        return None;
    };
    Some(form.map(|form| Store {
        path: folder.to_owned(),
        form,
    }))
}

/// The nearest store below a folder. Several are a choice for the user, unless they are copies of one cache.
fn open_below(top: &Path) -> Result<Option<Store>> {
    let mut level = vec![top.to_owned()];
    for _ in 0..MAX_DEPTH {
        level = level
            .iter()
            .flat_map(|folder| children(folder))
            .filter(|path| path.is_dir())
            .take(MAX_FOLDERS)
            .collect();
        level.sort();
        let mut stores = level.iter().filter_map(|folder| open_folder(folder));
        let Some(first) = stores.next().transpose()? else {
            continue;
        };
        for other in stores {
            let other = other?;
            for archive in [CONFIGS, 22, NAMES] {
                if first.table(archive)? != other.table(archive)? {
                    bail!(
                        "it holds different caches; name one, such as {} or {}",
                        first.path.display(),
                        other.path.display()
                    );
                }
            }
        }
        return Ok(Some(first));
    }
    Ok(None)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
