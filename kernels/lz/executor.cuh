// The LZ77 executor that all codecs share.
//
// A front end lists a batch of *parts*: runs of literals, and matches. The executor then writes the
// batch a tile at a time, one byte a lane. Each byte becomes a *cell* that holds either its value
// or a link to an earlier cell of the tile, and pointer jumping resolves a chain of d links in
// about log d steps, however the matches overlap.
#pragma once

#include "common/collectives.cuh"
#include "lz/targets.cuh"

constexpr u32 kRowBytes = kWarpLanes;
// Warps take turns along a tile, so that it is resolved roughly from front to back. In a turn, each
// has this many consecutive rows, and follows their links together.
constexpr u32 kTurnRows = 4;
constexpr u32 kTurnCells = kTurnRows * kThreads;
// Literal runs this long are copied without cells.
constexpr u32 kBulkBytes = 4096;

struct alignas(8) Part {
  u32 start;  // Its first output position. It ends where the next part starts.
  u32 shift;  // Added to an output position, gives that byte's origin. Wraps.
};

/// Maps the 32 bytes of a row to their parts.
struct alignas(8) Row {
  u32 earlier_part;  // The shared address of the last part to start before the row.
  u32 starts;        // A bit for each byte of the row that starts a part.
};

/// The executor's shared memory, for batches of `kParts` a thread and tiles of `kWarpRows` a warp.
template <u32 kParts, u32 kWarpRows>
struct ExecutorMemory {
  static constexpr u32 kCellStorageBytes = kThreads * kWarpRows * sizeof(u16);
  // The output for which the starts of parts are marked at once: a typical batch.
  static constexpr u32 kStretchBytes = 4 * kThreads * kWarpRows;

  alignas(kVectorBytes) Part parts[kThreads * kParts];
  u8 cells[kCellStorageBytes];
  alignas(kVectorBytes) Row rows[kStretchBytes / kRowBytes];
  u32 partials[kWarps];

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
    static_assert(sizeof(T) <= sizeof(ExecutorMemory) - sizeof(parts));
    return *reinterpret_cast<T*>(cells);
  }
  /// Valid until either happens.
  template <class T>
  DEVICE_INLINE T& in_place_of_both() {
    static_assert(sizeof(T) <= sizeof(ExecutorMemory));
    return *reinterpret_cast<T*>(parts);
  }
};

constexpr u32 kPartsPerThread = 16;
// On an H100, tiles of 16 rows were 3% slower on Snappy lineitem, and tiles of 32 no faster.
using ExecutorShared = ExecutorMemory<kPartsPerThread, 24>;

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
template <class Target, class Memory = ExecutorShared>
struct Executor : Measurer {
  static constexpr bool kWrites = true;
  using Cell = typename Target::Cell;
  static constexpr u32 kTileBytes = Memory::kCellStorageBytes / sizeof(Cell);
  static constexpr u32 kStretchBytes = Memory::kStretchBytes;
  // A warp gathers as many rows at a time as it stores with one vector a lane.
  static constexpr u32 kVectorCells = kVectorBytes / sizeof(Cell);
  static constexpr u32 kStepRows = kVectorCells, kStepCells = kStepRows * kThreads;

  static_assert(kTileBytes % kStepCells == 0 && kStepRows % kTurnRows == 0);
  static_assert(kStretchBytes % kTileBytes == 0);

  /// How far a warp's row in a step is from its first one, in cells.
  static DEVICE_INLINE constexpr u32 row_offset(u32 row) {
    return row / kTurnRows * kTurnCells + row % kTurnRows * kRowBytes;
  }

  /// Cells from `first` to `end` stand for the output from `zero + first`. Rows are aligned in
  /// memory, so `first` can be above zero, and `zero` can wrap.
  struct Tile {
    u32 zero;
    u32 first;
    u32 end;

    DEVICE_INLINE bool holds(u32 cell) const { return cell - first < end - first; }
    DEVICE_INLINE bool fills(u32 cell, u32 count) const {
      return cell >= first && cell + count <= end;
    }
  };

  Memory& shared;
  Target target;

  DEVICE_INLINE SharedSpace space() const { return {&shared}; }
  DEVICE_INLINE Cell* cells() const { return reinterpret_cast<Cell*>(shared.cells); }

  DEVICE_INLINE PartWriter writer(u32 parts_before, u32 bytes_before) const {
    return {shared.parts + parts_before, position + bytes_before};
  }

  /// Writes the `bytes` reserved bytes of the first `count` parts. All threads call, after a
  /// barrier since the parts were written. On return, all of `shared` is free again.
  DEVICE_INLINE void block_execute(u32 count, u32 bytes, const u8* literals) {
    // A link is the address of a cell, and has to fit in one.
    if (space().address_of(shared.rows) >> 16) __trap();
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
    const u32 zero = begin - skew, cell_count = min(end - zero, limit);
    block_map_rows(part, count, zero, cell_count);
    const u32 warp_cell = warp_id() * kTurnRows * kRowBytes;
    for (u32 first = 0; first < cell_count; first += kTileBytes) {
      const Tile tile = {zero + first, first ? 0 : skew, min(cell_count - first, kTileBytes)};
      for (u32 cell = warp_cell; cell < tile.end; cell += kStepCells) {
        const Row* rows = shared.rows + (first + cell) / kRowBytes;
        if (tile.fills(cell, row_offset(kStepRows - 1) + kRowBytes))
          thread_gather<true>(tile, rows, cell + lane_id(), literals);
        else
          thread_gather<false>(tile, rows, cell + lane_id(), literals);
      }
      __syncthreads();
      for (u32 cell = warp_cell; cell < tile.end; cell += kStepCells) {
#pragma unroll
        for (u32 turn = 0; turn < kStepCells; turn += kTurnCells)
          thread_resolve(cells() + cell + lane_id() + turn);
        warp_store(tile, cell);
      }
      __syncthreads();
    }
    return zero + cell_count;
  }

