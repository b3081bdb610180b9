//! The ground that earlier scans have shown: how high it is, and where it is there or missing.
//!
//! Heights are in the vehicle's latest frame, so that no drift of the odometry adds up in them.

use std::time::Duration;

use nalgebra::{Point3, Vector3};
use rayon::prelude::*;

use super::{
    occupants::Lost,
    polar::Xy,
    terrain::{MEMORY_REACH_M, Verdict, View},
    window::{Placement, Window},
};
use crate::{
    frame::{Point, Pose},
    network::Probabilities,
};

/// Ground that no ray has passed over for this long is unknown.
pub const MAX_UNWATCHED: Duration = Duration::from_secs(4);
/// The weight of one return in its cell's height.
const BLEND: f32 = 0.25;
/// The end of the ground is a line in the world once the robot has come this much nearer to it.
/// A limit of the lidar's range or view moves along with the robot.
const MIN_APPROACH_M: f32 = 1.5;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Surface {
    #[default]
    Unknown,
    /// With its class, if the network knew it for ground.
    Ground(Option<u8>),
    /// The same, but something may be lying on it, below the rays.
    Hidden(Option<u8>),
    /// A drop parts it from the robot.
    CutOff,
    /// It lies just past the last ground and returns nothing. With its range when that was first so.
    Silent(f32),
    /// A ray went down through it, or it is past an edge that returns nothing.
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
        let rises =
            Vector3::new(height_at(1.0, 0.0) - middle, height_at(0.0, 1.0) - middle, middle);
        Self(-rises.cast())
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
    /// Seconds since a ray last passed over each cell.
    unwatched: Vec<f32>,
}

impl GroundLayer {
    pub fn carry(&mut self, old: &Window, new: &Window) {
        new.carry(old, &mut self.heights, f32::NAN);
        new.carry(old, &mut self.surfaces, Surface::Unknown);
        new.carry(old, &mut self.unwatched, 0.0);
    }

    pub fn clear(&mut self) {
        self.heights.fill(f32::NAN);
        self.surfaces.fill(Surface::Unknown);
    }

    #[inline(always)]
    pub fn height_at(&self, placement: &Placement, place: Xy) -> f32 {
        placement.index(place).map_or(f32::NAN, |cell| self.heights[cell])
    }

    /// Brings the heights into the frame of a new scan, which is `elapsed` later.
    pub fn advance(&mut self, placement: &Placement, tilt: Tilt, elapsed: Duration) {
        let at = |cell| tilt.at(placement.centre_of(cell));
        let (side, step) = (placement.window.side, at(1) - at(0));
        for (y, row) in self.heights.chunks_exact_mut(side).enumerate() {
            let first = at(y * side);
            for (height, x) in row.iter_mut().zip(0u16..) {
                *height += first + step * f32::from(x);
            }
        }
        for seconds in &mut self.unwatched {
            *seconds += elapsed.as_secs_f32();
        }
    }

    /// Adds a return whose verdict is `Ground` or `CutOff`.
    #[inline(always)]
    pub fn add(
        &mut self,
        cell: usize,
        point: &Point,
        probabilities: Probabilities,
        verdict: Verdict,
    ) {
        if point.x * point.x + point.y * point.y < MEMORY_REACH_M * MEMORY_REACH_M {
            let (height, z) = (&mut self.heights[cell], point.z as f32);
            *height = if height.is_nan() { z } else { *height + BLEND * (z - *height) };
        }
        let class = probabilities.is_ground().then_some(probabilities.class);
        self.surfaces[cell] = match self.surfaces[cell] {
            Surface::Void => Surface::Void,
            _ if verdict == Verdict::CutOff => Surface::CutOff,
            Surface::Ground(earlier) | Surface::Hidden(earlier) => {
                Surface::Ground(class.or(earlier))
            }
            _ => Surface::Ground(class),
        };
        self.unwatched[cell] = 0.0;
    }

