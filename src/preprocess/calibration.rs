//! Estimates one lidar's height and intensity scale, and watches them.

use super::{
    Expectations, beams,
    extrinsics::Extrinsics,
    height::MeasuredHeight,
    inspector::Inspector,
    intensity::{Decision, IntensityWatcher, Reader},
    sample::Sample,
    survey::Survey,
};
use crate::{
    cloud::{Cloud, Error, tf_name},
    config::Lidar,
    finding::Finding,
    frame::Scan,
};

/// What is known about a lidar: declared, or else measured.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Calibration {
    /// Those in use.
    pub extrinsics: Extrinsics,
    /// The height in use, in metres; `None` until it is declared or a scan has shown enough.
    pub height: Option<f64>,
    /// Why labels may be poor, and what to set.
    pub findings: Vec<Finding>,
    /// Of the latest scan that showed enough.
    #[doc(hidden)]
    pub survey: Option<Survey>,
    #[doc(hidden)]
    pub intensity_decision: Option<Decision>,
    pub(super) intensity: Reader,
}

impl Calibration {
    /// Each point's, from 0 to 1, or NaN where the model gets none.
    pub fn intensities(&self, cloud: &Cloud) -> impl Iterator<Item = f32> {
        cloud.records().map(|record| self.intensity.read(record))
    }

    /// Each point's, in metres in the vehicle's frame.
    pub fn positions(&self, cloud: &Cloud) -> impl Iterator<Item = [f32; 3]> {
        cloud.positions().map(self.extrinsics.to_vehicle_frame()).map(|point| point.position())
    }
}

pub struct Calibrator {
    /// Another frame means another lidar, or a driver that was set up anew.
    frame_id: Option<String>,
    height: MeasuredHeight,
    intensity: IntensityWatcher,
    scans_without_ground: usize,
    /// The beams, and the returns of the scan that they were counted in.
    beams: Option<(Option<usize>, usize)>,
    pub calibration: Calibration,
}

impl Calibrator {
    pub fn new(Lidar { sensor, config, .. }: Lidar) -> Self {
        Self {
            frame_id: None,
            height: MeasuredHeight::default(),
            intensity: IntensityWatcher::default(),
            scans_without_ground: 0,
            beams: None,
            calibration: Calibration {
                extrinsics: Extrinsics::declared(sensor),
                height: sensor.height.filter(|_| config.ground_frame.is_none()),
                findings: Vec::new(),
                survey: None,
                intensity_decision: None,
                intensity: Reader::default(),
            },
        }
    }

    pub fn reconfigure(&mut self, old: Lidar, new: Lidar, is_other_model: bool) {
        let mount = |Lidar { sensor, config, .. }: Lidar| {
            (Extrinsics::declared(sensor), sensor.height, config.ground_frame.clone(), config.body)
        };
        let scale =
            |lidar: Lidar| (lidar.sensor.intensity_field.clone(), lidar.sensor.intensity_max);
        let has_new_mount = mount(old) != mount(new);
        let has_new_scale = scale(old) != scale(new) || is_other_model;
        if has_new_mount {
            self.height = MeasuredHeight::default();
        }
        if has_new_scale {
            self.intensity = IntensityWatcher::default();
        }
        if has_new_mount || has_new_scale || old.config.range != new.config.range {
            // Their texts may quote the old values.
            self.calibration.findings.clear();
        }
    }

    pub fn update(
        &mut self,
        scan: &Scan,
        lidar: Lidar,
        expected: Expectations,
    ) -> Result<(), Error> {
        let (cloud, frame_id) = (&scan.message.cloud, tf_name(&scan.message.header.frame_id));
        let mut extrinsics = Extrinsics::of(scan, lidar)?;
        let given_height = scan.mount.map(|mount| mount.translation.z).or(lidar.sensor.height);
        if self.frame_id.as_deref().is_some_and(|known| known != frame_id) {
            *self = Self::new(lidar);
        }
        self.frame_id = Some(frame_id.into());
        let sample = Sample::of(cloud, &extrinsics, lidar);
        self.calibration.intensity =
            self.intensity.update(cloud.layout(), &sample, lidar, expected.intensity)?;
        self.calibration.intensity_decision.clone_from(&self.intensity.decision);

        if let Some(survey) = self.survey(cloud, &sample) {
            if let (None, Some(ground)) = (given_height, survey.level_ground())
                && let Some(metres) = self.height.update(ground)
            {
                tracing::info!("{}.height measured as {metres} m", lidar.group());
            }
            let inspector = Inspector {
                survey: &survey,
                lidar,
                expected,
                extrinsics,
                given_height,
                measured: &self.height,
                scans_without_ground: self.scans_without_ground,
            };
            let mut findings = inspector.findings();
            findings.extend(self.intensity.finding.clone());
            Finding::update(&mut self.calibration.findings, findings);
            self.calibration.survey = Some(survey);
        }
        let known = given_height.or(self.height.metres());
        let height = known.unwrap_or(expected.default_height);
        extrinsics.mount.translation.z = height;
        self.calibration.extrinsics = extrinsics;
        self.calibration.height = known.or(self.calibration.survey.as_ref().map(|_| height));
        Ok(())
    }

    fn survey(&mut self, cloud: &Cloud, sample: &Sample) -> Option<Survey> {
        let Calibration { survey: last, height, .. } = &self.calibration;
        let was_level = last.as_ref().is_some_and(|last| last.level_ground().is_some());
        let survey = Survey::of(sample, height.filter(|_| was_level))?;
        self.scans_without_ground = survey.ground.map_or(self.scans_without_ground + 1, |_| 0);
        // Counting beams is slow, so it is repeated only for a much fuller or emptier scan.
        let returns = survey.returns;
        let is_alike = |&(_, counted): &(_, usize)| returns.max(counted) < 2 * returns.min(counted);
        let counted = self.beams.filter(is_alike).unwrap_or_else(|| (beams::count(cloud), returns));
        Some(Survey { beams: self.beams.insert(counted).0, ..survey })
    }
}
