// Gives the positions of a chunk their *candidates*: earlier positions that seem to start with the
// same bytes. A thread block takes a *stripe* of the chunk at a time, and a thread owns a
// *segment*.
#pragma once

#include "common/bytes.cuh"
#include "common/collectives.cuh"

constexpr u32 kMinMatchBytes = 4;
constexpr u32 kSegmentBytes = 32, kStripeBytes = kThreads * kSegmentBytes;
/// The positions that enter the table together.
constexpr u32 kStepBytes = 4 * kThreads;
constexpr u32 kTagBits = 16;
/// No match reaches into the last bytes: LZ4 forbids it, and loads then need no check.
constexpr u32 kTailBytes = 16;
/// A thread follows a match this far by itself, which takes it out of its segment.
constexpr u32 kOwnMatchBytes = 32;
static_assert(kCompressChunkBytes <= 1 << (32 - kTagBits) && kOwnMatchBytes >= kSegmentBytes);

/// What LZ4 and Snappy look for. They spend whole bytes on a distance, so any match will do.
struct LzSearch {
  static constexpr u32 kTables = 1, kTableSlots = 4096, kMaxDistance = kCompressChunkBytes;
  /// Whether a match costs more the further back it is, so that the parse weighs one against
  /// another.
  static constexpr bool kWeighs = false;
};

/// The first table is by five bytes. The second is by ten, and its candidates come first, which
/// makes text 3 to 5% smaller.
struct DeflateSearch {
  static constexpr u32 kTables = 2, kTableSlots = 4096, kMaxDistance = 32 << 10;
  static constexpr bool kWeighs = true;
  /// The bits that a match is taken to cost besides those of its distance.
  static constexpr i32 kMatchBits = 4;
  /// The bits that a short match has to save for each of its bytes that a stride would cover too.
  static constexpr i32 kCoveredBits = 1;
};

/// Its tables take the shared memory that a block can have.
struct ZstdSearch {
  static constexpr u32 kTables = 2, kTableSlots = 5760, kMaxDistance = kCompressChunkBytes;
  static constexpr bool kWeighs = true;
  static constexpr i32 kMatchBits = 6;
  /// A repeated offset makes a match at the stride almost free.
  static constexpr i32 kCoveredBits = 5;
};

template <class Search>
struct MatchShared {
  // A position, then more bits of its hash. The greatest entry is the earliest of the last step.
  u32 tables[Search::kTables * Search::kTableSlots];
  // For each position that has a candidate. The padding spreads segments over the banks.
  u16 distances[kThreads][kSegmentBytes + 2];
  u32 candidates[kThreads];
};

/// A chunk, read in aligned words. Requires `at < end`.
struct Text {
  /// Three of xxHash's.
  struct Primes {
    static constexpr u32 kFirst = 2654435761u, kSecond = 2246822519u, kThird = 3266489917u;
  };

  const u8* data;
  u32 end;

  DEVICE_INLINE u32 four(u32 at) const {
    const u32 skew = misalignment(data + at, 4);
    const u32* words = reinterpret_cast<const u32*>(data + at - skew);
    return __funnelshift_r(words[0], words[1], 8 * skew);
  }

  DEVICE_INLINE u64 eight(u32 at) const {
    const u32 skew = misalignment(data + at, 8);
    const u64* words = reinterpret_cast<const u64*>(data + at - skew);
    return words[0] >> 8 * skew | words[1] << 1 << (63 - 8 * skew);
  }

  /// Mixes the next four bytes into the upper bits of a word.
  DEVICE_INLINE void hash(u32 at, u32 (&hashes)[1]) const { hashes[0] = four(at) * Primes::kFirst; }

  /// The same for the next five bytes, and for the next ten.
  DEVICE_INLINE void hash(u32 at, u32 (&hashes)[2]) const {
    const u32 first = four(at) * Primes::kFirst, second = four(at + 4);
    hashes[0] = first + u8(second) * Primes::kSecond;
    hashes[1] = first + second * Primes::kSecond + u16(four(at + 8)) * Primes::kThird;
  }

  /// How many of the next eight bytes before the end repeat those `distance` earlier.
  DEVICE_INLINE u32 agreement(u32 at, u32 distance) const {
    if (at >= end) return 0;
    const u64 difference = eight(at) ^ eight(at - distance);
    const u32 low = difference,
              bits = low ? __clz(__brev(low)) : 32 + __clz(__brev(difference >> 32));
    return min(bits / 8, end - at);
  }

  /// The length of the match at `at`, as far as `kOwnMatchBytes`.
  DEVICE_INLINE u32 own_length(u32 at, u32 distance) const {
    u32 length = 0, more;
    do {
      length += more = agreement(at + length, distance);
    } while (more == 8 && length < kOwnMatchBytes);
    return length;
  }

  /// How many of the eight bytes before `at` repeat those `distance` earlier. It is 0 if those
  /// would start before the chunk.
  DEVICE_INLINE u32 agreement_before(u32 at, u32 distance) const {
    if (at < distance + 8) return 0;
    const u64 difference = eight(at - 8) ^ eight(at - 8 - distance);
    const u32 high = difference >> 32;
    return (high ? __clz(high) : 32 + __clz(u32(difference))) / 8;
  }
};

/// Fills `distances` and `candidates` for the stripe. All threads call, and a barrier comes last.
template <class Search>
DEVICE_INLINE void block_find_candidates(MatchShared<Search>& shared, Text text, u32 stripe) {
  constexpr u32 kPerThread = kStepBytes / kThreads, kTables = Search::kTables;
  const auto position_of = [](u32 entry) { return entry >> kTagBits ^ (kStepBytes - 1); };
  shared.candidates[threadIdx.x] = 0;
  for (u32 step = stripe; step < min(stripe + kStripeBytes, text.end); step += kStepBytes) {
    u32 slots[kPerThread][kTables], entries[kPerThread][kTables], earlier[kPerThread][kTables];
#pragma unroll
    for (u32 i = 0; i < kPerThread; i++) {
      const u32 at = step + i * kThreads + threadIdx.x;
      u32 hashes[kTables];
      text.hash(min(at, text.end - 1), hashes);
#pragma unroll
      for (u32 table = 0; table < kTables; table++) {
        const u64 scaled = u64(hashes[table]) * Search::kTableSlots;
        // A tag is odd, so it equals no empty slot's.
        entries[i][table] =
            (at ^ (kStepBytes - 1)) << kTagBits | u32(scaled) >> (32 - kTagBits) | 1;
        slots[i][table] = table * Search::kTableSlots + u32(scaled >> 32);
        earlier[i][table] = shared.tables[slots[i][table]];
      }
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kPerThread; i++) {
#pragma unroll
      for (u32 table = 0; table < kTables; table++)
        atomicMax(&shared.tables[slots[i][table]], entries[i][table]);
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kPerThread; i++) {
      const u32 at = step + i * kThreads + threadIdx.x;
      u32 distance = 0;
#pragma unroll
      for (u32 table = 0; table < kTables; table++) {
        const u32 own = entries[i][table], latest = shared.tables[slots[i][table]];
        const u32 entry = latest > own && u16(latest ^ own) == 0 ? latest : earlier[i][table];
        const u32 back = at - position_of(entry);
        if (u16(entry ^ own) == 0 && back <= Search::kMaxDistance) distance = back;
      }
      const u32 found = __ballot_sync(kFullWarp, distance > 0 && at < text.end);
      const u32 segment = (at - stripe) / kSegmentBytes;
      shared.distances[segment][lane_id()] = distance;
      if (lane_id() == 0) shared.candidates[segment] = found;
    }
  }
  __syncthreads();
}
