//! The public face of a write that is under way.

use std::num::NonZeroU64;
use std::{fmt, slice};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Fields, Schema, SchemaRef};

use super::groups::{GroupLimits, Grouper, MAX_GROUP_ROWS};
use super::output::Written;
use super::partitions::Partitioner;
use super::schedule::Schedule;
use crate::array::{DeviceArray, DeviceBatch};
use crate::cancel::Cancellation;
use crate::engine::Engine;
use crate::engine::arrays::{is_on, place_columns};
use crate::error::{Error, Result, catch_internal};
use crate::schema::tree;

/// Rows from the host are uploaded in parts of about this size.
const UPLOAD_BYTES: usize = 64 << 20;

/// A write that is under way, from [`WriteBuilder::build`](super::WriteBuilder::build).
///
/// After an error it takes nothing more. Dropping it before [`Self::finish`] leaves the output as
/// it was.
pub struct Writer {
    engine: Engine,
    schema: SchemaRef,
    partitioner: Partitioner,
    grouper: Grouper,
    cancellation: Cancellation,
    /// `None` after an error.
    schedule: Option<Schedule>,
}

impl Writer {
    pub(super) fn new(
        (engine, schema): (Engine, SchemaRef),
        partitioner: Partitioner,
        limits: GroupLimits,
        schedule: Schedule,
        cancellation: Cancellation,
    ) -> Self {
        let (grouper, schedule) = (Grouper::new(limits), Some(schedule));
        Self { engine, schema, partitioner, grouper, cancellation, schedule }
    }

    /// Adds a batch of the engine's device, with the writer's columns in their order.
    ///
    /// Its buffers are shared until its last row group has been encoded, so leave them unchanged
    /// until the write has ended.
    pub fn write(&mut self, batch: &DeviceBatch) -> Result<()> {
        self.write_all(slice::from_ref(batch))
    }

    /// The same for several batches, in their order. If they fill several files, those are written
    /// side by side, which is faster.
    pub fn write_all(&mut self, batches: &[DeviceBatch]) -> Result<()> {
        self.attempt(|writer| {
            for batch in batches {
                writer.check_columns(&batch.schema)?;
                let mut buffers = batch.columns.iter().flat_map(DeviceArray::all_buffers);
                if !buffers.all(|buffer| is_on(&writer.engine, buffer)) {
                    return Err(Error::InvalidArgument(
                        "the batch is on another device than the writer".into(),
                    ));
                }
                writer.add(batch)?;
                // The rows of partitions are copies, which must not pile up.
                if writer.partitioner.has_keys() {
                    writer.start_groups()?;
                }
            }
            writer.start_groups()
        })
    }

    /// Adds a batch in host memory, which is copied to the device a part at a time.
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
                writer.start_groups()?;
            }
            Ok(())
        })
    }

    /// Ends the row groups that are open, and gives later ones so many rows. With `None`, they have
    /// the size that the builder gave them.
    pub fn restart_row_groups(&mut self, rows: Option<NonZeroU64>) -> Result<()> {
        self.attempt(Self::flush)?;
        self.grouper.resized_rows = rows.map(|rows| rows.get().min(MAX_GROUP_ROWS));
        Ok(())
    }

    /// Writes the rows that are left and the footers, and gives the files their names.
    pub fn finish(mut self) -> Result<Written> {
        self.attempt(|writer| {
            writer.flush()?;
            writer.schedule()?.finish()
        })
    }

    fn schedule(&mut self) -> Result<&mut Schedule> {
        let failed =
            || Error::InvalidArgument("the write has failed before, and has left nothing".into());
        self.schedule.as_mut().ok_or_else(failed)
    }

    /// A failure may have lost rows, so it ends the write.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.schedule()?;
        let result = self.cancellation.check().and_then(|()| catch_internal(|| work(self)));
        let result = result.map_err(|error| self.cancellation.check().err().unwrap_or(error));
        result.inspect_err(|_| self.abandon())
    }

    fn abandon(&mut self) {
        self.cancellation.cancel();
        (self.schedule, self.grouper) = Default::default();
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
        self.grouper.add(batch.size_bytes(), self.partitioner.deal(&self.engine, batch)?);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.grouper.flush();
        self.start_groups()
    }

    fn start_groups(&mut self) -> Result<()> {
        let groups = std::mem::take(&mut self.grouper.complete);
        self.schedule()?.start(groups)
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
