//! Draws a few thousand returns from a cloud. That is enough to judge the sensor, and cheap enough
//! to do for every scan.

use super::Extrinsics;
use crate::{
    cloud::{Cloud, is_return},
    frame::{Body, Pose, azimuth_sector},
};

const WANTED_RETURNS: usize = 6000;
/// A return nearer than this many metres is from a cover or from dirt on the lidar.
const COVER_RANGE: f64 = 0.2;

/// Says which returns are sampled, and in which frame they are given.
pub struct Sampler {
    pub extrinsics: Extrinsics,
    pub to_survey_frame: Pose,
    pub body: Option<Body>,
    /// The ranges to keep, in metres from the lidar.
    pub range: std::ops::Range<f64>,
    pub missing_spot: Option<[f32; 3]>,
}

/// A sample of the returns that are in range, and outside the body's footprint.
#[derive(Default)]
pub struct Sample<'a> {
    /// The positions in the survey frame (see `Given::to_survey_frame`), in metres.
    pub positions: Vec<[f32; 3]>,
    pub ranges: Vec<f32>,
    pub records: Vec<&'a [u8]>,
    /// About how many such returns the whole cloud has.
    pub cloud_returns: usize,
    /// The positions of the sampled returns that are too near. The flag says whether a return is
    /// from a cover.
    pub too_near: Vec<([f32; 3], bool)>,
}

impl Sampler {
    pub fn sample<'a>(&self, cloud: &'a Cloud) -> Sample<'a> {
        let sample = self.one_in(cloud.len().div_ceil(WANTED_RETURNS), cloud);
        // Organised clouds can be mostly missing returns.
        if 2 * sample.positions.len() < WANTED_RETURNS.min(cloud.len()) {
            return self.one_in(sample.cloud_returns / WANTED_RETURNS, cloud);
        }
        sample
    }

    fn one_in<'a>(&self, stride: usize, cloud: &'a Cloud) -> Sample<'a> {
        let (stride, reader) = (stride.max(1), cloud.layout().position_reader());
        let (to_vehicle, squared_range) =
            (self.extrinsics.to_vehicle_frame(), self.extrinsics.squared_range());
        let to_survey =
            Extrinsics { mount: self.to_survey_frame, ..self.extrinsics }.to_vehicle_frame();
        // Only the body's footprint is tested. Its z bounds are relative to the ground, whose
        // height is still being measured.
        let is_over_body = |position| {
            self.body
                .is_some_and(|body| body.covers([to_vehicle(position).x, to_vehicle(position).y]))
        };
        let mut sample = Sample::default();
        for first in (0..cloud.len()).step_by(stride) {
            // A fixed stride could hit only a few of the rings.
            let jitter = (first as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            let Some(record) = cloud.records().nth(first + jitter as usize % stride) else { break };
            let position = reader.position(record);
            let range = squared_range(position).sqrt();
            let is_missing = !is_return(position) || Some(position) == self.missing_spot;
            if is_missing || range >= self.range.end || is_over_body(position) {
                continue;
            }
            if range < self.range.start.max(COVER_RANGE) {
                sample.too_near.push((to_survey(position).position(), range < COVER_RANGE));
            } else {
                sample.positions.push(to_survey(position).position());
                sample.ranges.push(range as f32);
                sample.records.push(record);
            }
        }
        sample.cloud_returns = sample.positions.len() * stride;
        sample
    }
}

/// The quantile `share` (from 0 to 1) of `values`, or 0 if there are no values. It reorders
/// `values`.
pub fn quantile(values: &mut [f32], share: f32) -> f32 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let rank = ((values.len() as f32 * share) as usize).min(last);
    *values.select_nth_unstable_by(rank, f32::total_cmp).1
}

pub fn median(values: impl Iterator<Item = f32>) -> f32 {
    quantile(&mut values.collect::<Vec<_>>(), 0.5)
}

/// The number of azimuth sectors. Each is 15 degrees wide.
pub const SECTORS: usize = 24;

pub fn sector_of(x: f32, y: f32) -> usize {
    azimuth_sector(x, y, SECTORS)
}
