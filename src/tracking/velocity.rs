//! An object's velocity from its recent observations.

use std::time::Duration;

use nalgebra::Vector2;

use super::boxes::{Xy, axes, dot, ends_along};
use crate::network::Category;

/// An outline's ends wander this far with no motion at all.
const OUTLINE_NOISE: f32 = 0.2;

/// In the frame of the tracks.
pub struct Observation {
    pub time: Duration,
    pub centroid: Vector2<f64>,
    /// From the centroid.
    pub outline: Vec<Xy>,
}

/// The median of the velocities that lead from each earlier observation to the latest. `None`
/// until there are two of them.
pub fn estimate(
    earlier: &[Observation],
    latest: &Observation,
    category: Category,
    yaw: f32,
) -> Option<Vector2<f64>> {
    let earlier = || earlier.iter().filter(|observation| observation.time < latest.time);
    let speed_along = |axis: Xy| {
        let speed = |observation: &Observation| {
            let shift = dot((latest.centroid - observation.centroid).cast::<f32>().into(), axis);
            let moved = match category {
                Category::Vehicle => moved_as_a_whole(observation, latest, axis, shift),
                _ => shift,
            };
            moved / (latest.time - observation.time).as_secs_f32()
        };
        let mut speeds: Vec<_> = earlier().map(speed).collect();
        speeds.sort_unstable_by(f32::total_cmp);
        let middle = speeds.len() / 2;
        let speed = lesser(speeds[(speeds.len() - 1) / 2], speeds[middle]);
        Vector2::from(axis).cast::<f64>() * f64::from(speed)
    };
    (earlier().count() >= 2).then(|| axes(yaw).into_iter().map(speed_along).sum())
}

/// When more of a parked car comes into view, its centroid and one end move, but not both ends.
fn moved_as_a_whole(from: &Observation, to: &Observation, axis: Xy, centroid_shift: f32) -> f32 {
    let [before, after] = [from, to].map(|observation| ends_along(&observation.outline, axis));
    let [low, high] = [0, 1].map(|end| centroid_shift + after[end] - before[end]);
    let least = lesser(low, high);
    let most = low + high - least;
    match least.abs() {
        ..=OUTLINE_NOISE => 0.0,
        // A moving car's far end lags, as more of it comes into view or less.
        metres if 2.0 * metres > most.abs() => most,
        _ => least,
    }
}

/// The one that is nearer to 0, or 0 if their signs differ.
fn lesser(a: f32, b: f32) -> f32 {
    if a * b <= 0.0 { 0.0 } else { a.abs().min(b.abs()).copysign(a) }
}
