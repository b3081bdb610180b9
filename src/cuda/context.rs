//! Opens the first GPU, loads the kernels, and creates the single stream that orders all work.

use std::{collections::HashMap, env, ffi::CStr, ffi::CString, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use super::driver::{Driver, output};
use crate::sparse::{Error, Result};

/// CUDA 12.2, in the driver's encoding of 1000 * major + 10 * minor.
const OLDEST_DRIVER: i32 = 12_020;
const NON_BLOCKING_STREAM: u32 = 1;
/// Setting this environment variable makes any GPU use the PTX, as a GPU without a cubin does. The
/// driver's own `CUDA_FORCE_PTX_JIT` is documented only for cubins with embedded PTX, and sparseg's
/// cubins have none.
const FORCE_PTX: &str = "SPARSEG_FORCE_PTX";
/// The kernels as PTX, which the driver can compile for sm_80 and every later GPU.
pub const PTX: &str = include_str!("../../kernels/generated/compute_80.ptx");

/// The precompiled kernels for a compute capability. A cubin also runs on later minor versions.
fn cubin(capability: [i32; 2]) -> Option<&'static [u8]> {
    Some(match capability {
        [7, 5] => include_bytes!("../../kernels/generated/sm_75.cubin"),
        [8, 9] => include_bytes!("../../kernels/generated/sm_89.cubin"),
        [8, 0 | 6] => include_bytes!("../../kernels/generated/sm_80.cubin"),
        [8, _] => include_bytes!("../../kernels/generated/sm_87.cubin"),
        [9, 0] => include_bytes!("../../kernels/generated/sm_90.cubin"),
        _ => return None,
    })
}

pub struct Context {
    pub driver: &'static Driver,
    pub name: String,
    pub multiprocessors: usize,
    device: sys::CUdevice,
    context: sys::CUcontext,
    module: sys::CUmodule,
    functions: HashMap<&'static str, sys::CUfunction>,
    stream: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread that has made the context current.
unsafe impl Send for Context {}
// SAFETY: any thread that has made the context current may use the handles, and the driver does its
// own locking.
unsafe impl Sync for Context {}

/// A guard that makes sparseg's context the thread's current context. Dropping it restores the
/// previous context, because the same thread may also use another GPU through PyTorch.
pub struct Current {
    driver: &'static Driver,
    pub stream: sys::CUstream,
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this thread pushed the context, because a `Current` cannot move between threads.
        let _ = output(|popped| unsafe { self.driver.pop_context(popped) });
    }
}

