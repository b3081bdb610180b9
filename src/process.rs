//! This process: the signals that interrupt it, and its memory.

use std::{
    io,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

use procfs_core::{FromRead, process::Status};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

fn status() -> Option<Status> {
    Status::from_file("/proc/self/status").ok()
}

/// From now on Ctrl-C, SIGTERM and SIGHUP only set a flag. Under `nohup`, SIGHUP stays ignored.
pub fn catch_interrupts() -> io::Result<()> {
    let ignores_hangup = status().is_some_and(|status| status.sigign & 1 << (SIGHUP - 1) != 0);
    for signal in [SIGINT, SIGTERM].into_iter().chain((!ignores_hangup).then_some(SIGHUP)) {
        signal_hook::flag::register(signal, IS_INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed)
}

/// The resident memory now, and at its peak. `None` except on Linux.
pub fn megabytes() -> Option<[u64; 2]> {
    let Status { vmrss, vmhwm, .. } = status()?;
    Some([vmrss?, vmhwm?].map(|kibibytes| kibibytes * 1024 / 1_000_000))
}
