//! One map of the surroundings, which gathers evidence over time: the height of the terrain, what
//! stands on it, and what the rays have shown to be empty.
//!
//! With no odometry it is the same code on one scan.

mod anchor;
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

use nalgebra::{Isometry2, Point2, Point3, Vector3};

use self::{
    anchor::{Anchor, Step, planar},
    grid::{GridFrame, LETHAL, UNKNOWN, ground_costs},
    ground::{GroundLayer, MAX_HIDDEN_MS, Surface, Tilt},
    history::{History, is_empty},
    occupancy::{Occupancy, View},
    own_parts::OwnParts,
    recurrence::Recurrence,
    terrain::{Limits, RAIN_REACH, Terrain},
    window::Placement,
};
pub use self::{grid::CostGrid, terrain::Verdict};
use crate::{
    config::Config,
    frame::{Point, Points, Pose},
    network::Probabilities,
};

/// The map's clock. It wraps around, so only differences count.
type Millis = u32;

/// A slower lidar's last scan still counts after this long.
const MAX_SCAN_PERIOD_MS: Millis = 600;
/// Ground that no scan has confirmed for this long is unknown.
pub const MAX_GRID_AGE: Duration = Duration::from_millis(MAX_HIDDEN_MS as u64);
/// A robot that has risen or sunk by so many metres, within about `LIFT_SECONDS`, is in a lift.
const LIFT_HEIGHT: f64 = 1.5;
const LIFT_SECONDS: f64 = 5.0;

#[derive(Default, Clone)]
struct Lidar {
    /// Of its latest scan that was fresh and showed something.
    last_seen: Option<Millis>,
    last_scan: Millis,
    /// Without odometry: the grid of its latest frame alone.
    grid: Option<CostGrid>,
    recurrence: Recurrence,
}

