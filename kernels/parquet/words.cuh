// Loads from pages and stores to Arrow buffers.
//
// Pages have kPageSlackBytes around them, so these loads take whole aligned words. The caller has
// checked that the bits it *uses* are inside the page.
#pragma once

#include "common/bytes.cuh"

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

/// Stores `value` as element `index` of an array of signed integers of `kBytes` bytes.
template <u32 kBytes>
DEVICE_INLINE void store_integer(u8* array, u64 index, i64 value) {
  [[maybe_unused]] const u32 sign = value >> 63;
  u8* at = array + index * kBytes;
  if constexpr (kBytes == 1) *at = value;
  if constexpr (kBytes == 2) *reinterpret_cast<u16*>(at) = value;
  if constexpr (kBytes == 4) *reinterpret_cast<u32*>(at) = value;
  if constexpr (kBytes == 8) *reinterpret_cast<u64*>(at) = value;
  if constexpr (kBytes >= 16)
    reinterpret_cast<uint4*>(at)[0] = {u32(value), u32(value >> 32), sign, sign};
  if constexpr (kBytes == 32) reinterpret_cast<uint4*>(at)[1] = {sign, sign, sign, sign};
}

/// The same, for a width of 1, 2, 4, 8, 16 or 32 that is only known at run time.
DEVICE_INLINE void store_integer(u8* array, u32 bytes, u64 index, i64 value) {
  if (bytes == 4)
    store_integer<4>(array, index, value);
  else if (bytes == 8)
    store_integer<8>(array, index, value);
  else if (bytes == 16)
    store_integer<16>(array, index, value);
  else if (bytes == 1)
    store_integer<1>(array, index, value);
  else if (bytes == 2)
    store_integer<2>(array, index, value);
  else
    store_integer<32>(array, index, value);
}

/// Element `index` of an array of keys or offsets, which are never negative.
DEVICE_INLINE u64 load_integer(const u8* array, u32 bytes, u64 index) {
  if (bytes == 4) return reinterpret_cast<const u32*>(array)[index];
  if (bytes == 8) return reinterpret_cast<const u64*>(array)[index];
  return bytes == 2 ? reinterpret_cast<const u16*>(array)[index] : array[index];
}
