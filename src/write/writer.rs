//! Gathers batches into row groups, and keeps their waves running while earlier ones are written.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Fields, Schema, SchemaRef};

use super::dictionaries::CheckedEntries;
use super::file::Framed;
use super::output::{Files, Written};
use super::partitions::Partitioner;
use super::plan::Plan;
use super::scatter::Rows;
use super::waves::{plan_waves, run_wave};
use super::workers::Workers;
use crate::array::{DeviceArray, DeviceBatch};
use crate::cancel::Cancellation;
use crate::engine::Engine;
use crate::engine::arrays::{is_on, place_columns};
use crate::error::{Error, Result, catch_internal};
use crate::schema::tree;

/// The budget has room for eight waves. The other threads add headers to pages, or wait for a lease.
const WAVE_THREADS: usize = 12;
/// So many more waves may be complete and wait for an earlier one, or wait for a thread.
const QUEUED_WAVES: usize = 6;
/// A partition's rows wait for no more than this of later batches, as Arrow. They keep alive all
/// rows that share their memory, so this and not their own size bounds what is held back.
const MAX_WAITING_BYTES: u64 = 1 << 30;
/// Rows from the host are uploaded in parts of about this size.
const UPLOAD_BYTES: usize = 64 << 20;
/// Many readers count a row group's rows in 32 bits.
pub const MAX_GROUP_ROWS: u64 = i32::MAX as u64;

#[derive(Debug, Clone)]
pub struct GroupLimits {
    pub rows: u64,
    /// As Arrow.
    pub bytes: u64,
    pub file_rows: u64,
    /// The rows of the next row groups, in place of `rows` and `bytes`.
    pub first_groups: VecDeque<u64>,
}

/// The rows of a subfolder that are in no row group yet.
#[derive(Default)]
struct Waiting {
    parts: Vec<Rows>,
    rows: u64,
    bytes: f64,
    /// The rows of its earlier row groups.
    earlier_rows: u64,
    /// The writer's `added_bytes` once its first part had come.
    since: Option<u64>,
}

/// What is left to do to the files, in order. Each names its subfolder.
enum Step {
    BeginGroup(String, u64),
    Wave(String, Receiver<Result<Vec<Framed>>>),
    EndGroup(String, u64),
}

/// A write that is under way, from [`WriteBuilder::build`](super::WriteBuilder::build).
///
/// After an error it takes nothing more. Dropping it before [`Self::finish`] leaves the output as
/// it was.
pub struct Writer {
    engine: Engine,
    schema: SchemaRef,
    plan: Arc<Plan>,
    partitioner: Partitioner,
    limits: GroupLimits,
    /// The rows of a row group, where the caller has set the limits aside.
    resized_rows: Option<u64>,
    cancellation: Cancellation,
    waiting: BTreeMap<String, Waiting>,
    steps: VecDeque<Step>,
    running_waves: usize,
    max_waves: usize,
    /// The size of all batches so far, as Arrow.
    added_bytes: u64,
    checked_entries: CheckedEntries,
    /// `None` after an error.
    workers: Option<Workers>,
    /// `None` after an error.
    files: Option<Files>,
}

impl Writer {
    pub(super) fn new(
        (engine, schema): (Engine, SchemaRef),
        (plan, partitioner): (Arc<Plan>, Partitioner),
        limits: GroupLimits,
        files: Files,
        cancellation: Cancellation,
    ) -> Self {
        let (waiting, steps, running_waves, added_bytes, checked_entries) = Default::default();
        let (threads, queued) = match engine.scratch_limits() {
            Some(_) => (WAVE_THREADS, QUEUED_WAVES),
            None => (engine.threads().current_num_threads(), 0),
        };
        Self {
            engine,
            schema,
            plan,
            partitioner,
            limits,
            resized_rows: None,
            cancellation,
            waiting,
            steps,
            running_waves,
            max_waves: threads + queued,
            added_bytes,
            checked_entries,
            workers: Some(Workers::new("pagelift-write", threads)),
            files: Some(files),
        }
    }

