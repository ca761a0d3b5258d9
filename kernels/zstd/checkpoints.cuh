// The one serial step of a zstd block: FSE states never fall into step from a guess, so a lane
// walks them from start to end. It decodes no values, and only saves its state every few sequences.
#pragma once

#include "lz/spans.cuh"
#include "zstd/sequence_reader.cuh"

// Their tables fill the shared memory.
constexpr u32 kSequenceJobs = 18;

struct CheckpointShared {
  using Streams = BackwardStreams<kSequenceJobs, 512>;
  // Lanes stop together after this many steps, so that a sparse stream does not hold up the fetch.
  static constexpr u32 kStepsPerFetch = 16;

  SequenceTables<WalkEntry> tables[kSequenceJobs];
  union {
    FseScratch scratch[kWarps];
    Streams streams;
  };
  bool failed[kSequenceJobs][kAlphabets];
};

DEVICE_INLINE Bytes sequence_stream(const CodecBuffer& buffer, const ZstdBlock& block) {
  return {global(buffer.input) + block.own_modes_at, block.end - block.own_modes_at};
}

/// One lane's way through the sequences of a block.
struct Walk {
  StateWalker walker;
  // The stream starts at the modes byte, as the executor takes it. The bitstream proper starts at
  // `end_bit`, where the walk must end.
  Bytes stream;
  i32 bits_left;
  i32 end_bit;
  Checkpoint* checkpoint;
  u32 spacing;
  u32 done;
  u32 left;

  DEVICE_INLINE Fault start(const SequenceTables<WalkEntry>& tables, const u32* words,
                            const CodecBuffer& buffer, const ZstdBlock& block) {
    stream = sequence_stream(buffer, block);
    u32 at = 0;
    Distribution unused;
    if (!read_table_descriptions(stream, at, kAlphabets - 1, unused)) return Fault::BadBitstream;
    const States logs = {tables.accuracy_logs[kLiteralLengths], tables.accuracy_logs[kOffsets],
                         tables.accuracy_logs[kMatchLengths]};
    end_bit = 8 * at;
    bits_left = stream_bits(stream) - (logs.literals + logs.offset + logs.match);
    if (bits_left < end_bit) return Fault::BadBitstream;
    // The first states are read in another order than the updates.
    const auto first_state = [&](u32 skip, u32 log) {
      return next_state(1, log, stream.bits(bits_left + skip));
    };
    walker = {tables.by_state(kLiteralLengths), tables.by_state(kOffsets),
              tables.by_state(kMatchLengths), words, logs};
    walker.states = {first_state(logs.match + logs.offset, logs.literals),
                     first_state(logs.match, logs.offset), first_state(0, logs.match)};
    checkpoint = Workspace::of(buffer).checkpoints + block.first_checkpoint;
    spacing = block.checkpoint_sequences, left = block.sequence_count;
    return Fault::None;
  }

  /// Passes one thread's sequences, whose bits are staged from the stream's bit `base_bit`.
  DEVICE_INLINE Fault step(i32 base_bit) {
    const States states = walker.states;
    if ((done & (spacing - 1)) == 0) *checkpoint++ = {u32(bits_left), states.pack()};
    walker.at_bit = bits_left - base_bit;
    u32 longest = 0;
#pragma unroll
    for (u32 i = 0; i < kSequencesPerThread; i++) longest = max(longest, walker.step<true>());
    const u32 count = min(left, kSequencesPerThread);
    if (longest > kBackwardWindowBits || count == left) {
      walker.states = states, walker.at_bit = bits_left - base_bit;
#pragma unroll 1
      for (u32 i = 0; i < count; i++) walker.step<false>();
    }
    done += count, left -= count;
    // The last sequence does not update the states.
    bits_left = base_bit + walker.at_bit + (left ? 0 : walker.state_bits);
    return unless(left ? bits_left >= end_bit : bits_left == end_bit, Fault::BadBitstream);
  }
};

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
        shared.scratch[warp_id()], input_of(buffers[block.buffer]), block, alphabet);
    if (lane_id() == 0) shared.failed[index][alphabet] = !built;
  }
  __syncthreads();

  const u32 index = threadIdx.x;
  Walk walk = {};
  Fault fault = Fault::None;
  if (index < count && job(index).sequence_count > 0) {
    const bool* failed = shared.failed[index];
    fault = failed[0] || failed[1] || failed[2]
                ? Fault::BadCodeTable
                : walk.start(shared.tables[index], shared.streams.words[index],
                             buffers[job(index).buffer], job(index));
  }
  for (;;) {
    i32 base_bit = 0;
    if (index < kSequenceJobs)
      base_bit =
          shared.streams.thread_request(index, walk.left ? walk.stream : Bytes{}, walk.bits_left);
    if (!__syncthreads_or(walk.left > 0)) break;
    shared.streams.block_fetch();
    __syncthreads();
    const i32 lowest_bit = base_bit + reach_bits(kSequencesPerThread);
    for (u32 i = 0; i < shared.kStepsPerFetch && walk.left > 0 && walk.bits_left >= lowest_bit; i++)
      if ((fault = walk.step(base_bit)) != Fault::None) walk.left = 0;
    __syncwarp();
  }
  if (fault != Fault::None) report(buffers[job(index).buffer].outcome->fault, fault);
  __syncthreads();
}
