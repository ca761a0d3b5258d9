// Finds the distinct values of leaves, in the order of their first use, a value a thread.
#include "common/bytes.cuh"
#include "encode/values.cuh"

DEVICE_INLINE u32 value_count(const LeafTask& leaf) { return leaf.value_count; }

DEVICE_INLINE Slice value_bytes(const ValueList& list, u32 value) {
  return arrow_bytes(list, slot_of(list, value));
}

/// Four bytes of a value from a multiple of four, filled up with zeros. Requires `at < value.size`.
DEVICE_INLINE u32 word_at(Slice value, u64 at) {
  const Bytes rest = {value.data + at, u32(min(value.size - at, u64(sizeof(u32))))};
  if (rest.size < sizeof(u32) || misalignment(rest.data, sizeof(u32))) return rest.word(0);
  return *reinterpret_cast<const u32*>(rest.data);
}

DEVICE_INLINE u32 hash_of(Slice value) {
  u64 hash = value.size;
  for (u64 at = 0; at < value.size; at += sizeof(u32))
    hash = (hash ^ hash >> 29 ^ word_at(value, at)) * 0x9e3779b97f4a7c15;
  return hash >> 32;
}

DEVICE_INLINE bool are_equal(Slice ours, Slice theirs) {
  if (ours.size != theirs.size) return false;
  for (u64 at = 0; at < ours.size; at += sizeof(u32))
    if (word_at(ours, at) != word_at(theirs, at)) return false;
  return true;
}

/// Finds or makes a value's place in the table. Doing so twice changes nothing.
///
/// A place only ever passes from a value to an earlier equal one, so a thread may compare with
/// whichever it reads there. The table has more places than `max_distinct`.
DEVICE_INLINE void thread_hash_value(LeafTask& leaf, u32 value) {
  const ValueList list = leaf.values;
  const bool is_string = list.form == PlainForm::ByteArray;
  const auto has_room = [&] {
    return __ldcg(&leaf.distinct_count) <= leaf.max_distinct &&
           (!is_string || __ldcg(&leaf.distinct_bytes) <= leaf.max_distinct_bytes);
  };
  if (!has_room()) return;
  u32* const firsts = global(leaf.firsts);
  const u32 mask = leaf.table_mask;
  const Slice own = value_bytes(list, value);
  for (u32 place = hash_of(own) & mask;; place = (place + 1) & mask) {
    u32 held = __ldcg(&firsts[place]);
    if (held == 0) held = atomicCAS(&firsts[place], 0, value + 1);
    if (held == 0) {
      atomicAdd(&leaf.distinct_count, 1);
      if (is_string) atomicAdd(&leaf.distinct_bytes, own.size);
    } else if (!are_equal(own, value_bytes(list, held - 1))) {
      if (has_room()) continue;
    } else if (held > value + 1) {
      atomicMin(&firsts[place], value + 1);
    }
    leaf.indices[value] = place;
    return;
  }
}

/// One block a task. Its values have their places before the whole card starts on the table, whose
/// threads would otherwise all queue up for atomics on the few places of the commonest values.
DEVICE_INLINE void hash_leading_values(const Tasks<LeafTask>& table, NoShared&) {
  LeafTask& leaf = table.tasks[blockIdx.x];
  const u32 count = min(leaf.value_count, kLeafBlockItems);
  for (u32 value = threadIdx.x; value < count; value += kThreads) thread_hash_value(leaf, value);
}

DEVICE_INLINE void hash_own_values(const Tasks<LeafTask>& table, NoShared&) {
  for_own_items(table, value_count,
                [](LeafTask& leaf, u32 value) { thread_hash_value(leaf, value); });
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

KERNEL(hash_first_values, 4, hash_leading_values)
KERNEL(hash_values, 4, hash_own_values)
KERNEL(mark_first_values, 4, mark_own_first_values)
KERNEL(number_values, 4, number_own_values)
