//! The elevation of the ground in each polar cell.
//!
//! Each column is walked outwards for its ground, and filled in between. Narrow, abrupt rises are
//! then taken off along each row: they are things that passed for ground.

use std::array;

use rayon::prelude::*;

use super::{
    Limits,
    drops::{Drop, agreed_drops, find_drop},
    opening::without_objects,
    roughness::roughness_of,
    walk::{SLOPE_ERROR, Sample, walk},
};
use crate::map::polar::{COLUMNS, Polar, ROWS, Xy, cell, range_of};

/// Past the last sample, the ground may rise by this for each metre.
const UNSEEN_SLOPE: f32 = 0.06;
/// A hill's slope is taken over at least this run, so that a kerb does not pass for one.
const HILL_RUN_M: f32 = 4.0;

/// The ground in one polar cell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Height {
    /// Through the samples.
    pub filled: f32,
    /// How much higher it may be.
    pub uncertainty: f32,
    /// How much higher it is past the last sample, if it climbs on as it did.
    pub climb: f32,
    /// The highest that it can be, without things on it.
    pub bare: f32,
    /// The same, but rising no faster than the robot can climb. A step counts from here.
    pub foot: f32,
}

#[derive(Default)]
pub struct Elevation {
    pub heights: Vec<Height>,
    /// For each column.
    pub samples: Vec<Vec<Sample>>,
    pub drops: Vec<Option<Drop>>,
    /// For each of the polar grid's returns: whether its ray passed under the ground.
    pub is_mirrored: Vec<bool>,
    /// Metres by which neighbouring ground returns differ, by grass or by noise.
    pub roughness: f32,
}

/// Of each row's middle.
pub fn row_ranges() -> [f32; ROWS] {
    array::from_fn(|row| range_of(row as f32 + 0.5))
}

impl Elevation {
    /// `recall` gives the remembered height of a place, or NaN.
    pub fn estimate(polar: &Polar, limits: Limits, recall: &(impl Fn(Xy) -> f32 + Sync)) -> Self {
        let mut heights = vec![Height::default(); COLUMNS * ROWS];
        let mut is_mirrored = vec![false; polar.returns.len()];
        let ranges = row_ranges();

        let columns = (polar.by_column(&mut is_mirrored), heights.par_chunks_mut(ROWS));
        let walked = columns.into_par_iter().enumerate().map(|(column, (is_mirrored, heights))| {
            let place = polar.along(column);
            let samples = walk(polar, column, limits, |range| recall(place(range)), is_mirrored);
            fill(&samples, &ranges, limits, heights);
            samples
        });
        let samples: Vec<_> = walked.collect();

        let rows = ranges.par_iter().enumerate().map(|(row, &range)| {
            without_objects(&array::from_fn(|column| heights[cell(column, row)].highest()), range)
        });
        let opened: Vec<_> = rows.collect();

        let found = heights.par_chunks_mut(ROWS).enumerate().map(|(column, heights)| {
            find_feet(opened.iter().map(|row| row[column]), &ranges, limits, heights);
            let level = |it: &Sample| it.z.min(heights[it.row].foot + limits.min_height / 2.0);
            find_drop(polar, &samples, column, level, limits)
        });
        let drops = agreed_drops(&found.collect::<Vec<_>>());
        Self { roughness: roughness_of(polar, &samples), heights, samples, drops, is_mirrored }
    }
}

impl Height {
    fn highest(&self) -> f32 {
        self.filled + self.uncertainty
    }
}

fn fill(samples: &[Sample], ranges: &[f32; ROWS], limits: Limits, heights: &mut [Height]) {
    for pair in samples.windows(2) {
        let (near, far) = (pair[0], pair[1]);
        heights[near.row].filled = near.z;
        for row in near.row + 1..far.row {
            heights[row].filled = near.z + near.slope_to(&far) * (ranges[row] - near.range);
        }
    }
    let last = samples[samples.len() - 1];
    let before = samples.iter().rfind(|at| at.range < last.range - HILL_RUN_M);
    let slope = before.map_or(0.0, |before| before.slope_to(&last)).clamp(0.0, limits.max_slope);
    for row in last.row..ROWS {
        let past = ranges[row] - ranges[last.row];
        heights[row].filled = last.z;
        heights[row].uncertainty = UNSEEN_SLOPE * past;
        heights[row].climb = slope * past;
    }
}

/// `opened` has the height of each row, with narrow rises taken off.
fn find_feet(
    opened: impl Iterator<Item = f32>,
    ranges: &[f32; ROWS],
    limits: Limits,
    heights: &mut [Height],
) {
    // Both the ground's slope and the lidar's attitude are measured with an error.
    let max_slope = limits.max_slope + 2.0 * SLOPE_ERROR;
    let (mut bare, mut foot, mut last_range) = (f32::MIN, f32::INFINITY, 0.0);
    for ((height, opened), &range) in heights.iter_mut().zip(opened).zip(ranges) {
        // An object stands higher than the ground before it. A narrow walkway does not.
        bare = opened.max(bare.min(height.highest()));
        foot = bare.min(foot + max_slope * (range - last_range));
        last_range = range;
        height.bare = bare;
        height.foot = foot;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::LIMITS;

    /// At 6 m, where each row has this height at its range, and that after the opening.
    fn foot(filled: impl Fn(f32) -> f32, opened: impl Fn(f32) -> f32) -> f32 {
        let ranges = row_ranges();
        let mut heights = ranges.map(|range| Height { filled: filled(range), ..Height::default() });
        find_feet(ranges.into_iter().map(opened), &ranges, LIMITS, &mut heights);
        heights[30].foot
    }

    #[test]
    fn the_foot_follows_a_ramp_at_the_limit_and_stays_under_a_bank() {
        let slope = |grade: f32| move |range: f32| grade * (range - 3.1).max(0.0);
        assert!((foot(slope(0.21), slope(0.21)) - 0.63).abs() < 1e-3);
        assert!(foot(slope(0.4), slope(0.4)) < 1.2 - LIMITS.min_height);
    }

    #[test]
    fn a_walkway_is_no_object_though_the_floor_on_both_sides_is_lower() {
        assert_eq!(foot(|_| 0.0, |range| if range < 2.0 { 0.0 } else { -1.0 }), 0.0);
    }
}
