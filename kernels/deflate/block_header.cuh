// The header of a deflate block (RFC 1951, 3.2.3 to 3.2.7), and the search for one.
#pragma once

#include "common/bytes.cuh"
#include "deflate/huffman.cuh"

enum class BlockType : u32 { Stored, Fixed, Dynamic, Reserved };
constexpr u32 kBlockHeaderBits = 3;
DEVICE_INLINE BlockType block_type(u32 header) { return BlockType(header >> 1 & 3); }

constexpr u32 kCountsBits = 14;  // HLIT, HDIST and HCLEN.
constexpr u32 kPrecodeSymbols = 19;
constexpr u32 kPrecodeBits = 7;
constexpr u32 kPrecodeSize = 1 << kPrecodeBits;
// No code length takes more than 7 bits. The rest is the precode, alignment and lookahead.
constexpr u32 kMaxHeaderBytes = 352;

DEVICE_TABLE u8 kPrecodeOrder[kPrecodeSymbols] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                  11, 4,  12, 3, 13, 2, 14, 1, 15};

/// The start of a dynamic header, after its three type bits.
struct DynamicCounts {
  u32 literal_codes;
  u32 distance_codes;
  u32 precode_codes;
  u64 precode_lengths;  // Three bits each, in stream order.

  static DEVICE_INLINE DynamicCounts read(const u32* words, u32 at_bit) {
    const u32 bits = peek_bits(words, at_bit), precode_codes = 4 + (bits >> 10 & 15);
    const u64 lengths = peek_bits(words, at_bit + kCountsBits) |
                        u64(peek_bits(words, at_bit + kCountsBits + 32)) << 32;
    return {257 + (bits & 31), 1 + (bits >> 5 & 31), precode_codes,
            lengths & ((1ull << 3 * precode_codes) - 1)};
  }

  /// The counts are in range, and the precode uses all its codes.
  DEVICE_INLINE bool is_valid() const {
    u32 space = 0;
#pragma unroll
    for (u32 i = 0; i < kPrecodeSymbols; i++)
      space += (kPrecodeSize >> (precode_lengths >> 3 * i & 7)) % kPrecodeSize;
    return space == kPrecodeSize && literal_codes <= kLiteralSymbols &&
           distance_codes <= kDistanceSymbols;
  }
};

/// A lookup table for the code that the code lengths are written in: symbol * 8 + length.
struct Precode {
  u8 lookup[kPrecodeSize];
  u32 bank_padding;

  /// Requires `counts.is_valid()`, so every entry gets filled.
  DEVICE_INLINE void thread_build(const DynamicCounts& counts) {
    u64 by_symbol = 0, codes_of_length = 0;
    for (u32 i = 0; i < counts.precode_codes; i++) {
      const u64 length = counts.precode_lengths >> 3 * i & 7;
      by_symbol |= length << 3 * kPrecodeOrder[i];
      codes_of_length += 1ull << 8 * length;
    }
    u64 next_code = 0;  // A byte for each length.
    for (u32 length = 1, code = 0; length <= kPrecodeBits; length++) {
      next_code |= u64(code) << 8 * length;
      code = (code + u8(codes_of_length >> 8 * length)) * 2;
    }
    for (u32 symbol = 0; symbol < kPrecodeSymbols; symbol++) {
      const u32 length = by_symbol >> 3 * symbol & 7;
      if (length == 0) continue;
      const u32 reversed = __brev(u8(next_code >> 8 * length)) >> (32 - length);
      next_code += 1ull << 8 * length;
      for (u32 bits = reversed; bits < kPrecodeSize; bits += 1 << length)
        lookup[bits] = symbol * 8 + length;
    }
  }
};

/// Reads the code lengths of a dynamic header, and moves `at_bit` from its counts to its end.
/// `put(index, length)` gets each length above zero, and may return false to give up.
template <class Put>
DEVICE_INLINE bool thread_read_code_lengths(const u32* words, u32& at_bit,
                                            const DynamicCounts& counts, Precode& precode,
                                            Put put) {
  if (!counts.is_valid()) return false;
  precode.thread_build(counts);
  at_bit += kCountsBits + 3 * counts.precode_codes;
  const u32 total = counts.literal_codes + counts.distance_codes;
  for (u32 index = 0, length = 0; index < total;) {
    const u32 bits = peek_bits(words, at_bit), entry = precode.lookup[bits % kPrecodeSize];
    const u32 symbol = entry / 8, extra = bits >> entry % 8;
    at_bit += entry % 8;
    u32 repeat = 1;
    if (symbol < 16)
      length = symbol;
    else if (symbol == 16)
      repeat = 3 + extra % 4, at_bit += 2;
    else if (symbol == 17)
      repeat = 3 + extra % 8, at_bit += 3, length = 0;
    else
      repeat = 11 + extra % 128, at_bit += 7, length = 0;
    if ((symbol == 16 && index == 0) || repeat > total - index) return false;
    for (u32 i = 0; length > 0 && i < repeat; i++)
      if (!put(index + i, length)) return false;
    index += repeat;
  }
  return true;
}

struct BlockCodes {
  HuffmanCode<LiteralAlphabet> literals;
  HuffmanCode<DistanceAlphabet> distances;
};

struct HeaderScratch {
  uint4 staged[kMaxHeaderBytes / kVectorBytes];
  u8 lengths[kFixedLiteralSymbols + kFixedDistanceSymbols];
  Precode precode;
  u32 end_bit;
};

DEVICE_INLINE u32 fixed_code_length(u32 index) {
  if (index >= kFixedLiteralSymbols) return 5;
  return index < 144 ? 8 : index < 256 ? 9 : index < 280 ? 7 : 8;
}

