//! Launches `kernels/keys.cu`, `sort.cu` and `kernel_map.cu`. Each output is allocated here for
//! its capacity, which bounds the count that the kernel writes.

use std::{array, mem, sync::Arc};

use bytemuck::{Pod, Zeroable};

use super::{
    arrays::{Groups, KernelMap, Keys, Rows},
    device::{Argument, Buffer, Device, Grid, THREADS},
};
use crate::sparse::{
    Result,
    coordinate::{Bounds, delta},
};

const DIGIT_BITS: u32 = 8;
const ITEMS_PER_SORT_BLOCK: usize = 1024;
/// Each block reads every block's histogram, and `write_groups` has a thread for each block.
const MOST_SORT_BLOCKS: usize = 128;

pub fn floor(device: &Arc<Device>, keys: &Keys, stride: [u32; 3]) -> Result<Keys> {
    let output = Keys::unwritten(device, keys.rows.clone())?;
    // SAFETY: one output for each input.
    unsafe {
        device.launch(
            c"floor_keys",
            device.grid_for(keys.rows.capacity),
            &[keys, &stride, &output.keys],
        )
    }?;
    Ok(output)
}

pub fn spread(device: &Arc<Device>, keys: &Keys, offsets: &[[i32; 3]]) -> Result<Keys> {
    // From the true count: capacities multiplied layer after layer would soon fill any GPU.
    let output =
        Keys::unwritten(device, Rows::up_to(device, keys.rows.download()? * offsets.len())?)?;
    let deltas = device.upload(&offsets.iter().copied().map(delta).collect::<Vec<_>>())?;
    let grid = device.grid_for(output.rows.capacity);
    // SAFETY: one output for each input and offset.
    unsafe {
        device.launch(c"spread_keys", grid, &[keys, &deltas, &(offsets.len() as u32), &output])
    }?;
    Ok(output)
}

pub fn join(device: &Arc<Device>, first: &Keys, second: &Keys) -> Result<Keys> {
    // From the true counts, as in `spread`.
    let output = Keys::unwritten(
        device,
        Rows::up_to(device, first.rows.download()? + second.rows.download()?)?,
    )?;
    // SAFETY: one output for each input.
    unsafe {
        device.launch(
            c"join_keys",
            device.grid_for(output.rows.capacity),
            &[first, second, &output],
        )
    }?;
    Ok(output)
}

pub fn group(
    device: &Arc<Device>,
    keys: &Keys,
    bounds: Bounds,
    stride: [u32; 3],
) -> Result<(Keys, Groups)> {
    let capacity = keys.rows.capacity;
    let stride = stride.map(|cells| cells.max(1));
    let steps = [1, stride[0], stride[1], stride[2]];
    let sides: [u32; 4] =
        array::from_fn(|axis| bounds.max[axis].abs_diff(bounds.min[axis]) / steps[axis] + 1);
    let cells: u64 = sides.iter().copied().map(u64::from).product();

    let items = SortItems::unwritten(device, capacity)?;
    // SAFETY: one item for each key.
    unsafe {
        device.launch(
            c"rank_keys",
            device.grid_for(capacity),
            &[keys, &bounds.min, &sides, &stride, &items],
        )
    }?;
    let SortItems { ranks, rows: members } =
        items.sorted(device, &keys.rows, u64::BITS - (cells - 1).leading_zeros())?;

    let map = Keys::unwritten(device, Rows::up_to(device, capacity)?)?;
    let (starts, group_of_row) =
        (device.buffer::<u32>(capacity + 1)?, device.buffer::<u32>(capacity)?);
    let groups = Groups { members, starts, group_of_row, groups: map.rows.clone() };
    let grid = sort_grid(capacity);
    let groups_in_span = device.buffer::<u32>(grid.blocks)?;
    // SAFETY: one count for each block, and at most one group for each key.
    unsafe {
        device.launch(c"count_groups", grid, &[&ranks, &keys.rows, &groups_in_span])?;
        device.launch(c"write_groups", grid, &[keys, &ranks, &groups_in_span, &groups, &map])?;
    }
    Ok((map, groups))
}

