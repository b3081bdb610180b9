//! The parameters that the node and the command line share, and the ROS ways of setting them.

mod overrides;
mod parameters;

use std::{num::NonZeroUsize, path::PathBuf};

use crate::model::Model;
pub use crate::sensor::{RangeConfig, SensorConfig};
pub use overrides::Overrides;
#[doc(hidden)]
pub use parameters::{PARAMETERS, Parameter};

/// The name of the node and of the ROS package.
pub const NODE_NAME: &str = "sparseg";

/// Why a parameter or a parameter file was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// All parameters. Start from [`Config::default`] or [`Overrides::resolve`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// A model file, or `None` for the built-in model.
    pub model: Option<PathBuf>,
    /// Where the network runs.
    pub device: Device,
    /// In what precision.
    pub precision: PrecisionChoice,
    /// CPU threads, or `None` for one a core.
    pub threads: Option<NonZeroUsize>,
    /// The sensor's mount and intensity.
    pub sensor: SensorConfig,
    /// Which points get a label.
    pub range: RangeConfig,
}

/// The parameter `device`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The GPU if there is a usable one; otherwise the CPU, with the reason logged.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The GPU, or an error.
    Cuda,
}

/// The parameter `precision`. One that the device lacks is an error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrecisionChoice {
    /// fp16 on a GPU, and fp32 on a CPU.
    #[default]
    Auto,
    /// IEEE single precision.
    Fp32,
    /// Half precision with fp32 sums, on a GPU.
    Fp16,
    /// Brain floating point, which no back end has yet.
    Bf16,
}

impl Config {
    /// Fields may have been set directly, past the checks of the parameters.
    pub(crate) fn check_for(&self, model: &Model) -> Result<(), Error> {
        PARAMETERS
            .iter()
            .try_for_each(|parameter| parameter.set(&mut self.clone(), &parameter.get(self)))?;
        let RangeConfig { min, max } = self.range;
        if min >= max {
            return Err(Error(format!("range.min ({min}) must be less than range.max ({max})")));
        }
        let input = &model.description.input;
        let rise = self.sensor.height.map_or(0.0, |height| height - input.sensor_height);
        let reach = [self.sensor.x, self.sensor.y, rise].map(|shift| (max + shift.abs()) as f32);
        input.bounds(reach).map(drop).map_err(|_| {
            Error(format!(
                "range.max ({max}) spans more of this model's {} m voxels than a coordinate can \
                 count; lower it",
                input.voxel_size
            ))
        })
    }
}
