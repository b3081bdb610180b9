//! Boxes on flat ground, ray-cast with the probabilities that a test chooses.

use std::time::Duration;

use super::super::Scene;
use crate::{
    config::Config,
    frame::{Motion, Point, Points, Pose, PoseStatus, Sweep},
    map::{CostGrid, Verdict},
    model::Class,
    network::Probabilities,
    timing::Timing,
    tracking::Object,
};

/// A linear congruential generator.
pub struct Random(pub u64);

impl Random {
    /// A random number from -1 to 1.
    pub fn value(&mut self) -> f32 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0
    }
}

pub const ROAD: Probabilities = Probabilities { class: 0, ground: 255, ..Probabilities::NONE };
pub const WALL: Probabilities = Probabilities { class: 1, ..Probabilities::NONE };
pub const CAR: Probabilities = Probabilities { class: 2, vehicle: 255, ..Probabilities::NONE };
pub const PERSON: Probabilities = Probabilities { class: 3, human: 255, ..Probabilities::NONE };
pub const NOISE: Probabilities = Probabilities { class: 4, noise: 255, ..Probabilities::NONE };

#[derive(Clone, Copy)]
pub struct Block {
    pub low: [f32; 3],
    pub high: [f32; 3],
    pub probabilities: Probabilities,
}

impl Block {
    pub fn standing(
        [x, y]: [f32; 2],
        [length, width, height]: [f32; 3],
        probabilities: Probabilities,
    ) -> Self {
        let low = [x - length / 2.0, y - width / 2.0, 0.0];
        Self { low, high: [low[0] + length, low[1] + width, height], probabilities }
    }

    fn range_along(&self, origin: [f32; 3], ray: [f32; 3]) -> Option<f32> {
        let (enter, leave) = (0..3).fold((0.0f32, f32::INFINITY), |(enter, leave), axis| {
            let [a, b] = [self.low, self.high].map(|end| (end[axis] - origin[axis]) / ray[axis]);
            (enter.max(a.min(b)), leave.min(a.max(b)))
        });
        (0.0 < enter && enter < leave).then_some(enter)
    }
}

#[derive(Clone, Copy)]
pub struct Lidar {
    beams: usize,
    degrees: [f32; 2],
    height: f32,
}

pub const ON_A_CAR: Lidar = Lidar { beams: 64, degrees: [-24.5, 2.0], height: 1.73 };
pub const ON_A_ROBOT: Lidar = Lidar { beams: 16, degrees: [-15.0, 15.0], height: 0.6 };

#[derive(Default, Clone)]
pub struct View {
    pub points: Points,
    pub probabilities: Vec<Probabilities>,
    /// The pose that the odometry would estimate, or `None` if it would fail.
    pub pose: Option<Pose>,
    /// The index of the block that each point lies on, or `None` for the floor.
    pub struck: Vec<Option<usize>>,
}

impl View {
    /// Keeps only the returns for which `is_kept` is true.
    pub fn retain(self, is_kept: impl Fn(&Point) -> bool) -> Self {
        let rows =
            Vec::from_iter((0..self.struck.len()).filter(|&row| is_kept(&self.points.rows[row])));
        let mut kept = self.clone();
        kept.points.rows = rows.iter().map(|&row| self.points.rows[row]).collect();
        kept.points.sweeps[0].rows = 0..rows.len();
        kept.probabilities = rows.iter().map(|&row| self.probabilities[row]).collect();
        kept.struck = rows.iter().map(|&row| self.struck[row]).collect();
        kept
    }
}

