//! Lists of keys, and sorting them into maps.

use std::{array, mem, ops::Deref};

use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory},
    vector::vectorized,
};
use crate::sparse::coordinate::{Bounds, Key, ROW_BITS, unpack};

/// Keys past the end that are greater than any real one, so that a search needs no end check.
pub const SENTINELS: usize = 16;
const VALUES_PER_TASK: usize = 4096;
const WIDEST_DIGIT: u32 = 12;

pub struct Keys(Buffer<Key>);

impl Keys {
    pub fn from_fn(memory: &Memory, len: usize, key: impl Fn(usize) -> Key + Sync) -> Self {
        let mut keys = memory.buffer(len + SENTINELS);
        update(
            &mut keys[..len],
            #[inline(always)]
            |row, _| key(row),
        );
        keys[len..].fill(Key::MAX);
        Self(keys)
    }

    pub fn with_sentinels(&self) -> &[Key] {
        &self.0
    }
}

impl Deref for Keys {
    type Target = [Key];

    #[inline]
    fn deref(&self) -> &[Key] {
        &self.0[..self.0.len() - SENTINELS]
    }
}

/// Replaces each value by a function of its index and itself.
fn update(values: &mut [u64], next: impl Fn(usize, u64) -> u64 + Sync) {
    values.par_chunks_mut(VALUES_PER_TASK).enumerate().for_each(|(task, values)| {
        vectorized(
            #[inline(always)]
            || {
                for (index, value) in values.iter_mut().enumerate() {
                    *value = next(task * VALUES_PER_TASK + index, *value);
                }
            },
        );
    });
}

/// A row in the low `ROW_BITS`, and above it as much of that row's rank as fits.
type Entry = u64;

#[inline(always)]
fn row_of(entry: Entry) -> usize {
    (entry & ((1 << ROW_BITS) - 1)) as usize
}

pub struct Groups {
    sorted: Buffer<Entry>,
    starts: Buffer<u32>,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Never empty.
    #[inline(always)]
    pub fn members(&self, group: usize) -> impl ExactSizeIterator<Item = usize> {
        self.sorted[self.starts[group] as usize..self.starts[group + 1] as usize]
            .iter()
            .copied()
            .map(row_of)
    }

    /// Gives each row its group's value.
    pub fn spread<T: Copy>(&self, of_group: &[T], of_row: &mut [T]) {
        // One flat loop: groups are short, and where each ends could not be predicted.
        let (starts, mut group) = (&*self.starts, 0);
        for (&entry, next) in self.sorted.iter().zip(1..) {
            of_row[row_of(entry)] = of_group[group];
            group += usize::from(starts[group + 1] == next);
        }
    }
}

pub fn group(memory: &Memory, keys: &[Key], bounds: Bounds, stride: [u32; 3]) -> (Keys, Groups) {
    let sorted = sort(memory, keys, Ranking::new(bounds, stride));
    let (mut map, mut starts) =
        (memory.buffer(keys.len() + SENTINELS), memory.buffer(keys.len() + 1));
    let (map_slots, start_slots, mut count, mut previous) = (&mut *map, &mut *starts, 0, Key::MAX);
    for (position, &entry) in (0..).zip(sorted.iter()) {
        let key = keys[row_of(entry)];
        (map_slots[count], start_slots[count]) = (key, position);
        count += usize::from(mem::replace(&mut previous, key) != key);
    }
    map_slots[count..][..SENTINELS].fill(Key::MAX);
    start_slots[count] = keys.len() as u32;
    map.truncate(count + SENTINELS);
    starts.truncate(count + 1);
    (Keys(map), Groups { sorted, starts })
}

/// Numbers the cells of a box in key order, which takes far fewer bits than a key has.
struct Ranking {
    lowest: [i32; 4],
    /// Low bits that multiples of the stride do not need.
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
        let (cell, mut rank) = (unpack(key), 0);
        for (axis, value) in cell.into_iter().enumerate() {
            rank = rank << self.bits[axis]
                | u64::from((value - self.lowest[axis]) as u32 >> self.dropped[axis]);
        }
        rank
    }
}

/// A stable radix sort. Ranks too long for an entry are sorted in two rounds, low bits first.
fn sort(memory: &Memory, keys: &[Key], ranking: Ranking) -> Buffer<Entry> {
    let (mut entries, mut spare) = (memory.buffer(keys.len()), memory.buffer(keys.len()));
    let (rank_bits, round_bits) = (ranking.bits.iter().sum::<u32>().max(1), Entry::BITS - ROW_BITS);
    for first_bit in (0..rank_bits).step_by(round_bits as usize) {
        update(
            &mut entries,
            #[inline(always)]
            |index, entry| {
                let row = if first_bit == 0 { index } else { row_of(entry) };
                ranking.rank(keys[row]) >> first_bit << ROW_BITS | row as Entry
            },
        );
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
    let mut places = [0u32; 1 << WIDEST_DIGIT];
    let digit =
        |entry: Entry| (entry >> shift) as usize & ((1 << bits) - 1) & ((1 << WIDEST_DIGIT) - 1);
    entries.iter().for_each(|&entry| places[digit(entry)] += 1);
    places[..1 << bits].iter_mut().fold(0, |start, place| start + mem::replace(place, start));
    for &entry in entries {
        let place = &mut places[digit(entry)];
        sorted[*place as usize] = entry;
        *place += 1;
    }
}
