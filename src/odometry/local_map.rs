//! The surfaces around the vehicle, as planes in cells of several sizes.
//!
//! Small cells follow fine shapes. Large ones still hold a plane where the rings are far apart.

use std::sync::OnceLock;

use nalgebra::{Point3, Vector3};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::plane::{Moments, Plane};
use crate::frame::{Pose, cell_key};

const CELL_SIZES_M: [f64; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];
/// A cell that is more than this many cell sizes from the vehicle gets too few points to be useful.
const REACH_IN_CELLS: f64 = 40.0;
/// When a scan adds points to a cell, the weight of the cell's older points is multiplied by this
/// factor. Objects that have left therefore fade out.
const FADE: f32 = 0.97;
/// A cell that has had no new point for this many scans is removed. This bounds the memory.
const LIFETIME_SCANS: u32 = 100;
/// A cell's plane is fitted again once this share of its points are new.
const STALE_SHARE: f32 = 0.2;

#[derive(Default)]
struct Cell {
    moments: Moments,
    last_scan: u32,
    new_points: f32,
    /// The plane is fitted on demand, because most cells are never queried.
    plane: OnceLock<Option<Plane>>,
}

struct Level {
    size: f64,
    cells: FxHashMap<u64, Cell>,
}

pub struct LocalMap {
    /// From the finest to the coarsest.
    levels: [Level; CELL_SIZES_M.len()],
    scans: u32,
}

/// The position of a point relative to the plane of its cell.
pub struct Contact {
    pub normal: Vector3<f32>,
    /// The signed distance from the plane along `normal`, in metres.
    pub distance: f32,
    pub variance: f32,
    pub is_thin: bool,
    /// Distinguishes this plane from all other planes nearby.
    pub plane_id: u64,
}

impl Default for LocalMap {
    fn default() -> Self {
        Self {
            levels: CELL_SIZES_M.map(|size| Level { size, cells: FxHashMap::default() }),
            scans: 0,
        }
    }
}

impl LocalMap {
    pub fn add(&mut self, points: &[Vector3<f32>], pose: &Pose) {
        self.scans = self.scans.wrapping_add(1);
        self.levels.par_iter_mut().for_each(|level| level.add(points, pose, self.scans));
    }

    /// Empties the map, but keeps its allocations.
    pub fn clear(&mut self) {
        self.levels.iter_mut().for_each(|level| level.cells.clear());
        self.scans = 0;
    }

    /// Matches `place` to the finest cell that holds a thin plane, or else to the finest cell that
    /// holds a clump. Only cells of at least `min_size` metres are searched.
    pub fn contact(&self, place: &Point3<f64>, min_size: f64) -> Option<Contact> {
        let large_enough = self.levels.partition_point(|level| level.size < min_size);
        let first = large_enough.min(self.levels.len() - 1);
        let mut finest_clump = None;
        for contact in self.levels[first..].iter().filter_map(|level| level.contact(place)) {
            if contact.is_thin {
                return Some(contact);
            }
            finest_clump.get_or_insert(contact);
        }
        finest_clump
    }

    /// The number of scans that have been added since the map was cleared.
    pub fn scans(&self) -> u32 {
        self.scans
    }

    #[cfg(test)]
    pub fn cell_count(&self) -> usize {
        self.levels.iter().map(|level| level.cells.len()).sum()
    }
}

impl Level {
    /// Returns the key of the cell that contains `place`, and the offset from the cell's corner in
    /// metres. The keys of the finest cells repeat after about 500 km.
    fn locate(&self, place: &Point3<f64>) -> (u64, Vector3<f32>) {
        // The grid is shifted so that a floor at z = 0 is not on the border between two cells.
        const SHIFT_IN_CELLS: f64 = 0.37;
        // Makes the number positive, so that a cast rounds it down.
        const BIAS_IN_CELLS: f64 = (1u64 << 32) as f64;
        let in_cells =
            place.coords.add_scalar(self.size * (SHIFT_IN_CELLS + BIAS_IN_CELLS)) / self.size;
        let whole = in_cells.map(|cells| cells as i64);
        (cell_key(whole.into()), ((in_cells - whole.cast::<f64>()) * self.size).cast())
    }

    fn add(&mut self, points: &[Vector3<f32>], pose: &Pose, scan: u32) {
        let (turn, reach) =
            (pose.rotation.to_rotation_matrix(), (REACH_IN_CELLS * self.size) as f32);
        for point in points.iter().filter(|point| point.norm_squared() <= reach * reach) {
            let (key, in_cell) =
                self.locate(&(turn * point.cast() + pose.translation.vector).into());
            let cell = self.cells.entry(key).or_default();
            if cell.last_scan != scan {
                cell.moments.fade(FADE);
                cell.last_scan = scan;
            }
            cell.moments.add(in_cell, self.size as f32);
            cell.new_points += 1.0;
            if cell.new_points > STALE_SHARE * cell.moments.count {
                cell.plane = OnceLock::new();
                cell.new_points = 0.0;
            }
        }
        if scan.is_multiple_of(LIFETIME_SCANS / 10) {
            self.cells.retain(|_, cell| scan.wrapping_sub(cell.last_scan) < LIFETIME_SCANS);
        }
    }

    fn contact(&self, place: &Point3<f64>) -> Option<Contact> {
        let (key, in_cell) = self.locate(place);
        let cell = self.cells.get(&key)?;
        let Plane { centre, normal, variance, is_thin } =
            (*cell.plane.get_or_init(|| cell.moments.plane(self.size as f32)))?;
        Some(Contact {
            normal,
            distance: normal.dot(&(in_cell - centre)),
            variance,
            is_thin,
            plane_id: key ^ self.size.to_bits(),
        })
    }
}
