//! Runs waves on a device, several at a time, so that uploads and kernels overlap.
//!
//! Each worker thread has a stream, and takes a wave from its lease to its last kernel. Workers
//! never wait for a reader, so a reader that is not being polled holds nothing that another needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::progress::{Probe, Progress};
use super::stage::Stager;
use crate::array::DeviceBatch;
use crate::codec::Capacity;
use crate::decode::{BatchDecoder, Wave, largest_demand};
use crate::device::{Arena, Bump, Device, Mailbox, Stream};
use crate::error::{Error, Result, catch_internal};
use crate::plan::BatchPlan;

/// The driver has eight hardware queues, and streams that share one wait for each other.
const WORKERS: u64 = 8;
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

pub type Reply = Sender<Result<DeviceBatch>>;

struct BatchJob {
    decoder: BatchDecoder,
    wave_count: usize,
    /// The error of the earliest wave that has failed.
    failure: Mutex<Option<(usize, Error)>>,
    progress: Arc<Progress>,
    reply: Reply,
}

struct WaveJob {
    batch: Arc<BatchJob>,
    number: usize,
    wave: Wave,
}

#[derive(Debug)]
pub struct Resources {
    pub device: Arc<dyn Device>,
    pub arena: Arena,
    pub stager: Stager,
    /// Waves that are queued or running.
    unfinished: AtomicU32,
}

/// Hands batches to the workers. They stop when the last clone is gone.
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
        let resources = Arc::new(Resources { device, arena, stager, unfinished: 0.into() });
        let (queue, jobs) = mpsc::channel();
        let jobs = Arc::new(Mutex::new(jobs));
        let spawn = |index| {
            let (mailbox, resources, jobs) =
                (Mailbox::new(&resources.device)?, resources.clone(), jobs.clone());
            let thread = thread::Builder::new().name(format!("pagelift-wave-{index}"));
            thread
                .spawn(move || resources.work(&jobs, mailbox))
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
    /// Plans a batch and queues its waves. If this succeeds, a worker sends the batch to `reply`.
    pub fn submit(
        &self,
        schema: &SchemaRef,
        batch: &BatchPlan,
        progress: &Arc<Progress>,
        reply: &Reply,
    ) -> Result<()> {
        let _range = nvtx::range!("pagelift plan");

        progress.scan_headers(batch, false)?;
        let budget = self.resources.arena.budget();
        let wave_bytes = (budget / WORKERS).max(MIN_WAVE_BYTES.min(budget / 2)).min(MAX_WAVE_BYTES);
        let (decoder, waves) = BatchDecoder::plan(schema, batch, wave_bytes)?;
        if waves.iter().any(|wave| wave.scratch_bytes() > budget) {
            let demands: Result<Vec<_>> = batch
                .segments
                .iter()
                .map(|segment| largest_demand(schema, &segment.group))
                .collect();
            if let Some((needed, location)) =
                demands?.into_iter().flatten().max_by_key(|(bytes, _)| *bytes)
            {
                return Err(Error::BudgetTooSmall { location, budget, needed });
            }
        }
        let (progress, reply) = (progress.clone(), reply.clone());
        let batch = Arc::new(BatchJob {
            decoder,
            wave_count: waves.len(),
            failure: Mutex::default(),
            progress,
            reply,
        });
        // The last owner finishes the batch, so no other may be left here.
        let owners = std::iter::repeat_n(batch, waves.len());
        self.resources.unfinished.fetch_add(waves.len() as u32, Ordering::Relaxed);
        for ((number, wave), batch) in waves.into_iter().enumerate().zip(owners) {
            self.queue
                .send(WaveJob { batch, number, wave })
                .map_err(|_| Error::Internal("the workers have stopped".into()))?;
        }
        Ok(())
    }
}

