//! The iterator over a read's batches.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;

use super::advice::advise;
use super::engine::Engine;
use super::metrics::Metrics;
use super::progress::Progress;
use super::task::{CHUNKS_PER_TASK, SharedMessage, Task};
use crate::array::DeviceBatch;
use crate::cancel::Cancellation;
use crate::codec::Checksums;
use crate::decode::Probe;
use crate::device::{Stream, StreamHandle};
use crate::error::{Error, Result, catch_internal};
use crate::plan::{BatchPlan, Batches, Column, File, Scan};
use crate::reshape::{conform, splice};

/// A batch from which rows are picked is sized to take this fraction of the budget.
const UNSIFTED_DIVISOR: u64 = 4;
/// How long the caller polls for a small read before it sleeps.
const MAX_POLLING: Duration = Duration::from_millis(4);

/// The options that still matter once the files are open.
#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub batch_rows: usize,
    pub exact_rows: Option<usize>,
    pub read_ahead: usize,
    pub checksums: Checksums,
    pub probe: Probe,
    /// The caller has vouched for it.
    pub stream: Option<StreamHandle>,
}

#[derive(Debug)]
pub(super) struct Started {
    plan: BatchPlan,
    result: Receiver<Result<DeviceBatch>>,
    is_urgent: bool,
    message: SharedMessage,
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
    pub(crate) engine: Engine,
    scan: Arc<Scan>,
    /// `None` once the read has stopped.
    unstarted: Option<Batches>,
    started: VecDeque<Started>,
    /// The IPC record batch that the last batch to be planned was cut from, while it has rows left.
    message: SharedMessage,
    /// Batches that have ended, and their rows that are still to come.
    waiting: VecDeque<(DeviceBatch, Range<usize>)>,
    /// The rows that have passed the filter, also those before the offset.
    passed: u64,
    settings: Settings,
    pub(super) progress: Arc<Progress>,
}

