//! Owned and borrowed device memory.

use std::ops::Range;
use std::sync::Arc;

use super::slabs::Slab;

use arrow::buffer::{Buffer, MutableBuffer};

use crate::abi::Ptr;
use crate::error::Result;
use pagelift_device::{Allocation, Stream, StreamHandle};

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
    Device { slab: Slab, start: u64, bytes: u64 },
    Host(Buffer),
}

/// Shared ownership of device memory; on the CPU device, of host memory.
///
/// On a card it starts at a multiple of 64 bytes, and can be read up to the next one after its end.
/// Buffers may share an allocation. The last of them frees it at once, so keep a buffer until your
/// own kernels on it have finished, or call [`Self::use_on`].
#[derive(Debug, Clone)]
pub struct DeviceBuffer(Memory);

impl DeviceBuffer {
    pub(crate) fn new(allocation: Allocation) -> Self {
        let bytes = allocation.bytes();
        Self::in_slab(Arc::new(allocation.into()), 0, bytes)
    }

    pub(super) fn in_slab(slab: Slab, start: u64, bytes: u64) -> Self {
        Self(Memory::Device { slab, start, bytes })
    }

    /// A range of its bytes, whatever their alignment.
    pub(crate) fn view(&self, range: Range<u64>) -> Self {
        let bytes = DeviceSpan::new(0, self.len()).slice(range.clone()).len();
        match &self.0 {
            Memory::Device { slab, start, .. } => {
                Self::in_slab(slab.clone(), start + range.start, bytes)
            }
            Memory::Host(buffer) => {
                Self::from_host(buffer.slice_with_length(range.start as usize, bytes as usize))
            }
        }
    }

    /// These ranges of device buffers without a copy, if they lie end to end from an aligned start.
    pub(crate) fn view_of_all<'a>(
        ranges: impl IntoIterator<Item = (&'a Self, Range<u64>)>,
    ) -> Option<Self> {
        let mut joined: Option<(&Slab, Range<u64>)> = None;
        for (buffer, range) in ranges {
            let Memory::Device { slab, start, .. } = &buffer.0 else { return None };
            let (start, end) = (start + range.start, start + range.end);
            let (first, so_far) = joined.get_or_insert((slab, start..start));
            if !Arc::ptr_eq(first, slab) || so_far.end != start {
                return None;
            }
            so_far.end = end;
        }
        // An empty range at the end of its buffer has no padding to read.
        let (slab, range) = joined.filter(|(_, range)| !range.is_empty())?;
        let is_aligned = range.start.is_multiple_of(Allocation::PADDING_BYTES);
        is_aligned.then(|| Self::in_slab(slab.clone(), range.start, range.end - range.start))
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
        if let Memory::Device { slab, .. } = &self.0 { slab.get() } else { None }
    }

    /// Makes its end wait for the work that `stream` then has queued, without blocking the host
    /// unless several streams use it.
    ///
    /// # Safety
    /// The stream is of the buffer's card, and outlives all clones.
    pub unsafe fn use_on(&self, stream: StreamHandle) {
        if let Some(allocation) = self.allocation() {
            // SAFETY: the caller vouches for the stream.
            unsafe { allocation.add_consumer(stream) };
        }
    }

    /// Where the bytes are.
    pub fn span(&self) -> DeviceSpan {
        match &self.0 {
            Memory::Device { slab, start, bytes } => DeviceSpan::new(
                slab.get().expect("its slab has been allocated").address() + start,
                *bytes,
            ),
            Memory::Host(buffer) => {
                DeviceSpan::new(buffer.as_ptr().expose_provenance() as u64, buffer.len() as u64)
            }
        }
    }

    /// The number of bytes.
    pub fn len(&self) -> u64 {
        match &self.0 {
            Memory::Device { bytes, .. } => *bytes,
            Memory::Host(buffer) => buffer.len() as u64,
        }
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies the bytes to host memory, or shares them if they are there.
    pub fn to_host(&self) -> Result<Buffer> {
        let allocation = match &self.0 {
            Memory::Host(buffer) => return Ok(buffer.clone()),
            Memory::Device { slab, .. } => slab.get().expect("its slab has been allocated"),
        };
        let mut host = MutableBuffer::from_len_zeroed(self.len() as usize);
        // SAFETY: the buffer has this many bytes, and outlives the blocking copy.
        unsafe {
            Stream::new(allocation.device())?.download_into(host.as_slice_mut(), self.ptr())
        }?;
        Ok(host.into())
    }
}
