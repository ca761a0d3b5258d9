//! Packing between device or pinned buffers, on a stream.

use std::ops::RangeBounds;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use pagelift::{DeviceSpan, StreamHandle};
use pagelift_device::{Device, Stream};

use crate::error::{Result, require};
use crate::format::Format;
use crate::gpu::zfp::Origins;
use crate::gpu::{Operation, chunks};
use crate::plan::Plan;

/// An operation that has been queued. Dropping this neither waits for the work nor stops it.
#[derive(Debug)]
#[must_use = "only the result says whether the output can be trusted"]
pub struct Pending {
    /// `None` if it is done.
    operation: Option<Operation>,
    /// Of the output, apart from the chunks that the device counts.
    bytes: u64,
}

impl Pending {
    fn done(bytes: u64) -> Self {
        Self { operation: None, bytes }
    }

    /// Waits for the stream, and gives the size of the output. The scratch and the stream count as
    /// in use until this returns.
    pub fn wait(self) -> Result<u64> {
        // SAFETY: whoever queued it keeps the scratch and the stream valid.
        let counted =
            self.operation.map_or(Ok(0), |operation| unsafe { operation.finish(Ok(())) })?;
        Ok(self.bytes + counted)
    }

    /// For kernels later on the stream: 16 bytes of the scratch, of which the first four are 0 on
    /// success. `None` if the operation has succeeded already.
    pub fn device_status(&self) -> Option<DeviceSpan> {
        self.operation.as_ref().map(Operation::state)
    }
}

/// # Safety
/// The span is host memory that nothing else uses meanwhile.
unsafe fn on_host<'a>(span: DeviceSpan) -> &'a mut [u8] {
    if span.is_empty() {
        return &mut [];
    }
    let start = with_exposed_provenance_mut(span.address() as usize);
    // SAFETY: the span is not empty, so its address is not null, and nothing else uses it.
    unsafe { std::slice::from_raw_parts_mut(start, span.len() as usize) }
}

/// # Safety
/// The span is host memory that nothing writes to meanwhile.
unsafe fn shared_on_host<'a>(span: DeviceSpan) -> &'a [u8] {
    if span.is_empty() {
        return &[];
    }
    let start = with_exposed_provenance_mut(span.address() as usize);
    // SAFETY: the span is not empty, so its address is not null, and nothing writes to it.
    unsafe { std::slice::from_raw_parts(start, span.len() as usize) }
}

impl Plan {
    /// Queues the compression of `input` to the start of `output`, which has room for
    /// [`Self::max_compressed_size`], and returns without waiting.
    ///
    /// On the CPU device it runs at once. So does a plan with a [`Self::fallback_reason`], through
    /// copies on the host, once the stream's earlier work has finished. Only zfp's elements need to be
    /// aligned, to their size.
    ///
    /// # Safety
    /// `scratch` and the stream belong to the engine's device, and the other spans to it or to pinned
    /// memory. All stay valid until the work has finished. Until then nothing else uses `scratch` or
    /// `output`, or writes to `input`, and no two overlap.
    pub unsafe fn compress(
        &self,
        input: DeviceSpan,
        output: DeviceSpan,
        scratch: DeviceSpan,
        stream: StreamHandle,
    ) -> Result<Pending> {
        self.check_compression(input.len(), output.len())?;
        // SAFETY: `check_compression` has checked the sizes, and the spans last until the work
        // ends.
        unsafe {
            let Some(device) = self.device() else {
                return self
                    .compress_slice(shared_on_host(input), on_host(output))
                    .map(Pending::done);
            };
            let operation = self.start(device, input, scratch, stream)?;
            let bytes = match &self.format {
                Format::Container(container) => {
                    let Some(kernel) = chunks::compressor(container, self.tuning) else {
                        return self
                            .compress_by_copies(device, input, output, stream)
                            .map(Pending::done);
                    };
                    operation.compress_chunks(
                        container,
                        kernel,
                        self.tuning.passes,
                        input.address(),
                        output,
                    )?;
                    container.chunks_start()
                }
                Format::Zfp(zfp) => {
                    operation.begin(output.address(), zfp.header(), zfp.header_bits(), true)?;
                    let origins = Origins { values: input.address(), stream: output.address() };
                    operation.compress_zfp(zfp, origins, &(0..zfp.block_count()))?;
                    zfp.stream_bytes()
                }
            };
            Ok(Pending { operation: Some(operation), bytes })
        }
    }

