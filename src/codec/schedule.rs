//! Lays a batch out in scratch memory, in as many rounds as it takes.

use std::borrow::Cow;

use bytemuck::Zeroable;

use super::jobs::{Jobs, Totals};
use super::round::{Round, framing};
use super::split::{self, Capacity, Spread};
use super::{Checksums, Codec};
use crate::abi::Ptr;
use crate::abi::codec::{CodecArgs, CodecBuffer, DescribeArgs, Job, Outcome, ZstdQueue};
use crate::abi::kernel::{self, BLOCK_THREADS};
use crate::error::Result;
use pagelift_device::{Bump, Parcel, Stream};

/// A batch, ready to be queued.
#[derive(Debug)]
pub struct Schedule<'a> {
    jobs: Cow<'a, Jobs>,
    order: Vec<u32>,
    /// The addresses that all rounds share.
    arrays: DescribeArgs,
    rounds: Vec<Round>,
    /// The first address that the batch leaves alone.
    pub scratch_end: u64,
}

impl Schedule<'static> {
    /// Batches of different codecs in one scratch, which has the `one_round_bytes` of all. Each may
    /// use whatever the later ones do not need.
    pub fn side_by_side(batches: Vec<Jobs>, capacity: Capacity, mut scratch: Bump) -> Vec<Self> {
        let mut reserved: u64 = batches.iter().map(Self::one_round_bytes).sum();
        let schedule = |jobs: Jobs| {
            reserved -= Self::one_round_bytes(&jobs);
            let schedule = Self::new(
                Cow::Owned(jobs),
                capacity,
                Bump::new(scratch.position(), scratch.remaining() - reserved),
            );
            scratch.take::<u8>(schedule.scratch_end - scratch.position());
            schedule
        };
        batches.into_iter().map(schedule).collect()
    }

    /// The scratch, up to `limit` and beyond their own, that would speed up their large buffers.
    pub fn extra_bytes(batches: Vec<Jobs>, capacity: Capacity, limit: u64) -> u64 {
        batches.into_iter().fold(0, |extra, jobs| {
            let counted = Self::one_round_bytes(&jobs);
            let schedule =
                Self::new(Cow::Owned(jobs), capacity, Bump::new(0, counted + limit - extra));
            limit.min(extra + schedule.wanted_bytes() - counted)
        })
    }
}

impl<'a> Schedule<'a> {
    /// The most that a batch needs beyond what its buffers add.
    pub const FIXED_BYTES: u64 = Self::fixed_bytes(Codec::Zstd);
    const ROUND_ALIGNMENT_BYTES: u64 = 3 * Bump::ALIGNMENT;
    const DESCRIPTOR_BYTES: u64 =
        (size_of::<Outcome>() + size_of::<Job>() + size_of::<u32>() + size_of::<CodecBuffer>())
            as u64;

    /// Only zstd has a queue.
    const fn queue_count(codec: Codec) -> u64 {
        matches!(codec, Codec::Zstd) as u64
    }

    /// The alignment of a batch's arrays, and its queue.
    const fn fixed_bytes(codec: Codec) -> u64 {
        4 * Bump::ALIGNMENT
            + Self::ROUND_ALIGNMENT_BYTES
            + Bump::size_of::<ZstdQueue>(Self::queue_count(codec))
    }

    /// What a buffer adds to [`Self::one_round_bytes`].
    pub fn bytes_for(codec: Codec, capacity: u32) -> u64 {
        Self::DESCRIPTOR_BYTES + Totals::for_capacity(codec, capacity).scratch_bytes()
    }

    /// The aligned scratch for a single round in which no buffer is split.
    pub fn one_round_bytes(jobs: &Jobs) -> u64 {
        Self::fixed_bytes(jobs.codec)
            + jobs.list.len() as u64 * Self::DESCRIPTOR_BYTES
            + jobs.totals.scratch_bytes()
    }

    /// The least aligned scratch that works: each round then takes as few as one buffer.
    pub fn min_bytes(jobs: &Jobs) -> u64 {
        let largest = Totals::for_capacity(jobs.codec, jobs.largest).scratch_bytes();
        Self::one_round_bytes(jobs) - jobs.totals.scratch_bytes().saturating_sub(largest)
    }

    /// Requires [`Self::min_bytes`] of scratch.
    pub fn new(jobs: Cow<'a, Jobs>, capacity: Capacity, mut scratch: Bump) -> Self {
        let count = jobs.list.len() as u64;
        let arrays = DescribeArgs {
            outcomes: scratch.take(count),
            buffers: scratch.take(count),
            queue: scratch.take(Self::queue_count(jobs.codec)),
            // These two and the first round's places are neighbours, to be uploaded as one.
            jobs: scratch.take(count),
            order: scratch.take(count),
            ..Zeroable::zeroed()
        };
        let mut schedule = Self {
            order: jobs.heaviest_first(),
            jobs,
            arrays,
            rounds: Vec::new(),
            scratch_end: scratch.position(),
        };
        let mut first = 0;
        while first < schedule.order.len() {
            let (count, totals) =
                schedule.take_round(first, scratch.remaining() - Self::ROUND_ALIGNMENT_BYTES);
            schedule.add_round(first, count, totals, capacity, scratch);
            first += count;
        }
        schedule
    }

