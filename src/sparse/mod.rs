//! Sparse tensors and their operations, with MinkowskiEngine's semantics, on a CPU or a GPU.
//!
//! A [`CoordinateManager`] owns coordinate maps and the kernel maps between them, on one
//! [`Backend`]. A [`SparseTensor`] holds features on one of those coordinate maps. A
//! [`TensorField`] holds features at points with continuous coordinates.
//!
//! A tensor's rows are always sorted by (batch, x, y, z). On one back end, the same input always
//! gives the same result, bit for bit.
//!
//! ```
//! use sparseg::sparse::*;
//!
//! let cpu = Cpu::new(None)?;
//! let manager = CoordinateManager::new(&cpu);
//! let points = [[0.5, 0.5, 0.5], [0.7, 0.2, 0.1], [1.5, 0.5, 0.5]].map(|xyz| Point::new(0, xyz));
//! let field = TensorField::new(&manager, &points, &[1.0, 3.0, 10.0], 1)?;
//!
//! let sum_of_neighbours = Convolution::new(&cpu, Kernel::cube(3)?, [1, 1], &[1.0; 27], None)?;
//! let voxels = field.quantize(Reduction::Average)?.convolve(&sum_of_neighbours)?;
//! assert_eq!(voxels.slice(&field)?.features()?, [12.0, 12.0, 12.0]);
//! # Ok::<(), Error>(())
//! ```

pub(crate) mod backend;
mod combine;
mod convolution;
pub(crate) mod coordinate;
mod dense;
pub(crate) mod encoding;
mod error;
mod field;
mod kernel;
mod limits;
mod manager;
mod modes;
mod pooling;
pub(crate) mod recycler;
pub(crate) mod scan;
mod tensor;

pub use backend::{Backend, Precision};
pub use convolution::{Convolution, Fusion};
pub use coordinate::Coordinate;
pub use dense::Dense;
pub use error::{Error, Result};
pub use field::{Point, TensorField};
pub use kernel::{Kernel, Pair, PerAxis};
pub use limits::{BATCH_RANGE, COORDINATE_RANGE};
pub use manager::{CoordinateManager, MapKey, Statistics};
pub use modes::{Absent, Operator, Pooling, Reduction};
pub use tensor::SparseTensor;

// These are re-exported only so that users need a single import. No code in this module depends on
// a particular back end.
pub use crate::{
    cpu::{Cpu, DotProduct, InstructionSet},
    cuda::Cuda,
};
