//! The elevation of the ground in each polar cell.
//!
//! Each column is walked outwards to find samples of the ground, and the heights between the
//! samples are interpolated. Then narrow, abrupt rises are removed along each row, because they are
//! objects that were mistaken for ground.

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

/// Past the last sample, the ground may rise at this slope without being seen.
const UNSEEN_SLOPE: f32 = 0.06;
/// The slope of a hill is measured over at least this distance, so that a kerb is not mistaken for
/// a hill.
const HILL_RUN_M: f32 = 4.0;

/// The ground in one polar cell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Height {
    /// The z that is interpolated between the samples. Past the last sample it stays level.
    pub filled: f32,
    /// How much higher than `filled` the ground may be. It is 0 up to the last sample.
    pub uncertainty: f32,
    /// How much higher than `filled` the ground is past the last sample, if it keeps its slope.
    pub climb: f32,
    /// The highest z that the ground can have, after objects have been removed.
    pub bare: f32,
    /// As `bare`, but rising no faster than the robot can climb. The height of a step is measured
    /// from this z.
    pub foot: f32,
}

#[derive(Default)]
pub struct Elevation {
    /// One entry for each polar cell.
    pub heights: Vec<Height>,
    /// The ground samples of each column, in order of range.
    pub samples: Vec<Vec<Sample>>,
    /// The nearest drop in each column.
    pub drops: Vec<Option<Drop>>,
    /// For each return of the polar grid, whether its ray seems to have passed under ground that
    /// was seen. Such a return is a reflection.
    pub is_mirrored: Vec<bool>,
    /// How much neighbouring ground returns differ in height because of grass or noise, in metres.
    pub roughness: f32,
}

/// The range of the middle of each row.
pub fn row_ranges() -> [f32; ROWS] {
    array::from_fn(|row| range_of(row as f32 + 0.5))
}

impl Elevation {
    /// `remembered_height` gives the ground's z at a position from earlier scans, or NaN.
    pub fn estimate(
        polar: &Polar,
        limits: Limits,
        remembered_height: &(impl Fn(Xy) -> f32 + Sync),
    ) -> Self {
        let mut heights = vec![Height::default(); COLUMNS * ROWS];
        let mut is_mirrored = vec![false; polar.returns.len()];
        let ranges = row_ranges();

        let columns = (polar.by_column(&mut is_mirrored), heights.par_chunks_mut(ROWS));
        let walked = columns.into_par_iter().enumerate().map(|(column, (is_mirrored, heights))| {
            let place = polar.along(column);
            let samples =
                walk(polar, column, limits, |range| remembered_height(place(range)), is_mirrored);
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

/// Sets `filled`, `uncertainty` and `climb` in each row of a column, from the column's samples.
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

/// Sets `bare` and `foot` in each row of a column. `opened` gives the height of each row after
/// narrow rises have been removed.
fn find_feet(
    opened: impl Iterator<Item = f32>,
    ranges: &[f32; ROWS],
    limits: Limits,
    heights: &mut [Height],
) {
    // The error counts twice: once for the ground's slope, and once for the lidar's attitude.
    let max_slope = limits.max_slope + 2.0 * SLOPE_ERROR;
    let mut bare = f32::MIN;
    let mut foot = f32::INFINITY;
    let mut last_range = 0.0;
    for ((height, opened), &range) in heights.iter_mut().zip(opened).zip(ranges) {
        // The opening also removes a narrow walkway with a lower floor on both sides. Unlike an
        // object, a walkway is no higher than the ground before it, so this restores it.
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

    /// The `foot` at a range of 6 m. `filled` and `opened` give the height at each range, before
    /// and after the opening.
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
