//! Slices decoded units into batches of the size that the caller wants.
//!
//! A batch is a view of its unit wherever Arrow's layout and alignment allow. The rest is copied, for
//! many batches at once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use rayon::prelude::*;

use super::instance::Engine;
use crate::array::DeviceBatch;
use crate::array::{Splice, splice_all};
use crate::error::{Error, Result};

/// The arrays that are made at once, which bounds the wait for a batch and the memory of its copies.
const MAX_ARRAYS: usize = 1 << 13;
/// Each array takes the host about a quarter of a microsecond, so threads share those of many batches.
const ARRAYS_PER_THREAD: usize = 1 << 11;
const FEW_BATCHES: usize = 32;
/// It waits for no more runs than this, since their units no longer count as read ahead.
const MAX_RUNS: usize = 3;

#[derive(Debug, Clone, Copy)]
pub enum BatchSize {
    AtMost(u64),
    /// Only the last batch has fewer rows, and any whose rows would not fit in one array.
    Exactly(u64),
}

type Rows = (Arc<DeviceBatch>, Range<u64>);

#[derive(Debug)]
pub struct Slicer {
    size: BatchSize,
    /// The decoded rows that are in no batch yet. No range is empty.
    waiting: VecDeque<Rows>,
    waiting_rows: u64,
    ready: VecDeque<DeviceBatch>,
}

impl Slicer {
    pub fn new(size: BatchSize) -> Self {
        Self { size, waiting: VecDeque::new(), waiting_rows: 0, ready: VecDeque::new() }
    }

    /// Adds some runs of a unit's rows. Only batches of an exact size reach across runs.
    pub fn push(&mut self, decoded: DeviceBatch, runs: impl IntoIterator<Item = Range<u64>>) {
        let decoded = Arc::new(decoded);
        for rows in runs.into_iter().filter(|rows| !rows.is_empty()) {
            self.waiting_rows += rows.end - rows.start;
            self.waiting.push_back((decoded.clone(), rows));
        }
    }

    /// The rows that a run should have, unless it is cut into whole batches.
    pub fn max_run_rows(&self) -> u64 {
        if let BatchSize::AtMost(rows) = self.size { rows } else { u64::MAX }
    }

    pub fn is_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn needs_rows(&self) -> bool {
        let wanted = if let BatchSize::Exactly(rows) = self.size { rows } else { 1 };
        !self.is_ready() && self.waiting_rows < wanted
    }

    /// Whether it is about to cut batches, and could cut more at the same time.
    pub fn has_room(&self) -> bool {
        let (BatchSize::AtMost(size) | BatchSize::Exactly(size)) = self.size;
        let columns = self.waiting.front().map_or(0, |(first, _)| first.columns.len());
        let batches = (self.waiting_rows / size) as usize;
        !self.is_ready()
            && batches > 1
            && self.waiting.len() < MAX_RUNS
            && batches.saturating_mul(columns.max(1)) < MAX_ARRAYS
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.size);
    }

    /// If it needs rows, there are no more.
    pub fn next(&mut self, engine: &Engine) -> Result<Option<DeviceBatch>> {
        if let (false, Some((first, _))) = (self.is_ready(), self.waiting.front()) {
            let max_batches = MAX_ARRAYS.div_ceil(first.columns.len().max(1));
            let joins = matches!(self.size, BatchSize::Exactly(_));
            let mut result = Ok(());
            for (max_batches, joins) in [(max_batches, joins), (1, joins), (1, false)] {
                result = self.slice(self.plan(max_batches, joins), engine);
                if !matches!(result, Err(Error::TooLarge { .. } | Error::OutOfMemory { .. })) {
                    break;
                }
            }
            result?;
        }
        Ok(self.ready.pop_front())
    }

    /// The rows of the next batches: at least one.
    fn plan(&self, max_batches: usize, joins: bool) -> Vec<Vec<Rows>> {
        let (BatchSize::AtMost(size) | BatchSize::Exactly(size)) = self.size;
        let (mut batches, mut open, mut room) = (Vec::new(), Vec::new(), size);
        for (decoded, rows) in &self.waiting {
            let mut start = rows.start;
            while start < rows.end && batches.len() < max_batches {
                let count = room.min(rows.end - start);
                open.push((decoded.clone(), start..start + count));
                (start, room) = (start + count, room - count);
                if room == 0 || !joins {
                    batches.push(std::mem::take(&mut open));
                    room = size;
                }
            }
        }
        if batches.is_empty() { vec![open] } else { batches }
    }

    fn slice(&mut self, batches: Vec<Vec<Rows>>, engine: &Engine) -> Result<()> {
        let schema = batches[0][0].0.schema.clone();
        if let [only] = &batches[..]
            && let [(_, rows)] = &only[..]
            && *rows == (0..only[0].0.num_rows as u64)
        {
            self.pass_over(rows.end);
            self.ready.extend(
                batches.into_iter().flatten().map(|(whole, _)| Arc::unwrap_or_clone(whole)),
            );
            return Ok(());
        }
        let splices: Vec<_> =
            batches.iter().flat_map(|sources| splices_of(schema.fields(), sources)).collect();
        let make = |splices: &[Splice]| splice_all(splices, engine.new_stream()?.as_deref());
        let arrays = if splices.len() > ARRAYS_PER_THREAD && batches.len() > FEW_BATCHES {
            engine.0.threads.install(|| {
                splices.par_chunks(ARRAYS_PER_THREAD).map(make).collect::<Result<_>>()
            })?
        } else {
            vec![make(&splices)?]
        };
        let mut arrays = arrays.into_iter().flatten();
        for sources in &batches {
            let rows = sources.iter().map(|(_, rows)| rows.end - rows.start).sum();
            let columns = arrays.by_ref().take(schema.fields().len()).collect();
            self.ready.push_back(DeviceBatch {
                schema: schema.clone(),
                columns,
                num_rows: rows as usize,
            });
            self.pass_over(rows);
        }
        Ok(())
    }

    fn pass_over(&mut self, mut count: u64) {
        self.waiting_rows -= count;
        while let Some((_, rows)) =
            self.waiting.pop_front_if(|(_, rows)| rows.end - rows.start <= count)
        {
            count -= rows.end - rows.start;
        }
        if let Some((_, rows)) = self.waiting.front_mut() {
            rows.start += count;
        }
    }
}

fn splices_of<'a>(fields: &'a [FieldRef], sources: &'a [Rows]) -> impl Iterator<Item = Splice<'a>> {
    fields.iter().enumerate().map(|(column, field)| {
        Splice::new(
            field,
            sources
                .iter()
                .map(|(decoded, rows)| (&decoded.columns[column], rows.clone()))
                .collect(),
        )
    })
}
