// The values of a leaf, as Arrow has them and as PLAIN stores them.
#pragma once

#include "arrow/rows.cuh"
#include "common/tasks.cuh"

constexpr i64 kNanosPerMilli = 1000000;

/// Calls `visit(leaf, item)` for this thread's share of the `count(leaf)` items of its block's
/// task.
template <class Count, class Visit>
DEVICE_INLINE void for_own_items(const Tasks<LeafTask>& table, Count count, Visit visit) {
  const OwnTask<LeafTask> own = own_task(table);
  const u32 first = own.block * kLeafBlockItems,
            end = min(count(own.task), first + kLeafBlockItems);
  for (u32 item = first + threadIdx.x; item < end; item += kThreads) visit(own.task, item);
}

DEVICE_INLINE u32 slot_of(const ValueList& list, u32 value) {
  return list.slots ? list.slots[value] : value;
}

/// The bytes of each value if all are numbers in aligned slots of their own, and else 0.
DEVICE_INLINE u32 number_bytes(const ValueList& list) {
  const Values& values = list.column.values;
  const bool are_numbers = values.kind == KeyKind::Signed || values.kind == KeyKind::Unsigned ||
                           values.kind == KeyKind::Float;
  return are_numbers && !list.column.indices ? values.width : 0;
}

/// Calls `visit(i, slot, word)` for this thread's share of `count` values from `first`, with the
/// first word of each. They are in no dictionary, and their width is a multiple of the word's.
/// Several loads are in flight at once, since one block walks a whole page.
template <class Word, class Visit>
DEVICE_INLINE void for_own_words(const ValueList& list, u32 first, u32 count, Visit visit) {
  constexpr u32 kLoads = 4;
  const Word* const words = reinterpret_cast<const Word*>(list.column.values.slots);
  const u64 stride = list.column.values.width / sizeof(Word);
  for (u32 step = threadIdx.x; step < count; step += kLoads * kThreads) {
    u32 slots[kLoads];
    Word loaded[kLoads];
#pragma unroll
    for (u32 i = 0; i < kLoads; i++)
      slots[i] = slot_of(list, first + min(step + i * kThreads, count - 1));
#pragma unroll
    for (u32 i = 0; i < kLoads; i++) loaded[i] = words[slots[i] * stride];
#pragma unroll
    for (u32 i = 0; i < kLoads; i++)
      if (step + i * kThreads < count) visit(step + i * kThreads, slots[i], loaded[i]);
  }
}

/// The slot's entry in its dictionary, or else the slot.
DEVICE_INLINE u64 index_of(const TestedColumn& column, u32 slot) {
  return column.indices ? load_integer(column.indices, column.index_bytes, slot) : slot;
}

/// Gives the index of each value of a page: that in a dictionary which has been `built`, or else
/// the array's own key.
struct PageIndices {
  const ValueList& list;
  const u32* built;
  u32 first;

  DEVICE_INLINE u32 operator()(u32 i) const {
    return built ? built[first + i] : index_of(list.column, slot_of(list, first + i));
  }
};

DEVICE_INLINE bool has_value(const TestedColumn& column, u32 slot) {
  return column.values.kind != KeyKind::Nulls && is_valid(column.index_validity, slot) &&
         is_valid(column.values.validity, index_of(column, slot));
}

DEVICE_INLINE bool boolean_at(const TestedColumn& column, u32 slot) {
  return is_valid(reinterpret_cast<const u32*>(column.values.slots), index_of(column, slot));
}

/// Arrow's bytes of a value that is no boolean. Only a dictionary's entry can be null here, and is
/// then an empty byte array.
DEVICE_INLINE Slice arrow_bytes(const ValueList& list, u32 slot) {
  const Values& values = list.column.values;
  const u64 index = index_of(list.column, slot);
  if (list.form == PlainForm::ByteArray && !is_valid(values.validity, index)) return {nullptr, 0};
  return bytes_of(values, index);
}

/// Eight bytes of a value, filled up with zeros. Requires `at < value.size`. It loads only aligned
/// words that hold some of them, which an array's padding covers.
DEVICE_INLINE u64 word_at(Slice value, u64 at) {
  const u32 skew = misalignment(value.data + at, sizeof(u64));
  const u32 bytes = min(value.size - at, u64(sizeof(u64)));
  const u64* words = reinterpret_cast<const u64*>(value.data + at - skew);
  u64 word = words[0] >> 8 * skew;
  if (skew + bytes > sizeof(u64)) word |= words[1] << (64 - 8 * skew);
  return word & ~u64(0) >> (64 - 8 * bytes);
}

DEVICE_INLINE u32 plain_size(const ValueList& list, Slice value) {
  return list.form == PlainForm::ByteArray ? value.size : list.plain_bytes;
}

/// Requires `at < plain_size(list, value)`.
DEVICE_INLINE u8 plain_byte(const ValueList& list, Slice value, u32 at) {
  switch (list.form) {
    case PlainForm::BigEndian: return value.data[list.plain_bytes - 1 - at];
    case PlainForm::DayTime: return at < 4 ? 0 : value.data[at - 4];
    case PlainForm::MonthDayNano:
      return at < 8 ? value.data[at]
                    : load_integer(value.data, 8, 1) / kNanosPerMilli >> 8 * (at - 8);
    default:
      if (at < value.size) return value.data[at];
      return list.form == PlainForm::Signed && value.data[value.size - 1] >> 7 ? 0xff : 0;
  }
}

/// A value whose PLAIN form is an integer, as that is with its sign extended.
DEVICE_INLINE i64 plain_integer(const ValueList& list, u32 slot) {
  const Slice value = arrow_bytes(list, slot);
  const u32 bytes = min(u32(value.size), list.plain_bytes), unused_bits = 64 - 8 * bytes;
  const u64 bits = load_integer(value.data, bytes, 0);
  const bool has_sign = list.form == PlainForm::Signed || bytes == list.plain_bytes;
  return has_sign ? i64(bits << unused_bits) >> unused_bits : bits;
}
