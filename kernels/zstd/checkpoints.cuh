// The one serial step of a zstd block: FSE states never fall into step from a guess, so a lane
// walks them from start to end. It decodes no values, and only saves its state every few sequences.
#pragma once

#include "lz/spans.cuh"
#include "zstd/backward_streams.cuh"
#include "zstd/sequence_tables.cuh"

// Their tables fill the shared memory.
constexpr u32 kSequenceJobs = 16;

struct CheckpointShared {
  using Streams = BackwardStreams<kSequenceJobs, 512>;
  // Lanes stop together after this many, so that a sparse stream does not hold up the fetch.
  static constexpr u32 kCheckpointsPerFetch = 8;

  // An entry is a rank, below the count of all bits that its state consumes.
  SequenceTables<u16> tables[kSequenceJobs];
  Streams streams;
  FseScratch scratch[kWarps];
  bool failed[kSequenceJobs][kAlphabets];
};

struct StateWalker {
  const u16 *literals_table, *offset_table, *match_table;
  States logs;
  States states;
  i32 bits_left;
  u32 last_update_bits;

  /// Passes one sequence. `words` starts at the stream's bit `base_bit`. The walk is bound by this
  /// function's latency; loading the bits ahead, beside the entries, was a quarter slower on an
  /// H100.
  DEVICE_INLINE void step(const u32* words, i32 base_bit) {
    const States entries = {literals_table[states.literals], offset_table[states.offset],
                            match_table[states.match]};
    bits_left -= (entries.literals >> kRankBits) + (entries.offset >> kRankBits) +
                 (entries.match >> kRankBits);
    const u32 mask = low_bits(kRankBits);
    const States ranks = {entries.literals & mask, entries.offset & mask, entries.match & mask};
    const States counts = {transition_bits(ranks.literals, logs.literals),
                           transition_bits(ranks.offset, logs.offset),
                           transition_bits(ranks.match, logs.match)};
    states = States::after(ranks, counts, peek_bits(words, bits_left - base_bit));
    last_update_bits = counts.literals + counts.offset + counts.match;
  }
};

/// Starts a walker on `block`. Its stream is taken to start at the modes byte, as the executor
/// takes it; `end_bit` is where the bitstream proper starts, and the walk must end.
DEVICE_INLINE bool thread_start_walk(StateWalker& walker, const SequenceTables<u16>& tables,
                                     Bytes stream, i32& end_bit) {
  u32 at = 0;
  Distribution unused;
  if (!read_table_descriptions(stream, at, kAlphabets - 1, unused)) return false;
  end_bit = 8 * at;
  const States logs = {tables.accuracy_logs[kLiteralLengths], tables.accuracy_logs[kOffsets],
                       tables.accuracy_logs[kMatchLengths]};
  const i32 bits_left = stream_bits(stream) - (logs.literals + logs.offset + logs.match);
  if (bits_left < end_bit) return false;
  // The first states are read in another order than the updates.
  const auto first_state = [&](u32 skip, u32 log) {
    return next_state(1, log, stream.bits(bits_left + skip));
  };
  walker = {tables.by_state(kLiteralLengths),
            tables.by_state(kOffsets),
            tables.by_state(kMatchLengths),
            logs,
            {first_state(logs.match + logs.offset, logs.literals),
             first_state(logs.match, logs.offset), first_state(0, logs.match)},
            bits_left};
  return true;
}

DEVICE_INLINE Bytes sequence_stream(const CodecBuffer& buffer, const ZstdBlock& block) {
  return {global(buffer.input) + block.own_modes_at, block.end - block.own_modes_at};
}

/// Saves the checkpoints of `job(0)` to `job(count - 1)`, and reports faults to their buffers. A
/// job with no sequences is passed over. All threads call; a barrier comes last.
template <class Job>
DEVICE_INLINE void block_save_checkpoints(CheckpointShared& shared, const CodecBuffer* buffers,
                                          u32 count, Job job) {
  for (u32 task = warp_id(); task < count * kAlphabets; task += kWarps) {
    const u32 index = task / kAlphabets, alphabet = task % kAlphabets;
    const ZstdBlock& block = job(index);
    if (block.sequence_count == 0) continue;
    const bool built = shared.tables[index].warp_build(
        shared.scratch[warp_id()], input_of(buffers[block.buffer]), block, alphabet,
        [](CodeValue value, u32 rank, u32 log) {
          return (value.extra_bits + transition_bits(rank, log)) << kRankBits | rank;
        });
    if (lane_id() == 0) shared.failed[index][alphabet] = !built;
  }
  __syncthreads();

  const u32 index = threadIdx.x;
  StateWalker walker = {};
  Bytes stream = {};
  Checkpoint* checkpoint = nullptr;
  u32* fault = nullptr;
  u32 left = index < count ? job(index).sequence_count : 0;
  i32 end_bit = 0;
  if (left > 0) {
    const CodecBuffer& buffer = buffers[job(index).buffer];
    stream = sequence_stream(buffer, job(index));
    checkpoint = Workspace::of(buffer).checkpoints + job(index).first_checkpoint;
    fault = &buffer.outcome->fault;
    const bool* failed = shared.failed[index];
    if (failed[0] || failed[1] || failed[2])
      report(*fault, Fault::BadCodeTable), left = 0;
    else if (!thread_start_walk(walker, shared.tables[index], stream, end_bit))
      report(*fault, Fault::BadBitstream), left = 0;
  }

  for (;;) {
    i32 base_bit = 0;
    if (index < kSequenceJobs)
      base_bit = shared.streams.thread_request(index, left ? stream : Bytes{}, walker.bits_left);
    if (!__syncthreads_or(left > 0)) break;
    shared.streams.block_fetch();
    __syncthreads();
    for (u32 i = 0; i < shared.kCheckpointsPerFetch && left > 0; i++) {
      if (walker.bits_left - base_bit < i32(kZstdCheckpointSequences * kMaxSequenceBits)) break;
      *checkpoint++ = {u32(walker.bits_left), walker.states.pack()};
      const u32* words = shared.streams.words[index];
      if (left >= kZstdCheckpointSequences) {
#pragma unroll
        for (u32 step = 0; step < kZstdCheckpointSequences; step++) walker.step(words, base_bit);
        left -= kZstdCheckpointSequences;
      } else {
        for (; left > 0; left--) walker.step(words, base_bit);
      }
      // The last sequence does not update the states.
      const bool valid = left ? walker.bits_left >= end_bit
                              : walker.bits_left + i32(walker.last_update_bits) == end_bit;
      if (!valid) report(*fault, Fault::BadBitstream), left = 0;
    }
    __syncwarp();
  }
}
