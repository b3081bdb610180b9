//! Lists of keys.

use std::ops::Deref;

use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory},
    vector::vectorized,
};
use crate::sparse::coordinate::Key;

/// The number of extra keys after the end of a list. They are greater than any real key, so a
/// search needs no check for the end.
pub const SENTINELS: usize = 16;
const VALUES_PER_TASK: usize = 4096;

pub struct Keys(Buffer<Key>);

impl Keys {
    pub fn from_fn(memory: &Memory, len: usize, key: impl Fn(usize) -> Key + Sync + Copy) -> Self {
        let mut keys = memory.buffer(len + SENTINELS);
        update(
            &mut keys[..len],
            #[inline(always)]
            move |row, _| key(row),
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

/// Replaces each value with `next(index, value)`, in parallel.
pub fn update(values: &mut [u64], next: impl Fn(usize, u64) -> u64 + Sync + Copy) {
    values.par_chunks_mut(VALUES_PER_TASK).enumerate().for_each(|(task, values)| {
        vectorized(
            #[inline(always)]
            move || {
                // With a local copy, the compiler knows that the writes cannot change the closure.
                let next = next;
                let first = task * VALUES_PER_TASK;
                for (index, value) in values.iter_mut().enumerate() {
                    *value = next(first + index, *value);
                }
            },
        );
    });
}
