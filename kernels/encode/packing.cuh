// The bit-packed encodings, after Parquet's Encodings.md. All threads of the block call each
// `block_` function with the same arguments, and get the bytes that it has written.
#pragma once

#include "common/collectives.cuh"

constexpr u32 kGroupValues = 8;
constexpr u32 kMiniblocks = kDeltaBlockValues / kWarpLanes;

struct PackingShared {
  u32 partials[kWarps];
  u64 deltas[kWarps][kDeltaBlockValues];
};

/// Returns its bytes, and writes them only if `is_writer`.
DEVICE_INLINE u32 put_varint(u8* to, u64 value, bool is_writer) {
  for (u32 at = 0;; at++, value >>= 7) {
    if (is_writer) to[at] = (value & 0x7f) | (value > 0x7f) << 7;
    if (value <= 0x7f) return at + 1;
  }
}

DEVICE_INLINE u64 zigzag(i64 value) { return u64(value) << 1 ^ u64(value >> 63); }

/// Writes the `bits` bytes of eight values that have no more bits than that.
template <class Get>
DEVICE_INLINE void put_group(u8* to, u32 bits, Get get) {
  u64 pending = 0;
  u32 pending_bits = 0;
  const auto put = [&](u32 value, u32 count) {
    pending |= u64(value) << pending_bits;
#pragma unroll 1
    for (pending_bits += count; pending_bits >= 8; pending_bits -= 8, pending >>= 8)
      *to++ = pending;
  };
#pragma unroll
  for (u32 i = 0; i < kGroupValues; i++) {
    const auto value = get(i);
    put(value, min(bits, 32u));
    if (sizeof(value) > sizeof(u32) && bits > 32) put(u64(value) >> 32, bits - 32);
  }
}

DEVICE_INLINE u32 put_repeated_run(u8* to, u32 count, u32 value, u32 bits, bool is_writer) {
  const u32 header_bytes = put_varint(to, u64(count) << 1, is_writer);
  for (u32 at = 0; is_writer && 8 * at < bits; at++) to[header_bytes + at] = value >> 8 * at;
  return header_bytes + divide_up(bits, 8);
}

/// Where this warp's bytes start, after `done`, which it moves past those of all warps.
DEVICE_INLINE u32 block_place_warps(PackingShared& shared, u32 warp_bytes, u32& done) {
  const Scanned<u32> sums = block_scan(shared.partials, lane_id() == 0 ? warp_bytes : 0);
  __syncthreads();
  done += sums.total;
  return done - sums.total + warp_broadcast(sums.before, 0);
}

/// The hybrid of runs and bit-packing. Each warp's values become one run of either kind, unless
/// all of the block's are equal.
template <class Get>
DEVICE_INLINE u32 block_put_hybrid(PackingShared& shared, u8* to, u32 count, u32 bits, Get get) {
  if (count == 0) return 0;
  const u32 first_value = get(0);
  bool differs = false;
  for (u32 step = threadIdx.x; step < count && !differs; step += kGroupValues * kThreads) {
#pragma unroll
    for (u32 i = 0; i < kGroupValues; i++)
      differs |= get(min(step + i * kThreads, count - 1)) != first_value;
  }
  if (!__syncthreads_or(differs))
    return put_repeated_run(to, count, first_value, bits, threadIdx.x == 0);

  u32 done = 0;
  for (u32 step = 0; step < count; step += kWarps * kRunValues) {
    const u32 start = min(step + warp_id() * kRunValues, count),
              own = min(count - start, kRunValues);
    const u32 leader = own ? get(start) : 0, first = lane_id() * kGroupValues;
    u32 values[kGroupValues];
    bool are_equal = true;
#pragma unroll
    for (u32 i = 0; i < kGroupValues; i++) {
      values[i] = first + i < own ? get(start + first + i) : leader;
      are_equal &= values[i] == leader;
    }
    const bool is_repeated = __all_sync(kFullWarp, are_equal);
    const u32 groups = divide_up(own, kGroupValues);
    const u32 bytes =
        is_repeated ? put_repeated_run(to, own, leader, bits, false) : 1 + groups * bits;
    u8* run = to + block_place_warps(shared, own ? bytes : 0, done);
    if (is_repeated) {
      put_repeated_run(run, own, leader, bits, own && lane_id() == 0);
    } else if (lane_id() < groups) {
      if (lane_id() == 0) run[0] = groups << 1 | 1;
      put_group(run + 1 + lane_id() * bits, bits, [&](u32 i) { return values[i]; });
    }
  }
  return done;
}

