// Gives the positions of a chunk their *candidates*: earlier positions that seem to start with the
// same bytes. A thread block takes a *stripe* of the chunk at a time, and a thread owns a
// *segment*.
#pragma once

#include "common/bytes.cuh"
#include "common/collectives.cuh"

constexpr u32 kMinMatchBytes = 4;
constexpr u32 kSegmentBytes = 32, kStripeBytes = kThreads * kSegmentBytes;
/// The positions that enter the table together.
constexpr u32 kStepBytes = 4 * kThreads;
constexpr u32 kTagBits = 16, kNearHashBits = 8;
/// No match reaches into the last bytes: LZ4 forbids it, and loads then need no check.
constexpr u32 kTailBytes = 16;
/// A thread follows a match this far by itself, which takes it out of its segment.
constexpr u32 kOwnMatchBytes = 32;
static_assert(kCompressChunkBytes <= 1 << (32 - kTagBits) && kOwnMatchBytes >= kSegmentBytes);

/// What LZ4 and Snappy look for. They spend whole bytes on a distance, so any match will do.
struct LzSearch {
  static constexpr u32 kHashedBytes = 4, kHashBits = 12, kMaxDistance = kCompressChunkBytes;
  /// Whether a match costs more the further back it is. Near candidates are then looked for too,
  /// and the parse weighs one match against another.
  static constexpr bool kWeighs = false;
};

struct DeflateSearch {
  static constexpr u32 kHashedBytes = 5, kHashBits = 12, kMaxDistance = 32 << 10;
  static constexpr bool kWeighs = true;
  /// The bits that a match is taken to cost besides those of its distance.
  static constexpr i32 kMatchBits = 4;
  /// Whether a match is cheaper if it has the distance of the one before.
  static constexpr bool kHasRepeats = false;
};

/// On text, this table's output is about 2.5% smaller than that of a table of half the size.
struct ZstdSearch {
  static constexpr u32 kHashedBytes = 5, kHashBits = 13, kMaxDistance = kCompressChunkBytes;
  static constexpr bool kWeighs = true;
  static constexpr i32 kMatchBits = 8;
  static constexpr bool kHasRepeats = true;
};

template <class Search>
struct MatchShared {
  // A position, then more bits of its hash. The greatest entry is the earliest of the last step.
  u32 table[1 << Search::kHashBits];
  // For each position that has a candidate. The padding spreads segments over the banks.
  u16 distances[kThreads][kSegmentBytes + 2];
  u32 candidates[kThreads];
  // Each warp's table for the near candidates.
  u16 near[kWarps][Search::kWeighs ? 1 << kNearHashBits : 1];
};

/// A chunk, read in aligned words. Requires `at < end`.
struct Text {
  const u8* data;
  u32 end;

  DEVICE_INLINE u32 four(u32 at) const {
    const u32 skew = misalignment(data + at, 4);
    const u32* words = reinterpret_cast<const u32*>(data + at - skew);
    return __funnelshift_r(words[0], words[1], 8 * skew);
  }

  DEVICE_INLINE u64 eight(u32 at) const {
    const u32 skew = misalignment(data + at, 8);
    const u64* words = reinterpret_cast<const u64*>(data + at - skew);
    return words[0] >> 8 * skew | words[1] << 1 << (63 - 8 * skew);
  }

  /// Mixes `kBytes` into the upper bits of a word.
  template <u32 kBytes>
  DEVICE_INLINE u32 hash(u32 at) const {
    constexpr u64 kGoldenRatio = 0x9e3779b97f4a7c15;
    constexpr u32 kShortGoldenRatio = 2654435761u;
    if constexpr (kBytes == 4)
      return four(at) * kShortGoldenRatio;
    else
      return (eight(at) << (64 - 8 * kBytes)) * kGoldenRatio >> 32;
  }

  /// How many of the next eight bytes before the end repeat those `distance` earlier.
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
};

