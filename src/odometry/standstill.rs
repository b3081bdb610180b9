//! Shows that a lidar stands still, in a place that has too little in it to fix a moving one.
//!
//! Along a bare corridor the ranges never change, so unchanged ranges alone show nothing. Some
//! upright surface must face each direction, and keep its range. A parked vehicle or a post will do.

use std::f32::consts::PI;

use nalgebra::{Matrix2, Vector2, Vector3};
use rustc_hash::FxHashMap;

/// The pose stays exactly as it was until the points have moved by this much.
pub const STANDSTILL_M: f64 = 0.01;
/// A creep shows only after some frames.
const MIN_UNCHANGED_FRAMES: u32 = 3;
/// What is nearer may be a part of the robot, which never moves in the scans.
const BODY_REACH_M: f32 = 3.0;
/// A point is on an upright surface if its column has another one, between these heights above or
/// below it. The floor and the ceiling are farther apart.
const COLUMN_M: f32 = 0.1;
const UPRIGHT_GAP_M: [f32; 2] = [0.1, 0.7];
/// Seen from above, such points make a facet if those of one cell lie along a line.
const CELL_M: f32 = 0.3;
const MIN_POINTS: usize = 4;
/// As a standard deviation. One column of rays is narrower, and it moves along with the lidar.
const MIN_WIDTH_M: f32 = 0.04;
const MAX_DEPTH_SHARE: f32 = 0.5;
/// In each of so many directions, so many facets must face the lidar's motion with this cosine.
const DIRECTIONS: usize = 12;
const MIN_FACETS: usize = 3;
const MIN_FACING: f32 = 0.6;
/// A facet that has shifted farther has left. Many may, since they can be of something that passes.
const SAME_SURFACE_M: f64 = 0.05;
const MIN_UNCHANGED_SHARE: f32 = 0.25;

type Cell = [i32; 2];

struct Facet {
    centre: Vector2<f32>,
    normal: Vector2<f32>,
}

#[derive(Default)]
pub struct Standstill {
    /// Of the scan with which the lidar may have stopped.
    reference: FxHashMap<Cell, Facet>,
    unchanged_frames: u32,
}

impl Standstill {
    /// Whether the lidar has not moved for some frames. `points` are those that stand on the ground.
    pub fn check(&mut self, points: &[Vector3<f32>]) -> bool {
        let facets = facets_of(points);
        let directions = (0..DIRECTIONS).map(|at| PI * at as f32 / DIRECTIONS as f32);
        let mut axes = directions.map(|angle| Vector2::new(angle.cos(), angle.sin()));
        if axes.all(|axis| self.is_unchanged_along(axis, &facets)) {
            self.unchanged_frames = self.unchanged_frames.saturating_add(1);
        } else {
            *self = Self { reference: facets, unchanged_frames: 0 };
        }
        self.unchanged_frames >= MIN_UNCHANGED_FRAMES
    }

    /// By the median of the facets that face `axis` and are still there.
    fn is_unchanged_along(&self, axis: Vector2<f32>, now: &FxHashMap<Cell, Facet>) -> bool {
        let facing =
            self.reference.iter().filter(|(_, it)| it.normal.dot(&axis).abs() > MIN_FACING);
        let (mut all, mut still_there, mut unchanged) = (0, 0, 0);
        for (cell, before) in facing {
            let shift = now.get(cell).map(|now| before.normal.dot(&(now.centre - before.centre)));
            let shift = shift.map_or(f64::INFINITY, |shift| shift.abs().into());
            all += 1;
            still_there += usize::from(shift < SAME_SURFACE_M);
            unchanged += usize::from(shift < STANDSTILL_M);
        }
        unchanged >= MIN_FACETS
            && 2 * unchanged >= still_there
            && unchanged as f32 >= MIN_UNCHANGED_SHARE * all as f32
    }
}

fn group_by_cell(
    points: impl Iterator<Item = Vector3<f32>>,
    size: f32,
) -> FxHashMap<Cell, Vec<Vector3<f32>>> {
    let mut cells = FxHashMap::<Cell, Vec<_>>::default();
    for point in points {
        cells
            .entry([point.x, point.y].map(|it| (it / size).floor() as i32))
            .or_default()
            .push(point);
    }
    cells
}

fn facets_of(points: &[Vector3<f32>]) -> FxHashMap<Cell, Facet> {
    let scenery = points.iter().copied().filter(|it| it.xy().norm() > BODY_REACH_M);
    let mut upright = Vec::new();
    for column in group_by_cell(scenery, COLUMN_M).values() {
        let [least, most] = UPRIGHT_GAP_M;
        let has_partner = |point: &&Vector3<f32>| {
            column.iter().any(|other| (least..most).contains(&(other.z - point.z).abs()))
        };
        upright.extend(column.iter().filter(has_partner));
    }
    let cells = group_by_cell(upright.into_iter(), CELL_M).into_iter();
    cells.filter_map(|(cell, points)| Some((cell, Facet::through(&points)?))).collect()
}

impl Facet {
    fn through(points: &[Vector3<f32>]) -> Option<Self> {
        if points.len() < MIN_POINTS {
            return None;
        }
        let count = points.len() as f32;
        let centre = points.iter().map(Vector3::xy).sum::<Vector2<f32>>() / count;
        let offsets = points.iter().map(|point| point.xy() - centre);
        let scatter = offsets.map(|it| it * it.transpose()).sum::<Matrix2<f32>>() / count;
        let axes = scatter.symmetric_eigen();
        let (depth, width) =
            (axes.eigenvalues.min().max(0.0).sqrt(), axes.eigenvalues.max().sqrt());
        let normal = axes.eigenvectors.column(axes.eigenvalues.imin()).into();
        (width > MIN_WIDTH_M && depth < MAX_DEPTH_SHARE * width).then_some(Self { centre, normal })
    }
}
