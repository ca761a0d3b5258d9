// Finite State Entropy tables (RFC 8878, 4.1), each built by one warp.
#pragma once

#include "common/bytes.cuh"
#include "common/collectives.cuh"

constexpr u32 kMaxFseSymbols = 2 * kWarpLanes;
constexpr i32 kLessThanOne = -1;

/// Normalised symbol counts. A lane holds those of its own number and of the one 32 above.
struct Distribution {
  u32 accuracy_log;
  i32 counts[2];

  DEVICE_INLINE void set(u32 symbol, i32 count) {
    if (symbol == lane_id()) counts[0] = count;
    if (symbol == lane_id() + kWarpLanes) counts[1] = count;
  }
};

/// Reads bits upwards, with one word's loads for many fields.
struct BitReader {
  Bytes in;
  u32 at;
  u64 buffer = 0;
  u32 buffered = 0;

  DEVICE_INLINE u32 peek() {
    if (buffered < 32) buffer |= u64(in.word(at)) << buffered, at += 4, buffered += 32;
    return buffer;
  }
  /// Requires `count <= 32`, and a `peek` since the last call.
  DEVICE_INLINE void skip(u32 count) { buffer >>= count, buffered -= count; }
  DEVICE_INLINE u32 take(u32 count) {
    const u32 bits = peek() & low_bits(count);
    skip(count);
    return bits;
  }
  /// The first byte of which no bit has been passed.
  DEVICE_INLINE u32 end() const { return at - buffered / 8; }
};

/// Reads an FSE table description and moves `at` past it. Any thread may call alone.
DEVICE_INLINE bool read_distribution(Bytes in, u32& at, u32 max_log, u32 symbols,
                                     Distribution& distribution) {
  constexpr u32 kMinAccuracyLog = 5;
  BitReader reader = {in, at};
  distribution = {kMinAccuracyLog + reader.take(4)};
  if (distribution.accuracy_log > max_log) return false;
  for (u32 symbol = 0, remaining = 1 << distribution.accuracy_log; remaining > 0; symbol++) {
    if (symbol >= symbols) return false;
    // The value is at most remaining + 1. Small ones take a bit less, from the unused codes.
    const u32 bits = reader.peek(), width = highest_bit(remaining + 1) + 1;
    const u32 unused = low_bits(width) - (remaining + 1);
    u32 value = bits & low_bits(width - 1);
    const bool is_small = value < unused;
    if (!is_small && bits >> (width - 1) & 1) value += (1 << (width - 1)) - unused;
    reader.skip(width - is_small);
    const i32 count = i32(value) - 1;
    distribution.set(symbol, count);
    remaining -= count == kLessThanOne ? 1 : count;
    for (u32 zeros = count == 0 ? 3 : 0; zeros == 3 && symbol < symbols;)
      symbol += zeros = reader.take(2);
  }
  at = reader.end();
  return at <= in.size;
}

struct FseScratch {
  u16 first_cell[kMaxFseSymbols];
  u16 next_rank[kMaxFseSymbols];
};

// A state's transition is kept as its *rank*: the symbol's count plus the number of that symbol's
// earlier states. Shifting the rank up to the table size gives `Baseline`, and the shift is
// `Number_of_Bits`. States keep that top bit, so they run from the table size to twice that.
constexpr u32 kRankBits = 10;

DEVICE_INLINE u32 transition_bits(u32 rank, u32 accuracy_log) {
  return __clz(rank) - (31 - accuracy_log);
}

/// The next state, from the lowest `count` of `bits`.
DEVICE_INLINE u32 next_state(u32 rank, u32 count, u32 bits) {
  return rank << count | (bits & low_bits(count));
}

/// Fills `table` with `describe(symbol, rank)` for each state.
template <class Entry, class Describe>
DEVICE_INLINE void warp_build_fse(Entry* table, FseScratch& scratch,
                                  const Distribution& distribution, Describe describe) {
  const u32 size = 1 << distribution.accuracy_log, lane = lane_id();
  u32 spread = 0, spread_end = size;
#pragma unroll
  for (u32 half = 0; half < 2; half++) {
    const u32 symbol = half * kWarpLanes + lane, cells = max(distribution.counts[half], 0);
    const bool is_rare = distribution.counts[half] == kLessThanOne;
    const u32 rare = __ballot_sync(kFullWarp, is_rare), end = spread + warp_inclusive_scan(cells);
    if (is_rare) table[spread_end - 1 - __popc(rare & lanes_below())] = symbol;
    scratch.first_cell[symbol] = end - cells;
    scratch.next_rank[symbol] = max(cells, 1u);
    spread = __shfl_sync(kFullWarp, end, kWarpLanes - 1);
    spread_end -= __popc(rare);
  }
  __syncwarp();

  const u32 step = size / 2 + size / 8 + 3;
  for (u32 first = 0, placed = 0; first < size; first += kWarpLanes) {
    const u32 state = (first + lane) * step & (size - 1);
    const bool is_free = first + lane < size && state < spread_end;
    const u32 free = __ballot_sync(kFullWarp, is_free),
              cell = placed + __popc(free & lanes_below());
    if (is_free)
      table[state] =
          last_at_most(cell, kMaxFseSymbols, [&](u32 i) -> u32 { return scratch.first_cell[i]; });
    placed += __popc(free);
  }
  __syncwarp();

  for (u32 first = 0; first < size; first += kWarpLanes) {
    const bool exists = first + lane < size;
    const u32 symbol = exists ? table[first + lane] : 0;
    const u32 rank = warp_take_ticket(scratch.next_rank, symbol, exists);
    if (exists) table[first + lane] = describe(symbol, rank);
  }
  __syncwarp();
}
