//! The CUDA back end. It needs only the NVIDIA driver, because the compiled kernels in
//! `kernels/generated` are embedded in the program.
//!
//! Row counts stay on the device, and the host knows only each list's capacity. In a recorded scan,
//! a map can outgrow its capacity, and the scan is then recorded and run again. Outside a
//! recording, the capacity is always large enough.
#![allow(unsafe_code)]

mod arguments;
mod arrays;
mod buffer;
mod context;
mod convolution;
mod dependencies;
mod device;
mod driver;
mod graph;
mod kernel_maps;
mod kernels;
mod launch;
mod maps;
mod memory;
mod placement;
mod replay;
mod rows;
mod scan;
mod sort;

use std::{fmt, sync::Arc};

use self::{
    arrays::{Features, Groups, KernelMap, Keys},
    context::Context,
    device::Device,
};
use crate::sparse::{
    Absent, Backend, Error, Operator, Pair, Pooling, Precision, Reduction, Result,
    backend::{ConvolutionJob, HostWeights, Places, Primitives},
    coordinate::{Bounds, Key},
};

/// With two blocks on a multiprocessor, one can multiply while the other waits for memory.
const BLOCKS_TO_FILL_A_MULTIPROCESSOR: usize = 2;

/// Runs sparse operations on an NVIDIA GPU of compute capability 7.5 or later.
///
/// This back end has been tested only on a stand-in that runs its kernels on the CPU. It has never
/// run on a real GPU.
#[derive(Clone)]
pub struct Cuda {
    device: Arc<Device>,
    precision: Precision,
    /// The number of blocks that keeps the GPU busy. A convolution with fewer tiles of rows than
    /// this splits its output channels into more panels.
    blocks_to_fill: usize,
}

impl Cuda {
    /// Opens the first GPU. To pick another, set `CUDA_VISIBLE_DEVICES`. `precision` must be fp32
    /// or fp16. If there is no suitable driver or GPU, [`Error::Unavailable`] says why.
    pub fn new(precision: Precision) -> Result<Self> {
        if matches!(precision, Precision::Bf16 | Precision::Int8) {
            return Err(Error::Unavailable(format!(
                "{precision} works only on the CPU; on a GPU, use fp16 or fp32"
            )));
        }
        let context = Context::open(kernels::NAMES)?;
        let blocks_to_fill = BLOCKS_TO_FILL_A_MULTIPROCESSOR * context.multiprocessors;
        Ok(Self { device: Arc::new(Device::new(context)), precision, blocks_to_fill })
    }

    /// A handle to the same GPU that splits a convolution of one tile into at least
    /// `blocks_to_fill` panels. The self-test uses it to reach every inner loop.
    pub(crate) fn in_panels(&self, blocks_to_fill: usize) -> Self {
        Self { blocks_to_fill, ..self.clone() }
    }

    pub(crate) fn has_driver() -> bool {
        driver::is_installed()
    }

    fn is_half(&self) -> bool {
        self.precision == Precision::Fp16
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} in {}", self.description(), self.precision)
    }
}

impl Backend for Cuda {
    fn description(&self) -> String {
        format!("cuda ({})", self.device.context.name)
    }

    fn precision(&self) -> Precision {
        self.precision
    }
}

impl Primitives for Cuda {
    type Keys = Keys;
    type Groups = Groups;
    type KernelMap = KernelMap;
    type Features = Features;
    type Weights = convolution::Weights;

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.device, &other.device)
    }

    fn upload_keys(&self, keys: &[Key]) -> Result<Keys> {
        Keys::upload(&self.device, keys)
    }

    fn download_keys(&self, keys: &Keys) -> Result<Vec<Key>> {
        keys.keys.download(keys.rows.download()?)
    }

    fn floor_keys(&self, keys: &Keys, stride: [u32; 3]) -> Result<Keys> {
        maps::floor(&self.device, keys, stride)
    }

    fn spread_keys(&self, keys: &Keys, offsets: &[[i32; 3]]) -> Result<Keys> {
        maps::spread(&self.device, keys, offsets)
    }

    fn join_keys(&self, first: &Keys, second: &Keys) -> Result<Keys> {
        maps::join(&self.device, first, second)
    }

    fn group(&self, keys: &Keys, bounds: Bounds, stride: [u32; 3]) -> Result<(Keys, Groups)> {
        maps::group(&self.device, keys, bounds, stride)
    }

    fn halve(&self, map: &Keys, _: Bounds, stride: [u32; 3]) -> Result<Keys> {
        maps::halve(&self.device, map, stride)
    }

    fn kernel_map(
        &self,
        input_map: &Keys,
        output_map: &Keys,
        offsets: &[[i32; 3]],
        _: Option<&KernelMap>,
    ) -> Result<KernelMap> {
        kernel_maps::build(&self.device, input_map, output_map, offsets)
    }

    fn download_pairs(&self, map: &KernelMap) -> Result<Vec<Pair>> {
        map.download()
    }

    fn upload_features(&self, rows: &Keys, values: &[f32], width: usize) -> Result<Features> {
        let values = arrays::upload_rows(&self.device, values, width, self.is_half())?;
        Ok(Features { values, rows: rows.rows.clone(), width, is_half: self.is_half() })
    }

    fn download_features(&self, features: &Features) -> Result<Vec<f32>> {
        features.download()
    }

    fn upload_weights(&self, weights: HostWeights) -> Result<Self::Weights> {
        self.pack_weights(&weights)
    }

    fn convolve(&self, job: ConvolutionJob<Self>) -> Result<Features> {
        self.launch_convolution(&job)
    }

    fn pool(&self, input: &Features, map: &KernelMap, pooling: Pooling) -> Result<Features> {
        self.pool_rows(input, map, pooling)
    }

    fn reduce(&self, input: &Features, groups: &Groups, reduction: Reduction) -> Result<Features> {
        self.reduce_groups(input, groups, reduction)
    }

    fn gather(&self, input: &Features, map: &Keys, keys: &Keys) -> Result<Features> {
        self.gather_rows(input, map, keys)
    }

    fn interpolate(
        &self,
        input: &Features,
        map: &Keys,
        stride: [u32; 3],
        places: Places<Self>,
        absent: Absent,
    ) -> Result<Features> {
        self.interpolate_rows(input, map, stride, &places, absent)
    }

    fn combine(&self, left: &Features, right: &Features, operator: Operator) -> Result<Features> {
        self.combine_rows(left, right, operator)
    }

    fn concatenate(&self, left: &Features, right: &Features) -> Result<Features> {
        self.concatenate_rows(left, right)
    }

    fn relu(&self, input: &Features) -> Result<Features> {
        self.relu_rows(input)
    }
}
