//! A track as it is published.

use std::{f32::consts::PI, time::Duration};

use nalgebra::{Isometry2, Matrix2, Point2, Point3, Vector2, Vector3};

use super::{measurement::PLACE_SIGMA_M, track::Track};
use crate::{frame::Pose, map::RANGE_NOISE_M};

/// A tracked, upright box.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Object {
    /// The track's id, which is at least 1.
    pub id: u16,
    /// An index into the model's classes, or 255 for a moving object of no movable class.
    pub class: u8,
    /// The probability that the object is movable. It is 1 once the object has been seen to move.
    pub score: f32,
    /// The centre of the box, in metres.
    pub centre: [f64; 3],
    /// The length, width and height of the box, in metres.
    pub size: [f32; 3],
    /// The direction of the box's length, in radians about z.
    pub yaw: f32,
    /// The velocity along x and y, in metres a second. It is 0 unless the object `is_moving`.
    pub velocity: [f32; 2],
    /// The time since the object was first seen, in seconds.
    pub age: f32,
    /// Whether several scans have confirmed that the object moves.
    pub is_moving: bool,
    /// Whether the robot's pose is unknown, so that `velocity` is relative to the robot.
    pub is_relative: bool,
    /// The covariance of the position's x and y, in square metres.
    pub covariance: [[f32; 2]; 2],
}

impl Object {
    /// Makes a track's object, in the vehicle's frame. `place` is the vehicle's pose in the
    /// tracking frame.
    pub(super) fn of(
        track: &Track,
        place: &Isometry2<f64>,
        time: Duration,
        is_relative: bool,
    ) -> Self {
        let seen = &track.last;
        let motion =
            if time == track.last_seen { Isometry2::identity() } else { track.to_expected(place) };
        let centre = motion * Point2::from(seen.footprint.centre());
        let [length, width] = seen.footprint.spans.map(|span| span.length());
        let turn: Matrix2<f64> = place.rotation.inverse().to_rotation_matrix().into();
        let velocity = (turn * track.filter.velocity()).cast::<f32>();
        let covariance = turn * track.filter.place_covariance() * turn.transpose();
        Self {
            id: track.id,
            class: track.class(),
            score: if track.last_moved.is_some() { 1.0 } else { seen.score },
            centre: [centre.x, centre.y, seen.heights.middle()].map(f64::from),
            // The box has a minimum size, because a single flat side has no depth, and a viewer
            // would not draw it.
            size: [length, width, seen.heights.length()].map(|it| it.max(5.0 * RANGE_NOISE_M)),
            yaw: seen.footprint.yaw + motion.rotation.angle(),
            velocity: if track.is_moving { velocity.into() } else { [0.0; 2] },
            age: time.saturating_sub(track.born).as_secs_f32(),
            is_moving: track.is_moving,
            is_relative,
            covariance: covariance.cast::<f32>().into(),
        }
    }

    /// The same object, transformed by `pose` into another frame.
    pub(crate) fn moved(&self, pose: &Pose) -> Self {
        let turn =
            |[x, y]: [f32; 2]| (pose * Vector3::new(x, y, 0.0).cast::<f64>()).xy().cast::<f32>();
        let turn = Matrix2::from_columns(&[turn([1.0, 0.0]), turn([0.0, 1.0])]);
        let ahead = turn * Vector2::new(self.yaw.cos(), self.yaw.sin());
        Self {
            centre: (pose * Point3::from(self.centre)).into(),
            yaw: ahead.y.atan2(ahead.x),
            velocity: (turn * Vector2::from(self.velocity)).into(),
            covariance: (turn * Matrix2::from(self.covariance) * turn.transpose()).into(),
            ..*self
        }
    }

    /// The variance of the centre's z in square metres, and the variance of the yaw in square
    /// radians. The yaw is very uncertain if the box is about as long as it is wide.
    pub fn z_and_yaw_variances(&self) -> [f32; 2] {
        let yaw_sigma = (PLACE_SIGMA_M / (self.size[0] - self.size[1]).abs()).min(PI / 2.0);
        [PLACE_SIGMA_M.powi(2), yaw_sigma.powi(2)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_velocity_and_the_covariance_turn_with_the_frame() {
        let object = Object {
            id: 0,
            class: 0,
            score: 0.0,
            centre: [0.0; 3],
            size: [0.0; 3],
            yaw: 0.0,
            velocity: [2.0, 0.0],
            age: 0.0,
            is_moving: false,
            is_relative: false,
            covariance: [[4.0, 0.0], [0.0, 1.0]],
        };
        let turned = object.moved(&Pose::rotation(Vector3::z() * std::f64::consts::FRAC_PI_2));
        assert_eq!(turned.velocity.map(f32::round), [0.0, 2.0]);
        assert_eq!(turned.covariance.map(|row| row.map(f32::round)), [[1.0, 0.0], [0.0, 4.0]]);
    }
}
