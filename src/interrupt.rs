//! The signals that ask a command to stop.

use std::{
    io, mem, ptr,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static IS_REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// After this call, Ctrl-C, SIGTERM and SIGHUP only set a flag, so that a command can finish its
/// output. Under `nohup`, SIGHUP stays ignored.
pub fn catch_signals() -> io::Result<()> {
    signal_hook::flag::register(SIGINT, IS_REQUESTED.clone())?;
    signal_hook::flag::register(SIGTERM, IS_REQUESTED.clone())?;
    if !is_ignored(SIGHUP) {
        signal_hook::flag::register(SIGHUP, IS_REQUESTED.clone())?;
    }
    Ok(())
}

/// Whether one of the signals has arrived.
pub fn is_requested() -> bool {
    IS_REQUESTED.load(Ordering::Relaxed)
}

#[allow(unsafe_code)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`. With a null pointer for the new action, the call
    // changes nothing, and only writes the current action into `current`.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
