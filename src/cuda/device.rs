//! Device memory and kernel launches, which run at once or are recorded for a graph.

use std::{
    ffi::{CStr, c_void},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytemuck::Pod;
use cudarc::driver::result;

use super::context::{Allocation, Context, Function};
use crate::sparse::{Result, recycler::Recycler};

/// `THREADS` of `kernels/grid.cuh`.
pub const THREADS: usize = 256;
/// Enough to fill a multiprocessor; kernels loop over the rest of their work.
const BLOCKS_PER_MULTIPROCESSOR: usize = 8;

/// A value that a kernel takes as one parameter, as 8-byte words.
pub trait Argument {
    fn words(&self) -> Vec<u64>;
}

impl<T: Pod> Argument for T {
    fn words(&self) -> Vec<u64> {
        bytemuck::pod_collect_to_vec(bytemuck::bytes_of(self))
    }
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
}

impl Grid {
    pub const ONE_BLOCK: Self = Self { blocks: 1, threads: THREADS };
}

pub struct Launch {
    /// Looked up before any capture begins, because that may load the kernel.
    function: Function,
    grid: Grid,
    arguments: Vec<Vec<u64>>,
}

impl Launch {
    /// # Safety
    /// As for [`Device::launch`].
    pub unsafe fn enqueue(&self, context: &Context) -> Result<()> {
        let mut arguments: Vec<*mut c_void> =
            self.arguments.iter().map(|words| words.as_ptr().cast_mut().cast()).collect();
        let (grid, block) = ((self.grid.blocks as u32, 1, 1), (self.grid.threads as u32, 1, 1));
        // SAFETY: the caller's promise; the driver copies the arguments before it returns.
        Ok(unsafe {
            result::launch_kernel(
                self.function.0,
                grid,
                block,
                0,
                context.stream()?,
                &mut arguments,
            )
        }?)
    }
}

pub enum Step {
    Launch(Launch),
    EndOfStage(&'static str),
}

#[derive(Default)]
pub struct Recording {
    pub steps: Vec<Step>,
    /// Every block that was taken meanwhile, which must outlive the graph.
    pub memory: Vec<Arc<Allocation>>,
}

pub struct Device {
    pub context: Arc<Context>,
    /// Work is ordered on one stream, so a freed block may be reused before the GPU has caught up.
    recycler: Recycler<Arc<Allocation>>,
    recording: Mutex<Option<Recording>>,
}

impl Device {
    pub fn open() -> Result<Self> {
        Ok(Self {
            context: Arc::new(Context::open()?),
            recycler: Recycler::default(),
            recording: Mutex::default(),
        })
    }

    /// Room for `len` values of `T`, holding whatever its last user left.
    pub fn buffer<T>(self: &Arc<Self>, len: usize) -> Result<Buffer> {
        let block = match self.recycler.take(len * size_of::<T>()) {
            Ok((_, block)) => block,
            Err(bytes) => Arc::new(Allocation::new(&self.context, bytes).or_else(|_| {
                self.release_free_memory();
                Allocation::new(&self.context, bytes)
            })?),
        };
        Ok(self.lend(block, true))
    }

    /// In a recording it gets a block of its own, because its values must be there at every replay.
    pub fn upload<T: Pod>(self: &Arc<Self>, values: &[T]) -> Result<Buffer> {
        let buffer = if self.recording().is_some() {
            self.lend(Arc::new(Allocation::new(&self.context, size_of_val(values))?), false)
        } else {
            self.buffer::<T>(values.len())?
        };
        // SAFETY: we wait for the copy while `values` is borrowed.
        unsafe { buffer.start_upload(values) }?;
        self.context.synchronize()?;
        Ok(buffer)
    }

    fn lend(self: &Arc<Self>, block: Arc<Allocation>, recycled: bool) -> Buffer {
        if let Some(recording) = &mut *self.recording() {
            recording.memory.push(block.clone());
        }
        Buffer { block, recycled, device: self.clone() }
    }

    pub fn release_free_memory(&self) {
        self.recycler.release_all();
    }

    /// Blocks of `threads` for up to `tasks` tasks of a block each.
    pub fn grid(&self, tasks: usize, threads: usize) -> Grid {
        Grid {
            blocks: tasks.clamp(1, self.context.multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
            threads,
        }
    }

    /// For a kernel that gives up to `items` items a thread each.
    pub fn grid_for(&self, items: usize) -> Grid {
        self.grid(items.div_ceil(THREADS), THREADS)
    }

    /// # Safety
    /// `arguments` match the kernel's parameters, and point to buffers that are large enough for
    /// the counts on the device.
    pub unsafe fn launch(
        &self,
        kernel: &'static CStr,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let launch = Launch {
            function: self.context.function(kernel)?,
            grid,
            arguments: arguments.iter().map(|argument| argument.words()).collect(),
        };
        match &mut *self.recording() {
            Some(recording) => recording.steps.push(Step::Launch(launch)),
            // SAFETY: the caller's promise.
            None => unsafe { launch.enqueue(&self.context) }?,
        }
        Ok(())
    }

    pub fn end_stage(&self, name: &'static str) {
        if let Some(recording) = &mut *self.recording() {
            recording.steps.push(Step::EndOfStage(name));
        }
    }

    /// Collects the launches of `work` without running them. `work` must download nothing.
    pub fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Recording> {
        *self.recording() = Some(Recording::default());
        let outcome = work();
        let recording = self.recording().take().unwrap_or_default();
        outcome.map(|()| recording)
    }

    fn recording(&self) -> MutexGuard<'_, Option<Recording>> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Buffer {
    block: Arc<Allocation>,
    recycled: bool,
    device: Arc<Device>,
}

impl Buffer {
    pub fn address(&self) -> u64 {
        self.block.address
    }

    pub fn download<T: Pod>(&self, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); len];
        self.download_into(&mut values)?;
        Ok(values)
    }

    /// Waits for all earlier work.
    pub fn download_into<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        assert!(size_of_val(values) <= self.block.bytes);
        if !values.is_empty() {
            // SAFETY: the block is large enough, and we wait for the copy while `values` is
            // borrowed.
            unsafe {
                result::memcpy_dtoh_async(values, self.address(), self.device.context.stream()?)
            }?;
        }
        self.device.context.synchronize()
    }

    /// # Safety
    /// `values` stay as they are until the stream has been synchronised.
    pub unsafe fn start_upload<T: Pod>(&self, values: &[T]) -> Result<()> {
        assert!(size_of_val(values) <= self.block.bytes);
        if !values.is_empty() {
            // SAFETY: the block is large enough, and the caller's promise.
            unsafe {
                result::memcpy_htod_async(self.address(), values, self.device.context.stream()?)
            }?;
        }
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.recycled {
            self.device.recycler.give_back(self.block.bytes, self.block.clone());
        }
    }
}
