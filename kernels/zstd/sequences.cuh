// Decodes a zstd block's sequences from its checkpoints, in parallel, and hands them to a sink.
#pragma once

#include "zstd/checkpoints.cuh"
#include "zstd/repeats.cuh"

constexpr u32 kSequencesPerThread = kPartsPerThread / 2;
constexpr u32 kThreadsPerCheckpoint = kZstdCheckpointSequences / kSequencesPerThread;
constexpr u32 kStagedSequenceBytes = kCellStorageBytes;

struct StagedSequences {
  uint4 vectors[kStagedSequenceBytes / kVectorBytes];
};

/// What a run of sequences adds up to.
struct Progress {
  // A length is below 2^18, so the sums of a batch cannot wrap.
  u32 literals;
  u32 bytes;
  u32 parts;
  Repeats repeats;

  static DEVICE_INLINE Progress none() { return {0, 0, 0, Repeats::unknown()}; }
};

struct JoinProgress {
  DEVICE_INLINE Progress operator()(const Progress& earlier, const Progress& later) const {
    return {earlier.literals + later.literals, earlier.bytes + later.bytes,
            earlier.parts + later.parts, earlier.repeats.then(later.repeats)};
  }
};

struct SequenceShared {
  ExecutorShared executor;
  // An entry is a baseline, above the count of extra bits, above a rank.
  SequenceTables<u32> tables;
  Progress partials[kWarps];
};

struct Sequence {
  u32 literal_count;
  u32 match_length;
  u32 offset;
};

struct SequenceDecoder {
  static constexpr u32 kExtraShift = kRankBits, kBaselineShift = kExtraShift + 5;

  const SequenceTables<u32>& tables;
  const u32* words;
  u32 at_bit;
  States states;

  static DEVICE_INLINE u32 describe(CodeValue value, u32 rank, u32) {
    return value.baseline << kBaselineShift | value.extra_bits << kExtraShift | rank;
  }
  static DEVICE_INLINE u32 extra_bits(u32 entry) { return entry >> kExtraShift & 31; }

  /// The next sequence, with its `Offset_Value` as the offset.
  DEVICE_INLINE Sequence next() {
    const States entries = {tables.by_state(kLiteralLengths)[states.literals],
                            tables.by_state(kOffsets)[states.offset],
                            tables.by_state(kMatchLengths)[states.match]};
    const States extra = {extra_bits(entries.literals), extra_bits(entries.offset),
                          extra_bits(entries.match)};
    at_bit -= extra.offset;
    const u32 offset = next_state(1, extra.offset, peek_bits(words, at_bit));
    at_bit -= extra.match + extra.literals;
    const u32 lengths = peek_bits(words, at_bit);

    const u32 mask = low_bits(kRankBits);
    const States ranks = {entries.literals & mask, entries.offset & mask, entries.match & mask};
    const States counts = {transition_bits(ranks.literals, tables.accuracy_logs[kLiteralLengths]),
                           transition_bits(ranks.offset, tables.accuracy_logs[kOffsets]),
                           transition_bits(ranks.match, tables.accuracy_logs[kMatchLengths])};
    at_bit -= counts.literals + counts.offset + counts.match;
    states = States::after(ranks, counts, peek_bits(words, at_bit));
    return {(entries.literals >> kBaselineShift) + (lengths & low_bits(extra.literals)),
            (entries.match >> kBaselineShift) + (lengths >> extra.literals & low_bits(extra.match)),
            offset};
  }
};

/// A compressed block on its way through a sink. Every thread holds the same state.
struct BlockDecoder {
  SequenceShared& shared;
  const ZstdBlock& block;
  Bytes stream;
  const Checkpoint* checkpoints;
  const u8* literals;
  u32 sequences_done = 0;
  u32 literals_done = 0;

  /// The walk has built these same tables, so they are valid. A barrier comes last.
  DEVICE_INLINE void block_build_tables(Bytes in) const {
    FseScratch* scratch = shared.executor.in_place_of_parts<FseScratch[kAlphabets]>();
    if (warp_id() < kAlphabets)
      shared.tables.warp_build(scratch[warp_id()], in, block, warp_id(), SequenceDecoder::describe);
    __syncthreads();
  }

