//! Chooses the back end and precision, and falls back from a failing GPU to the CPU.

use std::num::NonZeroUsize;

use crate::{
    config::{Config, Device as DeviceChoice, PrecisionChoice},
    model::{
        Model,
        labeller::{Labeller, labeller},
        self_test,
    },
    sparse::{Cpu, Cuda, Error, Precision, Result, encoding::LidarPoint, scan::Outcome},
};

/// A model, loaded onto a back end.
pub struct Device {
    labeller: Box<dyn Labeller>,
    /// Why a GPU that this machine has is not in use.
    pub warning: Option<String>,
    /// The CPU back end. Its threads also run the stages after the network, even if the network is
    /// on the GPU.
    pub(crate) cpu: Cpu,
    is_on_gpu: bool,
    config: Config,
    pub(super) model: Model,
}

impl Device {
    pub(super) fn open(config: &Config, model: &Model) -> Result<Self> {
        let unavailable = |why: String| Err(Error::Unavailable(why));
        let is_for_cpu = matches!(config.precision, PrecisionChoice::Bf16 | PrecisionChoice::Int8);
        let device = |labeller, cpu, is_on_gpu, warning| {
            let config = config.clone();
            let model = model.clone();
            Ok(Self { labeller, warning, cpu, is_on_gpu, config, model }.announced())
        };
        let on_gpu = match config.device {
            DeviceChoice::Cuda if is_for_cpu => {
                return unavailable(
                    "the precisions bf16 and int8 need a CPU, but device is cuda; set precision to \
                     auto, fp16 or fp32, or set device to cpu"
                        .into(),
                );
            }
            DeviceChoice::Cpu if config.precision == PrecisionChoice::Fp16 => {
                return unavailable(
                    "fp16 needs a GPU, but device is cpu; set precision to auto or fp32".into(),
                );
            }
            DeviceChoice::Cpu => None,
            _ if is_for_cpu => None,
            _ => Some(tested_gpu(config, model)),
        };
        let warning = match on_gpu {
            None => None,
            Some(Ok(gpu)) => return device(gpu, chosen_cpu(config, model)?, true, None),
            Some(Err(why)) if config.device == DeviceChoice::Cuda => {
                return unavailable(format!(
                    "device is cuda, but {why}; fix that, or set device to auto or cpu"
                ));
            }
            Some(Err(why)) if !may_use_cpu(config) => {
                return unavailable(format!(
                    "fp16 needs a GPU, but {why}; fix that, or set precision to auto"
                ));
            }
            Some(Err(why)) if Cuda::has_driver() => Some(warn_of(&why)),
            Some(Err(why)) => {
                tracing::info!("using the CPU, because {why}");
                None
            }
        };
        let cpu = chosen_cpu(config, model)?;
        device(labeller(&cpu, model)?, cpu, false, warning)
    }

    /// The name of the processor, for logs.
    pub fn name(&self) -> String {
        self.labeller.device()
    }

    /// The number format in which the network computes.
    pub fn precision(&self) -> Precision {
        self.labeller.precision()
    }

    /// Tells a GPU profiler that the work from here on is to be recorded.
    pub(crate) fn start_profiler(&self) -> Result<()> {
        self.labeller.start_profiler()
    }

    pub(super) fn release_memory(&mut self) {
        self.labeller.release_memory();
    }

    pub(super) fn predict(
        &mut self,
        points: &[LidarPoint],
        reach: [f32; 3],
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.with_fallback(|device| {
            device.labeller.predict(points, reach, outcome)?;
            if device.is_on_gpu {
                self_test::check_plausible(outcome, device.model.classes().len())?;
            }
            let has_nan =
                outcome.predictions.iter().fold(false, |any, it| any | it.probability.is_nan());
            if has_nan { Err(device.not_finite()) } else { Ok(()) }
        })
    }

    pub(super) fn logits(&mut self, points: &[LidarPoint], reach: [f32; 3]) -> Result<Vec<f32>> {
        self.with_fallback(|device| device.labeller.logits(points, reach))
    }

    /// Runs `work`. If the GPU fails and the settings allow the CPU, the CPU repeats the work and
    /// does all later work too.
    fn with_fallback<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(why @ (Error::Device(_) | Error::Overflow))
                if self.is_on_gpu && may_use_cpu(&self.config) =>
            {
                self.labeller = labeller(&self.cpu, &self.model)?;
                self.is_on_gpu = false;
                self.warning = Some(warn_of(&why));
                work(self)
            }
            outcome => outcome,
        }
    }

    fn announced(self) -> Self {
        tracing::info!("running on {} in {}", self.name(), self.precision());
        self
    }

    fn not_finite(&self) -> Error {
        match self.precision() {
            Precision::Fp16 => Error::Overflow,
            _ => Error::Invalid(
                "the network's output is not finite; check sensor.intensity_max and the model"
                    .into(),
            ),
        }
    }
}

fn may_use_cpu(config: &Config) -> bool {
    config.device != DeviceChoice::Cuda && config.precision != PrecisionChoice::Fp16
}

fn warn_of(why: &Error) -> String {
    let warning = format!("using the CPU, because {why}");
    tracing::warn!("{warning}");
    warning
}

fn tested_gpu(config: &Config, model: &Model) -> Result<Box<dyn Labeller>> {
    let is_fp32 = config.precision == PrecisionChoice::Fp32;
    let cuda = Cuda::new(if is_fp32 { Precision::Fp32 } else { Precision::Fp16 })?;
    let mut gpu = labeller(&cuda, model)?;
    let cpu = Cpu::new(Some(NonZeroUsize::MIN))?;
    self_test::compare_loops(&cuda, &cpu)?;
    self_test::compare(&mut *gpu, &mut *labeller(&cpu, model)?, &model.description.input)?;
    Ok(gpu)
}

fn chosen_cpu(config: &Config, model: &Model) -> Result<Cpu> {
    match config.precision {
        PrecisionChoice::Bf16 => Cpu::in_bf16(config.threads),
        PrecisionChoice::Int8 => Cpu::in_int8(config.threads),
        // Only the built-in models are known to keep their scores in int8.
        PrecisionChoice::Auto if model.is_builtin && Cpu::gains_from_int8() => {
            Cpu::in_int8(config.threads)
        }
        _ => Cpu::new(config.threads),
    }
}
