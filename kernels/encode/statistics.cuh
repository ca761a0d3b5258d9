// The bounds of a page, and its share of a bloom filter.
#pragma once

#include "arrow/keys.cuh"
#include "checksum/xxhash.cuh"
#include "encode/values.cuh"

constexpr u32 kNoSlot = ~0u;
constexpr u32 kBloomBlockWords = 8;
// That of a decimal of 256 bits. Only fixed-size binary values are wider, and they stay as they
// are.
constexpr u32 kMaxConvertedBytes = 32;

DEVICE_TABLE u32 kBloomSalts[kBloomBlockWords] = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                                  0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};

/// The slots of the least and the greatest of some values, and how many NaNs were left out.
struct Extremes {
  u32 least, greatest, nans;
};

/// A page of indices with up to so many bits compares each of its entries once.
constexpr u32 kMaxListedBits = 12;

struct BoundsShared {
  Extremes partials[kWarps];
  u32 slots[1 << kMaxListedBits];  // For each entry of the dictionary, any slot that has it.
};

/// Values that agree in all the bytes of a bound count as equal.
DEVICE_INLINE bool is_below(Key ours, Key theirs) {
  static_assert(kReportedBoundBytes >= kMaxConvertedBytes);
  ours.value.size = min(ours.value.size, u64(kReportedBoundBytes));
  theirs.value.size = min(theirs.value.size, u64(kReportedBoundBytes));
  return ours.compare(theirs.value.size, [&](u64 i) { return theirs.word(i); }) == 0;
}

struct JoinExtremes {
  const TestedColumn& column;

  DEVICE_INLINE bool precedes(u32 left, u32 right) const {
    Key ours, theirs;
    return ours.load(column, left) && theirs.load(column, right) && is_below(ours, theirs);
  }

  DEVICE_INLINE Extremes operator()(Extremes a, Extremes b) const {
    if (a.least == kNoSlot || b.least == kNoSlot)
      return {min(a.least, b.least), min(a.greatest, b.greatest), a.nans + b.nans};
    return {precedes(b.least, a.least) ? b.least : a.least,
            precedes(a.greatest, b.greatest) ? b.greatest : a.greatest, a.nans + b.nans};
  }
};

DEVICE_INLINE void put_bound(PageBound& bound, const ValueList& list, u32 slot) {
  const bool is_boolean = list.form == PlainForm::Boolean;
  const Slice value = is_boolean ? Slice{nullptr, 0} : arrow_bytes(list, slot);
  const u32 size = is_boolean ? 1 : plain_size(list, value);
  if (threadIdx.x == 0) bound.size = size;
  if (threadIdx.x < min(size, kReportedBoundBytes))
    bound.bytes[threadIdx.x] =
        is_boolean ? boolean_at(list.column, slot) : plain_byte(list, value, threadIdx.x);
}

/// The extremes of this thread's share of some numbers, whose keys are one word.
template <class Word>
DEVICE_INLINE Extremes thread_number_extremes(const ValueList& list, u32 first, u32 count) {
  constexpr u32 kUnusedBits = 64 - 8 * sizeof(Word);
  const bool is_float = list.column.values.kind == KeyKind::Float;
  const u64 sign = list.column.values.kind == KeyKind::Signed ? kSign : 0;
  Extremes own = {kNoSlot, kNoSlot, 0};
  u64 least = ~u64(0), greatest = 0;
  for_own_words<Word>(list, first, count, [&](u32, u32 slot, Word word) {
    const u64 bits = u64(word) << kUnusedBits;
    const u64 key = is_float ? float_key(bits, sizeof(Word)) : bits ^ sign;
    const bool is_nan = is_float && key == ~u64(0) << kUnusedBits;
    own.nans += is_nan;
    if (!is_nan && key <= least) least = key, own.least = slot;
    if (!is_nan && key >= greatest) greatest = key, own.greatest = slot;
  });
  return own;
}

/// The same for values of any kind, in the slots that `slot_at` gives. It may give `kNoSlot`.
template <class SlotAt>
DEVICE_INLINE Extremes thread_extremes(const ValueList& list, u32 count, SlotAt slot_at) {
  Extremes own = {kNoSlot, kNoSlot, 0};
  Key least, greatest, key;
  for (u32 i = threadIdx.x; i < count; i += kThreads) {
    const u32 slot = slot_at(i);
    if (slot == kNoSlot) continue;
    key.load(list.column, slot);
    if (key.kind == KeyKind::Float && key.first_word == ~u64(0) << (64 - 8 * key.value.size)) {
      own.nans++;
      continue;
    }
    const bool is_first = own.least == kNoSlot;
    if (is_first || is_below(key, least)) least = key, own.least = slot;
    if (is_first || is_below(greatest, key)) greatest = key, own.greatest = slot;
  }
  return own;
}

