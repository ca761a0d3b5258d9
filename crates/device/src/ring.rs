//! The pinned slots through which file bytes reach the device.
//!
//! The ring is small enough to stay in the CPU's cache. On an H100's host, 64 MiB gave 51 of the
//! link's 55 GB/s, and 384 MiB at most 38.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Device, Event, Pinned, Stream};
use crate::error::Result;

/// Smaller uploads leave the link idle between them.
pub const SLOT_BYTES: u64 = 8 << 20;
const SLOTS: usize = 6;

#[derive(Debug)]
struct Slot {
    memory: Pinned,
    uploaded: Event,
}

#[derive(Debug, Default)]
struct State {
    /// The slots that no thread is filling, in the order of their last uploads.
    queued: VecDeque<Slot>,
    /// Pinning is slow, so slots are made as they are first needed.
    made: usize,
}

#[derive(Debug)]
pub struct Ring {
    device: Arc<dyn Device>,
    state: Mutex<State>,
    returned: Condvar,
}

/// A slot that is being filled for a stream. Once it is dropped, it is not handed out again before
/// the work that the stream then has queued is done.
#[derive(Debug)]
pub struct OpenSlot<'a> {
    slot: Option<Slot>,
    ring: &'a Ring,
    pub stream: &'a Stream,
}

impl Ring {
    pub fn new(device: &Arc<dyn Device>) -> Self {
        Self { device: device.clone(), state: Mutex::default(), returned: Condvar::new() }
    }

    /// Waits for the slot that has been queued the longest.
    pub fn open<'a>(&'a self, stream: &'a Stream) -> Result<OpenSlot<'a>> {
        let mut state = self.state.lock();
        self.returned
            .wait_while(&mut state, |state| state.made == SLOTS && state.queued.is_empty());
        let is_complete = state.made == SLOTS;
        let is_next = |slot: &mut Slot| is_complete || slot.uploaded.has_passed().unwrap_or(true);
        let slot = if let Some(slot) = state.queued.pop_front_if(is_next) {
            drop(state);
            // Waking from a sleep takes about as long as a slot's upload. A device that has failed
            // says so at the upload.
            while !slot.uploaded.has_passed().unwrap_or(true) {
                std::thread::yield_now();
            }
            slot
        } else {
            let memory = Pinned::new(&self.device, SLOT_BYTES as usize)?;
            let slot = Slot { memory, uploaded: Event::new(&self.device)? };
            state.made += 1;
            slot
        };
        Ok(OpenSlot { slot: Some(slot), ring: self, stream })
    }
}

/// Moves bytes that this core has written from its own cache to the one that all cores share.
///
/// The card reads them from a core that has gone to sleep at a tenth of the link's speed. This takes
/// about as long as writing them did, and does nothing on a CPU that lacks the instruction.
pub fn share_cached(bytes: &[u8]) {
    const LINE_BYTES: usize = 64;
    for _line in bytes.chunks(LINE_BYTES) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the instruction is a hint that changes no memory, and older CPUs take it as a NOP.
        unsafe {
            std::arch::asm!("cldemote [{}]", in(reg) _line.as_ptr(), options(readonly, nostack, preserves_flags));
        }
    }
}

impl OpenSlot<'_> {
    /// Its [`SLOT_BYTES`].
    pub fn bytes(&mut self) -> &mut [u8] {
        self.slot.as_mut().expect("only the drop takes it").memory.as_mut_slice()
    }
}

impl Drop for OpenSlot<'_> {
    fn drop(&mut self) {
        let Some(slot) = self.slot.take() else { return };
        // A device that has failed reads the slot no more.
        let _ = slot.uploaded.record(self.stream);
        self.ring.state.lock().queued.push_back(slot);
        self.ring.returned.notify_one();
    }
}
