//! Finds where the rays start, for a cloud that is not in its lidar's frame.

use super::rings::find_origin;
use crate::{
    config::Lidar,
    frame::{CloudFrame, Scan},
    preprocess::{Extrinsics, sample::Sample},
};

/// A frame that is lower may be a vehicle's, whatever it is called. In metres.
const MAX_VEHICLE_FRAME_HEIGHT: f64 = 0.45;
/// No lidar is lower.
const MIN_LIDAR_HEIGHT: f64 = 0.08;
/// For a lidar that nothing places.
const USUAL_HEIGHT: f64 = 1.0;
/// The search takes some milliseconds, so it is not made for every scan, nor for ever.
const SCANS_BETWEEN_SEARCHES: usize = 10;
const MAX_SEARCHES: usize = 10;

#[derive(Default)]
pub struct OriginFinder {
    found: Option<Option<[f64; 3]>>,
    scans: usize,
}

impl OriginFinder {
    /// From tf, the parameters or the points. `None` where the cloud's own origin is the lidar.
    /// `base_height` is that of tf's vehicle frame, and `extrinsics` must know the ground.
    pub fn update(
        &mut self,
        scan: &Scan,
        declared: Option<Lidar>,
        base_height: f64,
        extrinsics: &Extrinsics,
        sample: &Sample,
    ) -> Option<[f64; 3]> {
        let from_tf = scan.mount.as_ref().and_then(|mount| mount.lidar);
        let from_parameters = declared.and_then(|Lidar { sensor, .. }| {
            Some([sensor.x.unwrap_or(0.0), sensor.y.unwrap_or(0.0), sensor.height?])
        });
        let own: [f64; 3] = match scan.cloud_frame {
            CloudFrame::World => [0.0, 0.0, base_height],
            _ => extrinsics.mount.translation.into(),
        };
        let is_mounted =
            scan.mount.as_ref().is_some_and(|it| it.pose.translation.z > MIN_LIDAR_HEIGHT);
        if scan.cloud_frame == CloudFrame::Lidar
            && (is_mounted || own[2] > MAX_VEHICLE_FRAME_HEIGHT)
        {
            return None;
        } else if let Some(place) =
            from_parameters.or(from_tf.map(|[x, y, z]| [x, y, z + base_height]))
        {
            return Some(place);
        }
        let is_due = self.scans.is_multiple_of(SCANS_BETWEEN_SEARCHES)
            && self.scans < MAX_SEARCHES * SCANS_BETWEEN_SEARCHES;
        self.scans = self.scans.saturating_add(1);
        if self.found.is_none() && is_due {
            let (reader, to_vehicle) =
                (scan.message.cloud.layout().position_reader(), extrinsics.to_vehicle_frame());
            let points =
                sample.records.iter().map(|record| to_vehicle(reader.position(record)).position());
            let (standing, guess) =
                (Vec::from_iter(points.filter(|at| at[2] > 0.2)), own.map(|it| it as f32));
            self.found = find_origin(&standing, guess)
                .map(|place| (place != guess).then(|| place.map(f64::from)));
        }
        let fallback = (own[2] < MIN_LIDAR_HEIGHT).then_some([own[0], own[1], USUAL_HEIGHT]);
        self.found.unwrap_or(fallback).or((scan.cloud_frame == CloudFrame::World).then_some(own))
    }
}