impl Reader {
    pub(super) fn new(
        engine: Engine,
        scan: Scan,
        settings: Settings,
        cancellation: Cancellation,
    ) -> Self {
        let progress = Arc::new(Progress::new(scan, settings.probe, cancellation));
        let (scan, pipeline) = (progress.scan.clone(), engine.0.pipeline.as_ref());
        let max_unsifted_bytes =
            pipeline.map_or(u64::MAX, |pipeline| pipeline.submitter.budget() / UNSIFTED_DIVISOR);
        let unstarted = Some(Batches::new(&scan, settings.batch_rows as u64, max_unsifted_bytes));
        Self {
            engine,
            scan,
            unstarted,
            started: VecDeque::new(),
            message: SharedMessage::default(),
            waiting: VecDeque::new(),
            passed: 0,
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

    /// The rows of the whole read, as the footers declare them. With a filter, the most that can
    /// pass.
    pub fn total_rows(&self) -> u64 {
        self.scan.total_rows()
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
            && segments.len() * self.scan.columns.len() <= CHUNKS_PER_TASK
            && (segments.len() == 1
                || !segments.iter().any(|segment| segment.group.file.file.source.is_remote()))
    }

    fn is_picked(&self, plan: &BatchPlan) -> bool {
        self.scan.predicate.is_some() || plan.has_gaps()
    }

    fn start(&self, plan: BatchPlan, message: SharedMessage) -> Started {
        let (reply, result) = mpsc::channel();
        let task = Task {
            submitter: self.engine.0.pipeline.as_ref().map(|pipeline| pipeline.submitter.clone()),
            schema: self.scan.file_schemas[plan.files()[0].file_number].clone(),
            checksums: self.settings.checksums,
            progress: self.progress.clone(),
            message: message.clone(),
        };
        let (batch, is_urgent, is_picked) =
            (plan.clone(), self.is_urgent(&plan), self.is_picked(&plan));
        let run = move || {
            if let Err(error) = catch_internal(|| task.start(&batch, is_picked, &reply)) {
                // The reader may be gone.
                let _ = reply.send(Err(error));
            }
        };
        if is_urgent {
            run()
        } else {
            self.engine.0.threads.spawn_fifo(run)
        }
        Started { plan, result, is_urgent, message }
    }

    /// Waits for the next batch to end. The inner `None` is one that was given up.
    pub(super) fn next_ended(&mut self) -> Option<(Started, Option<Result<DeviceBatch>>)> {
        while self.started.len() <= self.settings.read_ahead
            && let Some(plan) = self.unstarted.as_mut()?.next()
        {
            let message = match &plan {
                BatchPlan::Ipc(part) if part.rows.end < part.wanted.hull().end => {
                    self.message.clone()
                }
                _ => std::mem::take(&mut self.message),
            };
            self.started.push_back(self.start(plan, message));
        }
        let started = self.started.pop_front()?;
        let result = started.wait();
        Some((started, result))
    }

    fn stop(&mut self) {
        self.progress.cancel();
        self.unstarted = None;
        self.waiting.clear();
        self.message = SharedMessage::default();
        self.started.drain(..).for_each(|started| drop(started.result.recv()));
    }

    /// Gives a batch of its files' columns those of the read.
    fn conform(&self, batch: &DeviceBatch, plan: &BatchPlan) -> Result<DeviceBatch> {
        // Most reads need none.
        let (stream, files) = (OnceCell::new(), plan.files());
        let stream = || match (self.engine.kernel_device(), stream.get()) {
            (Some(device), None) => Stream::new(device).map(|new| Some(stream.get_or_init(|| new))),
            (_, made) => Ok(made),
        };
        let array = |column: &Column| {
            let stored =
                column.place_in(files[0].file_number).map(|place| batch.columns[place].clone());
            conform(column, stored, &files, stream)
        };
        let columns = self.scan.columns.iter().map(array).collect::<Result<_>>()?;
        Ok(DeviceBatch { schema: self.scan.schema.clone(), columns, num_rows: batch.num_rows })
    }

    /// Those of a picked batch's rows that are past the offset and within the limit.
    fn pass(&mut self, rows: usize) -> Range<usize> {
        let (Range { start, end }, before) = (self.scan.passed.clone(), self.passed);
        self.passed += rows as u64;
        let [start, end] =
            [start, end].map(|row| row.saturating_sub(before).min(rows as u64) as usize);
        start..end
    }

    /// The next batch that has wanted rows, and those rows. One that is too large is halved.
    fn next_whole(&mut self) -> Result<Option<(DeviceBatch, Range<usize>)>> {
        while self.passed < self.scan.passed.end
            && let Some((Started { plan, message, .. }, result)) = self.next_ended()
        {
            self.check_cancellation()?;
            let (result, is_picked) = (
                result.unwrap_or_else(|| Err(Error::Internal("a batch was lost".into()))),
                self.is_picked(&plan),
            );
            let batch = match if is_picked {
                result
            } else {
                result.and_then(|batch| self.conform(&batch, &plan))
            } {
                Ok(batch) => batch,
                Err(error) => {
                    let is_too_large = matches!(error, Error::OutOfRoom | Error::TooLarge { .. });
                    for half in
                        plan.halves().filter(|_| is_too_large).ok_or(error)?.into_iter().rev()
                    {
                        self.started.push_front(self.start(half, message.clone()));
                    }
                    continue;
                }
            };
            let hull = || plan.wanted().hull();
            let rows = if is_picked {
                self.pass(batch.num_rows)
            } else {
                hull().start as usize..hull().end as usize
            };
            if !rows.is_empty() {
                return Ok(Some((batch, rows)));
            }
        }
        Ok(None)
    }

    fn check_cancellation(&self) -> Result<()> {
        if self.progress.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn try_next(&mut self) -> Result<Option<DeviceBatch>> {
        self.check_cancellation()?;
        let Settings { exact_rows, batch_rows, .. } = self.settings;
        while self.waiting.iter().map(|(_, rows)| rows.len()).sum::<usize>()
            < exact_rows.unwrap_or(1)
            && let Some(whole) = self.next_whole()?
        {
            self.waiting.push_back(whole);
        }
        let batch = match self.take_rows(exact_rows.unwrap_or(batch_rows), self.waiting.len()) {
            Err(Error::TooLarge { .. }) => self.take_rows(exact_rows.unwrap_or(batch_rows), 1),
            other => other,
        }?;
        if let Some((batch, stream)) = batch.as_ref().zip(self.settings.stream) {
            // SAFETY: the promise of `ReadBuilder::stream`'s caller.
            unsafe { batch.use_on(stream) };
        }
        Ok(batch)
    }

    /// The first rows that are waiting: up to so many, of up to so many batches.
    fn take_rows(&mut self, max_rows: usize, batches: usize) -> Result<Option<DeviceBatch>> {
        let (mut num_rows, mut parts) = (0, Vec::new());
        for (batch, rows) in self.waiting.iter().take(batches) {
            let count = rows.len().min(max_rows - num_rows);
            parts.push((batch, rows.start as u64..(rows.start + count) as u64));
            num_rows += count;
        }
        let taken = match &parts[..] {
            [] => return Ok(None),
            [(whole, _)] if whole.num_rows == num_rows => (*whole).clone(),
            _ => {
                let (schema, stream) = (self.scan.schema.clone(), self.engine.new_stream()?);
                let column = |(index, field): (usize, &Arc<_>)| {
                    let parts =
                        parts.iter().map(|(batch, rows)| (&batch.columns[index], rows.clone()));
                    splice(field, &parts.collect::<Vec<_>>(), stream.as_ref())
                };
                let columns =
                    schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?;
                DeviceBatch { schema, columns, num_rows }
            }
        };
        self.waiting.retain_mut(|(_, rows)| {
            let count = rows.len().min(num_rows);
            (rows.start, num_rows) = (rows.start + count, num_rows - count);
            rows.start < rows.end
        });
        Ok(Some(taken))
    }
}

impl Iterator for Reader {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.unstarted.as_ref()?;
        let budget = self
            .engine
            .0
            .pipeline
            .as_ref()
            .map_or(u64::MAX, |pipeline| pipeline.submitter.budget());
        // One batch only knows its own pages, so the advice looks through all.
        let next = self
            .try_next()
            .map_err(|error| advise(error, &self.scan, budget, self.settings.checksums));
        if !matches!(next, Ok(Some(_))) {
            self.stop();
        }
        next.transpose()
    }
}

impl FusedIterator for Reader {}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
