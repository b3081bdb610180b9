//! Holds only the newest scan, so that results never fall behind a fast sensor.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use r2r::sensor_msgs::msg::PointCloud2;

#[derive(Default)]
struct State {
    waiting: Option<PointCloud2>,
    closed: bool,
}

#[derive(Default)]
pub struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

impl Inbox {
    /// Returns the scan that it displaces.
    pub fn put(&self, scan: PointCloud2) -> Option<PointCloud2> {
        let displaced = self.state().waiting.replace(scan);
        self.changed.notify_one();
        displaced
    }

    /// Waits for a scan. `None` once it is closed.
    pub fn take(&self) -> Option<PointCloud2> {
        let idle = |state: &mut State| state.waiting.is_none() && !state.closed;
        let mut state =
            self.changed.wait_while(self.state(), idle).unwrap_or_else(PoisonError::into_inner);
        state.waiting.take().filter(|_| !state.closed)
    }

    pub fn close(&self) {
        self.state().closed = true;
        self.changed.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.state().closed
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
