//! The best class of each voxel, and its probability.

use std::{
    array,
    f32::consts::{LN_2, LOG2_E},
    slice::ChunksExactMut,
};

use super::{features::Features, vector::ROUNDER};
use crate::sparse::scan::{CLASS_BLOCK, Prediction};

/// The voxels in one batch. There are few enough that all their logits stay in the L1 cache.
const VOXELS: usize = 64;

/// The output buffers for one tile of voxels.
pub struct Tile<'a> {
    pub first_voxel: usize,
    pub predictions: &'a mut [Prediction],
    /// Empty if the distributions are not wanted.
    pub distributions: &'a mut [u8],
}

#[inline(always)]
pub fn predict(logits: &Features, tile: Tile) {
    let mut columns = vec![[0.0; VOXELS]; logits.width];
    let pitch = logits.width.next_multiple_of(CLASS_BLOCK);
    let mut distributions = tile.distributions.chunks_mut(VOXELS * pitch);
    for (first, predictions) in (0..).step_by(VOXELS).zip(tile.predictions.chunks_mut(VOXELS)) {
        for row in 0..predictions.len() {
            let values = logits.row(first + row);
            columns.iter_mut().zip(values).for_each(|(column, &logit)| column[row] = logit);
        }
        let (best, shares) = softmax(&mut columns);
        for (row, prediction) in predictions.iter_mut().enumerate() {
            *prediction =
                Prediction::new(best[row] as u8, tile.first_voxel + first + row, shares[row]);
        }
        if let Some(distributions) = distributions.next() {
            write_distributions(&columns, &shares, distributions.chunks_exact_mut(pitch));
        }
    }
}

#[inline(always)]
fn write_distributions(
    columns: &[[f32; VOXELS]],
    shares: &[f32; VOXELS],
    rows: ChunksExactMut<u8>,
) {
    let quantize = |column: &[f32; VOXELS]| -> [u8; VOXELS] {
        array::from_fn(|row| (column[row] * shares[row] * 255.0 + ROUNDER).to_bits() as u8)
    };
    let quantized: Vec<_> = columns.iter().map(quantize).collect();
    for (row, distribution) in rows.enumerate() {
        distribution.iter_mut().zip(&quantized).for_each(|(byte, column)| *byte = column[row]);
        distribution[columns.len()..].fill(0);
    }
}

/// Returns each voxel's best class and its probability. Each logit is replaced by its class's
/// probability divided by the best class's probability.
///
/// The loops run class by class, so that each vector lane handles one voxel.
#[inline(always)]
fn softmax(columns: &mut [[f32; VOXELS]]) -> ([u32; VOXELS], [f32; VOXELS]) {
    let mut highest = columns[0];
    let mut best = [u32::MAX; VOXELS];
    let mut totals = [0.0; VOXELS];
    for column in &*columns {
        highest =
            array::from_fn(
                |row| if column[row] > highest[row] { column[row] } else { highest[row] },
            );
    }
    // Find the best class with a minimum. An `if` would compile to a masked store, which is slow on
    // AMD's cores.
    for (column, class) in columns.iter().zip(0..) {
        for row in 0..VOXELS {
            best[row] = best[row].min(class | u32::from(column[row] < highest[row]).wrapping_neg());
        }
    }
    for column in columns {
        for row in 0..VOXELS {
            column[row] = exp(column[row] - highest[row]);
            totals[row] += column[row];
        }
    }
    (best, totals.map(f32::recip))
}

/// The exponential of a value that is at most 0. Unlike `f32::exp`, it can be vectorised.
#[inline(always)]
fn exp(value: f32) -> f32 {
    // The Taylor series of 2 to the power of x, highest term first.
    const TERMS: [f32; 7] =
        [1.540_353e-4, 1.333_355_8e-3, 9.618_129e-3, 5.550_411e-2, 0.240_226_5, LN_2, 1.0];
    let power = if value < -80.0 { -80.0 } else { value } * LOG2_E;
    let rounded = power + ROUNDER;
    let fraction = power - (rounded - ROUNDER);
    let whole = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    whole * TERMS[1..].iter().fold(TERMS[0], |sum, term| sum * fraction + term)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::buffer::Memory;

    #[test]
    fn exp_is_within_a_millionth() {
        for value in (0..10_000).map(|step| step as f32 * -0.01) {
            assert!((exp(value) - value.exp()).abs() < 1e-6, "at {value}");
        }
    }

    #[test]
    fn a_logit_that_is_not_finite_gives_no_probability() {
        let rows = [[0.0, 0.0], [f32::NAN, 1.0], [1.0, f32::NAN], [1.0, f32::INFINITY]];
        let logits = Features::from_rows(&Memory::default(), 4, 2, |row, out| {
            out[..2].copy_from_slice(&rows[row])
        });
        let mut predictions = [bytemuck::Zeroable::zeroed(); 4];
        let mut distributions = [9; 4 * CLASS_BLOCK];
        predict(
            &logits,
            Tile {
                first_voxel: 0,
                predictions: &mut predictions,
                distributions: &mut distributions,
            },
        );
        assert_eq!(distributions[..CLASS_BLOCK], [128, 128, 0, 0, 0, 0, 0, 0]);
        assert_eq!((predictions[0].class(), predictions[0].probability), (0, 0.5));
        assert!(predictions[1..].iter().all(|prediction| prediction.probability.is_nan()));
    }
}
