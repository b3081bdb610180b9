//! A grid of costs around the robot: obstacles are lethal, and ground costs what its class does.

use std::time::Duration;

use nalgebra::{Point3, Vector3};

use super::{Terrain, Verdict};
use crate::{
    config::GridConfig,
    frame::{Point, Points, Pose},
    network::Probabilities,
};

const UNKNOWN: i8 = -1;
const LETHAL: i8 = 100;
const NO_MARK: u32 = u32::MAX;
/// Rays can miss a thin post, so a static obstacle must be found gone in this many scans.
const SCANS_TO_CLEAR: u8 = 2;
/// Without a pose, a slower lidar's last scan counts for this long.
const MAX_SCAN_PERIOD: Duration = Duration::from_millis(500);

/// A square of cells around the robot, laid out as a `nav_msgs/OccupancyGrid` is.
#[derive(Debug, Clone, PartialEq)]
pub struct CostGrid {
    /// The outer corner of the first cell, at the height of the ground under the robot.
    pub origin: [f64; 3],
    /// Metres along each side of a cell.
    pub resolution: f64,
    /// Cells along each side.
    pub side: usize,
    /// Row after row of increasing y: 0 to 100, or -1 for what was never seen.
    pub costs: Vec<i8>,
}

impl CostGrid {
    /// At x and y in metres; -1 outside the grid.
    pub fn cost_at(&self, place: [f64; 2]) -> i8 {
        let [x, y] = [0, 1].map(|axis| (place[axis] - self.origin[axis]) / self.resolution);
        let is_inside = [x, y].iter().all(|cells| (0.0..self.side as f64).contains(cells));
        if is_inside { self.costs[y as usize * self.side + x as usize] } else { UNKNOWN }
    }
}

/// An obstacle in a cell, remembered until a ray shows that it has left.
struct Mark {
    cell: [i64; 2],
    /// One of its points, in the world.
    place: Point3<f64>,
    /// Metres of it below and above `place`.
    extent: [f32; 2],
    is_movable: bool,
    /// Scans that found it gone; `None` if the current one hit it.
    absences: Option<u8>,
}

/// What was seen around the robot, in a frame that is fixed to the world.
#[derive(Default)]
struct Map {
    side: usize,
    resolution: f64,
    first_cell: [i64; 2],
    ground: Vec<i8>,
    marks: Vec<Mark>,
    // Of the current scan.
    fresh_ground: Vec<i8>,
    mark_of_cell: Vec<u32>,
}

/// One lidar's part of a frame.
#[derive(Clone, Copy)]
struct View<'a> {
    input: usize,
    points: &'a [Point],
    probabilities: &'a [Probabilities],
    terrain: &'a Terrain,
}

#[derive(Default)]
pub struct OccupancyMap {
    world: Map,
    /// Without a pose: each input's latest scan, alone.
    latest: Vec<(usize, Duration, Map)>,
}

impl OccupancyMap {
    /// In the world's frame if the points have a pose, and else in the vehicle's. `costs` is by class.
    pub fn update(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        terrains: &[Terrain],
        config: &GridConfig,
        costs: &[i8; 256],
    ) -> CostGrid {
        let views = points.sweeps.iter().zip(terrains).map(|(sweep, terrain)| View {
            input: sweep.input,
            points: &points.rows[sweep.rows.clone()],
            probabilities: &probabilities[sweep.rows.clone()],
            terrain,
        });
        let (views, time) = (&views.collect::<Vec<_>>(), points.time);
        if let Some(pose) = &points.pose {
            self.world.update(pose, views, config, costs);
            return self.world.grid(pose.translation.z);
        }
        self.latest.retain(|(input, seen, map)| {
            views.iter().all(|view| view.input != *input)
                && time.saturating_sub(*seen) <= MAX_SCAN_PERIOD
                && map.has_shape(config)
        });
        for view in views {
            let mut map = Map::default();
            map.update(&Pose::identity(), &[*view], config, costs);
            self.latest.push((view.input, time, map));
        }
        let grids = self.latest.iter().map(|(_, _, map)| map.grid(0.0));
        let merged = grids.reduce(|mut all, grid| {
            all.costs.iter_mut().zip(grid.costs).for_each(|(cost, other)| *cost = other.max(*cost));
            all
        });
        merged.unwrap_or_else(|| Map::default().grid(0.0))
    }
}

impl Map {
    fn has_shape(&self, config: &GridConfig) -> bool {
        (self.side, self.resolution) == (config.side(), config.resolution)
    }

    fn update(&mut self, pose: &Pose, views: &[View], config: &GridConfig, costs: &[i8; 256]) {
        if !self.has_shape(config) {
            let side = config.side();
            *self = Self {
                side,
                resolution: config.resolution,
                ground: vec![UNKNOWN; side * side],
                ..Self::default()
            };
        }
        self.centre_on(pose);
        for view in views {
            self.add(pose, view, costs);
        }
        self.clear_by_ray_tracing(pose, views);
        for (cost, &fresh) in self.ground.iter_mut().zip(&self.fresh_ground) {
            *cost = if fresh == UNKNOWN { *cost } else { fresh };
        }
    }

