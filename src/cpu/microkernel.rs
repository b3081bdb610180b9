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
    prefetch::Prefetch,
    vector::{Both, InstructionSet, Portable, Vector},
};

/// The most links in one block.
pub const MOST_ROWS: usize = 8;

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
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub is_bf16: bool,
    /// It takes a step for each block of links.
    pub prefetch: Prefetch,
}

/// # Safety
/// The processor has `instructions` and any bf16 that the task needs, and the panel is a multiple
/// of 8 wide, up to [`widest_panel`]. The tile's links lie within the inputs and `rows`, and its
/// offsets within `weights`. Nothing else touches this tile and panel of `output` meanwhile.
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
            InstructionSet::Neon => run_narrow::<Both<float32x4_t>, 5, 2>(task),
            _ => run_narrow::<Both<Portable>, 2, 1>(task),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512vl")]
unsafe fn run_avx512(task: &Task) {
    // SAFETY: as for `run`.
    unsafe { run_wide::<__m512, __m256>(task) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512vl,avx512bf16")]
unsafe fn run_bf16(task: &Task) {
    use super::bf16::Pairs;
    // SAFETY: as for `run`.
    unsafe { run_wide::<Pairs<__m512>, Pairs<__m256>>(task) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
unsafe fn run_avx2(task: &Task) {
    // SAFETY: as for `run`.
    unsafe { run_narrow::<__m256, 6, 3>(task) }
}

// From here on, loops are plain: a closure would be compiled without the caller's instruction set.

/// For 32 registers of 16 lanes, of which `V8` uses half.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn run_wide<V16: Vector, V8: Vector>(task: &Task) {
    // SAFETY: as for `run`.
    unsafe {
        match task.bias.len() {
            8 => run_tile::<V8, 8, 4>(task),
            16 => run_tile::<V16, 8, 4>(task),
            24 => run_tile::<Both<V16, V8>, 8, 4>(task),
            32 => run_tile::<Both<V16>, 8, 4>(task),
            40 => run_tile::<Both<Both<V16>, V8>, 8, 4>(task),
            48 => run_tile::<Both<Both<V16>, V16>, 8, 4>(task),
            56 => run_tile::<Both<Both<V16>, Both<V16, V8>>, 6, 3>(task),
            _ => run_tile::<Both<Both<V16>>, 6, 3>(task),
        }
    }
}

#[inline(always)]
unsafe fn run_narrow<V8: Vector, const ROWS: usize, const TAIL: usize>(task: &Task) {
    // SAFETY: as for `run`.
    unsafe {
        match task.bias.len() {
            8 => run_tile::<V8, 8, 4>(task),
            _ => run_tile::<Both<V8>, ROWS, TAIL>(task),
        }
    }
}

/// `V` is as wide as the panel.
#[inline(always)]
unsafe fn run_tile<V: Vector, const ROWS: usize, const TAIL: usize>(task: &Task) {
    let channels: usize = task.inputs.iter().map(|input| input.width).sum();
    let mut prefetch = task.prefetch;
    // SAFETY: as for `run`.
    unsafe {
        let bias = V::load(task.bias.as_ptr());
        for row in 0..task.rows {
            let mut sums = bias;
            if let Some(residual) = task.residual {
                sums = sums.add(V::load(residual[row * task.pitch..][..V::LANES].as_ptr()));
            }
            sums.store(task.output.add(row * task.pitch));
        }
        for (offset, links) in task.tile.offsets() {
            let mut weights = &task.weights[offset * channels * V::LANES..];
            for input in task.inputs {
                // Links go `ROWS` at a time, and the last few `TAIL` at a time.
                let (blocks, rest) = links.as_chunks::<ROWS>();
                let last = (rest.len() > TAIL).then(|| padded(rest));
                for block in blocks.iter().chain(&last) {
                    accumulate::<V, ROWS>(task, input, weights, block);
                    prefetch.step();
                }
                if (1..=TAIL).contains(&rest.len()) {
                    accumulate::<V, TAIL>(task, input, weights, &padded(rest));
                }
                weights = &weights[input.width * V::LANES..];
            }
        }
        for row in 0..if task.relu { task.rows } else { 0 } {
            let sums = task.output.add(row * task.pitch);
            V::load(sums).relu().store(sums);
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
unsafe fn accumulate<V: Vector, const ROWS: usize>(
    task: &Task,
    input: &Operand,
    weights: &[f32],
    links: &[Link; ROWS],
) {
    let (output, output_pitch) = (task.output, task.pitch);
    // SAFETY: as for `run`.
    unsafe {
        let (mut inputs, mut weights) = ([input.values.as_ptr(); ROWS], weights.as_ptr());
        let mut sums = [V::load(output); ROWS];
        for row in 0..ROWS {
            inputs[row] = inputs[row].add(links[row].input as usize * input.pitch);
            sums[row] = V::load(output.add(links[row].output as usize * output_pitch));
        }
        // Written out, because the compiler leaves the loop rolled for some widths.
        macro_rules! take_channels {
            ($($channel:literal)+) => {
                $(
                    let products = V::load(weights);
                    for row in 0..ROWS {
                        sums[row] = sums[row].add_product(*inputs[row].add($channel), products);
                    }
                    weights = weights.add(V::LANES);
                )+
                for pointer in &mut inputs {
                    *pointer = opaque(pointer.add([$($channel),+].len()));
                }
            };
        }
        for _ in 0..input.width / 8 {
            take_channels!(0 1 2 3 4 5 6 7);
        }
        for _ in 0..input.width % 8 {
            take_channels!(0);
        }
        for row in 0..ROWS {
            sums[row].store(output.add(links[row].output as usize * output_pitch));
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
