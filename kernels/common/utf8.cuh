// UTF-8 validation (RFC 3629). Whether a byte is valid depends only on the three before it.
#pragma once

#include "common/bytes.cuh"

DEVICE_INLINE bool is_ascii(u32 word) { return (word & 0x80808080) == 0; }
DEVICE_INLINE bool is_continuation(u32 byte) { return (byte & 0xc0) == 0x80; }

/// `earlier` holds the previous byte lowest.
DEVICE_INLINE bool can_follow(u32 earlier, u32 byte) {
  const u32 previous = u8(earlier);
  const bool continues = previous >= 0xc0 || u8(earlier >> 8) >= 0xe0 || u8(earlier >> 16) >= 0xf0;
  const bool is_overlong = (byte & 0xfe) == 0xc0 || (previous == 0xe0 && byte < 0xa0) ||
                           (previous == 0xf0 && byte < 0x90);
  const bool is_surrogate = previous == 0xed && byte >= 0xa0;
  const bool is_too_large = byte > 0xf4 || (previous == 0xf4 && byte >= 0x90);
  return continues == is_continuation(byte) && !is_overlong && !is_surrogate && !is_too_large;
}

/// Checks the vector at `at` of `size` bytes, and the bytes that its characters reach. Those past
/// the end count as zero.
DEVICE_INLINE bool is_utf8_around(const u8* text, u64 size, i64 at) {
  constexpr i32 kReach = 3;
  bool valid = true;
  u32 earlier = 0;
#pragma unroll 1
  for (i64 i = max(at - kReach, i64(0)); i < at + i64(kVectorBytes) + kReach; i++) {
    const u32 byte = i < i64(size) ? text[i] : 0;
    valid &= i < at || can_follow(earlier, byte);
    earlier = earlier << 8 | byte;
  }
  return valid;
}

/// The verdict of thread `rank`, of `kLanes`, on its share of `size` bytes that they have written
/// and synchronised. Whole vectors are loaded, so the buffer must be aligned and padded to them.
template <u32 kLanes>
DEVICE_INLINE bool share_is_utf8(u32 rank, const u8* text, u64 size) {
  // The loads of a step are in flight together.
  constexpr u32 kStepVectors = 8, kStrideBytes = kLanes * kVectorBytes;
  bool valid = true;
  for (i64 at = i64(rank * kVectorBytes) - misalignment(text, kVectorBytes); at < i64(size);
       at += kStepVectors * kStrideBytes) {
    const uint4* own = reinterpret_cast<const uint4*>(text + at);
    u32 beyond_ascii = 0;
#pragma unroll
    for (u32 i = 0; i < kStepVectors; i++) {
      const uint4 vector = at + i * kStrideBytes < i64(size) ? own[i * kLanes] : uint4{};
      beyond_ascii |= !is_ascii(vector.x | vector.y | vector.z | vector.w) << i;
    }
    for (; beyond_ascii; beyond_ascii &= beyond_ascii - 1)
      valid &= is_utf8_around(text, size, at + (__ffs(beyond_ascii) - 1) * kStrideBytes);
  }
  return valid;
}

/// `share_is_utf8` for a warp.
DEVICE_INLINE bool lane_is_utf8(const u8* text, u64 size) {
  return share_is_utf8<kWarpLanes>(lane_id(), text, size);
}
