// Loads from pages.
//
// Pages have kPageSlackBytes around them, so these loads take whole aligned words. The caller has
// checked that the bits it *uses* are inside the page.
#pragma once

#include "common/bytes.cuh"
#include "common/integers.cuh"

/// A place in a page, as an aligned word and a bit in it.
struct AlignedBits {
  const u32* words;
  u32 first_bit;

  static DEVICE_INLINE AlignedBits at(const u8* data, u64 at_bit = 0) {
    const u8* byte = data + at_bit / 8;
    const u32 skew = misalignment(byte, 4);
    return {reinterpret_cast<const u32*>(byte - skew), 8 * skew + u32(at_bit % 8)};
  }

  /// 32 bits from `further` bits on.
  DEVICE_INLINE u32 load(u32 further) const { return peek_bits(words, first_bit + further); }
  DEVICE_INLINE u32 word(u32 index) const {
    return __funnelshift_r(words[index], words[index + 1], first_bit);
  }
};

/// 32 bits from `data`.
DEVICE_INLINE u32 load_bits(const u8* data) { return AlignedBits::at(data).word(0); }

DEVICE_INLINE u64 load_long_bits(const u8* data, u64 at_bit = 0) {
  const AlignedBits bits = AlignedBits::at(data, at_bit);
  return bits.word(0) | u64(bits.word(1)) << 32;
}
