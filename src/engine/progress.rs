//! What the threads that work for one reader share.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::metrics::Metrics;
use super::opening::Scans;
use crate::array::DeviceArray;
use crate::cancel::Cancellation;
use crate::decode::{Probe, StageTimes};
use crate::error::Result;
use crate::scan::ipc::{BufferPlan, Dictionary};
use crate::scan::{Chunk, Page, needs_host};

/// An IPC dictionary, and its values once they are loaded.
type Loaded = (Arc<Dictionary>, Arc<Mutex<Option<DeviceArray>>>);

/// A batch's pages. It is added to the metrics at once, since all planning threads want their lock.
#[derive(Default)]
struct Tally {
    pages: u64,
    host_pages: u64,
    file_bytes: u64,
    page_bytes: u64,
}

impl Tally {
    fn add(&mut self, file_range: Range<u64>, page_bytes: u64, on_host: bool) {
        self.pages += 1;
        self.host_pages += u64::from(on_host);
        self.file_bytes += file_range.end - file_range.start;
        self.page_bytes += page_bytes;
    }
}

#[derive(Debug)]
pub struct Progress {
    pub scans: Arc<Scans>,
    pub probe: Probe,
    pub decode_time: Mutex<Duration>,
    pub times: Mutex<StageTimes>,
    metrics: Mutex<Metrics>,
    /// The reader's own, which the caller's cancels too.
    cancellation: Cancellation,
    /// By id, the one that was last asked for.
    dictionaries: Mutex<HashMap<i64, Loaded>>,
}

impl Progress {
    pub fn new(scans: Arc<Scans>, probe: Probe, cancellation: Cancellation) -> Self {
        Self {
            scans,
            probe,
            decode_time: Mutex::default(),
            times: Mutex::default(),
            metrics: Mutex::default(),
            cancellation,
            dictionaries: Mutex::default(),
        }
    }

    pub fn metrics(&self) -> Metrics {
        let (times, scans) = (*self.times.lock(), self.scans.opened());
        let files = scans.clone().flat_map(|scan| &scan.files);
        Metrics {
            bytes_read: files.map(|own| own.file.source().bytes_read()).sum(),
            row_groups_pruned: scans.clone().map(|scan| scan.pruned.0).sum(),
            rows_pruned: scans.map(|scan| scan.pruned.1).fold(0, u64::saturating_add),
            open_time: times.open,
            plan_time: times.plan,
            stage_time: times.stage,
            decompress_time: times.decompress,
            decode_time: times.decode,
            filter_time: times.filter,
            download_time: times.download,
            ..*self.metrics.lock()
        }
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Adds the time that `work` takes to a stage.
    pub fn timed<T>(
        &self,
        stage: fn(&mut StageTimes) -> &mut Duration,
        work: impl FnOnce() -> T,
    ) -> T {
        let (start, result) = (Instant::now(), work());
        *stage(&mut self.times.lock()) += start.elapsed();
        result
    }

    /// What the stages that a wave has timed leave of its `total` is decoding.
    pub fn note_wave(
        &self,
        StageTimes { stage, decompress, filter, .. }: StageTimes,
        total: Duration,
    ) {
        let mut times = self.times.lock();
        times.stage += stage;
        times.decompress += decompress;
        times.filter += filter;
        times.decode += total.saturating_sub(stage + decompress + filter);
    }

    pub fn note_scratch(&self, bytes: u64) {
        let peak = &mut self.metrics.lock().peak_scratch_bytes;
        *peak = bytes.max(*peak);
    }

    /// Counts those of the pages that have not been.
    pub fn count_pages<'a>(
        &self,
        pages: impl Iterator<Item = (&'a Chunk, &'a Page)>,
        on_host: bool,
    ) {
        let mut tally = Tally::default();
        for (chunk, page) in pages.filter(|(chunk, page)| chunk.count_once(page)) {
            tally.add(
                page.file_range(),
                page.header.uncompressed_bytes.into(),
                on_host || needs_host(chunk),
            );
        }
        self.count(tally);
    }

    pub fn count_buffers<'a>(&self, buffers: impl Iterator<Item = &'a BufferPlan>, on_host: bool) {
        let mut tally = Tally::default();
        for buffer in buffers.filter(|buffer| buffer.bytes > 0) {
            tally.add(buffer.file_range.clone(), buffer.bytes, on_host);
        }
        self.count(tally);
    }

    fn count(&self, tally: Tally) {
        let mut metrics = self.metrics.lock();
        metrics.pages += tally.pages;
        metrics.host_pages += tally.host_pages;
        metrics.file_bytes += tally.file_bytes;
        metrics.page_bytes += tally.page_bytes;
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
