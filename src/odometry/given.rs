//! The odometry that the user gives, and how its frame lies in ours.

use std::time::Duration;

use crate::frame::{Pose, Twist};

/// No vehicle departs this far from its steady motion between two scans, beyond what its
/// acceleration explains.
const JUMP_GATE_M: f64 = 0.5;
const JUMP_GATE_RAD: f64 = 0.2;
/// In metres, or radians, a second in each second.
const MAX_ACCELERATION: f64 = 4.0;

/// As of the last frame that had a given pose.
#[derive(Clone, Copy)]
pub struct Given {
    time: Duration,
    ours: Pose,
    theirs: Pose,
    velocity: Option<Twist>,
}

impl Given {
    /// `ours` and `theirs` are one pose of the vehicle, in the two frames.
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

    /// Whether `pose` continues the last given step. An odometry that does so has not jumped,
    /// however little it agrees with our own velocity.
    pub fn goes_on_to(self, pose: &Pose, time: Duration) -> bool {
        let seconds = time.saturating_sub(self.time).as_secs_f64();
        let expected = self.velocity.map(|velocity| self.theirs * velocity.over(seconds));
        expected.is_some_and(|expected| is_reachable(&expected, pose, seconds))
    }
}

/// Whether a vehicle can be at `pose`, if its steady motion would have led to `expected`.
pub fn is_reachable(expected: &Pose, pose: &Pose, seconds: f64) -> bool {
    let (surprise, leeway) = (expected.inv_mul(pose), MAX_ACCELERATION * seconds * seconds / 2.0);
    surprise.translation.vector.norm() < JUMP_GATE_M + leeway
        && surprise.rotation.angle() < JUMP_GATE_RAD + leeway
}
