// Prefix sums of many arrays at once, in three launches. The host checks that each total fits 32
// bits.
#include "common/collectives.cuh"
#include "common/tasks.cuh"

constexpr u32 kThreadNumbers = kPrefixTile / kThreads;

/// Loads this thread's consecutive numbers of a tile, and returns their sum.
DEVICE_INLINE u64 load_numbers(const PrefixTask& task, u64 first, u32 (&numbers)[kThreadNumbers]) {
  u64 sum = 0;
#pragma unroll
  for (u32 i = 0; i < kThreadNumbers; i++)
    sum += numbers[i] = first + i < task.count ? task.numbers[first + i] : 0;
  return sum;
}

DEVICE_INLINE void sum_tile(const Tasks<PrefixTask>& table, u64 (&partials)[kWarps]) {
  const OwnTask<PrefixTask> own = own_task(table);
  u32 numbers[kThreadNumbers];
  const u64 first = u64(own.block) * kPrefixTile + threadIdx.x * kThreadNumbers;
  const u64 total = block_scan(partials, load_numbers(own.task, first, numbers)).total;
  if (threadIdx.x == 0) own.task.tile_sums[own.block] = total;
}

/// One block a task.
DEVICE_INLINE void place_tiles(const Tasks<PrefixTask>& table, u64 (&partials)[kWarps]) {
  PrefixTask& task = table.tasks[blockIdx.x];
  u64* sums = task.tile_sums;
  const u64 total = block_prefix_sums(
      partials, task.count / kPrefixTile + 1, [&](u32 i) { return sums[i]; },
      [&](u32 i, u64 before) { sums[i] = before; });
  if (threadIdx.x == 0) task.total = total;
}

DEVICE_INLINE void write_tile(const Tasks<PrefixTask>& table, u64 (&partials)[kWarps]) {
  const OwnTask<PrefixTask> own = own_task(table);
  u32 numbers[kThreadNumbers];
  const u64 first = u64(own.block) * kPrefixTile + threadIdx.x * kThreadNumbers;
  u32 before = own.task.tile_sums[own.block] +
               block_scan(partials, load_numbers(own.task, first, numbers)).before;
#pragma unroll
  for (u32 i = 0; i < kThreadNumbers; before += numbers[i++])
    if (first + i <= own.task.count) own.task.numbers[first + i] = before;
}

KERNEL(sum_prefix_tiles, 4, sum_tile)
KERNEL(place_prefix_tiles, 4, place_tiles)
KERNEL(write_prefixes, 4, write_tile)
