//! Takes things that passed for ground off a ring of heights, with a morphological filter.

use std::array;

use super::{FLUSH_M, walk::MAX_OBJECT_WIDTH_M};
use crate::map::{
    polar::{COLUMNS, column_width},
    sensor::RANGE_NOISE_M,
};

/// A narrower rise is no speed bump, however gentle its sides look.
const MIN_BUMP_WIDTH_M: f32 = 0.9;
/// The side of a speed bump or a hump is less steep.
const MAX_BUMP_SLOPE: f32 = 0.25;
/// Close to the lidar, no window is wider than this. The rest of the ring shows the ground there.
const MAX_WINDOW_COLUMNS: usize = 61;

/// Takes off what is small, and what is wider and has a steep side.
pub fn without_objects(heights: &[f32; COLUMNS], range: f32) -> [f32; COLUMNS] {
    let mut bare = opening(heights, MAX_OBJECT_WIDTH_M / column_width(range));
    let steep = RANGE_NOISE_M.midpoint(FLUSH_M) + MAX_BUMP_SLOPE * column_width(range);
    let is_steep = |column: usize| {
        (heights[column % COLUMNS] - heights[(column + COLUMNS - 1) % COLUMNS]).abs() > steep
    };
    // From a column that the opening leaves alone, so that no rise is cut in two.
    let mut column = (0..COLUMNS).find(|&column| heights[column] == bare[column]).unwrap_or(0);
    let end = column + COLUMNS;
    while column < end {
        let first = column;
        while column < end && heights[column % COLUMNS] - bare[column % COLUMNS] > RANGE_NOISE_M {
            column += 1;
        }
        if column > first && !(first..=column).any(is_steep) {
            (first..column).for_each(|column| bare[column % COLUMNS] = heights[column % COLUMNS]);
        }
        column += 1;
    }
    let without_small = opening(heights, MIN_BUMP_WIDTH_M / column_width(range));
    array::from_fn(|column| bare[column].min(without_small[column]))
}

/// Morphological opening: takes off the rises that are narrower than `columns`. Slopes and steps stay.
fn opening(ring: &[f32; COLUMNS], columns: f32) -> [f32; COLUMNS] {
    let window = (columns as usize | 1).clamp(3, MAX_WINDOW_COLUMNS);
    let lowest = sliding(ring, window, |a, b| if a < b { a } else { b });
    sliding(&lowest, window, |a, b| if a > b { a } else { b })
}

/// `pick` over the odd `window` around each value of a ring, by doubling.
fn sliding(ring: &[f32; COLUMNS], window: usize, pick: impl Fn(f32, f32) -> f32) -> [f32; COLUMNS] {
    let half = window / 2;
    let mut values = [0.0; COLUMNS + MAX_WINDOW_COLUMNS];
    values[..half].copy_from_slice(&ring[COLUMNS - half..]);
    values[half..][..COLUMNS].copy_from_slice(ring);
    values[half + COLUMNS..][..half].copy_from_slice(&ring[..half]);
    let mut covered = 1;
    while covered < window {
        let shift = covered.min(window - covered);
        let earlier = values;
        for (value, &ahead) in values.iter_mut().zip(&earlier[shift..]) {
            *value = pick(*value, ahead);
        }
        covered += shift;
    }
    array::from_fn(|column| values[column])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In the middle of a rise 6 m away, where a column is 10 cm wide. It lies across the seam.
    fn top_left(height_at: impl Fn(f32) -> f32) -> f32 {
        let ring = array::from_fn(|column| height_at(column.min(COLUMNS - column) as f32 / 10.0));
        without_objects(&ring, 5.73)[0]
    }

    #[test]
    fn a_pallet_is_taken_off_and_a_hump_and_a_platform_stay() {
        let block = |half_width: f32| move |aside: f32| if aside < half_width { 0.15 } else { 0.0 };
        assert_eq!([top_left(block(0.6)), top_left(block(2.0))], [0.0, 0.15]);
        assert!(top_left(|aside| (0.2 - 0.18 * aside).clamp(0.0, 0.1)) > 0.09);
    }
}
