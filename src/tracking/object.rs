//! A track as it is published.

use std::{f32::consts::PI, time::Duration};

use nalgebra::{Isometry2, Matrix2, Point2, Point3, Vector2, Vector3};

use super::{measurement::PLACE_SIGMA_M, track::Track};
use crate::{frame::Pose, map::RANGE_NOISE_M};

/// A tracked, upright box.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Object {
    /// From 1.
    pub id: u16,
    /// An index into the model's classes, or 255 for what moves and is of no movable class.
    pub class: u8,
    /// The probability that it is a movable thing.
    pub score: f32,
    /// In metres.
    pub centre: [f64; 3],
    /// Length, width and height.
    pub size: [f32; 3],
    /// Of its length, in radians about z.
    pub yaw: f32,
    /// Metres a second, along x and y. It is 0 unless the object `is_moving`.
    pub velocity: [f32; 2],
    /// Seconds since it was first seen.
    pub age: f32,
    /// Whether several scans have confirmed that it moves.
    pub is_moving: bool,
    /// Whether the robot's pose is unknown, so that `velocity` is relative to the robot.
    pub is_relative: bool,
    /// Of x and y, in square metres.
    pub covariance: [[f32; 2]; 2],
}

impl Object {
    /// In the frame of a vehicle at `place`.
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
            // A single flat side has no depth, and a viewer would not draw its box.
            size: [length, width, seen.heights.length()].map(|it| it.max(5.0 * RANGE_NOISE_M)),
            yaw: seen.footprint.yaw + motion.rotation.angle(),
            velocity: if track.is_moving { velocity.into() } else { [0.0; 2] },
            age: time.saturating_sub(track.born).as_secs_f32(),
            is_moving: track.is_moving,
            is_relative,
            covariance: covariance.cast::<f32>().into(),
        }
    }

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

    /// The variances of its z in square metres, and of its yaw in square radians. A box that is
    /// about as long as it is wide has no heading.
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
        let (id, class, score, centre, size, yaw, age, is_moving, is_relative) = Default::default();
        let (velocity, covariance) = ([2.0, 0.0], [[4.0, 0.0], [0.0, 1.0]]);
        let object = Object {
            id,
            class,
            score,
            centre,
            size,
            yaw,
            velocity,
            age,
            is_moving,
            is_relative,
            covariance,
        };
        let turned = object.moved(&Pose::rotation(Vector3::z() * std::f64::consts::FRAC_PI_2));
        assert_eq!(turned.velocity.map(f32::round), [0.0, 2.0]);
        assert_eq!(turned.covariance.map(|row| row.map(f32::round)), [[1.0, 0.0], [0.0, 4.0]]);
    }
}
