//! Groups rows by their key, and builds the map of the distinct keys.
#![allow(unsafe_code)]

use std::ops::Range;

use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory, Shared},
    keys::Keys,
    sort::{Entry, row_of, sort},
};
use crate::{
    shares::share_of,
    sparse::coordinate::{Bounds, Key},
};

pub struct Groups {
    sorted: Buffer<Entry>,
    starts: Buffer<u32>,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The rows of one group. A group is never empty.
    #[inline(always)]
    pub fn members(&self, group: usize) -> impl ExactSizeIterator<Item = usize> {
        self.sorted[self.starts[group] as usize..self.starts[group + 1] as usize]
            .iter()
            .copied()
            .map(row_of)
    }

    /// Yields `(group, row)` for each row of `groups`. `group` counts from the start of that range.
    ///
    /// This is one flat loop, because groups are short and the processor could not predict where
    /// each inner loop ends.
    #[inline(always)]
    pub fn members_of_each(&self, groups: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let starts = &self.starts[groups.start..=groups.end];
        let mut group = 0;
        let entries = &self.sorted[starts[0] as usize..starts[groups.len()] as usize];
        entries.iter().zip(starts[0] + 1..).map(move |(&entry, next)| {
            let member = (group, row_of(entry));
            group += usize::from(starts[group + 1] == next);
            member
        })
    }

    /// Gives each row its group's value.
    pub fn spread<T: Copy + Send + Sync>(&self, of_group: &[T], of_row: &mut [T]) {
        assert_eq!(of_row.len(), self.sorted.len());
        let share = share_of(self.len());
        let of_row = Shared::new(of_row);
        of_group[..self.len()].par_chunks(share).enumerate().for_each(|(index, values)| {
            for (group, row) in self.members_of_each(index * share..index * share + values.len()) {
                // SAFETY: each row appears exactly once in all the groups, so only one thread
                // writes it.
                unsafe { of_row.at(row).write(values[group]) };
            }
        });
    }
}

pub fn group(memory: &Memory, keys: &[Key], bounds: Bounds, stride: [u32; 3]) -> (Keys, Groups) {
    let sorted = sort(memory, keys, bounds, stride);
    let entries = &*sorted;
    let in_order = &*Keys::from_fn(
        memory,
        keys.len(),
        #[inline(always)]
        |position| keys[row_of(entries[position])],
    );
    // Each thread writes the group starts that it finds to the front of its own share of `starts`.
    // The lists are then moved together.
    let mut starts = memory.buffer::<u32>(keys.len() + 1);
    let share = share_of(keys.len());
    let gather = |(index, starts): (usize, &mut [u32])| {
        let first = index * share;
        let mut count = 0;
        let mut previous = first.checked_sub(1).map_or(Key::MAX, |last| in_order[last]);
        for (position, &key) in (first as u32..).zip(&in_order[first..][..starts.len()]) {
            starts[count] = position;
            count += usize::from(std::mem::replace(&mut previous, key) != key);
        }
        first..first + count
    };
    let gathered: Vec<_> =
        starts[..keys.len()].par_chunks_mut(share).enumerate().map(gather).collect();
    let mut count = 0;
    for found in gathered {
        starts.copy_within(found.clone(), count);
        count += found.len();
    }
    starts[count] = keys.len() as u32;
    starts.truncate(count + 1);
    let firsts = &*starts;
    let map = Keys::from_fn(
        memory,
        count,
        #[inline(always)]
        |group| in_order[firsts[group] as usize],
    );
    (map, Groups { sorted, starts })
}