pub fn find_neighbours(
    device: &Arc<Device>,
    inputs: &Keys,
    outputs: &Keys,
    offsets: &[[i32; 3]],
) -> Result<KernelMap> {
    let capacity = outputs.rows.capacity;
    let probes = device.upload(&probes(offsets))?;
    let (neighbours, items) =
        (device.buffer::<i32>(capacity * offsets.len())?, SortItems::unwritten(device, capacity)?);
    let arguments: [&dyn Argument; 7] =
        [inputs, outputs, &probes, &(offsets.len() as u32), &neighbours, &items.ranks, &items.rows];
    // SAFETY: one neighbour for each output and offset, and one item for each output.
    unsafe { device.launch(c"find_neighbours", device.grid_for(capacity), &arguments) }?;
    let order =
        items.sorted(device, &outputs.rows, if offsets.len() > 1 { DIGIT_BITS } else { 0 })?.rows;
    Ok(KernelMap {
        inputs: neighbours,
        order,
        offsets: offsets.len(),
        outputs: outputs.rows.clone(),
    })
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Probe {
    delta: i64,
    offset: u32,
    begins_column: u16,
    signature: u16,
}

fn probes(offsets: &[[i32; 3]]) -> Vec<Probe> {
    // A tile pays for every offset that any of its rows uses, so rows are sorted by which offsets
    // they use or, where one digit cannot say that, by which of their six sides have a neighbour.
    let signature = |offset: [i32; 3], index: u32| match offsets.len() <= DIGIT_BITS as usize {
        true => 1 << index,
        false => offset
            .iter()
            .fold(0, |sides, &axis| sides << 2 | u16::from(axis < 0) << 1 | u16::from(axis > 0)),
    };
    let mut ascending: Vec<_> = offsets.iter().copied().zip(0..).collect();
    ascending.sort_unstable();
    let columns = ascending.chunk_by(|(a, _), (b, _)| a[..2] == b[..2]);
    let probe = |(place, &(offset, index)): (usize, &([i32; 3], u32))| Probe {
        delta: delta(offset),
        offset: index,
        begins_column: (place == 0).into(),
        signature: signature(offset, index),
    };
    columns.flat_map(|column| column.iter().enumerate()).map(probe).collect()
}

fn sort_grid(capacity: usize) -> Grid {
    Grid {
        blocks: capacity.div_ceil(ITEMS_PER_SORT_BLOCK).clamp(1, MOST_SORT_BLOCKS),
        threads: THREADS,
    }
}

struct SortItems {
    ranks: Buffer,
    rows: Buffer,
}

impl SortItems {
    fn unwritten(device: &Arc<Device>, capacity: usize) -> Result<Self> {
        Ok(Self { ranks: device.buffer::<u64>(capacity)?, rows: device.buffer::<u32>(capacity)? })
    }

    /// By the lowest `bits` of their ranks.
    fn sorted(mut self, device: &Arc<Device>, rows: &Rows, bits: u32) -> Result<Self> {
        let grid = sort_grid(rows.capacity);
        let histograms = device.buffer::<u32>(grid.blocks << DIGIT_BITS)?;
        let mut spare = Self::unwritten(device, rows.capacity)?;
        for shift in (0..bits).step_by(DIGIT_BITS as usize) {
            // SAFETY: one histogram for each block, and the items are only permuted.
            unsafe {
                device.launch(c"count_digits", grid, &[&self, rows, &shift, &histograms])?;
                device.launch(
                    c"scatter_digits",
                    grid,
                    &[&self, rows, &shift, &histograms, &spare],
                )?;
            }
            mem::swap(&mut self, &mut spare);
        }
        Ok(self)
    }
}

impl Argument for SortItems {
    fn words(&self) -> Vec<u64> {
        vec![self.ranks.address(), self.rows.address()]
    }
}
