//! Builds lists of keys and coordinate maps. Each output is allocated for a fixed capacity, and the
//! count that the kernel writes never exceeds it.

use std::array;

use super::{
    arguments::{SortItems, Stride},
    arrays::{Groups, Keys, ParentLinks, Rows},
    device::Device,
    kernels,
    sort::{sort, spans},
};
use crate::sparse::{
    Result,
    coordinate::{Bounds, CORNERS, delta},
};

pub fn floor(device: &Device, keys: &Keys, stride: Stride) -> Result<Keys> {
    let output = Keys::unwritten(device, keys.rows.clone())?;
    let blocks = device.blocks_for(keys.rows.capacity);
    // SAFETY: `output` has room for one key for each input key.
    unsafe { kernels::floor_keys(device, blocks, keys, &stride, &output.keys) }?;
    Ok(output)
}

pub fn spread(device: &Device, keys: &Keys, offsets: &[[i32; 3]]) -> Result<Keys> {
    // Use the real count, and not the capacity. Multiplying capacities layer after layer would soon
    // fill any GPU's memory.
    let rows = Rows::up_to(device, keys.rows.download()? * offsets.len())?;
    let blocks = device.blocks_for(rows.capacity);
    let output = Keys::unwritten(device, rows)?;
    let deltas = device.upload(&offsets.iter().copied().map(delta).collect::<Vec<_>>())?;
    // SAFETY: `output` has room for one key for each input key and offset.
    unsafe {
        kernels::spread_keys(device, blocks, keys, &deltas, &(offsets.len() as u32), &output)
    }?;
    Ok(output)
}

pub fn join(device: &Device, first: &Keys, second: &Keys) -> Result<Keys> {
    // Use the real counts, for the same reason as in `spread`.
    let rows = Rows::up_to(device, first.rows.download()? + second.rows.download()?)?;
    let blocks = device.blocks_for(rows.capacity);
    let output = Keys::unwritten(device, rows)?;
    // SAFETY: `output` has room for the keys of both inputs.
    unsafe { kernels::join_keys(device, blocks, first, second, &output) }?;
    Ok(output)
}

pub fn group(
    device: &Device,
    keys: &Keys,
    bounds: Bounds,
    stride: Stride,
) -> Result<(Keys, Groups)> {
    let stride = stride.map(|cells| cells.max(1));
    let steps = [1, stride[0], stride[1], stride[2]];
    let sides: [u32; 4] =
        array::from_fn(|axis| bounds.max[axis].abs_diff(bounds.min[axis]) / steps[axis] + 1);
    let cells: u64 = sides.iter().copied().map(u64::from).product();
    let bits = u64::BITS - (cells - 1).leading_zeros();
    // SAFETY: `items` has an entry for each key.
    let SortItems { ranks, rows: members } = unsafe {
        sort(device, &keys.rows, bits, |blocks, items, histograms| {
            kernels::rank_keys(
                device,
                blocks,
                keys,
                &bounds.min,
                &sides,
                &stride,
                items,
                histograms,
            )
        })
    }?;

    let capacity = device.capacity_at(stride[0], keys.rows.capacity);
    let map = Keys::unwritten(device, Rows::up_to(device, capacity)?)?;
    let groups = Groups {
        members,
        starts: device.buffer(keys.rows.capacity + 1)?,
        group_of_row: device.buffer(keys.rows.capacity)?,
        groups: map.rows.clone(),
    };
    let blocks = spans(device, &keys.rows);
    let in_span = device.buffer(blocks)?;
    // SAFETY: `in_span` has a count for each block, `groups` has room for one group for each key,
    // and the kernel keeps the map within its capacity.
    unsafe {
        kernels::count_groups(device, blocks, &ranks, &keys.rows, &in_span)?;
        kernels::write_groups(
            device,
            blocks,
            keys,
            &ranks,
            &in_span,
            &groups,
            &map,
            &(capacity as u32),
        )?;
    }
    Ok((map, groups))
}

pub fn halve(device: &Device, children: &Keys, stride: Stride) -> Result<Keys> {
    let capacity = device.capacity_at(2 * stride[0], children.rows.capacity);
    let parents = Keys::unwritten(device, Rows::up_to(device, capacity)?)?;
    let children_of = device.buffer(capacity * CORNERS)?;
    let parent_of = device.buffer(children.rows.capacity)?;
    let blocks = spans(device, &children.rows);
    let tallies = device.buffer(children.rows.capacity)?;
    let in_span = device.buffer(blocks)?;
    // SAFETY: `in_span` has a count for each block, `tallies` and `parent_of` have an entry for
    // each child, and the kernel keeps the parents within their capacity.
    unsafe {
        kernels::count_parents(device, blocks, children, &stride, &tallies, &in_span)?;
        kernels::write_parents(
            device,
            blocks,
            children,
            &stride,
            &tallies,
            &in_span,
            &parents,
            &(capacity as u32),
            &children_of,
            &parent_of,
        )?;
    }
    let links = ParentLinks {
        children: children.keys.clone(),
        child_stride: stride,
        children_of,
        parent_of,
    };
    Ok(Keys { links: Some(links), ..parents })
}