#[derive(Default)]
pub struct Map {
    anchor: Option<Anchor>,
    /// Whether there has ever been odometry. The grid then stays in its frame.
    has_odometry: bool,
    /// Whether the current frame goes into the map. One that has lost its pose does not.
    is_live: bool,
    has_jumped: bool,
    /// Metres that the odometry has lately climbed, beyond what driving explains.
    climb: f64,
    now: Millis,
    last_time: Option<Duration>,
    last_pose_time: Duration,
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

/// Of the `sparse` places among `points`: those that have come back, and the rest.
fn split_by_recurrence(
    sparse: Vec<usize>,
    points: &[Point],
    pose: &Isometry2<f64>,
    recurrence: &mut Recurrence,
) -> (Vec<usize>, Vec<usize>) {
    let in_map = |&place: &usize| {
        let point = &points[place];
        let at = pose * Point2::new(point.x, point.y).cast::<f64>();
        Point3::new(at.x, at.y, point.z)
    };
    let is_back = recurrence.update(&Vec::from_iter(sparse.iter().map(in_map)));
    let (mut real, mut noise) = (Vec::new(), Vec::new());
    for (place, is_back) in sparse.into_iter().zip(is_back) {
        if is_back { real.push(place) } else { noise.push(place) }
    }
    (real, noise)
}

impl Map {
    /// Finds the ground, and gives each point its verdict.
    pub fn update_terrain(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        config: &Config,
    ) -> Vec<Verdict> {
        self.keep_rays();
        let elapsed =
            points.time.saturating_sub(self.last_time.replace(points.time).unwrap_or(points.time));
        self.now =
            self.now.wrapping_add((elapsed.min(2 * MAX_GRID_AGE).as_millis() as Millis).max(1));
        self.lidars.resize(config.lidars().len(), Lidar::default());
        self.is_live = points.pose.is_some() || !self.has_odometry;
        self.has_jumped = false;
        let expected_tilt = self.follow(points, config);
        if points.pose.is_some() {
            let tilt =
                self.ground.level(&self.placement, expected_tilt, &points.rows, probabilities);
            self.occupancy.level(&self.placement, tilt);
        }

        let mut verdicts = vec![Verdict::Obstacle; points.rows.len()];
        self.terrains.resize_with(points.sweeps.len(), Terrain::default);
        // Without a pose, the vehicle is taken to stand still. Heights stay those over the ground.
        let pose = self.pose().unwrap_or_default();
        for (terrain, sweep) in self.terrains.iter_mut().zip(&points.sweeps) {
            let (rows, remembers) = (sweep.rows.clone(), points.pose.is_some() && !sweep.is_stale);
            let recall = |place| {
                if remembers { self.ground.height_at(&self.placement, place) } else { f32::NAN }
            };
            let (points, probabilities) =
                (&points.rows[rows.clone()], &probabilities[rows.clone()]);
            let sparse = terrain.load(sweep, points, probabilities);
            let recurrence = &mut self.lidars[sweep.input].recurrence;
            let (real, noise) = split_by_recurrence(sparse, points, &pose, recurrence);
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
            .map(|it| (self.is_live && !it.is_stale).then_some(it.input))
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
        if self.is_live {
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
            let lidar = &mut self.lidars[sweep.input];
            (lidar.last_scan, lidar.last_seen) = (now, (!sweep.is_blind).then_some(now));
            for (row, _) in lone.into_iter().filter(|&(_, cell)| self.occupancy.is_confirmed(cell))
            {
                verdicts[row] = Verdict::Obstacle;
            }
        }
        if self.has_odometry {
            let terrains = Vec::from_iter(views.iter().map(|view| view.terrain));
            let (lost, ()) = rayon::join(
                || {
                    self.is_live
                        .then(|| self.occupancy.review(placement, &views, movers, limits, now))
                },
                || self.ground.review(placement, &terrains, now),
            );
            for cell in lost.into_iter().flatten() {
                self.ground.surfaces[cell] = Surface::Unknown;
            }
        }
    }

    /// In the odometry's frame once there has been odometry, and else in the vehicle's. `costs` is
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
        let (vehicle, odom_from_map) = self
            .anchor
            .as_ref()
            .map(|it| (it.pose, it.map_from_odom.inverse()))
            .unwrap_or_default();
        let mut grid =
            self.grid_frame.render(window, &costs, &vehicle, &odom_from_map, &config.grid);

        let is_recent = |time: Millis| self.now.wrapping_sub(time) <= MAX_SCAN_PERIOD_MS;
        if !self.has_odometry {
            self.inputs
                .iter()
                .flatten()
                .for_each(|&input| self.lidars[input].grid = Some(grid.clone()));
            let recent = self
                .lidars
                .iter()
                .filter(|lidar| lidar.last_scan != self.now && is_recent(lidar.last_scan));
            recent.filter_map(|lidar| lidar.grid.as_ref()).for_each(|other| grid.merge(other));
        }
        grid.is_current = self.inputs.iter().all(Option::is_some)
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
        self.climb = 0.0;
    }

