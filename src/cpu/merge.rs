//! Finds the neighbours of a tile of outputs, by merging two sorted maps.
#![allow(unsafe_code)]

use super::{InstructionSet, features::TILE_ROWS, keys::Keys};
use crate::sparse::coordinate::{Key, delta};

/// The number of input keys that the merge compares at once.
const WINDOW: usize = 4;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Link {
    pub input: u32,
    /// The output row, counted from the tile's first row.
    pub output: u32,
}

/// An offset, and its index in the kernel.
pub type Offset = ([i32; 3], usize);

/// Calls `found` with each offset's index and its links. `instructions` must be the back end's
/// instruction set.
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
    // Offsets that differ only in z have adjacent inputs, so they share one search.
    for column in ascending.chunk_by(|a, b| a.0[..2] == b.0[..2]) {
        link_column(inputs.with_sentinels(), outputs, column, &mut found);
    }
}

fn link_column(
    inputs: &[Key],
    outputs: &[Key],
    column: &[Offset],
    found: &mut impl FnMut(usize, &[Link]),
) {
    let lowest = delta(column[0].0);
    let mut cursors = [0u32; TILE_ROWS];
    let mut cursor = inputs.partition_point(|&key| key < outputs[0].wrapping_add_signed(lowest));
    // The processor cannot predict where the neighbours are, so the common cases avoid branches.
    for (&key, start) in outputs.iter().zip(&mut cursors) {
        let wanted = key.wrapping_add_signed(lowest);
        cursor += inputs[cursor..cursor + WINDOW].iter().filter(|&&input| input < wanted).count();
        while inputs[cursor] < wanted {
            cursor += 1;
        }
        *start = cursor as u32;
    }
    let mut links = [Link::default(); TILE_ROWS];
    for &(offset, place) in column {
        let (delta, mut count) = (delta(offset), 0);
        for ((&key, cursor), output) in outputs.iter().zip(&mut cursors).zip(0..) {
            let wanted = key.wrapping_add_signed(delta);
            let mut input = *cursor as usize;
            while inputs[input] < wanted {
                input += 1;
            }
            let is_found = usize::from(inputs[input] == wanted);
            links[count] = Link { input: input as u32, output };
            count += is_found;
            *cursor = (input + is_found) as u32;
        }
        found(place, &links[..count]);
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use super::*;
    use crate::cpu::keys::SENTINELS;

    const LANES: usize = 8;

    /// Looks up eight outputs at once, in a window of sixteen inputs that is held in registers.
    /// Unlike the portable version, it has no branch that depends on where the neighbours are.
    #[target_feature(enable = "avx512f,popcnt")]
    pub fn link(
        inputs: &Keys,
        outputs: &[Key],
        ascending: &[Offset],
        mut found: impl FnMut(usize, &[Link]),
    ) {
        let splat = |value: u64| _mm512_set1_epi64(value as i64);
        // SAFETY: slicing checks that `keys` holds a whole vector.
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
                // SAFETY: slicing checks that `links` has room for a whole vector.
                unsafe {
                    _mm512_storeu_si512(
                        links[count..][..LANES].as_mut_ptr().cast(),
                        _mm512_maskz_compress_epi64(hits, candidates),
                    )
                };
                count += hits.count_ones() as usize;

                // Outputs that lie beyond this window are looked up again in the next window.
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
