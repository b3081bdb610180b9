//! The elevation of the ground in each polar cell.
//!
//! Each column is walked outwards for its ground, and filled in between. Narrow, abrupt rises are
//! then taken off along each row: they are things that passed for ground.

use std::array;

use rayon::prelude::*;

use super::{
    Limits,
    drops::{Drop, find_drop, keep_shared},
    polar::{COLUMNS, Polar, ROWS, Xy, cell, column_width, range_of},
    walk::{MAX_OBJECT_WIDTH, SLOPE_RUN, Sample, walk},
};

/// A narrower rise is no speed bump, however gentle its sides look. In metres.
const MIN_BUMP_WIDTH: f32 = 0.9;
const MAX_OBJECT_WIDTH_IN_COLUMNS: usize = 61;
/// How far the true ground may lie above its estimate, for each metre from the nearest sample:
/// between two of them, and beyond the last.
const UNCERTAINTY_BETWEEN: f32 = 0.01;
const UNCERTAINTY_BEYOND: f32 = 0.06;
/// A hill's slope is taken over at least this run, so that a kerb does not pass for one.
const CLIMB_RUN: f32 = 4.0;
/// Within so many metres, neighbouring columns are near enough to differ only by roughness.
const ROUGHNESS_REACH: f32 = 7.0;

/// A lawn beside a road is rough, and the road is not.
pub const SECTORS: usize = 8;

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
    /// Metres by which neighbouring ground returns differ, by grass or by noise, in each sector.
    pub roughness: [f32; SECTORS],
    /// A buffer, by row and then by column.
    bare: Vec<[f32; COLUMNS]>,
}

/// Of each row's middle.
pub fn row_ranges() -> [f32; ROWS] {
    array::from_fn(|row| range_of(row as f32 + 0.5))
}

impl Elevation {
    /// `recall` gives the remembered height of a place, or NaN.
    pub fn estimate(
        &mut self,
        polar: &Polar,
        limits: Limits,
        recall: &(impl Fn(Xy) -> f32 + Sync),
    ) {
        let Self { heights, samples, drops, is_mirrored, roughness, bare } = self;
        heights.resize(COLUMNS * ROWS, Height::default());
        is_mirrored.resize(polar.returns.len(), false);
        let ranges = row_ranges();
        let columns = (polar.by_column(is_mirrored), heights.par_chunks_mut(ROWS)).into_par_iter();
        let walked = columns.enumerate().map(|(column, (is_mirrored, heights))| {
            let place = polar.along(column);
            let samples = walk(polar, column, limits, |range| recall(place(range)), is_mirrored);
            fill(&samples, &ranges, limits, heights);
            samples
        });
        walked.collect_into_vec(samples);
        let rows = ranges.par_iter().enumerate().map(|(row, &range)| {
            let highest =
                |column| heights[cell(column, row)].filled + heights[cell(column, row)].uncertainty;
            without_objects(&without_pits(&array::from_fn(highest)), range)
        });
        rows.collect_into_vec(bare);
        let found = heights.par_chunks_mut(ROWS).enumerate().map(|(column, heights)| {
            heights.iter_mut().zip(bare.iter()).for_each(|(height, row)| height.bare = row[column]);
            find_feet(&samples[column], &ranges, limits, heights);
            find_drop(
                polar,
                samples,
                column,
                |it| it.z.min(heights[it.row].foot + limits.min_height / 2.0),
                limits,
            )
        });
        *drops = keep_shared(&found.collect::<Vec<_>>());
        let sectors = (&mut roughness[..], samples.par_chunks(COLUMNS / SECTORS)).into_par_iter();
        sectors.for_each(|(roughness, columns)| *roughness = roughness_of(polar, columns));
        // A sector has few samples, and may seem smooth by chance.
        let mut sorted = *roughness;
        sorted.sort_by(f32::total_cmp);
        *roughness = roughness.map(|own| own.max(sorted[SECTORS / 2]));
    }
}

fn fill(samples: &[Sample], ranges: &[f32; ROWS], limits: Limits, heights: &mut [Height]) {
    for pair in samples.windows(2) {
        let (near, far) = (pair[0], pair[1]);
        heights[near.row] = Height { filled: near.z, ..Height::default() };
        let slope = (far.z - near.z) / (far.range - near.range);
        for row in near.row + 1..far.row {
            let (past, short) = (ranges[row] - near.range, far.range - ranges[row]);
            let uncertainty = UNCERTAINTY_BETWEEN * past.min(short);
            heights[row] =
                Height { filled: near.z + slope * past, uncertainty, ..Height::default() };
        }
    }
    let last = samples[samples.len() - 1];
    let before = samples.iter().rfind(|at| at.range < last.range - CLIMB_RUN);
    let slope = before.map_or(0.0, |before| (last.z - before.z) / (last.range - before.range));
    for row in last.row..ROWS {
        let past = ranges[row] - ranges[last.row];
        let climb = slope.clamp(0.0, limits.max_slope) * past;
        heights[row] = Height {
            filled: last.z,
            uncertainty: UNCERTAINTY_BEYOND * past,
            climb,
            ..Height::default()
        };
    }
}

