//! Divides a convolution among threads. A tile is a range of output rows, and a panel is a range of
//! output channels.
#![allow(unsafe_code)]

use std::{
    slice,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use rayon::prelude::*;

use super::{
    Cpu, bf16,
    buffer::{Memory, Shared},
    features::{Features, TILE_ROWS, pitch},
    int8,
    microkernel::{self, Format, Operand, Task},
    prefetch::Prefetch,
    weights::{MIN_ROUNDED_INPUTS, Packing, Panel},
};
use crate::sparse::backend::ConvolutionJob;

/// With fewer tiles for each thread, a task is one panel of a tile and not the whole tile. The
/// smaller tasks let all threads finish at about the same time.
const MIN_TILES_A_THREAD: usize = 4;

pub fn inputs_of<'a>(job: &ConvolutionJob<'a, Cpu>) -> Vec<&'a Features> {
    [job.input].into_iter().chain(job.concatenated).collect()
}

/// The number of 32-bit lanes in one row of bf16 or int8.
fn rounded_lanes(format: Format, width: usize) -> usize {
    if format == Format::Bf16 { pitch(width) / 2 } else { int8::row_lanes(width) }
}

fn operand<'a>(memory: &Memory, format: Format, input: &'a Features) -> Operand<'a> {
    let width = input.width.div_ceil(format.channels_in_a_lane());
    if format == Format::Fp32 {
        return Operand { values: &input.values, pitch: input.pitch(), width };
    }
    // `get_or_init` could deadlock: a thread that waits inside it may start another task that needs
    // the same cell.
    if input.rounded.get().is_none() {
        let round = if format == Format::Bf16 { bf16::rounded } else { int8::quantized };
        drop(input.rounded.set(round(memory, input)));
    }
    let values = input.rounded.get().map_or(&[][..], |lanes| lanes);
    Operand { values, pitch: rounded_lanes(format, input.width), width }
}

/// A job whose shapes have been checked, with its inputs in the micro-kernel's format.
struct Checked<'a> {
    job: &'a ConvolutionJob<'a, Cpu>,
    packing: &'a Packing,
    inputs: Vec<Operand<'a>>,
}

impl<'a> Checked<'a> {
    fn new(memory: &Memory, job: &'a ConvolutionJob<'a, Cpu>, packing: &'a Packing) -> Self {
        let ConvolutionJob { weights, map, .. } = *job;
        let inputs = inputs_of(job);
        assert!(inputs.iter().all(|input| input.rows == map.input_rows));
        assert!(job.concatenated.is_none() || packing.can_split_at(job.input.width));
        assert_eq!(inputs.iter().map(|input| input.width).sum::<usize>(), weights.inputs);
        assert_eq!(map.offsets, weights.offsets);
        let inputs = inputs.into_iter().map(|input| operand(memory, packing.format, input));
        Self { job, packing, inputs: inputs.collect() }
    }

    fn rows_in(&self, tile: usize) -> usize {
        TILE_ROWS.min(self.job.map.output_rows - tile * TILE_ROWS)
    }

    /// Plans the prefetch for the tile after `tile`: the input rows that it is the first to read,
    /// and the rows that it writes. Each of `outputs` is a matrix and its pitch.
    fn prefetch_after(
        &self,
        tile: usize,
        outputs: impl Iterator<Item = (*const f32, usize)>,
    ) -> Prefetch {
        let ConvolutionJob { map, residual, skip, .. } = *self.job;
        let Some([this, next]) = map.tiles.get(tile..tile + 2) else { return Prefetch::default() };
        let mut prefetch =
            Prefetch::in_steps(this.links().len() * self.inputs.len() / microkernel::MAX_ROWS);
        for input in &self.inputs {
            prefetch.add(input.values.as_ptr(), input.pitch, this.input_end()..next.input_end());
        }
        let added = residual.or(skip).map(|added| (added.values.as_ptr(), added.pitch()));
        for (matrix, pitch) in outputs.chain(added) {
            prefetch.add(matrix, pitch, (tile + 1) * TILE_ROWS..(tile + 2) * TILE_ROWS);
        }
        prefetch
    }

    /// # Safety
    /// `rows` must point to the tile's padded output rows. No other thread may use the channels of
    /// `panel` in those rows during the call.
    unsafe fn run(&self, tile: usize, panel: &Panel, rows: *mut f32, prefetch: Prefetch) {
        let ConvolutionJob { weights, map, residual, skip, relu, .. } = *self.job;
        let pitch = pitch(weights.outputs);
        let first = panel.channels.start;
        let from_here = |added: &'a Features| &added.values[tile * TILE_ROWS * pitch + first..];
        let task = Task {
            tile: &map.tiles[tile],
            rows: self.rows_in(tile),
            inputs: &self.inputs,
            weights: bytemuck::cast_slice(&panel.values),
            scales: &panel.scales,
            bias: &weights.bias[panel.channels.clone()],
            residual: residual.map(from_here),
            skip: skip.map(from_here),
            output: rows.wrapping_add(first),
            pitch,
            relu,
            prefetch,
        };
        // SAFETY: the caller guarantees exclusive access to the output. `Cpu` has checked the
        // instruction set, and `new` has checked the shapes.
        unsafe { microkernel::run(weights.instructions, self.packing.format, &task) }
    }
}

