// Lists the literals and sequences of a chunk in a workspace, for the codecs that have to count
// them before they can code them.
#pragma once

#include "compress/sequences.cuh"

constexpr u32 kByteValues = 256;
static_assert(kByteValues == kThreads);

/// No match reaches a chunk's end, so each number is below 2^16.
struct alignas(8) ListedSequence {
  u16 literals, length, distance;
  u16 literals_end;  // The literals of this and all earlier sequences.
};

/// Literals grow from the workspace's start and sequences from its end. The two cannot meet, since
/// each sequence stands for at least `kMinMatchBytes` of input.
static_assert(sizeof(ListedSequence) <= kCompressWorkspaceFactor * kMinMatchBytes);

struct Listing {
  u8* literals;
  ListedSequence* sequences_end;
  u32 literal_count, sequence_count;

  DEVICE_INLINE ListedSequence& sequence(u32 index) const { return *(sequences_end - 1 - index); }
};

/// A sink for `block_find_sequences`. A position is a count of sequences above a count of literals.
struct ListingSink {
  static constexpr u32 kOneSequence = 2 * kCompressChunkBytes;
  Listing listing;

  static DEVICE_INLINE u32 literals_size(u32 count) { return count; }
  static DEVICE_INLINE u32 match_size(u32, u32) { return kOneSequence; }
  DEVICE_INLINE bool holds(u32) const { return true; }
  DEVICE_INLINE u8* literals_at(u32 at, u32) const { return listing.literals + at % kOneSequence; }
  DEVICE_INLINE u32 put(u32 at, u32 literals, u32 length, u32 distance) const {
    listing.sequence(at / kOneSequence) = {u16(literals), u16(length), u16(distance),
                                           u16(at + literals)};
    return at + literals + kOneSequence;
  }
};

/// Lists `in`, with the literals after its last match. The workspace is aligned, and has
/// `kCompressWorkspaceFactor` times the size of `in`, in whole vectors. All threads call and get
/// the result, and a barrier comes last.
template <class Search>
DEVICE_INLINE Listing block_list(FinderShared<Search>& shared, Bytes in, u8* workspace) {
  u8* end = workspace + divide_up(in.size * kCompressWorkspaceFactor, kVectorBytes) * kVectorBytes;
  Listing listing = {workspace, reinterpret_cast<ListedSequence*>(end), 0, 0};
  const Coded coded = block_find_sequences(shared, in, ListingSink{listing});
  const u32 listed = coded.written % ListingSink::kOneSequence, rest = in.size - coded.parsed;
  group_copy<kThreads>(threadIdx.x, workspace + listed, in.data + coded.parsed, rest);
  listing.literal_count = listed + rest;
  listing.sequence_count = coded.written / ListingSink::kOneSequence;
  __syncthreads();
  return listing;
}

/// Adds each literal to the count of its value. All threads call. No barrier.
DEVICE_INLINE void block_count_literals(const Listing& listing, u32* counts) {
  const u32 words = listing.literal_count / 4;
#pragma unroll 2
  for (u32 i = threadIdx.x; i < words; i += kThreads) {
    const u32 word = reinterpret_cast<const u32*>(listing.literals)[i];
#pragma unroll
    for (u32 byte = 0; byte < 4; byte++) atomicAdd(&counts[u8(word >> 8 * byte)], 1);
  }
  if (threadIdx.x < listing.literal_count % 4)
    atomicAdd(&counts[listing.literals[4 * words + threadIdx.x]], 1);
}
