// PLAIN byte arrays: each value follows its four-byte length.
#pragma once

#include "parquet/records.cuh"
#include "parquet/words.cuh"

constexpr u32 kLengthBytes = 4;

struct PlainFormat {
  struct Record {
    u32 bytes;
    u32 values;
  };
  DEVICE_INLINE Record parse(u32 length, u32) const {
    return {kLengthBytes + min(length, kMaxBufferBytes + 1 - kLengthBytes), 1};
  }
};

/// Fills in `starts` for `count` values, with one thread block and no guessing. All threads call; a
/// barrier comes last.
DEVICE_INLINE Fault block_index_plain(RecordShared& shared, Bytes in, u32 count, u32* starts) {
  if (threadIdx.x == 0) starts[0] = 0;
  return block_visit_records(shared, in, count, PlainFormat{},
                             [&](u32 at, u32 value, PlainFormat::Record record) {
                               starts[value + 1] = at + record.bytes;
                               return in.holds(at, record.bytes);
                             });
}
