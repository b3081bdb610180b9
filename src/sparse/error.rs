use super::limits::{BATCH_RANGE, COORDINATE_RANGE, LONGEST_REACH};

/// The result of a sparse operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a sparse operation was refused or failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operands belong to different coordinate managers.
    #[error("{operation}: the operands have different coordinate managers; make them with one")]
    DifferentManagers {
        /// What was attempted.
        operation: &'static str,
    },
    /// A tensor or key outlived [`clear`](super::CoordinateManager::clear).
    #[error("{operation}: the coordinate manager was cleared after this operand was made")]
    Cleared {
        /// What was attempted.
        operation: &'static str,
    },
    /// An operand has the wrong tensor stride.
    #[error("{operation}: different strides: expected {expected:?}, found {found:?}")]
    DifferentStrides {
        /// What was attempted.
        operation: &'static str,
        /// The stride that would fit.
        expected: [u32; 3],
        /// The operand's stride.
        found: [u32; 3],
    },
    /// An operand has the wrong number of channels.
    #[error("{operation}: different widths: expected {expected} channels, found {found}")]
    DifferentWidths {
        /// What was attempted.
        operation: &'static str,
        /// The width that would fit.
        expected: usize,
        /// The operand's width.
        found: usize,
    },
    /// The operands must share one coordinate map, and do not.
    #[error("{operation}: the operands lie on different coordinate maps; make them on one key")]
    DifferentMaps {
        /// What was attempted.
        operation: &'static str,
    },
    /// A layer was made for another back end than the tensor's.
    #[error("the layer was made for another back end than this tensor's; give both the same one")]
    DifferentBackends,
    /// A slice has the wrong length.
    #[error("{what}: expected {expected} values, found {found}")]
    WrongLength {
        /// Which slice.
        what: &'static str,
        /// The length that would fit.
        expected: usize,
        /// Its length.
        found: usize,
    },
    /// A coordinate does not fit a packed key.
    #[error(
        "coordinate {0:?} is out of range: the batch must lie in {BATCH_RANGE:?} and x, y and z \
         in {COORDINATE_RANGE:?}; move the origin or use larger voxels"
    )]
    OutOfRange([i64; 4]),
    /// A stride or kernel offset is too long for a packed key.
    #[error("a stride or kernel offset spans {0} cells, past the limit of {LONGEST_REACH}")]
    TooFar(i64),
    /// An argument makes no sense; the text says which and why.
    #[error("{0}")]
    Invalid(String),
    /// A value left the range of half precision.
    #[error("a value overflowed fp16, whose largest is 65504; use precision fp32")]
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
