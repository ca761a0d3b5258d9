//! Copies stretches of files to the device: parallel reads into pinned slots, each uploaded at
//! once.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Device, Ring, SLOT_BYTES, Stream};
use crate::error::{Error, Result};
use crate::source::Stretch;

/// More threads than this outrun any link.
const MAX_THREADS: usize = 16;
/// A small wave is still shared between threads, in pieces of at least this size.
const MIN_PIECE_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub struct Stager {
    threads: ThreadPool,
    ring: Ring,
}

impl Stager {
    pub fn new(device: &Arc<dyn Device>, threads: usize) -> Result<Self> {
        let count = threads.min(MAX_THREADS);
        let threads = ThreadPoolBuilder::new()
            .num_threads(count)
            .thread_name(|index| format!("pagelift-io-{index}"))
            .build();
        Ok(Self {
            threads: threads.map_err(|error| Error::Internal(error.to_string()))?,
            ring: Ring::new(device, count),
        })
    }

    /// Runs work that prepares pages on the host, on the threads that stage them.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.threads.install(work)
    }

    /// Queues the upload of `stretches`, for one of `sharers` waves. It must not be called from a
    /// rayon thread, which would take up other work while it waits.
    ///
    /// # Safety
    /// As for [`Stream::upload`].
    pub unsafe fn stage(
        &self,
        stretches: Vec<Stretch>,
        sharers: u32,
        stream: &Stream,
    ) -> Result<()> {
        let _range = nvtx::range!("pagelift stage");
        let total: u64 = stretches.iter().map(Stretch::bytes).sum();
        // Waking the pool would take longer than it saves.
        if (1..=SLOT_BYTES as u64).contains(&total) {
            // SAFETY: the caller's promise.
            return unsafe { self.ring.upload(stream, &stretches) };
        }
        let threads = self.threads.current_num_threads().div_ceil(sharers as usize) as u64;
        let pieces =
            total.div_ceil(SLOT_BYTES as u64).max(threads.min(total / MIN_PIECE_BYTES)).max(1);
        let failure = Mutex::new(Ok(()));
        self.threads.in_place_scope(|scope| {
            for piece in cut(stretches, total.div_ceil(pieces)) {
                let failure = &failure;
                scope.spawn(move |_| {
                    // SAFETY: the caller's promise.
                    if let Err(error) = unsafe { self.ring.upload(stream, &piece) } {
                        *failure.lock() = Err(error);
                    }
                });
            }
        });
        failure.into_inner()
    }
}

/// Regroups stretches into pieces of `piece_bytes`; the last may be shorter.
fn cut(stretches: Vec<Stretch>, piece_bytes: u64) -> Vec<Vec<Stretch>> {
    let (mut pieces, mut room) = (Vec::<Vec<_>>::new(), 0);
    for mut rest in stretches {
        while rest.bytes() > 0 {
            if room == 0 {
                pieces.push(Vec::new());
                room = piece_bytes;
            }
            let front = rest.take(room);
            room -= front.bytes();
            pieces.last_mut().expect("one was just pushed, if there was none").push(front);
        }
    }
    pieces
}
