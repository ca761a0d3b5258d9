// Compresses a chunk to one deflate block with dynamic Huffman codes (RFC 1951, 3.2.7), or stores
// it. Every chunk ends on a whole byte, so chunks join by copying.
#pragma once

#include "compress/huffman.cuh"
#include "compress/listing.cuh"
#include "deflate/block_header.cuh"

constexpr u32 kDeflateMinMatchBytes = 3, kDeflateMaxMatchBytes = 258;
constexpr u32 kFirstLengthSymbol = kEndOfBlock + 1;
/// `LEN` and `NLEN`.
constexpr u32 kStoredSizeBytes = 4;

/// A symbol, and the extra bits that follow its code.
struct ExtendedSymbol {
  u32 symbol, extra, extra_bits;
};

/// Cuts a number to a symbol, of which `1 << kept_bits` share each count of extra bits (3.2.5).
DEVICE_INLINE ExtendedSymbol graded_symbol(u32 number, u32 kept_bits) {
  const u32 extra_bits = highest_bit(number >> kept_bits | 1);
  return {(extra_bits << kept_bits) + (number >> extra_bits), number & low_bits(extra_bits),
          extra_bits};
}

/// Calls `visit` with a length and a distance symbol for each piece of a match. Distance symbols
/// are numbered after the `kLiteralSymbols`.
template <class Visit>
DEVICE_INLINE void for_match_symbols(ListedSequence sequence, Visit visit) {
  ExtendedSymbol distance = graded_symbol(sequence.distance - 1, 1);
  distance.symbol += kLiteralSymbols;
#pragma unroll 1
  for (u32 rest = sequence.length; rest > 0;) {
    const u32 piece = rest <= kDeflateMaxMatchBytes
                          ? rest
                          : min(rest - kDeflateMinMatchBytes, kDeflateMaxMatchBytes);
    ExtendedSymbol length = graded_symbol(piece - kDeflateMinMatchBytes, 2);
    length.symbol += kFirstLengthSymbol;
    visit(piece == kDeflateMaxMatchBytes ? ExtendedSymbol{kLiteralSymbols - 1, 0, 0} : length);
    visit(distance);
    rest -= piece;
  }
}

/// Calls `visit` with the symbols of this thread's share of the block. Literals and matches count
/// alike, so a long run of literals is shared too.
template <class Visit>
DEVICE_INLINE void for_own_symbols(const Listing& listing, Visit visit) {
  const u32 items = listing.literal_count + listing.sequence_count;
  const ItemRange own = ItemRange::of(threadIdx.x, divide_up(items, kThreads), items);
  const auto item_of = [&](u32 match) {
    return match < listing.sequence_count ? listing.sequence(match).literals_end + match : items;
  };
  u32 match = count_passing(listing.sequence_count, [&](u32 i) { return item_of(i) < own.first; });
  for (u32 item = own.first, match_item = item_of(match); item < own.end; item++) {
    if (item < match_item) {
      visit(ExtendedSymbol{listing.literals[item - match], 0, 0});
    } else {
      for_match_symbols(listing.sequence(match), visit);
      match_item = item_of(++match);
    }
  }
  if (threadIdx.x == kThreads - 1) visit(ExtendedSymbol{kEndOfBlock, 0, 0});
}

/// The three codes of a block. The literal/length alphabet and the distance alphabet share arrays.
struct DeflateCodes {
  static constexpr u32 kSymbols = kLiteralSymbols + kDistanceSymbols;

  HuffmanBuilder builder;
  u32 counts[kSymbols], precode_counts[kPrecodeSymbols];
  CodeWord codes[kSymbols], precode[kPrecodeSymbols];
  // How many code lengths the header lists of each alphabet.
  u32 literal_codes, distance_codes, precode_codes;
  u32 partials[2][kWarps];

  /// Entry `index` of the header's list of code lengths.
  DEVICE_INLINE u32 listed_length(u32 index) const {
    return codes[index < literal_codes ? index : index - literal_codes + kLiteralSymbols].bits;
  }

