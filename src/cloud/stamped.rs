//! A cloud with its stamp and frame.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Cloud;

/// A `builtin_interfaces/Time`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Time {
    /// Whole seconds.
    pub sec: i32,
    /// Nanoseconds since the last whole second.
    pub nanosec: u32,
}

/// A `std_msgs/Header`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// When the data was taken.
    pub stamp: Time,
    /// The coordinate frame of the data.
    pub frame_id: String,
}

impl Header {
    /// Creates a header. `time` is measured from the clock's epoch.
    pub fn new(time: Duration, frame_id: &str) -> Self {
        let stamp = Time { sec: time.as_secs() as i32, nanosec: time.subsec_nanos() };
        Self { stamp, frame_id: frame_id.into() }
    }

    /// The stamp as a duration since the epoch. Negative seconds are read as 0.
    pub fn time(&self) -> Duration {
        Duration::new(self.stamp.sec.try_into().unwrap_or(0), self.stamp.nanosec)
    }

    /// The same stamp in another frame.
    pub(crate) fn in_frame(&self, frame_id: &str) -> Self {
        Self { stamp: self.stamp, frame_id: tf_name(frame_id).into() }
    }
}

/// Removes the leading slash of a ROS 1 frame id, because tf2 rejects it in a lookup.
pub(crate) fn tf_name(frame_id: &str) -> &str {
    frame_id.trim_start_matches('/')
}

/// A `sensor_msgs/PointCloud2` whose cloud has been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StampedCloud {
    /// The stamp and the frame.
    pub header: Header,
    /// Whether the sender says that every point has a return.
    pub is_dense: bool,
    /// The points.
    pub cloud: Cloud,
}

impl StampedCloud {
    /// Whether the two clouds are in the same frame, and their points have the same layout.
    pub(crate) fn can_be_joined_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.cloud.layout(), other.cloud.layout());
        self.header.frame_id == other.header.frame_id
            && ours.fields == theirs.fields
            && ours.point_step == theirs.point_step
    }

    /// Creates a message with the stamp `time`. It is marked as not dense, so it may have missing
    /// returns.
    pub fn new(time: Duration, frame_id: &str, cloud: Cloud) -> Self {
        Self { header: Header::new(time, frame_id), is_dense: false, cloud }
    }
}