  /// Fills in `rows` for the `cell_count` after `zero`. No part after `part` starts before those.
  DEVICE_INLINE void block_map_rows(u32 part, u32 count, u32 zero, u32 cell_count) const {
    // Neighbouring parts share a word, so neighbouring lanes take parts that are further apart.
    constexpr u32 kSpread = 5, kRowsPerThread = kStretchBytes / kRowBytes / kThreads;
    Row* own = shared.rows + threadIdx.x * kRowsPerThread;
    for (u32 i = 0; i < kRowsPerThread; i++) own[i].starts = 0;
    __syncthreads();
#pragma unroll 4
    for (u32 i = part + 1 + threadIdx.x * kSpread % kThreads; i < count; i += kThreads) {
      const u32 cell = shared.parts[i].start - zero;
      if (cell < cell_count)
        atomicOr(&shared.rows[cell / kRowBytes].starts, 1u << cell % kRowBytes);
    }
    __syncthreads();
    u32 before[kRowsPerThread + 1] = {};
    for (u32 i = 0; i < kRowsPerThread; i++) before[i + 1] = before[i] + __popc(own[i].starts);
    part += block_scan(shared.partials, before[kRowsPerThread]).before;
    for (u32 i = 0; i < kRowsPerThread; i++)
      own[i].earlier_part = space().address_of(shared.parts + part + before[i]);
    __syncthreads();
  }

  /// Fills this thread's cells of a step, from `first`, with values from before the tile or links
  /// within it. A link is the shared address of a cell, which is above the byte values. Unused
  /// cells become zero.
  template <bool kIsFull>
  DEVICE_INLINE void thread_gather(const Tile& tile, const Row* rows, u32 first,
                                   const u8* literals) const {
    const u32 up_to_lane = low_bits(lane_id() + 1);
    const u32 link_shift = space().address_of(shared.cells) - tile.zero * sizeof(Cell);
    u32 values[kStepRows];
#pragma unroll
    for (u32 i = 0; i < kStepRows; i++) {
      // Two rows come with one load.
      const uint4 pair = *reinterpret_cast<const uint4*>(rows + row_offset(i - i % 2) / kRowBytes);
      const Row row = i % 2 ? Row{pair.z, pair.w} : Row{pair.x, pair.y};
      const Part part = space().template load<Part>(
          row.earlier_part + __popc(row.starts & up_to_lane) * u32(sizeof(Part)));
      const u32 origin = tile.zero + first + row_offset(i) + part.shift;
      const bool is_used = kIsFull || tile.holds(first + row_offset(i));
      values[i] = is_used ? origin * sizeof(Cell) + link_shift : 0;
      // As a signed number, the origin of a literal is below every position.
      if (is_used && i32(origin) < i32(tile.zero + tile.first))
        values[i] = target.load(origin, literals);
    }
    Cell* mine = cells() + first;
#pragma unroll
    for (u32 i = 0; i < kStepRows; i++) mine[row_offset(i)] = values[i];
  }

  /// Follows the links of this thread's cells of a turn, until they hold their values.
  ///
  /// The race here is intended: whatever a cell holds at any moment is its value or a link to one
  /// of its ancestors, links only point backwards, and a cell is read and written in one access.
  DEVICE_INLINE void thread_resolve(Cell* mine) const {
    i32 values[kTurnRows], largest = 0;
#pragma unroll
    for (u32 i = 0; i < kTurnRows; i++) largest = max(largest, values[i] = mine[row_offset(i)]);
    while (largest >= kByteValues) {
      bool was_link[kTurnRows];
#pragma unroll
      for (u32 i = 0; i < kTurnRows; i++) {
        was_link[i] = values[i] >= kByteValues;
        if (was_link[i]) values[i] = space().template load<Cell>(values[i]);
      }
      largest = 0;
#pragma unroll
      for (u32 i = 0; i < kTurnRows; i++) {
        if (was_link[i]) mine[row_offset(i)] = values[i];
        largest = max(largest, values[i]);
      }
    }
  }

  /// Writes this warp's resolved cells of a step, from `step_cell`, to the target.
  DEVICE_INLINE void warp_store(const Tile& tile, u32 step_cell) const {
    const u32 in_step = lane_id() * kVectorCells;
    const u32 first = step_cell + row_offset(in_step / kRowBytes) + in_step % kRowBytes;
    __syncwarp();
    if (tile.fills(first, kVectorCells))
      return target.store(tile.zero + first, *reinterpret_cast<const uint4*>(cells() + first));
#pragma unroll 1
    for (u32 cell = max(first, tile.first); cell < min(first + kVectorCells, tile.end); cell++)
      *target.at(tile.zero + cell) = cells()[cell];
  }
};

/// Passes `count` literals to a sink as a batch of their own. All threads call, between batches.
template <class Sink>
DEVICE_INLINE Fault block_put_literals(Sink& sink, const u8* literals, u32 count) {
  TRY(sink.reserve(count));
  if constexpr (Sink::kWrites) {
    // Nothing has to be looked up for a run that the target takes whole and can copy at once.
    const u32 begin = sink.position;
    if (sink.target.clip(begin + count) - sink.target.clip(begin) == count &&
        sink.target.block_copy(begin, literals, count) == count) {
      __syncthreads();
      sink.position += count;
      return Fault::None;
    }
    if (threadIdx.x == 0) sink.writer(0, 0).literals(0, count);
    __syncthreads();
    sink.block_execute(1, count, literals);
  } else {
    sink.position += count;
  }
  return Fault::None;
}
