//! The shape of the ground around one sweep, and the verdict that follows from it for each return.

use rayon::prelude::*;

use super::{
    DENSE_REACH_M, FLUSH_M, Limits, Verdict,
    elevation::{Elevation, Height, row_ranges},
    faces::{MIN_FACE_HEIGHT_M, is_on_face_of_unknown_height},
    walk::{GEOMETRY_REACH_M, REFLECTION_DEPTH_M},
};
use crate::{
    cloud::UNLABELLED,
    frame::Floor,
    map::{
        polar::{Polar, Return, Xy, cell, row_of},
        sensor::RANGE_NOISE_M,
    },
    network::HALF,
};

/// The network's label of ground is trusted if the summed probability of the ground classes is
/// above this, in 255ths. The near threshold applies within `DENSE_REACH_M`.
const MIN_GROUND_PROBABILITY_NEAR: u8 = 190;
const MIN_GROUND_PROBABILITY_FAR: u8 = 240;
/// The clearance that is required above `obstacles.max_height`, because the height of the ground is
/// noisy.
const HEADROOM_M: f32 = 0.07;
/// Within this range, the ground is seen well enough to measure the clearance under an object.
const ACCURATE_REACH_M: f32 = 5.0;
/// Beyond `ACCURATE_REACH_M`, more clearance is required: this factor times the square of the
/// distance beyond it.
const HEADROOM_PER_M2: f32 = 0.002;

/// The z thresholds that decide the verdicts at one position.
#[derive(Debug, Clone, Copy)]
pub struct Levels {
    pub ground: f32,
    /// A return between this z and `overhead` is an obstacle.
    obstacle: f32,
    /// The robot can pass under a return above this z.
    pub overhead: f32,
    /// Whether the column has a ground sample in this row or farther out.
    is_amid_ground: bool,
    is_past_drop: bool,
}

pub struct Relief {
    floor: Floor,
    limits: Limits,
    /// This is empty unless the floor is known.
    pub elevation: Elevation,
}

impl Relief {
    /// `remembered_height` gives the ground's z at a position from earlier scans, or NaN.
    pub fn estimate(
        polar: &Polar,
        floor: Floor,
        limits: Limits,
        remembered_height: impl Fn(Xy) -> f32 + Sync,
    ) -> Self {
        let elevation = match floor {
            Floor::Known => Elevation::estimate(polar, limits, &remembered_height),
            Floor::AtMost(_) => Elevation::default(),
        };
        Self { floor, limits, elevation }
    }

    pub fn levels(&self, column: usize, range: f32) -> Levels {
        self.levels_in(column, row_of(range), range)
    }

