//! The buffers of a batch, and what follows from their sizes alone.

use std::ops::AddAssign;

use super::{Checksums, Codec};
use crate::abi::Ptr;
use crate::abi::codec::{
    Checkpoint, Job, ZSTD_CHECKPOINT_SEQUENCES, ZSTD_MIN_MATCH_BYTES, ZstdBlock, ZstdCursor,
};

/// A zstd buffer whose blocks are smaller than this on average is decoded in several steps.
const SMALL_BLOCK_BYTES: u32 = 4 << 10;
const SPARE_BLOCKS: u32 = 2;
/// Stored bytes are only copied.
const STORED_SPEEDUP: u32 = 16;

fn new_job(codec: Codec, input: u64, input_bytes: u32, output: u64, capacity: u32) -> Job {
    let mut job = Job {
        input: Ptr::at(input),
        output: Ptr::at(output),
        input_bytes,
        capacity,
        block_slots: 0,
        checkpoint_slots: 0,
    };
    if codec == Codec::Zstd {
        job.block_slots = capacity / SMALL_BLOCK_BYTES + SPARE_BLOCKS;
        // As many as the shortest sequences need, and one for each block's remainder.
        job.checkpoint_slots =
            capacity / (ZSTD_MIN_MATCH_BYTES * ZSTD_CHECKPOINT_SEQUENCES) + job.block_slots;
    }
    job
}

/// About how long one thread block takes for a buffer, in units of a typical byte.
pub fn weight(codec: Codec, job: &Job) -> u32 {
    // Deflate uses its slowest form, Huffman codes for every byte, to save even a thousandth.
    let is_deflate = matches!(codec, Codec::Gzip | Codec::Zlib | Codec::Deflate);
    let is_stored =
        job.input_bytes >= job.capacity - if is_deflate { 0 } else { job.capacity / 128 };
    if is_stored { job.capacity / STORED_SPEEDUP } else { job.capacity }
}

/// Sums over some jobs. Only zstd has block slots and workspaces.
#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub weight: u64,
    pub block_slots: u64,
    pub workspace_bytes: u64,
}

impl Totals {
    pub fn of(codec: Codec, job: &Job) -> Self {
        let slots = job.block_slots as usize * size_of::<ZstdBlock>()
            + job.checkpoint_slots as usize * size_of::<Checkpoint>();
        let workspace_bytes = if slots == 0 { 0 } else { size_of::<ZstdCursor>() + slots };
        Self {
            weight: weight(codec, job).into(),
            block_slots: job.block_slots.into(),
            workspace_bytes: workspace_bytes as u64,
        }
    }

    pub fn for_capacity(codec: Codec, capacity: u32) -> Self {
        Self::of(codec, &new_job(codec, 0, 0, 0, capacity))
    }

    /// The workspaces, and the two lists of blocks to prepare.
    pub fn scratch_bytes(&self) -> u64 {
        self.workspace_bytes + 2 * self.block_slots * size_of::<Ptr<ZstdBlock>>() as u64
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.block_slots += other.block_slots;
        self.workspace_bytes += other.workspace_bytes;
    }
}

#[derive(Debug, Clone)]
pub struct Jobs {
    pub codec: Codec,
    pub checksums: Checksums,
    pub list: Vec<Job>,
    pub totals: Totals,
    /// The largest capacity.
    pub largest: u32,
}

impl Jobs {
    pub fn with_capacity(codec: Codec, count: usize) -> Self {
        Self {
            codec,
            checksums: Checksums::default(),
            list: Vec::with_capacity(count),
            totals: Totals::default(),
            largest: 0,
        }
    }

    /// Both sizes are at most `MAX_BUFFER_BYTES`.
    #[inline]
    pub fn push(&mut self, input: u64, input_bytes: u32, output: u64, capacity: u32) {
        let job = new_job(self.codec, input, input_bytes, output, capacity);
        self.totals += Totals::of(self.codec, &job);
        self.largest = self.largest.max(capacity);
        self.list.push(job);
    }

    /// The jobs' indices, heaviest first, so that the card does not end up waiting for a late
    /// start. Weights within 3% count as equal, which allows a counting sort.
    pub fn heaviest_first(&self) -> Vec<u32> {
        // Order gains nothing where every job is a tiny part of the work.
        const MANY_JOBS: u64 = 1 << 14;
        if u64::from(self.largest) * MANY_JOBS < self.totals.weight {
            return (0..self.list.len() as u32).collect();
        }
        const CLASS_SHIFT: u32 = f32::MANTISSA_DIGITS - 1 - 5;
        let class = |weight: u32| {
            (((u32::MAX as f32).to_bits() - (weight.max(1) as f32).to_bits()) >> CLASS_SHIFT) as u16
        };
        let classes: Vec<u16> =
            self.list.iter().map(|job| class(weight(self.codec, job))).collect();
        let mut starts = vec![0u32; usize::from(class(0)) + 1];
        classes.iter().for_each(|&class| starts[usize::from(class)] += 1);
        starts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        let mut order = vec![0; classes.len()];
        for (index, class) in (0..).zip(classes) {
            let next = &mut starts[usize::from(class)];
            order[*next as usize] = index;
            *next += 1;
        }
        order
    }
}
