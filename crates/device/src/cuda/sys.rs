//! The types and constants of cuda.h that this crate uses. They are the same in CUDA 12 and 13.
//!
//! A crate of bindings would have features for one CUDA version and one way of linking, and would
//! force that choice on every program that depends on pagelift.

use std::ffi::{c_int, c_uint, c_void};

pub type CUdevice = c_int;
pub type CUdeviceptr = u64;
pub type CUcontext = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUmemoryPool = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;

/// `CUmemPoolProps`, whose later versions name more of the reserved bytes.
#[repr(C)]
pub struct PoolProperties {
    pub allocation_type: c_uint,
    /// A set of flags for the ways in which its memory can be exported.
    pub handle_types: c_uint,
    pub location_type: c_uint,
    pub location_id: c_int,
    pub security_attributes: *mut c_void,
    pub reserved: [u8; 64],
}

macro_rules! constants {
    ($($enum:ident { $($name:ident = $value:literal,)* })*) => {
        $($(pub const $name: c_uint = $value;)*)*

        #[test]
        fn the_constants_are_those_of_generated_bindings() {
            $($(assert_eq!($name, cudarc::driver::sys::$enum::$name as c_uint);)*)*
        }
    };
}

constants! {
    CUresult {
        CUDA_SUCCESS = 0,
        CUDA_ERROR_OUT_OF_MEMORY = 2,
        CUDA_ERROR_NOT_FOUND = 500,
        CUDA_ERROR_NOT_READY = 600,
    }
    CUdevice_attribute {
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    }
    CUfunction_attribute { CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8, }
    CUmemPool_attribute {
        CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
        CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT = 5,
        CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7,
    }
    CUmemAllocationType { CU_MEM_ALLOCATION_TYPE_PINNED = 1, }
    CUmemLocationType { CU_MEM_LOCATION_TYPE_DEVICE = 1, }
    CUstream_flags { CU_STREAM_NON_BLOCKING = 1, }
    CUstreamCaptureMode { CU_STREAM_CAPTURE_MODE_RELAXED = 2, }
    CUevent_flags {
        CU_EVENT_BLOCKING_SYNC = 1,
        CU_EVENT_DISABLE_TIMING = 2,
    }
}

#[test]
fn pool_properties_have_the_layout_of_generated_bindings() {
    use std::mem::offset_of;

    use cudarc::driver::sys::CUmemPoolProps as Generated;

    assert_eq!(size_of::<PoolProperties>(), size_of::<Generated>());
    assert_eq!(offset_of!(PoolProperties, handle_types), offset_of!(Generated, handleTypes));
    assert_eq!(offset_of!(PoolProperties, location_type), offset_of!(Generated, location.type_));
    assert_eq!(offset_of!(PoolProperties, location_id), offset_of!(Generated, location.id));
}
