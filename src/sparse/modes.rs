//! The choices that operations take, which back ends know too.

/// How the rows that fall into one cell become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean.
    Average,
    /// Their sum.
    Sum,
    /// The largest value of each channel.
    Max,
    /// The one that was given first.
    First,
    /// One of them, picked at random; a seed picks the same rows on every back end.
    Random {
        /// Any number.
        seed: u64,
    },
}

/// How the inputs under a kernel become one output. Absent cells do not count, and an output
/// with no input at all is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The mean of the inputs present.
    Average,
    /// Their sum.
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
    /// Their sum.
    Add,
    /// Their product.
    Multiply,
}

/// What interpolation does about corners that the tensor does not have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Absent {
    /// They count as zeros, as in MinkowskiEngine.
    Zero,
    /// The weights of the others are divided by their sum plus 1e-8, as in TorchSparse.
    Renormalize,
}
