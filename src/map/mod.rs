//! One map of the surroundings, which gathers evidence over time: the height of the terrain, what
//! stands on it, and what the rays have shown to be empty.
//!
//! While the pose is unknown, it holds one scan.

mod grid;
mod ground;
mod history;
mod mark;
mod occupancy;
mod own_parts;
mod recurrence;
mod terrain;
mod window;

use std::{ops::Range, time::Duration};

use nalgebra::{Isometry2, Vector3};

pub use self::{grid::CostGrid, terrain::Verdict};
use self::{
    grid::{GridFrame, LETHAL, UNKNOWN, ground_costs},
    ground::{GroundLayer, MAX_HIDDEN_MS, Surface, Tilt},
    history::{History, is_empty},
    occupancy::{Occupancy, View},
    own_parts::OwnParts,
    recurrence::Recurrence,
    terrain::{Limits, RAIN_REACH, Terrain},
    window::Placement,
};
use crate::{
    config::Config,
    frame::{Motion, Points, Pose, PoseStatus},
    network::Probabilities,
};

/// The map's clock. It wraps around, so only differences count.
type Millis = u32;

/// A slower lidar's last scan still counts after this long.
const MAX_SCAN_PERIOD_MS: Millis = 600;
/// Ground that no scan has confirmed for this long is unknown.
pub const MAX_GRID_AGE: Duration = Duration::from_millis(MAX_HIDDEN_MS as u64);

#[derive(Default, Clone)]
struct Lidar {
    /// Of its latest scan that was fresh and showed something.
    last_seen: Option<Millis>,
    recurrence: Recurrence,
}

#[derive(Default)]
pub struct Map {
    /// Of the current frame.
    motion: Motion,
    place: Option<Isometry2<f64>>,
    now: Millis,
    last_time: Option<Duration>,
    placement: Placement,
    ground: GroundLayer,
    occupancy: Occupancy,
    own_parts: OwnParts,
    history: History,
    grid_frame: GridFrame,
    lidars: Vec<Lidar>,
    /// For each sweep of the current frame.
    terrains: Vec<Terrain>,
    inputs: Vec<Option<usize>>,
    /// The cells that are lethal for the current frame alone.
    hazards: Vec<usize>,
}

impl Map {
    /// Moves on to the time and the place of a new frame.
    pub fn advance(&mut self, time: Duration, motion: &Motion, config: &Config) {
        self.keep_rays();
        let elapsed = time.saturating_sub(self.last_time.replace(time).unwrap_or(time));
        self.now =
            self.now.wrapping_add((elapsed.min(2 * MAX_GRID_AGE).as_millis() as Millis).max(1));
        self.lidars.resize(config.lidars().len(), Lidar::default());
        self.motion = *motion;
        // Steps are laid flat one by one, so a slope or a drift in tilt cannot shrink the map.
        let place = self.place.map_or(planar(&motion.pose), |place| place * planar(&motion.step));
        self.place = Some(place);
        self.own_parts.advance(place.translation.vector);

        let old = self.placement.window;
        let window = old.following(place.translation.vector, &config.grid);
        if motion.is_fresh_start || window.cell != old.cell {
            self.clear();
        }
        if window != old {
            self.hazards.clear();
            self.ground.carry(&old, &window);
            self.occupancy.carry(&old, &window);
        }
        self.placement = Placement::new(window, &place);
        let tilt = Tilt::after(&motion.step);
        self.ground.tilt(&self.placement, tilt);
        self.occupancy.tilt(&self.placement, tilt);
    }

