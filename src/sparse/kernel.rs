use std::{array, collections::HashSet};

use super::{Result, coordinate::checked_reach, error::invalid};

const MAX_OFFSETS: usize = 4096;

/// A size, stride or dilation: one number for all axes, or `[x, y, z]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PerAxis([u32; 3]);

impl From<u32> for PerAxis {
    fn from(all: u32) -> Self {
        Self([all; 3])
    }
}

impl From<[u32; 3]> for PerAxis {
    fn from(each: [u32; 3]) -> Self {
        Self(each)
    }
}

impl PerAxis {
    pub(crate) fn positive(self, what: &str) -> Result<[u32; 3]> {
        if self.0.contains(&0) {
            return invalid(format!("a {what} must be at least 1 on every axis, not {:?}", self.0));
        }
        self.0.iter().try_for_each(|&cells| checked_reach(cells.into()).map(drop))?;
        Ok(self.0)
    }
}

/// One entry of a kernel map: the input row lies at the kernel's offset from the output row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    /// An index into [`Kernel::offsets`].
    pub offset: usize,
    /// A row of the output map.
    pub output: usize,
    /// A row of the input map.
    pub input: usize,
}

/// The cells that a convolution or pooling reads around each output, and its stride.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kernel {
    offsets: Vec<[i32; 3]>,
    stride: [u32; 3],
    dilation: [u32; 3],
}

impl Kernel {
    /// A full box, with x running fastest. An odd axis is centred; an even one begins at 0.
    pub fn cube(size: impl Into<PerAxis>) -> Result<Self> {
        let [xs, ys, zs] = size.into().positive("kernel size")?.map(|size| {
            let first = if size % 2 == 1 { -(size as i32 / 2) } else { 0 };
            first..first + size as i32
        });
        let rows = zs.flat_map(|z| ys.clone().map(move |y| (y, z)));
        Self::custom(rows.flat_map(|(y, z)| xs.clone().map(move |x| [x, y, z])))
    }

    /// The centre and the cells along each axis: for x, then y, then z, `1..=r` and then `-r..=-1`.
    pub fn cross(size: impl Into<PerAxis>) -> Result<Self> {
        let size = size.into().positive("kernel size")?;
        if size.iter().any(|size| size % 2 == 0) {
            return invalid(format!("a cross of size {size:?} has no centre; use odd sizes"));
        }
        let arms = (0..3).flat_map(|axis| {
            let radius = size[axis] as i32 / 2;
            let steps = (1..=radius).chain(-radius..0);
            steps.map(move |step| array::from_fn(|other| if other == axis { step } else { 0 }))
        });
        Self::custom([[0; 3]].into_iter().chain(arms))
    }

    /// Any 1 to 4,096 distinct offsets, in the order of their weights.
    pub fn custom(offsets: impl IntoIterator<Item = [i32; 3]>) -> Result<Self> {
        let offsets: Vec<_> = offsets.into_iter().take(MAX_OFFSETS + 1).collect();
        if !(1..=MAX_OFFSETS).contains(&offsets.len()) {
            return invalid(format!("a kernel must have 1 to {MAX_OFFSETS} offsets"));
        }
        offsets.iter().flatten().try_for_each(|&cells| checked_reach(cells.into()).map(drop))?;
        let mut seen = HashSet::new();
        if let Some(twice) = offsets.iter().find(|&offset| !seen.insert(offset)) {
            return invalid(format!("the kernel offset {twice:?} is listed twice"));
        }
        Ok(Self { offsets, stride: [1; 3], dilation: [1; 3] })
    }

    /// Makes the output `stride` times coarser than the input, or finer when transposed.
    pub fn with_stride(self, stride: impl Into<PerAxis>) -> Result<Self> {
        Ok(Self { stride: stride.into().positive("stride")?, ..self })
    }

    /// Spreads the offsets `dilation` times as far apart.
    pub fn with_dilation(self, dilation: impl Into<PerAxis>) -> Result<Self> {
        Ok(Self { dilation: dilation.into().positive("dilation")?, ..self })
    }

    /// The offsets before dilation, in the order of their weights.
    pub fn offsets(&self) -> &[[i32; 3]] {
        &self.offsets
    }

    /// The stride along each axis.
    pub fn stride(&self) -> [u32; 3] {
        self.stride
    }

    /// The dilation along each axis.
    pub fn dilation(&self) -> [u32; 3] {
        self.dilation
    }

    /// The offsets in cells of stride 1, where the finer of the two tensors has `tensor_stride`.
    pub(crate) fn offsets_at(&self, tensor_stride: [u32; 3]) -> Result<Vec<[i32; 3]>> {
        let scale = |offset: &[i32; 3], axis: usize| {
            let step = i64::from(self.dilation[axis]) * i64::from(tensor_stride[axis]);
            checked_reach(i64::from(offset[axis]) * step)
        };
        let scaled = |offset| Ok([scale(offset, 0)?, scale(offset, 1)?, scale(offset, 2)?]);
        self.offsets.iter().map(scaled).collect()
    }
}
