//! Splits a batch by the partitions of its rows.
//!
//! A gather reads its whole mask, so one for each partition would take partitions times rows. Each
//! round instead splits every batch in a few, with one gather for all: rounds grow with the logarithm.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use crate::array::{DeviceArray, DeviceBatch};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::select::{COLUMN_BYTES, gather_rows, select_on_host};

/// The most batches that a round makes of one.
const FAN_OUT: usize = 32;

/// Rows of a batch of the stored columns.
pub type Rows = (Arc<DeviceBatch>, Range<u64>);

/// A batch that has the rows of some consecutive partitions.
struct Mixed {
    batch: Arc<DeviceBatch>,
    partitions: Range<usize>,
    /// The partition of each row.
    labels: Vec<usize>,
}

impl Mixed {
    /// For each batch that it is split in: its partitions, its mask and its labels.
    fn split(&self) -> Vec<(Range<usize>, BooleanBuffer, Vec<usize>)> {
        let (Range { start, end }, rows) = (self.partitions.clone(), self.labels.len());
        let step = (end - start).div_ceil(FAN_OUT).next_power_of_two();
        let empty = |first: usize| {
            let mut mask = BooleanBufferBuilder::new(rows);
            mask.resize(rows);
            (first..end.min(first + step), mask, Vec::new())
        };
        let mut parts = Vec::from_iter((start..end).step_by(step).map(empty));
        for (row, &label) in self.labels.iter().enumerate() {
            let (_, mask, labels) = &mut parts[(label - start) >> step.ilog2()];
            mask.set_bit(row, true);
            labels.push(label);
        }
        parts
            .into_iter()
            .map(|(partitions, mut mask, labels)| (partitions, mask.finish(), labels))
            .collect()
    }
}

/// Returns the rows of each partition, in their order. `labels` has each row's partition, and those
/// are numbered as they first appear.
pub fn scatter(
    engine: &Engine,
    batch: Arc<DeviceBatch>,
    labels: Vec<usize>,
    partitions: usize,
) -> Result<Vec<(usize, Rows)>> {
    let (mut mixed, mut done) =
        (vec![Mixed { batch, partitions: 0..partitions, labels }], Vec::new());
    loop {
        // Rows that lie together need no copy.
        for Mixed { batch, labels, .. } in mixed.extract_if(.., |own| own.labels.is_sorted()) {
            let mut start = 0;
            for run in labels.chunk_by(|a, b| a == b) {
                done.push((run[0], (batch.clone(), start..start + run.len() as u64)));
                start += run.len() as u64;
            }
        }
        if mixed.is_empty() {
            return Ok(done);
        }
        let (mut choices, mut parts) = (Vec::new(), Vec::new());
        for own in &mixed {
            for (partitions, mask, labels) in own.split() {
                choices.push((&*own.batch, mask));
                parts.push((partitions, labels));
            }
        }
        let part = |(columns, (partitions, labels)): (_, (_, Vec<_>))| {
            let batch = DeviceBatch {
                schema: choices[0].0.schema.clone(),
                columns,
                num_rows: labels.len(),
            };
            Mixed { batch: Arc::new(batch), partitions, labels }
        };
        mixed = gather(engine, &choices)?.into_iter().zip(parts).map(part).collect();
    }
}

/// Gathers that are too many for the budget are done in halves.
fn gather(
    engine: &Engine,
    choices: &[(&DeviceBatch, BooleanBuffer)],
) -> Result<Vec<Vec<DeviceArray>>> {
    let Some((budget, _)) = engine.scratch_limits() else {
        let select = |(batch, mask): &(&DeviceBatch, BooleanBuffer)| {
            batch.columns.iter().map(|column| select_on_host(column, mask)).collect()
        };
        return choices.iter().map(select).collect();
    };
    let bytes = |(batch, _): &(&DeviceBatch, _)| {
        batch.num_rows as u64 + (batch.columns.len() as u64 + 4) * COLUMN_BYTES
    };
    // SAFETY: the writer has checked the batches' device, and a gather's results are output memory.
    let gathered = unsafe {
        engine
            .with_scratch(choices.iter().map(bytes).sum(), |stream, _| gather_rows(choices, stream))
    };
    match (gathered, choices) {
        (Err(Error::OutOfRoom), [(batch, _)]) => Err(Error::InvalidArgument(format!(
            "a scratch budget of {budget} bytes is too small to partition a batch of {} rows; write smaller batches",
            batch.num_rows
        ))),
        (Err(Error::OutOfRoom), _) => {
            let (front, back) = choices.split_at(choices.len() / 2);
            Ok([gather(engine, front)?, gather(engine, back)?].concat())
        }
        (result, _) => result,
    }
}
