// Decodes literals sections (RFC 8878, 3.1.1.3.1) ahead of execution, one lane a Huffman stream,
// and parks them in the output (see frames.cuh).
#pragma once

#include "lz/spans.cuh"
#include "zstd/frames.cuh"
#include "zstd/huffman.cuh"

constexpr u32 kStreamsPerBlock = 4;
constexpr u32 kLiteralJobs = kWarpLanes / kStreamsPerBlock;
constexpr u32 kLiteralsPerFetch = 192;

struct LiteralShared {
  using Streams = BackwardStreams<kWarpLanes, 288>;
  // The last four literals are cut from a window of 64 bits.
  static_assert(Streams::kReachBits >= (kLiteralsPerFetch - 4) * kMaxHuffmanBits + 64);

  HuffmanTable tables[kLiteralJobs];
  Streams streams;
  HuffmanScratch scratch[kLiteralJobs];
  // What each lane decoded since the last fetch, and where it goes.
  u32 decoded[kWarpLanes][kLiteralsPerFetch / 4 + 1];
  u8* outputs[kWarpLanes];
  u32 counts[kWarpLanes];
  bool has_table[kLiteralJobs];
};

struct LiteralStream {
  Bytes bytes;
  u8* output;
  u32 left;
  i32 bits_left;
};

/// Finds stream `index` of a Huffman-coded section. A single stream is number 0.
DEVICE_INLINE bool thread_find_stream(const CodecBuffer& buffer, const ZstdBlock& block, u32 index,
                                      LiteralStream& stream) {
  constexpr u32 kJumpTableBytes = 6;
  const Bytes in = input_of(buffer);
  u32 begin = block.literals_at, end = block.literals_end, first = 0, count = block.literal_count;
  if (block.tree_at == begin) begin += tree_description_bytes(in.byte(begin));
  if (block.literals_kind == ZstdLiteralsKind::FourStreams) {
    const u32 jump_table = begin, share = divide_up(count, kStreamsPerBlock);
    const auto size_of = [&](u32 i) -> u32 { return u16(in.word(jump_table + 2 * i)); };
    begin += kJumpTableBytes;
    for (u32 i = 0; i < index; i++) begin += size_of(i);
    if (index < kStreamsPerBlock - 1) end = begin + size_of(index);
    if ((kStreamsPerBlock - 1) * share > count) return false;
    first = index * share;
    count = min(share, count - first);
  } else if (index > 0) {
    return true;
  }
  if (begin >= end || end > block.literals_end) return false;
  const Bytes bytes = {in.data + begin, end - begin};
  stream = {bytes, global(buffer.output) + block.parked_at + first, count, stream_bits(bytes)};
  return stream.bits_left >= 0;
}

/// Decodes `count` literals, at most four, into one word. `at_bit` is relative to `words`.
DEVICE_INLINE u32 decode_literals(const HuffmanTable& table, const u32* words, u32& at_bit,
                                  u32 count) {
  const u64 window = bits_below(words, at_bit);
  u32 high = window >> 32, low = window, literals = 0, sum = 0;
#pragma unroll
  for (u32 i = 0; i < count; i++) {
    const u32 entry = table[high >> (32 - kMaxHuffmanBits)];
    literals |= entry >> 8 << 8 * i;
    // A funnel shift reads only the length from the entry.
    high = __funnelshift_l(low, high, entry);
    low = __funnelshift_l(0, low, entry);
    sum += entry;
  }
  at_bit -= u8(sum);
  return literals;
}

DEVICE_INLINE void thread_decode_fetched(LiteralShared& shared, LiteralStream& stream,
                                         i32 base_bit) {
  const u32 lane = threadIdx.x, count = min(stream.left, kLiteralsPerFetch);
  const HuffmanTable& table = shared.tables[lane / kStreamsPerBlock];
  const u32* words = shared.streams.words[lane];
  u32 at_bit = stream.bits_left - base_bit;
#pragma unroll 4
  for (u32 i = 0; i < count / 4; i++)
    shared.decoded[lane][i] = decode_literals(table, words, at_bit, 4);
  if (count % 4) shared.decoded[lane][count / 4] = decode_literals(table, words, at_bit, count % 4);
  shared.outputs[lane] = stream.output;
  shared.counts[lane] = count;
  stream.output += count;
  stream.left -= count;
  stream.bits_left = base_bit + at_bit;
}

DEVICE_INLINE void block_park_decoded(const LiteralShared& shared) {
  for (u32 stream = warp_id(); stream < kWarpLanes; stream += kWarps) {
    const u8* from = reinterpret_cast<const u8*>(shared.decoded[stream]);
    u8* to = shared.outputs[stream];
    const u32 count = shared.counts[stream];
#pragma unroll
    for (u32 i = lane_id(); i < kLiteralsPerFetch; i += kWarpLanes)
      if (i < count) to[i] = from[i];
  }
}

/// Parks the literals of `job(0)` to `job(count - 1)`, and reports faults to their buffers. A job
/// with none to park is passed over. All threads call; a barrier comes last.
template <class Job>
DEVICE_INLINE void block_park_literals(LiteralShared& shared, const CodecBuffer* buffers, u32 count,
                                       Job job) {
  for (u32 index = warp_id(); index < count; index += kWarps) {
    const ZstdBlock& block = job(index);
    const CodecBuffer& buffer = buffers[block.buffer];
    bool has_table = false;
    if (parks_literals(block) && block.literals_kind == ZstdLiteralsKind::Rle) {
      const u8 literal = buffer.input[block.literals_at];
      for (u32 i = lane_id(); i < block.literal_count; i += kWarpLanes)
        buffer.output[block.parked_at + i] = literal;
    } else if (parks_literals(block)) {
      has_table = warp_build_huffman(shared.tables[index], shared.scratch[index], input_of(buffer),
                                     block.tree_at);
      if (lane_id() == 0) report(buffer.outcome->fault, unless(has_table, Fault::BadCodeTable));
    }
    if (lane_id() == 0) shared.has_table[index] = has_table;
  }
  __syncthreads();

  const u32 lane = threadIdx.x, index = lane / kStreamsPerBlock;
  const bool has_job = index < count && shared.has_table[index];
  LiteralStream stream = {};
  const bool found = !has_job || thread_find_stream(buffers[job(index).buffer], job(index),
                                                    lane % kStreamsPerBlock, stream);
  if (!found) stream = {};

  for (bool any_decoded = false;; any_decoded = true) {
    i32 base_bit = 0;
    if (lane < kWarpLanes)
      base_bit = shared.streams.thread_request(lane, stream.left ? stream.bytes : Bytes{},
                                               stream.bits_left);
    const bool any_left = __syncthreads_or(stream.left > 0);
    if (any_left) shared.streams.block_fetch();
    if (any_decoded) block_park_decoded(shared);
    __syncthreads();
    if (!any_left) break;
    if (lane < kWarpLanes) thread_decode_fetched(shared, stream, base_bit);
  }
  if (has_job)
    report(buffers[job(index).buffer].outcome->fault,
           unless(found && stream.bits_left == 0, Fault::BadBitstream));
  __syncthreads();
}
