//! Ground segmentation: decides what is safely ground. Geometry overrules the network.

mod elevation;
mod faces;
mod polar;

use rayon::prelude::*;

use self::{
    elevation::{Elevation, Mark, row_ranges},
    faces::{MIN_FACE_HEIGHT, is_on_face_of_unknown_height},
    polar::{COLUMNS, Polar, ROW_LENGTH, ROWS, Return, cell, range_of},
};
use crate::{
    cloud::UNLABELLED,
    config::ObstaclesConfig,
    frame::Points,
    network::{HALF, Probabilities},
};

/// Ground may rise this much for each metre to the next cell, without being a step.
const SLOPE: f32 = 0.15;
/// In 255ths: the summed probability of the ground classes that is trusted.
const SURE: u8 = 190;
/// Beyond `FAR`, rings are too sparse for geometry to catch the network's mistakes.
const SURE_WHEN_FAR: u8 = 240;
const FAR: f32 = 15.0;
/// A point this near to well-seen ground is ground, whatever its label.
const FLUSH: f32 = 0.04;
const FLUSH_REACH: f32 = 20.0;
/// Farther out, a small thing is narrower than a column.
const FACE_REACH: f32 = 15.0;
/// Drops return only from nearby, and a lone return that is lower may be all of a low thing.
const RAIN_REACH: f32 = 10.0;
const DENSE_REACH: f32 = 3.0;
const MIN_RAIN_HEIGHT: f32 = 0.25;
/// A lone return is no raindrop if more than `CROWD` raised returns lie in the `CROWD_ROWS` before
/// it.
const CROWD: usize = 8;
const CROWD_ROWS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ground,
    Obstacle,
    /// The robot passes under it.
    Overhead,
    /// A reflection or a raindrop.
    Noise,
}

/// One lidar's view of the ground and of what stands on it.
#[derive(Default)]
pub struct Terrain {
    pub(super) polar: Polar,
    elevation: Elevation,
    /// For each point of the sweep.
    pub verdicts: Vec<Verdict>,
    /// A buffer for the same, in the order of the polar grid.
    sorted_verdicts: Vec<Verdict>,
}

/// The heights that decide in one cell.
struct Levels {
    ground: f32,
    obstacle: f32,
    overhead: f32,
    is_amid_ground: bool,
    /// Whether the cell's highest return is on a thing of unknown height.
    has_face: bool,
}

/// It keeps only its buffers.
#[derive(Default)]
pub struct GroundSegmenter(Vec<Terrain>);

impl GroundSegmenter {
    /// One terrain for each sweep.
    pub fn run(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        config: &ObstaclesConfig,
    ) -> &[Terrain] {
        self.0.resize_with(self.0.len().max(points.sweeps.len()), Terrain::default);
        for (terrain, sweep) in self.0.iter_mut().zip(&points.sweeps) {
            let rows = sweep.rows.clone();
            terrain.polar.fill(sweep.origin, &points.rows[rows.clone()], &probabilities[rows]);
            terrain.classify(config);
        }
        &self.0[..points.sweeps.len()]
    }
}

impl Terrain {
    fn classify(&mut self, config: &ObstaclesConfig) {
        self.elevation.estimate(&self.polar, config.min_height as f32 + 0.03);
        let mut sorted = std::mem::take(&mut self.sorted_verdicts);
        sorted.resize(self.polar.returns.len(), Verdict::Obstacle);
        let ranges = row_ranges();
        let lengths: [f32; ROWS] =
            std::array::from_fn(|row| range_of(row as f32 + 1.0) - range_of(row as f32));
        let columns = self.polar.by_column(&mut sorted).into_par_iter().enumerate();
        columns.for_each(|(column, verdicts)| {
            let mut verdicts = verdicts.iter_mut();
            for row in 0..ROWS {
                let span = self.polar.span(column, row..row + 1);
                if span.is_empty() {
                    continue;
                }
                let levels = self.levels(column, row, ranges[row], lengths[row], config);
                for (at, verdict) in span.zip(&mut verdicts) {
                    *verdict = self.verdict(at, column, row, &levels);
                }
            }
        });
        self.verdicts.resize(sorted.len(), Verdict::Obstacle);
        for (point, &verdict) in self.polar.returns.iter().zip(&sorted) {
            self.verdicts[point.index as usize] = verdict;
        }
        self.sorted_verdicts = sorted;
    }

