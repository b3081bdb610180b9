//! Notices returns that ride along with the lidar, as from a mast or a mirror that `body` does not
//! cover. They block their cell, but must leave no trail behind the robot.

use nalgebra::Vector2;

use crate::frame::Point;

const VOXEL_M: f32 = 0.15;
/// The voxels along each axis. They reach 3.3 m from the vehicle's origin.
const SIDE: usize = 44;
/// After this much driving, any scenery that was in a voxel has left it.
const STRETCH_M: f64 = 0.35;

/// For each voxel around the vehicle, a bit for each of the last stretches in which it was hit.
#[derive(Default)]
pub struct OwnParts {
    hits: Vec<u8>,
    stretch_start: Option<Vector2<f64>>,
}

impl OwnParts {
    /// `place` is the vehicle's in the map's frame.
    pub fn advance(&mut self, place: Vector2<f64>) {
        self.hits.resize(SIDE.pow(3), 0);
        if (place - *self.stretch_start.get_or_insert(place)).norm() > STRETCH_M {
            self.stretch_start = Some(place);
            self.hits.iter_mut().for_each(|bits| *bits <<= 1);
        }
    }

    /// Whether a return's voxel was hit in two earlier stretches.
    #[inline(always)]
    pub fn holds(&self, point: &Point) -> bool {
        voxel_of(point).is_some_and(|voxel| (self.hits[voxel] >> 1).count_ones() >= 2)
    }

    #[inline(always)]
    pub fn add(&mut self, point: &Point) {
        if let Some(voxel) = voxel_of(point) {
            self.hits[voxel] |= 1;
        }
    }
}

#[inline(always)]
fn voxel_of(point: &Point) -> Option<usize> {
    let [x, y, z] = point.position().map(|metres| metres / VOXEL_M + SIDE as f32 / 2.0);
    let inside = 0.0..SIDE as f32;
    let is_inside = inside.contains(&x) && inside.contains(&y) && inside.contains(&z);
    is_inside.then(|| (z as usize * SIDE + y as usize) * SIDE + x as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_stays_with_a_vehicle_that_drives_is_carried() {
        let mirror = Point { x: 1.0, y: 0.9, z: 1.2, ..Point::default() };
        let is_carried = |metres_a_scan: f64| {
            let mut parts = OwnParts::default();
            for scan in 0..5 {
                parts.advance(Vector2::x() * metres_a_scan * f64::from(scan));
                parts.add(&mirror);
            }
            parts.holds(&mirror)
        };
        assert_eq!([0.0, 0.2].map(is_carried), [false, true]);
    }
}
