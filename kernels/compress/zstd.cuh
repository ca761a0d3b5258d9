// Compresses a chunk to one zstd block (RFC 8878, 3.1.1.2) that takes nothing from earlier blocks:
// no matches, no repeat offsets and no tables.
#pragma once

#include "compress/zstd_literals.cuh"
#include "compress/zstd_sequences.cuh"

union ZstdCompressorShared {
  FinderShared<ZstdSearch> finder;
  struct {
    LiteralsEncoder literals;
    SequencesEncoder sequences;
  } sections;
};

/// Writes the block for `in` at byte `at` of an aligned slot, with a workspace as for `block_list`.
/// Of a raw block, it writes only the header. The bytes before `at` may be cleared. All threads
/// call and get the result, and a barrier has to pass before the slot is read or `shared` is
/// reused.
DEVICE_INLINE Coded block_compress_zstd(ZstdCompressorShared& shared, Bytes in, bool is_last,
                                        u8* slot, u32 at, u8* workspace) {
  constexpr u32 kHeadBytes = 3;
  const auto header = [&](ZstdBlockKind kind, u32 bytes) {
    return is_last | u32(kind) << 1 | bytes << 3;
  };
  const Listing listing = block_list(shared.finder, in, workspace);
  LiteralsEncoder& literals = shared.sections.literals;
  SequencesEncoder& sequences = shared.sections.sequences;
  literals.counts[threadIdx.x] = 0;
  if (threadIdx.x < kAlphabets * kMaxFseSymbols)
    sequences.counts[threadIdx.x / kMaxFseSymbols][threadIdx.x % kMaxFseSymbols] = 0;
  __syncthreads();
  block_count_literals(listing, literals.counts);
  sequences.block_code(listing);
  __syncthreads();

  const LiteralsType type = literals.block_build(listing.literal_count);
  if (warp_id() < kAlphabets && listing.sequence_count > 0)
    sequences.warp_build(warp_id(), listing.sequence_count);
  if (warp_id() == kAlphabets && type == LiteralsType::Compressed) literals.warp_describe_tree();
  __syncthreads();

  const LiteralsPlan literals_plan = literals.block_plan(type, listing);
  const SequencesPlan sequences_plan = sequences.block_plan(listing);
  const u32 bytes = literals_plan.bytes + sequences_plan.bytes;
  const u32 content = at + kHeadBytes;
  if (bytes >= in.size) {
    if (threadIdx.x < kHeadBytes)
      slot[at + threadIdx.x] = header(ZstdBlockKind::Raw, in.size) >> 8 * threadIdx.x;
    return {content, 0};
  }
  u32* words = block_clear_slot(slot, content + bytes);
  literals.block_put(literals_plan, listing, words, content);
  sequences.block_put(sequences_plan, listing, words, content + literals_plan.bytes);
  if (threadIdx.x == 0) put_field(words, 8 * at, header(ZstdBlockKind::Compressed, bytes));
  return {content + bytes, in.size};
}
