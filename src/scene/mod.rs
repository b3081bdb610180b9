//! What follows from labels: steady labels, obstacles, objects, tracks and a cost grid.
//!
//! Positions are in metres in the vehicle's frame, whose origin is on the ground, unless stated.
#![allow(missing_docs)] // Public only for the two programs.

mod beliefs;
mod boxes;
mod clusters;
mod faces;
mod grid;
mod memory;
mod obstacles;
mod polar;
mod surface;
mod tracks;
mod velocity;

pub use beliefs::{Belief, Kind, Kinds, Point, Sweep};
pub use clusters::{Detection, detect};
pub use grid::{CostGrid, GridBuilder};
pub use memory::Memory;
pub use obstacles::{Terrain, Verdict};
pub use tracks::{Object, Tracker};
