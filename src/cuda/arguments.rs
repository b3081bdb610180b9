//! The structs that kernels take as arguments, apart from the arrays in `arrays.rs`. Each has the
//! same name as in `kernels/`.

use bytemuck::{Pod, Zeroable};

use super::{
    arrays::{Features, KernelMap, Rows},
    buffer::Buffer,
    launch::{Argument, Nullable, Word, members},
};
use crate::sparse::{self, encoding::Encoding, scan::MAX_LEVELS};

pub type Stride = [u32; 3];
pub type Histogram = [u32; 256];

pub struct SortItems {
    pub ranks: Buffer<u64>,
    pub rows: Buffer<u32>,
}

impl Argument for SortItems {
    fn words(&self) -> Vec<Word> {
        members(&[&self.ranks, &self.rows])
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Probe {
    pub delta: i64,
    pub offset: u32,
    pub begins_column: u16,
    pub signature: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Reduction(u32);

impl From<sparse::Reduction> for Reduction {
    fn from(reduction: sparse::Reduction) -> Self {
        use sparse::Reduction::*;
        Self(match reduction {
            Average => 0,
            Sum => 1,
            Max => 2,
            First => 3,
            Random { .. } => 4,
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct VoxelGrid {
    voxel_size: f64,
    clamp: [[f64; 3]; 2],
    rounding: u32,
    sensor_height: f32,
}

impl From<&Encoding> for VoxelGrid {
    fn from(encoding: &Encoding) -> Self {
        Self {
            voxel_size: encoding.voxel_size,
            clamp: encoding.clamp.unwrap_or([[f64::NEG_INFINITY; 3], [f64::INFINITY; 3]]),
            rounding: encoding.rounding as u32,
            sensor_height: encoding.sensor_height as f32,
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Feature {
    pub source: u32,
    pub scale: f32,
    pub limit: f32,
}

pub struct Levels<'a>(pub Vec<&'a Rows>);

impl Argument for Levels<'_> {
    fn words(&self) -> Vec<Word> {
        let count = |level: usize| Nullable(self.0.get(level).map(|rows| &rows.count));
        (0..MAX_LEVELS).flat_map(|level| count(level).words()).collect()
    }
}

pub struct ConvolutionJob<'a> {
    pub input: &'a Features,
    pub concatenated: Option<&'a Features>,
    pub residual: Option<&'a Features>,
    pub skip: Option<&'a Features>,
    pub output: &'a Features,
    pub map: &'a KernelMap,
    pub weights: &'a Buffer<u8>,
    pub bias: &'a Buffer<f32>,
    pub relu: bool,
    pub blocks_to_fill: u32,
}

impl Argument for ConvolutionJob<'_> {
    fn words(&self) -> Vec<Word> {
        let matrices = [Some(self.input), self.concatenated, self.residual, self.skip];
        let matrices = matrices.map(|matrix| matrix.map_or([0u64; 3].words(), Features::words));
        let options = [self.relu.into(), self.blocks_to_fill];
        let rest = members(&[self.map, self.weights, self.bias, &options]);
        matrices.into_iter().flatten().chain(self.output.written_words()).chain(rest).collect()
    }
}
