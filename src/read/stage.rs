//! Copies stretches of files to the device: parallel reads into pinned slots, each uploaded at
//! once.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::abi::Ptr;
use crate::decode::Stretch;
use crate::device::{Device, Ring, SLOT_BYTES, Stream};
use crate::error::{Error, Result};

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

    /// Queues the upload of `stretches`, end to end from `to`, for one of `sharers` waves.
    /// It must not be called from a rayon thread, which would take up other work while it waits.
    ///
    /// # Safety
    /// As for [`Stream::upload`].
    pub unsafe fn stage(
        &self,
        stretches: &[Stretch],
        mut to: Ptr<u8>,
        sharers: u32,

        stream: &Stream,
    ) -> Result<()> {
        let _range = nvtx::range!("pagelift stage");
        let total: u64 = stretches.iter().map(Stretch::bytes).sum();
        let threads = self.threads.current_num_threads().div_ceil(sharers as usize) as u64;
        let pieces =
            total.div_ceil(SLOT_BYTES as u64).max(threads.min(total / MIN_PIECE_BYTES)).max(1);
        let failure = Mutex::new(Ok(()));
        self.threads.in_place_scope(|scope| {
            for piece in cut(stretches, total.div_ceil(pieces)) {
                let bytes = piece.iter().map(Stretch::bytes).sum::<u64>() as usize;
                let failure = &failure;
                scope.spawn(move |_| {
                    let fill = |slot: &mut [u8]| read(&piece, slot);
                    // SAFETY: the caller's promise.
                    if let Err(error) = unsafe { self.ring.upload(stream, to, bytes, fill) } {
                        *failure.lock() = Err(error);
                    }
                });
                to = to.add(bytes);
            }
        });
        failure.into_inner()
    }
}

/// Regroups stretches into pieces of `piece_bytes`; the last may be shorter.
fn cut(stretches: &[Stretch], piece_bytes: u64) -> Vec<Vec<Stretch>> {
    let (mut pieces, mut room) = (Vec::<Vec<_>>::new(), 0);
    for Stretch { chunk, file_range } in stretches {
        let mut start = file_range.start;
        while start < file_range.end {
            if room == 0 {
                pieces.push(Vec::new());
                room = piece_bytes;
            }
            let end = file_range.end.min(start + room);
            pieces.last_mut().into_iter().for_each(|piece| {
                piece.push(Stretch { chunk: chunk.clone(), file_range: start..end })
            });
            room -= end - start;
            start = end;
        }
    }
    pieces
}

fn read(piece: &[Stretch], mut slot: &mut [u8]) -> Result<()> {
    let _range = nvtx::range!("pagelift read");
    for of_one_file in piece.chunk_by(|a, b| Arc::ptr_eq(&a.chunk.file, &b.chunk.file)) {
        let file = of_one_file[0].chunk.file.file.source.open()?;
        for stretch in of_one_file {
            let (into, rest) = slot.split_at_mut(stretch.bytes() as usize);
            file.read_at(stretch.file_range.start, into)?;
            slot = rest;
        }
    }
    Ok(())
}
