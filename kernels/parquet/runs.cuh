// The RLE / bit-packing hybrid. One pass marks where its runs are; warps then decode any stretch.
#pragma once

#include "parquet/records.cuh"
#include "parquet/words.cuh"

struct Run {
  u32 bytes;
  u32 values;
  u32 header_bytes;
  bool is_packed;
};

struct RunFormat {
  u32 bit_width;

  /// The header is a varint of up to five bytes, so the last of them is the top of `next_word`.
  DEVICE_INLINE Run parse(u32 word, u32 next_word) const {
    constexpr u32 kLimit = kMaxBufferBytes - 8;
    u32 header = word & 0x7f, header_bytes = 1;
    if (word & 0x80) {
      const u32 ends = ~word & 0x80808080;
      header_bytes = ends ? __ffs(ends) / 8 : 5;
      header |= (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000) | (word >> 3 & 0xfe00000) |
                next_word >> 24 << 28;
      header &= low_bits(min(7 * header_bytes, 32u));
    }
    const u32 count = header / 2;
    if (header % 2 == 0)
      return {header_bytes + divide_up(bit_width, 8), count, header_bytes, false};
    return {header_bytes + u32(min(u64(count) * bit_width, u64(kLimit))), 8 * min(count, 1u << 28),
            header_bytes, true};
  }

  /// The same for a run that has been checked, whose header is nearly always one byte.
  DEVICE_INLINE Run parse_marked(const u8* header) const {
    const u32 byte = *header, count = byte / 2;
    if (byte & 0x80) return parse(load_bits(header), load_bits(header + 1));
    if (byte % 2 == 0) return {1 + divide_up(bit_width, 8), count, 1, false};
    return {1 + count * bit_width, 8 * count, 1, true};
  }
};

/// Checks that `in` holds `count` values, and marks their runs. All threads call; a barrier is
/// last.
DEVICE_INLINE Fault block_mark_runs(RecordShared& shared, Bytes in, u32 bit_width, u32 count,
                                    RunMark* marks) {
  // Values of no bits are all zero, and some writers leave their runs out.
  if (bit_width == 0) return Fault::None;
  return block_visit_records(
      shared, in, count, RunFormat{bit_width}, [&](u32 at, u32 first, const Run& run) {
        const u32 used = min(run.values, count - first);
        for (u32 mark = divide_up(first, kMarkValues); mark * kMarkValues < first + used; mark++)
          marks[mark] = {at, first};
        // The last run need not be padded to a whole group of eight.
        return in.holds(
            at, run.is_packed ? run.header_bytes + divide_up(u64(used) * bit_width, 8) : run.bytes);
      });
}

/// Writes `count` values from number `first` of marked runs to `out`, ready for any lane to read.
/// Returns the largest that this lane wrote.
DEVICE_INLINE u32 warp_decode_runs(const u8* runs, u32 bit_width, const RunMark* marks, u32 first,
                                   u32 count, u32* out) {
  const u32 end = first + count;
  u32 largest = 0;
  if (bit_width == 0 || count == 0) {
    for (u32 i = lane_id(); i < count; i += kWarpLanes) out[i] = 0;
  } else {
    RunMark mark = marks[first / kMarkValues];
    // A repeated value takes whole bytes, and is out of range if it uses their spare bits.
    const u32 mask = low_bits(bit_width), byte_mask = low_bits(8 * divide_up(bit_width, 8));
    while (mark.first_value < end) {
      const Run run = RunFormat{bit_width}.parse_marked(runs + mark.at);
      const u8* data = runs + mark.at + run.header_bytes;
      const u32 begin = max(mark.first_value, first),
                stop = min(mark.first_value + run.values, end);
      if (run.is_packed) {
        const AlignedBits bits = AlignedBits::at(data, u64(begin - mark.first_value) * bit_width);
        // A lane's values are `bit_width` words apart, and so at the same bit of a word.
        const u32 at_bit = bits.first_bit + lane_id() * bit_width;
        const u32* words = bits.words + at_bit / 32;
#pragma unroll 2
        for (u32 i = begin + lane_id(); i < stop; i += kWarpLanes, words += bit_width)
          largest =
              max(largest, out[i - first] = __funnelshift_r(words[0], words[1], at_bit) & mask);
      } else {
        const u32 value = bit_width <= 8 ? *data : load_bits(data) & byte_mask;
#pragma unroll 1
        for (u32 i = begin + lane_id(); i < stop; i += kWarpLanes)
          largest = max(largest, out[i - first] = value);
      }
      mark = {mark.at + run.bytes, mark.first_value + run.values};
    }
  }
  __syncwarp();
  return largest;
}
