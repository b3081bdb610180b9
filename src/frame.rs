//! The plain data that goes from stage to stage: a frame of scans, and then its points.

use std::{ops::Range, time::Duration};

use crate::{cloud::StampedCloud, finding::Finding};

/// Where one coordinate frame is in another.
pub type Pose = nalgebra::Isometry3<f64>;

/// One lidar's cloud, with what tf says for its stamp.
#[derive(Debug, Clone)]
pub struct Scan {
    /// The lidar's place in the parameter `inputs`, or 0 if that is empty.
    pub input: usize,
    /// When it was pushed.
    pub arrived: Duration,
    /// The cloud as it was pushed.
    pub message: StampedCloud,
    /// Its stamp, on the clock of the first lidar that was heard.
    pub time: Duration,
    /// The lidar's pose in `ground_frame`, if that is set.
    pub mount: Option<Pose>,
    /// The lidar's pose in `odom_frame`, if tf has it.
    pub pose: Option<Pose>,
}

/// The scans that the lidars took at one time. They are labelled together.
#[derive(Debug, Clone)]
pub struct Frame {
    /// At most one of each lidar, and never none.
    pub scans: Vec<Scan>,
    /// Whether a new drive begins with it, as when a bag loops.
    pub is_restart: bool,
    /// What is wrong with the transforms and the clocks.
    pub findings: Vec<Finding>,
}

impl Frame {
    /// When its first scan was pushed.
    pub fn arrived(&self) -> Duration {
        self.scans.iter().map(|scan| scan.arrived).min().unwrap_or_default()
    }
}

/// A return, in metres in the vehicle's frame, whose origin is on the ground.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Point {
    pub x: f32,
    pub y: f32,
    /// In double precision, so that subtracting the lidar's height gives its own z bit for bit.
    pub z: f64,
    /// From 0 to 1, or NaN for none.
    pub intensity: f32,
    /// Its place in its cloud.
    pub index: u32,
    /// Only a point within `range` gets a label.
    pub is_in_range: bool,
}

impl Point {
    #[inline(always)]
    pub fn position(&self) -> [f32; 3] {
        [self.x, self.y, self.z as f32]
    }
}

/// One lidar's part of a frame's points.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
pub struct Sweep {
    pub input: usize,
    /// Where its rays start.
    pub origin: [f32; 3],
    pub rows: Range<usize>,
}

/// The returns of a frame, without the robot's own body. Later stages give a value for each row.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Points {
    pub rows: Vec<Point>,
    /// One for each scan.
    pub sweeps: Vec<Sweep>,
    pub time: Duration,
    /// The vehicle's pose in `odom_frame`.
    pub pose: Option<Pose>,
}
