//! What one scan shows of its sensor and its surroundings.

use std::array;

use nalgebra::{UnitQuaternion, Vector3};

use super::{
    ground::{Ground, MAX_TILT},
    height::MAX_ERROR,
    sample::{Sample, median, quantile},
    upright::find_ground,
};

/// A scan with fewer returns is too sparse to conclude that something is wrong.
const MIN_RETURNS: usize = 1000;
/// Half of a lidar's points lie much nearer than so many metres to their median, and much farther
/// than so many millimetres.
const MAX_SPREAD: f32 = 200.0;
const MAX_DISTANCE_OF_MIDDLE: f32 = 100.0;

/// One scan, measured.
#[derive(Debug, Clone, PartialEq)]
pub struct Survey {
    pub(super) ground: Option<Ground>,
    /// About how many points are neither missing, nor nearer than `range.min`, nor over the body.
    pub returns: usize,
    /// Of a spinning lidar.
    pub beams: Option<usize>,
    /// Metres from the lidar, of the middle return.
    pub median_range: f32,
    /// Metres from the origin down to the lowest returns. The floor is no nearer.
    pub(super) depth: f64,
    /// Whether there are returns from above the origin, and so from the upper beams.
    pub(super) sees_upwards: bool,
    pub(super) is_far_from_origin: bool,
    pub(super) seems_in_millimetres: bool,
}

impl Survey {
    /// Metres above the ground, whatever the sensor's attitude.
    pub fn height(&self) -> Option<f64> {
        self.ground.map(|ground| ground.height)
    }

    /// Radians by which the ground slopes, after the angles that tf or the parameters give.
    pub fn tilt(&self) -> Option<f64> {
        self.ground.map(|ground| ground.tilt_after(&UnitQuaternion::identity()))
    }

    /// `None` if the scan shows too little. Ground that is level after `levelling`, and at the
    /// `expected` height, ends the search.
    pub(super) fn of(
        sample: &Sample,
        levelling: &UnitQuaternion<f64>,
        expected: Option<f64>,
        is_given_upright: bool,
    ) -> Option<Self> {
        let (points, has_enough) = (&sample.positions, sample.cloud_returns >= MIN_RETURNS);
        let up = (levelling.inverse() * Vector3::z()).cast::<f32>();
        let level = |points: &[[f32; 3]]| {
            Ground::level_after(points, levelling).filter(|it| it.tilt_after(levelling) <= MAX_TILT)
        };
        let as_expected = |points: &[[f32; 3]]| {
            let height = expected?;
            level(points).filter(|it| (it.height - height).abs() <= MAX_ERROR)
        };
        // At the edge of a dock there is a lower floor too, while the robot's own is still there.
        let above_a_drop = |lower: &Ground| {
            let lowest = -(expected.filter(|&height| height < lower.height)? + MAX_ERROR) as f32;
            let higher = points.iter().copied().filter(|&at| up.dot(&Vector3::from(at)) > lowest);
            as_expected(&Vec::from_iter(higher)).filter(|own| 2 * own.sectors >= lower.sectors)
        };
        let anywhere =
            || find_ground(points, is_given_upright).map(|it| above_a_drop(&it).unwrap_or(it));
        let ground = match has_enough {
            true => as_expected(points).or_else(anywhere),
            false => Some(level(points)?),
        };
        let (spread, median_range) = (spread(sample), median(sample.ranges.iter().copied()));
        let mut heights: Vec<_> = points.iter().map(|&at| up.dot(&Vector3::from(at))).collect();
        Some(Self {
            ground,
            returns: sample.cloud_returns,
            beams: None,
            median_range,
            depth: -f64::from(quantile(&mut heights, 0.005)),
            sees_upwards: quantile(&mut heights, 0.9) > 0.0,
            is_far_from_origin: median_range > MAX_DISTANCE_OF_MIDDLE.max(3.0 * spread),
            seems_in_millimetres: has_enough && spread > MAX_SPREAD,
        })
    }
}

/// The metres in one unit, if a sample that was taken with `scale` shows them.
pub fn measured_scale(sample: &Sample, scale: f64) -> Option<f64> {
    let has_enough = sample.cloud_returns >= MIN_RETURNS;
    has_enough
        .then(|| if f64::from(spread(sample)) / scale > MAX_SPREAD.into() { 1e-3 } else { 1.0 })
}

/// The median distance from the median point.
fn spread(sample: &Sample) -> f32 {
    let points = || sample.positions.iter().step_by(8);
    let middle = Vector3::from(array::from_fn(|axis| median(points().map(|point| point[axis]))));
    median(points().map(|&point| (Vector3::from(point) - middle).norm()))
}
