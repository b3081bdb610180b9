//! The parameters that the node and the command line share, and the ROS ways of setting them.

mod file;
mod overrides;
mod parameters;
mod scene;
mod values;
mod yaml;

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

pub use crate::sensor::{RangeConfig, SensorConfig};
use crate::sparse::encoding::Encoding;
use crate::{
    model::Description,
    sensor::{Body, Setup},
};
pub use overrides::Overrides;
#[doc(hidden)]
pub use parameters::{PARAMETERS, Parameter, Setting};
pub use scene::{GridConfig, GroupsConfig, ObstaclesConfig};

/// The name of the node and of the ROS package.
pub const NODE_NAME: &str = "sparseg";

/// Why a parameter or a parameter file was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// All parameters. Start from [`Config::default`] or [`Overrides::resolve`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// A model file or the name of a built-in model, or `None` for the default one.
    pub model: Option<PathBuf>,
    /// Where the network runs.
    pub device: Device,
    /// In what precision.
    pub precision: PrecisionChoice,
    /// CPU threads, or `None` for one a core.
    pub threads: Option<NonZeroUsize>,
    /// The sensor's mount and intensity.
    pub sensor: SensorConfig,
    /// A frame on the ground, from which transforms give every mount.
    pub ground_frame: Option<String>,
    /// A frame that is fixed to the world, for steady labels, tracks and the grid.
    pub odom_frame: Option<String>,
    /// Whether labels are blended with earlier scans', where `odom_frame` is set.
    pub steady_labels: bool,
    /// How long a scan waits for its transforms.
    pub transform_timeout_ms: f64,
    /// The robot's own body: x_min, x_max, y_min, y_max, z_min and z_max in the vehicle's frame.
    pub body: Option<[f64; 6]>,
    /// The names of several lidars; empty for one.
    pub inputs: Vec<String>,
    /// By their names in `inputs`. One that is not here is as `sensor` says.
    pub sensors: BTreeMap<String, SensorConfig>,
    /// How far apart the stamps of scans that are labelled together may be.
    pub sync_window_ms: f64,
    /// How the node subscribes.
    pub reliability: Reliability,
    /// Which points get a label.
    pub range: RangeConfig,
    /// A point whose class is less probable is left unlabelled.
    pub min_probability: f64,
    /// What the filtered cloud leaves out.
    pub filter: FilterConfig,
    /// Which classes are ground, static or movable.
    pub groups: GroupsConfig,
    /// What blocks the robot.
    pub obstacles: ObstaclesConfig,
    /// The cost grid.
    pub grid: GridConfig,
    /// The form of the labelled cloud.
    pub output: OutputConfig,
    /// When the node's diagnostics complain.
    pub diagnostics: DiagnosticsConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model: None,
            device: Device::Auto,
            precision: PrecisionChoice::Auto,
            threads: None,
            sensor: SensorConfig::default(),
            ground_frame: None,
            odom_frame: None,
            steady_labels: true,
            transform_timeout_ms: 100.0,
            body: None,
            inputs: Vec::new(),
            sensors: BTreeMap::new(),
            sync_window_ms: 50.0,
            reliability: Reliability::Auto,
            range: RangeConfig::default(),
            min_probability: 0.0,
            filter: FilterConfig::default(),
            groups: GroupsConfig::default(),
            obstacles: ObstaclesConfig::default(),
            grid: GridConfig::default(),
            output: OutputConfig::default(),
            diagnostics: DiagnosticsConfig { latency_budget_ms: 200.0, timeout_s: 2.0 },
        }
    }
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
    /// fp16 on a GPU. On a CPU int8 for a built-in model where that is faster, and else fp32.
    #[default]
    Auto,
    /// IEEE single precision.
    Fp32,
    /// Half precision with fp32 sums, on a GPU.
    Fp16,
    /// Brain floating point with fp32 sums, on a CPU with AVX-512 BF16.
    Bf16,
    /// Bytes with exact integer sums, on a CPU.
    Int8,
}

/// The parameter `reliability`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reliability {
    /// As the driver publishes.
    #[default]
    Auto,
    /// It hears only a reliable driver.
    Reliable,
    /// It hears any driver, and may lose scans.
    BestEffort,
}

