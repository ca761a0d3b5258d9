// Finds the state with which each thread starts its range of an FSE stream. The result is that of
// one serial encoder.
//
// A state depends on all symbols before it. But two states become one at a symbol that has `n` of
// the table's states with a chance of about one in `n`. So every thread starts from a guess, and
// goes again for as long as the thread before it ends elsewhere. Each round settles at least one
// more thread. States stay apart in a run of the commonest symbol, so a table jumps over those.
#pragma once

#include "compress/fse.cuh"

template <u32 kMaxSymbols>
struct StateFinder {
  u8 symbols[kMaxSymbols];            // In the order in which they are encoded.
  u16 ends[kThreads];                 // The state after each thread's range.
  u16 jumps[FseEncoder::kMaxStates];  // The state after a whole range of the commonest symbol.
  u32 partials[kWarps];

  /// Each thread takes `each` of the `count > 0` symbols. The first symbol is not encoded, but
  /// gives the first state. All threads call after a barrier, and a barrier comes last.
  DEVICE_INLINE u32 block_find(const FseEncoder& table, u32 count, u32 each) {
    const ItemRange own = ItemRange::of(threadIdx.x, each, count);
    const u32 first = max(own.first, 1u), size = 1 << table.accuracy_log;
    const u32 commonest = table.commonest;
    bool is_run = own.end - first == each;
    const auto walk = [&](u32 state) {
#pragma unroll 4
      for (u32 i = first; i < own.end; i++) {
        is_run &= symbols[i] == commonest;
        state = table.next(state, symbols[i]);
      }
      return state;
    };
    u32 state = table.start(symbols[first - 1]);
    ends[threadIdx.x] = walk(state);
    if (__syncthreads_or(is_run)) {
      for (u32 from = threadIdx.x; from < size; from += kThreads) {
        u32 to = size + from;
        for (u32 i = 0; i < each; i++) to = table.next(to, commonest);
        jumps[from] = to;
      }
    }
    // All ranges between this thread's and that of its source are runs.
    const auto later = [](u32 a, u32 b) { return max(a, b); };
    const u32 source = block_scan(partials, is_run ? 0 : u32(threadIdx.x), 0u, later).before;
    const bool follows = own.first > 0 && own.first < count;
    for (u32 seen = 0;;) {
      const u32 before = state;
      if (follows && ends[source] != seen) {
        state = seen = ends[source];
        for (u32 run = source + 1; run < threadIdx.x; run++) state = jumps[state - size];
      }
      const bool is_stale = state != before && !is_run;
      if (!__syncthreads_or(is_stale)) return state;
      if (is_stale) ends[threadIdx.x] = walk(state);
      __syncthreads();
    }
  }
};
