// Changes the form of Arrow buffers, which are aligned and padded to whole vectors.
#include "arrow/rows.cuh"
#include "common/collectives.cuh"
#include "common/tasks.cuh"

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

DEVICE_INLINE void fill_range(const Tasks<FillTask>& table, NoShared&) {
  const OwnTask<FillTask> own = own_task(table);
  const FillTask task = own.task;
  const u64 end = task.start + task.count, first = u64(own.block) * kFillBlockItems;
  const u64 items = task.kind == FillKind::Ones ? divide_up(end, 32) - task.start / 32 : task.count;
  for (u64 i = first + threadIdx.x; i < min(items, first + kFillBlockItems); i += kThreads) {
    if (task.kind == FillKind::Integers) {
      store_integer(task.to, task.width, task.start + i, task.first + i * task.step);
    } else if (task.kind == FillKind::Bytes) {
      task.to[task.start + i] = task.pattern[i % task.width];
    } else {
      // Other tasks may set the rest of the first word and of the last.
      const u64 word = task.start / 32 + i;
      const u32 before = i == 0 ? low_bits(task.start % 32) : 0;
      atomicOr(reinterpret_cast<u32*>(task.to) + word,
               low_bits(min(end - 32 * word, u64(32))) & ~before);
    }
  }
}

KERNEL(remap_keys, 4, remap_each_key)
KERNEL(fill_nulls, 4, fill_each_null)
KERNEL(measure_lists, 4, measure_each_list)
KERNEL(spread_items, 4, spread_each_slot)
KERNEL(fill_ranges, 4, fill_range)