    /// Adds a batch of the engine's device, with the writer's columns in their order.
    ///
    /// Its buffers are shared until its last row group has been encoded, so leave them unchanged
    /// until the write has ended.
    pub fn write(&mut self, batch: &DeviceBatch) -> Result<()> {
        self.attempt(|writer| {
            writer.check_columns(&batch.schema)?;
            let mut buffers = batch.columns.iter().flat_map(DeviceArray::all_buffers);
            if !buffers.all(|buffer| is_on(&writer.engine, buffer)) {
                return Err(Error::InvalidArgument(
                    "the batch is on another device than the writer".into(),
                ));
            }
            writer.add(batch)
        })
    }

    /// The same for a batch in host memory, which is copied to the device a part at a time.
    pub fn write_host(&mut self, batch: &RecordBatch) -> Result<()> {
        self.attempt(|writer| {
            writer.check_columns(batch.schema_ref())?;
            let columns = Vec::from_iter(batch.columns().iter().map(Array::to_data));
            let bytes: usize =
                columns.iter().map(|data| data.get_slice_memory_size().unwrap_or(0)).sum();
            let step = batch.num_rows().div_ceil(bytes / UPLOAD_BYTES + 1).max(1);
            for start in (0..batch.num_rows()).step_by(step) {
                let num_rows = step.min(batch.num_rows() - start);
                let columns = place_columns(&writer.engine, &columns, start..start + num_rows)?;
                writer.add(&DeviceBatch { schema: writer.schema.clone(), columns, num_rows })?;
            }
            Ok(())
        })
    }

    /// Ends the row groups that are open, and gives later ones so many rows. With `None`, they have
    /// the size that the builder gave them.
    pub fn restart_row_groups(&mut self, rows: Option<NonZeroU64>) -> Result<()> {
        self.attempt(Self::flush_all)?;
        self.resized_rows = rows.map(|rows| rows.get().min(MAX_GROUP_ROWS));
        Ok(())
    }

    /// Writes the rows that are left and the footers, and gives the files their names.
    pub fn finish(mut self) -> Result<Written> {
        self.attempt(|writer| {
            writer.flush_all()?;
            writer.advance(0)?;
            writer.files()?.commit()
        })
    }

    fn files(&mut self) -> Result<&mut Files> {
        let failed =
            || Error::InvalidArgument("the write has failed before, and has left nothing".into());
        self.files.as_mut().ok_or_else(failed)
    }

