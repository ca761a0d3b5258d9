//! The launches for a container.

use std::ops::Range;

use bytemuck::Zeroable;
use pagelift::DeviceSpan;
use pagelift::internal::ListedBatch;
use pagelift_device::Device;

use super::{Operation, STATE_BYTES};
use crate::abi::kernel::*;
use crate::abi::{
    BYTE_CHUNK_BYTES, ChunkArgs, CopyArgs, ENTROPY_BLOCKS_PER_MULTIPROCESSOR, HEADER_BYTES,
    JudgeArgs, Kernel, LZ_BLOCKS_PER_MULTIPROCESSOR, PACKED_SCHEMES, Ptr, SAMPLED_SCHEME,
    SLOT_BYTES, WORKSPACE_BYTES,
};
use crate::cpu::{Tuning, byte_codec};
use crate::error::Result;
use crate::format::container::Container;
use crate::format::{Codec, Passes, steps};

/// One for each thread of a block.
const JUDGED_PER_BLOCK: u64 = pagelift_device::abi::BLOCK_THREADS as u64;
/// More at once would not be faster.
const MAX_LISTED_CHUNKS: u64 = 1 << 16;

fn by_width(container: &Container, kernels: [Kernel<ChunkArgs>; 4]) -> Kernel<ChunkArgs> {
    kernels[container.element_type.bytes().ilog2() as usize]
}

/// The level of zstd and of deflate whose ratio the kernels come near.
pub const KERNEL_LEVEL: u32 = 1;

/// `None` if only the CPU's library has the level.
pub fn compressor(container: &Container, tuning: Tuning) -> Option<Kernel<ChunkArgs>> {
    match container.codec {
        _ if tuning.level.is_some_and(|level| level != KERNEL_LEVEL) => None,
        Codec::Zstd => Some(zstd_pack),
        Codec::Deflate => Some(deflate_pack),
        Codec::Lz4 => Some(lz4_pack),
        Codec::Snappy => Some(snappy_pack),
        Codec::Cascaded => Some(by_width(
            container,
            [cascaded_pack_8, cascaded_pack_16, cascaded_pack_32, cascaded_pack_64],
        )),
        Codec::Bitplane => Some(by_width(
            container,
            [bitplane_pack_8, bitplane_pack_16, bitplane_pack_32, bitplane_pack_64],
        )),
        _ => None,
    }
}

/// `None` if the reader's kernels decompress it.
fn decompressor(container: &Container) -> Option<Kernel<ChunkArgs>> {
    match container.codec {
        Codec::Cascaded => Some(by_width(
            container,
            [cascaded_unpack_8, cascaded_unpack_16, cascaded_unpack_32, cascaded_unpack_64],
        )),
        Codec::Bitplane => Some(by_width(
            container,
            [bitplane_unpack_8, bitplane_unpack_16, bitplane_unpack_32, bitplane_unpack_64],
        )),
        _ => None,
    }
}

fn listed(container: &Container, count: u64) -> ListedBatch {
    ListedBatch {
        codec: byte_codec(container.codec),
        count: count as u32,
        capacity: BYTE_CHUNK_BYTES,
    }
}

/// The most thread blocks that compress bytes at once, and the scratch of each.
fn slots(device: &dyn Device, container: &Container) -> (u64, u64) {
    let (blocks, bytes) = match container.codec {
        Codec::Zstd | Codec::Deflate => {
            (ENTROPY_BLOCKS_PER_MULTIPROCESSOR, SLOT_BYTES + WORKSPACE_BYTES)
        }
        _ => (LZ_BLOCKS_PER_MULTIPROCESSOR, SLOT_BYTES),
    };
    ((device.multiprocessors() * blocks).into(), bytes.into())
}

/// For either direction, with up to `chunks` in work at once. A decompressor's first chunk of it
/// is for one that is only wanted in part.
pub fn scratch_bytes(
    device: &dyn Device,
    container: &Container,
    tuning: Tuning,
    chunks: u64,
) -> u64 {
    let chunks = chunks.min(container.chunk_count()).max(1);
    if container.is_numeric() {
        return STATE_BYTES + container.chunk_bytes();
    }
    let (most_slots, slot_bytes) = slots(device, container);
    let compressing =
        compressor(container, tuning).map_or(0, |_| chunks.min(most_slots) * slot_bytes);
    let decompressing =
        container.chunk_bytes() + listed(container, chunks.min(MAX_LISTED_CHUNKS)).scratch_bytes();
    STATE_BYTES + decompressing.max(compressing)
}

