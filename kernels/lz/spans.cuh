// Many thread blocks for one buffer.
//
// The input is cut into equal shares, one for each *span*. Four launches follow:
//   measure   each span guesses where its first token is, and adds up its output;
//   stitch    one block checks the guesses in order, repairs wrong ones, and places the spans;
//   execute   each span writes cells, leaving the position of any byte that it does not own;
//   resolve   (batch/resolve.cu) those positions are followed, and the cells become bytes.
// The last two run once for each window of cells.
#pragma once

#include "lz/executor.cuh"

DEVICE_INLINE Bytes input_of(const CodecBuffer& buffer) {
  return {global(buffer.input), buffer.input_bytes};
}

/// The buffer that owns this block's span, and the span's number in it.
struct SpanPlace {
  CodecBuffer& buffer;
  u32 index;
};

DEVICE_INLINE SpanPlace find_span(const CodecArgs& args) {
  const u32 span = args.first_span + blockIdx.x;
  CodecBuffer& buffer = args.buffers[last_at_most(
      span, args.split_count, [&](u32 i) { return args.buffers[i].first_span; })];
  return {buffer, span - buffer.first_span};
}

/// Where share `index` starts, of `total` units dealt to the spans of `buffer`.
DEVICE_INLINE u64 share_start(const CodecBuffer& buffer, u64 total, u32 index) {
  return total * index / buffer.span_count;
}

/// The cells of the output positions from `start` to `end` that lie in the current window.
DEVICE_INLINE CellTarget cells_in_window(const CodecArgs& args, const CodecBuffer& buffer,
                                         u32 start, u32 end) {
  const i64 window_begin = args.window_begin - buffer.first_cell;
  const i64 window_end = args.window_end - buffer.first_cell;
  const auto clamp = [&](i64 position) { return u32(min(max(position, i64(start)), i64(end))); };
  return {global(args.cells) - window_begin, clamp(window_begin), clamp(window_end)};
}

/// A barrier that gives the fault already recorded for a buffer, on which other blocks may report.
DEVICE_INLINE Fault block_recorded_fault(const CodecBuffer& buffer) {
  return block_agree(threadIdx.x == 0 ? Fault(atomicOr(&buffer.outcome->fault, 0)) : Fault::None);
}

DEVICE_INLINE void block_finish(const CodecBuffer& buffer, Fault fault, u32 written) {
  if (threadIdx.x == 0) *buffer.outcome = {u32(fault), written};
}
