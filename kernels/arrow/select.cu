// Copies the chosen rows of Arrow buffers, each to the place of its rank.
#include "arrow/rows.cuh"
#include "common/bytes.cuh"
#include "common/collectives.cuh"

// Up to this length each lane copies its own string; the warp shares longer ones.
constexpr u32 kShortBytes = 64;
// `group_copy` counts in 32 bits.
constexpr u64 kMaxCopyBytes = 1 << 30;

/// A word a thread. It leaves each tile's ones in `tile_ranks`, for `sum_sizes`.
DEVICE_INLINE void rank_each_word(const Mask& mask, u32 (&partials)[kWarps]) {
  const u64 word = global_thread(), last = mask.rows / 32;
  u32 bits = word <= last ? mask.bits[word] : 0;
  if (word == last) bits &= low_bits(mask.rows % 32);
  const Scanned<u32> ones = block_scan(partials, u32(__popc(bits)));
  if (word <= last) mask.word_ranks[word] = ones.before;
  if (threadIdx.x == 0) mask.tile_ranks[blockIdx.x] = ones.total;
}

/// One block.
DEVICE_INLINE void sum_all_sizes(const SumArgs& args, u64 (&partials)[kWarps]) {
  const u64 total = block_prefix_sums(
      partials, args.count, [&](u32 i) { return args.sizes[i]; },
      [&](u32 i, u64 before) { args.sizes[i] = before; });
  if (threadIdx.x == 0) args.sizes[args.count] = total;
}

/// An item a thread. Offsets need not start at zero, nor reach the last item.
DEVICE_INLINE void choose_each_item(const ItemArgs& args, NoShared&) {
  const u64 item = global_thread();
  const auto offset = [&](u32 list) { return load_integer(args.offsets, args.width, list); };
  const bool is_listed = item < args.items.rows && (!args.offsets || offset(0) <= item);
  const u32 bits = __ballot_sync(
      kFullWarp,
      is_listed &&
          is_chosen(args.lists, args.offsets ? last_at_most(item, args.lists.rows + 1, offset)
                                             : item / args.width));
  if (item < args.items.rows && lane_id() == 0) args.items.bits[item / 32] = bits;
}

DEVICE_INLINE void warp_select_bits(const SelectArgs& args, u64 row) {
  const u64 first_row = row - lane_id();
  if (first_row >= args.mask.rows) return;
  const bool is_one =
      is_chosen(args.mask, row) && is_valid(reinterpret_cast<const u32*>(args.from), row);
  const u32 bits = warp_sum(u32(is_one) << __popc(args.mask.bits[row / 32] & lanes_below()));
  if (lane_id() > 0 || bits == 0) return;
  const u64 at = rank(args.mask, first_row);
  u32* to = reinterpret_cast<u32*>(args.to) + at / 32;
  const u32 low = bits << at % 32, high = __funnelshift_l(bits, 0, at);
  if (low) atomicOr(to, low);
  if (high) atomicOr(to + 1, high);
  atomicAdd(args.ones, u64(__popc(bits)));
}

DEVICE_INLINE void select_each_slot(const SelectArgs& args, NoShared&) {
  const u64 unit = global_thread(), row = args.units == 1 ? unit : unit / args.units;
  if (args.kind == SlotKind::Bit) return warp_select_bits(args, row);
  const bool is_last_offset = args.kind == SlotKind::Offset && row == args.mask.rows;
  if (!is_last_offset && !is_chosen(args.mask, row)) return;
  const u64 place = rank(args.mask, row) * args.units + (unit - row * args.units);
  if (args.unit_bytes == sizeof(uint4)) {
    reinterpret_cast<uint4*>(args.to)[place] = reinterpret_cast<const uint4*>(args.from)[unit];
    return;
  }
  const u64 value =
      is_last_offset ? args.items.rows : load_integer(args.from, args.unit_bytes, unit);
  store_integer(args.to, args.unit_bytes, place,
                args.kind == SlotKind::Offset ? rank(args.items, value) : value);
}

/// Empty unless the row is chosen and valid.
DEVICE_INLINE Slice chosen_string(const SelectStringsArgs& args, u64 row) {
  if (is_chosen(args.mask, row) && is_valid(args.from.validity, row))
    return bytes_of(args.from, row);
  return {nullptr, 0};
}

/// What a string takes of the data buffer.
DEVICE_INLINE u64 data_bytes(const Values& from, Slice string) {
  return from.kind == KeyKind::Views && string.size <= kInlineBytes ? 0 : string.size;
}

DEVICE_INLINE void measure_each_string(const SelectStringsArgs& args, u64 (&partials)[kWarps]) {
  const u64 bytes = data_bytes(args.from, chosen_string(args, global_thread()));
  const u64 total = block_scan(partials, bytes).total;
  if (threadIdx.x == 0) args.block_bytes[blockIdx.x] = total;
}

/// Each lane gives its own string, and where it goes.
DEVICE_INLINE void warp_copy_strings(const u8* from, u64 bytes, u8* to) {
  for (u32 i = 0; bytes <= kShortBytes && i < bytes; i++) to[i] = from[i];
  struct Copy {
    const u8* from;
    u64 bytes;
    u8* to;
  };
  for (u32 lanes = __ballot_sync(kFullWarp, bytes > kShortBytes); lanes; lanes &= lanes - 1) {
    const Copy copy = warp_broadcast(Copy{from, bytes, to}, __ffs(lanes) - 1);
    for (u64 done = 0; done < copy.bytes; done += kMaxCopyBytes)
      group_copy<kWarpLanes>(lane_id(), copy.to + done, copy.from + done,
                             min(copy.bytes - done, u64(kMaxCopyBytes)));
  }
}

/// A row a thread, and one more thread for the last offset. Views all name one data buffer.
DEVICE_INLINE void select_each_string(const SelectStringsArgs& args, u64 (&partials)[kWarps]) {
  const u64 row = global_thread();
  const Slice string = chosen_string(args, row);
  const u64 bytes = data_bytes(args.from, string);
  const u64 offset = args.block_bytes[blockIdx.x] + block_scan(partials, bytes).before;
  warp_copy_strings(string.data, bytes, args.data + offset);
  if (args.from.kind == KeyKind::Offsets) {
    if (is_chosen(args.mask, row) || row == args.mask.rows)
      store_integer(args.slots, args.from.width, rank(args.mask, row), offset);
  } else if (is_chosen(args.mask, row)) {
    uint4 view = {0, 0, 0, 0};
    if (string.size > 0) view = reinterpret_cast<const uint4*>(args.from.slots)[row];
    if (bytes > 0) view = {view.x, view.y, 0, u32(offset)};
    reinterpret_cast<uint4*>(args.slots)[rank(args.mask, row)] = view;
  }
}

KERNEL(rank_words, 4, rank_each_word)
KERNEL(sum_sizes, 4, sum_all_sizes)
KERNEL(choose_items, 4, choose_each_item)
KERNEL(select_slots, 6, select_each_slot)
KERNEL(measure_chosen, 4, measure_each_string)
KERNEL(select_strings, 4, select_each_string)
