//! Finds the unit of a cloud, and the position at which its driver puts missing returns.

use std::array;

use nalgebra::Vector3;

use super::{
    mount::{MIN_RETURNS, NOISE_M, USUAL_HEIGHT, Up, find_ground},
    sample::{Sample, median},
};
use crate::cloud::{Cloud, is_return};

/// The largest plausible `spread` of a cloud that is in metres.
pub const MAX_SPREAD_M: f32 = 150.0;
/// A typical `spread`: the geometric mean of the values for a room and for a street.
const USUAL_SPREAD_M: f64 = 4.5;

/// Estimates the metres in one unit of the cloud, from a sample that was drawn with `scale`.
/// Returns `None` if the cloud has too few returns.
pub fn measured_scale(sample: &Sample, scale: f64) -> Option<f64> {
    if sample.cloud_returns < MIN_RETURNS {
        return None;
    }
    let spread = f64::from(spread(sample));
    if spread / scale <= MAX_SPREAD_M.into() {
        return Some(1.0);
    }
    // A unit that is already in use is kept as long as it is plausible.
    if scale < 1.0 && (USUAL_SPREAD_M / 8.0..USUAL_SPREAD_M * 8.0).contains(&spread) {
        return Some(scale);
    }
    // How unusual the spread and the lidar's height would be with this unit: the sum of their
    // squared log ratios to the usual values.
    let oddness = |unit: f64| {
        let rescaled = sample.positions.iter().map(|at| at.map(|it| it * (unit / scale) as f32));
        let ground = find_ground(&Vec::from_iter(rescaled), Up::Unknown);
        let height = ground.map_or(0.0, |it| it.height).max(NOISE_M);
        (spread / scale * unit / USUAL_SPREAD_M).ln().powi(2) + (height / USUAL_HEIGHT).ln().powi(2)
    };
    let [millimetre, centimetre] = [1e-3, 1e-2];
    Some(if oddness(centimetre) < oddness(millimetre) { centimetre } else { millimetre })
}

/// The median distance from the median point.
pub fn spread(sample: &Sample) -> f32 {
    let points = || sample.positions.iter().step_by(8);
    let middle = Vector3::from(array::from_fn(|axis| median(points().map(|point| point[axis]))));
    median(points().map(|&point| (Vector3::from(point) - middle).norm()))
}

/// Finds a position that many points share. Real returns never coincide exactly, so these points
/// are missing returns.
pub fn spot_of_missing_returns(cloud: &Cloud) -> Option<[f32; 3]> {
    /// If 1% of a cloud is at one position, about five of this many draws hit that position.
    const DRAWS: usize = 509;
    if cloud.len() < MIN_RETURNS {
        return None;
    }
    let reader = cloud.layout().position_reader();
    let drawn = (0..DRAWS).filter_map(|draw| cloud.records().nth(draw * cloud.len() / DRAWS));
    let positions = drawn.map(|record| reader.position(record)).filter(|&at| is_return(at));
    let mut spots: Vec<_> = positions.map(|at| at.map(f32::to_bits)).collect();
    spots.sort_unstable();
    let fullest = spots.chunk_by(|a, b| a == b).max_by_key(|same| same.len())?;
    (fullest.len() >= DRAWS / 100).then(|| fullest[0].map(f32::from_bits))
}
