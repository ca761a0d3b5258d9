// Random access to the byte arrays of a page, in PLAIN or either delta encoding.
#pragma once

#include "parquet/plain_lengths.cuh"

/// The indexed byte arrays of a page.
struct ByteArrays {
  const u8* data;
  const u32* starts;
  const u32* prefixes;  // Null unless values share their first bytes with the one before.
  const u32* parents;
  u32 header_bytes;

  static DEVICE_INLINE ByteArrays of(const PageTask& page, const u8* data) {
    const bool has_prefixes = page.encoding == ValueEncoding::DeltaByteArray;
    return {global(data), global(page.starts), has_prefixes ? page.prefixes : nullptr, page.parents,
            page.encoding == ValueEncoding::Plain ? kLengthBytes : 0};
  }

  DEVICE_INLINE u32 prefix(u32 value) const { return prefixes ? prefixes[value] : 0; }
  /// What the page stores of a value: all of it after its prefix.
  DEVICE_INLINE const u8* suffix(u32 value) const {
    return global(data) + (global(starts)[value] + header_bytes);
  }
  /// The bytes of the suffixes of the values from `first` to `end`.
  DEVICE_INLINE u32 stored_bytes(u32 first, u32 end) const {
    const u32* from = global(starts) + first;
    return from[end - first] - from[0] - (end - first) * header_bytes;
  }
  DEVICE_INLINE u32 length(u32 value) const {
    return prefix(value) + stored_bytes(value, value + 1);
  }

  /// Calls `use(offset, bytes, count)` for the substrings that make up a value of `length` bytes,
  /// last first. All but the first call have at least a byte.
  template <class Use>
  DEVICE_INLINE void for_each_substring(u32 value, u32 length, Use use) const {
    for (;; value = parents[value]) {
      const u32 offset = prefix(value);
      use(offset, suffix(value), length - offset);
      if (offset == 0) return;
      length = offset;
    }
  }
};