/// The `filter.*` parameters.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct FilterConfig {
    /// By the model's names.
    pub remove_classes: Vec<String>,
}

/// The `output.*` parameters.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct OutputConfig {
    /// The fields of a labelled point.
    pub point_type: PointType,
    /// The `class_id` to publish for a class, by the model's name for it.
    pub remap: Vec<(String, u8)>,
    /// Whether each point also gets the id of its object.
    pub object_ids: bool,
}

/// The parameter `output.point_type`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PointType {
    /// The input's fields, plus `class_id` and `probability`.
    #[default]
    Input,
    /// Autoware's `PointXYZCPE`, with its class ids.
    Autoware,
}

/// The `diagnostics.*` parameters.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DiagnosticsConfig {
    /// From a scan's arrival to its result; more is a WARN.
    pub latency_budget_ms: f64,
    /// A longer silence is an ERROR.
    pub timeout_s: f64,
}

/// One lidar, whether it is the only one or one of `inputs`.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct Lidar<'a> {
    pub name: Option<&'a str>,
    pub sensor: &'a SensorConfig,
}

#[allow(missing_docs)] // Public only for the two programs.
impl Lidar<'_> {
    /// What the names of its parameters begin with.
    pub fn group(&self) -> String {
        self.name.map_or("sensor".into(), |name| format!("sensors.{name}"))
    }

    pub fn input_topic(&self) -> String {
        let usual = || format!("~/input/{}", self.name.unwrap_or("pointcloud"));
        self.sensor.topic.clone().unwrap_or_else(usual)
    }

    /// Relative to the node.
    pub fn output_topic(&self, kind: &str) -> String {
        self.name.map_or(format!("output/{kind}"), |name| format!("output/{name}/{kind}"))
    }
}

impl Config {
    /// Never empty.
    #[doc(hidden)]
    pub fn lidars(&self) -> Vec<Lidar<'_>> {
        let named = self.inputs.iter().map(|name| Lidar {
            name: Some(name),
            sensor: self.sensors.get(name).unwrap_or(&self.sensor),
        });
        named
            .chain(self.inputs.is_empty().then_some(Lidar { name: None, sensor: &self.sensor }))
            .collect()
    }

    pub(crate) fn setups(&self, model: &Description) -> impl Iterator<Item = Setup> {
        self.lidars().into_iter().map(|lidar| Setup {
            group: lidar.group(),
            config: lidar.sensor.clone(),
            range: self.range.clone(),
            ground_frame: self.ground_frame.clone(),
            body: self.body.map(|bounds| Body(bounds.map(|metres| metres as f32))),
            encoding: model.input.clone(),
            is_street_model: model.is_for_streets(),
        })
    }

    pub(crate) fn check_for(&self, encoding: &Encoding) -> Result<(), Error> {
        // Fields may have been set directly, past the checks of the parameters.
        self.settings().iter().try_for_each(|Setting { name, parameter, value }| {
            parameter.set(&mut Self::default(), name, value)
        })?;
        let RangeConfig { min, max } = self.range;
        if min >= max {
            return Err(Error(format!("range.min ({min}) must be less than range.max ({max})")));
        }
        self.obstacles.check()?;
        self.grid.check()?;
        let lidars = self.lidars();
        for (index, lidar) in lidars.iter().enumerate() {
            let SensorConfig { x, y, height, roll, pitch, yaw, .. } = *lidar.sensor;
            let group = lidar.group();
            let topic = lidar.input_topic();
            if lidars[..index].iter().any(|other| other.input_topic() == topic) {
                return Err(Error(format!(
                    "two inputs have the topic {topic}; set {group}.topic to its own"
                )));
            }
            if self.ground_frame.is_some()
                && (height.is_some() || [x, y, roll, pitch, yaw] != [0.0; 5])
            {
                tracing::warn!("ground_frame is set, so the mount in {group}.* is not used");
            }
            let rise = height.map_or(0.0, |height| height - encoding.sensor_height);
            encoding.bounds([x, y, rise].map(|shift| (max + shift.abs()) as f32)).map_err(|_| {
                Error(format!(
                    "range.max ({max}) spans more of this model's {} m voxels than a coordinate \
                     can count; lower it",
                    encoding.voxel_size
                ))
            })?;
        }
        Ok(())
    }
}
