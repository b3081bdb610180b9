//! The ground that earlier scans have shown: how high it is, and where it is there or missing.
//!
//! Heights are in the vehicle's latest frame, so that no drift of the odometry adds up in them.

use nalgebra::{Point3, Vector3};
use rayon::prelude::*;

use super::{
    Millis,
    terrain::{MEMORY_REACH, Terrain, Verdict, Xy},
    window::{Placement, Window},
};
use crate::{
    frame::{Point, Pose},
    network::Probabilities,
};

/// Ground that no ray has passed over for this long is unknown.
pub const MAX_HIDDEN_MS: Millis = 4000;
/// It is enough to look for such rays this often.
const WATCH_PERIOD_MS: Millis = 500;
/// The weight of one return in its cell's height.
const BLEND: f32 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    Unknown,
    /// With its class, if the network knew it for ground.
    Ground(Option<u8>),
    /// A ray went down through it.
    Void,
}

/// A change of height, which is linear in the vehicle's x and y.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tilt(Vector3<f32>);

impl Tilt {
    /// What a `step` of the vehicle does to the heights around it.
    pub fn after(step: &Pose) -> Self {
        let height_at = |x, y| (step * Point3::new(x, y, 0.0)).z;
        let middle = height_at(0.0, 0.0);
        Self(
            -Vector3::new(height_at(1.0, 0.0) - middle, height_at(0.0, 1.0) - middle, middle)
                .cast(),
        )
    }

    #[inline(always)]
    pub fn at(&self, [x, y]: Xy) -> f32 {
        self.0.x * x + self.0.y * y + self.0.z
    }
}

#[derive(Default)]
pub struct GroundLayer {
    /// NaN where unknown.
    heights: Vec<f32>,
    pub surfaces: Vec<Surface>,
    /// When a ray last passed over each cell.
    watched: Vec<Millis>,
}

impl GroundLayer {
    pub fn carry(&mut self, old: &Window, new: &Window) {
        new.carry(old, &mut self.heights, f32::NAN);
        new.carry(old, &mut self.surfaces, Surface::Unknown);
        new.carry(old, &mut self.watched, 0);
    }

    pub fn clear(&mut self) {
        self.heights.fill(f32::NAN);
        self.surfaces.fill(Surface::Unknown);
    }

    #[inline(always)]
    pub fn height_at(&self, placement: &Placement, place: Xy) -> f32 {
        placement.index(place).map_or(f32::NAN, |cell| self.heights[cell])
    }

    /// Brings the heights into the frame of a new scan.
    pub fn tilt(&mut self, placement: &Placement, tilt: Tilt) {
        let at = |cells| tilt.at(placement.to_vehicle(cells));
        let step = at([1.5, 0.5]) - at([0.5, 0.5]);
        for (row, y) in self.heights.chunks_exact_mut(placement.window.side).zip(0u16..) {
            let first = at([0.5, f32::from(y) + 0.5]);
            row.iter_mut()
                .zip(0u16..)
                .for_each(|(height, x)| *height += first + step * f32::from(x));
        }
    }

    /// Adds one return's verdict.
    #[inline(always)]
    pub fn add(
        &mut self,
        cell: usize,
        point: &Point,
        probabilities: Probabilities,
        verdict: Verdict,
        now: Millis,
    ) {
        if point.x * point.x + point.y * point.y < MEMORY_REACH * MEMORY_REACH {
            let (height, z) = (&mut self.heights[cell], point.z as f32);
            *height = if height.is_nan() { z } else { *height + BLEND * (z - *height) };
        }
        let class = probabilities.is_ground().then_some(probabilities.class);
        self.surfaces[cell] = match self.surfaces[cell] {
            surface if verdict == Verdict::CutOff => surface,
            Surface::Void => Surface::Void,
            Surface::Ground(earlier) => Surface::Ground(class.or(earlier)),
            Surface::Unknown => Surface::Ground(class),
        };
        self.watched[cell] = now;
    }

    /// Adds the drops that one sweep shows. Returns the cells at their edges.
    pub fn add_drops(
        &mut self,
        placement: &Placement,
        terrain: &Terrain,
        now: Millis,
    ) -> Vec<usize> {
        for (cell, z) in
            terrain.landings().filter_map(|(place, z)| Some((placement.index(place)?, z)))
        {
            self.heights[cell] = z;
        }
        let mut edges = Vec::new();
        for (edge, void) in terrain.drops() {
            edges.extend(edge.and_then(|place| placement.index(place)));
            if let Some(cell) = void.and_then(|place| placement.index(place)) {
                (self.surfaces[cell], self.watched[cell], self.heights[cell]) =
                    (Surface::Void, now, f32::NAN);
            }
        }
        edges
    }

    /// Ground stays known while rays pass over it, and a void until ground is seen across it.
    pub fn review(&mut self, placement: &Placement, terrains: &[&Terrain], now: Millis) {
        let side = placement.window.side;
        let rows = self.surfaces.par_chunks_mut(side).zip(self.watched.par_chunks_mut(side));
        rows.enumerate().for_each(|(y, (surfaces, watched))| {
            for (x, (surface, watched)) in surfaces.iter_mut().zip(watched).enumerate() {
                let (age, place) = (now.wrapping_sub(*watched), || {
                    placement.to_vehicle([x as f32 + 0.5, y as f32 + 0.5])
                });
                match surface {
                    Surface::Ground(_) if age >= WATCH_PERIOD_MS => {
                        if terrains.iter().any(|terrain| terrain.watches(place()))
                            && age < MAX_HIDDEN_MS
                        {
                            *watched = now;
                        } else if age >= MAX_HIDDEN_MS {
                            *surface = Surface::Unknown;
                        }
                    }
                    Surface::Void
                        if age > 0 && terrains.iter().any(|it| it.is_bridged(place())) =>
                    {
                        *surface = Surface::Unknown;
                    }
                    _ => {}
                }
            }
        });
    }
}
