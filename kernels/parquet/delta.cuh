// DELTA_BINARY_PACKED. One thread reads the block headers; the warps then sum the deltas.
#pragma once

#include "common/collectives.cuh"
#include "parquet/words.cuh"

// A miniblock is a whole number of these.
constexpr u32 kGroupValues = kWarpLanes;

struct DeltaGroup {
  u64 min_delta;
  u32 at;
  u32 bit_width;
};

struct DeltaShared {
  DeltaGroup groups[kThreads];
  u64 partials[kWarps];
  u32 end;
};

DEVICE_INLINE u64 from_zigzag(u64 value) { return value >> 1 ^ (0 - value % 2); }

struct DeltaReader {
  Bytes in;
  u32 at;
  u32 miniblocks = 0, groups_per_miniblock = 0;
  // The current block and miniblock.
  u32 miniblocks_left = 0, groups_left = 0, widths_at = 0;
  DeltaGroup group = {};

  DEVICE_INLINE bool read_header(u32 count, u64& first_value) {
    u64 block_values, block_miniblocks, total;
    if (!(read_varint(in, at, block_values) && read_varint(in, at, block_miniblocks) &&
          read_varint(in, at, total) && read_varint(in, at, first_value)))
      return false;
    if (total != count || block_values - 1 >= kMaxBufferBytes ||
        block_miniblocks - 1 >= block_values / kGroupValues)
      return false;
    first_value = from_zigzag(first_value);
    miniblocks = block_miniblocks;
    groups_per_miniblock = u32(block_values) / (miniblocks * kGroupValues);
    return groups_per_miniblock * miniblocks * kGroupValues == block_values;
  }

  /// Moves `group` on to the next one, of which `used` deltas are needed.
  DEVICE_INLINE bool advance(u32 used) {
    if (groups_left == 0) {
      if (miniblocks_left == 0) {
        if (!read_varint(in, at, group.min_delta) || !in.holds(at, miniblocks)) return false;
        group.min_delta = from_zigzag(group.min_delta);
        widths_at = at, miniblocks_left = miniblocks;
        at += miniblocks;
      }
      // Widths are only read when used: those of trailing miniblocks may be anything.
      group.bit_width = in.data[widths_at++];
      miniblocks_left--, groups_left = groups_per_miniblock;
    }
    group.at = at;
    groups_left--;
    at += group.bit_width * kGroupValues / 8;
    return group.bit_width <= 64 && in.holds(group.at, divide_up(used * group.bit_width, 8));
  }

  /// The last miniblock is padded to its full size, unless the page ends there.
  DEVICE_INLINE u32 end() const {
    return min(at + u64(groups_left) * (group.bit_width * kGroupValues / 8), u64(in.size));
  }
};

/// Calls `put(index, value)` for the `count` values at `at`, and moves past them. Sums wrap at 64
/// bits, which is also right for narrower types. All threads call; a barrier comes last.
template <class Put>
DEVICE_INLINE Fault block_decode_deltas(DeltaShared& shared, Bytes in, u32& at, u32 count,
                                        Put put) {
  DeltaReader reader = {in, at};
  u64 value;
  if (!reader.read_header(count, value)) return Fault::BadDelta;
  if (threadIdx.x == 0) put(0, value);

  for (u32 first = 1; first < count; first += kThreads * kGroupValues) {
    const u32 deltas = min(count - first, kThreads * kGroupValues);
    bool valid = true;
    for (u32 i = 0; threadIdx.x == 0 && valid && i < deltas; i += kGroupValues) {
      valid = reader.advance(min(deltas - i, kGroupValues));
      shared.groups[i / kGroupValues] = reader.group;
    }
    TRY(block_agree(unless(valid, Fault::BadDelta)));

    const u32 share = divide_up(deltas, kThreads) * kGroupValues;
    const u32 begin = warp_id() * share, end = min(begin + share, deltas);
    const auto delta = [&](u32 group_start) -> u64 {
      const DeltaGroup group = shared.groups[group_start / kGroupValues];
      if (group_start + lane_id() >= end) return 0;
      const u64 mask = group.bit_width < 64 ? (1ull << group.bit_width) - 1 : ~0ull;
      return group.min_delta +
             (load_long_bits(in.data + group.at, lane_id() * group.bit_width) & mask);
    };
    u64 sum = 0;
    for (u32 i = begin; i < end; i += kGroupValues) sum += delta(i);
    const Scanned<u64> sums = block_scan(shared.partials, sum);
    u64 running = value + __shfl_sync(kFullWarp, sums.before, 0);
    for (u32 i = begin; i < end; i += kGroupValues) {
      const u64 mine = running + warp_inclusive_scan(delta(i));
      if (i + lane_id() < end) put(first + i + lane_id(), mine);
      running = __shfl_sync(kFullWarp, mine, kWarpLanes - 1);
    }
    value += sums.total;
    __syncthreads();
  }
  if (threadIdx.x == 0) shared.end = reader.end();
  __syncthreads();
  at = shared.end;
  __syncthreads();
  return Fault::None;
}
