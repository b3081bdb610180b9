//! The parameters of what follows from labels.

use super::Error;

const MAX_GRID_SIDE: f64 = 2000.0;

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
}

/// The `obstacles.*` parameters, in metres above the local ground.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ObstaclesConfig {
    /// A higher point is an obstacle, whatever its label.
    pub min_height: f64,
    /// The robot passes under a higher point.
    pub max_height: f64,
}

impl Default for ObstaclesConfig {
    fn default() -> Self {
        Self { min_height: 0.1, max_height: 2.0 }
    }
}

impl ObstaclesConfig {
    pub(super) fn check(&self) -> Result<(), Error> {
        let Self { min_height, max_height } = self;
        if min_height >= max_height {
            return Err(Error(format!(
                "obstacles.min_height ({min_height}) must be less than obstacles.max_height \
                 ({max_height})"
            )));
        }
        Ok(())
    }
}

/// The `grid.*` parameters.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct GridConfig {
    /// Metres along each side.
    pub size: f64,
    /// Metres along each side of a cell.
    pub resolution: f64,
    /// From 0 to 100, for ground classes by name. The others cost 0.
    pub costs: Vec<(String, u8)>,
}

impl Default for GridConfig {
    fn default() -> Self {
        Self { size: 30.0, resolution: 0.1, costs: Vec::new() }
    }
}

impl GridConfig {
    /// In cells.
    pub(crate) fn side(&self) -> usize {
        (self.size / self.resolution).round() as usize
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let Self { size, resolution, .. } = self;
        if !(1.0..=MAX_GRID_SIDE).contains(&(self.side() as f64)) {
            return Err(Error(format!(
                "grid.size ({size}) must be from 1 to {MAX_GRID_SIDE} times grid.resolution \
                 ({resolution})"
            )));
        }
        Ok(())
    }
}
