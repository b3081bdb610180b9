//! Measures how rough the ground looks, because of grass or the lidar's noise.

use rayon::prelude::*;

use super::walk::{SLOPE_RUN_M, Sample};
use crate::map::polar::Polar;

/// Within this range, nearby columns are so close that their heights differ only by roughness.
const REACH_M: f32 = 7.0;
/// The distance between the columns that are compared. It is more than the width of a tuft of
/// grass.
const COLUMNS_APART: usize = 3;
/// For the absolute value of a normally distributed error, the ratio of the 90th percentile to the
/// median.
const P90_OVER_MEDIAN: f32 = 2.4;

/// Estimates the 90th percentile of the residuals of this scan's ground samples, in metres.
///
/// A residual is the height of a sample above or below the line between two samples of the same
/// ring, one on each side. So a smooth slope has no roughness.
pub fn roughness_of(polar: &Polar, columns: &[Vec<Sample>]) -> f32 {
    let is_used = |it: &&Sample| it.is_fresh && it.is_bare && it.range < REACH_M;
    let ray_of = |it: &Sample| polar.slope_to(it.range, it.z);
    let height_beside = move |middle: &Sample, column: &[Sample]| {
        let by_ring = |it: &Sample| (ray_of(it) - ray_of(middle)).abs();
        let near = column.iter().filter(|it| (it.range - middle.range).abs() < SLOPE_RUN_M);
        near.filter(is_used).min_by(|a, b| by_ring(a).total_cmp(&by_ring(b))).map(|it| it.z)
    };
    let groups = columns.par_chunks_exact(2 * COLUMNS_APART + 1);
    let differences = groups.flat_map_iter(|group| {
        group[COLUMNS_APART].iter().filter(is_used).filter_map(move |middle| {
            let left = height_beside(middle, &group[0])?;
            let right = height_beside(middle, &group[2 * COLUMNS_APART])?;
            Some((left.midpoint(right) - middle.z).abs())
        })
    });
    let mut differences: Vec<f32> = differences.collect();
    if differences.is_empty() {
        return 0.0;
    }
    // The percentile is derived from the median, which a kerb or a parcel does not change.
    let middle = differences.len() / 2;
    P90_OVER_MEDIAN * *differences.select_nth_unstable_by(middle, f32::total_cmp).1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::polar_of;

    #[test]
    fn tufts_are_rough_and_a_camber_is_not() {
        let roughness = |z: fn(u8) -> f32| {
            let columns: Vec<_> = (0..7).map(|column| vec![Sample::seen(4.0, z(column))]).collect();
            roughness_of(&polar_of([]), &columns)
        };
        assert!(roughness(|column| 0.02 * f32::from(column)) < 1e-6);
        assert!(roughness(|column| 0.02 * f32::from(column % 2)) > 0.04);
    }
}
