// LZ4, after its block format description.
#pragma once

#include "lz/token_stream.cuh"

struct Lz4Format {
  static constexpr u32 kMinMatch = 4;
  static constexpr u32 kOffsetBytes = 2;
  // A length nibble of this value is continued in the following bytes, as is a byte of 255.
  static constexpr u32 kLongNibble = 15;
  // The shortest sequence with two parts has four bytes.
  static_assert(2 * divide_up(kSegmentBytes, 4) <= kPartsPerThread);

  static constexpr bool kHasLoneLiterals = false;

  /// Passes length bytes of 255 a vector at a time: a megabyte of literals has 4,000 of them.
  static DEVICE_INLINE void skip_full_vectors(const Window& window, u32& at, u32& length) {
    constexpr u32 kVectorLength = 255 * kVectorBytes;
    for (; at % kVectorBytes == 0 && length < kMaxBufferBytes - 2 * kVectorLength;
         at += kVectorBytes, length += kVectorLength) {
      const uint4 bytes = window.vector(at);
      if (~(bytes.x & bytes.y & bytes.z & bytes.w)) return;
    }
  }

  static DEVICE_INLINE u32 read_length(const Window& window, u32& at, u32 nibble) {
    if (nibble < kLongNibble) return nibble;
    u32 length = nibble, byte;
    do {
      byte = window.byte(at++);
      length += byte;
      if (byte == 255) skip_full_vectors(window, at, length);
    } while (byte == 255 && length < kMaxBufferBytes - 2 * 255);
    return length;
  }

  /// Like `read_length` for a long nibble, but gives up on more length bytes than fill a segment,
  /// and beyond the window, with a length that ends the window.
  static DEVICE_INLINE u32 skim_length(const Window& window, u32& at) {
    u32 length = kLongNibble;
#pragma unroll 1
    for (u32 count = 0; count < kSegmentBytes && at < kStagedBytes; count++) {
      const u32 byte = window.staged_byte(at++);
      length += byte;
      if (byte < 255) return length;
    }
    at = 2 * kWindowBytes;
    return 0;
  }

  static __device__ __noinline__ u32 long_stride(const u32* staged, u32 at) {
    const Window window = {staged};
    const u32 token = window.staged_byte(at);
    u32 next = at + 1;
    const u32 literal_count = token >> 4 == kLongNibble ? skim_length(window, next) : token >> 4;
    next += literal_count + kOffsetBytes;
    if ((token & kLongNibble) == kLongNibble) skim_length(window, next);
    return next - at;
  }

  static DEVICE_INLINE TagStrides tag_strides(u32 tokens) {
    // A long nibble and this sum to a byte's top bit.
    constexpr u32 kOnes = 0x01010101, kRest = (0x80 - kLongNibble) * kOnes;
    const u32 literals = tokens >> 4 & 15 * kOnes, matches = tokens & 15 * kOnes;
    return {literals + (1 + kOffsetBytes) * kOnes,
            ((literals + kRest) | (matches + kRest)) & 0x80 * kOnes};
  }

  DEVICE_INLINE u32 stride(const Window& window, u32 at) const {
    const u32 token = window.staged_byte(at), after_token = window.staged_byte(at + 1);
    const u32 literal_nibble = token >> 4;
    const bool long_literals = literal_nibble == kLongNibble;
    const bool long_match = (token & kLongNibble) == kLongNibble;
    // Nearly always each length has at most one more byte.
    const u32 first_extra = long_literals ? after_token : 0;
    const u32 stride = 1 + long_literals + literal_nibble + first_extra + kOffsetBytes;
    const u32 second_extra =
        long_match ? window.staged_byte(min(at + stride, kStagedBytes - 1)) : 0;
    return max(first_extra, second_extra) < 255 ? stride + long_match
                                                : long_stride(window.words, at);
  }

  static DEVICE_INLINE Token parse(const Window& window, u32 at) {
    const u32 token = window.staged_byte(at++);
    const u32 literal_count = read_length(window, at, token >> 4), literals_at = at;
    at += literal_count;
    // The last sequence stops after its literals.
    if (at >= window.stream_end()) return {literals_at, literal_count, 0, 0, at};
    const u32 offset = window.byte(at) | window.byte(at + 1) << 8;
    at += kOffsetBytes;
    const u32 match_length = kMinMatch + read_length(window, at, token & kLongNibble);
    return {literals_at, literal_count, match_length, offset, at};
  }

  static DEVICE_INLINE u32 parts(const Token& token) {
    return (token.literal_count > 0) + (token.match_length > 0);
  }

  static DEVICE_INLINE void write(const Token& token, i32 base, PartWriter& writer) {
    if (token.literal_count) writer.literals(base + token.literals_at, token.literal_count);
    if (token.match_length) writer.match(token.offset, token.match_length);
  }
};

struct Lz4 : TokenStream<Lz4Format> {
  DEVICE_INLINE Fault open(u64& cursor) const {
    cursor = 0;
    return Fault::None;
  }
  DEVICE_INLINE Fault close(u32) const { return Fault::None; }
};
