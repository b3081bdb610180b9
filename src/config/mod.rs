//! The parameters that the node and the command line share, and the ROS ways of setting them.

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

/// The parameters as given. Start from [`Config::default`] or [`Config::from_sources`].
#[derive(Debug, Clone, PartialEq, SmartDefault)]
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
    /// The vehicle's frame, from which transforms give the mounts.
    pub ground_frame: FrameChoice,
    /// The frame of the given odometry. With none, each scan stands alone.
    pub odom_frame: FrameChoice,
    /// A `nav_msgs/Odometry` topic, for a robot with no odometry on tf.
    pub odom_topic: FrameChoice,
    /// Whether the motion is estimated from the scans, starting from any odometry that is given.
    #[default = true]
    pub lidar_odometry: bool,
    /// Whether labels are blended with earlier scans', where the pose is known.
    #[default = true]
    pub steady_labels: bool,
    /// How long a scan waits for its transforms.
    #[default = 500.0]
    pub transform_timeout_ms: f64,
    /// The robot's own body: x_min, x_max, y_min, y_max, z_min and z_max, in metres.
    pub body: Option<[f64; 6]>,
    /// The names of several lidars; empty for one.
    pub inputs: Vec<String>,
    /// By their names in `inputs`. One that is not here is as `sensor` says.
    pub sensors: BTreeMap<String, SensorConfig>,
    /// How far apart the stamps of scans that are labelled together may be.
    #[default = 50.0]
    pub sync_window_ms: f64,
    /// How the node subscribes.
    pub reliability: Reliability,
    /// Which points get a label.
    pub range: RangeConfig,
    /// A point whose class is less probable is left unlabelled.
    pub min_probability: f64,
    /// What the filtered cloud leaves out.
    pub filter: FilterConfig,
    /// Which classes are ground, static, movable or noise.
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

/// The parameters `ground_frame`, `odom_frame` and `odom_topic`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum FrameChoice {
    /// The one that the robot offers, if any.
    #[default]
    Auto,
    /// None at all.
    None,
    /// This one, which must be there.
    Named(String),
}

impl FrameChoice {
    /// If one is named.
    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }

    /// `find` gives the frame for `Auto`.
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

/// The parameter `precision`. One that the device lacks is an error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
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
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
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
    /// From a scan's arrival to its result; more is a WARN.
    #[default = 200.0]
    pub latency_budget_ms: f64,
    /// A longer silence is an ERROR.
    #[default = 2.0]
    pub timeout_s: f64,
}

/// The `groups.*` parameters: names of classes, whose group in the model is overridden.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct GroupsConfig {
    /// What the robot may drive on.
    pub ground: Vec<String>,
    /// Obstacles that stay where they are.
    pub r#static: Vec<String>,
    /// Obstacles that are tracked.
    pub movable: Vec<String>,
    /// Returns from nothing solid.
    pub noise: Vec<String>,
}

/// The `obstacles.*` parameters: what the robot can drive over and under.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct ObstaclesConfig {
    /// The step that it can take, up or down, in metres.
    #[default = 0.1]
    pub min_height: f64,
    /// It passes under what is more metres above the ground.
    #[default = 2.0]
    pub max_height: f64,
    /// The rise over run of the steepest ground that it can drive on.
    #[default = 0.2]
    pub max_slope: f64,
}

/// The `grid.*` parameters.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct GridConfig {
    /// Metres along each side.
    #[default = 30.0]
    pub size: f64,
    /// Metres along each side of a cell.
    #[default = 0.1]
    pub resolution: f64,
    /// From 0 to 100, for ground classes by name. The others cost 0.
    pub costs: Vec<(String, u8)>,
}

impl GridConfig {
    /// In cells.
    pub(crate) fn side(&self) -> usize {
        (self.size / self.resolution).round() as usize
    }
}
