// Finds the tokens of a byte stream in which each token gives the distance to the next: Snappy,
// LZ4, Parquet's run headers and its PLAIN byte arrays.
//
// A window of the stream is cut into one segment a thread. Each thread works out, backwards, where
// the chain would leave its segment from *every* byte. The true chain then takes one hop a segment.
// Nothing is guessed, so no data makes this slow.
//
// A token's *stride* is its length, from 1 to 2^31. A `Format` gives strides in one of two ways:
//   parse(word, next_word).bytes  from the four bytes at a token, and the four from one byte on;
//   stride(window, position)      with `tag_strides(word)`, if the first byte, the *tag*, usually
//                                 says it all. `stride` may give `kWindowBytes` for any token that
//                                 is longer than a segment, which ends the window there.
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

/// The strides of four tokens, a byte each, as their tags give them.
struct TagStrides {
  u32 strides;   // At most 128.
  u32 extended;  // A byte's top bit says that its token goes on, and that its stride is not valid.
};

template <class Format>
constexpr bool kHasTags = requires { Format::tag_strides(0u); };

template <class Format>
DEVICE_INLINE u32 stride_at(const Format& format, const Window& window, u32 at) {
  if constexpr (kHasTags<Format>)
    return format.stride(window, at);
  else
    return format.parse(window.staged_word(at), window.staged_word(at + 1)).bytes;
}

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
  u16* exits = tables.exit + begin;
  const auto link = [&](u32 i, u32 next) {
    exits[i] = next < kSegmentBytes ? exits[next] : begin + next;
  };
  if constexpr (kHasTags<Format>) {
    u32 extended = 0;
#pragma unroll
    for (u32 i = 0; i < kSegmentBytes; i += 4) {
      const TagStrides four = Format::tag_strides(words[i / 4]);
      // Each byte becomes the position of the next token.
      words[i / 4] = four.strides + (0x03020100 + 0x01010101 * i);
      extended |= gather_top_bits(four.extended) << i;
    }
    // The positions that follow the few extended tokens wait in the places of their exits.
    for (u32 left = extended & low_bits(kSegmentBytes); left; left &= left - 1) {
      const u32 i = __ffs(left) - 1;
      exits[i] = min(i + format.stride(window, begin + i), kWindowBytes);
    }
#pragma unroll
    for (i32 i = kSegmentBytes - 1; i >= 0; i--)
      link(i, extended >> i & 1 ? exits[i] : __byte_perm(words[i / 4], 0, 0x4440 + i % 4));
  } else {
    const auto word_at = [&](u32 i) {
      return __funnelshift_r(words[i / 4], words[i / 4 + 1], 8 * i);
    };
#pragma unroll
    for (i32 i = kSegmentBytes - 1; i >= 0; i--)
      link(i, min(i + format.parse(word_at(i), word_at(i + 1)).bytes, kWindowBytes));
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
    const u32 stride = stride_at(format, window, probe);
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
