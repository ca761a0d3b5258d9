//! What the threads that work for one reader share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::error::Result;
use crate::plan::{BatchPlan, Page, Segment};

/// About two milliseconds of headers. A thread that waits for a finer task takes up a later batch
/// meanwhile, and the batches then start out of order.
const CHUNKS_PER_TASK: usize = 32;

/// What a reader has done so far, on batches that it has read ahead too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Data and dictionary pages. One that several batches need counts once.
    pub pages: u64,
    /// Those of them that were decompressed or decoded on the CPU.
    pub host_pages: u64,
    /// Their size in the files, headers included.
    pub file_bytes: u64,
    /// Their size after decompression.
    pub page_bytes: u64,
    /// The most scratch memory that the engine had lent out while this reader held a part of it.
    /// It is zero on the CPU device, which has no budget.
    pub peak_scratch_bytes: u64,
}

/// Changes to the pipeline that let a benchmark time one stage of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Probe {
    #[default]
    None,
    /// Stops after the upload. The batches hold junk.
    Upload,
    /// Runs one wave at a time, and adds up the time that decoding takes.
    Decode,
}

#[derive(Debug, Default)]
pub struct Progress {
    pub probe: Probe,
    pub decode_time: Mutex<Duration>,
    metrics: Mutex<Metrics>,
    is_cancelled: AtomicBool,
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
    pub fn scan_headers(&self, batch: &BatchPlan, on_host: bool) -> Result<()> {
        let columns = |segment: &Segment| 0..segment.group.file.columns.len();
        let tasks: Vec<_> = batch
            .segments
            .iter()
            .flat_map(|segment| columns(segment).map(move |column| (segment, column)))
            .collect();
        let scanned: Vec<_> = tasks
            .par_iter()
            .with_min_len(CHUNKS_PER_TASK)
            .map(|(segment, column)| segment.group.chunks(*column))
            .collect();
        for chunks in scanned {
            let fresh =
                chunks?.iter().filter(|chunk| !chunk.is_counted.swap(true, Ordering::Relaxed));
            self.count(fresh.flat_map(|chunk| chunk.all_pages()), on_host);
        }
        Ok(())
    }

    fn count<'a>(&self, pages: impl Iterator<Item = &'a Page>, on_host: bool) {
        let mut metrics = self.metrics.lock();
        for page in pages {
            metrics.pages += 1;
            metrics.host_pages += u64::from(on_host);
            metrics.file_bytes += page.file_range().end - page.offset;
            metrics.page_bytes += u64::from(page.header.uncompressed_bytes);
        }
    }
}
