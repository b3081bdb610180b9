//! Measures what is not given of one lidar, and watches it.

use nalgebra::Isometry2;

use super::{
    Expectations, beams,
    deskew::Deskew,
    extrinsics::Extrinsics,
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

/// Metres. A vehicle's frame that is measured this near to the ground is on it.
const ON_THE_GROUND: f64 = 0.03;

/// What is known about a lidar: declared, from tf, or else measured.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Calibration {
    /// Those in use.
    pub extrinsics: Extrinsics,
    /// The height of the cloud's frame, in metres; `None` until the ground is known.
    pub height: Option<f64>,
    /// Whether the scan showed nothing, or only a cover.
    pub is_blind: bool,
    /// What a person must mend.
    pub findings: Vec<Finding>,
    /// Of the latest scan that showed enough.
    #[doc(hidden)]
    pub survey: Option<Survey>,
    #[doc(hidden)]
    pub intensity_decision: Option<Decision>,
    /// From the vehicle's frame to the one in which `body` is given.
    #[doc(hidden)]
    pub to_body_frame: Isometry2<f32>,
    /// From the cloud's true frame to the one that tf has for it.
    pub(crate) correction: Pose,
    /// To the cloud's frame at its stamp.
    pub(crate) deskew: Option<Deskew>,
    /// Whether this scan changed the measured roll, pitch or unit.
    pub(crate) is_remounted: bool,
    pub(super) floor: Floor,
    pub(super) body: Option<Body>,
    /// Metres from which a point stands for a missing return.
    pub(super) full_range: f64,
    /// In the cloud's own frame and unit: a spot that does too.
    pub(super) missing_spot: Option<[f32; 3]>,
    pub(super) intensity: Reader,
}

impl Calibration {
    /// Each point's, from 0 to 1, or NaN where the model gets none.
    pub fn intensities(&self, cloud: &Cloud) -> impl Iterator<Item = f32> {
        cloud.records().map(|record| self.intensity.read(record))
    }

    /// Each point's, on the lidar's own scale, or 0 where it has none.
    pub(crate) fn recorded_intensities(&self, cloud: &Cloud) -> impl Iterator<Item = f32> {
        cloud.records().map(|record| {
            let value = self.intensity.recorded.map(|column| column.read(record));
            value.filter(|value| value.is_finite()).unwrap_or(0.0)
        })
    }

    /// Each point's, in metres in the vehicle's frame.
    pub fn positions(&self, cloud: &Cloud) -> impl Iterator<Item = [f32; 3]> {
        cloud.positions().map(self.extrinsics.to_vehicle_frame()).map(|point| point.position())
    }
}

pub struct Calibrator {
    /// The cloud's frame and the vehicle's. Another means another lidar, or another mount.
    frames: Option<(String, Option<String>)>,
    mount: MeasuredMount,
    intensity: IntensityWatcher,
    sight: Sight,
    /// The beams, and the returns of the scan that they were counted in.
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
            (self.sight, self.mount.height) = Default::default();
            self.mount.unsettle();
        }
        if scale(old) != scale(new) || is_other_model {
            self.intensity = IntensityWatcher::default();
        }
        if (old.sensor, &old.config.range) != (new.sensor, &new.config.range) || is_other_model {
            // Their texts may quote the old values.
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
        (self.frames, self.calibration.is_remounted) = (Some(frames), is_other_lidar);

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

    /// In a cloud of the vehicle's frame, a height that is well over that frame's is the lidar's.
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

    /// Joins what is given with what has been measured so far.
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
        // Where only ground that the robot could climb is in view, a real mount is believed.
        let tilt = calibration.survey.as_ref().and_then(Survey::tilt);
        let is_on_a_slope = given.likely_base_heights().is_some()
            && attitude.is_in_doubt()
            && tilt.is_some_and(|tilt| tilt <= lidar.config.obstacles.max_slope.atan());
        let is_doubted = given.is_tilt_open && attitude.is_in_doubt() && !is_on_a_slope;
        let measured = height
            .metres()
            .map(|it| if scan.mount.is_some() && it.abs() < ON_THE_GROUND { 0.0 } else { it });
        let by_name = scan.mount.as_ref().is_some_and(|mount| mount.is_on_ground).then_some(0.0);
        let by_tf = is_on_a_slope.then_some(0.0);
        let known = given.base_height.or(measured).or(by_name).or(by_tf).filter(|_| !is_doubted);
        // The floor is no higher than the vehicle's frame, nor than the lowest returns.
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
        (calibration.body, calibration.to_body_frame) =
            (given.body(lidar), given.to_body_frame(lidar));
        if scan.cloud_frame == CloudFrame::World {
            calibration.extrinsics.lidar.get_or_insert([0.0, 0.0, base_height]);
        }
        given
    }

    /// Also finds the cloud's unit, and the range and the spot that stand for no return.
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
        // A cloud in metres that is taken for millimetres lies all within `range.min`.
        let is_shrunk =
            lidar.sensor.scale.is_none() && extrinsics.scale < 1.0 && sample.positions.is_empty();
        let in_metres =
            || measured_scale(&draw(Extrinsics { scale: 1.0, ..*extrinsics }, 50.0), 1.0);
        let scale = scale.or_else(|| is_shrunk.then(in_metres).flatten());
        if let Some(scale) = scale.filter(|&scale| scale != extrinsics.scale) {
            tracing::info!("{}.scale measured as {scale}", lidar.group());
            (extrinsics.scale, *is_remounted, self.mount) = (scale, true, MeasuredMount::default());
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

    /// `follows` says whether the robot's motion up to this scan is known.
    fn measure_mount(
        &mut self,
        scan: &Scan,
        sample: &Sample,
        given: &Given,
        lidar: Lidar,
        follows: bool,
    ) -> Option<Survey> {
        let (update, group) = (self.mount.update(scan, sample, given, follows), lidar.group());
        if update.is_new_tilt {
            let mount = given.mount(&self.mount.attitude.levelling, 0.0);
            let (roll, pitch, _) = mount.rotation.euler_angles();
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
        // Counting beams is slow, so it is repeated only for a much fuller or emptier scan.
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

    /// By the given odometry, which knows the motion within a sweep, or else by the last velocity.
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
