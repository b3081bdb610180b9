//! What the command line and the node have in common: logs, exit status and memory figures.

use std::{error::Error, fs, process::ExitCode};

use tracing::Subscriber;
use tracing_subscriber::{Layer, fmt, registry::LookupSpan};

pub type Failure = Box<dyn Error + Send + Sync>;

/// Prints each log as one plain line.
pub fn log_printer<S: Subscriber + for<'a> LookupSpan<'a>>(
    writer: impl for<'a> fmt::MakeWriter<'a> + 'static,
) -> impl Layer<S> {
    fmt::layer().with_writer(writer).without_time().with_target(false)
}

/// A failure is one message on standard error.
pub fn exit_code(outcome: Result<ExitCode, Failure>) -> ExitCode {
    outcome.unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        ExitCode::FAILURE
    })
}

/// Of this process, on Linux.
pub enum Memory {
    Now,
    Peak,
}

impl Memory {
    pub fn megabytes(self) -> Option<u64> {
        let key = match self {
            Self::Now => "VmRSS:",
            Self::Peak => "VmHWM:",
        };
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? * 1024 / 1_000_000)
    }
}
