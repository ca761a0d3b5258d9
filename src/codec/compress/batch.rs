//! The public face of batched compression.

use std::sync::Arc;

use pagelift_device::{Bump, Device, Stream, StreamHandle};
use rayon::prelude::*;

use super::host;
use super::layout::Batch;
use crate::abi::Ptr;
use crate::array::DeviceSpan;
use crate::codec::Codec;
use crate::codec::host::slices;
use crate::error::{Error, Result};

/// Buffers to compress together with one codec, from [`Engine::compression`].
///
/// [`Engine::compression`]: crate::Engine::compression
#[derive(Debug)]
pub struct Compression {
    /// `None` on the CPU device.
    device: Option<Arc<dyn Device>>,
    codec: Codec,
    batch: Batch,
}

impl Compression {
    pub(crate) fn new(
        device: Option<Arc<dyn Device>>,
        codec: Codec,
        pairs: Vec<(DeviceSpan, DeviceSpan)>,
    ) -> Result<Self> {
        Ok(Self { device, codec, batch: Batch::new(codec, pairs)? })
    }

    /// The scratch that the batch needs, at any address. Less is refused, and more is never touched.
    ///
    /// It depends only on the codec and the sizes of the inputs, and is 0 on the CPU device.
    pub fn scratch_bytes(&self) -> u64 {
        self.device.as_ref().map_or(0, |_| Bump::ALIGNMENT - 1 + self.batch.layout.scratch_bytes())
    }

    /// Queues the batch on `stream` and returns without waiting. On the CPU device it runs at once.
    /// A kernel's first launch loads it, for which the driver waits for the kernels that are running.
    ///
    /// # Safety
    /// The spans and the stream belong to the engine's device, and stay valid until the work has
    /// finished. Until then nothing else uses `scratch` or the outputs, or writes to the inputs,
    /// and neither `scratch` nor an output overlaps any other span.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `scratch` is below [`Self::scratch_bytes`].
    pub unsafe fn launch(
        &self,
        scratch: DeviceSpan,
        stream: StreamHandle,
    ) -> Result<PendingCompression> {
        let Some(device) = &self.device else {
            let sizes = self.batch.pairs.par_iter().map(|&(input, output)| {
                let output = output.slice(0..self.codec.max_compressed_bytes(input.len()));
                // SAFETY: on the CPU device the caller's spans are host memory, and no output
                // overlaps another span.
                let (input, output) = unsafe { slices(input, output) };
                let written = host::compress(self.batch.format, input, output);
                written
                    .map(|bytes| bytes as u64)
                    .map_err(|error| Error::Internal(error.to_string()))
            });
            return Ok(PendingCompression(State::Done(sizes.collect::<Result<_>>()?)));
        };
        if scratch.len() < self.scratch_bytes() {
            return Err(Error::InvalidArgument(format!(
                "this batch needs {} bytes of scratch, and got {}",
                self.scratch_bytes(),
                scratch.len()
            )));
        }
        let launches = self.batch.place(Bump::new(scratch.address(), scratch.len()));
        // SAFETY: the scratch's size has just been checked, and the caller keeps it, the spans and
        // the stream valid.
        unsafe {
            let stream = Stream::borrowed(device, stream)?;
            for parcel in launches.parcels() {
                stream.upload(parcel.to, parcel.bytes)?;
            }
            launches.launch(&stream)?;
            let (sizes, count) = (launches.sizes(), self.batch.pairs.len());
            Ok(PendingCompression(State::Queued { stream, sizes, count }))
        }
    }
}

#[derive(Debug)]
enum State {
    Queued { stream: Stream, sizes: Ptr<u64>, count: usize },
    Done(Vec<u64>),
}

/// A batch that has been queued. Dropping this neither waits for the work nor stops it.
#[derive(Debug)]
#[must_use = "only the sizes say how much of each output is in use"]
pub struct PendingCompression(State);

impl PendingCompression {
    /// The compressed sizes, for kernels later on the stream: a `u64` for each buffer, in the
    /// scratch. `None` on the CPU device.
    pub fn device_sizes(&self) -> Option<DeviceSpan> {
        let State::Queued { sizes, count, .. } = self.0 else { return None };
        Some(DeviceSpan::new(sizes.0, (count * size_of::<u64>()) as u64))
    }

    /// Waits for the stream, and gives each buffer's compressed size. The scratch memory and the
    /// stream count as in use until this returns.
    pub fn wait(self) -> Result<Vec<u64>> {
        match self.0 {
            State::Done(sizes) => Ok(sizes),
            // SAFETY: the sizes lie in the scratch, which `launch`'s caller keeps valid until now.
            State::Queued { stream, sizes, count } => Ok(unsafe { stream.download(sizes, count) }?),
        }
    }
}
