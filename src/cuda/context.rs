//! The first GPU, with the kernels loaded and one stream on which everything is ordered.

use std::{collections::HashMap, env, ffi::CStr, ffi::CString, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use super::driver::{Driver, output};
use crate::sparse::{Error, Result};

const OLDEST_DRIVER: i32 = 12_020;
const NON_BLOCKING_STREAM: u32 = 1;
/// Set it to try on any card the path of those that have no cubin. The driver's own
/// `CUDA_FORCE_PTX_JIT` is documented only for a cubin that has its PTX embedded, and ours do not.
const FORCE_PTX: &str = "SPARSEG_FORCE_PTX";
/// The driver compiles it for any card from sm_80 on.
pub const PTX: &str = include_str!("../../kernels/generated/compute_80.ptx");

/// A cubin also runs on later minor versions.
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
// SAFETY: as above; the driver locks them itself.
unsafe impl Sync for Context {}

/// While this lives, our context is the thread's current one. After that the caller's is again,
/// since the same thread may use another GPU through PyTorch.
pub struct Current {
    driver: &'static Driver,
    pub stream: sys::CUstream,
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this thread pushed a context, since a `Current` cannot be sent to another.
        let _ = output(|popped| unsafe { self.driver.pop_context(popped) });
    }
}

impl Context {
    pub fn open(kernels: &[&'static str]) -> Result<Self> {
        let driver = Driver::get()?;
        let device = first_device(driver)?;
        // SAFETY: the driver gave us `device`.
        let attribute = |which| output(|value| unsafe { driver.attribute(value, which, device) });
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = format!("{}, sm_{major}{minor}", name_of(driver, device)?);
        if (major, minor) < (7, 5) {
            let why = format!("the GPU ({name}) is older than sm_75, which sparseg needs");
            return Err(Error::Unavailable(why));
        }
        // From here on `drop` releases whatever was made.
        let mut opened = Self {
            driver,
            name,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as _,
            device,
            // SAFETY: as above.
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
            None => "there is no cubin for this GPU".into(),
            Some(_) if env::var_os(FORCE_PTX).is_some() => format!("{FORCE_PTX} is set"),
            Some(image) => match self.load(image, kernels) {
                Ok(()) => return Ok(()),
                Err(why) => format!("their cubin is refused: {why}"),
            },
        };
        self.load(PTX.as_bytes(), kernels)?;
        tracing::info!("compiled the kernels from PTX, because {reason}");
        Ok(())
    }

    /// Looks up every kernel, because the driver may load one only then.
    fn load(&mut self, image: &[u8], kernels: &[&'static str]) -> Result<()> {
        // PTX must end in a NUL, and a cubin must be aligned.
        let image: Vec<u64> = bytemuck::pod_collect_to_vec(&[image, &[0]].concat());
        self.unload();
        // SAFETY: the image is NVRTC's output.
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
            // SAFETY: none of its functions is used again.
            self.release(|driver| unsafe { driver.unload_module(module) });
        }
    }

    /// Every call of the driver needs this first.
    pub fn enter(&self) -> Result<Current> {
        // SAFETY: we hold a reference on the context.
        unsafe { self.driver.push_context(self.context) }?;
        Ok(Current { driver: self.driver, stream: self.stream })
    }

    /// Tells a profiler that waits for this to begin. Without one it does nothing.
    pub fn start_profiler(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the context is current.
        unsafe { self.driver.start_profiler() }
    }

    /// `kernel` is one of those that it was opened with.
    pub fn function(&self, kernel: &str) -> sys::CUfunction {
        self.functions[kernel]
    }

    pub fn synchronize(&self) -> Result<()> {
        let current = self.enter()?;
        // SAFETY: the stream lives until we are dropped.
        unsafe { self.driver.synchronize(current.stream) }
    }

    /// Releases an object once the GPU is done with it. If that fails, so has the context, and
    /// the next operation reports it.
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
                "the NVIDIA driver is for CUDA {major}.{minor}, and sparseg needs 12.2 or later"
            )));
        }
        output(|device| driver.device(device, 0)).map_err(unusable)
    }
}

fn name_of(driver: &Driver, device: sys::CUdevice) -> Result<String> {
    let mut name = [0u8; 256];
    // SAFETY: it writes no more than the length that it is given.
    unsafe { driver.device_name(name.as_mut_ptr().cast(), name.len() as i32, device) }?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
}

impl Drop for Context {
    fn drop(&mut self) {
        self.unload();
        if !self.stream.is_null() {
            // SAFETY: whatever uses the stream holds the context, so nothing does any more.
            self.release(|driver| unsafe { driver.destroy_stream(self.stream) });
        }
        // SAFETY: we retained it, and it is no longer current by our doing.
        let _ = unsafe { self.driver.release_context(self.device) };
    }
}
