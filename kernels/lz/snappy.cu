// Snappy, after its format description: a length preamble, then literal and copy elements.
#include "lz/token_stream.cuh"

struct SnappyFormat {
  enum Kind : u32 { kLiteral, kCopy1, kCopy2, kCopy4 };
  // A literal's length field from this value up counts the length bytes that follow.
  static constexpr u32 kFirstLongLiteral = 60;
  // The shortest element has two bytes and gives one part.
  static_assert(divide_up(kSegmentBytes, 2) <= kPartsPerThread);

  static DEVICE_INLINE Kind kind(u32 tag) { return Kind(tag & 3); }
  static DEVICE_INLINE u32 length_field(u32 tag) { return tag >> 2 & 63; }
  static DEVICE_INLINE bool is_long_literal(u32 tag) { return (tag & 0xf3) == 0xf0; }
  static DEVICE_INLINE u32 length_bytes(u32 tag) {
    return length_field(tag) - kFirstLongLiteral + 1;
  }
  static DEVICE_INLINE u32 long_literal_count(u32 tag, u32 after_tag) {
    return min(after_tag & low_bits(8 * length_bytes(tag)), kMaxBufferBytes - 8) + 1;
  }

  /// Copies take 2, 3 and 5 bytes: one byte of this table for each kind.
  static DEVICE_INLINE u32 short_stride(u32 tag) {
    return __byte_perm(0x05030200 + length_field(tag) + 2, 0, kind(tag) | 0x4440);
  }

  DEVICE_INLINE u32 stride(const Window&, u32, u32 tag, u32 after_tag) const {
    if (is_long_literal(tag)) return 1 + length_bytes(tag) + long_literal_count(tag, after_tag);
    return short_stride(tag);
  }

  static DEVICE_INLINE Token parse(const Window& window, u32 at) {
    const u32 tag = window.staged_byte(at), field = length_field(tag);
    if (is_long_literal(tag)) {
      const u32 count = long_literal_count(tag, window.staged_word(at + 1));
      const u32 literals_at = at + 1 + length_bytes(tag);
      return {literals_at, count, 0, 0, literals_at + count};
    }
    const u32 next = at + short_stride(tag), after_tag = window.staged_word(at + 1);
    if (kind(tag) == kLiteral) return {at + 1, field + 1, 0, 0, next};
    if (kind(tag) == kCopy1) return {0, 0, 4 + (field & 7), (tag >> 5) << 8 | u8(after_tag), next};
    return {0, 0, field + 1, kind(tag) == kCopy2 ? u16(after_tag) : after_tag, next};
  }

  static DEVICE_INLINE u32 parts(const Token&) { return 1; }

  static DEVICE_INLINE void write(const Token& token, i32 base, PartWriter& writer) {
    if (token.literal_count)
      writer.literals(base + token.literals_at, token.literal_count);
    else
      writer.match(token.offset, token.match_length);
  }
};

struct Snappy : TokenStream<SnappyFormat> {
  static constexpr u32 kMaxPreambleBytes = 5;

  DEVICE_INLINE Fault read_preamble(u32& at, u64& length) const {
    return unless(read_varint(in, at, length) && at <= kMaxPreambleBytes, Fault::BadHeader);
  }

  DEVICE_INLINE Fault open(u64& cursor) const {
    u32 at = 0;
    u64 length;
    const Fault fault = read_preamble(at, length);
    cursor = at;
    return fault;
  }

  DEVICE_INLINE Fault close(u32 written) const {
    u32 at = 0;
    u64 length;
    TRY(read_preamble(at, length));
    return unless(length == written, Fault::SizeMismatch);
  }
};

STREAM_KERNELS(snappy, 4, Snappy)
