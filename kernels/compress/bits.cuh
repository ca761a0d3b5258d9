// Bit streams that many threads write at once, from the lowest bit of each byte upwards.
//
// Each thread first gives its share of the symbols to a counter. A scan of the counts then says
// where it starts, and it gives the same symbols to a writer.
#pragma once

#include "common/bytes.cuh"

struct StreamBitCounter {
  u32 bits;

  DEVICE_INLINE void put(u32, u32 count) { bits += count; }
};

/// Writes to words that were zero. Other threads may write to the first and the last of them.
struct StreamBitWriter {
  u32* word;
  u64 pending;
  u32 pending_bits;
  bool is_first;

  static DEVICE_INLINE StreamBitWriter at(u32* words, u32 bit) {
    return {words + bit / 32, 0, bit % 32, true};
  }

  /// Requires `count <= 32`, and that `value` has no higher bits.
  DEVICE_INLINE void put(u32 value, u32 count) {
    pending |= u64(value) << pending_bits;
    pending_bits += count;
    if (pending_bits < 32) return;
    if (is_first)
      atomicOr(word, u32(pending));
    else
      *word = pending;
    word++;
    pending >>= 32;
    pending_bits -= 32;
    is_first = false;
  }

  DEVICE_INLINE void finish() {
    if (pending) atomicOr(word, u32(pending));
  }
};

/// Writes one field where the words were zero. Any thread may call alone.
DEVICE_INLINE void put_field(u32* words, u32 bit, u32 value) {
  const u64 placed = u64(value) << bit % 32;
  if (u32(placed)) atomicOr(&words[bit / 32], u32(placed));
  if (placed >> 32) atomicOr(&words[bit / 32 + 1], u32(placed >> 32));
}

/// Zeroes the vectors that hold the first `bytes` of an aligned slot, and returns its words. All
/// threads call, and a barrier comes last.
DEVICE_INLINE u32* block_clear_slot(u8* slot, u32 bytes) {
  for (u32 i = threadIdx.x; i * kVectorBytes < bytes; i += kThreads)
    reinterpret_cast<uint4*>(slot)[i] = {0, 0, 0, 0};
  __syncthreads();
  return reinterpret_cast<u32*>(slot);
}

/// The consecutive items that one thread codes.
struct ItemRange {
  u32 first, end;

  /// The range of thread `rank`, if each takes `each` of `count` items.
  static DEVICE_INLINE ItemRange of(u32 rank, u32 each, u32 count) {
    return {min(rank * each, count), min((rank + 1) * each, count)};
  }
};

/// How many of the indices below `count` pass `test`, which passes none after one that it fails.
template <class Test>
DEVICE_INLINE u32 count_passing(u32 count, Test test) {
  return last_at_most(false, count + 1, [&](u32 passing) { return !test(passing - 1); });
}
