// Decodes a zstd block's sequences from its checkpoints, in parallel, and hands them to a sink.
#pragma once

#include "zstd/checkpoints.cuh"
#include "zstd/repeats.cuh"

static_assert(2 * kSequencesPerThread <= kPartsPerThread);
constexpr u32 kStagedSequenceBytes = ExecutorShared::kCellStorageBytes;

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

/// What does not change while a block is decoded. In registers it would crowd out the sequences.
struct OpenBlock {
  Bytes stream;
  const Checkpoint* checkpoints;
  const u8* literals;
  u32 sequence_count;
  u32 literal_count;
  bool shares_checkpoints;
};

struct SequenceShared {
  ExecutorShared executor;
  SequenceTables<SequenceEntry> tables;
  OpenBlock block;
  Progress partials[kWarps];
};

DEVICE_INLINE const u8* literals_of(const CodecBuffer& buffer, const ZstdBlock& block) {
  return parks_literals(block) ? global(buffer.output) + block.parked_at
                               : global(buffer.input) + block.literals_at;
}

/// A compressed block on its way through a sink. Every thread holds the same state.
struct BlockDecoder {
  SequenceShared& shared;
  u32 sequences_done = 0;
  u32 literals_done = 0;

  /// The walk has built these same tables, so they are valid. A barrier comes last.
  DEVICE_INLINE void block_open(const CodecBuffer& buffer, const ZstdBlock& block) const {
    FseScratch* scratch = shared.executor.in_place_of_parts<FseScratch[kAlphabets]>();
    __syncthreads();
    if (warp_id() < kAlphabets)
      shared.tables.warp_build(scratch[warp_id()], input_of(buffer), block, warp_id());
    if (threadIdx.x == kThreads - 1)
      shared.block = {sequence_stream(buffer, block),
                      Workspace::of(buffer).checkpoints + block.first_checkpoint,
                      literals_of(buffer, block),
                      block.sequence_count,
                      block.literal_count,
                      block.checkpoint_sequences > kSequencesPerThread};
    __syncthreads();
  }

  /// Stages the bits of as many checkpoints as fit, and starts this thread's reader on them.
  /// Returns the number of sequences in the batch. A barrier comes last.
  DEVICE_INLINE u32 block_start_batch(SequenceReader& reader) const {
    const OpenBlock& block = shared.block;
    const Bytes stream = {global(block.stream.data), block.stream.size};
    const u32 left = block.sequence_count - sequences_done;
    const bool are_shared = block.shares_checkpoints;
    const Checkpoint* batch =
        global(block.checkpoints) + (sequences_done / kSequencesPerThread >> are_shared);
    const u32 in_batch =
        (min(divide_up(left, kSequencesPerThread), kThreads) + are_shared) >> are_shared;
    const u32 mine = threadIdx.x >> are_shared;
    const Checkpoint checkpoint = batch[min(mine, in_batch - 1)];

    // Stage from the lowest bit that the last checkpoint can reach up to a word above the first.
    constexpr i32 kReachBits = reach_bits(kZstdCheckpointSequences);
    const i32 top = stream.align_down(batch[0].bits_left / 8 + 2 * kVectorBytes);
    const i32 lowest = stream.align_down((i32(batch[in_batch - 1].bits_left) - kReachBits) >> 3);
    const i32 base = max(lowest, top - i32(kStagedSequenceBytes));
    block_stage(shared.executor.in_place_of_cells<StagedSequences>().vectors, stream, base,
                top - base);
    reader.at_bit = checkpoint.bits_left - 8 * base;
    reader.states = States::unpack(checkpoint.states);
    const u32 threads = __syncthreads_count(mine < in_batch && i32(reader.at_bit) >= kReachBits);
    // The second thread of a checkpoint passes over the sequences of the first.
    if (are_shared && threadIdx.x % 2 && threadIdx.x < threads) {
#pragma unroll 1
      for (u32 i = 0; i < kSequencesPerThread; i++) reader.next();
    }
    return min(left, threads * kSequencesPerThread);
  }

  template <class Sink>
  DEVICE_INLINE Fault block_decode_batch(Repeats& repeats, Sink& sink) {
    SequenceReader reader = SequenceReader::over(
        shared.tables, &shared.executor.in_place_of_cells<StagedSequences>().vectors[0].x);
    const u32 count = block_start_batch(reader);
    const u32 mine = count - min(count, threadIdx.x * kSequencesPerThread);

    // Loops that `break` instead would put this array in local memory.
    Sequence sequences[kSequencesPerThread] = {};
    Progress progress = Progress::none();
#pragma unroll
    for (u32 i = 0; i < kSequencesPerThread; i++) {
      if (i >= mine) continue;
      Sequence sequence = reader.next();
      sequence.offset = progress.repeats.take(sequence.offset, sequence.literal_count > 0);
      progress.literals += sequence.literal_count;
      progress.bytes += sequence.literal_count + sequence.match_length;
      progress.parts += 1 + (sequence.literal_count > 0);
      sequences[i] = sequence;
    }
    const auto [before, total] =
        block_scan(shared.partials, progress, Progress::none(), JoinProgress{});
    if (total.bytes > kZstdBlockBytes ||
        total.literals > shared.block.literal_count - literals_done)
      return Fault::Corrupt;
    TRY(sink.reserve(total.bytes));
    const Repeats mine_at_start = repeats.then(before.repeats);
    u32 literal = literals_done + before.literals;
    repeats = repeats.then(total.repeats);
    sequences_done += count;
    literals_done += total.literals;

    if constexpr (Sink::kWrites) {
      PartWriter writer = sink.writer(before.parts, before.bytes);
#pragma unroll
      for (u32 i = 0; i < kSequencesPerThread; i++) {
        if (i >= mine) continue;
        if (sequences[i].literal_count) writer.literals(literal, sequences[i].literal_count);
        literal += sequences[i].literal_count;
        writer.match(mine_at_start.fill_in(sequences[i].offset), sequences[i].match_length);
      }
      TRY(block_agree(writer.fault()));
      sink.block_execute(total.parts, total.bytes, global(shared.block.literals));
    } else {
      sink.position += total.bytes;
    }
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
  if (block.kind == ZstdBlockKind::Rle)
    return block_put_run(sink, literals_of(buffer, block), block.literal_count);
  BlockDecoder decoder = {shared};
  if (block.sequence_count > 0) {
    decoder.block_open(buffer, block);
    while (decoder.sequences_done < shared.block.sequence_count)
      TRY(decoder.block_decode_batch(repeats, sink));
  }
  return block_put_literals(sink, literals_of(buffer, block) + decoder.literals_done,
                            block.literal_count - decoder.literals_done);
}
