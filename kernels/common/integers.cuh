// The integers and bits of Arrow buffers.
#pragma once

#include "common/platform.cuh"

/// An array without a bitmap has no nulls.
DEVICE_INLINE bool is_valid(const u32* validity, u64 row) {
  return !validity || validity[row / 32] >> row % 32 & 1;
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
