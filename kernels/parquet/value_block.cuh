// The passes that spread one page over many thread blocks, each of which takes `kBlockValues`.
#pragma once

#include "parquet/words.cuh"

static_assert(kBlockValues == kWarps * kTileRows);

/// Says which page the thread blocks of this block's page have. All threads call.
DEVICE_INLINE void block_claim_blocks(const DecodeArgs& args) {
  const PageTask& page = args.pages[blockIdx.x];
  for (u32 block = threadIdx.x; block < page.block_count; block += kThreads)
    args.block_pages[page.first_block + block] = blockIdx.x;
}

struct ValueBlock {
  const DecodeArgs& args;
  u32 page_number;
  const PageTask& page;
  u32 first;  // The number of its first value in the page.

  static DEVICE_INLINE ValueBlock find(const DecodeArgs& args, u32 block = blockIdx.x) {
    const u32 number = args.block_pages[block];
    return {args, number, args.pages[number],
            (block - args.pages[number].first_block) * kBlockValues};
  }

  DEVICE_INLINE const PageIndex& index() const { return args.indexes[page_number]; }
  DEVICE_INLINE const ColumnTask& column() const { return args.columns[page.column]; }
  DEVICE_INLINE Bytes encoded() const { return {global(index().encoded), index().values_bytes}; }

  /// The page's values, or zero if it has failed. It may do so during this very launch, so the
  /// lanes vote; all of them call.
  DEVICE_INLINE u32 warp_count() const {
    return __all_sync(kFullWarp, index().is_ready) ? index().count : 0;
  }

  /// Unless `holds`, the page fails, and later kernels leave it alone.
  DEVICE_INLINE void check(bool holds, Fault fault) const {
    if (holds) return;
    report(args.faults[page_number], fault);
    args.indexes[page_number].is_ready = false;
  }
};
