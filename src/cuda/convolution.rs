//! Launches `kernels/convolution_fp16.cu` and `convolution_fp32.cu`.

use super::{
    Cuda,
    arrays::{CHANNEL_BLOCK, Features, upload_rows},
    device::{Argument, Buffer},
};
use crate::sparse::{
    Result,
    backend::{ConvolutionJob, HostWeights},
    scan::{CLASS_BLOCK, Prediction},
};

// As in `kernels/convolution.cuh`.
const THREADS: usize = 128;
const TILE_ROWS: usize = 64;
const NARROW_PANEL: usize = 64;
const NO_MATRIX: [u64; 3] = [0; 3];
/// So that one can multiply while another waits for its copies.
const BLOCKS_TO_FILL_A_MULTIPROCESSOR: usize = 2;

pub struct Weights {
    values: Buffer,
    bias: Buffer,
    outputs: usize,
}

/// For each row that the classifier's convolution would have.
pub struct Classified {
    pub predictions: Buffer,
    pub distributions: Buffer,
    /// The bytes of one distribution.
    pub pitch: usize,
}

/// The kernels' `ConvolutionJob`.
struct Job<'a> {
    job: &'a ConvolutionJob<'a, Cuda>,
    /// As a `Matrix`.
    output: Vec<u64>,
    blocks_to_fill: usize,
}

impl Argument for Job<'_> {
    fn words(&self) -> Vec<u64> {
        let ConvolutionJob { input, concatenated, weights, map, residual, relu } = *self.job;
        let optional = |matrix: Option<&Features>| matrix.map_or(NO_MATRIX.into(), Features::words);
        let options = u64::from(relu) | (self.blocks_to_fill as u64) << 32;
        let layer = vec![weights.values.address(), weights.bias.address(), options];
        [
            input.words(),
            optional(concatenated),
            optional(residual),
            self.output.clone(),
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
        let output = self.output(&job.map.outputs, job.weights.outputs)?;
        let kernel = match self.is_half() {
            true if output.width > NARROW_PANEL => c"convolve_wide_fp16",
            true => c"convolve_fp16",
            false => c"convolve_fp32",
        };
        let most_tasks =
            output.rows.capacity.div_ceil(TILE_ROWS) * output.width.div_ceil(CHANNEL_BLOCK);
        let blocks_to_fill = BLOCKS_TO_FILL_A_MULTIPROCESSOR * self.device.context.multiprocessors;
        let job = Job { job, output: output.words(), blocks_to_fill };
        // SAFETY: the operation has checked that map, weights, inputs and residual fit each other.
        unsafe { self.device.launch(kernel, self.device.grid(most_tasks, THREADS), &[&job]) }?;
        Ok(output)
    }

    pub(super) fn launch_classifier(&self, job: &ConvolutionJob<Self>) -> Result<Classified> {
        let (rows, kernel) =
            (&job.map.outputs, if self.is_half() { c"classify_fp16" } else { c"classify_fp32" });
        let predictions = self.device.buffer::<Prediction>(rows.capacity)?;
        let pitch = job.weights.outputs.next_multiple_of(CLASS_BLOCK);
        let distributions = self.device.buffer::<u8>(rows.capacity * pitch)?;
        let output = vec![0, rows.count.address(), job.weights.outputs as u64];
        let grid = self.device.grid(rows.capacity.div_ceil(TILE_ROWS), THREADS);
        // SAFETY: as for a convolution, and the kernel writes the predictions, not the output.
        unsafe {
            self.device.launch(
                kernel,
                grid,
                &[&Job { job, output, blocks_to_fill: 0 }, &predictions, &distributions],
            )
        }?;
        Ok(Classified { predictions, distributions, pitch })
    }
}
