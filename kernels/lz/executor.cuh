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
constexpr u32 kCellStorageBytes = kThreads * 64;
constexpr u32 kRowBytes = kWarpLanes;
// Rows whose loads are in flight together.
constexpr u32 kRowsPerGather = 8;
// Literal runs this long are copied without cells.
constexpr u32 kBulkBytes = 4096;

struct alignas(8) Part {
  u32 start;  // Its first output position. It ends where the next part starts.
  u32 shift;  // Added to an output position, gives that byte's origin. Wraps.
};

/// Maps the 32 bytes of a row to their parts.
struct alignas(8) Row {
  u32 first_part;
  u32 starts;  // A bit for each later byte of the row that starts a part.
};

struct ExecutorShared {
  alignas(kVectorBytes) Part parts[kMaxParts];
  u8 cells[kCellStorageBytes];
  Row rows[kWarps][kWarpLanes];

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
    static_assert(sizeof(T) <= sizeof(cells));
    return *reinterpret_cast<T*>(cells);
  }
  /// Valid until either happens.
  template <class T>
  DEVICE_INLINE T& in_place_of_both() {
    static_assert(sizeof(T) <= sizeof(parts) + sizeof(cells));
    return *reinterpret_cast<T*>(parts);
  }
};

/// Appends one thread's parts. Lengths are above zero, and their room has been reserved.
struct PartWriter {
  Part* next;
  u32 position;
  bool offsets_valid = true;

  DEVICE_INLINE void literals(u32 index, u32 count) {
    *next++ = {position, kLiteralFlag + index - position};
    position += count;
  }
  DEVICE_INLINE void match(u32 offset, u32 length) {
    offsets_valid &= offset - 1 < position;  // An offset of zero wraps, and fails too.
    *next++ = {position, 0 - offset};
    position += length;
  }
  DEVICE_INLINE Fault fault() const { return unless(offsets_valid, Fault::BadOffset); }
};

/// The sink that only adds up sizes. Every thread holds the same state.
struct Measurer {
  static constexpr bool kWrites = false;
  u32 position;
  u32 capacity;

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
  static constexpr u32 kTileBytes = kCellStorageBytes / sizeof(Cell);
  static constexpr u32 kRowsPerWarp = kTileBytes / kThreads;
  static_assert(kRowsPerWarp <= kWarpLanes && kRowsPerWarp % kRowsPerGather == 0);

  ExecutorShared& shared;
  Target target;

  DEVICE_INLINE PartWriter writer(u32 parts_before, u32 bytes_before) const {
    return {shared.parts + parts_before, position + bytes_before};
  }

  /// Writes the `bytes` reserved bytes of the first `count` parts. All threads call, after a
  /// barrier since the parts were written. On return, all of `shared` is free again.
  DEVICE_INLINE void block_execute(u32 count, u32 bytes, const u8* literals) {
    const u32 end = target.clip(position + bytes);
    const bool has_long_parts = bytes / 64 >= count;
    for (u32 at = target.clip(position); at < end;) {
      const u32 copied = has_long_parts ? block_copy_bulk(count, at, end, literals) : 0;
      at = copied ? at + copied : block_write_tile(count, at, end, literals);
      __syncthreads();
    }
    position += bytes;
  }

  DEVICE_INLINE u32 part_at(u32 count, u32 at) const {
    return last_at_most(at, count, [&](u32 i) { return shared.parts[i].start; });
  }

  /// If a long run of literals follows `at`, copies it. Returns the bytes copied.
  DEVICE_INLINE u32 block_copy_bulk(u32 count, u32 at, u32 end, const u8* literals) const {
    const u32 part = part_at(count, at), origin = at + shared.parts[part].shift;
    const u32 run = (part + 1 < count ? min(shared.parts[part + 1].start, end) : end) - at;
    if (!(origin & kLiteralFlag) || run < kBulkBytes) return 0;
    return target.block_copy(at, literals + (origin - kLiteralFlag), run);
  }

  /// Writes one tile from `begin`, and returns where it ends.
  DEVICE_INLINE u32 block_write_tile(u32 count, u32 begin, u32 batch_end,
                                     const u8* literals) const {
    // Rows are aligned in memory, so the first `skew` cells are unused. `zero` may wrap.
    const u32 skew =
        misalignment(target.at(begin), kRowBytes * sizeof(*target.at(0))) / sizeof(*target.at(0));
    const u32 zero = begin - skew, cells = min(batch_end - zero, kTileBytes);
    warp_map_rows(count, zero, skew, cells);
    __syncwarp();
    thread_gather(zero, skew, cells, literals);
    __syncthreads();
    thread_resolve(begin, skew, cells);
    return zero + cells;
  }

  /// Warps take rows in turn, so that the tile is resolved roughly from front to back.
  DEVICE_INLINE void warp_map_rows(u32 count, u32 zero, u32 skew, u32 cells) const {
    const u32 first_cell = (lane_id() * kWarps + warp_id()) * kRowBytes;
    Row row = {};
    if (first_cell < cells) {
      row.first_part = part_at(count, zero + max(first_cell, skew));
      for (u32 part = row.first_part + 1; part < count; part++) {
        const u32 byte = shared.parts[part].start - (zero + first_cell);
        if (byte >= kRowBytes) break;
        row.starts |= 1u << byte;
      }
    }
    shared.rows[warp_id()][lane_id()] = row;
  }

  /// A link is the byte offset of a cell, raised above the byte values.
  static DEVICE_INLINE Cell link_to(u32 cell) { return kByteValues + cell * sizeof(Cell); }

  /// Fills this thread's cells with values from before the tile, or links within it.
  DEVICE_INLINE void thread_gather(u32 zero, u32 skew, u32 cells, const u8* literals) const {
    Cell* tile = reinterpret_cast<Cell*>(shared.cells);
    const Row* rows = shared.rows[warp_id()];
    const u32 up_to_lane = low_bits(lane_id() + 1), begin = zero + skew;
    for (u32 first = threadIdx.x; first < cells; first += kRowsPerGather * kThreads) {
      Cell values[kRowsPerGather];
#pragma unroll
      for (u32 i = 0; i < kRowsPerGather; i++) {
        const u32 cell = first + i * kThreads;
        const Row row = rows[i];
        const u32 origin =
            zero + cell + shared.parts[row.first_part + __popc(row.starts & up_to_lane)].shift;
        values[i] = link_to(origin - zero);
        // As a signed number, the origin of a literal is below every position.
        if (cell - skew < cells - skew && i32(origin) < i32(begin))
          values[i] = target.load(origin, literals);
      }
#pragma unroll
      for (u32 i = 0; i < kRowsPerGather; i++) tile[first + i * kThreads] = values[i];
      rows += kRowsPerGather;
    }
  }

  /// Follows the links of this thread's cells, and stores their values.
  ///
  /// The race here is intended: whatever a cell holds at any moment is its value or a link to one
  /// of its ancestors, links only point backwards, and a cell is read and written in one access.
  DEVICE_INLINE void thread_resolve(u32 begin, u32 skew, u32 cells) const {
    volatile Cell* tile = reinterpret_cast<Cell*>(shared.cells);
    auto* output = target.at(begin) - skew + threadIdx.x;
#pragma unroll 4
    for (u32 row = 0; row < cells; row += kThreads) {
      const u32 cell = row + threadIdx.x;
      if (cell - skew < cells - skew) {
        i32 value = tile[cell];
        while (value >= kByteValues) {
          value = *reinterpret_cast<const volatile Cell*>(shared.cells + (value - kByteValues));
          tile[cell] = value;
        }
        output[row] = value;
      }
      __syncwarp();
    }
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
