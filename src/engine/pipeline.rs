//! Runs waves on a device, several at a time, so that uploads and kernels overlap.
//!
//! Each worker thread has a stream, and takes a wave from its lease to its last kernel. Workers
//! never wait for a reader, so a reader that is not being polled holds nothing that another needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::progress::Progress;
use crate::array::DeviceBatch;
use crate::codec::{Capacity, Codec, Jobs, Schedule};
use crate::decode::{Probe, StageTimes, Work, Worker};
use crate::error::{Error, Result, catch_internal};
use crate::io::Stager;
use pagelift_device::{Arena, Device, Event, HostPool, PooledStream, Portion, Stream, StreamPool};

/// The budget is meant for so many waves at once: the driver has eight hardware queues.
const WAVES_AT_ONCE: u64 = 8;
/// The others have waves that are small, or that hold only their compressed pages so far.
const WORKERS: u64 = 12;
/// Nothing overlaps the kernels of the last wave, so larger ones delay the end of a read.
const MAX_WAVE_BYTES: u64 = 256 << 20;
/// Smaller waves are all launch overhead, so a tight budget runs fewer of them at once.
const MIN_WAVE_BYTES: u64 = 16 << 20;
/// One thread block takes milliseconds for a larger page, which is worse than fewer waves at once.
const LARGE_PAGE_BYTES: u32 = 2 << 20;
/// The part of the budget that a wave may borrow to spread such pages over the card.
const EXTRA_DIVISOR: u64 = 4;

/// With no more waves than this left, their latency is that of the read.
const URGENT_WAVES: u32 = 2;

/// What a job gives: one batch, or one for each IPC message.
pub type Decoded = Result<Vec<DeviceBatch>>;
pub type Reply = Sender<Decoded>;

/// The scratch that a wave should aim for.
pub fn wave_bytes(budget: u64) -> u64 {
    (budget / WAVES_AT_ONCE).max(MIN_WAVE_BYTES.min(budget / 2)).min(MAX_WAVE_BYTES)
}

struct SubmittedJob {
    job: Box<dyn Work>,
    /// The error of the earliest wave that has failed.
    failure: Mutex<Option<(usize, Error)>>,
    progress: Arc<Progress>,
    reply: Reply,
}

struct WaveJob {
    batch: Arc<SubmittedJob>,
    number: usize,
}

#[derive(Debug)]
pub struct Resources {
    pub device: Arc<dyn Device>,
    pub arena: Arena,
    pub stager: Stager,
    pub host_pool: HostPool,
    pub streams: StreamPool,
    /// Waves that are queued or running.
    unfinished: AtomicU32,
}

/// Hands jobs to the workers. They stop when the last clone is gone.
#[derive(Debug, Clone)]
pub struct Submitter {
    resources: Arc<Resources>,
    queue: Sender<WaveJob>,
}

#[derive(Debug)]
pub struct Pipeline {
    // Dropped in this order: closing the queue is what ends the workers.
    pub submitter: Submitter,
    _workers: Workers,
}

#[derive(Debug)]
struct Workers(Vec<JoinHandle<()>>);

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl Pipeline {
    pub fn start(device: Arc<dyn Device>, budget: u64, threads: usize) -> Result<Self> {
        let (arena, stager) = (Arena::new(&device, budget), Stager::new(&device, threads)?);
        let resources = Arc::new(Resources {
            host_pool: HostPool::new(&device),
            streams: StreamPool::new(&device),
            device,
            arena,
            stager,
            unfinished: 0.into(),
        });
        let (queue, jobs) = mpsc::channel();
        let jobs = Arc::new(Mutex::new(jobs));
        let spawn = |index| {
            let (device, resources, jobs) = (&resources.device, resources.clone(), jobs.clone());
            let (stream, marks) =
                (Stream::new(device)?, [Event::timed(device)?, Event::timed(device)?]);
            let thread = thread::Builder::new().name(format!("pagelift-wave-{index}"));
            thread
                .spawn(move || resources.work(&jobs, &stream, &marks))
                .map_err(|error| Error::Internal(error.to_string()))
        };
        let workers = (0..WORKERS).map(spawn).collect::<Result<_>>()?;
        Ok(Self { submitter: Submitter { resources, queue }, _workers: Workers(workers) })
    }

    pub fn resources(&self) -> &Resources {
        &self.submitter.resources
    }
}

impl Submitter {
    pub fn stream(&self) -> Result<PooledStream<'_>> {
        Ok(self.resources.streams.take()?)
    }

    pub fn budget(&self) -> u64 {
        self.resources.arena.budget()
    }

    pub fn wave_bytes(&self) -> u64 {
        wave_bytes(self.budget())
    }

    /// Queues waves that each fit the budget. If this succeeds, a worker sends the batch to `reply`.
    pub fn submit(
        &self,
        job: Box<dyn Work>,
        progress: &Arc<Progress>,
        reply: &Reply,
    ) -> Result<()> {
        // A job with no wave still needs a worker to finish it.
        let turns = job.wave_count().max(1);
        let batch = Arc::new(SubmittedJob {
            job,
            failure: Mutex::default(),
            progress: progress.clone(),
            reply: reply.clone(),
        });
        self.resources.unfinished.fetch_add(turns as u32, Ordering::Relaxed);
        // The last owner finishes the batch, so no other may be left here.
        for (number, batch) in std::iter::repeat_n(batch, turns).enumerate() {
            self.queue
                .send(WaveJob { batch, number })
                .map_err(|_| Error::Internal("the workers have stopped".into()))?;
        }
        Ok(())
    }
}