    /// A failure may have lost rows, so it ends the write.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.files()?;
        let result = self.cancellation.check().and_then(|()| catch_internal(|| work(self)));
        let result = result.map_err(|error| self.cancellation.check().err().unwrap_or(error));
        result.inspect_err(|_| self.abandon())
    }

    fn abandon(&mut self) {
        self.cancellation.cancel();
        // This waits for the waves, which may still read the caller's buffers.
        self.workers = None;
        (self.steps, self.waiting, self.checked_entries, self.files) = Default::default();
    }

    fn check_columns(&self, given: &Schema) -> Result<()> {
        let (ours, theirs) = (self.schema.fields(), given.fields());
        let describe = |fields: &Fields, place: usize| {
            fields.get(place).map_or("none".into(), |field| {
                format!("{:?} of type {}", field.name(), field.data_type())
            })
        };
        let is_alike = |place: &usize| {
            let both = ours.get(*place).zip(theirs.get(*place));
            both.is_some_and(|(ours, theirs)| {
                ours.name() == theirs.name() && tree::is_alike(ours.data_type(), theirs.data_type())
            })
        };
        match (0..ours.len().max(theirs.len())).find(|place| !is_alike(place)) {
            None => Ok(()),
            Some(place) => Err(Error::InvalidArgument(format!(
                "column {place} of the writer is {}, but that of the batch is {}",
                describe(ours, place),
                describe(theirs, place)
            ))),
        }
    }

    fn add(&mut self, batch: &DeviceBatch) -> Result<()> {
        self.added_bytes += batch.size_bytes();
        for (subfolder, (batch, mut rows)) in self.partitioner.deal(&self.engine, batch)? {
            let row_bytes = batch.size_bytes() as f64 / batch.num_rows.max(1) as f64;
            while !rows.is_empty() {
                let GroupLimits { rows: usual_rows, bytes, file_rows, .. } = self.limits;
                let given = self.resized_rows.or(self.limits.first_groups.front().copied());
                let (max_rows, max_bytes) =
                    given.map_or((usual_rows, bytes), |rows| (rows, u64::MAX));
                let own = self.waiting.entry(subfolder.clone()).or_default();
                let by_rows = max_rows.min(file_rows - own.earlier_rows % file_rows) - own.rows;
                let room = by_rows
                    .min((((max_bytes as f64 - own.bytes) / row_bytes.max(1.0)) as u64).max(1));
                let count = room.min(rows.end - rows.start);
                own.parts.push((batch.clone(), rows.start..rows.start + count));
                (own.rows, own.bytes) = (own.rows + count, own.bytes + count as f64 * row_bytes);
                own.since.get_or_insert(self.added_bytes);
                rows.start += count;
                if count == room {
                    self.limits.first_groups.pop_front();
                    self.flush(&subfolder)?;
                }
            }
        }
        let is_overdue = |own: &Waiting| {
            self.waiting.len() > 1
                && own.since.is_some_and(|since| self.added_bytes - since > MAX_WAITING_BYTES)
        };
        let overdue = self.waiting.iter().filter(|(_, own)| is_overdue(own));
        let overdue = Vec::from_iter(overdue.map(|(subfolder, _)| subfolder.clone()));
        overdue.iter().try_for_each(|subfolder| self.flush(subfolder))
    }

    fn flush_all(&mut self) -> Result<()> {
        let subfolders = Vec::from_iter(self.waiting.keys().cloned());
        subfolders.iter().try_for_each(|subfolder| self.flush(subfolder))
    }

    /// Makes a row group of a subfolder's waiting rows, if it has any.
    fn flush(&mut self, subfolder: &str) -> Result<()> {
        let Some(own) = self.waiting.get_mut(subfolder).filter(|own| own.rows > 0) else {
            return Ok(());
        };
        let earlier_rows = own.earlier_rows + own.rows;
        let parts = std::mem::replace(own, Waiting { earlier_rows, ..Waiting::default() }).parts;
        self.start_group(subfolder, &parts)
    }

    fn start_group(&mut self, subfolder: &str, parts: &[Rows]) -> Result<()> {
        let waves = match plan_waves(&self.engine, &self.plan, parts, &mut self.checked_entries) {
            Err(Error::TooLarge { .. }) if parts.len() > 1 => {
                return parts
                    .chunks(parts.len().div_ceil(2))
                    .try_for_each(|half| self.start_group(subfolder, half));
            }
            waves => waves?,
        };
        let rows = parts.iter().map(|(_, rows)| rows.end - rows.start).sum();
        self.steps.push_back(Step::BeginGroup(subfolder.into(), rows));
        for pieces in waves {
            self.advance(self.max_waves - 1)?;
            let (engine, plan, cancellation) =
                (self.engine.clone(), self.plan.clone(), self.cancellation.clone());
            let (sender, receiver) = channel();
            let run = move || {
                let wave = cancellation
                    .check()
                    .and_then(|()| catch_internal(|| run_wave(&engine, &plan, &pieces)));
                // Nobody waits for the wave of a write that has been given up.
                let _ = sender.send(wave);
            };
            self.workers.as_mut().ok_or(Error::Cancelled)?.start(run)?;
            self.steps.push_back(Step::Wave(subfolder.into(), receiver));
            self.running_waves += 1;
        }
        self.steps.push_back(Step::EndGroup(subfolder.into(), rows));
        Ok(())
    }

    /// Takes the steps that are ready, and waits until no more than so many waves are left.
    fn advance(&mut self, max_waves: usize) -> Result<()> {
        loop {
            self.cancellation.check()?;
            match self.steps.pop_front() {
                None => return Ok(()),
                Some(Step::BeginGroup(subfolder, rows)) => {
                    self.files()?.begin_row_group(&subfolder, rows)?
                }
                Some(Step::EndGroup(subfolder, rows)) => {
                    self.files()?.end_row_group(&subfolder, rows)?
                }
                Some(Step::Wave(subfolder, wave)) => {
                    let lost = || Error::Internal("a wave was lost".into());
                    let pieces = if self.running_waves > max_waves {
                        wave.recv().map_err(|_| lost())?
                    } else if let Ok(pieces) = wave.try_recv() {
                        pieces
                    } else {
                        self.steps.push_front(Step::Wave(subfolder, wave));
                        return Ok(());
                    };
                    self.running_waves -= 1;
                    self.files()?.add(&subfolder, pieces?)?;
                }
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("schema", &self.schema).finish_non_exhaustive()
    }
}