template <class T, class Join>
DEVICE_INLINE T warp_reduce(T value, Join join) {
  return warp_broadcast(warp_inclusive_scan(value, join), kWarpLanes - 1);
}

DEVICE_INLINE u32 bit_width(u64 value) {
  return value >> 32 ? 64 - __clz(u32(value >> 32)) : 32 - __clz(u32(value));
}

/// DELTA_BINARY_PACKED, in blocks of four miniblocks. Differences wrap at the integers' width.
template <class Get>
DEVICE_INLINE u32 block_put_deltas(PackingShared& shared, u8* to, u32 count, u32 width, Get get) {
  const bool is_first = threadIdx.x == 0;
  u32 done = put_varint(to, kDeltaBlockValues, is_first);
  done += put_varint(to + done, kMiniblocks, is_first);
  done += put_varint(to + done, count, is_first);
  done += put_varint(to + done, count ? zigzag(get(0)) : 0, is_first);
  u64(&relative)[kDeltaBlockValues] = shared.deltas[warp_id()];
  for (u32 step = 1; step < count; step += kWarps * kDeltaBlockValues) {
    const u32 start = min(step + warp_id() * kDeltaBlockValues, count);
    const u32 own = min(count - start, kDeltaBlockValues);
    i64 deltas[kMiniblocks], least = ~u64(0) >> 1;
#pragma unroll
    for (u32 miniblock = 0; miniblock < kMiniblocks; miniblock++) {
      const u32 i = miniblock * kWarpLanes + lane_id();
      const u64 difference = i < own ? u64(get(start + i)) - u64(get(start + i - 1)) : 0;
      deltas[miniblock] = width == 4 ? i64(i32(difference)) : i64(difference);
      if (i < own) least = min(least, deltas[miniblock]);
    }
    least = warp_reduce(least, [](i64 a, i64 b) { return min(a, b); });

    // Each of the first lanes packs a group, and learns that group's bits and where it starts.
    const u32 own_miniblock = lane_id() * kGroupValues / kWarpLanes;
    const u32 least_bytes = put_varint(to, zigzag(least), false);
    u32 bytes = least_bytes + kMiniblocks, own_bits = 0, own_start = 0;
#pragma unroll
    for (u32 miniblock = 0; miniblock < kMiniblocks; miniblock++) {
      const u32 i = miniblock * kWarpLanes + lane_id();
      relative[i] = i < own ? u64(deltas[miniblock]) - u64(least) : 0;
      const u32 bits = bit_width(warp_reduce(relative[i], [](u64 a, u64 b) { return a | b; }));
      if (miniblock == own_miniblock) own_bits = bits, own_start = bytes + lane_id() % 4 * bits;
      bytes += bits * kWarpLanes / 8;
    }
    u8* block = to + block_place_warps(shared, own ? bytes : 0, done);
    if (own && own_miniblock < kMiniblocks) {
      put_varint(block, zigzag(least), lane_id() == 0);
      if (lane_id() % 4 == 0) block[least_bytes + own_miniblock] = own_bits;
      put_group(block + own_start, own_bits,
                [&](u32 i) { return relative[lane_id() * kGroupValues + i]; });
    }
    __syncwarp();
  }
  return done;
}
