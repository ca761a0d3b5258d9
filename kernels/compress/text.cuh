// Reads and compares the bytes of a chunk, in aligned words.
#pragma once

#include "common/bytes.cuh"

constexpr u32 kMinMatchBytes = 4;
/// No match reaches into the last bytes: LZ4 forbids it, and loads then need no check.
constexpr u32 kTailBytes = 16;
/// A thread follows a match this far by itself, which takes it out of its segment.
constexpr u32 kOwnMatchBytes = 32;

/// A chunk up to its tail. Each method requires `at < end`, unless it says otherwise.
struct Text {
  const u64* aligned;
  u32 skew;  // The chunk's offset in `aligned`.
  u32 end;

  static DEVICE_INLINE Text of(Bytes in) {
    const u32 skew = misalignment(in.data, sizeof(u64));
    return {reinterpret_cast<const u64*>(in.data - skew), skew, in.size - min(in.size, kTailBytes)};
  }

  /// The next `kCount` times four bytes, of which the last three may be any.
  template <u32 kCount>
  DEVICE_INLINE void load(u32 at, u32 (&words)[kCount]) const {
    static_assert(sizeof(words) <= kTailBytes);
    const u32* from = reinterpret_cast<const u32*>(aligned) + (at + skew) / 4;
#pragma unroll
    for (u32 i = 0; i < kCount; i++)
      words[i] = __funnelshift_r(from[i], from[min(i + 1, kCount - 1)], 8 * (at + skew));
  }

  DEVICE_INLINE u32 four(u32 at) const {
    u32 words[2];
    load(at, words);
    return words[0];
  }

  DEVICE_INLINE u64 eight(u32 at) const {
    const u64* from = aligned + (at + skew) / 8;
    const u32 shift = 8 * (at + skew);
    const u64 first = from[0], second = from[1], middle = first >> 32 | second << 32;
    const u64 low = shift & 32 ? middle : first;
    const u32 high = shift & 32 ? second >> 32 : second;
    return u64(__funnelshift_r(low >> 32, high, shift)) << 32 |
           __funnelshift_r(low, low >> 32, shift);
  }

  /// How many of the next eight bytes before the end repeat those `distance` earlier. It takes any
  /// `at`.
  DEVICE_INLINE u32 agreement(u32 at, u32 distance) const {
    if (at >= end) return 0;
    const u64 difference = eight(at) ^ eight(at - distance);
    const u32 low = difference,
              bits = low ? __clz(__brev(low)) : 32 + __clz(__brev(difference >> 32));
    return min(bits / 8, end - at);
  }

  /// The length of the match at `at`, as far as `kOwnMatchBytes`.
  DEVICE_INLINE u32 own_length(u32 at, u32 distance) const {
    u32 length = 0, more;
    do {
      length += more = agreement(at + length, distance);
    } while (more == 8 && length < kOwnMatchBytes);
    return length;
  }

  /// How many of the eight bytes before `at` repeat those `distance` earlier. It is 0 if those
  /// would start before the chunk.
  DEVICE_INLINE u32 agreement_before(u32 at, u32 distance) const {
    if (at < distance + 8) return 0;
    const u64 difference = eight(at - 8) ^ eight(at - 8 - distance);
    const u32 high = difference >> 32;
    return (high ? __clz(high) : 32 + __clz(u32(difference))) / 8;
  }
};