/// Builds the codes of the block whose type bits end at `cursor`, and moves that to its first
/// symbol. All threads call; a barrier comes last.
DEVICE_INLINE Fault block_read_codes(BlockCodes& codes, HeaderScratch& scratch, Bytes in,
                                     BlockType type, u64& cursor) {
  u32 literal_codes = kFixedLiteralSymbols, distance_codes = kFixedDistanceSymbols;
  for (u32 i = threadIdx.x; i < sizeof(scratch.lengths); i += kThreads)
    scratch.lengths[i] = type == BlockType::Fixed ? fixed_code_length(i) : 0;
  const i32 base = in.align_down(cursor / 8);
  block_stage(scratch.staged, in, base, kMaxHeaderBytes);
  __syncthreads();
  if (type == BlockType::Dynamic) {
    const u32* words = &scratch.staged[0].x;
    u32 at_bit = cursor - i64(base) * 8;
    const DynamicCounts counts = DynamicCounts::read(words, at_bit);
    bool valid = true;
    if (threadIdx.x == 0) {
      valid = thread_read_code_lengths(words, at_bit, counts, scratch.precode,
                                       [&](u32 index, u32 length) {
                                         scratch.lengths[index] = length;
                                         return true;
                                       });
      scratch.end_bit = at_bit;
    }
    TRY(block_agree(unless(valid, Fault::BadCodeTable)));
    cursor = i64(base) * 8 + scratch.end_bit;
    literal_codes = counts.literal_codes, distance_codes = counts.distance_codes;
  }
  bool valid = true;
  if (warp_id() == 0) valid = codes.literals.warp_sort(scratch.lengths, literal_codes);
  if (warp_id() == 1)
    valid = codes.distances.warp_sort(scratch.lengths + literal_codes, distance_codes);
  TRY(block_agree(unless(valid, Fault::BadCodeTable)));
  codes.literals.block_fill_lookup();
  codes.distances.block_fill_lookup();
  __syncthreads();
  return Fault::None;
}

constexpr u32 kSearchBytes = 8192;
constexpr u32 kNotFound = ~0u;

struct SearchScratch {
  uint4 staged[(kSearchBytes + kMaxHeaderBytes) / kVectorBytes];
  Precode precodes[kThreads];
  u32 candidates[kThreads];
  u32 candidate_count;
  u32 found;
};

/// Whether the header has the codes that compressors write: complete, with an end of block.
DEVICE_INLINE bool thread_is_plausible_header(const u32* words, u32 at_bit, Precode& precode) {
  constexpr u32 kAllCodes = 1 << kMaxCodeBits;
  const DynamicCounts counts = DynamicCounts::read(words, at_bit);
  u32 literal_space = 0, distance_space = 0;
  bool has_end = false;
  const bool valid =
      thread_read_code_lengths(words, at_bit, counts, precode, [&](u32 index, u32 length) {
        if (index < counts.literal_codes)
          literal_space += kAllCodes >> length;
        else
          distance_space += kAllCodes >> length;
        has_end |= index == kEndOfBlock;
        return max(literal_space, distance_space) <= kAllCodes;
      });
  // A block with one distance, or none, leaves half or all of that code unused.
  return valid && has_end && literal_space == kAllCodes && distance_space % (kAllCodes / 2) == 0;
}

/// The first staged bit from `from` to `to` at which a dynamic block seems to start. It is only a
/// guess, and may also miss one. All threads call, after a barrier since staging.
DEVICE_INLINE u32 block_search_staged(SearchScratch& scratch, u32 from, u32 to) {
  const u32* words = &scratch.staged[0].x;
  for (u32 word = threadIdx.x; word * 32 < to; word += kThreads) {
    u32 dynamic = ~peek_bits(words, word * 32 + 1) & peek_bits(words, word * 32 + 2);
    for (; dynamic; dynamic &= dynamic - 1) {
      const u32 at_bit = word * 32 + __ffs(dynamic) - 1;
      if (!DynamicCounts::read(words, at_bit + kBlockHeaderBits).is_valid() || at_bit < from ||
          at_bit >= to)
        continue;
      const u32 slot = atomicAdd(&scratch.candidate_count, 1);
      if (slot < kThreads) scratch.candidates[slot] = at_bit;
    }
  }
  __syncthreads();
  if (threadIdx.x < scratch.candidate_count) {
    const u32 at_bit = scratch.candidates[threadIdx.x];
    if (thread_is_plausible_header(words, at_bit + kBlockHeaderBits, scratch.precodes[threadIdx.x]))
      atomicMin(&scratch.found, at_bit);
  }
  __syncthreads();
  const u32 found = scratch.found;
  __syncthreads();
  return found;
}

/// Searches the stream's bits from `from` to `to`. All threads call; a barrier comes last.
DEVICE_INLINE bool block_search_header(SearchScratch& scratch, Bytes in, u64 from, u64 to,
                                       u64& found) {
  while (from < to) {
    const i32 base = in.align_down(from / 8);
    const i64 base_bit = i64(base) * 8;
    const u32 staged_to = min(to - base_bit, u64(kSearchBytes * 8));
    block_stage(scratch.staged, in, base, sizeof(scratch.staged));
    if (threadIdx.x == 0) scratch.candidate_count = 0, scratch.found = kNotFound;
    __syncthreads();
    const u32 at_bit = block_search_staged(scratch, from - base_bit, staged_to);
    found = base_bit + at_bit;
    if (at_bit != kNotFound) return true;
    from = base_bit + staged_to;
  }
  return false;
}
