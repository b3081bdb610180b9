//! Walks outwards along one bearing, and finds the ground that can be reached from under the lidar.
//!
//! Where this scan has no ground, the ground from earlier scans is used. So while the robot moves,
//! even a lidar with 16 beams gives a surface with no gaps.

use super::{FLUSH_M, Limits, MEMORY_REACH_M};
use crate::{
    cloud::UNLABELLED,
    map::{
        polar::{Polar, ROW_LENGTH_M, ROWS, Return, range_of, row_of},
        sensor::{RANGE_NOISE_M, SAME_RING_RAD},
    },
    network::HALF,
};

/// A return that is labelled as ground, or a remembered height, may be this much higher than a
/// drivable slope from the last sample allows. That lets the walk go up a kerb.
const MAX_KERB_M: f32 = 0.3;
/// The largest rise between two samples. A higher return is on a ceiling, even if it is labelled as
/// ground.
const MAX_UNSEEN_RISE_M: f32 = 1.5;
/// A reflection lies at least this far under the ground.
pub const REFLECTION_DEPTH_M: f32 = 6.0 * RANGE_NOISE_M;
/// A wider rise is treated as ground. A person who is lying down is narrower than this.
pub const MAX_OBJECT_WIDTH_M: f32 = 2.4;
/// Slopes are measured over at least this distance, so that noise is not mistaken for a slope.
pub const SLOPE_RUN_M: f32 = 0.8;
/// The error of a measured slope, from the lidar's calibration and the vehicle's wobble.
pub const SLOPE_ERROR: f32 = 0.02;
/// Beyond this range, geometry does not overrule a label that is not ground, because the foot of a
/// wall looks like level ground there.
pub const GEOMETRY_REACH_M: f32 = 20.0;

/// The ground in one polar cell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub row: usize,
    pub range: f32,
    pub z: f32,
    /// Whether the sample was seen in this scan, and not only remembered.
    pub is_fresh: bool,
    /// Whether nothing stands on the sample, so that it is not the foot of a wall.
    pub is_bare: bool,
}

impl Sample {
    /// A fresh sample with nothing standing on it.
    pub fn seen(range: f32, z: f32) -> Self {
        Self { row: row_of(range), range, z, is_fresh: true, is_bare: true }
    }

    pub fn slope_to(&self, other: &Self) -> f32 {
        (other.z - self.z) / (other.range - self.range)
    }
}

struct Walk<'a> {
    polar: &'a Polar,
    column: usize,
    limits: Limits,
    samples: Vec<Sample>,
    /// The index of the latest sample that is trusted to be ground and not an object. An abrupt
    /// rise is not trusted until it has gone on for `MAX_OBJECT_WIDTH_M`.
    trusted: usize,
    /// The slope of the ground just before the trusted sample.
    trend: f32,
    /// A ray with a lower slope than this has passed under ground that was seen.
    horizon: f32,
}

/// Returns the ground samples of a column. The first sample is the ground under the lidar.
///
/// `remembered_height` gives the ground's z at a range from earlier scans, or NaN. `is_mirrored` is
/// an output, with one entry for each of the column's returns.
pub fn walk(
    polar: &Polar,
    column: usize,
    limits: Limits,
    remembered_height: impl Fn(f32) -> f32,
    is_mirrored: &mut [bool],
) -> Vec<Sample> {
    let mut samples = Vec::with_capacity(ROWS / 2);
    samples.push(Sample::default());
    let mut walk =
        Walk { polar, column, limits, samples, trusted: 0, trend: 0.0, horizon: f32::MIN };
    let remembered_rows = 1..row_of(MEMORY_REACH_M);
    for row in 0..ROWS {
        let is_mirrored = &mut is_mirrored[polar.span_in_column(column, row..row + 1)];
        let mut sample =
            if is_mirrored.is_empty() { None } else { walk.fresh_sample(row, is_mirrored) };
        if sample.is_none() && remembered_rows.contains(&row) {
            sample = walk.remembered_sample(row, &remembered_height);
        }
        if let Some(sample) = sample {
            walk.push(sample);
        }
    }
    walk.samples
}

