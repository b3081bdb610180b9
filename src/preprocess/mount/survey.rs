//! What one scan shows of its sensor and its surroundings.

use std::ops::RangeInclusive;

use nalgebra::{UnitQuaternion, Vector3};

use super::{
    ground::{Ground, MAX_TILT, ROOF_REACH},
    height::{MAX_ERROR_M, NOISE_M},
    upright::{Up, find_ground},
};
use crate::preprocess::{
    sample::{SECTORS, Sample, median, quantile},
    unit::{MAX_SPREAD_M, spread},
};

/// A scan with fewer returns is too sparse to conclude that something is wrong.
pub const MIN_RETURNS: usize = 1000;
/// A lidar's middle return is nearer than so many metres.
const MAX_DISTANCE_OF_MIDDLE: f32 = 100.0;
/// The robot's lane begins this far ahead and behind, clear of its own body, and is twice this wide.
const LANE_M: [f32; 2] = [2.7, 1.0];

/// One scan, measured.
#[derive(Debug, Clone, PartialEq)]
pub struct Survey {
    pub(in crate::preprocess) ground: Option<Ground>,
    /// About how many points are neither missing, nor nearer than `range.min`, nor over the body.
    pub returns: usize,
    /// Of a spinning lidar.
    pub beams: Option<usize>,
    /// Metres from the lidar, of the middle return.
    pub median_range: f32,
    /// Metres from the origin down to the lowest returns. The floor is no nearer.
    pub(in crate::preprocess) depth: f64,
    /// Whether there are returns from above the origin, and so from the upper beams.
    pub(in crate::preprocess) sees_upwards: bool,
    pub(in crate::preprocess) is_far_from_origin: bool,
    pub(in crate::preprocess) seems_in_millimetres: bool,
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

    /// `None` if the scan shows too little. Ground that is level after `levelling`, and at one of the
    /// `expected` heights, ends the search. Those are only a guess until the height `is_measured`.
    pub(in crate::preprocess) fn of(
        sample: &Sample,
        levelling: &UnitQuaternion<f64>,
        expected: Option<RangeInclusive<f64>>,
        is_measured: bool,
        up: Up,
    ) -> Option<Self> {
        let (points, has_enough) = (&sample.positions, sample.cloud_returns >= MIN_RETURNS);
        let vertical = (levelling.inverse() * Vector3::z()).cast::<f32>();
        let level = |points: &[[f32; 3]]| {
            Ground::level_after(points, levelling).filter(|it| it.tilt_after(levelling) <= MAX_TILT)
        };
        // At a dock or on a walkway, a lower floor may be larger than the robot's own.
        let above = |depth: f64| {
            let is_higher = |at: &[f32; 3]| f64::from(vertical.dot(&Vector3::from(*at))) > -depth;
            Vec::from_iter(points.iter().copied().filter(is_higher))
        };
        let in_lane = |points: Vec<[f32; 3]>| {
            let is_in_lane = |&[x, y, _]: &[f32; 3]| x.abs() > LANE_M[0] && y.abs() < LANE_M[1];
            Vec::from_iter(points.into_iter().filter(is_in_lane))
        };
        let as_expected = || {
            let heights = expected.as_ref()?;
            let fits = |ground: &Ground| heights.contains(&ground.height);
            level(points).filter(fits).or_else(|| {
                let higher = above(*heights.end());
                let own = level(&higher).filter(fits)?;
                // The roofs of parked cars also make a plane, but a narrow one beside the lane.
                let is_wide = 3 * own.sectors >= SECTORS;
                (is_wide || level(&in_lane(higher)).is_some_and(|it| fits(&it))).then_some(own)
            })
        };
        // The robot stands on the ground that its own lane is on. A smaller difference is a
        // kerb or a camber, which driving settles.
        let in_the_lane = |lower: &Ground| {
            let lane = in_lane(above(lower.height - 2.0 * MAX_ERROR_M));
            let own = level(&lane)?;
            // The vehicle's own roof is in its lane too, but soon ends.
            let goes_on = lane.iter().any(|&at| {
                let height = f64::from((own.levelling.cast() * Vector3::from(at)).z) + own.height;
                at[0].abs() > ROOF_REACH && height.abs() < NOISE_M
            });
            let is_between =
                (2.0 * MAX_ERROR_M..lower.height - 2.0 * MAX_ERROR_M).contains(&own.height);
            (goes_on && is_between).then_some(own)
        };
        let ground = match has_enough {
            true => as_expected().or_else(|| find_ground(points, up)),
            false => Some(level(points)?),
        };
        let ground = ground.map(|it| if is_measured { it } else { in_the_lane(&it).unwrap_or(it) });
        let (spread, median_range) = (spread(sample), median(sample.ranges.iter().copied()));
        let mut heights: Vec<_> =
            points.iter().map(|&at| vertical.dot(&Vector3::from(at))).collect();
        Some(Self {
            ground,
            returns: sample.cloud_returns,
            beams: None,
            median_range,
            depth: -f64::from(quantile(&mut heights, 0.005)),
            sees_upwards: quantile(&mut heights, 0.9) > 0.0,
            is_far_from_origin: median_range > MAX_DISTANCE_OF_MIDDLE.max(3.0 * spread),
            seems_in_millimetres: has_enough && spread > MAX_SPREAD_M,
        })
    }
}
