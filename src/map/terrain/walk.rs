//! Walks outwards along one bearing, and finds the ground that can be reached from under the lidar.
//!
//! Where this scan has no ground, that of earlier scans stands in. So as the robot moves, even
//! 16 beams give a surface with no gaps.

use super::{
    FLUSH, GEOMETRY_REACH, Limits,
    polar::{Polar, ROW_LENGTH, ROWS, Return, SAME_RING, range_of, row_of},
};
use crate::{cloud::UNLABELLED, network::HALF};

/// Where the network sees ground, it may lie this much over the last, as past a kerb. In metres.
const MAX_STEP: f32 = 0.3;
/// Ground does not begin this high after a gap of `CEILING_GAP`: that is a ceiling.
const MIN_CEILING_HEIGHT: f32 = 1.5;
const CEILING_GAP: f32 = 4.0;
/// A reflection lies at least this far under the ground.
pub const REFLECTION_DEPTH: f32 = 0.12;
/// A rise that is wider is taken for ground. A lying person is narrower.
pub const MAX_OBJECT_WIDTH: f32 = 2.4;
/// Slopes are taken over at least this many metres, so that noise does not pass for one.
pub const SLOPE_RUN: f32 = 0.8;
/// Of a slope, by the lidar's calibration and the vehicle's wobble.
pub const SLOPE_ERROR: f32 = 0.02;
/// Farther out, a small error of attitude is as high as a step, so heights are not remembered.
pub const MEMORY_REACH: f32 = 12.0;

/// The ground in one polar cell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub row: usize,
    pub range: f32,
    pub z: f32,
    /// Seen in this scan, and not just remembered.
    pub is_fresh: bool,
    /// Nothing stands on it, so it is not the foot of a wall.
    pub is_bare: bool,
    /// It is back at the level from before a pit.
    pub ends_pit: bool,
}

struct Walk<'a> {
    polar: &'a Polar,
    column: usize,
    limits: Limits,
    samples: Vec<Sample>,
    /// The last sample that is not abruptly raised, and so is surely no object.
    firm: usize,
    /// The ground's slope up to that.
    trend: f32,
    /// The last sample before a fall.
    rim: Option<Sample>,
    /// A ray with less slope than this has passed under ground that was seen.
    horizon: f32,
}

/// The first sample is the ground under the lidar. `recall` gives the remembered height at a range,
/// or NaN. `is_mirrored` has an entry for each of the column's returns.
pub fn walk(
    polar: &Polar,
    column: usize,
    limits: Limits,
    recall: impl Fn(f32) -> f32,
    is_mirrored: &mut [bool],
) -> Vec<Sample> {
    let mut samples = Vec::with_capacity(ROWS / 2);
    samples.push(Sample::default());
    let mut walk =
        Walk { polar, column, limits, samples, firm: 0, trend: 0.0, rim: None, horizon: f32::MIN };
    let remembered_rows = 1..row_of(MEMORY_REACH);
    for row in 0..ROWS {
        let span = polar.span_in_column(column, row..row + 1);
        let fresh =
            (!span.is_empty()).then(|| walk.fresh_sample(row, &mut is_mirrored[span])).flatten();
        let remembered = || {
            let places = [0.75, 0.25].into_iter().map(|share| range_of(row as f32 + share));
            let (range, z) =
                places.map(|range| (range, recall(range))).find(|(_, z)| !z.is_nan())?;
            walk.is_within_a_step(range, z).then_some(Sample {
                row,
                range,
                z,
                is_bare: true,
                ..Sample::default()
            })
        };
        if let Some(sample) = fresh.or_else(|| remembered_rows.contains(&row).then(remembered)?) {
            walk.push(sample);
        }
    }
    walk.samples
}

