// The three alphabets of a sequences section, and their tables (RFC 8878, 3.1.1.3.2).
#pragma once

#include "zstd/frames.cuh"
#include "zstd/fse.cuh"

DEVICE_TABLE u8 kSymbolCounts[kAlphabets] = {36, 32, 53};
DEVICE_TABLE u8 kMaxAccuracyLogs[kAlphabets] = {9, 8, 9};
DEVICE_TABLE u8 kPredefinedLogs[kAlphabets] = {6, 5, 6};
// clang-format off
DEVICE_TABLE i16 kPredefinedCounts[kAlphabets][kMaxFseSymbols] = {
    {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1,
     -1, -1, -1, -1},
    {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1},
    {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
     1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1}};

// The length codes that have extra bits. Each smaller code stands for one length.
constexpr u32 kFirstWideLiteralCode = 16, kFirstWideMatchCode = 32;
DEVICE_TABLE u32 kLiteralBaselines[] = {16, 18, 20, 22, 24, 28, 32, 40, 48, 64, 128, 256, 512, 1024,
                                        2048, 4096, 8192, 16384, 32768, 65536};
DEVICE_TABLE u8 kLiteralExtraBits[] = {1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
DEVICE_TABLE u32 kMatchBaselines[] = {35, 37, 39, 41, 43, 47, 51, 59, 67, 83, 99, 131, 259, 515,
                                      1027, 2051, 4099, 8195, 16387, 32771, 65539};
DEVICE_TABLE u8 kMatchExtraBits[] = {1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
// clang-format on

struct CodeValue {
  u32 baseline;
  u32 extra_bits;
};

DEVICE_INLINE CodeValue code_value(u32 alphabet, u32 code) {
  if (alphabet == kOffsets) return {1u << code, code};
  if (alphabet == kLiteralLengths) {
    const u32 wide = code - kFirstWideLiteralCode;
    return code < kFirstWideLiteralCode
               ? CodeValue{code, 0}
               : CodeValue{kLiteralBaselines[wide], kLiteralExtraBits[wide]};
  }
  const u32 wide = code - kFirstWideMatchCode;
  return code < kFirstWideMatchCode ? CodeValue{code + kZstdMinMatchBytes, 0}
                                    : CodeValue{kMatchBaselines[wide], kMatchExtraBits[wide]};
}

/// Reads what `modes` puts at `at` for one alphabet, and moves past it.
DEVICE_INLINE bool read_table_description(Bytes in, u32& at, u32 modes, u32 alphabet,
                                          Distribution& distribution) {
  const TableMode mode = table_mode(modes, alphabet);
  if (mode == TableMode::Compressed)
    return read_distribution(in, at, kMaxAccuracyLogs[alphabet], kSymbolCounts[alphabet],
                             distribution);
  if (mode == TableMode::Rle) {
    const u32 symbol = in.byte(at++);
    distribution = {};
    distribution.set(symbol, 1);
    return symbol < kSymbolCounts[alphabet];
  }
  const i16* counts = kPredefinedCounts[alphabet];
  distribution = {kPredefinedLogs[alphabet], {counts[lane_id()], counts[lane_id() + kWarpLanes]}};
  return true;
}

/// Reads the descriptions after the modes byte at `at`, up to that of `last`, which it keeps.
DEVICE_INLINE bool read_table_descriptions(Bytes in, u32& at, u32 last,
                                           Distribution& distribution) {
  const u32 modes = in.byte(at++);
#pragma unroll 1
  for (u32 alphabet = 0; alphabet <= last; alphabet++)
    if (!read_table_description(in, at, modes, alphabet, distribution)) return false;
  return true;
}

/// An entry of a sequence table. Shifts read only the low bits of their operand, and the sum of
/// three entries has the sums of both bit counts, so most fields need no mask.
struct SequenceEntry {
  static constexpr u32 kBiasShift = 8, kTransitionShift = 16, kRankShift = 32 - kRankBits;
  u32 packed;

  static DEVICE_INLINE SequenceEntry describe(CodeValue value, u32 rank, u32 accuracy_log) {
    // Every baseline is at most 67 above a power of two, and at least one below it.
    const u32 bias = value.baseline + 1 - (1u << value.extra_bits);
    return {rank << kRankShift | transition_bits(rank, accuracy_log) << kTransitionShift |
            bias << kBiasShift | value.extra_bits};
  }

  DEVICE_INLINE u32 extra_bits() const { return packed % 64; }
  DEVICE_INLINE u32 state_bits() const { return (packed >> kTransitionShift) % 32; }
  /// Both take their bits from the top of `bits`.
  DEVICE_INLINE u32 value(u32 bits) const {
    return __funnelshift_l(bits, 1, packed) + u8(packed >> kBiasShift) - 1;
  }
  DEVICE_INLINE u32 next_state(u32 bits) const {
    return __funnelshift_l(bits, packed >> kRankShift, state_bits());
  }
};

/// An entry for a walk that needs no values: its rank, above the count of all bits that its state
/// consumes. It has half the size, and walks are limited by the room for their tables.
struct WalkEntry {
  static constexpr u32 kRankShift = 16 - kRankBits;
  u16 packed;

  static DEVICE_INLINE WalkEntry describe(CodeValue value, u32 rank, u32 accuracy_log) {
    return {u16(rank << kRankShift | (value.extra_bits + transition_bits(rank, accuracy_log)))};
  }
};

template <class Entry>
struct SequenceTables {
  // The largest tables of the three alphabets, end to end.
  static DEVICE_INLINE u32 start(u32 alphabet) {
    return alphabet == kOffsets ? 1024 : alphabet * 256;
  }
  decltype(Entry::packed) entries[512 + 512 + 256];
  u32 accuracy_logs[kAlphabets];

  /// Builds the table of one alphabet for `block`.
  DEVICE_INLINE bool warp_build(FseScratch& scratch, Bytes in, const ZstdBlock& block,
                                u32 alphabet) {
    u32 at = block.modes_at[alphabet];
    Distribution distribution;
    if (!read_table_descriptions(in, at, alphabet, distribution)) return false;
    if (lane_id() == 0) accuracy_logs[alphabet] = distribution.accuracy_log;
    warp_build_fse(entries + start(alphabet), scratch, distribution, [&](u32 code, u32 rank) {
      return Entry::describe(code_value(alphabet, code), rank, distribution.accuracy_log).packed;
    });
    return true;
  }

  /// The table of `alphabet`, to be indexed by a state with its top bit.
  DEVICE_INLINE const auto* by_state(u32 alphabet) const {
    return entries + start(alphabet) - (1 << accuracy_logs[alphabet]);
  }
};

/// The three states of a sequence decoder.
struct States {
  u32 literals, offset, match;

  DEVICE_INLINE u32 pack() const { return literals | offset << kRankBits | match << 2 * kRankBits; }
  static DEVICE_INLINE States unpack(u32 packed) {
    return {packed & low_bits(kRankBits), packed >> kRankBits & low_bits(kRankBits),
            packed >> 2 * kRankBits};
  }
};
