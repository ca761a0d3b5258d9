//! The driver's functions, which are looked up at their first call.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "they are as in cuda.h")]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::sync::LazyLock;

use libloading::Library;

use super::sys::{
    self, CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction, CUmemoryPool, CUmodule, CUstream,
};

/// The driver installs the first name. The second may be a toolkit's stub, so it comes last.
static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: this is NVIDIA's library, whose initialisers have no preconditions.
    ["libcuda.so.1", "libcuda.so"].into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
});

/// A `CUresult`. It is a number, since a newer driver has codes that an enum would lack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(c_uint);

impl Status {
    pub const SUCCESS: Self = Self(sys::CUDA_SUCCESS);
    pub const OUT_OF_MEMORY: Self = Self(sys::CUDA_ERROR_OUT_OF_MEMORY);
    pub const NOT_READY: Self = Self(sys::CUDA_ERROR_NOT_READY);
    const NOT_FOUND: Self = Self(sys::CUDA_ERROR_NOT_FOUND);
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = std::ptr::null();
        // SAFETY: the type is that in cuda.h, and a name is static text that ends in a zero.
        unsafe {
            let get =
                find::<unsafe extern "C" fn(Self, *mut *const c_char) -> Self>("cuGetErrorName");
            if get.is_some_and(|get| get(*self, &mut name) == Self::SUCCESS) && !name.is_null() {
                return write!(f, "{} ({})", CStr::from_ptr(name).to_string_lossy(), self.0);
            }
        }
        write!(f, "error {}", self.0)
    }
}

pub fn is_installed() -> bool {
    DRIVER.is_some()
}

/// # Safety
/// `T` is the function's type in cuda.h.
unsafe fn find<T: Copy>(name: &str) -> Option<T> {
    // SAFETY: the library stays loaded, and the caller names the right type.
    unsafe { DRIVER.as_ref()?.get::<T>(name) }.ok().map(|symbol| *symbol)
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        /// The arguments are as cuda.h requires.
        pub unsafe fn $name($($argument: $type),*) -> Status {
            static FUNCTION: LazyLock<Option<unsafe extern "C" fn($($type),*) -> Status>> =
                // SAFETY: the list below gives each function the type that it has in cuda.h.
                LazyLock::new(|| unsafe { find(stringify!($name)) });
            // SAFETY: the caller keeps to cuda.h.
            FUNCTION.map_or(Status::NOT_FOUND, |function| unsafe { function($($argument),*) })
        }
    )*};
}

functions! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: CUdevice);

    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);

    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleGetGlobal_v2(address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char);
    cuFuncSetAttribute(function: CUfunction, attribute: c_uint, value: c_int);
    cuLaunchKernel(
        function: CUfunction, blocks_x: c_uint, blocks_y: c_uint, blocks_z: c_uint,
        threads_x: c_uint, threads_y: c_uint, threads_z: c_uint, shared_bytes: c_uint,
        stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(memory: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemFreeHost(memory: *mut c_void);
    cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const sys::PoolProperties);
    cuMemPoolDestroy(pool: CUmemoryPool);
    cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: c_uint, value: *mut c_void);
    cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: c_uint, value: *mut c_void);
    cuMemPoolTrimTo(pool: CUmemoryPool, kept_bytes: usize);
    cuMemAllocFromPoolAsync(address: *mut CUdeviceptr, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);

    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemsetD8Async(to: CUdeviceptr, value: u8, bytes: usize, stream: CUstream);

    cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuEventElapsedTime(millis: *mut f32, start: CUevent, end: CUevent);
}
