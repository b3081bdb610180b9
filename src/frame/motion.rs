//! What the odometry tells the other stages about the vehicle's motion.

use nalgebra::Vector3;

use super::Pose;

/// A steady motion, in the frame of what moves.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Twist {
    /// In metres a second.
    pub linear: Vector3<f64>,
    /// In radians a second.
    pub angular: Vector3<f64>,
}

impl Twist {
    /// The one that makes `step` in so many seconds.
    pub fn of(step: &Pose, seconds: f64) -> Self {
        Self {
            linear: step.translation.vector / seconds,
            angular: step.rotation.scaled_axis() / seconds,
        }
    }

    /// The step that it makes. `seconds` may be negative.
    pub fn over(&self, seconds: f64) -> Pose {
        Pose::new(self.linear * seconds, self.angular * seconds)
    }
}

/// What is expected of the next frame, for deskewing it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Prediction {
    /// The vehicle's latest velocity, if that is known.
    pub velocity: Option<Twist>,
    /// Whether the clouds have turned out to arrive deskewed.
    pub are_clouds_deskewed: bool,
}

/// Whether a frame can be placed among the earlier ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PoseStatus {
    /// The scans or the given odometry fix its pose.
    Known,
    /// Its pose is only a guess, so it stays out of all that is remembered.
    Skipped,
    /// It stands alone, and the vehicle is taken to stand still.
    #[default]
    Unknown,
}

/// Where one frame was taken.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Motion {
    /// How far `pose` and `step` can be trusted.
    pub status: PoseStatus,
    /// The vehicle's pose in our own frame, which never jumps.
    pub pose: Pose,
    /// The vehicle's motion over the ground since the frame before.
    pub step: Pose,
    /// Whether what earlier frames showed is of no more use.
    pub is_fresh_start: bool,
    /// The vehicle's pose in the frame of the given odometry, once there has been any.
    pub in_odom: Option<Pose>,
    /// Whether the given odometry is missing, or a pose that was known has been lost.
    pub is_lost: bool,
}

impl Motion {
    /// Of a frame that has nothing to do with any other.
    pub fn alone() -> Self {
        Self { is_fresh_start: true, ..Self::default() }
    }

    /// `in_odom`, unless that is only a guess.
    pub fn known_in_odom(&self) -> Option<Pose> {
        self.in_odom.filter(|_| self.is_known())
    }

    /// Whether the status is [`PoseStatus::Known`].
    pub fn is_known(&self) -> bool {
        self.status == PoseStatus::Known
    }
}
