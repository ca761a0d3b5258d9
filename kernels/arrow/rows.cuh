// The rows of Arrow arrays that have been validated, and masks that choose among them.
#pragma once

#include "common/integers.cuh"

DEVICE_INLINE u64 global_thread() { return u64(blockIdx.x) * kThreads + threadIdx.x; }

DEVICE_INLINE bool is_chosen(const Mask& mask, u64 row) {
  return row < mask.rows && is_valid(mask.bits, row);
}

/// The chosen rows before `row`, which is at most `mask.rows`.
DEVICE_INLINE u64 rank(const Mask& mask, u64 row) {
  const u64 word = row / 32;
  return mask.tile_ranks[word / kThreads] + mask.word_ranks[word] +
         __popc(mask.bits[word] & low_bits(row % 32));
}

struct Slice {
  const u8* data;
  u64 size;
};

/// A valid row's string, or else the bytes of its slot.
DEVICE_INLINE Slice bytes_of(const Values& values, u64 row) {
  const u8* slot = values.slots + row * values.width;
  if (values.kind == KeyKind::Offsets) {
    const u64 start = load_integer(slot, values.width, 0);
    return {values.data[0] + start, load_integer(slot, values.width, 1) - start};
  }
  if (values.kind != KeyKind::Views) return {slot, values.width};
  const uint4 view = *reinterpret_cast<const uint4*>(slot);
  return {view.x <= kInlineBytes ? slot + sizeof(u32) : values.data[view.z] + view.w, view.x};
}
