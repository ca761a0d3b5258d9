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
    const u32 largest = warp_max(max(result.counts[0] * kMaxFseSymbols + lane_id(),
                                     result.counts[1] * kMaxFseSymbols + lane_id() + kWarpLanes));
    const i32 count = largest / kMaxFseSymbols, taken = min(excess, max(count / 8, 1));
    result.set(largest % kMaxFseSymbols, count - taken);
    excess -= taken;
  }
  return result;
}

struct FseEncoder {
  static constexpr u32 kMaxStates = 512;

  struct alignas(8) Symbol {
    u16 count;      // Its states. The decoder's ranks for them run from this to twice this.
    u16 first;      // Where they start in `states`.
    u16 bits;       // The bits that a state sheds to become one of those ranks.
    u16 threshold;  // A state below this sheds a bit less.
  };

  u32 accuracy_log;
  Symbol symbols[kMaxFseSymbols];
  u16 states[kMaxStates];
  u16 inverse[kMaxStates];  // Each state's index in `states`.
  FseScratch scratch;

  /// One warp calls, and is synchronised last.
  DEVICE_INLINE void warp_build(const Distribution& distribution) {
    const u32 size = 1 << distribution.accuracy_log;
    if (lane_id() == 0) accuracy_log = distribution.accuracy_log;
    u32 placed = 0;
#pragma unroll
    for (u32 half = 0; half < 2; half++) {
      const u32 count = distribution.counts[half] == kLessThanOne ? 1 : distribution.counts[half];
      const u32 end = placed + warp_inclusive_scan(count);
      const u32 bits = distribution.accuracy_log - highest_bit(count | 1);
      symbols[half * kWarpLanes + lane_id()] = {u16(count), u16(end - count), u16(bits),
                                                u16(count << bits)};
      placed = warp_broadcast(end, kWarpLanes - 1);
    }
    __syncwarp();
    warp_build_fse(inverse, scratch, distribution, [&](u32 symbol, u32 rank) {
      return symbols[symbol].first + rank - symbols[symbol].count;
    });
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
  DEVICE_INLINE u32 start(u32 symbol) const { return states[symbols[symbol].first]; }

  /// Returns the state of `symbol` from which the decoder comes to `state`, and gives the bits that
  /// it reads for that to a counter or a writer.
  template <class Stream>
  DEVICE_INLINE u32 encode(Stream& stream, u32 state, u32 symbol) const {
    const Symbol entry = symbols[symbol];
    const u32 bits = entry.bits - (state < entry.threshold);
    stream.put(state & low_bits(bits), bits);
    return states[entry.first + (state >> bits) - entry.count];
  }

  /// Gives the state from which the decoder starts to a counter or a writer.
  template <class Stream>
  DEVICE_INLINE void finish(Stream& stream, u32 state) const {
    stream.put(state & low_bits(accuracy_log), accuracy_log);
  }
};
