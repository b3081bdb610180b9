//! A matrix of features, with one padded row for each cell.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory},
    vector::vectorized,
};

/// The rows in a tile, which is the unit of parallel work. A tile's sums fit in one core's cache.
pub const TILE_ROWS: usize = 512;

/// Rows are padded with zeros to a multiple of this many channels.
pub const CHANNEL_BLOCK: usize = 8;

pub fn pitch(width: usize) -> usize {
    width.next_multiple_of(CHANNEL_BLOCK)
}

pub struct Features {
    pub values: Buffer<f32>,
    /// A copy of `values` in bf16 or int8. A convolution fills it when it produces or first reads
    /// these features.
    pub rounded: OnceLock<Buffer<f32>>,
    /// Whether the operations that produced the values guarantee that none is negative.
    pub is_non_negative: bool,
    pub rows: usize,
    pub width: usize,
}

impl Features {
    /// The caller must write every value, padding included.
    pub fn unwritten(memory: &Memory, rows: usize, width: usize) -> Self {
        let values = memory.buffer(rows * pitch(width));
        Self { values, rounded: OnceLock::new(), is_non_negative: false, rows, width }
    }

    /// Marks the features as non-negative if all `sources` are. Use it for an operation that cannot
    /// produce a negative value from non-negative inputs.
    pub fn signed_like(self, sources: &[&Self]) -> Self {
        Self { is_non_negative: sources.iter().all(|source| source.is_non_negative), ..self }
    }

    /// Builds a matrix in parallel. `fill` gets each tile's index and rows, and must write every
    /// value.
    pub fn from_tiles(
        memory: &Memory,
        rows: usize,
        width: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Self {
        let mut features = Self::unwritten(memory, rows, width);
        let tiles = features.values.par_chunks_mut(TILE_ROWS * pitch(width));
        tiles.enumerate().for_each(|(tile, values)| {
            vectorized(
                #[inline(always)]
                || fill(tile, values),
            )
        });
        features
    }

    /// Builds a matrix in parallel. `fill` gets each row's index and padded values, which start as
    /// zeros.
    pub fn from_rows(
        memory: &Memory,
        rows: usize,
        width: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Self {
        Self::from_tiles(
            memory,
            rows,
            width,
            #[inline(always)]
            |tile, values| {
                values.fill(0.0);
                for (row, out) in (tile * TILE_ROWS..).zip(values.chunks_exact_mut(pitch(width))) {
                    fill(row, out);
                }
            },
        )
    }

    /// Combines two matrices element by element. `combine(0, 0)` must be 0, so that the padding
    /// stays zero.
    pub fn zip(
        &self,
        memory: &Memory,
        other: &Self,
        combine: impl Fn(f32, f32) -> f32 + Sync,
    ) -> Self {
        Self::from_tiles(
            memory,
            self.rows,
            self.width,
            #[inline(always)]
            |tile, values| {
                let start = tile * TILE_ROWS * self.pitch();
                for ((out, &left), &right) in
                    values.iter_mut().zip(&self.values[start..]).zip(&other.values[start..])
                {
                    *out = combine(left, right);
                }
            },
        )
    }

    #[inline]
    pub fn pitch(&self) -> usize {
        pitch(self.width)
    }

    /// One row, with its padding.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.pitch()..][..self.pitch()]
    }

    /// One row, without its padding.
    #[inline]
    pub fn channels(&self, row: usize) -> &[f32] {
        &self.row(row)[..self.width]
    }
}
