//! Finds shores. A shore is where the ground ends and no ray returns from beyond it, as at a quay.

use super::{MEMORY_REACH_M, walk::Sample};
use crate::map::{
    polar::{Polar, ROW_LENGTH_M, ROWS, column_width},
    sensor::SAME_RING_RAD,
};

/// This many rings in a row must have no return, and the ground before them must span as many
/// rings. One or two rings can be lost on any dark patch.
const MIN_RINGS: f32 = 3.0;
/// A shorter stretch with no returns is a puddle.
const MIN_EMPTY_LENGTH_M: f32 = 3.0;
/// This share of the rays before a shore must give a return. In fog or on a wet road, many of those
/// rays are lost too.
const MIN_RETURNED_SHARE: f32 = 0.75;

/// The range of the last ground in a column, if the rays that should land beyond it give no
/// returns.
pub fn find_shore(polar: &Polar, column: usize, samples: &[Sample]) -> Option<f32> {
    let seen = &samples[samples.iter().position(|it| it.is_fresh)?..];
    let is_gap = |pair: &[Sample]| pair[1].range - pair[0].range > MIN_EMPTY_LENGTH_M;
    let last = seen.windows(2).position(is_gap).unwrap_or(seen.len() - 1);
    let shore = &seen[last];
    if shore.range > MEMORY_REACH_M || !shore.is_bare {
        return None;
    }
    let spacing = polar.sensor.ring_spacing_rad;
    let ray_of = |sample: &Sample| polar.slope_to(sample.range, sample.z);
    let last_ring = ray_of(seen[..=last].iter().rfind(|it| it.is_fresh)?);
    // If a ring gives no return from remembered ground, that ground just reflects badly.
    if ray_of(shore) > last_ring + spacing + SAME_RING_RAD {
        return None;
    }

    let past_shore = polar.slope_to(shore.range + ROW_LENGTH_M, shore.z);
    let missing_slopes =
        past_shore.max(ray_of(shore) + SAME_RING_RAD)..ray_of(shore) + MIN_RINGS * spacing;
    let returns = polar.returns_in(column, 0..ROWS);
    if missing_slopes.is_empty()
        || missing_slopes.end > 0.0
        || returns.iter().any(|it| missing_slopes.contains(&it.slope))
    {
        return None;
    }
    let rings = (last_ring - ray_of(&seen[0])) / spacing + 1.0;
    let rays = rings * column_width(1.0) / polar.sensor.ray_spacing_rad;
    let returned =
        returns.iter().filter(|it| it.slope < missing_slopes.start && !it.is_duplicate).count();
    (rings.round() >= MIN_RINGS && returned as f32 > MIN_RETURNED_SHARE * rays)
        .then_some(shore.range)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{AHEAD, at, polar_of};

    /// Finds the shore if only these `rings` hit the ground. Each ring is given by its downward
    /// slope, in hundredths.
    fn shore(rings: &[u8], others: &[[f32; 3]]) -> Option<f32> {
        let ranges = rings.iter().map(|&ring| 100.0 / f32::from(ring));
        let mut polar =
            polar_of(ranges.clone().map(|it| at(it, 0.0, 0)).chain(others.iter().copied()));
        polar.sensor.ray_spacing_rad = column_width(1.0);
        find_shore(&polar, AHEAD, &Vec::from_iter(ranges.map(|range| Sample::seen(range, 0.0))))
    }

    #[test]
    fn ground_that_returns_well_and_then_not_at_all_ends_at_a_shore() {
        assert_eq!(shore(&[24, 23, 22, 21, 20], &[]), Some(5.0));
    }

    #[test]
    fn fog_a_puddle_and_a_shadow_are_no_shore() {
        assert_eq!(shore(&[30, 24, 20], &[]), None);
        assert_eq!(shore(&[24, 23, 22, 21, 20, 15, 12, 9, 8], &[]), None);
        assert_eq!(shore(&[24, 23, 22, 21, 20], &[at(3.0, 0.46, 0)]), None);
    }
}
