//! The parameters of the node and the command line, and how they are read from ROS parameter files
//! and `-p` options.

mod check;
mod file;
mod parameters;
mod sensor;
mod sources;
mod values;
mod yaml;

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

use smart_default::SmartDefault;
use strum::{Display, VariantArray};

pub(crate) use self::sources::node_name;
pub use self::{
    parameters::{Parameter, Setting},
    sensor::{Lidar, RangeConfig, SensorConfig},
    sources::{Source, use_sim_time},
};

/// The name of the node and of the ROS package.
pub const NODE_NAME: &str = "sparseg";

/// Why a parameter or a parameter file was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// The values of all parameters. Start from [`Config::default`] or [`Config::from_sources`].
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct Config {
    /// A model file or the name of a built-in model, or `None` for the default one.
    pub model: Option<PathBuf>,
    /// Where the network runs.
    pub device: Device,
    /// The number format of the network.
    pub precision: PrecisionChoice,
    /// The number of CPU threads, or `None` for one thread for each core.
    pub threads: Option<NonZeroUsize>,
    /// The lidar's topic, mount, unit and intensity settings.
    pub sensor: SensorConfig,
    /// The vehicle's frame on the ground, from which each lidar's mount is looked up in tf.
    pub ground_frame: FrameChoice,
    /// The fixed frame of the given odometry. With [`FrameChoice::None`], each scan is processed by
    /// itself.
    pub odom_frame: FrameChoice,
    /// A `nav_msgs/Odometry` topic that gives the poses in place of tf.
    pub odom_topic: FrameChoice,
    /// Whether the motion is estimated from the scans, starting from any odometry that is given.
    #[default = true]
    pub lidar_odometry: bool,
    /// Whether labels are blended with those of earlier scans while the pose is known.
    #[default = true]
    pub steady_labels: bool,
    /// The longest time that a scan waits for its transforms.
    #[default = 500.0]
    pub transform_timeout_ms: f64,
    /// A box around the robot: x_min, x_max, y_min, y_max, z_min and z_max, in metres.
    pub body: Option<[f64; 6]>,
    /// The names of the lidars if there are several, or empty for a single lidar.
    pub inputs: Vec<String>,
    /// The parameters of each lidar, by its name in `inputs`. A lidar with no entry uses `sensor`.
    pub sensors: BTreeMap<String, SensorConfig>,
    /// The largest time difference between scans that are labelled together.
    #[default = 50.0]
    pub sync_window_ms: f64,
    /// The QoS reliability of the node's cloud subscriptions.
    pub reliability: Reliability,
    /// The distances from the lidar at which points get a label.
    pub range: RangeConfig,
    /// A point gets no label if the probability of its class is below this value.
    pub min_probability: f64,
    /// What the filtered cloud leaves out.
    pub filter: FilterConfig,
    /// Which classes are ground, static, movable or noise.
    pub groups: GroupsConfig,
    /// The step, clearance and slope that decide what is an obstacle.
    pub obstacles: ObstaclesConfig,
    /// The cost grid.
    pub grid: GridConfig,
    /// The fields and class ids of the labelled cloud.
    pub output: OutputConfig,
    /// The thresholds of the node's diagnostics.
    pub diagnostics: DiagnosticsConfig,
}

/// The parameters `ground_frame`, `odom_frame` and `odom_topic`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum FrameChoice {
    /// Use the frame or topic that is found on the robot, if there is one.
    #[default]
    Auto,
    /// Use no frame or topic.
    None,
    /// Use the frame or topic with this name, which must exist.
    Named(String),
}

impl FrameChoice {
    /// The name, if the user has given one.
    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }

    /// The frame or topic to use. `find` is called only for `Auto`.
    pub(crate) fn choose(&self, find: impl FnOnce() -> Option<String>) -> Option<String> {
        if *self == Self::Auto { find() } else { self.name().map(String::from) }
    }
}

/// The parameter `device`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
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

/// The parameter `precision`. A precision that the device does not support is an error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PrecisionChoice {
    /// fp16 on a GPU. On a CPU, int8 if the model is built in and int8 is faster, and otherwise
    /// fp32.
    #[default]
    Auto,
    /// IEEE single precision.
    Fp32,
    /// Half precision with fp32 sums, on a GPU.
    Fp16,
    /// bfloat16 with fp32 sums, on a CPU with AVX-512 BF16.
    Bf16,
    /// 8-bit integers with exact integer sums, on a CPU.
    Int8,
}

/// The parameter `reliability`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reliability {
    /// Matches the driver's publisher.
    #[default]
    Auto,
    /// Receives only from a reliable publisher.
    Reliable,
    /// Receives from any publisher, but may lose scans.
    BestEffort,
}

/// The `filter.*` parameters.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct FilterConfig {
    /// The model's names for the classes to remove.
    pub remove_classes: Vec<String>,
}

/// The `output.*` parameters.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct OutputConfig {
    /// The fields of a labelled point.
    pub point_type: PointType,
    /// Pairs of a class name and the `class_id` to publish for that class.
    pub remap: Vec<(String, u8)>,
    /// Whether each point also gets the id of its object.
    pub object_ids: bool,
}

/// The parameter `output.point_type`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PointType {
    /// The input's fields, plus `class_id` and `probability`.
    #[default]
    Input,
    /// Autoware's `PointXYZCPE`, with its class ids.
    Autoware,
}

/// The `diagnostics.*` parameters.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct DiagnosticsConfig {
    /// The time allowed from a scan's arrival to its results. Frequent overruns cause a WARN.
    #[default = 200.0]
    pub latency_budget_ms: f64,
    /// A lidar that sends no usable cloud for this long causes an ERROR.
    #[default = 2.0]
    pub timeout_s: f64,
}

/// The `groups.*` parameters. Each lists class names, and overrides the group that the model gives
/// those classes.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct GroupsConfig {
    /// Surfaces that the robot may drive on.
    pub ground: Vec<String>,
    /// Obstacles that do not move.
    pub r#static: Vec<String>,
    /// Obstacles that can move, and are tracked.
    pub movable: Vec<String>,
    /// Returns from nothing solid, such as rain or dust.
    pub noise: Vec<String>,
}

/// The `obstacles.*` parameters: what the robot can drive over and under.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct ObstaclesConfig {
    /// The highest step that the robot can drive up or down, in metres.
    #[default = 0.1]
    pub min_height: f64,
    /// The clearance that the robot needs above the ground, in metres.
    #[default = 2.0]
    pub max_height: f64,
    /// The steepest slope that the robot can drive on, as rise over run.
    #[default = 0.2]
    pub max_slope: f64,
}

/// The `grid.*` parameters.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct GridConfig {
    /// The side length of the grid, in metres.
    #[default = 30.0]
    pub size: f64,
    /// The side length of one cell, in metres.
    #[default = 0.1]
    pub resolution: f64,
    /// Pairs of a ground class's name and its cost, from 0 to 100. Other ground classes cost 0.
    pub costs: Vec<(String, u8)>,
}

impl GridConfig {
    /// The side length of the grid, in cells.
    pub(crate) fn side(&self) -> usize {
        (self.size / self.resolution).round() as usize
    }
}
