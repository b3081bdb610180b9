//! The second stage: calibrates each lidar, and brings its returns into the vehicle's frame.

mod beams;
mod calibration;
mod deskew;
mod distribution;
mod extrinsics;
mod inspector;
mod intensity;
mod mount;
mod sample;
mod sight;
mod unit;

use nalgebra::Point3;

use self::calibration::Calibrator;
pub use self::{
    calibration::Calibration,
    extrinsics::{Extrinsics, rounded_angles},
    intensity::IntensityUse,
    mount::Survey,
};
use crate::{
    cloud::{Datatype, Error, MAX_POINTS, check_limit, is_return},
    config::{Config, RangeConfig},
    frame::{Point, Points, Pose, Prediction, Scan, Sweep},
    shares::fill_in_shares,
};

/// The bits of Livox's `tag` field that mark a false point between two objects, or rain, fog or
/// dust.
const NOISE_TAGS: u8 = 0b1111;

/// What the model asks of a lidar.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Expectations {
    pub intensity: IntensityUse,
    pub fewest_beams: Option<u32>,
    /// The height above the ground that is assumed if the scans show no ground, in metres.
    pub default_height: f64,
}

/// A scan, with its lidar's calibration at the time of that scan.
#[derive(Debug, Clone)]
pub struct CalibratedScan {
    pub scan: Scan,
    pub calibration: Calibration,
}

impl CalibratedScan {
    /// The scan that gives the frame its time and pose: the first scan with a given pose, or else
    /// the first scan.
    pub fn leader(scans: &[Self]) -> &Self {
        scans.iter().find(|each| each.scan.odometry.is_some()).unwrap_or(&scans[0])
    }

    /// The transform from the vehicle's frame to the frame that tf has for the cloud.
    pub fn cloud_from_vehicle(&self) -> Pose {
        self.calibration.correction * self.calibration.extrinsics.mount.inverse()
    }

    /// The vehicle's pose in the odometry's frame.
    pub fn vehicle_pose(&self) -> Option<Pose> {
        Some(self.scan.odometry.as_ref()?.pose * self.cloud_from_vehicle())
    }

    /// The extrinsics relative to the vehicle's frame at the `leader`'s stamp. This takes out the
    /// vehicle's motion between the two scans.
    fn extrinsics_at_stamp_of(&self, leader: &Scan, prediction: &Prediction) -> Extrinsics {
        let (extrinsics, from_vehicle) = (self.calibration.extrinsics, self.cloud_from_vehicle());
        let stamp = |scan: &Scan| scan.time.as_secs_f64() - scan.middle();
        let motion = match (&self.scan.odometry, prediction.velocity) {
            _ if self.scan.input == leader.input => return extrinsics,
            (Some(odometry), _) => from_vehicle.inv_mul(&odometry.to_frame_time) * from_vehicle,
            (None, Some(velocity)) => velocity.over(stamp(&self.scan) - stamp(leader)),
            (None, None) => return extrinsics,
        };
        let lidar = extrinsics.lidar.map(|place| (motion * Point3::from(place)).into());
        Extrinsics { mount: motion * extrinsics.mount, lidar, ..extrinsics }
    }

    /// The transform from the vehicle's frame at the stamp to the vehicle's frame in the middle of
    /// the sweep.
    fn to_middle(&self) -> Pose {
        let Calibration { deskew, extrinsics: Extrinsics { mount, .. }, .. } = &self.calibration;
        deskew.as_ref().map_or(Pose::identity(), |it| mount * (mount * it.middle()).inverse())
    }
}

pub struct Preprocessor {
    config: Config,
    expected: Expectations,
    calibrators: Vec<Calibrator>,
}

impl Preprocessor {
    pub fn new(config: &Config, expected: Expectations) -> Self {
        let calibrators = config.lidars().into_iter().map(Calibrator::new).collect();
        Self { config: config.clone(), expected, calibrators }
    }

    /// Applies new settings, and keeps each measurement that they do not affect. The inputs in
    /// `reset` are calibrated from scratch.
    pub fn reconfigure(&mut self, config: &Config, expected: Expectations, reset: &[usize]) {
        for (input, calibrator) in self.calibrators.iter_mut().enumerate() {
            let (old, new) = (self.config.lidar(input), config.lidar(input));
            if reset.contains(&input) {
                *calibrator = Calibrator::new(new);
            } else {
                calibrator.reconfigure(old, new, expected != self.expected);
            }
        }
        self.config = config.clone();
        self.expected = expected;
    }

    /// Forgets all measurements, because a new drive may be from another robot.
    pub fn restart(&mut self) {
        self.calibrators = self.config.lidars().into_iter().map(Calibrator::new).collect();
    }

