//! A cloud with its time and frame.
#![allow(missing_docs)] // Public only for the two programs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Cloud;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub seconds: i32,
    pub nanoseconds: u32,
    pub frame: String,
}

impl Header {
    pub fn new(stamp: Duration, frame: &str) -> Self {
        Self {
            seconds: stamp.as_secs() as i32,
            nanoseconds: stamp.subsec_nanos(),
            frame: frame.into(),
        }
    }

    /// One from before 1970 counts as 0.
    pub fn stamp(&self) -> Duration {
        Duration::new(self.seconds.try_into().unwrap_or(0), self.nanoseconds)
    }

    /// The same stamp.
    pub fn in_frame(&self, frame: &str) -> Self {
        Self { frame: frame.into(), ..*self }
    }
}

/// A `PointCloud2` whose cloud has been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StampedCloud {
    pub header: Header,
    pub is_dense: bool,
    pub cloud: Cloud,
}