    /// For a new drive.
    pub fn restart(&mut self) {
        self.clear();
        self.lidars.clear();
        self.last_time = None;
        self.anchor.iter_mut().for_each(Anchor::release);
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

    /// Whether the odometry jumped in the current frame.
    pub fn has_jumped(&self) -> bool {
        self.has_jumped
    }

    /// The vehicle's pose in the map's own frame, which is level and never jumps. `None` if the
    /// current frame has no pose.
    pub fn pose(&self) -> Option<Isometry2<f64>> {
        self.anchor.as_ref().filter(|_| self.is_live).map(|anchor| planar(&anchor.pose))
    }

    /// Whether something has long stood at a place in the vehicle's frame.
    #[inline(always)]
    pub fn is_settled(&self, place: [f32; 2]) -> bool {
        self.placement.index(place).is_some_and(|cell| self.occupancy.is_settled[cell])
    }

    /// Whether the rays of the last second showed a column to be empty; `None` if none tested it.
    pub fn was_empty(&self, place: [f32; 2], heights: Range<f32>) -> Option<bool> {
        self.history.was_empty(&self.anchor.as_ref()?.pose, place, heights, self.now)
    }

    /// The same, of the current frame's rays.
    pub fn is_empty(&self, place: [f32; 2], heights: Range<f32>) -> Option<bool> {
        let live = self.terrains.iter().zip(&self.inputs).filter(|(_, input)| input.is_some());
        live.filter_map(|(terrain, _)| is_empty(&terrain.polar, place, heights.clone()))
            .reduce(|a, b| a & b)
    }

    /// Hands the last frame's rays to the history.
    fn keep_rays(&mut self) {
        let Some(anchor) = &self.anchor else { return };
        for (terrain, input) in self.terrains.iter_mut().zip(&self.inputs) {
            if let Some(input) = *input {
                self.history.keep(input, self.now, &anchor.pose, &mut terrain.polar);
            }
        }
    }

    /// Moves the window to the vehicle. Returns how its motion changes the heights around it.
    fn follow(&mut self, points: &Points, config: &Config) -> Tilt {
        let before = self.anchor.as_ref().map(|anchor| anchor.pose);
        let seconds = points.time.saturating_sub(self.last_pose_time).as_secs_f64();
        match (points.pose, self.anchor.take()) {
            (None, anchor) => self.anchor = anchor,
            (Some(pose), None) => self.anchor = Some(Anchor::new(&pose)),
            (Some(pose), Some(mut anchor)) => {
                let step = anchor.update(&pose, seconds, |pose| self.agreement(points, pose));
                self.has_jumped = step != Step::Smooth;
                self.anchor = Some(anchor);
                if step == Step::Lost {
                    self.clear();
                }
            }
        }
        if before.is_none() {
            self.clear();
        }
        let pose = self.anchor.as_ref().map_or(Pose::identity(), |anchor| anchor.pose);
        let tilt = self.tilt_since(&before.unwrap_or(pose), &pose, seconds, config);
        if points.pose.is_some() {
            (self.has_odometry, self.last_pose_time) = (true, points.time);
            self.own_parts.advance(pose.translation.vector.xy());
        }
        let old = self.placement.window;
        let window = old.following(pose.translation.vector.xy(), &config.grid);
        if window.cell != old.cell {
            self.clear();
        }
        if window != old {
            self.hazards.clear();
            self.ground.carry(&old, &window);
            self.occupancy.carry(&old, &window);
        }
        self.placement = Placement::new(window, &planar(&pose));
        tilt
    }

    /// A robot stays on the ground, so it rises only as far as it drives. The rest is the
    /// odometry's drift, or a lift.
    fn tilt_since(&mut self, before: &Pose, pose: &Pose, seconds: f64, config: &Config) -> Tilt {
        let step = before.inv_mul(pose);
        let most = config.obstacles.max_slope * step.translation.vector.xy().norm();
        let unexplained = step.translation.z - step.translation.z.clamp(-most, most);
        let fade = (-seconds / LIFT_SECONDS).exp();
        self.climb = self.climb * fade
            + if unexplained.abs() < LIFT_HEIGHT / 3.0 { unexplained } else { 0.0 };
        if self.climb.abs() > LIFT_HEIGHT {
            self.clear();
        }
        let height_at = |x, y| (step * Point3::new(x, y, 0.0)).z - unexplained;
        let middle = height_at(0.0, 0.0);
        Tilt(
            -Vector3::new(height_at(1.0, 0.0) - middle, height_at(0.0, 1.0) - middle, middle)
                .cast(),
        )
    }

    /// The share of a frame's standing points that are marked in the map, from a pose in it.
    fn agreement(&self, points: &Points, pose: &Pose) -> Option<f32> {
        const MIN_POINTS: usize = 20;
        let (placement, reach) =
            (Placement::new(self.placement.window, &planar(pose)), RAIN_REACH * RAIN_REACH);
        let standing = points
            .rows
            .iter()
            .filter(|it| (0.3..2.0).contains(&it.z) && it.x * it.x + it.y * it.y < reach);
        let is_marked = |cell| self.occupancy.is_confirmed(cell);
        let verdicts =
            standing.map(|point| placement.index([point.x, point.y]).is_some_and(is_marked));
        let (all, marked) =
            verdicts.fold((0, 0), |(all, marked), is_so| (all + 1, marked + usize::from(is_so)));
        (all >= MIN_POINTS && !self.occupancy.marks.is_empty()).then(|| marked as f32 / all as f32)
    }
}
