//! The public face of batched decompression.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Capacity, Checksums, Codec, Jobs, Schedule, host};
use crate::abi::Ptr;
use crate::abi::codec::{Job, MAX_BUFFER_BYTES, Outcome};
use crate::abi::fault::Fault;
use crate::array::DeviceSpan;
use crate::error::{Error, Result};
use pagelift_device::{Bump, Device, Stream, StreamHandle};

/// Buffers of one codec to decompress together, from [`Engine::decompression`].
///
/// [`Engine::decompression`]: crate::Engine::decompression
#[derive(Debug)]
pub struct Decompression {
    /// `None` on the CPU device.
    device: Option<Arc<dyn Device>>,
    jobs: Jobs,
}

impl Decompression {
    pub(crate) fn new(
        device: Option<Arc<dyn Device>>,
        codec: Codec,
        buffers: impl Iterator<Item = (DeviceSpan, DeviceSpan)>,
    ) -> Result<Self> {
        let mut jobs = Jobs::with_capacity(codec, buffers.size_hint().0);
        for (index, (input, output)) in buffers.enumerate() {
            let bytes = input.len().max(output.len());
            if bytes > MAX_BUFFER_BYTES.into() {
                return Err(Error::InvalidArgument(format!(
                    "buffer {index} has {bytes} bytes, and the limit for one is {MAX_BUFFER_BYTES}"
                )));
            }
            jobs.push(input.address(), input.len() as u32, output.address(), output.len() as u32);
        }
        Ok(Self { device, jobs })
    }

    /// Which checksums to verify; [`Checksums::All`] by default.
    #[must_use]
    pub fn checksums(mut self, checksums: Checksums) -> Self {
        self.jobs.checksums = checksums;
        self
    }

    /// The scratch that the batch runs fastest with. More is never touched.
    ///
    /// It depends on the sizes of the buffers and on the card, not on their contents.
    pub fn scratch_bytes(&self) -> u64 {
        let Some(device) = &self.device else { return 0 };
        let unbounded = Schedule::new(
            Cow::Borrowed(&self.jobs),
            Capacity::share(&**device, 1),
            Bump::new(0, u64::MAX),
        );
        Bump::ALIGNMENT + unbounded.wanted_bytes()
    }

    /// The least scratch that works. Below [`Self::scratch_bytes`], the batch is cut into rounds.
    pub fn min_scratch_bytes(&self) -> u64 {
        self.device.as_ref().map_or(0, |_| Bump::ALIGNMENT + Schedule::min_bytes(&self.jobs))
    }

    /// Queues the batch on `stream` and returns without waiting. On the CPU device it runs at once.
    /// A kernel's first launch loads it, for which the driver waits for the kernels that are running.
    ///
    /// Any bytes are safe input: a damaged buffer gets a [`Fault`], and the others are not
    /// affected. All of an output span may be overwritten, also beyond the bytes that it ends up
    /// holding.
    ///
    /// # Safety
    /// The spans and the stream belong to the engine's device, and stay valid until the work has
    /// finished. Until then nothing else uses `scratch` or the outputs, or writes to the inputs,
    /// and neither `scratch` nor an output overlaps any other span.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `scratch` is below [`Self::min_scratch_bytes`].
    pub unsafe fn launch(
        &self,
        scratch: DeviceSpan,
        stream: StreamHandle,
    ) -> Result<PendingDecompression> {
        let Some(device) = &self.device else {
            // SAFETY: on the CPU device the caller's spans are host memory.
            let results =
                self.jobs.list.par_iter().map(|job| unsafe { run_on_host(self.jobs.codec, job) });
            return Ok(PendingDecompression(State::Done(results.collect())));
        };
        let needed = self.min_scratch_bytes();
        if scratch.len() < needed {
            return Err(Error::InvalidArgument(format!(
                "this batch needs at least {needed} bytes of scratch, and got {}",
                scratch.len()
            )));
        }
        let schedule = Schedule::new(
            Cow::Borrowed(&self.jobs),
            Capacity::share(&**device, 1),
            Bump::new(scratch.address(), scratch.len()),
        );
        // SAFETY: the schedule lies in the scratch, whose size was checked above. The stream and
        // the spans are valid by this function's contract.
        unsafe {
            let stream = Stream::borrowed(device, stream)?;
            schedule
                .parcels()
                .iter()
                .try_for_each(|parcel| stream.upload(parcel.to, parcel.bytes))?;
            schedule.launch(&stream)?;
            Ok(PendingDecompression(State::Queued {
                stream,
                outcomes: schedule.outcomes(),
                count: self.jobs.list.len(),
            }))
        }
    }
}

/// # Safety
/// The job's spans are valid host memory, and its output is used by nothing else.
unsafe fn run_on_host(codec: Codec, job: &Job) -> Result<u64, Fault> {
    let input = DeviceSpan::new(job.input.0, job.input_bytes.into());
    let output = DeviceSpan::new(job.output.0, job.capacity.into());
    // SAFETY: this function's contract is that of `host::slices`.
    let (input, output) = unsafe { host::slices(input, output) };
    host::decompress(codec, input, output).map(|written| written as u64)
}

#[derive(Debug)]
enum State {
    Queued { stream: Stream, outcomes: Ptr<Outcome>, count: usize },
    Done(Vec<Result<u64, Fault>>),
}

/// A batch that has been queued. Dropping this neither waits for the work nor stops it.
#[derive(Debug)]
#[must_use = "the statuses say whether the output can be trusted"]
pub struct PendingDecompression(State);

impl PendingDecompression {
    /// The statuses, for kernels later on the stream: two `u32`s for each buffer, at the start of
    /// the scratch. The first is 0 on success, and the second is then the number of bytes written.
    /// `None` on the CPU device.
    pub fn device_statuses(&self) -> Option<DeviceSpan> {
        match self.0 {
            State::Queued { outcomes, count, .. } => {
                Some(DeviceSpan::new(outcomes.0, (count * size_of::<Outcome>()) as u64))
            }
            State::Done(_) => None,
        }
    }

    /// Waits for the last byte to be written, without fetching the statuses.
    pub(crate) fn finish(&self) -> Result<()> {
        if let State::Queued { stream, .. } = &self.0 { Ok(stream.synchronize()?) } else { Ok(()) }
    }

    /// Waits for the stream, and gives each buffer's decompressed size or fault. The scratch memory
    /// and the stream count as in use until this returns.
    pub fn wait(self) -> Result<Vec<Result<u64, Fault>>> {
        match self.0 {
            State::Done(results) => Ok(results),
            State::Queued { stream, outcomes, count } => {
                // SAFETY: `launch`'s caller keeps the scratch memory and the stream valid.
                let outcomes = unsafe { stream.download(outcomes, count) }?;
                let result = |outcome: Outcome| {
                    Fault::from_code(outcome.fault).map_or(Ok(outcome.written.into()), Err)
                };
                Ok(outcomes.into_iter().map(result).collect())
            }
        }
    }
}
