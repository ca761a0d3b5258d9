//! The iterator over a read's batches.

use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;

use super::advice::advise;
use super::forecast::likely_kernels;
use super::instance::Engine;
use super::metrics::Metrics;
use super::opening::Scans;
use super::pipeline::Decoded;
use super::progress::Progress;
use super::slicer::{BatchSize, Slicer};
use super::task::{SharedMessage, Task, Turn};
use super::whole_columns::WholeColumns;
use crate::array::DeviceBatch;
use crate::cancel::Cancellation;
use crate::codec::Checksums;
use crate::decode::{Probe, Unconformed, conform};
use crate::error::{Error, Result, catch_internal};
use crate::io::Input;
use crate::scan::{DEFAULT_BATCH_ROWS, Scan, Unit, UnitLimits, Units};
use pagelift_device::StreamHandle;

/// A unit is sized by this fraction of the budget, so a small budget also means little output; and
/// by the same of the fetch limit.
const UNIT_DIVISOR: u64 = 4;
const MAX_UNIT_BYTES: u64 = 512 << 20;
/// The CPU device has no budget, and no launches to share.
const CPU_UNIT_BYTES: u64 = 64 << 20;
/// The caller plans, polls for and frees a unit of up to so many chunks itself. Each thread that has
/// to be woken would add a tenth of a millisecond.
const FEW_CHUNKS: usize = 64;
/// How long the caller polls for a small read before it sleeps.
const MAX_POLLING: Duration = Duration::from_millis(4);

/// The options that still matter once the files are open.
#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub batch_rows: Option<u64>,
    pub exact_rows: Option<u64>,
    /// In place of the size that follows from the budget.
    pub unit_bytes: Option<u64>,
    pub read_ahead: usize,
    /// Whether the batches are kept as one table, and so need not be aligned, nor small.
    pub is_table: bool,
    pub checksums: Checksums,
    pub probe: Probe,
    /// The caller has vouched for it.
    pub stream: Option<StreamHandle>,
}

impl Settings {
    /// The CPU device has no budget.
    pub fn unit_limits(&self, budget: Option<u64>, fetch_limit: u64) -> UnitLimits {
        let candidate_bytes = budget.map_or(u64::MAX, |budget| budget / UNIT_DIVISOR);
        let own_bytes = budget.map_or(CPU_UNIT_BYTES, |_| candidate_bytes.min(MAX_UNIT_BYTES));
        UnitLimits {
            batch_rows: self.batch_rows.unwrap_or(DEFAULT_BATCH_ROWS),
            bytes: self.unit_bytes.unwrap_or(own_bytes),
            candidate_bytes,
            fetched_bytes: fetch_limit / UNIT_DIVISOR,
        }
    }
}

/// A unit, and where it stands in its read.
#[derive(Debug, Clone)]
struct Planned {
    scan: Arc<Scan>,
    unit: Unit,
    /// The rows of the units before it.
    first_row: u64,
    message: SharedMessage,
}

impl Planned {
    fn is_selected(&self) -> bool {
        let Self { scan, unit, .. } = self;
        scan.predicate.is_some()
            || unit.has_gaps()
            || (scan.has_deletions && unit.files().iter().any(|rows| scan.deleted_rows(rows) > 0))
    }
}

#[derive(Debug)]
pub(super) struct Started {
    planned: Planned,
    fetched_bytes: u64,
    result: Receiver<Decoded>,
    is_urgent: bool,
    turn: Turn,
    /// The result, if it has been seen to have come.
    ended: Option<Decoded>,
}

impl Started {
    fn has_succeeded(&mut self) -> bool {
        self.ended = self.ended.take().or_else(|| self.result.try_recv().ok());
        matches!(self.ended, Some(Ok(_)))
    }

