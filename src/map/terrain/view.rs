//! What one sweep says about any place in the vehicle's frame.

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
    /// Whether it says something about the present.
    pub is_live: bool,
    /// Its returns that do not look solid, in the map's frame.
    pub sparse_places: Vec<Point3<f64>>,
}

impl View {
    pub fn levels_at(&self, place: Xy) -> Levels {
        let (column, range) = self.polar.locate(place);
        self.relief.levels(column, range)
    }

    /// Whether rays pass over a place, so that anything tall there would be seen.
    pub fn watches(&self, place: Xy) -> bool {
        self.polar.lowest_ray_over(place) < self.levels_at(place).overhead
    }

    /// Whether even someone who lies there would be seen.
    pub fn sees_down_to_the_ground(&self, place: Xy) -> bool {
        self.polar.lowest_ray_over(place) < self.levels_at(place).ground + LYING_HEIGHT_M
    }

    /// Whether reachable ground is seen or remembered close by, both before and beyond a place.
    pub fn is_bridged(&self, place: Xy) -> bool {
        let (column, range) = self.polar.locate(place);
        let Some(samples) = self.relief.elevation.samples.get(column) else { return false };
        let next = samples.partition_point(|it| it.range <= range);
        samples.get(next).is_some_and(|far| far.range - samples[next - 1].range < MAX_STEP_RUN_M)
            && self.relief.elevation.drops[column].is_none_or(|drop| range < drop.edge.range)
    }

    /// For each drop: the last ground before it, and any place where a ray showed none.
    pub fn drops(&self) -> impl Iterator<Item = (Option<Xy>, Option<Xy>)> {
        self.relief.elevation.drops.iter().enumerate().filter_map(|(column, drop)| {
            let (drop, place) = (drop.as_ref()?, self.polar.along(column));
            Some(((drop.edge.row > 0).then(|| place(drop.edge.range)), drop.void.map(&place)))
        })
    }

    /// A place in each of the first cells past a shore, with its range.
    pub fn silent_places(&self) -> Vec<(Xy, f32)> {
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
