//! Everything that differs between operating systems.

use std::fs::OpenOptions;

use crate::files::Access;

/// On Windows a new file takes its folder's permissions, which under a user's profile are private.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn restrict(options: &mut OpenOptions, access: Access) -> &mut OpenOptions {
    #[cfg(unix)]
    if access == Access::Owner {
        std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    }
    options
}

/// Listens for Ctrl-C and, on Unix, SIGTERM and SIGHUP from this call on. Needs a tokio runtime.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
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
