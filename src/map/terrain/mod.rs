//! One sweep's view of the ground and of what stands on it. Geometry overrules the network, which
//! speaks where geometry is in doubt.

mod drops;
mod elevation;
mod faces;
mod noise;
mod polar;
mod solidity;
mod walk;

use rayon::prelude::*;

use self::{
    elevation::{Elevation, Height, row_ranges},
    faces::{MIN_FACE_HEIGHT, is_on_face_of_unknown_height},
    noise::Located,
    polar::{ROWS, cell, row_of},
    walk::REFLECTION_DEPTH,
};
pub use self::{
    noise::{DENSE_REACH, RAIN_REACH},
    polar::{Polar, Xy},
    walk::MEMORY_REACH,
};
use crate::{
    cloud::UNLABELLED,
    config::ObstaclesConfig,
    frame::{Floor, Point, Sweep},
    network::{HALF, Probabilities},
};

/// In 255ths: the summed probability of the ground classes that is trusted.
const SURE: u8 = 190;
/// Beyond `FAR`, rings are too sparse for geometry to catch the network's mistakes, and a small
/// thing is narrower than a column.
const SURE_WHEN_FAR: u8 = 240;
const FAR: f32 = 15.0;
/// A point within so many metres of the ground is on it, whatever its label, as far out as
/// `GEOMETRY_REACH`.
const FLUSH: f32 = 0.04;
const GEOMETRY_REACH: f32 = 20.0;
/// The roughness of a road, as a good lidar sees it. Tolerances grow with what is beyond this.
const USUAL_ROUGHNESS: f32 = 0.02;
/// A lone return that is lower may be all of a low thing.
const MIN_RAIN_HEIGHT: f32 = 0.25;
/// Metres from the lidar.
const LENS_REACH: f32 = 0.5;
/// The ground between two samples that are so many metres apart is known.
const MAX_BRIDGE: f32 = 0.6;
/// Metres of headroom that the robot needs beyond `obstacles.max_height`, for the ground's noise.
const HEADROOM: f32 = 0.07;

/// What a return is, for the robot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verdict {
    Ground,
    /// Ground that a drop parts from the robot.
    CutOff,
    /// It stands higher than the robot can climb, and the map remembers it.
    #[default]
    Obstacle,
    /// An edge, or a thing of unknown height. It blocks its cell for as long as scans show it.
    Hazard,
    /// Neither surely ground, nor a witness of anything solid.
    Doubtful,
    /// It hangs in the air alone, and is an obstacle only if other scans find something there too.
    Lone,
    /// The robot passes under it.
    Overhead,
    /// A reflection, or snow, rain or dust.
    Noise,
}

impl Verdict {
    pub fn is_ground(self) -> bool {
        matches!(self, Self::Ground | Self::CutOff)
    }

    /// In doubt, it is.
    pub fn is_obstacle(self) -> bool {
        matches!(self, Self::Obstacle | Self::Hazard | Self::Doubtful)
    }
}

/// The robot's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub min_height: f32,
    pub max_height: f32,
    pub max_slope: f32,
}

impl From<&ObstaclesConfig> for Limits {
    fn from(config: &ObstaclesConfig) -> Self {
        let [min_height, max_height, max_slope] =
            [config.min_height, config.max_height, config.max_slope].map(|it| it as f32);
        Self { min_height, max_height, max_slope }
    }
}

/// The heights that decide at one place.
#[derive(Debug, Clone, Copy)]
pub struct Levels {
    pub ground: f32,
    /// What is higher is an obstacle, up to `overhead`.
    pub obstacle: f32,
    pub overhead: f32,
    /// Whether there is ground beyond it too.
    is_amid_ground: bool,
    is_past_drop: bool,
}

#[derive(Default)]
pub struct Terrain {
    pub polar: Polar,
    floor: Floor,
    limits: Limits,
    elevation: Elevation,
    /// For each column: the range up to which rays pass over the ground.
    reaches: Vec<f32>,
    /// A buffer, in the order of the polar grid.
    verdicts: Vec<Verdict>,
}

impl Terrain {
    /// Takes in a sweep. Returns the places in it of the returns that the network calls noise, and
    /// that are in the air and not solid.
    pub fn load(
        &mut self,
        sweep: &Sweep,
        points: &[Point],
        probabilities: &[Probabilities],
    ) -> Vec<usize> {
        self.floor = sweep.floor;
        self.polar.fill(&sweep.origins, points, probabilities);
        let polar = &self.polar;
        let in_column = |column: usize| {
            polar.returns_in(column, 0..ROWS).iter().filter_map(move |point| {
                // A lower return may be all that shows a hole, so the terrain must see it.
                let is_in_the_air = point.z > FLUSH || sweep.floor != Floor::Known;
                if !point.probabilities.is_noise() || !is_in_the_air {
                    return None;
                }
                let located = Located { polar, point, column, row: row_of(point.range) };
                (!located.is_solid()).then_some(point.index as usize)
            })
        };
        (0..polar::COLUMNS).into_par_iter().flat_map_iter(in_column).collect()
    }