    /// Adds the drops that one sweep shows. Returns the cells at their edges.
    pub fn add_drops(&mut self, placement: &Placement, view: &View) -> Vec<usize> {
        let mut edges = Vec::new();
        for (edge, void) in view.drops() {
            edges.extend(edge.and_then(|place| placement.index(place)));
            if let Some(cell) = void.and_then(|place| placement.index(place)) {
                self.make_void(cell);
            }
        }
        edges
    }

    /// Finds edges beyond which nothing returns, as over water.
    pub fn add_silent_places(&mut self, placement: &Placement, view: &View) {
        for (place, range) in view.silent_places() {
            let Some(cell) = placement.index(place) else { continue };
            match self.surfaces[cell] {
                Surface::Unknown => self.surfaces[cell] = Surface::Silent(range),
                Surface::Silent(first) if range < first - MIN_APPROACH_M => self.make_void(cell),
                _ => {}
            }
        }
    }

    /// Takes a cell from the free ones, until rays show it to be empty down to the ground.
    pub fn hide(&mut self, cell: usize) {
        if let Surface::Ground(class) = self.surfaces[cell] {
            self.surfaces[cell] = Surface::Hidden(class);
        }
    }

    /// Hides the ground where something may be, and where at most a `step` of it would be seen.
    pub fn hide_around(&mut self, placement: &Placement, lost: &Lost, step: f32, views: &[&View]) {
        for cell in placement.cells_within(lost.place, lost.radius) {
            let place = placement.centre_of(cell);
            if views.iter().all(|view| view.polar.lowest_ray_over(place) > lost.top - step) {
                self.hide(cell);
            }
        }
    }

    /// Ground stays known while rays pass over it, and a void until ground is seen across it.
    pub fn review(&mut self, placement: &Placement, views: &[&View]) {
        let limit = MAX_UNWATCHED.as_secs_f32();
        let cells = self.surfaces.par_iter_mut().zip(&mut self.unwatched).enumerate();
        cells.with_min_len(placement.window.side).for_each(|(cell, (surface, unwatched))| {
            let any = |test: fn(&View, Xy) -> bool| {
                views.iter().any(|view| test(view, placement.centre_of(cell)))
            };
            match *surface {
                Surface::Ground(_) if *unwatched >= limit => *surface = Surface::Unknown,
                // Looking for rays in every scan would cost much, and change little.
                Surface::Ground(_) if *unwatched >= limit / 8.0 && any(View::watches) => {
                    *unwatched = 0.0
                }
                Surface::Hidden(class) if any(View::sees_down_to_the_ground) => {
                    *surface = Surface::Ground(class);
                    *unwatched = 0.0;
                }
                Surface::Void if *unwatched > 0.0 && any(View::is_bridged) => {
                    *surface = Surface::Unknown
                }
                _ => {}
            }
        });
    }

    fn make_void(&mut self, cell: usize) {
        self.surfaces[cell] = Surface::Void;
        self.heights[cell] = f32::NAN;
        self.unwatched[cell] = 0.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vehicle_that_climbs_and_pitches_up_sees_the_ground_lower() {
        let tilt = Tilt::after(&Pose::new(Vector3::new(1.0, 0.0, 0.1), Vector3::y() * -0.01));
        assert!(
            (tilt.at([0.0, 0.0]) + 0.1).abs() < 1e-4 && (tilt.at([10.0, 3.0]) + 0.2).abs() < 1e-4
        );
    }

    #[test]
    fn the_latest_verdict_holds_for_a_cell_unless_it_is_a_void() {
        use crate::map::testing::GROUND;
        let surfaces = vec![Surface::Ground(None), Surface::Hidden(None), Surface::Void];
        let mut layer = GroundLayer { heights: vec![0.0; 3], surfaces, unwatched: vec![0.0; 3] };
        for (cell, verdict) in
            [Verdict::CutOff, Verdict::Ground, Verdict::Ground].into_iter().enumerate()
        {
            layer.add(cell, &Point::default(), GROUND, verdict);
        }
        assert_eq!(layer.surfaces, [Surface::CutOff, Surface::Ground(Some(0)), Surface::Void]);
    }
}
