//! The vehicle's pose and velocity, as they are published.

use nalgebra::{Matrix6, Vector3, Vector6};

use crate::frame::{Pose, Twist};

/// The pose of the vehicle's frame in sparseg's own level odometry frame. If tf has no vehicle
/// frame, it is the pose of the lidar.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The pose at the scan's stamp.
    pub pose: Pose,
    /// The covariance of the pose relative to the local map, in the vehicle's frame: translation
    /// first, then rotation. It does not include the drift of the map.
    pub covariance: Matrix6<f64>,
    /// The mean velocity since the last frame that had a pose. It is `None` for the first frame.
    pub velocity: Option<Velocity>,
}

/// The vehicle's velocity, in the vehicle's frame.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Velocity {
    /// The linear velocity, in metres per second.
    pub linear: Vector3<f64>,
    /// The angular velocity, in radians per second.
    pub angular: Vector3<f64>,
    /// The joint covariance of `linear` and `angular`, in that order.
    pub covariance: Matrix6<f64>,
}

impl Estimate {
    /// `covariance` and `velocity` are in the registration frame, and `to_vehicle` transforms that
    /// frame to the vehicle's. The velocity is paired with the interval over which it was measured,
    /// in seconds.
    pub(super) fn new(
        pose: Pose,
        covariance: &Matrix6<f64>,
        velocity: Option<(Twist, f64)>,
        to_vehicle: &Pose,
    ) -> Self {
        let adjoint = adjoint(to_vehicle);
        let covariance = adjoint * covariance * adjoint.transpose();
        let velocity = velocity.map(|(Twist { linear, angular }, seconds)| {
            let twist = adjoint * Vector6::from_iterator(linear.iter().chain(&angular).copied());
            Velocity {
                linear: twist.fixed_rows::<3>(0).into(),
                angular: twist.fixed_rows::<3>(3).into(),
                // The poses at both ends have an error.
                covariance: 2.0 * covariance / (seconds * seconds),
            }
        });
        Self { pose, covariance, velocity }
    }
}

/// The adjoint of `pose`: the matrix that transforms a twist (translation, then rotation) by
/// `pose`.
fn adjoint(pose: &Pose) -> Matrix6<f64> {
    let turn = pose.rotation.to_rotation_matrix().into_inner();
    let mut adjoint = Matrix6::zeros();
    adjoint.fixed_view_mut::<3, 3>(0, 0).copy_from(&turn);
    adjoint.fixed_view_mut::<3, 3>(3, 3).copy_from(&turn);
    let lever = pose.translation.vector.cross_matrix() * turn;
    adjoint.fixed_view_mut::<3, 3>(0, 3).copy_from(&lever);
    adjoint
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_ahead_of_the_axis_of_a_turn_moves_sideways() {
        let turning = Twist { linear: Vector3::x(), angular: Vector3::z() };
        let to_bow = Pose::translation(-2.0, 0.0, 0.0);
        let found =
            Estimate::new(Pose::identity(), &Matrix6::zeros(), Some((turning, 0.1)), &to_bow);
        assert_eq!(found.velocity.unwrap().linear, Vector3::new(1.0, 2.0, 0.0));
    }
}
