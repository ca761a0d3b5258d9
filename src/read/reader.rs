//! The iterator over a read's batches.

use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;

use super::conform::conform;
use super::engine::Engine;
use super::progress::{CHUNKS_PER_TASK, Metrics, Progress};
use super::task::Task;
use crate::array::DeviceBatch;
use crate::codec::Checksums;
use crate::decode::{Probe, largest_demand};
use crate::device::Stream;
use crate::error::{Error, Result, catch_internal};
use crate::ipc::{MessageDecoder, MessagePlan};
use crate::plan::{BatchPlan, Batches, File, Scan};
use crate::reshape::slice_batch;

/// How long the caller polls for a small read before it sleeps.
const MAX_POLLING: Duration = Duration::from_millis(4);

/// The options that still matter once the files are open.
#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub batch_rows: usize,
    pub read_ahead: usize,
    pub checksums: Checksums,
    pub probe: Probe,
}

#[derive(Debug)]
struct Started {
    plan: BatchPlan,
    result: Receiver<Result<DeviceBatch>>,
    is_urgent: bool,
}

impl Started {
    /// `None` if the batch was given up.
    fn wait(&self) -> Option<Result<DeviceBatch>> {
        let start = Instant::now();
        while self.is_urgent && start.elapsed() < MAX_POLLING {
            match self.result.try_recv() {
                Err(TryRecvError::Empty) => std::hint::spin_loop(),
                ended => return ended.ok(),
            }
        }
        self.result.recv().ok()
    }
}

/// The batches of a read, in the order of their rows. It ends after the first error.
///
/// Dropping it cancels the work that has not started, and waits for the rest.
#[derive(Debug)]
pub struct Reader {
    engine: Engine,
    scan: Scan,
    /// `None` once the read has failed.
    unstarted: Option<Batches>,
    started: VecDeque<Started>,
    /// An IPC record batch of more than `batch_rows`, and those still to come.
    oversized: Option<(DeviceBatch, Range<usize>)>,
    settings: Settings,
    pub(super) progress: Arc<Progress>,
}

impl Reader {
    pub(super) fn new(engine: Engine, scan: Scan, settings: Settings) -> Self {
        let unstarted = Some(Batches::new(&scan, settings.batch_rows as u64));
        let progress = Arc::new(Progress::new(settings.probe));
        Self {
            engine,
            scan,
            unstarted,
            started: VecDeque::new(),
            oversized: None,
            settings,
            progress,
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.scan.schema
    }

    /// The files, in order, that the inputs stand for.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.scan.files.iter().map(File::path)
    }

    /// The rows of the whole read, as the footers declare them.
    pub fn total_rows(&self) -> u64 {
        self.scan.rows.end - self.scan.rows.start
    }

    /// What has been done so far.
    pub fn metrics(&self) -> Metrics {
        self.progress.metrics()
    }

    /// Whether a few chunks are all that is left of the read. Each thread that has to be woken for
    /// them then adds a tenth of a millisecond, so the caller's own plans them and polls.
    fn is_urgent(&self, plan: &BatchPlan) -> bool {
        let BatchPlan::Parquet(segments) = plan else { return false };
        let is_last =
            self.started.is_empty() && self.unstarted.as_ref().is_some_and(Batches::is_empty);
        is_last
            && self.engine.0.pipeline.is_some()
            && segments.len() * self.schema().fields().len() <= CHUNKS_PER_TASK
    }

    fn start(&self, plan: BatchPlan) -> Started {
        let (reply, result) = mpsc::channel();
        let task = Task {
            submitter: self.engine.0.pipeline.as_ref().map(|pipeline| pipeline.submitter.clone()),
            schema: self.scan.file_schemas[plan.files()[0].0].clone(),
            checksums: self.settings.checksums,
            progress: self.progress.clone(),
        };
        let (batch, is_urgent) = (plan.clone(), self.is_urgent(&plan));
        let run = move || {
            if let Err(error) = catch_internal(|| task.start(&batch, &reply)) {
                // The reader may be gone.
                let _ = reply.send(Err(error));
            }
        };
        if is_urgent {
            run()
        } else {
            self.engine.0.threads.spawn_fifo(run)
        }
        Started { plan, result, is_urgent }
    }

