//! The enums that select the variant of an operation. The back ends use them too.

/// How several rows in the same cell are merged into one row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The mean of the rows.
    Average,
    /// The sum of the rows.
    Sum,
    /// The largest value of each channel.
    Max,
    /// The row that was given first.
    First,
    /// One row, picked at random. The same seed picks the same rows on every back end.
    Random {
        /// The seed of the random choice. Any value is valid.
        seed: u64,
    },
}

/// How the inputs under a kernel are merged into one output. Cells that the tensor does not have
/// are ignored. An output with no inputs is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The mean of the inputs that are present.
    Average,
    /// The sum of the inputs.
    Sum,
    /// The largest value of each channel.
    Max,
}

impl From<Pooling> for Reduction {
    fn from(pooling: Pooling) -> Self {
        match pooling {
            Pooling::Average => Self::Average,
            Pooling::Sum => Self::Sum,
            Pooling::Max => Self::Max,
        }
    }
}

/// How two values are combined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operator {
    /// The sum of the values.
    Add,
    /// The product of the values.
    Multiply,
}

/// How interpolation treats a surrounding cell that the tensor does not have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Absent {
    /// A missing cell counts as zeros, as in MinkowskiEngine.
    Zero,
    /// A missing cell is left out. The weights of the remaining cells are divided by their sum plus
    /// 1e-8, as in TorchSparse.
    Renormalize,
}
