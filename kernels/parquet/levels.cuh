// The definition levels of a flat column: one bit a row, which says whether it has a value.
#pragma once

#include "parquet/body.cuh"
#include "parquet/runs.cuh"

union LevelShared {
  RecordShared records;
  u32 levels[kWarps][kTileRows];
  u32 partials[kWarps];
};

/// Most pages of a nullable column are one run of ones.
DEVICE_INLINE bool is_all_present(Bytes levels, u32 slots) {
  const Run run = RunFormat{1}.parse(levels.word(0), levels.word(1));
  return !run.is_packed && run.values >= slots && levels.byte(run.header_bytes) == 1;
}

/// Whether `mark_large_levels` and `expand_large_levels` come before `index_pages`.
DEVICE_INLINE bool has_large_levels(const PageTask& page) {
  return page.slots > kLargePageRows &&
         (page.level_layout == LevelLayout::Prefixed || page.level_layout == LevelLayout::Separate);
}

/// Sets the validity bits of the tile at `first`, from marked runs. Returns this lane's verdict.
DEVICE_INLINE bool warp_expand_levels(u32 (&tile)[kTileRows], const PageTask& page,
                                      const u8* levels, u32 first) {
  const u32 count = min(page.slots - first, kTileRows);
  const u32 largest = warp_decode_runs(levels, 1, page.marks, first, count, tile);
  for (u32 row = 0; row < count; row += kWarpLanes) {
    const u32 bits = __ballot_sync(kFullWarp, row + lane_id() < count && tile[row + lane_id()]);
    if (lane_id() == 0) page.validity[(first + row) / 32].bits = bits;
  }
  __syncwarp();
  return largest <= 1;
}

DEVICE_INLINE Fault block_mark_levels(LevelShared& shared, const PageTask& page, Bytes levels) {
  return unless(block_mark_runs(shared.records, levels, 1, page.slots, page.marks) == Fault::None,
                Fault::BadLevels);
}

DEVICE_INLINE Fault block_expand_levels(LevelShared& shared, const PageTask& page, Bytes levels) {
  TRY(block_mark_levels(shared, page, levels));
  bool in_range = true;
  for (u32 first = warp_id() * kTileRows; first < page.slots; first += kWarps * kTileRows)
    in_range &= warp_expand_levels(shared.levels[warp_id()], page, levels.data, first);
  return block_agree(unless(in_range, Fault::BadLevels));
}

/// Ranks the validity words, and returns the number of values. Two empty words follow them, so that
/// any row, and the end, can read a pair. All threads call.
DEVICE_INLINE u32 block_rank_words(LevelShared& shared, const PageTask& page) {
  const u32 words = divide_up(page.slots, 32), step = page.slots > kLargePageRows ? 16 : 1;
  ValidityWord* validity = global(page.validity);
  const auto ones = [&](u32 i) { return i < words ? __popc(validity[i].bits) : 0; };
  return block_prefix_sums(
      shared.partials, divide_up(words + 2, step),
      [&](u32 share) {
        u32 sum = 0;
#pragma unroll 8
        for (u32 i = 0; i < step; i++) sum += ones(share * step + i);
        return sum;
      },
      [&](u32 share, u32 rank) {
        for (u32 i = share * step; i < min((share + 1) * step, words + 2); rank += ones(i++)) {
          validity[i].rank = rank;
          if (i >= words) validity[i].bits = 0;
        }
      });
}

/// `BIT_PACKED` fills each byte from its top bit, and a bitmap from its bottom one.
DEVICE_INLINE void block_copy_packed_levels(const PageTask& page, Bytes levels) {
  const bool is_from_top = page.level_layout == LevelLayout::BitPacked;
  for (u32 word = threadIdx.x; word * 32 < page.slots; word += kThreads) {
    const u32 bits = is_from_top ? __brev(levels.big_endian_word(4 * word)) : levels.word(4 * word);
    page.validity[word].bits = bits & low_bits(min(page.slots - word * 32, 32u));
  }
}

/// Counts the page's values, and fills in its validity if any row has none. All threads call.
DEVICE_INLINE Fault block_index_levels(LevelShared& shared, const PageTask& page, Bytes& body,
                                       u32& count) {
  count = page.slots;
  if (page.level_layout == LevelLayout::Absent) return Fault::None;
  Bytes levels = {global(page.levels), page.levels_bytes};
  TRY(cut_levels(page.level_layout, page.slots, body, levels));
  if (is_bit_packed(page.level_layout)) {
    block_copy_packed_levels(page, levels);
    __syncthreads();
  } else if (page.level_layout != LevelLayout::Expanded) {
    if (is_all_present(levels, page.slots)) return Fault::None;
    if (!has_large_levels(page)) TRY(block_expand_levels(shared, page, levels));
  }
  count = block_rank_words(shared, page);
  return Fault::None;
}