    /// One verdict for each of the returns of `polar`.
    pub fn judge(&self, polar: &Polar) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::Obstacle; polar.returns.len()];
        let ranges = row_ranges();
        polar.by_column(&mut verdicts).into_par_iter().enumerate().for_each(
            |(column, verdicts)| {
                for (row, &range) in ranges.iter().enumerate() {
                    let verdicts = &mut verdicts[polar.span_in_column(column, row..row + 1)];
                    if !verdicts.is_empty() {
                        self.judge_cell(polar, column, row, range, verdicts);
                    }
                }
            },
        );
        verdicts
    }

    fn judge_cell(
        &self,
        polar: &Polar,
        column: usize,
        row: usize,
        range: f32,
        verdicts: &mut [Verdict],
    ) {
        let span = polar.span(column, row..row + 1);
        let returns = &polar.returns[span.clone()];
        let mut levels = self.levels_in(column, row, range);
        // The ground under an obstacle is not seen, so its height is less certain. More clearance
        // can be required here at no cost, because the obstacle blocks the cell anyway.
        if returns.iter().any(|it| it.z < levels.overhead && !it.probabilities.is_ground()) {
            levels.overhead += 2.0 * headroom_at(range);
        }
        let is_hazard = self.floor == Floor::Known && self.is_hazard(polar, column, row, &levels);
        for ((point, verdict), at) in returns.iter().zip(verdicts).zip(span) {
            *verdict = if point.z > levels.overhead {
                Verdict::Overhead
            } else if point.z > levels.obstacle {
                Verdict::Obstacle
            } else if self.is_reflection(point, at, &levels, is_hazard) {
                Verdict::Noise
            } else if is_hazard {
                Verdict::Hazard
            } else {
                self.verdict_of_low(point, &levels)
            };
        }
    }

    fn levels_in(&self, column: usize, row: usize, range: f32) -> Levels {
        let Limits { min_height, max_height, .. } = self.limits;
        if let Floor::AtMost(highest) = self.floor {
            return Levels {
                ground: highest.min(0.0),
                obstacle: f32::MIN,
                overhead: highest + max_height + HEADROOM_M,
                is_amid_ground: false,
                is_past_drop: false,
            };
        }
        let Elevation { heights, samples, drops, .. } = &self.elevation;
        let Height { filled, uncertainty, climb, bare, foot } = heights[cell(column, row)];
        // The clearance is measured from the highest possible ground, so that in doubt the robot
        // does not fit.
        let highest_ground = filled + climb + uncertainty;
        Levels {
            ground: filled.min(bare),
            obstacle: foot + min_height + self.extra_roughness(),
            overhead: highest_ground + max_height + HEADROOM_M + headroom_at(range),
            is_amid_ground: samples[column].last().is_some_and(|last| row <= last.row),
            is_past_drop: drops[column].is_some_and(|drop| row > drop.edge.row),
        }
    }

    /// How much the height tolerances are widened for grass or a noisy lidar, in metres.
    fn extra_roughness(&self) -> f32 {
        (2.0 * (self.elevation.roughness - RANGE_NOISE_M)).clamp(0.0, self.limits.min_height / 2.0)
    }

    /// Whether a cell is at the edge of a drop, or holds an upright face of unknown height.
    fn is_hazard(&self, polar: &Polar, column: usize, row: usize, levels: &Levels) -> bool {
        let Elevation { heights, drops, roughness, .. } = &self.elevation;
        if drops[column].is_some_and(|drop| (row..=row + 1).contains(&drop.edge.row)) {
            return true;
        }
        if heights[cell(column, row)].filled - levels.ground < MIN_FACE_HEIGHT_M / 2.0 {
            return false;
        }
        let highest = polar.returns_at(column, row).iter().max_by(|a, b| a.z.total_cmp(&b.z));
        highest.is_some_and(|top| {
            // A tuft of grass stands out less than this.
            top.z - levels.ground > 3.0 * roughness
                && top.range < DENSE_REACH_M
                && is_on_face_of_unknown_height(polar, top, levels.ground, self.limits.min_height)
        })
    }

    #[inline(always)]
    fn is_reflection(&self, point: &Return, at: usize, levels: &Levels, is_hazard: bool) -> bool {
        let depth = levels.ground - point.z;
        if depth > FLUSH_M && levels.is_amid_ground && self.elevation.is_mirrored[at] {
            return true;
        }
        // Only the network can tell the remaining reflections from a dip in the ground. At a drop,
        // low returns are its far side, so they are kept.
        depth > REFLECTION_DEPTH_M
            && point.probabilities.is_noise()
            && !levels.is_past_drop
            && !is_hazard
    }

    /// The verdict of a return that is low enough for the robot to drive over.
    #[inline(always)]
    fn verdict_of_low(&self, point: &Return, levels: &Levels) -> Verdict {
        let (height, probabilities) = (point.z - levels.ground, point.probabilities);
        let is_person = probabilities.human > HALF;
        // A person who is lying down may be hit by only one low ring.
        if is_person && height > FLUSH_M {
            return Verdict::Hazard;
        }
        let is_flush = levels.is_amid_ground
            && (point.range < GEOMETRY_REACH_M || probabilities.class == UNLABELLED)
            && height.abs() < FLUSH_M + self.extra_roughness()
            && !is_person;
        let min_probability = if point.range < DENSE_REACH_M {
            MIN_GROUND_PROBABILITY_NEAR
        } else {
            MIN_GROUND_PROBABILITY_FAR
        };
        let is_trusted = probabilities.ground > min_probability;
        if !is_flush && !is_trusted {
            Verdict::Doubtful
        } else if levels.is_past_drop {
            Verdict::CutOff
        } else {
            Verdict::Ground
        }
    }
}

/// The extra clearance that is required at a range, in metres.
fn headroom_at(range: f32) -> f32 {
    HEADROOM_PER_M2 * (range - ACCURATE_REACH_M).max(0.0).powi(2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        map::testing::{GROUND, LIMITS, WALL, at, labelled},
        network::Probabilities,
    };

    /// The verdict of one return that has level ground before it and beyond it.
    fn verdict(range: f32, z: f32, probabilities: Probabilities) -> Verdict {
        let ground = [2.0, 3.0, 3.7, 4.5, 5.0, 6.0, 30.0].map(|range| (at(range, 0.0, 0), GROUND));
        let polar = labelled([(at(range, z, 0), probabilities)].into_iter().chain(ground));
        let verdicts = Relief::estimate(&polar, Floor::Known, LIMITS, |_| f32::NAN).judge(&polar);
        verdicts[polar.returns.iter().position(|it| it.index == 0).unwrap()]
    }

    #[test]
    fn geometry_overrules_the_network_both_ways() {
        assert_eq!(verdict(4.1, 0.25, GROUND), Verdict::Obstacle);
        assert_eq!(verdict(4.1, 0.01, WALL), Verdict::Ground);
        assert_eq!(verdict(25.0, 0.01, WALL), Verdict::Doubtful);
    }

    #[test]
    fn more_headroom_is_needed_far_away() {
        assert_eq!(verdict(4.1, 2.3, WALL), Verdict::Overhead);
        assert_eq!(verdict(20.0, 2.3, WALL), Verdict::Obstacle);
    }

    #[test]
    fn a_low_return_from_a_person_blocks_its_cell() {
        assert_eq!(verdict(4.1, 0.07, Probabilities { human: 255, ..WALL }), Verdict::Hazard);
    }

    #[test]
    fn a_return_whose_ray_went_under_seen_ground_is_a_reflection() {
        assert_eq!(verdict(5.5, -0.8, WALL), Verdict::Noise);
    }
}
