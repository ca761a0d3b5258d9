//! The caller's own device memory.

use std::fmt::Debug;

use super::StreamHandle;
use crate::error::{Error, Result};

const ALIGNMENT: u64 = 64;

/// Where an engine gets all of its device memory, the scratch arena included; see
/// `EngineBuilder::allocator`.
///
/// It is called from any thread, with the card's primary context current, and must not wait for a
/// reader. It may ignore a stream in `allocate` if its memory is ready at once.
///
/// # Safety
/// An allocation is memory of the engine's device that nothing else uses until it is deallocated.
pub unsafe trait DeviceAllocator: Debug + Send + Sync {
    /// The address, a multiple of 64, of so many bytes, for use in the order of `stream`. `None`
    /// fails the read with [`Error::OutOfMemory`].
    fn allocate(&self, bytes: u64, stream: StreamHandle) -> Option<u64>;

    /// The memory is free once the work that is now queued on `stream` has finished.
    ///
    /// # Safety
    /// `address` and `bytes` are those of a call to `allocate`, and are given back once.
    unsafe fn deallocate(&self, address: u64, bytes: u64, stream: StreamHandle);
}

pub fn allocate_from(
    allocator: &dyn DeviceAllocator,
    bytes: u64,
    stream: StreamHandle,
) -> Result<u64> {
    let address = allocator.allocate(bytes, stream).ok_or(Error::OutOfMemory { bytes })?;
    if address.is_multiple_of(ALIGNMENT) {
        return Ok(address);
    }
    // SAFETY: it has just been allocated.
    unsafe { allocator.deallocate(address, bytes, stream) };
    Err(Error::InvalidArgument(format!(
        "the allocator gave {address:#x}, which is not a multiple of {ALIGNMENT}"
    )))
}
