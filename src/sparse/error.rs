use super::limits::{BATCH_RANGE, COORDINATE_RANGE, LONGEST_REACH};

/// The result of a sparse operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a sparse operation was refused or failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operands belong to different coordinate managers.
    #[error(
        "{operation}: the operands have different coordinate managers; create them with the same \
         manager"
    )]
    DifferentManagers {
        /// The name of the operation.
        operation: &'static str,
    },
    /// A tensor or key was used after its manager's [`clear`](super::CoordinateManager::clear).
    #[error(
        "{operation}: the coordinate manager was cleared after this operand was created; create \
         the operand again"
    )]
    Cleared {
        /// The name of the operation.
        operation: &'static str,
    },
    /// An operand has the wrong tensor stride.
    #[error("{operation}: different strides: expected {expected:?}, found {found:?}")]
    DifferentStrides {
        /// The name of the operation.
        operation: &'static str,
        /// The stride that the operation needs.
        expected: [u32; 3],
        /// The operand's stride.
        found: [u32; 3],
    },
    /// An operand has the wrong number of channels.
    #[error("{operation}: different widths: expected {expected} channels, found {found}")]
    DifferentWidths {
        /// The name of the operation.
        operation: &'static str,
        /// The number of channels that the operation needs.
        expected: usize,
        /// The operand's number of channels.
        found: usize,
    },
    /// The operands are on different coordinate maps, but the operation needs them on the same map.
    #[error(
        "{operation}: the operands are on different coordinate maps; create them with the same \
         map key"
    )]
    DifferentMaps {
        /// The name of the operation.
        operation: &'static str,
    },
    /// A layer and a tensor belong to different back ends.
    #[error(
        "the layer and the tensor belong to different back ends; create both with the same back end"
    )]
    DifferentBackends,
    /// A slice has the wrong length.
    #[error("{what}: expected {expected} values, found {found}")]
    WrongLength {
        /// The name of the slice.
        what: &'static str,
        /// The length that the operation needs.
        expected: usize,
        /// The slice's length.
        found: usize,
    },
    /// A coordinate is outside [`BATCH_RANGE`] or [`COORDINATE_RANGE`].
    #[error(
        "coordinate {0:?} is out of range: the batch must lie in {BATCH_RANGE:?} and x, y and z \
         in {COORDINATE_RANGE:?}; move the origin or use larger voxels"
    )]
    OutOfRange([i64; 4]),
    /// A stride or kernel offset is longer than 65,536 cells.
    #[error(
        "a stride or kernel offset spans {0} cells, which is past the limit of {LONGEST_REACH}; \
         use a smaller stride, dilation or kernel"
    )]
    TooFar(i64),
    /// An argument is invalid. The text says which one, and why.
    #[error("{0}")]
    Invalid(String),
    /// A value was too large for half precision.
    #[error("a value overflowed fp16, which holds at most 65504; use precision fp32")]
    Overflow,
    /// The back end cannot be used on this machine.
    #[error("{0}")]
    Unavailable(String),
    /// The device failed or ran out of memory.
    #[error("{0}")]
    Device(String),
}

impl Error {
    pub(crate) fn wrong_result(what: &str) -> Self {
        Self::Device(format!("the GPU gave {what}; check its driver and hardware, or use the CPU"))
    }
}

pub(crate) fn invalid<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(reason.into()))
}

pub(crate) fn check_length(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::WrongLength { what, expected, found }) }
}

pub(crate) fn check_width(operation: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        Ok(())
    } else {
        Err(Error::DifferentWidths { operation, expected, found })
    }
}

pub(crate) fn check_stride(
    operation: &'static str,
    expected: [u32; 3],
    found: [u32; 3],
) -> Result<()> {
    if expected == found {
        Ok(())
    } else {
        Err(Error::DifferentStrides { operation, expected, found })
    }
}