impl Walk<'_> {
    fn last(&self) -> Sample {
        self.samples[self.samples.len() - 1]
    }

    fn fresh_sample(&mut self, row: usize, is_mirrored: &mut [bool]) -> Option<Sample> {
        let returns = self.polar.returns_in(self.column, row..row + 1);
        let (firm, horizon) = (self.samples[self.firm], self.horizon);
        let [mut lowest, mut lowest_labelled] = [None::<&Return>; 2];
        for (point, is_mirrored) in returns.iter().zip(is_mirrored) {
            let rise = point.z - firm.z;
            *is_mirrored = rise < -REFLECTION_DEPTH && point.slope < horizon;
            if *is_mirrored {
                continue;
            } else if rise.abs() < self.limits.min_height {
                self.horizon = self.horizon.max(point.slope - 0.6 * REFLECTION_DEPTH / point.range);
            }
            if lowest.is_none_or(|lowest| point.z < lowest.z) {
                lowest = Some(point);
            }
            if point.probabilities.is_ground() && lowest_labelled.is_none_or(|it| point.z < it.z) {
                lowest_labelled = Some(point);
            }
        }
        let by_network =
            lowest_labelled.filter(|point| self.is_within_a_step(point.range, point.z));
        let point =
            by_network.or_else(|| lowest.filter(|point| self.is_ground_by_geometry(point, row)))?;
        let is_bare = self.is_bare(point, row);
        Some(Sample {
            row,
            range: point.range,
            z: point.z,
            is_fresh: true,
            is_bare,
            ends_pit: false,
        })
    }

    fn is_within_a_step(&self, range: f32, z: f32) -> bool {
        let last = self.last();
        let (gap, rise) = (range - last.range, z - self.rim.map_or(last.z, |rim| rim.z));
        let is_ceiling = gap > CEILING_GAP && z > MIN_CEILING_HEIGHT && rise > 1.0;
        rise < MAX_STEP + self.limits.max_slope * gap && !is_ceiling
    }

    /// Whatever its label, a point is ground if it is lower than the last, or goes on as that did,
    /// or begins a slope that goes on.
    fn is_ground_by_geometry(&self, point: &Return, row: usize) -> bool {
        let last = self.last();
        let (gap, rise) = (point.range - last.range, point.z - last.z);
        let tolerance = FLUSH + SLOPE_ERROR / 2.0 * gap;
        let is_judged = point.range < GEOMETRY_REACH || point.probabilities.class == UNLABELLED;
        let is_level = rise < tolerance
            || (rise - self.trend * gap).abs() < tolerance
            || self.rim.is_some_and(|rim| (point.z - rim.z).abs() < tolerance);
        let begins_slope = || {
            rise < self.limits.max_slope * gap + tolerance
                && self.onward_slope(point, row).is_some_and(|slope| rise < slope * gap + tolerance)
        };
        is_judged
            && (rise < -self.limits.min_height
                || (point.probabilities.human <= HALF
                    && self.is_bare(point, row)
                    && (is_level || begins_slope())))
    }

    fn is_bare(&self, point: &Return, row: usize) -> bool {
        let standing = point.z + self.limits.min_height + FLUSH..point.z + 1.0;
        !self.polar.returns_in(self.column, row..row + 1).iter().any(|it| standing.contains(&it.z))
    }

    /// That of a drivable surface on which the next two rings land too.
    fn onward_slope(&self, point: &Return, row: usize) -> Option<f32> {
        let next = |from: &Return, row: usize| {
            let beyond = self.polar.returns_in(self.column, (row + 2).min(ROWS)..ROWS).iter();
            let climb = |to: &Return| (to.z - from.z) / (to.range - from.range);
            let to = beyond.take(64).find(|to| {
                to.slope > from.slope + SAME_RING && climb(to) < self.limits.max_slope
            })?;
            self.is_bare(to, row_of(to.range)).then(|| (to, climb(to)))
        };
        let (second, slope) = next(point, row)?;
        let (_, onward) = next(second, row_of(second.range))?;
        ((slope - onward).abs()
            < SLOPE_ERROR + FLUSH / (second.range - point.range).max(ROW_LENGTH) / 2.0)
            .then_some(slope)
    }

    fn push(&mut self, mut sample: Sample) {
        let slope_of = |sample: &Sample| self.polar.slope_to(sample.range, sample.z);
        let (firm, min_height) = (self.samples[self.firm], self.limits.min_height);
        // What a ray has passed under is no ground.
        if sample.is_fresh && sample.z < self.last().z - min_height {
            while self.samples.len() > self.firm + 1
                && slope_of(&sample) < slope_of(&self.last()) - SAME_RING
            {
                self.samples.pop();
            }
        }
        let last = self.last();
        self.rim = self.rim.filter(|rim| last.range < rim.range + MAX_OBJECT_WIDTH + 1.0);
        sample.ends_pit = self.rim.take_if(|rim| sample.z > rim.z - min_height / 2.0).is_some();
        if self.rim.is_none() && sample.z < last.z.min(firm.z) - min_height {
            self.rim = Some(firm);
        }
        let is_raised = sample.z - firm.z - self.trend.max(0.0) * (sample.range - firm.range)
            > min_height
            && !sample.ends_pit
            && self
                .samples
                .get(self.firm + 1)
                .is_none_or(|first| sample.range < first.range + MAX_OBJECT_WIDTH);
        if !is_raised {
            let before = self.samples.iter().rfind(|it| it.range < sample.range - SLOPE_RUN);
            let slope = before.map_or(0.0, |it| (sample.z - it.z) / (sample.range - it.range));
            self.trend = if slope.abs() > self.limits.max_slope { 0.0 } else { slope };
            self.firm = self.samples.len();
        }
        self.samples.push(sample);
    }
}
