//! Finds where the ground falls away: stairs, a dock, a trench, a manhole, or too steep a slope.

use super::{
    Limits, MEMORY_REACH_M,
    walk::{REFLECTION_DEPTH_M, SLOPE_ERROR, SLOPE_RUN_M, Sample},
};
use crate::map::{
    polar::{COLUMNS, Polar, ROW_LENGTH_M, columns_around},
    sensor::{RANGE_NOISE_M, SAME_RING_RAD},
};

/// Two samples that are closer than this have at most one row between them.
pub const MAX_STEP_RUN_M: f32 = 3.0 * ROW_LENGTH_M;
/// A gap between two samples is the shadow of an edge if the fall causes more than this share of
/// its length.
const SHADOW_SHARE: f32 = 0.4;
/// If the ground before a wall is hidden for longer than this, it is more likely a ramp than a
/// hole.
const MAX_HOLE_LENGTH_M: f32 = 5.0;
/// The number of columns on each side that a column is compared with.
const NEIGHBOURS: usize = 2;
/// Two columns have found the same edge if their ranges differ by less than this.
const SAME_EDGE_M: f32 = 1.0;

#[derive(Debug, Clone, Copy)]
pub struct Drop {
    /// The last ground sample before the drop.
    pub edge: Sample,
    /// The range at which a ray of this scan passed down through the ground's level.
    pub void: Option<f32>,
}

/// Finds the nearest drop in a column. `level` gives the z of the ground at a sample, without any
/// object that the sample lies on.
pub fn find_drop(
    polar: &Polar,
    columns: &[Vec<Sample>],
    column: usize,
    level: impl Fn(&Sample) -> f32,
    limits: Limits,
) -> Option<Drop> {
    let samples = &columns[column];
    // `unexplained` is the part of the fall since `edge` that no drivable slope explains.
    let (mut edge, mut unexplained) = (samples[0], 0.0);
    // The index of the latest sample that is not a reflection.
    let mut last = 0;
    for (index, &far) in samples.iter().enumerate().skip(1) {
        let near = Sample { z: level(&samples[last]), ..samples[last] };
        if unexplained <= 0.0 {
            edge = near;
            unexplained = 0.0;
        }
        if edge.range > MEMORY_REACH_M {
            break;
        }
        let (fall, run) = (near.z - far.z, far.range - near.range);
        // The range at which the ray to `far` passes down through a height.
        let crossing = |z: f32| (z - polar.origin[2]) / polar.slope_to(far.range, far.z);
        // Nothing is known about the ground under the lowest beam, so a shorter shadow is enough
        // there.
        let share = if last == 0 { SHADOW_SHARE / 2.0 } else { SHADOW_SHARE };
        let is_abrupt = run < MAX_STEP_RUN_M || far.range - crossing(near.z) > share * run;
        let slope = if fall > limits.min_height && is_abrupt {
            slope_in_shadow(&samples[..=last], &samples[index..], limits)
        } else {
            limits.max_slope
        };
        let with_far = unexplained + fall - slope * run;
        if with_far <= limits.min_height + RANGE_NOISE_M {
            last = index;
            unexplained = with_far;
        } else if !is_mirrored(polar, columns, column, &far) {
            let range = crossing(edge.z);
            let is_void = far.is_fresh && (0.0..far.range).contains(&range);
            let void = if is_void { Some(range) } else { None };
            return Some(Drop { edge, void });
        }
    }
    None
}

/// The downward slope that is assumed for the ground in a shadow. It is the steeper of the slopes
/// before and after the shadow.
fn slope_in_shadow(before: &[Sample], after: &[Sample], limits: Limits) -> f32 {
    let (edge, landing) = (&before[before.len() - 1], &after[0]);
    let earlier = before.iter().rfind(|it| it.range < edge.range - SLOPE_RUN_M);
    let later = after.iter().find(|it| it.range > landing.range + SLOPE_RUN_M && it.is_bare);
    let descent_after = if landing.is_bare {
        later.map_or(limits.max_slope, |later| -landing.slope_to(later))
    } else if landing.range - edge.range < MAX_HOLE_LENGTH_M {
        // The rays land on the far wall of a hole.
        0.0
    } else {
        limits.max_slope
    };
    let descent = earlier.map_or(0.0, |earlier| -earlier.slope_to(edge)).max(descent_after);
    (descent + SLOPE_ERROR).clamp(SLOPE_ERROR, limits.max_slope.max(SLOPE_ERROR))
}

