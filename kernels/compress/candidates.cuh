// Gives the positions of a chunk their *candidates*: earlier positions that seem to start with the
// same bytes. A thread block takes a *stripe* of the chunk at a time, and a thread owns a
// *segment*.
#pragma once

#include "common/collectives.cuh"
#include "compress/text.cuh"

constexpr u32 kSegmentBytes = 32, kStripeBytes = kThreads * kSegmentBytes;
/// The positions that enter a table together, and the consecutive ones among them of each thread.
constexpr u32 kOwnPositions = 4, kStepBytes = kOwnPositions * kThreads;
constexpr u32 kTagBits = 16;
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
  u32 tables[Search::kTables][Search::kTableSlots];
  // For each position that has a candidate. The padding spreads segments over the banks.
  alignas(4) u16 distances[kThreads][kSegmentBytes + 2];
  u32 candidates[kThreads];
};

/// Mixes the bytes of each of `kOwnPositions` from `at` into the upper bits of a word: four bytes
/// for one table, and five and ten for two. Any thread may call alone.
template <u32 kTables>
DEVICE_INLINE void hash_positions(Text text, u32 at, u32 (&hashes)[kOwnPositions][kTables]) {
  // These are three of xxHash's.
  constexpr u32 kPrimes[] = {2654435761u, 2246822519u, 3266489917u};
  u32 words[kTables == 1 ? 3 : 4];
  text.load(at, words);
#pragma unroll
  for (u32 i = 0; i < kOwnPositions; i++) {
    const auto word = [&](u32 j) { return __funnelshift_r(words[j], words[j + 1], 8 * i); };
    hashes[i][0] = word(0) * kPrimes[0];
    if constexpr (kTables == 2) {
      hashes[i][1] = hashes[i][0] + word(1) * kPrimes[1] + u16(word(2)) * kPrimes[2];
      hashes[i][0] += u8(word(1)) * kPrimes[1];
    }
  }
}

/// Stores the distances of this thread's positions from `place` of the stripe, and their segment's
/// mask. A distance of 0 is no candidate. All lanes call.
template <class Search>
DEVICE_INLINE void warp_put_candidates(MatchShared<Search>& shared, u32 place, u32 positions_left,
                                       const u32 (&distances)[kOwnPositions]) {
  const u32 segment = place / kSegmentBytes;
  u32* pairs = reinterpret_cast<u32*>(&shared.distances[segment][place % kSegmentBytes]);
  u32 found = 0;
#pragma unroll
  for (u32 i = 0; i < kOwnPositions; i++) {
    found |= u32(distances[i] > 0) << i;
    if (i % 2) pairs[i / 2] = distances[i - 1] | distances[i] << 16;
  }
  found = (found & low_bits(min(positions_left, kOwnPositions))) << place % kSegmentBytes;
#pragma unroll
  for (u32 lanes = 1; lanes < kSegmentBytes / kOwnPositions; lanes *= 2)
    found |= __shfl_xor_sync(kFullWarp, found, lanes);
  if (place % kSegmentBytes == 0) shared.candidates[segment] = found;
}

/// Fills `distances` and `candidates` for the stripe. All threads call, and a barrier comes last.
template <class Search>
DEVICE_INLINE void block_find_candidates(MatchShared<Search>& shared, Text text, u32 stripe) {
  constexpr u32 kTables = Search::kTables;
  const auto position_of = [](u32 entry) { return entry >> kTagBits ^ (kStepBytes - 1); };
  shared.candidates[threadIdx.x] = 0;
  for (u32 step = stripe; step < min(stripe + kStripeBytes, text.end); step += kStepBytes) {
    const u32 first = step + threadIdx.x * kOwnPositions;
    u32 hashes[kOwnPositions][kTables], slots[kOwnPositions][kTables];
    u32 entries[kOwnPositions][kTables], earlier[kOwnPositions][kTables];
    hash_positions(text, min(first, text.end - 1), hashes);
#pragma unroll
    for (u32 i = 0; i < kOwnPositions; i++) {
#pragma unroll
      for (u32 table = 0; table < kTables; table++) {
        const u64 scaled = u64(hashes[i][table]) * Search::kTableSlots;
        // A tag is odd, so it equals no empty slot's.
        entries[i][table] =
            ((first + i) ^ (kStepBytes - 1)) << kTagBits | u32(scaled) >> (32 - kTagBits) | 1;
        slots[i][table] = scaled >> 32;
        earlier[i][table] = shared.tables[table][slots[i][table]];
      }
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kOwnPositions; i++) {
#pragma unroll
      for (u32 table = 0; table < kTables; table++)
        atomicMax(&shared.tables[table][slots[i][table]], entries[i][table]);
    }
    __syncthreads();
    u32 distances[kOwnPositions] = {};
#pragma unroll
    for (u32 i = 0; i < kOwnPositions; i++) {
#pragma unroll
      for (u32 table = 0; table < kTables; table++) {
        const u32 own = entries[i][table], latest = shared.tables[table][slots[i][table]];
        const u32 entry = latest > own && u16(latest ^ own) == 0 ? latest : earlier[i][table];
        const u32 back = first + i - position_of(entry);
        const bool is_near =
            Search::kMaxDistance >= kCompressChunkBytes || back <= Search::kMaxDistance;
        if (u16(entry ^ own) == 0 && is_near) distances[i] = back;
      }
    }
    warp_put_candidates(shared, first - stripe, text.end - min(first, text.end), distances);
  }
  __syncthreads();
}
