//! Finds the ground in one frame, and what stands on it. Geometry overrules the network. The
//! network's labels decide only where the geometry is ambiguous.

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

/// The tolerance within which a point is level with the ground. Such a point can be ground whatever
/// its label.
pub const FLUSH_M: f32 = 2.0 * RANGE_NOISE_M;
/// A person who is lying down is at least this high.
pub const LYING_HEIGHT_M: f32 = 0.22;
/// Heights are remembered, and drops are searched for, only within this range. Farther out, a small
/// error in roll or pitch changes a height by as much as a step.
pub const MEMORY_REACH_M: f32 = 12.0;
/// Beyond this range, the rings are too sparse for geometry to correct the network's mistakes.
pub const DENSE_REACH_M: f32 = 15.0;

/// What a return means for the robot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ground,
    /// Ground that is separated from the robot by a drop.
    CutOff,
    /// The return is higher than the robot can climb. The map remembers it as a mark.
    Obstacle,
    /// The edge of a drop, an obstacle of unknown height, or a low return from a person. It blocks
    /// its cell only as long as scans show it.
    Hazard,
    /// The return is low enough to drive over, but it is not certain to be ground.
    Doubtful,
    /// The return is high enough for the robot to pass under it.
    Overhead,
    /// A reflection, or snow, rain or dust.
    Noise,
    /// The return is high enough to be an obstacle, but it does not look solid, and it does not
    /// recur from earlier scans.
    Sparse,
}

impl Verdict {
    pub fn is_ground(self) -> bool {
        matches!(self, Self::Ground | Self::CutOff)
    }

    /// Doubtful and sparse returns count as obstacles too, to be safe.
    pub fn is_obstacle(self) -> bool {
        matches!(self, Self::Obstacle | Self::Hazard | Self::Doubtful | Self::Sparse)
    }
}

/// What the map remembers about the position of an obstacle return.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    New,
    /// An obstacle has stood there long enough to be part of the scenery.
    Settled,
    /// The same position in the vehicle's frame was also hit earlier in the drive, so the obstacle
    /// seems to move with the vehicle.
    Carried,
}

/// The step, height and slope that the robot can take.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    /// The highest step that the robot can climb, in metres. Anything higher is an obstacle.
    pub min_height: f32,
    /// The height that the robot needs to pass under something, in metres.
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

/// The result of segmenting one frame.
pub struct Terrain {
    /// One verdict for each point.
    pub verdicts: Vec<Verdict>,
    /// One presence for each point.
    pub presences: Vec<Presence>,
    /// One view for each sweep.
    pub(super) views: Vec<View>,
}

impl Terrain {
    /// The polar grids of the sweeps that are fresh, and whose pose is not just a guess.
    pub fn live_rays(&self) -> impl Iterator<Item = &Arc<Polar>> {
        self.views.iter().filter(|view| view.is_live).map(|view| &view.polar)
    }

    pub fn coarsest_sensor(&self) -> SensorModel {
        let sensors = self.views.iter().map(|view| view.polar.sensor);
        sensors.reduce(SensorModel::coarser).unwrap_or_default()
    }
}
