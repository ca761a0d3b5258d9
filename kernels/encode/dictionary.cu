// Finds the distinct values of leaves, in the order of their first use, a value a thread.
#include "encode/values.cuh"

DEVICE_INLINE u32 value_count(const LeafTask& leaf) { return leaf.value_count; }

DEVICE_INLINE Slice value_bytes(const LeafTask& leaf, u32 value) {
  return arrow_bytes(leaf.values, slot_of(leaf.values, value));
}

DEVICE_INLINE u32 hash_of(Slice value) {
  u64 hash = value.size;
  for (u64 at = 0; at < value.size; at++) hash = (hash ^ value.data[at]) * 0x9e3779b97f4a7c15;
  return hash >> 32;
}

DEVICE_INLINE bool are_equal(Slice ours, Slice theirs) {
  if (ours.size != theirs.size) return false;
  for (u64 at = 0; at < ours.size; at++)
    if (ours.data[at] != theirs.data[at]) return false;
  return true;
}

/// A place of the table only ever passes from a value to an earlier equal one, so a thread may
/// compare with whichever it reads there. The table has more places than `max_distinct`.
DEVICE_INLINE void hash_own_values(const Tasks<LeafTask>& table, NoShared&) {
  for_own_items(table, value_count, [](LeafTask& leaf, u32 value) {
    const auto has_room = [&] { return __ldcg(&leaf.distinct_count) <= leaf.max_distinct; };
    if (!has_room()) return;
    const Slice own = value_bytes(leaf, value);
    for (u32 place = hash_of(own) & leaf.table_mask;; place = (place + 1) & leaf.table_mask) {
      u32 held = __ldcg(&leaf.firsts[place]);
      if (held == 0) held = atomicCAS(&leaf.firsts[place], 0, value + 1);
      if (held == 0) {
        atomicAdd(&leaf.distinct_count, 1);
        if (leaf.bytes_before) atomicAdd(&leaf.distinct_bytes, own.size);
      } else if (!are_equal(own, value_bytes(leaf, held - 1))) {
        if (has_room()) continue;
      } else if (held > value + 1) {
        atomicMin(&leaf.firsts[place], value + 1);
      }
      leaf.indices[value] = place;
      return;
    }
  });
}

DEVICE_INLINE void mark_own_first_values(const Tasks<LeafTask>& table, NoShared&) {
  for_own_items(table, value_count, [](const LeafTask& leaf, u32 value) {
    leaf.distinct_before[value] = leaf.firsts[leaf.indices[value]] == value + 1;
  });
}

DEVICE_INLINE void number_own_values(const Tasks<LeafTask>& table, NoShared&) {
  for_own_items(table, value_count, [](const LeafTask& leaf, u32 value) {
    const u32 first = leaf.firsts[leaf.indices[value]] - 1, index = leaf.distinct_before[first];
    leaf.indices[value] = index;
    if (first == value) leaf.distinct_slots[index] = slot_of(leaf.values, value);
  });
}

KERNEL(hash_values, 4, hash_own_values)
KERNEL(mark_first_values, 4, mark_own_first_values)
KERNEL(number_values, 4, number_own_values)
