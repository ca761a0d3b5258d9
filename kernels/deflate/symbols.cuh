// Decodes the symbols of one deflate block in parallel.
//
// A window of bits is cut into *pieces*, a few for each thread. A thread starts at its first piece
// as if a symbol began there. Huffman codes soon fall into step, so its exit is usually right even
// though its start was not. Threads then redo their pieces from their neighbour's exit, until all
// agree. The first thread's start is true, so each round settles at least one more thread.
#pragma once

#include "deflate/block_header.cuh"
#include "lz/executor.cuh"

// This leaves room for the codes, with four thread blocks on a multiprocessor. On an H100, three
// blocks with the usual sizes were 14% slower.
using DeflateMemory = ExecutorMemory<15, 16>;

// Four pieces are an odd number of words, which spreads a warp over the banks.
constexpr u32 kPieceBits = 264;
constexpr u32 kPiecesPerThread = 4;
constexpr u32 kMaxPieces = kThreads * kPiecesPerThread;

/// Room for `pieces`, their alignment, and a last match that hangs over the end.
DEVICE_INLINE constexpr u32 staged_bytes_for(u32 pieces) {
  return divide_up(pieces * kPieceBits / 8 + 2 * kVectorBytes, kVectorBytes) * kVectorBytes;
}

template <u32 kPieces>
struct StagedPieces {
  uint4 vectors[staged_bytes_for(kPieces) / kVectorBytes];

  /// Stages `pieces` from `cursor`, and returns the staged bit that is `cursor`. No barrier.
  DEVICE_INLINE u32 block_load(Bytes in, u64 cursor, u32 pieces) {
    const i32 base = in.align_down(cursor / 8);
    block_stage(vectors, in, base, staged_bytes_for(pieces));
    return cursor - i64(base) * 8;
  }
  DEVICE_INLINE const u32* words() const { return &vectors[0].x; }
};

/// The symbols that start in a piece. A match takes two bits or more and gives 258 bytes or fewer,
/// so these fields cannot overflow.
struct Piece {
  u16 bytes;
  u16 literals;
  u8 parts;
  u8 entry;  // The bit of this piece at which its first symbol starts.
};

struct SymbolShared {
  BlockCodes codes;
  Piece pieces[kMaxPieces + 1];
  u64 partials[kWarps];
  u64 batch_total;
  u32 first_event;
  u32 exit_bit;
  Symbol::Kind stop;
};

/// Visits the symbols that start from `at_bit` up to `end_bit`, and leaves `at_bit` after the last.
/// Returns kEnd or kInvalid if such a symbol stopped it, else kLiteral.
template <class Visitor>
DEVICE_INLINE Symbol::Kind thread_walk(const BlockCodes& codes, const u32* words, u32& at_bit,
                                       u32 end_bit, Visitor& visitor) {
  // With one way out of the loop, a warp's lanes meet again after every symbol.
  Symbol::Kind stop = Symbol::kLiteral;
  const auto stop_at = [&](Symbol::Kind kind) { stop = kind, end_bit = 0; };
  while (at_bit < end_bit) {
    u32 bits = peek_bits(words, at_bit);
    // A step also takes a literal in front of its symbol, which is 8% faster on an H100. Taking up
    // to three gains less.
    static_assert(LiteralAlphabet::kLookupBits + kMaxMatchLengthBits <= 32);
    const Symbol lead = codes.literals.look_up(bits);
    if (lead.kind() == Symbol::kLiteral && at_bit + lead.total_bits() < end_bit)
      visitor.literal(lead.base()), at_bit += lead.total_bits(), bits >>= lead.total_bits();
    const Symbol symbol = codes.literals.decode(bits, stop_at);
    at_bit += symbol.total_bits();
    if (symbol.is_match()) {
      const u32 distance_bits = peek_bits(words, at_bit);
      const Symbol distance = codes.distances.decode(distance_bits, stop_at);
      at_bit += distance.total_bits();
      visitor.match(symbol.value(bits), distance.value(distance_bits));
    } else if (!symbol.is_rare()) {
      visitor.literal(symbol.base());
    }
  }
  return stop;
}

