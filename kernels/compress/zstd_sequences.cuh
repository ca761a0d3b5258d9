// Writes the sequences section of a zstd block (RFC 8878, 3.1.1.3.2).
#pragma once

#include "compress/fse_states.cuh"
#include "compress/listing.cuh"
#include "zstd/sequence_tables.cuh"

/// A sequence's three codes and their extra bits. It takes the place of its `ListedSequence`.
struct CodedSequence {
  static constexpr u32 kCodeBits = 6, kExtraShift = kAlphabets * kCodeBits;
  // The extra bits lie above the codes, below a set bit that marks their end. A literal length has
  // up to 15, a match within a stripe 12, and an offset 16.
  static_assert(kStripeBytes <= 8 << 10 && kExtraShift + 15 + 12 + 16 < 64);
  u64 packed;

  static DEVICE_INLINE CodedSequence of(u32 literals, u32 length, u32 offset_value) {
    const auto wide = [](u32 value, const auto& baselines) {
      return last_at_most(value, sizeof(baselines) / sizeof(u32),
                          [&](u32 i) { return baselines[i]; });
    };
    const u32 literal_code = literals < kLiteralBaselines[0]
                                 ? literals
                                 : kFirstWideLiteralCode + wide(literals, kLiteralBaselines);
    const u32 match_code = length < kMatchBaselines[0]
                               ? length - kZstdMinMatchBytes
                               : kFirstWideMatchCode + wide(length, kMatchBaselines);
    const CodeValue literal = code_value(kLiteralLengths, literal_code),
                    match = code_value(kMatchLengths, match_code);
    // The offset value's own top bit is the mark.
    const u64 extra = (u64(offset_value) << match.extra_bits | (length - match.baseline))
                          << literal.extra_bits |
                      (literals - literal.baseline);
    return {extra << kExtraShift | literal_code << kCodeBits * kLiteralLengths |
            highest_bit(offset_value) << kCodeBits * kOffsets |
            match_code << kCodeBits * kMatchLengths};
  }

  DEVICE_INLINE u32 code(u32 alphabet) const {
    return u32(packed) >> kCodeBits * alphabet & low_bits(kCodeBits);
  }

  template <class Stream>
  DEVICE_INLINE void put_extra(Stream& stream) const {
    u64 extra = packed >> kExtraShift;
    if (extra >> 32) {
      stream.put(u32(extra), 32);
      extra >>= 32;
    }
    const u32 bits = highest_bit(extra);
    stream.put(extra & low_bits(bits), bits);
  }
};

/// How a section is going to be written.
struct SequencesPlan {
  u32 header_bytes;  // With the tables' descriptions.
  u32 bytes;         // The whole section's.
  // These two differ between threads: where each starts in the bit stream, and with which states.
  u32 own_bit;
  States own_states;
};

struct SequencesEncoder {
  /// Fewer sequences do not pay for the description of a table.
  static constexpr u32 kMinDescribedSequences = 48;
  /// A thread takes at least this many sequences, over which a wrong guess of a state mostly fades.
  static constexpr u32 kMinOwnSequences = 16;
  /// More states make lineitem 0.3% smaller, and take `StateFinder` two to six times the rounds.
  static constexpr u32 kStatesPerSymbol = 16;
  static constexpr u32 kTwoByteCount = 128;

  u32 counts[kAlphabets][kMaxFseSymbols];
  FseEncoder tables[kAlphabets];
  TableDescription descriptions[kAlphabets];
  TableMode modes[kAlphabets];
  StateFinder<kCompressChunkBytes / kMinMatchBytes> finder;
  u32 partials[3][kWarps];

  /// Sequences are encoded from the last to the first, which is the order of their addresses.
  static DEVICE_INLINE CodedSequence* coded(const Listing& listing) {
    return reinterpret_cast<CodedSequence*>(listing.sequences_end - listing.sequence_count);
  }

  /// Turns each `ListedSequence` into a `CodedSequence`, and adds its codes to `counts`. All
  /// threads call after a barrier, and a barrier has to follow.
  ///
  /// Each repeat offset (3.1.1.5) is what the last sequence to change it left there, which a scan
  /// finds. Those from before the block are unknown, and stand as a zero that equals no distance.
  DEVICE_INLINE void block_code(const Listing& listing) {
    constexpr u32 kRepeats = 3;
    const auto latest = [](u32 earlier, u32 later) { return later ? later : earlier; };
    u32 carried[kRepeats] = {0, 0, 0};
    for (u32 first = 0; first < listing.sequence_count; first += kThreads) {
      const u32 index = first + threadIdx.x;
      const bool exists = index < listing.sequence_count;
      const ListedSequence own = exists ? listing.sequence(index) : ListedSequence{0, 0, 0, 0};
      u32 offset_value = 0, pushed = own.distance;
#pragma unroll
      for (u32 i = 0; i < kRepeats; i++) {
        const Scanned<u32> left = block_scan(partials[i], pushed, 0u, latest);
        const u32 repeat = latest(carried[i], left.before);
        carried[i] = latest(carried[i], left.total);
        // Without literals, the first repeat offset has no value, and the others' are one lower.
        if (!offset_value && repeat == own.distance) offset_value = i + (own.literals > 0);
        pushed = exists && !offset_value ? repeat : 0;
      }
      if (!exists) continue;
      const CodedSequence sequence = CodedSequence::of(
          own.literals, own.length, offset_value ? offset_value : own.distance + kRepeats);
      coded(listing)[listing.sequence_count - 1 - index] = sequence;
#pragma unroll
      for (u32 i = 0; i < kAlphabets; i++) atomicAdd(&counts[i][sequence.code(i)], 1);
    }
  }

