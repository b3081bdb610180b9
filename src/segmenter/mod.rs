//! The way of a scan, from a cloud to its labels.

mod device;
mod labels;
mod outputs;
mod settings;
mod synchronizer;

use std::{ops::Range, time::Instant};

use crate::{
    cloud::{self, Cloud, MOST_POINTS, UNLABELLED, check_limit},
    config::{self, Config},
    model::{self, Class, Model, labeller::Labeller},
    sensor::{ModelPoints, Sensor, SensorFit, Transform, Transforms},
    sparse::{self, Precision, scan::Outcome},
};
pub use labels::{Labels, Timing};
pub use outputs::{Output, Outputs};
pub use settings::{Change, Settings};
pub use synchronizer::{Group, Synchronizer};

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
    labeller: Box<dyn Labeller>,
    // Kept from scan to scan only for their memory.
    kept: ModelPoints,
    outcome: Outcome,
}

impl Segmenter {
    /// Loads the model that `config` names, onto its device.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Self::with_model(config, &settings::load_model(config)?)
    }

    /// Uses `model`, whatever `config` names.
    pub fn with_model(config: &Config, model: &Model) -> Result<Self, Error> {
        let settings = Settings::new(config, &model.description)?;
        Ok(Self {
            sensors: config.setups(&model.description.input).map(Sensor::new).collect(),
            settings,
            transforms: Transforms::default(),
            labeller: device::open(config, model)?,
            kept: ModelPoints::default(),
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
        let began = Instant::now();
        let spans = self.bring_to_model_frame(scans)?;
        let prepared = began.elapsed();
        self.labeller.predict(&self.kept.points, self.kept.reach, &mut self.outcome)?;
        let labels =
            scans.iter().zip(spans).map(|(scan, span)| self.in_cloud_order(scan.cloud, span));
        let labels = labels.collect::<Result<Vec<_>, _>>()?;
        let timing = Timing {
            total: began.elapsed(),
            stages: [&[("prepare", prepared)], &*self.outcome.stages].concat(),
            voxels: self.outcome.voxels_per_level.clone(),
        };
        Ok(labels.into_iter().map(|own| Labels { timing: timing.clone(), ..own }).collect())
    }

    /// The network's output for each point and class, or NaN where a point gets no label.
    pub fn logits(&mut self, cloud: &Cloud) -> Result<Vec<f32>, Error> {
        self.bring_to_model_frame(&[cloud.into()])?;
        let (of_kept, width) =
            (self.labeller.logits(&self.kept.points, self.kept.reach)?, self.classes().len());
        let mut logits = vec![f32::NAN; cloud.len() * width];
        for (&index, row) in self.kept.indices.iter().zip(of_kept.chunks(width)) {
            logits[index as usize * width..][..width].copy_from_slice(row);
        }
        Ok(logits)
    }

    /// Learns what a scan can tell about its sensor, without labelling it. A scan that passes will
    /// not make [`segment_together`](Self::segment_together) refuse the others.
    pub fn measure(&mut self, Scan { input, frame, cloud }: Scan) -> Result<(), Error> {
        Ok(sensor(&mut self.sensors, input)?.measure(cloud, frame, &self.transforms)?)
    }

    /// Adds or replaces one of the static transforms that lead to [`Config::ground_frame`].
    pub fn add_transform(&mut self, transform: Transform) {
        self.transforms.insert(transform);
    }

    /// The model's classes.
    pub fn classes(&self) -> &[Class] {
        &self.settings.description.classes
    }

    /// The processor in use, for logs.
    pub fn device(&self) -> String {
        self.labeller.device()
    }

    /// The precision in use.
    pub fn precision(&self) -> Precision {
        self.labeller.precision()
    }

    /// What has been declared or found out about the only, or the first, sensor.
    pub fn sensor_fit(&self) -> &SensorFit {
        &self.sensors[0].fit
    }

    /// The same for each sensor, in the order of [`Config::inputs`].
    pub fn sensor_fits(&self) -> Vec<&SensorFit> {
        self.sensors.iter().map(|sensor| &sensor.fit).collect()
    }

    /// Returns where each scan's points are among those kept.
    fn bring_to_model_frame(&mut self, scans: &[Scan]) -> Result<Vec<Range<usize>>, Error> {
        check_limit(scans.iter().map(|scan| scan.cloud.len()).sum(), MOST_POINTS, "points")?;
        self.kept.clear();
        let append = |&Scan { input, frame, cloud }: &Scan| {
            let (sensor, start) = (sensor(&mut self.sensors, input)?, self.kept.points.len());
            sensor.bring_to_model_frame(cloud, frame, &self.transforms, &mut self.kept)?;
            Ok(start..self.kept.points.len())
        };
        scans.iter().map(append).collect()
    }

    fn in_cloud_order(&self, cloud: &Cloud, span: Range<usize>) -> sparse::Result<Labels> {
        let (mut classes, mut probabilities) =
            (vec![UNLABELLED; cloud.len()], vec![0.0; cloud.len()]);
        let least = self.settings.config.min_probability as f32;
        let predictions = &self.outcome.predictions[span.clone()];
        for (&index, prediction) in self.kept.indices[span].iter().zip(predictions) {
            if prediction.probability.is_nan() {
                return Err(self.not_finite());
            }
            let class =
                if prediction.probability < least { UNLABELLED } else { prediction.class as u8 };
            (classes[index as usize], probabilities[index as usize]) =
                (class, prediction.probability);
        }
        Ok(Labels { classes, probabilities, timing: Timing::default() })
    }

    fn not_finite(&self) -> sparse::Error {
        match self.precision() {
            Precision::Fp16 => sparse::Error::Overflow,
            _ => sparse::Error::Invalid(
                "the network's output is not finite; check sensor.intensity_max and the model"
                    .into(),
            ),
        }
    }
}

fn sensor(sensors: &mut [Sensor], input: usize) -> Result<&mut Sensor, config::Error> {
    let count = sensors.len();
    sensors.get_mut(input).ok_or_else(|| {
        config::Error(format!("a scan is from input {input}, but there are {count}; set inputs"))
    })
}
