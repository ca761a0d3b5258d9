// Executes prepared zstd buffers, one thread block each.
#include "zstd/checksum.cuh"
#include "zstd/literals.cuh"
#include "zstd/sequences.cuh"

union WholeShared {
  SequenceShared sequences;
  CheckpointShared checkpoints;
  LiteralShared literals;
};

/// A buffer with more blocks than its workspace holds goes on in rounds: this lists and prepares
/// the next. It is rare, so it stays out of line.
__device__ __noinline__ Fault block_prepare_round(WholeShared& shared, const CodecBuffer* buffers,
                                                  u32 index, u32 room) {
  const CodecBuffer& buffer = buffers[index];
  const Workspace workspace = Workspace::of(buffer);
  __syncthreads();
  TRY(block_agree(threadIdx.x == 0 ? thread_list_blocks(buffer, index, room) : Fault::None));
  const u32 count = workspace.cursor->block_count;
  for (u32 first = 0; first < count; first += kSequenceJobs)
    block_save_checkpoints(shared.checkpoints, buffers, min(count - first, kSequenceJobs),
                           [&](u32 i) -> const ZstdBlock& { return workspace.blocks[first + i]; });
  for (u32 first = 0; first < count; first += kLiteralJobs)
    block_park_literals(shared.literals, buffers, min(count - first, kLiteralJobs),
                        [&](u32 i) -> const ZstdBlock& { return workspace.blocks[first + i]; });
  return block_recorded_fault(buffer);
}

DEVICE_INLINE Fault block_decode_frames(WholeShared& shared, const CodecArgs& args,
                                        Executor<ByteTarget>& sink) {
  const CodecBuffer* buffers = args.buffers;
  const CodecBuffer& buffer = buffers[blockIdx.x];
  const Workspace workspace = Workspace::of(buffer);
  Repeats repeats = {};
  u32 frame_start = 0;
  for (;;) {
    for (u32 i = 0; i < workspace.cursor->block_count; i++) {
      const ZstdBlock& block = workspace.blocks[i];
      if (block.starts_frame) repeats = Repeats::at_frame_start(), frame_start = sink.position;
      TRY(block_decode(shared.sequences, buffer, block, repeats, sink));
      TRY(check_content_size(block, sink.position - frame_start));
      if (!args.verifies_frames || !block.has_checksum) continue;
      __syncthreads();
      TRY(block_agree(warp_id() == 0 ? warp_check_frame(buffer, block, frame_start, sink.position)
                                     : Fault::None));
    }
    if (!has_unlisted_blocks(*workspace.cursor, buffer)) return Fault::None;
    TRY(block_prepare_round(shared, buffers, blockIdx.x, sink.capacity - sink.position));
  }
}

DEVICE_INLINE void decompress_whole(const CodecArgs& args, WholeShared& shared) {
  const CodecBuffer& buffer = args.buffers[blockIdx.x];
  if (block_recorded_fault(buffer) != Fault::None || decodes_in_spans(buffer)) return;
  Executor<ByteTarget> sink = {
      {0, buffer.capacity}, shared.sequences.executor, {global(buffer.output)}};
  const Fault fault = block_decode_frames(shared, args, sink);
  block_finish(buffer, fault, sink.position);
}

KERNEL(zstd_whole, 4, decompress_whole)