    /// By whole cells, so that what is remembered stays where it is.
    fn centre_on(&mut self, pose: &Pose) {
        let side = self.side as i64;
        let middle = pose.translation.vector.xy() / self.resolution;
        let first_cell =
            [middle.x, middle.y].map(|cells| cells.clamp(-1e15, 1e15).floor() as i64 - side / 2);
        let [dx, dy] =
            [0, 1].map(|axis| (first_cell[axis] - self.first_cell[axis]).clamp(-side, side));
        self.first_cell = first_cell;

        self.fresh_ground.clear();
        self.fresh_ground.resize(self.ground.len(), UNKNOWN);
        let width = (side - dx.abs()) as usize;
        for row in (-dy).max(0)..(side - dy).min(side) {
            let from = ((row + dy) * side + dx.max(0)) as usize;
            let to = (row * side + (-dx).max(0)) as usize;
            self.fresh_ground[to..][..width].copy_from_slice(&self.ground[from..][..width]);
        }
        std::mem::swap(&mut self.ground, &mut self.fresh_ground);
        self.fresh_ground.fill(UNKNOWN);

        self.mark_of_cell.clear();
        self.mark_of_cell.resize(self.ground.len(), NO_MARK);
        let mut marks = std::mem::take(&mut self.marks);
        marks.retain(|mark| self.index_of(mark.cell).is_some());
        for (mark, number) in marks.iter_mut().zip(0..) {
            mark.absences.get_or_insert(0);
            if let Some(index) = self.index_of(mark.cell) {
                self.mark_of_cell[index] = number;
            }
        }
        self.marks = marks;
    }

    fn index_of(&self, cell: [i64; 2]) -> Option<usize> {
        let [x, y] = [0, 1].map(|axis| (cell[axis] - self.first_cell[axis]) as usize);
        (x < self.side && y < self.side).then(|| y * self.side + x)
    }

    fn add(&mut self, pose: &Pose, view: &View, costs: &[i8; 256]) {
        let turn = pose.rotation.to_rotation_matrix().into_inner().cast::<f32>();
        let scale = self.resolution.recip() as f32;
        let robot = [0, 1].map(|axis| {
            (pose.translation.vector[axis] / self.resolution - self.first_cell[axis] as f64) as f32
        });
        let inside = 0.0..self.side as f32;
        let points = view.points.iter().zip(view.probabilities);
        for ((point, probabilities), &verdict) in points.zip(&view.terrain.verdicts) {
            let offset = turn * Vector3::from(point.position());
            let x = offset.x * scale + robot[0];
            let y = offset.y * scale + robot[1];
            if !inside.contains(&x) || !inside.contains(&y) {
                continue;
            }
            let x = x as u16;
            let y = y as u16;
            let index = usize::from(y) * self.side + usize::from(x);
            if verdict == Verdict::Ground {
                let cost = &mut self.fresh_ground[index];
                *cost = costs[usize::from(probabilities.class)].max(*cost);
            } else if verdict == Verdict::Obstacle {
                let place = Point3::from(pose.translation.vector + offset.cast::<f64>());
                let cell = [self.first_cell[0] + i64::from(x), self.first_cell[1] + i64::from(y)];
                let is_movable = probabilities.is_movable();
                self.hit(index, Mark { cell, place, extent: [0.0; 2], is_movable, absences: None });
            }
        }
    }

    #[inline(always)]
    fn hit(&mut self, index: usize, point: Mark) {
        match self.marks.get_mut(self.mark_of_cell[index] as usize) {
            Some(mark) if mark.absences.is_none() => {
                let rise = (point.place.z - mark.place.z) as f32;
                mark.extent = [mark.extent[0].max(-rise), mark.extent[1].max(rise)];
                mark.is_movable &= point.is_movable;
            }
            Some(mark) => *mark = point,
            None => {
                self.mark_of_cell[index] = self.marks.len() as u32;
                self.marks.push(point);
            }
        }
    }

    /// Only a ray through its very place clears a mark. One over it does not, so a low obstacle
    /// stays when it passes into the lidar's blind ring.
    fn clear_by_ray_tracing(&mut self, pose: &Pose, views: &[View]) {
        let to_vehicle = pose.inverse();
        let mut marks = std::mem::take(&mut self.marks);
        marks.retain_mut(|mark| {
            let Some(absences) = &mut mark.absences else { return true };
            let at = (to_vehicle * mark.place).cast::<f32>();
            // People and vehicles reach down to the ground, even where that was hidden.
            let bottom =
                if mark.is_movable { f32::NEG_INFINITY } else { at.z - mark.extent[0] - 0.1 };
            let heights = bottom..at.z + mark.extent[1] + 0.02;
            let shows_ground =
                self.index_of(mark.cell).is_some_and(|index| self.fresh_ground[index] != UNKNOWN);
            let is_gone = shows_ground
                || views
                    .iter()
                    .any(|view| view.terrain.polar.has_ray_through([at.x, at.y], heights.clone()));
            *absences += u8::from(is_gone);
            *absences < if mark.is_movable { 1 } else { SCANS_TO_CLEAR }
        });
        self.marks = marks;
    }

    fn grid(&self, z: f64) -> CostGrid {
        let mut costs = self.ground.clone();
        self.marks
            .iter()
            .filter_map(|mark| self.index_of(mark.cell))
            .for_each(|index| costs[index] = LETHAL);
        let [x, y] = self.first_cell.map(|cells| cells as f64 * self.resolution);
        CostGrid { origin: [x, y, z], resolution: self.resolution, side: self.side, costs }
    }
}
