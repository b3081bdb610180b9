//! Launches `kernels/rows.cu`. The operations have checked that shapes and maps agree.

use super::{
    Cuda,
    arrays::{Features, Groups, KernelMap, Keys, Rows, pitch},
    device::Device,
    kernels,
    launch::Nullable,
};
use crate::sparse::{Absent, Operator, Pooling, Reduction, Result, backend::Places};

/// `CHUNK` of `kernels/matrix.cuh`.
const CHANNELS_PER_THREAD: usize = 8;

impl Cuda {
    pub(super) fn output(&self, rows: &Rows, width: usize) -> Result<Features> {
        Features::unwritten(&self.device, rows, width, self.is_half())
    }

    /// A new matrix. `launch` gets it, and the blocks for a kernel that fills it.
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
        // SAFETY: the map leads from the input's rows.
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
        // SAFETY: the groups' members are the input's rows.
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
        // SAFETY: the input lies on the map.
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
        // SAFETY: the input lies on the map, and each key has a fraction if any has.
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
        // SAFETY: both have one map and width.
        self.fill(&left.rows, left.width, |device, blocks, output| unsafe {
            kernels::combine_rows(device, blocks, left, right, &multiply, output)
        })
    }

    pub(super) fn concatenate_rows(&self, left: &Features, right: &Features) -> Result<Features> {
        // SAFETY: both have one map.
        self.fill(&left.rows, left.width + right.width, |device, blocks, output| unsafe {
            kernels::concatenate_rows(device, blocks, left, right, output)
        })
    }

    pub(super) fn relu_rows(&self, input: &Features) -> Result<Features> {
        // SAFETY: one output for each input.
        self.fill(&input.rows, input.width, |device, blocks, output| unsafe {
            kernels::relu_rows(device, blocks, input, output)
        })
    }
}