/// `format` is the back end's format. This layer itself may still run in fp32.
pub fn convolve(memory: &Memory, job: &ConvolutionJob<Cpu>, format: Format) -> Features {
    let ConvolutionJob { weights, map, .. } = *job;
    let checked = Checked::new(memory, job, weights.packing_for(&inputs_of(job)));
    let mut output = Features::unwritten(memory, map.output_rows, weights.outputs);
    output.is_non_negative = job.relu && job.skip.is_none_or(|skip| skip.is_non_negative);

    let panels = &checked.packing.panels;
    let has_many_tiles = map.tiles.len() >= MIN_TILES_A_THREAD * rayon::current_num_threads();
    let parts: Vec<_> = panels.chunks(if has_many_tiles { panels.len() } else { 1 }).collect();
    // Round the output for the next layer while each tile is still in cache. That the next layer
    // needs it is a guess: an output without a ReLU is usually a residual, which is not rounded.
    let rounds = format != Format::Fp32
        && parts.len() == 1
        && output.is_non_negative
        && output.width >= MIN_ROUNDED_INPUTS;
    let width = output.width;
    let pitch = output.pitch();
    let lanes = rounded_lanes(format, output.width);
    let mut rounded = rounds.then(|| memory.buffer::<f32>(output.rows * lanes));
    let shared = Shared::new(&mut output.values);
    let shared_rounded = rounded.as_deref_mut().map(Shared::new);
    share_out(map.tiles.len() * parts.len(), |index| {
        let tile = index / parts.len();
        let rows = shared.at(tile * TILE_ROWS * pitch);
        for panel in parts[index % parts.len()] {
            let outputs =
                [(&shared, pitch)].into_iter().chain(shared_rounded.as_ref().zip(Some(lanes)));
            let outputs = outputs.map(|(matrix, pitch)| (matrix.at(0).cast_const(), pitch));
            let prefetch =
                (panel.channels.start == 0).then(|| checked.prefetch_after(tile, outputs));
            // SAFETY: each pair of a tile and a panel belongs to exactly one task.
            unsafe { checked.run(tile, panel, rows, prefetch.unwrap_or_default()) };
        }
        if let Some(rounded) = &shared_rounded {
            let count = checked.rows_in(tile);
            // SAFETY: rounding happens only if one task has the whole tile, so no other thread uses
            // these rows.
            let (rows, to) = unsafe {
                let to =
                    slice::from_raw_parts_mut(rounded.at(tile * TILE_ROWS * lanes), count * lanes);
                (slice::from_raw_parts(rows, count * pitch), to)
            };
            match format {
                Format::Bf16 => bf16::round_rows(rows, to),
                _ => int8::quantize_rows(rows, width, to),
            }
        }
    });
    output.rounded = rounded.map_or_else(OnceLock::new, OnceLock::from);
    output
}

/// Runs a convolution without storing its whole output. Calls `take` with each tile while it is in
/// cache, and with that tile's element of `results`.
pub fn convolve_into<T: Send>(
    memory: &Memory,
    job: &ConvolutionJob<Cpu>,
    results: Vec<T>,
    take: impl Fn(&Features, T) + Sync,
) {
    // This never uses int8, because no later layer would average out the rounding errors.
    let checked = Checked::new(memory, job, &job.weights.general);
    let scratch = || Features::unwritten(memory, TILE_ROWS, job.weights.outputs);
    assert_eq!(results.len(), job.map.tiles.len());
    results.into_par_iter().enumerate().for_each_init(scratch, |rows, (tile, results)| {
        for panel in &checked.packing.panels {
            // SAFETY: only this thread uses the scratch matrix `rows`.
            unsafe { checked.run(tile, panel, rows.values.as_mut_ptr(), Prefetch::default()) };
        }
        take(rows, results);
    });
}

/// Calls `work` once for each index, in parallel.
///
/// Tasks differ in cost, so each thread takes more whenever it is free. It takes a run of
/// consecutive tasks, because neighbouring tiles read the same inputs. The runs get shorter towards
/// the end.
fn share_out(count: usize, work: impl Fn(usize) + Sync) {
    let threads = rayon::current_num_threads();
    let next = AtomicUsize::new(0);
    let run_end = |start: usize| start + (count - start).div_ceil(4 * threads);
    (0..threads.min(count)).into_par_iter().for_each(|_| {
        let claim = |start| (start < count).then(|| run_end(start));
        while let Ok(start) = next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
            (start..run_end(start)).for_each(&work);
        }
    });
}
