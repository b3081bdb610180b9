//! Launches `kernels/convolution_fp16.cu` and `convolution_fp32.cu`.

use super::{
    Cuda, arguments,
    arrays::{CHANNEL_BLOCK, Features, upload_rows},
    buffer::Buffer,
    kernel_maps, kernels,
};
use crate::sparse::{
    Result,
    backend::{ConvolutionJob, HostWeights},
    scan::{CLASS_BLOCK, Prediction},
};

// These must match the constants in `kernels/`.
const TILE_ROWS: usize = 64;
const NARROW_PANEL: usize = 64;

pub struct Weights {
    values: Buffer<u8>,
    bias: Buffer<f32>,
    outputs: usize,
}

/// The classifier's results, with one entry for each voxel.
pub struct Classified {
    pub predictions: Buffer<Prediction>,
    pub distributions: Buffer<u8>,
    /// The size of one voxel's distribution, in bytes.
    pub pitch: usize,
}

fn argument<'a>(
    job: &ConvolutionJob<'a, Cuda>,
    output: &'a Features,
    blocks_to_fill: usize,
) -> arguments::ConvolutionJob<'a> {
    let ConvolutionJob { input, concatenated, weights, map, residual, skip, relu } = *job;
    arguments::ConvolutionJob {
        input,
        concatenated,
        residual,
        skip,
        output,
        map,
        weights: &weights.values,
        bias: &weights.bias,
        relu,
        blocks_to_fill: blocks_to_fill as u32,
    }
}

impl Cuda {
    pub(super) fn pack_weights(&self, host: &HostWeights) -> Result<Weights> {
        // The kernel also reads a row of weights for each padding channel of the input, so rows of
        // zeros are appended.
        let padded = [host.values, &vec![0.0; CHANNEL_BLOCK * host.outputs]].concat();
        Ok(Weights {
            values: upload_rows(&self.device, &padded, host.outputs, self.is_half())?,
            bias: upload_rows(&self.device, host.bias, host.outputs, false)?.view(0),
            outputs: host.outputs,
        })
    }

    pub(super) fn launch_convolution(&self, job: &ConvolutionJob<Self>) -> Result<Features> {
        let device = &self.device;
        kernel_maps::order(device, job.map)?;
        let output = self.output(&job.map.outputs, job.weights.outputs)?;
        let launcher = match self.is_half() {
            true if output.width > NARROW_PANEL => kernels::convolve_wide_fp16,
            true => kernels::convolve_fp16,
            false => kernels::convolve_fp32,
        };
        let tasks = output.rows.capacity.div_ceil(TILE_ROWS) * output.width.div_ceil(CHANNEL_BLOCK);
        // SAFETY: the calling operation has checked that the shapes of the map, the weights, the
        // inputs and the residual match.
        unsafe {
            launcher(
                device,
                device.blocks_for_tasks(tasks),
                &argument(job, &output, self.blocks_to_fill),
            )
        }?;
        Ok(output)
    }

    pub(super) fn launch_classifier(&self, job: &ConvolutionJob<Self>) -> Result<Classified> {
        let device = &self.device;
        let rows = &job.map.outputs;
        let pitch = job.weights.outputs.next_multiple_of(CLASS_BLOCK);
        let predictions = device.buffer(rows.capacity)?;
        let distributions = device.buffer(rows.capacity * pitch)?;
        let shape = Features {
            values: device.buffer(0)?,
            rows: rows.clone(),
            width: job.weights.outputs,
            is_half: false,
        };
        let launcher = if self.is_half() { kernels::classify_fp16 } else { kernels::classify_fp32 };
        let blocks = device.blocks_for_tasks(rows.capacity.div_ceil(TILE_ROWS));
        // SAFETY: the caller has checked the shapes, as for a convolution. The kernel writes only
        // the predictions and distributions, so `shape` needs no memory for values.
        unsafe {
            launcher(device, blocks, &argument(job, &shape, 0), &predictions, &distributions)
        }?;
        Ok(Classified { predictions, distributions, pitch })
    }
}
