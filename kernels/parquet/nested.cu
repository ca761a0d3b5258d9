// The levels of nested columns; src/abi/levels.rs has the terms. Four launches turn them into
// offsets and validity, and leave the page as a flat one with a slot for each row of its leaf:
//   mark    one block a page finds the runs of both kinds of levels;
//   count   one warp a tile checks its entries, and counts their slots at each depth;
//   place   one block a page sums those, and finds the slots of the wanted rows;
//   write   one warp a tile fills the buffers that the host has allocated meanwhile.
#include "parquet/body.cuh"
#include "parquet/runs.cuh"

enum LevelKind : u32 { kRepetition, kDefinition, kLevelKinds };

using TileLevels = u32[kLevelKinds][kTileRows];

DEVICE_INLINE u32 level_bits(const LevelPage& page, u32 kind) {
  return 32 - __clz(page.max_levels[kind]);
}
DEVICE_INLINE u32 tile_count(const LevelPage& page) { return divide_up(page.entries, kTileRows); }
DEVICE_INLINE u32* slots_at(const LevelPage& page, u32 depth) {
  return page.tile_slots + u64(depth) * (tile_count(page) + 1);
}

/// An entry has a slot at a depth if it repeats no deeper list, and the list above has items.
struct Depth {
  u32 number = 0;
  u32 least_definition = 0;

  DEVICE_INLINE Depth inside(const NodeTask& list) const {
    return {number + 1, list.definition + 1};
  }
};

template <class Visit>
DEVICE_INLINE void for_each_depth(const LevelPage& page, Visit visit) {
  Depth depth;
  visit(depth);
  for (u32 i = 0; i < page.node_count; i++)
    if (page.nodes[i].offset_bytes) visit(depth = depth.inside(page.nodes[i]));
}

/// Up to `kTileRows` entries of a marked page, in shared memory.
struct LevelTile {
  TileLevels& levels;
  u32 number = 0;
  u32 entries = 0;

  /// Returns whether the levels that this lane decoded are in range.
  DEVICE_INLINE bool warp_decode(const LevelPage& page, const LevelIndex& index, u32 tile) {
    const u32 first = tile * kTileRows;
    number = tile, entries = min(page.entries - first, kTileRows);
    bool in_range = true;
    for (u32 kind = 0; kind < kLevelKinds; kind++) {
      const u8* stream = global(index.streams[kind]);
      const u32 bits = level_bits(page, kind);
      const u32 largest =
          is_bit_packed(page.layouts[kind])
              ? warp_unpack(stream, page.layouts[kind], bits, first, levels[kind])
              : warp_decode_runs(stream, bits, page.marks[kind], first, entries, levels[kind]);
      in_range &= largest <= page.max_levels[kind];
    }
    return in_range;
  }

  /// Does for `BIT_PACKED` levels what `warp_decode_runs` does for runs.
  DEVICE_INLINE u32 warp_unpack(const u8* stream, LevelLayout layout, u32 bits, u32 first,
                                u32* out) const {
    u32 largest = 0;
    for (u32 i = lane_id(); i < entries; i += kWarpLanes) {
      const u64 at_bit = u64(first + i) * bits;
      const u32 word = load_bits(stream + at_bit / 8);
      out[i] = layout == LevelLayout::BitPacked
                   ? __byte_perm(word, 0, 0x0123) << at_bit % 8 >> (32 - bits)
                   : word >> at_bit % 8 & low_bits(bits);
      largest = max(largest, out[i]);
    }
    __syncwarp();
    return largest;
  }

  DEVICE_INLINE bool has_slot(u32 entry, Depth depth) const {
    return entry < entries && levels[kRepetition][entry] <= depth.number &&
           levels[kDefinition][entry] >= depth.least_definition;
  }

  /// Of the entries before `end`.
  DEVICE_INLINE u32 warp_count_slots(Depth depth, u32 end) const {
    u32 slots = 0;
    for (u32 entry = lane_id(); entry < end; entry += kWarpLanes) slots += has_slot(entry, depth);
    return warp_sum(slots);
  }

  /// This lane's verdict: an entry that repeats a list is an item of it, as is the one before.
  DEVICE_INLINE bool repeats_only_items(Depth depth) const {
    bool valid = true;
    for (u32 entry = lane_id(); entry < entries; entry += kWarpLanes)
      if (levels[kRepetition][entry] == depth.number)
        valid &= min(levels[kDefinition][entry], levels[kDefinition][max(entry, 1u) - 1]) >=
                 depth.least_definition;
    return valid;
  }

