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
// kMaxLengthsBits, and room for the precode, alignment and lookahead.
constexpr u32 kMaxHeaderBytes = 352;

DEVICE_INLINE constexpr u32 precode_symbol(u32 index) {
  // 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6 and so on.
  return index < 3 ? 16 + index : index == 3 ? 0 : index % 2 ? 8 - (index - 3) / 2 : 6 + index / 2;
}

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

  /// From the counts to the first run of code lengths.
  DEVICE_INLINE u32 bits() const { return kCountsBits + 3 * precode_codes; }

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

/// A run of equal code lengths, and the bits that it takes.
struct alignas(4) LengthRun {
  static constexpr u32 kPrevious = 16;
  u8 bits;
  u8 length;  // Or kPrevious.

  u16 repeat;
};

/// A lookup table for the code that the code lengths are written in: symbol * 8 + length.
struct Precode {
  u8 lookup[kPrecodeSize];
  u32 bank_padding;

  /// Enters the code at `index` of valid counts. All of them together fill the table.
  DEVICE_INLINE void enter(const DynamicCounts& counts, u32 index) {
    const u32 symbol = precode_symbol(index), length = counts.precode_lengths >> 3 * index & 7;
    u32 padded_code = 0;
#pragma unroll
    for (u32 i = 0; i < kPrecodeSymbols; i++) {
      const u32 other = counts.precode_lengths >> 3 * i & 7;
      if (other * 32 + precode_symbol(i) < length * 32 + symbol)
        padded_code += (kPrecodeSize >> other) % kPrecodeSize;
    }
    for (u32 bits = __brev(padded_code) >> (32 - kPrecodeBits); length > 0 && bits < kPrecodeSize;
         bits += 1 << length)
      lookup[bits] = symbol * 8 + length;
  }

  DEVICE_INLINE LengthRun decode(u32 bits) const {
    const u32 entry = lookup[bits % kPrecodeSize], symbol = entry / 8;
    const u32 extra_bits = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol - 14;
    const u32 least = symbol < 16 ? 1 : symbol == 18 ? 11 : 3;
    return {u8(entry % 8 + extra_bits), u8(symbol <= 16 ? symbol : 0),
            u16(least + (bits >> entry % 8 & low_bits(extra_bits)))};
  }
};

/// Follows the runs of code lengths from `at_bit` to the header's end; `run_at(bit)` decodes one.
/// `put(index, length, repeat)` gets each, and may return false to give up.
template <class RunAt, class Put>
DEVICE_INLINE bool thread_read_code_lengths(u32& at_bit, const DynamicCounts& counts, RunAt run_at,
                                            Put put) {
  const u32 total = counts.literal_codes + counts.distance_codes;
  u32 index = 0, length = 0;
  bool valid = run_at(at_bit).length != LengthRun::kPrevious;
  while (valid && index < total) {
    const LengthRun run = run_at(at_bit);
    if (run.length != LengthRun::kPrevious) length = run.length;
    valid = put(index, length, run.repeat);
    at_bit += run.bits;
    index += run.repeat;
  }
  return valid && index == total;
}

struct BlockCodes {
  HuffmanCode<LiteralAlphabet> literals;
  HuffmanCode<DistanceAlphabet> distances;
};

constexpr u32 kAllSymbols = kFixedLiteralSymbols + kFixedDistanceSymbols;
// No code length takes more bits than the longest code of the precode.
constexpr u32 kMaxLengthsBits = (kLiteralSymbols + kDistanceSymbols) * kPrecodeBits;

struct HeaderScratch {
  uint4 staged[kMaxHeaderBytes / kVectorBytes];
  LengthRun runs[kMaxLengthsBits];  // What a run would be at each bit.
  u8 run_starts[kAllSymbols];       // Where a run starts: its repeat above its length.
  u8 lengths[kAllSymbols];
  Precode precode;
  u32 end_bit;
};

