// Deflate (RFC 1951), bare or as gzip or zlib members. A cursor is the bit at which a block starts.
#include "deflate/symbols.cuh"
#include "deflate/wrapper.cuh"
#include "lz/stream_kernels.cuh"

struct Deflate {
  struct Shared {
    DeflateMemory executor;
    SymbolShared symbols;
  };

  Shared& shared;
  Bytes in;
  Framing framing;

  DEVICE_INLINE u64 end() const { return u64(in.size) * 8; }
  DEVICE_INLINE Fault open(u64& cursor) const { return open_member(0, cursor); }
  DEVICE_INLINE Fault close(u32) const { return Fault::None; }

  DEVICE_INLINE u64 guess(u64 from, u64 to) const {
    u64 found;
    auto& scratch = shared.executor.in_place_of_both<SearchScratch>();
    return block_search_header(scratch, in, from, to, found) ? found : kNoGuess;
  }

  /// Only dynamic blocks can be found by a search, so decoding stops only in front of one.
  template <class Sink>
  DEVICE_INLINE Fault decode(u64& cursor, u64 limit, Sink& sink) const {
    u32 expected_pieces = kMaxPieces;
    while (cursor < end()) {
      const u32 header = in.bits(cursor);
      const BlockType type = block_type(header);
      if (type == BlockType::Reserved) return Fault::BadHeader;
      if (type == BlockType::Dynamic && cursor >= limit) break;
      cursor += kBlockHeaderBits;
      if (type == BlockType::Stored) {
        TRY(block_copy_stored(cursor, sink));
      } else {
        auto& scratch = shared.executor.in_place_of_parts<HeaderScratch>();
        TRY(block_read_codes(shared.symbols.codes, scratch, in, type, cursor));
        TRY(block_decode_symbols(shared.symbols, shared.executor, in, cursor, expected_pieces,
                                 sink));
      }
      const bool is_final = header & 1;
      if (is_final)
        TRY(close_member(cursor, sink));
      else if (cursor >= end())
        return Fault::Truncated;
    }
    return Fault::None;
  }

  template <class Sink>
  DEVICE_INLINE Fault block_copy_stored(u64& cursor, Sink& sink) const {
    const u32 lengths_at = divide_up(cursor, 8), lengths = in.word(lengths_at);
    const u32 at = lengths_at + 4, length = u16(lengths);
    if (!in.holds(at, length)) return Fault::Truncated;
    if (length != ~lengths >> 16) return Fault::BadHeader;
    cursor = u64(at + length) * 8;
    return block_put_literals(sink, in.data + at, length);
  }

  DEVICE_INLINE Fault open_member(u32 at, u64& cursor) const {
    const Fault fault = skip_member_header(in, framing, at);
    cursor = u64(at) * 8;
    return fault;
  }

  /// Moves past a member's trailer, and into the next member if there is one. trailers.cu reads the
  /// last trailer itself.
  DEVICE_INLINE Fault close_member(u64& cursor, Measurer& sink) const {
    const u32 trailer = divide_up(cursor, 8), next = trailer + trailer_bytes(framing);
    cursor = end();
    if (next >= in.size) return unless(next == in.size, Fault::Truncated);
    if (framing != Framing::Gzip) return Fault::Corrupt;
    sink.members.residue ^= crc_postpone(in.word(trailer), sink.position);
    sink.members.bytes += in.word(trailer + 4);
    return open_member(next, cursor);
  }
};

STREAM_KERNELS(deflate, 4, Deflate)
