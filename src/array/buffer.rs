//! Owned and borrowed device memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{Buffer, MutableBuffer};

use crate::abi::Ptr;
use crate::device::{Allocation, Stream, StreamHandle};
use crate::error::Result;

/// An address and a length in device memory. It owns nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct DeviceSpan {
    address: u64,
    len: u64,
}

impl DeviceSpan {
    /// `address` is a `CUdeviceptr`; on the CPU and the emulator it is a host address.
    pub fn new(address: u64, len: u64) -> Self {
        Self { address, len }
    }

    /// The first byte's address.
    pub fn address(self) -> u64 {
        self.address
    }

    /// The number of bytes.
    pub fn len(self) -> u64 {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// A part of this span.
    ///
    /// # Panics
    /// If the range is not inside it.
    pub fn slice(self, range: Range<u64>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "{range:?} is outside {} bytes",
            self.len
        );
        Self::new(self.address + range.start, range.end - range.start)
    }
}

#[derive(Debug, Clone)]
enum Memory {
    Device(Arc<Allocation>),
    Host(Buffer),
}

/// Shared ownership of device memory; on the CPU device, of host memory.
///
/// On a card it starts at a multiple of 64 bytes, and can be read up to the next one after its end.
/// The last clone frees it at once, so keep one until your own kernels on it have finished, or
/// call [`Self::use_on`].
#[derive(Debug, Clone)]
pub struct DeviceBuffer(Memory);

impl DeviceBuffer {
    pub(crate) fn new(allocation: Allocation) -> Self {
        Self(Memory::Device(Arc::new(allocation)))
    }

    pub(crate) fn from_host(buffer: Buffer) -> Self {
        Self(Memory::Host(buffer))
    }

    pub(crate) fn upload(bytes: &[u8], stream: &Stream) -> Result<Self> {
        let memory = stream.allocate(bytes.len() as u64)?;
        // SAFETY: the allocation has this size, and outlives the wait.
        stream.settle(|| unsafe { stream.upload(memory.ptr(), bytes) })?;
        Ok(Self::new(memory))
    }

    pub(crate) fn ptr<T>(&self) -> Ptr<T> {
        Ptr::at(self.span().address())
    }

    pub(crate) fn ptr_or_null<T>(buffer: Option<&Self>) -> Ptr<T> {
        buffer.map_or(Ptr::NULL, Self::ptr)
    }

    /// `None` for host memory.
    pub(crate) fn allocation(&self) -> Option<&Allocation> {
        if let Memory::Device(allocation) = &self.0 { Some(allocation) } else { None }
    }

    /// Makes its end wait for the work that `stream` then has queued, without blocking the host
    /// unless several streams use it.
    ///
    /// # Safety
    /// The stream is of the buffer's card, and outlives all clones.
    pub unsafe fn use_on(&self, stream: StreamHandle) {
        // SAFETY: the caller's promise.
        self.allocation()
            .into_iter()
            .for_each(|allocation| unsafe { allocation.add_consumer(stream) });
    }

    /// Where the bytes are.
    pub fn span(&self) -> DeviceSpan {
        match &self.0 {
            Memory::Device(allocation) => DeviceSpan::new(allocation.address(), allocation.bytes()),
            Memory::Host(buffer) => {
                DeviceSpan::new(buffer.as_ptr().expose_provenance() as u64, buffer.len() as u64)
            }
        }
    }

    /// The number of bytes.
    pub fn len(&self) -> u64 {
        self.span().len()
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies the bytes to host memory, or shares them if they are there.
    pub fn to_host(&self) -> Result<Buffer> {
        match &self.0 {
            Memory::Host(buffer) => Ok(buffer.clone()),
            Memory::Device(allocation) => {
                let mut host = MutableBuffer::from_len_zeroed(allocation.bytes() as usize);
                // SAFETY: the allocation has this many bytes, and outlives the blocking copy.
                unsafe {
                    Stream::new(allocation.device())?
                        .download_into(host.as_slice_mut(), allocation.ptr())
                }?;
                Ok(host.into())
            }
        }
    }
}
