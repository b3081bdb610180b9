//! The statistics of the points in one cell of the local map, and the plane fitted to them.

use nalgebra::{Matrix3, Vector3};

/// A cell is divided into this many parts along each axis.
const PARTS: u32 = 4;
/// A plane needs points in at least this many parts of its cell. A few spots are always nearly
/// coplanar, however often they are hit, and so are two rings in a corner. Such a false plane would
/// move with the lidar, and make the lidar appear to stand still.
const MIN_PARTS_HIT: u32 = 6;
/// The largest standard deviation of a thin plane along its normal. It rejects a large cell that
/// spans a corridor.
const MAX_THICKNESS_M: f32 = 0.15;
/// The largest thickness of a thin plane, as a share of its width. Kerbs and hedges pass this test,
/// and corners do not.
const MAX_THICKNESS_SHARE: f32 = 0.35;
/// The smallest width of a plane, as a share of the cell's size. It rejects a single lidar ring,
/// which is narrower and looks the same from every position.
const MIN_WIDTH_SHARE: f32 = 0.1;
/// The largest thickness of a clump, as a share of the cell's size.
///
/// Foliage has no thin planes. But a clump that does not fill its cell along one axis still
/// constrains the pose along that axis. Points that fill the cell evenly have a share of 0.29.
const MAX_CLUMP_THICKNESS_SHARE: f32 = 0.2;
const MIN_CLUMP_PARTS_HIT: u32 = 10;
/// Larger cells hold no clumps, because the corner of a corridor would count as one.
const MAX_CLUMP_CELL_M: f32 = 1.0;

#[derive(Debug, Clone, Copy)]
pub struct Plane {
    /// The mean of the points, relative to the cell's corner.
    pub centre: Vector3<f32>,
    pub normal: Vector3<f32>,
    /// The variance of the points' distances from the plane, in square metres.
    pub variance: f32,
    /// False for a plane through a clump.
    pub is_thin: bool,
}

/// The moments of a cell's points. The points are relative to the cell's corner, so single
/// precision is enough.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moments {
    pub count: f32,
    sum: Vector3<f32>,
    squares: Matrix3<f32>,
    /// One bit for each part of the cell, which is set once a point has fallen into that part.
    parts_hit: u64,
}

impl Moments {
    pub fn add(&mut self, point: Vector3<f32>, cell_size: f32) {
        let part = point.map(|metres| ((metres / cell_size * PARTS as f32) as u32).min(PARTS - 1));
        self.parts_hit |= 1 << ((part.x * PARTS + part.y) * PARTS + part.z);
        self.count += 1.0;
        self.sum += point;
        self.squares += point * point.transpose();
    }

    /// Multiplies the weight of all points so far by `share`.
    pub fn fade(&mut self, share: f32) {
        self.count *= share;
        self.sum *= share;
        self.squares *= share;
    }

    /// Fits a plane by principal component analysis. Returns `None` if the points form neither a
    /// thin plane nor a clump.
    pub fn plane(&self, cell_size: f32) -> Option<Plane> {
        if self.parts_hit.count_ones() < MIN_PARTS_HIT {
            return None;
        }
        let centre = self.sum / self.count;
        let axes = (self.squares / self.count - centre * centre.transpose()).symmetric_eigen();
        let mut order = [0, 1, 2];
        order.sort_by(|&a, &b| axes.eigenvalues[a].total_cmp(&axes.eigenvalues[b]));
        let [thickness, width, _] = order.map(|axis| axes.eigenvalues[axis].max(0.0).sqrt());
        let is_thin = thickness < MAX_THICKNESS_M.min(MAX_THICKNESS_SHARE * width);
        let is_clump = self.parts_hit.count_ones() >= MIN_CLUMP_PARTS_HIT
            && thickness < MAX_CLUMP_THICKNESS_SHARE * cell_size
            && cell_size <= MAX_CLUMP_CELL_M;
        if !(is_thin || is_clump) || width < MIN_WIDTH_SHARE * cell_size {
            return None;
        }
        let normal = axes.eigenvectors.column(order[0]).into();
        Some(Plane { centre, normal, variance: thickness * thickness, is_thin })
    }
}
