// The first launch of every round: puts the buffers in their order and deals out the workspaces.
// For tens of thousands of buffers, the host would take a fifth as long as decompressing them.
#include "zstd/frames.cuh"

DEVICE_INLINE void describe(const DescribeArgs& args, NoShared&) {
  const u32 slot = blockIdx.x * kThreads + threadIdx.x;
  if (slot >= args.count) return;
  const u32 index = args.order[slot];
  const Job job = args.jobs[index];
  const SplitPlace place = slot < args.split_count ? args.places[slot] : SplitPlace{};
  u8* workspace = job.block_slots ? args.workspaces + atomicAdd(&args.queue->workspace_bytes,
                                                                Workspace::bytes_for(job))
                                  : nullptr;
  args.buffers[slot] = {job.input,       job.output,           args.outcomes + index,
                        workspace,       place.first_cell,     job.input_bytes,
                        job.capacity,    place.first_span,     place.span_count,
                        job.block_slots, job.checkpoint_slots, slot >= args.fragmented_count};
}

KERNEL(describe_buffers, 4, describe)
