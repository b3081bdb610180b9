//! Which back end and precision the parameters come down to on this machine.

use crate::{
    config::{Config, Device, PrecisionChoice},
    model::{
        Model,
        labeller::{Labeller, labeller},
    },
    sparse::{self, Cpu, Cuda, Precision},
};

pub fn open(config: &Config, model: &Model) -> sparse::Result<Box<dyn Labeller>> {
    let labeller = choose(config, model)?;
    tracing::info!("running on {} in {}", labeller.device(), labeller.precision());
    Ok(labeller)
}

fn choose(config: &Config, model: &Model) -> sparse::Result<Box<dyn Labeller>> {
    let unavailable = |why: String| Err(sparse::Error::Unavailable(why));
    let gpu = |precision| labeller(&Cuda::new(precision)?, model);
    // Only the built-in model is known to keep its labels in bf16.
    let is_bf16 = match config.precision {
        PrecisionChoice::Auto => model.is_builtin && Cpu::gains_from_bf16(),
        chosen => chosen == PrecisionChoice::Bf16,
    };
    let cpu = || {
        labeller(
            &if is_bf16 { Cpu::in_bf16(config.threads) } else { Cpu::new(config.threads) }?,
            model,
        )
    };
    let on_gpu = match (config.device, config.precision) {
        (Device::Cuda, PrecisionChoice::Bf16) => {
            return unavailable("bf16 needs a CPU; set precision to auto, fp16 or fp32".into());
        }
        (Device::Cpu, PrecisionChoice::Fp16) => {
            return unavailable("fp16 needs a GPU; set precision to auto or fp32".into());
        }
        (Device::Cpu, _) | (_, PrecisionChoice::Bf16) => return cpu(),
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
