//! The points of a frame, as the stages after preprocessing see them.

use std::{ops::Range, time::Duration};

use nalgebra::{Isometry2, Isometry3, Point2};

use super::Pose;

/// A return, deskewed, in metres in the vehicle's frame, whose origin is on the ground.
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
    /// Which of its sweep's `origins` its ray started from.
    pub phase: u8,
    /// Only a point within `range` gets a label.
    pub is_in_range: bool,
    /// Whether the lidar tagged it as likely noise.
    pub is_suspect: bool,
}

impl Point {
    #[inline(always)]
    pub fn position(&self) -> [f32; 3] {
        [self.x, self.y, self.z as f32]
    }
}

/// What is known of the ground under the vehicle.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Floor {
    /// It is at z = 0.
    #[default]
    Known,
    /// It is no higher than this z, which is infinite if even the way up is unknown.
    AtMost(f32),
}

/// The robot's own body: a box, and the way from the vehicle's frame to the box's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Body {
    /// x_min, x_max, y_min, y_max, z_min and z_max.
    pub bounds: [f32; 6],
    pub from_vehicle: Isometry2<f32>,
}

impl Body {
    #[inline(always)]
    pub fn contains(&self, [x, y, z]: [f32; 3]) -> bool {
        (self.bounds[4]..=self.bounds[5]).contains(&z) && self.covers([x, y])
    }

    /// Seen from above.
    #[inline(always)]
    pub fn covers(&self, place: [f32; 2]) -> bool {
        let (at, [back, front, right, left, ..]) =
            (self.from_vehicle * Point2::from(place), self.bounds);
        (back..=front).contains(&at.x) && (right..=left).contains(&at.y)
    }
}

/// One lidar's part of a frame's points.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sweep {
    pub input: usize,
    /// The pose of its cloud's frame, as of the stamp of the whole frame.
    pub mount: Pose,
    /// Where its rays start, as the sweep goes on. There is at least one.
    pub origins: Vec<[f32; 3]>,
    /// What deskewing did to the points of each phase. Empty if it was not deskewed.
    pub corrections: Vec<Isometry3<f32>>,
    /// Whether nothing but the scans can tell if it needed those.
    pub may_have_arrived_deskewed: bool,
    pub rows: Range<usize>,
    pub floor: Floor,
    pub body: Option<Body>,
    /// Whether it says nothing of the present: its stamp is old, or it lacks the frame's pose.
    pub is_stale: bool,
    /// Whether it shows nothing, or only a cover.
    pub is_blind: bool,
}

/// The returns of a frame, without the robot's own body. Later stages give a value for each row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Points {
    pub rows: Vec<Point>,
    /// One for each scan.
    pub sweeps: Vec<Sweep>,
    pub time: Duration,
    /// From the vehicle's frame at the stamp, which the rows are in, to that frame at `time`. It is
    /// the identity unless they were deskewed.
    pub to_middle: Pose,
    /// The vehicle's pose by the given odometry.
    pub given_pose: Option<Pose>,
}
