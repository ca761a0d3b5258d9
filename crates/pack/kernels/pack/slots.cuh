// Runs one of the core's compressors on the chunks of a container.
#pragma once

#include "compress/sequences.cuh"
#include "pack/container.cuh"

static_assert(kByteChunkBytes == kCompressChunkBytes &&
              kSlotBytes >= kByteChunkBytes + 2 * kCompressSlotMarginBytes);
static_assert(kWorkspaceBytes == kCompressWorkspaceFactor * kByteChunkBytes &&
              kEntropyBlocksPerMultiprocessor == kCompressBlocksPerMultiprocessor);

template <class CodecShared>
union SlotShared {
  CodecShared codec;
  ChunkCrc crc;
};

/// Each of `stride` thread blocks has `scratch_bytes` that start with a slot, and takes chunks in
/// turn. All threads call, and they all call `compress(in, slot)` for a `Coded`.
template <class Shared, class Compress>
DEVICE_INLINE void block_pack_chunks(const ChunkArgs& args, Shared& shared, u32 scratch_bytes,
                                     Compress compress) {
  u8* slot = args.work + u64(blockIdx.x) * scratch_bytes;
  for (u32 place = blockIdx.x; place < args.chunk_count; place += args.stride) {
    const RawChunk raw = raw_chunk(args, place, kByteChunkBytes);
    const Coded coded = compress(Bytes{raw.data, raw.bytes}, slot);
    const u32 rest = raw.bytes - coded.parsed, bytes = coded.written + rest;
    if (bytes < raw.bytes)
      group_copy<kThreads>(threadIdx.x, slot + coded.written, raw.data + coded.parsed, rest);
    block_append(args, raw, reinterpret_cast<uint4*>(slot), bytes, shared.crc);
    __syncthreads();
  }
}
