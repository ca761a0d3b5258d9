// Finds the values of a PLAIN byte array page, each of which follows its four-byte length.
//
// In text, few positions read as a length that stays inside the page. So each thread guesses the
// first value in its share of the page, and walks from there; one thread then checks that the
// shares join up. A page with many wrong guesses goes through the exact search, which is ten times
// slower.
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
  DEVICE_INLINE u32 stride(const Window&, u32, u32 length, u32) const {
    return parse(length, 0).bytes;
  }
};

/// The values that start in one thread's share of the page.
struct Share {
  static constexpr u32 kNone = ~0u;
  u32 entry;
  u32 exit;
  u32 count;
  u32 first_value;  // kNone unless `entry` has been found true.
};

union PlainShared {
  RecordShared records;
  Share shares[kThreads];
};

/// Where the value after one at `at` starts. It is past the page's end if the value is cut short.
DEVICE_INLINE u32 skip_value(Bytes in, u32 at) {
  return at + PlainFormat{}.parse(load_bits(in.data + at), 0).bytes;
}

DEVICE_INLINE bool could_start_value(Bytes in, u32 at) {
  constexpr u32 kHops = 3;
  for (u32 hop = 0; hop < kHops && at < in.size; hop++) at = skip_value(in, at);
  return at <= in.size;
}

DEVICE_INLINE u32 guess_value_start(Bytes in, u32 at, u32 end) {
  while (at < end && !could_start_value(in, at)) at++;
  // The last bytes of a value and the first of the next length read as a multiple of that length.
  while (at + 1 < end && load_bits(in.data + at) > 0xff && could_start_value(in, at + 1)) at++;
  return at;
}

/// Requires `end <= in.size`.
DEVICE_INLINE Share walk_share(Bytes in, u32 entry, u32 end) {
  Share share = {entry, entry, 0, Share::kNone};
  for (; share.exit < end; share.count++) share.exit = skip_value(in, share.exit);
  return share;
}

/// Numbers the shares that the true chain passes through. False if that takes too many repairs, or
/// if the page does not hold `count` values.
DEVICE_INLINE bool thread_join_shares(Share* shares, Bytes in, u32 share_bytes, u32 count) {
  constexpr u32 kMaxRepairs = kThreads / 16;
  u32 at = 0, done = 0;
  for (u32 index = 0, repairs = 0; done < count && at < in.size; index++) {
    const u32 end = min((index + 1) * share_bytes, in.size);
    if (at >= end) continue;
    Share share = shares[index];
    if (share.entry != at) {
      if (++repairs > kMaxRepairs) return false;
      shares[index] = share = walk_share(in, at, end);
    }
    shares[index].first_value = done;
    done += share.count;
    at = share.exit;
  }
  return done >= count && at <= in.size;
}

/// Fills in `starts` for `count` values. All threads call; a barrier comes last.
DEVICE_INLINE Fault block_index_plain(PlainShared& shared, Bytes in, u32 count, u32* starts) {
  if (threadIdx.x == 0) starts[0] = 0;
  if (in.size > kWindowBytes) {
    const u32 share_bytes = divide_up(in.size, kThreads);
    const u32 begin = min(threadIdx.x * share_bytes, in.size),
              end = min(begin + share_bytes, in.size);
    shared.shares[threadIdx.x] = walk_share(in, begin ? guess_value_start(in, begin, end) : 0, end);
    __syncthreads();
    if (__syncthreads_or(threadIdx.x == 0 &&
                         thread_join_shares(shared.shares, in, share_bytes, count))) {
      const Share share = shared.shares[threadIdx.x];
      for (u32 value = share.first_value, at = share.entry; value < count && at < end;)
        starts[++value] = at = skip_value(in, at);
      __syncthreads();
      return Fault::None;
    }
  }
  return block_visit_records(shared.records, in, count, PlainFormat{},
                             [&](u32 at, u32 value, PlainFormat::Record record) {
                               starts[value + 1] = at + record.bytes;
                               return in.holds(at, record.bytes);
                             });
}
