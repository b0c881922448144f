//! Temporary files and folders, which must not outlast a command that is interrupted.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

fn drafts() -> MutexGuard<'static, Vec<PathBuf>> {
    static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lasts, [`remove_drafts`] removes its path. Removing that otherwise is up to whoever made it.
#[derive(Debug)]
pub struct Draft(PathBuf);

impl Draft {
    /// `make` creates a file or folder, and gives its path and its handle.
    pub fn make<T>(make: impl FnOnce() -> io::Result<(PathBuf, T)>) -> io::Result<(T, Self)> {
        let mut drafts = drafts();
        let (path, made) = make()?;
        drafts.push(path.clone());
        Ok((made, Self(path)))
    }

    /// A temporary folder inside another.
    pub fn folder_in(parent: &Path) -> io::Result<(tempfile::TempDir, Self)> {
        Self::make(|| tempfile::tempdir_in(parent).map(|folder| (folder.path().to_owned(), folder)))
    }

    /// Runs steps that must all happen or none. An interruption waits for them.
    pub fn commit<T>(&self, steps: impl FnOnce() -> T) -> T {
        let _held = drafts();
        steps()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        drafts().retain(|path| *path != self.0);
    }
}

/// Call it as the process ends. No draft can be made while the result is held.
pub fn remove_drafts() -> impl Sized {
    let drafts = drafts();
    for path in drafts.iter() {
        // A thread may still be writing into a folder, and fails only once that has moved.
        let moved = path.with_added_extension("removed");
        let path = if fs::rename(path, &moved).is_ok() {
            &moved
        } else {
            path
        };
        let _ = if path.is_dir() {
            fs::remove_dir_all(path)
        } else {
            fs::remove_file(path)
        };
    }
    drafts
}