  /// The entry that starts the tile's row number `row`, which it has.
  DEVICE_INLINE u32 warp_find_row(u32 row) const {
    for (u32 first = 0;; first += kWarpLanes) {
      const u32 starts = __ballot_sync(kFullWarp, has_slot(first + lane_id(), {}));
      if (row < __popc(starts))
        return first +
               __popc(__ballot_sync(kFullWarp, __popc(starts & low_bits(lane_id() + 1)) <= row));
      row -= __popc(starts);
    }
  }
};

DEVICE_INLINE Fault block_mark_levels(RecordShared& shared, const LevelPage& page,
                                      LevelIndex& index) {
  TRY(check_body(page.check, page.outcome, page.body_bytes));
  Bytes body = {global(page.body), page.body_bytes};
#pragma unroll 1
  for (u32 kind = 0; kind < kLevelKinds; kind++) {
    Bytes levels = {global(page.levels) + kind * page.separate_bytes[kRepetition],
                    page.separate_bytes[kind]};
    const u32 bits = level_bits(page, kind);
    TRY(cut_levels(page.layouts[kind], u64(page.entries) * bits, body, levels));
    if (threadIdx.x == 0) index.streams[kind] = const_cast<u8*>(levels.data);
    if (!is_bit_packed(page.layouts[kind]) &&
        block_mark_runs(shared, levels, bits, page.entries, page.marks[kind]) != Fault::None)
      return Fault::BadLevels;
  }
  if (threadIdx.x == 0) index.values_at = page.body_bytes - body.size;
  return Fault::None;
}

DEVICE_INLINE void mark_page(const LevelArgs& args, RecordShared& shared) {
  const LevelPage& page = args.pages[blockIdx.x];
  LevelIndex& index = args.indexes[blockIdx.x];
  for (u32 word = threadIdx.x; page.validity && word * 32 < page.entries; word += kThreads)
    page.validity[word].bits = 0;
  const Fault fault = block_mark_levels(shared, page, index);
  if (threadIdx.x == 0) index.fault = u32(fault), index.is_ready = fault == Fault::None;
}

/// Calls `use(page, index, tile, in_range)` with this warp's tile, if there is one.
template <class Use>
DEVICE_INLINE void with_own_tile(const LevelArgs& args, TileLevels (&levels)[kWarps], Use use) {
  const u32 number = blockIdx.x * kWarps + warp_id();
  if (number >= args.tile_count) return;
  const u32 place =
      last_at_most(number, args.page_count, [&](u32 i) { return args.pages[i].first_tile; });
  const LevelPage& page = args.pages[place];
  LevelIndex& index = args.indexes[place];
  if (!index.is_ready) return;
  LevelTile tile = {levels[warp_id()]};
  const bool in_range = tile.warp_decode(page, index, number - page.first_tile);
  use(page, index, tile, in_range);
}

DEVICE_INLINE void count_tile(const LevelArgs& args, TileLevels (&levels)[kWarps]) {
  with_own_tile(args, levels,
                [](const LevelPage& page, LevelIndex& index, const LevelTile& tile, bool valid) {
                  valid &= !page.starts_chunk || tile.number > 0 || tile.has_slot(0, {});
                  for_each_depth(page, [&](Depth depth) {
                    valid &= depth.number == 0 || tile.repeats_only_items(depth);
                    const u32 slots = tile.warp_count_slots(depth, tile.entries);
                    if (lane_id() == 0) slots_at(page, depth.number)[tile.number] = slots;
                  });
                  if (!valid) report(index.fault, Fault::BadLevels);
                });
}

/// Sets `range.*bound` at each depth to the slots before the page's row number `row`.
DEVICE_INLINE void warp_bound_rows(const LevelPage& page, const LevelIndex& index,
                                   TileLevels& levels, u32 row, u32 SlotRange::* bound) {
  const u32* rows = slots_at(page, 0);
  LevelTile tile = {levels, tile_count(page)};
  u32 entry = 0;
  if (row < rows[tile.number]) {
    tile.warp_decode(page, index, last_at_most(row, tile.number, [&](u32 i) { return rows[i]; }));
    entry = tile.warp_find_row(row - rows[tile.number]);
  }
  for_each_depth(page, [&](Depth depth) {
    const u32 slots =
        slots_at(page, depth.number)[tile.number] + tile.warp_count_slots(depth, entry);
    if (lane_id() == 0) page.ranges[depth.number].*bound = slots;
  });
}

struct PlaceShared {
  u32 partials[kWarps];
  TileLevels levels[2];
};

