// Unpacks the values that have no random access as they are stored. It follows `index_pages`.
//
// Deltas take three passes: warps sum their tiles, one thread block adds up the sums of a page, and
// the warps then know the value that their tiles start from. Sums wrap at 64 bits, which is also
// right for narrower types.
#include "parquet/byte_arrays.cuh"
#include "parquet/delta.cuh"
#include "parquet/value_block.cuh"

constexpr u32 kTileGroups = kTileRows / kGroupValues;
constexpr u32 kNoParent = ~0u;

DEVICE_INLINE u32 stream_count(const PageTask& page) {
  return page.prefixes ? 2 : page.delta_tiles ? 1 : 0;
}

/// The deltas of a warp's tile, of which lane l has those numbered l, l + 32 and so on.
struct TileDeltas {
  DeltaTile* tile;
  u32 first;  // Delta i leads to value i + 1.
  u32 count;
  u64 own[kTileGroups];

  /// False if the stream has no such tile. Deltas past its end are zero.
  DEVICE_INLINE bool warp_load(const ValueBlock& block, u32 values, bool is_prefixes) {
    first = block.first + warp_id() * kTileRows;
    if (first + 1 >= values) return false;
    count = min(values - 1 - first, kTileRows);
    tile = delta_stream(block.page, is_prefixes) + 1 + first / kTileRows;
    DeltaReader reader = DeltaReader::resume(block.encoded(), *tile, first / kGroupValues);
#pragma unroll
    for (u32 i = 0; i < kTileGroups; i++) {
      own[i] = 0;
      if (i * kGroupValues >= count) continue;
      reader.advance(0);
      const DeltaGroup group = reader.group;
      const u64 mask = group.bit_width < 64 ? (1ull << group.bit_width) - 1 : ~0ull;
      if (place(i) < count)
        own[i] = group.min_delta +
                 (load_long_bits(reader.in.data + group.at, lane_id() * group.bit_width) & mask);
    }
    return true;
  }

  DEVICE_INLINE u32 place(u32 group) const { return group * kGroupValues + lane_id(); }
};

DEVICE_INLINE void sum_tile(const DecodeArgs& args, NoShared&) {
  const ValueBlock block = ValueBlock::find(args);
  const u32 values = block.warp_count();
  for (u32 stream = 0; stream < stream_count(block.page); stream++) {
    TileDeltas deltas;
    if (!deltas.warp_load(block, values, stream)) return;
    u64 sum = 0;
    u32 sum_of_values = 0;
#pragma unroll
    for (u32 i = 0; i < kTileGroups; i++) {
      sum += deltas.own[i];
      sum_of_values += u32(deltas.own[i]) * (deltas.count - deltas.place(i));
    }
    sum = warp_sum(sum), sum_of_values = warp_sum(sum_of_values);
    if (lane_id() == 0) deltas.tile->value = sum, deltas.tile->start = sum_of_values;
  }
}

/// One thread block a page. It also writes what follows from the first value of each stream.
DEVICE_INLINE void place_page_tiles(const DecodeArgs& args, u64 (&partials)[kWarps]) {
  const PageTask& page = args.pages[blockIdx.x];
  const PageIndex index = args.indexes[blockIdx.x];
  if (!page.delta_tiles || !index.is_ready || index.count == 0) return;
  const u32 tile_count = divide_up(index.count - 1, kTileRows);
  for (u32 stream = 0; stream < stream_count(page); stream++) {
    DeltaTile* tiles = delta_stream(page, stream) + 1;
    const u64 first_value = tiles[-1].value;
    block_prefix_sums(
        partials, tile_count, [&](u32 i) { return tiles[i].value; },
        [&](u32 i, u64 before) { tiles[i].value = first_value + before; });
  }
  DeltaTile* tiles = delta_stream(page, false) + 1;
  const DeltaTile first = tiles[-1];
  const u32 second_start = first.start + u32(first.value);
  // These sums wrap at 32 bits. `unpack_deltas` checks each tile's, so the first to wrap is seen.
  if (page.starts)
    block_prefix_sums(
        partials, tile_count,
        [&](u32 i) { return kTileRows * u32(tiles[i].value) + tiles[i].start; },
        [&](u32 i, u64 before) { tiles[i].start = second_start + before; });
  if (threadIdx.x > 0) return;
  if (page.starts)
    page.starts[0] = first.start, page.starts[1] = second_start;
  else
    store_integer(page.unpacked, args.columns[page.column].stored_bytes, 0, first.value);
  if (page.prefixes)
    page.prefixes[0] = delta_stream(page, true)->value, page.parents[0] = kNoParent;
}

