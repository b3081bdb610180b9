//! The int8 format, in which each 32-bit lane multiplies four channels at once.
//!
//! Inputs have 7 bits, with one scale for each row. Weights have 8 bits, with one scale for each
//! offset and output channel. With 7-bit inputs, Arm's signed dot product can be used, and AVX2 can
//! sum a run of lanes in 16 bits without overflow. Each row's sum is therefore the same exact
//! integer on every processor.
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
/// The number of lanes that AVX2 sums in 16 bits. Each 16-bit half of a sum collects two channels
/// from each of these lanes, so eight channels in all.
pub const LANES_IN_A_RUN: usize = 4;
pub const CHANNELS_IN_A_RUN: usize = LANES_IN_A_RUN * CHANNELS_IN_A_LANE;
/// The largest quantised value.
const LEVELS: f32 = 127.0;
/// A lower limit on the range, which keeps the gain finite for a row of zeros.
const SMALLEST_RANGE: f32 = 1e-30;
/// The most that the weights of one sign may add up to, among the eight channels of a 16-bit half.
/// Rounding adds at most 8, and 256 times the largest input still fits in 16 bits.
const STEPS_IN_A_HALF: f32 = 248.0;

/// The instructions that int8 uses to multiply bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DotProduct {
    /// AVX-512 VNNI.
    Avx512Vnni,
    /// AVX-VNNI, with 256-bit vectors.
    AvxVnni,
    /// AVX-512 BW, which needs three instructions where VNNI needs one.
    Avx512,
    /// AVX2, which keeps partial sums in 16 bits.
    Avx2,
    /// Arm's `sdot`.
    Neon,
    /// Plain Rust, which is slower than fp32.
    Portable,
}

impl DotProduct {
    /// The variants that this processor supports, fastest first. All give the same integers.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512Vnni, is_x86_feature_detected!("avx512vnni")),
            #[cfg(target_arch = "x86_64")]
            (
                Self::AvxVnni,
                is_x86_feature_detected!("avxvnni") && !super::vector::is_held_to_avx2(),
            ),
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

/// Quantises one offset's \[input, output\] matrix in place, to whole numbers of steps. Returns the
/// step size of each output channel.
pub fn quantize_weights(matrix: &mut [f32], outputs: usize) -> Vec<f32> {
    let quantize_column = |output: usize| {
        let column: Vec<f32> = matrix[output..].iter().step_by(outputs).copied().collect();
        let (scale, gain) = scale_and_gain(best_range(&column));
        let steps = round_keeping_sum(&Vec::from_iter(column.iter().map(|weight| weight * gain)));
        matrix[output..].iter_mut().step_by(outputs).zip(steps).for_each(|(to, step)| *to = step);
        scale
    };
    (0..outputs).map(quantize_column).collect()
}

/// Chooses the weight that the highest step stands for. It tries 16 ranges, starting with the
/// narrowest that cannot overflow, and takes the range with the smallest rounding error.
fn best_range(column: &[f32]) -> f32 {
    const TRIES: usize = 16;
    let halves = column.chunks(CHANNELS_IN_A_RUN).flat_map(sums_of_halves);
    let needed = halves.map(|sum| sum * LEVELS / STEPS_IN_A_HALF).chain(column.iter().copied());
    let narrowest = f32::from_bits(needed.map(magnitude).max().unwrap_or(0));
    let widths: [f32; TRIES] = array::from_fn(|index| 1.0 + index as f32 / 256.0);
    let gains = widths.map(|width| scale_and_gain(narrowest * width).1);
    let (mut sums, mut squares) = ([0.0; TRIES], [0.0; TRIES]);
    for weight in column {
        for index in 0..TRIES {
            let error = from_whole(weight * gains[index]);
            sums[index] += error;
            squares[index] += error * error;
        }
    }
    // Only the fraction of the summed error counts, because `round_keeping_sum` cancels the rest.
    let cost = |at: usize| (squares[at] + from_whole(sums[at]).powi(2)) * widths[at].powi(2);
    narrowest * widths[(0..TRIES).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0)]
}

/// The signed difference between `value` and the nearest integer.
fn from_whole(value: f32) -> f32 {
    value - (value + ROUNDER - ROUNDER)
}

/// The sum of the positive weights and the sum of the negative weights, for each 16-bit half.
/// Inputs are never negative, so these sums bound the half's result.
fn sums_of_halves(run: &[f32]) -> [f32; 4] {
    let mut sums = [[0.0; 2]; 2];
    for (channel, &weight) in run.iter().enumerate() {
        sums[channel / 2 % 2][usize::from(weight < 0.0)] += weight;
    }
    bytemuck::cast(sums)
}

