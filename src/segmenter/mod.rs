//! Labels the clouds of one moment.

mod class_table;
mod device;
mod labels;
mod settings;

use std::time::{Duration, Instant};

use self::device::Engine;
use crate::{
    cloud::{self, Cloud, MOST_POINTS, UNLABELLED, check_limit},
    config::{self, Config},
    model::{self, Class, Model},
    sensor::{ModelPoints, Pose, Sensor, SensorFit, Transform, Transforms},
    sparse::{self, Precision, scan::Outcome},
};
pub use class_table::ClassTable;
pub use labels::{Labels, Timing};
pub use settings::{Change, Settings};

/// Why a [`Segmenter`] could not be made, or could not label a cloud.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The parameters are wrong.
    #[error(transparent)]
    Config(#[from] config::Error),
    /// The model cannot be loaded.
    #[error(transparent)]
    Model(#[from] model::Error),
    /// The cloud does not fit the parameters.
    #[error(transparent)]
    Cloud(#[from] cloud::Error),
    /// The device is missing or failed, or a value overflowed.
    #[error(transparent)]
    Engine(#[from] sparse::Error),
}

/// A cloud, and where it is from.
#[derive(Debug, Clone, Copy)]
pub struct Scan<'a> {
    /// The sensor's place in [`Config::inputs`], or 0 if that is empty.
    pub input: usize,
    /// The cloud's `frame_id`. It matters only with [`Config::ground_frame`].
    pub frame: &'a str,
    /// Its points.
    pub cloud: &'a Cloud,
}

impl<'a> From<&'a Cloud> for Scan<'a> {
    fn from(cloud: &'a Cloud) -> Self {
        Self { input: 0, frame: "", cloud }
    }
}

/// Labels the scans of one vehicle's lidars, one moment after another.
pub struct Segmenter {
    settings: Settings,
    sensors: Vec<Sensor>,
    transforms: Transforms,
    engine: Engine,
    /// About how many bytes the last moment took.
    last_load: usize,
    // Of the latest moment.
    pub(crate) points: ModelPoints,
    pub(crate) outcome: Outcome,
}

impl Segmenter {
    /// Loads the model that `config` names, onto its device.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Self::with_model(config, &settings::load_model(config)?)
    }

    /// Uses `model`, whatever `config` names.
    pub fn with_model(config: &Config, model: &Model) -> Result<Self, Error> {
        let settings = Settings::new(config, model.clone())?;
        Ok(Self {
            sensors: config.setups(&model.description).map(Sensor::new).collect(),
            settings,
            transforms: Transforms::default(),
            engine: Engine::open(config, model)?,
            last_load: 0,
            points: ModelPoints::default(),
            outcome: Outcome::default(),
        })
    }

    /// Labels every point of the only, or the first, sensor's cloud. After an error the segmenter
    /// is ready for the next cloud.
    pub fn segment(&mut self, cloud: &Cloud) -> Result<Labels, Error> {
        Ok(self.segment_together(&[cloud.into()])?.swap_remove(0))
    }

    /// Labels scans of one moment in one pass of the network, and returns the labels of each.
    pub fn segment_together(&mut self, scans: &[Scan]) -> Result<Vec<Labels>, Error> {
        let labels = self.label(scans);
        if self.has_excess_memory() {
            self.release_memory();
        }
        labels
    }

    fn label(&mut self, scans: &[Scan]) -> Result<Vec<Labels>, Error> {
        let began = Instant::now();
        self.prepare(scans)?;
        let mut timing = Timing { stages: vec![("prepare", began.elapsed())], ..Timing::default() };
        self.predict(false, &mut timing)?;
        let labels =
            scans.iter().enumerate().map(|(index, scan)| self.labels_of(index, scan.cloud));
        let mut labels = Vec::from_iter(labels);
        timing.total = began.elapsed();
        labels.iter_mut().for_each(|scan_labels| scan_labels.timing = timing.clone());
        Ok(labels)
    }

    /// The network's output for each point and class, or NaN where a point gets no label.
    pub fn logits(&mut self, cloud: &Cloud) -> Result<Vec<f32>, Error> {
        self.prepare(&[cloud.into()])?;
        let rows = self.engine.logits(&self.points.points, self.points.reach)?;
        let width = self.classes().len();
        let mut logits = vec![f32::NAN; cloud.len() * width];
        for (&index, row) in self.points.indices.iter().zip(rows.chunks(width)) {
            logits[index as usize * width..][..width].copy_from_slice(row);
        }
        Ok(logits)
    }

    /// Estimates the sensor's height and intensity scale from a scan, without labelling it. It
    /// fails if the scan is unusable, as labelling would.
    pub fn measure(&mut self, Scan { input, frame, cloud }: Scan) -> Result<(), Error> {
        let mount = self.settings.config.ground_frame.as_deref().map(|ground_frame| {
            let pose = self.transforms.pose(frame, ground_frame, Duration::ZERO, Duration::ZERO);
            pose.map_err(|missing| missing.explain(frame, "ground_frame", ground_frame))
        });
        self.calibrate(Scan { input, frame, cloud }, mount.transpose()?)
    }

    /// Adds or replaces one of the static transforms that lead to [`Config::ground_frame`].
    pub fn add_transform(&mut self, transform: Transform) {
        self.transforms.insert_static(&transform);
    }

    /// The model's classes.
    pub fn classes(&self) -> &[Class] {
        self.settings.model.classes()
    }

    /// The processor in use, for logs.
    pub fn device(&self) -> String {
        self.engine.labeller.device()
    }

    /// Why the CPU is in use on a machine with an NVIDIA driver, where `device` is `auto`.
    pub fn device_warning(&self) -> Option<&str> {
        self.engine.warning.as_deref()
    }

    /// The precision in use.
    pub fn precision(&self) -> Precision {
        self.engine.labeller.precision()
    }

    /// What has been declared or found out about the only, or the first, sensor.
    pub fn sensor_fit(&self) -> &SensorFit {
        &self.sensors[0].fit
    }

    /// The same for each sensor, in the order of [`Config::inputs`].
    pub fn sensor_fits(&self) -> Vec<&SensorFit> {
        self.sensors.iter().map(|sensor| &sensor.fit).collect()
    }

    #[doc(hidden)]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    fn prepare(&mut self, scans: &[Scan]) -> Result<(), Error> {
        self.begin_moment(scans.iter().map(|scan| scan.cloud))?;
        scans
            .iter()
            .try_for_each(|&scan| self.measure(scan).map(|()| self.bring_to_model_frame(scan)))
    }
}

