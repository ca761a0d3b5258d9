// Changes the form of Arrow buffers, which are aligned and padded to whole vectors.
#include "arrow/rows.cuh"
#include "common/collectives.cuh"

/// The key of a null row may be anything.
DEVICE_INLINE void remap_each_key(const RemapArgs& args, NoShared&) {
  const u64 i = global_thread();
  if (i >= args.count) return;
  const u64 key = load_integer(args.from, args.key_bytes, i);
  store_integer(args.to, args.key_bytes, i, key < args.place_count ? args.places[key] : 0);
}

DEVICE_INLINE void fill_each_null(const DenseArgs& args, NoShared&) {
  const u64 element = global_thread();
  if (element >= args.count) return;
  const u64 row = element / args.per_row;
  u64 value = args.fill;
  if (is_valid(args.validity, row)) {
    const auto offset = [&](u64 row) { return load_integer(args.offsets, args.offset_bytes, row); };
    const u64 origin =
        args.offsets ? (offset(row) - offset(0)) * args.per_item + element % args.per_row : element;
    value = args.is_packed ? args.from[origin / 8] >> origin % 8 & 1
                           : load_integer(args.from, args.width, origin);
  }
  store_integer(args.to, args.width, element, value);
}

DEVICE_INLINE void measure_each_list(const ListArgs& args, NoShared&) {
  const u64 i = global_thread();
  if (i >= args.count) return;
  const u64 size = load_integer(args.offsets, args.offset_bytes, i + 1) -
                   load_integer(args.offsets, args.offset_bytes, i);
  if (args.sizes)
    store_integer(args.sizes, args.offset_bytes, i, size);
  else if (size != (is_valid(args.validity, i) ? args.fixed_size : 0))
    atomicOr(args.misfits, 1);
}

/// A slot a thread. Those of a null list become zero, or repeat the next offset.
DEVICE_INLINE void spread_each_slot(const SpreadArgs& args, NoShared&) {
  const u64 slot = global_thread(), list = slot / args.per_list;
  // Offsets have one more slot than the lists fill.
  const bool is_inside = slot < args.count;
  const bool is_present = is_inside && args.list_offsets[list + 1] > args.list_offsets[list];
  const auto origin = [&] {
    return args.list_offsets[list] * args.per_item + (is_present ? slot % args.per_list : 0);
  };
  if (args.kind == SlotKind::Bit) {
    const u32 bits = __ballot_sync(
        kFullWarp, is_present && is_valid(reinterpret_cast<const u32*>(args.from), origin()));
    if (is_inside && lane_id() == 0) reinterpret_cast<u32*>(args.to)[slot / 32] = bits;
  } else if (args.kind == SlotKind::Bytes) {
    if (is_inside) args.to[slot] = is_present ? args.from[origin()] : 0;
  } else if (slot <= args.count) {
    store_integer(args.to, args.offset_bytes, slot,
                  load_integer(args.from, args.offset_bytes, origin()));
  }
}

DEVICE_INLINE void fill_each_row(const FillArgs& args, NoShared&) {
  const u64 row = global_thread();
  const FillRun run =
      args.runs[last_at_most(row, args.run_count, [&](u32 i) { return args.runs[i].first_row; })];
  const u32 bits = __ballot_sync(kFullWarp, row < args.rows && run.is_valid);
  if (row >= args.rows) return;
  store_integer(args.values, args.width, row, run.value + run.step * (row - run.first_row));
  if (lane_id() == 0) args.validity[row / 32] = bits;
}

KERNEL(remap_keys, 4, remap_each_key)
KERNEL(fill_nulls, 4, fill_each_null)
KERNEL(measure_lists, 4, measure_each_list)
KERNEL(spread_items, 4, spread_each_slot)
KERNEL(fill_runs, 4, fill_each_row)
