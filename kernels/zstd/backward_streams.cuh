// zstd's bitstreams are read from their last byte downwards. The lanes of one warp each walk a
// stream of their own, while the whole block keeps a stretch of each in shared memory: a miss in
// any lane would otherwise stall them all.
#pragma once

#include "common/bytes.cuh"

/// The bits of `stream` below its end mark, or -1 if it has none.
DEVICE_INLINE i32 stream_bits(Bytes stream) {
  const u32 last = stream.byte(stream.size - 1);
  return last ? i32(8 * (stream.size - 1) + highest_bit(last)) : -1;
}

constexpr u32 kBackwardWindowBits = 64;

/// The window below `at_bit` of an array of words, which has that many bits and that bit's word.
DEVICE_INLINE u64 bits_below(const u32* words, u32 at_bit) {
  const u32* top = words + at_bit / 32;
  return u64(__funnelshift_r(top[-1], top[0], at_bit)) << 32 |
         __funnelshift_r(top[-2], top[-1], at_bit);
}

template <u32 kStreams, u32 kBytes>
struct BackwardStreams {
  static constexpr u32 kVectors = kBytes / kVectorBytes;
  // Bits that are sure to be staged below the position that was asked for.
  static constexpr u32 kReachBits = 8 * (kBytes - kVectorBytes);

  // The extra words keep reads near the top in bounds, and make the rows' length odd.
  u32 words[kStreams][kBytes / 4 + 3];
  Bytes streams[kStreams];
  i32 bases[kStreams];

  /// Asks for the bits below `bits_left`, and returns the bit of the stream that will be word 0.
  /// Bits outside the stream read as zero.
  DEVICE_INLINE i32 thread_request(u32 index, Bytes stream, i32 bits_left) {
    const i32 base = stream.align_down(bits_left >> 3) + kVectorBytes - kBytes;
    streams[index] = stream;
    bases[index] = base;
    return 8 * base;
  }

  /// All threads call, between barriers.
  DEVICE_INLINE void block_fetch() {
#pragma unroll 2
    for (u32 i = threadIdx.x; i < kStreams * kVectors; i += kThreads) {
      const u32 index = i / kVectors, vector = i % kVectors;
      const uint4 bytes = streams[index].vector(bases[index] + i32(vector * kVectorBytes));
      u32* to = words[index] + 4 * vector;
      to[0] = bytes.x, to[1] = bytes.y, to[2] = bytes.z, to[3] = bytes.w;
    }
  }
};
