// From the lists and structs above a leaf to its levels and its values, an entry a thread.
//
// The entries of each list's slots are counted from the innermost list up. An entry then finds its
// way down by searching those sums, so a row may have any length.
#include "encode/values.cuh"

struct Items {
  u64 start, end;
};

DEVICE_INLINE Items items_of(const PathNode& list, u64 slot) {
  if (list.kind == PathKind::FixedList) return {slot * list.width, (slot + 1) * list.width};
  const u64 start = load_integer(list.offsets, list.width, slot);
  return {start, list.sizes ? start + load_integer(list.sizes, list.width, slot)
                            : load_integer(list.offsets, list.width, slot + 1)};
}

/// The sums of the first list from node `first` on; null if there is none, and so one entry a slot.
DEVICE_INLINE const u32* entries_before(const LeafTask& leaf, u32 first) {
  for (u32 node = first; node < leaf.node_count; node++)
    if (leaf.nodes[node].kind != PathKind::Struct) return leaf.nodes[node].entries_before;
  return nullptr;
}

DEVICE_INLINE void count_own_entries(const Tasks<LeafTask>& table, NoShared&) {
  const auto slots = [](const LeafTask& leaf) { return leaf.nodes[leaf.counted_node].slots; };
  for_own_items(table, slots, [](const LeafTask& leaf, u32 slot) {
    const PathNode& list = leaf.nodes[leaf.counted_node];
    bool is_present = is_valid(list.validity, slot);
    for (u32 node = leaf.counted_node; node > 0 && leaf.nodes[node - 1].kind == PathKind::Struct;)
      is_present &= is_valid(leaf.nodes[--node].validity, slot);
    const Items items = is_present ? items_of(list, slot) : Items{0, 0};
    const u32* below = entries_before(leaf, leaf.counted_node + 1);
    const u32 count = below ? below[items.end] - below[items.start] : items.end - items.start;
    list.entries_before[slot] = max(count, 1u);
  });
}

struct Entry {
  EntryLevels levels;
  u32 slot;
  bool is_value;
  bool is_forbidden;  // Whether it is a null in a field that cannot be null.
};

DEVICE_INLINE Entry find_entry(const LeafTask& leaf, u32 number) {
  Entry entry = {{0, 0}, 0, false, false};
  // The entry is `rest` entries into these slots, which are those of one list or all rows.
  Items slots = {0, leaf.rows};
  u32 rest = number, depth = 0;
  for (u32 node = 0;; depth++) {
    const u32* before = entries_before(leaf, node);
    const u32 wanted = rest + (before ? before[slots.start] : 0);
    const auto start_of = [&](u32 i) { return before[slots.start + i]; };
    const u32 place = before ? last_at_most(wanted, slots.end - slots.start, start_of) : rest;
    rest = before ? wanted - start_of(place) : 0;
    entry.slot = slots.start + place;
    if (place > 0) entry.levels.repetition = depth;
    for (bool is_in_list = false; !is_in_list; node++) {
      const bool is_leaf = node == leaf.node_count;
      const bool is_nullable = is_leaf ? leaf.is_nullable : leaf.nodes[node].is_nullable;
      if (!(is_leaf ? has_value(leaf.values.column, entry.slot)
                    : is_valid(leaf.nodes[node].validity, entry.slot))) {
        entry.is_forbidden = !is_nullable;
        return entry;
      }
      entry.levels.definition += is_nullable;
      entry.is_value = is_leaf;
      if (is_leaf) return entry;
      is_in_list = leaf.nodes[node].kind != PathKind::Struct;
      if (!is_in_list) continue;
      slots = items_of(leaf.nodes[node], entry.slot);
      if (slots.start == slots.end) return entry;
      entry.levels.definition++;
    }
  }
}

DEVICE_INLINE u32 entry_count(const LeafTask& leaf) { return leaf.entry_count; }

DEVICE_INLINE void find_own_entries(const Tasks<LeafTask>& table, NoShared&) {
  for_own_items(table, entry_count, [](LeafTask& leaf, u32 number) {
    const Entry entry = find_entry(leaf, number);
    leaf.levels[number] = entry.levels;
    leaf.values_before[number] = entry.is_value;
    if (entry.is_forbidden) atomicMax(&leaf.refusal, u32(Refusal::Null));
  });
}

/// Parquet's intervals are three unsigned numbers, of which the last counts milliseconds.
DEVICE_INLINE bool is_storable_interval(const ValueList& list, u32 slot) {
  const u64 nanoseconds = load_integer(arrow_bytes(list, slot).data, 8, 1);
  return nanoseconds % kNanosPerMilli == 0 && nanoseconds / kNanosPerMilli >> 32 == 0;
}

/// Writes the slot of each value, unless that is its number, and the size of each byte array.
DEVICE_INLINE void list_own_values(const Tasks<LeafTask>& table, NoShared&) {
  for_own_items(table, entry_count, [](LeafTask& leaf, u32 number) {
    u32 value = number, slot = number;
    if (leaf.levels) {
      value = slot = leaf.values_before[number];
      if (leaf.values_before[number + 1] == value) return;
      if (leaf.values.slots) leaf.values.slots[value] = slot = find_entry(leaf, number).slot;
    }
    // A size that is cut makes the total too large for a page as well.
    if (leaf.bytes_before)
      leaf.bytes_before[value] = min(arrow_bytes(leaf.values, slot).size, u64(~0u));
    if (leaf.values.form == PlainForm::MonthDayNano && has_value(leaf.values.column, slot) &&
        !is_storable_interval(leaf.values, slot))
      atomicMax(&leaf.refusal, u32(Refusal::Interval));
  });
}

DEVICE_INLINE void sample_own_rows(const Tasks<LeafTask>& table, NoShared&) {
  const auto count = [](const LeafTask& leaf) {
    return divide_up(leaf.rows, leaf.rows_per_sample) + 1;
  };
  for_own_items(table, count, [](const LeafTask& leaf, u32 sample) {
    const u32 row = min(u64(sample) * leaf.rows_per_sample, u64(leaf.rows));
    const u32* before = entries_before(leaf, 0);
    const u32 entry = before ? before[row] : row;
    const u32 value = leaf.levels ? leaf.values_before[entry] : entry;
    leaf.samples[sample] = {entry, value, leaf.bytes_before ? leaf.bytes_before[value] : 0};
  });
}

KERNEL(count_entries, 4, count_own_entries)
KERNEL(find_entries, 4, find_own_entries)
KERNEL(list_values, 4, list_own_values)
KERNEL(sample_rows, 4, sample_own_rows)