    /// Queues the decompression of a range of elements to the start of `output`, and returns without
    /// waiting. On the CPU device it runs at once.
    ///
    /// Any bytes are safe input. `packed` may go on after the data's end, so this can follow
    /// [`Self::compress`] on a stream with no wait between them.
    ///
    /// # Safety
    /// As for [`Self::compress`].
    pub unsafe fn decompress(
        &self,
        packed: DeviceSpan,
        elements: impl RangeBounds<u64>,
        output: DeviceSpan,
        scratch: DeviceSpan,
        stream: StreamHandle,
    ) -> Result<Pending> {
        let (elements, bytes) = self.check_decompression(packed.len(), elements, output.len())?;
        // SAFETY: `check_decompression` has checked the sizes, and the spans last until the work
        // ends.
        unsafe {
            let Some(device) = self.device() else {
                return self
                    .decompress_slice(shared_on_host(packed), elements, on_host(output))
                    .map(Pending::done);
            };
            let operation = self.start(device, output, scratch, stream)?;
            match &self.format {
                Format::Container(container) => {
                    operation.decompress_chunks(container, packed, &elements, output.address())?
                }
                Format::Zfp(zfp) => {
                    operation.begin(packed.address(), zfp.header(), zfp.header_bits(), false)?;
                    operation.decompress_zfp(
                        zfp,
                        Origins::new(
                            zfp,
                            (output.address(), elements.start),
                            (packed.address(), 0),
                        ),
                        &elements,
                    )?;
                }
            }
            Ok(Pending { operation: Some(operation), bytes })
        }
    }

    /// # Safety
    /// As for [`Self::compress`].
    unsafe fn start(
        &self,
        device: &Arc<dyn Device>,
        raw: DeviceSpan,
        scratch: DeviceSpan,
        stream: StreamHandle,
    ) -> Result<Operation> {
        let (needed, width) = (self.scratch_bytes(), self.element_type().bytes());
        require!(
            scratch.len() >= needed,
            "the plan needs {needed} bytes of scratch, and got {}",
            scratch.len()
        );
        let is_aligned =
            matches!(self.format, Format::Container(_)) || raw.address().is_multiple_of(width);
        require!(is_aligned, "zfp's elements have to be at a multiple of {width} bytes");
        // SAFETY: the scratch has the bytes that were required above, and the stream is the
        // device's.
        unsafe { Operation::new(device, scratch.slice(0..needed), stream) }
    }

    /// # Safety
    /// As for [`Self::compress`], whose sizes have been checked.
    unsafe fn compress_by_copies(
        &self,
        device: &Arc<dyn Device>,
        input: DeviceSpan,
        output: DeviceSpan,
        handle: StreamHandle,
    ) -> Result<u64> {
        let (mut raw, mut packed) =
            (vec![0; input.len() as usize], vec![0; self.max_compressed_size() as usize]);
        // SAFETY: the vectors are as large as the copies, and outlive the waits.
        unsafe {
            let stream = Stream::borrowed(device, handle)?;
            stream.settle(|| {
                if raw.is_empty() {
                    Ok(())
                } else {
                    device.download(&mut raw, input.address(), handle)
                }
            })?;
            let bytes = self.compress_slice(&raw, &mut packed)?;
            stream.settle(|| device.upload(output.address(), &packed[..bytes as usize], handle))?;
            Ok(bytes)
        }
    }
}
