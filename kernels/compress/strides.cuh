// Finds the *stride* of values of one width: the short distance at which many bytes repeat.
//
// Such values mostly differ in a few bytes. Matches at one distance between those bytes cost almost
// nothing, since all their sequences are alike, and so a match elsewhere seldom pays.
#pragma once

#include "common/reductions.cuh"
#include "compress/candidates.cuh"

/// The matches at the stride for one segment. Each mask has a bit for each of 64 positions from the
/// segment's first.
struct Strided {
  u32 distance;
  u64 starts;   // Where a match can start.
  u64 covered;  // The bytes of those matches.

  DEVICE_INLINE u32 length_at(u32 place) const {
    const u32 ended = ~u32(starts >> place);
    return ended & 1 ? 0 : min(__clz(__brev(ended)) + kMinMatchBytes - 1, kOwnMatchBytes);
  }

  DEVICE_INLINE u32 covered_bytes(u32 place, u32 length) const {
    return __popc(u32(covered >> place) & low_bits(length));
  }
};

/// The stride of a warp's segments, which start at `first`, or 0. Each lane tries one distance on a
/// sample. All lanes call and get the result.
DEVICE_INLINE u32 warp_vote_stride(Text text, u32 first) {
  // The samples' spacing is a prime, so that they fall on each byte of a value in turn.
  constexpr u32 kLeastStride = 4, kSamples = 64, kSpacing = 13;
  // Values of up to nine bytes pass with just four bytes that repeat.
  constexpr u32 kMinVotes = 7;
  if (first + kWarpLanes + kSamples * kSpacing > text.end) return 0;
  u32 votes = 0;
#pragma unroll 16
  for (u32 sample = 0; sample < kSamples; sample++) {
    const u32 word = text.four(first + kWarpLanes + sample * kSpacing - lane_id());
    votes += word == warp_broadcast(word, 0);
  }
  if (lane_id() < kLeastStride) votes = 0;
  // The stride's multiples get about as many votes, so the least of the leaders wins.
  const u32 most = warp_max(votes), leaders = __ballot_sync(kFullWarp, votes + votes / 8 >= most);
  return most < kMinVotes ? 0 : __ffs(leaders) - 1;
}

/// The matches for each lane's segment, which starts at `first`. All lanes call.
DEVICE_INLINE Strided warp_find_strided(Text text, u32 first) {
  const u32 stride = warp_vote_stride(text, warp_broadcast(first, 0));
  if (stride == 0) return {0, 0, 0};
  u64 same = 0;
#pragma unroll 2
  for (u32 place = 0; place < 2 * kSegmentBytes; place += 8) {
    constexpr u64 kLowBits = 0x7f7f7f7f7f7f7f7f, kGatherTopBits = 0x0002040810204081;
    const u32 at = first + place;
    if (at < stride || at >= text.end) continue;
    const u64 difference = text.eight(at) ^ text.eight(at - stride);
    // The top bit of a byte is set here if the byte is zero.
    const u64 zeros = ~((difference & kLowBits) + kLowBits | difference | kLowBits);
    same |= (zeros * kGatherTopBits >> 56 & low_bits(min(text.end - at, 8u))) << place;
  }
  static_assert(kMinMatchBytes == 4);
  const u64 starts = same & same >> 1 & same >> 2 & same >> 3;
  return {stride, starts, starts | starts << 1 | starts << 2 | starts << 3};
}