/// Rounds to integers so that the rounding errors nearly cancel. Inputs are never negative, so
/// errors in one direction would add up. To prevent that, the values closest to a tie are rounded
/// the other way.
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

/// Packs the quantised weights of four neighbouring channels into one lane.
pub fn quad(steps: [f32; CHANNELS_IN_A_LANE]) -> f32 {
    bytemuck::cast(steps.map(|step| step.clamp(-LEVELS, LEVELS) as i8))
}

/// The number of lanes in one quantised row: its padded bytes, and then one lane for its scale.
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

/// Quantises rows that have no negative values. If a row holds a NaN, its scale becomes NaN, so the
/// NaN reaches every output that reads the row.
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

/// Returns the value of one step, and the factor that converts a value to steps.
#[inline(always)]
fn scale_and_gain(largest: f32) -> (f32, f32) {
    let largest = if largest < SMALLEST_RANGE { SMALLEST_RANGE } else { largest };
    (largest * LEVELS.recip(), LEVELS / largest)
}

/// The bits of the absolute value. They sort like absolute values, with NaN as the largest.
#[inline(always)]
fn magnitude(value: f32) -> u32 {
    value.abs().to_bits()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{CHANNEL_BLOCK, LEVELS, SMALLEST_RANGE, pitch, quantize_row, row_lanes};

    /// One row for each lane of a vector, so that the maxima of all rows are found together.
    const ROWS: usize = 8;

    /// Does the same as `quantize_row` for each row. The compiler does not vectorise the short
    /// loops of that function well.
    #[target_feature(enable = "avx2")]
    pub fn quantize_rows(rows: &[f32], width: usize, to: &mut [f32]) {
        let (pitch, lanes) = (pitch(width), row_lanes(width));
        let (mut groups, mut to) =
            (rows.chunks_exact(ROWS * pitch), to.chunks_exact_mut(ROWS * lanes));
        for (rows, to) in groups.by_ref().zip(to.by_ref()) {
            // SAFETY: both chunks hold exactly `ROWS` rows.
            unsafe { quantize_group(rows.as_ptr(), pitch, to.as_mut_ptr(), lanes) };
        }
        let rest = groups.remainder().chunks_exact(pitch);
        rest.zip(to.into_remainder().chunks_exact_mut(lanes))
            .for_each(|(row, to)| quantize_row(row, to));
    }

    /// The inner loops run over the rows, because their number is known at compile time.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn quantize_group(rows: *const f32, pitch: usize, to: *mut f32, lanes: usize) {
        // SAFETY: the caller passes `ROWS` rows of `pitch` values in `rows`, and `ROWS` rows of
        // `lanes` values in `to`.
        unsafe {
            let block = |row: usize, first: usize| _mm256_loadu_ps(rows.add(row * pitch + first));
            let mut largest = [_mm256_setzero_si256(); ROWS];
            for first in (0..pitch).step_by(CHANNEL_BLOCK) {
                for (row, largest) in largest.iter_mut().enumerate() {
                    let magnitudes = _mm256_andnot_ps(_mm256_set1_ps(-0.0), block(row, first));
                    *largest = _mm256_max_epi32(*largest, _mm256_castps_si256(magnitudes));
                }
            }
            let largest = _mm256_max_ps(_mm256_set1_ps(SMALLEST_RANGE), largest_of_each(largest));
            let [scales, gains]: [[f32; ROWS]; 2] = bytemuck::cast([
                _mm256_mul_ps(largest, _mm256_set1_ps(LEVELS.recip())),
                _mm256_div_ps(_mm256_set1_ps(LEVELS), largest),
            ]);
            (0..ROWS).for_each(|row| *to.add((row + 1) * lanes - 1) = scales[row]);
            for first in (0..pitch).step_by(CHANNEL_BLOCK) {
                let whole = |row: usize| {
                    _mm256_cvtps_epi32(_mm256_mul_ps(block(row, first), _mm256_set1_ps(gains[row])))
                };
                for top in [0, 4] {
                    let bytes =
                        as_bytes([whole(top), whole(top + 1), whole(top + 2), whole(top + 3)]);
                    for (row, bytes) in (top..).zip(bytes) {
                        to.add(row * lanes)
                            .cast::<[u8; CHANNEL_BLOCK]>()
                            .byte_add(first)
                            .write(bytes);
                    }
                }
            }
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn largest_of_each([a, b, c, d, e, f, g, h]: [__m256i; ROWS]) -> __m256 {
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
    fn as_bytes([a, b, c, d]: [__m256i; 4]) -> [[u8; CHANNEL_BLOCK]; 4] {
        let bytes = _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
        // Packing works within each half of the vector, which interleaves the blocks.
        let in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        bytemuck::cast(_mm256_permutevar8x32_epi32(bytes, in_order))
    }
}