  /// Calls `visit` with the precode symbols that start at this thread's two code lengths.
  template <class Visit>
  DEVICE_INLINE void for_own_lengths(Visit visit) const {
    constexpr u32 kRepeat = 16, kFewZeros = 17, kManyZeros = 18;
    constexpr u32 kMinRepeat = 3, kMaxRepeat = 6, kMinManyZeros = 11, kMaxZeros = 138;
    static_assert(kSymbols <= 2 * kThreads);
    const u32 count = literal_codes + distance_codes;
    const ItemRange own = ItemRange::of(threadIdx.x, 2, count);
    for (u32 index = own.first; index < own.end; index++) {
      const u32 length = listed_length(index), most = length ? kMaxRepeat : kMaxZeros;
      u32 start = index, end = index + 1;
      while (start > 0 && listed_length(start - 1) == length) start--;
      while (end < min(count, index + most) && listed_length(end) == length) end++;
      // A run is cut into pieces from its start, after the one length that the others repeat.
      start += length > 0;
      const u32 piece_start = index < start ? index : index - (index - start) % most;
      const u32 piece = index < start ? 1 : min(end - piece_start, most);
      if (piece < kMinRepeat)
        visit(ExtendedSymbol{length, 0, 0});
      else if (index == piece_start)
        visit(length                  ? ExtendedSymbol{kRepeat, piece - kMinRepeat, 2}
              : piece < kMinManyZeros ? ExtendedSymbol{kFewZeros, piece - kMinRepeat, 3}
                                      : ExtendedSymbol{kManyZeros, piece - kMinManyZeros, 7});
    }
  }

  /// Counts the symbols. All threads call after a barrier, and a barrier comes last.
  DEVICE_INLINE void block_count(const Listing& listing) {
    // A complete code needs two symbols, which the first two distances make sure of.
    for (u32 i = threadIdx.x; i < kSymbols; i += kThreads)
      counts[i] = i == kEndOfBlock || i - kLiteralSymbols < 2;
    if (threadIdx.x < kPrecodeSymbols) precode_counts[threadIdx.x] = 0;
    __syncthreads();
    block_count_literals(listing, counts);
    for (u32 i = threadIdx.x; i < listing.sequence_count; i += kThreads)
      for_match_symbols(listing.sequence(i),
                        [&](ExtendedSymbol each) { atomicAdd(&counts[each.symbol], 1); });
    __syncthreads();
  }

  /// Builds the codes of a chunk that is not empty. All threads call after a barrier, and a barrier
  /// comes last.
  DEVICE_INLINE void block_build(const Listing& listing) {
    constexpr u32 kMinPrecodeCodes = 4;
    block_count(listing);
    builder.block_build(counts, kLiteralSymbols, kMaxCodeBits, CodeOrder::Deflate, codes);
    builder.block_build(counts + kLiteralSymbols, kDistanceSymbols, kMaxCodeBits,
                        CodeOrder::Deflate, codes + kLiteralSymbols);
    if (threadIdx.x == 0) {
      literal_codes = kLiteralSymbols;
      distance_codes = kDistanceSymbols;
      while (counts[literal_codes - 1] == 0) literal_codes--;
      while (counts[kLiteralSymbols + distance_codes - 1] == 0) distance_codes--;
    }
    __syncthreads();
    // No complete code has one length for all of 257 to 286 symbols, so two precode symbols occur.
    for_own_lengths([&](ExtendedSymbol each) { atomicAdd(&precode_counts[each.symbol], 1); });
    __syncthreads();
    if (threadIdx.x == 0) {
      precode_codes = kPrecodeSymbols;
      while (precode_codes > kMinPrecodeCodes && !precode_counts[precode_symbol(precode_codes - 1)])
        precode_codes--;
    }
    builder.block_build(precode_counts, kPrecodeSymbols, kPrecodeBits, CodeOrder::Deflate, precode);
  }