  /// Stages the bits of as many checkpoints as fit, and starts this thread's decoder on them.
  /// Returns the number of sequences in the batch. A barrier comes last.
  DEVICE_INLINE u32 block_start_batch(SequenceDecoder& decoder) const {
    const u32 left = block.sequence_count - sequences_done;
    const Checkpoint* batch = checkpoints + sequences_done / kZstdCheckpointSequences;
    const u32 in_batch =
        min(divide_up(left, kZstdCheckpointSequences), kThreads / kThreadsPerCheckpoint);
    const u32 mine = threadIdx.x / kThreadsPerCheckpoint;
    const Checkpoint checkpoint = batch[min(mine, in_batch - 1)];

    // Stage from the lowest bit that the last checkpoint can reach up to a word above the first.
    constexpr i32 kReachBits = kZstdCheckpointSequences * kMaxSequenceBits;
    const i32 top = stream.align_down(batch[0].bits_left / 8 + 2 * kVectorBytes);
    const i32 lowest = stream.align_down((i32(batch[in_batch - 1].bits_left) - kReachBits) >> 3);
    const i32 base = max(lowest, top - i32(kStagedSequenceBytes));
    block_stage(shared.executor.in_place_of_cells<StagedSequences>().vectors, stream, base,
                top - base);
    decoder.at_bit = checkpoint.bits_left - 8 * base;
    decoder.states = States::unpack(checkpoint.states);
    const u32 threads = __syncthreads_count(mine < in_batch && i32(decoder.at_bit) >= kReachBits);
    return min(left, threads * kSequencesPerThread);
  }

  template <class Sink>
  DEVICE_INLINE Fault block_decode_batch(Repeats& repeats, Sink& sink) {
    SequenceDecoder decoder = {shared.tables,
                               &shared.executor.in_place_of_cells<StagedSequences>().vectors[0].x};
    const u32 count = block_start_batch(decoder);
    const u32 mine = count - min(count, threadIdx.x * kSequencesPerThread);
    // Threads that share a checkpoint pass over each other's sequences.
    const u32 skipped = mine ? threadIdx.x % kThreadsPerCheckpoint * kSequencesPerThread : 0;
#pragma unroll 2
    for (u32 i = 0; i < skipped; i++) decoder.next();

    Sequence sequences[kSequencesPerThread];
    Progress progress = Progress::none();
#pragma unroll
    for (u32 i = 0; i < kSequencesPerThread; i++) {
      if (i >= mine) break;
      Sequence& sequence = sequences[i] = decoder.next();
      sequence.offset = progress.repeats.take(sequence.offset, sequence.literal_count > 0);
      progress.literals += sequence.literal_count;
      progress.bytes += sequence.literal_count + sequence.match_length;
      progress.parts += 1 + (sequence.literal_count > 0);
    }
    const auto [before, total] =
        block_scan(shared.partials, progress, Progress::none(), JoinProgress{});
    if (total.bytes > kZstdBlockBytes || total.literals > block.literal_count - literals_done)
      return Fault::Corrupt;
    TRY(sink.reserve(total.bytes));

    if constexpr (Sink::kWrites) {
      const Repeats mine_at_start = repeats.then(before.repeats);
      PartWriter writer = sink.writer(before.parts, before.bytes);
      u32 literal = literals_done + before.literals;
#pragma unroll
      for (u32 i = 0; i < kSequencesPerThread; i++) {
        if (i >= mine) break;
        if (sequences[i].literal_count) writer.literals(literal, sequences[i].literal_count);
        literal += sequences[i].literal_count;
        writer.match(mine_at_start.fill_in(sequences[i].offset), sequences[i].match_length);
      }
      TRY(block_agree(writer.fault()));
      sink.block_execute(total.parts, total.bytes, literals);
    } else {
      sink.position += total.bytes;
    }
    repeats = repeats.then(total.repeats);
    sequences_done += count;
    literals_done += total.literals;
    return Fault::None;
  }
};

template <class Sink>
DEVICE_INLINE Fault block_put_run(Sink& sink, const u8* byte, u32 count) {
  TRY(sink.reserve(count));
  if constexpr (Sink::kWrites) {
    if (threadIdx.x == 0) {
      PartWriter writer = sink.writer(0, 0);
      writer.literals(0, 1);
      writer.match(1, count - 1);
    }
    __syncthreads();
    sink.block_execute(count > 1 ? 2 : 1, count, byte);
  } else {
    sink.position += count;
  }
  return Fault::None;
}

/// Decodes one prepared block of any kind. All threads call, and get the same `repeats`.
template <class Sink>
DEVICE_INLINE Fault block_decode(SequenceShared& shared, const CodecBuffer& buffer,
                                 const ZstdBlock& block, Repeats& repeats, Sink& sink) {
  const u8* literals = parks_literals(block) ? global(buffer.output) + block.parked_at
                                             : global(buffer.input) + block.literals_at;
  if (block.kind == ZstdBlockKind::Rle) return block_put_run(sink, literals, block.literal_count);
  BlockDecoder decoder = {shared, block, sequence_stream(buffer, block),
                          Workspace::of(buffer).checkpoints + block.first_checkpoint, literals};
  if (block.sequence_count > 0) decoder.block_build_tables(input_of(buffer));
  while (decoder.sequences_done < block.sequence_count)
    TRY(decoder.block_decode_batch(repeats, sink));
  return block_put_literals(sink, literals + decoder.literals_done,
                            block.literal_count - decoder.literals_done);
}
