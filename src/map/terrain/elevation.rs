//! The elevation of the ground in each polar cell.
//!
//! Each column is walked outwards for its ground returns, and filled in between them. Narrow,
//! abrupt rises are then taken off along each row: they are things that the network took for ground.

use std::{array, f32::consts::TAU};

use rayon::prelude::*;

use super::polar::{COLUMNS, Polar, ROWS, Return, cell, range_of, row_of};

/// Ground may lie this much above the last ground in its column, plus `MAX_SLOPE` of the gap.
const MAX_STEP: f32 = 0.3;
const MAX_SLOPE: f32 = 0.2;
/// Ground does not begin this high after a gap of `CEILING_GAP`: that is a ceiling.
const MIN_CEILING_HEIGHT: f32 = 1.5;
const CEILING_GAP: f32 = 4.0;
/// A reflection lies at least this far under the ground.
const REFLECTION_DEPTH: f32 = 0.12;
/// A rise that is wider is taken for ground. A lying person is narrower.
pub const MAX_OBJECT_WIDTH: f32 = 2.4;
/// A narrower one is no speed bump, however gentle its sides look.
const MIN_BUMP_WIDTH: f32 = 0.9;
const MAX_OBJECT_WIDTH_IN_COLUMNS: usize = 61;
/// How far the true ground may lie above its estimate, for each metre from the nearest ground
/// return: between two of them, and beyond the last.
const UNCERTAINTY_BETWEEN: f32 = 0.01;
const UNCERTAINTY_BEYOND: f32 = 0.06;
/// A hill's slope is taken over at least this run, so that a kerb does not pass for one.
const CLIMB_RUN: f32 = 4.0;
/// Drops are looked for within this range.
const DROP_REACH: f32 = 12.0;

/// The lowest ground return of a cell.
#[derive(Clone, Copy, Default)]
struct GroundSample {
    row: usize,
    range: f32,
    z: f32,
}

/// Where a column's ground returns end.
#[derive(Clone, Copy)]
pub struct GroundEnd {
    pub row: usize,
    range: f32,
    slope: f32,
}

impl GroundEnd {
    fn of(samples: &[GroundSample]) -> Self {
        let GroundSample { row, range, z } = samples[samples.len() - 1];
        let before = samples.iter().rfind(|at| at.range < range - CLIMB_RUN);
        let slope = before.map_or(0.0, |before| (z - before.z) / (range - before.range));
        Self { row, range, slope: slope.clamp(0.0, MAX_SLOPE) }
    }

    /// How much higher the ground is at `range`, if it climbs on as it did.
    pub fn climb_to(&self, range: f32) -> f32 {
        self.slope * (range - self.range).max(0.0)
    }
}

#[derive(Default)]
pub struct Elevation {
    /// Through the ground returns.
    pub filled: Vec<f32>,
    /// How much higher the ground may be.
    pub uncertainty: Vec<f32>,
    /// The highest that the ground can be, without things on it. By row, and then by column.
    pub bare: Vec<[f32; COLUMNS]>,
    /// For each column.
    pub ends: Vec<GroundEnd>,
    /// For each of the polar grid's returns.
    pub marks: Vec<Mark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    None,
    /// Its ray passed under the ground, so it was mirrored.
    Reflection,
    /// It is among the last before a drop.
    Edge,
}

/// Of each row's middle.
pub fn row_ranges() -> [f32; ROWS] {
    array::from_fn(|row| range_of(row as f32 + 0.5))
}

pub fn column_width(range: f32) -> f32 {
    range * TAU / COLUMNS as f32
}

impl Elevation {
    pub fn estimate(&mut self, polar: &Polar, min_drop: f32) {
        let Self { filled, uncertainty, bare, ends, marks } = self;
        filled.resize(COLUMNS * ROWS, 0.0);
        uncertainty.resize(COLUMNS * ROWS, 0.0);
        marks.clear();
        marks.resize(polar.returns.len(), Mark::None);
        let ranges = row_ranges();
        let columns =
            (polar.by_column(marks), filled.par_chunks_mut(ROWS), uncertainty.par_chunks_mut(ROWS));
        let end_of_each =
            columns.into_par_iter().enumerate().map(|(column, (marks, filled, uncertainty))| {
                let samples = walk(polar, column, marks);
                mark_drops(polar, column, &samples, min_drop, marks);
                fill(&samples, &ranges, filled, uncertainty);
                GroundEnd::of(&samples)
            });
        end_of_each.collect_into_vec(ends);
        let rows = ranges.par_iter().enumerate().map(|(row, &range)| {
            let highest = |column| filled[cell(column, row)] + uncertainty[cell(column, row)];
            without_objects(&array::from_fn(highest), range)
        });
        rows.collect_into_vec(bare);
    }
}

