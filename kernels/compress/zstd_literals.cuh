// Writes the literals section of a zstd block (RFC 8878, 3.1.1.3.1 and 4.2).
#pragma once

#include "compress/fse.cuh"
#include "compress/huffman.cuh"
#include "compress/listing.cuh"
#include "zstd/huffman.cuh"

/// `Literals_Block_Type`.
enum class LiteralsType : u32 { Raw, Rle, Compressed };

/// How a section is going to be written. Only `own_bit` differs between threads.
struct LiteralsPlan {
  LiteralsType type;
  u32 header_bytes;
  u32 bytes;    // The whole section's.
  u32 own_bit;  // Where this thread's codes start in the section.
};

struct LiteralsEncoder {
  static constexpr u32 kStreams = 4, kStreamThreads = kThreads / kStreams, kJumpTableBytes = 6;
  /// Fewer literals do not pay for a tree, and these are enough to fill every stream.
  static constexpr u32 kMinCodedLiterals = 64;
  /// Huffman codes take time to decode, so they have to save one byte in this many.
  static constexpr u32 kMinGain = 64;

  HuffmanBuilder builder;
  u32 counts[kByteValues];
  CodeWord codes[kByteValues];
  u32 weight_counts[kMaxFseSymbols];
  FseEncoder weights;
  TableDescription tree;            // It has no bytes if the format cannot describe the tree.
  u32 stream_starts[kStreams + 1];  // In bits, without the streams' padding.
  u32 partials[kWarps];

  /// Builds `codes` from `counts` if the literals may gain from them, and returns the type to try.
  /// All threads call after a barrier and get the result, and a barrier comes last.
  DEVICE_INLINE LiteralsType block_build(u32 literal_count) {
    if (__syncthreads_count(counts[threadIdx.x] > 0) == 1) return LiteralsType::Rle;
    if (literal_count < kMinCodedLiterals) return LiteralsType::Raw;
    builder.block_build(counts, kByteValues, kMaxHuffmanBits, CodeOrder::Zstd, codes);
    return LiteralsType::Compressed;
  }

  /// Fills `tree` (4.2.1). One warp calls, and a barrier has to follow.
  DEVICE_INLINE void warp_describe_tree() {
    u32 longest = 0, last = 0;
    for (u32 symbol = lane_id(); symbol < kByteValues; symbol += kWarpLanes) {
      longest = max(longest, u32(codes[symbol].bits));
      if (codes[symbol].bits) last = symbol;
    }
    // The last symbol's weight is implied.
    const u32 max_bits = warp_max(longest), listed = warp_max(last);
    const auto weight_of = [&](u32 symbol) -> u32 {
      return codes[symbol].bits ? max_bits + 1 - codes[symbol].bits : 0;
    };
    weight_counts[lane_id()] = weight_counts[lane_id() + kWarpLanes] = 0;
    tree.warp_clear();
    for (u32 symbol = lane_id(); symbol < listed; symbol += kWarpLanes)
      atomicAdd(&weight_counts[weight_of(symbol)], 1);
    __syncwarp();
    // The decoder finds the end by running out of bits, which a table of one weight never reads.
    if (__all_sync(kFullWarp, weight_counts[lane_id()] < listed)) {
      weights.warp_build(warp_normalize(weight_counts, listed, kMaxWeightsLog));
      if (lane_id() == 0) compress_weights(listed, weight_of);
      __syncwarp();
    }
    const u32 compressed_bytes = tree.bytes, direct_bytes = 1 + divide_up(listed, 2);
    const bool has_direct_form = listed <= kDirectWeights;
    if (compressed_bytes > 0 &&
        compressed_bytes <= (has_direct_form ? direct_bytes : kDirectWeights))
      return;
    tree.warp_clear();
    if (!has_direct_form) return;
    for (u32 symbol = lane_id(); symbol < listed; symbol += kWarpLanes)
      put_field(tree.words, 8 + 4 * (symbol ^ 1), weight_of(symbol));
    if (lane_id() == 0) {
      put_field(tree.words, 0, kDirectWeights - 1 + listed);
      tree.bytes = direct_bytes;
    }
  }

  /// Two states take the weights in turn (4.2.1.2). One thread calls.
  template <class Weight>
  DEVICE_INLINE void compress_weights(u32 listed, Weight weight_of) {
    tree.bytes = 1;
    weights.describe(tree);
    StreamBitWriter writer = StreamBitWriter::at(tree.words, 8 * tree.bytes);
    u32 second = weights.start(weight_of(listed - 1)), first = weights.start(weight_of(listed - 2));
#pragma unroll 1
    for (u32 symbol = listed - 2; symbol-- > 0;) {
      const u32 state = weights.encode(writer, second, weight_of(symbol));
      second = first;
      first = state;
    }
    weights.finish(writer, second);
    weights.finish(writer, first);
    writer.put(1, 1);
    tree.close(writer);
    put_field(tree.words, 0, tree.bytes - 1);
  }

