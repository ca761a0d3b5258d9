//! Chooses which buffers of a batch are worth many thread blocks.
//!
//! One block for each buffer does the least work, but takes as long as the largest buffer.
//! Splitting costs more for each byte, but spreads it over the card. Times here are in units of
//! what one block takes for one byte.

use super::Codec;
use super::jobs::weight;
use crate::abi::codec::{Job, RESOLVE_TILE_CELLS, SNAPPY_FRAGMENT_BYTES, Span, SplitPlace};
use pagelift_device::{Bump, Device};

/// A split buffer is parsed twice, and goes through cells.
const SPLIT_COST: f64 = 2.5;
/// Snappy is parsed twice and a half, but usually needs no cells.
const FRAGMENTS_COST: f64 = 2.2;
/// The cells that Snappy might need are only worth their idle launches in this many windows.
const MAX_SPARE_WINDOWS: u64 = 4;
/// A window of cells with this many for each block keeps them all busy; a larger one gains nothing.
const WINDOW_CELLS_PER_BLOCK: u64 = 248 << 10;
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

    /// With a share of one block, no split can pay.
    pub fn unsplit(device: &dyn Device) -> Self {
        Self { blocks: 1, ..Self::share(device, 1) }
    }
}

/// The output that a span aims for. zstd and deflate spans are made of whole blocks.
fn span_bytes(codec: Codec) -> u32 {
    match codec {
        Codec::Snappy => SNAPPY_FRAGMENT_BYTES,
        Codec::Lz4 | Codec::Lz4Hadoop | Codec::Lz4Frame => 64 << 10,
        Codec::Zstd => 128 << 10,
        Codec::Gzip | Codec::Zlib | Codec::Deflate => 192 << 10,
    }
}

fn span_count(codec: Codec, job: &Job) -> u32 {
    job.capacity.div_ceil(span_bytes(codec))
}

/// Each buffer's cells start at a tile of the kernel that resolves them.
fn cell_count(job: &Job) -> u64 {
    u64::from(job.capacity).next_multiple_of(RESOLVE_TILE_CELLS.into())
}

/// Lays the spans and cells of `jobs` end to end.
pub fn place<'a>(codec: Codec, jobs: impl Iterator<Item = &'a Job>) -> Vec<SplitPlace> {
    let (mut first_span, mut first_cell) = (0, 0);
    let next = |job| {
        let place = SplitPlace { first_cell, first_span, span_count: span_count(codec, job) };
        (first_span, first_cell) = (first_span + place.span_count, first_cell + cell_count(job));
        place
    };
    jobs.map(next).collect()
}

/// The first `buffers` of a round are split.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spread {
    pub buffers: usize,
    pub spans: u64,
    pub cells: u64,
    /// Zero leaves a Snappy buffer whose fragments are not independent to one thread block.
    pub window_cells: u64,
}

impl Spread {
    /// The quickest choice for `jobs`, heaviest first, that fits `scratch_bytes`.
    pub fn choose<'a>(
        codec: Codec,
        jobs: impl Iterator<Item = &'a Job>,
        total_weight: u64,
        capacity: Capacity,
        scratch_bytes: u64,
    ) -> Self {
        let blocks = f64::from(capacity.blocks);
        let (mut jobs, mut whole_work) = (jobs.peekable(), total_weight as f64);
        let whole_time = |work: f64, heaviest: Option<&Job>| {
            (work / blocks).max(heaviest.map_or(0.0, |job| weight(codec, job).into()))
        };

        let mut best = (Self::default(), whole_time(whole_work, jobs.peek().copied()));
        let mut split = Self::default();
        // Hadoop's frames are only followed from the start.
        while let Some(job) =
            jobs.next_if(|job| codec != Codec::Lz4Hadoop && weight(codec, job) > span_bytes(codec))
        {
            whole_work -= f64::from(weight(codec, job));
            split.buffers += 1;
            split.spans += u64::from(span_count(codec, job));
            split.cells += cell_count(job);
            let listed = Bump::size_of::<SplitPlace>(split.buffers as u64)
                + Bump::size_of::<Span>(split.spans);
            let Some(room) = scratch_bytes.checked_sub(listed) else { break };
            let windows = split.fit_windows(room, capacity);
            // Each window ends with the card waiting for its last spans.
            let time_in = |windows: u64| {
                split.cells as f64 / blocks + windows as f64 * f64::from(span_bytes(codec)) / 2.0
            };
            let split_time = match (codec, windows) {
                (Codec::Snappy, _) => FRAGMENTS_COST * time_in(1),
                (_, Some(windows)) => SPLIT_COST * time_in(windows),
                (_, None) => break,
            };
            if codec == Codec::Snappy && windows.is_none_or(|windows| windows > MAX_SPARE_WINDOWS) {
                split.window_cells = 0;
            }
            let time = split_time + whole_time(whole_work, jobs.peek().copied());
            if time < best.1 {
                best = (split, time);
            }
        }
        best.0
    }

    /// Sizes the window for `room_bytes`, and says how many there are; `None` if no tile fits.
    fn fit_windows(&mut self, room_bytes: u64, capacity: Capacity) -> Option<u64> {
        let (tile, room) = (u64::from(RESOLVE_TILE_CELLS), room_bytes / size_of::<u32>() as u64);
        let largest = room.min(WINDOW_CELLS_PER_BLOCK * u64::from(capacity.blocks)) / tile * tile;
        let windows = (largest > 0).then(|| self.cells.div_ceil(largest))?;
        self.window_cells = self.cells.div_ceil(windows).next_multiple_of(tile);
        Some(windows)
    }
}