DEVICE_INLINE void unpack_tile(const DecodeArgs& args, NoShared&) {
  const ValueBlock block = ValueBlock::find(args);
  const PageTask& page = block.page;
  const u32 values = block.warp_count(), width = block.column().stored_bytes;
  for (u32 stream = 0; stream < stream_count(page); stream++) {
    TileDeltas deltas;
    if (!deltas.warp_load(block, values, stream)) return;
    const bool are_lengths = page.starts && stream == 0;
    u64 last = deltas.tile->value, last_end = deltas.tile->start;
#pragma unroll
    for (u32 i = 0; i < kTileGroups; i++) {
      const bool exists = deltas.place(i) < deltas.count;
      const u32 number = deltas.first + deltas.place(i) + 1;
      const u64 value = last + warp_inclusive_scan(deltas.own[i]);
      last = warp_broadcast(value, kWarpLanes - 1);
      if (are_lengths) {
        const u64 end = last_end + warp_inclusive_scan(u64(exists ? u32(value) : 0));
        last_end = warp_broadcast(end, kWarpLanes - 1);
        if (exists) page.starts[number + 1] = end;
      } else if (exists && stream == 0) {
        store_integer(global(page.unpacked), width, number, value);
      } else if (exists) {
        page.prefixes[number] = value, page.parents[number] = number - 1;
      }
    }
    if (are_lengths) block.check(last_end <= block.index().values_bytes, Fault::BadLength);
  }
}

/// Byte j of a value was written by the last value up to it whose prefix is at most j. Linking each
/// value to the last one with a shorter prefix lets any value be assembled alone. A value a thread.
DEVICE_INLINE void link_prefix(const DecodeArgs& args, NoShared&) {
  constexpr u32 kShares = kBlockValues / kThreads;
  const ValueBlock block = ValueBlock::find(args, blockIdx.x / kShares);
  const u32 value = block.first + blockIdx.x % kShares * kThreads + threadIdx.x;
  if (value >= block.warp_count()) return;
  const ByteArrays arrays = ByteArrays::of(block.page, block.index().encoded);
  const u32 prefix = arrays.prefixes[value];
  block.check(prefix <= (value > 0 ? arrays.length(value - 1) : 0), Fault::BadLength);
  // The race is intended: at any moment, no value between i and parents[i] has a shorter prefix
  // than i.
  volatile u32* parents = block.page.parents;
  for (u32 parent = value - 1;
       prefix > 0 && parent != kNoParent && arrays.prefixes[parent] >= prefix;)
    parents[value] = parent = parents[parent];
}

/// Lays indexed byte arrays out at a fixed width. Decimals may be of another length: they are
/// big-endian, so their sign is extended at the front.
DEVICE_INLINE void unpack_byte_array_block(const DecodeArgs& args, NoShared&) {
  const ValueBlock block = ValueBlock::find(args);
  const u32 end = min(block.warp_count(), block.first + kBlockValues),
            width = block.column().stored_bytes;
  if (!block.page.starts || !block.page.unpacked || block.first >= end) return;
  const ByteArrays arrays = ByteArrays::of(block.page, block.index().encoded);
  for (u32 value = block.first + threadIdx.x; value < end; value += kThreads) {
    const u32 length = arrays.length(value);
    const bool fits =
        block.column().storage == Storage::FixedBytes ? length == width : length <= width;
    if (!fits) return block.check(false, Fault::BadLength);
    u8* slot = block.page.unpacked + u64(value) * width;
    u8* digits = slot + (width - length);
    arrays.for_each_substring(value, length, [&](u32 offset, const u8* bytes, u32 size) {
      for (u32 i = 0; i < size; i++) digits[offset + i] = bytes[i];
    });
    const u8 sign = length > 0 && digits[0] >= 0x80 ? 0xff : 0;
    while (slot < digits) *slot++ = sign;
  }
}

KERNEL(sum_deltas, 3, sum_tile)
KERNEL(place_deltas, 4, place_page_tiles)
KERNEL(unpack_deltas, 3, unpack_tile)
KERNEL(link_prefixes, 8, link_prefix)
KERNEL(unpack_byte_arrays, 4, unpack_byte_array_block)
