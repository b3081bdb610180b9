//! One tile of rows times one panel of output channels, through a register-blocked inner loop.
//!
//! Inputs are broadcast straight from their rows, with no gathered copy, against weights that
//! were packed at load. The sums live in the output itself, which stays in cache for the tile.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::float32x4_t;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256, __m512};
use std::array;

use super::{
    kernel_map::Tile,
    merge::Link,
    vector::{InstructionSet, Portable, Vector},
};

/// Input channels in one turn of the inner loop.
const UNROLLED: usize = 8;

/// The most output channels whose sums fit the registers, for a useful number of rows.
pub fn widest_panel(instructions: InstructionSet) -> usize {
    if instructions == InstructionSet::Avx512 { 64 } else { 16 }
}

/// Rows of lanes. A lane is one fp32 channel, or has the bits of two bf16 channels.
#[derive(Clone, Copy, Default)]
pub struct Operand<'a> {
    pub values: &'a [f32],
    pub pitch: usize,
    pub width: usize,
}

pub struct Task<'a> {
    pub tile: &'a Tile,
    pub rows: usize,
    /// Read side by side.
    pub inputs: &'a [Operand<'a>],
    /// \[offset, input lane, channel of the panel\]
    pub weights: &'a [f32],
    /// Its length is the panel's width.
    pub bias: &'a [f32],
    /// From the tile's first row and the panel's first channel on, like `output`.
    pub residual: Option<&'a [f32]>,
    pub output: *mut f32,
    pub pitch: usize,
    pub relu: bool,
    /// Whether the lanes of the inputs and weights are pairs of bf16.
    pub is_bf16: bool,
}

