//! `ArrowArray` and `ArrowDeviceArray`.

use std::ffi::c_void;
use std::ptr::{self, null_mut};
use std::sync::Arc;

use arrow::array::layout;
use arrow::datatypes::DataType;

use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer};
use crate::engine::Engine;
use pagelift_device::Device;

const ARROW_DEVICE_CPU: i32 = 1;
const ARROW_DEVICE_CUDA: i32 = 2;

/// Keeps the buffers until the last part of an export is released.
#[derive(Debug)]
struct Keeper(DeviceArray);

impl Drop for Keeper {
    /// A release brings no event, so unless the consumer's stream is known, all work on the card
    /// has to end before the memory is used again.
    fn drop(&mut self) {
        let mut allocations = self.0.all_buffers().into_iter().filter_map(DeviceBuffer::allocation);
        if let Some(unordered) = allocations.find(|allocation| !allocation.has_consumers()) {
            // A device that has failed runs nothing more.
            let _ = unordered.device().drain();
        }
    }
}

/// What an `ArrowArray` points to. It is all in host memory.
#[derive(Debug)]
struct Private {
    buffers: Vec<*const c_void>,
    /// Those of a view array's data buffers.
    sizes: Vec<i64>,
    children: Vec<ArrowArray>,
    child_pointers: Vec<*mut ArrowArray>,
    _keeper: Arc<Keeper>,
}

#[repr(C)]
#[derive(Debug)]
struct ArrowArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut ArrowArray,
    dictionary: *mut ArrowArray,
    release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    private_data: *mut c_void,
}

impl ArrowArray {
    fn new(array: &DeviceArray, keeper: &Arc<Keeper>) -> Self {
        let address = |buffer: Option<&DeviceBuffer>| {
            ptr::with_exposed_provenance(DeviceBuffer::ptr_or_null::<u8>(buffer).0 as usize)
        };
        let (layout, is_dictionary) =
            (layout(&array.data_type), matches!(array.data_type, DataType::Dictionary(..)));
        let validity = layout.can_contain_null_mask.then(|| address(array.validity.as_ref()));
        let mut private = Box::new(Private {
            buffers: validity
                .into_iter()
                .chain(array.buffers.iter().map(Some).map(address))
                .collect(),
            sizes: array.buffers.iter().skip(1).map(|buffer| buffer.len() as i64).collect(),
            children: array.children.iter().map(|child| Self::new(child, keeper)).collect(),
            child_pointers: Vec::new(),
            _keeper: keeper.clone(),
        });
        private.buffers.extend(layout.variadic.then_some(private.sizes.as_ptr().cast()));
        private.child_pointers = private.children.iter_mut().map(ptr::from_mut).collect();
        Self {
            length: array.len as i64,
            null_count: array.null_count as i64,
            offset: 0,
            n_buffers: private.buffers.len() as i64,
            n_children: if is_dictionary { 0 } else { array.children.len() as i64 },
            buffers: private.buffers.as_mut_ptr(),
            children: private.child_pointers.as_mut_ptr(),
            dictionary: if is_dictionary { private.child_pointers[0] } else { null_mut() },
            release: Some(release),
            private_data: Box::into_raw(private).cast(),
        }
    }
}

/// Children that the consumer has moved out are marked as released, so dropping them does nothing.
unsafe extern "C" fn release(array: *mut ArrowArray) {
    // SAFETY: by the interface's rules, this is an array from `new` that has not been released.
    unsafe {
        drop(Box::from_raw((*array).private_data.cast::<Private>()));
        (*array).release = None;
    }
}

impl Drop for ArrowArray {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the callback is still set, so this has not been released.
            unsafe { release(self) }
        }
    }
}

/// The C structure of this name. Dropping it releases it, unless a consumer has moved it out.
///
/// Its `sync_event` is null, because all work on a batch has finished. Releasing it waits for the
/// card, unless the consumer's stream is known from [`DeviceBatch::use_on`].
#[repr(C)]
#[derive(Debug)]
pub struct ArrowDeviceArray {
    array: ArrowArray,
    device_id: i64,
    device_type: i32,
    sync_event: *mut c_void,
    reserved: [i64; 3],
}

// SAFETY: it owns what it points to, and that belongs to no thread.
unsafe impl Send for ArrowDeviceArray {}

impl ArrowDeviceArray {
    /// One that has been released, which ends a stream.
    pub(super) fn released() -> Self {
        // SAFETY: its fields are integers, raw pointers and an optional function.
        unsafe { std::mem::zeroed() }
    }
}

/// The device's type and id. The emulator's memory is the host's.
pub(super) fn identify(device: Option<&Arc<dyn Device>>) -> (i32, i64) {
    device
        .and_then(|device| device.ordinal())
        .map_or((ARROW_DEVICE_CPU, -1), |ordinal| (ARROW_DEVICE_CUDA, ordinal as i64))
}

impl Engine {
    /// Shares an array through the C Device interface.
    pub fn export_array(&self, array: &DeviceArray) -> ArrowDeviceArray {
        let device = match array.all_buffers().first() {
            Some(buffer) => buffer.allocation().map(|allocation| allocation.device()),
            None => self.kernel_device(),
        };
        let (device_type, device_id) = identify(device);
        let array = ArrowArray::new(array, &Arc::new(Keeper(array.clone())));
        ArrowDeviceArray { array, device_id, device_type, sync_event: null_mut(), reserved: [0; 3] }
    }

    /// Shares a batch through the C Device interface, as a struct array of its columns.
    pub fn export_batch(&self, batch: &DeviceBatch) -> ArrowDeviceArray {
        let shell =
            DeviceArray::bare(DataType::Struct(batch.schema.fields().clone()), batch.num_rows);
        self.export_array(&DeviceArray { children: batch.columns.clone(), ..shell })
    }
}
