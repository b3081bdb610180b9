//! The points of a frame, as the stages after preprocessing see them.

use std::{ops::Range, time::Duration};

use nalgebra::{Isometry2, Isometry3, Point2};

use super::Pose;

/// A deskewed lidar return, in metres in the vehicle's frame, whose origin is on the ground.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Point {
    pub x: f32,
    pub y: f32,
    /// In double precision, so that subtracting the lidar's height gives back the original z
    /// exactly.
    pub z: f64,
    /// From 0 to 1, or NaN if there is no intensity.
    pub intensity: f32,
    /// The point's index in its cloud.
    pub index: u32,
    /// The part of the sweep in which the point was measured, as an index into [`Sweep::origins`].
    pub phase: u8,
    /// Whether the point is within the parameter `range`. Only such points get a label.
    pub is_in_range: bool,
    /// Whether the lidar tagged the return as likely noise.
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
    /// The ground is at z = 0.
    #[default]
    Known,
    /// The ground is no higher than this z. The value is infinite if there is no bound, for example
    /// when the up direction is unknown.
    AtMost(f32),
}

/// The robot's own body: a box, and the transform from the vehicle's frame to the box's frame.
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

    /// Whether the box covers `place` when seen from above.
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
    /// The pose of the cloud's frame in the vehicle's frame, at the stamp of the whole frame.
    pub mount: Pose,
    /// The origin of the rays in each phase of the sweep. There is at least one.
    pub origins: Vec<[f32; 3]>,
    /// The transform that deskewing applied in each phase. Empty if the sweep was not deskewed.
    pub corrections: Vec<Isometry3<f32>>,
    /// Whether the cloud may have been deskewed before it arrived. Only scan registration can then
    /// tell whether `corrections` were needed.
    pub may_have_arrived_deskewed: bool,
    /// The sweep's range in [`Points::rows`].
    pub rows: Range<usize>,
    pub floor: Floor,
    pub body: Option<Body>,
    /// Whether the sweep cannot be used as current data, because its stamp is old or it lacks the
    /// frame's pose.
    pub is_stale: bool,
    /// Whether the lidar sees nothing, or only something that covers it.
    pub is_blind: bool,
}

/// The returns of a frame, without those on the robot's own body. Later stages produce one value
/// for each row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Points {
    pub rows: Vec<Point>,
    /// One sweep for each scan.
    pub sweeps: Vec<Sweep>,
    /// The time of the middle of the leading scan's sweep.
    pub time: Duration,
    /// The transform from the vehicle's frame at the stamp, in which the rows are given, to the
    /// vehicle's frame at `time`. It is the identity unless the points were deskewed.
    pub to_middle: Pose,
    /// The vehicle's pose according to the given odometry.
    pub given_pose: Option<Pose>,
}