impl Lidar {
    /// Scans from `x` metres along the world's x axis. The points are in the vehicle's frame.
    pub fn scan(self, x: f32, blocks: &[Block]) -> View {
        const COLUMNS: usize = 1200;
        let floor = Block { low: [-1e3, -1e3, -1.0], high: [1e3, 1e3, 0.0], probabilities: ROAD };
        let mut random = Random(x.to_bits().into());
        let View { mut points, mut probabilities, mut struck, .. } = View::default();
        for (beam, column) in (0..self.beams * COLUMNS).map(|ray| (ray / COLUMNS, ray % COLUMNS)) {
            let [lowest, highest] = self.degrees;
            let up = lowest + (highest - lowest) * beam as f32 / (self.beams - 1) as f32;
            let around = (column as f32 + 0.5) * std::f32::consts::TAU / COLUMNS as f32;
            let (rise, run) = up.to_radians().sin_cos();
            let ray = [run * around.cos(), run * around.sin(), rise];
            let hits = blocks.iter().chain([&floor]).enumerate().filter_map(|(index, block)| {
                Some((block.range_along([x, 0.0, self.height], ray)?, index, block.probabilities))
            });
            if let Some((range @ ..60.0, index, of_block)) = hits.min_by(|a, b| a.0.total_cmp(&b.0))
            {
                let range = range + 0.015 * random.value();
                let [x, y, z] = [ray[0] * range, ray[1] * range, ray[2] * range + self.height];
                points.rows.push(Point { x, y, z: z.into(), ..Point::default() });
                probabilities.push(of_block);
                struck.push((index < blocks.len()).then_some(index));
            }
        }
        points.sweeps = vec![Sweep {
            origins: vec![[0.0, 0.0, self.height]],
            rows: 0..struck.len(),
            ..Sweep::default()
        }];
        let pose = Some(Pose::translation(x.into(), 0.0, 0.0));
        points.given_pose = pose;
        View { points, probabilities, pose, struck }
    }
}

pub const ROAD_COST: i8 = 30;

/// The stages after the network, fed at 10 Hz.
#[derive(Default)]
pub struct Robot {
    scene: Scene,
    scans: u32,
    last: Option<Motion>,
}

pub struct Outcome {
    pub verdicts: Vec<Verdict>,
    pub objects: Vec<Object>,
    pub grid: CostGrid,
}

impl Robot {
    pub fn see(&mut self, mut view: View) -> Outcome {
        self.scans += 1;
        view.points.time = Duration::from_millis(100) * self.scans;
        let class =
            |name| serde_yaml::from_str(&format!("{{name: {name}, id: 0, color: [0, 0, 0]}}"));
        let classes: [Class; 5] =
            ["road", "wall", "car", "person", "noise"].map(|name| class(name).unwrap());
        let (config, View { points, probabilities, .. }) = (Config::default(), &view);
        let motion = self.motion_of(&view);
        let timing = &mut Timing::default();
        let insight =
            self.scene.update(points, probabilities, &motion, Some(&classes), &config, timing);
        let grid = self.scene.grid(&[ROAD_COST; 256], &config, timing);
        Outcome { verdicts: insight.verdicts, objects: insight.tracks.unwrap().objects, grid }
    }

    fn motion_of(&mut self, view: &View) -> Motion {
        let motion = match (view.pose, self.last) {
            (Some(pose), last) => Motion {
                status: PoseStatus::Known,
                pose,
                step: last.map_or(Pose::identity(), |last| last.pose.inv_mul(&pose)),
                is_fresh_start: last.is_none(),
                in_odom: view.points.given_pose,
                is_lost: false,
            },
            (None, Some(last)) => {
                let (status, step) = (PoseStatus::Skipped, Pose::identity());
                Motion { status, step, is_fresh_start: false, is_lost: true, ..last }
            }
            (None, None) => return Motion::alone(),
        };
        *self.last.insert(motion)
    }
}

impl Outcome {
    /// The highest cost within 0.3 m of a position, along each axis.
    pub fn highest_cost(&self, [x, y]: [f64; 2]) -> i8 {
        let near = |at: f64| (-3..=3).map(move |step| at + 0.1 * f64::from(step));
        near(x).flat_map(|x| near(y).map(move |y| self.grid.cost_at([x, y]))).max().unwrap()
    }
}
