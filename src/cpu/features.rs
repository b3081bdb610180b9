//! A matrix of features, one padded row a cell.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory},
    vector::vectorized,
};

/// The unit of parallel work. A tile's sums stay in the core's own cache.
pub const TILE_ROWS: usize = 512;

/// Rows are padded with zeros to a multiple of this.
pub const CHANNEL_BLOCK: usize = 8;

pub fn pitch(width: usize) -> usize {
    width.next_multiple_of(CHANNEL_BLOCK)
}

pub struct Features {
    pub values: Buffer<f32>,
    /// The same in lanes of bf16 or int8, once a convolution has made or needed them.
    pub rounded: OnceLock<Buffer<f32>>,
    /// Whether the operations that made them rule out a negative value.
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

    /// For the result of an operation that gives no negative value unless a source has one.
    pub fn signed_like(self, sources: &[&Self]) -> Self {
        Self { is_non_negative: sources.iter().all(|source| source.is_non_negative), ..self }
    }

    /// `fill` gets each tile's index and its rows, which it must write in full.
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

    /// `fill` gets each row's index and its padded values, which start as zeros.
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

    /// `combine(0, 0)` must be 0, for the sake of the padding.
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

    /// With its padding.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.pitch()..][..self.pitch()]
    }

    /// Without its padding.
    #[inline]
    pub fn channels(&self, row: usize) -> &[f32] {
        &self.row(row)[..self.width]
    }
}
