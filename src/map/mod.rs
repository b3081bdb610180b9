//! The map of the robot's surroundings. It collects evidence from many scans about the height of
//! the ground, the obstacles on it, and the space that rays have shown to be empty.
//!
//! Each frame takes three calls. [`Map::advance`] moves the map to the robot's new pose,
//! [`Map::segment`] gives each point a verdict, and [`Map::integrate`] adds the points to the map.
//! While the pose is unknown, the map holds only one scan.
//!
//! Unless a comment says otherwise, a position is in metres in the vehicle's frame, a range is a
//! horizontal distance from the lidar, and a slope is the rise in metres for each metre of range.

mod grid;
mod ground;
mod integration;
mod layers;
mod mark;
mod noise;
mod occupancy;
mod occupants;
mod own_parts;
mod polar;
mod recurrence;
mod segmentation;
mod sensor;
mod terrain;
#[cfg(test)]
pub mod testing;
mod window;

use std::time::Duration;

use nalgebra::Isometry2;

pub use self::{
    grid::CostGrid,
    ground::MAX_UNOBSERVED as MAX_GRID_AGE,
    occupants::{Lost, Occupant, Occupants},
    polar::{Polar, Xy},
    sensor::{RANGE_NOISE_M, SAME_RING_RAD, SensorModel},
    terrain::{LYING_HEIGHT_M, Presence, Terrain, Verdict},
};
use self::{
    grid::{GridFrame, LETHAL, UNKNOWN, ground_costs},
    ground::{GroundLayer, Surface, Tilt},
    occupancy::Occupancy,
    own_parts::OwnParts,
    recurrence::Recurrence,
    sensor::FieldOfView,
    terrain::Limits,
    window::{CELL_M, Placement},
};
use crate::{
    config::{Config, GridConfig},
    frame::{Motion, PoseStatus, planar},
};

/// The longest expected time between two scans of one lidar. A lidar's latest scan counts as
/// current for this long, so that a slow lidar can work beside a fast one.
pub const MAX_SCAN_PERIOD: Duration = Duration::from_millis(600);

/// What the map remembers about one lidar.
#[derive(Default, Clone)]
struct Lidar {
    /// The map's clock at this lidar's latest fresh scan, or `None` if the lidar was blind in it.
    last_seen: Option<Duration>,
    recurrence: Recurrence,
    field_of_view: FieldOfView,
}

#[derive(Default)]
pub struct Map {
    /// The vehicle's motion in the current frame.
    motion: Motion,
    limits: Limits,
    /// The vehicle's pose in the map's own frame.
    place: Isometry2<f64>,
    /// The time of the current frame, or `None` before the first frame.
    stamp: Option<Duration>,
    /// The map's own clock. It advances with every frame, even if the stamps repeat or go back.
    now: Duration,
    /// The pose at which the vehicle has been standing. It is reset when the vehicle has moved by
    /// more than one cell.
    standing_at: Isometry2<f64>,
    standing_since: Duration,
    placement: Placement,
    ground: GroundLayer,
    occupancy: Occupancy,
    own_parts: OwnParts,
    grid_frame: GridFrame,
    lidars: Vec<Lidar>,
    has_stale_sweep: bool,
    /// Cells that are lethal or unknown in the current frame only, each with its cost.
    transient_costs: Vec<(usize, i8)>,
}

impl Map {
    /// Moves the map to the time and the pose of a new frame.
    pub fn advance(&mut self, time: Duration, motion: &Motion, config: &Config) {
        let last_time = self.stamp.replace(time);
        let elapsed = time.saturating_sub(last_time.unwrap_or(time)).min(2 * MAX_GRID_AGE);
        self.now += elapsed.max(Duration::from_millis(1));
        // Each step is projected onto the plane before it is added. Projecting the whole pose
        // instead would shrink the map on a slope, or when the odometry's tilt drifts.
        self.place = if last_time.is_some() {
            self.place * planar(&motion.step)
        } else {
            planar(&motion.pose)
        };
        let position = self.place.translation.vector;
        if (position - self.standing_at.translation.vector).norm() > CELL_M {
            self.standing_at = self.place;
            self.standing_since = self.now;
        }
        self.motion = *motion;
        self.limits = Limits::from(&config.obstacles);
        self.lidars.resize(config.lidars().len(), Lidar::default());
        if motion.is_fresh_start {
            self.clear();
        }

        let old = self.placement.window;
        let window = old.following(position, &config.grid);
        if window != old {
            self.transient_costs.clear();
            self.ground.carry(&old, &window);
            self.occupancy.carry(&old, &window);
        }
        self.placement = Placement::new(window, &self.place);
        let tilt = Tilt::after(&motion.step);
        self.ground.advance(&self.placement, tilt, elapsed);
        self.occupancy.tilt(&self.placement, tilt);
        self.own_parts.advance(position);
        self.grid_frame.follow(&motion.in_odom.unwrap_or_default(), &config.grid);
    }

    /// Builds the cost grid. `costs` holds the cost of the ground for each class.
    ///
    /// The grid is in the given odometry's frame once any odometry has been given. Until then it is
    /// in the vehicle's frame.
    pub fn grid(&self, costs: &[i8; 256], config: &GridConfig) -> CostGrid {
        let window = &self.placement.window;
        let mut costs = ground_costs(&self.ground.surfaces, window.side, costs);
        let marks = self.occupancy.marks.iter().filter_map(|mark| {
            if mark.is_confirmed {
                Some((mark.cell, LETHAL))
            } else if mark.last_hit == self.now {
                Some((mark.cell, UNKNOWN))
            } else {
                None
            }
        });
        for (cell, cost) in marks.chain(self.transient_costs.iter().copied()) {
            if costs[cell] != LETHAL {
                costs[cell] = cost;
            }
        }
        let in_output = self.motion.in_odom.unwrap_or_default();
        let mut grid = self.grid_frame.render(window, &costs, &self.place, &in_output, config);
        let is_recent = |time: Duration| self.now - time <= MAX_SCAN_PERIOD;
        grid.is_current = !self.motion.is_lost
            && !self.has_stale_sweep
            && self.lidars.iter().all(|lidar| lidar.last_seen.is_some_and(is_recent));
        grid
    }

    /// Forgets the map and the state of each lidar, because a new drive begins.
    pub fn restart(&mut self) {
        if self.stamp.take().is_some() {
            self.clear();
            self.lidars.clear();
            self.own_parts = OwnParts::default();
        }
    }

    /// Forgets the class of each ground cell, because another model numbers its classes
    /// differently.
    pub fn forget_classes(&mut self) {
        for surface in &mut self.ground.surfaces {
            if let Surface::Ground(class) | Surface::Hidden(class) = surface {
                *class = None;
            }
        }
    }

    /// Forgets all ground and all obstacles.
    fn clear(&mut self) {
        self.ground.clear();
        self.occupancy.clear();
        self.transient_costs.clear();
        for lidar in &mut self.lidars {
            lidar.last_seen = None;
        }
    }

    /// Whether the current frame may be added to the map. It may not if its pose is only a guess.
    fn is_live(&self) -> bool {
        self.motion.status != PoseStatus::Skipped
    }
}
