//! The odometry that the user gives, and the transform between its frame and sparseg's own.

use std::time::Duration;

use crate::frame::{Pose, Twist};

/// The largest plausible difference between a pose and its constant-velocity prediction, in
/// addition to what `MAX_ACCELERATION` explains. A larger difference is a jump of the odometry.
const JUMP_GATE_M: f64 = 0.5;
const JUMP_GATE_RAD: f64 = 0.2;
/// In m/s² for translation, and in rad/s² for rotation.
const MAX_ACCELERATION: f64 = 4.0;

/// The state of the given odometry at the last frame that had a given pose.
#[derive(Clone, Copy)]
pub struct Given {
    time: Duration,
    ours: Pose,
    theirs: Pose,
    velocity: Option<Twist>,
}

impl Given {
    /// `ours` and `theirs` are the same pose of the vehicle, in sparseg's odometry frame and in the
    /// given odometry's frame.
    pub fn after(last: Option<Self>, time: Duration, ours: Pose, theirs: Pose) -> Self {
        let velocity = last
            .filter(|last| last.time < time)
            .map(|last| Twist::of(&last.theirs.inv_mul(&theirs), (time - last.time).as_secs_f64()));
        Self { time, ours, theirs, velocity }
    }

    pub fn to_our_frame(self, pose: &Pose) -> Pose {
        self.ours * self.theirs.inv_mul(pose)
    }

    pub fn to_their_frame(self, pose: &Pose) -> Pose {
        self.theirs * self.ours.inv_mul(pose)
    }

    /// Whether `pose` agrees with the given odometry's own last velocity. If so, the given odometry
    /// has not jumped, even if it disagrees with the velocity that sparseg estimated.
    pub fn continues_to(self, pose: &Pose, time: Duration) -> bool {
        let seconds = time.saturating_sub(self.time).as_secs_f64();
        let expected = self.velocity.map(|velocity| self.theirs * velocity.over(seconds));
        expected.is_some_and(|expected| is_reachable(&expected, pose, seconds))
    }
}

/// Whether a vehicle can be at `pose`, if `seconds` at constant velocity would have brought it to
/// `expected`.
pub fn is_reachable(expected: &Pose, pose: &Pose, seconds: f64) -> bool {
    let error = expected.inv_mul(pose);
    let margin = MAX_ACCELERATION * seconds * seconds / 2.0;
    error.translation.vector.norm() < JUMP_GATE_M + margin
        && error.rotation.angle() < JUMP_GATE_RAD + margin
}
