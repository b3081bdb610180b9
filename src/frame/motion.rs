//! What the odometry tells the other stages about the vehicle's motion.

use nalgebra::Vector3;

use super::Pose;

/// A constant velocity, expressed in the frame of the moving body.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Twist {
    /// In metres per second.
    pub linear: Vector3<f64>,
    /// In radians per second.
    pub angular: Vector3<f64>,
}

impl Twist {
    /// The velocity that produces the motion `step` in the given time.
    pub fn of(step: &Pose, seconds: f64) -> Self {
        Self {
            linear: step.translation.vector / seconds,
            angular: step.rotation.scaled_axis() / seconds,
        }
    }

    /// The motion at this velocity during `seconds`, which may be negative.
    pub fn over(&self, seconds: f64) -> Pose {
        Pose::new(self.linear * seconds, self.angular * seconds)
    }
}

/// The odometry's prediction for the next frame, which is used to deskew it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Prediction {
    /// The vehicle's latest velocity, if that is known.
    pub velocity: Option<Twist>,
    /// Whether the clouds were found to be deskewed already when they arrive.
    pub are_clouds_deskewed: bool,
}

/// Whether a frame's pose relative to the earlier frames is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PoseStatus {
    /// Scan registration or the given odometry determines the pose.
    Known,
    /// The pose is only a guess, so the frame is not added to any state that is kept across frames.
    Skipped,
    /// There is no pose. The frame is processed on its own, and the vehicle is assumed to stand
    /// still.
    #[default]
    Unknown,
}

/// The vehicle's pose and motion at one frame.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Motion {
    /// How far `pose` and `step` can be trusted.
    pub status: PoseStatus,
    /// The vehicle's pose in sparseg's own odometry frame, which never jumps.
    pub pose: Pose,
    /// The vehicle's motion over the ground since the previous frame.
    pub step: Pose,
    /// Whether the data from earlier frames must be discarded.
    pub is_fresh_start: bool,
    /// The vehicle's pose in the frame of the given odometry. `None` until such odometry arrives.
    pub in_odom: Option<Pose>,
    /// Whether the given odometry is missing, or a pose that was known has been lost.
    pub is_lost: bool,
}

impl Motion {
    /// The motion of a frame that is unrelated to any other frame.
    pub fn alone() -> Self {
        Self { is_fresh_start: true, ..Self::default() }
    }

    /// Returns `in_odom` if the pose is known, and not only a guess.
    pub fn known_in_odom(&self) -> Option<Pose> {
        self.in_odom.filter(|_| self.is_known())
    }

    /// Whether the status is [`PoseStatus::Known`].
    pub fn is_known(&self) -> bool {
        self.status == PoseStatus::Known
    }
}
