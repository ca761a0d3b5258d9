// Builds an Arrow dictionary from decoded values, for a column that is stored as a dictionary type
// but whose pages do not all use one dictionary. Entries come in the order of their first rows.
#include "common/collectives.cuh"
#include "common/views.cuh"
#include "parquet/words.cuh"

DEVICE_INLINE Distinct operator+(const Distinct& a, const Distinct& b) {
  return {a.count + b.count, a.bytes + b.bytes};
}

DEVICE_INLINE u32 own_row() { return blockIdx.x * kThreads + threadIdx.x; }

DEVICE_INLINE bool has_value(const EncodeArgs& args, u32 row) {
  return row < args.rows && is_valid(args.validity, row);
}

DEVICE_INLINE Bytes value_at(const EncodeArgs& args, u32 row) {
  if (!args.offsets) return {args.values + u64(row) * args.width, args.width};
  const u64 begin = load_integer(args.offsets, args.width, row);
  return {args.values + begin, u32(load_integer(args.offsets, args.width, row + 1) - begin)};
}

DEVICE_INLINE bool equal(Bytes a, Bytes b) {
  bool same = a.size == b.size;
  for (u32 i = 0; same && i < a.size; i++) same = a.data[i] == b.data[i];
  return same;
}

DEVICE_INLINE u32 hash(Bytes value) {
  constexpr u64 kGoldenRatio = 0x9e3779b97f4a7c15ull;
  u64 state = value.size;
  for (u32 at = 0; at < value.size; at += 4) {
    state = (state + value.word(at)) * kGoldenRatio;
    state ^= state >> 32;
  }
  return state;
}

/// Leaves the first row of each distinct value in the table. Once there are more entries than keys
/// it gives up, which the host sees from their count.
DEVICE_INLINE void insert_value(const EncodeArgs& args, NoShared&) {
  const u32 row = own_row();
  if (!has_value(args, row)) return;
  const Bytes value = value_at(args, row);
  for (u32 slot = hash(value); __ldcg(args.entries) <= args.max_entries; slot++) {
    u32* entry = args.table + (slot & args.table_mask);
    u32 holder = __ldcg(entry);
    if (holder == 0) holder = atomicCAS(entry, 0, row + 1);
    if (holder == 0) return void(atomicAdd(args.entries, 1));
    if (!equal(value, value_at(args, holder - 1))) continue;
    if (row + 1 < holder) atomicMin(entry, row + 1);
    return;
  }
}

/// The first row that equals `row`. Requires that it has a value and that no insertion gave up.
DEVICE_INLINE u32 first_row_like(const EncodeArgs& args, u32 row) {
  const Bytes value = value_at(args, row);
  for (u32 slot = hash(value);; slot++) {
    const u32 first = args.table[slot & args.table_mask] - 1;
    if (first == row || equal(value, value_at(args, first))) return first;
  }
}

DEVICE_INLINE Distinct own_contribution(const EncodeArgs& args) {
  const u32 row = own_row();
  const bool is_first =
      *args.entries <= args.max_entries && has_value(args, row) && first_row_like(args, row) == row;
  return is_first ? Distinct{1, value_at(args, row).size} : Distinct{};
}

DEVICE_INLINE void count_first_rows(const EncodeArgs& args, Distinct (&partials)[kWarps]) {
  const Distinct total = block_scan(partials, own_contribution(args)).total;
  if (threadIdx.x == 0) args.distinct[blockIdx.x] = total;
}

DEVICE_INLINE void place_first_rows(const EncodeArgs& args, Distinct (&partials)[kWarps]) {
  const u32 blocks = divide_up(args.rows, kThreads);
  block_prefix_sums(
      partials, blocks + 1, [&](u32 i) { return i < blocks ? args.distinct[i] : Distinct{}; },
      [&](u32 i, Distinct before) { args.distinct[i] = before; });
}

/// Each first row takes the next key, and copies its value to the dictionary.
DEVICE_INLINE void gather_first_rows(const EncodeArgs& args, Distinct (&partials)[kWarps]) {
  const Distinct mine = own_contribution(args);
  const Distinct before = args.distinct[blockIdx.x] + block_scan(partials, mine).before;
  if (mine.count == 0) return;
  const Bytes value = value_at(args, own_row());
  for (u32 i = 0; i < value.size; i++) args.distinct_values[before.bytes + i] = value.data[i];
  if (args.makes_views)
    reinterpret_cast<uint4*>(args.distinct_offsets)[before.count] =
        make_view(value.data, value.size, 0, before.bytes);
  else if (args.offsets)
    store_integer(args.distinct_offsets, args.width, before.count + 1, before.bytes + value.size);
  store_integer(args.keys, args.key_bytes, own_row(), before.count);
}

DEVICE_INLINE void copy_first_key(const EncodeArgs& args, NoShared&) {
  const u32 row = own_row();
  if (row >= args.rows) return;
  if (!has_value(args, row)) return store_integer(args.keys, args.key_bytes, row, 0);
  const u32 first = first_row_like(args, row);
  if (first != row)
    store_integer(args.keys, args.key_bytes, row, load_integer(args.keys, args.key_bytes, first));
}

KERNEL(insert_values, 4, insert_value)
KERNEL(count_distinct, 4, count_first_rows)
KERNEL(place_distinct, 4, place_first_rows)
KERNEL(gather_distinct, 4, gather_first_rows)
KERNEL(write_repeated_keys, 4, copy_first_key)
