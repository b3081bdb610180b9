//! The points that one cell of the local map has gathered, and the plane through them.

use nalgebra::{Matrix3, Vector3};

/// A cell is cut into so many parts along each axis.
const PARTS: u32 = 4;
/// Any few places lie nearly in a plane, however often they are hit. So do two rings in a corner.
/// Such a plane would move along with the lidar, and say that it stands still.
const MIN_PARTS_HIT: u32 = 6;
/// A large cell that spans a corridor is thicker than this.
const MAX_THICKNESS_M: f32 = 0.15;
/// A plane is at most this thick, as a share of its width. Kerbs and hedges pass, and corners do not.
const MAX_THICKNESS_SHARE: f32 = 0.35;
/// The least spread across a plane, as a share of the cell's size. One ring of a lidar is narrower,
/// and it looks the same from everywhere.
const MIN_WIDTH_SHARE: f32 = 0.1;
/// Foliage has no thin planes. But a clump that does not fill its cell across still has a place
/// along that axis. Points that do fill it have a thickness of 0.29 of its size.
const MAX_CLUMP_THICKNESS_SHARE: f32 = 0.2;
const MIN_CLUMP_PARTS_HIT: u32 = 10;
/// In a larger cell, the corner of a corridor is such a clump too.
const MAX_CLUMP_CELL_M: f32 = 1.0;

#[derive(Debug, Clone, Copy)]
pub struct Plane {
    /// From the cell's corner.
    pub centre: Vector3<f32>,
    pub normal: Vector3<f32>,
    /// Of the points' distances from it, in square metres.
    pub variance: f32,
    /// False for a plane through a clump.
    pub is_thin: bool,
}

/// Of points that are given from their cell's corner, so that single precision is enough.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moments {
    pub count: f32,
    sum: Vector3<f32>,
    squares: Matrix3<f32>,
    /// A bit for each part of the cell.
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

    /// Gives the points so far `share` of their weight.
    pub fn fade(&mut self, share: f32) {
        self.count *= share;
        self.sum *= share;
        self.squares *= share;
    }

    /// By principal component analysis.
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
