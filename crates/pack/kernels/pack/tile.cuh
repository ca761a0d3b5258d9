// A chunk of numbers, of which each thread holds a row of consecutive ones in its registers.
#pragma once

#include "pack/container.cuh"

static_assert(kTileElements == kThreads * kRowElements && kRowElements == kVectorBytes);

template <class T>
using Row = T[kRowElements];

template <class T>
constexpr u32 kBitsOf = 8 * sizeof(T);
template <class T>
constexpr T kTopBit = T(1) << (kBitsOf<T> - 1);

/// How many of `count` elements are in this thread's row.
DEVICE_INLINE u32 row_share(u32 count) {
  return min(count - min(count, threadIdx.x * kRowElements), kRowElements);
}

/// Shuffles and scans work on whole words.
template <class T>
using Widened = decltype(T() + 0u);

/// Shared memory that turns the order of coalesced accesses into rows. A compressed chunk takes its
/// place when no row is in it.
template <class T>
struct Tile {
  static constexpr u32 kRowVectors = sizeof(T), kBytes = kTileElements * sizeof(T);
  uint4 vectors[kThreads * kRowVectors + kTrailerVectors];

  DEVICE_INLINE u16* words() { return reinterpret_cast<u16*>(vectors); }

  /// Eight vectors span the banks. With this swizzle, neither order has a conflict.
  DEVICE_INLINE uint4& vector(u32 i) { return vectors[i ^ (i / 8 % kRowVectors)]; }

  DEVICE_INLINE T& element(u32 i) {
    constexpr u32 kPerVector = kVectorBytes / sizeof(T);
    return reinterpret_cast<T*>(&vector(i / kPerVector))[i % kPerVector];
  }

  DEVICE_INLINE void get_row(Row<T>& row) {
    uint4 own[kRowVectors];
#pragma unroll
    for (u32 i = 0; i < kRowVectors; i++) own[i] = vector(threadIdx.x * kRowVectors + i);
    memcpy(row, own, sizeof(own));
  }

  DEVICE_INLINE void put_row(const Row<T>& row) {
    uint4 own[kRowVectors];
    memcpy(own, row, sizeof(own));
#pragma unroll
    for (u32 i = 0; i < kRowVectors; i++) vector(threadIdx.x * kRowVectors + i) = own[i];
  }

  /// A warp moves the vectors of its own rows, so it waits for no other.
  static DEVICE_INLINE u32 coalesced(u32 step) {
    return (warp_id() * kRowVectors + step) * kWarpLanes + lane_id();
  }

  static DEVICE_INLINE bool is_whole(RawChunk raw) {
    return raw.bytes == kBytes && misalignment(raw.data, kVectorBytes) == 0;
  }

  DEVICE_INLINE void warp_read(RawChunk raw, Row<T>& row) {
    if (is_whole(raw)) {
      uint4 loaded[kRowVectors];
#pragma unroll
      for (u32 i = 0; i < kRowVectors; i++)
        loaded[i] = reinterpret_cast<const uint4*>(raw.data)[coalesced(i)];
#pragma unroll
      for (u32 i = 0; i < kRowVectors; i++) vector(coalesced(i)) = loaded[i];
    } else {
#pragma unroll 1
      for (u32 i = 0; i < kRowVectors; i++)
        vector(coalesced(i)) = load_vector(raw.data, coalesced(i) * kVectorBytes, raw.bytes);
    }
    __syncwarp();
    get_row(row);
  }

  DEVICE_INLINE void warp_write(RawChunk raw, const Row<T>& row) {
    put_row(row);
    __syncwarp();
    if (is_whole(raw)) {
#pragma unroll
      for (u32 i = 0; i < kRowVectors; i++)
        reinterpret_cast<uint4*>(raw.data)[coalesced(i)] = vector(coalesced(i));
    } else {
#pragma unroll 1
      for (u32 i = 0; i < kRowVectors; i++)
        store_vector(raw.data, coalesced(i) * kVectorBytes, raw.bytes, vector(coalesced(i)));
    }
  }
};

/// Decompresses the block's chunk. `decode(count, words, row)` reads that many words from the tile,
/// ends with a barrier, and tells all threads whether they were well-formed.
template <class T, class Decode>
DEVICE_INLINE void block_unpack_tile(const ChunkArgs& args, Tile<T>& tile, ChunkCrc& crc,
                                     Decode decode) {
  const RawChunk raw = raw_chunk(args, blockIdx.x, Tile<T>::kBytes);
  const StoredChunk stored = find_chunk(args, raw);
  if (stored.bytes == 0) return;
  block_fetch(stored, tile.vectors, crc);
  bool is_well_formed = true;
  if (stored.bytes == raw.bytes) {
    block_store(raw.data, tile.vectors, raw.bytes);
    __syncthreads();
  } else {
    Row<T> row;
    is_well_formed = decode(raw.bytes / sizeof(T), stored.bytes / 2, row) && stored.bytes % 2 == 0;
    tile.warp_write(raw, row);
  }
  block_judge(args, stored, crc, is_well_formed);
}
