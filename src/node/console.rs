//! Standard error, written by a thread of its own, so that a full pipe stops nothing else.

use std::{
    io::{self, Write},
    sync::mpsc,
    thread,
    time::Duration,
};

const MAX_WAITING_LINES: usize = 1000;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(300);

enum Job {
    Print(Vec<u8>),
    Report(mpsc::Sender<()>),
}

/// Drops a line when too many are waiting.
#[derive(Clone)]
pub struct Console(mpsc::SyncSender<Job>);

/// When dropped, it gives the waiting lines a moment to be printed.
pub struct Printer(Console);

pub fn start() -> (Console, Printer) {
    let (sender, jobs) = mpsc::sync_channel(MAX_WAITING_LINES);
    thread::spawn(|| {
        for job in jobs {
            // There is nowhere left to report a failure.
            match job {
                Job::Print(line) => drop(io::stderr().write_all(&line)),
                Job::Report(done) => drop(done.send(())),
            }
        }
    });
    (Console(sender.clone()), Printer(Console(sender)))
}

impl Write for Console {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(Job::Print(line.into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let (done, is_done) = mpsc::channel();
        let _ = self.0.try_send(Job::Report(done));
        is_done.recv_timeout(FLUSH_TIMEOUT).map_err(io::Error::other)
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        let _ = self.0.flush();
    }
}