impl Resources {
    fn work(&self, jobs: &Mutex<Receiver<WaveJob>>, mut mailbox: Mailbox) {
        let next = || jobs.lock().recv();
        while let Ok(WaveJob { batch, number, wave }) = next() {
            let is_earliest = |failure: &Option<(usize, Error)>| {
                failure.as_ref().is_none_or(|(failed, _)| number < *failed)
            };
            let is_wanted = !wave.pages.is_empty()
                && !batch.progress.is_cancelled()
                && is_earliest(&batch.failure.lock());
            if is_wanted && let Err(error) = self.run_wave(&batch, &wave, &mut mailbox) {
                let mut failure = batch.failure.lock();
                if is_earliest(&failure) {
                    *failure = Some((number, error));
                }
            }
            self.unfinished.fetch_sub(1, Ordering::Relaxed);
            if let Some(batch) = Arc::into_inner(batch) {
                self.finish(batch, &mailbox.stream);
            }
        }
    }

    fn run_wave(&self, batch: &BatchJob, wave: &Wave, mailbox: &mut Mailbox) -> Result<()> {
        let _range = nvtx::range!("pagelift wave");
        let (budget, needed) = (self.arena.budget(), wave.scratch_bytes());
        let sharers =
            self.unfinished.load(Ordering::Relaxed).min(WORKERS.min(budget / needed) as u32).max(1);
        mailbox.stream.set_urgent(sharers <= URGENT_WAVES);
        // Memory to split pages comes from the wave's own share, unless they are very large.
        let share = budget / u64::from(sharers) - needed;
        let borrowed = if wave.largest_page_bytes() > LARGE_PAGE_BYTES {
            (budget / EXTRA_DIVISOR).min(budget - needed)
        } else {
            0
        };
        let extra = wave.extra_bytes(Capacity::share(&*self.device, sharers), share.max(borrowed));
        let lease = self.arena.lease(needed + extra)?;
        batch.progress.note_scratch(lease.arena_bytes_in_use);

        // SAFETY: the stream is idle between waves. The lease and the batch outlive its work, which
        // `run_stages` waits for if it succeeds.
        let result = catch_internal(|| unsafe {
            self.run_stages(batch, wave, sharers, lease.bump(), mailbox)
        });
        result.or_else(|error| mailbox.stream.synchronize().and(Err(error)))
    }

    /// # Safety
    /// The stream is idle, and `scratch` and `batch` stay valid until it is synchronised.
    unsafe fn run_stages(
        &self,
        batch: &BatchJob,
        wave: &Wave,
        sharers: u32,
        scratch: Bump,
        mailbox: &mut Mailbox,
    ) -> Result<()> {
        let (decoder, progress) = (&batch.decoder, &batch.progress);
        let capacity = Capacity::share(&*self.device, sharers);
        let mut decode_time =
            (progress.probe == Probe::Decode).then(|| progress.decode_time.lock());
        // SAFETY: the caller's promise; the steps come in their order, on one stream.
        unsafe {
            let layout = decoder.prepare(wave, batch.wave_count > 1, capacity, scratch, mailbox)?;
            self.stager.stage(&wave.stretches, layout.staged, sharers, &mailbox.stream)?;
            if progress.probe == Probe::Upload {
                return mailbox.stream.synchronize();
            }
            layout.decompress(&mailbox.stream)?;
            let Some(total) = &mut decode_time else { return layout.decode(decoder, mailbox) };
            mailbox.stream.set_urgent(true);
            let start = mailbox.stream.synchronize().map(|()| Instant::now())?;
            layout.decode(decoder, mailbox)?;
            **total += start.elapsed();
            Ok(())
        }
    }

    fn finish(
        &self,
        BatchJob { decoder, failure, progress, reply, .. }: BatchJob,
        stream: &Stream,
    ) {
        let result = match failure.into_inner() {
            Some((_, error)) => Err(error),
            // Some waves were skipped, so there is nothing to assemble.
            None if progress.is_cancelled() || progress.probe == Probe::Upload => return,
            None => catch_internal(|| decoder.finish(stream, &self.arena)),
        };
        // The reader may be gone.
        let _ = reply.send(result.map(|(batch, peak)| {
            progress.note_scratch(peak);
            batch
        }));
    }
}
