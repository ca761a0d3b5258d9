// A frame's `Content_Checksum` (RFC 8878, 3.1.1).
#pragma once

#include "checksum/xxhash.cuh"
#include "lz/spans.cuh"

/// `block` has a checksum, and ends a frame whose output is from `begin` to `end`. All lanes call.
DEVICE_INLINE Fault warp_check_frame(const CodecBuffer& buffer, const ZstdBlock& block, u32 begin,
                                     u32 end) {
  const u32 hash = warp_xxhash<Xxh64>({global(buffer.output) + begin, end - begin});
  return unless(hash == input_of(buffer).word(block.end), Fault::ChecksumMismatch);
}
