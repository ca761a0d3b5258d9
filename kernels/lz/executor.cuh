// The LZ77 executor that all codecs share.
//
// A front end lists a batch of *parts*: runs of literals, and matches. The executor then writes the
// batch a tile at a time, one byte a lane. Each byte becomes a *cell* that holds either its value
// or a link to an earlier cell of the tile, and pointer jumping resolves a chain of d links in
// about log d steps, however the matches overlap.
#pragma once

#include "common/collectives.cuh"
#include "lz/targets.cuh"

constexpr u32 kPartsPerThread = 16;
constexpr u32 kMaxParts = kThreads * kPartsPerThread;
constexpr u32 kRowBytes = kWarpLanes;
// 24 rows a warp. On an H100, 16 and 32 were 3% and 7% slower on Snappy lineitem.
constexpr u32 kCellStorageBytes = kThreads * 24 * sizeof(u16);
// The output for which the starts of parts are marked at once: a typical batch.
constexpr u32 kStretchBytes = 24 << 10;
// Rows whose loads are in flight together, and rows whose links are.
constexpr u32 kRowsPerGather = 8;
constexpr u32 kRowsPerResolve = 4;
// Literal runs this long are copied without cells.
constexpr u32 kBulkBytes = 4096;

struct alignas(8) Part {
  u32 start;  // Its first output position. It ends where the next part starts.
  u32 shift;  // Added to an output position, gives that byte's origin. Wraps.
};

/// Maps the 32 bytes of a row to their parts.
struct alignas(8) Row {
  u32 earlier_part;  // The byte offset in `parts` of the last part to start before the row.
  u32 starts;        // A bit for each byte of the row that starts a part.
};

struct ExecutorShared {
  alignas(kVectorBytes) Part parts[kMaxParts];
  u8 cells[kCellStorageBytes];
  u32 starts[kStretchBytes / kRowBytes];
  Row rows[kWarps][kCellStorageBytes / sizeof(u16) / kThreads];

  // Front ends borrow this memory while the executor is idle.

  /// Valid until parts are written.
  template <class T>
  DEVICE_INLINE T& in_place_of_parts() {
    static_assert(sizeof(T) <= sizeof(parts));
    return *reinterpret_cast<T*>(parts);
  }
  /// Valid until a batch is executed.
  template <class T>
  DEVICE_INLINE T& in_place_of_cells() {
    static_assert(sizeof(T) <= sizeof(ExecutorShared) - sizeof(parts));
    return *reinterpret_cast<T*>(cells);
  }
  /// Valid until either happens.
  template <class T>
  DEVICE_INLINE T& in_place_of_both() {
    static_assert(sizeof(T) <= sizeof(ExecutorShared));
    return *reinterpret_cast<T*>(parts);
  }
};

/// Appends one thread's parts. Lengths are above zero, and their room has been reserved.
struct PartWriter {
  Part* next;
  u32 position;
  bool offsets_valid = true;

  /// Literals from `index`, or else a match at `offset`.
  DEVICE_INLINE void either(bool is_literals, u32 index, u32 offset, u32 length) {
    offsets_valid &= is_literals | (offset - 1 < position);  // An offset of zero wraps, and fails.
    *next++ = {position, is_literals ? kLiteralFlag + index - position : 0 - offset};
    position += length;
  }
  DEVICE_INLINE void literals(u32 index, u32 count) { either(true, index, 0, count); }
  DEVICE_INLINE void match(u32 offset, u32 length) { either(false, 0, offset, length); }
  DEVICE_INLINE Fault fault() const { return unless(offsets_valid, Fault::BadOffset); }
};

/// The sink that only adds up sizes. Every thread holds the same state.
struct Measurer {
  static constexpr bool kWrites = false;
  u32 position;
  u32 capacity;
  Members members = {};

  /// Checks that `bytes` more fit.
  DEVICE_INLINE Fault reserve(u64 bytes) const {
    return unless(bytes <= capacity - position, Fault::OutputTooSmall);
  }
};

/// The sink that writes. Every thread holds the same state.
template <class Target>
struct Executor : Measurer {
  static constexpr bool kWrites = true;
  using Cell = typename Target::Cell;
  static constexpr u32 kRowsPerWarp = kCellStorageBytes / sizeof(Cell) / kThreads;
  static constexpr u32 kTileBytes = kRowsPerWarp * kThreads;
  static constexpr u32 kGatherRows =
      kRowsPerWarp % kRowsPerGather ? kRowsPerGather / 2 : kRowsPerGather;

  static_assert(kRowsPerWarp <= kWarpLanes && kRowsPerWarp % kGatherRows == 0);
  static_assert(kGatherRows % kRowsPerResolve == 0 && kStretchBytes % kTileBytes == 0);

