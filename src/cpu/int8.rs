//! Bytes, with which each 32-bit lane multiplies four channels at once.
//!
//! An input row has 7 bits a channel and a scale of its own, and weights have 8 bits and a scale
//! for each offset and output channel. With 7 bits, AVX2's pairs of products cannot saturate and Arm's signed
//! dot product applies, so each row's sum is the same exact integer on every processor.
#![allow(unsafe_code)]

use std::array;

use rayon::prelude::*;

use super::{
    InstructionSet,
    buffer::{Buffer, Memory},
    features::{CHANNEL_BLOCK, Features, TILE_ROWS, pitch},
    vector::{ROUNDER, vectorized},
};

pub const CHANNELS_IN_A_LANE: usize = 4;
const LEVELS: f32 = 127.0;

/// The instructions that multiply bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DotProduct {
    /// AVX-512 VNNI.
    Avx512Vnni,
    /// AVX-VNNI, on 256 bits.
    AvxVnni,
    /// AVX-512 BW, in three instructions where VNNI has one.
    Avx512,
    /// AVX2, in the same way.
    Avx2,
    /// Arm's `sdot`.
    Neon,
    /// Plain Rust, which is slower than fp32.
    Portable,
}

impl DotProduct {
    /// Those that this processor has, the fastest first. All give the same integers.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512Vnni, is_x86_feature_detected!("avx512vnni")),
            #[cfg(target_arch = "x86_64")]
            (Self::AvxVnni, is_x86_feature_detected!("avxvnni")),
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512, is_x86_feature_detected!("avx512bw")),
            #[cfg(target_arch = "x86_64")]
            (Self::Avx2, true),
            #[cfg(target_arch = "aarch64")]
            (Self::Neon, std::arch::is_aarch64_feature_detected!("dotprod")),
            (Self::Portable, true),
        ];
        let sets = InstructionSet::available();
        let usable = detected.into_iter().filter(|(dot, _)| sets.contains(&dot.instruction_set()));
        usable.filter_map(|(dot, is_present)| is_present.then_some(dot)).collect()
    }

    pub(super) fn instruction_set(self) -> InstructionSet {
        match self {
            Self::Avx512Vnni | Self::Avx512 => InstructionSet::Avx512,
            Self::AvxVnni | Self::Avx2 => InstructionSet::Avx2,
            Self::Neon => InstructionSet::Neon,
            Self::Portable => InstructionSet::Portable,
        }
    }
}

/// Turns one offset's \[input, output\] matrix into whole steps. Returns each output's step.
pub fn quantize_weights(matrix: &mut [f32], outputs: usize) -> Vec<f32> {
    let quantize_column = |output: usize| {
        let column = || matrix[output..].iter().step_by(outputs);
        let largest = column().map(|&weight| magnitude(weight)).max().unwrap_or(0);
        let (scale, gain) = scale_and_gain(f32::from_bits(largest));
        let steps = round_keeping_sum(&column().map(|weight| weight * gain).collect::<Vec<_>>());
        matrix[output..].iter_mut().step_by(outputs).zip(steps).for_each(|(to, step)| *to = step);
        scale
    };
    (0..outputs).map(quantize_column).collect()
}

/// Inputs are never negative, so errors in one direction would add up. The values that are nearest
/// to a tie therefore go the other way, until the errors cancel.
fn round_keeping_sum(values: &[f32]) -> Vec<f32> {
    let mut rounded: Vec<f32> = values.iter().map(|value| value.round_ties_even()).collect();
    let errors: Vec<f32> =
        values.iter().zip(&rounded).map(|(value, whole)| value - whole).collect();
    let missing = errors.iter().sum::<f32>().round();
    let direction = missing.signum();
    let count = missing.abs() as usize;
    if count > 0 {
        let mut order: Vec<usize> = (0..values.len()).collect();
        let pull = |index: &usize| errors[*index] * direction;
        order.select_nth_unstable_by(count, |a, b| pull(b).total_cmp(&pull(a)));
        order[..count].iter().for_each(|&index| rounded[index] += direction);
    }
    rounded
}

/// The lane that holds four neighbouring channels' weights, given in whole steps.
pub fn quad(steps: [f32; CHANNELS_IN_A_LANE]) -> f32 {
    bytemuck::cast(steps.map(|step| step.clamp(-LEVELS, LEVELS) as i8))
}

/// The lanes of one quantised row: its padded bytes, and then its scale.
pub fn row_lanes(width: usize) -> usize {
    pitch(width) / CHANNELS_IN_A_LANE + 1
}

pub fn quantized(memory: &Memory, features: &Features) -> Buffer<f32> {
    let lanes = row_lanes(features.width);
    let mut quantized = memory.buffer(features.rows * lanes);
    let tiles = features.values.par_chunks(TILE_ROWS * features.pitch());
    tiles
        .zip(quantized.par_chunks_mut(TILE_ROWS * lanes))
        .for_each(|(rows, to)| quantize_rows(rows, features.width, to));
    quantized
}

