//! Answers questions about any position in the vehicle's frame, from one segmented sweep.

use std::sync::Arc;

use nalgebra::Point3;

use super::{
    LYING_HEIGHT_M,
    drops::MAX_STEP_RUN_M,
    relief::{Levels, Relief},
    shore::find_shore,
};
use crate::{
    frame::Body,
    map::{
        grid::VOID_REACH_CELLS,
        polar::{Polar, Xy},
        window::CELL_M,
    },
};

pub struct View {
    pub polar: Arc<Polar>,
    pub relief: Relief,
    pub body: Option<Body>,
    /// Whether the sweep may be added to the map: it is fresh, and its pose is not just a guess.
    pub is_live: bool,
    /// The positions of the sweep's returns that do not look solid, in the map's frame.
    pub sparse_places: Vec<Point3<f64>>,
}

impl View {
    pub fn levels_at(&self, place: Xy) -> Levels {
        let (column, range) = self.polar.locate(place);
        self.relief.levels(column, range)
    }

    /// Whether a ray passes over a position below the robot's height, so that a tall obstacle there
    /// would be seen.
    pub fn has_rays_over(&self, place: Xy) -> bool {
        self.polar.lowest_ray_over(place) < self.levels_at(place).overhead
    }

    /// Whether a ray passes so low over a position that a person lying there would be seen.
    pub fn sees_down_to_the_ground(&self, place: Xy) -> bool {
        self.polar.lowest_ray_over(place) < self.levels_at(place).ground + LYING_HEIGHT_M
    }

    /// Whether there is ground just before and just beyond a position, with no drop on the way
    /// there. The ground may be seen in this sweep or remembered.
    pub fn is_bridged(&self, place: Xy) -> bool {
        let (column, range) = self.polar.locate(place);
        let Some(samples) = self.relief.elevation.samples.get(column) else { return false };
        let next = samples.partition_point(|it| it.range <= range);
        samples.get(next).is_some_and(|far| far.range - samples[next - 1].range < MAX_STEP_RUN_M)
            && self.relief.elevation.drops[column].is_none_or(|drop| range < drop.edge.range)
    }

    /// For each drop, two positions: its edge, and the void where a ray went down through the
    /// ground's level. The edge is `None` if it is right under the lidar.
    pub fn drops(&self) -> impl Iterator<Item = (Option<Xy>, Option<Xy>)> {
        self.relief.elevation.drops.iter().enumerate().filter_map(|(column, drop)| {
            let drop = drop.as_ref()?;
            let place = self.polar.along(column);
            let edge = if drop.edge.row > 0 { Some(place(drop.edge.range)) } else { None };
            Some((edge, drop.void.map(&place)))
        })
    }

    /// A position in each of the first few cells past each shore, with its range.
    pub fn places_past_shores(&self) -> Vec<(Xy, f32)> {
        let mut places = Vec::new();
        for (column, samples) in self.relief.elevation.samples.iter().enumerate() {
            let Some(shore) = find_shore(&self.polar, column, samples) else { continue };
            for cells in 1..=VOID_REACH_CELLS {
                let range = shore + cells as f32 * CELL_M as f32;
                places.push((self.polar.along(column)(range), range));
            }
        }
        places
    }
}