/// # Safety
/// The processor has `instructions` and any bf16 that the task needs, and the panel is a multiple of 16 wide, up to
/// [`widest_panel`]. The tile's links lie within the inputs and `rows`, and its offsets within
/// `weights`. Nothing else touches this tile and panel of `output` meanwhile.
pub unsafe fn run(instructions: InstructionSet, task: &Task) {
    // SAFETY: the caller's promises.
    unsafe {
        match instructions {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 if task.is_bf16 => run_bf16(task),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => run_avx512(task),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => run_avx2(task),
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon => run_tile::<float32x4_t, 4, 5, 2>(task),
            _ => run_tile::<Portable, 4, 2, 1>(task),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn run_avx512(task: &Task) {
    // SAFETY: as for `run`.
    unsafe { run_in_32_registers::<__m512>(task) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bf16")]
unsafe fn run_bf16(task: &Task) {
    // SAFETY: as for `run`.
    unsafe { run_in_32_registers::<super::bf16::Pairs>(task) }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn run_in_32_registers<V: Vector>(task: &Task) {
    // SAFETY: as for `run`.
    unsafe {
        match task.bias.len() {
            16 => run_tile::<V, 1, 8, 4>(task),
            32 => run_tile::<V, 2, 8, 4>(task),
            48 => run_tile::<V, 3, 8, 4>(task),
            _ => run_tile::<V, 4, 6, 3>(task),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
unsafe fn run_avx2(task: &Task) {
    // SAFETY: as for `run`.
    unsafe { run_tile::<__m256, 2, 6, 3>(task) }
}

// From here on, loops are plain: a closure would be compiled without the caller's instruction set.

#[inline(always)]
unsafe fn run_tile<V: Vector, const VECTORS: usize, const ROWS: usize, const TAIL: usize>(
    task: &Task,
) {
    let panel = VECTORS * V::LANES;
    let channels: usize = task.inputs.iter().map(|input| input.width).sum();
    // SAFETY: as for `run`.
    unsafe {
        let bias = load::<V, VECTORS>(task.bias.as_ptr());
        for row in 0..task.rows {
            let mut sums = bias;
            if let Some(residual) = task.residual {
                let residual = load::<V, VECTORS>(residual[row * task.pitch..][..panel].as_ptr());
                for vector in 0..VECTORS {
                    sums[vector] = sums[vector].add(residual[vector]);
                }
            }
            store(sums, task.output.add(row * task.pitch));
        }
        for (offset, links) in task.tile.offsets() {
            let mut weights = &task.weights[offset * channels * panel..];
            for input in task.inputs {
                // Links go `ROWS` at a time, and the last few `TAIL` at a time.
                let (blocks, rest) = links.as_chunks::<ROWS>();
                let last = (rest.len() > TAIL).then(|| padded(rest));
                for block in blocks.iter().chain(&last) {
                    accumulate::<V, VECTORS, ROWS>(task, input, weights, block);
                }
                if (1..=TAIL).contains(&rest.len()) {
                    accumulate::<V, VECTORS, TAIL>(task, input, weights, &padded(rest));
                }
                weights = &weights[input.width * panel..];
            }
        }
        for row in 0..if task.relu { task.rows } else { 0 } {
            for vector in 0..VECTORS {
                let sum = task.output.add(row * task.pitch + vector * V::LANES);
                V::load(sum).relu().store(sum);
            }
        }
    }
}

/// Repeats the last link. That is harmless: all sums are loaded before any is stored.
#[inline(always)]
fn padded<const ROWS: usize>(links: &[Link]) -> [Link; ROWS] {
    array::from_fn(|row| links[row.min(links.len() - 1)])
}

/// Adds each link's input row times `weights` to its output row.
#[inline(always)]
unsafe fn accumulate<V: Vector, const VECTORS: usize, const ROWS: usize>(
    task: &Task,
    input: &Operand,
    weights: &[f32],
    links: &[Link; ROWS],
) {
    let (panel, output, output_pitch) = (VECTORS * V::LANES, task.output, task.pitch);
    // SAFETY: as for `run`.
    unsafe {
        let (mut inputs, mut weights) = ([input.values.as_ptr(); ROWS], weights.as_ptr());
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        for row in 0..ROWS {
            inputs[row] = inputs[row].add(links[row].input as usize * input.pitch);
            sums[row] = load(output.add(links[row].output as usize * output_pitch));
        }
        macro_rules! take_channels {
            ($count:expr) => {
                for channel in 0..$count {
                    let weights = load::<V, VECTORS>(weights.add(channel * panel));
                    for row in 0..ROWS {
                        add_products(&mut sums[row], *inputs[row].add(channel), weights);
                    }
                }
            };
        }
        for _ in 0..input.width / UNROLLED {
            take_channels!(UNROLLED);
            weights = weights.add(UNROLLED * panel);
            for pointer in &mut inputs {
                *pointer = opaque(pointer.add(UNROLLED));
            }
        }
        take_channels!(input.width % UNROLLED);
        for row in 0..ROWS {
            store(sums[row], output.add(links[row].output as usize * output_pitch));
        }
    }
}

/// Keeps the compiler from sharing one index among all rows' pointers, which on Intel cores
/// would split every multiply-add that reads memory into two operations.
#[inline(always)]
fn opaque(pointer: *const f32) -> *const f32 {
    #[cfg(target_arch = "x86_64")]
    let pointer = pointer.map_addr(|mut address| {
        // SAFETY: it is no instruction at all.
        unsafe { std::arch::asm!("/* {0} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags)) };
        address
    });
    pointer
}

#[inline(always)]
unsafe fn load<V: Vector, const VECTORS: usize>(from: *const f32) -> [V; VECTORS] {
    // SAFETY: as for `run`; `from` points to a panel's width of values.
    unsafe {
        let mut vectors = [V::splat(0.0); VECTORS];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = V::load(from.add(index * V::LANES));
        }
        vectors
    }
}

#[inline(always)]
unsafe fn store<V: Vector, const VECTORS: usize>(vectors: [V; VECTORS], to: *mut f32) {
    for (index, vector) in vectors.iter().enumerate() {
        // SAFETY: as for `run`; `to` points to a panel's width of values.
        unsafe { vector.store(to.add(index * V::LANES)) };
    }
}

#[inline(always)]
unsafe fn add_products<V: Vector, const VECTORS: usize>(
    sums: &mut [V; VECTORS],
    factor: f32,
    vectors: [V; VECTORS],
) {
    for index in 0..VECTORS {
        // SAFETY: as for `run`.
        sums[index] = unsafe { sums[index].add_product(V::splat(factor), vectors[index]) };
    }
}