    /// Finds the ground, and gives each point its verdict.
    pub fn update_terrain(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        config: &Config,
    ) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::Obstacle; points.rows.len()];
        self.terrains.resize_with(points.sweeps.len(), Terrain::default);
        let pose = self.place();
        for (terrain, sweep) in self.terrains.iter_mut().zip(&points.sweeps) {
            let (rows, remembers) = (sweep.rows.clone(), self.motion.is_known() && !sweep.is_stale);
            let recall = |place| {
                if remembers { self.ground.height_at(&self.placement, place) } else { f32::NAN }
            };
            let (points, probabilities) =
                (&points.rows[rows.clone()], &probabilities[rows.clone()]);
            let sparse = terrain.load(sweep, points, probabilities);
            let recurrence = &mut self.lidars[sweep.input].recurrence;
            let (real, noise) = recurrence.split(sparse, points, &pose);
            let verdicts = &mut verdicts[rows];
            terrain.judge(&noise, (&config.obstacles).into(), recall, verdicts);
            for place in real {
                if matches!(verdicts[place], Verdict::Lone | Verdict::Noise) {
                    verdicts[place] = Verdict::Obstacle;
                }
            }
        }
        self.inputs = points
            .sweeps
            .iter()
            .map(|it| (self.is_live() && !it.is_stale).then_some(it.input))
            .collect();
        verdicts
    }

    /// Takes in the frame that `update_terrain` has judged, and makes an obstacle of each lone
    /// return that the map confirms. `owners` has each point's cluster, and `movers` those that move.
    pub fn update_occupancy(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        verdicts: &mut [Verdict],
        (owners, movers): (&[u32], &[u32]),
        config: &Config,
    ) {
        let (placement, now, limits) = (&self.placement, self.now, Limits::from(&config.obstacles));
        let all = points.sweeps.iter().zip(&self.terrains).zip(&self.inputs);
        let views: Vec<_> = all
            .filter_map(|((sweep, terrain), input)| input.map(|_| View { sweep, terrain }))
            .collect();
        let is_live = self.is_live();
        if is_live {
            self.hazards.clear();
        }
        for View { sweep, terrain } in &views {
            let in_cells = || {
                let located = |row: usize| {
                    let point = &points.rows[row];
                    Some((row, point, placement.index([point.x, point.y])?))
                };
                sweep.rows.clone().filter_map(located)
            };
            let mut lone = Vec::new();
            let lay_ground = || {
                for (row, point, cell) in in_cells() {
                    if let verdict @ (Verdict::Ground | Verdict::CutOff) = verdicts[row] {
                        self.ground.add(cell, point, probabilities[row], verdict, now);
                    }
                }
                self.ground.add_drops(placement, terrain, now)
            };
            let mark_obstacles = || {
                for (row, point, cell) in in_cells() {
                    match verdicts[row] {
                        Verdict::Hazard => self.hazards.push(cell),
                        verdict @ (Verdict::Obstacle | Verdict::Lone)
                            if self.own_parts.hit(point) && !self.occupancy.is_confirmed(cell) =>
                        {
                            self.hazards.extend((verdict == Verdict::Obstacle).then_some(cell));
                        }
                        verdict @ (Verdict::Obstacle | Verdict::Lone) => {
                            let create =
                                || Occupancy::blank(placement, terrain, point, limits, now);
                            let owner = owners.get(row).copied().unwrap_or(0);
                            self.occupancy.hit(placement, cell, point, owner, create);
                            lone.extend((verdict == Verdict::Lone).then_some((row, cell)));
                            if point.x * point.x + point.y * point.y > RAIN_REACH * RAIN_REACH {
                                self.hazards.push(cell);
                            }
                        }
                        _ => {}
                    }
                }
                self.occupancy.absorb(placement, terrain, now);
            };
            let (drops, ()) = rayon::join(lay_ground, mark_obstacles);
            self.hazards.extend(drops);
            self.lidars[sweep.input].last_seen = (!sweep.is_blind).then_some(now);
            for (row, _) in lone.into_iter().filter(|&(_, cell)| self.occupancy.is_confirmed(cell))
            {
                verdicts[row] = Verdict::Obstacle;
            }
        }
        let terrains = Vec::from_iter(views.iter().map(|view| view.terrain));
        let (lost, ()) = rayon::join(
            || is_live.then(|| self.occupancy.review(placement, &views, movers, limits, now)),
            || self.ground.review(placement, &terrains, now),
        );
        for cell in lost.into_iter().flatten() {
            self.ground.surfaces[cell] = Surface::Unknown;
        }
    }

    /// In the given odometry's frame once there has been any, and else in the vehicle's. `costs` is
    /// by class.
    pub fn grid(&mut self, costs: &[i8; 256], config: &Config) -> CostGrid {
        let window = &self.placement.window;
        let mut costs = ground_costs(&self.ground.surfaces, window.side, costs);
        for mark in &self.occupancy.marks {
            match mark.is_confirmed {
                true => costs[mark.cell] = LETHAL,
                false if mark.last_hit == self.now && costs[mark.cell] != LETHAL => {
                    costs[mark.cell] = UNKNOWN
                }
                false => {}
            }
        }
        self.hazards.iter().for_each(|&cell| costs[cell] = LETHAL);
        let (place, in_output) = (self.place(), self.motion.in_odom.unwrap_or_default());
        let mut grid = self.grid_frame.render(window, &costs, &place, &in_output, &config.grid);

        let is_recent = |time: Millis| self.now.wrapping_sub(time) <= MAX_SCAN_PERIOD_MS;
        grid.is_current = !self.motion.is_lost
            && self.inputs.iter().all(Option::is_some)
            && self.lidars.iter().all(|lidar| lidar.last_seen.is_some_and(is_recent));
        grid
    }

    /// Forgets all that was seen.
    fn clear(&mut self) {
        self.ground.clear();
        self.occupancy.clear();
        self.history.clear();
        self.hazards.clear();
        self.inputs.clear();
        self.lidars.iter_mut().for_each(|lidar| lidar.last_seen = None);
    }

    /// For a new drive.
    pub fn restart(&mut self) {
        if self.place.take().is_some() {
            self.clear();
            self.lidars.clear();
            self.last_time = None;
        }
    }

    /// For another model.
    pub fn forget_classes(&mut self) {
        let known = self.ground.surfaces.iter_mut().filter(|it| matches!(it, Surface::Ground(_)));
        known.for_each(|surface| *surface = Surface::Ground(None));
    }

    /// Frees what grows with the points of a frame.
    pub fn release_memory(&mut self) {
        (self.terrains, self.inputs, self.history) = Default::default();
    }

    /// The vehicle's pose in the map's own frame.
    pub fn place(&self) -> Isometry2<f64> {
        self.place.unwrap_or_default()
    }

    /// Whether the current frame goes into the map.
    fn is_live(&self) -> bool {
        self.motion.status != PoseStatus::Skipped
    }

    /// Whether something has long stood at a place in the vehicle's frame.
    #[inline(always)]
    pub fn is_settled(&self, place: [f32; 2]) -> bool {
        self.placement.index(place).is_some_and(|cell| self.occupancy.is_settled[cell])
    }

    /// Whether the rays of the last second showed a column to be empty; `None` if none tested it.
    pub fn was_empty(&self, place: [f32; 2], heights: Range<f32>) -> Option<bool> {
        self.history.was_empty(&self.motion.pose, place, heights, self.now)
    }

    /// The same, of the current frame's rays.
    pub fn is_empty(&self, place: [f32; 2], heights: Range<f32>) -> Option<bool> {
        let live = self.terrains.iter().zip(&self.inputs).filter(|(_, input)| input.is_some());
        live.filter_map(|(terrain, _)| is_empty(&terrain.polar, place, heights.clone()))
            .reduce(|a, b| a & b)
    }

    /// Hands the last frame's rays to the history.
    fn keep_rays(&mut self) {
        for (terrain, input) in self.terrains.iter_mut().zip(&self.inputs) {
            if let Some(input) = *input {
                self.history.keep(input, self.now, &self.motion.pose, &mut terrain.polar);
            }
        }
    }
}

/// Seen from above.
fn planar(pose: &Pose) -> Isometry2<f64> {
    let ahead = pose.rotation * Vector3::x();
    Isometry2::new(pose.translation.vector.xy(), ahead.y.atan2(ahead.x))
}

/// The same pose in space.
pub fn upright(pose: &Isometry2<f64>) -> Pose {
    Pose::new(pose.translation.vector.push(0.0), Vector3::z() * pose.rotation.angle())
}
