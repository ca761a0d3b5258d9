// Reading and copying bytes of any alignment without touching a byte outside their range.
#pragma once

#include "common/platform.cuh"

constexpr u32 kVectorBytes = sizeof(uint4);

/// Untrusted bytes. Everything past the end reads as zero.
struct Bytes {
  const u8* data;
  u32 size;

  DEVICE_INLINE u32 byte(u32 at) const { return at < size ? data[at] : 0; }

  /// Four bytes, little-endian.
  DEVICE_INLINE u32 word(u32 at) const {
    return byte(at) | byte(at + 1) << 8 | byte(at + 2) << 16 | byte(at + 3) << 24;
  }

  DEVICE_INLINE u32 big_endian_word(u32 at) const { return __byte_perm(word(at), 0, 0x0123); }

  /// At least 25 bits, from bit `at_bit` upwards.
  DEVICE_INLINE u32 bits(u64 at_bit) const { return word(at_bit / 8) >> at_bit % 8; }

  DEVICE_INLINE bool holds(u32 at, u64 count) const { return at <= size && count <= size - at; }

  /// Requires `at <= size`.
  DEVICE_INLINE Bytes from(u32 at) const { return {data + at, size - at}; }

  /// The closest offset at or below `at` whose address is vector-aligned. It can be negative.
  DEVICE_INLINE i32 align_down(i32 at) const {
    return at - (misalignment(data, kVectorBytes) + u32(at)) % kVectorBytes;
  }

  /// Sixteen bytes from a vector-aligned offset; those outside the range are zero.
  DEVICE_INLINE uint4 vector(i64 at) const {
    if (at >= 0 && at + kVectorBytes <= size) return *reinterpret_cast<const uint4*>(data + at);
    u64 low = 0, high = 0;
#pragma unroll 1
    for (i64 i = max(at, i64(0)); i < min(at + kVectorBytes, i64(size)); i++) {
      const u64 placed = u64(data[i]) << (i - at) % 8 * 8;
      if (i - at < 8)
        low |= placed;
      else
        high |= placed;
    }
    return {u32(low), u32(low >> 32), u32(high), u32(high >> 32)};
  }
};

/// Reads an unsigned LEB128 number and moves `at` past it. False if it is cut short or too long.
DEVICE_INLINE bool read_varint(Bytes in, u32& at, u64& value) {
  value = 0;
  for (u32 shift = 0; shift < 64 && at < in.size; shift += 7) {
    const u32 byte = in.data[at++];
    value |= u64(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

/// Copies `bytes` of the input from the aligned offset `base` to shared memory. No barrier.
DEVICE_INLINE void block_stage(uint4* staged, Bytes in, i32 base, u32 bytes) {
#pragma unroll 2
  for (u32 i = threadIdx.x; i * kVectorBytes < bytes; i += kThreads)
    staged[i] = in.vector(i64(base) + i * kVectorBytes);
}

/// 32 bits from bit `at_bit` of an array of words. The word after that bit's must exist.
DEVICE_INLINE u32 peek_bits(const u32* words, u32 at_bit) {
  return __funnelshift_r(words[at_bit / 32], words[at_bit / 32 + 1], at_bit);
}

/// The top bits of four bytes that have no others, side by side. The product has them at its top.
DEVICE_INLINE u32 gather_top_bits(u32 word) { return word * 0x00204081 >> 28; }

/// Copies between ranges that do not overlap, with `kLanes` threads of which this is `rank`.
/// Returns the union of the words that this thread has written.
template <u32 kLanes>
DEVICE_INLINE u32 group_copy(u32 rank, u8* __restrict__ to, const u8* __restrict__ from,
                             u32 count) {
  // A vector is cut from five aligned words, which reach up to four bytes to either side of it.
  constexpr u32 kReach = 4;
  const u32 head =
      min(count, kReach + (0 - misalignment(to + kReach, kVectorBytes)) % kVectorBytes);
  const u32 vectors = count - head > kReach ? (count - head - kReach) / kVectorBytes : 0;
  const u32 skew = misalignment(from + head, 4);
  const u32* words = reinterpret_cast<const u32*>(from + head - skew);
  u32 seen = 0;
  for (u32 i = rank; i < head; i += kLanes) seen |= to[i] = from[i];
  const auto cut = [&](const u32* w) -> uint4 {
    const uint4 vector = {
        __funnelshift_r(w[0], w[1], 8 * skew), __funnelshift_r(w[1], w[2], 8 * skew),
        __funnelshift_r(w[2], w[3], 8 * skew), __funnelshift_r(w[3], w[4], 8 * skew)};
    seen |= vector.x | vector.y | vector.z | vector.w;
    return vector;
  };
  // The loads of a step go out before its first store, which the compiler thinks they might alias.
  constexpr u32 kStepVectors = 4;
  uint4* aligned = reinterpret_cast<uint4*>(to + head);
  u32 next = rank;
  for (; next + (kStepVectors - 1) * kLanes < vectors; next += kStepVectors * kLanes) {
    uint4 step[kStepVectors];
#pragma unroll
    for (u32 i = 0; i < kStepVectors; i++) step[i] = cut(words + 4 * (u64(next) + i * kLanes));
#pragma unroll
    for (u32 i = 0; i < kStepVectors; i++) aligned[u64(next) + i * kLanes] = step[i];
  }
#pragma unroll 1
  for (; next < vectors; next += kLanes) aligned[next] = cut(words + 4 * next);
  for (u32 i = head + vectors * kVectorBytes + rank; i < count; i += kLanes)
    seen |= to[i] = from[i];
  return seen;
}
