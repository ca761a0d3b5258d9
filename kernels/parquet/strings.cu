// Writes strings and binary values. Their size is measured first, so that the host can allocate it.
#include "common/views.cuh"
#include "parquet/long_strings.cuh"
#include "parquet/tile.cuh"

// Up to this length each lane copies its own string; the warp shares longer ones.
constexpr u32 kShortBytes = 256;

// The short strings that a warp gathers before it writes them.
constexpr u32 kStagingBytes = 3 << 10;

struct WarpScratch {
  u32 run_values[kTileRows];
  uint4 staged[kStagingBytes / kVectorBytes];
};

struct WriteShared {
  WarpScratch scratch[kWarps];
  Backlog backlogs[kWarps];
};

DEVICE_INLINE void measure_tile(const DecodeArgs& args, u32 (&run_values)[kWarps][kTileRows]) {
  Tile tile;
  if (!tile.warp_open(args, run_values[warp_id()])) return;
  tile.warp_write_validity(args);
  const ByteArrays arrays = ByteArrays::of(*tile.source_page, tile.source.values);
  u64 bytes = 0;
  if (tile.indices || arrays.prefixes) {
#pragma unroll 4
    for (u32 row = lane_id(); row < tile.rows; row += kWarpLanes) {
      const u32 value = tile.value_of(row);
      if (value != kNull) bytes += arrays.length(value);
    }
    bytes = warp_sum(bytes);
  } else if (const u32 end = tile.rank(tile.first_slot + tile.rows); end > tile.first_value) {
    bytes = arrays.stored_bytes(tile.first_value, end);
  }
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

/// Short strings on their way to the output, which is then written in whole vectors. They are
/// staged from `begin` to `end`, at the alignment that they have there.
struct Staging {
  uint4* vectors;
  u8* output;  // Where the byte at `begin` goes.
  u32 begin;
  u32 end;
  u32 seen;  // The union of the bits that this lane has written out.

  DEVICE_INLINE u8* bytes() const { return reinterpret_cast<u8*>(vectors); }
  DEVICE_INLINE bool has_room(u32 count) const { return end + count <= kStagingBytes; }
  DEVICE_INLINE void start_at(u8* to) { output = to, begin = end = misalignment(to, kVectorBytes); }

  /// Writes out what is staged, and goes on after it.
  DEVICE_INLINE void warp_flush() {
    __syncwarp();
    u8* aligned = output - begin;
    for (u32 i = divide_up(begin, kVectorBytes) + lane_id(); i < end / kVectorBytes;
         i += kWarpLanes) {
      const uint4 vector = reinterpret_cast<uint4*>(aligned)[i] = vectors[i];
      seen |= vector.x | vector.y | vector.z | vector.w;
    }
    // Half of the lanes take the first vector's bytes, and half the last one's.
    const u32 edge =
        (lane_id() < kVectorBytes ? 0 : end - end % kVectorBytes) + lane_id() % kVectorBytes;
    if (edge - begin < end - begin) seen |= aligned[edge] = bytes()[edge];
    __syncwarp();
    start_at(aligned + end);
  }

  /// Each lane stages `length` bytes of a page at `to`, right after those of the lane before. It
  /// writes the words that start in its string whole, and the next strings then mend their ends.
  DEVICE_INLINE void warp_stage(const u8* from, u32 length, u32 to) const {
    // Source word `i` is what staged word `i` would hold, were the string longer at both ends.
    const u32 skew = to % 4, end = skew + length;
    const AlignedBits source = AlignedBits::at(from - skew);
    const u32* from_words = global(source.words);
    u32* words = &vectors->x + to / 4;
    u32 low = from_words[1];
    const u32 first = __funnelshift_r(from_words[0], low, source.first_bit);
    if (skew == 0 && length > 0) words[0] = first;
#pragma unroll 4
    for (u32 i = 1; 4 * i < end; i++) {
      const u32 high = from_words[i + 1];
      words[i] = __funnelshift_r(low, high, source.first_bit);
      low = high;
    }
    __syncwarp();
#pragma unroll
    for (u32 i = 1; i < 4; i++)
      if (i - skew < length) reinterpret_cast<u8*>(words)[i] = first >> 8 * i;
  }

  /// Stages a value that is put together from several, which whole words would overwrite.
  DEVICE_INLINE void thread_stage_substrings(const ByteArrays& arrays, u32 value, u32 length,
                                             u32 to) const {
    arrays.for_each_substring(value, length, [&](u32 offset, const u8* from, u32 count) {
      const AlignedBits source = AlignedBits::at(from);
      for (u32 i = 0; i < count; i += 4) {
        const u32 word = source.word(i / 4);
#pragma unroll
        for (u32 byte = 0; byte < 4; byte++)
          if (i + byte < count) bytes()[to + offset + i + byte] = word >> 8 * byte;
      }
    });
  }
};

/// How far a warp has come in its tile.
struct Cursor {
  Staging staging;
  u32 row;  // This lane's next one.
  u64 at;   // The offset of the warp's next string.
  // Valid text stays valid when it is cut, as long as no cut is inside a character.
  bool cuts_valid;
};

/// Writes the strings of a tile, 32 rows at a time. `kIsPlain` says that they have no prefixes, and
/// that the column has offsets of four bytes; it then stops at the first rows that are not short.
template <bool kIsPlain>
DEVICE_INLINE void warp_write_strings(const Tile& tile, ByteArrays arrays, Cursor& cursor,
                                      Backlog& backlog) {
  const ColumnTask& column = *tile.column;
  if (kIsPlain) arrays.prefixes = nullptr;
  const u32 value_bytes = kIsPlain ? 4 : column.value_bytes;
  u8* const values = global(column.values) + u64(tile.output_row) * value_bytes;
  auto& [staging, row, at, cuts_valid] = cursor;
  for (; row - lane_id() < tile.rows; row += kWarpLanes) {
    const u32 value = row < tile.rows ? tile.value_of(row) : kNull;
    const u32 length = value == kNull ? 0 : arrays.length(value);
    const u8* written;
    u64 end;
    // One string that is not short makes the sum too large.
    const u32 after = warp_inclusive_scan(length <= kShortBytes ? length : kStagingBytes);
    const u32 total = warp_broadcast(after, kWarpLanes - 1);
    if (total <= kStagingBytes - kVectorBytes) {
      if (!staging.has_room(total)) staging.warp_flush();
      const u32 to = staging.end + after - length;
      // Lanes with no string load from the page too, so it must not be empty.
      if (!arrays.prefixes && total > 0)
        staging.warp_stage(value == kNull ? arrays.data : arrays.suffix(value), length, to);
      else if (length > 0)
        staging.thread_stage_substrings(arrays, value, length, to);
      __syncwarp();
      if (length > 0) cuts_valid &= !is_continuation(staging.bytes()[to]);
      written = staging.bytes() + to, end = at + after;
      staging.end += total, at += total;
    } else {
      if (kIsPlain) return;
      u8* const data = global(column.strings);
      staging.warp_flush();
      end = at + warp_inclusive_scan(u64(length));
      staging.seen |= warp_copy_long(backlog, arrays, value, length, data + end - length);
      __syncwarp();
      written = data + end - length, at = warp_broadcast(end, kWarpLanes - 1);
      if (length > 0) cuts_valid &= !is_continuation(*written);
      staging.start_at(data + at);
    }
    if (row >= tile.rows) continue;
    if (!kIsPlain && column.conversion == Conversion::Views)
      reinterpret_cast<uint4*>(values)[row] =
          make_view(written, length, column.buffer_index, end - length);
    else
      store_integer(values, value_bytes, row + 1, end);
  }
}

DEVICE_INLINE void warp_write_tile(const DecodeArgs& args, WarpScratch& scratch, Backlog& backlog) {
  Tile tile;
  if (!tile.warp_open(args, scratch.run_values)) return;
  const ColumnTask& column = *tile.column;
  const ByteArrays arrays = ByteArrays::of(*tile.source_page, tile.source.values);
  if (column.conversion == Conversion::Offsets && tile.output_row + lane_id() == 0)
    store_integer(column.values, column.value_bytes, 0, 0);
  Cursor cursor = {{scratch.staged}, lane_id(), args.tile_bytes[tile.number], true};
  cursor.staging.start_at(global(column.strings) + cursor.at);
  if (column.value_bytes == 4 && !arrays.prefixes)
    warp_write_strings<true>(tile, arrays, cursor, backlog);
  warp_write_strings<false>(tile, arrays, cursor, backlog);
  cursor.staging.warp_flush();

  if (!column.is_utf8 || __all_sync(kFullWarp, is_ascii(cursor.staging.seen))) return;
  const u64 begin = args.tile_bytes[tile.number];
  if (tile.warp_check(args, cursor.cuts_valid, Fault::InvalidUtf8))
    backlog.warp_check_text(global(column.strings) + begin, cursor.at - begin,
                            args.faults[tile.page_number]);
}

DEVICE_INLINE void write_tiles(const DecodeArgs& args, WriteShared& shared) {
  shared.backlogs[warp_id()].warp_clear();
  warp_write_tile(args, shared.scratch[warp_id()], shared.backlogs[warp_id()]);
  block_clear_backlogs(shared.backlogs);
}

KERNEL(measure_strings, 6, measure_tile)
KERNEL(place_strings, 4, place_tiles)
KERNEL(write_strings, 4, write_tiles)
