//! Detects a ride in a lift (an elevator).
//!
//! A ground robot can only gain height by driving up a slope. Any other change of height that the
//! scans do not confirm is either drift of the given odometry, or a ride in a lift.

use std::time::Duration;

use nalgebra::Matrix6;

use crate::{config::Config, frame::Pose};

/// A robot that has risen or sunk by this much within about `RIDE_S` is on another floor.
const FLOOR_HEIGHT_M: f64 = 1.5;
/// The time constant with which `Lift::climb` decays, so that slow drift does not add up.
const RIDE_S: f64 = 5.0;
/// A larger rise in one frame is a jump of the odometry.
const MAX_RISE_M: f64 = 0.5;
/// The scans confirm the height if its standard deviation is below this threshold.
const MAX_CONFIRMED_SIGMA_M: f64 = 0.05;

#[derive(Default)]
pub struct Lift {
    /// The recent change of height that driving does not explain, in metres.
    climb: f64,
    last_time: Duration,
}

impl Lift {
    /// Removes the unexplained change of height from `step`, which leaves the motion over the
    /// ground. Returns whether the robot has changed floors.
    pub fn take_rise_from(
        &mut self,
        step: &mut Pose,
        covariance: &Matrix6<f64>,
        time: Duration,
        config: &Config,
    ) -> bool {
        self.climb *= (-time.abs_diff(self.last_time).as_secs_f64() / RIDE_S).exp();
        self.last_time = time;
        if covariance.m33 < MAX_CONFIRMED_SIGMA_M.powi(2) {
            return false;
        }
        let steepest = config.obstacles.max_slope * step.translation.vector.xy().norm();
        let rise = step.translation.z - step.translation.z.clamp(-steepest, steepest);
        step.translation.z -= rise;
        if rise.abs() < MAX_RISE_M {
            self.climb += rise;
        }
        let has_changed_floor = self.climb.abs() > FLOOR_HEIGHT_M;
        if has_changed_floor {
            self.climb = 0.0;
        }
        has_changed_floor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repeats `step` for 30 frames. Returns the number of floor changes, and the rise that is left
    /// in the last step.
    fn ride(step: Pose, sigma: f64) -> (usize, f64) {
        let (mut lift, covariance) = (Lift::default(), Matrix6::identity() * sigma * sigma);
        let (mut changes, mut left) = (0, step);
        for frame in 0..30 {
            left = step;
            let time = Duration::from_millis(100) * frame;
            changes +=
                usize::from(lift.take_rise_from(&mut left, &covariance, time, &Config::default()));
        }
        (changes, left.translation.z)
    }

    #[test]
    fn only_a_rise_that_neither_driving_nor_the_scans_explain_is_a_lift() {
        assert_eq!(ride(Pose::translation(0.0, 0.0, 0.1), 0.1), (1, 0.0));
        assert_eq!(ride(Pose::translation(0.0, 0.0, -0.005), 0.1), (0, 0.0));
        assert_eq!(ride(Pose::translation(1.0, 0.0, 0.1), 0.1), (0, 0.1));
        assert_eq!(ride(Pose::translation(0.0, 0.0, 0.1), 0.01), (0, 0.1));
    }
}
