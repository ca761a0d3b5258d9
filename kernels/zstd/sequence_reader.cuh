// Reads sequences (RFC 8878, 3.1.1.3.2.1) from a bitstream that is staged in shared memory.
#pragma once

#include "zstd/backward_streams.cuh"
#include "zstd/sequence_tables.cuh"

// The extra bits of an offset and two lengths, and three state updates.
constexpr u32 kMaxSequenceBits = 31 + 16 + 16 + 9 + 9 + 8;

/// The bits that have to be staged below a reader's position for it to read `sequences`.
DEVICE_INLINE constexpr i32 reach_bits(u32 sequences) {
  return sequences * kMaxSequenceBits + kBackwardWindowBits;
}

struct Sequence {
  u32 literal_count;
  u32 match_length;
  u32 offset;
};

/// The entries of three states.
struct Entries {
  SequenceEntry literals, offset, match;

  DEVICE_INLINE SequenceEntry sum() const {
    return {literals.packed + offset.packed + match.packed};
  }
  DEVICE_INLINE u32 all_bits() const { return sum().extra_bits() + sum().state_bits(); }

  /// The states that follow, from the top of `bits`.
  DEVICE_INLINE States next_states(u32 bits) const {
    const u32 after_literals = bits << literals.state_bits();
    return {literals.next_state(bits), offset.next_state(after_literals << match.state_bits()),
            match.next_state(after_literals)};
  }
};

struct SequenceReader {
  const u32 *literals_table, *offset_table, *match_table;
  const u32* words;
  u32 at_bit;  // It counts from `words`.
  States states;

  static DEVICE_INLINE SequenceReader over(const SequenceTables<SequenceEntry>& tables,
                                           const u32* words) {
    return {tables.by_state(kLiteralLengths), tables.by_state(kOffsets),
            tables.by_state(kMatchLengths), words};
  }

  DEVICE_INLINE Entries entries() const {
    return {{literals_table[states.literals]},
            {offset_table[states.offset]},
            {match_table[states.match]}};
  }

  /// The next sequence, with its `Offset_Value` as the offset.
  DEVICE_INLINE Sequence next() {
    const Entries own = entries();
    u64 window = bits_below(words, at_bit);
    Sequence sequence = {0, 0, __funnelshift_l(window >> 32, 1, own.offset.packed)};
    window <<= own.offset.packed % 32;
    if (own.all_bits() > kBackwardWindowBits)
      window = bits_below(words, at_bit - own.offset.extra_bits());
    sequence.match_length = own.match.value(window >> 32);
    window <<= own.match.packed % 32;
    sequence.literal_count = own.literals.value(window >> 32);
    states = own.next_states(window << own.literals.packed % 32 >> 32);
    at_bit -= own.all_bits();
    return sequence;
  }
};

/// Passes sequences without their values. A walk is bound by the latency of one step.
struct StateWalker {
  const u16 *literals_table, *offset_table, *match_table;
  const u32* words;
  States logs;
  u32 at_bit;  // It counts from `words`.
  States states;
  u32 state_bits;  // Those that the last step took for its new states.

  /// Passes one sequence, and returns its bits. A quick step loads its window beside its entries,
  /// instead of after them. If the sequence is longer than that, which is rare, the new states are
  /// then in their tables but wrong.
  template <bool kIsQuick>
  DEVICE_INLINE u32 step() {
    constexpr u32 kShift = WalkEntry::kRankShift;
    const u64 window = kIsQuick ? bits_below(words, at_bit) : 0;
    const States entries = {literals_table[states.literals], offset_table[states.offset],
                            match_table[states.match]};
    const States ranks = {entries.literals >> kShift, entries.offset >> kShift,
                          entries.match >> kShift};
    const u32 sum = entries.literals + entries.offset + entries.match;
    const u32 all_bits = sum - ((ranks.literals + ranks.offset + ranks.match) << kShift);
    at_bit -= all_bits;
    const States counts = {transition_bits(entries.literals, logs.literals + kShift),
                           transition_bits(entries.offset, logs.offset + kShift),
                           transition_bits(entries.match, logs.match + kShift)};
    state_bits = counts.literals + counts.match + counts.offset;
    // The stream is read downwards, in the order literal length, match length, offset.
    const u32 bits = kIsQuick ? window >> (0 - sum) % 64 : peek_bits(words, at_bit);
    const auto next = [&](u32 rank, u32 count, u32 bits_to_own_end) {
      return __funnelshift_l(__funnelshift_r(0, bits, bits_to_own_end), rank, count);
    };
    states = {next(ranks.literals, counts.literals, state_bits),
              next(ranks.offset, counts.offset, counts.offset),
              next(ranks.match, counts.match, counts.match + counts.offset)};
    return all_bits;
  }
};
