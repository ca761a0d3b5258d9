// Finds the tokens of a byte stream in which each token gives the distance to the next: Snappy,
// LZ4, Parquet's run headers and its PLAIN byte arrays.
//
// A window of the stream is cut into one segment a thread. Each thread works out, backwards, where
// the chain would leave its segment from *every* byte. The true chain then takes one hop a segment.
// Nothing is guessed, so no data makes this slow.
#pragma once

#include "common/bytes.cuh"

// 30 two-byte exits are an odd number of words, which keeps a warp's rows on different banks.
constexpr u32 kSegmentBytes = 30;
constexpr u32 kGroupBytes = kWarpLanes * kSegmentBytes;
constexpr u32 kWindowBytes = kThreads * kSegmentBytes;
// A token's header may hang over the window's end.
constexpr u32 kStagedBytes = kWindowBytes + 3 * kVectorBytes;
// Tokens this far apart are cheaper to follow one by one.
constexpr u32 kSparseStrideBytes = 128;

struct StagedWindow {
  uint4 vectors[kStagedBytes / kVectorBytes];
};

struct ChainTables {
  u16 exit[kWindowBytes];              // Where the chain leaves this position's segment.
  u16 group_exit[kWarps][kWarpLanes];  // The same for a warp's segments, from the first of them.
  u16 entry[kThreads];                 // The first true token at or after each segment.
};

/// The staged part of a stream. Positions count from `base`; tokens start below `limit`.
struct Window {
  const u32* words;
  Bytes stream;
  i32 base;
  u32 limit;

  /// Requires `at < kStagedBytes`.
  DEVICE_INLINE u32 staged_byte(u32 at) const {
    return reinterpret_cast<const u8*>(in_shared(words))[at];
  }
  /// Requires `at + 8 <= kStagedBytes`.
  DEVICE_INLINE u32 staged_word(u32 at) const { return peek_bits(in_shared(words), 8 * at); }
  DEVICE_INLINE u32 byte(u32 at) const {
    return at < kStagedBytes ? staged_byte(at) : stream.byte(base + at);
  }
  /// Requires a multiple of `kVectorBytes`.
  DEVICE_INLINE uint4 vector(u32 at) const {
    return at < kStagedBytes ? reinterpret_cast<const uint4*>(in_shared(words))[at / kVectorBytes]
                             : stream.vector(i64(base) + at);
  }
  /// The position at which the stream ends.
  DEVICE_INLINE u32 stream_end() const { return stream.size - base; }
};

/// One thread's share of a window: the tokens that start from `entry` up to `end`.
struct Segment {
  Window window;
  u32 entry;
  u32 end;
  bool is_last;  // True for the one thread that holds the window's last token.
};

/// Fills in this thread's row of `exit`.
template <class Format>
DEVICE_INLINE void thread_find_exits(ChainTables& tables, const Window& window,
                                     const Format& format) {
  const u32 begin = threadIdx.x * kSegmentBytes;
  u32 words[kSegmentBytes / 4 + 3];
#pragma unroll
  for (u32 i = 0; i < sizeof(words) / 4; i++)
    words[i] =
        __funnelshift_r(window.words[begin / 4 + i], window.words[begin / 4 + i + 1], 8 * begin);
  const auto word_at = [&](u32 i) {
    return __funnelshift_r(words[i / 4], words[i / 4 + 1], 8 * i);
  };
  u16* exits = tables.exit + begin;
#pragma unroll
  for (i32 i = kSegmentBytes - 1; i >= 0; i--) {
    const u32 next = i + format.stride(window, begin + i, word_at(i), word_at(i + 1));
    exits[i] = next < kSegmentBytes ? exits[next] : min(begin + next, kWindowBytes);
  }
}

/// Follows the chain from `first` through the exit tables, and fills in `entry`. One warp calls.
DEVICE_INLINE void warp_find_entries(ChainTables& tables, u32 first, u32 limit) {
  if (lane_id() >= kWarps) return;
  const u32 group_begin = lane_id() * kGroupBytes;
  u32 at = first;
  while (at < min(group_begin, limit)) {
    const u32 group = at / kGroupBytes, inside = at % kGroupBytes;
    at = inside < kSegmentBytes ? tables.group_exit[group][inside] : tables.exit[at];
  }
#pragma unroll 4
  for (u32 segment = 0; segment < kWarpLanes; segment++) {
    tables.entry[lane_id() * kWarpLanes + segment] = at;
    if (at < min(group_begin + (segment + 1) * kSegmentBytes, limit)) at = tables.exit[at];
  }
}

/// Stages a window whose first token is at `at`, and shares out the tokens that start in it and
/// below `limit`. Requires `at < limit <= stream.size`. All threads call, after a barrier since the
/// last use of `staged` and `tables`.
///
/// `format.stride(window, position, word, next_word)` is the length of a token at `position`, given
/// the four bytes there and the four from one byte on. It is from 1 to 2^31; a format may give
/// `kWindowBytes` for any token that is longer than a segment, which ends the window there.
template <class Format>
DEVICE_INLINE Segment block_find_tokens(ChainTables& tables, StagedWindow& staged, Bytes stream,
                                        u32 at, u32 limit, const Format& format) {
  const i32 base = stream.align_down(at);
  const u32 first = at - base, begin = threadIdx.x * kSegmentBytes;
  Window window = {&staged.vectors[0].x, stream, base, min(limit - base, kWindowBytes)};
  block_stage(staged.vectors, stream, base, kStagedBytes);
  __syncthreads();

  u32 probe = first, last = first, entry = kWindowBytes;
  while (probe < window.limit) {
    const u32 stride =
        format.stride(window, probe, window.staged_word(probe), window.staged_word(probe + 1));
    if (stride < kSparseStrideBytes) break;
    if (probe - begin < kSegmentBytes) entry = probe;
    last = probe;
    probe += stride;
  }
  if (probe >= min(window.limit, kWindowBytes / 4))
    return {window, entry, min(begin + kSegmentBytes, window.limit), entry == last};

  const u32 group_begin = warp_id() * kGroupBytes;
  if (group_begin < window.limit) {
    thread_find_exits(tables, window, format);
    __syncwarp();
    const u32 group_end = min(group_begin + kGroupBytes, window.limit);
    u32 exit = group_begin + lane_id();
    while (exit < group_end) exit = tables.exit[exit];
    tables.group_exit[warp_id()][lane_id()] = exit;
  }
  __syncthreads();
  if (warp_id() == 0) warp_find_entries(tables, first, window.limit);
  __syncthreads();
  entry = tables.entry[threadIdx.x];
  const u32 end = min(begin + kSegmentBytes, window.limit);
  return {window, entry, end, entry < end && tables.exit[entry] >= window.limit};
}