/// Fills `distances` and `candidates` for the stripe. All threads call, and a barrier comes last.
template <class Search>
DEVICE_INLINE void block_find_candidates(MatchShared<Search>& shared, Text text, u32 stripe) {
  constexpr u32 kPerThread = kStepBytes / kThreads;
  const auto position_of = [](u32 entry) { return entry >> kTagBits ^ (kStepBytes - 1); };
  shared.candidates[threadIdx.x] = 0;
  for (u32 step = stripe; step < min(stripe + kStripeBytes, text.end); step += kStepBytes) {
    u32 slots[kPerThread], entries[kPerThread], earlier[kPerThread];
#pragma unroll
    for (u32 i = 0; i < kPerThread; i++) {
      const u32 at = step + i * kThreads + threadIdx.x;
      const u32 hash = text.hash<Search::kHashedBytes>(min(at, text.end - 1));
      // A tag is odd, so it equals no empty slot's.
      entries[i] = (at ^ (kStepBytes - 1)) << kTagBits |
                   u16(hash >> (32 - Search::kHashBits - kTagBits)) | 1;
      slots[i] = hash >> (32 - Search::kHashBits);
      earlier[i] = shared.table[slots[i]];
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kPerThread; i++) atomicMax(&shared.table[slots[i]], entries[i]);
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kPerThread; i++) {
      const u32 at = step + i * kThreads + threadIdx.x, latest = shared.table[slots[i]];
      const u32 entry = latest > entries[i] && u16(latest ^ entries[i]) == 0 ? latest : earlier[i];
      const u32 distance = at - position_of(entry);
      const bool has_one = u16(entry ^ entries[i]) == 0 && distance <= Search::kMaxDistance;
      const u32 found = __ballot_sync(kFullWarp, has_one && at < text.end);
      const u32 segment = (at - stripe) / kSegmentBytes;
      shared.distances[segment][lane_id()] = distance;
      if (lane_id() == 0) shared.candidates[segment] = found;
    }
  }
  __syncthreads();
}

/// The block's table knows only one position of each step. This gives each position of a warp's
/// segments the nearest candidate within them instead, if there is one. One warp calls after
/// `block_find_candidates`, and is synchronised last.
template <class Search>
DEVICE_INLINE void warp_prefer_near(MatchShared<Search>& shared, Text text, u32 stripe) {
  // An entry is a position in the warp's segments, then more bits of its hash, which are never 0.
  constexpr u32 kNearTagBits = 6, kNearTagMask = (1 << kNearTagBits) - 1;
  static_assert(kSegmentBytes == kWarpLanes &&
                kWarpLanes * kSegmentBytes << kNearTagBits <= 1 << 16);
  u16* table = shared.near[warp_id()];
  for (u32 i = lane_id(); i < 1 << kNearHashBits; i += kWarpLanes) table[i] = 0;
  __syncwarp();
  for (u32 row = 0; row < kWarpLanes; row++) {
    const u32 segment = warp_id() * kWarpLanes + row, first = stripe + segment * kSegmentBytes;
    if (first >= text.end) break;
    const u32 at = first + lane_id(), place = row * kSegmentBytes + lane_id();
    const u32 hash = text.hash<Search::kHashedBytes>(min(at, text.end - 1));
    const u32 slot = hash >> (32 - kNearHashBits);
    const u32 tag = max(hash >> (32 - kNearHashBits - kNearTagBits) & kNearTagMask, 1u);
    const u32 own = place << kNearTagBits | tag;
    // The lanes see the table as if they had entered it one after the other.
    const u32 peers = __match_any_sync(kFullWarp, slot), earlier = peers & lanes_below();
    const u32 nearest = __shfl_sync(kFullWarp, own, highest_bit(earlier | 1));
    const u32 entry = earlier ? nearest : table[slot];
    __syncwarp();
    if (highest_bit(peers) == lane_id()) table[slot] = own;
    const bool has_one = (entry & kNearTagMask) == tag && at < text.end;
    if (has_one) shared.distances[segment][lane_id()] = place - (entry >> kNearTagBits);
    const u32 found = __ballot_sync(kFullWarp, has_one);
    if (lane_id() == 0) shared.candidates[segment] |= found;
    __syncwarp();
  }
}
