//! Calibrates one lidar: measures what tf and the parameters do not give, and keeps checking it
//! against the scans.

use nalgebra::Isometry2;

use super::{
    Expectations, beams,
    deskew::Deskew,
    extrinsics::{Extrinsics, rounded_angles},
    inspector::Inspector,
    intensity::{Decision, IntensityWatcher, Reader},
    mount::{Given, MAX_ERROR_M, MeasuredMount, Survey},
    sample::{Sample, Sampler},
    sight::{Sight, full_range},
    unit::{measured_scale, spot_of_missing_returns},
};
use crate::{
    cloud::{Cloud, Error, tf_name},
    config::Lidar,
    finding::Finding,
    frame::{Body, CloudFrame, Floor, Pose, Prediction, Scan},
};

/// A vehicle frame that is measured within this many metres of the ground counts as on the ground.
const ON_THE_GROUND_M: f64 = 0.03;

/// What is known about a lidar. Each value comes from the parameters, from tf, or from the scans.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Calibration {
    /// The mount and the unit that are in use.
    pub extrinsics: Extrinsics,
    /// The height of the cloud's frame, in metres; `None` until the ground is known.
    pub height: Option<f64>,
    /// Whether the scan showed nothing, or only a cover.
    pub is_blind: bool,
    /// The problems that the user must fix.
    pub findings: Vec<Finding>,
    /// The survey of the latest scan that had enough returns to be surveyed.
    pub(crate) survey: Option<Survey>,
    pub(crate) intensity_decision: Option<Decision>,
    /// The transform from the vehicle's frame to the frame in which `body` is given.
    pub(crate) to_body_frame: Isometry2<f32>,
    /// The rotation from the cloud's true frame to the frame that tf has for the cloud.
    pub(crate) correction: Pose,
    /// Moves each point into the cloud's frame at the stamp. It is `None` if the scan is not
    /// deskewed.
    pub(crate) deskew: Option<Deskew>,
    /// Whether this scan changed the measured roll, pitch or unit.
    pub(crate) is_remounted: bool,
    pub(super) floor: Floor,
    pub(super) body: Option<Body>,
    /// A point at this range or farther stands for a missing return, in metres.
    pub(super) full_range: f64,
    /// The position at which the driver puts missing returns, in the cloud's own frame and unit.
    pub(super) missing_spot: Option<[f32; 3]>,
    pub(super) intensity: Reader,
}

impl Calibration {
    /// Whether a scan has had enough returns to look for the ground in it.
    pub fn is_surveyed(&self) -> bool {
        self.survey.is_some()
    }

    /// The number of beams that show in the scans, if the lidar is a spinning one.
    pub fn beams(&self) -> Option<usize> {
        self.survey.as_ref()?.beams
    }

    /// Says whether intensity is used, and on which scale. It is `None` until that is decided.
    pub fn intensity_description(&self) -> Option<&str> {
        Some(&self.intensity_decision.as_ref()?.description)
    }

    /// Each point's intensity from 0 to 1, or NaN where the model gets no intensity.
    pub fn intensities(&self, cloud: &Cloud) -> impl Iterator<Item = f32> {
        cloud.records().map(|record| self.intensity.read(record))
    }

    /// Each point's intensity on the lidar's own scale, or 0 where the point has none.
    pub(crate) fn recorded_intensities(&self, cloud: &Cloud) -> impl Iterator<Item = f32> {
        cloud.records().map(|record| {
            let value = self.intensity.recorded.map(|column| column.read(record));
            value.filter(|value| value.is_finite()).unwrap_or(0.0)
        })
    }

    /// Each point's position in the vehicle's frame, in metres.
    pub fn positions(&self, cloud: &Cloud) -> impl Iterator<Item = [f32; 3]> {
        cloud.positions().map(self.extrinsics.to_vehicle_frame()).map(|point| point.position())
    }
}

pub struct Calibrator {
    /// The names of the cloud's frame and of the vehicle's frame. If either changes, the lidar or
    /// its mount is a different one.
    frames: Option<(String, Option<String>)>,
    mount: MeasuredMount,
    intensity: IntensityWatcher,
    sight: Sight,
    /// The number of beams, and the number of returns in the scan in which they were counted.
    beams: Option<(Option<usize>, usize)>,
    pub calibration: Calibration,
}

