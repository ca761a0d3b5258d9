// The headers and trailers of gzip (RFC 1952) and zlib (RFC 1950).
#pragma once

#include "common/bytes.cuh"

constexpr u32 kDeflateMethod = 8;
/// `CRC32`, then `ISIZE`.
constexpr u32 kGzipTrailerBytes = 8;

DEVICE_INLINE Fault skip_gzip_header(Bytes in, u32& at) {
  constexpr u32 kMagic = 0x8b1f, kFixedBytes = 10;
  enum Flag : u32 { kHeaderCrc = 2, kExtra = 4, kName = 8, kComment = 16, kReserved = 0xe0 };
  const u32 start = in.word(at), flags = start >> 24;
  if (u16(start) != kMagic || u8(start >> 16) != kDeflateMethod || flags & kReserved)
    return Fault::BadHeader;
  at += kFixedBytes;
  if (flags & kExtra) at += 2 + u16(in.word(at));
  if (flags & kName)
    while (in.byte(at++)) continue;
  if (flags & kComment)
    while (in.byte(at++)) continue;
  if (flags & kHeaderCrc) at += 2;
  return Fault::None;
}

DEVICE_INLINE Fault skip_zlib_header(Bytes in, u32& at) {
  constexpr u32 kCheckDivisor = 31, kMaxWindowField = 7, kPresetDictionary = 0x20;
  const u32 method = in.byte(at), flags = in.byte(at + 1);
  at += 2;
  if (method % 16 != kDeflateMethod || method / 16 > kMaxWindowField ||
      (method << 8 | flags) % kCheckDivisor)
    return Fault::BadHeader;
  return flags & kPresetDictionary ? Fault::NeedsDictionary : Fault::None;
}

/// Moves `at` from the start of a member to its first block.
DEVICE_INLINE Fault skip_member_header(Bytes in, Framing framing, u32& at) {
  if (framing == Framing::Gzip) TRY(skip_gzip_header(in, at));
  if (framing == Framing::Zlib) TRY(skip_zlib_header(in, at));
  return at < in.size ? Fault::None : Fault::Truncated;
}

DEVICE_INLINE u32 trailer_bytes(Framing framing) {
  return framing == Framing::Gzip ? kGzipTrailerBytes : framing == Framing::Zlib ? 4 : 0;
}