  /// Gives this thread's share of its stream to a counter or a writer. A stream has its last
  /// literal first, and a set bit after its first.
  template <class Stream>
  DEVICE_INLINE void put_own(Stream& stream, const Listing& listing) const {
    const u32 count = listing.literal_count, rank = threadIdx.x % kStreamThreads;
    const ItemRange all =
        ItemRange::of(threadIdx.x / kStreamThreads, divide_up(count, kStreams), count);
    const u32 size = all.end - all.first;
    const ItemRange own = ItemRange::of(rank, divide_up(size, kStreamThreads), size);
#pragma unroll 4
    for (u32 i = own.first; i < own.end; i++) {
      const CodeWord code = codes[listing.literals[all.end - 1 - i]];
      stream.put(code.value, code.bits);
    }
    if (rank == kStreamThreads - 1) stream.put(1, 1);
  }

  DEVICE_INLINE u32 stream_bytes(u32 stream) const {
    return divide_up(stream_starts[stream + 1] - stream_starts[stream], 8);
  }

  /// Settles the section's type and size. All threads call after a barrier.
  DEVICE_INLINE LiteralsPlan block_plan(LiteralsType type, const Listing& listing) {
    const u32 count = listing.literal_count, plain_header = 1 + (count >= 32) + (count >= 4096);
    if (type == LiteralsType::Rle) return {type, plain_header, plain_header + 1, 0};
    const LiteralsPlan raw = {LiteralsType::Raw, plain_header, plain_header + count, 0};
    if (type == LiteralsType::Raw || tree.bytes == 0) return raw;

    StreamBitCounter own = {0};
    put_own(own, listing);
    const Scanned<u32> bits = block_scan(partials, own.bits);
    const u32 own_stream = threadIdx.x / kStreamThreads;
    if (threadIdx.x % kStreamThreads == 0) stream_starts[own_stream] = bits.before;
    if (threadIdx.x == 0) stream_starts[kStreams] = bits.total;
    __syncthreads();
    const u32 header_bytes = 3 + (count >= 1 << 10) + (count >= 1 << 14);
    LiteralsPlan plan = {type, header_bytes, header_bytes + tree.bytes + kJumpTableBytes, 0};
    for (u32 stream = 0; stream < kStreams; stream++) {
      if (stream == own_stream) plan.own_bit = 8 * plan.bytes + bits.before - stream_starts[stream];
      plan.bytes += stream_bytes(stream);
    }
    return plan.bytes + count / kMinGain < raw.bytes ? plan : raw;
  }

  /// Writes the section at byte `at` of a cleared slot. All threads call before anything else is
  /// written there, since whole bytes and parts of words must not be written at the same time.
  DEVICE_INLINE void block_put(const LiteralsPlan& plan, const Listing& listing, u32* slot,
                               u32 at) const {
    const u32 count = listing.literal_count, body = at + plan.header_bytes;
    if (plan.type != LiteralsType::Compressed) {
      group_copy<kThreads>(threadIdx.x, reinterpret_cast<u8*>(slot) + body, listing.literals,
                           plan.bytes - plan.header_bytes);
      __syncthreads();
      // `Size_Format` is one zero bit in a header of one byte, and otherwise 1 or 3.
      const u32 size =
          plan.header_bytes == 1 ? count << 1 : count << 2 | (2 * plan.header_bytes - 3);
      if (threadIdx.x == 0) put_field(slot, 8 * at, u32(plan.type) | size << 2);
      return;
    }
    if (threadIdx.x == 0) {
      const u32 size_format = plan.header_bytes - 2, size_bits = 6 + 4 * size_format;
      put_field(slot, 8 * at, u32(plan.type) | size_format << 2 | count << 4);
      put_field(slot, 8 * at + 4 + size_bits, plan.bytes - plan.header_bytes);
    }
    tree.block_put(slot, body);
    if (threadIdx.x < kStreams - 1)
      put_field(slot, 8 * (body + tree.bytes + 2 * threadIdx.x), stream_bytes(threadIdx.x));
    StreamBitWriter writer = StreamBitWriter::at(slot, 8 * at + plan.own_bit);
    put_own(writer, listing);
    writer.finish();
  }
};
