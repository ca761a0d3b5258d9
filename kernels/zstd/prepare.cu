// The first two zstd launches: list every buffer's blocks, then do all their serial work at once.
#include "zstd/checkpoints.cuh"
#include "zstd/literals.cuh"

/// Appends the blocks that `wanted` picks to a list that all buffers share.
template <class Wanted>
DEVICE_INLINE void thread_enqueue(ZstdBlock** jobs, u32& job_count, const Workspace& workspace,
                                  Wanted wanted) {
  const u32 listed = workspace.cursor->block_count;
  u32 count = 0;
  for (u32 i = 0; i < listed; i++) count += wanted(workspace.blocks[i]);
  // One buffer's jobs stay together: they tend to be of one size, and a warp waits for its longest.
  jobs += atomicAdd(&job_count, count);
  for (u32 i = 0; i < listed; i++)
    if (wanted(workspace.blocks[i])) *jobs++ = workspace.blocks + i;
}

/// One lane of each warp takes a buffer, so that no walk waits for another's loads.
DEVICE_INLINE void list_blocks(const CodecArgs& args, NoShared&) {
  const u32 index = blockIdx.x * kWarps + warp_id();
  if (index >= args.buffer_count || lane_id() > 0) return;
  const CodecBuffer buffer = args.buffers[index];
  const Workspace workspace = Workspace::of(buffer);
  *workspace.cursor = {};
  const Fault fault = thread_list_blocks(buffer, index, buffer.capacity);
  *buffer.outcome = {u32(fault), 0};
  if (fault != Fault::None) return;
  thread_enqueue(args.sequence_jobs, args.queue->sequence_jobs, workspace,
                 [](const ZstdBlock& block) { return block.sequence_count > 0; });
  thread_enqueue(args.literal_jobs, args.queue->literal_jobs, workspace,
                 [](const ZstdBlock& block) { return parks_literals(block); });
}

struct PrepareShared {
  union {
    CheckpointShared checkpoints;
    LiteralShared literals;
  };
  u32 group;
};

/// Blocks take groups of jobs until none are left; the host does not know how many there are.
DEVICE_INLINE void prepare_blocks(const CodecArgs& args, PrepareShared& shared) {
  const u32 sequence_jobs = args.queue->sequence_jobs, literal_jobs = args.queue->literal_jobs;
  const u32 sequence_groups = divide_up(sequence_jobs, kSequenceJobs);
  for (;;) {
    if (threadIdx.x == 0) shared.group = atomicAdd(&args.queue->taken, 1);
    __syncthreads();
    const u32 group = shared.group;
    if (group < sequence_groups) {
      const u32 first = group * kSequenceJobs;
      block_save_checkpoints(
          shared.checkpoints, args.buffers, min(sequence_jobs - first, kSequenceJobs),
          [&](u32 i) -> const ZstdBlock& { return *args.sequence_jobs[first + i]; });
    } else {
      const u32 first = (group - sequence_groups) * kLiteralJobs;
      if (first >= literal_jobs) return;
      block_park_literals(shared.literals, args.buffers, min(literal_jobs - first, kLiteralJobs),
                          [&](u32 i) -> const ZstdBlock& { return *args.literal_jobs[first + i]; });
    }
  }
}

KERNEL(zstd_list, 4, list_blocks)
KERNEL(zstd_prepare, 4, prepare_blocks)
