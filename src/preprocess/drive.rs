//! The ground that the robot has driven over. Unlike any plane in a scan, it is surely its own.

use std::{collections::VecDeque, time::Duration};

use nalgebra::{Point3, UnitQuaternion};

use super::sample::median;
use crate::frame::{Pose, Twist};

/// The ground is noted, and looked up, after each such stretch.
const STRETCH_M: f64 = 1.0;
/// No lidar that sees the ground first sees it farther away than so many stretches.
const STRETCHES: usize = 12;
/// Returns that lay this close to the lidar's foot are of the ground under it.
const FOOT_RADIUS_M: f32 = 0.5;

#[derive(Default)]
pub struct Drive {
    /// Metres driven while the pose was known.
    pub metres: f64,
    time: Duration,
    /// Of the frame that the returns are given in.
    pose: Pose,
    /// The metres driven, the pose and the near returns, at the end of each stretch.
    notes: VecDeque<(f64, Pose, Vec<[f32; 3]>)>,
}

impl Drive {
    /// `velocity` is the vehicle's, and `to_vehicle` leads from the frame of the returns to its frame.
    pub fn advance(&mut self, time: Duration, velocity: Option<Twist>, to_vehicle: &Pose) {
        let seconds = time.saturating_sub(std::mem::replace(&mut self.time, time)).as_secs_f64();
        let Some(velocity) = velocity else { return self.notes.clear() };
        let step = velocity.over(seconds);
        self.metres += step.translation.vector.xy().norm();
        self.pose *= to_vehicle.inv_mul(&step) * to_vehicle;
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
    use nalgebra::Vector3;

    use super::*;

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
