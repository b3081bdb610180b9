//! Boxes on flat ground, ray-cast with the beliefs that a test chooses.

use sparseg::scene::{Belief, Point, Sweep};

use crate::common::Random;

pub const ROAD: Belief = Belief { class: 0, ground: 255, vehicle: 0, human: 0 };
pub const WALL: Belief = Belief { class: 1, ground: 0, vehicle: 0, human: 0 };
pub const CAR: Belief = Belief { class: 2, ground: 0, vehicle: 255, human: 0 };
pub const PERSON: Belief = Belief { class: 3, ground: 0, vehicle: 0, human: 255 };

#[derive(Clone, Copy)]
pub struct Block {
    pub low: [f32; 3],
    pub high: [f32; 3],
    pub belief: Belief,
}

impl Block {
    pub fn standing([x, y]: [f32; 2], [length, width, height]: [f32; 3], belief: Belief) -> Self {
        let low = [x - length / 2.0, y - width / 2.0, 0.0];
        Self { low, high: [low[0] + length, low[1] + width, height], belief }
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

impl Lidar {
    /// From `x` metres along the world's x axis, in the vehicle's frame. Also each point's block.
    pub fn scan(self, x: f32, blocks: &[Block]) -> (Sweep, Vec<Option<usize>>) {
        const COLUMNS: usize = 1200;
        let floor = Block { low: [-1e3, -1e3, -1.0], high: [1e3, 1e3, 0.0], belief: ROAD };
        let mut random = Random(x.to_bits().into());
        let mut sweep = Sweep { input: 0, origin: [0.0, 0.0, self.height], points: Vec::new() };
        let mut struck = Vec::new();
        for (beam, column) in (0..self.beams * COLUMNS).map(|ray| (ray / COLUMNS, ray % COLUMNS)) {
            let [lowest, highest] = self.degrees;
            let up = lowest + (highest - lowest) * beam as f32 / (self.beams - 1) as f32;
            let around = (column as f32 + 0.5) * std::f32::consts::TAU / COLUMNS as f32;
            let (rise, run) = up.to_radians().sin_cos();
            let ray = [run * around.cos(), run * around.sin(), rise];
            let hits = blocks.iter().chain([&floor]).enumerate().filter_map(|(index, block)| {
                Some((block.range_along([x, 0.0, self.height], ray)?, index, block.belief))
            });
            if let Some((range @ ..60.0, index, belief)) = hits.min_by(|a, b| a.0.total_cmp(&b.0)) {
                let range = range + 0.015 * random.value();
                let position = [ray[0] * range, ray[1] * range, ray[2] * range + self.height];
                sweep.points.push(Point { position, belief });
                struck.push((index < blocks.len()).then_some(index));
            }
        }
        (sweep, struck)
    }
}