impl Operation {
    fn chunk_args(
        &self,
        container: &Container,
        packed: DeviceSpan,
        chunks: &Range<u64>,
        raw: u64,
    ) -> ChunkArgs {
        ChunkArgs {
            container: Ptr::at(packed.address()),
            container_bytes: packed.len(),
            chunks_start: container.chunks_start(),
            raw: Ptr::at(raw),
            raw_bytes: container.raw_range(chunks).count() as u64,
            state: self.state,
            first_chunk: chunks.start as u32,
            chunk_count: (chunks.end - chunks.start) as u32,
            number: container.element_type.number(),
            exponent: container.rounding_exponent(),
            ..Zeroable::zeroed()
        }
    }

    /// `packed` has the container's `max_bytes`, and `kernel` is its compressor.
    pub unsafe fn compress_chunks(
        &self,
        container: &Container,
        kernel: Kernel<ChunkArgs>,
        passes: Option<Passes>,
        raw: u64,
        packed: DeviceSpan,
    ) -> Result<()> {
        let count = container.chunk_count();
        let blocks = if container.is_numeric() {
            count
        } else {
            let (most_slots, slot_bytes) = slots(&*self.device, container);
            count.min(most_slots).min(self.room.len() / slot_bytes)
        };
        let args = ChunkArgs {
            work: Ptr::at(self.room.address()),
            stride: blocks as u32,
            scheme: passes.map_or(SAMPLED_SCHEME, Passes::scheme),
            ..self.chunk_args(container, packed, &(0..count), raw)
        };
        // SAFETY: `packed` has room for any outcome, and the scratch has a slot for each block.
        unsafe {
            self.begin(packed.address(), container.header(), 8 * HEADER_BYTES, true)?;
            if container.codec == Codec::Cascaded && passes.is_none() {
                let sampler = by_width(
                    container,
                    [cascaded_sample_8, cascaded_sample_16, cascaded_sample_32, cascaded_sample_64],
                );
                let (samples, stride) = container.sample();
                self.launch(
                    sampler,
                    samples * u64::from(PACKED_SCHEMES),
                    &ChunkArgs { stride: stride as u32, ..args },
                )?;
            }
            Ok(self.launch(kernel, blocks, &args)?)
        }
    }

    /// `packed` has at least the container's index, and `raw` room for the elements.
    pub unsafe fn decompress_chunks(
        &self,
        container: &Container,
        packed: DeviceSpan,
        elements: &Range<u64>,
        raw: u64,
    ) -> Result<()> {
        // SAFETY: `packed` holds the index, `raw` has room for the elements, and the scratch starts
        // with room for one chunk.
        unsafe {
            self.begin(packed.address(), container.header(), 8 * HEADER_BYTES, false)?;
            for piece in container.pieces(elements) {
                let (to, spare) = (raw + piece.output.start, self.room.address());
                self.decompress_whole(
                    container,
                    packed,
                    &piece.chunks,
                    if piece.is_whole { to } else { spare },
                )?;
                let part = CopyArgs {
                    to: Ptr::at(to),
                    from: Ptr::at(spare + piece.skipped),
                    bytes: piece.output.count() as u64,
                };
                self.launch(pack_copy, (!piece.is_whole).into(), &part)?;
            }
        }
        Ok(())
    }

    unsafe fn decompress_whole(
        &self,
        container: &Container,
        packed: DeviceSpan,
        chunks: &Range<u64>,
        raw: u64,
    ) -> pagelift::Result<()> {
        if let Some(kernel) = decompressor(container) {
            // SAFETY: `packed` holds the index, and `raw` has room for these chunks.
            return unsafe {
                self.launch(
                    kernel,
                    chunks.end - chunks.start,
                    &self.chunk_args(container, packed, chunks, raw),
                )
            };
        }
        let scratch = self.room.slice(container.chunk_bytes()..self.room.len());
        let [fixed, with_one] = [0, 1].map(|count| listed(container, count).scratch_bytes());
        for round in steps(
            chunks.clone(),
            ((scratch.len() - fixed) / (with_one - fixed)).min(MAX_LISTED_CHUNKS),
        ) {
            let args = self.chunk_args(
                container,
                packed,
                &round,
                raw + (round.start - chunks.start) * container.chunk_bytes(),
            );
            let (count, mut jobs) = (round.count() as u64, Ptr::NULL);
            // SAFETY: the round fits the scratch, and `raw` has room for its chunks.
            unsafe {
                let outcomes = listed(container, count).launch(
                    &*self.device,
                    scratch.address(),
                    &self.stream,
                    |address| {
                        jobs = Ptr::at(address);
                        self.launch(pack_list, count, &ChunkArgs { work: jobs, ..args })
                    },
                )?;
                let judged = JudgeArgs {
                    jobs,
                    outcomes: Ptr::at(outcomes),
                    state: self.state,
                    first_chunk: args.first_chunk,
                    count: args.chunk_count,
                };
                self.launch(pack_judge, count.div_ceil(JUDGED_PER_BLOCK), &judged)?;
            }
        }
        Ok(())
    }
}
