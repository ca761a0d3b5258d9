//! [DLPack](https://dmlc.github.io/dlpack/latest/)'s structures, and the capsules that carry them.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

pub const DEVICE_CPU: i32 = 1;
pub const DEVICE_CUDA: i32 = 2;

const VERSION: [u32; 2] = [1, 0];
const FLAG_IS_COPIED: u64 = 1 << 1;
const LEGACY_NAME: &CStr = c"dltensor";
const VERSIONED_NAME: &CStr = c"dltensor_versioned";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Int = 0,
    UInt = 1,
    Float = 2,
    Bool = 6,
}

#[repr(C)]
struct DlTensor {
    data: u64,
    device: [i32; 2],
    ndim: i32,
    kind: Kind,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: DlTensor,
    manager: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: DlTensor,
}

/// A tensor in C order.
pub struct Export {
    pub address: u64,
    pub device: (i32, i32),
    pub kind: Kind,
    pub element_bytes: u8,
    pub shape: Vec<i64>,
    pub is_copy: bool,
    /// It is dropped when the consumer is done, on any thread.
    pub owner: Box<dyn Send>,
}

/// One allocation, which starts with DLPack's structure.
#[repr(C)]
struct Managed<Header> {
    header: Header,
    _shape: Vec<i64>,
    _strides: Vec<i64>,
    _owner: Box<dyn Send>,
}

unsafe extern "C" fn delete<Header>(header: *mut Header) {
    // SAFETY: by DLPack's rules, this is the start of a `Managed` that is deleted once.
    drop(unsafe { Box::from_raw(header.cast::<Managed<Header>>()) });
}

/// A consumer renames the capsule that it takes, so one that still has its name is ours to delete.
unsafe extern "C" fn drop_capsule(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes a capsule from `Export::capsule`, whose name says what it holds.
    unsafe {
        let held = |name: &CStr| {
            (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0)
                .then(|| ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
        };
        if let Some(header) = held(VERSIONED_NAME) {
            delete::<Versioned>(header.cast());
        } else if let Some(header) = held(LEGACY_NAME) {
            delete::<Legacy>(header.cast());
        }
    }
}

impl Export {
    pub fn capsule(self, py: Python<'_>, is_versioned: bool) -> PyResult<Bound<'_, PyCapsule>> {
        let (manager, flags) = (ptr::null_mut(), if self.is_copy { FLAG_IS_COPIED } else { 0 });
        let (header, name) = if is_versioned {
            let header =
                |tensor| Versioned { version: VERSION, manager, deleter: delete, flags, tensor };
            (self.leak(header), VERSIONED_NAME)
        } else {
            (self.leak(|tensor| Legacy { tensor, manager, deleter: delete }), LEGACY_NAME)
        };
        // SAFETY: the structure stays until the consumer or `drop_capsule` deletes it.
        unsafe { PyCapsule::new_with_pointer_and_destructor(py, header, name, Some(drop_capsule)) }
    }

    fn leak<Header>(self, header: impl FnOnce(DlTensor) -> Header) -> NonNull<c_void> {
        let Self { address, device, kind, element_bytes, shape, owner, .. } = self;
        let strides: Vec<i64> =
            (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
        let header = header(DlTensor {
            data: address,
            device: device.into(),
            ndim: shape.len() as i32,
            kind,
            bits: 8 * element_bytes,
            lanes: 1,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        });
        let managed = Managed { header, _shape: shape, _strides: strides, _owner: owner };
        NonNull::from(Box::leak(Box::new(managed))).cast()
    }
}
