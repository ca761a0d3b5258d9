//! `ArrowDeviceArrayStream`.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io::ErrorKind;

use arrow::ffi::FFI_ArrowSchema;

use super::array::{ArrowDeviceArray, identify};
use crate::engine::Reader;
use crate::error::{Error, Result, catch_internal};

/// The `errno` value that stands for an error.
pub fn error_code(error: &Error) -> c_int {
    match error {
        Error::Io { cause, .. } if cause.kind() == ErrorKind::NotFound => libc::ENOENT,
        Error::Io { .. } | Error::Device(_) | Error::Internal(_) => libc::EIO,
        Error::OutOfMemory { .. } | Error::BudgetTooSmall { .. } => libc::ENOMEM,
        Error::Unsupported { .. } => libc::ENOTSUP,
        Error::Unavailable { .. } => libc::ENODEV,
        Error::Cancelled => libc::ECANCELED,
        _ => libc::EINVAL,
    }
}

/// Runs the work that waits for a batch.
type Wait = fn(&mut (dyn FnMut() + Send));

struct Private {
    reader: Reader,
    wait: Wait,
    /// Once the read has failed, every call does.
    failure: Option<(c_int, CString)>,
}

/// The C structure of this name. Dropping it releases it, unless a consumer has moved it out.
#[repr(C)]
#[derive(Debug)]
pub struct ArrowDeviceArrayStream {
    device_type: i32,
    get_schema: unsafe extern "C" fn(*mut Self, *mut FFI_ArrowSchema) -> c_int,
    get_next: unsafe extern "C" fn(*mut Self, *mut ArrowDeviceArray) -> c_int,
    get_last_error: unsafe extern "C" fn(*mut Self) -> *const c_char,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

// SAFETY: it owns a reader, which may be sent.
unsafe impl Send for ArrowDeviceArrayStream {}

impl From<Reader> for ArrowDeviceArrayStream {
    fn from(reader: Reader) -> Self {
        Self::waiting_in(reader, |work| work())
    }
}

impl ArrowDeviceArrayStream {
    /// The Python package lets go of the GIL in `wait`, for reads that call Python code.
    #[doc(hidden)]
    pub fn waiting_in(reader: Reader, wait: Wait) -> Self {
        let (device_type, failure) = (identify(reader.engine.kernel_device()).0, None);
        Self {
            device_type,
            get_schema,
            get_next,
            get_last_error,
            release: Some(release),
            private_data: Box::into_raw(Box::new(Private { reader, wait, failure })).cast(),
        }
    }
}

impl Drop for ArrowDeviceArrayStream {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the callback is still set, so this has not been released.
            unsafe { release(self) }
        }
    }
}

/// # Safety
/// The interface's rules: the stream has not been released, one thread calls it at a time, and
/// `out` may be overwritten.
unsafe fn answer<T>(
    stream: *mut ArrowDeviceArrayStream,
    out: *mut T,
    make: impl FnOnce(&mut Reader, Wait) -> Result<T>,
) -> c_int {
    // SAFETY: until the stream is released its private data is a `Private`, which no other thread
    // uses meanwhile.
    let Private { reader, wait, failure } = unsafe { &mut *(*stream).private_data.cast() };
    if failure.is_none() {
        match catch_internal(|| make(reader, *wait)) {
            // SAFETY: the interface lets `out` be overwritten without a drop.
            Ok(value) => unsafe { out.write(value) },
            Err(error) => {
                let message = CString::new(error.to_string().replace('\0', "\\0"));
                *failure = Some((error_code(&error), message.unwrap_or_default()));
            }
        }
    }
    failure.as_ref().map_or(0, |(code, _)| *code)
}

unsafe extern "C" fn get_schema(
    stream: *mut ArrowDeviceArrayStream,
    out: *mut FFI_ArrowSchema,
) -> c_int {
    // SAFETY: the interface's rules.
    unsafe { answer(stream, out, |reader, _| Ok(reader.schema().as_ref().try_into()?)) }
}

unsafe extern "C" fn get_next(
    stream: *mut ArrowDeviceArrayStream,
    out: *mut ArrowDeviceArray,
) -> c_int {
    let next = |reader: &mut Reader, wait: Wait| {
        let mut batch = None;
        wait(&mut || batch = reader.next());
        let export = |batch| reader.engine.export_batch(&batch);
        Ok(batch.transpose()?.map_or_else(ArrowDeviceArray::released, export))
    };
    // SAFETY: the interface's rules.
    unsafe { answer(stream, out, next) }
}

unsafe extern "C" fn get_last_error(stream: *mut ArrowDeviceArrayStream) -> *const c_char {
    // SAFETY: the interface's rules.
    let private = unsafe { &*(*stream).private_data.cast::<Private>() };
    private.failure.as_ref().map_or(std::ptr::null(), |(_, message)| message.as_ptr())
}

unsafe extern "C" fn release(stream: *mut ArrowDeviceArrayStream) {
    // SAFETY: the interface's rules.
    unsafe {
        drop(Box::from_raw((*stream).private_data.cast::<Private>()));
        (*stream).release = None;
    }
}
