// What comes before and after the chunks of a zstd frame (RFC 8878, 3.1.1.1), a gzip member
// (RFC 1952, 2.3) and a zlib stream (RFC 1950, 2.2).
#pragma once

#include "checksum/crc32.cuh"

constexpr u32 kAdlerBase = 65521;

/// A header or a trailer: `bytes` of a little-endian number.
struct FramingBytes {
  u64 low, high;
  u32 bytes;

  /// The first warp calls; the others may. No barrier.
  DEVICE_INLINE void put(u8* out) const {
    const u32 i = threadIdx.x;
    if (i < bytes) out[i] = (i < 8 ? low : high) >> i % 8 * 8;
  }
};

/// The frame has its `Frame_Content_Size` and no checksum.
DEVICE_INLINE FramingBytes zstd_frame_header(u32 content_bytes) {
  constexpr u64 kMagic = 0xfd2fb528, kSingleSegment = 0x20;
  constexpr u64 kTwoByteSize = 1 << 6, kFourByteSize = 2 << 6;
  constexpr u32 kTwoByteBase = 256;
  // A `Window_Descriptor` for one chunk, beyond which no match reaches.
  constexpr u64 kWindow = (16 - 10) << 3;
  static_assert(kCompressChunkBytes == 1 << 16);
  const u64 size = content_bytes;
  if (size < kTwoByteBase) return {kMagic | kSingleSegment << 32 | size << 40, 0, 6};
  if (size <= kCompressChunkBytes)
    return {kMagic | (kSingleSegment | kTwoByteSize) << 32 | (size - kTwoByteBase) << 40, 0, 7};
  return {kMagic | kFourByteSize << 32 | kWindow << 40 | size << 48, size >> 16, 10};
}

DEVICE_INLINE FramingBytes header_of(CompressFormat format, u32 input_bytes) {
  // ID1, ID2 and CM, with no flags and no time; then XFL for "fastest", and OS for "unknown".
  if (format == CompressFormat::Gzip) return {0x088b1f, 0xff04, 10};
  // CMF for deflate with a window of 32 KiB, and FLG for "fastest".
  if (format == CompressFormat::Zlib) return {0x0178, 0, 2};
  if (format == CompressFormat::Zstd) return zstd_frame_header(input_bytes);
  return {0, 0, 0};
}

/// The CRC of `bytes` of data, from the sum that `block_add_residue` has left for them.
DEVICE_INLINE u32 crc_of_residue(u32 sum, u32 bytes) {
  u32 crc = sum ^ crc_postpone(kCrcInversion, kVectorBytes), power = kCrcOne >> 8;
#pragma unroll 1
  for (u32 rest = bytes + kVectorBytes; rest; rest /= 2, power = crc_multiply(power, power))
    if (rest % 2) crc = crc_multiply(crc, power);
  return crc ^ kCrcInversion;
}

DEVICE_INLINE FramingBytes trailer_of(CompressFormat format, const CompressBuffer& buffer) {
  const u32 size = buffer.input_bytes;
  if (format == CompressFormat::Gzip)
    return {crc_of_residue(buffer.sums[0], size) | u64(size) << 32, 0, 8};
  if (format != CompressFormat::Zlib) return {0, 0, 0};
  // Adler-32's first sum starts at 1, which the second then gains for every byte.
  const u32 first = (buffer.sums[0] + 1) % kAdlerBase,
            second = (u64(buffer.sums[1]) + size) % kAdlerBase;
  return {__byte_perm(second << 16 | first, 0, 0x0123), 0, 4};
}
