//! Finds where the rays start, for a cloud that is not in its lidar's frame.

use super::rings::{MIN_STANDING_HEIGHT_M, find_origin};
use crate::{
    config::Lidar,
    frame::{CloudFrame, Scan},
    preprocess::{Extrinsics, sample::Sample},
};

/// A frame below this height may be a vehicle's frame, whatever its name is. In metres.
const MAX_VEHICLE_FRAME_HEIGHT: f64 = 0.45;
/// No lidar is mounted lower than this many metres.
const MIN_LIDAR_HEIGHT: f64 = 0.08;
/// The height that is assumed if the lidar's position cannot be found, in metres.
const ASSUMED_HEIGHT: f64 = 1.0;
/// The search takes some milliseconds, so it runs only once in this many scans, and at most
/// `MAX_SEARCHES` times.
const SCANS_BETWEEN_SEARCHES: usize = 10;
const MAX_SEARCHES: usize = 10;

#[derive(Default)]
pub struct OriginFinder {
    /// The result of the search, once a search has succeeded. The inner `None` means that the rays
    /// start at the origin of the cloud's frame, or of the vehicle for a cloud in a world frame.
    found: Option<Option<[f64; 3]>>,
    scans: usize,
}

impl OriginFinder {
    /// Returns the lidar's position in the vehicle's frame, from the parameters, from tf or from
    /// the rings. Returns `None` if the lidar is at the cloud's origin.
    ///
    /// `base_height` is the height of tf's vehicle frame above the ground. `extrinsics` must put
    /// the ground at z = 0.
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
            let standing = Vec::from_iter(points.filter(|at| at[2] > MIN_STANDING_HEIGHT_M));
            let guess = own.map(|it| it as f32);
            self.found = find_origin(&standing, guess)
                .map(|place| (place != guess).then(|| place.map(f64::from)));
        }
        let fallback =
            if own[2] < MIN_LIDAR_HEIGHT { Some([own[0], own[1], ASSUMED_HEIGHT]) } else { None };
        let place = self.found.unwrap_or(fallback);
        if scan.cloud_frame == CloudFrame::World { place.or(Some(own)) } else { place }
    }
}