  /// Cells from `first` to `end` stand for the output from `zero + first`. Rows are aligned in
  /// memory, so `first` can be above zero, and `zero` can wrap.
  struct Tile {
    u32 zero;
    u32 first;
    u32 end;

    DEVICE_INLINE bool holds(u32 cell) const { return cell - first < end - first; }
    /// Whether all of `count` rows of every warp, from this cell on, are in use.
    DEVICE_INLINE bool fills(u32 cell, u32 count) const {
      return cell >= first && cell + count * kThreads <= end;
    }
  };

  ExecutorShared& shared;
  Target target;

  DEVICE_INLINE PartWriter writer(u32 parts_before, u32 bytes_before) const {
    return {shared.parts + parts_before, position + bytes_before};
  }

  /// Writes the `bytes` reserved bytes of the first `count` parts. All threads call, after a
  /// barrier since the parts were written. On return, all of `shared` is free again.
  DEVICE_INLINE void block_execute(u32 count, u32 bytes, const u8* literals) {
    const u32 end = target.clip(position + bytes);
    // Among long parts, every tile looks for a run to copy.
    const bool has_long_parts = bytes / 64 >= count;
    for (u32 at = target.clip(position); at < end;) {
      const u32 part = at == position
                           ? 0
                           : last_at_most(at, count, [&](u32 i) { return shared.parts[i].start; });
      const u32 copied = has_long_parts ? block_copy_bulk(part, count, at, end, literals) : 0;
      at = copied ? at + copied
                  : block_write_stretch(part, count, at, end,
                                        has_long_parts ? kTileBytes : kStretchBytes, literals);
    }
    position += bytes;
  }

  /// If a long run of literals follows `at` in `part`, copies it. Returns the bytes copied.
  DEVICE_INLINE u32 block_copy_bulk(u32 part, u32 count, u32 at, u32 end,
                                    const u8* literals) const {
    const u32 origin = at + shared.parts[part].shift;
    const u32 run = (part + 1 < count ? min(shared.parts[part + 1].start, end) : end) - at;
    if (!(origin & kLiteralFlag) || run < kBulkBytes) return 0;
    const u32 copied = target.block_copy(at, literals + (origin - kLiteralFlag), run);
    __syncthreads();
    return copied;
  }

  /// Writes up to `limit` bytes from `begin`, which lies in `part`, and returns where they end.
  DEVICE_INLINE u32 block_write_stretch(u32 part, u32 count, u32 begin, u32 end, u32 limit,
                                        const u8* literals) const {
    constexpr u32 kSlotBytes = sizeof(*target.at(0));
    const u32 skew = misalignment(target.at(begin), kRowBytes * kSlotBytes) / kSlotBytes;
    const u32 zero = begin - skew, cells = min(end - zero, limit);
    block_mark_starts(part + 1, count, zero, cells);
    for (u32 first = 0; first < cells; first += kTileBytes) {
      const Tile tile = {zero + first, first ? 0 : skew, min(cells - first, kTileBytes)};
      part = warp_map_rows(shared.starts + first / kRowBytes, part);
      for (u32 row = 0; row * kThreads < tile.end; row += kGatherRows) {
        if (tile.fills(row * kThreads, kGatherRows))
          thread_gather<true>(tile, row, literals);
        else
          thread_gather<false>(tile, row, literals);
      }
      __syncthreads();
      for (u32 row = 0; row * kThreads < tile.end; row += kRowsPerResolve) warp_resolve(tile, row);
      __syncthreads();
    }
    return zero + cells;
  }

  /// Sets a bit for each part from `part` that starts in the `cells` after `zero`.
  DEVICE_INLINE void block_mark_starts(u32 part, u32 count, u32 zero, u32 cells) const {
    // Neighbouring parts share a word, so neighbouring lanes take parts that are further apart.
    constexpr u32 kSpread = 5;
    for (u32 i = threadIdx.x; i < sizeof(shared.starts) / kVectorBytes; i += kThreads)
      reinterpret_cast<uint4*>(shared.starts)[i] = {};
    __syncthreads();
#pragma unroll 4
    for (part += threadIdx.x * kSpread % kThreads; part < count; part += kThreads) {
      const u32 cell = shared.parts[part].start - zero;
      if (cell < cells) atomicOr(&shared.starts[cell / kRowBytes], 1u << cell % kRowBytes);
    }
    __syncthreads();
  }

