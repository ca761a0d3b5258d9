// A tile: consecutive rows of one indexed page, which one warp decodes.
#pragma once

#include "parquet/runs.cuh"

constexpr u32 kNull = ~0u;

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

  const ValidityWord* validity;  // Null if the page has no nulls.
  u32 first_slot;
  u32 first_value;
  const u32* indices;  // Null unless the page is made of runs.

  /// The number of values before `slot`.
  DEVICE_INLINE u32 rank(u32 slot) const {
    if (!validity) return slot;
    const ValidityWord word = validity[slot / 32];
    return word.rank + __popc(word.bits & low_bits(slot % 32));
  }

  /// `value_of`, for a page that is known to have no nulls.
  DEVICE_INLINE u32 dense_value_of(u32 row) const {
    return indices ? indices[row] : first_slot + row;
  }

  /// The number in `source` of the value of a row below `rows`, or kNull.
  DEVICE_INLINE u32 value_of(u32 row) const {
    if (!validity) return dense_value_of(row);
    const u32 slot = first_slot + row;
    if (!(validity[slot / 32].bits >> slot % 32 & 1)) return kNull;
    return indices ? indices[rank(slot) - first_value] : rank(slot);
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
    validity = source.has_nulls ? global(page->validity) : nullptr;
    first_slot = page->skip + row;
    first_value = rank(first_slot);
    indices = nullptr;
    const bool is_indexed = source.encoding == ValueEncoding::Dictionary;
    if (!is_indexed && source.encoding != ValueEncoding::Rle) return true;

    const u32 count = rank(first_slot + rows) - first_value,
              limit = is_indexed ? page->dictionary_entries : 2;
    const u32 largest = warp_decode_runs(global(source.values), source.bit_width, page->marks,
                                         first_value, count, run_values);
    indices = run_values;
    const bool in_range = largest < limit || count == 0;
    if (!warp_check(args, in_range, is_indexed ? Fault::BadDictionaryIndex : Fault::BadRun))
      return false;
    if (is_indexed && column->conversion != Conversion::Keys) {
      source_page = args.pages + page->dictionary;
      source = args.indexes[page->dictionary];
    }
    return source.is_ready;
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
    if (row < rows) {
      const u32 present =
          validity ? __funnelshift_r(validity[slot / 32].bits, validity[slot / 32 + 1].bits, slot)
                   : ~0u;
      set_bits(column->validity, row, present & low_bits(min(rows - row, 32u)));
    }
    const u32 nulls = rows - (rank(first_slot + rows) - first_value);
    if (nulls && lane_id() == 0) atomicAdd(&args.reports[page->column].nulls, u64(nulls));
  }
};
