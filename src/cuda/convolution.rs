//! Launches `kernels/convolution_fp16.cu` and `convolution_fp32.cu`.

use super::{
    Cuda,
    arrays::{Features, upload_rows},
    device::{Argument, Buffer},
};
use crate::sparse::{
    Result,
    backend::{ConvolutionJob, HostWeights},
};

// As in `kernels/convolution.cuh`.
const THREADS: usize = 128;
const TILE_ROWS: usize = 64;
const NO_MATRIX: [u64; 3] = [0; 3];

pub struct Weights {
    values: Buffer,
    bias: Buffer,
    outputs: usize,
}

/// The kernels' `ConvolutionJob`.
struct Job<'a> {
    job: &'a ConvolutionJob<'a, Cuda>,
    output: &'a Features,
}

impl Argument for Job<'_> {
    fn words(&self) -> Vec<u64> {
        let ConvolutionJob { input, concatenated, weights, map, residual, relu } = *self.job;
        let optional = |matrix: Option<&Features>| matrix.map_or(NO_MATRIX.into(), Features::words);
        let layer = vec![weights.values.address(), weights.bias.address(), relu.into()];
        [
            input.words(),
            optional(concatenated),
            optional(residual),
            self.output.words(),
            map.words(),
            layer,
        ]
        .concat()
    }
}

impl Cuda {
    pub(super) fn pack_weights(&self, host: &HostWeights) -> Result<Weights> {
        Ok(Weights {
            values: upload_rows(&self.device, host.values, host.outputs, self.is_half())?,
            bias: upload_rows(&self.device, host.bias, host.outputs, false)?,
            outputs: host.outputs,
        })
    }

    pub(super) fn launch_convolution(&self, job: &ConvolutionJob<Self>) -> Result<Features> {
        let (kernel, panel) =
            if self.is_half() { (c"convolve_fp16", 64) } else { (c"convolve_fp32", 32) };
        let output = self.output(&job.map.outputs, job.weights.outputs)?;
        let tasks = output.rows.capacity.div_ceil(TILE_ROWS) * output.width.div_ceil(panel);
        // SAFETY: the operation has checked that map, weights, inputs and residual fit each other.
        unsafe {
            self.device.launch(
                kernel,
                self.device.grid(tasks, THREADS),
                &[&Job { job, output: &output }],
            )
        }?;
        Ok(output)
    }
}
