//! Lays a batch out in scratch memory and lists its launches. It touches no device.

use bytemuck::Zeroable;

use super::split::{self, Capacity, Split};
use super::workspace::Workspace;
use super::{Codec, Job};
use crate::abi::Ptr;
use crate::abi::codec::{CodecArgs, CodecBuffer, Framing, Outcome, RESOLVE_TILE_CELLS, ZstdQueue};
use crate::abi::kernel::{self, BLOCK_WARPS, Kernel};
use crate::device::{Bump, Stream};
use crate::error::Result;

struct Kernels {
    whole: Kernel<CodecArgs>,
    measure: Kernel<CodecArgs>,
    stitch: Kernel<CodecArgs>,
    execute: Kernel<CodecArgs>,
    framing: Framing,
}

impl Kernels {
    fn of(codec: Codec) -> Self {
        use kernel::*;
        let new = |[whole, measure, stitch, execute]: [_; 4], framing| Self {
            whole,
            measure,
            stitch,
            execute,
            framing,
        };
        let deflate = [deflate_whole, deflate_measure, deflate_stitch, deflate_execute];
        match codec {
            Codec::Snappy => {
                new([snappy_whole, snappy_measure, snappy_stitch, snappy_execute], Framing::Raw)
            }
            Codec::Lz4 => new([lz4_whole, lz4_measure, lz4_stitch, lz4_execute], Framing::Raw),
            Codec::Lz4Hadoop => {
                new([lz4_hadoop, lz4_measure, lz4_stitch, lz4_execute], Framing::Hadoop)
            }
            Codec::Zstd => new([zstd_whole, zstd_measure, zstd_stitch, zstd_execute], Framing::Raw),
            Codec::Gzip => new(deflate, Framing::Gzip),
            Codec::Zlib => new(deflate, Framing::Zlib),
            Codec::Deflate => new(deflate, Framing::Raw),
        }
    }
}

/// The indices of `jobs`, heaviest first, so that the card does not end up waiting for a late start.
/// Weights within 3% count as equal, which allows a counting sort.
fn heaviest_first(jobs: &[Job]) -> Vec<u32> {
    const CLASS_SHIFT: u32 = f32::MANTISSA_DIGITS - 1 - 5;
    let class = |weight: u32| {
        ((u32::MAX as f32).to_bits() - (weight.max(1) as f32).to_bits()) as usize >> CLASS_SHIFT
    };
    let mut starts = vec![0; class(0) + 1];
    jobs.iter().for_each(|job| starts[class(split::weight(job))] += 1);
    starts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
    let mut order = vec![0; jobs.len()];
    for (index, job) in (0..).zip(jobs) {
        let next = &mut starts[class(split::weight(job))];
        order[*next] = index;
        *next += 1;
    }
    order
}

/// A batch, ready to be queued.
#[derive(Debug)]
pub struct Schedule {
    codec: Codec,
    capacity: Capacity,
    /// One for each job, in the caller's order.
    pub outcomes: Ptr<Outcome>,
    /// The first address that the batch leaves alone.
    pub scratch_end: u64,
    buffers_at: Ptr<CodecBuffer>,
    buffers: Vec<CodecBuffer>,
    launches: Vec<(Kernel<CodecArgs>, u32, CodecArgs)>,
}

impl Schedule {
    /// What any batch needs, beyond what [`Self::bytes_for`] gives for its buffers.
    pub const FIXED_BYTES: u64 = 2 * Bump::ALIGNMENT + Bump::size_of::<ZstdQueue>(1);
    const DESCRIPTOR_BYTES: u64 = (size_of::<Outcome>() + size_of::<CodecBuffer>()) as u64;

    /// What a buffer adds to the scratch of a batch that runs in one round and is not split.
    pub fn bytes_for(codec: Codec, capacity: u32) -> u64 {
        Self::DESCRIPTOR_BYTES + Workspace::new(codec, capacity).bytes_with_jobs()
    }

    /// The least aligned scratch that works: each round then takes as few as one buffer.
    pub fn min_bytes(codec: Codec, jobs: &[Job]) -> u64 {
        let largest = jobs.iter().map(|job| job.capacity).max().unwrap_or(0);
        Self::FIXED_BYTES
            + jobs.len() as u64 * Self::DESCRIPTOR_BYTES
            + Workspace::new(codec, largest).bytes_with_jobs()
    }

    /// Requires [`Self::min_bytes`] of scratch.
    pub fn new(codec: Codec, jobs: &[Job], capacity: Capacity, mut scratch: Bump) -> Self {
        let count = jobs.len() as u64;
        let (outcomes, buffers_at) = (scratch.take(count), scratch.take(count));
        let buffers = Vec::with_capacity(jobs.len());
        let mut schedule = Self {
            codec,
            capacity,
            outcomes,
            scratch_end: scratch.position(),
            buffers_at,
            buffers,
            launches: Vec::new(),
        };

        let order = heaviest_first(jobs);
        let sorted: Vec<Job> = order.iter().map(|&index| jobs[index as usize]).collect();
        while schedule.buffers.len() < jobs.len() {
            let first = schedule.buffers.len();
            let mut room = Some(scratch.remaining() - Bump::size_of::<ZstdQueue>(1));
            let fits = |job: &&Job| {
                room = room.and_then(|room| {
                    room.checked_sub(Workspace::new(codec, job.capacity).bytes_with_jobs())
                });
                room.is_some()
            };
            let round = first..first + sorted[first..].iter().take_while(fits).count().max(1);
            schedule.add_round(&sorted[round.clone()], &order[round], scratch);
        }
        schedule
    }

