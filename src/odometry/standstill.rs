//! Detects that the lidar stands still, in a place with too few features for registration.
//!
//! In a bare corridor the ranges never change, so unchanged ranges alone prove nothing. For each
//! horizontal direction, some vertical surface must face that direction and stay at the same range.
//! A parked vehicle or a post is enough.

use std::{f32::consts::PI, ops::Range};

use nalgebra::{Matrix2, Vector2, Vector3};
use rustc_hash::FxHashMap;

/// The pose stays exactly the same until the points have moved by this much.
pub const STANDSTILL_M: f64 = 0.01;
/// The scene must be unchanged for this many frames, because slow motion takes several frames to
/// show.
const MIN_UNCHANGED_FRAMES: u32 = 3;
/// Nearer points are ignored. They may be on the robot itself, which never moves in the scans.
const BODY_REACH_M: f32 = 3.0;
/// The width of the vertical columns into which points are grouped.
const COLUMN_M: f32 = 0.1;
/// A point is on a vertical surface if its column has another point this far above or below it.
/// A floor and a ceiling are farther apart.
const UPRIGHT_GAP_M: Range<f32> = 0.1..0.7;
/// The points on vertical surfaces are grouped into cells of this size. The points of a cell form a
/// facet if they lie along a line, seen from above.
const CELL_M: f32 = 0.3;
const MIN_POINTS: usize = 4;
/// The smallest standard deviation along a facet. It rejects a single column of rays, which moves
/// with the lidar.
const MIN_WIDTH_M: f32 = 0.04;
/// The largest standard deviation across a facet, as a share of its width.
const MAX_DEPTH_SHARE: f32 = 0.5;
/// The number of horizontal directions that are checked.
const DIRECTIONS: usize = 12;
/// Each direction needs this many unchanged facets that face it.
const MIN_FACETS: usize = 3;
/// A facet faces a direction if the cosine between that direction and its normal is larger than
/// this.
const MIN_FACING: f32 = 0.6;
/// A facet that has shifted farther than this counts as gone.
const SAME_SURFACE_M: f64 = 0.05;
/// At least this share of the facets must be unchanged. It is low because many facets can belong to
/// a passing object.
const MIN_UNCHANGED_SHARE: f32 = 0.25;

type Cell = [i32; 2];

/// A small patch of a vertical surface, seen from above.
struct Facet {
    centre: Vector2<f32>,
    normal: Vector2<f32>,
}

#[derive(Default)]
pub struct Standstill {
    /// The facets of the scan in which the lidar may have stopped.
    reference: FxHashMap<Cell, Facet>,
    unchanged_frames: u32,
}

impl Standstill {
    /// Returns whether the lidar has stood still for several frames. `points` must not include the
    /// ground.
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

    /// Whether enough of the facets that face `axis` are unchanged. They must include at least half
    /// of the facets that are still there.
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
        let has_partner = |point: &&Vector3<f32>| {
            column.iter().any(|other| UPRIGHT_GAP_M.contains(&(other.z - point.z).abs()))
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
        if width > MIN_WIDTH_M && depth < MAX_DEPTH_SHARE * width {
            Some(Self { centre, normal })
        } else {
            None
        }
    }
}
