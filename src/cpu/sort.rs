//! A stable, parallel radix sort of rows by their keys.
#![allow(unsafe_code)]

use std::{array, mem};

use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory, Shared},
    keys::update,
};
use crate::{
    shares::share_of,
    sparse::coordinate::{Bounds, Key, ROW_BITS, unpack},
};

/// The most bits that one pass sorts by.
const WIDEST_DIGIT: u32 = 12;
/// This many entries are read before any is written. Otherwise each read may have to wait until the
/// processor knows the addresses of all earlier writes.
const BATCH: usize = 8;

/// The low `ROW_BITS` bits hold a row's index. The bits above hold as much of its rank as fits.
pub type Entry = u64;

#[inline(always)]
pub fn row_of(entry: Entry) -> usize {
    (entry & ((1 << ROW_BITS) - 1)) as usize
}

/// Gives each cell of a bounding box a rank, in key order. A rank needs far fewer bits than a key.
#[derive(Clone, Copy)]
struct Ranking {
    lowest: [i32; 4],
    /// For each axis, the low bits that are not needed to tell multiples of the stride apart.
    dropped: [u32; 4],
    bits: [u32; 4],
}

impl Ranking {
    fn new(Bounds { min, max }: Bounds, [x, y, z]: [u32; 3]) -> Self {
        let dropped = [1, x, y, z].map(|stride| stride.max(1).ilog2());
        let bits = array::from_fn(|axis| {
            u32::BITS - (max[axis].abs_diff(min[axis]) >> dropped[axis]).leading_zeros()
        });
        Self { lowest: min, dropped, bits }
    }

    #[inline(always)]
    fn rank(&self, key: Key) -> u64 {
        let cell = unpack(key);
        let mut rank = 0;
        for (axis, value) in cell.into_iter().enumerate() {
            rank = rank << self.bits[axis]
                | u64::from((value - self.lowest[axis]) as u32 >> self.dropped[axis]);
        }
        rank
    }
}

/// Sorts the rows by their keys. If a rank is too long for an entry, the sort takes two rounds,
/// with the low bits first.
pub fn sort(memory: &Memory, keys: &[Key], bounds: Bounds, stride: [u32; 3]) -> Buffer<Entry> {
    let ranking = Ranking::new(bounds, stride);
    let mut entries = memory.buffer(keys.len());
    let mut spare = memory.buffer(keys.len());
    let rank_bits = ranking.bits.iter().sum::<u32>().max(1);
    let round_bits = Entry::BITS - ROW_BITS;
    for first_bit in (0..rank_bits).step_by(round_bits as usize) {
        let entry_of =
            move |row: usize, key| ranking.rank(key) >> first_bit << ROW_BITS | row as Entry;
        if first_bit == 0 {
            update(&mut entries, move |row, _| entry_of(row, keys[row]));
        } else {
            update(&mut entries, move |_, entry| entry_of(row_of(entry), keys[row_of(entry)]));
        }
        let bits = round_bits.min(rank_bits - first_bit);
        let digit_bits = bits.div_ceil(bits.div_ceil(WIDEST_DIGIT));
        for shift in (ROW_BITS..ROW_BITS + bits).step_by(digit_bits as usize) {
            sort_by_digit(&entries, &mut spare, shift, digit_bits);
            mem::swap(&mut entries, &mut spare);
        }
    }
    entries
}

fn sort_by_digit(entries: &[Entry], sorted: &mut [Entry], shift: u32, bits: u32) {
    assert_eq!(entries.len(), sorted.len());
    let digit = move |entry: Entry| {
        (entry >> shift) as usize & ((1 << bits) - 1) & ((1 << WIDEST_DIGIT) - 1)
    };
    let shares = || entries.par_chunks(share_of(entries.len()));
    let count = |share: &[Entry]| {
        let mut counts = [0u32; 1 << WIDEST_DIGIT];
        share.iter().for_each(|&entry| counts[digit(entry)] += 1);
        counts
    };
    let (mut places, mut next): (Vec<_>, _) = (shares().map(count).collect(), 0);
    for digit in 0..1 << bits {
        for of_share in &mut places {
            next += mem::replace(&mut of_share[digit], next);
        }
    }
    let sorted = Shared::new(sorted);
    shares().zip(&mut places).for_each(|(share, places)| {
        let mut take_place = |entry| {
            let place = &mut places[digit(entry)];
            mem::replace(place, *place + 1)
        };
        // SAFETY: each pair of a share and a digit has its own range of `sorted`, with exactly as
        // many places as it has entries.
        let write = |place: u32, entry| unsafe { sorted.at(place as usize).write(entry) };
        let (batches, rest) = share.as_chunks::<BATCH>();
        for &batch in batches {
            let mut taken = [0; BATCH];
            (0..BATCH).for_each(|at| taken[at] = take_place(batch[at]));
            (0..BATCH).for_each(|at| write(taken[at], batch[at]));
        }
        rest.iter().for_each(|&entry| write(take_place(entry), entry));
    });
}