fn find_feet(samples: &[Sample], ranges: &[f32; ROWS], limits: Limits, heights: &mut [Height]) {
    let mut pit_ends = samples.iter().filter(|it| it.ends_pit).map(|it| it.row).peekable();
    let mut reachable = heights[0].bare;
    heights[0].foot = reachable;
    for row in 1..ROWS {
        let (bare, climb) = (heights[row].bare, limits.max_slope * (ranges[row] - ranges[row - 1]));
        reachable = if pit_ends.next_if_eq(&row).is_some() { bare } else { reachable };
        // The foot of a step lies in the cell before as often as in its own.
        heights[row].foot = bare.min(reachable + 0.6 * climb);
        reachable = bare.min(reachable + climb);
    }
}

/// What nine in ten fresh samples stay within, of the line between their ring's samples to either
/// side. A slope is no roughness.
fn roughness_of(polar: &Polar, columns: &[Vec<Sample>]) -> f32 {
    /// Columns, which make more than a tuft's width.
    const APART: usize = 3;
    let is_used = |it: &&Sample| it.is_fresh && it.is_bare && it.range < ROUGHNESS_REACH;
    let slope_of = |it: &Sample| polar.slope_to(it.range, it.z);
    let mut differences = Vec::new();
    for group in columns.windows(2 * APART + 1).step_by(2) {
        let difference = |middle: &Sample| {
            let by_ring = |it: &Sample| (slope_of(it) - slope_of(middle)).abs();
            let beside = |column: usize| {
                let near = group[column]
                    .iter()
                    .filter(is_used)
                    .filter(|it| (it.range - middle.range).abs() < SLOPE_RUN);
                near.min_by(|a, b| by_ring(a).total_cmp(&by_ring(b))).map(|it| it.z)
            };
            Some(((beside(0)? + beside(2 * APART)?) / 2.0 - middle.z).abs())
        };
        differences.extend(group[APART].iter().filter(is_used).filter_map(difference));
    }
    // By the median, which a kerb or a parcel does not move.
    const NINE_IN_TEN: f32 = 2.4;
    let rank = differences.len() / 2;
    if rank < 10 {
        0.0
    } else {
        NINE_IN_TEN * *differences.select_nth_unstable_by(rank, f32::total_cmp).1
    }
}

/// A pit of one column is a stray return.
fn without_pits(ring: &[f32; COLUMNS]) -> [f32; COLUMNS] {
    let at = |column: usize| ring[column % COLUMNS];
    array::from_fn(|column| ring[column].max(at(column + 1).min(at(column + COLUMNS - 1))))
}

/// Takes off a row what is small, and what is wider and has a steep side.
fn without_objects(heights: &[f32; COLUMNS], range: f32) -> [f32; COLUMNS] {
    let mut bare = opening(heights, MAX_OBJECT_WIDTH / column_width(range));
    let steep = 0.03 + 0.25 * column_width(range);
    let is_steep = |column: usize| {
        (heights[column % COLUMNS] - heights[(column + COLUMNS - 1) % COLUMNS]).abs() > steep
    };
    // From a column that the opening leaves alone, so that no rise is cut in two.
    let mut column = (0..COLUMNS).find(|&column| heights[column] == bare[column]).unwrap_or(0);
    let end = column + COLUMNS;
    while column < end {
        let first = column;
        while column < end && heights[column % COLUMNS] - bare[column % COLUMNS] > 0.02 {
            column += 1;
        }
        if column > first && !(first..=column).any(is_steep) {
            (first..column).for_each(|column| bare[column % COLUMNS] = heights[column % COLUMNS]);
        }
        column += 1;
    }
    let without_small = opening(heights, MIN_BUMP_WIDTH / column_width(range));
    array::from_fn(|column| bare[column].min(without_small[column]))
}

/// Morphological opening: takes off the rises that are narrower than `columns`, and keeps slopes and steps.
fn opening(ring: &[f32; COLUMNS], columns: f32) -> [f32; COLUMNS] {
    let window = (columns as usize | 1).clamp(3, MAX_OBJECT_WIDTH_IN_COLUMNS);
    let lowest = sliding(ring, window, |a, b| if a < b { a } else { b });
    sliding(&lowest, window, |a, b| if a > b { a } else { b })
}

/// `pick` over the odd `window` around each value of a ring, by doubling.
fn sliding(ring: &[f32; COLUMNS], window: usize, pick: impl Fn(f32, f32) -> f32) -> [f32; COLUMNS] {
    const PADDED: usize = COLUMNS + MAX_OBJECT_WIDTH_IN_COLUMNS;
    let half = window / 2;
    let mut values = [0.0; PADDED];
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
