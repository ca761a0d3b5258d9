// Snappy, after its format description: a length preamble, then literal and copy elements.
#include "lz/token_stream.cuh"

struct SnappyFormat {
  enum Kind : u32 { kLiteral, kCopy1, kCopy2, kCopy4 };
  // A literal's length field from this value up counts the length bytes that follow.
  static constexpr u32 kFirstLongLiteral = 60;
  // The shortest element has two bytes and gives one part.
  static_assert(divide_up(kSegmentBytes, 2) <= kPartsPerThread);

  static constexpr bool kHasLoneLiterals = true;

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

  /// `short_stride` and `is_long_literal` of four tags at once.
  static DEVICE_INLINE TagStrides tag_strides(u32 tags) {
    constexpr u32 kOnes = 0x01010101;
    const u32 low = tags & kOnes, high = tags >> 1 & kOnes, is_literal = (low | high) ^ kOnes;
    // The sum carries into a byte's top bit if its kind is zero and bits 4 to 6 are set.
    return {2 * kOnes + (tags >> 2 & 63 * is_literal) + high + 2 * (high & low),
            (((tags ^ 3 * kOnes) & 0x73 * kOnes) + 0x0d * kOnes) & tags & 0x80 * kOnes};
  }

  DEVICE_INLINE u32 stride(const Window& window, u32 at) const {
    const u32 tag = window.staged_byte(at);
    if (!is_long_literal(tag)) return short_stride(tag);
    return 1 + length_bytes(tag) + long_literal_count(tag, window.staged_word(at + 1));
  }

  /// Written with selections, because the lanes of a warp are at elements of every kind.
  static DEVICE_INLINE Token parse(const Window& window, u32 at) {
    const u32 tag = window.staged_byte(at), field = length_field(tag);
    const bool is_literal = kind(tag) == kLiteral, is_copy1 = kind(tag) == kCopy1;
    u32 length = is_copy1 ? 4 + (field & 7) : field + 1;
    u32 offset =
        (is_copy1 ? tag >> 5 : window.staged_byte(at + 2)) << 8 | window.staged_byte(at + 1);
    u32 literals_at = at + 1, next = at + short_stride(tag);
    if (kind(tag) == kCopy4 || is_long_literal(tag)) {
      offset = window.staged_word(at + 1);
      if (is_literal) {
        length = long_literal_count(tag, offset);
        literals_at += length_bytes(tag);
        next = literals_at + length;
      }
    }
    return {literals_at, is_literal ? length : 0, is_literal ? 0 : length, offset, next};
  }

  /// The element at `at` if it is a long literal, and else one with no literals.
  static DEVICE_INLINE Token peek_literals(Bytes in, u32 at) {
    const u32 tag = in.byte(at), after_tag = in.word(at + 1);
    if (!is_long_literal(tag)) return {};
    const u32 literals_at = at + 1 + length_bytes(tag), count = long_literal_count(tag, after_tag);
    return {literals_at, count, 0, 0, literals_at + count};
  }

  static DEVICE_INLINE u32 parts(const Token&) { return 1; }

  static DEVICE_INLINE void write(const Token& token, i32 base, PartWriter& writer) {
    writer.either(token.match_length == 0, base + token.literals_at, token.offset,
                  token.literal_count + token.match_length);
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

/// Most compressors start afresh every `kSnappyFragmentBytes`. So after `stitch`, one block writes
/// each such fragment straight to the output, and no cells are needed. The format does not promise
/// it: a match that reaches back, and may have read a byte too early, leaves the buffer pending.
DEVICE_INLINE void execute_fragments(const CodecArgs& args, TokenShared& shared) {
  const auto [buffer, index] = find_span(args);
  if (block_recorded_fault(buffer) != Fault::None) return;
  const u32 begin = index * kSnappyFragmentBytes,
            end = min(begin + kSnappyFragmentBytes, buffer.outcome->written);
  const Span* spans = args.spans + buffer.first_span;
  const Span& first =
      spans[last_at_most(begin, buffer.span_count, [&](u32 i) { return spans[i].output_start; })];
  Executor<FragmentTarget> sink = {{first.output_start, buffer.capacity},
                                   shared.executor,
                                   {{global(buffer.output)}, begin, max(begin, end)}};
  const Snappy stream = {{shared, input_of(buffer)}};
  Fault fault = Fault::None;
  for (u32 at = first.entry; sink.position < end && fault == Fault::None;)
    fault = stream.block_decode_next(at, buffer.input_bytes, sink);
  if (sink.target.reaches_back) buffer.is_pending = true;
  if (threadIdx.x == 0) report(buffer.outcome->fault, fault);
}

STREAM_KERNELS(snappy, 4, Snappy)
KERNEL(snappy_fragments, 4, execute_fragments)
