//! The functions of the NVIDIA driver that sparseg calls. The types come from cudarc.
//!
//! cudarc's own wrappers are not used, because they return the error code as an enum. A newer
//! driver could return a code that is not a valid value of that enum.

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    ptr,
    sync::OnceLock,
};

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent,
    CUfunction, CUgraph, CUgraphExec, CUgraphNode, CUmodule, CUstream,
};
use libloading::Library;

use crate::sparse::{Error, Result};

const OUT_OF_MEMORY: c_int = 2;

macro_rules! driver_calls {
    ($($name:ident = $symbol:ident($($argument:ident: $kind:ty),*);)*) => {
        pub struct Driver {
            $($name: unsafe extern "C" fn($($kind),*) -> c_int,)*
            error_name: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int,
        }

        #[allow(clippy::too_many_arguments)]
        impl Driver {
            fn load() -> Result<Self> {
                // SAFETY: each symbol has the signature that cuda.h gives it.
                unsafe {
                    Ok(Self {
                        $($name: symbol(stringify!($symbol))?,)*
                        error_name: symbol("cuGetErrorName")?,
                    })
                }
            }

            $(
                /// # Safety
                /// The arguments must be valid for this function, as the driver's manual describes.
                pub unsafe fn $name(&self, $($argument: $kind),*) -> Result<()> {
                    // SAFETY: the caller guarantees that the arguments are valid.
                    self.check(unsafe { (self.$name)($($argument),*) })
                }
            )*
        }
    };
}

driver_calls! {
    init = cuInit(flags: c_uint);
    version = cuDriverGetVersion(version: *mut c_int);
    device = cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    device_name = cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    attribute = cuDeviceGetAttribute(value: *mut c_int, which: CUdevice_attribute, device: CUdevice);
    retain_context = cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    release_context = cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    push_context = cuCtxPushCurrent_v2(context: CUcontext);
    pop_context = cuCtxPopCurrent_v2(context: *mut CUcontext);
    start_profiler = cuProfilerStart();

    allocate = cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    free = cuMemFree_v2(address: CUdeviceptr);
    allocate_pinned = cuMemHostAlloc(address: *mut *mut c_void, bytes: usize, flags: c_uint);
    free_pinned = cuMemFreeHost(address: *mut c_void);
    upload = cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const u8, bytes: usize, stream: CUstream);
    download = cuMemcpyDtoHAsync_v2(to: *mut u8, from: CUdeviceptr, bytes: usize, stream: CUstream);

    load_module = cuModuleLoadData(module: *mut CUmodule, image: *const u64);
    unload_module = cuModuleUnload(module: CUmodule);
    function = cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    launch = cuLaunchKernel(
        function: CUfunction,
        blocks_x: c_uint, blocks_y: c_uint, blocks_z: c_uint,
        threads_x: c_uint, threads_y: c_uint, threads_z: c_uint,
        shared_bytes: c_uint, stream: CUstream,
        arguments: *mut *mut c_void, extra: *mut *mut c_void
    );

    create_stream = cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    destroy_stream = cuStreamDestroy_v2(stream: CUstream);
    synchronize = cuStreamSynchronize(stream: CUstream);
    create_event = cuEventCreate(event: *mut CUevent, flags: c_uint);
    destroy_event = cuEventDestroy_v2(event: CUevent);
    elapsed = cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);

    create_graph = cuGraphCreate(graph: *mut CUgraph, flags: c_uint);
    destroy_graph = cuGraphDestroy(graph: CUgraph);
    add_kernel_node = cuGraphAddKernelNode_v2(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        parameters: *const CUDA_KERNEL_NODE_PARAMS
    );
    add_event_node = cuGraphAddEventRecordNode(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        event: CUevent
    );
    instantiate = cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    destroy_executable = cuGraphExecDestroy(executable: CUgraphExec);
    launch_graph = cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
}

/// Loads the driver by its versioned name. A plain `libcuda.so` may be the CUDA toolkit's stub,
/// which cannot reach a GPU.
fn library() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    // SAFETY: loading the driver runs only its own initialisers.
    LIBRARY.get_or_init(|| unsafe { Library::new("libcuda.so.1") }.ok()).as_ref()
}

pub fn is_installed() -> bool {
    library().is_some()
}

/// # Safety
/// `T` must be the type of the symbol.
unsafe fn symbol<T: Copy>(name: &str) -> Result<T> {
    let Some(library) = library() else {
        return Err(Error::Unavailable(
            "no NVIDIA driver is installed (libcuda.so.1 was not found)".into(),
        ));
    };
    // SAFETY: the caller guarantees the type, and the library is never unloaded.
    unsafe { library.get::<T>(name.as_bytes()) }.map(|symbol| *symbol).map_err(|_| {
        Error::Unavailable(format!(
            "the NVIDIA driver lacks the function {name}; update it to a driver for CUDA 12.2 or \
             later, or use the CPU"
        ))
    })
}

/// Calls a function that writes its result through a pointer, and returns that result.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

impl Driver {
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER.get_or_init(Self::load).as_ref().map_err(Error::clone)
    }

    fn check(&self, code: c_int) -> Result<()> {
        match code {
            0 => Ok(()),
            OUT_OF_MEMORY => Err(Error::Device(
                "the GPU is out of memory; stop other programs that use it, send fewer points, \
                 or use the CPU"
                    .into(),
            )),
            _ => Err(Error::Device(format!(
                "the GPU failed with error {code}{}; check nvidia-smi and dmesg, or use the CPU",
                self.name_of(code).map(|name| format!(" ({name})")).unwrap_or_default()
            ))),
        }
    }

    fn name_of(&self, code: c_int) -> Option<String> {
        let mut name = ptr::null();
        // SAFETY: the driver writes one pointer, which is null or points to a static C string.
        unsafe {
            (self.error_name)(code, &mut name);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}
