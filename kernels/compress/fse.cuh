// Encodes with Finite State Entropy (RFC 8878, 4.1). One warp builds each table, as the inverse of
// the decoder's. As there, a state runs from the table's size to twice that.
#pragma once

#include "common/reductions.cuh"
#include "compress/bits.cuh"
#include "zstd/fse.cuh"

/// A table's description, or a Huffman tree's, on its way to the slot.
struct TableDescription {
  // The longest is that of 255 weights with 6 bits each, after their table.
  static constexpr u32 kWords = 2 * kWarpLanes;
  u32 words[kWords];
  u32 bytes;

  /// One warp calls, and is synchronised last.
  DEVICE_INLINE void warp_clear() {
    __syncwarp();
    words[lane_id()] = words[lane_id() + kWarpLanes] = 0;
    if (lane_id() == 0) bytes = 0;
    __syncwarp();
  }

  /// Pads what a writer has added to whole bytes. One thread calls.
  DEVICE_INLINE void close(StreamBitWriter& writer) {
    writer.finish();
    bytes = 4 * u32(writer.word - words) + divide_up(writer.pending_bits, 8);
  }

  /// Copies the description to byte `at` of a cleared slot. All threads call. No barrier.
  DEVICE_INLINE void block_put(u32* slot, u32 at) const {
    if (4 * threadIdx.x < bytes) put_field(slot, 8 * at + 32 * threadIdx.x, words[threadIdx.x]);
  }
};

/// The largest count times `kMaxFseSymbols`, plus its symbol. All lanes call and get the result.
DEVICE_INLINE u32 warp_largest(const Distribution& distribution) {
  const auto of = [&](u32 half) {
    return max(distribution.counts[half], 0) * kMaxFseSymbols + half * kWarpLanes + lane_id();
  };
  return warp_max(max(of(0), of(1)));
}

/// Scales the counts of `kMaxFseSymbols`, which add up to `total`, to a table in which each symbol
/// that occurs has a state. One warp calls, and each lane gets its own counts.
DEVICE_INLINE Distribution warp_normalize(const u32* counts, u32 total, u32 accuracy_log) {
  const u32 size = 1 << accuracy_log;
  const auto scaled = [&](u32 count) {
    return i32(count ? max((count * size + total / 2) / total, 1u) : 0);
  };
  Distribution result = {accuracy_log,
                         {scaled(counts[lane_id()]), scaled(counts[lane_id() + kWarpLanes])}};
  // The largest counts make up for the rounding, since a state more or less costs them least.
  for (i32 excess = warp_add(result.counts[0] + result.counts[1]) - size; excess != 0;) {
    const u32 largest = warp_largest(result);
    const i32 count = largest / kMaxFseSymbols, taken = min(excess, max(count / 8, 1));
    result.set(largest % kMaxFseSymbols, count - taken);
    excess -= taken;
  }
  return result;
}

struct FseEncoder {
  static constexpr u32 kMaxStates = 512;

  struct alignas(8) Symbol {
    // A state sheds bits to become one of the decoder's ranks for the symbol, which run from its
    // count of states to twice that. Added to the state, this has their number in its upper half.
    u32 shed;
    i16 to_index;  // Added to the rank, this is an index in `states`.
    u16 count;
  };

  u32 accuracy_log;
  u32 commonest;  // The symbol with the most states.
  Symbol symbols[kMaxFseSymbols];
  u16 states[kMaxStates];
  u16 inverse[kMaxStates];  // Each state's index in `states`.
  FseScratch scratch;

  /// One warp calls, and is synchronised last.
  DEVICE_INLINE void warp_build(const Distribution& distribution) {
    const u32 size = 1 << distribution.accuracy_log;
    const u32 largest = warp_largest(distribution);
    if (lane_id() == 0)
      accuracy_log = distribution.accuracy_log, commonest = largest % kMaxFseSymbols;
    u32 placed = 0;
#pragma unroll
    for (u32 half = 0; half < 2; half++) {
      const u32 count = distribution.counts[half] == kLessThanOne ? 1 : distribution.counts[half];
      const u32 end = placed + warp_inclusive_scan(count);
      const u32 bits = distribution.accuracy_log - highest_bit(count | 1);
      symbols[half * kWarpLanes + lane_id()] = {(bits << 16) - (count << bits),
                                                i16(end - 2 * count), u16(count)};
      placed = warp_broadcast(end, kWarpLanes - 1);
    }
    __syncwarp();
    warp_build_fse(inverse, scratch, distribution,
                   [&](u32 symbol, u32 rank) { return u32(symbols[symbol].to_index + i32(rank)); });
    for (u32 i = lane_id(); i < size; i += kWarpLanes) states[inverse[i]] = size + i;
    __syncwarp();
  }

  /// Appends the table's description (4.1.1). No count was `kLessThanOne`. One thread calls.
  DEVICE_INLINE void describe(TableDescription& description) const {
    constexpr u32 kMinAccuracyLog = 5, kMoreZeros = 3;
    StreamBitWriter writer = StreamBitWriter::at(description.words, 8 * description.bytes);
    writer.put(accuracy_log - kMinAccuracyLog, 4);
#pragma unroll 1
    for (u32 symbol = 0, remaining = 1 << accuracy_log; remaining > 0;) {
      const u32 count = symbols[symbol++].count, value = count + 1;
      // The codes that no value needs let the small values take a bit less.
      const u32 width = highest_bit(remaining + 1) + 1, unused = low_bits(width) - (remaining + 1);
      writer.put(value >> (width - 1) ? value + unused : value, width - (value < unused));
      remaining -= count;
      for (u32 zeros = count == 0 ? kMoreZeros : 0; zeros == kMoreZeros; symbol += zeros) {
        for (zeros = 0; zeros < kMoreZeros && symbols[symbol + zeros].count == 0;) zeros++;
        writer.put(zeros, 2);
      }
    }
    description.close(writer);
  }

  /// The state for the symbol that is decoded last. Of the symbol's states, it reads the most bits.
  DEVICE_INLINE u32 start(u32 symbol) const {
    return states[symbols[symbol].to_index + symbols[symbol].count];
  }

  /// Returns the state of `symbol` from which the decoder comes to `state`, and gives the bits that
  /// it reads for that to a counter or a writer.
  template <class Stream>
  DEVICE_INLINE u32 encode(Stream& stream, u32 state, u32 symbol) const {
    const Symbol entry = symbols[symbol];
    const u32 bits = (state + entry.shed) >> 16;
    stream.put(state & low_bits(bits), bits);
    return states[entry.to_index + i32(state >> bits)];
  }

  /// The same, for the state alone.
  DEVICE_INLINE u32 next(u32 state, u32 symbol) const {
    StreamBitCounter unused = {0};
    return encode(unused, state, symbol);
  }

  /// Gives the state from which the decoder starts to a counter or a writer.
  template <class Stream>
  DEVICE_INLINE void finish(Stream& stream, u32 state) const {
    stream.put(state & low_bits(accuracy_log), accuracy_log);
  }
};
