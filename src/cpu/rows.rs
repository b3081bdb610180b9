//! Operations that compute each output row from a few whole input rows.

use std::array;

use super::{
    Cpu,
    buffer::Memory,
    features::{CHANNEL_BLOCK, Features, TILE_ROWS},
    groups::Groups,
    kernel_map::KernelMap,
    prefetch::fetch_all,
};
use crate::sparse::{
    Absent, Pooling, Reduction,
    backend::Places,
    coordinate::{Key, delta, floor_to, pack, unpack},
};

/// Pooling prefetches the input row of the link this far ahead, because the rows are scattered in
/// memory.
const LINKS_AHEAD: usize = 16;

pub fn pool(memory: &Memory, input: &Features, map: &KernelMap, pooling: Pooling) -> Features {
    let pitch = input.pitch();
    Features::from_tiles(
        memory,
        map.output_rows,
        input.width,
        #[inline(always)]
        |tile, values| {
            values.fill(if pooling == Pooling::Max { f32::NEG_INFINITY } else { 0.0 });
            let mut counts = [0; TILE_ROWS];
            let links = map.tiles[tile].links();
            for (index, link) in links.iter().enumerate() {
                if let Some(later) = links.get(index + LINKS_AHEAD) {
                    fetch_all(input.row(later.input as usize));
                }
                let out = &mut values[link.output as usize * pitch..][..pitch];
                take_in(out, input.row(link.input as usize), pooling.into());
                counts[link.output as usize] += 1;
            }
            for (out, count) in values.chunks_exact_mut(pitch).zip(counts) {
                match (count, pooling) {
                    (0, _) => out.fill(0.0),
                    (_, Pooling::Average) => divide(out, count as f32),
                    _ => {}
                }
            }
        },
    )
}

pub fn reduce(
    memory: &Memory,
    input: &Features,
    groups: &Groups,
    reduction: Reduction,
) -> Features {
    Features::from_rows(memory, groups.len(), input.width, |group, out| {
        let mut members = groups.members(group);
        let count = members.len();
        let skipped = match reduction {
            Reduction::Random { seed } => pick(seed, group, count),
            _ => 0,
        };
        members.nth(skipped).into_iter().for_each(|row| out.copy_from_slice(input.row(row)));
        if matches!(reduction, Reduction::Average | Reduction::Sum | Reduction::Max) {
            members.for_each(|row| take_in(out, input.row(row), reduction));
        }
        if reduction == Reduction::Average {
            divide(out, count as f32);
        }
    })
}

pub fn interpolate(
    memory: &Memory,
    input: &Features,
    map: &[Key],
    stride: [u32; 3],
    places: &Places<Cpu>,
    absent: Absent,
) -> Features {
    Features::from_rows(memory, places.keys.len(), input.width, |row, out| {
        let cell = unpack(places.keys[row]);
        let base = floor_to(cell, stride);
        let fraction = places.fractions.map_or([0.0; 3], |all| all[row]);
        let along = [0, 1, 2].map(|axis| {
            ((cell[axis + 1] - base[axis + 1]) as f32 + fraction[axis]) / stride[axis] as f32
        });
        let mut total = 0.0;
        for corner in 0..8 {
            let far = [0, 1, 2].map(|axis| corner >> axis & 1 == 1);
            let weight: f32 = (0..3)
                .map(|axis| if far[axis] { along[axis] } else { 1.0 - along[axis] })
                .product();
            let offset = [0, 1, 2].map(|axis| i32::from(far[axis]) * stride[axis] as i32);
            if let Ok(found) = map.binary_search(&pack(base).wrapping_add_signed(delta(offset))) {
                out.iter_mut()
                    .zip(input.row(found))
                    .for_each(|(sum, value)| *sum += weight * value);
                total += weight;
            }
        }
        if absent == Absent::Renormalize {
            divide(out, total + 1e-8);
        }
    })
}

#[inline(always)]
fn take_in(out: &mut [f32], row: &[f32], reduction: Reduction) {
    if reduction == Reduction::Max {
        merge_rows(out, row, maximum);
    } else {
        merge_rows(out, row, |sum, value| sum + value);
    }
}

/// A maximum that passes a NaN on. It uses bit operations, because a plain `if` would compile to a
/// masked store, which is slow on AMD's cores.
#[inline(always)]
fn maximum(most: f32, value: f32) -> f32 {
    let larger = if value > most { value } else { most };
    f32::from_bits(larger.to_bits() | u32::from(value.is_nan()).wrapping_neg())
}

/// Works in whole blocks of channels, because a loop over only a few values would not be
/// vectorised.
#[inline(always)]
fn merge_rows(out: &mut [f32], row: &[f32], merge: impl Fn(f32, f32) -> f32) {
    for (out, values) in
        out.as_chunks_mut::<CHANNEL_BLOCK>().0.iter_mut().zip(row.as_chunks::<CHANNEL_BLOCK>().0)
    {
        *out = array::from_fn(|channel| merge(out[channel], values[channel]));
    }
}

#[inline(always)]
fn divide(row: &mut [f32], divisor: f32) {
    row.iter_mut().for_each(|value| *value /= divisor);
}

/// Picks an index below `count`, from output number `group` of the SplitMix64 generator.
/// `kernels/rows.cu` picks the same index.
fn pick(seed: u64, group: usize, count: usize) -> usize {
    let mut bits = seed.wrapping_add((group as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((((bits ^ bits >> 31) >> 32) * count as u64) >> 32) as usize
}
