//! Launches `kernels/rows.cu`. The operations have checked that shapes and maps agree.

use std::ffi::CStr;

use super::{
    Cuda,
    arrays::{Features, Groups, KernelMap, Keys, Rows, pitch},
    device::{Argument, Buffer},
};
use crate::sparse::{Absent, Operator, Pooling, Reduction, Result, backend::Places};

/// `CHUNK` of `kernels/matrix.cuh`.
const CHANNELS_PER_THREAD: usize = 8;

/// The kernels' `Reduction`, and its seed.
fn code(reduction: Reduction) -> (u32, u64) {
    match reduction {
        Reduction::Average => (0, 0),
        Reduction::Sum => (1, 0),
        Reduction::Max => (2, 0),
        Reduction::First => (3, 0),
        Reduction::Random { seed } => (4, seed),
    }
}

impl Cuda {
    /// Launches a kernel that fills the matrix that it takes last.
    ///
    /// # Safety
    /// `inputs` match its other parameters, and cover every row of `output`.
    pub(super) unsafe fn fill(
        &self,
        kernel: &'static CStr,
        inputs: &[&dyn Argument],
        output: Features,
    ) -> Result<Features> {
        let grid =
            self.device.grid_for(output.rows.capacity * pitch(output.width) / CHANNELS_PER_THREAD);
        // SAFETY: the caller's promise.
        unsafe { self.device.launch(kernel, grid, &[inputs, &[&output]].concat()) }?;
        Ok(output)
    }

    pub(super) fn output(&self, rows: &Rows, width: usize) -> Result<Features> {
        Features::unwritten(&self.device, rows, width, self.is_half())
    }

    pub(super) fn pool_rows(
        &self,
        input: &Features,
        map: &KernelMap,
        pooling: Pooling,
    ) -> Result<Features> {
        // SAFETY: the map leads from the input's rows.
        unsafe {
            self.fill(
                c"pool_rows",
                &[input, map, &code(pooling.into()).0],
                self.output(&map.outputs, input.width)?,
            )
        }
    }

    pub(super) fn reduce_groups(
        &self,
        input: &Features,
        groups: &Groups,
        reduction: Reduction,
    ) -> Result<Features> {
        let (reduction, seed) = code(reduction);
        // SAFETY: the groups' members are the input's rows.
        unsafe {
            self.fill(
                c"reduce_groups",
                &[input, groups, &reduction, &seed],
                self.output(&groups.groups, input.width)?,
            )
        }
    }

    pub(super) fn gather_rows(
        &self,
        input: &Features,
        map: &Keys,
        keys: &Keys,
    ) -> Result<Features> {
        // SAFETY: the input lies on the map.
        unsafe {
            self.fill(
                c"gather_rows",
                &[input, map, &keys.keys],
                self.output(&keys.rows, input.width)?,
            )
        }
    }

    pub(super) fn interpolate_rows(
        &self,
        input: &Features,
        map: &Keys,
        stride: [u32; 3],
        places: &Places<Self>,
        absent: Absent,
    ) -> Result<Features> {
        let fractions =
            places.fractions.map(|fractions| self.device.upload(fractions)).transpose()?;
        let (address, renormalize) = (
            fractions.as_ref().map_or(0, Buffer::address),
            u32::from(absent == Absent::Renormalize),
        );
        let output = self.output(&places.keys.rows, input.width)?;
        // SAFETY: the input lies on the map, and each key has a fraction if any has.
        unsafe {
            self.fill(
                c"interpolate_rows",
                &[input, map, &stride, &places.keys.keys, &address, &renormalize],
                output,
            )
        }
    }

    pub(super) fn combine_rows(
        &self,
        left: &Features,
        right: &Features,
        operator: Operator,
    ) -> Result<Features> {
        let multiply = u32::from(operator == Operator::Multiply);
        // SAFETY: both have one map and width.
        unsafe {
            self.fill(
                c"combine_rows",
                &[left, right, &multiply],
                self.output(&left.rows, left.width)?,
            )
        }
    }

    pub(super) fn concatenate_rows(&self, left: &Features, right: &Features) -> Result<Features> {
        // SAFETY: both have one map.
        unsafe {
            self.fill(
                c"concatenate_rows",
                &[left, right],
                self.output(&left.rows, left.width + right.width)?,
            )
        }
    }

    pub(super) fn relu_rows(&self, input: &Features) -> Result<Features> {
        // SAFETY: one output for each input.
        unsafe { self.fill(c"relu_rows", &[input], self.output(&input.rows, input.width)?) }
    }
}
