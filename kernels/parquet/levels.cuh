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

DEVICE_INLINE Fault block_expand_levels(LevelShared& shared, const PageTask& page, Bytes levels) {
  if (block_mark_runs(shared.records, levels, 1, page.slots, page.marks) != Fault::None)
    return Fault::BadLevels;
  bool in_range = true;
  u32* tile = shared.levels[warp_id()];
  for (u32 first = warp_id() * kTileRows; first < page.slots; first += kWarps * kTileRows) {
    const u32 count = min(page.slots - first, kTileRows);
    warp_decode_runs(levels.data, 1, page.marks, first, count, tile);
    for (u32 row = 0; row < count; row += kWarpLanes) {
      const u32 level = row + lane_id() < count ? tile[row + lane_id()] : 0;
      const u32 bits = __ballot_sync(kFullWarp, level);
      in_range &= level <= 1;
      if (lane_id() == 0) page.validity[(first + row) / 32].bits = bits;
    }
    __syncwarp();
  }
  return block_agree(unless(in_range, Fault::BadLevels));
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
  } else if (page.level_layout != LevelLayout::Expanded) {
    if (is_all_present(levels, page.slots)) return Fault::None;
    TRY(block_expand_levels(shared, page, levels));
  }

  // Two empty words follow, so that any row, and the end, can read a pair.
  const u32 words = divide_up(page.slots, 32);
  count = block_prefix_sums(
      shared.partials, words + 2,
      [&](u32 i) { return i < words ? __popc(page.validity[i].bits) : page.validity[i].bits = 0; },
      [&](u32 i, u32 rank) { page.validity[i].rank = rank; });
  return Fault::None;
}