impl Resources {
    fn work(&self, jobs: &Mutex<Receiver<WaveJob>>, stream: &Stream, marks: &[Event; 2]) {
        let next = || jobs.lock().recv();
        while let Ok(WaveJob { batch, number }) = next() {
            let is_earliest = |failure: &Option<(usize, Error)>| {
                failure.as_ref().is_none_or(|(failed, _)| number < *failed)
            };
            let is_wanted = number < batch.job.wave_count()
                && !batch.progress.is_cancelled()
                && is_earliest(&batch.failure.lock());
            if is_wanted
                && let Err(error) = catch_internal(|| self.run_wave(&batch, number, stream, marks))
            {
                let mut failure = batch.failure.lock();
                if is_earliest(&failure) {
                    *failure = Some((number, error));
                }
            }
            self.unfinished.fetch_sub(1, Ordering::Relaxed);
            if let Some(batch) = Arc::into_inner(batch) {
                self.finish(batch, stream);
            }
        }
    }

    /// Memory to split pages comes from the wave's own share, unless they are very large.
    fn extra_bytes(
        &self,
        compressed: Vec<Jobs>,
        needed: u64,
        sharers: u32,
        capacity: Capacity,
    ) -> u64 {
        let budget = self.arena.budget();
        let needs_cells =
            |jobs: &Jobs| jobs.codec != Codec::Snappy && jobs.largest > LARGE_PAGE_BYTES;
        let borrowed = if compressed.iter().any(needs_cells) { budget / EXTRA_DIVISOR } else { 0 };
        let limit = (budget / u64::from(sharers) - needed).max(borrowed.min(budget - needed));
        Schedule::extra_bytes(compressed, capacity, limit)
    }

    fn run_wave(
        &self,
        SubmittedJob { job, progress, .. }: &SubmittedJob,
        wave: usize,
        stream: &Stream,
        marks: &[Event; 2],
    ) -> Result<()> {
        let _range = nvtx::range!("pagelift wave");
        let needed = job.scratch_bytes(wave);
        let sharers = self
            .unfinished
            .load(Ordering::Relaxed)
            .min(WAVES_AT_ONCE.min(self.arena.budget() / needed) as u32)
            .max(1);
        let capacity = Capacity::share(&*self.device, sharers);
        stream.set_urgent(sharers <= URGENT_WAVES);
        let wanted = needed + self.extra_bytes(job.compressed(wave), needed, sharers, capacity);
        // Where the budget is what limits the waves, compressed pages have a lease of their own.
        let is_tight =
            self.arena.budget() / needed <= WAVES_AT_ONCE && wanted <= self.arena.budget() / 4;
        let passing = job.passing_bytes(wave).filter(|bytes| is_tight && 2 * bytes <= needed);
        let portion = if passing.is_some() { Portion::First } else { Portion::All };
        // A wave waits for this turn without a lease, whose room the one that runs may need.
        let decode_time = (progress.probe == Probe::Decode).then(|| progress.decode_time.lock());
        let lease = self.arena.lease_portion(passing.unwrap_or(wanted), portion)?;
        progress.note_scratch(lease.arena_bytes_in_use);

        let mut worker = Worker {
            stream,
            marks,
            stager: &self.stager,
            scratch: lease.bump(),
            rest_bytes: passing.map(|bytes| wanted - bytes),
            leases: vec![lease],
            capacity,
            probe: progress.probe,
            decode_time: Duration::ZERO,
            times: StageTimes::default(),
        };
        let start = Instant::now();
        // SAFETY: the stream is idle between waves. The lease and the job outlive its work, which
        // `run` waits for if it succeeds.
        let result = catch_internal(|| unsafe { job.run(wave, &mut worker) });
        if let Some(mut total) = decode_time {
            *total += worker.decode_time;
        }
        progress.note_scratch(worker.leases[worker.leases.len() - 1].arena_bytes_in_use);
        progress.note_wave(worker.times, start.elapsed());
        // SAFETY: nothing is lent.
        unsafe { stream.lend(None) };
        stream.settle(|| result)
    }

    fn finish(
        &self,
        SubmittedJob { job, failure, progress, reply }: SubmittedJob,
        stream: &Stream,
    ) {
        let mut peak = 0;
        // The job's memory is freed before the reader hears of its end.
        let result = match (failure.into_inner(), job) {
            (Some((_, error)), _) => Err(error),
            // Some waves were skipped, so there is nothing to assemble.
            _ if progress.is_cancelled() || progress.probe == Probe::Upload => return,
            (None, job) => catch_internal(|| job.finish(stream, &self.arena, &mut peak)),
        };
        progress.note_scratch(peak);
        // The reader may be gone.
        let _ = reply.send(result);
    }
}
