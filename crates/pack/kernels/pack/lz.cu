// Compresses chunks to LZ4 blocks and to Snappy's raw format.
//
// A format gives the size of a sequence, which is some literals and then a match, and writes all of
// it but the literals' own bytes. A chunk's last sequence has a match of length 0.
#include "pack/container.cuh"
#include "pack/matches.cuh"

struct Lz4Format {
  static constexpr u32 kNibbleLimit = 15, kByteLimit = 255;

  static DEVICE_INLINE u32 put_preamble(u8*, u32) { return 0; }

  static DEVICE_INLINE u32 extension_bytes(u32 value) {
    return (value + kByteLimit - kNibbleLimit) / kByteLimit;
  }

  static DEVICE_INLINE u32 put_extension(u8* out, u32 at, u32 value) {
    if (value < kNibbleLimit) return at;
#pragma unroll 1
    for (value -= kNibbleLimit; value >= kByteLimit; value -= kByteLimit) out[at++] = kByteLimit;
    out[at] = value;
    return at + 1;
  }

  static DEVICE_INLINE u32 head_bytes(u32 literals) { return 1 + extension_bytes(literals); }

  static DEVICE_INLINE u32 match_bytes(u32 length, u32) {
    return 2 + extension_bytes(length - kMinMatchBytes);
  }

  static DEVICE_INLINE u32 put_head(u8* out, u32 at, u32 literals, u32 length) {
    const u32 beyond = length ? length - kMinMatchBytes : 0;
    out[at] = min(literals, kNibbleLimit) << 4 | min(beyond, kNibbleLimit);
    return put_extension(out, at + 1, literals);
  }

  static DEVICE_INLINE u32 put_match(u8* out, u32 at, u32 length, u32 distance) {
    out[at] = distance;
    out[at + 1] = distance >> 8;
    return put_extension(out, at + 2, length - kMinMatchBytes);
  }
};

struct SnappyFormat {
  static constexpr u32 kShortLiterals = 60, kMaxCopyBytes = 64;
  static constexpr u32 kOneByteOffset = 1, kTwoByteOffset = 2;

  /// All threads call.
  static DEVICE_INLINE u32 put_preamble(u8* out, u32 bytes) {
    const u32 count = highest_bit(bytes) / 7 + 1, i = threadIdx.x;
    if (i < count) out[i] = (bytes >> 7 * i & 0x7f) | (i + 1 < count) << 7;
    return count;
  }

  static DEVICE_INLINE u32 head_bytes(u32 literals) {
    return (literals > 0) + (literals > kShortLiterals) + (literals > 256);
  }

  static DEVICE_INLINE bool is_short(u32 length, u32 distance) {
    return length - kMinMatchBytes < 8 && distance < 2048;
  }

  static DEVICE_INLINE u32 match_bytes(u32 length, u32 distance) {
    return 3 * divide_up(length, kMaxCopyBytes) - is_short(length, distance);
  }

  static DEVICE_INLINE u32 put_head(u8* out, u32 at, u32 literals, u32) {
    const u32 bytes = head_bytes(literals);
    if (bytes > 0) out[at] = (bytes > 1 ? kShortLiterals + bytes - 2 : literals - 1) << 2;
    if (bytes > 1) out[at + 1] = literals - 1;
    if (bytes > 2) out[at + 2] = (literals - 1) >> 8;
    return at + bytes;
  }

  static DEVICE_INLINE u32 put_match(u8* out, u32 at, u32 length, u32 distance) {
    const bool has_two_bytes = is_short(length, distance);
#pragma unroll 1
    do {
      const u32 piece = min(length, kMaxCopyBytes);
      out[at] = has_two_bytes ? kOneByteOffset | (piece - kMinMatchBytes) << 2 | distance >> 8 << 5
                              : kTwoByteOffset | (piece - 1) << 2;
      out[at + 1] = distance;
      if (!has_two_bytes) out[at + 2] = distance >> 8;
      at += 3 - has_two_bytes;
      length -= piece;
    } while (length > 0);
    return at;
  }
};

struct LzShared {
  union {
    MatchShared matches;
    ChunkCrc crc;
  };
  u32 partials[3][kWarps];
};

/// Up to this many literals are copied by their own thread, and more by its warp.
constexpr u32 kOwnLiterals = kSegmentBytes;

struct Progress {
  u32 written;
  u32 parsed;  // Where the last match ends.
};