impl Calibrator {
    pub fn new(lidar: Lidar) -> Self {
        let (mount, intensity, sight) = Default::default();
        let extrinsics = Extrinsics {
            mount: Pose::identity(),
            scale: lidar.sensor.scale.unwrap_or(1.0),
            lidar: None,
        };
        let calibration = Calibration {
            extrinsics,
            height: lidar.sensor.height.filter(|_| lidar.config.ground_frame.name().is_none()),
            is_blind: false,
            findings: Vec::new(),
            survey: None,
            intensity_decision: None,
            to_body_frame: Isometry2::identity(),
            correction: Pose::identity(),
            deskew: None,
            is_remounted: false,
            floor: Floor::Known,
            body: None,
            full_range: f64::INFINITY,
            missing_spot: None,
            intensity: Reader::default(),
        };
        Self { frames: None, mount, intensity, sight, beams: None, calibration }
    }

    pub fn reconfigure(&mut self, old: Lidar, new: Lidar, is_other_model: bool) {
        let mount = |Lidar { sensor: it, config, .. }: Lidar| {
            (
                [it.x, it.y, it.height, it.roll, it.pitch, it.yaw, it.scale],
                config.ground_frame.clone(),
            )
        };
        let scale =
            |lidar: Lidar| (lidar.sensor.intensity_field.clone(), lidar.sensor.intensity_max);
        if mount(old) != mount(new) {
            self.mount = MeasuredMount::default();
        }
        if old.config.body != new.config.body {
            self.sight = Sight::default();
            self.mount.height = Default::default();
            self.mount.unsettle();
        }
        if scale(old) != scale(new) || is_other_model {
            self.intensity = IntensityWatcher::default();
        }
        if (old.sensor, &old.config.range) != (new.sensor, &new.config.range) || is_other_model {
            // The texts of the findings may quote the old values.
            self.calibration.findings.clear();
            self.mount.unsettle();
        }
    }

    pub fn update(
        &mut self,
        scan: &Scan,
        lidar: Lidar,
        expected: Expectations,
        prediction: &Prediction,
    ) -> Result<(), Error> {
        let cloud = &scan.message.cloud;
        let base = scan.mount.as_ref().map(|mount| mount.frame.clone());
        let frames = (tf_name(&scan.message.header.frame_id).to_owned(), base);
        let is_other_lidar = self.frames.as_ref().is_some_and(|known| *known != frames);
        if is_other_lidar {
            *self = Self::new(lidar);
        }
        self.frames = Some(frames);
        self.calibration.is_remounted = is_other_lidar;

        let given = self.place(scan, lidar, expected);
        let sample = self.sample(cloud, &given, lidar);
        self.calibration.intensity =
            self.intensity.update(cloud.layout(), &sample, lidar, expected.intensity)?;
        self.calibration.intensity_decision.clone_from(&self.intensity.decision);
        self.sight.update(&sample);
        self.calibration.is_blind = self.sight.is_blind;
        let to_vehicle = self.calibration.extrinsics.mount * given.to_survey_frame().inverse();
        self.mount.drive.advance(scan.time, prediction.velocity, &to_vehicle);
        let survey =
            self.measure_mount(scan, &sample, &given, lidar, prediction.velocity.is_some());
        let is_judged = survey.is_some() || self.mount.is_settled();
        self.calibration.survey = survey.or(self.calibration.survey.take());

        let given = self.place(scan, lidar, expected);
        self.find_origin(scan, lidar, &given, &sample);
        self.calibration.deskew = self.deskew(scan, lidar, prediction);
        if is_judged || self.sight.is_blind || self.calibration.survey.is_none() {
            self.inspect(scan, lidar, expected, &given);
        }
        Ok(())
    }

    /// Whether `sensor.x`, `sensor.y` and `sensor.height` describe the lidar instead of the cloud's
    /// frame. For a cloud in the vehicle's frame, they do if the declared height is well above the
    /// measured height of that frame.
    fn declares_lidar(&self, scan: &Scan, lidar: Lidar) -> bool {
        let heights = lidar.sensor.height.zip(self.mount.height.metres());
        match scan.cloud_frame {
            CloudFrame::Lidar => false,
            CloudFrame::Vehicle => {
                heights.is_some_and(|(declared, measured)| declared > measured + MAX_ERROR_M)
            }
            CloudFrame::World => true,
        }
    }