    fn levels(
        &self,
        column: usize,
        row: usize,
        range: f32,
        length: f32,
        config: &ObstaclesConfig,
    ) -> Levels {
        let Elevation { filled, uncertainty, bare, ends, .. } = &self.elevation;
        let here = cell(column, row);
        // The foot of a step lies in the next cell as often as in its own.
        let foot = bare[row][column].min(bare[row.saturating_sub(1)][column] + SLOPE * length);
        let top = filled[here] + ends[column].climb_to(range) + config.max_height as f32;
        let returns = self.polar.returns_in(column, row..row + 1);
        let is_blocked =
            returns.iter().any(|point| point.z < top && point.probabilities.ground <= HALF);
        let ground = filled[here].min(bare[row][column]);
        let has_face = range < FACE_REACH
            && filled[here] - ground > MIN_FACE_HEIGHT / 2.0
            && returns.iter().max_by(|a, b| a.z.total_cmp(&b.z)).is_some_and(|highest| {
                is_on_face_of_unknown_height(
                    &self.polar,
                    column,
                    highest,
                    ground,
                    config.min_height as f32,
                )
            });
        Levels {
            ground,
            has_face,
            obstacle: foot + config.min_height as f32 + SLOPE / 3.0 * (length - ROW_LENGTH),
            overhead: top + headroom_uncertainty(range, uncertainty[here], is_blocked),
            is_amid_ground: row <= ends[column].row,
        }
    }

    #[inline(always)]
    fn verdict(&self, at: usize, column: usize, row: usize, levels: &Levels) -> Verdict {
        let point = &self.polar.returns[at];
        let height = point.z - levels.ground;
        let is_flush = levels.is_amid_ground
            && point.range < FLUSH_REACH
            && height.abs() < FLUSH
            && point.probabilities.human <= HALF;
        let sure = if point.range < FAR { SURE } else { SURE_WHEN_FAR };
        match self.elevation.marks[at] {
            _ if point.z > levels.overhead => Verdict::Overhead,
            _ if point.probabilities.class == UNLABELLED => Verdict::Obstacle,
            Mark::Reflection if levels.is_amid_ground && height < -FLUSH => Verdict::Noise,
            // Before edges and faces: a raindrop that is labelled ground looks like either.
            _ if point.range < RAIN_REACH
                && height > MIN_RAIN_HEIGHT
                && self.is_raindrop(at, column, row, levels) =>
            {
                Verdict::Noise
            }
            Mark::Edge => Verdict::Obstacle,
            _ if levels.has_face => Verdict::Obstacle,
            _ if point.z <= levels.obstacle && (point.probabilities.ground > sure || is_flush) => {
                Verdict::Ground
            }
            _ => Verdict::Obstacle,
        }
    }

    fn is_raindrop(&self, at: usize, column: usize, row: usize, levels: &Levels) -> bool {
        let returns = &self.polar.returns;
        let point = &returns[at];
        // A thin post has a neighbour on the next ring, even with 16 beams.
        let across = 0.04 + 0.01 * point.range;
        let upwards = 0.03 + 0.04 * point.range;
        let is_neighbour = |other: &Return| {
            let [x, y] = [other.xy[0] - point.xy[0], other.xy[1] - point.xy[1]];
            x * x + y * y < across * across
                && (other.z - point.z).abs() < upwards
                && other.index != point.index
        };
        // Close to the lidar, rays are so dense that any real thing gives more than two returns.
        let company = usize::from(point.range < DENSE_REACH);
        let adjacent = &returns[at.saturating_sub(1)..(at + 2).min(returns.len())];
        if adjacent.iter().filter(|other| is_neighbour(other)).count() > company {
            return false;
        }
        // Rays into leaves and through windows give lone returns too, behind many others.
        let columns = [0, 1, COLUMNS - 1].map(|shift| (column + shift) % COLUMNS);
        let around = columns.into_iter().flat_map(|column| {
            self.polar.returns_in(column, row.saturating_sub(CROWD_ROWS)..row + 2)
        });
        let raised = around.filter(|other| other.z > levels.ground + MIN_RAIN_HEIGHT / 2.0);
        let raised = raised.take(CROWD + 1).map(|other| usize::from(is_neighbour(other)));
        let [seen, neighbours] = raised.fold([0; 2], |[seen, near], one| [seen + 1, near + one]);
        seen <= CROWD && neighbours <= company
    }
}

/// Added to `max_height`. In doubt the robot does not fit, and far ground is seldom well seen.
/// Under an obstacle it is not seen at all, and there a wider margin blocks no further cell.
fn headroom_uncertainty(range: f32, ground_uncertainty: f32, is_blocked: bool) -> f32 {
    let by_range = (0.045 * (range - 5.0).max(0.0)).powi(2);
    0.07 + ground_uncertainty.min(0.03 * range) + by_range * if is_blocked { 3.0 } else { 1.0 }
}
