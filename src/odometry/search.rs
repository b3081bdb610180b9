//! Finds a pose without a good initial guess, by starting the registration from many poses.

use nalgebra::Vector3;
use rayon::prelude::*;

use super::{
    local_map::LocalMap,
    registration::{Registration, register},
};
use crate::frame::Pose;

/// The spacing of the starting poses. A registration converges from about half this far away.
const SHIFT_STEP_M: f64 = 2.5;
const TURN_STEP_RAD: f64 = 0.17;
/// This many steps cover a speed of 15 m/s at 2 Hz, and of 60 m/s at 10 Hz.
const MAX_SHIFT_STEPS: i32 = 3;
/// The search shifts along x and y only, because a ground vehicle does not move fast along z.
const SHIFT_AXES: [usize; 2] = [0, 1];
/// The expected error of a starting pose.
const WIDE_ERROR_M: f32 = 1.0;

/// Returns the best of the registrations that start around `centre`.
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
    // `max_by` returns the last of equal elements. The order is reversed so that the earlier start
    // wins a tie, and `centre` is the earliest.
    let best = trials.into_iter().rev().max_by(|a, b| a.score.total_cmp(&b.score));
    best.expect("there is always at least one starting pose")
}
