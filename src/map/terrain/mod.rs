//! A frame's view of the ground and of what stands on it. Geometry overrules the network, which
//! speaks where geometry is in doubt.

mod drops;
mod elevation;
mod faces;
mod opening;
mod relief;
mod roughness;
mod shore;
mod view;
mod walk;

use std::sync::Arc;

pub use self::{relief::Relief, view::View};
use super::{
    polar::Polar,
    sensor::{RANGE_NOISE_M, SensorModel},
};
use crate::config::ObstaclesConfig;

/// A point that is this close to the ground is on it, whatever its label.
pub const FLUSH_M: f32 = 2.0 * RANGE_NOISE_M;
/// Someone who lies is at least this high.
pub const LYING_HEIGHT_M: f32 = 0.22;
/// Farther out, a small error of attitude is as high as a step. So heights are not remembered
/// there, and drops are not looked for.
pub const MEMORY_REACH_M: f32 = 12.0;
/// Farther out, the rings are too sparse for geometry to catch the network's mistakes.
pub const DENSE_REACH_M: f32 = 15.0;

/// What a return is, for the robot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ground,
    /// Ground that a drop parts from the robot.
    CutOff,
    /// It stands higher than the robot can climb, and the map remembers it.
    Obstacle,
    /// An edge, or a thing of unknown height. It blocks its cell for as long as scans show it.
    Hazard,
    /// It is low, but not surely ground.
    Doubtful,
    /// The robot passes under it.
    Overhead,
    /// A reflection, or snow, rain or dust.
    Noise,
    /// It stands high enough to be an obstacle, but neither looks solid nor has been seen before.
    Sparse,
}

impl Verdict {
    pub fn is_ground(self) -> bool {
        matches!(self, Self::Ground | Self::CutOff)
    }

    /// In doubt, it is.
    pub fn is_obstacle(self) -> bool {
        matches!(self, Self::Obstacle | Self::Hazard | Self::Doubtful | Self::Sparse)
    }
}

/// What the map remembers of the place of an obstacle's return.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    New,
    /// Something has long stood there.
    Settled,
    /// Something has been there, relative to the vehicle, while that drove on.
    Carried,
}

/// The step, height and slope that the robot can take.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub min_height: f32,
    pub max_height: f32,
    pub max_slope: f32,
}

impl From<&ObstaclesConfig> for Limits {
    fn from(config: &ObstaclesConfig) -> Self {
        let [min_height, max_height, max_slope] =
            [config.min_height, config.max_height, config.max_slope].map(|it| it as f32);
        Self { min_height, max_height, max_slope }
    }
}

/// What the map makes of one frame.
pub struct Terrain {
    /// For each point.
    pub verdicts: Vec<Verdict>,
    pub presences: Vec<Presence>,
    /// For each sweep.
    pub(super) views: Vec<View>,
}

impl Terrain {
    /// Of the sweeps that say something about the present.
    pub fn live_rays(&self) -> impl Iterator<Item = &Arc<Polar>> {
        self.views.iter().filter(|view| view.is_live).map(|view| &view.polar)
    }

    pub fn coarsest_sensor(&self) -> SensorModel {
        let sensors = self.views.iter().map(|view| view.polar.sensor);
        sensors.reduce(SensorModel::coarser).unwrap_or_default()
    }
}
