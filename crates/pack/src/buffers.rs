//! Packing between buffers that own their memory, with no promise to make.

use std::ops::RangeBounds;

use pagelift::internal::{copy_ready, device_of, is_on};
use pagelift::{DeviceBuffer, DeviceSpan, Engine, StreamHandle};
use pagelift_device::{Pinned, Stream};

use crate::error::{Result, require};
use crate::plan::Plan;
use crate::queue::Pending;

/// Host memory that a card's kernels read and write directly. On the CPU device it is ordinary.
#[derive(Debug)]
pub struct PinnedBuffer(Memory);

#[derive(Debug)]
enum Memory {
    Pinned(Pinned),
    Ordinary(Vec<u8>),
}

impl PinnedBuffer {
    /// Its contents are unspecified. Pinning takes about 0.4 ms for each MiB, so keep it.
    pub fn new(engine: &Engine, bytes: usize) -> Result<Self> {
        Ok(Self(match device_of(engine).filter(|_| bytes > 0) {
            Some(device) => Memory::Pinned(Pinned::new(device, bytes)?),
            None => Memory::Ordinary(vec![0; bytes]),
        }))
    }

    /// Its bytes.
    pub fn as_slice(&self) -> &[u8] {
        match &self.0 {
            Memory::Pinned(memory) => memory.as_slice(),
            Memory::Ordinary(memory) => memory,
        }
    }

    /// Its bytes.
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Memory::Pinned(memory) => memory.as_mut_slice(),
            Memory::Ordinary(memory) => memory,
        }
    }

    /// Where the device finds it.
    pub fn span(&mut self) -> DeviceSpan {
        let bytes = self.as_mut_slice();
        DeviceSpan::new(bytes.as_mut_ptr().expose_provenance() as u64, bytes.len() as u64)
    }
}

impl Plan {
    /// Compresses the first [`Self::raw_size`] bytes of a buffer to a new one of just the right
    /// size, and waits for that.
    pub fn compress_buffer(&self, input: &DeviceBuffer) -> Result<DeviceBuffer> {
        let (raw, room) = (
            input.span().slice(0..input.len().min(self.raw_size())),
            self.engine.allocate(self.max_compressed_size())?,
        );
        // SAFETY: `run` checks the input's device, and waits while the buffers are alive.
        let bytes = self.run(input, |scratch, stream| unsafe {
            self.compress(raw, room.span(), scratch, stream)
        })?;
        // SAFETY: the span is in `room`, on which all work has finished.
        Ok(unsafe { copy_ready(&self.engine, room.span().slice(0..bytes)) }?)
    }

    /// Decompresses a range of elements to a new buffer, and waits for that.
    pub fn decompress_buffer(
        &self,
        packed: &DeviceBuffer,
        elements: impl RangeBounds<u64>,
    ) -> Result<DeviceBuffer> {
        let (elements, bytes) = self.check_decompression(packed.len(), elements, u64::MAX)?;
        let output = self.engine.allocate(bytes)?;
        // SAFETY: `run` checks the input's device, and waits while the buffers are alive.
        self.run(packed, |scratch, stream| unsafe {
            self.decompress(packed.span(), elements, output.span(), scratch, stream)
        })?;
        Ok(output)
    }

    fn run(
        &self,
        input: &DeviceBuffer,
        queue: impl FnOnce(DeviceSpan, StreamHandle) -> Result<Pending>,
    ) -> Result<u64> {
        require!(is_on(&self.engine, input), "the buffer is not on {}", self.engine.device());
        let (scratch, stream) = (
            self.engine.allocate(self.scratch_bytes())?,
            self.device().map(Stream::new).transpose()?,
        );
        let result =
            queue(scratch.span(), stream.as_ref().map_or(StreamHandle::DEFAULT, Stream::handle))
                .and_then(Pending::wait);
        // After a failure, a part of the work may still be queued.
        stream.filter(|_| result.is_err()).map_or(Ok(()), |stream| stream.synchronize())?;
        result
    }
}