impl Context {
    pub fn open(kernels: &[&'static str]) -> Result<Self> {
        let driver = Driver::get()?;
        let device = first_device(driver)?;
        // SAFETY: `device` is a valid handle from the driver.
        let attribute = |which| output(|value| unsafe { driver.attribute(value, which, device) });
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = format!("{}, sm_{major}{minor}", name_of(driver, device)?);
        if (major, minor) < (7, 5) {
            let why = format!(
                "the GPU ({name}) is older than sm_75, the oldest that sparseg supports; use a \
                 newer GPU or the CPU"
            );
            return Err(Error::Unavailable(why));
        }
        // If a later step fails, dropping `opened` releases everything that was created.
        let mut opened = Self {
            driver,
            name,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as _,
            device,
            // SAFETY: `device` is a valid handle from the driver.
            context: output(|context| unsafe { driver.retain_context(context, device) })?,
            module: ptr::null_mut(),
            functions: HashMap::new(),
            stream: ptr::null_mut(),
        };
        let _current = opened.enter()?;
        // SAFETY: the context is current.
        opened.stream = output(|to| unsafe { driver.create_stream(to, NON_BLOCKING_STREAM) })?;
        opened.load_kernels([major, minor], kernels)?;
        Ok(opened)
    }

    fn load_kernels(&mut self, capability: [i32; 2], kernels: &[&'static str]) -> Result<()> {
        let reason = match cubin(capability) {
            None => "sparseg has no precompiled cubin for this GPU".into(),
            Some(_) if env::var_os(FORCE_PTX).is_some() => format!("{FORCE_PTX} is set"),
            Some(image) => match self.load(image, kernels) {
                Ok(()) => return Ok(()),
                Err(why) => format!("the driver refused the precompiled cubin: {why}"),
            },
        };
        self.load(PTX.as_bytes(), kernels)?;
        tracing::info!("compiled the kernels from PTX, because {reason}");
        Ok(())
    }

    /// Loads a cubin or PTX image. It looks up every kernel now, because the driver may delay
    /// loading a kernel, and any error from that, until the lookup.
    fn load(&mut self, image: &[u8], kernels: &[&'static str]) -> Result<()> {
        // PTX must end in a NUL, and a cubin must be aligned.
        let image: Vec<u64> = bytemuck::pod_collect_to_vec(&[image, &[0]].concat());
        self.unload();
        // SAFETY: the image is valid output of NVIDIA's compiler NVRTC, aligned and ending in a
        // NUL.
        self.module = output(|to| unsafe { self.driver.load_module(to, image.as_ptr()) })?;
        for &kernel in kernels {
            let name = CString::new(kernel).unwrap_or_default();
            // SAFETY: the module is loaded, and the name ends in a NUL.
            let function =
                output(|to| unsafe { self.driver.function(to, self.module, name.as_ptr()) });
            self.functions.insert(kernel, function?);
        }
        Ok(())
    }

    fn unload(&mut self) {
        let module = std::mem::take(&mut self.module);
        if !module.is_null() {
            // SAFETY: no function of this module is used again.
            self.release(|driver| unsafe { driver.unload_module(module) });
        }
    }

    /// Makes the context current on this thread. Call this before any call to the driver.
    pub fn enter(&self) -> Result<Current> {
        // SAFETY: `self` has retained the context, so it is still alive.
        unsafe { self.driver.push_context(self.context) }?;
        Ok(Current { driver: self.driver, stream: self.stream })
    }

    /// Starts a profiler that is waiting for this signal. With no profiler, it does nothing.
    pub fn start_profiler(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the context is current.
        unsafe { self.driver.start_profiler() }
    }

    /// `kernel` must be one of the names that were passed to `open`.
    pub fn function(&self, kernel: &str) -> sys::CUfunction {
        self.functions[kernel]
    }

    pub fn synchronize(&self) -> Result<()> {
        let current = self.enter()?;
        // SAFETY: the stream lives until `self` is dropped.
        unsafe { self.driver.synchronize(current.stream) }
    }

    /// Waits until the GPU is idle, and then calls `release` to free a driver object. Errors are
    /// ignored: they mean that the context has failed, which the next operation reports.
    pub fn release(&self, release: impl FnOnce(&Driver) -> Result<()>) {
        let _current = self.enter();
        let _ = self.synchronize();
        let _ = release(self.driver);
    }
}

fn first_device(driver: &Driver) -> Result<sys::CUdevice> {
    let unusable = |why| Error::Unavailable(format!("the NVIDIA driver has no usable GPU: {why}"));
    // SAFETY: each call writes at most one integer.
    unsafe {
        driver.init(0).map_err(unusable)?;
        let version = output(|version| driver.version(version)).map_err(unusable)?;
        if version < OLDEST_DRIVER {
            let major = version / 1000;
            let minor = version % 1000 / 10;
            return Err(Error::Unavailable(format!(
                "the NVIDIA driver is for CUDA {major}.{minor}, but sparseg needs 12.2 or later; \
                 update the driver, or use the CPU"
            )));
        }
        output(|device| driver.device(device, 0)).map_err(unusable)
    }
}

fn name_of(driver: &Driver, device: sys::CUdevice) -> Result<String> {
    let mut name = [0u8; 256];
    // SAFETY: the driver writes at most `name.len()` bytes.
    unsafe { driver.device_name(name.as_mut_ptr().cast(), name.len() as i32, device) }?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
}

impl Drop for Context {
    fn drop(&mut self) {
        self.unload();
        if !self.stream.is_null() {
            // SAFETY: every user of the stream keeps this context alive, so no user is left.
            self.release(|driver| unsafe { driver.destroy_stream(self.stream) });
        }
        // SAFETY: `open` retained the context, and every push of it has been popped again.
        let _ = unsafe { self.driver.release_context(self.device) };
    }
}
