//! The outputs, their topics, and the stages that each needs.

use enumset::{EnumSet, EnumSetType};
use strum::{Display, EnumString};

use crate::config::Config;

/// An output of the pipeline. The labels are computed whichever outputs are wanted.
#[derive(Debug, EnumSetType, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Output {
    /// The input cloud, with a class and a probability for each point.
    Labeled,
    /// The input cloud in the colours of its classes.
    Colored,
    /// The input cloud without the classes in `filter.remove_classes`.
    Filtered,
    /// The points that the robot could hit.
    Obstacles,
    /// The points that the robot can drive on.
    Ground,
    /// The points that do not move, for SLAM.
    Static,
    /// The tracked objects, as boxes.
    Objects,
    /// The tracked objects, as one point each, with their velocities.
    Tracks,
    /// The tracked objects, drawn for RViz.
    Markers,
    /// The cost grid.
    Grid,
    /// The lethal cells of the grid, as a cloud.
    Occupied,
    /// sparseg's own estimate of the vehicle's pose and velocity.
    Odometry,
}

use Output::*;

/// A set of outputs, such as `Output::Obstacles | Output::Grid` or `Outputs::all()`.
pub type Outputs = EnumSet<Output>;

impl Output {
    /// Whether each lidar has its own topic for this output. Otherwise all lidars share one.
    pub fn is_per_lidar(self) -> bool {
        !matches!(self, Objects | Tracks | Markers | Grid | Occupied | Odometry)
    }

    /// Whether this output needs the map or the tracker.
    pub fn needs_scene(self, config: &Config) -> bool {
        matches!(self, Obstacles | Ground | Static | Grid | Occupied) || self.needs_tracks(config)
    }

    /// Whether this output holds track ids, which depend on all earlier scans.
    pub(crate) fn needs_tracks(self, config: &Config) -> bool {
        matches!(self, Objects | Tracks | Markers) || (self == Labeled && config.output.object_ids)
    }
}

/// One output topic of the node.
#[derive(Debug, Clone)]
pub struct Topic {
    /// What the topic carries.
    pub output: Output,
    /// The lidar's index in `inputs`, or `None` for an output that all lidars share.
    pub input: Option<usize>,
    /// The name, relative to the node.
    pub name: String,
}

impl Topic {
    /// The topics of these outputs. An output that is per lidar has one topic for each lidar.
    pub fn all_of(outputs: Outputs, config: &Config) -> Vec<Self> {
        let topic = |output: Output, input: Option<usize>| {
            let name = match input.and_then(|input| config.lidar(input).name) {
                Some(lidar) => format!("output/{lidar}/{output}"),
                None => format!("output/{output}"),
            };
            Self { output, input, name }
        };
        let topics = |output: Output| match output.is_per_lidar() {
            true => (0..config.lidars().len()).map(|input| topic(output, Some(input))).collect(),
            false => vec![topic(output, None)],
        };
        outputs.iter().flat_map(topics).collect()
    }
}
