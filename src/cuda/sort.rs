//! Launches the radix sort of `kernels/sort.cu`.

use std::mem;

use super::{
    arguments::{Histogram, SortItems},
    arrays::Rows,
    buffer::Buffer,
    device::{Device, THREADS},
    kernels,
};
use crate::sparse::Result;

pub const DIGIT_BITS: u32 = 8;
/// The most blocks in a sort. Each block reads the counts of all blocks, and some kernels use one
/// thread for each block to do so.
const MAX_SPANS: usize = THREADS;

/// The number of blocks for a kernel that divides its rows into the spans of `kernels/spans.cuh`.
pub fn spans(device: &Device, rows: &Rows) -> usize {
    device.blocks_for(rows.capacity).min(MAX_SPANS)
}

/// Sorts `rows` by the lowest `bits` bits of their ranks. At least eight bits are always used.
///
/// # Safety
/// `begin` must launch a kernel that calls `begin_sort` for `rows`, with the number of blocks that
/// `begin` is given.
pub unsafe fn sort(
    device: &Device,
    rows: &Rows,
    bits: u32,
    begin: impl FnOnce(usize, &SortItems, &Buffer<Histogram>) -> Result<()>,
) -> Result<SortItems> {
    let unwritten = || -> Result<_> {
        Ok(SortItems { ranks: device.buffer(rows.capacity)?, rows: device.buffer(rows.capacity)? })
    };
    let blocks = spans(device, rows);
    let histograms = device.buffer(blocks)?;
    let mut items = unwritten()?;
    let mut spare = unwritten()?;
    begin(blocks, &items, &histograms)?;
    for shift in (0..bits.max(DIGIT_BITS)).step_by(DIGIT_BITS as usize) {
        // SAFETY: `histograms` has an entry for each block, and the kernels only reorder the items.
        unsafe {
            if shift > 0 {
                kernels::count_digits(device, blocks, &items, rows, &shift, &histograms)?;
            }
            kernels::scatter_digits(device, blocks, &items, rows, &shift, &histograms, &spare)?;
        }
        mem::swap(&mut items, &mut spare);
    }
    Ok(items)
}
