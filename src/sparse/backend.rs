//! The whole contract between the operations and a device.
//!
//! No method but a download returns a row count, so that a GPU can keep counts on the device and
//! record a whole network before it has seen a scan. Callers check shapes; back ends trust them.

use std::fmt;

use super::{
    Absent, Operator, Pair, Pooling, Reduction, Result,
    coordinate::{Bounds, Key},
};

/// A device that runs sparse operations: [`Cpu`](super::Cpu) or [`Cuda`](super::Cuda).
///
/// A clone is another handle to the same back end. Only this crate implements the trait, and
/// only the checked operations of this module reach a device's kernels:
///
/// ```compile_fail,E0624
/// fn unchecked<B: sparseg::sparse::Backend>(backend: &B) {
///     let _ = backend.upload_keys(&[3, 2, 1]);
/// }
/// ```
#[allow(private_bounds)]
pub trait Backend: Primitives + Clone + Send + Sync + 'static {
    /// The processor, for logs.
    fn description(&self) -> String;

    /// How features and weights are stored.
    fn precision(&self) -> Precision;
}

/// The number format of features and weights. Sums are taken in fp32, or exactly in integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE single precision, never TF32.
    Fp32,
    /// IEEE half precision, on tensor cores.
    Fp16,
    /// On a CPU: a convolution of 16 or more input channels rounds them and its weights to brain
    /// floating point. All else is fp32.
    Bf16,
    /// On a CPU: a convolution of 16 or more input channels that follow a ReLU rounds each input
    /// row to 7 bits, and each output channel's weights to 8. All else is fp32.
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

/// A layer's parameters on the host. `values` is \[offset, input, output\].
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
    /// Added before the ReLU.
    pub residual: Option<&'a B::Features>,
    /// Added after it.
    pub skip: Option<&'a B::Features>,
    pub relu: bool,
}

/// Places to read a tensor at: each key's cell, plus a fraction of a cell if there are any.
pub(crate) struct Places<'a, B: Primitives> {
    pub keys: &'a B::Keys,
    pub fractions: Option<&'a [[f32; 3]]>,
}

/// A NaN stays a NaN through every method, ReLU and maximum included: it marks an overflow.
pub(crate) trait Primitives: Sized {
    /// A list of keys. Where a parameter is called a map, they are sorted and distinct.
    type Keys: Send + Sync;
    /// Which rows of a list share a key, in the list's order.
    type Groups: Send + Sync;
    type KernelMap: Send + Sync;
    type Features: Send + Sync;
    type Weights: Send + Sync;

    fn is_same(&self, other: &Self) -> bool;

    fn upload_keys(&self, keys: &[Key]) -> Result<Self::Keys>;
    fn download_keys(&self, keys: &Self::Keys) -> Result<Vec<Key>>;
    fn floor_keys(&self, keys: &Self::Keys, stride: [u32; 3]) -> Result<Self::Keys>;
    /// Every key plus every offset.
    fn spread_keys(&self, keys: &Self::Keys, offsets: &[[i32; 3]]) -> Result<Self::Keys>;
    fn join_keys(&self, first: &Self::Keys, second: &Self::Keys) -> Result<Self::Keys>;
    /// The map of `keys`, which are multiples of `stride` within `bounds`.
    fn group(
        &self,
        keys: &Self::Keys,
        bounds: Bounds,
        stride: [u32; 3],
    ) -> Result<(Self::Keys, Self::Groups)>;

    /// The map of twice the `stride` of `map`, whose cells lie within `bounds`. A back end may keep
    /// the links between the two, for their kernel maps.
    fn halve(&self, map: &Self::Keys, bounds: Bounds, stride: [u32; 3]) -> Result<Self::Keys>;

    /// Pairs each output with the input that lies at each offset from it. `reverse` is the map
    /// the other way, by the opposite offsets, if that has been built.
    fn kernel_map(
        &self,
        input_map: &Self::Keys,
        output_map: &Self::Keys,
        offsets: &[[i32; 3]],
        reverse: Option<&Self::KernelMap>,
    ) -> Result<Self::KernelMap>;
    fn download_pairs(&self, map: &Self::KernelMap) -> Result<Vec<Pair>>;

    /// `values` has one row for each of `rows`.
    fn upload_features(
        &self,
        rows: &Self::Keys,
        values: &[f32],
        width: usize,
    ) -> Result<Self::Features>;
    fn download_features(&self, features: &Self::Features) -> Result<Vec<f32>>;
    fn upload_weights(&self, weights: HostWeights) -> Result<Self::Weights>;

    fn convolve(&self, job: ConvolutionJob<Self>) -> Result<Self::Features>;
    /// An output with no input is 0.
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
    /// The row of `input` at each of `keys`, or zeros where `map` lacks it.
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
