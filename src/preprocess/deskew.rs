//! Takes out the lidar's motion during a sweep, by each point's own time.

use std::array;

use nalgebra::{Isometry3, Matrix3, Vector3};

use crate::{
    cloud::PointTimes,
    frame::{KNOTS, Pose, SweepMotion, Twist},
};

/// A sweep is cut into so many phases. At 10 Hz, one is 8 mm at 10 m/s, or at 10 m and 1 rad/s.
const PHASES: usize = 128;

/// For each phase, where a cloud's position belongs, in metres.
#[derive(Debug, Clone, PartialEq)]
pub struct Deskew {
    times: PointTimes,
    poses: Vec<Pose>,
    scale: f64,
    affines: Vec<(Matrix3<f32>, Vector3<f32>)>,
}

impl Deskew {
    /// To the cloud's frame at its stamp. `correction` leads from that frame to tf's idea of it.
    pub fn new(times: PointTimes, knots: &SweepMotion, correction: &Pose, scale: f64) -> Self {
        let pose = |phase: usize| {
            let knot = (phase as f64 + 0.5) / PHASES as f64 * (KNOTS - 1) as f64;
            let moved = knots[knot as usize].lerp_slerp(&knots[knot as usize + 1], knot.fract());
            correction.inv_mul(&moved) * correction
        };
        Self::of_poses(times, (0..PHASES).map(pose).collect(), scale)
    }

    /// For a vehicle with a steady `velocity`, on which the cloud's frame is at `mount`.
    pub fn steady(times: PointTimes, velocity: &Twist, mount: &Pose, scale: f64) -> Self {
        let knots = array::from_fn(|knot| {
            let seconds = times.start + times.span * knot as f64 / (KNOTS - 1) as f64;
            mount.inv_mul(&velocity.over(seconds)) * mount
        });
        Self::new(times, &knots, &Pose::identity(), scale)
    }

    /// The cloud's frame in the middle of the sweep, in that frame at the stamp.
    pub fn middle(&self) -> Pose {
        self.poses[PHASES / 2 - 1].lerp_slerp(&self.poses[PHASES / 2], 0.5)
    }

    /// Each phase's pose, as a motion in a frame in which the cloud's is at `mount`.
    pub fn corrections(&self, mount: &Pose) -> Vec<Isometry3<f32>> {
        self.poses.iter().map(|pose| (mount * pose * mount.inverse()).cast()).collect()
    }

    /// The same, and then `onward`.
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

    /// A point's phase, and its true place.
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
