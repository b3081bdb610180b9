//! What the odometry says of one frame.

use nalgebra::{Matrix6, Vector3};

use crate::frame::Pose;

/// The vehicle's pose in a frame of our own, which begins where the vehicle first was.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Motion {
    /// Of the vehicle's frame.
    pub pose: Pose,
    /// Of the pose against the local map: a shift and then a turn, in the vehicle's frame. The
    /// drift of that map is not in it.
    pub covariance: Matrix6<f64>,
    /// Since the last frame that fitted the map. A first frame has none.
    pub velocity: Option<Velocity>,
}

/// In the vehicle's frame.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Velocity {
    /// In metres a second.
    pub linear: Vector3<f64>,
    /// In radians a second.
    pub angular: Vector3<f64>,
    /// Of the two together.
    pub covariance: Matrix6<f64>,
}

impl Motion {
    /// Of a vehicle that was at `before` so many `seconds` ago.
    pub(super) fn after(before: &Pose, pose: Pose, seconds: f64, covariance: Matrix6<f64>) -> Self {
        let step = before.inv_mul(&pose);
        let velocity = Velocity {
            linear: step.translation.vector / seconds,
            angular: step.rotation.scaled_axis() / seconds,
            // Both poses have an error.
            covariance: 2.0 * covariance / (seconds * seconds),
        };
        Self { pose, covariance, velocity: Some(velocity) }
    }
}