DEVICE_INLINE void place_page(const LevelArgs& args, PlaceShared& shared) {
  const LevelPage& page = args.pages[blockIdx.x];
  const LevelIndex& index = args.indexes[blockIdx.x];
  if (index.fault) return;
  const u32 tiles = tile_count(page);
  for (u32 depth = 0; depth <= page.max_levels[kRepetition]; depth++) {
    u32* slots = slots_at(page, depth);
    const u32 total = block_prefix_sums(
        shared.partials, tiles + 1, [&](u32 i) { return i < tiles ? slots[i] : 0; },
        [&](u32 i, u32 before) { slots[i] = before; });
    if (threadIdx.x == 0) page.ranges[depth] = {0, total, total};
  }
  __syncthreads();
  if (warp_id() == 0 && page.first_row != kPageStart)
    warp_bound_rows(page, index, shared.levels[0], page.first_row, &SlotRange::begin);
  if (warp_id() == 1) warp_bound_rows(page, index, shared.levels[1], page.end_row, &SlotRange::end);
}

/// Sets a bit for each of `lanes`, from bit `at`, in a zeroed bitmap whose words `word(i)` gives.
template <class Word>
DEVICE_INLINE void warp_append_bits(u32 lanes, u32 set_lanes, u32 at, Word word) {
  const u32 mine = (set_lanes >> lane_id() & 1) << __popc(lanes & lanes_below());
  const u32 bits = set_lanes == lanes ? low_bits(__popc(lanes)) : warp_sum(mine);
  const u32 part = lane_id() == 0 ? bits << at % 32 : __funnelshift_l(bits, 0, at);
  if (lane_id() < 2 && part) atomicOr(word(at / 32 + lane_id()), part);
}

DEVICE_INLINE void warp_write_node(const LevelPage& page, const LevelTile& tile,
                                   const NodeTask& node, Depth depth) {
  const SlotRange range = page.ranges[depth.number];
  const Depth inside = depth.inside(node);
  u32 slot = slots_at(page, depth.number)[tile.number], item = 0, nulls = 0;
  if (node.offsets) {
    // This wraps for items before the range, which no wanted slot has.
    const SlotRange items = page.ranges[inside.number];
    item = slots_at(page, inside.number)[tile.number] - items.begin + items.output;
    if (page.starts_piece && tile.number + lane_id() == 0)
      store_integer(node.offsets, node.offset_bytes, node.slots, node.items);
  }
  for (u32 entry = lane_id(); entry - lane_id() < tile.entries; entry += kWarpLanes) {
    const bool has_slot = tile.has_slot(entry, depth);
    const u32 slots = __ballot_sync(kFullWarp, has_slot),
              items = __ballot_sync(kFullWarp, tile.has_slot(entry, inside));
    const u32 mine = slot + __popc(slots & lanes_below()) - range.begin;
    const bool is_wanted = has_slot && mine < range.end - range.begin;
    if (is_wanted && node.offsets)
      store_integer(global(node.offsets), node.offset_bytes, range.output + mine,
                    item + __popc(items & lanes_below()));
    if (node.validity && slots) {
      const u32 wanted = __ballot_sync(kFullWarp, is_wanted);
      const u32 present =
          __ballot_sync(kFullWarp, is_wanted && tile.levels[kDefinition][entry] >= node.definition);
      warp_append_bits(wanted, present, range.output + max(slot, range.begin) - range.begin,
                       [&](u32 i) { return node.validity + i; });
      nulls += __popc(wanted ^ present);
    }
    slot += __popc(slots), item += __popc(items);
  }
  if (nulls && lane_id() == 0) atomicAdd(&node.report->nulls, u64(nulls));
}

/// For all of the page's slots, because values are found by their rank.
DEVICE_INLINE void warp_write_leaf_validity(const LevelPage& page, const LevelTile& tile,
                                            Depth depth) {
  u32 slot = slots_at(page, depth.number)[tile.number];
  for (u32 entry = lane_id(); entry - lane_id() < tile.entries; entry += kWarpLanes) {
    const u32 slots = __ballot_sync(kFullWarp, tile.has_slot(entry, depth));
    const u32 present = __ballot_sync(
        kFullWarp, tile.has_slot(entry, {depth.number, page.max_levels[kDefinition]}));
    warp_append_bits(slots, present, slot, [&](u32 i) { return &page.validity[i].bits; });
    slot += __popc(slots);
  }
}

DEVICE_INLINE void write_tile(const LevelArgs& args, TileLevels (&levels)[kWarps]) {
  with_own_tile(args, levels, [](const LevelPage& page, LevelIndex&, const LevelTile& tile, bool) {
    Depth depth;
    for (u32 i = 0; i < page.node_count; i++) {
      const NodeTask node = page.nodes[i];
      if (node.validity || node.offsets) warp_write_node(page, tile, node, depth);
      if (node.offset_bytes) depth = depth.inside(node);
    }
    if (page.validity) warp_write_leaf_validity(page, tile, depth);
  });
}

KERNEL(mark_levels, 4, mark_page)
KERNEL(count_levels, 6, count_tile)
KERNEL(place_levels, 4, place_page)
KERNEL(write_levels, 5, write_tile)
