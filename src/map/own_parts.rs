//! Notices returns that ride along with the lidar, as from a mast or a mirror that `body` does not
//! cover. They block their cell, but must leave no trail behind the robot.

use nalgebra::Vector2;

use crate::frame::Point;

/// Metres along each side of a voxel, and the voxels along x and y, and along z.
const VOXEL: f32 = 0.15;
const SIDE: usize = 44;
const LAYERS: usize = 20;
/// Metres of driving, after which whatever is in a voxel has left it.
const STRETCH: f64 = 0.35;

/// For each voxel around the vehicle, a bit for each of the last stretches in which it was hit.
#[derive(Default)]
pub struct OwnParts {
    hits: Vec<u8>,
    stretch_start: Option<Vector2<f64>>,
}

impl OwnParts {
    /// `place` is the vehicle's in the map's frame.
    pub fn advance(&mut self, place: Vector2<f64>) {
        self.hits.resize(SIDE * SIDE * LAYERS, 0);
        if (place - *self.stretch_start.get_or_insert(place)).norm() > STRETCH {
            self.stretch_start = Some(place);
            self.hits.iter_mut().for_each(|bits| *bits <<= 1);
        }
    }

    /// Notes a return. Returns whether its voxel was hit in two earlier stretches.
    #[inline(always)]
    pub fn hit(&mut self, point: &Point) -> bool {
        let [x, y] =
            [point.x, point.y].map(|metres| (metres / VOXEL + SIDE as f32 / 2.0 + 1.0) as usize);
        let z = (point.z as f32 / VOXEL) as usize;
        let is_inside = (1..=SIDE).contains(&x) && (1..=SIDE).contains(&y) && z < LAYERS;
        let bits =
            is_inside.then(|| self.hits.get_mut((z * SIDE + y - 1) * SIDE + x - 1)).flatten();
        bits.is_some_and(|bits| {
            *bits |= 1;
            (*bits >> 1).count_ones() >= 2
        })
    }
}