/// Whether `landing` is a reflection. A polished floor mirrors some rays, while the rays in the
/// neighbouring columns hit the floor and show that it has no hole.
fn is_mirrored(polar: &Polar, columns: &[Vec<Sample>], column: usize, landing: &Sample) -> bool {
    let slope = polar.slope_to(landing.range, landing.z);
    let is_floor_over_the_ray = |it: &Sample| {
        it.is_fresh
            && it.is_bare
            && it.z > landing.z + REFLECTION_DEPTH_M
            && polar.slope_to(it.range, it.z) > slope - SAME_RING_RAD / 2.0
    };
    columns_around(column, NEIGHBOURS).filter(|&other| other != column).any(|other| {
        columns[other].iter().take_while(|it| it.range < landing.range).any(is_floor_over_the_ray)
    })
}

/// Compares each column's drop with its neighbours. A drop that no neighbour shares comes from a
/// stray return, and is removed. An edge is continued through a few columns that missed it.
pub fn agreed_drops(drops: &[Option<Drop>]) -> Vec<Option<Drop>> {
    let is_same = |a: &Drop, b: &Drop| (a.edge.range - b.edge.range).abs() < SAME_EDGE_M;
    let if_shared = |column: usize| {
        let drop = drops[column]?;
        let around = columns_around(column, NEIGHBOURS).filter_map(|other| drops[other]);
        (around.filter(|other| is_same(other, &drop)).count() > 1).then_some(drop)
    };
    let shared: Vec<_> = (0..COLUMNS).map(if_shared).collect();
    let from_both_sides = |column: usize| {
        let nearest = |step: usize| {
            (1..=2 * NEIGHBOURS).find_map(|count| shared[(column + count * step) % COLUMNS])
        };
        let (left, right) = (nearest(1)?, nearest(COLUMNS - 1)?);
        is_same(&left, &right).then_some(Drop { void: None, ..left })
    };
    (0..COLUMNS).map(|column| shared[column].or_else(|| from_both_sides(column))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{LIMITS, polar_of};

    fn column(samples: &[[f32; 2]]) -> Vec<Sample> {
        let seen = samples.iter().map(|&[range, z]| Sample::seen(range, z));
        [Sample::default()].into_iter().chain(seen).collect()
    }

    fn edge_of(own: Vec<Sample>, beside: Vec<Sample>) -> Option<f32> {
        let mut columns = vec![beside; COLUMNS];
        columns[0] = own;
        find_drop(&polar_of([]), &columns, 0, |it| it.z, LIMITS).map(|drop| drop.edge.range)
    }

    #[test]
    fn a_kerb_is_a_drop_from_near_and_far_and_a_ramp_is_none() {
        assert_eq!(edge_of(column(&[[0.6, 0.0], [1.1, -0.2], [2.0, -0.2]]), vec![]), Some(0.6));
        assert_eq!(edge_of(column(&[[4.0, 0.0], [5.0, -0.2], [6.0, -0.2]]), vec![]), Some(4.0));
        assert_eq!(edge_of(column(&[[4.0, 0.0], [7.0, -0.45], [9.0, -0.75]]), vec![]), None);
    }

    #[test]
    fn a_level_floor_that_begins_well_below_the_robot_is_past_a_drop() {
        assert_eq!(edge_of(column(&[[4.0, -0.5], [5.0, -0.5]]), vec![]), Some(0.0));
    }

    #[test]
    fn the_far_wall_of_a_trench_shows_it() {
        let mut samples = column(&[[6.0, 0.0], [7.5, -0.2], [8.0, 0.0]]);
        samples[2].is_bare = false;
        assert_eq!(edge_of(samples, vec![]), Some(6.0));
    }

    #[test]
    fn a_reflection_is_not_a_drop_if_other_rays_hit_the_floor() {
        let mirrored = || column(&[[2.0, 0.0], [6.0, -1.0]]);
        assert_eq!(edge_of(mirrored(), vec![]), Some(2.0));
        assert_eq!(edge_of(mirrored(), column(&[[2.0, 0.0], [3.0, 0.0]])), None);
    }

    #[test]
    fn an_isolated_drop_is_removed_and_a_gap_in_an_edge_is_filled() {
        let mut drops = vec![None; COLUMNS];
        for column in [10, 11, 14, 15, 90] {
            drops[column] = Some(Drop { edge: Sample::seen(3.0, 0.0), void: None });
        }
        let agreed = agreed_drops(&drops);
        assert!((0..COLUMNS).filter(|&column| agreed[column].is_some()).eq(10..=15));
    }
}
