//! Removes objects that were mistaken for ground from the heights of one row of the polar grid,
//! with a morphological filter.

use std::array;

use super::{FLUSH_M, walk::MAX_OBJECT_WIDTH_M};
use crate::map::{
    polar::{COLUMNS, column_width},
    sensor::RANGE_NOISE_M,
};

/// A narrower rise is an object and not a speed bump, however gentle its sides look.
const MIN_BUMP_WIDTH_M: f32 = 0.9;
/// The side of a speed bump or a hump is less steep than this.
const MAX_BUMP_SLOPE: f32 = 0.25;
/// The widest window of the filter. It limits the window close to the lidar, where the rest of the
/// row shows the ground.
const MAX_WINDOW_COLUMNS: usize = 61;

/// Removes every rise that is narrower than `MIN_BUMP_WIDTH_M`. Also removes a rise that is
/// narrower than `MAX_OBJECT_WIDTH_M`, if it has a steep side.
pub fn without_objects(heights: &[f32; COLUMNS], range: f32) -> [f32; COLUMNS] {
    let mut bare = opening(heights, MAX_OBJECT_WIDTH_M / column_width(range));
    let steep = RANGE_NOISE_M.midpoint(FLUSH_M) + MAX_BUMP_SLOPE * column_width(range);
    let is_steep = |column: usize| {
        (heights[column % COLUMNS] - heights[(column + COLUMNS - 1) % COLUMNS]).abs() > steep
    };
    // Restore the rises that have no steep side. Start at a column that the opening did not change,
    // so that no rise is cut in two.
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

/// Morphological opening: removes the rises that are narrower than `columns`, and keeps slopes and
/// steps.
fn opening(ring: &[f32; COLUMNS], columns: f32) -> [f32; COLUMNS] {
    let window = (columns as usize | 1).clamp(3, MAX_WINDOW_COLUMNS);
    let lowest = sliding(ring, window, |a, b| if a < b { a } else { b });
    sliding(&lowest, window, |a, b| if a > b { a } else { b })
}

/// Reduces the `window` values around each value of a ring with `pick`. `window` must be odd. Each
/// pass doubles the number of values that are covered.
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

    /// The filtered height in the middle of a rise. The rise is 6 m away, where a column is 10 cm
    /// wide, and it spans the last and the first column.
    fn filtered_height(height_at: impl Fn(f32) -> f32) -> f32 {
        let ring = array::from_fn(|column| height_at(column.min(COLUMNS - column) as f32 / 10.0));
        without_objects(&ring, 5.73)[0]
    }

    #[test]
    fn a_pallet_is_taken_off_and_a_hump_and_a_platform_stay() {
        let block = |half_width: f32| move |aside: f32| if aside < half_width { 0.15 } else { 0.0 };
        assert_eq!([filtered_height(block(0.6)), filtered_height(block(2.0))], [0.0, 0.15]);
        assert!(filtered_height(|aside| (0.2 - 0.18 * aside).clamp(0.0, 0.1)) > 0.09);
    }
}
