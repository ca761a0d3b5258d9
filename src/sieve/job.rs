//! Decodes some columns into scratch memory, and copies the rows that are kept to their outputs.
//!
//! It is one wave with one lease, so values that are not returned stay inside the budget.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow::buffer::BooleanBuffer;
use parking_lot::Mutex;

use super::program::Program;
use super::workspace::Workspace;
use crate::array::{DeviceArray, DeviceBatch};
use crate::codec::Jobs;
use crate::decode::{BatchDecoder, Job, Worker};
use crate::device::{Arena, Bump, Mailbox, Stream};
use crate::error::{Error, Result};
use crate::filter::Predicate;
use crate::plan::{FileRows, MADE_ROW_BYTES, Scan};
use crate::reshape::conform;

/// The descriptors and the padding of one column's arrays.
pub const COLUMN_BYTES: u64 = 1 << 10;

/// Which rows to keep of which columns.
#[derive(Debug)]
pub struct Sifting {
    pub scan: Arc<Scan>,
    /// Those of the scan, in ascending order.
    pub columns: Vec<usize>,
    pub files: Vec<FileRows>,
    /// A bit for each of their rows.
    pub wanted: BooleanBuffer,
    /// Whether the filter is applied too. The columns then include all of its own.
    pub is_tested: bool,
    /// Set to the wanted rows that have passed it.
    pub passed: OnceLock<BooleanBuffer>,
}

impl Sifting {
    pub(super) fn predicate(&self) -> Option<&Predicate> {
        self.scan.predicate.as_ref().filter(|_| self.is_tested)
    }

    /// The places of its stored columns among those that are read of its files.
    pub fn places(&self) -> Vec<usize> {
        self.scan.places(&self.columns, self.files[0].file_number)
    }

    /// The columns that the read returns.
    pub fn shown(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().copied().filter(|&column| column < self.scan.schema.fields().len())
    }

    /// Its columns by number, from those that its files store.
    pub fn conform(
        &self,
        stored: Vec<DeviceArray>,
        stream: Option<&Stream>,
    ) -> Result<BTreeMap<usize, DeviceArray>> {
        let mut stored = stored.into_iter();
        let array = |&number: &usize| {
            let column = &self.scan.columns[number];
            let stored = column.place_in(self.files[0].file_number).and_then(|_| stored.next());
            Ok((number, conform(column, stored, &self.files, || Ok(stream))?))
        };
        self.columns.iter().map(array).collect()
    }

    pub(super) fn batch(&self, columns: Vec<DeviceArray>, num_rows: usize) -> Result<DeviceBatch> {
        let schema = self.scan.schema.project(&self.shown().collect::<Vec<_>>())?;
        Ok(DeviceBatch { schema: schema.into(), columns, num_rows })
    }

    /// The scratch of its masks, its filter and the columns that no file stores.
    pub fn own_bytes(&self) -> u64 {
        let (rows, made) =
            (self.wanted.len() as u64, (self.columns.len() - self.places().len()) as u64);
        let program = self.predicate().map_or(0, program_bytes);
        program
            + rows / 2
            + made * rows * MADE_ROW_BYTES
            + (self.columns.len() as u64 + 1) * COLUMN_BYTES
    }
}

/// The scratch that a filter itself takes.
pub fn program_bytes(predicate: &Predicate) -> u64 {
    Program::new(predicate).bytes()
}

/// The stored columns of a sieve.
#[derive(Debug)]
pub enum Unsifted {
    Pages(BatchDecoder),
    Arrays(Vec<DeviceArray>),
}

impl Unsifted {
    /// The wave that needs the most scratch, and how much.
    pub fn largest_wave(&self) -> Option<(usize, u64)> {
        let Self::Pages(decoder) = self else { return None };
        (0..decoder.wave_count())
            .map(|wave| (wave, decoder.scratch_bytes(wave)))
            .max_by_key(|(_, bytes)| *bytes)
    }
}

