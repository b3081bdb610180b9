//! How a lidar point becomes a cell and a row of features.

use serde::{Deserialize, Serialize};

use super::{Result, coordinate::Bounds};

pub const MAX_FEATURES: usize = 16;

/// A point's x, y and z in the model's frame, in metres, and its intensity on the model's scale.
/// The intensity is NaN if the point has none.
pub type LidarPoint = [f32; 4];

/// The `input` object of a model file, which `docs/model-file.md` describes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Encoding {
    pub voxel_size: f64,
    pub rounding: Rounding,
    pub origin: Origin,
    pub reduction: VoxelPoint,
    /// The lowest and the highest corner of a box that points are clamped to first, in metres.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clamp: Option<[[f64; 3]; 2]>,
    pub features: Vec<Feature>,
    pub sensor_height: f64,
    pub intensity_max: f64,
    /// The lowest and the highest number of beams among the training scans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beams: Option<[u32; 2]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rounding {
    Floor,
    HalfEven,
    /// Divides by the voxel size in f64. The other variants divide in f32.
    FloorF64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Sensor,
    /// The scan's lowest cell along each axis becomes 0.
    Minimum,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VoxelPoint {
    Average,
    First,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feature {
    pub source: Source,
    pub scale: f32,
    /// The largest absolute value that the feature can have after scaling.
    pub limit: Option<f32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    X,
    Y,
    Z,
    OffsetX,
    OffsetY,
    OffsetZ,
    Height,
    Range,
    Intensity,
    HasIntensity,
    One,
}

impl Encoding {
    pub fn uses(&self, source: Source) -> bool {
        self.features.iter().any(|feature| feature.source == source)
    }

    /// Bounds for the cells of all points whose absolute coordinates are at most `reach`, in
    /// metres. The bounds are rounded up to powers of two, so that they seldom change between
    /// scans.
    pub fn bounds(&self, reach: [f32; 3]) -> Result<Bounds> {
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let farthest = [-reach[axis], reach[axis]].map(|end| self.clamped(end, axis).abs());
            let cells = (farthest[0].max(farthest[1]) / self.voxel_size) as u32;
            (u64::from(cells) + 2).next_power_of_two() as i64
        });
        Bounds::around(match self.origin {
            Origin::Sensor => [[0, -x, -y, -z], [0, x - 1, y - 1, z - 1]],
            Origin::Minimum => [[0; 4], [0, 2 * x - 1, 2 * y - 1, 2 * z - 1]],
        })
    }

    fn clamped(&self, value: f32, axis: usize) -> f64 {
        let value = f64::from(value);
        self.clamp.map_or(value, |[low, high]| value.max(low[axis]).min(high[axis]))
    }
}
