//! Batches whose buffers only the device knows. They are not public API.
#![allow(missing_docs)]

use std::borrow::Cow;

use super::{Capacity, Codec, Jobs, Schedule};
use crate::abi::codec::MAX_BUFFER_BYTES;
use crate::error::Result;
use pagelift_device::{Bump, Device, Stream};

/// Buffers of one codec, each of which decompresses to at most `capacity` bytes.
#[derive(Debug, Clone, Copy)]
pub struct ListedBatch {
    pub codec: Codec,
    pub count: u32,
    pub capacity: u32,
}

impl ListedBatch {
    pub fn scratch_bytes(self) -> u64 {
        let buffer_bytes = Schedule::bytes_for(self.codec, self.capacity);
        Bump::ALIGNMENT + Schedule::FIXED_BYTES + u64::from(self.count) * buffer_bytes
    }

    /// `list` is given the address of the `Job`s, and queues a kernel that sets their spans. Returns
    /// the address of their `Outcome`s.
    ///
    /// # Safety
    /// `scratch` has [`Self::scratch_bytes`]. It and the spans are as for `Decompression::launch`.
    pub unsafe fn launch(
        self,
        device: &dyn Device,
        scratch: u64,
        stream: &Stream,
        list: impl FnOnce(u64) -> Result<()>,
    ) -> Result<u64> {
        assert!(self.capacity <= MAX_BUFFER_BYTES);
        let mut jobs = Jobs::with_capacity(self.codec, self.count as usize);
        (0..self.count).for_each(|_| jobs.push(0, 0, 0, self.capacity));
        let scratch = Bump::new(scratch, self.scratch_bytes());
        let schedule = Schedule::new(Cow::Owned(jobs), Capacity::unsplit(device), scratch);
        // SAFETY: the schedule takes no more than `scratch_bytes`, and `list` sets the spans before
        // the kernels run.
        unsafe {
            schedule
                .parcels()
                .iter()
                .try_for_each(|parcel| stream.upload(parcel.to, parcel.bytes))?;
            list(schedule.jobs().0)?;
            schedule.launch(stream)?;
        }
        Ok(schedule.outcomes().0)
    }
}