/// Fills `slots` with the entries that a page of indices uses. All threads call, and a barrier
/// comes last.
DEVICE_INLINE void block_list_entries(BoundsShared& shared, const ValueList& list,
                                      const BodyTask& page) {
  const u32 first = page.first_value, count = page.value_count;
  const PageIndices indices = {list, page.indices, first};
  for (u32 i = threadIdx.x; i < 1 << page.index_bits; i += kThreads) shared.slots[i] = kNoSlot;
  __syncthreads();
  constexpr u32 kLoads = 8;
  for (u32 step = threadIdx.x; step < count; step += kLoads * kThreads) {
    u32 loaded[kLoads];
#pragma unroll
    for (u32 i = 0; i < kLoads; i++) loaded[i] = indices(min(step + i * kThreads, count - 1));
#pragma unroll
    for (u32 i = 0; i < kLoads; i++) {
      if (shared.slots[loaded[i]] == kNoSlot)
        atomicMin(&shared.slots[loaded[i]],
                  slot_of(list, first + min(step + i * kThreads, count - 1)));
    }
  }
  __syncthreads();
}

/// All threads call, and each gets the extremes of a share of the page.
DEVICE_INLINE Extremes block_share_extremes(BoundsShared& shared, const ValueList& list,
                                            const BodyTask& page) {
  const u32 first = page.first_value, count = page.value_count;
  const Values& values = list.column.values;
  if (number_bytes(list) == sizeof(u32)) return thread_number_extremes<u32>(list, first, count);
  if (number_bytes(list) == sizeof(u64)) return thread_number_extremes<u64>(list, first, count);
  // Each NaN has to be counted.
  const bool is_listed = page.encoding == BodyEncoding::Indices &&
                         page.index_bits <= kMaxListedBits && values.kind != KeyKind::Float;
  if (is_listed) block_list_entries(shared, list, page);
  return thread_extremes(list, is_listed ? 1 << page.index_bits : count, [&](u32 i) {
    return is_listed ? shared.slots[i] : slot_of(list, first + i);
  });
}

/// All threads call it. It holds a barrier, after which it changes `report.has_bounds`.
DEVICE_INLINE void block_report_bounds(BoundsShared& shared, const ValueList& list,
                                       BodyTask& report) {
  const Extremes own = block_share_extremes(shared, list, report);
  const Extremes all =
      block_scan(shared.partials, own, Extremes{kNoSlot, kNoSlot, 0}, JoinExtremes{list.column})
          .total;
  if (threadIdx.x == 0) report.has_bounds = all.least != kNoSlot, report.nan_count = all.nans;
  if (all.least == kNoSlot) return;
  put_bound(report.least, list, all.least);
  put_bound(report.greatest, list, all.greatest);
}

DEVICE_INLINE u64 thread_xxhash64(Bytes in) {
  using Hash = Xxh64;
  constexpr u32 kStripeBytes = 32;
  if (in.size < kStripeBytes) return Hash::finish(Hash::kPrime5 + in.size, in, 0);
  u64 sums[4] = {Hash::kPrime1 + Hash::kPrime2, Hash::kPrime2, 0, 0 - Hash::kPrime1};
  u32 at = 0;
  for (; in.holds(at, kStripeBytes); at += kStripeBytes)
    for (u32 i = 0; i < 4; i++)
      sums[i] =
          rotate_left(sums[i] + Hash::load(in, at + 8 * i) * Hash::kPrime2, 31) * Hash::kPrime1;
  u64 hash = rotate_left(sums[0], 1) + rotate_left(sums[1], 7) + rotate_left(sums[2], 12) +
             rotate_left(sums[3], 18);
  for (const u64 sum : sums) hash = Hash::merge(hash, sum);
  return Hash::finish(hash + in.size, in, at);
}

/// Sets a value's bits in a split-block bloom filter, as BloomFilter.md has it.
DEVICE_INLINE void add_to_bloom(u32* words, u32 blocks, const ValueList& list, u32 slot) {
  const Slice value = arrow_bytes(list, slot);
  u8 converted[kMaxConvertedBytes];
  Bytes plain = {value.data, plain_size(list, value)};
  if (list.form != PlainForm::ByteArray && plain.size <= kMaxConvertedBytes) {
    for (u32 at = 0; at < plain.size; at++) converted[at] = plain_byte(list, value, at);
    plain.data = converted;
  }
  const u64 hash = thread_xxhash64(plain);
  u32* block = words + ((hash >> 32) * blocks >> 32) * kBloomBlockWords;
  for (u32 i = 0; i < kBloomBlockWords; i++) {
    const u32 bit = 1u << (u32(hash) * kBloomSalts[i] >> 27);
    if (!(__ldcg(block + i) & bit)) atomicOr(block + i, bit);
  }
}
