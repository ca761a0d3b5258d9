//! What the pipeline runs: a unit, in waves that share nothing and may run in any order.

use std::time::{Duration, Instant};

use crate::array::DeviceBatch;
use crate::codec::{Capacity, Jobs};
use crate::error::Result;
use crate::io::Stager;
use crate::io::Transfer;
use pagelift_device::{Arena, Bump, Event, Lease, Portion, Stream};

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
    /// It is idle at the start.
    pub stream: &'a Stream,
    /// Timed events for the start and the end of decompression.
    pub marks: &'a [Event; 2],
    pub stager: &'a Stager,
    /// At least the wave's `scratch_bytes`; or its `passing_bytes`, if there are `rest_bytes`.
    pub scratch: Bump,
    pub rest_bytes: Option<u64>,
    /// That of `scratch`, and then that of the rest. They outlive the wave's work.
    pub leases: Vec<Lease<'a>>,
    /// This wave's share of the card.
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
    /// The transfers go to memory that stays valid until the stream is synchronised.
    pub unsafe fn stage(&mut self, transfers: Vec<Transfer>) -> Result<bool> {
        let (start, stream) = (Instant::now(), self.stream);
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.stager.stage(transfers, stream) }?;
        self.times.stage += start.elapsed();
        match self.probe {
            Probe::Upload => Ok(stream.synchronize().map(|()| false)?),
            _ => Ok(self.marks[0].record(stream).map(|()| true)?),
        }
    }

    /// The rest of the scratch, if it is leased apart.
    pub fn lease_rest(&mut self) -> Result<Option<Bump>> {
        let Some(bytes) = self.rest_bytes else { return Ok(None) };
        let rest = self.leases[0].arena().lease_portion(bytes, Portion::Rest)?;
        Ok(Some(self.leases.push_mut(rest).bump()))
    }

    /// Gives the first of two leases back, as soon as decompression has finished.
    pub fn release_passing(&mut self) -> Result<()> {
        if self.leases.len() == 2 {
            self.stream.wait_for(&self.marks[1])?;
            self.leases.remove(0);
        }
        Ok(())
    }

    /// Says that all decompression since `stage` has been queued.
    pub fn mark_decompressed(&self) -> Result<()> {
        Ok(self.marks[1].record(self.stream)?)
    }

    /// Once the wave's work has finished.
    pub fn note_decompression(&mut self) -> Result<()> {
        let [start, end] = self.marks;
        Ok(end.time_since(start).map(|time| self.times.decompress += time)?)
    }
}

pub trait Work: Send + Sync {
    fn wave_count(&self) -> usize;

    /// The scratch that a wave cannot do without; above zero.
    fn scratch_bytes(&self, wave: usize) -> u64;

    /// The part of that which holds compressed pages and is of no use after decompression, if it can
    /// be leased apart.
    fn passing_bytes(&self, _wave: usize) -> Option<u64> {
        None
    }

    /// What a wave decompresses, without addresses.
    fn compressed(&self, wave: usize) -> Vec<Jobs>;

    /// On success, the wave's work has finished.
    ///
    /// # Safety
    /// The worker's scratch and `self` stay valid until its stream is synchronised.
    unsafe fn run(&self, wave: usize, worker: &mut Worker) -> Result<()>;

    /// Assembles the arrays, after all of its waves. Raises `peak` to the most of the arena that is
    /// in use while it holds a part.
    fn finish(
        self: Box<Self>,
        stream: &Stream,
        arena: &Arena,
        peak: &mut u64,
    ) -> Result<Vec<DeviceBatch>>;
}
