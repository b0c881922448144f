//! The class files of a client, from a jar or from a folder as an IDE leaves it.

use std::fs::{self, File};
use std::io::{BufReader, Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use zip::{ZipArchive, ZipReadOptions};

use crate::files;

const MAX_CLASS_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: usize = 256 << 20;
const MAX_ENTRIES: usize = 200_000;

pub type Jar = ZipArchive<BufReader<File>>;

pub struct Class {
    /// Its path in the jar or folder.
    pub file: String,
    pub bytes: Vec<u8>,
}

pub fn open(path: &Path) -> Result<Jar> {
    let file = files::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let jar = ZipArchive::new(BufReader::new(file))
        .with_context(|| format!("{} is not a jar, or was cut short", path.display()))?;
    ensure!(
        jar.len() <= MAX_ENTRIES,
        "{} holds more than {MAX_ENTRIES} files",
        path.display()
    );
    Ok(jar)
}

pub fn read_classes(path: &Path) -> Result<Vec<Class>> {
    let mut classes = Collector::default();
    let cannot_read = || format!("cannot read {}", path.display());
    if path.is_dir() {
        classes.add_folder(path).with_context(cannot_read)?;
    } else {
        classes.add_jar(open(path)?).with_context(cannot_read)?;
    }
    if classes.found.is_empty() {
        bail!(
            "{} holds no class files; name the client's jar, or the folder that it is compiled to",
            path.display()
        );
    }
    classes.found.sort_by(|a, b| a.file.cmp(&b.file));
    Ok(classes.found)
}

/// The classes of a jar that is in memory, in the order of [`read_classes`].
pub fn classes_in(jar: &[u8]) -> Result<Vec<Class>> {
    let mut classes = Collector::default();
    classes.add_jar(ZipArchive::new(Cursor::new(jar))?)?;
    classes.found.sort_by(|a, b| a.file.cmp(&b.file));
    Ok(classes.found)
}

#[derive(Default)]
struct Collector {
    found: Vec<Class>,
    total_bytes: usize,
}

impl Collector {
    fn add_jar(&mut self, mut jar: ZipArchive<impl Read + Seek>) -> Result<()> {
        for index in 0..jar.len() {
            let file = entry_name(&jar, index)?;
            // Java loads a class whose name has a slash after it, and checks no CRC. Obfuscators use both against tools.
            if file.trim_end_matches('/').ends_with(".class") {
                self.add(
                    file,
                    jar.by_index_with_options(index, ZipReadOptions::new().ignore_crc32(true))?,
                )?;
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, root: &Path) -> Result<()> {
        let mut folders = vec![root.to_owned()];
        let mut entries = 0;
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                entries += 1;
                ensure!(
                    entries <= MAX_ENTRIES,
                    "it holds more than {MAX_ENTRIES} files; name the folder of classes"
                );
                let (entry_type, path) =
                    entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
                if entry_type.is_dir() {
                    folders.push(path);
                } else if path
                    .extension()
                    .is_some_and(|extension| extension == "class")
                    && path.is_file()
                {
                    self.add(
                        path.strip_prefix(root)?.display().to_string(),
                        files::open(&path)?,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// A jar's own account of its sizes is not trusted.
    fn add(&mut self, file: String, contents: impl Read) -> Result<()> {
        let mut bytes = Vec::new();
        contents
            .take(MAX_CLASS_BYTES + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("{file:?} is damaged"))?;
        ensure!(
            bytes.len() as u64 <= MAX_CLASS_BYTES,
            "{file:?} is larger than {} MiB",
            MAX_CLASS_BYTES >> 20
        );
        self.total_bytes += bytes.len();
        ensure!(
            self.total_bytes <= MAX_TOTAL_BYTES,
            "its classes come to more than {} MiB",
            MAX_TOTAL_BYTES >> 20
        );
        self.found.push(Class { file, bytes });
        Ok(())
    }
}

pub fn entry_name(jar: &ZipArchive<impl Read + Seek>, index: usize) -> Result<String> {
    Ok(jar
        .name_for_index(index)
        .context("the jar's directory is damaged")??
        .into())
}
