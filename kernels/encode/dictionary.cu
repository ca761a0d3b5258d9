// Finds the distinct values of leaves, in the order of their first use, a value a thread.
#include "encode/values.cuh"

DEVICE_INLINE u32 value_count(const LeafTask& leaf) { return leaf.value_count; }

DEVICE_INLINE Slice value_bytes(const ValueList& list, u32 value) {
  return arrow_bytes(list, slot_of(list, value));
}

DEVICE_INLINE u32 hash_of(Slice value) {
  constexpr u64 kGoldenRatio = 0x9e3779b97f4a7c15;
  u64 hash = value.size;
  for (u64 at = 0; at < value.size; at += sizeof(u64))
    hash = (hash ^ hash >> 29 ^ word_at(value, at)) * kGoldenRatio;
  // The upper bytes of a word have not reached the lower bits yet.
  return (hash ^ hash >> 32) * kGoldenRatio >> 32;
}

DEVICE_INLINE bool are_equal(Slice ours, Slice theirs) {
  if (ours.size != theirs.size) return false;
  for (u64 at = 0; at < ours.size; at += sizeof(u64))
    if (word_at(ours, at) != word_at(theirs, at)) return false;
  return true;
}

/// Whether the distinct values so far fit a dictionary. All threads read the same two words for
/// this, and so take turns.
DEVICE_INLINE bool has_room(const LeafTask& leaf) {
  return __ldcg(&leaf.distinct_count) <= leaf.max_distinct &&
         (leaf.values.form != PlainForm::ByteArray ||
          __ldcg(&leaf.distinct_bytes) <= leaf.max_distinct_bytes);
}

/// Finds or makes a value's place in the table. Doing so twice changes nothing. It returns false if
/// it finds the dictionary full.
///
/// A place only ever passes from a value to an earlier equal one, so a thread may compare with
/// whichever it reads there, even from its cache. The table has more places than `max_distinct`.
DEVICE_INLINE bool thread_hash_value(LeafTask& leaf, const ValueList& list, u32 value) {
  // Few searches are longer, unless the table has filled up.
  constexpr u32 kUncheckedPlaces = 4;
  u32* const firsts = global(leaf.firsts);
  const u32 mask = leaf.table_mask;
  const Slice own = value_bytes(list, value);
  for (u32 place = hash_of(own) & mask, tried = 1;; place = (place + 1) & mask, tried++) {
    u32 held = firsts[place];
    if (held == 0 || held > value + 1) held = __ldcg(&firsts[place]);
    if (held == 0 && !has_room(leaf)) return false;
    if (held == 0) held = atomicCAS(&firsts[place], 0, value + 1);
    if (held == 0) {
      atomicAdd(&leaf.distinct_count, 1);
      if (list.form == PlainForm::ByteArray) atomicAdd(&leaf.distinct_bytes, own.size);
    } else if (!are_equal(own, value_bytes(list, held - 1))) {
      if (tried < kUncheckedPlaces || has_room(leaf)) continue;
      return false;
    } else if (held > value + 1) {
      atomicMin(&firsts[place], value + 1);
    }
    leaf.indices[value] = place;
    return true;
  }
}

/// Hashes the values of one thread block's share, unless the dictionary is full. All threads call.
DEVICE_INLINE void block_hash_values(LeafTask& leaf, u32 share) {
  if (__syncthreads_or(threadIdx.x == 0 && !has_room(leaf))) return;
  const ValueList list = leaf.values;
  const u32 first = share * kLeafBlockItems, end = min(leaf.value_count, first + kLeafBlockItems);
  for (u32 value = first + threadIdx.x; value < end; value += kThreads)
    if (!thread_hash_value(leaf, list, value)) return;
}

/// One block a task. Its values have their places before the whole card starts on the table, whose
/// threads would otherwise all queue up for atomics on the few places of the commonest values.
DEVICE_INLINE void hash_leading_values(const Tasks<LeafTask>& table, NoShared&) {
  block_hash_values(table.tasks[blockIdx.x], 0);
}

DEVICE_INLINE void hash_own_values(const Tasks<LeafTask>& table, NoShared&) {
  const OwnTask<LeafTask> own = own_task(table);
  block_hash_values(own.task, own.block);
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
