// The Huffman table of a literals section (RFC 8878, 4.2.1), built by one warp.
#pragma once

#include "zstd/backward_streams.cuh"
#include "zstd/fse.cuh"

constexpr u32 kMaxHuffmanBits = 11;
constexpr u32 kHuffmanSymbols = 256;
constexpr u32 kMaxWeightsLog = 6;
// A header byte from this value up counts weights of four bits each.
constexpr u32 kDirectWeights = 128;

/// Indexed by the next 11 bits: the symbol above its code's length.
using HuffmanTable = u16[1 << kMaxHuffmanBits];

struct HuffmanScratch {
  FseScratch fse;
  u16 weights_table[1 << kMaxWeightsLog];  // The weight above the rank.
  u32 weights_stream[kDirectWeights / 4 + 1];
  u8 weights[kHuffmanSymbols];
  u16 next_of_weight[kMaxHuffmanBits + 1];
};

DEVICE_INLINE u32 tree_description_bytes(u32 header) {
  return 1 + (header < kDirectWeights ? header : divide_up(header - (kDirectWeights - 1), 2));
}

/// Decodes the staged `weights_stream` with two states in turn. Returns the count of weights, or 0
/// on a fault.
DEVICE_INLINE u32 thread_decode_weights(HuffmanScratch& scratch, i32 bits_left, u32 log) {
  const auto advance = [&](u32 rank) {
    const u32 count = transition_bits(rank, log);
    bits_left -= count;
    return next_state(rank, count, peek_bits(scratch.weights_stream, max(bits_left, 0)));
  };
  const u16* table = scratch.weights_table - (1 << log);
  u32 state = advance(1), other = advance(1);
  if (bits_left < 0) return 0;
  // The last weight is implied, and the stream's end gives two.
  for (u32 count = 0; count + 2 < kHuffmanSymbols;) {
    const u32 entry = table[state];
    scratch.weights[count++] = entry >> kRankBits;
    state = other;
    other = advance(entry & low_bits(kRankBits));
    if (bits_left < 0) {
      scratch.weights[count++] = table[state] >> kRankBits;
      return count;
    }
  }
  return 0;
}

/// Reads the weights that a tree description lists. Returns their count, or 0 on a fault.
DEVICE_INLINE u32 warp_read_weights(HuffmanScratch& scratch, Bytes description) {
  const u32 header = description.byte(0);
  u32 count = 0;
  if (header >= kDirectWeights) {
    count = header - (kDirectWeights - 1);
    for (u32 i = lane_id(); i < count; i += kWarpLanes)
      scratch.weights[i] = description.byte(1 + i / 2) >> (i % 2 ? 0 : 4) & 15;
  } else {
    u32 at = 1;
    Distribution distribution;
    if (!read_distribution(description, at, kMaxWeightsLog, kMaxHuffmanBits + 1, distribution))
      return 0;
    const Bytes stream = description.from(at);
    static_assert(kDirectWeights == 4 * kWarpLanes);
    scratch.weights_stream[lane_id()] = stream.word(4 * lane_id());
    warp_build_fse(scratch.weights_table, scratch.fse, distribution,
                   [](u32 weight, u32 rank) { return weight << kRankBits | rank; });
    if (lane_id() == 0)
      count = thread_decode_weights(scratch, stream_bits(stream), distribution.accuracy_log);
  }
  __syncwarp();
  return __shfl_sync(kFullWarp, count, 0);
}

/// Builds `table` from the tree description at `at`.
DEVICE_INLINE bool warp_build_huffman(HuffmanTable& table, HuffmanScratch& scratch, Bytes in,
                                      u32 at) {
  const u32 lane = lane_id(), description_bytes = tree_description_bytes(in.byte(at));
  if (!in.holds(at, description_bytes)) return false;
  const u32 listed = warp_read_weights(scratch, {in.data + at, description_bytes});
  u32 space = 0;
  for (u32 i = lane; i < listed; i += kWarpLanes) space += (1u << scratch.weights[i]) / 2;
  space = warp_sum(space);
  if (space == 0 || space >= 1 << kMaxHuffmanBits) return false;
  // The last symbol takes the rest of the next power of two.
  const u32 max_bits = highest_bit(space) + 1, rest = (1 << max_bits) - space;
  if (rest & (rest - 1)) return false;
  if (lane == 0) scratch.weights[listed] = highest_bit(rest) + 1;
  const bool is_weight = lane <= kMaxHuffmanBits;
  if (is_weight) scratch.next_of_weight[lane] = 0;
  __syncwarp();

  // Codes go by rising weight, then by symbol. Count each weight, then deal out the entries.
  const auto weight_of = [&](u32 symbol) -> u32 {
    return symbol <= listed ? scratch.weights[symbol] : 0;
  };
  const auto entries_of = [&](u32 weight) {
    return (1u << weight) / 2 << (kMaxHuffmanBits - max_bits);
  };
  for (u32 first = 0; first <= listed; first += kWarpLanes)
    warp_take_ticket(scratch.next_of_weight, weight_of(first + lane), true);
  const u32 entries = is_weight ? scratch.next_of_weight[lane] * entries_of(lane) : 0;
  const u32 first_of_weight = warp_inclusive_scan(entries) - entries;
  if (is_weight) scratch.next_of_weight[lane] = 0;
  __syncwarp();
  for (u32 first = 0; first <= listed; first += kWarpLanes) {
    const u32 weight = weight_of(first + lane), mine = entries_of(weight);
    const u32 start = __shfl_sync(kFullWarp, first_of_weight, weight) +
                      mine * warp_take_ticket(scratch.next_of_weight, weight, true);
    const u32 entry = (first + lane) << 8 | (max_bits + 1 - weight);
    // A lane fills a few entries by itself; the warp shares the large ranges of short codes.
    for (u32 i = 0; mine < kWarpLanes && i < mine; i++) table[start + i] = entry;
    for (u32 large = __ballot_sync(kFullWarp, mine >= kWarpLanes); large; large &= large - 1) {
      const u32 owner = __ffs(large) - 1, value = __shfl_sync(kFullWarp, entry, owner);
      const u32 from = __shfl_sync(kFullWarp, start, owner),
                count = __shfl_sync(kFullWarp, mine, owner);
      for (u32 i = lane; i < count; i += kWarpLanes) table[from + i] = value;
    }
  }
  return true;
}
