// Writes strings and binary values. Their size is measured first, so that the host can allocate it.
#include "common/utf8.cuh"
#include "common/views.cuh"
#include "parquet/byte_arrays.cuh"
#include "parquet/tile.cuh"

// Up to this length each lane copies its own string; the warp shares longer ones.
constexpr u32 kShortBytes = 64;

// Up to this many bytes, setting up a copy by vectors costs more than it saves.
constexpr u32 kVectorCopyBytes = 6 * kWarpLanes;

struct WarpScratch {
  u32 run_values[kTileRows];
  u8 staged[kWarpLanes * kShortBytes + kVectorBytes];
};

DEVICE_INLINE void measure_tile(const DecodeArgs& args, u32 (&run_values)[kWarps][kTileRows]) {
  Tile tile;
  if (!tile.warp_open(args, run_values[warp_id()])) return;
  tile.warp_write_validity(args);
  const ByteArrays arrays = ByteArrays::of(*tile.source_page, tile.source.values);
  u64 bytes = 0;
#pragma unroll 4
  for (u32 row = lane_id(); row < tile.rows; row += kWarpLanes) {
    const u32 value = tile.value_of(row);
    if (value != kNull) bytes += arrays.length(value);
  }
  bytes = warp_sum(bytes);
  if (lane_id() == 0) args.tile_bytes[tile.number] = bytes;
}

/// One block a column. After a fault some sizes are junk, and the host does not use the sums.
DEVICE_INLINE void place_tiles(const DecodeArgs& args, u64 (&partials)[kWarps]) {
  const ColumnTask& column = args.columns[blockIdx.x];
  if (column.conversion != Conversion::Offsets && column.conversion != Conversion::Views) return;
  u64* bytes = args.tile_bytes + column.first_tile;
  const u64 total = block_prefix_sums(
      partials, column.tile_count, [&](u32 i) { return bytes[i]; },
      [&](u32 i, u64 before) { bytes[i] = before; });
  if (threadIdx.x == 0) args.reports[blockIdx.x].string_bytes = total;
}

/// One lane's string, and where it goes among those of its warp.
struct String {
  u32 value;
  u32 length;
  u64 offset;
};

/// Gathers short strings in shared memory, so that the output is written in whole vectors. Four
/// rows a lane took a fifth fewer instructions on lineitem, but 38% more time on an H100.
DEVICE_INLINE void warp_copy_short(const ByteArrays& arrays, String string, u32 total, u8* staged,
                                   u8* output) {
  if (string.length > 0) {
    arrays.for_each_substring(
        string.value, string.length, [&](u32 offset, const u8* bytes, u32 count) {
          u8* to = staged + u32(string.offset) + offset;
          const u32 skew = misalignment(bytes, 4);
          const u32* words = reinterpret_cast<const u32*>(bytes - skew);
          for (u32 i = 0, low = *words; i < count; i += 4) {
            const u32 high = *++words, word = __funnelshift_r(low, high, 8 * skew);
#pragma unroll
            for (u32 byte = 0; byte < 4; byte++)
              if (i + byte < count) to[i + byte] = word >> 8 * byte;
            low = high;
          }
        });
  }
  __syncwarp();
  if (total > kVectorCopyBytes) return group_copy<kWarpLanes>(lane_id(), output, staged, total);
#pragma unroll
  for (u32 i = 0; i < kVectorCopyBytes; i += kWarpLanes)
    if (i + lane_id() < total) output[i + lane_id()] = staged[i + lane_id()];
}

DEVICE_INLINE void warp_copy_long(const ByteArrays& arrays, String string, u8* output) {
  for (u32 lanes = __ballot_sync(kFullWarp, string.length > 0); lanes; lanes &= lanes - 1) {
    const u32 owner = __ffs(lanes) - 1;
    const u32 value = __shfl_sync(kFullWarp, string.value, owner),
              length = __shfl_sync(kFullWarp, string.length, owner);
    u8* to = output + __shfl_sync(kFullWarp, string.offset, owner);
    arrays.for_each_substring(value, length, [&](u32 offset, const u8* bytes, u32 count) {
      group_copy<kWarpLanes>(lane_id(), to + offset, bytes, count);
    });
  }
}

DEVICE_INLINE void write_tile(const DecodeArgs& args, WarpScratch (&scratch)[kWarps]) {
  Tile tile;
  if (!tile.warp_open(args, scratch[warp_id()].run_values)) return;
  const ColumnTask column = *tile.column;
  const ByteArrays arrays = ByteArrays::of(*tile.source_page, tile.source.values);
  u8* data = global(column.strings);
  u8* staged = scratch[warp_id()].staged;
  const u64 begin = args.tile_bytes[tile.number];
  u64 at = begin;
  if (column.conversion == Conversion::Offsets && tile.output_row + lane_id() == 0)
    store_integer(column.values, column.value_bytes, 0, 0);
  // Valid text stays valid when it is cut, as long as no cut is inside a character.
  bool cuts_valid = true;
  for (u32 first = 0; first < tile.rows; first += kWarpLanes) {
    const u32 row = first + lane_id(), value = row < tile.rows ? tile.value_of(row) : kNull;
    String string = {value, value == kNull ? 0 : arrays.length(value)};
    const bool all_short = __all_sync(kFullWarp, string.length <= kShortBytes);
    const u64 end =
        all_short ? warp_inclusive_scan(string.length) : warp_inclusive_scan(u64(string.length));
    const u64 total = __shfl_sync(kFullWarp, end, kWarpLanes - 1);
    string.offset = end - string.length;
    if (all_short)
      warp_copy_short(arrays, string, total, staged, data + at);
    else
      warp_copy_long(arrays, string, data + at);
    __syncwarp();

    const u8* written = (all_short ? staged : data + at) + string.offset;
    if (string.length > 0) cuts_valid &= !is_continuation(*written);
    if (row < tile.rows && column.conversion == Conversion::Views)
      reinterpret_cast<uint4*>(column.values)[tile.output_row + row] =
          make_view(written, string.length, column.buffer_index, at + string.offset);
    else if (row < tile.rows)
      store_integer(global(column.values), column.value_bytes, tile.output_row + row + 1, at + end);
    at += total;
    __syncwarp();
  }
  if (column.is_utf8 && at > begin)
    tile.warp_check(args, cuts_valid && lane_is_utf8(data + begin, at - begin), Fault::InvalidUtf8);
}

KERNEL(measure_strings, 6, measure_tile)
KERNEL(place_strings, 4, place_tiles)
KERNEL(write_strings, 4, write_tile)
