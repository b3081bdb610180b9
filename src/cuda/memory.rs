//! Memory that the driver allocates. It is freed when it is dropped.

use std::{slice, sync::Arc};

use super::{context::Context, driver::output};
use crate::sparse::Result;

pub struct Allocation {
    pub address: u64,
    pub bytes: usize,
    context: Arc<Context>,
}

impl Allocation {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let _current = context.enter()?;
        // SAFETY: the context is current, and the host never dereferences the address.
        let address = output(|address| unsafe { context.driver.allocate(address, bytes.max(1)) })?;
        Ok(Self { address, bytes, context: context.clone() })
    }

    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: `bytes` stays borrowed until `synchronize` has waited for the copy.
        unsafe { self.start_upload(bytes) }?;
        self.context.synchronize()
    }

    /// # Safety
    /// `bytes` must stay alive and unchanged until the stream has been synchronised.
    pub unsafe fn start_upload(&self, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= self.bytes);
        if !bytes.is_empty() {
            let current = self.context.enter()?;
            // SAFETY: the allocation is large enough, and the caller keeps `bytes` unchanged.
            unsafe {
                self.context.driver.upload(
                    self.address,
                    bytes.as_ptr(),
                    bytes.len(),
                    current.stream,
                )
            }?;
        }
        Ok(())
    }

    /// Waits for all earlier work on the GPU, and then copies the memory into `bytes`.
    pub fn download(&self, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= self.bytes);
        if !bytes.is_empty() {
            let current = self.context.enter()?;
            // SAFETY: the allocation is large enough, and `bytes` stays borrowed until
            // `synchronize` has waited for the copy.
            unsafe {
                self.context.driver.download(
                    bytes.as_mut_ptr(),
                    self.address,
                    bytes.len(),
                    current.stream,
                )
            }?;
        }
        self.context.synchronize()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `self` owns the allocation, and `release` first waits for the GPU.
        self.context.release(|driver| unsafe { driver.free(self.address) });
    }
}

/// Page-locked host memory, which the GPU can copy from and to directly.
pub struct Pinned {
    address: *mut u8,
    bytes: usize,
    context: Arc<Context>,
}

// SAFETY: a `Pinned` is the only owner of its memory, like a `Box`.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let _current = context.enter()?;
        // SAFETY: the context is current, and only the allocated bytes are written.
        let address = unsafe {
            let address = output(|to| context.driver.allocate_pinned(to, bytes, 0))?.cast::<u8>();
            address.write_bytes(0, bytes);
            address
        };
        Ok(Self { address, bytes, context: context.clone() })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `self` owns the memory, and `new` initialised it.
        unsafe { slice::from_raw_parts_mut(self.address, self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: `self` owns the allocation, and `release` first waits for the GPU.
        self.context.release(|driver| unsafe { driver.free_pinned(self.address.cast()) });
    }
}
