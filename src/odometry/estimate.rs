//! The vehicle's pose and velocity, as they are given out.

use nalgebra::{Matrix6, Vector3, Vector6};

use crate::frame::{Pose, Twist};

/// The pose of the vehicle's frame on tf, or else of the lidar's, in a level frame of our own.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// At the stamp of the scan.
    pub pose: Pose,
    /// Of the pose against the local map: a shift and then a turn, in the vehicle's frame. The
    /// drift of that map is not in it.
    pub covariance: Matrix6<f64>,
    /// Since the last frame that had a pose. A first frame has none.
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

impl Estimate {
    /// `covariance` and `velocity` are in the registered frame, from which `to_vehicle` leads to
    /// the vehicle's. The velocity comes with the seconds over which it was measured.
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

/// Takes a small shift and turn through the change of frame `pose`.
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
