// Finds the distinct values of leaves, in the order of their first use, a value a thread.
#include "common/collectives.cuh"
#include "common/reductions.cuh"
#include "encode/values.cuh"

DEVICE_INLINE u32 value_count(const LeafTask& leaf) { return leaf.value_count; }

constexpr u64 kGoldenRatio = 0x9e3779b97f4a7c15;

DEVICE_INLINE u32 hash_of(u64 word) {
  const u64 hash = word * kGoldenRatio;
  // The upper bytes of the word have not reached the lower bits yet.
  return (hash ^ hash >> 32) * kGoldenRatio >> 32;
}

DEVICE_INLINE u32 hash_of(Slice value) {
  u64 hash = value.size;
  for (u64 at = 0; at < value.size; at += sizeof(u64))
    hash = (hash ^ hash >> 29) * kGoldenRatio ^ word_at(value, at);
  return hash_of(hash);
}

DEVICE_INLINE bool are_equal(u64 ours, u64 theirs) { return ours == theirs; }

DEVICE_INLINE bool are_equal(Slice ours, Slice theirs) {
  if (ours.size != theirs.size) return false;
  for (u64 at = 0; at < ours.size; at += sizeof(u64))
    if (word_at(ours, at) != word_at(theirs, at)) return false;
  return true;
}

/// Whether the distinct values that have been counted fit a dictionary. All threads read the same
/// two words for this, and so take turns.
DEVICE_INLINE bool has_room(const LeafTask& leaf) {
  return __ldcg(&leaf.distinct_count) <= leaf.max_distinct &&
         (leaf.values.form != PlainForm::ByteArray ||
          __ldcg(&leaf.distinct_bytes) <= leaf.max_distinct_bytes);
}

enum class Search { Found, Added, GivenUp };

/// Finds or makes a value's place in the table, where `load(value)` gives a word or a `Slice`.
/// Doing so twice changes nothing.
///
/// A place only ever passes from a value to an earlier equal one, so a thread may compare with
/// whichever it reads there, even from its cache.
template <class Load>
DEVICE_INLINE Search thread_hash_value(LeafTask& leaf, u32 value, Load load) {
  // The table is at most half full while there is room, so few searches pass the first limit. Only
  // a table that values have filled before they were counted takes one to the second.
  constexpr u32 kUncheckedPlaces = 16, kMaxPlaces = 256;
  u32* const firsts = global(leaf.firsts);
  const u32 mask = leaf.table_mask;
  const auto own = load(value);
  for (u32 place = hash_of(own) & mask, tried = 1;; place = (place + 1) & mask, tried++) {
    u32 held = firsts[place];
    if (held == 0 || held > value + 1) held = __ldcg(&firsts[place]);
    if (held == 0) held = atomicCAS(&firsts[place], 0, value + 1);
    if (held == 0 || are_equal(own, load(held - 1))) {
      if (held > value + 1) atomicMin(&firsts[place], value + 1);
      leaf.indices[value] = place;
      return held == 0 ? Search::Added : Search::Found;
    }
    if (tried == kMaxPlaces || (tried % kUncheckedPlaces == 0 && !has_room(leaf)))
      return Search::GivenUp;
  }
}

/// Counts the values that the lanes have added, and returns whether there is room for more. The
/// warp does so for all of them, since atomics on one word queue up. All lanes call.
DEVICE_INLINE bool warp_count_added(LeafTask& leaf, const ValueList& list, u32 value,
                                    Search search) {
  if (__all_sync(kFullWarp, search == Search::Found)) return true;
  const bool is_added = search == Search::Added, is_string = list.form == PlainForm::ByteArray;
  const u32 count = warp_add(is_added);
  // The host has checked that all byte arrays together fit 31 bits.
  const u32 bytes =
      warp_add(is_added && is_string ? arrow_bytes(list, slot_of(list, value)).size : 0);
  bool fits = __all_sync(kFullWarp, search != Search::GivenUp);
  if (lane_id() == 0) {
    if (!fits) atomicMax(&leaf.distinct_count, leaf.max_distinct + 1);
    fits = atomicAdd(&leaf.distinct_count, count) + count <= leaf.max_distinct;
    if (is_string)
      fits &= atomicAdd(&leaf.distinct_bytes, u64(bytes)) + bytes <= leaf.max_distinct_bytes;
  }
  return warp_broadcast(u32(fits), 0);
}

/// Hashes the values of one thread block's share, unless the dictionary is full. All threads call.
DEVICE_INLINE void block_hash_values(LeafTask& leaf, u32 share) {
  if (__syncthreads_or(threadIdx.x == 0 && !has_room(leaf))) return;
  const ValueList list = leaf.values;
  const u32 first = share * kLeafBlockItems, end = min(leaf.value_count, first + kLeafBlockItems);
  const auto hash_all = [&](auto load) {
    for (u32 step = first; step < end; step += kThreads) {
      const u32 value = step + threadIdx.x;
      const Search search = value < end ? thread_hash_value(leaf, value, load) : Search::Found;
      if (!warp_count_added(leaf, list, value, search)) return;
    }
  };
  const auto hash_words = [&](const auto* words) {
    hash_all([&](u32 value) -> u64 { return words[slot_of(list, value)]; });
  };
  const u8* const slots = global(list.column.values.slots);
  if (number_bytes(list) == sizeof(u32))
    hash_words(reinterpret_cast<const u32*>(slots));
  else if (number_bytes(list) == sizeof(u64))
    hash_words(reinterpret_cast<const u64*>(slots));
  else
    hash_all([&](u32 value) { return arrow_bytes(list, slot_of(list, value)); });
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
