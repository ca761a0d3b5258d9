// The front end of the byte-aligned codecs. A `Format` has strides, as token_chain.cuh asks, and
// `parse(window, position)`, which gives a `Token`. One whose literals are tokens of their own
// has `peek_literals` too.
#pragma once

#include "common/token_chain.cuh"
#include "lz/stream_kernels.cuh"

/// Literals, then a match; either may be empty. Positions count from the window's base, and lengths
/// are capped at kMaxBufferBytes so that adding one to a position cannot wrap.
struct Token {
  u32 literals_at;
  u32 literal_count;
  u32 match_length;
  u32 offset;
  u32 next;
};

struct TokenShared {
  ExecutorShared executor;
  u64 partials[kWarps];
  u32 next_token;
};

template <class Format>
struct TokenStream {
  using Shared = TokenShared;
  // A guess starts this far ahead, to fall into step with the true chain on the way.
  static constexpr u32 kLeadInBytes = 768;
  static constexpr u32 kGuesses = 3;
  // The scan carries the count of parts below the count of bytes.
  static constexpr u32 kPartBits = 16;

  Shared& shared;
  Bytes in;
  Framing framing;

  DEVICE_INLINE u64 end() const { return in.size; }

  DEVICE_INLINE u64 guess(u64 from, u64) const {
    u64 cursor = kNoGuess;
    for (u32 attempt = 0; attempt < kGuesses && from >= kLeadInBytes; attempt++) {
      Measurer sink = {0, kMaxBufferBytes};
      cursor = from - kLeadInBytes + attempt * (kLeadInBytes / kGuesses + 1);
      // A chain that lands far away has more likely met a false long literal than a true one.
      if (decode(cursor, from, sink) == Fault::None && cursor - from < kLeadInBytes) break;
    }
    return cursor;
  }

  template <class Sink>
  DEVICE_INLINE Fault decode(u64& cursor, u64 limit, Sink& sink) const {
    if (cursor >= limit) return Fault::None;
    u32 at = cursor;
    while (at < limit) TRY(block_decode_next(at, limit, sink));
    cursor = at;
    return Fault::None;
  }

  /// Decodes a window; or only a run of literals, if that is long or ends the stream.
  template <class Sink>
  DEVICE_INLINE Fault block_decode_next(u32& at, u32 limit, Sink& sink) const {
    if constexpr (Format::kHasLoneLiterals) {
      const Token token = Format::peek_literals(in, at);
      if (token.literal_count >= kBulkBytes || token.next == in.size) {
        if (!in.holds(token.literals_at, token.literal_count)) return Fault::Truncated;
        at = token.next;
        return block_put_literals(sink, in.data + token.literals_at, token.literal_count);
      }
    }
    return block_decode_window(at, limit, sink);
  }

  template <class Sink>
  DEVICE_INLINE Fault block_decode_window(u32& at, u32 limit, Sink& sink) const {
    ExecutorShared& executor = shared.executor;
    const Segment segment =
        block_find_tokens(executor.in_place_of_parts<ChainTables>(),
                          executor.in_place_of_cells<StagedWindow>(), in, at, limit, Format{});
    const Window& window = segment.window;

    u64 bytes = 0;
    u32 parts = 0, next = segment.entry;
    while (next < segment.end) {
      const Token token = Format::parse(window, next);
      bytes += token.literal_count + token.match_length;
      parts += Format::parts(token);
      next = token.next;
    }
    if (segment.is_last) shared.next_token = next;
    const auto [before, total] = block_scan(shared.partials, bytes << kPartBits | parts);

    // Only the last token of a window can reach past the input.
    if (shared.next_token > window.stream_end()) return Fault::Truncated;
    at = window.base + shared.next_token;
    TRY(sink.reserve(total >> kPartBits));
    if constexpr (Sink::kWrites) {
      PartWriter writer = sink.writer(u16(before), before >> kPartBits);
      for (u32 next = segment.entry; next < segment.end;) {
        const Token token = Format::parse(window, next);
        Format::write(token, window.base, writer);
        next = token.next;
      }
      TRY(block_agree(writer.fault()));
      sink.block_execute(u16(total), total >> kPartBits, in.data);
    } else {
      sink.position += total >> kPartBits;
    }
    return Fault::None;
  }
};
