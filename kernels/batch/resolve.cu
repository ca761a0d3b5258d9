// The last step for split buffers (see lz/spans.cuh): turns a window of cells into bytes.
#include "lz/targets.cuh"

constexpr u32 kCellsPerThread = kResolveTileCells / kThreads;

/// A foreign cell names an earlier position, in an earlier span, so every chain ends. Blocks start
/// roughly in order and write back what they learn, so most chains end after one link. They take
/// the buffers in turn, which leaves few spans of any one unfinished at a time.
///
/// The race between blocks is intended: a cell always holds its value or one of its ancestors.
DEVICE_INLINE void resolve(const CodecArgs& args, NoShared&) {
  // Buffers and windows start on tile boundaries.
  const CodecBuffer& buffer = args.buffers[args.first_buffer + blockIdx.x % args.resolved_count];
  const u64 tile = max(args.window_begin, buffer.first_cell) +
                   u64(blockIdx.x / args.resolved_count) * kResolveTileCells;
  const bool is_past_end = tile >= min(args.window_end, buffer.first_cell + buffer.capacity);
  if (is_past_end | !buffer.is_pending) return;
  const Outcome outcome = *buffer.outcome;
  const u32 written = outcome.fault ? 0 : outcome.written;

  const i64 window_begin = args.window_begin - buffer.first_cell;
  const u32 first_unresolved = max(window_begin, i64(0));
  const u32 first = tile - buffer.first_cell + threadIdx.x;
  u32* cells = global(args.cells) - window_begin;
  u8* output = global(buffer.output);

  // The whole tile is in the window, so its loads need not wait for that of the outcome.
  u32 values[kCellsPerThread], flags = 0;
#pragma unroll
  for (u32 i = 0; i < kCellsPerThread; i++) values[i] = __ldcg(cells + first + i * kThreads);
#pragma unroll
  for (u32 i = 0; i < kCellsPerThread; i++) {
    if (first + i * kThreads >= written) values[i] = 0;
    flags |= values[i];
  }
  while (flags & kForeignFlag) {
    u32 next[kCellsPerThread];
#pragma unroll
    for (u32 i = 0; i < kCellsPerThread; i++) {
      const u32 origin = values[i] - kForeignFlag;
      next[i] = values[i];
      if (values[i] & kForeignFlag)
        next[i] = origin < first_unresolved ? output[origin] : __ldcg(cells + origin);
    }
    flags = 0;
#pragma unroll
    for (u32 i = 0; i < kCellsPerThread; i++) {
      if (values[i] & kForeignFlag) __stcg(cells + first + i * kThreads, next[i]);
      values[i] = next[i];
      flags |= next[i];
    }
  }
#pragma unroll
  for (u32 i = 0; i < kCellsPerThread; i++)
    if (first + i * kThreads < written) output[first + i * kThreads] = values[i];
}

KERNEL(resolve_cells, 8, resolve)
