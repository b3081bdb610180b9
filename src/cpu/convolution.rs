//! Packs a layer's weights into panels, and shares a convolution's tiles and panels among threads.
#![allow(unsafe_code)]

use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering},
};

use rayon::prelude::*;

use super::{
    Cpu, InstructionSet,
    buffer::{CacheLine, Memory, zeroed_lines},
    features::{Features, TILE_ROWS},
    microkernel::{self, Task},
};
use crate::sparse::backend::{CHANNEL_BLOCK, ConvolutionJob, HostWeights, pitch};

pub struct Weights {
    panels: Vec<Panel>,
    bias: Vec<f32>,
    offsets: usize,
    inputs: usize,
    outputs: usize,
    instructions: InstructionSet,
}

/// The weights of a range of output channels: \[offset, input channel, channel of the panel\].
struct Panel {
    channels: Range<usize>,
    values: Vec<CacheLine>,
}

impl Weights {
    pub fn pack(host: &HostWeights, instructions: InstructionSet) -> Self {
        let HostWeights { inputs, outputs, values, bias } = *host;
        let (blocks, rows) = (pitch(outputs) / CHANNEL_BLOCK, values.len() / outputs);
        let count = pitch(outputs).div_ceil(microkernel::widest_panel(instructions));
        let edge = |panel: usize| panel * blocks / count * CHANNEL_BLOCK;
        let pack_panel = |channels: Range<usize>| {
            let mut lines = zeroed_lines(rows * channels.len() * size_of::<f32>());
            let packed = bytemuck::cast_slice_mut::<_, f32>(&mut lines).chunks_mut(channels.len());
            for (packed, row) in packed.zip(values.chunks(outputs)) {
                packed.iter_mut().zip(&row[channels.start..]).for_each(|(to, from)| *to = *from);
            }
            Panel { channels, values: lines }
        };
        let panels = (0..count).map(|panel| pack_panel(edge(panel)..edge(panel + 1))).collect();
        let mut bias = bias.to_vec();
        bias.resize(pitch(outputs), 0.0);
        Self { panels, bias, offsets: rows / inputs, inputs, outputs, instructions }
    }
}

struct SharedOutput(*mut f32);

// SAFETY: each task writes only its own tile and panel through the pointer.
unsafe impl Sync for SharedOutput {}

impl SharedOutput {
    fn at(&self, index: usize) -> *mut f32 {
        self.0.wrapping_add(index)
    }
}

pub fn convolve(memory: &Memory, job: &ConvolutionJob<Cpu>) -> Features {
    let ConvolutionJob { weights, map, .. } = *job;
    let inputs: Vec<_> = [job.input].into_iter().chain(job.concatenated).collect();
    assert!(inputs.iter().all(|input| input.rows == map.input_rows));
    assert_eq!(inputs.iter().map(|input| input.width).sum::<usize>(), weights.inputs);
    assert_eq!(map.offsets, weights.offsets);

    let mut output = Features::unwritten(memory, map.output_rows, weights.outputs);
    let (pitch, shared) = (output.pitch(), SharedOutput(output.values.as_mut_ptr()));
    share_out(map.tiles.len() * weights.panels.len(), |index| {
        let (tile, panel) =
            (index / weights.panels.len(), &weights.panels[index % weights.panels.len()]);
        let start = tile * TILE_ROWS * pitch + panel.channels.start;
        let task = Task {
            tile: &map.tiles[tile],
            rows: TILE_ROWS.min(map.output_rows - tile * TILE_ROWS),
            inputs: &inputs,
            weights: bytemuck::cast_slice(&panel.values),
            bias: &weights.bias[panel.channels.clone()],
            residual: job.residual.map(|residual| &residual.values[start..]),
            output: shared.at(start),
            pitch,
            relu: job.relu,
        };
        // SAFETY: `Cpu` checked the instruction set, the assertions above tie the map to the
        // inputs and weights, and each index, and so each tile and panel, comes up once.
        unsafe { microkernel::run(weights.instructions, &task) };
    });
    output
}

/// Calls `work` once for each index. Tasks differ in cost, so threads take them as they get free,
/// in runs that shrink towards the end: neighbouring tiles read the same inputs.
fn share_out(count: usize, work: impl Fn(usize) + Sync) {
    let (threads, next) = (rayon::current_num_threads(), AtomicUsize::new(0));
    let run_end = |start: usize| start + (count - start).div_ceil(4 * threads);
    (0..threads.min(count)).into_par_iter().for_each(|_| {
        let claim = |start| (start < count).then(|| run_end(start));
        while let Ok(start) = next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
            (start..run_end(start)).for_each(&work);
        }
    });
}