/// A visitor gets each literal and each match. Neighbouring literals make one part.
struct PieceCounter {
  static constexpr u32 kPart = 1 << 16;
  u32 match_bytes = 0;
  u32 counts = 0;                // The parts above the literals.
  u32 literal_step = kPart + 1;  // What the next literal adds to those.

  DEVICE_INLINE void literal(u32) { counts += literal_step, literal_step = 1; }
  DEVICE_INLINE void match(u32 length, u32) {
    match_bytes += length, counts += kPart, literal_step = kPart + 1;
  }
};

/// Writes the parts that `PieceCounter` counted.
struct PieceWriter {
  PartWriter parts;
  u8* literals;
  u32 literal_count;
  u32 run_begin = literal_count;  // The first literal that is in no part yet.

  DEVICE_INLINE void literal(u32 byte) { literals[literal_count++] = byte; }
  DEVICE_INLINE void match(u32 length, u32 distance) {
    end_run();
    parts.match(distance, length);
  }
  DEVICE_INLINE void end_run() {
    if (literal_count > run_begin) parts.literals(run_begin, literal_count - run_begin);
    run_begin = literal_count;
  }
};

/// How a window ends.
struct Settled {
  u32 pieces;  // Up to the one with the stop, if there is one.
  u32 bits;
  Symbol::Kind stop;
};

/// Fills in the true `shared.pieces` of a staged window that starts at `first_bit`. All threads
/// call; it starts with a barrier and ends with one.
DEVICE_INLINE Settled block_settle_pieces(SymbolShared& shared, const u32* words, u32 first_bit,
                                          u32 count) {
  constexpr u32 kNoEvent = ~0u;
  const u32 share = divide_up(count, kThreads);
  const u32 begin = min(threadIdx.x * share, count), end = min(begin + share, count);
  const auto start_of = [&](u32 piece) { return first_bit + piece * kPieceBits; };
  if (threadIdx.x == 0) shared.pieces[0].entry = 0;
  __syncthreads();

  u32 entry = 0, stops = 0;  // `stops` has a bit for each own piece that holds a stop.
  bool redo = true;
  u32 event;
  for (bool first_round = true;; first_round = false) {
    if (threadIdx.x == 0) shared.first_event = kNoEvent;
    for (u32 piece = begin, at_bit = start_of(begin) + entry; redo && piece < end; piece++) {
      PieceCounter counter;
      const bool stopped = thread_walk(shared.codes, words, at_bit, start_of(piece + 1), counter) !=
                           Symbol::kLiteral;
      // A guessed chain can meet a false stop. It starts afresh in the next piece.
      if (stopped) at_bit = start_of(piece + 1);
      stops = (stops & ~(1u << (piece - begin))) | stopped << (piece - begin);
      Piece* record = shared.pieces + piece;
      record->literals = counter.counts % counter.kPart;
      record->bytes = counter.match_bytes + record->literals;
      record->parts = counter.counts / counter.kPart;
      const u32 next_entry = at_bit - start_of(piece + 1);
      redo = first_round || record[1].entry != next_entry;
      record[1].entry = next_entry;
    }
    __syncthreads();
    redo = begin < end && shared.pieces[begin].entry != entry;
    if (redo) entry = shared.pieces[begin].entry;
    // An even event is a piece to redo, an odd one a stop. A stop with no redo before it is true.
    if (redo || stops)
      atomicMin(&shared.first_event, redo ? 2 * begin : 2 * (begin + __ffs(stops) - 1) + 1);
    __syncthreads();
    event = shared.first_event;
    __syncthreads();
    if (event % 2) break;
  }
  if (event == kNoEvent)
    return {count, count * kPieceBits + shared.pieces[count].entry, Symbol::kLiteral};

  const u32 last = event / 2;
  if (threadIdx.x == 0) {
    PieceCounter counter;
    u32 at_bit = start_of(last) + shared.pieces[last].entry;
    shared.stop = thread_walk(shared.codes, words, at_bit, start_of(last + 1), counter);
    shared.exit_bit = at_bit;
  }
  __syncthreads();
  return {last + 1, shared.exit_bit - first_bit, shared.stop};
}

