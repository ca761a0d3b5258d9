// Finds the matches of an LZ77 parse, with one block for a chunk.
//
// The block takes a stripe of the chunk at a time. First every position looks for an earlier one
// that starts with the same bytes. Then each thread parses one segment greedily, and the seams
// between segments are mended.
#pragma once

#include "common/bytes.cuh"
#include "common/collectives.cuh"
#include "common/reductions.cuh"

constexpr u32 kMinMatchBytes = 4;
constexpr u32 kSegmentBytes = 32, kStripeBytes = kThreads * kSegmentBytes;
/// The positions that enter the table together.
constexpr u32 kStepBytes = 4 * kThreads;
constexpr u32 kHashBits = 12, kTagBits = 16;
/// No match reaches into the last bytes: LZ4 forbids it, and loads then need no check.
constexpr u32 kTailBytes = 16;
/// A thread follows a match this far by itself, which takes it out of its segment.
constexpr u32 kOwnMatchBytes = 32;
static_assert(kCompressChunkBytes <= 1 << (32 - kTagBits) && kOwnMatchBytes >= kSegmentBytes);

/// What LZ4 and Snappy look for.
struct LzSearch {};

struct MatchShared {
  // A position, then more bits of its hash. The greatest entry is the earliest of the last step.
  u32 table[1 << kHashBits];
  // For each position that has a candidate. The padding spreads segments over the banks.
  u16 distances[kThreads][kSegmentBytes + 2];
  u32 candidates[kThreads];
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

  /// How many of the next eight bytes before the end repeat those `distance` earlier.
  DEVICE_INLINE u32 agreement(u32 at, u32 distance) const {
    if (at >= end) return 0;
    const u64 difference = eight(at) ^ eight(at - distance);
    const u32 low = difference,
              bits = low ? __clz(__brev(low)) : 32 + __clz(__brev(difference >> 32));
    return min(bits / 8, end - at);
  }
};

/// Fills `distances` and `candidates` for the stripe. All threads call, and a barrier comes last.
DEVICE_INLINE void block_find_candidates(MatchShared& shared, Text text, u32 stripe) {
  constexpr u32 kPerThread = kStepBytes / kThreads, kGoldenRatio = 2654435761u;
  const auto position_of = [](u32 entry) { return entry >> kTagBits ^ (kStepBytes - 1); };
  shared.candidates[threadIdx.x] = 0;
  for (u32 step = stripe; step < min(stripe + kStripeBytes, text.end); step += kStepBytes) {
    u32 slots[kPerThread], entries[kPerThread], earlier[kPerThread];
#pragma unroll
    for (u32 i = 0; i < kPerThread; i++) {
      const u32 at = step + i * kThreads + threadIdx.x;
      const u32 hash = text.four(min(at, text.end - 1)) * kGoldenRatio;
      // A tag is odd, so it equals no empty slot's.
      entries[i] =
          (at ^ (kStepBytes - 1)) << kTagBits | u16(hash >> (32 - kHashBits - kTagBits)) | 1;
      slots[i] = hash >> (32 - kHashBits);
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
      const u32 found = __ballot_sync(kFullWarp, u16(entry ^ entries[i]) == 0 && at < text.end);
      const u32 segment = (at - stripe) / kSegmentBytes;
      shared.distances[segment][lane_id()] = at - position_of(entry);
      if (lane_id() == 0) shared.candidates[segment] = found;
    }
  }
  __syncthreads();
}

/// The matches that start in a thread's segment.
struct Parse {
  u32 first;   // The segment's position.
  u32 starts;  // A bit for each match.
  // A byte for each four positions, since no two matches start that close.
  u64 lengths;
  // Of the last match, which may be longer than `lengths` says; 0 if there is none.
  u32 end;

  DEVICE_INLINE u32 length_at(u32 place) const { return u8(lengths >> place / 4 * 8); }

  /// Parses from `place`, and keeps what an earlier parse found once it falls into step with that.
  DEVICE_INLINE void run(const MatchShared& shared, Text text, u32 place) {
    const u32 known = starts;
    u32 open = shared.candidates[threadIdx.x] & ~low_bits(place), length = 0;
    starts = 0;
    // One loop for matches and their bytes, so that lanes do not wait for each other's long ones.
    while (open) {
      place = __ffs(open) - 1;
      if (known >> place & 1) {
        starts |= known & ~low_bits(place);
        break;
      }
      const u32 more = text.agreement(first + place + length, shared.distances[threadIdx.x][place]);
      length += more;
      if (more == 8 && length < kOwnMatchBytes) continue;
      if (length >= kMinMatchBytes) {
        starts |= 1u << place;
        lengths = lengths & ~(0xffull << place / 4 * 8) | u64(length) << place / 4 * 8;
      }
      open &= ~low_bits(place + (length >= kMinMatchBytes ? length : 1));
      length = 0;
    }
    end = starts ? first + highest_bit(starts) + length_at(highest_bit(starts)) : 0;
  }

  /// The warp follows the matches that its lanes gave up on, except those that others cover.
  DEVICE_INLINE void warp_extend(const MatchShared& shared, Text text) {
    const u32 last = highest_bit(starts | 1), own_distance = shared.distances[threadIdx.x][last];
    u32 lanes = __ballot_sync(kFullWarp, starts && length_at(last) >= kOwnMatchBytes);
    while (lanes) {
      const u32 lane = __ffs(lanes) - 1, distance = __shfl_sync(kFullWarp, own_distance, lane);
      u32 at = __shfl_sync(kFullWarp, end, lane), more;
      do {
        const u32 agreed = text.agreement(at + 8 * lane_id(), distance);
        at += more = warp_min(agreed < 8 ? 8 * lane_id() + agreed : 8 * kWarpLanes);
      } while (more == 8 * kWarpLanes);
      if (lane_id() == lane) end = at;
      lanes &= __ballot_sync(kFullWarp, end > at);
    }
  }

  /// Calls `visit(start, length, distance)` for what is left of each match from `covered` on.
  template <class Visit>
  DEVICE_INLINE void for_each(const MatchShared& shared, u32 covered, Visit visit) const {
    for (u32 rest = starts; rest;) {
      const u32 place = __ffs(rest) - 1, start = max(first + place, covered);
      rest &= rest - 1;
      const u32 stop = rest ? first + place + length_at(place) : end;
      if (start + kMinMatchBytes <= stop)
        visit(start, stop - start, shared.distances[threadIdx.x][place]);
    }
  }
};

/// All threads call. Matches of different threads may still overlap, and none leaves the stripe.
DEVICE_INLINE Parse block_parse(MatchShared& shared, Text text, u32 stripe) {
  block_find_candidates(shared, text, stripe);
  text.end = min(text.end, stripe + kStripeBytes);
  Parse parse = {stripe + threadIdx.x * kSegmentBytes, 0, 0, 0};
  parse.run(shared, text, 0);
  // A segment really starts where the last match of the one before ends.
  const u32 overrun = max(warp_shift_up(parse.end, 1), parse.first) - parse.first;
  if (lane_id() > 0 && overrun > 0 && overrun < kSegmentBytes) parse.run(shared, text, overrun);
  parse.warp_extend(shared, text);
  return parse;
}
