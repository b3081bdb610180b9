//! A list of keys that remembers the finer map that it was built from, if any.

use std::{ops::Deref, sync::Arc};

use super::{
    buffer::Memory,
    groups::{Groups, group},
    keys::Keys,
};
use crate::sparse::coordinate::{Bounds, corners, floor_to, pack, unpack};

pub struct Level {
    keys: Arc<Keys>,
    finer: Option<Finer>,
}

struct Finer {
    keys: Arc<Keys>,
    stride: [u32; 3],
    children: Groups,
}

impl Level {
    /// Builds the map of twice the stride. `stride` is this map's stride, and the cells of the
    /// result lie within `bounds`.
    pub fn halved(&self, memory: &Memory, bounds: Bounds, stride: [u32; 3]) -> Self {
        let coarse = stride.map(|cells| 2 * cells);
        let (keys, children) = group(memory, &self.floored(memory, coarse), bounds, coarse);
        Self { keys: keys.into(), finer: Some(Finer { keys: self.keys.clone(), stride, children }) }
    }

    pub fn floored(&self, memory: &Memory, stride: [u32; 3]) -> Keys {
        let keys = &self.keys[..];
        Keys::from_fn(
            memory,
            keys.len(),
            #[inline(always)]
            move |row| pack(floor_to(unpack(keys[row]), stride)),
        )
    }

    /// Returns the rows of `inputs` that lie in each cell of this map. It is `None` unless this map
    /// was built from `inputs`, and `offsets` are exactly the offsets to a cell's children.
    pub fn children_in(&self, inputs: &Self, offsets: &[[i32; 3]]) -> Option<&Groups> {
        let finer = self.finer.as_ref()?;
        let fits = Arc::ptr_eq(&finer.keys, &inputs.keys) && offsets == corners(finer.stride, 1);
        fits.then_some(&finer.children)
    }
}

impl From<Keys> for Level {
    fn from(keys: Keys) -> Self {
        Self { keys: keys.into(), finer: None }
    }
}

impl Deref for Level {
    type Target = Keys;

    #[inline]
    fn deref(&self) -> &Keys {
        &self.keys
    }
}
