//! Tests of the scene in ray-cast worlds. Each test chooses the probabilities, so no network runs.

mod grid;
mod noise;
mod objects;
mod world;
