// Writes strings and binary values. Their size is measured first, so that the host can allocate it.
#include "common/utf8.cuh"
#include "parquet/byte_arrays.cuh"
#include "parquet/tile.cuh"

// Up to this length each lane copies its own strings; the warp shares longer ones.
constexpr u32 kShortBytes = 64;
// Short strings are gathered in shared memory, so that the output is written in whole vectors.
constexpr u32 kStagedTextBytes = 2 * kWarpLanes * kShortBytes;

struct WarpScratch {
  u32 run_values[kTileRows];
  // The text starts at the output's own misalignment, and its last word may spill over.
  uint4 staged[kStagedTextBytes / kVectorBytes + 2];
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

/// Adds `count` bytes at byte `at` of zeroed words that other lanes share. Returns them ORed.
DEVICE_INLINE u32 thread_append(u32* words, u32 at, const u8* bytes, u32 count) {
  const u32 skew = misalignment(bytes, 4);
  const u32* from = reinterpret_cast<const u32*>(bytes - skew);
  u32* to = words + at / 4;
  u32 low = *from, previous = 0, all = 0;
#pragma unroll 1
  for (i32 left = count; left > 0; left -= 4) {
    const u32 high = *++from,
              word = __funnelshift_r(low, high, 8 * skew) & low_bits(8 * min(left, 4));
    atomicOr(to++, __funnelshift_l(previous, word, 8 * at));
    low = high, previous = word, all |= word;
  }
  atomicOr(to, __funnelshift_l(previous, 0, 8 * at));
  return all;
}

/// Copies the bytes from `begin` to `end` of `staged` to the same places of aligned `output`.
DEVICE_INLINE void warp_flush(const uint4* staged, u32 begin, u32 end, u8* output) {
  const u32 first = divide_up(begin, kVectorBytes), last = end / kVectorBytes;
  for (u32 i = first + lane_id(); i < last; i += kWarpLanes)
    reinterpret_cast<uint4*>(output)[i] = staged[i];
  // Half of the lanes take the first vector's bytes, and half the last one's.
  const u32 edge = lane_id() + (lane_id() < kVectorBytes ? 0 : (last - 1) * kVectorBytes);
  if (edge >= begin && edge < end) output[edge] = reinterpret_cast<const u8*>(staged)[edge];
}

/// Arrow's view of a string: its length, then its bytes, or their first four and where the rest
/// are.
DEVICE_INLINE uint4 make_view(const u8* bytes, u32 length, u32 buffer_index, u32 offset) {
  constexpr u32 kInlineBytes = 12;
  const Bytes text = {bytes, length};
  if (length > kInlineBytes) return {length, text.word(0), buffer_index, offset};
  return {length, text.word(0), text.word(4), text.word(8)};
}

/// Writes the strings of a tile, in order. All lanes call, and hold the same `at`.
struct StringWriter {
  const Tile& tile;
  const ByteArrays arrays;
  uint4* staged;
  u8* data;
  u8* slots;  // The column's offsets or views.
  u32 slot_bytes;
  u32 buffer_index;
  u64 at;
  bool may_be_invalid = false;  // This lane has seen a byte that is not ASCII.
  // Valid text stays valid when it is cut, as long as no cut is inside a character.
  bool cuts_valid = true;

  DEVICE_INLINE u32 value_of(u32 row) const { return row < tile.rows ? tile.value_of(row) : kNull; }

  /// `text` is a copy of the string that goes to `offset`.
  DEVICE_INLINE void write_slot(u32 row, const u8* text, u32 length, u64 offset) {
    if (row >= tile.rows) return;
    if (slot_bytes == sizeof(u32))
      store_integer<sizeof(u32)>(slots, tile.output_row + row + 1, offset + length);
    else if (slot_bytes == sizeof(u64))
      store_integer<sizeof(u64)>(slots, tile.output_row + row + 1, offset + length);
    else
      reinterpret_cast<uint4*>(slots)[tile.output_row + row] =
          make_view(text, length, buffer_index, offset);
    if (may_be_invalid && length > 0) cuts_valid &= !is_continuation(*text);
  }