  /// Gives this thread's share of the block's header to a counter or a writer.
  template <class Stream>
  DEVICE_INLINE void put_own_header(Stream& stream, bool is_final) const {
    if (threadIdx.x == 0) {
      stream.put(is_final | u32(BlockType::Dynamic) << 1, kBlockHeaderBits);
      stream.put((literal_codes - kFirstLengthSymbol) | (distance_codes - 1) << 5 |
                     (precode_codes - 4) << 10,
                 kCountsBits);
      for (u32 i = 0; i < precode_codes; i++) stream.put(precode[precode_symbol(i)].bits, 3);
    }
    for_own_lengths([&](ExtendedSymbol each) { put(stream, precode, each); });
  }

  /// Gives this thread's share of the block's data to a counter or a writer.
  template <class Stream>
  DEVICE_INLINE void put_own_data(Stream& stream, const Listing& listing) const {
    for_own_symbols(listing, [&](ExtendedSymbol each) { put(stream, codes, each); });
  }

  template <class Stream>
  static DEVICE_INLINE void put(Stream& stream, const CodeWord* table, ExtendedSymbol each) {
    const CodeWord code = table[each.symbol];
    stream.put(code.value | each.extra << code.bits, code.bits + each.extra_bits);
  }
};

union DeflateCompressorShared {
  FinderShared<DeflateSearch> finder;
  DeflateCodes codes;
};

/// Writes the header of a stored block (3.2.4) for the input that is to follow. A whole chunk is a
/// byte too long for one, so its first byte gets a block of its own. All threads call. No barrier.
DEVICE_INLINE Coded block_store_deflate(Bytes in, bool is_final, u8* slot) {
  constexpr u32 kHeadBytes = 1 + kStoredSizeBytes, kMaxStoredBytes = 0xffff;
  const u32 parsed = in.size > kMaxStoredBytes, start = parsed * (kHeadBytes + 1);
  const auto put_head = [&](u32 at, bool is_last, u32 bytes) {
    const u64 head = is_last | u64(bytes | ~bytes << 16) << 8;
    for (u32 i = 0; i < kHeadBytes; i++) slot[at + i] = head >> 8 * i;
  };
  if (threadIdx.x == 0) {
    if (parsed) {
      put_head(0, false, 1);
      slot[kHeadBytes] = in.data[0];
    }
    put_head(start, is_final, in.size - parsed);
  }
  return {start + kHeadBytes, parsed};
}

/// Writes the blocks for `in` to an aligned slot, with a workspace as for `block_list`. All threads
/// call and get the result, and a barrier has to pass before the slot is read or `shared` is
/// reused.
DEVICE_INLINE Coded block_compress_deflate(DeflateCompressorShared& shared, Bytes in, bool is_final,
                                           u8* slot, u8* workspace) {
  if (in.size == 0) return block_store_deflate(in, is_final, slot);
  const Listing listing = block_list(shared.finder, in, workspace);
  DeflateCodes& codes = shared.codes;
  codes.block_build(listing);

  StreamBitCounter own_header = {0}, own_data = {0};
  codes.put_own_header(own_header, is_final);
  codes.put_own_data(own_data, listing);
  const Scanned<u32> header = block_scan(codes.partials[0], own_header.bits);
  const Scanned<u32> data = block_scan(codes.partials[1], own_data.bits);
  // An empty stored block brings all chunks but the last to a whole byte.
  const u32 bits = header.total + data.total;
  const u32 bytes =
      is_final ? divide_up(bits, 8) : divide_up(bits + kBlockHeaderBits, 8) + kStoredSizeBytes;
  if (bytes >= in.size) return block_store_deflate(in, is_final, slot);

  u32* words = block_clear_slot(slot, bytes);
  StreamBitWriter writer = StreamBitWriter::at(words, header.before);
  codes.put_own_header(writer, is_final);
  writer.finish();
  writer = StreamBitWriter::at(words, header.total + data.before);
  codes.put_own_data(writer, listing);
  writer.finish();
  if (threadIdx.x == 0 && !is_final) put_field(words, 8 * (bytes - kStoredSizeBytes), 0xffff0000);
  return {bytes, in.size};
}