    /// Waits for the next batch to end. The inner `None` is one that was given up.
    pub(super) fn next_ended(&mut self) -> Option<(BatchPlan, Option<Result<DeviceBatch>>)> {
        while self.started.len() <= self.settings.read_ahead
            && let Some(plan) = self.unstarted.as_mut()?.next()
        {
            self.started.push_back(self.start(plan));
        }
        let started = self.started.pop_front()?;
        let result = started.wait();
        Some((started.plan, result))
    }

    fn stop(&mut self) {
        self.progress.cancel();
        (self.unstarted, self.oversized) = (None, None);
        self.started.drain(..).for_each(|started| drop(started.result.recv()));
    }

    /// One batch only knows its own pages, so this looks through all for the budget to recommend.
    fn widen(&self, error: Error) -> Error {
        let Error::BudgetTooSmall { location, budget, needed } = error else { return error };
        let groups = self.scan.row_groups().map(|group| largest_demand(&group).ok().flatten());
        let messages = self.scan.ipc_files().flat_map(|(file, schema)| {
            file.messages().map(move |(message, dictionary)| {
                let plan = MessagePlan::new(file, message, dictionary, schema).ok()?;
                MessageDecoder::plan(plan, self.settings.checksums, budget).largest_demand()
            })
        });
        let keep_larger =
            |most: (u64, _), other: (u64, _)| if other.0 > most.0 { other } else { most };
        let (needed, location) =
            groups.chain(messages).flatten().fold((needed, location), keep_larger);
        Error::BudgetTooSmall { location, budget, needed }
    }

    /// The next batch as it was planned, or the first half of one that was too large, and the rows
    /// that are wanted of it.
    fn next_whole(&mut self) -> Option<Result<(DeviceBatch, Range<usize>)>> {
        loop {
            let (plan, result) = self.next_ended()?;
            let result = result.unwrap_or_else(|| Err(Error::Internal("a batch was lost".into())));
            match result.and_then(|batch| {
                conform(&batch, &plan.files(), &self.scan, self.engine.kernel_device())
            }) {
                Err(Error::TooLarge { .. }) if let Some(halves) = plan.halves() => {
                    for half in halves.into_iter().rev() {
                        self.started.push_front(self.start(half));
                    }
                }
                Err(error) => return Some(Err(error)),
                Ok(batch) => {
                    let rows = match plan {
                        BatchPlan::Ipc { rows, .. } => rows.start as usize..rows.end as usize,
                        BatchPlan::Parquet(_) => 0..batch.num_rows(),
                    };
                    return Some(Ok((batch, rows)));
                }
            }
        }
    }

    /// The first of these rows, up to `batch_rows`. Any others are kept for later.
    fn take_rows(&mut self, batch: DeviceBatch, rows: Range<usize>) -> Result<DeviceBatch> {
        let end = rows.end.min(rows.start + self.settings.batch_rows);
        if end - rows.start == batch.num_rows() {
            return Ok(batch);
        }
        let stream = self.engine.kernel_device().map(Stream::new).transpose()?;
        let taken = slice_batch(&batch, rows.start..end, stream.as_ref())?;
        self.oversized = (end < rows.end).then_some((batch, end..rows.end));
        Ok(taken)
    }
}

impl Iterator for Reader {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let rest = match self.oversized.take() {
            Some(rest) => Ok(rest),
            None => self.next_whole()?,
        };
        let result = rest.and_then(|(batch, rows)| self.take_rows(batch, rows));
        Some(result.map_err(|error| {
            self.stop();
            self.widen(error)
        }))
    }
}

impl FusedIterator for Reader {}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