  /// Each lane takes `kRows` consecutive rows from `first`. False if they are not all short.
  template <u32 kRows>
  DEVICE_INLINE bool warp_write_short(u32 first) {
    const u32 row = first + lane_id() * kRows;
    u32 values[kRows], lengths[kRows], bytes = 0, longest = 0;
#pragma unroll
    for (u32 i = 0; i < kRows; i++) {
      values[i] = value_of(row + i);
      lengths[i] = values[i] == kNull ? 0 : arrays.length(values[i]);
      bytes += lengths[i], longest = max(longest, lengths[i]);
    }
    const u32 end = warp_inclusive_scan(bytes), total = __shfl_sync(kFullWarp, end, kWarpLanes - 1);
    if (!__all_sync(kFullWarp, longest <= kShortBytes) || total > kStagedTextBytes) return false;

    const u32 skew = at % kVectorBytes;
    for (u32 i = lane_id(); i * kVectorBytes < skew + total; i += kWarpLanes) staged[i] = {};
    __syncwarp();
    u32 seen = 0;
#pragma unroll
    for (u32 i = 0, place = skew + end - bytes; i < kRows; place += lengths[i++]) {
      if (lengths[i] == 0) continue;
      arrays.for_each_fragment(values[i], lengths[i], [&](u32 offset, const u8* from, u32 count) {
        seen |= thread_append(reinterpret_cast<u32*>(staged), place + offset, from, count);
      });
    }
    may_be_invalid |= (seen & 0x80808080) != 0;
    __syncwarp();
    warp_flush(staged, skew, skew + total, data + at - skew);
#pragma unroll
    for (u32 i = 0, before = end - bytes; i < kRows; before += lengths[i++])
      write_slot(row + i, reinterpret_cast<const u8*>(staged) + skew + before, lengths[i],
                 at + before);
    at += total;
    __syncwarp();
    return true;
  }

  /// Each lane has one row from `first`, and the warp copies them in turn.
  DEVICE_INLINE void warp_write_long(u32 first) {
    const u32 value = value_of(first + lane_id()),
              length = value == kNull ? 0 : arrays.length(value);
    const u64 offset = at + warp_inclusive_scan(u64(length)) - length;
    for (u32 lanes = __ballot_sync(kFullWarp, length > 0); lanes; lanes &= lanes - 1) {
      const u32 owner = __ffs(lanes) - 1;
      u8* to = data + __shfl_sync(kFullWarp, offset, owner);
      const u32 its_value = __shfl_sync(kFullWarp, value, owner),
                its_length = __shfl_sync(kFullWarp, length, owner);
      arrays.for_each_fragment(its_value, its_length, [&](u32 within, const u8* from, u32 count) {
        group_copy<kWarpLanes>(lane_id(), to + within, from, count);
      });
    }
    __syncwarp();
    may_be_invalid = true;
    write_slot(first + lane_id(), data + offset, length, offset);
    at = __shfl_sync(kFullWarp, offset + length, kWarpLanes - 1);
  }
};

DEVICE_INLINE void write_tile(const DecodeArgs& args, WarpScratch (&scratch)[kWarps]) {
  // Several rows a lane share the cost of the scan, the votes and the flush.
  constexpr u32 kRowsPerLane = 4, kStepRows = kRowsPerLane * kWarpLanes;
  Tile tile;
  if (!tile.warp_open(args, scratch[warp_id()].run_values)) return;
  const ColumnTask& column = *tile.column;
  const u64 begin = args.tile_bytes[tile.number];
  StringWriter writer = {tile,
                         ByteArrays::of(*tile.source_page, tile.source.values),
                         scratch[warp_id()].staged,
                         global(args.strings),
                         global(column.values),
                         column.value_bytes,
                         args.buffer_index,
                         begin};
  if (column.conversion == Conversion::Offsets && tile.output_row + lane_id() == 0)
    store_integer(column.values, column.value_bytes, 0, 0);
  for (u32 step = 0; step < tile.rows; step += kStepRows) {
    if (writer.warp_write_short<kRowsPerLane>(step)) continue;
#pragma unroll 1
    for (u32 first = step; first < min(step + kStepRows, tile.rows); first += kWarpLanes)
      if (!writer.warp_write_short<1>(first)) writer.warp_write_long(first);
  }
  if (column.is_utf8 && writer.at > begin && !__all_sync(kFullWarp, !writer.may_be_invalid))
    tile.warp_check(args, writer.cuts_valid && lane_is_utf8(writer.data + begin, writer.at - begin),
                    Fault::InvalidUtf8);
}

KERNEL(measure_strings, 6, measure_tile)
KERNEL(place_strings, 4, place_tiles)
KERNEL(write_strings, 4, write_tile)
