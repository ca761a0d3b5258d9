// Arrow's string views.
#pragma once

#include "common/bytes.cuh"

/// Arrow's view of a string: its length, then its bytes, or their first four and where the rest
/// are.
DEVICE_INLINE uint4 make_view(const u8* bytes, u32 length, u32 buffer_index, u32 offset) {
  const Bytes text = {bytes, length};
  if (length > kInlineBytes) return {length, text.word(0), buffer_index, offset};
  return {length, text.word(0), text.word(4), text.word(8)};
}
