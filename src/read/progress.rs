//! What the threads that work for one reader share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::array::DeviceArray;
use crate::decode::{Probe, needs_host};
use crate::error::Result;
use crate::plan::Segment;
use crate::plan::ipc::{BufferPlan, Dictionary};

/// About two milliseconds of headers. A thread that waits for a finer task takes up a later batch
/// meanwhile, and the batches then start out of order.
pub const CHUNKS_PER_TASK: usize = 32;

/// What a reader has done so far, on batches that it has read ahead too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Data and dictionary pages. One that several batches need counts once. In an IPC file, the buffers.
    pub pages: u64,
    /// Those of them that were decrypted, decompressed or decoded on the CPU.
    pub host_pages: u64,
    /// Their size in the files, headers included.
    pub file_bytes: u64,
    /// Their size after decompression.
    pub page_bytes: u64,
    /// The most scratch memory that the engine had lent out while this reader held a part of it.
    /// It is zero on the CPU device, which has no budget.
    pub peak_scratch_bytes: u64,
}

/// An IPC dictionary, and its values once they are loaded.
type Loaded = (Arc<Dictionary>, Arc<Mutex<Option<DeviceArray>>>);

#[derive(Debug, Default)]
pub struct Progress {
    pub probe: Probe,
    pub decode_time: Mutex<Duration>,
    metrics: Mutex<Metrics>,
    is_cancelled: AtomicBool,
    /// By id, the one that was last asked for.
    dictionaries: Mutex<HashMap<i64, Loaded>>,
}

impl Progress {
    pub fn new(probe: Probe) -> Self {
        Self { probe, ..Self::default() }
    }

    pub fn metrics(&self) -> Metrics {
        *self.metrics.lock()
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    pub fn note_scratch(&self, bytes: u64) {
        let peak = &mut self.metrics.lock().peak_scratch_bytes;
        *peak = bytes.max(*peak);
    }

    /// Reads the page headers of a batch in parallel, and counts those of new chunks.
    pub fn scan_headers(&self, segments: &[Segment], on_host: bool) -> Result<()> {
        let columns = |segment: &Segment| 0..segment.group.file.columns.len();
        let tasks: Vec<_> = segments
            .iter()
            .flat_map(|segment| columns(segment).map(move |column| (segment, column)))
            .collect();
        let scanned: Vec<_> = tasks
            .par_iter()
            .with_min_len(CHUNKS_PER_TASK)
            .map(|(segment, column)| segment.group.chunks(*column))
            .collect();
        for chunks in scanned {
            for chunk in
                chunks?.iter().filter(|chunk| !chunk.is_counted.swap(true, Ordering::Relaxed))
            {
                let sizes = chunk.all_pages().map(|page| {
                    (page.file_range().end - page.offset, page.header.uncompressed_bytes.into())
                });
                self.count(sizes, on_host || needs_host(chunk));
            }
        }
        Ok(())
    }

    pub fn count_buffers<'a>(&self, buffers: impl Iterator<Item = &'a BufferPlan>, on_host: bool) {
        let sizes =
            buffers.map(|buffer| (buffer.file_range.end - buffer.file_range.start, buffer.bytes));
        self.count(sizes.filter(|(_, bytes)| *bytes > 0), on_host);
    }

    /// Takes each page's size in the file, and after decompression.
    fn count(&self, sizes: impl Iterator<Item = (u64, u64)>, on_host: bool) {
        let mut metrics = self.metrics.lock();
        for (file_bytes, page_bytes) in sizes {
            metrics.pages += 1;
            metrics.host_pages += u64::from(on_host);
            metrics.file_bytes += file_bytes;
            metrics.page_bytes += page_bytes;
        }
    }

    /// The values of an IPC dictionary. The batches that share it wait for the one that loads it.
    pub fn dictionary(
        &self,
        id: i64,
        dictionary: &Arc<Dictionary>,
        load: impl FnOnce() -> Result<Option<DeviceArray>>,
    ) -> Result<Option<DeviceArray>> {
        let mut by_id = self.dictionaries.lock();
        let kept = by_id.remove(&id).filter(|(kept, _)| Arc::ptr_eq(kept, dictionary));
        let values = by_id
            .entry(id)
            .or_insert(kept.unwrap_or_else(|| (dictionary.clone(), Arc::default())))
            .1
            .clone();
        drop(by_id);
        let mut values = values.lock();
        if values.is_none() {
            *values = load()?;
        }
        Ok(values.clone())
    }
}
