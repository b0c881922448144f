//! Reading what users saved, and creating files without overwriting or exposing any.

mod drafts;
mod inputs;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
pub use drafts::{Draft, remove_drafts};
pub use inputs::{protect_inputs, refuse_same};

use crate::os;

/// The most that a key, revision, names, rules or config file may hold.
pub const MAX_TEXT_BYTES: u64 = 64 << 20;

/// Opens an input, which [`protect_inputs`] then keeps from being replaced.
pub fn open(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    inputs::note(path);
    Ok(file)
}

/// The bytes of a small file.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)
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
    encoding_rs::UTF_8
        .decode(bytes)
        .0
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

pub fn read_text(path: &Path) -> Result<String> {
    read_bytes(path).map(|bytes| to_text(&bytes))
}

/// The error names the line and does not quote it, since a key file is easily passed to the wrong flag.
pub fn parse_toml(text: &str) -> Result<toml::Table> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        anyhow!(
            "line {line} is not valid TOML: {}",
            error.message().trim_end()
        )
    })
}

/// Who may read a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Owner,
    Anyone,
}

/// What to do where the file exists already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    /// Unless it is an input, or a capture that is being recorded.
    Replace,
    /// It was read in order to be written again.
    Update,
}

impl Existing {
    pub fn from_flag(force: bool) -> Self {
        if force { Self::Replace } else { Self::Refuse }
    }
}

/// Fails as writing the file would, for a caller that has long work to do first.
pub fn check_output(path: &Path, existing: Existing) -> Result<()> {
    if existing != Existing::Update {
        inputs::refuse_input(path)?;
    }
    ensure!(
        !os::is_claimed(path),
        "a running proxy is recording to {}. Stop it first, or choose another name",
        path.display()
    );
    if existing == Existing::Refuse && path.exists() {
        Err(exists(path))
    } else {
        Ok(())
    }
}

/// A new file, for output that is read while it grows.
pub fn create(path: &Path, access: Access, existing: Existing) -> Result<File> {
    check_output(path, existing)?;
    make_parent(path)?;
    if is_device(path) {
        return File::options()
            .write(true)
            .open(path)
            .with_context(|| format!("cannot write {}", path.display()));
    }
    if existing != Existing::Refuse && path.is_file() {
        fs::remove_file(path).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    create_new(path, access).map_err(|error| failure_to_create(path, error))
}

/// Writes a whole file or nothing: an existing one is replaced only once `fill` has succeeded.
pub fn write<T>(
    path: &Path,
    access: Access,
    existing: Existing,
    fill: impl FnOnce(&mut File) -> Result<T>,
) -> Result<T> {
    check_output(path, existing)?;
    if is_device(path) {
        return fill(&mut create(path, access, existing)?);
    }
    let folder = make_parent(path)?;
    let (mut file, draft) = Draft::make(|| {
        let file = tempfile::Builder::new().make_in(folder, |name| create_new(name, access))?;
        Ok((file.path().to_owned(), file))
    })
    .with_context(|| format!("cannot write {}", path.display()))?;
    let result = fill(file.as_file_mut())?;
    // `fill` may have read more inputs.
    check_output(path, existing)?;
    let persisted = if existing == Existing::Refuse {
        file.persist_noclobber(path)
    } else {
        file.persist(path)
    };
    persisted.map_err(|failure| failure_to_create(path, failure.error))?;
    drop(draft);
    Ok(result)
}

/// The first of `name(1)`, `name(2)` and so on that does not exist.
pub fn next_free(name: impl Fn(u32) -> PathBuf) -> PathBuf {
    (1..)
        .map(name)
        .find(|path| !path.exists())
        .unwrap_or_default()
}

/// A pipe or the like, which is written in place.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file())
}

fn create_new(path: &Path, access: Access) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    if access == Access::Owner {
        os::restrict_to_owner(&mut options);
    }
    options.open(path)
}

fn failure_to_create(path: &Path, error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AlreadyExists => exists(path),
        _ => anyhow!(error).context(format!("cannot create {}", path.display())),
    }
}

fn exists(path: &Path) -> anyhow::Error {
    anyhow!(
        "{} exists already; choose another name, or pass --force to replace it",
        path.display()
    )
}

/// A `keys` or `captures` folder made here ignores itself, so that it stays out of the user's repository.
pub fn make_parent(path: &Path) -> Result<&Path> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    if !folder.is_dir() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the folder {}", folder.display()))?;
        if folder.ends_with("keys") || folder.ends_with("captures") {
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
    }
    Ok(folder)
}
