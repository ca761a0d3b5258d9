// What all containers need, and the chunks that the reader's decompressors take.
#include "pack/container.cuh"

/// Starts an operation: clears its state, and writes the header or compares it.
DEVICE_INLINE void begin(const BeginArgs& args, NoShared&) {
  const u32 i = threadIdx.x;
  if (i == 0) *args.state = PackState{};
  __syncthreads();
  if (8 * i >= args.header_bits) return;
  const u8 byte = args.header[i / 4] >> 8 * (i % 4);
  if (args.writes)
    args.container[i] = byte;
  else if ((args.container[i] ^ byte) & low_bits(min(args.header_bits - 8 * i, 8u)))
    fail(args.state, Fault::BadHeader, 0);
}

/// Checks a chunk's CRC, and gives it to its job. A raw one is copied, and its job left empty.
DEVICE_INLINE void list(const ChunkArgs& args, ChunkCrc& crc) {
  const RawChunk raw = raw_chunk(args, blockIdx.x, kByteChunkBytes);
  const StoredChunk stored = find_chunk(args, raw);
  if (stored.bytes == 0) return;
  const u32 words = 4 * stored.vectors();
  const uint4& trailer = stored.trailer;
  const auto trailing = [&](u32 i) {
    return i == 0 ? trailer.x : i == 1 ? trailer.y : i == 2 ? trailer.z : trailer.w;
  };
  // Asked once, so that the loop's loads overlap.
  if (misalignment(stored.data, 4) == 0)
    crc.block_sum(words + 4, [&](u32 i) {
      const u32 word = reinterpret_cast<const u32*>(stored.data)[min(i, words - 1)];
      return i < words ? word : trailing(i - words);
    });
  else
    crc.block_sum(words + 4, [&](u32 i) {
      return i < words ? load_word(stored.data + 4 * i) : trailing(i - words);
    });
  __syncthreads();
  if (stored.bytes == raw.bytes) {
    group_copy<kThreads>(threadIdx.x, raw.data, stored.data, raw.bytes);
  } else if (threadIdx.x == 0) {
    Job& job = reinterpret_cast<Job*>(args.work)[blockIdx.x];
    job.input = const_cast<u8*>(stored.data);
    job.input_bytes = stored.bytes;
    job.output = raw.data;
    job.capacity = raw.bytes;
  }
  block_judge(args, stored, crc, true);
}

/// Each job that was not left empty has to have filled its chunk.
DEVICE_INLINE void judge(const JudgeArgs& args, NoShared&) {
  const u32 place = blockIdx.x * kThreads + threadIdx.x;
  if (place >= args.count) return;
  const Job job = reinterpret_cast<const Job*>(args.jobs)[place];
  const Outcome outcome = reinterpret_cast<const Outcome*>(args.outcomes)[place];
  if (job.input_bytes > 0 && (outcome.fault || outcome.written != job.capacity))
    fail(args.state, Fault::Corrupt, args.first_chunk + place);
}

/// For a part of a chunk. Unlike the driver's copies, it does not care where the memory is.
DEVICE_INLINE void copy(const CopyArgs& args, NoShared&) {
  group_copy<kThreads>(threadIdx.x, args.to, args.from, args.bytes);
}

KERNEL(pack_begin, 1, begin)
KERNEL(pack_list, 6, list)
KERNEL(pack_judge, 4, judge)
KERNEL(pack_copy, 1, copy)
