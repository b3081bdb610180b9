//! Finds where the ground falls away: stairs, a dock, a trench, a manhole, or too steep a slope.

use super::{
    Limits,
    polar::{Polar, SAME_RING, columns_around},
    walk::{MEMORY_REACH, SLOPE_ERROR, SLOPE_RUN, Sample},
};

/// A gap between samples is a shadow if this share of it is owed to the fall.
const SHADOW_SHARE: f32 = 0.4;
/// Metres. Ground that is hidden for longer, up to a wall, is more likely a ramp than a hole.
const MAX_HOLE_LENGTH: f32 = 5.0;
/// Metres by which a fall must exceed the robot's step, for the noise of two heights.
const MARGIN: f32 = 0.02;

#[derive(Debug, Clone, Copy)]
pub struct Drop {
    /// The last ground before it.
    pub edge: Sample,
    /// The range at which a ray of this scan passed down through the ground's level.
    pub void: Option<f32>,
}

/// The first in a column. `level` gives a sample's height without any object that it lies on.
pub fn find_drop(
    polar: &Polar,
    columns: &[Vec<Sample>],
    column: usize,
    level: impl Fn(&Sample) -> f32,
    limits: Limits,
) -> Option<Drop> {
    let samples = &columns[column];
    // The fall since `edge` that no drivable slope explains.
    let (mut edge, mut unexplained) = (samples[0], 0.0);
    // The last sample that is no reflection.
    let mut last = 0;
    for (index, &far) in samples.iter().enumerate().skip(1) {
        let near = Sample { z: level(&samples[last]), ..samples[last] };
        if unexplained <= 0.0 {
            (edge, unexplained) = (near, 0.0);
        }
        if edge.range > MEMORY_REACH {
            break;
        }
        let (fall, run) = (near.z - far.z, far.range - near.range);
        let crossing = |z: f32| (z - polar.origin[2]) / polar.slope_to(far.range, far.z);
        let is_shadow =
            fall > limits.min_height && far.range - crossing(near.z) > SHADOW_SHARE * run;
        let slope = match is_shadow {
            true => slope_in_shadow(&samples[..=last], &samples[index..], limits),
            false => limits.max_slope,
        };
        let with_far = unexplained + fall - slope * run;
        if with_far <= limits.min_height + MARGIN {
            (last, unexplained) = (index, with_far);
        } else if !is_mirrored(polar, columns, column, &far) {
            let void = Some(crossing(edge.z))
                .filter(|range| far.is_fresh && (0.0..far.range).contains(range));
            return Some(Drop { edge, void });
        }
    }
    None
}

/// Hidden ground is taken to fall as steeply as the ground before it or after it does.
fn slope_in_shadow(before: &[Sample], after: &[Sample], limits: Limits) -> f32 {
    let (edge, landing) = (&before[before.len() - 1], &after[0]);
    let descent = |from: &Sample, to: &Sample| (from.z - to.z) / (to.range - from.range);
    let earlier = before.iter().rfind(|it| it.range < edge.range - SLOPE_RUN);
    let later = after.iter().find(|it| it.range > landing.range + SLOPE_RUN && it.is_bare);
    let is_hole = !landing.is_bare && landing.range - edge.range < MAX_HOLE_LENGTH;
    let onward = match later {
        _ if is_hole => 0.0,
        Some(later) if landing.is_bare => descent(landing, later),
        _ => limits.max_slope,
    };
    let slope = earlier.map_or(0.0, |earlier| descent(earlier, edge)).max(onward);
    (slope + SLOPE_ERROR).clamp(SLOPE_ERROR, limits.max_slope.max(SLOPE_ERROR))
}

/// A polished floor mirrors some rays, while others beside them show that it is whole.
fn is_mirrored(polar: &Polar, columns: &[Vec<Sample>], column: usize, landing: &Sample) -> bool {
    let slope = polar.slope_to(landing.range, landing.z);
    columns_around(column, 2).filter(|&other| other != column).any(|other| {
        let nearer = columns[other].iter().take_while(|it| it.range < landing.range);
        nearer
            .filter(|it| {
                it.is_fresh && it.is_bare && it.z > landing.z + 0.1 && it.z < 0.3 + 0.1 * it.range
            })
            .any(|it| polar.slope_to(it.range, it.z) > slope - SAME_RING / 2.0)
    })
}

/// Leaves out each drop that no column beside it shares.
pub fn keep_shared(drops: &[Option<Drop>]) -> Vec<Option<Drop>> {
    const BESIDE: usize = 2;
    const SAME_EDGE: f32 = 1.0;
    let is_shared = |column: usize, drop: &Drop| {
        let others = columns_around(column, BESIDE).filter_map(|other| drops[other]);
        others.filter(|other| (other.edge.range - drop.edge.range).abs() < SAME_EDGE).count() > 1
    };
    drops.iter().enumerate().map(|(column, drop)| drop.filter(|it| is_shared(column, it))).collect()
}
