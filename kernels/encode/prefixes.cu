// Prefix sums of many arrays at once, in three launches. The host checks that each total fits 32
// bits.
#include "common/collectives.cuh"
#include "common/tasks.cuh"

constexpr u32 kThreadNumbers = kPrefixTile / kThreads;

/// A thread's consecutive numbers, which it moves as vectors unless the array ends among them.
struct alignas(sizeof(uint4)) OwnNumbers {
  u32 at[kThreadNumbers];
};

/// Loads this thread's numbers of a tile, and returns their sum.
DEVICE_INLINE u64 load_numbers(const PrefixTask& task, u64 first, OwnNumbers& numbers) {
  if (first + kThreadNumbers <= task.count) {
    numbers = *reinterpret_cast<const OwnNumbers*>(global(task.numbers) + first);
  } else {
#pragma unroll
    for (u32 i = 0; i < kThreadNumbers; i++)
      numbers.at[i] = first + i < task.count ? task.numbers[first + i] : 0;
  }
  u64 sum = 0;
#pragma unroll
  for (const u32 number : numbers.at) sum += number;
  return sum;
}

DEVICE_INLINE void sum_tile(const Tasks<PrefixTask>& table, u64 (&partials)[kWarps]) {
  const OwnTask<PrefixTask> own = own_task(table);
  OwnNumbers numbers;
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
  OwnNumbers numbers, sums;
  const u64 first = u64(own.block) * kPrefixTile + threadIdx.x * kThreadNumbers;
  u32 before = own.task.tile_sums[own.block] +
               block_scan(partials, load_numbers(own.task, first, numbers)).before;
#pragma unroll
  for (u32 i = 0; i < kThreadNumbers; before += numbers.at[i++]) sums.at[i] = before;
  if (first + kThreadNumbers <= own.task.count) {
    *reinterpret_cast<OwnNumbers*>(global(own.task.numbers) + first) = sums;
    return;
  }
#pragma unroll
  for (u32 i = 0; i < kThreadNumbers; i++)
    if (first + i <= own.task.count) own.task.numbers[first + i] = sums.at[i];
}

KERNEL(sum_prefix_tiles, 4, sum_tile)
KERNEL(place_prefix_tiles, 4, place_tiles)
KERNEL(write_prefixes, 4, write_tile)
