//! The plain data that goes from stage to stage: a frame of scans, and then its points.

mod motion;
mod points;

use std::time::Duration;

use nalgebra::{Isometry2, Matrix3, Rotation3, UnitQuaternion};

pub(crate) use self::{
    motion::{Motion, PoseStatus, Prediction, Twist},
    points::{Body, Floor, Point, Points, Sweep},
};
use crate::{
    cloud::{PointTimes, StampedCloud},
    finding::Finding,
};

/// Where one coordinate frame is in another.
pub type Pose = nalgebra::Isometry3<f64>;

/// From the first three rows of a matrix, one after another.
pub(crate) fn pose_of_matrix(rows: &[f64]) -> Result<Pose, &'static str> {
    let turn = Matrix3::from_fn(|row, column| rows[4 * row + column]);
    let is_rotation =
        (turn * turn.transpose() - Matrix3::identity()).amax() < 1e-2 && turn.determinant() > 0.0;
    if !is_rotation || !rows.iter().all(|number| number.is_finite()) {
        return Err("a pose must be finite, and its first three columns must be a rotation");
    }
    let mut rotation =
        UnitQuaternion::from_rotation_matrix(&Rotation3::from_matrix_unchecked(turn));
    rotation.renormalize();
    Ok(Pose::from_parts([rows[3], rows[7], rows[11]].into(), rotation))
}

/// Seen from above.
pub(crate) fn planar(pose: &Pose) -> Isometry2<f64> {
    let ahead = pose.rotation * nalgebra::Vector3::x();
    Isometry2::new(pose.translation.vector.xy(), ahead.y.atan2(ahead.x))
}

/// A small motion, kept up for `factor` times as long.
pub(crate) fn scaled(step: &Pose, factor: f64) -> Pose {
    Pose::new(step.translation.vector * factor, step.rotation.scaled_axis() * factor)
}

/// A sweep's motion is known at so many evenly spaced times.
pub(crate) const KNOTS: usize = 9;
/// From the cloud's frame at each knot to that frame at the stamp.
pub(crate) type SweepMotion = [Pose; KNOTS];

/// What a cloud's coordinates are fixed to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CloudFrame {
    /// The lidar, as its driver publishes a cloud.
    #[default]
    Lidar,
    /// The vehicle, for example `base_link`.
    Vehicle,
    /// The world, for example `odom` or `map`.
    World,
}

/// Where tf puts a cloud on its vehicle.
#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    /// The vehicle's frame.
    pub frame: String,
    /// Of the cloud's frame.
    pub pose: Pose,
    /// Whether `frame` is known to lie on the ground.
    pub is_on_ground: bool,
    /// The lidar's place, for a cloud that is not in the lidar's frame.
    pub lidar: Option<[f64; 3]>,
}

/// Where the given odometry puts a cloud in the world.
#[derive(Debug, Clone, PartialEq)]
pub struct Odometry {
    /// The odometry's frame.
    pub frame: String,
    /// Of the cloud's frame, at its stamp.
    pub pose: Pose,
    /// Where it comes from, in words.
    pub(crate) source: String,
    pub(crate) sweep: Option<SweepMotion>,
    /// From the cloud's frame at its stamp, to that frame at the leading scan's stamp.
    pub(crate) to_frame_time: Pose,
}

impl Odometry {
    /// With no motion during the sweep.
    pub fn new(frame: &str, pose: Pose) -> Self {
        let (frame, source) = (frame.into(), "tf".into());
        Self { frame, pose, source, sweep: None, to_frame_time: Pose::identity() }
    }
}

/// One lidar's sweep, with what tf says of it.
#[derive(Debug, Clone)]
pub struct Scan {
    /// The lidar's place in the parameter `inputs`, or 0 if that is empty.
    pub input: usize,
    /// When it was pushed.
    pub arrived: Duration,
    /// The cloud as it was pushed, or the wedges of a sweep as one cloud.
    pub message: StampedCloud,
    /// The middle of the sweep, on the clock of the first lidar that was heard.
    pub time: Duration,
    /// False if its stamp is late or repeated. Then it gets labels, and stays out of the map.
    pub is_fresh: bool,
    /// What its coordinates are fixed to.
    pub cloud_frame: CloudFrame,
    /// If tf has it.
    pub mount: Option<Mount>,
    /// If any is given.
    pub odometry: Option<Odometry>,
    pub(crate) times: Option<PointTimes>,
}

impl Scan {
    /// One of which tf has said nothing yet.
    pub fn new(input: usize, arrived: Duration, message: StampedCloud) -> Self {
        let (stamp, times) = (message.header.time(), PointTimes::of(&message));
        let (mount, odometry, cloud_frame) = Default::default();
        let time = shifted(stamp, times.map_or(0.0, |times| times.middle()));
        Self { input, arrived, message, time, is_fresh: true, cloud_frame, mount, odometry, times }
    }

    /// Seconds from its stamp to the middle of its sweep.
    pub(crate) fn middle(&self) -> f64 {
        self.times.map_or(0.0, |times| times.middle())
    }
}

/// `seconds` may be negative.
pub(crate) fn shifted(time: Duration, seconds: f64) -> Duration {
    let shift = Duration::from_secs_f64(seconds.abs());
    if seconds < 0.0 { time.saturating_sub(shift) } else { time + shift }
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
