// Executes prepared zstd buffers in spans (see lz/spans.cuh). A span is a run of whole blocks, so
// nothing is guessed; what crosses from one block to the next is its size and its repeat offsets.
#include "zstd/checksum.cuh"
#include "zstd/sequences.cuh"

struct BlockRange {
  ZstdBlock* begin;
  ZstdBlock* end;
};

/// The blocks of a span; none if the buffer has failed or is not decoded in spans. A barrier.
DEVICE_INLINE BlockRange block_find_blocks(const CodecBuffer& buffer, u32 first_span,
                                           u32 span_count) {
  if (block_recorded_fault(buffer) != Fault::None || !decodes_in_spans(buffer)) return {};
  const Workspace workspace = Workspace::of(buffer);
  const auto start = [&](u32 span) {
    return workspace.blocks + share_start(buffer, workspace.cursor->block_count, span);
  };
  return {start(first_span), start(first_span + span_count)};
}

DEVICE_INLINE Repeats load_repeats(const ZstdBlock& block) {
  return {block.repeats[0], block.repeats[1], block.repeats[2]};
}

DEVICE_INLINE void store_repeats(ZstdBlock& block, Repeats repeats) {
  block.repeats[0] = repeats.first, block.repeats[1] = repeats.second,
  block.repeats[2] = repeats.third;
}

/// Leaves in each block its size, and its effect on unknown repeat offsets.
DEVICE_INLINE void measure_blocks(const CodecArgs& args, SequenceShared& shared) {
  const auto [buffer, index] = find_span(args);
  const BlockRange range = block_find_blocks(buffer, index, 1);
  for (ZstdBlock* block = range.begin; block != range.end; block++) {
    Measurer sink = {0, buffer.capacity};
    Repeats repeats = Repeats::unknown();
    const Fault fault = block_decode(shared, buffer, *block, repeats, sink);
    if (threadIdx.x > 0) continue;
    report(buffer.outcome->fault, fault);
    block->output_bytes = sink.position;
    store_repeats(*block, repeats);
  }
}

/// What a run of blocks leaves behind.
struct alignas(8) Stitch {
  u64 bytes;
  u64 frame_bytes;  // Since the last frame started.
  Repeats repeats;
  u32 starts_frame;
};

struct JoinStitch {
  DEVICE_INLINE Stitch operator()(const Stitch& earlier, const Stitch& later) const {
    return {earlier.bytes + later.bytes,
            (later.starts_frame ? 0 : earlier.frame_bytes) + later.frame_bytes,
            earlier.repeats.then(later.repeats), earlier.starts_frame | later.starts_frame};
  }
};

/// Leaves in each block its place in the output, and the repeat offsets that it starts with.
DEVICE_INLINE void stitch_blocks(const CodecArgs& args, Stitch (&partials)[kWarps]) {
  const CodecBuffer& buffer = args.buffers[blockIdx.x];
  const BlockRange range = block_find_blocks(buffer, 0, buffer.span_count);
  if (range.begin == range.end) return;
  const JoinStitch join;
  const Stitch nothing = {0, 0, Repeats::unknown()};
  Stitch done = nothing;
  Fault fault = Fault::None;
  for (ZstdBlock* first = range.begin; first < range.end && fault == Fault::None;
       first += kThreads) {
    ZstdBlock* block = first + threadIdx.x;
    Stitch mine = nothing;
    if (block < range.end) {
      const Repeats start = block->starts_frame ? Repeats::at_frame_start() : Repeats::unknown();
      mine = {block->output_bytes, block->output_bytes, start.then(load_repeats(*block)),
              block->starts_frame};
    }
    const Scanned<Stitch> scanned = block_scan(partials, mine, nothing, join);
    if (block < range.end) {
      const Stitch before = join(done, scanned.before), after = join(before, mine);
      block->output_start = before.bytes;
      store_repeats(*block, block->starts_frame ? Repeats::at_frame_start() : before.repeats);
      fault = after.bytes > buffer.capacity ? Fault::OutputTooSmall
                                            : check_content_size(*block, after.frame_bytes);
    }
    done = join(done, scanned.total);
    fault = block_agree(fault);
  }
  block_finish(buffer, fault, done.bytes);
}

DEVICE_INLINE void execute_blocks(const CodecArgs& args, SequenceShared& shared) {
  const auto [buffer, index] = find_span(args);
  const BlockRange range = block_find_blocks(buffer, index, 1);
  if (range.begin == range.end) return;
  const u32 start = range.begin->output_start,
            end = range.end[-1].output_start + range.end[-1].output_bytes;
  const CellTarget target = cells_in_window(args, buffer, start, end);
  if (target.begin == target.end) return;
  Executor<CellTarget> sink = {{start, buffer.capacity}, shared.executor, target};
  Fault fault = Fault::None;
  for (const ZstdBlock* block = range.begin; block != range.end && fault == Fault::None; block++) {
    Repeats repeats = load_repeats(*block);
    fault = block_decode(shared, buffer, *block, repeats, sink);
  }
  if (threadIdx.x == 0) report(buffer.outcome->fault, fault);
}

/// One warp of a block checks the frames of a split buffer, once its cells have become bytes.
DEVICE_INLINE void verify_frames(const CodecArgs& args, NoShared&) {
  const CodecBuffer& buffer = args.buffers[blockIdx.x];
  const BlockRange range = block_find_blocks(buffer, 0, buffer.span_count);
  if (warp_id() > 0) return;
  u32 frame_start = 0;
  for (const ZstdBlock* block = range.begin; block != range.end; block++) {
    if (block->starts_frame) frame_start = block->output_start;
    if (block->has_checksum)
      report(buffer.outcome->fault, warp_check_frame(buffer, *block, frame_start,
                                                     block->output_start + block->output_bytes));
  }
}

KERNEL(zstd_measure, 4, measure_blocks)
KERNEL(zstd_stitch, 4, stitch_blocks)
KERNEL(zstd_execute, 4, execute_blocks)
KERNEL(zstd_verify, 4, verify_frames)
