//! The scratch memory of one zstd buffer, from its size alone. The other codecs need none.

use super::Codec;
use crate::abi::Ptr;
use crate::abi::codec::{ZSTD_CHECKPOINT_SEQUENCES, ZSTD_MIN_MATCH_BYTES, ZstdBlock, ZstdCursor};
use crate::device::Bump;

/// Streams whose blocks are smaller than this on average are decoded in several rounds.
const SMALL_BLOCK_BYTES: u32 = 4 << 10;
const SPARE_BLOCKS: u32 = 2;
const CHECKPOINT_BYTES: u64 = 8;

#[derive(Debug, Clone, Copy, Default)]
pub struct Workspace {
    pub block_slots: u32,
    pub checkpoint_slots: u32,
}

impl Workspace {
    pub fn new(codec: Codec, capacity: u32) -> Self {
        if codec != Codec::Zstd {
            return Self::default();
        }
        let block_slots = capacity / SMALL_BLOCK_BYTES + SPARE_BLOCKS;
        // As many as the shortest sequences need, and one for each block's remainder.
        let checkpoint_slots =
            capacity / (ZSTD_MIN_MATCH_BYTES * ZSTD_CHECKPOINT_SEQUENCES) + block_slots;
        Self { block_slots, checkpoint_slots }
    }

    /// The buffer's own part.
    pub fn bytes(self) -> u64 {
        if self.block_slots == 0 {
            return 0;
        }
        let blocks = size_of::<ZstdCursor>() as u64
            + u64::from(self.block_slots) * size_of::<ZstdBlock>() as u64;
        Bump::size_of::<u8>(blocks + u64::from(self.checkpoint_slots) * CHECKPOINT_BYTES)
    }

    /// That, and the buffer's share of the two job lists.
    pub fn bytes_with_jobs(self) -> u64 {
        self.bytes() + 2 * Bump::size_of::<Ptr<ZstdBlock>>(self.block_slots.into())
    }
}
