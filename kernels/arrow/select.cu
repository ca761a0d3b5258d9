// Copies the chosen rows of many Arrow buffers at once, each row to the place of its rank.
#include "arrow/rows.cuh"
#include "common/bytes.cuh"
#include "common/collectives.cuh"
#include "common/tasks.cuh"

// Up to this length each lane copies its own bytes; the warp shares longer ranges.
constexpr u32 kShortBytes = 32;
// `group_copy` counts in 32 bits.
constexpr u64 kMaxCopyBytes = 1 << 30;
constexpr u32 kSelectSteps = kSelectBlockRows / kThreads;

/// This thread's row in one of its block's steps.
DEVICE_INLINE u64 row_of(u32 block, u32 step) {
  return u64(block) * kSelectBlockRows + step * kThreads + threadIdx.x;
}

/// A word a thread. It leaves each tile's ones in `tile_ranks`, for `sum_sizes`.
DEVICE_INLINE void rank_each_word(const Tasks<Mask>& table, u32 (&partials)[kWarps]) {
  const OwnTask<Mask> own = own_task(table);
  const Mask mask = own.task;
  const u64 word = u64(own.block) * kThreads + threadIdx.x, last = mask.rows / 32;
  u32 bits = word <= last ? mask.bits[word] : 0;
  if (word == last) bits &= low_bits(mask.rows % 32);
  const Scanned<u32> ones = block_scan(partials, u32(__popc(bits)));
  if (word <= last) mask.word_ranks[word] = ones.before;
  if (threadIdx.x == 0) mask.tile_ranks[own.block] = ones.total;
}

/// One block a task.
DEVICE_INLINE void sum_all_sizes(const Tasks<SumTask>& table, u64 (&partials)[kWarps]) {
  SumTask& task = own_task(table).task;
  u64* sizes = task.sizes;
  const u64 total = block_prefix_sums(
      partials, task.count, [&](u32 i) { return sizes[i]; },
      [&](u32 i, u64 before) { sizes[i] = before; });
  if (threadIdx.x == 0) sizes[task.count] = task.total = total;
}

/// Offsets need not start at zero, nor reach the last item.
DEVICE_INLINE void choose_each_item(const Tasks<ItemTask>& table, NoShared&) {
  const OwnTask<ItemTask> own = own_task(table);
  const ItemTask task = own.task;
  const auto offset = [&](u32 list) { return load_integer(task.offsets, task.width, list); };
  for (u32 step = 0; step < kSelectSteps; step++) {
    const u64 item = row_of(own.block, step);
    if (item - lane_id() >= task.items.rows) return;
    const bool is_listed = item < task.items.rows && (!task.offsets || offset(0) <= item);
    const u32 bits = __ballot_sync(
        kFullWarp,
        is_listed &&
            is_chosen(task.lists, task.offsets ? last_at_most(item, task.lists.rows + 1, offset)
                                               : item / task.width));
    if (lane_id() == 0) task.items.bits[item / 32] = bits;
  }
}

DEVICE_INLINE void warp_select_bits(const SelectTask& task, u64 row) {
  const u64 first_row = row - lane_id();
  if (first_row >= task.mask.rows) return;
  const bool is_one =
      is_chosen(task.mask, row) && is_valid(reinterpret_cast<const u32*>(task.from), row);
  const u32 bits = warp_sum(u32(is_one) << __popc(task.mask.bits[row / 32] & lanes_below()));
  if (lane_id() > 0 || bits == 0) return;
  const u64 at = rank(task.mask, first_row);
  u32* to = reinterpret_cast<u32*>(task.to) + at / 32;
  const u32 low = bits << at % 32, high = __funnelshift_l(bits, 0, at);
  if (low) atomicOr(to, low);
  if (high) atomicOr(to + 1, high);
}

/// Rows that are one `Value` each. All loads go out before the first store, which they might alias.
template <class Value>
DEVICE_INLINE void block_select_values(const SelectTask& task, u32 block) {
  Value values[kSelectSteps];
  u32 chosen = 0;
#pragma unroll
  for (u32 step = 0; step < kSelectSteps; step++) {
    if (!is_chosen(task.mask, row_of(block, step))) continue;
    chosen |= 1 << step;
    values[step] = reinterpret_cast<const Value*>(task.from)[row_of(block, step)];
  }
#pragma unroll
  for (u32 step = 0; step < kSelectSteps; step++)
    if (chosen >> step & 1)
      reinterpret_cast<Value*>(task.to)[rank(task.mask, row_of(block, step))] = values[step];
}

DEVICE_INLINE void select_unit(const SelectTask& task, u64 unit) {
  const u64 row = task.units == 1 ? unit : unit / task.units;
  const bool is_last_offset = task.kind == SlotKind::Offset && row == task.mask.rows;
  if (!is_last_offset && !is_chosen(task.mask, row)) return;
  const u64 place = rank(task.mask, row) * task.units + (unit - row * task.units);
  if (task.unit_bytes == sizeof(uint4)) {
    reinterpret_cast<uint4*>(task.to)[place] = reinterpret_cast<const uint4*>(task.from)[unit];
    return;
  }
  const u64 value =
      is_last_offset ? task.items.rows : load_integer(task.from, task.unit_bytes, unit);
  store_integer(task.to, task.unit_bytes, place,
                task.kind == SlotKind::Offset ? rank(task.items, value) : value);
}

