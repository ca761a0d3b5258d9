// Finds the matches of an LZ77 parse, with one thread block for a chunk.
//
// Once a stripe has its candidates, each thread parses one segment, and the seams between segments
// are mended.
#pragma once

#include "compress/strides.cuh"

/// A match, and an estimate of the bits that it saves. One that saves none is not taken.
struct WeighedMatch {
  u32 length, distance;
  i32 gain;
};

/// The better of two matches at `place` of the segment from `first`: the stride's, and the
/// candidate's unless its `distance` is 0. Any thread may call alone.
template <class Search>
DEVICE_INLINE WeighedMatch weigh_match(Text text, u32 first, u32 place, u32 distance,
                                       const Strided& strided) {
  constexpr i32 kLiteralBits = 4;
  const u32 near = strided.length_at(place);
  const WeighedMatch regular = {near, strided.distance, kLiteralBits * i32(near)};
  if (distance == 0 || distance == strided.distance) return regular;
  const u32 length = text.own_length(first + place, distance);
  const i32 gain = kLiteralBits * i32(length) - Search::kMatchBits - i32(highest_bit(distance));
  const i32 covered = length < kOwnMatchBytes ? strided.covered_bytes(place, length) : 0;
  const bool pays = length >= kMinMatchBytes && gain > Search::kCoveredBits * covered;
  return pays && gain > regular.gain ? WeighedMatch{length, distance, gain} : regular;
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

  DEVICE_INLINE void add(u32 place, u32 length) {
    starts |= 1u << place;
    lengths = lengths & ~(0xffull << place / 4 * 8) | u64(length) << place / 4 * 8;
  }

  DEVICE_INLINE void find_end() {
    end = starts ? first + highest_bit(starts) + length_at(highest_bit(starts)) : 0;
  }

  /// Parses greedily from `place`, and keeps what an earlier parse found once it falls into step
  /// with that.
  template <class Shared>
  DEVICE_INLINE void run(const Shared& shared, Text text, u32 place) {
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
      if (length >= kMinMatchBytes) add(place, length);
      open &= ~low_bits(place + (length >= kMinMatchBytes ? length : 1));
      length = 0;
    }
    find_end();
  }

  /// The same, but it passes over a match if the next position has a better one, and lets a match
  /// take in the literals before it. The distances of its matches take the place of the
  /// candidates'.
  template <class Search>
  DEVICE_INLINE void run_lazily(MatchShared<Search>& shared, Text text, const Strided& strided,
                                u32 place) {
    // Waiting costs a literal.
    constexpr i32 kWaitBits = 2;
    u16* distances = shared.distances[threadIdx.x];
    const u32 known = starts, candidates = shared.candidates[threadIdx.x];
    u32 open = (candidates | u32(strided.starts)) & ~low_bits(place), parsed = place;
    starts = 0;
    // Each turn weighs one position. `held` is the match just before it, if that is undecided.
    for (WeighedMatch held = {0, 0, 0}; open;) {
      const u32 next = __ffs(open) - 1;
      if (held.gain == 0 && known >> next & 1) {
        starts |= known & ~low_bits(next);
        break;
      }
      open &= open - 1;
      const WeighedMatch match = weigh_match<Search>(
          text, first, next, candidates >> next & 1 ? distances[next] : 0, strided);
      const bool is_better = match.gain > (held.gain > 0 ? held.gain + kWaitBits : 0);
      if (is_better) {
        held = match;
        place = next;
      }
      const bool may_improve = is_better && held.length < kOwnMatchBytes && open >> next & 2;
      if (held.gain == 0 || may_improve) continue;
      const u32 more =
          place > parsed ? min(text.agreement_before(first + place, held.distance), place - parsed)
                         : 0;
      add(place - more, held.length + more);
      distances[place - more] = held.distance;
      parsed = place + held.length;
      open &= ~low_bits(parsed);
      held.gain = 0;
    }
    find_end();
  }

  /// The warp follows the matches that its lanes gave up on, except those that others cover.
  template <class Shared>
  DEVICE_INLINE void warp_extend(const Shared& shared, Text text) {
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
  template <class Shared, class Visit>
  DEVICE_INLINE void for_each(const Shared& shared, u32 covered, Visit visit) const {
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
template <class Search>
DEVICE_INLINE Parse block_parse(MatchShared<Search>& shared, Text text, u32 stripe) {
  block_find_candidates(shared, text, stripe);
  text.end = min(text.end, stripe + kStripeBytes);
  Parse parse = {stripe + threadIdx.x * kSegmentBytes, 0, 0, 0};
  // A segment really starts where the last match of the one before ends, so it is parsed twice.
  const auto warp_true_start = [&] {
    const u32 overrun = max(warp_shift_up(parse.end, 1), parse.first) - parse.first;
    return lane_id() > 0 && overrun < kSegmentBytes ? overrun : 0;
  };
  if constexpr (Search::kWeighs) {
    const Strided strided = warp_find_strided(text, parse.first);
    parse.run_lazily(shared, text, strided, 0);
    if (const u32 start = warp_true_start()) parse.run_lazily(shared, text, strided, start);
  } else {
    parse.run(shared, text, 0);
    if (const u32 start = warp_true_start()) parse.run(shared, text, start);
  }
  parse.warp_extend(shared, text);
  return parse;
}