    /// `None` if the unit was given up.
    fn wait(&mut self) -> Option<Decoded> {
        if self.ended.is_some() {
            return self.ended.take();
        }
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
    listed: Arc<[Input]>,
    /// The scan that units are being planned of, and how many later ones that makes.
    scan: Arc<Scan>,
    later_scans: usize,
    /// `None` once the read has stopped.
    unstarted: Option<Units>,
    /// The unit that waits for the fetch limit.
    held_back: Option<Planned>,
    planned_rows: u64,
    started: VecDeque<Started>,
    /// The IPC record batch that the last unit to be planned was cut from, while it has rows left.
    message: SharedMessage,
    whole_columns: WholeColumns,
    slicer: Slicer,
    /// The rows that have passed the filter, also those before the offset.
    passed: u64,
    settings: Settings,
    pub(super) progress: Arc<Progress>,
}

impl Reader {
    pub(super) fn new(
        engine: Engine,
        listed: Arc<[Input]>,
        scans: Arc<Scans>,
        settings: Settings,
        cancellation: Cancellation,
    ) -> Self {
        let progress = Arc::new(Progress::new(scans, settings.probe, cancellation));
        let (scan, limits) = (
            progress.scans.first.clone(),
            settings.unit_limits(engine.budget(), engine.0.fetch_limit),
        );
        let size = match settings {
            Settings { exact_rows: Some(rows), .. } => BatchSize::Exactly(rows),
            Settings { is_table: true, batch_rows: None, .. } => BatchSize::AtMost(u64::MAX),
            _ => BatchSize::AtMost(limits.batch_rows),
        };
        // If they cannot be had, the units say why, or do without.
        let is_whole = settings.is_table && progress.scans.is_single();
        let stream = is_whole.then(|| engine.new_stream().ok().flatten()).flatten();
        let whole_columns = stream.and_then(|stream| WholeColumns::allocate(&scan, &stream).ok());
        Self {
            engine,
            unstarted: Some(Units::new(&scan, limits)),
            held_back: None,
            planned_rows: 0,
            listed,
            scan,
            later_scans: 0,
            started: VecDeque::new(),
            message: SharedMessage::default(),
            whole_columns: whole_columns.unwrap_or_default(),
            slicer: Slicer::new(size),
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
        self.listed.iter().map(Input::name)
    }

    /// The rows of the whole read, as the footers declare them. With a filter, the most that can
    /// pass. It waits for any footers that have not been read yet.
    pub fn total_rows(&self) -> u64 {
        let rows = self.progress.scans.all().map(|scan| scan.wanted_rows());
        rows.fold(0, u64::saturating_add)
            .min(self.scan.passed.end)
            .saturating_sub(self.scan.passed.start)
    }

    /// What has been done so far.
    pub fn metrics(&self) -> Metrics {
        self.progress.metrics()
    }

    /// A unit is planned by a thread of its own, which may wait for its files or for its filter.
    fn start(&self, planned: Planned) -> Started {
        let ((reply, result), unit) = (mpsc::channel(), planned.unit.clone());
        let (file_number, first_row) = (unit.files()[0].file_number, planned.first_row);
        let task = Task {
            submitter: self.engine.0.pipeline.as_ref().map(|pipeline| pipeline.submitter.clone()),
            threads: self.engine.0.threads.clone(),
            scan: planned.scan.clone(),
            schema: planned.scan.file_schema(file_number).clone(),
            checksums: self.settings.checksums,
            progress: self.progress.clone(),
            message: planned.message.clone(),
            is_first: self.started.is_empty(),
            turn: Turn::default(),
            placed: self.whole_columns.ranges(
                &planned.scan,
                file_number,
                first_row..first_row.saturating_add(unit.rows()),
            ),
        };
        let (is_selected, turn) = (planned.is_selected(), task.turn.clone());
        let chunks = unit.local_chunks().filter(|_| task.submitter.is_some());
        let is_urgent = task.is_first
            && chunks.is_some_and(|chunks| chunks <= FEW_CHUNKS)
            && self.unstarted.as_ref().is_some_and(Units::is_empty);
        // More planners than the link needs would take cores from the threads that feed it. A
        // filtered unit mostly waits for the device.
        let planners = chunks
            .filter(|_| !is_selected)
            .map(|_| unit.planners().min(task.threads.current_num_threads()));
        let earlier = planners.and_then(|planners| self.started.iter().rev().nth(planners - 1));
        let (earlier, own_reply) = (earlier.map(|earlier| earlier.turn.clone()), reply.clone());
        // The reader may be gone by the time of an error.
        let run = move || {
            if let Some(earlier) = earlier {
                earlier.wait();
            }
            let started = catch_internal(|| task.start(&unit, is_selected, &reply));
            drop((task, unit));
            started.unwrap_or_else(|error| drop(reply.send(Err(error))));
        };
        if is_urgent {
            run();
        } else if let Err(error) = thread::Builder::new().name("pagelift-unit".into()).spawn(run) {
            drop(own_reply.send(Err(Error::Internal(error.to_string()))));
        }
        Started {
            fetched_bytes: planned.unit.fetched_bytes(),
            planned,
            result,
            is_urgent,
            turn,
            ended: None,
        }
    }

    /// It only waits for more files to be opened if there is nothing else to wait for.
    fn next_unit(&mut self) -> Option<Unit> {
        loop {
            let (units, scans) = (self.unstarted.as_mut()?, &self.progress.scans);
            let can_go_on = self.started.is_empty() || scans.is_settled(self.later_scans);
            if let unit @ Some(_) = units.next() {
                return unit;
            }
            self.scan = can_go_on.then(|| scans.later(self.later_scans))??.clone();
            self.later_scans += 1;
            *units = Units::new(
                &self.scan,
                self.settings.unit_limits(self.engine.budget(), self.engine.0.fetch_limit),
            );
        }
    }

    fn plan_next(&mut self) -> Option<Planned> {
        let (unit, first_row) = (self.next_unit()?, self.planned_rows);
        self.planned_rows = first_row.saturating_add(unit.rows());
        let message = match &unit {
            Unit::Ipc(messages) if messages[0].rows.end < messages[0].wanted.hull().end => {
                self.message.clone()
            }
            _ => std::mem::take(&mut self.message),
        };
        Some(Planned { scan: self.scan.clone(), unit, first_row, message })
    }

    /// Waits for the next unit to end. The inner `None` is one that was given up.
    pub(super) fn next_ended(&mut self) -> Option<(Started, Option<Decoded>)> {
        if let Some(device) = self.engine.kernel_device().filter(|_| self.planned_rows == 0) {
            device.prepare(&likely_kernels(&self.scan, self.settings.checksums));
        }
        while self.started.len() <= self.settings.read_ahead
            && let Some(planned) = self.held_back.take().or_else(|| self.plan_next())
        {
            let fetched = self.started.iter().map(|started| started.fetched_bytes);
            let fetched = fetched.fold(planned.unit.fetched_bytes(), u64::saturating_add);
            let kept = self.progress.scans.opened().map(|scan| scan.kept_bytes).sum();
            if !self.started.is_empty() && fetched.saturating_add(kept) > self.engine.0.fetch_limit
            {
                self.held_back = Some(planned);
                break;
            }
            self.started.push_back(self.start(planned));
        }
        let mut started = self.started.pop_front()?;
        let result = started.wait();
        if started.fetched_bytes > 0 {
            // The unit's thread may still hold its bytes, which count until the channel closes.
            started.result.iter().for_each(drop);
        }
        Some((started, result))
    }

    fn stop(&mut self) {
        self.progress.cancel();
        (self.unstarted, self.held_back) = (None, None);
        self.slicer.clear();
        (self.message, self.whole_columns) = Default::default();
        for started in self.started.drain(..) {
            // The channel closes once nothing works on the unit any more.
            started.result.iter().for_each(drop);
        }
        self.progress.scans.wait();
    }

    /// Gives a batch of its files' columns those of the read.
    fn conform(&self, scan: &Scan, batch: DeviceBatch, unit: &Unit) -> Result<DeviceBatch> {
        let (files, schema) = (unit.files(), scan.schema.clone());
        let (all, file) = (0..scan.columns.len(), files[0].file_number);
        if all.clone().all(|column| scan.is_as_decoded(column, file)) {
            return Ok(DeviceBatch { schema, ..batch });
        }
        let mut decoded = batch.columns.into_iter();
        let columns = all.map(|column| Unconformed {
            column,
            decoded: scan.place(column, file).and_then(|_| decoded.next()),
            files: &files,
        });
        let columns = conform(scan, columns.collect(), self.engine.new_stream()?.as_deref())?;
        Ok(DeviceBatch { schema, columns, num_rows: batch.num_rows })
    }

    /// Those of some wanted rows that are past the offset and within the limit.
    fn pass(&mut self, rows: u64) -> Range<u64> {
        let (Range { start, end }, before) = (self.scan.passed.clone(), self.passed);
        self.passed += rows;
        let [start, end] = [start, end].map(|row| row.saturating_sub(before).min(rows));
        start..end
    }

    /// Hands the rows of a unit to the slicer: all of them, or else none.
    fn accept(&mut self, planned: &Planned, decoded: Vec<DeviceBatch>) -> Result<()> {
        if planned.is_selected() {
            for batch in decoded {
                let rows = self.pass(batch.num_rows as u64);
                self.slicer.push(batch, [rows]);
            }
            return Ok(());
        }
        let conform = |(batch, unit)| Ok((self.conform(&planned.scan, batch, &unit)?, unit));
        let conformed: Vec<_> =
            decoded.into_iter().zip(planned.unit.results()).map(conform).collect::<Result<_>>()?;
        for (batch, unit) in conformed {
            let (passed, runs) = (self.pass(unit.rows()), unit.runs(self.slicer.max_run_rows()));
            let runs =
                runs.into_iter().map(|run| run.start.max(passed.start)..run.end.min(passed.end));
            self.slicer.push(batch, runs);
        }
        Ok(())
    }

    /// Waits for a unit, and says whether there was one. One that is too large is halved.
    fn take_unit(&mut self) -> Result<bool> {
        if self.passed >= self.scan.passed.end {
            return Ok(false);
        }
        let Some((Started { planned, .. }, result)) = self.next_ended() else {
            return self.progress.scans.take_failure().map_or(Ok(false), Err);
        };
        self.check_cancellation()?;
        let result = result.unwrap_or_else(|| Err(Error::Internal("a unit was lost".into())));
        let Err(error) = result.and_then(|decoded| self.accept(&planned, decoded)) else {
            if planned.unit.local_chunks().is_some_and(|chunks| chunks > FEW_CHUNKS) {
                self.engine.0.threads.spawn(|| drop(planned.unit));
            }
            return Ok(true);
        };
        let Planned { unit, first_row, .. } = &planned;
        let is_worth_cutting = match error {
            // The error is to name the very file.
            Error::DoesNotFit { .. } => {
                !unit.files().windows(2).all(|pair| pair[0].file_number == pair[1].file_number)
            }
            Error::OutOfMemory { .. } => {
                self.settings.batch_rows.is_some_and(|rows| unit.rows() > rows)
            }
            _ => matches!(error, Error::OutOfRoom | Error::TooLarge { .. }),
        };
        let [front, back] = unit.halves().filter(|_| is_worth_cutting).ok_or(error)?;
        let middle = first_row.saturating_add(front.rows());
        for (unit, first_row) in [(back, middle), (front, *first_row)] {
            self.started.push_front(self.start(Planned { unit, first_row, ..planned.clone() }));
        }
        Ok(true)
    }

    fn check_cancellation(&self) -> Result<()> {
        if self.progress.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn try_next(&mut self) -> Result<Option<DeviceBatch>> {
        self.check_cancellation()?;
        while self.slicer.needs_rows() && self.take_unit()? {}
        // Slicing waits for the device, so it takes all that has ended meanwhile.
        while self.slicer.has_room()
            && self.started.front_mut().is_some_and(Started::has_succeeded)
            && self.take_unit()?
        {}
        let batch = self.slicer.next(&self.engine)?;
        if let Some((batch, stream)) = batch.as_ref().zip(self.settings.stream) {
            // SAFETY: the caller of `ReadBuilder::stream` has vouched for it.
            unsafe { batch.use_on(stream) };
        }
        Ok(batch)
    }
}

impl Iterator for Reader {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.unstarted.as_ref()?;
        let budget = self.engine.budget().unwrap_or(u64::MAX);
        // One unit only knows its own pages, so the advice looks through all.
        let next = self
            .try_next()
            .map_err(|error| advise(error, &self.progress.scans, budget, self.settings.checksums));
        if !matches!(next, Ok(Some(_))) {
            self.stop();
        }
        next.transpose()
    }

    /// The lower bound is above zero only if `next` would return without waiting.
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.slicer.is_ready().into(), None)
    }
}

impl FusedIterator for Reader {}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
