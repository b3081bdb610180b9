//! Ray-cast worlds, with the probabilities that a test chooses in place of a network's.

mod grid;
mod noise;
mod objects;
mod world;