  /// Fills in this warp's rows of a tile. Warps take rows in turn, so that the tile is resolved
  /// roughly from front to back. Takes the last part to start before the tile, and returns the last
  /// to start in it.
  DEVICE_INLINE u32 warp_map_rows(const u32* starts, u32 earlier_part) const {
    const bool has_row = lane_id() < kRowsPerWarp;
    const u32* turn = starts + (has_row ? lane_id() * kWarps : 0);
    u32 in_turn = 0, before_mine = 0;
#pragma unroll
    for (u32 warp = 0; warp < kWarps; warp++) {
      if (warp == warp_id()) before_mine = in_turn;
      in_turn += __popc(turn[warp]);
    }
    const u32 after_turn = earlier_part + warp_inclusive_scan(in_turn);
    if (has_row)
      shared.rows[warp_id()][lane_id()] = {(after_turn - in_turn + before_mine) * u32(sizeof(Part)),
                                           turn[warp_id()]};
    __syncwarp();
    return __shfl_sync(kFullWarp, after_turn, kRowsPerWarp - 1);
  }

  /// Fills this thread's cells in some rows with values from before the tile, or links within it.
  /// A link is the byte offset of a cell, raised above the byte values. Unused cells become zero.
  template <bool kIsFull>
  DEVICE_INLINE void thread_gather(const Tile& tile, u32 first_row, const u8* literals) const {
    const u32 first = first_row * kThreads + threadIdx.x, up_to_lane = low_bits(lane_id() + 1);
    const u32 link_shift = kByteValues - tile.zero * sizeof(Cell);
    const Row* rows = shared.rows[warp_id()] + first_row;
    u32 values[kGatherRows];
#pragma unroll
    for (u32 i = 0; i < kGatherRows; i++) {
      const Row row = rows[i];
      const Part* earlier = reinterpret_cast<const Part*>(
          reinterpret_cast<const u8*>(shared.parts) + row.earlier_part);
      const u32 origin =
          tile.zero + first + i * kThreads + earlier[__popc(row.starts & up_to_lane)].shift;
      const bool is_used = kIsFull || tile.holds(first + i * kThreads);
      values[i] = is_used ? origin * sizeof(Cell) + link_shift : 0;
      // As a signed number, the origin of a literal is below every position.
      if (is_used && i32(origin) < i32(tile.zero + tile.first))
        values[i] = target.load(origin, literals);
    }
#pragma unroll
    for (u32 i = 0; i < kGatherRows; i++)
      reinterpret_cast<Cell*>(shared.cells)[first + i * kThreads] = values[i];
  }

  /// Follows the links of this warp's cells in some rows, and stores their values.
  ///
  /// The race here is intended: whatever a cell holds at any moment is its value or a link to one
  /// of its ancestors, links only point backwards, and a cell is read and written in one access.
  DEVICE_INLINE void warp_resolve(const Tile& tile, u32 first_row) const {
    const u32 first = first_row * kThreads + threadIdx.x;
    Cell* mine = reinterpret_cast<Cell*>(shared.cells) + first;
    i32 values[kRowsPerResolve], largest = 0;
#pragma unroll
    for (u32 i = 0; i < kRowsPerResolve; i++)
      largest = max(largest, values[i] = mine[i * kThreads]);
    // A loop that all lanes leave together compiles to predicates, where one for each would branch.
    while (!__all_sync(kFullWarp, largest < kByteValues)) {
      bool was_link[kRowsPerResolve];
#pragma unroll
      for (u32 i = 0; i < kRowsPerResolve; i++) {
        was_link[i] = values[i] >= kByteValues;
        if (was_link[i])
          values[i] = *reinterpret_cast<const Cell*>(shared.cells + (values[i] - kByteValues));
      }
      largest = 0;
#pragma unroll
      for (u32 i = 0; i < kRowsPerResolve; i++) {
        if (was_link[i]) mine[i * kThreads] = values[i];
        largest = max(largest, values[i]);
      }
    }
    auto* output = target.at(tile.zero + tile.first) - tile.first + first;
    const bool is_full = tile.fills(first_row * kThreads, kRowsPerResolve);
#pragma unroll
    for (u32 i = 0; i < kRowsPerResolve; i++)
      if (is_full || tile.holds(first + i * kThreads)) output[i * kThreads] = values[i];
  }
};

/// Passes `count` literals to a sink as a batch of their own. All threads call, between batches.
template <class Sink>
DEVICE_INLINE Fault block_put_literals(Sink& sink, const u8* literals, u32 count) {
  TRY(sink.reserve(count));
  if constexpr (Sink::kWrites) {
    if (threadIdx.x == 0) sink.writer(0, 0).literals(0, count);
    __syncthreads();
    sink.block_execute(1, count, literals);
  } else {
    sink.position += count;
  }
  return Fault::None;
}
