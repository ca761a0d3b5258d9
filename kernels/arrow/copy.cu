// Copies ranges of many Arrow buffers at once. Bitmaps are aligned and padded to whole words.
#include "arrow/rows.cuh"
#include "common/bytes.cuh"
#include "common/collectives.cuh"
#include "common/tasks.cuh"

constexpr u32 kCopyBlockBits = 8 * kCopyBlockBytes;

/// Moves descriptors from pinned memory. A copy engine would first finish the pages that it has
/// queued for other streams.
DEVICE_INLINE void deliver_vectors(const ParcelArgs& args, NoShared&) {
  const u64 end = min(args.vectors, (blockIdx.x + u64(1)) * kParcelBlockVectors);
#pragma unroll 4
  for (u64 i = u64(blockIdx.x) * kParcelBlockVectors + threadIdx.x; i < end; i += kThreads)
    reinterpret_cast<uint4*>(args.to)[i] = reinterpret_cast<const uint4*>(args.from)[i];
}

/// Copies the bits from `begin` to `end`, a word a thread.
DEVICE_INLINE void block_copy_bits(const CopyTask& task, u64 begin, u64 end) {
  const u32* from = reinterpret_cast<const u32*>(task.from);
  for (u64 first = begin + 32 * threadIdx.x; first < end; first += 32 * kThreads) {
    const u32 count = min(end - first, u64(32));
    const u64 from_bit = task.from_bit + first, to_bit = task.to_bit + first;
    u32 bits = low_bits(count);
    if (from)
      bits &= __funnelshift_r(from[from_bit / 32], from[(from_bit + count - 1) / 32], from_bit);
    u32* to = reinterpret_cast<u32*>(task.to) + to_bit / 32;
    const u32 low = bits << to_bit % 32, high = __funnelshift_l(bits, 0, to_bit);
    if (low) atomicOr(to, low);
    if (high) atomicOr(to + 1, high);
  }
}

template <class Slot, class Change>
DEVICE_INLINE void block_copy_slots(const CopyTask& task, u32 block, Change change) {
  constexpr u64 kBlockSlots = kCopyBlockBytes / sizeof(Slot);
  const Slot* from = reinterpret_cast<const Slot*>(global(task.from));
  Slot* to = reinterpret_cast<Slot*>(global(task.to));
  const u64 end = min(task.count, (block + 1) * kBlockSlots);
#pragma unroll 4
  for (u64 i = block * kBlockSlots + threadIdx.x; i < end; i += kThreads) to[i] = change(from[i]);
}

DEVICE_INLINE void copy_range(const Tasks<CopyTask>& table, NoShared&) {
  const OwnTask<CopyTask> own = own_task(table);
  const CopyTask task = own.task;
  const u64 first_byte = u64(own.block) * kCopyBlockBytes, first_bit = 8 * first_byte;
  switch (task.kind) {
    case CopyKind::Bytes:
      group_copy<kThreads>(threadIdx.x, global(task.to) + first_byte,
                           global(task.from) + first_byte,
                           min(task.count - first_byte, u64(kCopyBlockBytes)));
      return;
    case CopyKind::Bits:
      return block_copy_bits(task, first_bit, min(task.count, first_bit + kCopyBlockBits));
    case CopyKind::Offsets:
      return block_copy_slots<u32>(task, own.block,
                                   [&](u32 offset) { return offset + u32(task.shift); });
    case CopyKind::LargeOffsets:
      return block_copy_slots<u64>(task, own.block,
                                   [&](u64 offset) { return offset + task.shift; });
    case CopyKind::Views:
      return block_copy_slots<uint4>(task, own.block, [&](uint4 view) {
        if (view.x > kInlineBytes) view.z += task.shift;
        return view;
      });
  }
}

DEVICE_INLINE void count_range(const Tasks<CountTask>& table, NoShared&) {
  const OwnTask<CountTask> own = own_task(table);
  const u64 begin = u64(own.block) * kCopyBlockBits,
            end = min(own.task.count, begin + kCopyBlockBits);
  u32 ones = 0;
  for (u64 first = begin + 32 * threadIdx.x; first < end; first += 32 * kThreads)
    ones += __popc(own.task.bits[first / 32] & low_bits(min(end - first, u64(32))));
  ones = warp_sum(ones);
  if (ones && lane_id() == 0) atomicAdd(&own.task.ones, u64(ones));
}

DEVICE_INLINE void look_up_offset(const LookupArgs& args, NoShared&) {
  if (global_thread() >= args.count) return;
  Lookup& lookup = args.lookups[global_thread()];
  lookup.value = load_integer(lookup.offset, lookup.value, 0);
}

KERNEL(deliver_parcel, 4, deliver_vectors)
KERNEL(copy_ranges, 6, copy_range)
KERNEL(count_ones, 4, count_range)
KERNEL(look_up_offsets, 4, look_up_offset)
