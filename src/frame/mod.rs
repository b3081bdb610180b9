//! The data that is passed between the stages: first a frame of scans, and then its points.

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

/// The position and orientation of one coordinate frame in another.
pub type Pose = nalgebra::Isometry3<f64>;

/// Makes a pose from the first three rows of a 4 x 4 matrix, in row-major order.
pub(crate) fn pose_of_matrix(rows: &[f64]) -> Result<Pose, &'static str> {
    let matrix = Matrix3::from_fn(|row, column| rows[4 * row + column]);
    let is_rotation = (matrix * matrix.transpose() - Matrix3::identity()).amax() < 1e-2
        && matrix.determinant() > 0.0;
    if !is_rotation || !rows.iter().all(|number| number.is_finite()) {
        return Err("a pose must be finite, and its first three columns must be a rotation");
    }
    let mut rotation =
        UnitQuaternion::from_rotation_matrix(&Rotation3::from_matrix_unchecked(matrix));
    rotation.renormalize();
    Ok(Pose::from_parts([rows[3], rows[7], rows[11]].into(), rotation))
}

/// Projects a pose onto the xy plane, keeping its x, y and yaw.
pub(crate) fn planar(pose: &Pose) -> Isometry2<f64> {
    let ahead = pose.rotation * nalgebra::Vector3::x();
    Isometry2::new(pose.translation.vector.xy(), ahead.y.atan2(ahead.x))
}

/// Extrapolates a small motion to `factor` times its duration.
pub(crate) fn scaled(step: &Pose, factor: f64) -> Pose {
    Pose::new(step.translation.vector * factor, step.rotation.scaled_axis() * factor)
}

/// The number of evenly spaced times (knots) at which the motion during a sweep is stored.
pub(crate) const KNOTS: usize = 9;
/// For each knot, the transform from the cloud's frame at that time to the cloud's frame at the
/// stamp.
pub(crate) type SweepMotion = [Pose; KNOTS];

/// The seconds from a scan's stamp to one of its knots.
pub(crate) fn seconds_to_knot(times: &PointTimes, knot: usize) -> f64 {
    times.start + times.span * knot as f64 / (KNOTS - 1) as f64
}

/// The index of the sector that holds a direction, if a full turn is cut into `sectors` equal ones.
#[inline]
pub(crate) fn azimuth_sector(x: f32, y: f32, sectors: usize) -> usize {
    ((y.atan2(x) / std::f32::consts::TAU + 0.5) * sectors as f32) as usize % sectors
}

/// Packs a cell's three indices into one key. It keeps 21 bits of each, so the keys repeat every
/// two million cells.
#[inline]
pub(crate) fn cell_key(indices: [i64; 3]) -> u64 {
    let [x, y, z] = indices.map(|index| index as u64 & 0x1f_ffff);
    x << 42 | y << 21 | z
}

/// What a cloud's coordinate frame is attached to.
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

/// The pose of a cloud's frame on the vehicle, according to tf.
#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    /// The vehicle's frame.
    pub frame: String,
    /// The pose of the cloud's frame in `frame`.
    pub pose: Pose,
    /// Whether `frame` is known to lie on the ground.
    pub is_on_ground: bool,
    /// The lidar's position, for a cloud that is not in the lidar's frame.
    pub lidar: Option<[f64; 3]>,
}

/// The pose of a cloud's frame in the world, according to the given odometry.
#[derive(Debug, Clone, PartialEq)]
pub struct Odometry {
    /// The odometry's frame.
    pub frame: String,
    /// The pose of the cloud's frame in `frame`, at the cloud's stamp.
    pub pose: Pose,
    /// The source of the pose, for use in messages.
    pub(crate) source: String,
    pub(crate) sweep: Option<SweepMotion>,
    /// The transform from the cloud's frame at its own stamp to the same frame at the leading
    /// scan's stamp.
    pub(crate) to_frame_time: Pose,
}

impl Odometry {
    /// Creates an odometry pose with no motion during the sweep.
    pub fn new(frame: &str, pose: Pose) -> Self {
        let (frame, source) = (frame.into(), "tf".into());
        Self { frame, pose, source, sweep: None, to_frame_time: Pose::identity() }
    }
}

/// One lidar's sweep, with its poses from tf.
#[derive(Debug, Clone)]
pub struct Scan {
    /// The lidar's index in the parameter `inputs`, or 0 if that parameter is empty.
    pub input: usize,
    /// When the scan was pushed into the pipeline.
    pub arrived: Duration,
    /// The cloud as it was pushed. If the sweep arrived in several parts, they are joined here.
    pub message: StampedCloud,
    /// The time of the middle of the sweep, on the clock of the first lidar that sent a scan.
    pub time: Duration,
    /// False if the stamp is out of order or repeated. Such a scan is labelled, but is not added to
    /// the map.
    pub is_fresh: bool,
    /// What the cloud's coordinate frame is attached to.
    pub cloud_frame: CloudFrame,
    /// The cloud's pose on the vehicle, if tf has it.
    pub mount: Option<Mount>,
    /// The cloud's pose in the world, if odometry is given.
    pub odometry: Option<Odometry>,
    pub(crate) times: Option<PointTimes>,
}

impl Scan {
    /// Creates a scan that has no poses from tf yet.
    pub fn new(input: usize, arrived: Duration, message: StampedCloud) -> Self {
        let (stamp, times) = (message.header.time(), PointTimes::of(&message));
        let (mount, odometry, cloud_frame) = Default::default();
        let time = shifted(stamp, times.map_or(0.0, |times| times.middle()));
        Self { input, arrived, message, time, is_fresh: true, cloud_frame, mount, odometry, times }
    }

    /// Seconds from the stamp to the middle of the sweep.
    pub(crate) fn middle(&self) -> f64 {
        self.times.map_or(0.0, |times| times.middle())
    }
}

/// Adds `seconds`, which may be negative, to `time`. The result is at least zero.
pub(crate) fn shifted(time: Duration, seconds: f64) -> Duration {
    let shift = Duration::from_secs_f64(seconds.abs());
    if seconds < 0.0 { time.saturating_sub(shift) } else { time + shift }
}

/// The scans that the lidars took at the same time. They are labelled together.
#[derive(Debug, Clone)]
pub struct Frame {
    /// At least one scan, and at most one for each lidar.
    pub scans: Vec<Scan>,
    /// Whether this frame starts a new drive, for example when a bag loops.
    pub is_restart: bool,
    /// The problems found with the transforms and the clocks.
    pub findings: Vec<Finding>,
}

impl Frame {
    /// When the frame's first scan was pushed.
    pub fn arrived(&self) -> Duration {
        self.scans.iter().map(|scan| scan.arrived).min().unwrap_or_default()
    }
}
