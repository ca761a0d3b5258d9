//! Finding the driver and a card, and making its context current.

use std::ffi::{CStr, c_uint};
use std::mem::MaybeUninit;

use super::api::{self, Status};
use super::sys;
use crate::error::{Error, Result};

/// Turing.
const OLDEST_ARCHITECTURE: u32 = 75;
const OLDEST_DRIVER: (u32, u32) = (12, 0);

pub fn unavailable(reason: impl Into<String>) -> Error {
    Error::Unavailable { device: "CUDA".into(), reason: reason.into() }
}

pub fn check(call: &str, status: Status) -> Result<()> {
    match status {
        Status::SUCCESS => Ok(()),
        status => Err(Error::Device(format!("{call} gave {status}"))),
    }
}

/// Runs a driver call that writes one result.
///
/// # Safety
/// `call` initialises its argument when it succeeds.
pub unsafe fn query<T>(name: &str, call: impl FnOnce(*mut T) -> Status) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    check(name, call(value.as_mut_ptr()))?;
    // SAFETY: `check` has shown that the call succeeded, so it has written the value.
    Ok(unsafe { value.assume_init() })
}

/// The CUDA version that the driver supports.
pub fn driver_version() -> Result<(u32, u32)> {
    if !api::is_installed() {
        return Err(unavailable(
            "the NVIDIA driver (libcuda.so.1) was not found; install it, or run the container with `--gpus all`",
        ));
    }
    // SAFETY: the call writes the version.
    let version =
        unsafe { query("cuDriverGetVersion", |out| api::cuDriverGetVersion(out)) }? as u32;
    match (version / 1000, version % 1000 / 10) {
        (major, minor) if (major, minor) < OLDEST_DRIVER => Err(unavailable(format!(
            "the driver supports CUDA {major}.{minor}; update it to version 525 or newer"
        ))),
        version => Ok(version),
    }
}

/// A card that the kernels can run on.
#[derive(Debug)]
pub struct Card {
    pub(super) handle: sys::CUdevice,
    /// The product name.
    pub model: String,
    /// 90 for sm_90.
    pub architecture: u32,
    /// Used and free.
    pub memory_bytes: u64,
}

impl Card {
    /// The error says what to mend.
    pub fn find(ordinal: usize) -> Result<Self> {
        driver_version()?;
        // SAFETY: the driver is present, and each call writes its first argument.
        let mut card = unsafe {
            match api::cuInit(0) {
                Status::SUCCESS => {}
                status => {
                    return Err(unavailable(format!(
                        "the driver gave {status}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
                    )));
                }
            }
            let count = query("cuDeviceGetCount", |out| api::cuDeviceGetCount(out))?;
            if ordinal >= count as usize {
                return Err(unavailable(format!(
                    "there is no card {ordinal}; the driver sees {count}"
                )));
            }
            let handle = query("cuDeviceGet", |out| api::cuDeviceGet(out, ordinal as i32))?;
            let mut name = [0u8; 256];
            check(
                "cuDeviceGetName",
                api::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, handle),
            )?;
            let model = CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let memory_bytes =
                query("cuDeviceTotalMem", |out| api::cuDeviceTotalMem_v2(out, handle))? as u64;
            Self { handle, model, architecture: 0, memory_bytes }
        };
        card.architecture = 10
            * card.attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + card.attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if card.architecture < OLDEST_ARCHITECTURE {
            let Self { model, architecture, .. } = card;
            return Err(unavailable(format!(
                "{model} is sm_{architecture}, and the kernels need sm_{OLDEST_ARCHITECTURE}"
            )));
        }
        Ok(card)
    }

    pub(super) fn attribute(&self, attribute: c_uint) -> Result<u32> {
        // SAFETY: the handle is valid, and the call writes the value.
        unsafe {
            query("cuDeviceGetAttribute", |out| {
                api::cuDeviceGetAttribute(out, attribute, self.handle)
            })
        }
        .map(|value| value as u32)
    }
}

/// The card's primary context, which the CUDA runtime and other libraries share.
#[derive(Debug)]
pub struct Context {
    card: sys::CUdevice,
    handle: sys::CUcontext,
}

// SAFETY: a context may be made current on any thread.
unsafe impl Send for Context {}

impl Context {
    pub fn retain(card: &Card) -> Result<Self> {
        // SAFETY: the handle is valid, and the call writes the context.
        let handle = unsafe {
            query("cuDevicePrimaryCtxRetain", |out| api::cuDevicePrimaryCtxRetain(out, card.handle))
        }?;
        Ok(Self { card: card.handle, handle })
    }

    /// Runs `call` in this context, and then restores the thread's own.
    ///
    /// While any thread captures a CUDA graph, allocations, frees and waits would by default end
    /// that capture. None of ours touches a stream that is being captured, so they are allowed.
    pub fn enter<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is retained.
        check("cuCtxPushCurrent", unsafe { api::cuCtxPushCurrent_v2(self.handle) })?;
        let mut mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the call swaps the thread's mode with this one.
        unsafe { api::cuThreadExchangeStreamCaptureMode(&mut mode) };
        let result = call();
        // SAFETY: these undo the two calls above.
        unsafe {
            api::cuThreadExchangeStreamCaptureMode(&mut mode);
            api::cuCtxPopCurrent_v2(std::ptr::null_mut());
        }
        result
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this undoes `retain`.
        unsafe { api::cuDevicePrimaryCtxRelease_v2(self.card) };
    }
}
