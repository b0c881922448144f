//! Keeps a command from replacing a file that it has read, under whichever name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};

/// `None` in a program that uses the library, which may well read a file in one call and replace it in the next.
fn inputs() -> MutexGuard<'static, Option<BTreeSet<PathBuf>>> {
    static INPUTS: Mutex<Option<BTreeSet<PathBuf>>> = Mutex::new(None);
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, no file that this process opens for reading can be named as an output.
pub fn protect_inputs() {
    inputs().get_or_insert_default();
}

pub(super) fn note(path: &Path) {
    if let Some(inputs) = inputs().as_mut() {
        inputs.extend(path.canonicalize());
    }
}

pub(super) fn refuse_input(output: &Path) -> Result<()> {
    let is_input = |inputs: &BTreeSet<PathBuf>| {
        output
            .canonicalize()
            .is_ok_and(|output| inputs.contains(&output))
    };
    if output.is_file() && inputs().as_ref().is_some_and(is_input) {
        refuse(output)
    } else {
        Ok(())
    }
}

pub fn refuse_same(input: &Path, output: &Path) -> Result<()> {
    if output.is_file() && same_file::is_same_file(input, output).unwrap_or(false) {
        refuse(output)
    } else {
        Ok(())
    }
}

fn refuse(output: &Path) -> Result<()> {
    bail!(
        "{} is an input of this command, so it may not be replaced. Choose another name for the output",
        output.display()
    )
}
