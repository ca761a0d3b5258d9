// Where the executor puts what it decodes: final bytes, or cells to be resolved later.
#pragma once

#include "common/bytes.cuh"

/// A cell below this is a byte. The executor uses the values above it for links within a tile.
constexpr i32 kByteValues = 256;
/// Marks an origin as an index into the literals rather than a position in the output.
constexpr u32 kLiteralFlag = 1u << 31;
/// Marks a cell as the output position of a byte that another thread block decodes.
constexpr u32 kForeignFlag = 1u << 31;

/// The output itself, for a block that has decoded everything before its position.
struct ByteTarget {
  using Cell = u16;
  u8* output;

  DEVICE_INLINE u32 clip(u32 position) const { return position; }

  DEVICE_INLINE u32 load(u32 origin, const u8* literals) const {
    return (origin & kLiteralFlag ? literals - kLiteralFlag : output)[origin];
  }

  DEVICE_INLINE u8* at(u32 position) const { return output + position; }

  /// Stores a vector of cells that hold values, at a position that is aligned for them.
  DEVICE_INLINE void store(u32 position, uint4 cells) const {
    *reinterpret_cast<uint2*>(at(position)) = {__byte_perm(cells.x, cells.y, 0x6420),
                                               __byte_perm(cells.z, cells.w, 0x6420)};
  }

  /// Copies as many of `count` literals as is safe in one go, and returns how many.
  DEVICE_INLINE u32 block_copy(u32 position, const u8* literals, u32 count) const {
    // zstd parks literals further along in the output, so the two ranges can overlap.
    const u64 gap = literals - (output + position);
    if (gap == 0) return count;
    if (gap < count) return 0;
    group_copy<kThreads>(threadIdx.x, output + position, literals, count);
    return count;
  }
};

/// The output from `begin` to `end`, for a block that expects to need no byte from before it.
struct FragmentTarget : ByteTarget {
  u32 begin;
  u32 end;
  mutable bool reaches_back = false;  // Each thread has its own.

  DEVICE_INLINE u32 clip(u32 position) const { return min(max(position, begin), end); }

  DEVICE_INLINE u32 load(u32 origin, const u8* literals) const {
    reaches_back |= origin < begin;
    return ByteTarget::load(origin, literals);
  }
};

/// Cells for the output positions from `begin` to `end`, for a block that decodes only those.
struct CellTarget {
  using Cell = i32;
  u32* cells;  // Indexed by output position.
  u32 begin;
  u32 end;

  DEVICE_INLINE u32 clip(u32 position) const { return min(max(position, begin), end); }

  DEVICE_INLINE u32 load(u32 origin, const u8* literals) const {
    if (origin & kLiteralFlag) return literals[origin - kLiteralFlag];
    return origin < begin ? origin | kForeignFlag : cells[origin];
  }

  DEVICE_INLINE u32* at(u32 position) const { return cells + position; }

  DEVICE_INLINE void store(u32 position, uint4 values) const {
    *reinterpret_cast<uint4*>(at(position)) = values;
  }

  DEVICE_INLINE u32 block_copy(u32 position, const u8* __restrict__ literals, u32 count) const {
    // The loads of a step go out before its first store.
    constexpr u32 kStepRows = 16;
    for (u32 first = threadIdx.x; first < count; first += kStepRows * kThreads) {
      const u8* from = literals + first;
      u32 *to = cells + position + first, values[kStepRows];
#pragma unroll
      for (u32 i = 0; i < kStepRows; i++)
        values[i] = i * kThreads < count - first ? from[i * kThreads] : 0;
#pragma unroll
      for (u32 i = 0; i < kStepRows; i++)
        if (i * kThreads < count - first) to[i * kThreads] = values[i];
    }
    return count;
  }
};
