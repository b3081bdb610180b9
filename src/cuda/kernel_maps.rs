//! Builds kernel maps. Links between parents and children are reused where they exist. Other maps
//! need a search for neighbours.

use std::sync::OnceLock;

use super::{
    arguments::Probe,
    arrays::{KernelMap, Keys, ParentLinks},
    device::Device,
    kernels,
    sort::{DIGIT_BITS, sort},
};
use crate::sparse::{
    Result,
    coordinate::{corners, delta},
};

pub fn build(
    device: &Device,
    inputs: &Keys,
    outputs: &Keys,
    offsets: &[[i32; 3]],
) -> Result<KernelMap> {
    let rows = &outputs.rows;
    let map =
        |inputs, order| KernelMap { inputs, order, offsets: offsets.len(), outputs: rows.clone() };
    if inputs.is(&outputs.keys) && offsets == [[0; 3]] {
        return Ok(map(None, OnceLock::new()));
    } else if let Some(links) = links_between(outputs, inputs, offsets, 1) {
        return Ok(map(Some(links.children_of.clone()), OnceLock::new()));
    }
    let neighbours = device.buffer(rows.capacity * offsets.len())?;
    // SAFETY: `neighbours` has an entry for each output and offset, and `items` has an entry for
    // each output.
    let sorted = unsafe {
        sort(device, rows, DIGIT_BITS, |blocks, items, histograms| {
            if let Some(ParentLinks { parent_of, children_of, .. }) =
                links_between(inputs, outputs, offsets, -1)
            {
                return kernels::link_to_parents(
                    device,
                    blocks,
                    rows,
                    parent_of,
                    children_of,
                    &neighbours,
                    items,
                    histograms,
                );
            }
            let probes = &device.upload(&probes(offsets))?;
            let count = &(offsets.len() as u32);
            kernels::find_neighbours(
                device,
                blocks,
                inputs,
                outputs,
                probes,
                count,
                &neighbours,
                items,
                histograms,
            )
        })
    }?;
    Ok(map(Some(neighbours), sorted.rows.into()))
}

/// Computes the order of the outputs that a convolution needs. Only a map that was taken directly
/// from parent links does not have it yet.
pub fn order(device: &Device, map: &KernelMap) -> Result<()> {
    if map.inputs.is_some() && map.order.get().is_none() {
        // SAFETY: `items` has an entry for each output, and a map from parent links has eight
        // offsets.
        let sorted = unsafe {
            sort(device, &map.outputs, DIGIT_BITS, |blocks, items, histograms| {
                kernels::rank_outputs(device, blocks, map, &map.outputs, items, histograms)
            })
        }?;
        map.order.get_or_init(|| sorted.rows);
    }
    Ok(())
}

/// Returns the links between two maps, if `offsets` are exactly the offsets from a parent to its
/// children. With a `sign` of -1, they must be the offsets from the children to the parent.
fn links_between<'a>(
    parents: &'a Keys,
    children: &Keys,
    offsets: &[[i32; 3]],
    sign: i32,
) -> Option<&'a ParentLinks> {
    let links = parents.links.as_ref()?;
    (children.is(&links.children) && offsets == corners(links.child_stride, sign)).then_some(links)
}

fn probes(offsets: &[[i32; 3]]) -> Vec<Probe> {
    // A tile spends time on every offset that any of its rows uses, so similar rows should share a
    // tile. Rows are sorted by a signature of the offsets that they use. If one radix digit has too
    // few bits for that, the signature says which of the row's six sides have a neighbour.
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