/// No value is negative. A NaN becomes the row's scale, and so reaches all that reads the row.
pub fn quantize_rows(rows: &[f32], width: usize, to: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { x86::quantize_rows(rows, width, to) };
    }
    let pairs = rows.chunks_exact(pitch(width)).zip(to.chunks_exact_mut(row_lanes(width)));
    vectorized(|| pairs.for_each(|(row, to)| quantize_row(row, to)));
}

fn quantize_row(row: &[f32], to: &mut [f32]) {
    let largest = f32::from_bits(row.iter().map(|&value| magnitude(value)).max().unwrap_or(0));
    let (bytes, scale) = to.split_at_mut(to.len() - 1);
    let bytes: &mut [[u8; CHANNEL_BLOCK]] = bytemuck::cast_slice_mut(bytes);
    let gain;
    (scale[0], gain) = scale_and_gain(largest);
    for (block, bytes) in row.as_chunks::<CHANNEL_BLOCK>().0.iter().zip(bytes) {
        *bytes = array::from_fn(|channel| (block[channel] * gain + ROUNDER).to_bits() as u8);
    }
}

/// What one step of a row's bytes stands for, and the factor that gives them.
#[inline(always)]
fn scale_and_gain(largest: f32) -> (f32, f32) {
    // So that the factor stays finite.
    const SMALLEST: f32 = 1e-30;
    let largest = if largest < SMALLEST { SMALLEST } else { largest };
    (largest * LEVELS.recip(), LEVELS / largest)
}

/// These bits sort as magnitudes do, with NaN above all others.
#[inline(always)]
fn magnitude(value: f32) -> u32 {
    value.abs().to_bits()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{CHANNEL_BLOCK, pitch, row_lanes, scale_and_gain};

    /// As many as a vector has lanes, so that their largest values are found side by side.
    const ROWS: usize = 8;

    /// As `quantize_row`, whose short loops the compiler does not vectorise well.
    #[target_feature(enable = "avx2")]
    pub fn quantize_rows(rows: &[f32], width: usize, to: &mut [f32]) {
        let blocks = pitch(width) / CHANNEL_BLOCK;
        let lanes = row_lanes(width);
        let rows = rows.as_chunks::<CHANNEL_BLOCK>().0;
        for (rows, to) in rows.chunks(ROWS * blocks).zip(to.chunks_mut(ROWS * lanes)) {
            let mut largest = [_mm256_setzero_si256(); ROWS];
            for (largest, row) in largest.iter_mut().zip(rows.chunks_exact(blocks)) {
                for &block in row {
                    let magnitudes =
                        _mm256_and_si256(bytemuck::cast(block), _mm256_set1_epi32(i32::MAX));
                    *largest = _mm256_max_epi32(*largest, magnitudes);
                }
            }
            let factors = largest_of_each(largest).map(scale_and_gain);
            let pairs = rows.chunks_exact(blocks).zip(to.chunks_exact_mut(lanes));
            for ((row, to), (scale, gain)) in pairs.zip(factors) {
                to[lanes - 1] = scale;
                write_bytes(row, gain, bytemuck::cast_slice_mut(&mut to[..lanes - 1]));
            }
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn largest_of_each([a, b, c, d, e, f, g, h]: [__m256i; ROWS]) -> [f32; ROWS] {
        let two = |a, b| _mm256_max_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
        let four =
            |a, b| _mm256_max_epi32(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
        let first = four(two(a, b), two(c, d));
        let last = four(two(e, f), two(g, h));
        bytemuck::cast(_mm256_max_epi32(
            _mm256_permute2x128_si256::<0x20>(first, last),
            _mm256_permute2x128_si256::<0x31>(first, last),
        ))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn write_bytes(row: &[[f32; CHANNEL_BLOCK]], gain: f32, to: &mut [[u8; CHANNEL_BLOCK]]) {
        let whole = |block: [f32; CHANNEL_BLOCK]| {
            _mm256_cvtps_epi32(_mm256_mul_ps(bytemuck::cast(block), _mm256_set1_ps(gain)))
        };
        let bytes = |first, second| -> [[u8; CHANNEL_BLOCK]; 2] {
            let words = _mm256_packs_epi32(whole(first), whole(second));
            // Packing works within each half of the vector, which interleaves the two blocks.
            let in_order = _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0);
            let bytes = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words, words), in_order);
            bytemuck::cast(_mm256_castsi256_si128(bytes))
        };
        let (pairs, odd) = row.as_chunks::<2>();
        let (to_pairs, to_odd) = to.as_chunks_mut::<2>();
        for (&[first, second], to) in pairs.iter().zip(to_pairs) {
            *to = bytes(first, second);
        }
        for (&last, to) in odd.iter().zip(to_odd) {
            *to = bytes(last, last)[0];
        }
    }
}
