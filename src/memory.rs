//! How much memory this process uses.

use procfs_core::{FromRead, process::Status};

/// The resident memory of this process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Memory {
    /// The current use, in megabytes.
    pub current_mb: u64,
    /// The highest use so far, in megabytes.
    pub peak_mb: u64,
}

impl Memory {
    /// Returns `None` on systems other than Linux.
    pub fn of_process() -> Option<Self> {
        let status = Status::from_file("/proc/self/status").ok()?;
        let megabytes = |kibibytes: u64| kibibytes * 1024 / 1_000_000;
        Some(Self { current_mb: megabytes(status.vmrss?), peak_mb: megabytes(status.vmhwm?) })
    }
}
