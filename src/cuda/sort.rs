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
/// Each block reads every block's counts, and some kernels have a thread for each block.
const MAX_SPANS: usize = THREADS;

/// The blocks for a kernel that works in the spans of `kernels/spans.cuh`.
pub fn spans(device: &Device, rows: &Rows) -> usize {
    device.blocks_for(rows.capacity).min(MAX_SPANS)
}

/// Sorts `rows` by the lowest `bits` of their ranks, of which there are at least eight.
///
/// # Safety
/// `begin` launches a kernel that calls `begin_sort` for `rows`, on the blocks that it is given.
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
        // SAFETY: one histogram for each block, and the items are only permuted.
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
