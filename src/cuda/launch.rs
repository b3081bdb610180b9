//! A kernel launch and its arguments. The arguments' buffers may get their memory later.

use std::{ffi::c_void, ptr, sync::Arc};

use bytemuck::Pod;
use cudarc::driver::sys::CUDA_KERNEL_NODE_PARAMS;

use super::{
    buffer::{Block, Buffer},
    context::Context,
};
use crate::sparse::Result;

/// Eight bytes of an argument.
pub enum Word {
    Value(u64),
    /// The address of a block, plus `start` bytes.
    Address {
        block: Arc<Block>,
        start: usize,
        is_written: bool,
    },
}

/// A value that a kernel takes as one parameter.
pub trait Argument {
    fn words(&self) -> Vec<Word>;

    /// The same words, with their addresses marked as written by the kernel.
    fn written_words(&self) -> Vec<Word> {
        self.words().into_iter().map(Word::written).collect()
    }
}

impl Word {
    pub fn written(mut self) -> Self {
        if let Self::Address { is_written, .. } = &mut self {
            *is_written = true;
        }
        self
    }
}

impl<T: Pod> Argument for T {
    fn words(&self) -> Vec<Word> {
        let values: Vec<u64> = bytemuck::pod_collect_to_vec(bytemuck::bytes_of(self));
        values.into_iter().map(Word::Value).collect()
    }
}

impl<T> Argument for Buffer<T> {
    fn words(&self) -> Vec<Word> {
        vec![Word::Address { block: self.block.clone(), start: self.start, is_written: false }]
    }
}

/// A pointer that may be null.
pub struct Nullable<'a, T>(pub Option<&'a Buffer<T>>);

impl<T> Argument for Nullable<'_, T> {
    fn words(&self) -> Vec<Word> {
        self.0.map_or(0u64.words(), Buffer::words)
    }
}

/// The words of a struct with these members. Each member must fill a whole number of words.
pub fn members(members: &[&dyn Argument]) -> Vec<Word> {
    members.iter().flat_map(|member| member.words()).collect()
}

pub struct Launch {
    pub kernel: &'static str,
    pub blocks: usize,
    pub threads: usize,
    pub arguments: Vec<Vec<Word>>,
}

impl Launch {
    /// The memory blocks that the launch uses, and whether it writes to each.
    pub fn blocks_of_memory(&self) -> impl Iterator<Item = (&Arc<Block>, bool)> {
        self.arguments.iter().flatten().filter_map(|word| match word {
            Word::Address { block, is_written, .. } => Some((block, *is_written)),
            Word::Value(_) => None,
        })
    }

    /// Fills in all addresses, and passes the launch to `submit` in the driver's format.
    pub fn submit(
        &self,
        context: &Context,
        submit: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> Result<()>,
    ) -> Result<()> {
        let value = |word: &Word| match word {
            Word::Value(value) => Ok(*value),
            Word::Address { block, start, .. } => Ok(block.memory()?.address + *start as u64),
        };
        let arguments = self.arguments.iter().map(|words| words.iter().map(value).collect());
        let mut arguments: Vec<Vec<u64>> = arguments.collect::<Result<_>>()?;
        let mut pointers: Vec<*mut c_void> =
            arguments.iter_mut().map(|words| words.as_mut_ptr().cast()).collect();
        submit(&CUDA_KERNEL_NODE_PARAMS {
            func: context.function(self.kernel),
            gridDimX: self.blocks as u32,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: self.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: pointers.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }

    /// # Safety
    /// The buffers must be large enough for the row counts that are stored on the device.
    pub unsafe fn enqueue(&self, context: &Context) -> Result<()> {
        let current = context.enter()?;
        self.submit(context, |launch| {
            let CUDA_KERNEL_NODE_PARAMS { func, gridDimX, blockDimX, kernelParams, extra, .. } =
                *launch;
            // SAFETY: the caller guarantees that the buffers are large enough, and the driver
            // copies the arguments before it returns.
            unsafe {
                context.driver.launch(
                    func,
                    gridDimX,
                    1,
                    1,
                    blockDimX,
                    1,
                    1,
                    0,
                    current.stream,
                    kernelParams,
                    extra,
                )
            }
        })
    }
}
