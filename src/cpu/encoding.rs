//! Turns points into cells and features, with a layout that suits vector instructions. x, y and z
//! fill three lanes, and the fourth lane is unused.

use std::array;

use super::features::CHANNEL_BLOCK;
use crate::sparse::encoding::{Encoding, LidarPoint, MAX_FEATURES, Rounding};

#[derive(Clone, Copy)]
pub struct Grid {
    voxel_size: f64,
    rounding: Rounding,
    clamp: Option<[[f64; 4]; 2]>,
    sensor_height: f32,
}

pub struct Location {
    metres: [f32; 4],
    pub cell: [f32; 4],
    /// The point's offset from the centre of its cell, in cells.
    offset: [f32; 4],
}

impl Grid {
    pub fn new(encoding: &Encoding) -> Self {
        Self {
            voxel_size: encoding.voxel_size,
            rounding: encoding.rounding,
            clamp: encoding.clamp.map(|corners| corners.map(|[x, y, z]| [x, y, z, 0.0])),
            sensor_height: encoding.sensor_height as f32,
        }
    }

    #[inline(always)]
    pub fn locate(&self, point: LidarPoint) -> Location {
        let mut exact = point.map(f64::from);
        let mut at = Location { metres: point, cell: [0.0; 4], offset: [0.0; 4] };
        if let Some([low, high]) = self.clamp {
            exact = array::from_fn(|axis| exact[axis].max(low[axis]).min(high[axis]));
            at.metres = exact.map(|metres| metres as f32);
        }
        let scaled = at.metres.map(|metres| metres / self.voxel_size as f32);
        match self.rounding {
            Rounding::Floor => (0..4).for_each(
                #[inline(always)]
                |axis| {
                    at.cell[axis] = scaled[axis].floor();
                    at.offset[axis] = scaled[axis] - at.cell[axis] - 0.5;
                },
            ),
            Rounding::HalfEven => (0..4).for_each(
                #[inline(always)]
                |axis| {
                    at.cell[axis] = scaled[axis].round_ties_even();
                    at.offset[axis] = scaled[axis] - at.cell[axis];
                },
            ),
            Rounding::FloorF64 => (0..4).for_each(
                #[inline(always)]
                |axis| {
                    let scaled = exact[axis] / self.voxel_size;
                    at.cell[axis] = scaled.floor() as f32;
                    at.offset[axis] = (scaled - scaled.floor()) as f32 - 0.5;
                },
            ),
        }
        at
    }

    /// The value of each `Source` for a point, in the enum's order, followed by zeros.
    #[inline(always)]
    pub fn sources(&self, point: LidarPoint) -> [f32; 16] {
        let Location { metres: [x, y, z, _], offset: [dx, dy, dz, _], .. } = self.locate(point);
        let height = z + self.sensor_height;
        let range = (x * x + y * y).sqrt();
        let (intensity, present) = if point[3].is_nan() { (0.0, 0.0) } else { (point[3], 1.0) };
        [x, y, z, dx, dy, dz, height, range, intensity, present, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    }
}

/// The source, scale and limit of each feature. Entries after the last feature have the scale 0.
pub struct Selection {
    sources: [u8; MAX_FEATURES],
    scales: [f32; MAX_FEATURES],
    limits: [f32; MAX_FEATURES],
}

impl Selection {
    pub fn new(encoding: &Encoding) -> Self {
        let feature = |index: usize| encoding.features.get(index);
        Self {
            sources: array::from_fn(|index| {
                feature(index).map_or(0, |feature| feature.source as u8)
            }),
            scales: array::from_fn(|index| feature(index).map_or(0.0, |feature| feature.scale)),
            limits: array::from_fn(|index| {
                feature(index).and_then(|feature| feature.limit).unwrap_or(f32::INFINITY)
            }),
        }
    }

    /// Adds a point's features to `sums`, which is a padded row.
    #[inline(always)]
    pub fn add_features(&self, sources: &[f32; 16], sums: &mut [f32]) {
        let firsts = (0..MAX_FEATURES).step_by(CHANNEL_BLOCK);
        for (sums, first) in sums.as_chunks_mut::<CHANNEL_BLOCK>().0.iter_mut().zip(firsts) {
            *sums = array::from_fn(|lane| {
                let index = first + lane;
                let limit = self.limits[first + lane];
                let value = sources[usize::from(self.sources[index]) % 16] * self.scales[index];
                let value = if value > limit { limit } else { value };
                sums[lane] + if value < -limit { -limit } else { value }
            });
        }
    }
}
