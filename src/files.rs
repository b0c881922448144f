//! Reading what users saved, and creating files without overwriting or exposing any.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use crate::os;

/// The most that a key, revision, names, rules or config file may hold.
pub const MAX_TEXT_BYTES: u64 = 64 << 20;

/// The bytes of a small file.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let limit = MAX_TEXT_BYTES >> 20;
    ensure!(
        bytes.len() as u64 <= MAX_TEXT_BYTES,
        "{} is larger than {limit} MiB; is it the right file?",
        path.display()
    );
    Ok(bytes)
}

/// UTF-8, or whatever a byte order mark says, with `\n` for every line end.
pub fn to_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

pub fn read_text(path: &Path) -> Result<String> {
    read_bytes(path).map(|bytes| to_text(&bytes))
}

/// Who may read a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Owner,
    Anyone,
}

/// A new file, for output that is read while it grows.
pub fn create(path: &Path, access: Access, force: bool) -> Result<File> {
    make_parent(path)?;
    let mut options = File::options();
    options.write(true);
    if force && path.metadata().is_ok_and(|found| !found.is_file()) {
        return options.open(path).with_context(|| format!("cannot write {}", path.display()));
    }
    if force && path.is_file() {
        fs::remove_file(path).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    os::restrict(options.create_new(true), access).open(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => exists(path),
        _ => anyhow!(error).context(format!("cannot create {}", path.display())),
    })
}

/// Writes a whole file or nothing: an existing one is replaced only once `fill` has succeeded.
pub fn write<T>(path: &Path, access: Access, force: bool, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
    if !force && path.exists() {
        return Err(exists(path));
    }
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return fill(&mut create(path, access, force)?);
    }
    let cannot_write = || format!("cannot write {}", path.display());
    let open = |draft: &Path| os::restrict(File::options().read(true).write(true).create_new(true), access).open(draft);
    let mut draft = tempfile::Builder::new().make_in(make_parent(path)?, open).with_context(cannot_write)?;
    let result = fill(draft.as_file_mut())?;
    draft.persist(path).with_context(cannot_write)?;
    Ok(result)
}

fn exists(path: &Path) -> anyhow::Error {
    anyhow!("{} exists already; choose another name, or pass --force to replace it", path.display())
}

/// A `keys` or `captures` folder made here ignores itself, so that it stays out of the user's repository.
fn make_parent(path: &Path) -> Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
        if folder.ends_with("keys") || folder.ends_with("captures") {
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
    }
    Ok(folder)
}
