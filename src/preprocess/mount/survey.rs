//! Measures one scan: its ground, its density and its extent.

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
/// The largest plausible median range of a cloud in the lidar's frame, in metres.
const MAX_MEDIAN_RANGE_M: f32 = 100.0;
/// The robot's lane begins this far ahead of and behind the origin, clear of the robot's body.
const LANE_START_M: f32 = 2.7;
const LANE_HALF_WIDTH_M: f32 = 1.0;

/// The measurements of one scan.
#[derive(Debug, Clone, PartialEq)]
pub struct Survey {
    pub(in crate::preprocess) ground: Option<Ground>,
    /// The approximate number of returns, without those nearer than `range.min` or within the
    /// body's footprint.
    pub returns: usize,
    /// The number of beams, if the lidar is a spinning one.
    pub beams: Option<usize>,
    /// The median distance of the returns from the lidar, in metres.
    pub median_range: f32,
    /// How far the lowest returns are below the origin, in metres. The floor is at least this far
    /// down.
    pub(in crate::preprocess) depth: f64,
    /// Whether there are returns from above the origin, and so from the upper beams.
    pub(in crate::preprocess) sees_upwards: bool,
    pub(in crate::preprocess) is_far_from_origin: bool,
    pub(in crate::preprocess) seems_in_millimetres: bool,
}

impl Survey {
    /// The height above the ground in metres, measured along the ground's normal.
    pub fn height(&self) -> Option<f64> {
        self.ground.map(|ground| ground.height)
    }

    /// The tilt of the ground in radians, after the angles from tf or the parameters are applied.
    pub fn tilt(&self) -> Option<f64> {
        self.ground.map(|ground| ground.tilt_after(&UnitQuaternion::identity()))
    }

    /// Surveys a sample. Returns `None` if the scan has few returns and no level ground.
    ///
    /// The search stops early at a ground that is level after `levelling`, and whose height is in
    /// `expected`. `is_measured` says whether `expected` comes from a measured height, or is only a
    /// guess.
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
            let is_in_lane =
                |&[x, y, _]: &[f32; 3]| x.abs() > LANE_START_M && y.abs() < LANE_HALF_WIDTH_M;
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
        // The robot stands on the ground of its own lane, which may be higher than the largest
        // plane. A small difference is only a kerb or a camber, and driving corrects it later.
        let in_the_lane = |lower: &Ground| {
            let lane = in_lane(above(lower.height - 2.0 * MAX_ERROR_M));
            let own = level(&lane)?;
            // The vehicle's own roof is also in the lane, but it ends near the lidar.
            let goes_on = lane.iter().any(|&at| {
                let height = f64::from((own.levelling.cast() * Vector3::from(at)).z) + own.height;
                at[0].abs() > ROOF_REACH && height.abs() < NOISE_M
            });
            let is_between =
                (2.0 * MAX_ERROR_M..lower.height - 2.0 * MAX_ERROR_M).contains(&own.height);
            if goes_on && is_between { Some(own) } else { None }
        };
        let ground = if has_enough {
            as_expected().or_else(|| find_ground(points, up))
        } else {
            Some(level(points)?)
        };
        let ground = ground.filter(|it| !it.passes_through_lidar(points));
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
            is_far_from_origin: median_range > MAX_MEDIAN_RANGE_M.max(3.0 * spread),
            seems_in_millimetres: has_enough && spread > MAX_SPREAD_M,
        })
    }
}
