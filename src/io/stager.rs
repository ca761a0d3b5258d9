//! Copies byte ranges of files to the device. All its threads fill the ring's slots together, and
//! the one that completes a slot queues its upload.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{FairMutex, Mutex};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::abi::Ptr;
use crate::error::{Error, Result};
use crate::io::Transfer;
use pagelift_device::{Device, OpenSlot, Ring, SLOT_BYTES, Stream, share_cached};

/// Ten threads kept an H100's link busy from the page cache on one host, and another needed these.
const MAX_THREADS: usize = 14;
/// What one thread reads at a time.
const READ_BYTES: u64 = 512 << 10;
/// About so much of what the threads wrote last is still in their cores' own caches.
const TAIL_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub struct Stager {
    threads: ThreadPool,
    ring: Ring,
    /// Waves take the link one after another, so that the kernels of the first need not wait for
    /// the bytes of the others.
    turn: FairMutex<()>,
    /// The waves that wait for their turn.
    waiting: AtomicUsize,
}

/// A slot, and the transfers that fill it end to end.
struct Load<'a> {
    slot: Mutex<OpenSlot<'a>>,
    transfers: Vec<Transfer>,
}

impl Load<'_> {
    /// # Safety
    /// As for [`Stream::upload`], for the addresses of the transfers.
    unsafe fn upload(self) -> Result<()> {
        let mut slot = self.slot.into_inner();
        let (stream, mut rest) = (slot.stream, &*slot.bytes());
        for run in self.transfers.chunk_by(Transfer::precedes) {
            let bytes;
            (bytes, rest) = rest.split_at(total_bytes(run) as usize);
            // SAFETY: the caller vouches for the address, and the slot waits for the stream.
            unsafe { stream.upload(Ptr::at(run[0].to), bytes) }?;
        }
        Ok(())
    }
}

impl Stager {
    pub fn new(device: &Arc<dyn Device>, threads: usize) -> Result<Self> {
        let threads = ThreadPoolBuilder::new()
            .num_threads(threads.min(MAX_THREADS))
            .thread_name(|index| format!("pagelift-io-{index}"))
            .build();
        Ok(Self {
            threads: threads.map_err(|error| Error::Internal(error.to_string()))?,
            ring: Ring::new(device),
            turn: FairMutex::default(),
            waiting: 0.into(),
        })
    }

    /// Runs work that prepares pages on the host, on the threads that stage them.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.threads.install(work)
    }

    /// Queues the uploads. The stream should be idle, since all waves wait for its slots. This must
    /// not be called from a rayon thread, which would take up other work while it waits.
    ///
    /// # Safety
    /// As for [`Stream::upload`], for the addresses of the transfers.
    pub unsafe fn stage(&self, transfers: Vec<Transfer>, stream: &Stream) -> Result<()> {
        let _range = nvtx::range!("pagelift stage");
        // Waking the pool would take longer than it saves.
        if (1..=2 * READ_BYTES).contains(&total_bytes(&transfers)) {
            let mut slot = self.ring.open(stream)?;
            Transfer::read_all(&transfers, slot.bytes())?;
            // SAFETY: the caller vouches for the addresses.
            return unsafe { Load { slot: slot.into(), transfers }.upload() };
        }
        let mut unread_bytes = total_bytes(&transfers);
        let (outcome, loads) = (&Mutex::new(Ok(())), cut(transfers, SLOT_BYTES));
        let note = move |result: Result<()>| {
            if result.is_err() {
                *outcome.lock() = result;
            }
        };
        self.threads.in_place_scope_fifo(|scope| {
            self.waiting.fetch_add(1, Ordering::Relaxed);
            let _turn = self.turn.lock();
            self.waiting.fetch_sub(1, Ordering::Relaxed);
            for transfers in loads {
                let (reads, mut slot) =
                    (cut(transfers.clone(), READ_BYTES), self.ring.open(stream)?);
                // SAFETY: the pinned bytes do not move with the slot. Each read has its own part of
                // them, and keeps the load, which is not used before the last read has let go.
                let memory = unsafe { &mut *std::ptr::from_mut(slot.bytes()) };
                let load = Arc::new(Load { slot: slot.into(), transfers });
                let owners = std::iter::repeat_n(load, reads.len());
                for ((read, into), load) in
                    reads.into_iter().zip(memory.chunks_mut(READ_BYTES as usize)).zip(owners)
                {
                    unread_bytes -= total_bytes(&read);
                    let is_tail = unread_bytes < TAIL_BYTES;
                    scope.spawn_fifo(move |_| {
                        note(self.fill(&read, into, is_tail));
                        if let Some(load) = Arc::into_inner(load) {
                            // SAFETY: the caller vouches for the addresses.
                            note(unsafe { load.upload() });
                        }
                    });
                }
            }
            Ok::<_, Error>(())
        })?;
        std::mem::replace(&mut *outcome.lock(), Ok(()))
    }

    /// Does one read. No later one pushes the tail of the last wave out of the threads' caches
    /// before they go to sleep, so this does.
    fn fill(&self, read: &[Transfer], into: &mut [u8], is_tail: bool) -> Result<()> {
        Transfer::read_all(read, into)?;
        if is_tail && self.waiting.load(Ordering::Relaxed) == 0 {
            share_cached(&into[..total_bytes(read) as usize]);
        }
        Ok(())
    }
}

fn total_bytes(transfers: &[Transfer]) -> u64 {
    transfers.iter().map(Transfer::bytes).sum()
}

/// Regroups transfers into lists of `list_bytes`; the last may be shorter.
fn cut(transfers: Vec<Transfer>, list_bytes: u64) -> Vec<Vec<Transfer>> {
    let (mut lists, mut room) = (Vec::<Vec<_>>::new(), 0);
    for mut rest in transfers {
        while rest.bytes() > 0 {
            if room == 0 {
                lists.push(Vec::new());
                room = list_bytes;
            }
            let front = rest.take(room);
            room -= front.bytes();
            lists.last_mut().expect("one was just pushed, if there was none").push(front);
        }
    }
    lists
}
