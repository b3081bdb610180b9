//! Finds a pose for which there is no good guess, by starting the registration from many.

use nalgebra::Vector3;
use rayon::prelude::*;

use super::{
    local_map::LocalMap,
    registration::{Registration, register},
};
use crate::frame::Pose;

/// A registration finds its way from about half a step of either kind.
const SHIFT_STEP_M: f64 = 2.5;
const TURN_STEP_RAD: f64 = 0.17;
/// Reaches 15 m/s at 2 Hz, and 60 m/s at 10 Hz.
const MAX_SHIFT_STEPS: i32 = 3;
/// Along z, only a drone is fast.
const SHIFT_AXES: [usize; 2] = [0, 1];
const WIDE_ERROR_M: f32 = 1.0;

/// The best fit around `centre`.
pub fn search(map: &LocalMap, points: &[Vector3<f32>], centre: &Pose) -> Registration {
    let mut steps = vec![Pose::identity()];
    for sign in [-1.0, 1.0] {
        for axis in 0..3 {
            steps.push(Pose::rotation(Vector3::ith(axis, sign * TURN_STEP_RAD)));
        }
        for axis in SHIFT_AXES {
            for count in 1..=MAX_SHIFT_STEPS {
                steps.push(Vector3::ith(axis, sign * f64::from(count) * SHIFT_STEP_M).into());
            }
        }
    }
    let trials: Vec<_> =
        steps.par_iter().map(|step| register(map, points, centre * step, WIDE_ERROR_M)).collect();
    // Of equal ones the last wins, and that should be the nearest.
    let best = trials.into_iter().rev().max_by(|a, b| a.score.total_cmp(&b.score));
    best.expect("there are starts")
}
