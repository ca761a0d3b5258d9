// The first zstd launches: list every buffer's blocks, sort them by size, and then do all their
// serial work at once.
#include "zstd/checkpoints.cuh"
#include "zstd/literals.cuh"

// Lanes that work side by side wait for the longest job, and the card for the last to start. So
// jobs are sorted into as many classes as a warp has lanes, the longest first.
static_assert(sizeof(ZstdList::counts) == kWarpLanes * sizeof(u32));

/// Four classes to an octave, down from `most`. Requires `size > 0`.
DEVICE_INLINE u32 size_class(u32 size, u32 most) {
  const auto quarter_octaves = [](u32 value) {
    return 4 * highest_bit(value) + (value << __clz(value) >> 29) % 4;
  };
  return min(quarter_octaves(most) - quarter_octaves(size), kWarpLanes - 1);
}

DEVICE_INLINE u32 sequence_class(const ZstdBlock& block) {
  return size_class(block.sequence_count, kZstdBlockBytes / kZstdMinMatchBytes);
}

DEVICE_INLINE u32 literal_class(const ZstdBlock& block) {
  return size_class(block.literal_count, kZstdBlockBytes);
}

/// A warp takes a buffer, so that no walk waits for another's loads. One lane walks it, and all
/// count its jobs.
DEVICE_INLINE void list_blocks(const CodecArgs& args, NoShared&) {
  const u32 index = blockIdx.x * kWarps + warp_id();
  if (index >= args.buffer_count) return;
  const CodecBuffer buffer = args.buffers[index];
  const Workspace workspace = Workspace::of(buffer);
  if (lane_id() == 0) {
    *workspace.cursor = {};
    *buffer.outcome = {u32(thread_list_blocks(buffer, index, buffer.capacity)), 0};
  }
  __syncwarp();
  const u32 count = buffer.outcome->fault ? 0 : workspace.cursor->block_count;
  for (u32 i = lane_id(); i < count; i += kWarpLanes) {
    const ZstdBlock& block = workspace.blocks[i];
    if (block.sequence_count > 0)
      atomicAdd(&args.queue->sequences.counts[sequence_class(block)], 1);
    if (parks_literals(block)) atomicAdd(&args.queue->literals.counts[literal_class(block)], 1);
  }
}

/// Gives each lane's block, unless that is null, a place among the `jobs` of its class.
DEVICE_INLINE void warp_place(ZstdBlock** jobs, ZstdList& list, ZstdBlock* block, u32 own_class) {
  const u32 count = list.counts[lane_id()];
  const u32 first = warp_broadcast(warp_inclusive_scan(count) - count, own_class);
  if (block) jobs[first + atomicAdd(&list.placed[own_class], 1)] = block;
}

/// A warp takes a buffer.
DEVICE_INLINE void sort_blocks(const CodecArgs& args, NoShared&) {
  const u32 index = blockIdx.x * kWarps + warp_id();
  if (index >= args.buffer_count || args.buffers[index].outcome->fault) return;
  const Workspace workspace = Workspace::of(args.buffers[index]);
  const u32 count = workspace.cursor->block_count;
  for (u32 i = lane_id(); i - lane_id() < count; i += kWarpLanes) {
    ZstdBlock* block = workspace.blocks + i;
    const bool has_sequences = i < count && block->sequence_count > 0,
               has_literals = i < count && parks_literals(*block);
    warp_place(args.sequence_jobs, args.queue->sequences, has_sequences ? block : nullptr,
               has_sequences ? sequence_class(*block) : 0);
    warp_place(args.literal_jobs, args.queue->literals, has_literals ? block : nullptr,
               has_literals ? literal_class(*block) : 0);
  }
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
  const u32 sequence_jobs = warp_sum(args.queue->sequences.counts[lane_id()]),
            literal_jobs = warp_sum(args.queue->literals.counts[lane_id()]);
  const u32 sequence_groups = divide_up(sequence_jobs, kSequenceJobs),
            groups = sequence_groups + divide_up(literal_jobs, kLiteralJobs);
  // The two lists are merged evenly, so that the short jobs of both come last.
  const auto sequence_groups_before = [&](u32 group) -> u32 {
    return divide_up(u64(group) * sequence_groups, groups);
  };
  for (;;) {
    if (threadIdx.x == 0) shared.group = atomicAdd(&args.queue->taken, 1);
    __syncthreads();
    const u32 group = shared.group;
    if (group >= groups) return;
    const u32 before = sequence_groups_before(group);
    if (sequence_groups_before(group + 1) > before) {
      const u32 first = before * kSequenceJobs;
      block_save_checkpoints(
          shared.checkpoints, args.buffers, min(sequence_jobs - first, kSequenceJobs),
          [&](u32 i) -> const ZstdBlock& { return *args.sequence_jobs[first + i]; });
    } else {
      const u32 first = (group - before) * kLiteralJobs;
      block_park_literals(shared.literals, args.buffers, min(literal_jobs - first, kLiteralJobs),
                          [&](u32 i) -> const ZstdBlock& { return *args.literal_jobs[first + i]; });
    }
  }
}

KERNEL(zstd_list, 4, list_blocks)
KERNEL(zstd_sort, 8, sort_blocks)
KERNEL(zstd_prepare, 4, prepare_blocks)