  /// Chooses and builds the table of an alphabet for `count > 0` sequences. One warp calls after a
  /// barrier, and a barrier has to follow.
  DEVICE_INLINE void warp_build(u32 alphabet, u32 count) {
    const u32* own = counts[alphabet];
    const u32 used = warp_add((own[lane_id()] > 0) + (own[lane_id() + kWarpLanes] > 0));
    const bool is_mixed = used > 1;
    const TableMode mode = count < kMinDescribedSequences ? TableMode::Predefined
                           : is_mixed                     ? TableMode::Compressed
                                                          : TableMode::Rle;
    // The smallest table has a state for each symbol that there can be.
    const u32 states = max(min(count / 2, used * kStatesPerSymbol), kMaxFseSymbols);
    const u32 accuracy_log = min(highest_bit(states), u32(kMaxAccuracyLogs[alphabet]));
    const Distribution distribution =
        mode == TableMode::Predefined
            ? Distribution{kPredefinedLogs[alphabet],
                           {kPredefinedCounts[alphabet][lane_id()],
                            kPredefinedCounts[alphabet][lane_id() + kWarpLanes]}}
            : warp_normalize(own, count, is_mixed ? accuracy_log : 0);
    TableDescription& description = descriptions[alphabet];
    description.warp_clear();
    tables[alphabet].warp_build(distribution);
    if (lane_id() > 0) return;
    modes[alphabet] = mode;
    if (mode == TableMode::Compressed) tables[alphabet].describe(description);
    if (mode == TableMode::Rle) {
      while (own[description.words[0]] == 0) description.words[0]++;
      description.bytes = 1;
    }
  }

  /// The sequences of each thread. An odd number spreads the threads over the banks.
  static DEVICE_INLINE u32 each_of(u32 count) {
    return max(divide_up(count, kThreads), kMinOwnSequences) | 1;
  }

  /// Gives this thread's share of the bit stream to a counter or a writer. Everything is in the
  /// reverse of the order in which the decoder reads it.
  template <class Stream>
  DEVICE_INLINE void put_own(Stream& stream, const Listing& listing, States states) const {
    const ItemRange own =
        ItemRange::of(threadIdx.x, each_of(listing.sequence_count), listing.sequence_count);
#pragma unroll 2
    for (u32 i = own.first; i < own.end; i++) {
      const CodedSequence sequence = coded(listing)[i];
      const auto encode = [&](u32 alphabet, u32& state) {
        state = tables[alphabet].encode(stream, state, sequence.code(alphabet));
      };
      if (i > 0) {
        encode(kOffsets, states.offset);
        encode(kMatchLengths, states.match);
        encode(kLiteralLengths, states.literals);
      }
      sequence.put_extra(stream);
    }
    if (own.first < own.end && own.end == listing.sequence_count) {
      tables[kMatchLengths].finish(stream, states.match);
      tables[kOffsets].finish(stream, states.offset);
      tables[kLiteralLengths].finish(stream, states.literals);
      stream.put(1, 1);
    }
  }

  /// Finds the section's size, and the states that each thread starts with. All threads call after
  /// a barrier.
  DEVICE_INLINE SequencesPlan block_plan(const Listing& listing) {
    const u32 count = listing.sequence_count;
    if (count == 0) return {1, 1, 0, {0, 0, 0}};
    States states = {0, 0, 0};
#pragma unroll 1
    for (u32 alphabet = 0; alphabet < kAlphabets; alphabet++) {
#pragma unroll 4
      for (u32 i = threadIdx.x; i < count; i += kThreads)
        finder.symbols[i] = coded(listing)[i].code(alphabet);
      __syncthreads();
      const u32 state = finder.block_find(tables[alphabet], count, each_of(count));
      if (alphabet == kLiteralLengths) states.literals = state;
      if (alphabet == kOffsets) states.offset = state;
      if (alphabet == kMatchLengths) states.match = state;
    }
    StreamBitCounter counter = {0};
    put_own(counter, listing, states);
    const Scanned<u32> bits = block_scan(partials[0], counter.bits);
    u32 header_bytes = 2 + (count >= kTwoByteCount);
    for (u32 i = 0; i < kAlphabets; i++) header_bytes += descriptions[i].bytes;
    return {header_bytes, header_bytes + divide_up(bits.total, 8), bits.before, states};
  }

  /// Writes the section at byte `at` of a cleared slot. All threads call. No barrier.
  DEVICE_INLINE void block_put(const SequencesPlan& plan, const Listing& listing, u32* slot,
                               u32 at) const {
    const u32 count = listing.sequence_count;
    // The section of no sequences is one zero byte.
    if (count == 0) return;
    StreamBitWriter writer = StreamBitWriter::at(slot, 8 * (at + plan.header_bytes) + plan.own_bit);
    put_own(writer, listing, plan.own_states);
    writer.finish();

    static_assert(kCompressChunkBytes / kMinMatchBytes < 0x7f00, "a count takes two bytes at most");
    const bool is_long = count >= kTwoByteCount;
    if (threadIdx.x == 0)
      put_field(slot, 8 * at, is_long ? (kTwoByteCount + (count >> 8)) | u8(count) << 8 : count);
    const u32 modes_at = at + 1 + is_long;
    at = modes_at + 1;
    for (u32 i = 0; i < kAlphabets; i++) {
      if (threadIdx.x == 0) put_field(slot, 8 * modes_at + 6 - 2 * i, u32(modes[i]));
      descriptions[i].block_put(slot, at);
      at += descriptions[i].bytes;
    }
  }
};