DEVICE_INLINE void select_each_slot(const Tasks<SelectTask>& table, NoShared&) {
  const OwnTask<SelectTask> own = own_task(table);
  const SelectTask task = own.task;
  if (task.kind == SlotKind::Bytes && task.units == 1) {
    if (task.unit_bytes == 4) return block_select_values<u32>(task, own.block);
    if (task.unit_bytes == 8) return block_select_values<u64>(task, own.block);
  }
  for (u32 step = 0; step < kSelectSteps; step++) {
    if (task.kind == SlotKind::Bit)
      warp_select_bits(task, row_of(own.block, step));
    else
      select_unit(task, row_of(own.block, step));
  }
}

/// What a row adds to the data buffer. The view of a null row may be anything.
DEVICE_INLINE Slice chosen_bytes(const StringTask& task, u64 row) {
  const bool is_view = task.from.kind == KeyKind::Views;
  if (!is_chosen(task.mask, row) || (is_view && !is_valid(task.from.validity, row))) return {};
  const Slice string = bytes_of(task.from, row);
  return is_view && string.size <= kInlineBytes ? Slice{} : string;
}

DEVICE_INLINE void measure_each_string(const Tasks<StringTask>& table, u64 (&partials)[kWarps]) {
  const OwnTask<StringTask> own = own_task(table);
  const StringTask task = own.task;
  u64 bytes = 0;
#pragma unroll 4
  for (u32 step = 0; step < kSelectSteps; step++)
    bytes += chosen_bytes(task, row_of(own.block, step)).size;
  const u64 total = block_scan(partials, bytes).total;
  if (threadIdx.x == 0) task.block_bytes[own.block] = total;
}

/// Each lane gives its own string, which goes right behind that of the lane before. Strings that
/// also lie end to end, as neighbouring rows with offsets do, are copied as one.
DEVICE_INLINE void warp_copy_strings(Slice string, u8* to) {
  struct Copy {
    const u8* from;
    u64 bytes;
    u8* to;
  };
  const u8* end = string.data + string.size;
  const bool continues = warp_shift_up(end, 1) == string.data && lane_id() > 0;
  const u32 later_starts = __ballot_sync(kFullWarp, !continues) & ~low_bits(lane_id() + 1);
  const u32 last_lane = later_starts ? __ffs(later_starts) - 2 : kWarpLanes - 1;
  end = warp_broadcast(end, last_lane);
  const Copy own = {string.data, continues ? 0 : u64(end - string.data), to};
  for (u32 i = 0; own.bytes <= kShortBytes && i < own.bytes; i++) to[i] = own.from[i];
  for (u32 lanes = __ballot_sync(kFullWarp, own.bytes > kShortBytes); lanes; lanes &= lanes - 1) {
    const Copy copy = warp_broadcast(own, __ffs(lanes) - 1);
    for (u64 done = 0; done < copy.bytes; done += kMaxCopyBytes)
      group_copy<kWarpLanes>(lane_id(), copy.to + done, copy.from + done,
                             min(copy.bytes - done, u64(kMaxCopyBytes)));
  }
}

/// Writes the offset or the view of a row whose bytes start at `offset`. Views all name one buffer.
DEVICE_INLINE void select_string_slot(const StringTask& task, u64 row, u64 offset) {
  if (task.from.kind == KeyKind::Offsets) {
    if (is_chosen(task.mask, row) || row == task.mask.rows)
      store_integer(task.slots, task.from.width, rank(task.mask, row), offset);
  } else if (is_chosen(task.mask, row)) {
    uint4 view = {0, 0, 0, 0};
    if (is_valid(task.from.validity, row))
      view = reinterpret_cast<const uint4*>(task.from.slots)[row];
    if (view.x > kInlineBytes) view = {view.x, view.y, 0, u32(offset)};
    reinterpret_cast<uint4*>(task.slots)[rank(task.mask, row)] = view;
  }
}

/// A row a thread in each step, and one more thread for the last offset.
DEVICE_INLINE void select_each_string(const Tasks<StringTask>& table, u64 (&partials)[2][kWarps]) {
  const OwnTask<StringTask> own = own_task(table);
  const StringTask task = own.task;
  u64 done = task.block_bytes[own.block];
  for (u32 step = 0; step < kSelectSteps; step++) {
    const u64 row = row_of(own.block, step);
    if (row - threadIdx.x > task.mask.rows) return;
    const Slice string = chosen_bytes(task, row);
    // The scans take turns with their partials, so each one's barrier protects the other's.
    const Scanned<u64> bytes = block_scan(partials[step % 2], string.size);
    warp_copy_strings(string, task.data + done + bytes.before);
    select_string_slot(task, row, done + bytes.before);
    done += bytes.total;
  }
}

KERNEL(rank_words, 4, rank_each_word)
KERNEL(sum_sizes, 4, sum_all_sizes)
KERNEL(choose_items, 4, choose_each_item)
KERNEL(select_slots, 4, select_each_slot)
KERNEL(measure_chosen, 4, measure_each_string)
KERNEL(select_strings, 4, select_each_string)
