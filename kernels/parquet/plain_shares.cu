// Finds the strings of PLAIN pages with as many thread blocks as the pages are long.
//
// In text, few positions read as a length that stays inside the page. So each thread guesses the
// first value in its *share* of a page, and walks from there. One block for each page then checks
// that the shares join up, and a last pass writes where the values start. A page with many wrong
// guesses is searched exactly instead, by that one block.
#include "parquet/plain_lengths.cuh"

/// Where the value after one at `at` starts. It is past the page's end if the value is cut short.
DEVICE_INLINE u32 skip_value(Bytes in, u32 at) {
  return at + PlainFormat{}.parse(load_bits(in.data + at), 0).bytes;
}

DEVICE_INLINE bool could_start_value(Bytes in, u32 at) {
  constexpr u32 kHops = 3;
  for (u32 hop = 0; hop < kHops && at < in.size; hop++) at = skip_value(in, at);
  return at <= in.size;
}

/// A bit for each byte of a vector that is zero under `mask`, which has the same bits in each byte.
DEVICE_INLINE u32 find_zero_bytes(uint4 vector, u32 mask) {
  const auto of_word = [&](u32 word) {
    return gather_top_bits(~(((word & mask & 0x7f7f7f7f) + 0x7f7f7f7f) | (word & mask)) &
                           0x80808080);
  };
  return of_word(vector.x) | of_word(vector.y) << 4 | of_word(vector.z) << 8 |
         of_word(vector.w) << 12;
}

/// The first position from `at` to `end` that could start a value, or `end`. The last byte of a
/// length is at most that of the page's size, which rules out most positions a vector at a time.
DEVICE_INLINE u32 find_candidate(Bytes in, u32 at, u32 end) {
  constexpr u32 kLastByte = kLengthBytes - 1;
  const u32 mask = 0x01010101 * u8(~low_bits(32 - __clz(in.size >> 8 * kLastByte)));
  const i64 limit = min(end + kLastByte, in.size);
  for (i64 base = in.align_down(at + kLastByte); base < limit; base += kVectorBytes) {
    const uint4 vector = *reinterpret_cast<const uint4*>(in.data + base);
    for (u32 found = find_zero_bytes(vector, mask); found; found &= found - 1) {
      const u32 start = base + __ffs(found) - 1 - kLastByte;
      if (start - at < end - at && could_start_value(in, start)) return start;
    }
  }
  return end;
}

DEVICE_INLINE u32 guess_value_start(Bytes in, u32 begin, u32 end) {
  const u32 at = find_candidate(in, begin, end);
  // The last bytes of a value and the first of the next length read as a multiple of that length.
  for (u32 text_bytes = kLengthBytes - 1; at < end && text_bytes > 0; text_bytes--)
    if (load_bits(in.data + at) >> 8 * text_bytes && could_start_value(in, at + text_bytes))
      return at + text_bytes;
  return at;
}

/// A share in which no value starts has a count and an exit of zero. Requires `end <= in.size`.
DEVICE_INLINE Share walk_share(Bytes in, u32 entry, u32 end) {
  Share share = {entry};
  for (u32 at = entry; at < end; share.count++) share.exit = at = skip_value(in, at);
  return share;
}

DEVICE_INLINE u32 share_end(const PageTask& page, Bytes in, u32 share) {
  return min((share + 1) * page.share_bytes, in.size);
}

/// The bytes that hold a page's values; none if it has failed, or has no shares or no values.
DEVICE_INLINE Bytes shared_values(const DecodeArgs& args, u32 page) {
  const PageIndex& index = args.indexes[page];
  return {global(index.values),
          args.pages[page].shares && index.is_ready && index.count ? index.values_bytes : 0};
}

/// This thread's share, in a launch of one block for each `kThreads` shares of each page.
struct OwnShare {
  u32 page;
  u32 number;
  Bytes in;

  static DEVICE_INLINE OwnShare find(const DecodeArgs& args) {
    const u32 page = last_at_most(blockIdx.x, args.page_count,
                                  [&](u32 i) { return args.pages[i].first_share_block; });
    return {page, (blockIdx.x - args.pages[page].first_share_block) * kThreads + threadIdx.x,
            shared_values(args, page)};
  }
};