    /// Updates the lidar's calibration with a scan. It fails if the cloud lacks the field that
    /// `intensity_field` names.
    pub fn calibrate(
        &mut self,
        scan: &Scan,
        prediction: &Prediction,
    ) -> Result<CalibratedScan, Error> {
        let calibrator = &mut self.calibrators[scan.input];
        calibrator.update(scan, self.config.lidar(scan.input), self.expected, prediction)?;
        Ok(CalibratedScan { scan: scan.clone(), calibration: calibrator.calibration.clone() })
    }

    /// Each lidar's calibration after its latest scan.
    pub fn calibrations(&self) -> impl Iterator<Item = &Calibration> {
        self.calibrators.iter().map(|calibrator| &calibrator.calibration)
    }

    /// Writes the returns of all `scans` into `points`, and reuses the memory of `points`.
    pub fn run(
        &self,
        scans: &[CalibratedScan],
        prediction: &Prediction,
        points: &mut Points,
    ) -> Result<(), Error> {
        let count = scans.iter().map(|each| each.scan.message.cloud.len()).sum();
        check_limit(count, MAX_POINTS, "points")?;
        let Points { rows, sweeps, time, to_middle, given_pose } = points;
        let leader = CalibratedScan::leader(scans);
        *time = leader.scan.time;
        *to_middle = leader.to_middle();
        *given_pose = leader.vehicle_pose();
        rows.resize(count, Point::default());
        sweeps.clear();
        let mut first = 0;
        for each @ CalibratedScan { scan, calibration } in scans {
            let extrinsics = each.extrinsics_at_stamp_of(&leader.scan, prediction);
            let (written, origins) =
                write_returns(each, &extrinsics, &self.config.range, &mut rows[first..]);
            let corrections =
                calibration.deskew.as_ref().map(|it| it.corrections(&extrinsics.mount));
            let is_deskew_declared = self.config.lidar(scan.input).sensor.deskew.is_some();
            sweeps.push(Sweep {
                input: scan.input,
                mount: extrinsics.mount,
                origins,
                may_have_arrived_deskewed: corrections.is_some() && !is_deskew_declared,
                corrections: corrections.unwrap_or_default(),
                rows: first..first + written,
                floor: calibration.floor,
                body: calibration.body,
                is_stale: !scan.is_fresh || scan.odometry.is_some() != given_pose.is_some(),
                is_blind: calibration.is_blind,
            });
            first += written;
        }
        rows.truncate(first);
        Ok(())
    }
}

/// Writes one scan's deskewed points into `rows`, without missing returns and points on the robot's
/// body. Returns the number of rows written, and the origins of the rays.
fn write_returns(
    each: &CalibratedScan,
    extrinsics: &Extrinsics,
    range: &RangeConfig,
    rows: &mut [Point],
) -> (usize, Vec<[f32; 3]>) {
    let cloud = &each.scan.message.cloud;
    let Calibration { intensity, body, full_range, missing_spot, deskew, .. } = &each.calibration;
    let deskew = deskew.as_ref().map(|deskew| deskew.then(&extrinsics.mount));
    let reader = cloud.layout().position_reader();
    let tag = cloud.layout().column("tag").filter(|tag| tag.datatype == Datatype::Uint8);
    let (to_vehicle_frame, squared_range) =
        (extrinsics.to_vehicle_frame(), extrinsics.squared_range());
    let on_vehicle = each.calibration.extrinsics.to_vehicle_frame();
    let in_range = range.min.powi(2)..=range.max.powi(2);
    let (data, step) = (cloud.data(), cloud.layout().point_step as usize);
    let written = fill_in_shares(
        &mut rows[..cloud.len()],
        #[inline(always)]
        |index| {
            let record = &data[index * step..][..step];
            let position = reader.position(record);
            let squared_range = squared_range(position);
            let is_missing =
                Some(position) == *missing_spot || squared_range >= full_range * full_range;
            if is_missing || !is_return(position) {
                return None;
            }
            // The body is cropped before deskewing. It moves with the lidar, so deskewing would
            // move its points out of the box.
            if let Some(body) = body
                && body.contains(on_vehicle(position).position())
            {
                return None;
            }
            let placed = match &deskew {
                Some(deskew) => {
                    let (phase, [x, y, z]) = deskew.apply(record, position);
                    Point { x, y, z: z.into(), phase, ..Point::default() }
                }
                None => to_vehicle_frame(position),
            };
            Some(Point {
                intensity: intensity.read(record),
                index: index as u32,
                is_in_range: in_range.contains(&squared_range),
                is_suspect: tag.is_some_and(|tag| record[tag.offset] & NOISE_TAGS != 0),
                ..placed
            })
        },
    );
    let own = deskew.filter(|_| extrinsics.lidar.is_none());
    (written, own.map_or(vec![extrinsics.origin()], |deskew| deskew.origins()))
}
