//! Pinned slots through which file bytes reach the device. Pinning is slow, so they are kept.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Device, Event, Pinned, Stream};
use crate::abi::Ptr;
use crate::error::Result;
use crate::source::Stretch;

/// Smaller uploads leave the link idle between them; larger ones start it too late.
pub const SLOT_BYTES: usize = 2 << 20;

#[derive(Debug)]
struct Slot {
    memory: Pinned,
    uploaded: Event,
}

#[derive(Debug)]
pub struct Ring {
    device: Arc<dyn Device>,
    /// Slots that no thread is filling, in the order of their last uploads.
    queued: Mutex<VecDeque<Slot>>,
    /// The ring grows until this many are queued.
    max_queued: usize,
}

impl Ring {
    pub fn new(device: &Arc<dyn Device>, max_queued: usize) -> Self {
        Self { device: device.clone(), queued: Mutex::default(), max_queued }
    }

    fn take(&self) -> Result<Slot> {
        let mut queued = self.queued.lock();
        let is_full = queued.len() >= self.max_queued;
        let oldest =
            queued.pop_front_if(|slot| is_full || slot.uploaded.has_passed().unwrap_or(true));
        drop(queued);
        match oldest {
            Some(slot) => slot.uploaded.wait().map(|()| slot),
            None => Ok(Slot {
                memory: Pinned::new(&self.device, SLOT_BYTES)?,
                uploaded: Event::new(&self.device)?,
            }),
        }
    }

    /// Reads stretches of at most [`SLOT_BYTES`] in all, and queues their upload.
    ///
    /// # Safety
    /// As for [`Stream::upload`].
    pub unsafe fn upload(&self, stream: &Stream, stretches: &[Stretch]) -> Result<()> {
        let _range = nvtx::range!("pagelift read");
        let mut slot = self.take()?;
        let memory = slot.memory.as_mut_slice();
        let result = Stretch::read_all(stretches, memory).and_then(|()| {
            let mut rest = &*memory;
            stretches.chunk_by(Stretch::precedes).try_for_each(|run| {
                let bytes;
                (bytes, rest) = rest.split_at(run.iter().map(Stretch::bytes).sum::<u64>() as usize);
                // SAFETY: the caller vouches for the address; the slot is not filled again until its event passes.
                unsafe { stream.upload(Ptr::at(run[0].to), bytes) }
            })
        });
        let recorded = slot.uploaded.record(stream);
        self.queued.lock().push_back(slot);
        result.and(recorded)
    }
}
