//! Corrects a scan for the lidar's motion during the sweep, using each point's own time.

use std::array;

use nalgebra::{Isometry3, Matrix3, Vector3};

use crate::{
    cloud::PointTimes,
    frame::{KNOTS, Pose, SweepMotion, Twist, seconds_to_knot},
};

/// A sweep is divided into this many phases, and all points of a phase get the same correction. At
/// 10 Hz, a point moves 8 mm in one phase at 10 m/s, or at 1 rad/s and a range of 10 m.
const PHASES: usize = 128;

/// One transform for each phase of a sweep. It takes a position in the cloud to its corrected
/// position, in metres.
#[derive(Debug, Clone, PartialEq)]
pub struct Deskew {
    times: PointTimes,
    poses: Vec<Pose>,
    scale: f64,
    affines: Vec<(Matrix3<f32>, Vector3<f32>)>,
}

impl Deskew {
    /// Deskews to the cloud's frame at its stamp. `correction` transforms that frame to the frame
    /// that tf has for the cloud, which is the frame of the `knots`.
    pub fn new(times: PointTimes, knots: &SweepMotion, correction: &Pose, scale: f64) -> Self {
        let pose = |phase: usize| {
            let knot = (phase as f64 + 0.5) / PHASES as f64 * (KNOTS - 1) as f64;
            let moved = knots[knot as usize].lerp_slerp(&knots[knot as usize + 1], knot.fract());
            correction.inv_mul(&moved) * correction
        };
        Self::of_poses(times, (0..PHASES).map(pose).collect(), scale)
    }

    /// Deskews for a vehicle with a constant `velocity`. `mount` is the pose of the cloud's frame
    /// on the vehicle.
    pub fn steady(times: PointTimes, velocity: &Twist, mount: &Pose, scale: f64) -> Self {
        let knots = array::from_fn(|knot| {
            let seconds = seconds_to_knot(&times, knot);
            mount.inv_mul(&velocity.over(seconds)) * mount
        });
        Self::new(times, &knots, &Pose::identity(), scale)
    }

    /// The pose of the cloud's frame in the middle of the sweep, relative to its pose at the stamp.
    pub fn middle(&self) -> Pose {
        self.poses[PHASES / 2 - 1].lerp_slerp(&self.poses[PHASES / 2], 0.5)
    }

    /// Each phase's correction, expressed in the vehicle's frame. `mount` is the pose of the
    /// cloud's frame on the vehicle.
    pub fn corrections(&self, mount: &Pose) -> Vec<Isometry3<f32>> {
        self.poses.iter().map(|pose| (mount * pose * mount.inverse()).cast()).collect()
    }

    /// The same deskewing, followed by the transform `onward`.
    pub fn then(&self, onward: &Pose) -> Self {
        Self::of_poses(
            self.times,
            self.poses.iter().map(|pose| onward * pose).collect(),
            self.scale,
        )
    }

    fn of_poses(times: PointTimes, poses: Vec<Pose>, scale: f64) -> Self {
        let affine = |pose: &Pose| {
            let matrix = pose.rotation.to_rotation_matrix().matrix() * scale;
            (matrix.cast(), pose.translation.vector.cast())
        };
        Self { affines: poses.iter().map(affine).collect(), times, poses, scale }
    }

    /// Where the cloud's origin was in each phase.
    pub fn origins(&self) -> Vec<[f32; 3]> {
        self.affines.iter().map(|&(_, shift)| shift.into()).collect()
    }

    /// Returns a point's phase and its corrected position.
    #[inline(always)]
    pub fn apply(&self, record: &[u8], position: [f32; 3]) -> (u8, [f32; 3]) {
        let phase = self.phase(record);
        let (matrix, shift) = &self.affines[phase];
        (phase as u8, (matrix * Vector3::from(position) + shift).into())
    }

    #[inline(always)]
    fn phase(&self, record: &[u8]) -> usize {
        usize::from((self.times.share(record) * PHASES as f32) as u8).min(PHASES - 1)
    }
}
