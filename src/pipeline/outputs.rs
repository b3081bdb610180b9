//! The outputs, their topics, and the work that each needs.

use std::{fmt, str::FromStr};

use crate::config::Config;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
}

use Output::*;

impl Output {
    pub const ALL: [Self; 10] =
        [Labeled, Colored, Filtered, Obstacles, Ground, Static, Objects, Tracks, Markers, Grid];

    /// The last part of its topic's name.
    pub fn name(self) -> &'static str {
        match self {
            Labeled => "labeled",
            Colored => "colored",
            Filtered => "filtered",
            Obstacles => "obstacles",
            Ground => "ground",
            Static => "static",
            Objects => "objects",
            Tracks => "tracks",
            Markers => "markers",
            Grid => "grid",
        }
    }

    /// The others are of all lidars together.
    pub fn is_per_lidar(self) -> bool {
        !matches!(self, Objects | Tracks | Markers | Grid)
    }
}

#[derive(Debug, Clone)]
pub struct Topic {
    pub output: Output,
    /// `None` for an output of all lidars together.
    pub input: Option<usize>,
    /// Relative to the node.
    pub name: String,
}

/// A set of outputs. What is not in it costs nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Wanted(u16);

/// The steps that follow the network.
#[derive(Debug, Clone, Copy)]
pub(super) struct Plan {
    pub memory: bool,
    pub roles: bool,
    pub groups: bool,
    pub obstacles: bool,
    pub objects: bool,
    pub grid: bool,
}

impl Wanted {
    pub fn all() -> Self {
        Output::ALL.into_iter().collect()
    }

    pub fn contains(self, output: Output) -> bool {
        self.0 >> output as u16 & 1 == 1
    }

    pub fn outputs(self) -> impl Iterator<Item = Output> {
        Output::ALL.into_iter().filter(move |&output| self.contains(output))
    }

    pub fn topics(self, config: &Config) -> Vec<Topic> {
        let mut topics = Vec::new();
        for output in self.outputs() {
            if output.is_per_lidar() {
                topics.extend(config.lidars().iter().enumerate().map(|(input, lidar)| Topic {
                    output,
                    input: Some(input),
                    name: lidar.output_topic(output.name()),
                }));
            } else {
                topics.push(Topic {
                    output,
                    input: None,
                    name: format!("output/{}", output.name()),
                });
            }
        }
        topics
    }

    /// Whether one of them holds the ids of tracks, which depend on all earlier scans.
    pub fn needs_tracks(self, config: &Config) -> bool {
        self.has_any(&[Objects, Tracks, Markers])
            || (config.output.object_ids && self.contains(Labeled))
    }

    pub(super) fn plan(self, config: &Config) -> Plan {
        let objects = self.needs_tracks(config);
        let obstacles = self.has_any(&[Obstacles, Ground, Grid]);
        Plan {
            memory: config.odom_frame.is_some() && config.steady_labels,
            roles: self.has_any(&[Filtered, Obstacles, Ground, Static]),
            groups: objects || obstacles || self.contains(Static),
            obstacles,
            objects,
            grid: self.contains(Grid),
        }
    }

    fn has_any(self, outputs: &[Output]) -> bool {
        outputs.iter().any(|&output| self.contains(output))
    }
}

impl FromIterator<Output> for Wanted {
    fn from_iter<T: IntoIterator<Item = Output>>(outputs: T) -> Self {
        Self(outputs.into_iter().fold(0, |bits, output| bits | 1 << output as u16))
    }
}

impl FromStr for Wanted {
    type Err = String;

    /// Names between commas. `label_info` and `timing` are always written, and may be named.
    fn from_str(text: &str) -> Result<Self, String> {
        let names =
            text.split(',').map(str::trim).filter(|name| !["label_info", "timing"].contains(name));
        let parse = |name: &str| {
            let output = Output::ALL.into_iter().find(|output| output.name() == name);
            output.ok_or_else(|| {
                format!("there is no output {name:?}; give all, or some of {}", Self::all())
            })
        };
        if text == "all" { Ok(Self::all()) } else { names.map(parse).collect() }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.outputs().map(Output::name).collect::<Vec<_>>().join(","))
    }
}
