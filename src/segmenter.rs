//! The way of a scan, from a cloud to its labels.

use std::time::{Duration, Instant};

use crate::{
    cloud::{self, Cloud, UNLABELLED},
    config::{self, Config, Device, PrecisionChoice},
    model::{
        self, Class, Model,
        labeller::{Labeller, labeller},
    },
    sensor::{ModelPoints, Sensor, SensorFit},
    sparse::{self, Cpu, Cuda, Precision, scan::Outcome},
};

const UNLABELLED_COLOR: [u8; 3] = [128; 3];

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

/// One class and probability for each point of a cloud, in its order.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Labels {
    /// Indices into [`Segmenter::classes`], or [`UNLABELLED`] for a missing return or a point out
    /// of range.
    pub classes: Vec<u8>,
    /// The softmax of each point's class, or 0 where it has none.
    pub probabilities: Vec<f32>,
    /// Where the time went.
    pub timing: Timing,
}

impl Labels {
    /// Each point's colour; grey where it has no class.
    pub fn colors(&self, classes: &[Class]) -> impl ExactSizeIterator<Item = [u8; 3]> {
        self.classes.iter().map(|&class| {
            classes.get(usize::from(class)).map_or(UNLABELLED_COLOR, |class| class.color)
        })
    }
}

/// What one scan cost.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Timing {
    /// From the cloud in memory to its labels in memory.
    pub total: Duration,
    /// `prepare`, `quantize`, `maps`, `network` and `classify`. On a GPU, copies are only in the
    /// total.
    pub stages: Vec<(&'static str, Duration)>,
    /// The number of voxels at stride 1, 2, 4 and so on.
    pub voxels: Vec<usize>,
}

/// Labels one sensor's scans, one after another.
pub struct Segmenter {
    sensor: Sensor,
    labeller: Box<dyn Labeller>,
    classes: Vec<Class>,
    // Kept from scan to scan only for their memory.
    kept: ModelPoints,
    outcome: Outcome,
}

impl Segmenter {
    /// Loads the model that `config` names, onto its device.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Self::with_model(config, &config.model.as_deref().map_or_else(Model::builtin, Model::load)?)
    }

    /// Uses `model`, whatever `config` names.
    pub fn with_model(config: &Config, model: &Model) -> Result<Self, Error> {
        config.check_for(model)?;
        let labeller = open_device(config, model)?;
        tracing::info!("running on {} in {}", labeller.device(), labeller.precision());
        Ok(Self {
            sensor: Sensor::new(&config.sensor, &config.range, &model.description.input),
            labeller,
            classes: model.classes().to_vec(),
            kept: ModelPoints::default(),
            outcome: Outcome::default(),
        })
    }

    /// Labels every point. After an error the segmenter is ready for the next cloud.
    pub fn segment(&mut self, cloud: &Cloud) -> Result<Labels, Error> {
        let began = Instant::now();
        self.sensor.bring_to_model_frame(cloud, &mut self.kept)?;
        let prepared = began.elapsed();
        self.labeller.predict(&self.kept.points, self.kept.reach, &mut self.outcome)?;
        let (classes, probabilities) = self.in_cloud_order(cloud)?;
        let stages = [&[("prepare", prepared)], &*self.outcome.stages].concat();
        let timing = Timing {
            total: began.elapsed(),
            stages,
            voxels: self.outcome.voxels_per_level.clone(),
        };
        Ok(Labels { classes, probabilities, timing })
    }

    /// The network's output for each point and class, or NaN where a point gets no label.
    pub fn logits(&mut self, cloud: &Cloud) -> Result<Vec<f32>, Error> {
        self.sensor.bring_to_model_frame(cloud, &mut self.kept)?;
        let (of_kept, width) =
            (self.labeller.logits(&self.kept.points, self.kept.reach)?, self.classes.len());
        let mut logits = vec![f32::NAN; cloud.len() * width];
        for (&index, row) in self.kept.indices.iter().zip(of_kept.chunks(width)) {
            logits[index as usize * width..][..width].copy_from_slice(row);
        }
        Ok(logits)
    }

    /// The model's classes.
    pub fn classes(&self) -> &[Class] {
        &self.classes
    }

    /// The processor in use, for logs.
    pub fn device(&self) -> String {
        self.labeller.device()
    }

    /// The precision in use.
    pub fn precision(&self) -> Precision {
        self.labeller.precision()
    }

    /// What has been declared or found out about the sensor.
    pub fn sensor_fit(&self) -> &SensorFit {
        &self.sensor.fit
    }

    fn in_cloud_order(&self, cloud: &Cloud) -> sparse::Result<(Vec<u8>, Vec<f32>)> {
        let (mut classes, mut probabilities) =
            (vec![UNLABELLED; cloud.len()], vec![0.0; cloud.len()]);
        for (&index, prediction) in self.kept.indices.iter().zip(&self.outcome.predictions) {
            if prediction.probability.is_nan() {
                return Err(match self.precision() {
                    Precision::Fp16 => sparse::Error::Overflow,
                    _ => sparse::Error::Invalid(
                        "the network's output is not finite; check sensor.intensity_max and the \
                         model"
                            .into(),
                    ),
                });
            }
            (classes[index as usize], probabilities[index as usize]) =
                (prediction.class as u8, prediction.probability);
        }
        Ok((classes, probabilities))
    }
}

fn open_device(config: &Config, model: &Model) -> sparse::Result<Box<dyn Labeller>> {
    let unavailable = |why: String| Err(sparse::Error::Unavailable(why));
    let gpu = |precision| labeller(&Cuda::new(precision)?, model);
    let cpu = || labeller(&Cpu::new(config.threads)?, model);
    let on_gpu = match (config.device, config.precision) {
        (_, PrecisionChoice::Bf16) => {
            return unavailable(
                "this version has no bf16 kernels; set precision to auto or fp32".into(),
            );
        }
        (Device::Cpu, PrecisionChoice::Fp16) => {
            return unavailable("fp16 needs a GPU; set precision to auto or fp32".into());
        }
        (Device::Cpu, _) => return cpu(),
        (_, PrecisionChoice::Fp32) => gpu(Precision::Fp32),
        (_, _) => gpu(Precision::Fp16),
    };
    on_gpu.or_else(|why| match (config.device, config.precision) {
        (Device::Cuda, _) => unavailable(format!(
            "device is cuda, but {why}; fix that, or set device to auto or cpu"
        )),
        (_, PrecisionChoice::Fp16) => {
            unavailable(format!("fp16 needs a GPU, but {why}; fix that, or set precision to auto"))
        }
        (_, _) => {
            tracing::info!("using the CPU, because {why}");
            cpu()
        }
    })
}