    /// Combines the given mount with what has been measured so far, and stores the result in
    /// `calibration`.
    fn place(&mut self, scan: &Scan, lidar: Lidar, expected: Expectations) -> Given {
        let given = Given::new(
            lidar,
            scan.cloud_frame,
            scan.mount.as_ref(),
            self.declares_lidar(scan, lidar),
        );
        let (MeasuredMount { attitude, height, .. }, calibration) =
            (&self.mount, &mut self.calibration);
        let lift = given.survey_origin().z;
        // If tf has a realistic mount, and the only ground in view is a slope that the robot could
        // climb, the mount from tf is trusted.
        let tilt = calibration.survey.as_ref().and_then(Survey::tilt);
        let is_on_a_slope = given.likely_base_heights().is_some()
            && attitude.is_in_doubt()
            && tilt.is_some_and(|tilt| tilt <= lidar.config.obstacles.max_slope.atan());
        let is_doubted = given.is_tilt_open && attitude.is_in_doubt() && !is_on_a_slope;
        let measured = height.metres().map(|metres| {
            if scan.mount.is_some() && metres.abs() < ON_THE_GROUND_M { 0.0 } else { metres }
        });
        let is_named_on_ground = scan.mount.as_ref().is_some_and(|mount| mount.is_on_ground);
        let by_tf = if is_named_on_ground || is_on_a_slope { Some(0.0) } else { None };
        let known = given.base_height.or(measured).or(by_tf).filter(|_| !is_doubted);
        // The floor cannot be above the vehicle's frame, or above the lowest returns. That gives a
        // lower bound for the height of the vehicle's frame.
        let is_on_vehicle = scan.mount.is_some() || scan.cloud_frame != CloudFrame::Lidar;
        let depth = calibration.survey.as_ref().map(|survey| survey.depth - lift);
        let least = depth.into_iter().chain(is_on_vehicle.then_some(0.0)).reduce(f64::max);
        let assumed = least.filter(|_| is_on_vehicle).unwrap_or(expected.default_height);
        let base_height = known.or(given.base_height).unwrap_or(assumed);

        calibration.extrinsics.mount = given.mount(&attitude.levelling, base_height);
        calibration.correction = given.correction(&calibration.extrinsics.mount);
        calibration.height = known.map(|height| height + lift);
        calibration.floor = match (known, least.filter(|_| given.is_upright && !is_doubted)) {
            (Some(_), _) => Floor::Known,
            (None, least) => {
                Floor::AtMost(least.map_or(f32::INFINITY, |least| (base_height - least) as f32))
            }
        };
        calibration.body = given.body(lidar);
        calibration.to_body_frame = given.to_body_frame(lidar);
        if scan.cloud_frame == CloudFrame::World {
            calibration.extrinsics.lidar.get_or_insert([0.0, 0.0, base_height]);
        }
        given
    }