    /// Gives each point of the loaded sweep its verdict. The places in `noise` take no part in the
    /// others' verdicts. `recall` gives the remembered ground, or NaN.
    pub fn judge(
        &mut self,
        noise: &[usize],
        limits: Limits,
        recall: impl Fn(Xy) -> f32 + Sync,
        verdicts: &mut [Verdict],
    ) {
        self.limits = limits;
        if !noise.is_empty() {
            let mut is_noise = vec![false; verdicts.len()];
            for &place in noise {
                (is_noise[place], verdicts[place]) = (true, Verdict::Noise);
            }
            self.polar.remove(&is_noise);
        }
        if self.floor == Floor::Known {
            self.elevation.estimate(&self.polar, limits, &recall);
        }
        let (mut sorted, ranges) = (std::mem::take(&mut self.verdicts), row_ranges());
        sorted.resize(self.polar.returns.len(), Verdict::Obstacle);
        let columns = self.polar.by_column(&mut sorted).into_par_iter().enumerate();
        self.reaches =
            columns.map(|(column, verdicts)| self.classify(column, &ranges, verdicts)).collect();
        for (point, &verdict) in self.polar.returns.iter().zip(&sorted) {
            verdicts[point.index as usize] = verdict;
        }
        self.verdicts = sorted;
    }

    pub fn levels_at(&self, place: Xy) -> Levels {
        let (column, range) = self.polar.locate(place);
        self.levels(column, row_of(range), range, false)
    }

    /// Whether reachable ground is seen or remembered close by, both before and beyond a place.
    pub fn is_bridged(&self, place: Xy) -> bool {
        let (column, range) = self.polar.locate(place);
        self.floor == Floor::Known && {
            let samples = &self.elevation.samples[column];
            let next = samples.partition_point(|it| it.range <= range);
            samples.get(next).is_some_and(|far| far.range - samples[next - 1].range < MAX_BRIDGE)
                && self.elevation.drops[column].is_none_or(|drop| range < drop.edge.range)
        }
    }

    /// Whether rays pass over a place, so that anything tall there would be seen.
    pub fn watches(&self, place: Xy) -> bool {
        let (column, range) = self.polar.locate(place);
        range < self.reaches[column]
    }

    /// For each drop: the last ground before it, and any place where a ray showed none.
    pub fn drops(&self) -> impl Iterator<Item = (Option<Xy>, Option<Xy>)> {
        let drops = self.elevation.drops.iter().enumerate().filter(|_| self.floor == Floor::Known);
        drops.filter_map(|(column, drop)| {
            let (drop, place) = (drop.as_ref()?, self.polar.along(column));
            Some(((drop.edge.row > 0).then(|| place(drop.edge.range)), drop.void.map(&place)))
        })
    }

    /// The place and height of each return that lies well under the ground before it.
    pub fn landings(&self) -> impl Iterator<Item = (Xy, f32)> {
        let columns =
            self.elevation.samples.iter().enumerate().filter(|_| self.floor == Floor::Known);
        columns.flat_map(move |(column, samples)| {
            let is_landing = move |pair: &&[walk::Sample]| {
                pair[1].is_fresh
                    && pair[1].z < pair[0].z - self.limits.min_height
                    && pair[1].range < MEMORY_REACH
            };
            samples
                .windows(2)
                .filter(is_landing)
                .map(move |pair| (self.polar.along(column)(pair[1].range), pair[1].z))
        })
    }

    /// Returns the column's reach.
    fn classify(&self, column: usize, ranges: &[f32; ROWS], verdicts: &mut [Verdict]) -> f32 {
        let (mut nearest_obstacle, mut farthest_ground) = (f32::INFINITY, 0.0);
        for (row, &range) in ranges.iter().enumerate() {
            let returns = self.polar.returns_in(column, row..row + 1);
            if returns.is_empty() {
                continue;
            }
            let mut levels = self.levels(column, row, range, false);
            // Under an obstacle the ground is not seen at all, and a wider margin blocks no further cell.
            if range > 5.0
                && returns
                    .iter()
                    .any(|it| it.z < levels.overhead && it.probabilities.ground <= HALF)
            {
                levels = self.levels(column, row, range, true);
            }
            let (first, is_hazard) =
                (self.polar.span(column, row..row + 1).start, self.is_hazard(column, row, &levels));
            let verdicts = &mut verdicts[self.polar.span_in_column(column, row..row + 1)];
            for ((point, verdict), at) in returns.iter().zip(verdicts).zip(first..) {
                let located = Located { polar: &self.polar, point, column, row };
                *verdict = self.verdict(located, at, &levels, is_hazard);
                match verdict {
                    Verdict::Ground | Verdict::CutOff => farthest_ground = point.range,
                    Verdict::Obstacle => nearest_obstacle = nearest_obstacle.min(point.range),
                    _ => {}
                }
            }
        }
        if nearest_obstacle.is_finite() {
            nearest_obstacle.max(farthest_ground)
        } else {
            farthest_ground
        }
    }

