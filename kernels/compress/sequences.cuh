// Turns the matches of a chunk into sequences, each of which is some literals and then a match.
//
// Sequences go to a *sink*. It says how far literals and a match move its position
// (`literals_size`, `match_size`), whether it has room up to a position (`holds`), and where the
// bytes of literals go (`literals_at`). Its `put` records the rest, and returns the next position.
#pragma once

#include "compress/matches.cuh"

template <class Search>
struct FinderShared {
  MatchShared<Search> matches;
  u32 partials[3][kWarps];
};

/// Up to this many literals are copied by their own thread, and more by its warp.
constexpr u32 kOwnLiterals = kSegmentBytes;

/// How far a chunk has been coded. The input from `parsed` on is still to follow as it is.
struct Coded {
  u32 written;  // The sink's position.
  u32 parsed;
};

/// Gives a stripe's sequences to the sink, unless it has no room for them all. All threads call and
/// get the result. A barrier has to pass before the next call.
template <class Search, class Sink>
DEVICE_INLINE Coded block_put_stripe(FinderShared<Search>& shared, const u8* __restrict__ in,
                                     Text text, const Parse& parse, Sink sink, Coded coded) {
  const auto later = [](u32 a, u32 b) { return max(a, b); };
  const u32 covered = block_scan(shared.partials[0], parse.end, 0u, later).before;
  // The literals before a thread's first match are only known once all have found their last.
  u32 first = 0, last = 0, size = 0;
  parse.for_each(shared.matches, covered, [&](u32 start, u32 length, u32 distance) {
    if (last)
      size += Sink::literals_size(start - last);
    else
      first = start;
    size += Sink::match_size(length, distance);
    last = start + length;
  });
  const Scanned<u32> ends = block_scan(shared.partials[1], last, 0u, later);
  u32 from = max(ends.before, coded.parsed);
  const u32 leading = last ? first - from : 0;
  if (last) size += Sink::literals_size(leading);
  const Scanned<u32> places = block_scan(shared.partials[2], size);
  u32 at = coded.written + places.before;
  coded = {coded.written + places.total, max(ends.total, coded.parsed)};
  if (!sink.holds(coded.written)) return coded;

  for (u32 lanes = __ballot_sync(kFullWarp, leading > kOwnLiterals); lanes; lanes &= lanes - 1) {
    const auto its = [&](u32 own) { return __shfl_sync(kFullWarp, own, __ffs(lanes) - 1); };
    const u32 origin = its(from), count = its(leading);
    u8* __restrict__ to = sink.literals_at(its(at), count);
#pragma unroll 4
    for (u32 i = lane_id(); i < count; i += kWarpLanes) to[i] = in[origin + i];
  }
  parse.for_each(shared.matches, covered, [&](u32 start, u32 length, u32 distance) {
    const u32 literals = start - from;
    if (literals <= kOwnLiterals) {
      u8* __restrict__ to = sink.literals_at(at, literals);
#pragma unroll 1
      for (u32 i = 0; i < literals; i += 4) {
        const u32 word = text.four(from + i);
#pragma unroll
        for (u32 byte = 0; byte < 4; byte++)
          if (i + byte < literals) to[i + byte] = word >> 8 * byte;
      }
    }
    at = sink.put(at, literals, length, distance);
    from = start + length;
  });
  return coded;
}

/// Gives the sink every sequence of a chunk that has a match, and stops early once the sink is
/// full. All threads call and get the result. It neither starts nor ends with a barrier.
template <class Search, class Sink>
DEVICE_INLINE Coded block_find_sequences(FinderShared<Search>& shared, Bytes in, Sink sink) {
  const Text text = Text::of(in);
  for (u32(&table)[Search::kTableSlots] : shared.matches.tables)
    for (u32 i = threadIdx.x; i < Search::kTableSlots; i += kThreads) table[i] = 0;
  Coded coded = {0, 0};
  for (u32 stripe = 0; stripe < text.end && sink.holds(coded.written); stripe += kStripeBytes) {
    __syncthreads();
    const Parse parse = block_parse(shared.matches, text, stripe);
    coded = block_put_stripe(shared, in.data, text, parse, sink, coded);
  }
  return coded;
}
