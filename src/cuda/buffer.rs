//! Arrays on the device. An array that is created during a recording gets its memory only when the
//! graph is built.

use std::{
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use bytemuck::Pod;

use super::memory::Allocation;
use crate::sparse::{Error, Result, recycler::Recycler};

pub type FreeMemory = Arc<Recycler<Arc<Allocation>>>;

pub struct Block {
    pub bytes: usize,
    pub memory: OnceLock<Arc<Allocation>>,
    /// Data that was uploaded during a recording. The block must hold it at every launch of the
    /// graph.
    pub constant: Option<Vec<u8>>,
    /// The pool that gets the memory back when the block is dropped.
    pub home: Option<FreeMemory>,
}

impl Block {
    pub fn new(bytes: usize, constant: Option<Vec<u8>>, home: Option<FreeMemory>) -> Self {
        Self { bytes, memory: OnceLock::new(), constant, home }
    }

    pub fn memory(&self) -> Result<&Allocation> {
        let unplaced = || {
            Error::Invalid(
                "a recorded GPU buffer was used before its graph was built; this is a bug in \
                 sparseg"
                    .into(),
            )
        };
        self.memory.get().map(Arc::as_ref).ok_or_else(unplaced)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some((home, memory)) = self.home.as_ref().zip(self.memory.take()) {
            home.give_back(memory.bytes, memory);
        }
    }
}

/// An array on the device. A clone is another handle to the same memory.
pub struct Buffer<T> {
    pub block: Arc<Block>,
    /// The array's offset within the block, in bytes.
    pub start: usize,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    pub fn new(block: Block) -> Self {
        Self { block: Arc::new(block), start: 0, element: PhantomData }
    }

    /// A view of the same memory with another element type, starting `bytes` further on.
    pub fn view<U>(&self, bytes: usize) -> Buffer<U> {
        Buffer { block: self.block.clone(), start: self.start + bytes, element: PhantomData }
    }
}

impl<T: Pod> Buffer<T> {
    /// Waits for all earlier work on the GPU, and then copies the array into `values`.
    pub fn download_into(&self, values: &mut [T]) -> Result<()> {
        assert_eq!(self.start, 0);
        self.block.memory()?.download(bytemuck::cast_slice_mut(values))
    }

    pub fn download(&self, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); len];
        self.download_into(&mut values).map(|()| values)
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        self.view(0)
    }
}
