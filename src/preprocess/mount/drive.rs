//! Learns about the ground from the robot's motion. A plane in a scan may be any surface, but the
//! surface that the robot has driven over is certainly its ground.

use std::{collections::VecDeque, f64::consts::FRAC_PI_2, time::Duration};

use nalgebra::{Point3, UnitQuaternion, Vector3};

use crate::{
    frame::{Pose, Twist},
    preprocess::sample::median,
};

/// After each stretch of this length, the returns are stored and the height is measured.
const STRETCH_M: f64 = 1.0;
/// The number of stretches that are stored. A lidar that sees the ground at all sees some of it
/// within this distance.
const STRETCHES: usize = 12;
/// Earlier returns within this horizontal distance of the lidar are from the ground under it.
const FOOT_RADIUS_M: f32 = 0.5;
/// A vehicle can rotate by this much only about the vertical.
const TURN_RAD: f64 = 1.2;
/// The largest angle between a vehicle's direction of travel and its ground. The axis of its turns
/// is within twice this angle of the ground's normal.
const MAX_CLIMB_RAD: f64 = 0.25;

#[derive(Default)]
pub struct Drive {
    /// The distance driven while the pose was known, in metres.
    pub metres: f64,
    time: Duration,
    /// The pose of the survey frame, integrated from the velocity.
    pose: Pose,
    /// The pose at the start of the current stretch.
    stretch_start: Pose,
    /// The direction of travel in the last completed stretch, in the survey frame.
    heading: Option<Vector3<f64>>,
    /// Whether the robot has driven along the ground that is in use.
    has_followed_ground: bool,
    /// The axis of the robot's turns. It points either up or down.
    pub turn_axis: Option<Vector3<f64>>,
    /// The distance driven, the pose and the sampled returns at the end of each stretch.
    stretches: VecDeque<(f64, Pose, Vec<[f32; 3]>)>,
}

impl Drive {
    /// Integrates the vehicle's `velocity` up to `time`. `to_vehicle` transforms the survey frame
    /// to the vehicle's frame.
    pub fn advance(&mut self, time: Duration, velocity: Option<Twist>, to_vehicle: &Pose) {
        let seconds = time.saturating_sub(std::mem::replace(&mut self.time, time)).as_secs_f64();
        let Some(velocity) = velocity else {
            self.pose = Pose::identity();
            self.stretch_start = Pose::identity();
            self.stretches.clear();
            return;
        };
        let step = velocity.over(seconds);
        self.metres += step.translation.vector.xy().norm();
        self.pose *= to_vehicle.inv_mul(&step) * to_vehicle;
        let way_back = self.pose.inv_mul(&self.stretch_start).translation.vector;
        if way_back.norm() > STRETCH_M {
            self.heading = Some(-way_back.normalize());
            self.stretch_start = self.pose;
        }
        if self.pose.rotation.angle() > TURN_RAD && self.has_driven() {
            self.turn_axis = self.pose.rotation.axis().map(|axis| axis.into_inner());
        }
    }

    /// Whether the robot's motion rules out a ground that has this `levelling`. A vehicle moves
    /// parallel to its ground, and turns about the ground's normal.
    pub fn rules_out(&self, levelling: &UnitQuaternion<f64>) -> bool {
        let elevation = |direction: Vector3<f64>| (levelling * direction).z.abs().min(1.0).asin();
        let climbs = self.heading.is_some_and(|heading| elevation(heading) > MAX_CLIMB_RAD);
        let tumbles =
            self.turn_axis.is_some_and(|it| elevation(it) < FRAC_PI_2 - 2.0 * MAX_CLIMB_RAD);
        // A robot that has once driven along this ground may later climb stairs or ride in a lift.
        (climbs && !self.has_followed_ground) || tumbles
    }

    pub fn has_driven(&self) -> bool {
        self.heading.is_some()
    }

    /// Records that driving does not rule out the ground that is in use.
    pub fn accept_ground(&mut self) {
        self.has_followed_ground |= self.has_driven();
    }

    /// Measures the origin's height above the ground in metres, from the earlier returns that are
    /// now under the lidar. It gives a result only at the end of a stretch.
    pub fn height(&mut self, returns: &[[f32; 3]], levelling: &UnitQuaternion<f64>) -> Option<f64> {
        if self.stretches.back().is_some_and(|(then, ..)| self.metres < then + STRETCH_M) {
            return None;
        }
        let mut depths = Vec::new();
        for (_, pose, earlier) in &self.stretches {
            let to_here = (levelling * self.pose.inv_mul(pose)).cast::<f32>();
            let here = earlier.iter().map(|&at| to_here * Point3::from(at));
            let under = here.filter(|at| at.xy().coords.norm() < FOOT_RADIUS_M && at.z < 0.0);
            depths.extend(under.map(|at| -at.z));
        }
        if self.stretches.len() == STRETCHES {
            self.stretches.pop_front();
        }
        self.stretches.push_back((self.metres, self.pose, returns.to_vec()));
        // Fewer returns could all be from a person who crossed the path.
        (depths.len() >= 3).then(|| f64::from((median(depths.into_iter()) * 1e3).round()) / 1e3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn driving_rules_out_a_bank_ahead_and_turning_a_wall_alongside() {
        let [bank, wall] = [[0.0, 0.5], [FRAC_PI_2, 0.0]]
            .map(|[roll, pitch]| UnitQuaternion::from_euler_angles(roll, pitch, 0.0));
        let ruled_out = |turn_rate: f64| {
            let (mut drive, linear) = (Drive::default(), Vector3::x());
            for tenths in 0..30 {
                let velocity = Twist { linear, angular: Vector3::z() * turn_rate };
                drive.advance(
                    Duration::from_millis(100 * tenths),
                    Some(velocity),
                    &Pose::identity(),
                );
            }
            [UnitQuaternion::identity(), bank, wall].map(|it| drive.rules_out(&it))
        };
        assert_eq!(ruled_out(0.0), [false, true, false]);
        assert_eq!(ruled_out(0.5), [false, true, true]);
    }

    #[test]
    fn the_height_is_that_over_the_walkway_and_not_over_the_floor_beside_it() {
        let walkway = (0..8u8).map(|at| [3.0 + 0.25 * f32::from(at), 0.0, -0.8]);
        let floor = (0..40u8).map(|at| [0.25 * f32::from(at), 2.0, -1.8]);
        let returns = Vec::from_iter(walkway.chain(floor));
        let (mut drive, velocity) =
            (Drive::default(), Twist { linear: Vector3::x(), ..Twist::default() });
        let mut height_after = |seconds| {
            drive.advance(Duration::from_secs(seconds), Some(velocity), &Pose::identity());
            drive.height(&returns, &UnitQuaternion::identity())
        };
        assert_eq!([0, 1, 2, 4].map(&mut height_after), [None, None, None, Some(0.8)]);
    }
}
