//! Packs a layer's weights into panels, and shares a convolution's tiles and panels among threads.
#![allow(unsafe_code)]

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use rayon::prelude::*;

use super::{
    Cpu, InstructionSet, bf16,
    buffer::{CacheLine, Memory, Shared, zeroed_lines},
    features::{Features, TILE_ROWS, pitch},
    microkernel::{self, Operand, Task},
    prefetch::Prefetch,
};
use crate::sparse::{
    Precision,
    backend::{ConvolutionJob, HostWeights},
};

/// A layer with fewer would gain no speed from bf16, and it is the one that reads coordinates.
const FEWEST_BF16_INPUTS: usize = 16;

/// Panels start at whole cache lines of a row, where the row does.
const LINE_CHANNELS: usize = size_of::<CacheLine>() / size_of::<f32>();

pub struct Weights {
    panels: Vec<Panel>,
    bias: Vec<f32>,
    offsets: usize,
    inputs: usize,
    pub(super) outputs: usize,
    instructions: InstructionSet,
    is_bf16: bool,
}

/// The weights of a range of output channels: \[offset, input lane, channel of the panel\].
struct Panel {
    channels: Range<usize>,
    values: Vec<CacheLine>,
}

impl Weights {
    pub fn pack(host: &HostWeights, instructions: InstructionSet, precision: Precision) -> Self {
        let HostWeights { inputs, outputs, values, bias } = *host;
        let is_bf16 = precision == Precision::Bf16 && inputs >= FEWEST_BF16_INPUTS;
        let (offsets, in_a_lane) = (values.len() / outputs / inputs, if is_bf16 { 2 } else { 1 });
        let blocks = outputs.div_ceil(LINE_CHANNELS);
        let count = pitch(outputs).div_ceil(microkernel::widest_panel(instructions));
        let edge = |panel: usize| (panel * blocks / count * LINE_CHANNELS).min(pitch(outputs));
        let pack_panel = |channels: Range<usize>| {
            let mut lines = zeroed_lines(
                offsets * inputs.div_ceil(in_a_lane) * channels.len() * size_of::<f32>(),
            );
            let packed = bytemuck::cast_slice_mut::<_, f32>(&mut lines).chunks_mut(channels.len());
            let lanes = values
                .chunks(inputs * outputs)
                .flat_map(|matrix| matrix.chunks(in_a_lane * outputs));
            for (packed, rows) in packed.zip(lanes) {
                for (lane, channel) in packed.iter_mut().zip(channels.start..outputs) {
                    let next = rows.get(outputs + channel).copied().unwrap_or(0.0);
                    *lane = if is_bf16 { bf16::pair(rows[channel], next) } else { rows[channel] };
                }
            }
            Panel { channels, values: lines }
        };
        let panels = (0..count).map(|panel| pack_panel(edge(panel)..edge(panel + 1))).collect();
        let mut bias = bias.to_vec();
        bias.resize(pitch(outputs), 0.0);
        Self { panels, bias, offsets, inputs, outputs, instructions, is_bf16 }
    }

    /// Whether the first of two inputs can be this wide: a lane cannot hold a channel of each.
    pub fn can_split_at(&self, width: usize) -> bool {
        !self.is_bf16 || width.is_multiple_of(2)
    }

    fn operand<'a>(&self, memory: &Memory, input: &'a Features) -> Operand<'a> {
        let Features { values, rounded, width, .. } = input;
        if !self.is_bf16 {
            return Operand { values, pitch: input.pitch(), width: *width };
        }
        // Not within `get_or_init`: a thread that waits there may take up another such job.
        if rounded.get().is_none() {
            drop(rounded.set(bf16::rounded(memory, values)));
        }
        let values = bytemuck::cast_slice(rounded.get().map_or(&[][..], |own| own));
        Operand { values, pitch: input.pitch() / 2, width: width.div_ceil(2) }
    }
}

/// A job whose parts were found to fit each other, with its inputs as the micro-kernel reads them.
struct Checked<'a> {
    job: &'a ConvolutionJob<'a, Cpu>,
    inputs: Vec<Operand<'a>>,
}

impl<'a> Checked<'a> {
    fn new(memory: &Memory, job: &'a ConvolutionJob<'a, Cpu>) -> Self {
        let ConvolutionJob { weights, map, .. } = *job;
        let inputs = || [job.input].into_iter().chain(job.concatenated);
        assert!(inputs().all(|input| input.rows == map.input_rows));
        assert!(job.concatenated.is_none() || weights.can_split_at(job.input.width));
        assert_eq!(inputs().map(|input| input.width).sum::<usize>(), weights.inputs);
        assert_eq!(map.offsets, weights.offsets);
        Self { job, inputs: inputs().map(|input| weights.operand(memory, input)).collect() }
    }

