//! Allocates buffers and launches kernels, either at once or into a recording for a CUDA graph.
//!
//! A recording makes no calls to the driver. Its buffers have no memory yet, so downloading one is
//! an error.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;

use super::{
    buffer::{Block, Buffer, FreeMemory},
    context::Context,
    launch::Launch,
    memory::Allocation,
};
use crate::sparse::Result;

/// The threads in a block. This must match `THREADS` in `kernels/grid.cuh`.
pub const THREADS: usize = 256;
/// This many blocks keep a multiprocessor busy. If there is more work, each block loops over it.
const BLOCKS_PER_MULTIPROCESSOR: usize = 8;

pub enum Step {
    Launch(Launch),
    EndOfStage(&'static str),
}

struct Recording {
    steps: Vec<Step>,
    /// The most rows in the maps of stride 1, 2, 4 and so on.
    capacities: Vec<usize>,
}

pub struct Device {
    pub context: Arc<Context>,
    /// All work is ordered on one stream, so a freed block can be reused at once, even if the GPU
    /// has not finished its earlier work.
    free_memory: FreeMemory,
    recording: Mutex<Option<Recording>>,
}

impl Device {
    pub fn new(context: Context) -> Self {
        Self {
            context: Arc::new(context),
            free_memory: FreeMemory::default(),
            recording: Mutex::default(),
        }
    }

    /// Allocates room for `len` values. The contents are left over from the memory's previous use.
    pub fn buffer<T>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len * size_of::<T>();
        if self.is_recording() {
            return Ok(Buffer::new(Block::new(bytes, None, None)));
        }
        let memory = match self.free_memory.take(bytes) {
            Ok((_, memory)) => memory,
            Err(bytes) => Arc::new(Allocation::new(&self.context, bytes).or_else(|_| {
                self.release_free_memory();
                Allocation::new(&self.context, bytes)
            })?),
        };
        let block = Block::new(bytes, None, Some(self.free_memory.clone()));
        block.memory.get_or_init(|| memory);
        Ok(Buffer::new(block))
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let bytes = bytemuck::cast_slice(values);
        if self.is_recording() {
            return Ok(Buffer::new(Block::new(bytes.len(), Some(bytes.into()), None)));
        }
        let buffer = self.buffer(values.len())?;
        buffer.block.memory()?.upload(bytes)?;
        Ok(buffer)
    }

    pub fn release_free_memory(&self) {
        self.free_memory.release_all();
    }

    /// The number of rows to allocate for a map of `stride`. A recording uses its planned capacity.
    /// Otherwise it is `at_most`, the upper bound on the map's size.
    pub fn capacity_at(&self, stride: u32, at_most: usize) -> usize {
        let level = stride.trailing_zeros() as usize;
        let planned = self.recording().as_ref().and_then(|it| it.capacities.get(level).copied());
        planned.unwrap_or(at_most)
    }

    /// The number of blocks to launch for up to `tasks` tasks, where one block works on one task.
    pub fn blocks_for_tasks(&self, tasks: usize) -> usize {
        tasks.clamp(1, self.context.multiprocessors * BLOCKS_PER_MULTIPROCESSOR)
    }

    /// The number of blocks to launch for up to `items` items, where one thread works on one item.
    pub fn blocks_for(&self, items: usize) -> usize {
        self.blocks_for_tasks(items.div_ceil(THREADS))
    }

    /// # Safety
    /// The requirements are those of [`Launch::enqueue`].
    pub unsafe fn launch(&self, launch: Launch) -> Result<()> {
        match &mut *self.recording() {
            Some(recording) => recording.steps.push(Step::Launch(launch)),
            // SAFETY: the caller guarantees what `enqueue` requires.
            None => unsafe { launch.enqueue(&self.context) }?,
        }
        Ok(())
    }

    pub fn end_stage(&self, name: &'static str) {
        if let Some(recording) = &mut *self.recording() {
            recording.steps.push(Step::EndOfStage(name));
        }
    }

    /// Collects the launches of `work` without running them.
    pub fn record(
        &self,
        capacities: &[usize],
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Step>> {
        *self.recording() = Some(Recording { steps: Vec::new(), capacities: capacities.into() });
        let outcome = work();
        let steps = self.recording().take().map(|recording| recording.steps);
        outcome.map(|()| steps.unwrap_or_default())
    }

    pub fn is_recording(&self) -> bool {
        self.recording().is_some()
    }

    fn recording(&self) -> MutexGuard<'_, Option<Recording>> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
