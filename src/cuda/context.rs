//! The driver's objects, each released when it is dropped.

use std::{
    ffi::{CStr, c_void},
    ptr, slice,
    sync::Arc,
};

use cudarc::driver::{
    DriverError, result,
    sys::{self, CUdevice_attribute as Attribute, CUresult},
};

use crate::sparse::{Error, Result};

const OLDEST_DRIVER: i32 = 12_020;

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        Self::Device(match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => "the GPU is out of memory; stop its other \
                                                   users, send fewer points, or use the CPU"
                .into(),
            code => {
                format!("the GPU failed with {code:?}; check nvidia-smi and dmesg, or use the CPU")
            }
        })
    }
}

/// The kernels for a compute capability. A cubin also runs on later minor versions.
fn image(capability: [i32; 2]) -> Option<&'static [u8]> {
    Some(match capability {
        [..8, _] => return None,
        [8, 9] => include_bytes!("../../kernels/generated/sm_89.cubin"),
        [8, 0 | 6] => include_bytes!("../../kernels/generated/sm_80.cubin"),
        [8, _] => include_bytes!("../../kernels/generated/sm_87.cubin"),
        [9, 0] => include_bytes!("../../kernels/generated/sm_90.cubin"),
        _ => include_bytes!("../../kernels/generated/compute_90.ptx"),
    })
}

/// The first GPU, with the kernels loaded and one stream on which everything is ordered.
pub struct Context {
    pub name: String,
    pub multiprocessors: usize,
    device: sys::CUdevice,
    context: sys::CUcontext,
    module: sys::CUmodule,
    stream: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread that has made the context current.
unsafe impl Send for Context {}
// SAFETY: as above; the driver locks them itself.
unsafe impl Sync for Context {}

impl Context {
    pub fn open() -> Result<Self> {
        let device = first_device().map_err(Error::Unavailable)?;
        // SAFETY: the driver gave us `device`.
        let attribute = |which| unsafe { result::device::get_attribute(device, which) };
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = format!("{}, sm_{major}{minor}", result::device::get_name(device)?);
        let too_old = || {
            Error::Unavailable(format!("the GPU ({name}) is older than sm_80, which sparseg needs"))
        };
        // PTX must end in a NUL, and a cubin must be aligned.
        let image: Vec<u64> = bytemuck::pod_collect_to_vec(
            &[image([major, minor]).ok_or_else(too_old)?, &[0]].concat(),
        );
        let multiprocessors =
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;

        // SAFETY: as above. From here on `drop` releases whatever was made.
        let context = unsafe { result::primary_ctx::retain(device) }?;
        let mut opened = Self {
            name,
            multiprocessors,
            device,
            context,
            module: ptr::null_mut(),
            stream: ptr::null_mut(),
        };
        opened.stream()?;
        // SAFETY: the image is NVRTC's output.
        opened.module = unsafe { result::module::load_data(image.as_ptr().cast()) }?;
        opened.stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
        Ok(opened)
    }

    /// Also makes the context current on this thread, as every driver call needs.
    pub fn stream(&self) -> Result<sys::CUstream> {
        // SAFETY: we hold a reference on the context.
        unsafe { result::ctx::set_current(self.context) }?;
        Ok(self.stream)
    }

    pub fn function(&self, name: &CStr) -> Result<Function> {
        self.stream()?;
        // SAFETY: the module is loaded until we are dropped.
        Ok(Function(unsafe { result::module::get_function(self.module, name.into()) }?))
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives until we are dropped.
        Ok(unsafe { result::stream::synchronize(self.stream()?) }?)
    }

    /// Releases an object once the GPU is done with it. If that fails, so has the context, and
    /// the next operation reports it.
    pub fn release(&self, release: impl FnOnce() -> Result<(), DriverError>) {
        let _ = self.synchronize();
        let _ = release();
    }
}

fn first_device() -> Result<sys::CUdevice, String> {
    // SAFETY: loading the driver runs only its own initialisers. cudarc panics if it is missing.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver is installed (libcuda.so was not found)".into());
    }
    let unusable =
        |error: DriverError| format!("the NVIDIA driver has no usable GPU ({:?})", error.0);
    result::init().map_err(unusable)?;
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(unusable)?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(format!(
            "the NVIDIA driver is for CUDA {major}.{minor}, and sparseg needs 12.2 or later"
        ));
    }
    result::device::get(0).map_err(unusable)
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: whatever uses these holds the context, so nothing does any more.
        self.release(|| unsafe {
            if !self.stream.is_null() {
                result::stream::destroy(self.stream)?;
            }
            if !self.module.is_null() {
                result::module::unload(self.module)?;
            }
            result::primary_ctx::release(self.device)
        });
    }
}

/// A kernel, valid while its context lives.
pub struct Function(pub sys::CUfunction);

// SAFETY: as for the context's own handles.
unsafe impl Send for Function {}

pub struct Allocation {
    pub address: u64,
    pub bytes: usize,
    context: Arc<Context>,
}

impl Allocation {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        context.stream()?;
        // SAFETY: the context is current, and the host never dereferences the address.
        let address = unsafe { result::malloc_sync(bytes.max(1)) }?;
        Ok(Self { address, bytes, context: context.clone() })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and the GPU is done with it.
        self.context.release(|| unsafe { result::free_sync(self.address) });
    }
}

/// Host memory that the GPU copies from and to directly.
pub struct Pinned {
    address: *mut c_void,
    bytes: usize,
    context: Arc<Context>,
}

// SAFETY: it owns its memory, like a `Box`.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        context.stream()?;
        // SAFETY: the context is current, and we initialise just what we were given.
        let address = unsafe {
            let address = result::malloc_host(bytes, 0)?;
            address.write_bytes(0, bytes);
            address
        };
        Ok(Self { address, bytes, context: context.clone() })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours and initialised.
        unsafe { slice::from_raw_parts_mut(self.address.cast(), self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and the GPU is done with it.
        self.context.release(|| unsafe { result::free_host(self.address) });
    }
}
