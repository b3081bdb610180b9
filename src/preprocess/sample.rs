//! A few thousand returns of a cloud: enough to judge its sensor, and cheap enough for every scan.

use super::Extrinsics;
use crate::{
    cloud::{Cloud, is_return},
    config::Lidar,
};

const WANTED_RETURNS: usize = 6000;

/// Of the returns beyond `range.min` and outside the body.
pub struct Sample<'a> {
    /// In metres from the sensor, along the vehicle's axes.
    pub positions: Vec<[f32; 3]>,
    pub records: Vec<&'a [u8]>,
    /// About how many returns the whole cloud has.
    pub cloud_returns: usize,
    /// Returns that were drawn, and left out for being nearer than `range.min`.
    pub too_near: usize,
}

impl<'a> Sample<'a> {
    pub fn of(cloud: &'a Cloud, extrinsics: &Extrinsics, lidar: Lidar) -> Self {
        let sample = Self::one_in(cloud.len().div_ceil(WANTED_RETURNS), cloud, extrinsics, lidar);
        // Organised clouds can be mostly missing returns.
        if 2 * sample.positions.len() < WANTED_RETURNS.min(cloud.len()) {
            return Self::one_in(sample.cloud_returns / WANTED_RETURNS, cloud, extrinsics, lidar);
        }
        sample
    }

    fn one_in(stride: usize, cloud: &'a Cloud, extrinsics: &Extrinsics, lidar: Lidar) -> Self {
        let stride = stride.max(1);
        let is_beyond_min = extrinsics.range_filter(lidar.config.range.min, f64::INFINITY);
        let reader = cloud.layout().position_reader();
        let (turn, origin, body) =
            (extrinsics.to_vehicle_axes(), extrinsics.origin(), lidar.body());
        // The body's height counts from the ground, which is what is being measured.
        let is_over_body = |[x, y, _]: [f32; 3]| {
            body.is_some_and(|body| body.covers(x + origin[0], y + origin[1]))
        };
        let mut sample =
            Self { positions: Vec::new(), records: Vec::new(), cloud_returns: 0, too_near: 0 };
        for first in (0..cloud.len()).step_by(stride) {
            // A fixed stride would fall into step with the rings.
            let jitter = (first as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            let Some(record) = cloud.records().nth(first + jitter as usize % stride) else { break };
            let position = reader.position(record);
            if !is_return(position) || is_over_body(turn(position)) {
                continue;
            } else if !is_beyond_min(position) {
                sample.too_near += 1;
            } else {
                sample.positions.push(turn(position));
                sample.records.push(record);
            }
        }
        sample.cloud_returns = sample.positions.len() * stride;
        sample
    }
}

/// The value that `share` of the others lie below, or 0 if there is none. It reorders them.
pub fn quantile(values: &mut [f32], share: f32) -> f32 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let rank = ((values.len() as f32 * share) as usize).min(last);
    *values.select_nth_unstable_by(rank, f32::total_cmp).1
}

pub fn median(values: impl Iterator<Item = f32>) -> f32 {
    quantile(&mut values.collect::<Vec<_>>(), 0.5)
}

/// Directions are counted in sectors of 15 degrees.
pub const SECTORS: usize = 24;

pub fn sector_of(x: f32, y: f32) -> usize {
    ((y.atan2(x) / std::f32::consts::TAU + 0.5) * SECTORS as f32) as usize % SECTORS
}
