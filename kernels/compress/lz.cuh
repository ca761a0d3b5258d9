// Compresses a chunk to LZ4's block format or to Snappy's raw format.
//
// A format gives the size of a sequence, and writes all of it but the literals' own bytes. Its
// *head* is what comes before those. A chunk's last sequence has a match of length 0.
#pragma once

#include "compress/sequences.cuh"

struct Lz4Encoding {
  static constexpr u32 kNibbleLimit = 15, kByteLimit = 255;

  static DEVICE_INLINE u32 extension_bytes(u32 value) {
    return (value + kByteLimit - kNibbleLimit) / kByteLimit;
  }

  static DEVICE_INLINE u32 put_extension(u8* out, u32 at, u32 value) {
    if (value < kNibbleLimit) return at;
#pragma unroll 1
    for (value -= kNibbleLimit; value >= kByteLimit; value -= kByteLimit) out[at++] = kByteLimit;
    out[at] = value;
    return at + 1;
  }

  static DEVICE_INLINE u32 head_bytes(u32 literals) { return 1 + extension_bytes(literals); }

  static DEVICE_INLINE u32 match_bytes(u32 length, u32) {
    return 2 + extension_bytes(length - kMinMatchBytes);
  }

  static DEVICE_INLINE u32 token(u32 literals, u32 length) {
    const u32 beyond = length ? length - kMinMatchBytes : 0;
    return min(literals, kNibbleLimit) << 4 | min(beyond, kNibbleLimit);
  }

  static DEVICE_INLINE u32 put_head(u8* out, u32 at, u32 literals, u32 length) {
    out[at] = token(literals, length);
    return put_extension(out, at + 1, literals);
  }

  /// Does what `put_head` does, for any number of literals. All threads call. No barrier.
  static DEVICE_INLINE void block_put_head(u8* out, u32 literals, u32 length) {
    const u32 last = extension_bytes(literals);
    if (threadIdx.x == 0) out[0] = token(literals, length);
    for (u32 i = 1 + threadIdx.x; i <= last; i += kThreads)
      out[i] = i < last ? kByteLimit : (literals - kNibbleLimit) % kByteLimit;
  }

  static DEVICE_INLINE u32 put_match(u8* out, u32 at, u32 length, u32 distance) {
    out[at] = distance;
    out[at + 1] = distance >> 8;
    return put_extension(out, at + 2, length - kMinMatchBytes);
  }
};

struct SnappyEncoding {
  static constexpr u32 kShortLiterals = 60, kMaxCopyBytes = 64;
  static constexpr u32 kOneByteOffset = 1, kTwoByteOffset = 2;

  /// Writes the uncompressed length, and returns its size. All threads call.
  static DEVICE_INLINE u32 block_put_preamble(u8* out, u32 bytes) {
    const u32 count = highest_bit(bytes | 1) / 7 + 1, i = threadIdx.x;
    if (i < count) out[i] = (bytes >> 7 * i & 0x7f) | (i + 1 < count) << 7;
    return count;
  }

  static DEVICE_INLINE u32 head_bytes(u32 literals) {
    return (literals > 0) + (literals > kShortLiterals) + (literals > 256);
  }

  static DEVICE_INLINE bool is_short(u32 length, u32 distance) {
    return length - kMinMatchBytes < 8 && distance < 2048;
  }

  static DEVICE_INLINE u32 match_bytes(u32 length, u32 distance) {
    return 3 * divide_up(length, kMaxCopyBytes) - is_short(length, distance);
  }

  static DEVICE_INLINE u32 put_head(u8* out, u32 at, u32 literals, u32) {
    const u32 bytes = head_bytes(literals);
    if (bytes > 0) out[at] = (bytes > 1 ? kShortLiterals + bytes - 2 : literals - 1) << 2;
    if (bytes > 1) out[at + 1] = literals - 1;
    if (bytes > 2) out[at + 2] = (literals - 1) >> 8;
    return at + bytes;
  }

  static DEVICE_INLINE u32 put_match(u8* out, u32 at, u32 length, u32 distance) {
    const bool has_two_bytes = is_short(length, distance);
#pragma unroll 1
    do {
      const u32 piece = min(length, kMaxCopyBytes);
      out[at] = has_two_bytes ? kOneByteOffset | (piece - kMinMatchBytes) << 2 | distance >> 8 << 5
                              : kTwoByteOffset | (piece - 1) << 2;
      out[at + 1] = distance;
      if (!has_two_bytes) out[at + 2] = distance >> 8;
      at += 3 - has_two_bytes;
      length -= piece;
    } while (length > 0);
    return at;
  }
};

/// A sink for `block_find_sequences` that writes a format. Its positions are offsets in `out`.
template <class Format>
struct LzSink {
  u8* out;
  u32 capacity;

  static DEVICE_INLINE u32 literals_size(u32 count) { return Format::head_bytes(count) + count; }
  static DEVICE_INLINE u32 match_size(u32 length, u32 distance) {
    return Format::match_bytes(length, distance);
  }
  DEVICE_INLINE bool holds(u32 end) const { return end <= capacity; }
  DEVICE_INLINE u8* literals_at(u32 at, u32 count) const {
    return out + at + Format::head_bytes(count);
  }
  DEVICE_INLINE u32 put(u32 at, u32 literals, u32 length, u32 distance) const {
    at = Format::put_head(out, at, literals, length);
    return Format::put_match(out, at + literals, length, distance);
  }
};

/// Writes all but the last sequence of `in`, and the head of that one, to a slot. If the matches
/// save nothing, the last sequence is the only one. All threads call and get the result, and a
/// barrier has to pass before the slot is read.
template <class Format>
DEVICE_INLINE Coded block_compress_lz(FinderShared<LzSearch>& shared, Bytes in, u8* slot) {
  const LzSink<Format> sink = {slot, in.size};
  Coded coded = block_find_sequences(shared, in, sink);
  // This also covers a sink that has run out of room, and so lacks some sequences.
  if (coded.written + sink.literals_size(in.size - coded.parsed) >= in.size) coded = {0, 0};
  const u32 literals = in.size - coded.parsed;
  // The head may take the place of sequences that other threads have written.
  __syncthreads();
  if (threadIdx.x == 0) Format::put_head(slot, coded.written, literals, 0);
  return {coded.written + Format::head_bytes(literals), coded.parsed};
}
