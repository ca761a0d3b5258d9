// A tile: consecutive rows of one indexed page, which one warp decodes.
#pragma once

#include "parquet/runs.cuh"

constexpr u32 kNull = ~0u;

DEVICE_INLINE bool is_set(const ValidityWord* words, u32 bit) {
  return words[bit / 32].bits >> bit % 32 & 1;
}

DEVICE_INLINE u32 rank_in(const ValidityWord* words, u32 bit) {
  const ValidityWord word = words[bit / 32];
  return word.rank + __popc(word.bits & low_bits(bit % 32));
}

struct Tile {
  u32 number;
  u32 page_number;
  const PageTask* page;
  const ColumnTask* column;
  u32 rows;
  u32 output_row;
  // Where the values are: in this page, or in its dictionary.
  const PageTask* source_page;
  PageIndex source;

  bool has_nulls;
  const ValidityWord* validity;  // Null if the page has no nulls, or if `indices` has them.
  u32 first_slot;
  u32 first_value;
  const u32* indices;  // Null unless the page is made of runs, or has a mask.

  /// The number of values before `slot`.
  DEVICE_INLINE u32 rank(u32 slot) const { return validity ? rank_in(validity, slot) : slot; }

  /// `value_of`, for a page that is known to have no nulls.
  DEVICE_INLINE u32 dense_value_of(u32 row) const {
    return indices ? in_shared(indices)[row] : first_slot + row;
  }

  /// The number in `source` of the value of a row below `rows`, or kNull.
  DEVICE_INLINE u32 value_of(u32 row) const {
    if (!validity) return dense_value_of(row);
    const u32 slot = first_slot + row;
    if (!is_set(validity, slot)) return kNull;
    return indices ? in_shared(indices)[rank(slot) - first_value] : rank(slot);
  }

  /// Opens this warp's tile, with `run_values` as its scratch. False if there is none to decode,
  /// because the launch has ended or because of a fault, which has then been reported.
  DEVICE_INLINE bool warp_open(const DecodeArgs& args, u32 (&run_values)[kTileRows]) {
    const u32 launched = blockIdx.x * kWarps + warp_id();
    if (launched >= args.tile_count) return false;
    number = args.first_tile + launched;
    page_number = args.tile_pages[number];
    source_page = page = args.pages + page_number;
    column = args.columns + page->column;
    source = args.indexes[page_number];
    if (!source.is_ready) return false;

    const u32 row = (number - page->first_tile) * page->tile_rows;
    rows = min(page->take - row, page->tile_rows);
    output_row = page->output_row + row;
    has_nulls = source.has_nulls;
    validity = has_nulls ? global(page->validity) : nullptr;
    first_slot = page->skip + row;
    first_value = rank(first_slot);
    indices = nullptr;
    const ValidityWord* mask = page->mask;
    const u32 first_bit = page->mask_bit + row;
    if (mask && rank_in(mask, first_bit) == rank_in(mask, first_bit + rows)) rows = 0;
    const bool has_runs =
        source.encoding == ValueEncoding::Dictionary || source.encoding == ValueEncoding::Rle;
    if (has_runs && !warp_read_indices(args, run_values)) return false;
    if (mask) warp_keep_rows(global(mask), first_bit, run_values);
    return true;
  }

  /// Decodes the tile's runs into the end of `run_values`, and turns to the dictionary if it has
  /// one.
  DEVICE_INLINE bool warp_read_indices(const DecodeArgs& args, u32 (&run_values)[kTileRows]) {
    const bool is_indexed = source.encoding == ValueEncoding::Dictionary;
    const u32 count = rank(first_slot + rows) - first_value,
              limit = is_indexed ? page->dictionary_entries : 2;
    u32* decoded = run_values + kTileRows - count;
    const u32 largest = warp_decode_runs(global(source.values), source.bit_width, page->marks,
                                         first_value, count, decoded);
    indices = decoded;
    const bool in_range = largest < limit || count == 0;
    if (!warp_check(args, in_range, is_indexed ? Fault::BadDictionaryIndex : Fault::BadRun))
      return false;
    if (is_indexed && column->conversion != Conversion::Keys) {
      source_page = args.pages + page->dictionary;
      source = args.indexes[page->dictionary];
    }
    return source.is_ready;
  }

  /// Makes it a tile of only the rows that the mask keeps, by listing their values in `run_values`.
  /// No index there lies in front of its row, so none is overwritten before it has been read.
  DEVICE_INLINE void warp_keep_rows(const ValidityWord* mask, u32 first_bit,
                                    u32 (&run_values)[kTileRows]) {
    u32 kept = 0;
    for (u32 row = lane_id(); row - lane_id() < rows; row += kWarpLanes) {
      const bool is_kept = row < rows && is_set(mask, first_bit + row);
      const u32 value = is_kept ? value_of(row) : kNull;
      const u32 lanes = __ballot_sync(kFullWarp, is_kept);
      __syncwarp();
      if (is_kept) run_values[kept + __popc(lanes & lanes_below())] = value;
      kept += __popc(lanes);
    }
    __syncwarp();
    output_row = rank_in(mask, first_bit);
    rows = kept, indices = run_values, validity = nullptr, first_value = first_slot;
  }

  /// Reports `fault` for the page unless `holds` in all lanes.
  DEVICE_INLINE bool warp_check(const DecodeArgs& args, bool holds, Fault fault) const {
    const bool all = __all_sync(kFullWarp, holds);
    if (!all && lane_id() == 0) report(args.faults[page_number], fault);
    return all;
  }

  /// Sets the bits of up to 32 rows from `row` in a zeroed bitmap that other tiles share.
  DEVICE_INLINE void set_bits(u32* bitmap, u32 row, u32 bits) const {
    const u32 at = output_row + row;
    const u32 low = bits << at % 32, high = __funnelshift_l(bits, 0, at);
    if (low) atomicOr(bitmap + at / 32, low);
    if (high) atomicOr(bitmap + at / 32 + 1, high);
  }

  DEVICE_INLINE void warp_write_validity(const DecodeArgs& args) const {
    if (!column->validity) return;
    const u32 row = lane_id() * 32, slot = first_slot + row;
    u32 present = ~0u, nulls = rows - (rank(first_slot + rows) - first_value);
    if (validity && row < rows)
      present = __funnelshift_r(validity[slot / 32].bits, validity[slot / 32 + 1].bits, slot);
    for (u32 first = 0; has_nulls && !validity && first < rows; first += kWarpLanes) {
      const u32 missing =
          __ballot_sync(kFullWarp, first + lane_id() < rows && indices[first + lane_id()] == kNull);
      if (first == row) present = ~missing;
      nulls += __popc(missing);
    }
    if (row < rows) set_bits(column->validity, row, present & low_bits(min(rows - row, 32u)));
    if (nulls && lane_id() == 0) atomicAdd(&args.reports[page->column].nulls, u64(nulls));
  }
};
