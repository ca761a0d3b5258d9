// Deflate's canonical Huffman codes (RFC 1951, 3.2.2) and their alphabets (3.2.5).
#pragma once

#include "common/collectives.cuh"

constexpr u32 kMaxCodeBits = 15;
// The code of a match's length, and its extra bits.
constexpr u32 kMaxMatchLengthBits = kMaxCodeBits + 5;
constexpr u32 kEndOfBlock = 256;
// The fixed codes also give lengths to two symbols of each alphabet that must not occur.
constexpr u32 kLiteralSymbols = 286, kFixedLiteralSymbols = 288;
constexpr u32 kDistanceSymbols = 30, kFixedDistanceSymbols = 32;

/// A decoded symbol in one word.
struct Symbol {
  // The kinds from kEnd on share a bit, so that one test passes the common ones.
  enum Kind : u32 {
    kLiteral = 0,
    kMatch = 1 << 5,
    kEnd = 4 << 5,
    kInvalid = 6 << 5,
    kLong = 7 << 5
  };
  u32 packed;

  static DEVICE_INLINE Symbol make(Kind kind, u32 code_bits, u32 base = 0, u32 extra_bits = 0) {
    return {base << 16 | kind | code_bits << 8 | (code_bits + extra_bits)};
  }
  /// The code and its extra bits.
  DEVICE_INLINE u32 total_bits() const { return packed % 32; }
  DEVICE_INLINE Kind kind() const { return Kind(packed & kLong); }
  DEVICE_INLINE bool is_rare() const { return packed & kEnd; }
  DEVICE_INLINE bool is_match() const { return packed & kMatch; }
  DEVICE_INLINE u32 base() const { return packed >> 16; }
  /// A length or distance, given the bits that start with its code.
  DEVICE_INLINE u32 value(u32 bits) const {
    return base() + __funnelshift_r(bits & ~(~0u << total_bits()), 0, packed >> 8);
  }
};

struct LiteralAlphabet {
  static constexpr u32 kSymbols = kFixedLiteralSymbols, kLookupBits = 10;

  static DEVICE_INLINE Symbol describe(u32 symbol, u32 code_bits) {
    if (symbol < kEndOfBlock) return Symbol::make(Symbol::kLiteral, code_bits, symbol);
    if (symbol == kEndOfBlock) return Symbol::make(Symbol::kEnd, code_bits);
    if (symbol >= kLiteralSymbols) return Symbol::make(Symbol::kInvalid, code_bits);
    if (symbol == kLiteralSymbols - 1) return Symbol::make(Symbol::kMatch, code_bits, 258);
    // After the first eight, four lengths share each number of extra bits.
    const u32 index = symbol - (kEndOfBlock + 1), extra = max(index / 4, 1u) - 1;
    return Symbol::make(Symbol::kMatch, code_bits,
                        3 + (index < 4 ? index : (4 + index % 4) << extra), extra);
  }
};

struct DistanceAlphabet {
  static constexpr u32 kSymbols = kFixedDistanceSymbols, kLookupBits = 8;

  static DEVICE_INLINE Symbol describe(u32 symbol, u32 code_bits) {
    if (symbol >= kDistanceSymbols) return Symbol::make(Symbol::kInvalid, code_bits);
    // After the first four, two distances share each number of extra bits.
    const u32 extra = max(symbol / 2, 1u) - 1;
    return Symbol::make(Symbol::kMatch, code_bits,
                        1 + (symbol < 2 ? symbol : (2 + symbol % 2) << extra), extra);
  }
};

template <class Alphabet>
struct HuffmanCode {
  static constexpr u32 kLookupSize = 1 << Alphabet::kLookupBits;

  Symbol lookup[kLookupSize];         // kLong where the code is longer than the index.
  Symbol sorted[Alphabet::kSymbols];  // By code length, then by symbol.
  u16 limit[kMaxCodeBits + 1];        // Codes up to each length, padded to 15 bits, are below this.
  u16 end_index[kMaxCodeBits + 1];    // Where the symbols of each length end in `sorted`.

  /// Decodes a code of `kShortest` to `kLongest` bits, or gives `otherwise`.
  template <u32 kShortest, u32 kLongest>
  DEVICE_INLINE Symbol search(u32 bits, Symbol otherwise) const {
    const u32 padded = __brev(bits) >> (32 - kMaxCodeBits);
    u32 length = kShortest;
#pragma unroll
    for (u32 shorter = kShortest; shorter < kLongest; shorter++) length += padded >= limit[shorter];
    const u32 codes_after = (limit[length] - 1 - padded) >> (kMaxCodeBits - length);
    return padded < limit[length] ? sorted[end_index[length] - 1 - codes_after] : otherwise;
  }

  DEVICE_INLINE Symbol look_up(u32 bits) const { return lookup[bits % kLookupSize]; }

  /// Decodes the code that starts at the lowest bit. If it is the end of the block or invalid, this
  /// also calls `stop(kind)`. Even an invalid one takes a bit.
  template <class Stop>
  DEVICE_INLINE Symbol decode(u32 bits, Stop stop) const {
    Symbol symbol = look_up(bits);
    if (symbol.is_rare()) {
      if (symbol.kind() == Symbol::kLong)
        symbol = search<Alphabet::kLookupBits + 1, kMaxCodeBits>(bits,
                                                                 Symbol::make(Symbol::kInvalid, 1));
      if (symbol.is_rare()) stop(symbol.kind());
    }
    return symbol;
  }

  /// Builds all but `lookup`. False if the lengths claim more codes than exist. Unused codes are
  /// allowed, and decode as invalid.
  DEVICE_INLINE bool warp_sort(const u8* lengths, u32 count) {
    const u32 lane = lane_id();
    const bool is_length = lane >= 1 && lane <= kMaxCodeBits;
    const auto each_symbol = [&](auto use) {
      for (u32 first = 0; first < count; first += kWarpLanes) {
        const u32 length = first + lane < count ? lengths[first + lane] : 0;
        const u32 ticket = warp_take_ticket(end_index, length, length > 0);
        if (length > 0) use(first + lane, ticket);
      }
    };
    if (is_length) end_index[lane] = 0;
    __syncwarp();
    each_symbol([](u32, u32) {});
    const u32 codes = is_length ? end_index[lane] : 0;
    const u32 space = warp_inclusive_scan(is_length ? codes << (kMaxCodeBits - lane) : 0);
    const u32 first_index = warp_inclusive_scan(codes) - codes;
    if (is_length) limit[lane] = space, end_index[lane] = first_index;
    __syncwarp();
    each_symbol([&](u32 symbol, u32 index) {
      sorted[index] = Alphabet::describe(symbol, lengths[symbol]);
    });
    return __all_sync(kFullWarp, space <= 1u << kMaxCodeBits);
  }

  /// All threads call, after a barrier since `warp_sort` succeeded. No barrier.
  DEVICE_INLINE void block_fill_lookup() {
    for (u32 bits = threadIdx.x; bits < kLookupSize; bits += kThreads)
      lookup[bits] = search<1, Alphabet::kLookupBits>(bits, {Symbol::kLong});
  }
};
