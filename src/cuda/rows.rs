//! Launches the kernels of `kernels/rows.cu`. The calling operations have already checked that the
//! shapes and maps match.

use super::{
    Cuda,
    arrays::{Features, Groups, KernelMap, Keys, Rows, pitch},
    device::Device,
    kernels,
    launch::Nullable,
};
use crate::sparse::{Absent, Operator, Pooling, Reduction, Result, backend::Places};

/// This must match `CHUNK` in `kernels/matrix.cuh`.
const CHANNELS_PER_THREAD: usize = 8;

impl Cuda {
    pub(super) fn output(&self, rows: &Rows, width: usize) -> Result<Features> {
        Features::unwritten(&self.device, rows, width, self.is_half())
    }

    /// Allocates a matrix, and calls `launch` to fill it. `launch` gets the number of blocks to
    /// use, and the matrix.
    pub(super) fn fill(
        &self,
        rows: &Rows,
        width: usize,
        launch: impl FnOnce(&Device, usize, &Features) -> Result<()>,
    ) -> Result<Features> {
        let output = self.output(rows, width)?;
        let blocks = self.device.blocks_for(rows.capacity * pitch(width) / CHANNELS_PER_THREAD);
        launch(&self.device, blocks, &output).map(|()| output)
    }

    pub(super) fn pool_rows(
        &self,
        input: &Features,
        map: &KernelMap,
        pooling: Pooling,
    ) -> Result<Features> {
        let reduction = Reduction::from(pooling).into();
        // SAFETY: every input row in `map` is a row of `input`.
        self.fill(&map.outputs, input.width, |device, blocks, output| unsafe {
            kernels::pool_rows(device, blocks, input, map, &reduction, output)
        })
    }

    pub(super) fn reduce_groups(
        &self,
        input: &Features,
        groups: &Groups,
        reduction: Reduction,
    ) -> Result<Features> {
        let seed = if let Reduction::Random { seed } = reduction { seed } else { 0 };
        // SAFETY: every member of `groups` is a row of `input`.
        self.fill(&groups.groups, input.width, |device, blocks, output| unsafe {
            kernels::reduce_groups(device, blocks, input, groups, &reduction.into(), &seed, output)
        })
    }

    pub(super) fn gather_rows(
        &self,
        input: &Features,
        map: &Keys,
        keys: &Keys,
    ) -> Result<Features> {
        // SAFETY: `input` has a row for each key of `map`.
        self.fill(&keys.rows, input.width, |device, blocks, output| unsafe {
            kernels::gather_rows(device, blocks, input, map, &keys.keys, output)
        })
    }

    pub(super) fn interpolate_rows(
        &self,
        input: &Features,
        map: &Keys,
        stride: [u32; 3],
        &Places { keys, fractions }: &Places<Self>,
        absent: Absent,
    ) -> Result<Features> {
        let fractions = fractions.map(|fractions| self.device.upload(fractions)).transpose()?;
        let fractions = &Nullable(fractions.as_ref());
        let renormalize = &u32::from(absent == Absent::Renormalize);
        // SAFETY: `input` has a row for each key of `map`, and `fractions` is null or has an entry
        // for each of `keys`.
        self.fill(&keys.rows, input.width, |device, blocks, output| unsafe {
            kernels::interpolate_rows(
                device,
                blocks,
                input,
                map,
                &stride,
                &keys.keys,
                fractions,
                renormalize,
                output,
            )
        })
    }

    pub(super) fn combine_rows(
        &self,
        left: &Features,
        right: &Features,
        operator: Operator,
    ) -> Result<Features> {
        let multiply = u32::from(operator == Operator::Multiply);
        // SAFETY: `left` and `right` have the same map and the same width.
        self.fill(&left.rows, left.width, |device, blocks, output| unsafe {
            kernels::combine_rows(device, blocks, left, right, &multiply, output)
        })
    }

    pub(super) fn concatenate_rows(&self, left: &Features, right: &Features) -> Result<Features> {
        // SAFETY: `left` and `right` have the same map.
        self.fill(&left.rows, left.width + right.width, |device, blocks, output| unsafe {
            kernels::concatenate_rows(device, blocks, left, right, output)
        })
    }

    pub(super) fn relu_rows(&self, input: &Features) -> Result<Features> {
        // SAFETY: `output` has the same shape as `input`.
        self.fill(&input.rows, input.width, |device, blocks, output| unsafe {
            kernels::relu_rows(device, blocks, input, output)
        })
    }
}
