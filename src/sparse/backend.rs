//! The traits that a back end implements. The sparse operations reach a device only through them.
//!
//! Only the download methods return row counts to the host. A GPU can therefore keep its counts on
//! the device, and record a whole network before it has seen a scan. The callers check all shapes,
//! and the back ends do not check them again.

use std::fmt;

use super::{
    Absent, Operator, Pair, Pooling, Reduction, Result,
    coordinate::{Bounds, Key},
};

/// A device that runs sparse operations: [`Cpu`](super::Cpu) or [`Cuda`](super::Cuda).
///
/// A clone is another handle to the same back end. Only this crate can implement the trait. The
/// device's unchecked methods are private, so this does not compile:
///
/// ```compile_fail,E0624
/// fn unchecked<B: sparseg::sparse::Backend>(backend: &B) {
///     let _ = backend.upload_keys(&[3, 2, 1]);
/// }
/// ```
#[allow(private_bounds)]
pub trait Backend: Primitives + Clone + Send + Sync + 'static {
    /// A short description of the processor or GPU, for logs.
    fn description(&self) -> String;

    /// The number format of features and weights.
    fn precision(&self) -> Precision;
}

/// The number format of features and weights. Sums are computed in fp32, or exactly in integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE single precision. A GPU's shorter TF32 format is never used.
    Fp32,
    /// IEEE half precision, on a GPU's tensor cores.
    Fp16,
    /// bfloat16, on a CPU. A convolution with 16 or more input channels rounds its inputs and
    /// weights to bfloat16. Everything else is in fp32.
    Bf16,
    /// 8-bit integers, on a CPU. A convolution rounds its inputs to 7 bits and its weights to 8
    /// bits if it has 16 or more input channels, and its inputs cannot be negative, as after a
    /// ReLU. Everything else is in fp32.
    Int8,
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Fp32 => "fp32",
            Self::Fp16 => "fp16",
            Self::Bf16 => "bf16",
            Self::Int8 => "int8",
        })
    }
}

/// A layer's parameters in host memory. `values` has the layout \[offset, input, output\].
pub struct HostWeights<'a> {
    pub inputs: usize,
    pub outputs: usize,
    pub values: &'a [f32],
    pub bias: &'a [f32],
}

/// One convolution with everything that is fused into it.
pub(crate) struct ConvolutionJob<'a, B: Primitives> {
    pub input: &'a B::Features,
    /// More input channels, after those of `input`.
    pub concatenated: Option<&'a B::Features>,
    pub weights: &'a B::Weights,
    pub map: &'a B::KernelMap,
    /// A tensor that is added before the ReLU.
    pub residual: Option<&'a B::Features>,
    /// A tensor that is added after the ReLU.
    pub skip: Option<&'a B::Features>,
    pub relu: bool,
}

/// The positions at which to interpolate a tensor. Each is a key's cell, plus a fraction of a cell
/// if `fractions` is given.
pub(crate) struct Places<'a, B: Primitives> {
    pub keys: &'a B::Keys,
    pub fractions: Option<&'a [[f32; 3]]>,
}

/// The basic operations of a back end.
///
/// A NaN marks an overflow, so every method must pass a NaN on. That includes ReLU and maximum.
pub(crate) trait Primitives: Sized {
    /// A list of keys. If a parameter is called a map, its keys are sorted and distinct.
    type Keys: Send + Sync;
    /// The rows of a list, grouped by their key. Within a group, the rows keep the list's order.
    type Groups: Send + Sync;
    type KernelMap: Send + Sync;
    type Features: Send + Sync;
    type Weights: Send + Sync;

    fn is_same(&self, other: &Self) -> bool;

    fn upload_keys(&self, keys: &[Key]) -> Result<Self::Keys>;
    fn download_keys(&self, keys: &Self::Keys) -> Result<Vec<Key>>;
    fn floor_keys(&self, keys: &Self::Keys, stride: [u32; 3]) -> Result<Self::Keys>;
    /// Returns the sum of each key with each offset.
    fn spread_keys(&self, keys: &Self::Keys, offsets: &[[i32; 3]]) -> Result<Self::Keys>;
    fn join_keys(&self, first: &Self::Keys, second: &Self::Keys) -> Result<Self::Keys>;
    /// Sorts `keys` and removes duplicates. Returns the resulting map, and the rows that each of
    /// its keys came from. `keys` must be multiples of `stride`, and lie within `bounds`.
    fn group(
        &self,
        keys: &Self::Keys,
        bounds: Bounds,
        stride: [u32; 3],
    ) -> Result<(Self::Keys, Self::Groups)>;

    /// Halves the resolution of `map`, which has `stride`. The cells of the result lie within
    /// `bounds`. A back end may keep the links between the two maps, to build their kernel maps
    /// faster.
    fn halve(&self, map: &Self::Keys, bounds: Bounds, stride: [u32; 3]) -> Result<Self::Keys>;

    /// Pairs each output with the input at each offset from it. `reverse` is the kernel map in the
    /// opposite direction, with negated offsets, if that map has been built already.
    fn kernel_map(
        &self,
        input_map: &Self::Keys,
        output_map: &Self::Keys,
        offsets: &[[i32; 3]],
        reverse: Option<&Self::KernelMap>,
    ) -> Result<Self::KernelMap>;
    fn download_pairs(&self, map: &Self::KernelMap) -> Result<Vec<Pair>>;

    /// `values` has one row of features for each key in `rows`.
    fn upload_features(
        &self,
        rows: &Self::Keys,
        values: &[f32],
        width: usize,
    ) -> Result<Self::Features>;
    fn download_features(&self, features: &Self::Features) -> Result<Vec<f32>>;
    fn upload_weights(&self, weights: HostWeights) -> Result<Self::Weights>;

    fn convolve(&self, job: ConvolutionJob<Self>) -> Result<Self::Features>;
    /// An output row that has no inputs is 0.
    fn pool(
        &self,
        input: &Self::Features,
        map: &Self::KernelMap,
        pooling: Pooling,
    ) -> Result<Self::Features>;
    fn reduce(
        &self,
        input: &Self::Features,
        groups: &Self::Groups,
        reduction: Reduction,
    ) -> Result<Self::Features>;
    /// Returns the row of `input` for each of `keys`. A key that is not in `map` gets zeros.
    fn gather(
        &self,
        input: &Self::Features,
        map: &Self::Keys,
        keys: &Self::Keys,
    ) -> Result<Self::Features>;
    fn interpolate(
        &self,
        input: &Self::Features,
        map: &Self::Keys,
        stride: [u32; 3],
        places: Places<Self>,
        absent: Absent,
    ) -> Result<Self::Features>;
    fn combine(
        &self,
        left: &Self::Features,
        right: &Self::Features,
        operator: Operator,
    ) -> Result<Self::Features>;
    fn concatenate(&self, left: &Self::Features, right: &Self::Features) -> Result<Self::Features>;
    fn relu(&self, input: &Self::Features) -> Result<Self::Features>;
}
