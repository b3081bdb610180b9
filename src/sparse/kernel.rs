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

/// One entry of a kernel map. The input row's cell is the output row's cell plus a kernel offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    /// An index into [`Kernel::offsets`].
    pub offset: usize,
    /// A row of the output map.
    pub output: usize,
    /// A row of the input map.
    pub input: usize,
}

/// The shape of a convolution or pooling: the offsets of the cells that it reads around each
/// output, its stride and its dilation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kernel {
    offsets: Vec<[i32; 3]>,
    stride: [u32; 3],
    dilation: [u32; 3],
}

impl Kernel {
    /// A full box of offsets, in which x varies fastest. An axis of odd size is centred on 0. An
    /// axis of even size starts at 0.
    pub fn cube(size: impl Into<PerAxis>) -> Result<Self> {
        let [xs, ys, zs] = size.into().positive("kernel size")?.map(|size| {
            let first = if size % 2 == 1 { -(size as i32 / 2) } else { 0 };
            first..first + size as i32
        });
        let rows = zs.flat_map(|z| ys.clone().map(move |y| (y, z)));
        Self::custom(rows.flat_map(|(y, z)| xs.clone().map(move |x| [x, y, z])))
    }

    /// A cross of offsets along the three axes. Every size must be odd.
    ///
    /// The centre comes first, and then the offsets along x, y and z. With `r = size / 2`, each
    /// axis has the order `1..=r` followed by `-r..=-1`.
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

    /// A kernel with 1 to 4,096 distinct offsets of your choice, in the order of their weights.
    pub fn custom(offsets: impl IntoIterator<Item = [i32; 3]>) -> Result<Self> {
        let offsets: Vec<_> = offsets.into_iter().take(MAX_OFFSETS + 1).collect();
        if !(1..=MAX_OFFSETS).contains(&offsets.len()) {
            return invalid(format!("a kernel must have 1 to {MAX_OFFSETS} offsets"));
        }
        offsets.iter().flatten().try_for_each(|&cells| checked_reach(cells.into()).map(drop))?;
        let mut seen = HashSet::new();
        if let Some(twice) = offsets.iter().find(|&offset| !seen.insert(offset)) {
            return invalid(format!(
                "the kernel offset {twice:?} is listed twice; list each offset only once"
            ));
        }
        Ok(Self { offsets, stride: [1; 3], dilation: [1; 3] })
    }

    /// Makes the output `stride` times coarser than the input, or finer when transposed.
    pub fn with_stride(self, stride: impl Into<PerAxis>) -> Result<Self> {
        Ok(Self { stride: stride.into().positive("stride")?, ..self })
    }

    /// Multiplies the offsets by `dilation`.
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

    /// The dilated offsets, in cells of stride 1. `tensor_stride` is the stride of the finer of the
    /// input and the output.
    pub(crate) fn offsets_at(&self, tensor_stride: [u32; 3]) -> Result<Vec<[i32; 3]>> {
        let scale = |offset: &[i32; 3], axis: usize| {
            let step = i64::from(self.dilation[axis]) * i64::from(tensor_stride[axis]);
            checked_reach(i64::from(offset[axis]) * step)
        };
        let scaled = |offset| Ok([scale(offset, 0)?, scale(offset, 1)?, scale(offset, 2)?]);
        self.offsets.iter().map(scaled).collect()
    }
}
