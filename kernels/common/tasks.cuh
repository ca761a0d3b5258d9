// One launch for a table of tasks, each of which takes some consecutive thread blocks.
#pragma once
#include "common/platform.cuh"

template <class Task>
struct OwnTask {
  Task& task;
  u32 block;  // This thread block's number among those of the task.
};

template <class Task>
DEVICE_INLINE OwnTask<Task> own_task(const Tasks<Task>& table) {
  const u32 number =
      last_at_most(blockIdx.x, table.count, [&](u32 i) { return table.first_blocks[i]; });
  return {table.tasks[number], blockIdx.x - table.first_blocks[number]};
}
