// DELTA_BINARY_PACKED. One thread block finds where the tiles of a stream begin, after which a warp
// can read any of them.
//
// Each block's header gives its length, so the headers form a chain. Each thread guesses the first
// block in its share of the bytes, and walks from there. A wrong chain soon ends or joins the true
// one, so threads start again from their neighbours' exits until all agree.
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
  u32 exits[kThreads];
  u32 partials[kWarps];
  u32 end;
};

constexpr u32 kNoBlock = ~0u;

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

  DEVICE_INLINE u32 groups_per_block() const { return miniblocks * groups_per_miniblock; }

  /// A reader whose next group is the first of a tile, and has the number `first_group`.
  static DEVICE_INLINE DeltaReader resume(Bytes in, const DeltaTile& tile, u32 first_group) {
    DeltaReader reader = {in, tile.block_at, tile.miniblocks, tile.groups_per_miniblock};
    read_varint(in, reader.at, reader.group.min_delta);
    reader.group.min_delta = from_zigzag(reader.group.min_delta);
    const u32 group = first_group % reader.groups_per_block(),
              miniblock = group / tile.groups_per_miniblock;
    reader.group.bit_width = in.data[reader.at + miniblock];
    reader.widths_at = reader.at + miniblock + 1;
    reader.miniblocks_left = tile.miniblocks - miniblock - 1;
    reader.groups_left = tile.groups_per_miniblock - group % tile.groups_per_miniblock;
    reader.at = tile.group_at;
    return reader;
  }

  /// Where the block after one at `block_at` starts, if that one is whole and valid.
  DEVICE_INLINE u32 skip_block(u32 block_at) const {
    u64 min_delta, bits = 0;
    if (!read_varint(in, block_at, min_delta) || !in.holds(block_at, miniblocks)) return kNoBlock;
    for (u32 i = 0; i < miniblocks; i++) {
      if (in.data[block_at + i] > 64) return kNoBlock;
      bits += in.data[block_at + i];
    }
    const u64 end = block_at + miniblocks + bits * groups_per_miniblock * (kGroupValues / 8);
    return end <= in.size ? end : kNoBlock;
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

/// The blocks that start in a thread's share of a stream.
struct DeltaShare {
  u32 entry;
  u32 exit;
  u32 blocks;

  static DEVICE_INLINE DeltaShare walk(const DeltaReader& reader, u32 entry, u32 end) {
    DeltaShare share = {entry, entry};
    for (; share.exit < end; share.blocks++) share.exit = reader.skip_block(share.exit);
    return share;
  }
};

DEVICE_INLINE bool could_start_block(const DeltaReader& reader, u32 at) {
  constexpr u32 kHops = 4;
  for (u32 hop = 0; hop < kHops && at < reader.in.size; hop++) at = reader.skip_block(at);
  return at != kNoBlock;
}

/// `reader` is at the first block. Blocks often have its length, so its multiples are tried first.
DEVICE_INLINE u32 guess_block(const DeltaReader& reader, u32 begin, u32 end) {
  // Beyond these a search could take far longer than the walk that it saves.
  constexpr u32 kMaxMiniblocks = 64, kMaxSearchBytes = 4 << 10;
  const u32 second = reader.skip_block(reader.at);
  if (reader.miniblocks > kMaxMiniblocks || second == kNoBlock) return kNoBlock;
  const u32 period = second - reader.at;
  const u64 regular = reader.at + u64(divide_up(begin - reader.at, period)) * period;
  if (regular <= reader.in.size && could_start_block(reader, regular)) return regular;
  for (u32 at = begin; at < min(end, begin + kMaxSearchBytes); at++)
    if (could_start_block(reader, at)) return at;
  return kNoBlock;
}

/// Checks `share.blocks` blocks, of which the first has the number `block`, and notes their tiles.
/// The stream has `deltas`, and whoever reads the last of them sets `end`.
DEVICE_INLINE bool thread_mark_tiles(DeltaReader reader, DeltaShare share, u32 block, u32 deltas,
                                     DeltaTile* tiles, u32& end) {
  const u32 block_values = reader.groups_per_block() * kGroupValues;
  const u32 stop = min(u64(block + share.blocks) * block_values, u64(deltas));
  reader.at = share.entry;
  for (u32 first = block * block_values, block_at = 0; first < stop; first += kGroupValues) {
    if (reader.groups_left + reader.miniblocks_left == 0) block_at = reader.at;
    if (!reader.advance(min(deltas - first, kGroupValues))) return false;
    if (first % kTileRows == 0)
      tiles[first / kTileRows] = {
          0, 0, block_at, reader.group.at, reader.miniblocks, reader.groups_per_miniblock};
    if (deltas - first <= kGroupValues) end = reader.end();
  }
  return true;
}

/// Checks the stream of `count` values at `at`, fills in `tiles`, and moves past it. All threads
/// call; a barrier comes last.
DEVICE_INLINE Fault block_mark_deltas(DeltaShared& shared, Bytes in, u32& at, u32 count,
                                      DeltaTile* tiles) {
  constexpr u32 kMinShareBytes = 512;
  DeltaReader reader = {in, at};
  u64 first_value;
  if (!reader.read_header(count, first_value)) return Fault::BadDelta;
  if (threadIdx.x == 0) shared.end = reader.at;
  const u32 blocks = divide_up(u64(count - 1), reader.groups_per_block() * kGroupValues);
  const u32 share_bytes = max(divide_up(in.size - reader.at, kThreads), kMinShareBytes);
  const u32 begin = min(reader.at + threadIdx.x * share_bytes, in.size),
            end = min(begin + share_bytes, in.size);
  const u32 guess = threadIdx.x == 0 ? begin
                    : begin < end    ? guess_block(reader, begin, end)
                                     : kNoBlock;
  DeltaShare share = DeltaShare::walk(reader, guess, end);

  // Each round settles at least the first share that was wrong.
  Scanned<u32> found;
  u32 entry;
  for (bool is_wrong = false;;) {
    if (is_wrong) share = DeltaShare::walk(reader, entry, end);
    shared.exits[threadIdx.x] = share.exit;
    found = block_scan(shared.partials, share.blocks);
    entry = threadIdx.x > 0 ? shared.exits[threadIdx.x - 1] : begin;
    is_wrong = found.before < blocks && begin < end && entry != kNoBlock && entry != share.entry;
    if (!__syncthreads_or(is_wrong)) break;
  }
  const bool is_needed = found.before < blocks;
  const bool valid = !is_needed || (found.total >= blocks && entry != kNoBlock &&
                                    thread_mark_tiles(reader, share, found.before, count - 1,
                                                      tiles + 1, shared.end));
  TRY(block_agree(unless(valid, Fault::BadDelta)));
  at = shared.end;
  if (threadIdx.x == 0) tiles[0] = {first_value, at};
  __syncthreads();
  return Fault::None;
}

/// The tiles of a page's values or lengths, or those of its prefixes.
DEVICE_INLINE DeltaTile* delta_stream(const PageTask& page, bool is_prefixes) {
  return global(page.delta_tiles) + (is_prefixes ? divide_up(page.slots, kTileRows) + 1 : 0);
}
