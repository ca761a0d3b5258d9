// Builds the best Huffman code within a limit on its lengths, for deflate and zstd.
//
// The lengths come from the package-merge algorithm. It makes a sorted list for each bit of the
// limit, by merging the symbols with the pairs (*packages*) of the list before. A symbol's length
// is the number of lists in which it is among the cheapest items. Every item finds its own place in
// a merge by a binary search, so a list takes one barrier.
#pragma once

#include "compress/bits.cuh"

struct alignas(4) CodeWord {
  u16 value;
  u16 bits;  // Zero for a symbol that does not occur.
};

/// How codes are dealt out. Within a length, both go by symbol.
enum class CodeOrder {
  Deflate,  // Short codes come first, and a code's top bit is written first (RFC 1951, 3.2.2).
  Zstd,     // Long codes come first, and the stream is read backwards (RFC 8878, 4.2.1.3).
};

struct HuffmanBuilder {
  static constexpr u32 kMaxSymbols = 288, kMaxBits = 15;

  u32 sorted[kMaxSymbols];  // The counts of the symbols that occur, from the rarest.
  u16 ranks[kMaxSymbols];   // Each symbol's index in `sorted`.
  u32 lists[2][2 * kMaxSymbols];
  u16 places[kMaxBits][kMaxSymbols];  // Where each list has each of `sorted`.
  u8 lengths[kMaxSymbols];
  // For each length, how many symbols have it, and a bit for each of them.
  u32 length_counts[kMaxBits + 1];
  u32 of_length[kMaxBits + 1][kMaxSymbols / 32];

  /// Fills `codes` from `counts`, of which at least two are above zero and none is above 2^17. All
  /// threads call after a barrier, and a barrier comes last.
  DEVICE_INLINE void block_build(const u32* counts, u32 symbols, u32 max_bits, CodeOrder order,
                                 CodeWord* codes) {
    if (threadIdx.x <= kMaxBits) {
      length_counts[threadIdx.x] = 0;
      for (u32& word : of_length[threadIdx.x]) word = 0;
    }
    const u32 used = block_sort(counts, symbols);
    block_merge(used, max_bits);
    for (u32 symbol = threadIdx.x; symbol < symbols; symbol += kThreads) {
      const u32 length = counts[symbol] ? length_of(ranks[symbol], used, max_bits) : 0;
      lengths[symbol] = length;
      if (length == 0) continue;
      atomicAdd(&length_counts[length], 1);
      atomicOr(&of_length[length][symbol / 32], 1u << symbol % 32);
    }
    __syncthreads();
    for (u32 symbol = threadIdx.x; symbol < symbols; symbol += kThreads)
      codes[symbol] = code_of(symbol, order);
    __syncthreads();
  }

  /// Fills `sorted`, `ranks` and the first list, and returns how many symbols occur.
  DEVICE_INLINE u32 block_sort(const u32* counts, u32 symbols) {
    u32 used = 0;
    for (u32 first = 0; first < symbols; first += kThreads) {
      const u32 symbol = first + threadIdx.x, count = symbol < symbols ? counts[symbol] : 0;
      if (count > 0) {
        u32 rank = 0;
        // A count of zero wraps around, and so comes before no other.
        for (u32 other = 0; other < symbols; other++)
          rank += counts[other] - 1 < count - (other >= symbol);
        ranks[symbol] = places[0][rank] = rank;
        sorted[rank] = lists[0][rank] = count;
      }
      used += __syncthreads_count(count > 0);
    }
    return used;
  }

  DEVICE_INLINE void block_merge(u32 used, u32 max_bits) {
#pragma unroll 1
    for (u32 level = 1, packages = used / 2; level < max_bits; level++) {
      const u32* before = lists[(level - 1) % 2];
      u32* merged = lists[level % 2];
      const auto package = [&](u32 i) { return before[2 * i] + before[2 * i + 1]; };
      for (u32 i = threadIdx.x; i < used; i += kThreads) {
        const u32 count = sorted[i];
        const u32 place = i + count_passing(packages, [&](u32 j) { return package(j) < count; });
        merged[places[level][i] = place] = count;
      }
      for (u32 i = threadIdx.x; i < packages; i += kThreads) {
        const u32 count = package(i);
        merged[i + count_passing(used, [&](u32 j) { return sorted[j] <= count; })] = count;
      }
      packages = (used + packages) / 2;
      __syncthreads();
    }
  }

  /// A complete code takes `2 * used - 2` items of the last list, and each package among them takes
  /// two of the list before.
  DEVICE_INLINE u32 length_of(u32 rank, u32 used, u32 max_bits) const {
    u32 length = 0;
#pragma unroll 1
    for (u32 items = 2 * used - 2; length < max_bits; length++) {
      const u16* place = places[max_bits - 1 - length];
      const u32 taken = count_passing(used, [&](u32 i) { return place[i] < items; });
      if (rank >= taken) break;
      items = 2 * (items - taken);
    }
    return length;
  }

  /// A code's value is the share of all codes that those before it take.
  DEVICE_INLINE CodeWord code_of(u32 symbol, CodeOrder order) const {
    const u32 length = lengths[symbol];
    if (length == 0) return {0, 0};
    u32 share = 0;
    for (u32 other = 1; other <= kMaxBits; other++) {
      const bool is_before = order == CodeOrder::Deflate ? other < length : other > length;
      if (is_before) share += length_counts[other] << (kMaxBits - other);
    }
    u32 value = (share >> (kMaxBits - length)) +
                __popc(of_length[length][symbol / 32] & low_bits(symbol % 32));
    for (u32 word = 0; word < symbol / 32; word++) value += __popc(of_length[length][word]);
    return {u16(order == CodeOrder::Deflate ? __brev(value) >> (32 - length) : value), u16(length)};
  }
};