    fn levels(&self, column: usize, row: usize, range: f32, is_blocked: bool) -> Levels {
        let Limits { min_height, max_height, .. } = self.limits;
        if let Floor::AtMost(highest) = self.floor {
            let (ground, overhead) = (highest.min(0.0), highest + max_height + HEADROOM);
            return Levels {
                ground,
                obstacle: f32::MIN,
                overhead,
                is_amid_ground: false,
                is_past_drop: false,
            };
        }
        let Elevation { heights, samples, drops, .. } = &self.elevation;
        let Height { filled, uncertainty, climb, bare, foot } = heights[cell(column, row)];
        // In doubt the robot does not fit, and far ground is seldom well seen.
        let by_range =
            (0.045 * (range - 5.0).max(0.0)).powi(2) * if is_blocked { 3.0 } else { 1.0 };
        Levels {
            ground: filled.min(bare),
            obstacle: foot + min_height + self.extra_roughness(column),
            overhead: filled
                + climb
                + max_height
                + HEADROOM
                + uncertainty.min(0.03 * range)
                + by_range,
            is_amid_ground: samples[column].last().is_some_and(|last| row <= last.row),
            is_past_drop: drops[column].is_some_and(|drop| row > drop.edge.row),
        }
    }

    fn roughness(&self, column: usize) -> f32 {
        self.elevation.roughness[column * elevation::SECTORS / polar::COLUMNS]
    }

    fn extra_roughness(&self, column: usize) -> f32 {
        (2.0 * (self.roughness(column) - USUAL_ROUGHNESS)).clamp(0.0, self.limits.min_height / 2.0)
    }

    /// Whether a cell is at the edge of a drop, or holds a face of unknown height.
    fn is_hazard(&self, column: usize, row: usize, levels: &Levels) -> bool {
        let Floor::Known = self.floor else { return false };
        let is_edge =
            self.elevation.drops[column].is_some_and(|it| (row..=row + 1).contains(&it.edge.row));
        let rise = self.elevation.heights[cell(column, row)].filled - levels.ground;
        let highest = || {
            self.polar.returns_in(column, row..row + 1).iter().max_by(|a, b| a.z.total_cmp(&b.z))
        };
        let is_face = |top: &polar::Return| {
            top.range < FAR
                && top.z - levels.ground > 2.5 * self.roughness(column)
                && is_on_face_of_unknown_height(
                    &self.polar,
                    column,
                    top,
                    levels.ground,
                    self.limits.min_height,
                )
        };
        is_edge || (rise > MIN_FACE_HEIGHT / 2.0 && highest().is_some_and(is_face))
    }

    #[inline(always)]
    fn verdict(&self, located: Located, at: usize, levels: &Levels, is_hazard: bool) -> Verdict {
        let Located { point, column, .. } = located;
        let (height, probabilities) = (point.z - levels.ground, point.probabilities);
        if point.z > levels.overhead {
            return Verdict::Overhead;
        } else if point.z > levels.obstacle {
            return standing(located, levels);
        } else if levels.is_amid_ground && height < -FLUSH && self.elevation.is_mirrored[at] {
            return Verdict::Noise;
        }
        // Only the network tells these from a dip. At a drop they are its far side, and stay.
        let is_under_the_ground = height < -REFLECTION_DEPTH && !levels.is_past_drop && !is_hazard;
        if probabilities.is_noise() && is_under_the_ground {
            return Verdict::Noise;
        }
        let is_flush = levels.is_amid_ground
            && (point.range < GEOMETRY_REACH || probabilities.class == UNLABELLED)
            && height.abs() < FLUSH + self.extra_roughness(column)
            && probabilities.human <= HALF;
        let sure = if point.range < FAR { SURE } else { SURE_WHEN_FAR };
        // The network may know a low thing, where the ground under it is unknown or it is a person.
        let is_thing = height > FLUSH
            && probabilities.class != UNLABELLED
            && (probabilities.human > HALF
                || (!levels.is_amid_ground && probabilities.ground < u8::MAX - SURE));
        match probabilities.ground > sure || is_flush {
            _ if is_hazard || is_thing => Verdict::Hazard,
            true if levels.is_past_drop => Verdict::CutOff,
            true => Verdict::Ground,
            false => Verdict::Doubtful,
        }
    }
}

/// Of a return that is higher than the robot can climb.
#[inline(always)]
fn standing(located: Located, levels: &Levels) -> Verdict {
    let floor = levels.ground + MIN_RAIN_HEIGHT / 2.0;
    let is_in_the_air = located.point.z > levels.ground + MIN_RAIN_HEIGHT;
    if located.point.is_suspect && !located.is_coherent() {
        return Verdict::Noise;
    } else if !located.is_sparse(if is_in_the_air { floor } else { f32::MIN }) {
        return Verdict::Obstacle;
    }
    let is_lone = is_in_the_air && located.is_lone(floor);
    match (is_lone, located.is_twin() || located.is_veil()) {
        (true, true) => Verdict::Noise,
        // This near, there is no time to wait for a second scan.
        (true, false) if located.point.range < LENS_REACH => Verdict::Doubtful,
        (true, false) => Verdict::Lone,
        (false, true) => Verdict::Doubtful,
        (false, false) => Verdict::Obstacle,
    }
}
