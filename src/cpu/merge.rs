//! Finds the neighbours of a tile of outputs, by walking two sorted maps side by side.
#![allow(unsafe_code)]

use std::array;

use super::{InstructionSet, features::TILE_ROWS, keys::Keys};
use crate::sparse::coordinate::{Key, delta};

/// The most offsets along z that share one walk.
const COLUMN: usize = 3;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Link {
    pub input: u32,
    /// Counted from the tile's first row.
    pub output: u32,
}

/// An offset, and its place in the kernel.
pub type Offset = ([i32; 3], usize);

/// Gives `found` each offset's place and its links. `instructions` must be the back end's.
pub fn link(
    instructions: InstructionSet,
    inputs: &Keys,
    outputs: &[Key],
    ascending: &[Offset],
    mut found: impl FnMut(usize, &[Link]),
) {
    assert!((1..=TILE_ROWS).contains(&outputs.len()));
    #[cfg(target_arch = "x86_64")]
    if instructions == InstructionSet::Avx512 && is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has AVX-512.
        return unsafe { avx512::link(inputs, outputs, ascending, found) };
    }
    let _ = instructions;
    // Offsets that differ only in z have their inputs side by side.
    for column in
        ascending.chunk_by(|a, b| a.0[..2] == b.0[..2]).flat_map(|column| column.chunks(COLUMN))
    {
        link_column(inputs.with_sentinels(), outputs, column, &mut found);
    }
}

fn link_column(
    inputs: &[Key],
    outputs: &[Key],
    column: &[Offset],
    found: &mut impl FnMut(usize, &[Link]),
) {
    let deltas: [i64; COLUMN] =
        array::from_fn(|step| column.get(step).map_or(i64::MAX, |offset| delta(offset.0)));
    let lowest = deltas[0];
    let highest = deltas[column.len() - 1];
    let mut links = [[Link::default(); TILE_ROWS]; COLUMN];
    let mut counts = [0; COLUMN];
    let mut cursor = inputs.partition_point(|&key| key < outputs[0].wrapping_add_signed(lowest));
    for (&key, output) in outputs.iter().zip(0..) {
        while inputs[cursor] < key.wrapping_add_signed(lowest) {
            cursor += 1;
        }
        let mut input = cursor;
        while inputs[input] <= key.wrapping_add_signed(highest) {
            let distance = inputs[input].wrapping_sub(key) as i64;
            let step =
                deltas[1..].iter().map(|&delta| usize::from(distance >= delta)).sum::<usize>();
            if distance == deltas[step] {
                links[step][counts[step]] = Link { input: input as u32, output };
                counts[step] += 1;
            }
            input += 1;
        }
    }
    for ((offset, links), count) in column.iter().zip(&links).zip(counts) {
        found(offset.1, &links[..count]);
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use super::*;
    use crate::cpu::keys::SENTINELS;

    const LANES: usize = 8;

    /// Looks up eight outputs at once in a window of sixteen inputs that is held in registers.
    /// Unlike the plain walk it has no branch that depends on where the neighbours are.
    #[target_feature(enable = "avx512f,popcnt")]
    pub fn link(
        inputs: &Keys,
        outputs: &[Key],
        ascending: &[Offset],
        mut found: impl FnMut(usize, &[Link]),
    ) {
        let splat = |value: u64| _mm512_set1_epi64(value as i64);
        // SAFETY: the slice has a whole vector of keys.
        let load = |keys: &[Key]| unsafe { _mm512_loadu_si512(keys[..LANES].as_ptr().cast()) };
        let lane_outputs = _mm512_slli_epi64::<32>(_mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7));
        let inputs = inputs.with_sentinels();
        let rows = outputs.len();
        let mut padded = [outputs[rows - 1]; TILE_ROWS + 2 * LANES];
        let mut links = [Link::default(); TILE_ROWS + 2 * LANES];
        padded[..rows].copy_from_slice(outputs);

        for &(offset, place) in ascending {
            let delta = delta(offset) as u64;
            let mut row = 0;
            let mut count = 0;
            let mut cursor = inputs.partition_point(|&key| key < outputs[0].wrapping_add(delta));
            while row < rows {
                let window = &inputs[cursor..cursor + SENTINELS];
                let low = load(window);
                let high = load(&window[LANES..]);
                let wanted = _mm512_add_epi64(load(&padded[row..]), splat(delta));
                let mut position = splat(0);
                for step in [8, 4, 2, 1] {
                    let probe = _mm512_permutex2var_epi64(
                        low,
                        _mm512_add_epi64(position, splat(step - 1)),
                        high,
                    );
                    position = _mm512_mask_add_epi64(
                        position,
                        _mm512_cmplt_epu64_mask(probe, wanted),
                        position,
                        splat(step),
                    );
                }
                let real = ((1u32 << LANES.min(rows - row)) - 1) as u8;
                let hits = _mm512_mask_cmpeq_epu64_mask(
                    real,
                    _mm512_permutex2var_epi64(low, position, high),
                    wanted,
                );
                let candidates = _mm512_add_epi64(
                    _mm512_add_epi64(position, lane_outputs),
                    splat((row as u64) << 32 | cursor as u64),
                );
                // SAFETY: the slice has room for a whole vector of links.
                unsafe {
                    _mm512_storeu_si512(
                        links[count..][..LANES].as_mut_ptr().cast(),
                        _mm512_maskz_compress_epi64(hits, candidates),
                    )
                };
                count += hits.count_ones() as usize;

                // Outputs beyond the window wait for the next one.
                row += _mm512_cmple_epu64_mask(wanted, splat(window[SENTINELS - 1])).count_ones()
                    as usize;
                let next = splat(padded[row].wrapping_add(delta));
                cursor += (_mm512_cmplt_epu64_mask(low, next).count_ones()
                    + _mm512_cmplt_epu64_mask(high, next).count_ones())
                    as usize;
            }
            found(place, &links[..count]);
        }
    }
}