DEVICE_INLINE void guess_share(const DecodeArgs& args, NoShared&) {
  const OwnShare own = OwnShare::find(args);
  const PageTask& page = args.pages[own.page];
  const u32 begin = own.number * page.share_bytes, end = share_end(page, own.in, own.number);
  if (begin >= end) return;
  page.shares[own.number] =
      walk_share(own.in, begin ? guess_value_start(own.in, begin, end) : 0, end);
}

/// How far the chain has come after some shares.
struct Reach {
  u32 at;
  u32 values;
};

struct JoinReach {
  DEVICE_INLINE Reach operator()(Reach earlier, Reach later) const {
    return {max(earlier.at, later.at), earlier.values + later.values};
  }
};

struct JoinShared {
  RecordShared records;
  Reach partials[kWarps];
  u32 first_wrong;
};

/// Repairs and numbers the shares. False if there are too many repairs, or too few whole values.
DEVICE_INLINE bool block_join_shares(JoinShared& shared, const PageTask& page, Bytes in,
                                     u32 count) {
  constexpr u32 kSharesPerRepair = 32;
  Share* shares = global(page.shares);
  const u32 share_count = divide_up(in.size, page.share_bytes);
  const JoinReach join;
  Reach done = {};
  u32 repairs_left = 2 + share_count / kSharesPerRepair;
  for (u32 first = 0; first < share_count; first += kThreads) {
    const u32 number = first + threadIdx.x,
              end = number < share_count ? share_end(page, in, number) : 0;
    Share share = number < share_count ? shares[number] : Share{};
    Scanned<Reach> reach;
    for (;;) {
      reach = block_scan(shared.partials, Reach{share.exit, share.count}, {}, join);
      reach.before = join(done, reach.before);
      // Up to the first wrong share, `reach.before` is on the true chain.
      const bool is_wrong =
          reach.before.at < end ? share.entry != reach.before.at : share.count > 0;
      if (threadIdx.x == 0) shared.first_wrong = kThreads;
      if (!__syncthreads_or(is_wrong)) break;
      if (repairs_left-- == 0) return false;
      if (is_wrong) atomicMin(&shared.first_wrong, threadIdx.x);
      __syncthreads();
      if (shared.first_wrong == threadIdx.x) share = walk_share(in, reach.before.at, end);
    }
    share.first_value = reach.before.values;
    if (number < share_count) shares[number] = share;
    done = join(done, reach.total);
  }
  return done.values >= count && done.at <= in.size;
}

DEVICE_INLINE void join_page(const DecodeArgs& args, JoinShared& shared) {
  const PageTask& page = args.pages[blockIdx.x];
  PageIndex& index = args.indexes[blockIdx.x];
  if (!page.shares || !index.is_ready || index.count == 0) return;
  const Bytes in = shared_values(args, blockIdx.x);
  if (block_join_shares(shared, page, in, index.count)) return;
  __syncthreads();
  const Fault fault = block_index_plain(shared.records, in, index.count, page.starts);
  __syncthreads();
  if (threadIdx.x > 0) return;
  // This leaves nothing for the last pass.
  index.values_bytes = 0;
  index.is_ready = fault == Fault::None;
  report(args.faults[blockIdx.x], fault);
}

DEVICE_INLINE void place_share(const DecodeArgs& args, NoShared&) {
  const OwnShare own = OwnShare::find(args);
  const PageTask& page = args.pages[own.page];
  if (own.number * page.share_bytes >= own.in.size) return;
  u32* starts = global(page.starts);
  const Share share = page.shares[own.number];
  const u32 end = min(share.first_value + share.count, args.indexes[own.page].count);
  if (own.number == 0) starts[0] = 0;
  for (u32 value = share.first_value, at = share.entry; value < end;)
    starts[++value] = at = skip_value(own.in, at);
}

KERNEL(guess_shares, 4, guess_share)
KERNEL(join_shares, 4, join_page)
KERNEL(place_shares, 4, place_share)