    fn rows_in(&self, tile: usize) -> usize {
        TILE_ROWS.min(self.job.map.output_rows - tile * TILE_ROWS)
    }

    /// The rows that the next tile is the first to read, and those that it writes.
    fn prefetch_after(
        &self,
        tile: usize,
        output: *const f32,
        rounded: Option<*mut u16>,
    ) -> Prefetch {
        let ConvolutionJob { weights, map, residual, .. } = *self.job;
        let Some([this, next]) = map.tiles.get(tile..tile + 2) else { return Prefetch::default() };
        let mut prefetch =
            Prefetch::in_steps(this.link_count() * self.inputs.len() / microkernel::MOST_ROWS);
        let fresh = this.input_end()..next.input_end();
        for input in &self.inputs {
            prefetch.add(input.values.as_ptr(), input.pitch, fresh.clone());
        }
        let (pitch, rows) =
            (pitch(weights.outputs), (tile + 1) * TILE_ROWS..(tile + 2) * TILE_ROWS);
        prefetch.add(output, pitch, rows.clone());
        if let Some(residual) = residual {
            prefetch.add(residual.values.as_ptr(), pitch, rows.clone());
        }
        if let Some(rounded) = rounded {
            prefetch.add(rounded, pitch, rows);
        }
        prefetch
    }

    /// # Safety
    /// `rows` points to the tile's padded rows, whose `panel` nothing else touches meanwhile.
    unsafe fn run(&self, tile: usize, panel: &Panel, rows: *mut f32, prefetch: Prefetch) {
        let ConvolutionJob { weights, map, residual, relu, .. } = *self.job;
        let (pitch, first) = (pitch(weights.outputs), panel.channels.start);
        let task = Task {
            tile: &map.tiles[tile],
            rows: self.rows_in(tile),
            inputs: &self.inputs,
            weights: bytemuck::cast_slice(&panel.values),
            bias: &weights.bias[panel.channels.clone()],
            residual: residual.map(|own| &own.values[tile * TILE_ROWS * pitch + first..]),
            output: rows.wrapping_add(first),
            pitch,
            relu,
            is_bf16: weights.is_bf16,
            prefetch,
        };
        // SAFETY: the caller's promise; `Cpu` checked the instruction set, and `new` the rest.
        unsafe { microkernel::run(weights.instructions, &task) }
    }
}

pub fn convolve(memory: &Memory, job: &ConvolutionJob<Cpu>) -> Features {
    let (checked, ConvolutionJob { weights, map, .. }) = (Checked::new(memory, job), job);
    let mut output = Features::unwritten(memory, map.output_rows, weights.outputs);
    // A guess, which spares a pass of its own later. What has no ReLU is mostly a residual.
    let is_read_in_bf16 = weights.is_bf16 && job.relu && weights.outputs >= FEWEST_BF16_INPUTS;
    let mut rounded = is_read_in_bf16.then(|| memory.buffer::<u16>(output.values.len()));
    let (pitch, shared) = (output.pitch(), Shared::new(&mut output.values));
    let shared_rounded = rounded.as_deref_mut().map(Shared::new);
    share_out(map.tiles.len() * weights.panels.len(), |index| {
        let (tile, panel) =
            (index / weights.panels.len(), &weights.panels[index % weights.panels.len()]);
        let (start, shape) =
            (tile * TILE_ROWS * pitch, [checked.rows_in(tile), panel.channels.len()]);
        let prefetch = match panel.channels.start {
            0 => checked.prefetch_after(
                tile,
                shared.at(0),
                shared_rounded.as_ref().map(|own| own.at(0)),
            ),
            _ => Prefetch::default(),
        };
        // SAFETY: each index, and so each tile and panel, comes up once.
        unsafe {
            checked.run(tile, panel, shared.at(start), prefetch);
            if let Some(rounded) = &shared_rounded {
                let first = start + panel.channels.start;
                bf16::round_rows(shared.at(first), rounded.at(first), shape, pitch);
            }
        }
    });
    output.rounded = rounded.map_or_else(OnceLock::new, OnceLock::from);
    output
}

/// Gives `take` each tile of the convolution while it is in cache, with that tile's one of `results`.
pub fn convolve_into<T: Send>(
    memory: &Memory,
    job: &ConvolutionJob<Cpu>,
    results: Vec<T>,
    take: impl Fn(&Features, T) + Sync,
) {
    let (checked, weights) = (Checked::new(memory, job), job.weights);
    let scratch = || Features::unwritten(memory, TILE_ROWS, weights.outputs);
    assert_eq!(results.len(), job.map.tiles.len());
    results.into_par_iter().enumerate().for_each_init(scratch, |rows, (tile, results)| {
        for panel in &weights.panels {
            // SAFETY: these rows are this thread's own.
            unsafe { checked.run(tile, panel, rows.values.as_mut_ptr(), Prefetch::default()) };
        }
        take(rows, results);
    });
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
