//! Finds returns that move with the vehicle, such as those from a mast or a mirror that the
//! parameter `body` does not cover. They block their cell, but must leave no trail of marks behind
//! the robot.

use nalgebra::Vector2;

use crate::frame::Point;

const VOXEL_M: f32 = 0.15;
/// The number of voxels along each axis. They reach 3.3 m from the vehicle's origin.
const SIDE: usize = 44;
/// The drive is divided into stretches of this length. A point that is fixed in the world crosses a
/// voxel in less than one stretch.
const STRETCH_M: f64 = 0.35;

/// Records which voxels around the vehicle were hit in the last eight stretches of the drive.
#[derive(Default)]
pub struct OwnParts {
    /// For each voxel, one bit for each stretch. The lowest bit is the current stretch.
    hits: Vec<u8>,
    stretch_start: Option<Vector2<f64>>,
}

impl OwnParts {
    /// Starts a new stretch if one is due. `place` is the vehicle's position in the map's frame.
    pub fn advance(&mut self, place: Vector2<f64>) {
        self.hits.resize(SIDE.pow(3), 0);
        if (place - *self.stretch_start.get_or_insert(place)).norm() > STRETCH_M {
            self.stretch_start = Some(place);
            self.hits.iter_mut().for_each(|bits| *bits <<= 1);
        }
    }

    /// Whether a return's voxel was hit in at least two earlier stretches.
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
    fn a_return_is_carried_only_if_the_vehicle_drives() {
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
