//! Standard output and standard error.

use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

/// Standard output, which drops what nobody reads any more. So a closed pipe changes neither a command's work nor its
/// exit status.
pub struct Stdout {
    inner: StdoutLock<'static>,
    is_closed: bool,
}

/// Write to this, not with `println!`, which panics on a closed pipe. Flush it at the end.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::with_capacity(
        64 << 10,
        Stdout {
            inner: io::stdout().lock(),
            is_closed: false,
        },
    )
}

impl Stdout {
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn unless_closed<T>(
        &mut self,
        if_closed: T,
        step: impl FnOnce(&mut StdoutLock) -> io::Result<T>,
    ) -> io::Result<T> {
        if !self.is_closed {
            match step(&mut self.inner) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.is_closed = true,
                outcome => return outcome,
            }
        }
        Ok(if_closed)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unless_closed(bytes.len(), |inner| inner.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unless_closed((), |inner| inner.flush())
    }
}

/// A line on standard error.
pub fn note(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
