//! Chooses which buffers of a batch are worth many thread blocks.
//!
//! One block for each buffer does the least work, but takes as long as the largest buffer. Splitting
//! costs more for each byte, but spreads it over the card. Times here are in units of what one block
//! takes for one byte.

use super::Codec;
use super::Job;
use crate::abi::codec::{RESOLVE_TILE_CELLS, Span};
use crate::device::{Bump, Device};

/// A split buffer is parsed twice, and goes through cells.
const SPLIT_COST: f64 = 2.5;
/// Stored bytes are only copied.
const STORED_SPEEDUP: u32 = 16;
/// A larger window of cells gains nothing: this one has more spans than a card runs at once.
const MAX_WINDOW_CELLS: u64 = 128 << 20;
const BLOCKS_PER_MULTIPROCESSOR: u32 = 4;

/// How much of a card a batch can count on.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// Thread blocks that run at once.
    pub resident_blocks: u32,
    /// The batch's share of them.
    blocks: u32,
}

impl Capacity {
    /// An equal share of the card, for one of `batches` that run side by side.
    pub fn share(device: &dyn Device, batches: u32) -> Self {
        let resident_blocks = device.multiprocessors() * BLOCKS_PER_MULTIPROCESSOR;
        Self { resident_blocks, blocks: resident_blocks.div_ceil(batches.max(1)) }
    }
}

/// About how long one block takes for a buffer.
pub fn weight(job: &Job) -> u32 {
    let is_stored = job.input_bytes >= job.capacity - job.capacity / 128;
    if is_stored { job.capacity / STORED_SPEEDUP } else { job.capacity }
}

/// The output that a span aims for. zstd and deflate spans are made of whole blocks.
fn span_bytes(codec: Codec) -> u32 {
    match codec {
        Codec::Snappy | Codec::Lz4 | Codec::Lz4Hadoop => 64 << 10,
        Codec::Zstd => 128 << 10,
        Codec::Gzip | Codec::Zlib | Codec::Deflate => 192 << 10,
    }
}

pub fn span_count(codec: Codec, job: &Job) -> u32 {
    job.capacity.div_ceil(span_bytes(codec))
}

/// Each buffer's cells start at a tile of the kernel that resolves them.
pub fn cell_count(job: &Job) -> u64 {
    u64::from(job.capacity).next_multiple_of(RESOLVE_TILE_CELLS.into())
}

/// The first `buffers` of a round are split.
#[derive(Debug, Clone, Copy, Default)]
pub struct Split {
    pub buffers: usize,
    pub spans: u64,
    pub cells: u64,
    pub window_cells: u64,
}

impl Split {
    /// The quickest choice for `jobs`, heaviest first, that fits `scratch_bytes`.
    pub fn choose(codec: Codec, jobs: &[Job], capacity: Capacity, scratch_bytes: u64) -> Self {
        let blocks = f64::from(capacity.blocks);
        let mut whole_work: f64 = jobs.iter().map(|job| f64::from(weight(job))).sum();
        let whole_time = |work: f64, heaviest: Option<&Job>| {
            (work / blocks).max(heaviest.map_or(0.0, |job| weight(job).into()))
        };

        let mut best = (Self::default(), whole_time(whole_work, jobs.first()));
        let mut split = Self::default();
        // Hadoop's frames are only followed from the start.
        for job in jobs
            .iter()
            .take_while(|job| codec != Codec::Lz4Hadoop && weight(job) > span_bytes(codec))
        {
            whole_work -= f64::from(weight(job));
            split.buffers += 1;
            split.spans += u64::from(span_count(codec, job));
            split.cells += cell_count(job);
            let room = scratch_bytes.saturating_sub(Bump::size_of::<Span>(split.spans))
                / size_of::<u32>() as u64;
            let tile = u64::from(RESOLVE_TILE_CELLS);
            let largest = room.min(MAX_WINDOW_CELLS) / tile * tile;
            if largest == 0 {
                break;
            }
            let windows = split.cells.div_ceil(largest);
            split.window_cells = split.cells.div_ceil(windows).next_multiple_of(tile);

            // Each window ends with the card waiting for its last spans.
            let split_time = SPLIT_COST
                * (split.cells as f64 / blocks
                    + windows as f64 * f64::from(span_bytes(codec)) / 2.0);
            let time = split_time + whole_time(whole_work, jobs.get(split.buffers));
            if time < best.1 {
                best = (split, time);
            }
        }
        best.0
    }
}
