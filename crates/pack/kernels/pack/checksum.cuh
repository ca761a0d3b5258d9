// The CRC-32 of a chunk, by one block. checksum/crc32.cuh has the arithmetic.
//
// Words are dealt to threads in rows, of which the last is full. Each thread sums its column by
// Horner's rule, and one warp then joins the columns in the same way.
#pragma once

#include "checksum/crc32.cuh"
#include "pack/memory.cuh"

constexpr u32 kCrcDigitBits = 5, kCrcDigits = divide_up(32u, kCrcDigitBits);

struct ChunkCrcTables {
  // A digit times x^32 for each word of the block's row, and of a warp's.
  u32 block_row[kCrcDigits][kWarpLanes];
  u32 warp_row[kCrcDigits][kWarpLanes];
  // x^32 for each word from a lane's to the end.
  u32 by_lane[kWarpLanes];
};

DEVICE_INLINE constexpr ChunkCrcTables make_chunk_crc_tables() {
  ChunkCrcTables tables = {};
  // The polynomial is x^32 itself.
  u32 warp_row = kCrcOne, block_row = kCrcOne;
  for (u32 lane = kWarpLanes; lane-- > 0;)
    tables.by_lane[lane] = warp_row = crc_multiply(warp_row, kCrcPolynomial);
  for (u32 warp = 0; warp < kWarps; warp++) block_row = crc_multiply(block_row, warp_row);
  for (u32 digit = 0; digit < kCrcDigits; digit++)
    for (u32 lane = 0; lane < kWarpLanes; lane++) {
      tables.block_row[digit][lane] = crc_multiply(lane << kCrcDigitBits * digit, block_row);
      tables.warp_row[digit][lane] = crc_multiply(lane << kCrcDigitBits * digit, warp_row);
    }
  return tables;
}

DEVICE_TABLE ChunkCrcTables kChunkCrcTables = make_chunk_crc_tables();

/// A table in a warp's registers. A shuffle looks a digit up with no mask and no address.
struct WarpMultiplier {
  u32 products[kCrcDigits];

  DEVICE_INLINE WarpMultiplier(const u32 (&table)[kCrcDigits][kWarpLanes]) {
#pragma unroll
    for (u32 digit = 0; digit < kCrcDigits; digit++) products[digit] = table[digit][lane_id()];
  }

  DEVICE_INLINE u32 times(u32 value) const {
    u32 product = 0;
#pragma unroll
    for (u32 digit = 0; digit < kCrcDigits; digit++)
      product ^= __shfl_sync(kFullWarp, products[digit], value >> kCrcDigitBits * digit);
    return product;
  }
};

struct ChunkCrc {
  u32 columns[kThreads];

  /// `word(i)` gives each of `count` words. All threads call, and a barrier has to follow.
  template <class Word>
  DEVICE_INLINE void block_sum(u32 count, Word word) {
    const WarpMultiplier row(kChunkCrcTables.block_row);
    const u32 rows = divide_up(count, kThreads);
    const i32 first = count - rows * kThreads + threadIdx.x;
    u32 sum = first < 0 ? 0 : word(first) ^ (first == 0 ? kCrcInversion : 0);
#pragma unroll 4
    for (u32 i = 1; i < rows; i++) sum = row.times(sum) ^ word(first + i * kThreads);
    columns[threadIdx.x] = sum;
  }

  /// One warp calls, and all its lanes get the CRC.
  DEVICE_INLINE u32 warp_finish() const {
    const WarpMultiplier row(kChunkCrcTables.warp_row);
    u32 sum = columns[lane_id()];
#pragma unroll
    for (u32 warp = 1; warp < kWarps; warp++)
      sum = row.times(sum) ^ columns[warp * kWarpLanes + lane_id()];
    return warp_xor(crc_multiply(sum, kChunkCrcTables.by_lane[lane_id()])) ^ kCrcInversion;
  }
};
