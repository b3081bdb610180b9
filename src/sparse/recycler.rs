//! Keeps freed blocks of memory for reuse, so that later scans need not allocate new blocks.

use std::sync::{Mutex, MutexGuard, PoisonError};

const SMALLEST_BLOCK: usize = 256;

pub struct Recycler<Block> {
    free: Mutex<Vec<(usize, Block)>>,
}

impl<Block> Default for Recycler<Block> {
    fn default() -> Self {
        Self { free: Mutex::default() }
    }
}

impl<Block> Recycler<Block> {
    /// Returns a free block of at least `bytes`, with its size. If none fits, the error is the size
    /// to allocate, which leaves room for a somewhat larger scan.
    pub fn take(&self, bytes: usize) -> Result<(usize, Block), usize> {
        let bytes = bytes.max(SMALLEST_BLOCK);
        let mut free = self.free();
        let sizes = || free.iter().map(|(size, _)| *size).zip(0..);
        if let Some((_, index)) =
            sizes().filter(|(size, _)| (bytes..=4 * bytes).contains(size)).min()
        {
            return Ok(free.swap_remove(index));
        }
        // Drop one block that has become too small. Otherwise unused blocks would pile up while the
        // scans grow.
        if let Some((_, index)) =
            sizes().filter(|(size, _)| (bytes / 2..bytes).contains(size)).max()
        {
            free.swap_remove(index);
        }
        Err((bytes + bytes / 8).next_multiple_of(SMALLEST_BLOCK))
    }

    pub fn give_back(&self, size: usize, block: Block) {
        self.free().push((size, block));
    }

    pub fn release_all(&self) {
        self.free().clear();
    }

    fn free(&self) -> MutexGuard<'_, Vec<(usize, Block)>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
