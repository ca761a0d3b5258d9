// One warp would take a millisecond for a string of megabytes, long after the rest of the card has
// finished. So it leaves such a string to its whole thread block.
#pragma once

#include "common/collectives.cuh"
#include "common/utf8.cuh"
#include "parquet/byte_arrays.cuh"

/// What one warp leaves to its thread block.
struct Backlog {
  static constexpr u32 kLeastBytes = 64 << 10, kMaxCopies = 4;
  // A warp always copies the start of a string, which its view and the check of its cut read.
  static constexpr u32 kStartBytes = kVectorBytes;

  struct Copy {
    u8* to;
    const u8* from;
    u32 count;
  };
  Copy copies[kMaxCopies];
  u32 copy_count;
  // The text that is still to be checked, if it has bytes, and the word for its page's fault.
  const u8* text;
  u64 text_bytes;
  u32* fault;

  DEVICE_INLINE void warp_clear() {
    if (lane_id() == 0) copy_count = 0, text_bytes = 0;
    __syncwarp();
  }
  DEVICE_INLINE bool is_empty() const { return copy_count == 0 && text_bytes == 0; }

  /// Copies `count` bytes, or leaves most of them to the block. Returns the union of the words that
  /// this lane has written, in which those that are left have all bits.
  DEVICE_INLINE u32 warp_copy(u8* to, const u8* from, u32 count) {
    const bool leaves = count >= kLeastBytes && copy_count < kMaxCopies;
    if (leaves) {
      __syncwarp();
      if (lane_id() == 0)
        copies[copy_count++] = {to + kStartBytes, from + kStartBytes, count - kStartBytes};
      __syncwarp();
    }
    const u32 seen = group_copy<kWarpLanes>(lane_id(), to, from, leaves ? kStartBytes : count);
    return leaves ? ~0u : seen;
  }

  /// Checks that all that the warp has written is UTF-8, or leaves that to the block.
  DEVICE_INLINE void warp_check_text(const u8* written, u64 bytes, u32& page_fault) {
    if (bytes < kLeastBytes)
      report(page_fault, unless(lane_is_utf8(written, bytes), Fault::InvalidUtf8));
    else if (lane_id() == 0)
      text = written, text_bytes = bytes, fault = &page_fault;
  }
};

/// Copies each lane's value to that lane's `to`, with the whole warp. Returns as `warp_copy` does.
DEVICE_INLINE u32 warp_copy_long(Backlog& backlog, const ByteArrays& arrays, u32 own_value,
                                 u32 own_length, u8* to) {
  u32 seen = 0;
  for (u32 lanes = __ballot_sync(kFullWarp, own_length > 0); lanes; lanes &= lanes - 1) {
    const u32 owner = __ffs(lanes) - 1;
    u8* output = global(warp_broadcast(to, owner));
    arrays.for_each_substring(warp_broadcast(own_value, owner), warp_broadcast(own_length, owner),
                              [&](u32 offset, const u8* bytes, u32 count) {
                                seen |= backlog.warp_copy(output + offset, bytes, count);
                              });
  }
  return seen;
}

/// Does what the warps have left. All threads call; it starts with a barrier.
DEVICE_INLINE void block_clear_backlogs(const Backlog (&backlogs)[kWarps]) {
  if (!__syncthreads_or(lane_id() == 0 && !backlogs[warp_id()].is_empty())) return;
#pragma unroll 1
  for (const Backlog& backlog : backlogs)
    for (u32 i = 0; i < backlog.copy_count; i++) {
      const Backlog::Copy copy = backlog.copies[i];
      group_copy<kThreads>(threadIdx.x, global(copy.to), global(copy.from), copy.count);
    }
  __syncthreads();
#pragma unroll 1
  for (const Backlog& backlog : backlogs)
    if (backlog.text_bytes &&
        !share_is_utf8<kThreads>(threadIdx.x, global(backlog.text), backlog.text_bytes))
      report(*backlog.fault, Fault::InvalidUtf8);
}