#[derive(Debug)]
pub struct Sieve {
    sifting: Arc<Sifting>,
    /// Scratch for all but the waves. If that is too little, the job fails with `OutOfRoom`.
    room_bytes: u64,
    wave_bytes: u64,
    compressed: Vec<Jobs>,
    unsifted: Mutex<Option<Unsifted>>,
    result: OnceLock<DeviceBatch>,
}

impl Sieve {
    /// It takes `room_bytes`, or as much as `budget` has beside the largest wave.
    pub fn new(sifting: &Arc<Sifting>, unsifted: Unsifted, room_bytes: u64, budget: u64) -> Self {
        let (wave_bytes, compressed) = match (unsifted.largest_wave(), &unsifted) {
            (Some((wave, bytes)), Unsifted::Pages(decoder)) => (bytes, decoder.compressed(wave)),
            _ => (0, Vec::new()),
        };
        let room_bytes = room_bytes.min(budget - wave_bytes) / Bump::ALIGNMENT * Bump::ALIGNMENT;
        Self {
            sifting: sifting.clone(),
            room_bytes,
            wave_bytes,
            compressed,
            unsifted: Some(unsifted).into(),
            result: OnceLock::new(),
        }
    }

    /// # Safety
    /// As for [`Job::run`], and the stream allocates from the lease.
    unsafe fn sift(&self, unsifted: Unsifted, worker: &mut Worker) -> Result<DeviceBatch> {
        let (sifting, stored) = match unsifted {
            Unsifted::Arrays(arrays) => (&self.sifting, arrays),
            Unsifted::Pages(decoder) => {
                for wave in 0..decoder.wave_count() {
                    // SAFETY: the caller's promise. A wave's work has finished before the next starts.
                    unsafe { decoder.run(wave, worker) }?;
                }
                (&self.sifting, decoder.assemble(&worker.mailbox.stream, None)?.columns)
            }
        };
        let (_range, start) = (nvtx::range!("pagelift sift"), Instant::now());
        let arrays = sifting.conform(stored, Some(&worker.mailbox.stream))?;
        // SAFETY: the caller's promise. The arrays and the mask have the same rows, and the arrays
        // are dropped after the workspace.
        let (columns, rows) = unsafe {
            let mut workspace = Workspace::new(worker.mailbox);
            let mask = workspace.upload_mask(&sifting.wanted)?;
            if let Some(predicate) = sifting.predicate() {
                let tested =
                    predicate.columns().into_iter().map(|column| (column, &arrays[&column]));
                Program::new(predicate).run(tested.collect(), mask, &mut workspace)?;
            }
            let rows = workspace.rank(mask)?;
            if sifting.is_tested {
                let passed = workspace.download_mask(rows)?;
                sifting.passed.get_or_init(|| passed);
            }
            let select = |column| {
                workspace.select(&arrays[&column], rows, sifting.scan.schema.field(column).name())
            };
            let columns = sifting.shown().map(select).collect::<Result<_>>()?;
            workspace.mailbox.stream.synchronize().map(|()| (columns, rows.ones))?
        };
        worker.times.filter += start.elapsed();
        sifting.batch(columns, rows as usize)
    }
}

impl Job for Sieve {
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
        let unsifted = self.unsifted.lock().take().expect("its one wave runs once");
        let room = Bump::new(worker.scratch.take::<u8>(self.room_bytes).0, self.room_bytes);
        // SAFETY: the caller's promise. What comes from the room is dropped in `sift`, or copied;
        // and the pipeline takes the room back after each wave.
        let batch = unsafe {
            worker.mailbox.stream.lend(Some(room));
            self.sift(unsifted, worker)
        }?;
        self.result.get_or_init(|| batch);
        Ok(())
    }

    fn finish(self: Box<Self>, _: &mut Mailbox, _: &Arena, _: &mut u64) -> Result<DeviceBatch> {
        self.result.into_inner().ok_or_else(|| Error::Internal("a sieve has not run".into()))
    }
}
