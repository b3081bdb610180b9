//! The outputs, their topics, and the stages that each needs.

use enumset::{EnumSet, EnumSetType};
use strum::{Display, EnumString};

use crate::config::Config;

/// One of the node's topics. Labels are made in any case.
#[derive(Debug, EnumSetType, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Output {
    Labeled,
    Colored,
    Filtered,
    Obstacles,
    Ground,
    Static,
    Objects,
    Tracks,
    Markers,
    Grid,
    Occupied,
    Odometry,
}

use Output::*;

/// A set, such as `Output::Obstacles | Output::Grid` or `Outputs::all()`. The rest cost nothing.
pub type Outputs = EnumSet<Output>;

impl Output {
    /// The others are of all lidars together.
    pub fn is_per_lidar(self) -> bool {
        !matches!(self, Objects | Tracks | Markers | Grid | Occupied | Odometry)
    }

    /// Whether it is read from the map or the tracker.
    #[doc(hidden)]
    pub fn needs_scene(self, config: &Config) -> bool {
        matches!(self, Obstacles | Ground | Static | Grid | Occupied) || self.needs_tracks(config)
    }

    /// Whether it holds the ids of tracks, which depend on all earlier scans.
    #[doc(hidden)]
    pub fn needs_tracks(self, config: &Config) -> bool {
        matches!(self, Objects | Tracks | Markers) || (self == Labeled && config.output.object_ids)
    }
}

#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Topic {
    pub output: Output,
    /// `None` for an output of all lidars together.
    pub input: Option<usize>,
    /// Relative to the node.
    pub name: String,
}

impl Topic {
    /// An output of each lidar has several.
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
