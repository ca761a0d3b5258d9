// Random access to the byte arrays of a page, in PLAIN or either delta encoding.
#pragma once

#include "parquet/delta.cuh"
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
  DEVICE_INLINE u32 length(u32 value) const {
    return prefix(value) + starts[value + 1] - starts[value] - header_bytes;
  }

  /// Calls `use(offset, bytes, count)` for fragments that make up a value of `length` bytes, last
  /// first. All but the first call have at least a byte.
  template <class Use>
  DEVICE_INLINE void for_each_fragment(u32 value, u32 length, Use use) const {
    for (;; value = parents[value]) {
      const u32 offset = prefix(value);
      use(offset, data + starts[value] + header_bytes, length - offset);
      if (offset == 0) return;
      length = offset;
    }
  }
};

union ByteArrayShared {
  RecordShared records;
  DeltaShared deltas;
};

/// Indexes DELTA_LENGTH_BYTE_ARRAY from `at`: all the lengths, then all the bytes.
DEVICE_INLINE Fault block_index_lengths(DeltaShared& shared, const PageTask& page, Bytes in, u32 at,
                                        u32 count) {
  u32* starts = page.starts;
  TRY(block_decode_deltas(shared, in, at, count, [&](u32 i, u64 length) { starts[i] = length; }));
  const u64 bytes = block_prefix_sums(
      shared.partials, count + 1, [&](u32 i) { return i < count ? starts[i] : 0; },
      [&](u32 i, u64 before) { starts[i] = at + before; });
  return unless(in.holds(at, bytes), Fault::BadLength);
}

/// Byte j of a value was written by the last value up to it whose prefix is at most j. Linking each
/// value to the last one with a shorter prefix lets any value be assembled alone.
DEVICE_INLINE Fault block_link_prefixes(const PageTask& page, const ByteArrays& arrays, u32 count) {
  bool valid = true;
  for (u32 i = threadIdx.x; i < count; i += kThreads) {
    valid &= page.prefixes[i] <= (i > 0 ? arrays.length(i - 1) : 0);
    page.parents[i] = i - 1;
  }
  TRY(block_agree(unless(valid, Fault::BadLength)));

  // The race is intended: at any moment, no value between i and parents[i] has a shorter prefix
  // than i. The first value has none at all, which ends every search.
  volatile u32* parents = page.parents;
  for (u32 first = 0; first < count; first += kThreads) {
    const u32 i = first + threadIdx.x, prefix = i < count ? page.prefixes[i] : 0;
    for (u32 parent = i - 1; prefix > 0 && page.prefixes[parent] >= prefix;)
      parents[i] = parent = parents[parent];
    __syncthreads();
  }
  return Fault::None;
}

/// Requires `count > 0`. All threads call; a barrier comes last.
DEVICE_INLINE Fault block_index_byte_arrays(ByteArrayShared& shared, const PageTask& page, Bytes in,
                                            u32 count) {
  if (page.encoding == ValueEncoding::Plain)
    return block_index_plain(shared.records, in, count, global(page.starts));
  const bool has_prefixes = page.encoding == ValueEncoding::DeltaByteArray;
  u32 at = 0;
  if (has_prefixes)
    TRY(block_decode_deltas(shared.deltas, in, at, count,
                            [&](u32 i, u64 prefix) { page.prefixes[i] = prefix; }));
  TRY(block_index_lengths(shared.deltas, page, in, at, count));
  return has_prefixes ? block_link_prefixes(page, ByteArrays::of(page, in.data), count)
                      : Fault::None;
}

/// Lays indexed byte arrays out at a fixed width. Decimals may be of another length: they are
/// big-endian, so their sign is extended at the front. All threads call; a barrier comes last.
DEVICE_INLINE Fault block_unpack_byte_arrays(const PageTask& page, const ColumnTask& column,
                                             Bytes in, u32 count) {
  const ByteArrays arrays = ByteArrays::of(page, in.data);
  const u32 width = column.stored_bytes;
  bool valid = true;
  for (u32 value = threadIdx.x; value < count; value += kThreads) {
    const u32 length = arrays.length(value);
    if (column.storage == Storage::FixedBytes ? length != width : length > width) {
      valid = false;
      continue;
    }
    u8* slot = page.unpacked + u64(value) * width;
    u8* digits = slot + (width - length);
    arrays.for_each_fragment(value, length, [&](u32 offset, const u8* bytes, u32 size) {
      for (u32 i = 0; i < size; i++) digits[offset + i] = bytes[i];
    });
    const u8 sign = length > 0 && digits[0] >= 0x80 ? 0xff : 0;
    while (slot < digits) *slot++ = sign;
  }
  return block_agree(unless(valid, Fault::BadLength));
}
