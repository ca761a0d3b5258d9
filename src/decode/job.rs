//! What the pipeline runs: a batch, in waves that share nothing and may run in any order.

use std::time::{Duration, Instant};

use crate::array::DeviceBatch;
use crate::codec::{Capacity, Jobs};
use crate::device::{Arena, Bump, Mailbox, Stager};
use crate::error::Result;
use crate::source::Stretch;

/// Changes to the pipeline that let a benchmark time one stage of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Probe {
    #[default]
    None,
    /// Stops after the upload. The batches hold junk.
    Upload,
    /// Runs one wave at a time, and adds up the time that decoding takes.
    Decode,
}

/// As [`Metrics`](crate::Metrics) names them.
#[derive(Debug, Clone, Copy, Default)]
pub struct StageTimes {
    pub open: Duration,
    pub plan: Duration,
    pub stage: Duration,
    pub decompress: Duration,
    pub decode: Duration,
    pub filter: Duration,
    pub download: Duration,
}

/// What a wave runs with.
pub struct Worker<'a> {
    /// Its stream is idle at the start.
    pub mailbox: &'a mut Mailbox,
    pub stager: &'a Stager,
    /// At least the wave's `scratch_bytes`.
    pub scratch: Bump,
    /// The waves that run side by side, and this one's share of the card.
    pub sharers: u32,
    pub capacity: Capacity,
    pub probe: Probe,
    /// For [`Probe::Decode`].
    pub decode_time: Duration,
    pub times: StageTimes,
}

impl Worker<'_> {
    /// Queues the uploads, and says whether the wave goes on.
    ///
    /// # Safety
    /// The stretches go to memory that stays valid until the stream is synchronised.
    pub unsafe fn stage(&mut self, stretches: Vec<Stretch>) -> Result<bool> {
        let (start, stream) = (Instant::now(), &self.mailbox.stream);
        // SAFETY: the caller's promise.
        unsafe { self.stager.stage(stretches, self.sharers, stream) }?;
        self.times.stage += start.elapsed();
        match self.probe {
            Probe::Upload => stream.synchronize().map(|()| false),
            _ => self.mailbox.marks[0].record(stream).map(|()| true),
        }
    }

    /// Says that all decompression since `stage` has been queued.
    pub fn mark_decompressed(&self) -> Result<()> {
        self.mailbox.marks[1].record(&self.mailbox.stream)
    }

    /// Once the wave's work has finished.
    pub fn note_decompression(&mut self) -> Result<()> {
        let [start, end] = &self.mailbox.marks;
        end.time_since(start).map(|time| self.times.decompress += time)
    }
}

pub trait Job: Send + Sync {
    fn wave_count(&self) -> usize;

    /// The scratch that a wave cannot do without; above zero.
    fn scratch_bytes(&self, wave: usize) -> u64;

    /// What a wave decompresses, without addresses.
    fn compressed(&self, wave: usize) -> Vec<Jobs>;

    /// On success, the wave's work has finished.
    ///
    /// # Safety
    /// The worker's scratch and `self` stay valid until its stream is synchronised.
    unsafe fn run(&self, wave: usize, worker: &mut Worker) -> Result<()>;

    /// Assembles the batch, after all of its waves. Raises `peak` to the most of the arena that is
    /// in use while it holds a part.
    fn finish(
        self: Box<Self>,
        mailbox: &mut Mailbox,
        arena: &Arena,
        peak: &mut u64,
    ) -> Result<DeviceBatch>;
}
