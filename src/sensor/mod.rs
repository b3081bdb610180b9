//! Watches a sensor's calibration, and brings its points into the model's frame and units.

mod beams;
mod body;
mod config;
mod distribution;
mod findings;
mod ground;
mod height;
mod intensity;
mod model_points;
mod mount;
mod plane;
mod room;
mod sample;
mod survey;
mod transforms;

use self::{
    findings::Inspector,
    height::MeasuredHeight,
    intensity::{Decision, Intensity, Reader},
    mount::Mount,
    sample::Sample,
};
use crate::cloud::{Cloud, Error};
pub use body::{Body, BodyFinder};
pub use config::{RangeConfig, SensorConfig, Setup};
pub use findings::{Finding, Subject};
pub use model_points::ModelPoints;
pub use survey::Survey;
pub use transforms::{Missing, Pose, Transform, Transforms, plain_frame};

/// What is known about a sensor: declared, or measured and then watched.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SensorFit {
    /// The height in use, in metres.
    pub height: Option<f64>,
    /// How intensity is read, in words.
    pub intensity: Option<String>,
    /// Why labels may be poor, and what to set.
    pub warnings: Vec<String>,
    /// The warnings in full.
    #[doc(hidden)]
    pub findings: Vec<Finding>,
    /// Of the latest scan that showed enough.
    #[doc(hidden)]
    pub survey: Option<Survey>,
    #[doc(hidden)]
    pub intensity_decision: Option<Decision>,
    /// The latest scan's, with the height in use.
    mount: Mount,
    /// The latest scan's, from 0 to 1.
    reader: Reader,
}

#[doc(hidden)]
impl SensorFit {
    /// The sensor's pose in the vehicle's frame, whose origin is on the ground.
    pub fn mount(&self) -> Pose {
        self.mount.pose()
    }

    /// From the latest cloud's positions to metres in the vehicle's frame.
    pub fn to_vehicle_frame(&self) -> impl Fn([f32; 3]) -> [f32; 3] + use<> {
        self.mount.placement(0.0)
    }

    /// Those of the latest cloud, from 0 to 1, or NaN where the model got none.
    pub fn intensities(&self, cloud: &Cloud) -> impl Iterator<Item = f32> {
        cloud.records().map(|record| self.reader.read(record))
    }
}

pub struct Sensor {
    setup: Setup,
    /// Another frame means another sensor, or a driver that was set up anew.
    frame: Option<String>,
    height: MeasuredHeight,
    intensity: Intensity,
    scans_without_ground: usize,
    /// The beams, and the returns of the scan that they were counted in.
    beams: Option<(Option<usize>, usize)>,
    pub fit: SensorFit,
}

impl Sensor {
    pub fn new(setup: Setup) -> Self {
        let height = setup.config.height.filter(|_| setup.ground_frame.is_none());
        Self {
            setup,
            frame: None,
            height: MeasuredHeight::default(),
            intensity: Intensity::default(),
            scans_without_ground: 0,
            beams: None,
            fit: SensorFit { height, ..SensorFit::default() },
        }
    }

    /// Takes new parameters. A measurement is kept unless it depends on one that changed.
    pub fn reconfigure(&mut self, setup: Setup) {
        let mount = |setup: &Setup| {
            (Mount::declared(&setup.config), setup.ground_frame.clone(), setup.body)
        };
        let intensity = |Setup { config, encoding, .. }: &Setup| {
            (config.intensity_field.clone(), config.intensity_max, encoding.clone())
        };
        if mount(&setup) != mount(&self.setup) {
            self.height = MeasuredHeight::default();
        }
        if intensity(&setup) != intensity(&self.setup) {
            self.intensity = Intensity::default();
        }
        if setup != self.setup {
            // Their words may name the very thing that changed.
            self.fit.findings.clear();
        }
        self.setup = setup;
    }

    pub fn forget_measurements(&mut self) {
        *self = Self::new(self.setup.clone());
    }

    /// Learns from a scan, and checks what is known against it. `pose` is the sensor's in
    /// `ground_frame`, if that is set.
    pub fn calibrate(
        &mut self,
        cloud: &Cloud,
        frame: &str,
        pose: Option<Pose>,
    ) -> Result<(), Error> {
        let mount = match pose {
            Some(pose) => Mount::at(pose, frame, &self.setup)?,
            None => Mount::declared(&self.setup.config),
        };
        if self.frame.as_deref().is_some_and(|known| known != plain_frame(frame)) {
            self.forget_measurements();
        }
        self.frame = Some(plain_frame(frame).into());
        let sample = Sample::of(cloud, &mount, &self.setup);
        self.intensity.watch(cloud.layout(), &sample, &self.setup)?;
        self.fit.reader = self.intensity.reader.scaled(self.setup.encoding.intensity_max.recip());
        self.fit.intensity_decision.clone_from(&self.intensity.decision);
        self.fit.intensity = self.intensity.decision.as_ref().map(|held| held.description.clone());

        // Other attitudes are searched for, unless the last scan showed a level sensor with no
        // problem.
        let is_sound = self.fit.survey.as_ref().is_some_and(|last| last.level_ground().is_some());
        if let Some(mut survey) = Survey::of(&sample, self.fit.height.filter(|_| is_sound)) {
            survey.beams = self.count_beams(cloud, survey.returns);
            self.follow(survey, &mount);
        }
        let fallback = self.setup.encoding.sensor_height;
        let known = mount.height.or(self.height.metres());
        self.fit.height = known.or(self.fit.survey.as_ref().map(|_| fallback));
        self.fit.mount = Mount { height: known.or(Some(fallback)), ..mount };
        Ok(())
    }

    /// Appends the returns of the cloud that was last calibrated on.
    pub fn bring_to_model_frame(&self, cloud: &Cloud, points: &mut ModelPoints) {
        points.append(cloud, &self.fit.mount, &self.intensity.reader, &self.setup);
    }

    /// Counting is slow, so it is done again only for a much fuller or emptier scan.
    fn count_beams(&mut self, cloud: &Cloud, returns: usize) -> Option<usize> {
        let is_alike = |&(_, counted): &(_, usize)| returns.max(counted) < 2 * returns.min(counted);
        let counted = self.beams.filter(is_alike).unwrap_or_else(|| (beams::count(cloud), returns));
        self.beams.insert(counted).0
    }

    fn follow(&mut self, survey: Survey, mount: &Mount) {
        self.scans_without_ground = survey.ground.map_or(self.scans_without_ground + 1, |_| 0);
        if let (None, Some(ground)) = (mount.height, survey.level_ground())
            && let Some(metres) = self.height.observe(ground)
        {
            tracing::info!("{}.height measured as {metres} m", self.setup.group);
        }
        let inspector = Inspector {
            survey: &survey,
            mount,
            setup: &self.setup,
            measured: &self.height,
            scans_without_ground: self.scans_without_ground,
        };
        let mut findings = inspector.findings();
        findings.extend(self.intensity.finding.clone());
        Finding::renew(&mut self.fit.findings, findings);
        self.fit.warnings = self.fit.findings.iter().map(|finding| finding.text.clone()).collect();
        self.fit.survey = Some(survey);
    }
}
