//! The map of the surroundings: the ground, what stands on it, and a grid of costs.

mod grid;
mod terrain;

pub use grid::{CostGrid, OccupancyMap};
pub use terrain::{GroundSegmenter, Terrain, Verdict};
