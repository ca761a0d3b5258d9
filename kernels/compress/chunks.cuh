// The chunks of a batch. A thread block compresses each by itself, into a slot of the scratch.
#pragma once

#include "common/bytes.cuh"

struct BatchChunk {
  CompressBuffer& buffer;
  CompressChunk& record;
  u32 start;  // The chunk's offset in the buffer's input.
  Bytes in;
  u8* slot;

  DEVICE_INLINE bool is_last() const { return start + in.size == buffer.input_bytes; }
};

/// Chunk `index` of a buffer. Any thread may call alone.
DEVICE_INLINE BatchChunk chunk_of(const CompressArgs& args, CompressBuffer& buffer, u32 index) {
  const u32 start = index * kCompressChunkBytes;
  return {buffer,
          args.chunks[buffer.first_chunk + index],
          start,
          {global(buffer.input) + start, min(buffer.input_bytes - start, kCompressChunkBytes)},
          global(buffer.slots) + u64(index) * (kCompressChunkBytes + kCompressSlotMarginBytes)};
}

/// Chunk `number` of the whole batch. Any thread may call alone.
DEVICE_INLINE BatchChunk chunk_of(const CompressArgs& args, u32 number) {
  CompressBuffer& buffer = args.buffers[last_at_most(
      number, args.buffer_count, [&](u32 i) { return args.buffers[i].first_chunk; })];
  return chunk_of(args, buffer, number - buffer.first_chunk);
}

template <class CodecShared>
struct TakingShared {
  CodecShared codec;
  u32 taken;
};

/// Takes chunks of the batch until none is left, and records the `Coded` that
/// `compress(chunk, workspace)` gives for each. All threads call both.
template <class Compress>
DEVICE_INLINE void block_take_chunks(const CompressArgs& args, u32& taken, Compress compress) {
  u8* workspace = global(args.workspaces) + u64(blockIdx.x) * args.workspace_bytes;
  while (true) {
    if (threadIdx.x == 0) taken = atomicAdd(args.taken, 1u);
    __syncthreads();
    if (taken >= args.chunk_count) return;
    const BatchChunk chunk = chunk_of(args, taken);
    const auto coded = compress(chunk, workspace);
    if (threadIdx.x == 0) chunk.record = {0, coded.written, coded.parsed, 0, {0, 0}};
    __syncthreads();
  }
}