/// The separate steps of labelling, so that the pipeline can add steps between them.
impl Segmenter {
    /// `change` must come from this segmenter's settings.
    pub(crate) fn apply(&mut self, Change { settings, engine, remeasured }: Change) {
        let setups = settings.config.setups(&settings.model.description);
        self.sensors.iter_mut().zip(setups).for_each(|(sensor, setup)| sensor.reconfigure(setup));
        remeasured.into_iter().for_each(|input| self.sensors[input].forget_measurements());
        self.settings = settings;
        if let Some(engine) = engine {
            self.engine = engine;
        }
    }

    /// `mount` is the sensor's pose in `ground_frame`, if that is set.
    pub(crate) fn calibrate(&mut self, scan: Scan, mount: Option<Pose>) -> Result<(), Error> {
        let Scan { input, frame, cloud } = scan;
        let count = self.sensors.len();
        let sensor = self.sensors.get_mut(input).ok_or_else(|| {
            config::Error(format!(
                "a scan is from input {input}, but there are {count}; set inputs"
            ))
        })?;
        Ok(sensor.calibrate(cloud, frame, mount)?)
    }

    pub(crate) fn begin_moment<'a>(
        &mut self,
        clouds: impl Iterator<Item = &'a Cloud>,
    ) -> Result<(), Error> {
        self.points.clear();
        self.outcome.voxels_per_level.clear();
        Ok(check_limit(clouds.map(Cloud::len).sum(), MOST_POINTS, "points")?)
    }

    /// The scan must be the last that its sensor was calibrated on.
    pub(crate) fn bring_to_model_frame(&mut self, scan: Scan) {
        self.sensors[scan.input].bring_to_model_frame(scan.cloud, &mut self.points);
    }

    pub(crate) fn predict(
        &mut self,
        wants_distributions: bool,
        timing: &mut Timing,
    ) -> Result<(), Error> {
        self.outcome.wants_distributions = wants_distributions;
        self.engine.predict(&self.points.points, self.points.reach, &mut self.outcome)?;
        timing.stages.extend(&self.outcome.stages);
        timing.voxels.clone_from(&self.outcome.voxels_per_level);
        Ok(())
    }

    pub(crate) fn on_threads<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.engine.cpu.on_threads(work)
    }

    /// Whether cached buffers should be freed: the last moment was outsized, or ended a run of
    /// large ones. Call it once after each moment.
    pub(crate) fn has_excess_memory(&mut self) -> bool {
        const LARGE: usize = 200_000_000;
        let points = self.points.points.len() + self.points.out_of_range.len();
        // A cloud that was refused may have had a voxel for each point at each stride.
        let voxels = self.outcome.voxels_per_level.iter().copied().reduce(|a, b| a + b);
        let load = 100 * points + 600 * voxels.unwrap_or(points);
        let last_load = std::mem::replace(&mut self.last_load, load);
        load.max(last_load) > LARGE.max(3 * load.min(last_load))
    }

    pub(crate) fn release_memory(&mut self) {
        self.points = ModelPoints::default();
        self.outcome = Outcome::default();
        self.engine.labeller.release_memory();
    }

    /// Of the moment's cloud at `index`.
    pub(crate) fn labels_of(&self, index: usize, cloud: &Cloud) -> Labels {
        let mut classes = vec![UNLABELLED; cloud.len()];
        let mut probabilities = vec![0.0; cloud.len()];
        let min_probability = self.settings.config.min_probability as f32;
        let span = &self.points.clouds[index].points;
        for (&point, prediction) in
            self.points.indices[span.clone()].iter().zip(&self.outcome.predictions[span.clone()])
        {
            let is_sure = prediction.probability >= min_probability;
            classes[point as usize] = if is_sure { prediction.class() } else { UNLABELLED };
            probabilities[point as usize] = prediction.probability;
        }
        Labels { classes, probabilities, timing: Timing::default() }
    }
}