impl Walk<'_> {
    fn last(&self) -> Sample {
        self.samples[self.samples.len() - 1]
    }

    /// Picks a ground sample from this scan's returns in a row, and flags the row's reflections.
    fn fresh_sample(&mut self, row: usize, is_mirrored: &mut [bool]) -> Option<Sample> {
        let (trusted, horizon) = (self.samples[self.trusted], self.horizon);
        let mut lowest: Option<&Return> = None;
        let mut lowest_labelled: Option<&Return> = None;
        for (point, is_mirrored) in self.polar.returns_at(self.column, row).iter().zip(is_mirrored)
        {
            let rise = point.z - trusted.z;
            *is_mirrored = rise < -REFLECTION_DEPTH_M && point.slope < horizon;
            if *is_mirrored {
                continue;
            }
            if rise.abs() < self.limits.min_height {
                self.horizon = self.horizon.max(point.slope - 2.0 * FLUSH_M / point.range);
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
            by_network.or_else(|| lowest.filter(|point| self.is_ground_by_geometry(point)))?;
        Some(Sample { is_bare: self.is_bare(point), ..Sample::seen(point.range, point.z) })
    }

    /// Takes a row's sample from earlier scans. A row is two cells of the map long, so both cells
    /// are tried, the farther one first.
    fn remembered_sample(
        &self,
        row: usize,
        remembered_height: impl Fn(f32) -> f32,
    ) -> Option<Sample> {
        let ranges = [3.0, 1.0].into_iter().map(|quarters| range_of(row as f32 + quarters / 4.0));
        let (range, z) =
            ranges.map(|range| (range, remembered_height(range))).find(|(_, z)| !z.is_nan())?;
        self.is_within_a_step(range, z)
            .then_some(Sample { is_fresh: false, ..Sample::seen(range, z) })
    }

    fn is_within_a_step(&self, range: f32, z: f32) -> bool {
        let last = self.last();
        let climbable = MAX_KERB_M + self.limits.max_slope * (range - last.range);
        z - last.z < climbable.min(MAX_UNSEEN_RISE_M)
    }

    /// Whether a return is ground whatever its label: it is no higher than the last sample, or it
    /// begins a drivable slope that continues.
    fn is_ground_by_geometry(&self, point: &Return) -> bool {
        let last = self.last();
        let (gap, rise) = (point.range - last.range, point.z - last.z);
        if point.range >= GEOMETRY_REACH_M && point.probabilities.class != UNLABELLED {
            return false;
        }
        if rise < -self.limits.min_height {
            return true;
        }
        if point.probabilities.human > HALF || !self.is_bare(point) {
            return false;
        }
        let tolerance = FLUSH_M + SLOPE_ERROR / 2.0 * gap;
        let fits = |slope: f32| rise < slope * gap + tolerance;
        fits(0.0) || (fits(self.limits.max_slope) && self.onward_slope(point).is_some_and(fits))
    }

    fn is_bare(&self, point: &Return) -> bool {
        let standing =
            point.z + self.limits.min_height + FLUSH_M..point.z + self.limits.max_height / 2.0;
        let cell = self.polar.returns_at(self.column, row_of(point.range));
        !cell.iter().any(|it| standing.contains(&it.z))
    }

    /// The slope from `point` onwards, if the next two rings land on one drivable plane with it.
    fn onward_slope(&self, point: &Return) -> Option<f32> {
        let next = |from: &Return| {
            let beyond =
                self.polar.returns_in(self.column, (row_of(from.range) + 2).min(ROWS)..ROWS);
            let climb = |to: &Return| (to.z - from.z) / (to.range - from.range);
            let is_next = |to: &&Return| {
                to.slope > from.slope + SAME_RING_RAD && climb(to) < self.limits.max_slope
            };
            let to = beyond.iter().find(is_next)?;
            self.is_bare(to).then(|| (to, climb(to)))
        };
        let (second, slope) = next(point)?;
        let (_, onward) = next(second)?;
        let tolerance =
            SLOPE_ERROR + RANGE_NOISE_M / (second.range - point.range).max(ROW_LENGTH_M);
        ((slope - onward).abs() < tolerance).then_some(slope)
    }

    fn push(&mut self, sample: Sample) {
        let ray_of = |sample: &Sample| self.polar.slope_to(sample.range, sample.z);
        let (trusted, min_height) = (self.samples[self.trusted], self.limits.min_height);
        // If the new sample's ray passed under earlier samples, they were not ground.
        if sample.is_fresh && sample.z < self.last().z - min_height {
            while self.samples.len() > self.trusted + 1
                && ray_of(&sample) < ray_of(&self.last()) - SAME_RING_RAD
            {
                self.samples.pop();
            }
        }
        let expected = trusted.z + self.trend.max(0.0) * (sample.range - trusted.range);
        let first_raised = self.samples.get(self.trusted + 1);
        let may_be_object = sample.z > expected + min_height
            && first_raised.is_none_or(|first| sample.range < first.range + MAX_OBJECT_WIDTH_M);
        if !may_be_object {
            let before = self.samples.iter().rfind(|it| it.range < sample.range - SLOPE_RUN_M);
            let slope = before.map_or(0.0, |before| before.slope_to(&sample));
            self.trend = if slope.abs() > self.limits.max_slope { 0.0 } else { slope };
            self.trusted = self.samples.len();
        }
        self.samples.push(sample);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        map::testing::{AHEAD, GROUND, LIMITS, WALL, at, labelled},
        network::Probabilities,
    };

    /// The heights of the samples, without the sample under the lidar. Each of the `returns` is a
    /// range and a height.
    fn ground(
        returns: &[[f32; 2]],
        label: Probabilities,
        remembered_height: impl Fn(f32) -> f32,
    ) -> Vec<f32> {
        let polar = labelled(returns.iter().map(|&[range, z]| (at(range, z, 0), label)));
        let samples =
            walk(&polar, AHEAD, LIMITS, remembered_height, &mut vec![false; returns.len()]);
        samples[1..].iter().map(|sample| sample.z).collect()
    }

    #[test]
    fn a_ramp_is_ground_whatever_its_label_and_a_box_is_not() {
        let ramp = [[2.0, 0.0], [3.0, 0.15], [4.0, 0.3], [5.0, 0.45], [6.0, 0.6], [7.0, 0.75]];
        assert_eq!(ground(&ramp, WALL, |_| f32::NAN)[..4], [0.0, 0.15, 0.3, 0.45]);
        assert_eq!(ground(&[[2.0, 0.0], [3.0, 0.15], [5.0, 0.0]], WALL, |_| f32::NAN), [0.0, 0.0]);
    }

    #[test]
    fn a_ceiling_and_an_overhang_are_not_ground_even_if_labelled_as_ground() {
        assert_eq!(ground(&[[2.0, 0.0], [15.0, 2.5]], GROUND, |_| f32::NAN), [0.0]);
        assert_eq!(ground(&[[2.0, 0.0], [3.0, 0.4], [3.5, 0.0]], GROUND, |_| f32::NAN), [0.0, 0.0]);
    }

    #[test]
    fn remembered_ground_fills_the_gap_between_two_rings() {
        let remembered_height =
            |range: f32| if (3.0..3.2).contains(&range) { 0.05 } else { f32::NAN };
        assert_eq!(ground(&[[2.0, 0.0], [4.0, 0.0]], GROUND, remembered_height), [0.0, 0.05, 0.0]);
    }
}