    /// Rounds run one after another, each in the same scratch.
    fn add_round(&mut self, jobs: &[Job], indices: &[u32], mut scratch: Bump) {
        let first = self.buffers.len();
        let mut block_slots = 0;
        self.buffers.extend(jobs.iter().zip(indices).map(|(job, &index)| {
            let workspace = Workspace::new(self.codec, job.capacity);
            block_slots += u64::from(workspace.block_slots);
            CodecBuffer {
                input: Ptr::at(job.input),
                output: Ptr::at(job.output),
                outcome: self.outcomes.add(index as usize),
                workspace: scratch.take(workspace.bytes()),
                input_bytes: job.input_bytes,
                capacity: job.capacity,
                block_slots: workspace.block_slots,
                checkpoint_slots: workspace.checkpoint_slots,
                ..Zeroable::zeroed()
            }
        }));
        let kernels = Kernels::of(self.codec);
        let mut args = CodecArgs {
            buffers: self.buffers_at.add(first),
            queue: scratch.take(1),
            sequence_jobs: scratch.take(block_slots),
            literal_jobs: scratch.take(block_slots),
            buffer_count: jobs.len() as u32,
            framing: kernels.framing,
            ..Zeroable::zeroed()
        };
        let split = Split::choose(self.codec, jobs, self.capacity, scratch.remaining());
        (args.split_count, args.spans, args.cells) =
            (split.buffers as u32, scratch.take(split.spans), scratch.take(split.window_cells));
        self.scratch_end = self.scratch_end.max(scratch.position());

        let is_zstd = self.codec == Codec::Zstd;
        if is_zstd {
            self.launches.push((kernel::zstd_list, args.buffer_count.div_ceil(BLOCK_WARPS), args));
            self.launches.push((
                kernel::zstd_prepare,
                self.capacity.resident_blocks.min(block_slots as u32),
                args,
            ));
        }
        if split.buffers > 0 {
            self.add_spans(&kernels, &jobs[..split.buffers], first, split, args);
        }
        // zstd's kernel also takes over the split buffers that turn out to need several rounds.
        self.launches.push((
            kernels.whole,
            args.buffer_count - if is_zstd { 0 } else { args.split_count },
            args,
        ));
    }

    fn add_spans(
        &mut self,
        kernels: &Kernels,
        jobs: &[Job],
        first: usize,
        split: Split,
        args: CodecArgs,
    ) {
        let buffers = &mut self.buffers[first..first + jobs.len()];
        let (mut spans, mut cells) = (0, 0);
        for (buffer, job) in buffers.iter_mut().zip(jobs) {
            (buffer.first_span, buffer.span_count, buffer.first_cell) =
                (spans, split::span_count(self.codec, job), cells);
            spans += buffer.span_count;
            cells += split::cell_count(job);
        }
        self.launches
            .extend([(kernels.measure, spans, args), (kernels.stitch, args.split_count, args)]);

        let owner =
            |cell: u64| buffers[buffers.partition_point(|buffer| buffer.first_cell <= cell) - 1];
        for window_begin in (0..cells).step_by(split.window_cells as usize) {
            let window_end = cells.min(window_begin + split.window_cells);
            let (first_span, last) = (owner(window_begin).first_span, owner(window_end - 1));
            let args = CodecArgs { window_begin, window_end, first_span, ..args };
            let tiles = (window_end - window_begin) as u32 / RESOLVE_TILE_CELLS;
            self.launches.extend([
                (kernels.execute, last.first_span + last.span_count - first_span, args),
                (kernel::resolve_cells, tiles, args),
            ]);
        }
    }

    /// Queues the upload of the descriptors, which [`Self::launch`] must follow.
    ///
    /// # Safety
    /// The scratch memory stays valid, and otherwise unused, until the stream is synchronised.
    pub unsafe fn upload(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the descriptors lie in the scratch memory.
        unsafe { stream.upload(self.buffers_at, &self.buffers) }
    }

    /// # Safety
    /// As for [`Self::upload`]; and so do the jobs' buffers, of which no output overlaps another.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the arguments point into the scratch memory and the jobs' buffers.
        self.launches.iter().try_for_each(|(kernel, blocks, args)| unsafe {
            if kernel.id == kernel::zstd_list.id {
                stream.zero(args.queue.0, size_of::<ZstdQueue>() as u64)?;
            }
            stream.launch(*kernel, *blocks, args)
        })
    }
}
