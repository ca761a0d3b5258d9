// Writes the bodies of pages, one a thread block. The host has left room for the most that each can
// take.
#include "encode/packing.cuh"
#include "encode/statistics.cuh"

constexpr u32 kLengthBytes = 4;
// Up to this length each lane copies its own bytes; the warp shares longer values.
constexpr u32 kShortBytes = 64;

struct PageShared {
  PackingShared packing;
  BoundsShared bounds;
};

DEVICE_INLINE void put_length(u8* to, u32 length) {
  for (u32 at = 0; at < kLengthBytes; at++) to[at] = length >> 8 * at;
}

/// All threads call each of the `block_` functions here, and get the bytes that it has written.
template <class Get>
DEVICE_INLINE u32 block_put_levels(PackingShared& shared, u8* to, u32 count, u32 most, Get get) {
  if (most == 0) return 0;
  const u32 bytes = block_put_hybrid(shared, to + kLengthBytes, count, bit_width(most), get);
  if (threadIdx.x == 0) put_length(to, bytes);
  return kLengthBytes + bytes;
}

DEVICE_INLINE u32 block_put_byte_arrays(PackingShared& shared, u8* to, const ValueList& list,
                                        u32 first, u32 count) {
  u32 done = 0;
  for (u32 step = 0; step < count; step += kThreads) {
    const bool has_one = step + threadIdx.x < count;
    const Slice value =
        has_one ? arrow_bytes(list, slot_of(list, first + step + threadIdx.x)) : Slice{nullptr, 0};
    const Scanned<u32> sums =
        block_scan(shared.partials, has_one ? kLengthBytes + u32(value.size) : 0);
    const u32 start = done + sums.before + kLengthBytes;
    if (has_one) put_length(to + start - kLengthBytes, value.size);
    const bool is_long = value.size > kShortBytes;
    for (u32 at = 0; !is_long && at < value.size; at += sizeof(u64)) {
      const u64 word = word_at(value, at);
#pragma unroll
      for (u32 i = 0; i < sizeof(u64); i++)
        if (at + i < value.size) to[start + at + i] = word >> 8 * i;
    }
    for (u32 lanes = __ballot_sync(kFullWarp, is_long); lanes; lanes &= lanes - 1) {
      const Slice theirs = warp_broadcast(value, __ffs(lanes) - 1);
      group_copy<kWarpLanes>(lane_id(), to + warp_broadcast(start, __ffs(lanes) - 1), theirs.data,
                             theirs.size);
    }
    done += sums.total;
    __syncthreads();
  }
  return done;
}

DEVICE_INLINE u32 block_put_booleans(u8* to, const ValueList& list, u32 first, u32 count) {
  for (u32 byte = threadIdx.x; 8 * u64(byte) < count; byte += kThreads) {
    put_group(to + byte, 1, [&](u32 i) {
      return 8 * byte + i < count && boolean_at(list.column, slot_of(list, first + 8 * byte + i));
    });
  }
  return divide_up(count, 8);
}

/// BYTE_STREAM_SPLIT has the same bytes as PLAIN, in another order. Most values are the first bytes
/// of their slots, which are then moved as words or all at once.
DEVICE_INLINE u32 block_put_fixed(u8* to, const ValueList& list, u32 first, u32 count,
                                  bool is_split) {
  const u32 value_stride = is_split ? 1 : list.plain_bytes, byte_stride = is_split ? count : 1;
  const u32 width = list.column.values.width, bytes = list.plain_bytes;
  const bool is_cut = (list.form == PlainForm::Signed || list.form == PlainForm::Unsigned) &&
                      !list.column.indices && width >= bytes;
  const auto put_word = [&](u32 i, u32, auto word) {
#pragma unroll
    for (u32 at = 0; at < sizeof(word); at++)
      to[i * value_stride + at * byte_stride] = word >> 8 * at;
  };
  if (is_cut && width == bytes && !list.slots && !is_split) {
    group_copy<kThreads>(threadIdx.x, to, list.column.values.slots + u64(first) * width,
                         count * width);
  } else if (is_cut && bytes == sizeof(u32)) {
    for_own_words<u32>(list, first, count, put_word);
  } else if (is_cut && bytes == sizeof(u64)) {
    for_own_words<u64>(list, first, count, put_word);
  } else {
    for (u32 i = threadIdx.x; i < count; i += kThreads) {
      const Slice value = arrow_bytes(list, slot_of(list, first + i));
      for (u32 at = 0; at < bytes; at++)
        to[i * value_stride + at * byte_stride] = plain_byte(list, value, at);
    }
  }
  return count * list.plain_bytes;
}

DEVICE_INLINE u32 block_put_values(PackingShared& shared, u8* to, const BodyTask& page,
                                   const ValueList& list) {
  const u32 first = page.first_value, count = page.value_count;
  if (page.encoding == BodyEncoding::Indices) {
    const PageIndices indices = {list, page.indices, first};
    if (threadIdx.x == 0) to[0] = page.index_bits;
    return 1 + block_put_hybrid(shared, to + 1, count, page.index_bits, indices);
  }
  if (page.encoding == BodyEncoding::DeltaBinaryPacked) {
    return block_put_deltas(shared, to, count, list.plain_bytes,
                            [&](u32 i) { return plain_integer(list, slot_of(list, first + i)); });
  }
  if (list.form == PlainForm::ByteArray)
    return block_put_byte_arrays(shared, to, list, first, count);
  if (list.form == PlainForm::Boolean) return block_put_booleans(to, list, first, count);
  return block_put_fixed(to, list, first, count, page.encoding == BodyEncoding::ByteStreamSplit);
}

DEVICE_INLINE void encode_page(const Tasks<BodyTask>& table, PageShared& shared) {
  BodyTask& page = own_task(table).task;
  const ValueList list = page.values;
  const EntryLevels* levels = page.levels;
  const u32 entries = page.entry_count, max_definition = page.max_definition;
  u8* to = global(page.to);
  u32 done = block_put_levels(shared.packing, to, entries, page.max_repetition,
                              [&](u32 i) -> u32 { return levels[i].repetition; });
  done += block_put_levels(shared.packing, to + done, entries, max_definition, [&](u32 i) -> u32 {
    return levels ? levels[i].definition : max_definition;
  });
  done += block_put_values(shared.packing, to + done, page, list);
  if (threadIdx.x == 0) page.bytes = done;
  for (u32 i = threadIdx.x; page.bloom && i < page.value_count; i += kThreads)
    add_to_bloom(page.bloom, page.bloom_blocks, list, slot_of(list, page.first_value + i));
  if (page.has_bounds) block_report_bounds(shared.bounds, list, page);
}

// With a third block on a multiprocessor, NVRTC 13 spills registers.
KERNEL(encode_pages, 2, encode_page)