/// Writes a stripe's sequences, unless the output would then pass `raw.bytes`.
template <class Format>
DEVICE_INLINE Progress block_put_stripe(LzShared& shared, RawChunk raw, const Parse& parse,
                                        u8* __restrict__ out, Progress progress) {
  const auto later = [](u32 a, u32 b) { return max(a, b); };
  const u32 covered = block_scan(shared.partials[0], parse.end, 0u, later).before;
  // The literals before a thread's first match are only known once all have found their last.
  u32 first = 0, last = 0, bytes = 0;
  parse.for_each(shared.matches, covered, [&](u32 start, u32 length, u32 distance) {
    if (last)
      bytes += Format::head_bytes(start - last) + start - last;
    else
      first = start;
    bytes += Format::match_bytes(length, distance);
    last = start + length;
  });
  const Scanned<u32> ends = block_scan(shared.partials[1], last, 0u, later);
  u32 from = max(ends.before, progress.parsed);
  const u32 leading = last ? first - from : 0;
  if (last) bytes += Format::head_bytes(leading) + leading;
  const Scanned<u32> places = block_scan(shared.partials[2], bytes);
  u32 at = progress.written + places.before;
  progress = {progress.written + places.total, max(ends.total, progress.parsed)};
  if (progress.written > raw.bytes) return progress;

  const u8* __restrict__ in = raw.data;
  for (u32 lanes = __ballot_sync(kFullWarp, leading > kOwnLiterals); lanes; lanes &= lanes - 1) {
    const auto its = [&](u32 own) { return __shfl_sync(kFullWarp, own, __ffs(lanes) - 1); };
    const u32 to = its(at + Format::head_bytes(leading)), origin = its(from), count = its(leading);
#pragma unroll 4
    for (u32 i = lane_id(); i < count; i += kWarpLanes) out[to + i] = in[origin + i];
  }
  parse.for_each(shared.matches, covered, [&](u32 start, u32 length, u32 distance) {
    const u32 literals = start - from;
    at = Format::put_head(out, at, literals, length);
    if (literals <= kOwnLiterals) {
#pragma unroll 1
      for (u32 i = 0; i < literals; i += 4) {
        const u32 word = Text{in, 0}.four(from + i);
#pragma unroll
        for (u32 byte = 0; byte < 4; byte++)
          if (i + byte < literals) out[at + i + byte] = word >> 8 * byte;
      }
    }
    at = Format::put_match(out, at + literals, length, distance);
    from = start + length;
  });
  return progress;
}

/// Returns the compressed size. If that is not below the raw one, `out` holds nothing of use.
template <class Format>
DEVICE_INLINE u32 block_compress(LzShared& shared, RawChunk raw, u8* out) {
  const Text text = {raw.data, raw.bytes - min(raw.bytes, kTailBytes)};
  for (u32 i = threadIdx.x; i < 1 << kHashBits; i += kThreads) shared.matches.table[i] = 0;
  Progress progress = {Format::put_preamble(out, raw.bytes), 0};
  for (u32 stripe = 0; stripe < text.end && progress.written < raw.bytes; stripe += kStripeBytes) {
    __syncthreads();
    progress = block_put_stripe<Format>(shared, raw, block_parse(shared.matches, text, stripe), out,
                                        progress);
  }
  const u32 literals = raw.bytes - progress.parsed;
  const u32 at = progress.written + Format::head_bytes(literals);
  if (at + literals < raw.bytes) {
    if (threadIdx.x == 0) Format::put_head(out, progress.written, literals, 0);
    group_copy<kThreads>(threadIdx.x, out + at, raw.data + progress.parsed, literals);
  }
  return at + literals;
}

/// Each of `stride` blocks has a slot of scratch, and takes chunks in turn.
template <class Format>
DEVICE_INLINE void pack(const ChunkArgs& args, LzShared& shared) {
  u8* slot = args.work + u64(blockIdx.x) * kSlotBytes;
  for (u32 place = blockIdx.x; place < args.chunk_count; place += args.stride) {
    const RawChunk raw = raw_chunk(args, place, kByteChunkBytes);
    const u32 bytes = block_compress<Format>(shared, raw, slot);
    block_append(args, raw, reinterpret_cast<uint4*>(slot), bytes, shared.crc);
    __syncthreads();
  }
}

KERNEL(lz4_pack, kLzBlocksPerMultiprocessor, pack<Lz4Format>)
KERNEL(snappy_pack, kLzBlocksPerMultiprocessor, pack<SnappyFormat>)