/// Fills in `lengths` from a staged header whose runs start at `first_bit`. Only the hops from run
/// to run are serial. All threads call, with `run_starts` zeroed; a barrier comes last.
DEVICE_INLINE Fault block_read_code_lengths(HeaderScratch& scratch, const DynamicCounts& counts,
                                            u32 first_bit) {
  // Only runs of zeros are longer.
  constexpr u32 kMaxRepeat = 6;
  if (!counts.is_valid()) return Fault::BadCodeTable;
  if (threadIdx.x < kPrecodeSymbols) scratch.precode.enter(counts, threadIdx.x);
  __syncthreads();
  for (u32 bit = threadIdx.x; bit < kMaxLengthsBits; bit += kThreads)
    scratch.runs[bit] = scratch.precode.decode(peek_bits(&scratch.staged[0].x, first_bit + bit));
  __syncthreads();
  bool valid = true;
  if (threadIdx.x == 0) {
    u32 bit = 0;
    valid = thread_read_code_lengths(
        bit, counts, [&](u32 at) { return scratch.runs[at]; },
        [&](u32 index, u32 length, u32 repeat) {
          scratch.run_starts[index] = length ? repeat << 4 | length : 0;
          return true;
        });
    scratch.end_bit = first_bit + bit;
  }
  TRY(block_agree(unless(valid, Fault::BadCodeTable)));
  for (u32 i = threadIdx.x; i < kAllSymbols; i += kThreads) {
    u32 length = 0;
    for (u32 back = 0; back < kMaxRepeat && back <= i; back++)
      if (scratch.run_starts[i - back] >> 4 > back) length = scratch.run_starts[i - back] & 15;
    scratch.lengths[i] = length;
  }
  __syncthreads();
  return Fault::None;
}

DEVICE_INLINE u32 fixed_code_length(u32 index) {
  if (index >= kFixedLiteralSymbols) return 5;
  return index < 144 ? 8 : index < 256 ? 9 : index < 280 ? 7 : 8;
}

/// Builds the codes of the block whose type bits end at `cursor`, and moves that to its first
/// symbol. All threads call; a barrier comes last.
DEVICE_INLINE Fault block_read_codes(BlockCodes& codes, HeaderScratch& scratch, Bytes in,
                                     BlockType type, u64& cursor) {
  u32 literal_codes = kFixedLiteralSymbols, distance_codes = kFixedDistanceSymbols;
  for (u32 i = threadIdx.x; i < kAllSymbols; i += kThreads)
    scratch.lengths[i] = fixed_code_length(i), scratch.run_starts[i] = 0;
  const i32 base = in.align_down(cursor / 8);
  block_stage(scratch.staged, in, base, kMaxHeaderBytes);
  __syncthreads();
  if (type == BlockType::Dynamic) {
    const u32 at_bit = cursor - i64(base) * 8;
    const DynamicCounts counts = DynamicCounts::read(&scratch.staged[0].x, at_bit);
    TRY(block_read_code_lengths(scratch, counts, at_bit + counts.bits()));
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

constexpr u32 kSearchBytes = 7 << 10;
constexpr u32 kNotFound = ~0u;

struct SearchScratch {
  uint4 staged[(kSearchBytes + kMaxHeaderBytes) / kVectorBytes];
  Precode precodes[kThreads];
  u32 candidates[kThreads];
  u32 candidate_count;
  u32 found;
};

/// Requires valid counts at `at_bit`. Whether the header has the codes that compressors write:
/// complete, with an end of block.
DEVICE_INLINE bool thread_is_plausible_header(const u32* words, u32 at_bit, Precode& precode) {
  constexpr u32 kAllCodes = 1 << kMaxCodeBits;
  const DynamicCounts counts = DynamicCounts::read(words, at_bit);
#pragma unroll 1
  for (u32 index = 0; index < counts.precode_codes; index++) precode.enter(counts, index);
  at_bit += counts.bits();
  u32 literal_space = 0, distance_space = 0;
  bool has_end = false;
  const auto run_at = [&](u32 at) { return precode.decode(peek_bits(words, at)); };
  const bool valid =
      thread_read_code_lengths(at_bit, counts, run_at, [&](u32 index, u32 length, u32 repeat) {
        const u32 space = (kAllCodes >> length) % kAllCodes;
        const u32 literals = min(repeat, counts.literal_codes - min(index, counts.literal_codes));
        literal_space += literals * space;
        distance_space += (repeat - literals) * space;
        has_end |= length > 0 && kEndOfBlock - index < repeat;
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
