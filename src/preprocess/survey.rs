//! What one scan shows of its sensor and its surroundings.

use std::array;

use nalgebra::Vector3;

use super::{
    ground::{Attitude, Ground},
    height::MAX_ERROR,
    plane::count_sectors,
    room::is_room,
    sample::{Sample, median},
};

/// A scan with fewer returns is too sparse to conclude that something is wrong.
const MIN_RETURNS: usize = 1000;
/// Metres. Half of a lidar's points lie much nearer than this to their median.
const MAX_SPREAD: f32 = 200.0;
const MAX_DISTANCE_OF_MIDDLE: f32 = 100.0;
/// A road's own camber and grade give up to half of this, in radians.
pub const MAX_TILT: f64 = 0.1;

/// One scan, measured.
#[derive(Debug, Clone, PartialEq)]
pub struct Survey {
    pub(super) ground: Option<Ground>,
    /// About how many points are neither missing, nor nearer than `range.min`, nor over the body.
    pub returns: usize,
    /// Of a spinning lidar.
    pub beams: Option<usize>,
    /// Metres from the origin, of the middle return.
    pub median_range: f32,
    /// In how many sectors there are returns.
    pub(super) sectors: usize,
    /// The cloud's width in its own units, if those seem to be millimetres.
    pub(super) millimetres: Option<f32>,
    pub(super) is_far_from_origin: bool,
    pub(super) is_room: bool,
}

impl Survey {
    /// Metres above the ground, whatever the sensor's attitude.
    pub fn height(&self) -> Option<f64> {
        self.ground.map(|ground| ground.height)
    }

    /// Radians that the ground still slopes after the mount's own angles.
    pub fn tilt(&self) -> Option<f64> {
        self.ground.as_ref().map(Ground::tilt)
    }

    /// The ground, if it gives a height for the mount as it is.
    pub(super) fn level_ground(&self) -> Option<&Ground> {
        self.ground.as_ref().filter(|ground| ground.attitude == Attitude::Level)
    }

    /// `None` if the scan shows too little. Level ground at the `expected` height ends the search.
    pub(super) fn of(sample: &Sample, expected: Option<f64>) -> Option<Self> {
        let mut points = sample.positions.clone();
        let has_enough = sample.cloud_returns >= MIN_RETURNS;
        let middle = array::from_fn(|axis| median(points.iter().map(|point| point[axis])));
        let spread = median(points.iter().map(|&point| distance(point, middle)));
        let millimetres = (has_enough && spread > MAX_SPREAD).then_some(2.0 * spread);
        if millimetres.is_some() {
            points.as_flattened_mut().iter_mut().for_each(|axis| *axis /= 1e3);
        }
        let median_range = median(points.iter().map(|&point| distance(point, [0.0; 3])));

        let is_room = has_enough && is_room(&points, sample.too_near);
        let as_expected = expected.and_then(|height| {
            Ground::level_under(&points).filter(|ground| {
                (ground.height - height).abs() <= MAX_ERROR && ground.tilt() <= MAX_TILT
            })
        });
        let ground = as_expected.or_else(|| match is_room {
            // Walls and ceilings would pass for the ground of a sensor in any attitude.
            true => Ground::level_under(&points),
            false => Ground::under(&points),
        });
        if !has_enough && ground.is_none_or(|ground| ground.attitude != Attitude::Level) {
            return None;
        }
        Some(Self {
            ground,
            returns: sample.cloud_returns,
            beams: None,
            median_range,
            sectors: count_sectors(points.iter().copied().step_by(4)),
            millimetres,
            is_far_from_origin: millimetres.is_none()
                && median_range > MAX_DISTANCE_OF_MIDDLE.max(3.0 * spread),
            is_room,
        })
    }
}

fn distance(from: [f32; 3], to: [f32; 3]) -> f32 {
    (Vector3::from(from) - Vector3::from(to)).norm()
}