/// Finds a column's samples, beginning with the ground under the lidar, and its reflections.
fn walk(polar: &Polar, column: usize, marks: &mut [Mark]) -> Vec<GroundSample> {
    let returns = polar.returns_in(column, 0..ROWS);
    let mut last = GroundSample::default();
    let mut samples = Vec::with_capacity(ROWS + 1);
    samples.push(last);
    // A ray with less slope than this has passed under ground that was seen.
    let mut horizon = f32::NEG_INFINITY;
    for row in 0..ROWS {
        let span = polar.span_in_column(column, row..row + 1);
        let mut lowest: Option<&Return> = None;
        let mut next_horizon = horizon;
        for (point, mark) in returns[span.clone()].iter().zip(&mut marks[span]) {
            let rise = point.z - last.z;
            if rise < -REFLECTION_DEPTH && polar.slope_to(point.range, point.z) < horizon {
                *mark = Mark::Reflection;
                continue;
            } else if rise.abs() < 0.1 {
                next_horizon = next_horizon.max(polar.slope_to(point.range, point.z - 0.07));
            }
            if point.probabilities.is_ground() && lowest.is_none_or(|lowest| point.z < lowest.z) {
                lowest = Some(point);
            }
        }
        horizon = next_horizon;
        if let Some(&Return { range, z, .. }) = lowest {
            let gap = range - last.range;
            let is_ceiling = gap > CEILING_GAP && z > MIN_CEILING_HEIGHT && z - last.z > 1.0;
            if z - last.z < MAX_STEP + MAX_SLOPE * gap && !is_ceiling {
                last = GroundSample { row, range, z };
                samples.push(last);
            }
        }
    }
    samples
}

/// A drop casts a shadow, and what follows lies lower than the slopes on either side explain.
fn mark_drops(
    polar: &Polar,
    column: usize,
    samples: &[GroundSample],
    min_drop: f32,
    marks: &mut [Mark],
) {
    let returns = polar.returns_in(column, 0..ROWS);
    let descent =
        |from: &GroundSample, to: &GroundSample| (from.z - to.z) / (to.range - from.range);
    for (index, edge) in samples.iter().enumerate().skip(1) {
        if edge.range > DROP_REACH {
            break;
        }
        let mut beyond = polar
            .span_in_column(column, edge.row + 1..ROWS)
            .filter(|&at| marks[at] != Mark::Reflection);
        let Some(next) = beyond.next().map(|at| returns[at]) else { break };
        let fall = edge.z - next.z;
        let run = next.range - edge.range;
        if fall < min_drop || fall < -0.4 * run * polar.slope_to(edge.range, edge.z) {
            continue;
        }
        let landing = GroundSample { row: row_of(next.range), range: next.range, z: next.z };
        let is_flat = |point: &Return| edge.z - point.z > min_drop;
        let before = samples[..index].iter().rfind(|at| at.range < edge.range - 0.8);
        let after = samples[index..].iter().find(|at| at.range > landing.range + 0.8);
        let slope_after =
            after.map_or(if run > 2.0 { MAX_SLOPE } else { 0.0 }, |at| descent(&landing, at));
        let slope = before.map_or(0.0, |at| descent(at, edge)).max(slope_after);
        if fall - run * slope.clamp(0.0, MAX_SLOPE) > min_drop
            && polar.returns_in(column, landing.row..landing.row + 1).iter().all(is_flat)
        {
            let marks =
                &mut marks[polar.span_in_column(column, edge.row.saturating_sub(1)..edge.row + 1)];
            marks
                .iter_mut()
                .filter(|mark| **mark == Mark::None)
                .for_each(|mark| *mark = Mark::Edge);
        }
    }
}

fn fill(
    samples: &[GroundSample],
    ranges: &[f32; ROWS],
    filled: &mut [f32],
    uncertainty: &mut [f32],
) {
    for pair in samples.windows(2) {
        let near = pair[0];
        let far = pair[1];
        (filled[near.row], uncertainty[near.row]) = (near.z, 0.0);
        let slope = (far.z - near.z) / (far.range - near.range);
        for row in near.row + 1..far.row {
            filled[row] = near.z + slope * (ranges[row] - near.range);
            uncertainty[row] =
                UNCERTAINTY_BETWEEN * (ranges[row] - near.range).min(far.range - ranges[row]);
        }
    }
    let last = samples[samples.len() - 1];
    for row in last.row..ROWS {
        filled[row] = last.z;
        uncertainty[row] = UNCERTAINTY_BEYOND * (ranges[row] - ranges[last.row]);
    }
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
