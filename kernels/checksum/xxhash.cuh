// XXH32 and XXH64 with a seed of zero, after the xxHash specification. Four accumulators take the
// words in turn, so a buffer cannot be shared out: one warp hashes it.
#pragma once

#include "common/bytes.cuh"
#include "common/collectives.cuh"

template <class Word>
DEVICE_INLINE Word rotate_left(Word value, u32 bits) {
  return value << bits | value >> (8 * sizeof(Word) - bits);
}

struct Xxh32 {
  using Word = u32;
  static constexpr u32 kPrime1 = 0x9e3779b1, kPrime2 = 0x85ebca77, kPrime3 = 0xc2b2ae3d,
                       kPrime4 = 0x27d4eb2f, kPrime5 = 0x165667b1;
  static constexpr u32 kRoundBits = 13;

  static DEVICE_INLINE u32 load(Bytes in, u32 at) { return in.word(at); }
  static DEVICE_INLINE u32 merge(u32 hash, u32) { return hash; }

  static DEVICE_INLINE u32 finish(u32 hash, Bytes in, u32 at) {
    for (; in.holds(at, 4); at += 4) hash = rotate_left(hash + in.word(at) * kPrime3, 17) * kPrime4;
    for (; at < in.size; at++) hash = rotate_left(hash + in.byte(at) * kPrime5, 11) * kPrime1;
    hash = (hash ^ hash >> 15) * kPrime2;
    hash = (hash ^ hash >> 13) * kPrime3;
    return hash ^ hash >> 16;
  }
};

struct Xxh64 {
  using Word = u64;
  static constexpr u64 kPrime1 = 0x9e3779b185ebca87, kPrime2 = 0xc2b2ae3d27d4eb4f,
                       kPrime3 = 0x165667b19e3779f9, kPrime4 = 0x85ebca77c2b2ae63,
                       kPrime5 = 0x27d4eb2f165667c5;
  static constexpr u32 kRoundBits = 31;

  static DEVICE_INLINE u64 load(Bytes in, u32 at) {
    return in.word(at) | u64(in.word(at + 4)) << 32;
  }
  static DEVICE_INLINE u64 round(u64 word) {
    return rotate_left(word * kPrime2, kRoundBits) * kPrime1;
  }
  static DEVICE_INLINE u64 merge(u64 hash, u64 accumulator) {
    return (hash ^ round(accumulator)) * kPrime1 + kPrime4;
  }

  static DEVICE_INLINE u64 finish(u64 hash, Bytes in, u32 at) {
    for (; in.holds(at, 8); at += 8)
      hash = rotate_left(hash ^ round(load(in, at)), 27) * kPrime1 + kPrime4;
    for (; in.holds(at, 4); at += 4)
      hash = rotate_left(hash ^ in.word(at) * kPrime1, 23) * kPrime2 + kPrime3;
    for (; at < in.size; at++) hash = rotate_left(hash ^ in.byte(at) * kPrime5, 11) * kPrime1;
    hash = (hash ^ hash >> 33) * kPrime2;
    hash = (hash ^ hash >> 29) * kPrime3;
    return hash ^ hash >> 32;
  }
};

/// The low 32 bits of the hash, which is all that zstd and LZ4 store. All lanes call, and get it.
template <class Hash>
__device__ __noinline__ u32 warp_xxhash(Bytes in) {
  using Word = typename Hash::Word;
  constexpr u32 kAccumulators = 4, kStripeBytes = kAccumulators * sizeof(Word);
  constexpr u32 kStepBytes = kWarpLanes * sizeof(Word);
  const u32 striped = in.size / kStripeBytes * kStripeBytes, mine = lane_id() % kAccumulators;
  Word accumulator = (mine < 2 ? Hash::kPrime2 : 0) + (mine == 0   ? Hash::kPrime1
                                                       : mine == 3 ? 0 - Hash::kPrime1
                                                                   : 0);
  // The warp loads a step ahead of the rounds, which wait for nothing else.
  Word next = Hash::load(in, lane_id() * sizeof(Word));
  for (u32 at = 0; at < striped; at += kStepBytes) {
    const Word product = next * Hash::kPrime2;
    next = Hash::load(in, at + kStepBytes + lane_id() * sizeof(Word));
    for (u32 stripe = 0; stripe * kStripeBytes < min(striped - at, kStepBytes); stripe++) {
      accumulator += warp_broadcast(product, stripe * kAccumulators + mine);
      accumulator = rotate_left(accumulator, Hash::kRoundBits) * Hash::kPrime1;
    }
  }
  const auto of = [&](u32 lane) { return warp_broadcast(accumulator, lane); };
  Word hash = rotate_left(of(0), 1) + rotate_left(of(1), 7) + rotate_left(of(2), 12) +
              rotate_left(of(3), 18);
  for (u32 lane = 0; lane < kAccumulators; lane++) hash = Hash::merge(hash, of(lane));
  return Hash::finish((striped ? hash : Hash::kPrime5) + in.size, in, striped);
}
