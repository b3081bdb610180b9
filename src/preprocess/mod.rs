//! The second stage: calibrates each lidar, and brings its returns into the vehicle's frame.

mod beams;
mod body;
mod calibration;
mod distribution;
mod extrinsics;
mod ground;
mod height;
mod inspector;
mod intensity;
mod plane;
mod room;
mod sample;
mod survey;

use self::calibration::Calibrator;
pub use self::{
    body::BodyFinder, calibration::Calibration, extrinsics::Extrinsics, intensity::IntensityUse,
    survey::Survey,
};
use crate::{
    cloud::{Error, MAX_POINTS, check_limit, is_return},
    config::{Config, Lidar},
    frame::{Point, Points, Scan, Sweep},
};

/// What the model asks of a lidar.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Expectations {
    pub intensity: IntensityUse,
    pub fewest_beams: Option<u32>,
    /// Metres above the ground, for a lidar that shows none.
    pub default_height: f64,
}

/// A scan, and its lidar's calibration as of that scan.
#[derive(Debug, Clone)]
pub struct CalibratedScan {
    pub scan: Scan,
    pub calibration: Calibration,
}

impl CalibratedScan {
    /// The one that gives a frame its time and pose.
    pub fn leader(scans: &[Self]) -> &Self {
        scans.iter().find(|each| each.scan.pose.is_some()).unwrap_or(&scans[0])
    }
}

pub struct Preprocessor {
    config: Config,
    expected: Expectations,
    calibrators: Vec<Calibrator>,
    points: Points,
}

impl Preprocessor {
    pub fn new(config: &Config, expected: Expectations) -> Self {
        let calibrators = config.lidars().into_iter().map(Calibrator::new).collect();
        Self { config: config.clone(), expected, calibrators, points: Points::default() }
    }

    /// Keeps each measurement that does not depend on a change. The inputs in `reset` start anew.
    pub fn reconfigure(&mut self, config: &Config, expected: Expectations, reset: &[usize]) {
        for (input, calibrator) in self.calibrators.iter_mut().enumerate() {
            let (old, new) = (self.config.lidar(input), config.lidar(input));
            match reset.contains(&input) {
                true => *calibrator = Calibrator::new(new),
                false => calibrator.reconfigure(old, new, expected != self.expected),
            }
        }
        (self.config, self.expected) = (config.clone(), expected);
    }

    /// Learns from a scan. It fails if the scan does not fit the parameters.
    pub fn calibrate(&mut self, scan: &Scan) -> Result<CalibratedScan, Error> {
        let calibrator = &mut self.calibrators[scan.input];
        calibrator.update(scan, self.config.lidar(scan.input), self.expected)?;
        Ok(CalibratedScan { scan: scan.clone(), calibration: calibrator.calibration.clone() })
    }

    /// Each lidar's, as of its latest scan.
    pub fn calibrations(&self) -> impl Iterator<Item = &Calibration> {
        self.calibrators.iter().map(|calibrator| &calibrator.calibration)
    }

    pub fn run(&mut self, scans: &[CalibratedScan]) -> Result<&Points, Error> {
        let count = scans.iter().map(|each| each.scan.message.cloud.len()).sum();
        check_limit(count, MAX_POINTS, "points")?;
        let Points { rows, sweeps, time, pose } = &mut self.points;
        let CalibratedScan { scan, calibration } = CalibratedScan::leader(scans);
        *time = scan.time;
        *pose = scan.pose.map(|lidar| lidar * calibration.extrinsics.mount.inverse());
        rows.clear();
        sweeps.clear();
        for each in scans {
            let (input, first) = (each.scan.input, rows.len());
            append_returns(each, self.config.lidar(input), rows);
            let origin = each.calibration.extrinsics.origin();
            sweeps.push(Sweep { input, origin, rows: first..rows.len() });
        }
        Ok(&self.points)
    }

    pub fn release_memory(&mut self) {
        self.points = Points::default();
    }
}

/// Leaves out missing returns, and crops the robot's body.
fn append_returns(each: &CalibratedScan, lidar: Lidar, rows: &mut Vec<Point>) {
    let CalibratedScan { scan, calibration: Calibration { extrinsics, intensity, .. } } = each;
    let cloud = &scan.message.cloud;
    let (reader, body) = (cloud.layout().position_reader(), lidar.body());
    let to_vehicle_frame = extrinsics.to_vehicle_frame();
    let range = extrinsics.range_filter(lidar.config.range.min, lidar.config.range.max);
    for (record, index) in cloud.records().zip(0..) {
        let position = reader.position(record);
        let is_in_range = range(position);
        let intensity = intensity.read(record);
        let point = Point { intensity, index, is_in_range, ..to_vehicle_frame(position) };
        let is_body = body.is_some_and(|body| body.contains(point.position()));
        if (is_in_range || is_return(position)) && !is_body {
            rows.push(point);
        }
    }
}
