//! The iterator over a read's batches.

use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use arrow::datatypes::SchemaRef;

use super::cpu;
use super::engine::Engine;
use super::progress::{Metrics, Probe, Progress};
use crate::array::DeviceBatch;
use crate::decode::largest_demand;
use crate::error::{Error, Result, catch_internal};
use crate::plan::{BatchPlan, Batches, RowGroup, Scan};

#[derive(Debug)]
struct Started {
    plan: BatchPlan,
    result: Receiver<Result<DeviceBatch>>,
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
    read_ahead: usize,
    pub(super) progress: Arc<Progress>,
}

impl Reader {
    pub(super) fn new(
        engine: Engine,
        scan: Scan,
        batch_rows: u64,
        read_ahead: usize,
        probe: Probe,
    ) -> Self {
        let unstarted = Some(Batches::new(&scan, batch_rows));
        Self {
            engine,
            scan,
            unstarted,
            started: VecDeque::new(),
            read_ahead,
            progress: Arc::new(Progress::new(probe)),
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.scan.schema
    }

    /// The rows of the whole read, as the footers declare them.
    pub fn total_rows(&self) -> u64 {
        self.scan.rows()
    }

    /// What has been done so far.
    pub fn metrics(&self) -> Metrics {
        self.progress.metrics()
    }

    fn start(&self, plan: BatchPlan) -> Started {
        let (reply, result) = mpsc::channel();
        let submitter = self.engine.0.pipeline.as_ref().map(|pipeline| pipeline.submitter.clone());
        let (schema, batch, progress) =
            (self.scan.schema.clone(), plan.clone(), self.progress.clone());
        self.engine.0.threads.spawn_fifo(move || {
            let finished = catch_internal(|| match submitter {
                _ if progress.is_cancelled() => Ok(None),
                Some(submitter) => {
                    submitter.submit(&schema, &batch, &progress, &reply).map(|()| None)
                }
                None => cpu::read_batch(&schema, &batch, &progress).map(Some),
            });
            if let Some(result) = finished.transpose() {
                // The reader may be gone.
                let _ = reply.send(result);
            }
        });
        Started { plan, result }
    }

    /// Waits for the next batch to end. The inner `None` is one that was given up.
    pub(super) fn next_ended(&mut self) -> Option<(BatchPlan, Option<Result<DeviceBatch>>)> {
        while self.started.len() <= self.read_ahead
            && let Some(plan) = self.unstarted.as_mut()?.next()
        {
            self.started.push_back(self.start(plan));
        }
        self.started.pop_front().map(|Started { plan, result }| (plan, result.recv().ok()))
    }

    fn stop(&mut self) {
        self.progress.cancel();
        self.unstarted = None;
        self.started.drain(..).for_each(|started| drop(started.result.recv()));
    }

    /// One batch only knows its own pages, so this looks through all for the budget to recommend.
    fn widen(&self, error: Error) -> Error {
        let Error::BudgetTooSmall { mut location, budget, mut needed } = error else {
            return error;
        };
        for group in RowGroup::all(&self.scan) {
            if let Ok(Some(demand)) = largest_demand(self.schema(), &group)
                && demand.0 > needed
            {
                (needed, location) = demand;
            }
        }
        Error::BudgetTooSmall { location, budget, needed }
    }
}

impl Iterator for Reader {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (plan, result) = self.next_ended()?;
            match result.unwrap_or_else(|| Err(Error::Internal("a batch was lost".into()))) {
                Ok(batch) => return Some(Ok(batch)),
                Err(Error::TooLarge { .. }) if let Some(halves) = plan.halves() => {
                    for half in halves.into_iter().rev() {
                        self.started.push_front(self.start(half));
                    }
                }
                Err(error) => {
                    self.stop();
                    return Some(Err(self.widen(error)));
                }
            }
        }
    }
}

impl FusedIterator for Reader {}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