    /// Draws a sample of the cloud. It also measures the cloud's unit, and finds the range and the
    /// position that stand for missing returns.
    fn sample<'a>(&mut self, cloud: &'a Cloud, given: &Given, lidar: Lidar) -> Sample<'a> {
        let missing_spot = spot_of_missing_returns(cloud).or(self.calibration.missing_spot);
        self.calibration.missing_spot = missing_spot;
        let Calibration { extrinsics, body, full_range: reach, is_remounted, .. } =
            &mut self.calibration;
        let draw = |extrinsics, max| {
            let range = lidar.config.range.min..max;
            Sampler {
                extrinsics,
                to_survey_frame: given.to_survey_frame(),
                body: *body,
                range,
                missing_spot,
            }
            .sample(cloud)
        };
        extrinsics.scale = lidar.sensor.scale.unwrap_or(extrinsics.scale);
        let mut sample = draw(*extrinsics, f64::INFINITY);
        let scale = lidar.sensor.scale.or(measured_scale(&sample, extrinsics.scale));
        // If a cloud in metres is read as millimetres, all its points are within `range.min`.
        let is_shrunk =
            lidar.sensor.scale.is_none() && extrinsics.scale < 1.0 && sample.positions.is_empty();
        let in_metres =
            || measured_scale(&draw(Extrinsics { scale: 1.0, ..*extrinsics }, 50.0), 1.0);
        let scale = scale.or_else(|| is_shrunk.then(in_metres).flatten());
        if let Some(scale) = scale.filter(|&scale| scale != extrinsics.scale) {
            tracing::info!("{}.scale measured as {scale} m per unit of the cloud", lidar.group());
            extrinsics.scale = scale;
            *is_remounted = true;
            self.mount = MeasuredMount::default();
            sample = draw(*extrinsics, f64::INFINITY);
        }
        let farthest = f64::from(sample.ranges.iter().copied().fold(0.0, f32::max));
        *reach = full_range(&sample).unwrap_or(if farthest > 1.01 * *reach {
            f64::INFINITY
        } else {
            *reach
        });
        if farthest >= *reach { draw(*extrinsics, *reach) } else { sample }
    }

    /// `is_motion_known` says whether the robot's motion since the last scan is known.
    fn measure_mount(
        &mut self,
        scan: &Scan,
        sample: &Sample,
        given: &Given,
        lidar: Lidar,
        is_motion_known: bool,
    ) -> Option<Survey> {
        let (update, group) =
            (self.mount.update(scan, sample, given, is_motion_known), lidar.group());
        if update.is_new_tilt {
            let mount = given.mount(&self.mount.attitude.levelling, 0.0);
            let [roll, pitch, _] = rounded_angles(&mount);
            tracing::info!(
                "{group}.roll and {group}.pitch measured as {roll:.3} and {pitch:.3} rad"
            );
            self.calibration.is_remounted = true;
        }
        if update.is_new_height
            && given.base_height.is_none()
            && let Some(metres) = self.mount.height.metres()
        {
            tracing::info!("{group}.height measured as {:.3} m", metres + given.survey_origin().z);
        }
        let (survey, cloud) = (update.survey?, &scan.message.cloud);
        // Counting beams is slow, so it is repeated only if the number of returns has doubled or
        // halved.
        let returns = survey.returns;
        let is_alike = |&(_, counted): &(_, usize)| returns.max(counted) < 2 * returns.min(counted);
        let counted = self.beams.filter(is_alike).unwrap_or_else(|| (beams::count(cloud), returns));
        Some(Survey { beams: self.beams.insert(counted).0, ..survey })
    }

    fn find_origin(&mut self, scan: &Scan, lidar: Lidar, given: &Given, sample: &Sample) {
        let declared = self.declares_lidar(scan, lidar).then_some(lidar);
        let Calibration { extrinsics, height, .. } = &mut self.calibration;
        let base_height = height.map_or(0.0, |height| height - given.survey_origin().z);
        if height.is_some() || scan.cloud_frame != CloudFrame::Lidar {
            extrinsics.lidar =
                self.mount.origin.update(scan, declared, base_height, extrinsics, sample);
        }
    }

    /// Prepares deskewing. The motion within the sweep comes from the given odometry, or else from
    /// the last velocity.
    fn deskew(&self, scan: &Scan, lidar: Lidar, prediction: &Prediction) -> Option<Deskew> {
        let Calibration { correction, extrinsics, .. } = &self.calibration;
        let is_raw = scan.cloud_frame == CloudFrame::Lidar
            && extrinsics.lidar.is_none()
            && !prediction.are_clouds_deskewed;
        if !lidar.sensor.deskew.unwrap_or(is_raw) {
            return None;
        }
        let (times, scale) = (scan.times?, extrinsics.scale);
        match scan.odometry.as_ref().and_then(|odometry| odometry.sweep.as_ref()) {
            Some(knots) => Some(Deskew::new(times, knots, correction, scale)),
            None => Some(Deskew::steady(times, &prediction.velocity?, &extrinsics.mount, scale)),
        }
    }

    fn inspect(&mut self, scan: &Scan, lidar: Lidar, expected: Expectations, given: &Given) {
        let Calibration { survey, height, findings, .. } = &mut self.calibration;
        let mut latest = Vec::from_iter(self.sight.finding());
        if let Some(survey) = survey.as_ref().filter(|_| !self.sight.is_blind) {
            let (levelling, is_from_tf) = (self.mount.attitude.levelling, scan.mount.is_some());
            let inspector = Inspector {
                survey,
                lidar,
                expected,
                given,
                levelling,
                height: *height,
                is_from_tf,
            };
            latest.extend(inspector.findings().into_iter().chain(self.intensity.finding.clone()));
        }
        Finding::update(findings, latest);
    }
}
