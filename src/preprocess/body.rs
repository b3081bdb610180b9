//! Finds the robot's own body in a recording.

use std::{
    array,
    collections::{BTreeMap, BTreeSet},
};

use crate::frame::Pose;

const CELL: f32 = 0.1;
const SEARCH_RADIUS: f32 = 15.0;
/// The ground looks the same in every scan too.
const MIN_HEIGHT: f32 = 0.25;
/// A body begins within this many metres of its lidar, and has no gap wider than `MAX_GAP` cells.
const MAX_DISTANCE: f32 = 2.5;
const MAX_GAP: i32 = 10;
const MIN_SCANS: u32 = 5;
const MIN_CELLS: usize = 3;
/// Metres that a body may reach over its lidar. A ceiling looks the same in every scan too.
const MAX_RISE: f32 = 1.0;
/// Of a robot, in metres. A corridor's walls look the same in every scan too.
const MAX_SIZE: [f32; 2] = [7.0, 3.0];
/// With odometry, the robot must have moved so many metres.
const MIN_TRAVEL: f64 = 1.0;
/// Without, all scans together must fill so many times the cells of one.
const MIN_TURNOVER: usize = 3;

type Cell = [i32; 3];

/// Finds the points that stay fixed to a lidar while the scene moves.
#[derive(Default)]
pub struct BodyFinder {
    /// The cells that were occupied in most scans so far, each with its number of scans.
    occupancy: BTreeMap<Cell, u32>,
    seen: BTreeSet<Cell>,
    latest_cells: usize,
    scans: u32,
    lidar: [f32; 3],
    start: Option<Pose>,
    travel: f64,
}

impl BodyFinder {
    /// Positions are in the frame of the parameter `body`, and `pose` is the vehicle's.
    pub fn add_scan(
        &mut self,
        lidar: [f32; 3],
        returns: impl Iterator<Item = [f32; 3]>,
        pose: Option<Pose>,
    ) {
        if let Some(pose) = pose {
            self.travel = self
                .travel
                .max(self.start.get_or_insert(pose).inv_mul(&pose).translation.vector.norm());
        }
        let is_candidate = |&[x, y, z]: &[f32; 3]| {
            z > MIN_HEIGHT
                && z < lidar[2] + MAX_RISE
                && (x - lidar[0]).hypot(y - lidar[1]) < SEARCH_RADIUS
        };
        let mut cells: Vec<Cell> = returns
            .filter(is_candidate)
            .map(|at| at.map(|axis| (axis / CELL).floor() as i32))
            .collect();
        cells.sort_unstable();
        cells.dedup();
        (self.latest_cells, self.lidar) = (cells.len(), lidar);
        self.scans += 1;
        self.seen.extend(&cells);
        cells.into_iter().for_each(|cell| *self.occupancy.entry(cell).or_default() += 1);
        self.occupancy.retain(|_, count| 2 * *count + 2 > self.scans);
    }

    /// A box around them, with a margin. `None` unless the robot has moved and the box could be one.
    pub fn body(&self) -> Option<[f32; 6]> {
        let is_fixed = |count: u32| 10 * count >= 9 * self.scans;
        let fixed = self.occupancy.iter().filter(|&(_, &count)| is_fixed(count));
        let is_near = |cell: &Cell| {
            let [x, y] = [0, 1].map(|axis| cell[axis] as f32 * CELL - self.lidar[axis]);
            x.hypot(y) < MAX_DISTANCE
        };
        let (mut body, mut rest): (Vec<Cell>, Vec<Cell>) =
            fixed.map(|(&cell, _)| cell).partition(is_near);
        if self.scans < MIN_SCANS || body.len() < MIN_CELLS {
            return None;
        }
        let bounds = |cells: &[Cell]| -> [[i32; 2]; 3] {
            array::from_fn(|axis| {
                let along = cells.iter().map(|cell| cell[axis]);
                [along.clone().min().unwrap_or(0), along.max().unwrap_or(0)]
            })
        };
        loop {
            let [xs, ys, zs] = bounds(&body);
            let reaches =
                |[low, high]: [i32; 2], at: i32, gap: i32| (low - gap..=high + gap).contains(&at);
            let touches = |cell: &mut Cell| {
                reaches(xs, cell[0], MAX_GAP)
                    && reaches(ys, cell[1], MAX_GAP / 4)
                    && reaches(zs, cell[2], MAX_GAP / 4)
            };
            let count = body.len();
            body.extend(rest.extract_if(.., touches));
            if body.len() == count {
                break;
            }
        }
        let scene_cells = self.latest_cells.saturating_sub(body.len());
        let [xs, ys, zs] = bounds(&body)
            .map(|[low, high]| [low - 1, high + 2].map(|cell| cell as f32 / CELL.recip()));
        let has_moved = 8 * rest.len() < scene_cells
            && scene_cells > body.len() / 4
            && match self.start {
                Some(_) => self.travel >= MIN_TRAVEL,
                // A lidar that never repeats its rays seems to move, but soon runs out of new cells.
                None => self.seen.len() > MIN_TURNOVER * self.latest_cells,
            };
        let [length, width] = [xs[1] - xs[0], ys[1] - ys[0]];
        let is_compact = length.max(width) <= MAX_SIZE[0] && length.min(width) <= MAX_SIZE[1];
        let is_walls = zs[1] >= self.lidar[2] + MAX_RISE && length.max(width) > MAX_DISTANCE;
        (has_moved && is_compact && !is_walls).then_some([xs[0], xs[1], ys[0], ys[1], zs[0], zs[1]])
    }
}
