//! The ground that the robot has driven over. Unlike any plane in a scan, it is surely its own.

use std::{collections::VecDeque, f64::consts::FRAC_PI_2, time::Duration};

use nalgebra::{Point3, UnitQuaternion, Vector3};

use crate::{
    frame::{Pose, Twist},
    preprocess::sample::median,
};

/// The ground is noted, and looked up, after each such stretch.
const STRETCH_M: f64 = 1.0;
/// No lidar that sees the ground first sees it farther away than so many stretches.
const STRETCHES: usize = 12;
/// Returns that lay this close to the lidar's foot are of the ground under it.
const FOOT_RADIUS_M: f32 = 0.5;
/// Only a turn about the vertical is as large as this.
const TURN_RAD: f64 = 1.2;
/// A vehicle's way leaves its ground by less than this, and the axis of its turns is off by less
/// than twice this.
const MAX_CLIMB_RAD: f64 = 0.25;

#[derive(Default)]
pub struct Drive {
    /// Metres driven while the pose was known.
    pub metres: f64,
    time: Duration,
    /// Of the frame that the returns are given in.
    pose: Pose,
    /// The pose where the current stretch began, and the direction of the one before.
    stretch_start: Pose,
    heading: Option<Vector3<f64>>,
    /// Whether the robot has driven along the ground that is in use.
    has_followed_ground: bool,
    /// Of the robot's turns. It points up or down.
    pub turn_axis: Option<Vector3<f64>>,
    /// The metres driven, the pose and the near returns, at the end of each stretch.
    notes: VecDeque<(f64, Pose, Vec<[f32; 3]>)>,
}

impl Drive {
    /// `velocity` is the vehicle's, and `to_vehicle` leads from the frame of the returns to its frame.
    pub fn advance(&mut self, time: Duration, velocity: Option<Twist>, to_vehicle: &Pose) {
        let seconds = time.saturating_sub(std::mem::replace(&mut self.time, time)).as_secs_f64();
        let Some(velocity) = velocity else {
            self.pose = Pose::identity();
            self.stretch_start = Pose::identity();
            return self.notes.clear();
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

    /// Whether the robot cannot be on ground that has this `levelling`. A vehicle moves along its
    /// ground, and turns about its normal.
    pub fn rules_out(&self, levelling: &UnitQuaternion<f64>) -> bool {
        let elevation = |direction: Vector3<f64>| (levelling * direction).z.abs().min(1.0).asin();
        let climbs = self.heading.is_some_and(|heading| elevation(heading) > MAX_CLIMB_RAD);
        let tumbles =
            self.turn_axis.is_some_and(|it| elevation(it) < FRAC_PI_2 - 2.0 * MAX_CLIMB_RAD);
        // Later it may be on stairs, or in a lift.
        (climbs && !self.has_followed_ground) || tumbles
    }

    pub fn has_driven(&self) -> bool {
        self.heading.is_some()
    }

    /// Says that ground is in use which driving does not rule out.
    pub fn accept_ground(&mut self) {
        self.has_followed_ground |= self.has_driven();
    }

    /// At the end of a stretch: how far under the origin the ground lay, as seen on the way here.
    pub fn height(&mut self, returns: &[[f32; 3]], levelling: &UnitQuaternion<f64>) -> Option<f64> {
        if self.notes.back().is_some_and(|(then, ..)| self.metres < then + STRETCH_M) {
            return None;
        }
        let mut depths = Vec::new();
        for (_, pose, earlier) in &self.notes {
            let to_here = (levelling * self.pose.inv_mul(pose)).cast::<f32>();
            let here = earlier.iter().map(|&at| to_here * Point3::from(at));
            let under = here.filter(|at| at.xy().coords.norm() < FOOT_RADIUS_M && at.z < 0.0);
            depths.extend(under.map(|at| -at.z));
        }
        if self.notes.len() == STRETCHES {
            self.notes.pop_front();
        }
        self.notes.push_back((self.metres, self.pose, returns.to_vec()));
        // Fewer may all be of someone who has crossed the way.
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
