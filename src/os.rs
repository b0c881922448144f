//! Everything that differs between operating systems.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

/// On Windows a new file takes its folder's permissions, which under a user's profile are private.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn restrict_to_owner(options: &mut OpenOptions) {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
}

/// Reads without a position of its own, so that many readers can share one open file.
pub fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, position);
    #[cfg(not(unix))]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, position);
}

/// Whether the path still leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    let own = file.try_clone().and_then(same_file::Handle::from_file);
    path.is_file()
        && own.is_ok_and(|own| same_file::Handle::from_path(path).is_ok_and(|there| there == own))
}

/// Marks a file as being written, until it is closed. A lock on Windows would also shut readers out, so none is taken.
pub fn claim(file: &File) {
    if cfg!(unix) {
        let _ = file.try_lock();
    }
}

pub fn is_claimed(path: &Path) -> bool {
    let is_locked = |file: File| {
        matches!(
            file.try_lock_shared(),
            Err(std::fs::TryLockError::WouldBlock)
        )
    };
    path.is_file() && File::open(path).is_ok_and(is_locked)
}

/// A write past `ulimit -f` then fails as on a full disk, and does not end the process.
pub fn survive_file_size_limit() {
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default());
}

/// On Ctrl-C or SIGTERM, runs `clean_up` and then ends the process as that signal would have.
pub fn before_interruption<T>(clean_up: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
    #[cfg(unix)]
    {
        use signal_hook::consts::{SIGINT, SIGTERM};
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
        std::thread::spawn(move || {
            if let Some(signal) = signals.forever().next() {
                let _held = clean_up();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    }
    #[cfg(not(unix))]
    {
        /// What a shell reports for a command that Ctrl-C ended.
        const INTERRUPTED: i32 = 130;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let signal = runtime.block_on(async { stop_signal() })?;
        std::thread::spawn(move || {
            runtime.block_on(signal);
            let _held = clean_up();
            std::process::exit(INTERRUPTED);
        });
    }
    Ok(())
}

/// Listens for Ctrl-C and, on Unix, SIGTERM and SIGHUP from this call on. Needs a tokio runtime.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        Ok(async move {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
        })
    }
    #[cfg(not(unix))]
    {
        let mut interrupt = tokio::signal::windows::ctrl_c()?;
        Ok(async move {
            interrupt.recv().await;
        })
    }
}

/// Each relayed connection takes two files, and the usual limit is 1,024. Where it cannot be raised, it stays.
pub fn raise_open_file_limit() {
    let _ = rlimit::increase_nofile_limit(u64::MAX);
}
