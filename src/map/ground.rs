//! The ground that earlier scans have shown: its height, and where it is present or missing.
//!
//! Heights are kept in the vehicle's latest frame, so that the odometry's drift does not accumulate
//! in them.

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

/// Ground becomes unknown when no ray has passed over it for this long.
pub const MAX_UNOBSERVED: Duration = Duration::from_secs(4);
/// The weight of a new return in the running mean of its cell's height.
const NEW_HEIGHT_WEIGHT: f32 = 0.25;
/// A cell with no returns becomes a void once the robot has come this much nearer to it. A real
/// edge stays fixed in the world, while the limit of the lidar's range or view moves with the
/// robot.
const MIN_APPROACH_M: f32 = 1.5;

/// What is known about the ground in one cell.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Surface {
    #[default]
    Unknown,
    /// Ground has been seen here. It has a class if the network labelled it as ground.
    Ground(Option<u8>),
    /// Ground has been seen here, but something may be lying on it, below the rays.
    Hidden(Option<u8>),
    /// Ground that is separated from the robot by a drop.
    CutOff,
    /// The cell is just past the last ground, and gives no returns. The value is the cell's range
    /// when that was first seen.
    NoReturns(f32),
    /// There is no ground. Either a ray went down through the ground's level here, or the cell is
    /// just past a shore.
    Void,
}

/// A change of height, which is linear in the vehicle's x and y.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tilt(Vector3<f32>);

impl Tilt {
    /// The change that a `step` of the vehicle makes to the heights around it, in its own frame.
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
    /// The z of the ground in each cell, or NaN if it is unknown.
    heights: Vec<f32>,
    pub surfaces: Vec<Surface>,
    /// For each cell, the seconds since it was last hit or a ray was found to pass over it.
    unobserved_s: Vec<f32>,
}

impl GroundLayer {
    pub fn carry(&mut self, old: &Window, new: &Window) {
        new.carry(old, &mut self.heights, f32::NAN);
        new.carry(old, &mut self.surfaces, Surface::Unknown);
        new.carry(old, &mut self.unobserved_s, 0.0);
    }

    pub fn clear(&mut self) {
        self.heights.fill(f32::NAN);
        self.surfaces.fill(Surface::Unknown);
    }

    #[inline(always)]
    pub fn height_at(&self, placement: &Placement, place: Xy) -> f32 {
        placement.index(place).map_or(f32::NAN, |cell| self.heights[cell])
    }

    /// Converts the heights to the vehicle's frame at a new scan, which is `elapsed` later.
    pub fn advance(&mut self, placement: &Placement, tilt: Tilt, elapsed: Duration) {
        let at = |cell| tilt.at(placement.centre_of(cell));
        let (side, step) = (placement.window.side, at(1) - at(0));
        for (y, row) in self.heights.chunks_exact_mut(side).enumerate() {
            let first = at(y * side);
            for (height, x) in row.iter_mut().zip(0u16..) {
                *height += first + step * f32::from(x);
            }
        }
        for seconds in &mut self.unobserved_s {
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
            *height = if height.is_nan() { z } else { *height + NEW_HEIGHT_WEIGHT * (z - *height) };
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
        self.unobserved_s[cell] = 0.0;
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

    /// Notes the cells just past a shore, which is an edge with no returns beyond it, as over
    /// water. They become voids if they stay there while the robot approaches.
    pub fn add_shores(&mut self, placement: &Placement, view: &View) {
        for (place, range) in view.places_past_shores() {
            let Some(cell) = placement.index(place) else { continue };
            match self.surfaces[cell] {
                Surface::Unknown => self.surfaces[cell] = Surface::NoReturns(range),
                Surface::NoReturns(first) if range < first - MIN_APPROACH_M => self.make_void(cell),
                _ => {}
            }
        }
    }

    /// Stops a cell from being free, until rays show that it is empty down to the ground.
    pub fn hide(&mut self, cell: usize) {
        if let Surface::Ground(class) = self.surfaces[cell] {
            self.surfaces[cell] = Surface::Hidden(class);
        }
    }

    /// Hides the cells in which a lost object could be without being seen. Those are the cells in
    /// its circle where no ray passes more than `step` metres below the object's top.
    pub fn hide_around(&mut self, placement: &Placement, lost: &Lost, step: f32, views: &[&View]) {
        for cell in placement.cells_within(lost.place, lost.radius) {
            let place = placement.centre_of(cell);
            if views.iter().all(|view| view.polar.lowest_ray_over(place) > lost.top - step) {
                self.hide(cell);
            }
        }
    }

    /// Updates each cell from the rays of the current frame:
    /// - Ground becomes unknown if no ray has passed over it for `MAX_UNOBSERVED`.
    /// - Hidden ground becomes free again when a ray passes close above it.
    /// - A void becomes unknown when ground is found close to it on both sides.
    pub fn review(&mut self, placement: &Placement, views: &[&View]) {
        let limit = MAX_UNOBSERVED.as_secs_f32();
        let cells = self.surfaces.par_iter_mut().zip(&mut self.unobserved_s).enumerate();
        cells.with_min_len(placement.window.side).for_each(|(cell, (surface, unobserved_s))| {
            let any = |test: fn(&View, Xy) -> bool| {
                views.iter().any(|view| test(view, placement.centre_of(cell)))
            };
            match *surface {
                Surface::Ground(_) if *unobserved_s >= limit => *surface = Surface::Unknown,
                // Looking for rays in every scan would be slow, and would change little.
                Surface::Ground(_) if *unobserved_s >= limit / 8.0 && any(View::has_rays_over) => {
                    *unobserved_s = 0.0
                }
                Surface::Hidden(class) if any(View::sees_down_to_the_ground) => {
                    *surface = Surface::Ground(class);
                    *unobserved_s = 0.0;
                }
                Surface::Void if *unobserved_s > 0.0 && any(View::is_bridged) => {
                    *surface = Surface::Unknown
                }
                _ => {}
            }
        });
    }

    fn make_void(&mut self, cell: usize) {
        self.surfaces[cell] = Surface::Void;
        self.heights[cell] = f32::NAN;
        self.unobserved_s[cell] = 0.0;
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
        let mut layer = GroundLayer { heights: vec![0.0; 3], surfaces, unobserved_s: vec![0.0; 3] };
        for (cell, verdict) in
            [Verdict::CutOff, Verdict::Ground, Verdict::Ground].into_iter().enumerate()
        {
            layer.add(cell, &Point::default(), GROUND, verdict);
        }
        assert_eq!(layer.surfaces, [Surface::CutOff, Surface::Ground(Some(0)), Surface::Void]);
    }
}