    /// The aligned scratch with which this batch gets this same schedule, if it was laid out from
    /// 0.
    pub fn wanted_bytes(&self) -> u64 {
        let counted = Self::one_round_bytes(&self.jobs);
        if self.scratch_end > counted {
            self.scratch_end + Self::ROUND_ALIGNMENT_BYTES
        } else {
            counted
        }
    }

    /// In the caller's order.
    pub fn jobs(&self) -> Ptr<Job> {
        self.arrays.jobs
    }

    /// One for each job, in the caller's order.
    pub fn outcomes(&self) -> Ptr<Outcome> {
        self.arrays.outcomes
    }

    /// How many of the jobs from `first` fit in `room`, and what they add up to.
    fn take_round(&self, first: usize, room: u64) -> (usize, Totals) {
        if first == 0 && self.jobs.totals.scratch_bytes() <= room {
            return (self.order.len(), self.jobs.totals);
        }
        let sums = self.order[first..].iter().scan(Totals::default(), |sum, &index| {
            *sum += Totals::of(self.jobs.codec, &self.jobs.list[index as usize]);
            Some(*sum)
        });
        (1..)
            .zip(sums.take_while(|sum| sum.scratch_bytes() <= room))
            .last()
            .expect("the least scratch holds any one job")
    }

    fn add_round(
        &mut self,
        first: usize,
        count: usize,
        totals: Totals,
        capacity: Capacity,
        mut scratch: Bump,
    ) {
        let codec = self.jobs.codec;
        let jobs =
            self.order[first..][..count].iter().map(|&index| &self.jobs.list[index as usize]);
        let spare = scratch.remaining() - totals.scratch_bytes() - Self::ROUND_ALIGNMENT_BYTES;
        let split = Spread::choose(codec, jobs.clone(), totals.weight, capacity, spare);
        let (count, split_count) = (count as u32, split.buffers as u32);
        let (order, places) = (self.arrays.order.add(first), scratch.take(split_count.into()));
        let workspaces = scratch.take(totals.workspace_bytes);
        let args = CodecArgs {
            buffers: self.arrays.buffers,
            spans: scratch.take(split.spans),
            cells: scratch.take(split.window_cells),
            queue: self.arrays.queue,
            sequence_jobs: scratch.take(totals.block_slots),
            literal_jobs: scratch.take(totals.block_slots),
            buffer_count: count,
            split_count,
            span_count: split.spans as u32,
            framing: framing(codec),
            verifies_frames: (self.jobs.checksums == Checksums::All).into(),
            ..Zeroable::zeroed()
        };
        self.scratch_end = self.scratch_end.max(scratch.position());

        let describe =
            DescribeArgs { order, places, workspaces, count, split_count, ..self.arrays };
        let places = split::place(codec, jobs.take(split.buffers));
        let mut round = Round { describe, places, launches: Vec::new() };
        if codec == Codec::Zstd {
            round.add_zstd_preparation(
                totals.block_slots.min(capacity.resident_blocks.into()),
                args,
            );
        }
        round.add_decompression(codec, split, args);
        round.add_checks(codec, self.jobs.checksums, args);
        self.rounds.push(round);
    }

    /// What has to be uploaded before [`Self::launch`].
    pub fn parcels(&self) -> Vec<Parcel<'_>> {
        let places =
            self.rounds.first().map(|round| Parcel::new(round.describe.places, &round.places));
        [
            Parcel::new(self.arrays.jobs, &self.jobs.list),
            Parcel::new(self.arrays.order, &self.order),
        ]
        .into_iter()
        .chain(places)
        .collect()
    }

    /// # Safety
    /// The scratch memory and the jobs' buffers stay valid, and otherwise unused, until the stream
    /// is synchronised. No output overlaps another buffer.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        let _range = nvtx::range!("pagelift decompress {}", self.jobs.codec);
        // SAFETY: the arguments point into the scratch memory and the jobs' buffers.
        Ok(self.rounds.iter().enumerate().try_for_each(
            |(number, Round { describe, places, launches })| unsafe {
                if number > 0 {
                    stream.upload(describe.places, places)?;
                }
                if self.jobs.codec == Codec::Zstd {
                    stream.zero(describe.queue.0, size_of::<ZstdQueue>() as u64)?;
                }
                stream.launch(
                    kernel::describe_buffers,
                    describe.count.div_ceil(BLOCK_THREADS),
                    describe,
                )?;
                launches
                    .iter()
                    .try_for_each(|(kernel, blocks, args)| stream.launch(*kernel, *blocks, args))
            },
        )?)
    }
}