/// Sizes that one scan adds up, 20 bits apart. kThreads pieces cannot overflow a field.
struct BatchSizes {
  u64 packed;
  static DEVICE_INLINE u64 of(Piece piece) {
    return u64(piece.bytes) << 40 | u64(piece.literals) << 20 | piece.parts;
  }
  DEVICE_INLINE u32 parts() const { return packed & low_bits(20); }
  DEVICE_INLINE u32 literals() const { return packed >> 20 & low_bits(20); }
  DEVICE_INLINE u32 bytes() const { return packed >> 40; }
};

/// Executes settled pieces from `first`, as many as fit in a batch, and moves `first` past them.
/// The batch's literals are kept right after its parts.
template <class Sink>
DEVICE_INLINE Fault block_execute_pieces(SymbolShared& shared, Bytes in, u64 cursor, u32& first,
                                         u32 count, Sink& sink) {
  auto& staged = sink.shared.template in_place_of_cells<StagedPieces<kThreads>>();
  const u32 first_bit =
      staged.block_load(in, cursor + first * kPieceBits, min(count - first, kThreads));
  const bool exists = first + threadIdx.x < count;
  const Piece piece = exists ? shared.pieces[first + threadIdx.x] : Piece{};
  const BatchSizes before = {block_scan(shared.partials, BatchSizes::of(piece)).before};
  const BatchSizes after = {before.packed + BatchSizes::of(piece)};
  const bool fits =
      exists && after.parts() * sizeof(Part) + after.literals() <= sizeof(sink.shared.parts);
  const u32 taken = __syncthreads_count(fits);
  if (threadIdx.x == taken - 1) shared.batch_total = after.packed;
  __syncthreads();
  const BatchSizes total = {shared.batch_total};
  TRY(sink.reserve(total.bytes()));

  u8* literals = reinterpret_cast<u8*>(sink.shared.parts + total.parts());
  PieceWriter writer = {sink.writer(before.parts(), before.bytes()), literals, before.literals()};
  const u32 start = first_bit + threadIdx.x * kPieceBits;
  u32 at_bit = start + piece.entry;
  if (fits) thread_walk(shared.codes, staged.words(), at_bit, start + kPieceBits, writer);
  writer.end_run();
  TRY(block_agree(writer.parts.fault()));
  sink.block_execute(total.parts(), total.bytes(), literals);
  first += taken;
  return Fault::None;
}

/// Decodes from `cursor` to the end of the block. `expected_pieces` carries the size of one block
/// to the next, because work beyond a block's end is wasted.
template <class Sink>
DEVICE_INLINE Fault block_decode_symbols(SymbolShared& shared, DeflateMemory& executor, Bytes in,
                                         u64& cursor, u32& expected_pieces, Sink& sink) {
  const u64 end_bit = u64(in.size) * 8;
  for (u32 done = 0;;) {
    if (cursor >= end_bit) return Fault::Truncated;
    const u32 hoped = expected_pieces + expected_pieces / 8 + 2;
    const u32 wanted = max(hoped - min(hoped, done), done / 4 + 2);
    const u32 count = min(u64(min(wanted, kMaxPieces)), divide_up(end_bit - cursor, kPieceBits));
    auto& staged = executor.in_place_of_both<StagedPieces<kMaxPieces>>();
    const u32 first_bit = staged.block_load(in, cursor, count);
    const Settled settled = block_settle_pieces(shared, staged.words(), first_bit, count);
    if (cursor + settled.bits > end_bit) return Fault::Truncated;
    if (settled.stop == Symbol::kInvalid) return Fault::BadBitstream;

    if constexpr (Sink::kWrites) {
      for (u32 first = 0; first < settled.pieces;)
        TRY(block_execute_pieces(shared, in, cursor, first, settled.pieces, sink));
    } else {
      u64 bytes = 0;
      for (u32 piece = threadIdx.x; piece < settled.pieces; piece += kThreads)
        bytes += shared.pieces[piece].bytes;
      bytes = block_scan(shared.partials, bytes).total;
      TRY(sink.reserve(bytes));
      sink.position += bytes;
    }
    cursor += settled.bits;
    done += settled.pieces;
    if (settled.stop == Symbol::kEnd) {
      expected_pieces = done;
      return Fault::None;
    }
  }
}
