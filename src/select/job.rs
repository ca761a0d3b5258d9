//! Decodes some columns into scratch memory, and copies the rows that are kept to their outputs.
//!
//! It is one wave with one lease, so values that are not returned stay inside the budget.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use super::gather::Gather;
use super::program::Program;
use super::selection::Selection;
use super::workspace::Workspace;
use crate::array::{DeviceArray, DeviceBatch};
use crate::codec::Jobs;
use crate::decode::{UnitDecoder, Work, Worker};
use crate::error::{Error, Result};
use pagelift_device::{Arena, Bump, Stream};

/// The stored columns of a selection, with all rows of their covers.
#[derive(Debug)]
pub enum Candidates {
    Pages(UnitDecoder),
    Arrays(Vec<DeviceArray>),
}

impl Candidates {
    /// The wave that needs the most scratch, and how much.
    pub fn largest_wave(&self) -> Option<(usize, u64)> {
        let Self::Pages(decoder) = self else { return None };
        (0..decoder.wave_count())
            .map(|wave| (wave, decoder.scratch_bytes(wave)))
            .max_by_key(|(_, bytes)| *bytes)
    }
}

#[derive(Debug)]
pub struct SelectionJob {
    selection: Arc<Selection>,
    /// Scratch for all but the waves. If that is too little, the job fails with `OutOfRoom`.
    room_bytes: u64,
    wave_bytes: u64,
    compressed: Vec<Jobs>,
    candidates: Mutex<Option<Candidates>>,
    result: OnceLock<DeviceBatch>,
}

impl SelectionJob {
    /// It takes `room_bytes`, or as much as `budget` has beside the largest wave.
    pub fn new(
        selection: &Arc<Selection>,
        candidates: Candidates,
        room_bytes: u64,
        budget: u64,
    ) -> Self {
        let (wave_bytes, compressed) = match (candidates.largest_wave(), &candidates) {
            (Some((wave, bytes)), Candidates::Pages(decoder)) => (bytes, decoder.compressed(wave)),
            _ => (0, Vec::new()),
        };
        let room_bytes = room_bytes.min(budget - wave_bytes) / Bump::ALIGNMENT * Bump::ALIGNMENT;
        Self {
            selection: selection.clone(),
            room_bytes,
            wave_bytes,
            compressed,
            candidates: Some(candidates).into(),
            result: OnceLock::new(),
        }
    }

    /// # Safety
    /// As for [`Work::run`], and the stream allocates from the lease.
    unsafe fn select(&self, candidates: Candidates, worker: &mut Worker) -> Result<DeviceBatch> {
        let selection = &self.selection;
        let stored = match candidates {
            Candidates::Arrays(arrays) => arrays,
            Candidates::Pages(decoder) => {
                for wave in 0..decoder.wave_count() {
                    // SAFETY: the worker's scratch outlives its stream's work, and a wave's work
                    // has finished before the next starts.
                    unsafe { decoder.run(wave, worker) }?;
                }
                decoder.assemble(worker.stream, None)?
            }
        };
        let (_range, start) = (nvtx::range!("pagelift select"), Instant::now());
        let arrays = selection.conform(stored, Some(worker.stream))?;
        // SAFETY: the arrays and the mask have the same rows, and the arrays are dropped after the
        // workspace.
        let (columns, rows) = unsafe {
            let workspace = Workspace::new(worker.stream);
            let masks = workspace.upload_masks(selection.covers.iter().map(|cover| &cover.mask))?;
            if let Some(predicate) = selection.predicate() {
                let columns = predicate.columns().into_iter();
                let tested = columns.map(|column| (column, selection.tested(&arrays, column)));
                Program::new(predicate).run(tested.collect(), masks[0], &workspace)?;
            }
            let wanted = || selection.covers[0].mask.count_set_bits() as u64;
            let rows = workspace.rank(&masks, (!selection.is_tested).then(wanted))?;
            if selection.is_tested {
                let passed = workspace.download_mask(rows[0])?;
                selection.passed.get_or_init(|| passed);
            }
            let gather = |(column, cover): (usize, usize)| Gather {
                array: &arrays[&column],
                rows: rows[cover],
                column: selection.scan.schema.field(column).name(),
            };
            (
                workspace.gather_all(&selection.shown().map(gather).collect::<Vec<_>>())?,
                rows[0].ones,
            )
        };
        worker.times.filter += start.elapsed();
        selection.batch(columns, rows as usize)
    }
}

impl Work for SelectionJob {
    fn wave_count(&self) -> usize {
        1
    }

    fn scratch_bytes(&self, _wave: usize) -> u64 {
        (self.room_bytes + self.wave_bytes).max(1)
    }

    fn compressed(&self, _wave: usize) -> Vec<Jobs> {
        self.compressed.clone()
    }

    unsafe fn run(&self, _wave: usize, worker: &mut Worker) -> Result<()> {
        let candidates = self.candidates.lock().take().expect("its one wave runs once");
        let room = Bump::new(worker.scratch.take::<u8>(self.room_bytes).0, self.room_bytes);
        // SAFETY: what comes from the room is dropped in `select`, or copied; and the pipeline
        // takes the room back after each wave.
        let batch = unsafe {
            worker.stream.lend(Some(room));
            self.select(candidates, worker)
        }?;
        self.result.get_or_init(|| batch);
        Ok(())
    }

    fn finish(self: Box<Self>, _: &Stream, _: &Arena, _: &mut u64) -> Result<Vec<DeviceBatch>> {
        let batch = self
            .result
            .into_inner()
            .ok_or_else(|| Error::Internal("a selection has not run".into()));
        Ok(vec![batch?])
    }
}
